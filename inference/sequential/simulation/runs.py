"""Many simulated trials, on any executor."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import ExitStack
from functools import lru_cache, partial
from typing import Any

import cloudpickle
import numpy as np
import xarray as xr
from rich.progress import track
from threadpoolctl import ThreadpoolController

from ....data.recipes import call
from ....models.arrays import Array
from ....models.dose_response.doses import dose_text, listed
from ...seeds import chosen_seed
from ...workers import local_pool
from ..design.arguments import distinct_names
from ..design.design import Design
from ..trial import Trial
from .conduct import Clock, Run, run_trial
from .scenarios import described, scenarios

_MOST_OUTCOMES, _FEW_TRIALS = 100_000_000, 100
_USUAL_ACCRUAL = 3  # patients in a window
_LOADING = threading.Lock()


@lru_cache(maxsize=2)
def _loaded(job: bytes) -> Any:
    """A worker unpacks a job once. One trial is run here, so that threads never compile at once."""
    cases, subjects, seed = cloudpickle.loads(job)  # made by `simulate_trials` alone
    _warm(cases, seed)
    return cases, subjects, seed, ThreadpoolController()  # which takes milliseconds to make


def _warm(cases: list[partial[list[Run]]], seed: int) -> None:
    for case in cases:
        case(case.args[0].cohort_size, seed, 0)


def _run_trials(job: bytes, numbers: range) -> list[Array]:
    """Each of a `Run`'s fields, by trial, case and stratum."""
    with _LOADING:
        cases, subjects, seed, threads = _loaded(job)
    with threads.limit(limits=1):
        runs = [[case(subjects, seed, k) for case in cases] for k in numbers]
    fields = range(len(Run._fields))
    return [np.array([[[x[k] for x in case] for case in row] for row in runs]) for k in fields]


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

    A `Trial` in a design's place goes on from its patients so far, for `subjects` more. For several
    outcomes, a truth is a dict by outcome. For strata that enrol together it is a dict by stratum,
    and each is a `scenario` of the result. Pairs of doses add a dimension `drug`.
    """
    rivals = isinstance(design, Mapping | Sequence)
    each = list(design.values() if isinstance(design, Mapping) else design if rivals else [design])
    trials_so_far = [x if isinstance(x, Trial) else Trial(x) for x in each]
    designs = [x.design for x in trials_so_far]
    if len({x.model.outcomes for x in designs}) > 1:
        raise ValueError("rival designs must have the same kind of response")
    rows, given = designs[0].model.rows, trials_so_far[0].given
    if any(not x.model.rows.matches(rows) or x.given != given for x in trials_so_far):
        raise ValueError("rival designs must have the same drugs, outcomes and strata")
    levels = np.array([*dict.fromkeys(dose for x in designs for dose in x.levels)])
    levels = np.sort(levels) if levels.ndim == 1 else levels
    truths, curve_names = scenarios(truth, levels, designs[0], given)
    curves = [curve for strata in truths for curve in strata.values()]
    size = subjects * trials * len(designs) * len(curves)
    if not (min(subjects, trials) >= 1 and 0 < size <= _MOST_OUTCOMES):
        factors = "scenarios, designs, trials and subjects"
        raise ValueError(f"{factors} must give 1 to {_MOST_OUTCOMES:,} outcomes")
    clock = _clock(designs, window, accrual, onset)
    seed = chosen_seed(random_seed)
    starts = [(x.design, x.entered) for x in trials_so_far]
    cases = [partial(run_trial, *start, strata, clock) for strata in truths for start in starts]
    _warm(cases, seed)  # compiled here, and then read from the cache by the workers
    fields = _gathered(cloudpickle.dumps((cases, subjects, seed)), trials, executor, progressbar)
    names = (
        list(design) if isinstance(design, Mapping) else distinct_names([x.name for x in designs])
    )
    coords = {"scenario": curve_names or [""], "design": names, "trial": np.arange(trials)}
    runs = _dataset(fields, coords, designs[0])
    labels = levels if rows.drugs == 1 else list(map(dose_text, listed(levels)))
    runs = runs.assign_coords(subject=np.arange(1, subjects + 1), level=labels)
    runs = runs.merge(described(curves, levels, designs), combine_attrs="no_conflicts")
    runs.attrs = {"random_seed": str(seed), "designs": "\n".join(map(repr, designs))} | runs.attrs
    runs.attrs |= {"window": clock.window, "accrual": clock.accrual} if clock else {}
    options = {"window": window, "accrual": accrual, "onset": onset}
    options = {"subjects": subjects, "trials": trials, "random_seed": seed} | {
        x: y for x, y in options.items() if y
    }
    runs.attrs["recipe"] = call("simulate_trials", {"design": design, "truth": truth}, options)
    if not curve_names:
        target = runs["true_target"].item()
        runs = runs.drop_vars("true_target")
        runs.attrs |= {"true_target": target} if np.isfinite(target) else {}
    runs = runs if clock else runs.drop_vars("duration")
    return runs.squeeze(["scenario"] * (not curve_names) + ["design"] * (not rivals), drop=True)


def _dataset(fields: list[Array], coords: dict[str, Any], design: Design) -> xr.Dataset:
    """From `Run`s' fields by trial, (scenario, design) and stratum. Each stratum is a scenario."""
    drug = ("drug",) * (design.doses.ndim - 1)
    dims = ("subject", *drug), ("subject",), ("subject", "outcome"), drug, (), ()
    runs = xr.Dataset(coords=coords)
    for name, own, x in zip(Run._fields, dims, fields, strict=True):
        trials, cases, *rest = x.shape
        x = x.reshape(trials, cases // len(coords["design"]), len(coords["design"]), *rest)
        x = np.moveaxis(x, (1, 3, 2, 0), (0, 1, 2, 3))
        runs[name] = (*coords, *own), x.reshape(len(coords["scenario"]), *x.shape[2:])
    others = {x: runs["others"].isel(outcome=k) for k, x in enumerate(design.model.rows.others)}
    return runs.drop_vars("others").assign(
        {f"other_{x}" if x in runs else x: y for x, y in others.items()}
    )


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
            executor = stack.enter_context(local_pool())
        results = _results(job, chunks, executor)
        shown = track(results, "Simulating", len(chunks), disable=not progressbar, transient=True)
        found = dict(shown)
    return [np.concatenate(x) for x in zip(*(found[chunk] for chunk in chunks), strict=True)]
