"""The default model's exposure, measured on its own curves from the dose to the end of the tail."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ....models.arrays import Array
from ....models.population.scales import SCALES
from ..curves.kinetic import JUST_BEFORE, KineticCurves
from .window import QUANTITIES, Window

MEASURED = (*QUANTITIES, "ctrough", "c0", "mean_time", "time_above")
_POINTS, _POINTS_BETWEEN, _FAR_POINTS = 70, 14, 14
_POINTS_IN_ALL = 400  # between doses, if that is more
_FAR = 100  # times the longest lag
_MARKS = ["start", "end", "origin", "tail"]
_BLOCK_CELLS = 1_000_000


class _Grid(NamedTuple):
    """A curve's times and its `_MARKS`. Times may be too `early` after a bolus to be known, or be
    at a `corner`, where a dose starts or ends."""

    times: Array
    marks: Array
    early: Array
    corner: Array


def spans(curves: KineticCurves, window: Window, table: pd.DataFrame) -> pd.DataFrame:
    """Each curve's window, where it can start, and the last time that is measured."""
    found = pd.DataFrame({x: getattr(window, x)[table["group"]] for x in _MARKS})
    regular = curves.form.profiles.regular
    if "subject" in table and not regular.all():
        last = curves.model.rows.groupby(["subject", "group"])["clock"].max()
        last = last.reindex(pd.MultiIndex.from_frame(table[["subject", "group"]])).to_numpy()
        as_studied = curves.profiles(table)["studied"].to_numpy() >= 0
        own = as_studied & ~regular[table["group"]] & (last > found["start"])
        found.loc[own, ["tail"] if window.asked_end else ["tail", "end"]] = last[own, None]
    return found


