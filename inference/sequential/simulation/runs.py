"""Many simulated trials, on any executor, and their operating characteristics."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import xarray as xr
from rich.progress import track
from threadpoolctl import threadpool_limits

from ....models.arrays import Array
from ...seeds import chosen_seed
from ..design.design import Design, distinct_names
from .patients import Run, Truth, run_trial

_MOST_OUTCOMES, _FEW_TRIALS = 100_000_000, 100
_LOADING = threading.Lock()


@lru_cache(maxsize=2)
def _loaded(job: bytes) -> Any:
    """A worker unpacks a job once. One trial is run here, so that threads never compile at once."""
    designs, truth, subjects, seed = cloudpickle.loads(job)  # made by `simulate_trials` alone
    for design in designs:
        run_trial(design, truth, design.cohort_size, seed, 0)
    return designs, truth, subjects, seed


def _run_trials(job: bytes, numbers: range) -> list[Array]:
    with _LOADING:
        designs, truth, subjects, seed = _loaded(job)
    with threadpool_limits(1):
        runs = [[run_trial(x, truth, subjects, seed, k) for x in designs] for k in numbers]
    return [np.array([[run[k] for run in row] for row in runs]) for k in range(len(Run._fields))]


def _results(
    job: bytes, chunks: list[range], executor: Executor | None
) -> Iterator[tuple[range, list[Array]]]:
    if executor is None:
        yield from ((chunk, _run_trials(job, chunk)) for chunk in chunks)
        return
    futures = {executor.submit(_run_trials, job, chunk): chunk for chunk in chunks}
    try:
        for future in as_completed(futures):
            chunk = futures[future]
            try:
                yield chunk, future.result()
            except Exception as error:
                message = f"a worker failed in trials {chunk[0]} to {chunk[-1]}: {error!r}"
                raise RuntimeError(message) from error
    finally:
        for future in futures:
            future.cancel()


def simulate_trials(
    design: Any,
    truth: Any,
    subjects: int = 30,
    trials: int = 1000,
    random_seed: int | None = None,
    executor: Executor | None = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """Run `trials` trials of at most `subjects` each. `Truth` says what `truth` may be.

    A list or dict of designs, which may include `ThreePlusThree` and `BOIN`, meet the same
    patients and add a dimension `design`. The result has `dose` and `response` by trial and
    subject, and `selected` and `target` by trial. It depends on the seed, never on `executor`,
    which defaults to the local cores.
    """
    rivals = isinstance(design, Mapping | Sequence)
    designs = list(design.values() if isinstance(design, Mapping) else np.ravel(design))
    if not (min(subjects, trials) >= 1 and 0 < subjects * trials * len(designs) <= _MOST_OUTCOMES):
        raise ValueError(f"designs × trials × subjects must be from 1 to {_MOST_OUTCOMES:,}")
    kinds = {x.model.outcomes if isinstance(x, Design) else "binary" for x in designs}
    if len(kinds) > 1:
        raise ValueError("rival designs must have the same kind of response")
    levels = np.unique(np.concatenate([np.array(x.doses, float) for x in designs]))
    truth = Truth(truth, levels, kinds.pop())
    seed = chosen_seed(random_seed)
    for each in designs:  # compiled here, and then read from the cache by the workers
        run_trial(each, truth, each.cohort_size, seed, 0)
    job = cloudpickle.dumps((designs, truth, subjects, seed))
    size = int(np.clip(trials // 40, 1, 250))
    chunks = [range(first, min(first + size, trials)) for first in range(0, trials, size)]
    with ExitStack() as stack:
        if executor is None and trials > _FEW_TRIALS and (os.cpu_count() or 1) > 1:
            executor = stack.enter_context(ProcessPoolExecutor())
        results = _results(job, chunks, executor)
        shown = track(results, "Simulating", len(chunks), disable=not progressbar, transient=True)
        found = dict(shown)
    fields = [np.concatenate(x) for x in zip(*(found[chunk] for chunk in chunks), strict=True)]
    dims = "trial", "design", "subject"
    variables = {name: (dims[: x.ndim], x) for name, x in zip(Run._fields, fields, strict=True)}
    names = [x.name for x in designs]
    names = list(design) if isinstance(design, Mapping) else distinct_names(names)
    coords = {"design": names, "level": levels}
    coords |= {"trial": np.arange(trials), "subject": np.arange(1, subjects + 1)}
    runs = xr.Dataset(variables, coords, {"random_seed": str(seed)}).transpose("design", ...)
    runs["truth"] = "level", [truth.mean(dose) for dose in levels]
    runs.attrs["designs"] = "\n".join(map(repr, designs))
    runs.attrs |= _references(designs, truth, levels)
    return runs if rivals else runs.squeeze("design", drop=True)


def _references(designs: list[Any], truth: Truth, levels: Array) -> dict[str, float]:
    """The true target, and the response above which a dose is an overdose, for the first design."""
    first = next((x for x in designs if isinstance(x, Design)), None)
    if first is None or (goal := first.model.target_response) is None:
        return {}
    doses = levels if truth.draws else np.union1d(levels, np.linspace(levels[0], levels[-1], 500))
    found: dict[str, Any] = {"target_response": goal}
    misses = np.array([truth.mean(dose) - goal for dose in doses])
    for k in np.flatnonzero((misses[:-1] * misses[1:] <= 0) & (misses[:-1] != misses[1:]))[:1]:
        share = misses[k] / (misses[k] - misses[k + 1])
        found["true_target"] = doses[k] + share * (doses[k + 1] - doses[k])
    return found | ({} if first.interval is None else {"overdose_above": first.interval[1]})


def operating_characteristics(runs: xr.Dataset) -> pd.DataFrame:
    """Each measure's `estimate` over trials, with its Monte Carlo error, `mcse`.

    By dose: the share of trials that select it, and its mean subjects and responses. Overall
    (dose NaN): trials with no selection or an early stop; mean subjects, responses and overdosed
    subjects; and the bias and RMSE of the target, where the truth has one in range.
    """
    if "design" in runs.dims:
        parts = {x: operating_characteristics(runs.sel(design=x)) for x in runs["design"].values}
        return pd.concat(parts, names=["design"])
    dose, response, selected, target = (runs[name].to_numpy() for name in Run._fields)
    levels = runs["level"].to_numpy()
    treated = ~np.isnan(dose)
    middles = (levels[1:] + levels[:-1]) / 2  # a dose from a range counts at the nearest level
    given = np.where(treated, np.searchsorted(middles, dose), -1)
    chosen = np.where(np.isnan(selected), -1, np.searchsorted(middles, selected))
    each = {("selected", x): chosen == k for k, x in enumerate(levels)}
    each |= {("subjects", x): (given == k).sum(axis=1) for k, x in enumerate(levels)}
    each |= {("responses", x): np.sum(response, 1, where=given == k) for k, x in enumerate(levels)}
    overall = {"no_selection": chosen < 0, "stopped_early": ~treated[:, -1]}
    overall |= {"sample_size": treated.sum(axis=1), "total_responses": np.nansum(response, axis=1)}
    if (limit := runs.attrs.get("overdose_above")) is not None:
        overall["overdosed"] = (np.interp(dose, levels, runs["truth"]) > limit).sum(axis=1)
    errors = target[~np.isnan(target)] - runs.attrs.get("true_target", np.nan)
    if np.isfinite(errors).any():
        overall |= {"target_bias": errors, "target_rmse": errors**2}
    each |= {(name, np.nan): x for name, x in overall.items()}
    values = np.array([[x.mean(), x.std() / np.sqrt(max(len(x) - 1, 1))] for x in each.values()])
    if "target_rmse" in overall and (rmse := np.sqrt(values[-1, 0])):
        values[-1] = rmse, values[-1, 1] / (2 * rmse)
    index = pd.MultiIndex.from_tuples(list(each), names=["measure", "dose"])
    return pd.DataFrame(values, index, ["estimate", "mcse"])
