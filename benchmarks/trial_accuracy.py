"""The error of the estimated target, in simulated trials.

python -m benchmarks.trial_accuracy [wu-tian] [utilities] [nodes]
"""

from benchmarks.common import show  # isort: skip

import sys
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
from scipy.optimize import brentq
from scipy.special import expit, ndtr, ndtri

from posology.inference import Design, Trial
from posology.inference.workers import local_pool
from posology.models import DoseResponse
from tests.blrm import worst_error

CURVES = {  # on doses 0 to 1, as the linear predictor
    "linear": lambda d: -3 + 6 * d,
    "convex": lambda d: -2.2 + 6 * d**3,
    "plateau": lambda d: -3 + 5 * d / (d + 0.25),
}
UTILITIES = ("random", "kld", "precision", "target_precision", "target_variance", "hybrid")
UTILITIES += ("target_rank",)


def rmse(design, truth, target, subjects, trials):
    errors = []
    for seed in range(trials):
        trial, rng = Trial(design, random_seed=seed), np.random.default_rng([seed, 99])
        for _ in range(subjects):
            dose, count = trial.recommend().dose, design.model.outcomes == "count"
            trial.observe(dose, rng.poisson(truth(dose)) if count else rng.random() < truth(dose))
        errors.append(trial.target()["median"] - target)
    return np.sqrt(np.mean(np.square(errors)))


def wu_tian(guess):
    """Wu and Tian (2014), Table 5A: the 90% point of N(10, 1), from 40 shots. None is discarded."""
    with pm.Model() as pymc:
        scale = pm.Data("guess", guess)
        mean, sd = pm.Normal("centre", 10, 2 * scale), pm.LogNormal("sd", pm.math.log(scale), 1)
        p = pm.math.invprobit((pm.Data("dose", [0.0]) - mean) / sd)
        pm.Bernoulli("fired", p, observed=pm.Data("seen", [0]))
        pm.Deterministic("target", mean + ndtri(0.9) * sd)
    doses = np.linspace(10 - 8 * guess, 10 + 8 * guess, 97)
    models = {
        "mean and scale": (DoseResponse(pymc), 1000),
        "built-in priors": (DoseResponse.binary((doses[0], doses[-1]), 0.9, link="probit"), 300),
    }
    return {"guess": guess} | {
        name: rmse(Design(model, doses), lambda d: ndtr(d - 10), 10 + ndtri(0.9), 40, trials)
        for name, (model, trials) in models.items()
    }


def by_utility(case):
    family, curve, predictor = case
    if family == "binary":
        model, level = DoseResponse.binary((0, 1), 0.2, predictor=predictor), 0.2
        truth, subjects, trials = lambda d: expit(CURVES[curve](d)), 60, 200
    else:
        model, level = DoseResponse.count((0, 1), 3, predictor=predictor), 3
        truth, subjects, trials = lambda d: 3 * np.exp(0.4 * CURVES[curve](d)), 30, 40
    target, doses = brentq(lambda d: truth(d) - level, 0, 1), np.linspace(0, 1, 11)
    return {"response": family, "truth": curve, "predictor": predictor} | {
        name: rmse(Design(model, doses, name, particles=500), truth, target, subjects, trials)
        for name in UTILITIES
    }


if __name__ == "__main__":
    parts = sys.argv[1:] or ["wu-tian", "utilities", "nodes"]
    with local_pool() as pool:
        if "wu-tian" in parts:
            table = pd.DataFrame(pool.map(wu_tian, [0.5, 1.0, 2.0, 3.0, 4.0]))
            show(
                "Wu and Tian's problem: RMSE",
                [*table.to_dict("records"), dict(table.mean(), guess="mean")],
            )
        if "nodes" in parts:
            errors = {n: list(pool.map(worst_error, range(300), [n] * 300)) for n in (30, 120)}
            rows = [{"most patients": n, "worst error": max(x)} for n, x in errors.items()]
            show("BLRM's interval probabilities, in 300 random trials", rows)
        if "utilities" in parts:
            cases = product(("poisson", "binary"), CURVES, ("linear", "power"))
            show("The target's RMSE, on doses 0 to 1", list(pool.map(by_utility, cases)))
