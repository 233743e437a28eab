"""Many simulated trials, on any executor."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from functools import lru_cache, partial
from typing import Any

import cloudpickle
import numpy as np
import xarray as xr
from rich.progress import track
from threadpoolctl import threadpool_limits

from ....models.arrays import Array
from ...seeds import chosen_seed
from ..design.design import Design, as_design, distinct_names
from .conduct import Clock, Run, run_trial
from .patients import Truth

_MOST_OUTCOMES, _FEW_TRIALS = 100_000_000, 100
_USUAL_ACCRUAL = 3  # patients in a window
_LOADING = threading.Lock()


@lru_cache(maxsize=2)
def _loaded(job: bytes) -> Any:
    """A worker unpacks a job once. One trial is run here, so that threads never compile at once."""
    cases, subjects, seed = cloudpickle.loads(job)  # made by `simulate_trials` alone
    _warm(cases, seed)
    return cases, subjects, seed


def _warm(cases: list[partial[Run]], seed: int) -> None:
    for case in cases:
        case(case.args[0].cohort_size, seed, 0)


def _run_trials(job: bytes, numbers: range) -> list[Array]:
    """Each of a `Run`'s fields, by trial and case."""
    with _LOADING:
        cases, subjects, seed = _loaded(job)
    with threadpool_limits(1):
        runs = [[case(subjects, seed, k) for case in cases] for k in numbers]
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
    *,
    window: float | None = None,
    accrual: float | None = None,
    onset: Callable[[Array], Array] | None = None,
) -> xr.Dataset:
    """Run `trials` trials of at most `subjects` each. `Truth` says what `truth` may be.

    A list or dict of designs, which may include `ThreePlusThree` and `BOIN`, adds a dimension
    `design`, and a list or dict of truths adds `scenario`. All meet the same patients. The result
    has `dose` and `response` by trial and subject, and `selected` and `target` by trial. It depends
    on the seed, never on `executor`, which defaults to the local cores.

    With a `window`, by default the designs', it also has `duration`. Patients arrive at random,
    `accrual` in each unit of time (by default 3 a window). A toxicity comes at a share of the
    window that is uniform, or that has the quantile function `onset`.
    """
    rivals = isinstance(design, Mapping | Sequence)
    listed = design.values() if isinstance(design, Mapping) else design if rivals else [design]
    designs = list(map(as_design, listed))
    truths = _scenarios(truth)
    size = subjects * trials * len(designs) * len(truths or [truth])
    if not (min(subjects, trials) >= 1 and 0 < size <= _MOST_OUTCOMES):
        factors = "scenarios, designs, trials and subjects"
        raise ValueError(f"{factors} must give 1 to {_MOST_OUTCOMES:,} outcomes")
    if len(kinds := {x.model.outcomes for x in designs}) > 1:
        raise ValueError("rival designs must have the same kind of response")
    levels = np.unique(np.concatenate([x.doses for x in designs]))
    scenarios = [Truth(x, levels, *kinds) for x in (truths.values() if truths else [truth])]
    clock = _clock(designs, window, accrual, onset)
    seed = chosen_seed(random_seed)
    cases = [partial(run_trial, x, scenario, clock) for scenario in scenarios for x in designs]
    _warm(cases, seed)  # compiled here, and then read from the cache by the workers
    fields = _gathered(cloudpickle.dumps((cases, subjects, seed)), trials, executor, progressbar)
    names = distinct_names([x.name for x in designs])
    names = list(design) if isinstance(design, Mapping) else names
    coords = {"trial": np.arange(trials), "scenario": list(truths or [""]), "design": names}
    fields = [x.reshape(*map(len, coords.values()), *x.shape[2:]) for x in fields]
    coords["subject"] = np.arange(1, subjects + 1)
    variables = dict(zip(Run._fields, ((list(coords)[: x.ndim], x) for x in fields), strict=True))
    runs = xr.Dataset(variables, coords | {"level": levels}).transpose("scenario", "design", ...)
    runs["truth"] = ("scenario", "level"), [[x.mean(dose) for dose in levels] for x in scenarios]
    runs.attrs = {"random_seed": str(seed), "designs": "\n".join(map(repr, designs))}
    runs.attrs |= _references(designs)
    runs.attrs |= {"window": clock.window, "accrual": clock.accrual} if clock else {}
    targets = [_true_target(x, levels, runs.attrs.get("target_response")) for x in scenarios]
    if truths:
        runs["true_target"] = "scenario", targets
    elif np.isfinite(targets[0]):
        runs.attrs["true_target"] = targets[0]
    runs = runs if clock else runs.drop_vars("duration")
    return runs.squeeze(["scenario"] * (not truths) + ["design"] * (not rivals), drop=True)


def _scenarios(truth: Any) -> dict[str, Any]:
    """Several truths by name, or nothing if there is only one."""
    if isinstance(truth, Mapping):
        return {str(name): x for name, x in truth.items()}
    if callable(truth) or not any(callable(x) or np.ndim(x) for x in truth):
        return {}
    return {str(number): x for number, x in enumerate(truth, 1)}


def _clock(designs: list[Design], window: Any, accrual: Any, onset: Any) -> Clock | None:
    windows = {window, *(x.window for x in designs)} - {None}
    if len(windows) > 1:
        raise ValueError("designs that are simulated together need the same window")
    if not windows:
        if accrual is not None or onset is not None:
            raise ValueError("accrual and onset need a window=")
        return None
    (window,) = windows
    if not (0 < window < np.inf and (accrual is None or 0 < accrual < np.inf)):
        raise ValueError("the window and the accrual must be above 0")
    return Clock(window, accrual or _USUAL_ACCRUAL / window, onset)


def _gathered(job: bytes, trials: int, executor: Executor | None, progressbar: bool) -> list[Array]:
    size = int(np.clip(trials // 40, 1, 250))
    chunks = [range(first, min(first + size, trials)) for first in range(0, trials, size)]
    with ExitStack() as stack:
        if executor is None and trials > _FEW_TRIALS and (os.cpu_count() or 1) > 1:
            executor = stack.enter_context(ProcessPoolExecutor())
        results = _results(job, chunks, executor)
        shown = track(results, "Simulating", len(chunks), disable=not progressbar, transient=True)
        found = dict(shown)
    return [np.concatenate(x) for x in zip(*(found[chunk] for chunk in chunks), strict=True)]


def _references(designs: list[Design]) -> dict[str, Any]:
    """The target, and the response above which a dose is an overdose. A model's comes first."""
    aimed = [x for x in designs if x.model.target_response is not None]
    found: dict[str, Any] = {"escalation": int(all(x.escalates for x in designs))}
    for first in sorted(aimed, key=lambda x: x.model.escalation == "rules")[:1]:
        found["target_response"] = first.model.target_response
        if first.interval is not None:
            _, found["overdose_above"] = first.interval
    return found


def _true_target(truth: Truth, levels: Array, goal: float | None) -> float:
    """The first dose at which the truth crosses the target response, or NaN."""
    if goal is None:
        return np.nan
    doses = levels if truth.draws else np.union1d(levels, np.linspace(levels[0], levels[-1], 500))
    misses = np.array([truth.mean(dose) - goal for dose in doses])
    for k in np.flatnonzero((misses[:-1] * misses[1:] <= 0) & (misses[:-1] != misses[1:])):
        return doses[k] + (doses[k + 1] - doses[k]) * misses[k] / (misses[k] - misses[k + 1])
    return np.nan
