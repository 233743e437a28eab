"""The calibration of `bioequivalence` on simulated crossovers, beside the usual ANOVA.

    python -m benchmarks.crossovers [STUDIES] [--slower]

Each has sequences of 14 and 8 subjects, two dropouts, a period effect, a lag that is longer for the
test product, and a true ratio of 1.25. The 90% interval should cover 87% to 93% of the time, and
at most 7% should pass. With --slower the test product is also absorbed at about half the rate, so
its true ratios differ, and the share that `passes` is that whose interval lies below the truth.
"""

from benchmarks.common import show  # isort: skip

import argparse
import warnings

import numpy as np
import pandas as pd

from posology.data import read_concentrations
from posology.inference import fit
from posology.models import PopulationGP
from tests.crossovers import LATER, OPTIONS, SLOWER, crossover, true_ratios

SHORT = {"draws": 60, "chains": 2, "tune": 60, "cores": 1, "progressbar": False}
METHODS = {"model": ["median", "lower", "upper"]}
METHODS["ANOVA"] = ["anova_ratio", "anova_lower", "anova_upper"]


def one_study(seed, test):
    study = read_concentrations(crossover(seed, test=test), **OPTIONS)
    return fit(PopulationGP(study), random_seed=seed, **SHORT).bioequivalence()


def scores(tables, truths):
    for quantity, truth in truths.items():
        for method, columns in METHODS.items():
            own = tables.loc[[quantity], columns].dropna().to_numpy()
            error, lower, upper = np.log(own / truth).T
            row = {"quantity": quantity, "method": method, "truth": truth, "studies": len(own)}
            row |= {"bias %": 100 * error.mean(), "SD %": 100 * error.std()}
            row |= {"width %": 100 * np.mean(upper - lower)}
            row["covers %"] = 100 * np.mean((lower <= 0) & (upper >= 0))
            yield row | {"passes %": 100 * np.mean(upper <= 0)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="?", type=int, default=200)
    parser.add_argument("--slower", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    test = SLOWER if options.slower else LATER
    tables = pd.concat(one_study(seed, test) for seed in range(options.studies))
    show("Simulated crossovers", scores(tables, true_ratios(test=test)))
