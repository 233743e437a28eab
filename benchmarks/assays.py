"""Assays with no model given, and a design that spares animals. All data are simulated.

python -m benchmarks.assays [series] [ladder]
"""

from benchmarks.common import show  # isort: skip

import sys
import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import curve_fit
from scipy.special import expit, ndtr

from posology.data import read_responses
from posology.inference import Design, Trial, fit
from posology.models import DoseResponse
from tests import dilutions

LADDER = [1.75, 5.5, 17.5, 55, 175, 550, 2000]


def least_squares(table):
    """The four-parameter log-logistic's EC50. A failure gives the middle of the doses."""

    def curve(dose, top, bottom, log_ec50, hill):
        return top + (bottom - top) * expit(hill * (np.log(dose + 1e-300) - log_ec50))

    x, y = table.to_numpy().T
    middle = np.log(x[x > 0]).mean()
    try:
        return np.exp(curve_fit(curve, x, y, [y.max(), y.min(), middle, 1.0])[0][2])
    except RuntimeError:
        return np.exp(middle)


def series(each=40):
    rows = []
    for seed, (shape, _) in enumerate(product(dilutions.SHARES, range(each))):
        table, true = dilutions.series(shape, seed)
        result = fit(read_responses(table), random_seed=seed, progressbar=False)
        found = result.effective_dose([0.1, 0.5])
        covers = 100.0 * ((found["lower"] <= true) & (true <= found["upper"]))
        errors = np.log([found["median"].iloc[1], least_squares(table)] / true[1]) ** 2
        row = {"shape": shape, "EC10 cover": covers.iloc[0], "EC50 cover": covers.iloc[1]}
        row |= {"RMSE": errors[0], "least squares": errors[1]}
        row["misfit, %"] = 100.0 * any("does not fit" in x for x in result.problems)
        rows.append(row | {"unconverged, %": 100.0 * bool(result.convergence_problems)})
    table = pd.DataFrame(rows)
    table = pd.concat([table, table.assign(shape="all")]).groupby("shape", sort=False).mean()
    table[["RMSE", "least squares"]] **= 0.5
    show(f"{len(rows)} dilution series; RMSE of log EC50", table.reset_index().to_dict("records"))


def animals(design, ld50, trials, count=12):
    deaths, errors = [], []
    for seed in range(trials):
        trial, rng = Trial(design, random_seed=seed), np.random.default_rng([seed, 99])
        for _ in range(count):
            dose = trial.recommend().dose
            trial.observe(dose, rng.random() < ndtr(np.log10(dose / ld50) / 0.25))
        deaths.append(trial.outcomes["response"].sum())
        errors.append(np.log10(trial.target()["median"] / ld50))
    return {"deaths": np.mean(deaths), "log10 RMSE": np.sqrt(np.mean(np.square(errors)))}


def ladder(trials=300):
    """Twelve animals, with a probit scale of 0.25 in log₁₀ dose."""
    cases = [{}, {"predictor": "log"}, {"predictor": "log", "link": "probit"}]
    rows = []
    for options, cost in [*product(cases, [0]), ({}, 0.5), ({}, 1)]:
        design = Design(DoseResponse.binary((LADDER[0], LADDER[-1]), **options), LADDER, cost=cost)
        rows.append({"model": design.name, "cost": cost} | animals(design, 10, trials))
    show(f"An LD50 of 10, in {trials} trials", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {x.__name__: x for x in (series, ladder)}
    for part in sys.argv[1:] or parts:
        parts[part]()
