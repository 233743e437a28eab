"""The axis on which the smooth parts of a response vary, and the functions that span them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from ...arrays import Array
from ..basis import WienerBasis, wiener
from ..time_axis import TimeAxis, axis_function, first_time

SHIFT_SITES = np.linspace(0, 1, 7)
GROUP_WAVES = np.arange(1, 5)
_LEVELS_OFF = 1.5  # times the longest lag
_FEWEST_KNOTS, _MOST_KNOTS = 8, 20
_SHIFTS = CubicSpline(SHIFT_SITES, np.eye(len(SHIFT_SITES)), bc_type=("natural", "clamped"))


class Smooth(NamedTuple):
    """Each kind of function, by lag."""

    typical: Array
    group: Array
    shift: Array


def peak_time(rows: pd.DataFrame) -> tuple[float, bool]:
    """When the pooled curve is highest, and whether it climbs to that. Near times count as one."""
    rows = rows[rows["concentration"] > 0]
    level = np.log(rows["concentration"] / rows["dose"]) + rows["side"]
    time = rows["time"].to_numpy()
    near = np.round(2 * np.log(np.maximum(time / first_time(time), 0.1)))
    pooled = pd.DataFrame({"level": level, "time": time}).groupby(near).median()
    highest = int(pooled["level"].to_numpy().argmax())
    return max(pooled["time"].iloc[highest], first_time(time)), highest > 0


class LagAxis:
    """u(τ) = log((τ + τ₀) / (τ + T)), scaled to run from 0 at the dose to 1 from `flat` = 1.5 T on.

    T is the `longest` lag: the geometric mean of the last sampled and the last that is above the
    limit. τ₀ is the `offset`: the time of the `peak` if every dose is absorbed, and else twice
    the first time, or a third of the next if that is more.
    """

    def __init__(self, rows: pd.DataFrame, absorbed: bool, kind: TimeAxis) -> None:
        times = rows["time"].to_numpy()
        measured = times[rows["side"] >= 0]
        quantified = np.quantile(measured, 0.98, method="higher") if len(measured) else 0.0
        watched = np.quantile(times, 0.98, method="higher")
        self.longest = float(np.sqrt(quantified * watched) or times.max() or 1.0)
        self.flat = _LEVELS_OFF * self.longest
        self.peak = peak_time(rows)[0]
        first = first_time(times)
        second = times[times > 2 * first].min(initial=self.longest)
        self.offset = min(self.peak if absorbed else max(2 * first, second / 3), self.longest / 4)
        self._kind: TimeAxis = kind
        sampled = np.unique(self(measured).round(2))
        self._sampled = sampled[0], max(sampled[-1], sampled[0] + 0.5)
        # Knots are spaced half evenly, and half as the sampling times are.
        grid = np.linspace(0, 1, 201)
        marks = np.union1d(sampled, [0, 1])
        share = (grid + np.interp(grid, marks, np.linspace(0, 1, len(marks)))) / 2
        richest = rows.groupby("profile").size().max()
        count = np.clip(min(len(sampled), richest + 4), _FEWEST_KNOTS, _MOST_KNOTS)
        knots = 1 - np.interp(np.linspace(0, 1, count, endpoint=False), share, grid)
        self._wiener = WienerBasis(knots, np.linalg.cholesky(wiener(knots[:, None], knots)))

    def __call__(self, lags: Array) -> Array:
        lags = np.append(np.clip(lags, 0, self.flat), self.flat)
        if self._kind == "log":
            u = np.log1p(lags / self.offset) - np.log1p(lags / self.longest)
        else:  # of a time that slows likewise
            u = axis_function(self._kind, self.offset)(lags / (1 + lags / self.longest))
        return u[:-1] / u[-1]

    def position(self, u: Array) -> Array:
        """x, which runs from -1 to 1 over the sampled lags and stays level beyond them."""
        return np.interp(u, self._sampled, (-1.0, 1.0))

    def smooth(self, lags: Array) -> Smooth:
        """The typical curve's integrated Wiener process starts from the tail, where u is 1."""
        u, at = np.unique(self(lags), return_inverse=True)
        typical = np.column_stack([0.1 * (1 - u), self._wiener(1 - u)])
        group = np.cos(np.pi * GROUP_WAVES * u[:, None]) / GROUP_WAVES
        return Smooth(typical[at], group[at], _SHIFTS(u)[at])
