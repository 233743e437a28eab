"""From dosing histories to the parts that add up to each concentration."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import leggauss

from ....data import DataError
from ...arrays import Array
from .axis import LagAxis

MOST_PARTS = 5_000_000
SAME_TIME = 1e-7
_MOST_SINGLY = 200  # doses of a regular run; earlier ones are summed as a geometric series
_WIDTHS, _NODES = (0.02, 0.3, 0.8, 3.0), (1, 2, 3, 6, 10)  # of an infusion in log lag


def _expand(counts: Array) -> tuple[Array, Array]:
    """Each index as often as its count, and the number of each repeat."""
    if counts.sum() > MOST_PARTS:
        raise DataError(f"times × earlier doses is above the limit of {MOST_PARTS:,}")
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]


class Histories:
    """Doses, in order within each `history`, as runs of equal doses at equal intervals."""

    def __init__(self, doses: pd.DataFrame) -> None:
        self.doses = doses
        history, time, interval = (doses[x].to_numpy() for x in ("history", "time", "interval"))
        alike = doses[["history", "amount", "duration", "absorbed"]].astype(float).diff() == 0
        gap = np.diff(time, prepend=np.nan)
        alone = (interval > 0) | doses["reset"].to_numpy()
        follows = alike.all(axis=1).to_numpy() & (gap > 0) & ~alone & ~np.roll(alone, 1)
        follows &= ~np.roll(follows, 1) | (np.abs(gap - np.roll(gap, 1)) < SAME_TIME)
        first = np.flatnonzero(~follows)
        last = np.append(first[1:], len(time)) - 1
        self._runs: Any = {x: doses[x].to_numpy()[first] for x in doses}
        self._last = time[last]
        self._spacing = np.where(last > first, gap[last], interval[first])
        self._count = np.where(interval[first] > 0, np.inf, last - first + 1)
        opens = np.diff(history[first], prepend=-1) > 0
        self._opening = np.flatnonzero(opens)
        afresh = opens | self._runs["reset"]
        self._since = np.maximum.accumulate(np.arange(len(first)) * afresh)
        self._keys = history[first] + 1j * time[first]  # complex numbers sort by both parts
        self._each = history + 1j * time

    def place(self, history: Array, until: Array) -> Array:
        """The row of the last dose up to `until`, or of the first if there is none."""
        place = np.searchsorted(self._each, history + 1j * (until + SAME_TIME)) - 1
        return np.maximum(place, np.searchsorted(self._each, history - 1e300j))

    def latest(self, history: Array, until: Array) -> Array:
        return self._each[self.place(history, until)].imag

    def parts(self, history: Array, time: Array, until: Array, axis: LagAxis) -> dict[str, Array]:
        """A part for each dose given up to `until` that counts at `time`, in order of `target`.

        An infusion is several parts. A part with a `spacing` stands for doses over a `span`, which
        are so old that each is the last one decayed.
        """
        newest = np.searchsorted(self._keys, history + 1j * (until + SAME_TIME)) - 1
        newest = np.maximum(newest, self._opening[history])
        target, back = _expand(newest - self._since[newest] + 1)
        run = newest[target] - back
        spacing = np.where(self._spacing[run] > 0, self._spacing[run], 1e300)
        later = np.maximum(np.ceil((self._last[run] - until[target] - SAME_TIME) / spacing), 0)
        lag = time[target] - self._last[run] + later * spacing
        given = np.maximum(self._count[run] - later, 0)
        duration = self._runs["duration"][run]
        recent = np.clip(np.ceil((axis.flat + duration - lag) / spacing), 1, _MOST_SINGLY)
        pair, back = _expand(np.minimum(given, recent + 1).astype(int))
        summed = (back == recent[pair]) & (given[pair] > back + 1)
        parts = {"target": target[pair], "lag": lag[pair] + back * spacing[pair]}
        parts |= {x: self._runs[x][run[pair]] for x in ("amount", "duration", "absorbed")}
        parts["spacing"] = np.where(summed, spacing[pair], 0.0)
        parts["span"] = np.minimum(given[pair] - back, 1e30) * parts["spacing"]
        at_once = (parts["duration"] == 0) & ~parts["absorbed"]
        begun = parts["lag"] > np.where(at_once, -1e-11, 1e-11)
        return _with_infusions({name: x[begun] for name, x in parts.items()}, axis)


def _with_infusions(parts: dict[str, Array], axis: LagAxis) -> dict[str, Array]:
    """An infusion is the integral of the response, by Gauss-Legendre nodes in log(lag + τ₀)."""
    duration = parts.pop("duration")
    lag = parts["lag"] = np.maximum(parts["lag"], 0)
    if not duration.any():
        return parts
    run_for = np.minimum(duration, lag)
    low = lag - run_for + axis.offset
    width = np.log1p(run_for / low)
    counts = np.array(_NODES)[np.searchsorted(_WIDTHS, width + run_for / axis.longest)]
    which, node = _expand(counts)
    rules = np.zeros((2, max(_NODES) + 1, max(_NODES)))
    for count in _NODES:
        rules[:, count, :count] = leggauss(count)
    place, weight = rules[:, counts[which], node]
    shifted = low[which] * np.exp(width[which] * (place + 1) / 2)
    parts = {name: x[which] for name, x in parts.items()}
    infused = duration[which] > 0
    share = (weight * width[which] * shifted / 2)[infused] / duration[which][infused]
    parts["amount"][infused] *= share
    parts["lag"][infused] = shifted[infused] - axis.offset
    return parts
