"""Simulated crossovers, from the compartment models and without the product."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tests.compartments import SPREAD, Scenario, Subjects, population

TIMES = (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 24)
REFERENCE = Scenario(TIMES, absorption=1.5, lag=0.2, lloq=0.02)
LATER = replace(REFERENCE, lag=0.45)
SLOWER = replace(LATER, absorption=0.8)
OPTIONS = {"route": "oral", "lloq": REFERENCE.lloq}
# The share of each parameter's variance that is within a subject, in the order of `SPREAD`.
_WITHIN = np.array([0.1, 0.1, 0, 0, 0, 0, 0.5, 0.5])
_ABSORBED_SD, _NOISE, _PERIOD = 0.12, 0.1, 1.15


def crossover(seed, ratio=1.25, test=LATER, sequences=(("RT", 14), ("TR", 8)), dropouts=2):
    """T delivers `ratio` times what R does, and each period 15% more than the one before.

    The first `dropouts` subjects miss their last period. A value under the limit is written as 0.
    """
    rng, rows = np.random.default_rng(seed), []
    orders = [order for order, count in sequences for _ in range(count)]
    for subject, order in enumerate(orders):
        own = np.sqrt(1 - _WITHIN) * rng.normal(size=(1, len(SPREAD)))
        for period, product in enumerate(order[: len(order) - (subject < dropouts)]):
            normals = own + np.sqrt(_WITHIN) * rng.normal(size=len(SPREAD))
            scenario, size = (test, ratio) if product == "T" else (REFERENCE, 1.0)
            size *= _PERIOD**period * rng.lognormal(0, _ABSORBED_SD)
            values = size * Subjects(scenario, normals).curves(np.array(TIMES))[0]
            values *= rng.lognormal(0, _NOISE, len(TIMES))
            labels = {"subject": subject + 1, "period": period + 1, "formulation": product}
            samples = {"time": TIMES, "conc": values * (values >= REFERENCE.lloq)}
            rows.append(pd.DataFrame(labels | samples))
    return pd.concat(rows, ignore_index=True)


def true_ratios(ratio=1.25, test=LATER):
    """The population's geometric mean ratios."""
    grid = TIMES[-1] * np.linspace(0, 1, 400) ** 2
    pair = [population(x).curves(grid) for x in (test, REFERENCE)]
    measures = {"auc": lambda x: np.trapezoid(x, grid), "cmax": lambda x: x.max(axis=1)}
    found = {x: np.exp(np.log(y(pair[0]) / y(pair[1])).mean()) for x, y in measures.items()}
    return {name: ratio * x for name, x in (found | {"auc_inf": 1.0}).items()}
