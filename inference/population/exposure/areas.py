"""The default model's exposure, measured on its own curves from the dose to the end of the tail."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ....models.arrays import Array
from ....models.population.scales import SCALES
from ..curves.kinetic import JUST_BEFORE, KineticCurves
from .window import HALF_LIFE, QUANTITIES, Window

_POINTS, _POINTS_BETWEEN, _FAR_POINTS = 70, 14, 14
_FAR = 100  # times the longest lag
_MARKS = ["start", "end", "origin", "tail"]
_BLOCK_CELLS = 4_000_000


def spans(curves: KineticCurves, window: Window, table: pd.DataFrame) -> pd.DataFrame:
    """Each curve's window, where it can start, and the last time that is measured."""
    found = pd.DataFrame({x: getattr(window, x)[table["group"]] for x in _MARKS})
    if "subject" in table and not curves.form.profiles.regular.all():
        last = curves.model.rows.groupby(["subject", "group"])["clock"].max()
        last = last.reindex(pd.MultiIndex.from_frame(table[["subject", "group"]])).to_numpy()
        own = ~curves.form.profiles.regular[table["group"]] & (last > found["start"])
        found.loc[own, ["tail"] if window.asked_end else ["tail", "end"]] = last[own, None]
    return found


def _grids(curves: KineticCurves, table: pd.DataFrame, marks: Array) -> list[Array]:
    """For each curve, times that are dense after each dose and each end of an infusion."""
    axis, doses = curves.form.axis, curves.form.profiles.doses
    offset = min(axis.offset, axis.peak / 4)
    first, last = (curves.located(table.assign(time=x)) for x in (0.0, np.inf))
    by_history = doses.groupby("history").indices
    starts, lengths = doses["time"].to_numpy(), doses["duration"].to_numpy()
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
        parts = [after(a, b - a, _POINTS_BETWEEN) for a, b in pairwise(events)]
        parts += [after(events[-1], axis.longest, _POINTS), events[-1] + far, marks[k]]
        grids.append(np.unique(np.concatenate([*parts, events[1:] + 2 * JUST_BEFORE]).round(9)))
    return grids


def _measure(times: Array, logs: Array, marks: Array) -> Array:
    """From (draw, time) to (draw, quantity)."""
    start, end, origin, tail = np.searchsorted(times, marks.round(9))
    heights = np.exp(logs)
    areas = SCALES["log"].segment_means(logs, heights) * np.diff(times)
    rate = (logs[:, -2] - logs[:, -1]) / (times[-1] - times[-2])
    beyond = areas[:, tail:].sum(axis=1) + heights[:, -1] / rate
    whole = areas[:, origin:tail].sum(axis=1) + beyond
    inside = heights[:, start : end + 1]
    peak = inside.max(axis=1), times[start + inside.argmax(axis=1)]
    found = [areas[:, start:end].sum(axis=1), *peak]
    return np.stack([*found, np.log(2) / rate, whole, beyond / whole], -1)


def measured(
    curves: KineticCurves,
    table: pd.DataFrame,
    span: pd.DataFrame,
    kind: str,
    shares: Array | None = None,
) -> Array:
    """(draw, curve, quantity) for the curves in `table` or, with `shares`, for their mixture.

    A population's half-life is its median subject's.
    """
    marks = span[_MARKS].to_numpy()
    grids = _grids(curves, table, marks)
    mean = kind == "mean"

    def logs_of(places: Array, grids: list[Array], mean: bool) -> list[Array]:
        sizes = list(map(len, grids))
        targets = table.iloc[np.repeat(places, sizes)].assign(time=np.concatenate(grids))
        return np.split(curves.at_targets(targets, mean=mean), np.cumsum(sizes)[:-1], axis=1)

    everyone = np.arange(len(table))
    if shares is not None:
        shortest = marks[marks[:, 3].argmin()]
        grid = np.union1d(grids[marks[:, 3].argmin()], max(grids, key=len))
        logs = np.array(logs_of(everyone, [grid] * len(table), mean))
        mixed = np.logaddexp.reduce(logs + np.log(shares)[:, None, None])
        logs = mixed if mean else np.tensordot(shares, logs, 1)
        found = _measure(grid, logs, shortest)[:, None]
    else:
        found = np.empty((len(curves.indices), len(table), len(QUANTITIES)))
        blocks = np.cumsum(list(map(len, grids))) * len(curves.indices) // _BLOCK_CELLS
        for places in np.split(everyone, np.flatnonzero(np.diff(blocks)) + 1):
            for k, logs in zip(
                places, logs_of(places, [grids[k] for k in places], mean), strict=True
            ):
                found[:, k] = _measure(grids[k], logs, marks[k])
    if mean:
        ends = logs_of(everyone, [x[-2:] for x in grids], False)
        drops = np.transpose([-np.diff(x)[:, 0] for x in ends])
        rates = drops / [x[-1] - x[-2] for x in grids]
        found[..., HALF_LIFE] = np.log(2) / (rates if shares is None else rates @ shares[:, None])
    return found