def _grids(curves: KineticCurves, table: pd.DataFrame, marks: Array) -> list[_Grid]:
    """For each curve, times that are dense after each dose and each end of an infusion."""
    axis, doses, samples = curves.form.axis, curves.form.histories.doses, curves.model.rows
    offset = min(axis.offset, axis.peak / 4)
    first, last = (curves.located(table.assign(time=x)) for x in (0.0, np.inf))
    by_history = doses.groupby("history").indices
    starts, lengths = doses["time"].to_numpy(), doses["duration"].to_numpy()
    at_once = (lengths == 0) & ~doses["absorbed"].to_numpy()
    soonest = samples.groupby("group")["lag"].min().to_numpy()[first["group"]]
    far = axis.longest * np.geomspace(1, _FAR, _FAR_POINTS)

    def after(start: float, length: float, count: int) -> Array:
        return start + offset * np.expm1(np.linspace(0, np.log1p(length / offset), count))

    grids = []
    for k, (history, origin, cutoff) in enumerate(
        zip(first["history"], first["study_time"], last["until"], strict=True)
    ):
        given = by_history[history][starts[by_history[history]] <= cutoff + JUST_BEFORE]
        events = np.r_[starts[given], starts[given] + lengths[given]] - origin
        events = np.r_[0, np.unique(events[events > JUST_BEFORE])]
        count = int(np.clip(_POINTS_IN_ALL // len(events), _POINTS_BETWEEN, _POINTS))
        boluses = np.r_[-np.inf, starts[given[at_once[given]]] - origin]
        parts = [after(a, b - a, count) for a, b in pairwise(events)]
        parts += [after(events[-1], axis.longest, _POINTS), events[-1] + far, marks[k]]
        parts += [events[1:] + 2 * JUST_BEFORE, np.maximum(boluses + soonest[k], 0)]
        times = np.unique(np.concatenate(parts).round(9))
        since = times - boluses[np.searchsorted(boluses, times + 1e-8) - 1]
        corner = np.isin(times, np.r_[events, events + 2 * JUST_BEFORE, marks[k][:2]].round(9))
        grids.append(_Grid(times, marks[k], since < soonest[k] - 1e-8, corner))
    return grids


def _peak_times(grid: _Grid, logs: Array, highest: Array) -> Array:
    """The top of a parabola about each `highest` point, in log time since the last corner."""
    near = (highest[:, None] + [-1, 0, 1]).clip(0, len(grid.times) - 1)
    corner = np.maximum.accumulate(np.where(grid.corner, grid.times, grid.times[0]))[highest]
    with np.errstate(all="ignore"):
        since = np.log(grid.times[near] - corner[:, None])
        rise, fall = (np.diff(np.take_along_axis(logs, near, 1)) / np.diff(since)).T
        before, after = (since[:, 1:] + since[:, :-1]).T / 2
        top = corner + np.exp(before + (after - before) * rise / (rise - fall))
        return np.where((rise > 0) & (fall < 0), top, grid.times[highest])


def _measure(grid: _Grid, logs: Array, level: float | None) -> Array:
    """From (draw, time) to (draw, `MEASURED`)."""
    times, heights = grid.times, np.exp(logs)
    start, end, origin, tail = np.searchsorted(times, grid.marks.round(9))
    areas = SCALES["log"].segment_means(logs, heights) * np.diff(times)
    rate = (logs[:, -2] - logs[:, -1]) / (times[-1] - times[-2])
    rest = heights[:, -1] / rate
    beyond = areas[:, tail:].sum(axis=1) + rest
    whole = areas[:, origin:tail].sum(axis=1) + beyond
    inside, known = heights[:, start : end + 1], ~grid.early[start : end + 1]
    seen = inside * known if known.any() else inside
    tmax = _peak_times(grid, logs, start + seen.argmax(axis=1))
    found = [areas[:, start:end].sum(axis=1), seen.max(axis=1), tmax]
    found += [np.log(2) / rate, whole, beyond / whole, heights[:, end], inside.max(axis=1)]
    drops = -np.diff(logs)
    # Where an exponential's area has its centre, as a share of its step.
    steep = np.where(np.abs(drops) > 1e-3, drops, 1e-3).clip(-600, 600)
    moments = areas * (times[:-1] + np.diff(times) * (1 / steep - 1 / np.expm1(steep)))
    found.append((moments[:, origin:].sum(axis=1) + rest * (times[-1] + 1 / rate)) / whole)
    above = np.zeros(len(logs))
    if level is not None:
        higher = np.maximum(logs[:, :-1], logs[:, 1:]) - np.log(level)
        shares = np.clip(higher / (np.abs(drops) + 1e-300), 0, 1)
        above = shares[:, start:end] @ np.diff(times)[start:end]
    return np.stack([*found, above], -1)


def measured(
    curves: KineticCurves,
    window: Window,
    table: pd.DataFrame,
    mean: bool = False,
    shares: Array | None = None,
) -> Array:
    """(draw, curve, `MEASURED`) for the curves in `table` or, with `shares`, for their mixture."""
    grids = _grids(curves, table, spans(curves, window, table)[_MARKS].to_numpy())

    def logs_of(places: Array, grids: list[_Grid]) -> list[Array]:
        sizes = [len(x.times) for x in grids]
        times = np.concatenate([x.times for x in grids])
        targets = table.iloc[np.repeat(places, sizes)].assign(time=times)
        return np.split(curves.at_targets(targets, mean=mean), np.cumsum(sizes)[:-1], axis=1)

    everyone = np.arange(len(table))
    if shares is not None:
        shortest = min(grids, key=lambda x: x.marks[-1])
        times = np.union1d(shortest.times, max((x.times for x in grids), key=len))
        early = np.any([np.interp(times, x.times, x.early) > 0 for x in grids], axis=0)
        corners = np.concatenate([x.times[x.corner] for x in grids])
        grid = _Grid(times, shortest.marks, early, np.isin(times, corners))
        logs = np.array(logs_of(everyone, [grid] * len(table)))
        mixed = np.logaddexp.reduce(logs + np.log(shares)[:, None, None])
        return _measure(grid, mixed if mean else np.tensordot(shares, logs, 1), window.level)[
            :, None
        ]
    found = np.empty((len(curves.indices), len(table), len(MEASURED)))
    blocks = np.cumsum([len(x.times) for x in grids]) * len(curves.indices) // _BLOCK_CELLS
    for places in np.split(everyone, np.flatnonzero(np.diff(blocks)) + 1):
        for k, logs in zip(places, logs_of(places, [grids[k] for k in places]), strict=True):
            found[:, k] = _measure(grids[k], logs, window.level)
    return found
