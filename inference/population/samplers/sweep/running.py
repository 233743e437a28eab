"""Run chains of the sweep until the parameters and the population's curves have converged."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from rich.progress import Progress

from .....models import PopulationGP
from .....models.population.kinetic.sites import Looks
from ....diagnostics import LEAST_ESS, MOST_R_HAT, diagnose
from ...curves.kinetic import KineticCurves
from .chain import Chain, Problem
from .tuning import retune, started

TUNING = 300  # sweeps
_FIRST_SWEEPS = 4000  # over all chains
_CAP_WORK, _CAP_RANGE = 600_000_000, (80_000, 500_000)  # sweeps × parts; sweeps
_TURN = 100  # sweeps of a chain between looks at the progress bar
_RETUNE = 3  # if this many times more sweeps are needed, the tuning is poor
_ADRIFT = 20  # if this many, the chains are still on their way, so retune as soon again
_REGIONS = (4, 4, 6, 6, 8, 8, 8, 8)  # of each new tuning


def _posterior(model: PopulationGP, problem: Problem, kept: list[Looks], draws: int) -> xr.Dataset:
    """`draws` from each chain, evenly spaced."""
    named = problem.named(Looks.joined(x.spaced(draws) for x in kept))
    dims = {name: ("chain", "draw", *model.pymc.named_vars_to_dims.get(name, ())) for name in named}
    variables = {x: (dims[x], y.reshape(len(kept), draws, *y.shape[1:])) for x, y in named.items()}
    used = {x for own in dims.values() for x in own}
    coords: Any = model.pymc.coords | {"chain": range(len(kept)), "draw": range(draws)}
    coords = {x: pd.Index(y, tupleize_cols=False) for x, y in coords.items() if x in used}
    return xr.Dataset(variables, coords)


def _shortfall(model: PopulationGP, posterior: xr.Dataset, effort: float) -> float:
    """About how many times as long the chains must be. At most 1 if they have converged."""
    parameters = {x: posterior[x].to_numpy() for x in model.sampled}
    table = diagnose(parameters | KineticCurves(model, posterior).landmarks())
    ess = np.nan_to_num(table[["ess_bulk", "ess_tail"]].to_numpy(), nan=1.0).min()
    r_hat = np.nan_to_num(table["r_hat"].max(), nan=2.0)
    return effort * max(LEAST_ESS / ess, (r_hat - 1) / (MOST_R_HAT - 1))


def _converged(
    model: PopulationGP, chains: list[Chain], draws: int, each: Any, bar: Progress
) -> xr.Dataset:
    effort = min(draws * len(chains) / (3 * LEAST_ESS), 1) ** 2  # few draws cannot hold the ESS
    thin = max(round(_FIRST_SWEEPS * effort / (draws * len(chains))), 1)
    kept: list[Looks] = []
    more, sweeps, regions = draws, 0, list(_REGIONS)
    cap = effort * np.clip(_CAP_WORK / len(model.design.source), *_CAP_RANGE)
    task = bar.add_task("Sampling")
    while True:
        bar.reset(task, total=more)
        turn = max(_TURN // thin, 1)
        turns = [kept] if kept else []
        for count in np.diff([*range(0, more, turn), more]).tolist():
            turns.append(list(each(partial(Chain.run, count=count, thin=thin), chains)))
            bar.advance(task, count)
        kept = [Looks.joined(x) for x in zip(*turns, strict=True)]
        sweeps += more * thin * len(chains)
        posterior = _posterior(model, chains[0].problem, kept, draws).assign_attrs(sweeps=sweeps)
        short = _shortfall(model, posterior, effort)
        if short <= 1 or sweeps >= cap:
            return posterior
        spanned = len(kept[0].h) * thin * len(chains)
        if short > _RETUNE and regions and sweeps + 4 * spanned < cap:
            retune(chains, Looks.joined(kept), spanned, regions.pop(0), each)
            longer = 1.25 if short > _ADRIFT else 2
            kept, more, thin = [], draws, math.ceil(longer * len(kept[0].h) * thin / draws)
            continue
        while len(kept[0].h) >= 3 * draws:
            kept, thin = [x.at(slice(1, None, 2)) for x in kept], 2 * thin
        left = (cap - sweeps) / (thin * len(chains))
        more = math.ceil(min(len(kept[0].h) * np.clip(short - 0.9, 0.25, 1.0), left))


def sample(
    model: PopulationGP, draws: int, chains: int, cores: int, seed: int, tune: int, shown: bool
) -> xr.DataTree:
    """Keep `draws` of each chain, further apart until they converge or reach the cap."""
    rngs = np.random.default_rng(seed).spawn(chains)
    with ThreadPoolExecutor(cores) as pool, Progress(disable=not shown, transient=True) as bar:
        each = map if cores == 1 else pool.map
        posterior = _converged(model, started(Problem(model), rngs, tune, each), draws, each, bar)
    coords = {"observation": model.rows["position"].to_numpy()}
    observed = xr.Dataset({"y": ("observation", model.rows["value"].to_numpy())}, coords)
    return xr.DataTree.from_dict({"posterior": posterior, "observed_data": observed})
