"""Cover, bias and error of exposure, on compartmental simulations that the GP did not generate.

    python -m benchmarks.exposure_accuracy [designs] [tails] [groups] [censored] [STUDIES]

Assay noise is 10%, log-normal with mean 1. Values under 0.5% of the peak are censored.
"""

from benchmarks.common import show  # isort: skip

import sys
import warnings
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from posology.data import read_concentrations
from posology.inference import bailer, fit
from posology.inference.workers import local_pool
from posology.models import PopulationGP
from tests.simulated import compartment_curves

ROUTES = {"oral": "extravascular", "lag": "extravascular", "bolus": "bolus", "infusion": "infusion"}
TIMES = np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24])
FINE = np.unique(np.r_[np.linspace(0, 4, 161), np.linspace(4, 24, 81), np.geomspace(24, 400, 150)])
DAY = FINE <= 24


def schedule(design, rng):
    """Each subject's sampling times."""
    if design == "serial":
        return np.repeat(TIMES, 3)[:, None]
    if design == "batch":
        return np.repeat([TIMES[::2], TIMES[1::2]], 4, axis=0)
    if design == "rich":
        return np.tile(TIMES, (12, 1))
    kept = [np.sort(rng.choice(8, 3, replace=False)) for _ in range(14)]
    times = TIMES[np.array([*kept, [0, 3, 7], [0, 5, 7]])]
    return np.minimum(times * np.exp(0.05 * rng.normal(size=times.shape)), 24).round(2)


def sample(route, design, rng, dose=1.0, clearance=1.0):
    """A table of samples, and each subject's true AUC."""
    times = schedule(design, rng)
    everywhere = np.hstack([times, np.tile(FINE[DAY], (len(times), 1))])
    curves = dose * compartment_curves(route, everywhere, len(times), rng, clearance)[0]
    measured = curves[:, : times.shape[1]] * rng.lognormal(-0.005, 0.1, times.shape)
    subjects = np.repeat(np.arange(len(times)), times.shape[1])
    table = pd.DataFrame(
        {"subject": subjects, "time": times.ravel(), "concentration": measured.ravel()}
    )
    return table, np.trapezoid(curves[:, times.shape[1] :], FINE[DAY])


@cache
def truth(route, clearance=1.0):
    curves, half_lives = compartment_curves(
        route, FINE, 40_000, np.random.default_rng(0), clearance
    )
    mean = curves.mean(axis=0)
    auc = {"auc": np.trapezoid(mean[DAY], FINE[DAY]), "auc_inf": np.trapezoid(mean, FINE)}
    return auc | {"cmax": mean.max(), "half_life": np.median(half_lives)}


def fitted(table, route, seed, lloq=0.005, **options):
    table = table.assign(
        concentration=table["concentration"].where(table["concentration"] > lloq, 0)
    )
    options |= {"infusion_time": 1.0} if route == "infusion" else {}
    study = read_concentrations(table, route=ROUTES[route], lloq=lloq, **options)
    with warnings.catch_warnings(action="ignore"):  # short chains
        return fit(
            PopulationGP(study), draws=200, chains=2, cores=1, random_seed=seed, progressbar=False
        )


def scores(quantity, table, true):
    found = pd.DataFrame({"error": table["median"].to_numpy() / true - 1, "quantity": quantity})
    return found.assign(cover=((table["lower"] <= true) & (true <= table["upper"])).to_numpy())


def classical(result, true):
    table = bailer(result.model.study).rename(columns={"auc": "median"})
    return scores("Bailer", table, true)


def one_group(route, design, seed, quantities=("auc", "cmax"), censored=0.0):
    table, own = sample(route, design, np.random.default_rng([seed, 1]))
    result = fitted(
        table, route, seed, max(table["concentration"].quantile(censored) * (censored > 0), 0.005)
    )
    found, true = result.exposure(0, 24), truth(route)
    parts = [scores(name, found.loc[[name]], true[name]) for name in quantities]
    if design in ("serial", "batch"):
        parts.append(classical(result, true["auc"]))
    if "cmax" in quantities:
        parts.append(
            scores(
                "subject auc", result.exposure(0, 24, by="subject").xs("auc", level="quantity"), own
            )
        )
    return pd.concat(parts).assign(route=route, design=design)


def tails(route, design, seed):
    return one_group(route, design, seed, ("half_life", "auc_inf"))


def censored(route, design, seed):
    return one_group(route, design, seed, ("auc",), censored=0.3)


def six_groups(route, odd, seed):
    """Three doses by two sexes, 24 animals each. One group clears `odd` times as fast."""
    rng, tables, true = np.random.default_rng([seed, 2]), [], []
    for dose, sex in product((10, 30, 100), "FM"):
        clearance = odd if (dose, sex) == (100, "F") else 1.0
        size = dose**1.05 * (1.1 if sex == "F" else 1)
        table = sample(route, "serial", rng, size, clearance)[0]
        tables.append(
            table.assign(subject=table["subject"] + 100 * len(tables), dose=dose, sex=sex)
        )
        true.append(size * truth(route, clearance)["auc"])
    result = fitted(pd.concat(tables, ignore_index=True), route, seed, group=["dose", "sex"])
    ours = scores("auc", result.exposure(0, 24).xs("auc", level="quantity"), np.array(true))
    parts = [
        ours,
        classical(result, np.array(true)),
        ours.iloc[[4]].assign(quantity="that group's auc"),
    ]
    return pd.concat(parts).assign(route=route, design=f"clearance × {odd}")


PARTS = {
    "designs": (one_group, list(product(ROUTES, ("serial", "batch", "irregular")))),
    "tails": (tails, list(product(ROUTES, ("rich",)))),
    "groups": (six_groups, list(product(("oral",), (1.0, 0.6)))),
    "censored": (censored, list(product(("oral", "bolus"), ("serial", "rich")))),
}


def summarised(table, keys):
    by = table.groupby(keys, sort=False)
    rmse = by["error"].agg(lambda x: np.sqrt(np.mean(x**2)))
    return (
        by.agg(count=("cover", "size"), cover=("cover", "mean"), bias=("error", "mean"))
        .assign(rmse=rmse)
        .reset_index()
    )


if __name__ == "__main__":
    studies = next((int(x) for x in sys.argv[1:] if x.isdigit()), 100)
    with local_pool() as pool:
        for name in [x for x in sys.argv[1:] if x in PARTS] or PARTS:
            run, cases = PARTS[name]
            jobs = [
                (*case, 1000 * k + seed) for k, case in enumerate(cases) for seed in range(studies)
            ]
            table = pd.concat(pool.map(run, *zip(*jobs, strict=True), chunksize=4))
            for keys in ["quantity", "design"], ["quantity", "route"]:
                show(
                    f"{name}, by {keys[1]}",
                    summarised(table, keys).sort_values("quantity", kind="stable"),
                )
