"""Bias and cover of the population's answers, on simulated compartment models.

    python -m benchmarks.population_truth [STUDIES] [SCENARIO ...] [accuracy] [wild]

The mean curve is scored at the first sampling time, at its true peak and at the last time.
"wild" spoils a fifth as many studies, and shows how far the mean AUC moves.
"""

from benchmarks.common import show, timed  # isort: skip

import logging
import sys
import warnings
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from posology.data import read_concentrations
from posology.inference import fit
from posology.inference.workers import local_pool
from posology.models import PopulationGP
from tests.compartments import SCENARIOS, mean_curve, simulate, truth

EXPOSURE, CURVE = ["auc", "cmax", "half_life"], ["early", "peak", "late"]
FIELDS, CASE = ["median", "lower", "upper"], ["scenario", "design"]


def fitted(table, options, seed):
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # problems are counted instead
        model = PopulationGP(read_concentrations(table, **options))
        return fit(model, cores=1, random_seed=seed, progressbar=False)


@cache
def wanted(scenario):
    """The times at which the curve is scored, and the true value of every quantity."""
    true = truth(scenario)
    times = [scenario.times[0], true["tmax"], scenario.times[-1]]
    return times, np.r_[[true[x] for x in EXPOSURE], mean_curve(scenario, times)]


def scores(name, design, seed):
    scenario = SCENARIOS[name]
    table, options = simulate(scenario, design, seed)
    result, seconds = timed(lambda: fitted(table, options, seed))
    times, true = wanted(scenario)
    exposure = result.exposure(0, times[-1]).loc[EXPOSURE]
    curve = result.typical(np.unique(times)).sel(time=times)
    median, lower, upper = (np.r_[exposure[x], np.ravel(curve[x])] for x in FIELDS)
    found = {"quantity": EXPOSURE + CURVE, "bias": 100 * (median / true - 1)}
    found["cover"] = 100 * ((lower <= true) & (true <= upper))
    problems = bool(result.convergence_problems)
    return pd.DataFrame(found).assign(problems=problems, seconds=seconds)


def moves(name, design, seed):
    scenario = SCENARIOS[name]
    table, options = simulate(scenario, design, seed)
    measured = table["DV"][table["DV"] > 0]
    chosen = table.index == np.random.default_rng(seed).choice(measured.index)
    undosed = table[table["ID"] == 1].assign(ID=table["ID"].max() + 1, DV=lambda x: 0 * x["DV"])
    limit = {"lloq": measured.min() / 2} | options
    studies = {
        "clean": (table, options),
        "× 1,000": (table.assign(DV=table["DV"] * 1e3**chosen), options),
        "÷ 1,000": (table.assign(DV=table["DV"] / 1e3**chosen), options),
        "undosed": (pd.concat([table, undosed], ignore_index=True), limit),
    }
    results = [fitted(*study, seed) for study in studies.values()]
    auc = np.array([x.exposure(0, scenario.times[-1]).loc["auc", "median"] for x in results])
    found = {"fault": list(studies), "move": 100 * np.abs(auc / auc[0] - 1)}
    return pd.DataFrame(found).assign(problems=[bool(x.convergence_problems) for x in results])[1:]


def over_cases(work, names, studies):
    """Every study's rows. A case has the same seeds whichever others are run."""
    cases = enumerate(product(SCENARIOS, ("rich", "sparse")))
    cases = [(k, case) for k, case in cases if case[0] in names]
    jobs = [(*case, 10_000 * k + seed) for k, case in cases for seed in range(studies)]
    with local_pool(2) as pool:
        tables = list(pool.map(work, *zip(*jobs, strict=True)))
    return pd.concat(tables, keys=jobs, names=[*CASE, "seed"]).reset_index([*CASE, "seed"])


def report(title, table):
    show(title, table.reset_index().to_dict("records"))


def by_case(table, columns, values, how):
    return table.pivot_table(values, CASE, columns, how, sort=False).round(1)


def accuracy(names, studies):
    table = over_cases(scores, names, studies)
    report("Bias of the posterior median, %", by_case(table, "quantity", "bias", "mean"))
    report("Cover of 95% intervals, %", by_case(table, "quantity", "cover", "mean"))
    overall = table.groupby("quantity", sort=False).agg(
        bias=("bias", "mean"), error_sd=("bias", "std"), cover=("cover", "mean")
    )
    report("Over all cases, %", overall)
    fits = table[table["quantity"] == "auc"]
    costs = fits.groupby(CASE, sort=False).agg(
        problems=("problems", "sum"), median_seconds=("seconds", "median")
    )
    title = f"Convergence problems in {fits['problems'].sum()} of {len(fits)} fits"
    report(title, costs)


def wild(names, studies):
    table = over_cases(moves, names, max(studies // 5, 1))
    report("The mean AUC's largest move, %", by_case(table, "fault", "move", "max"))
    overall = table.groupby("fault", sort=False).agg(
        fits=("move", "size"),
        mean=("move", "mean"),
        largest=("move", "max"),
        problems=("problems", "sum"),
    )
    report("Moves over all cases, %", overall)


if __name__ == "__main__":
    parts, words = {"accuracy": accuracy, "wild": wild}, sys.argv[1:]
    if any(not x.isdigit() and x not in parts | SCENARIOS for x in words):
        sys.exit(f"Give a number of studies, or any of: {', '.join(parts | SCENARIOS)}")
    studies = next((int(x) for x in words if x.isdigit()), 20)
    for part in [x for x in words if x in parts] or parts:
        parts[part]([x for x in words if x in SCENARIOS] or SCENARIOS, studies)
