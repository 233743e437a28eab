"""Run chains of the sweep until the parameters and the population's curves have converged."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from rich.progress import Progress

from .....models import PopulationGP
from .....models.arrays import Array
from ....diagnostics import LEAST_ESS, MOST_R_HAT, diagnose
from ...curves.kinetic import KineticCurves
from .chain import Chain, Problem
from .tuning import adapt, started

TUNING = 300  # sweeps
MOST_SWEEPS = 80_000  # over all chains
_FIRST_SWEEPS = 2000
_RETUNE = 5  # if this many times more sweeps are needed, the tuning is poor

type Draws = list[list[tuple[Array, ...]]]


def _run(
    chain: Chain, count: int, thin: int, advance: Callable[[], None]
) -> list[tuple[Array, ...]]:
    found = []
    for _ in range(count):
        found.append(chain.run(thin))
        advance()
    return found


def _posterior(model: PopulationGP, problem: Problem, kept: Draws, draws: int) -> xr.Dataset:
    """`draws` from each chain, evenly spaced."""
    places = np.arange(1, draws + 1) * len(kept[0]) // draws - 1
    chosen = (chain[k] for chain in kept for k in places)
    named = problem.named(*map(np.array, zip(*chosen, strict=True)))
    dims = {name: ("chain", "draw", *model.pymc.named_vars_to_dims.get(name, ())) for name in named}
    variables = {x: (dims[x], y.reshape(len(kept), draws, *y.shape[1:])) for x, y in named.items()}
    coords: Any = {
        x: list(y or ())
        for x, y in model.pymc.coords.items()
        if any(x in own for own in dims.values())
    }
    return xr.Dataset(variables, coords | {"chain": np.arange(len(kept)), "draw": np.arange(draws)})


def _shortfall(draws: dict[str, Array], least: float) -> float:
    """About how many times as long the chains must be. At most 1 if they have converged."""
    table = diagnose(draws)
    ess = np.nan_to_num(table[["ess_bulk", "ess_tail"]].to_numpy(), nan=1.0).min()
    excess = (
        (np.nan_to_num(table["r_hat"].max(), nan=2.0) - 1) / (MOST_R_HAT - 1) * least / LEAST_ESS
    )
    return max(least / ess, excess)


def sample(
    model: PopulationGP,
    draws: int,
    chains: int,
    cores: int,
    seed: int,
    tune: int,
    progressbar: bool,
) -> xr.DataTree:
    """Keep `draws` of each chain, further apart until they have converged or reach `MOST_SWEEPS`.

    Few draws cannot hold the usual effective sample size, so less is asked of them.
    """
    problem = Problem(model)
    rngs = np.random.default_rng(seed).spawn(chains)
    least = min(LEAST_ESS, draws * chains / 3) ** 2 / LEAST_ESS
    thin = max(round(_FIRST_SWEEPS * least / LEAST_ESS / (draws * chains)), 1)
    with (
        ThreadPoolExecutor(cores) as pool,
        Progress(disable=not progressbar, transient=True) as bar,
    ):
        each: Any = map if cores == 1 else pool.map
        task = bar.add_task("Sampling", total=None)
        running = started(problem, rngs, tune, each)
        kept: Draws = [[] for _ in running]
        more, sweeps, retuned = draws, 0, False
        while True:
            bar.reset(task, total=more * chains)
            for first in range(0, more, 50):  # in short turns, so that Ctrl-C is heard
                run = partial(
                    _run, count=min(50, more - first), thin=thin, advance=partial(bar.advance, task)
                )
                for old, new in zip(kept, list(each(run, running)), strict=True):
                    old += new
            sweeps += more * thin * chains
            posterior = _posterior(model, problem, kept, draws)
            watched = {x: posterior[x].to_numpy() for x in model.sampled}
            short = _shortfall(watched | KineticCurves(model, posterior).landmarks(), least)
            if short <= 1 or sweeps >= MOST_SWEEPS * least / LEAST_ESS:
                break
            if short > _RETUNE and not retuned:
                adapt(running, len(kept[0]) * thin // 2, each)
                kept, more, retuned = [[] for _ in running], draws, True
                thin *= 2
                continue
            while len(kept[0]) >= 3 * draws:
                kept, thin = [x[1::2] for x in kept], 2 * thin
            left = (MOST_SWEEPS * least / LEAST_ESS - sweeps) / (thin * chains)
            more = math.ceil(min(len(kept[0]) * min(max(short - 0.9, 0.25), 1.5), left))
    rows = model.rows
    observed = xr.Dataset(
        {"y": ("observation", rows["value"].to_numpy())},
        {"observation": rows["position"].to_numpy()},
    )
    tree = xr.DataTree.from_dict({"posterior": posterior, "observed_data": observed})
    tree.attrs["sweeps"] = sweeps
    return tree
