"""AUC, Cmax, Tmax and the terminal phase, from joint draws of whole curves."""

from collections.abc import Iterable
from itertools import batched

import numpy as np
import pandas as pd

from ....data import DataError, Regimen
from ....models import PopulationGP
from ....models.arrays import Array
from ....models.population.time_axis import first_time
from ...summaries import FIELDS, levels, summarise_draws

type Time = float | None  # an end of a window; None is the dose, or the last sample

QUANTITIES = ("auc", "cmax", "tmax", "half_life", "auc_inf", "extrapolated")
AUC, CMAX, TMAX, HALF_LIFE, AUC_INF, EXTRAPOLATED = range(len(QUANTITIES))
_GRID = 90


class Window:
    """Each group's span and, for the classic model, its times and its rules for the two ends.

    Before the first sample, a curve from zero is the model's own, and a bolus continues the log
    slope between t₁ and 2 t₁. The tail starts at the last time when at least half of the group is
    measurable, and continues each draw's log slope, in real time, over the half before it.
    """

    def __init__(
        self,
        model: PopulationGP,
        start: Time = None,
        end: Time = None,
        regimen: Regimen | None = None,
        level: float | None = None,
    ) -> None:
        """Under a `regimen` it defaults to the last interval. `level` is for `time_above`."""
        if level is not None and not 0 < level < np.inf:
            raise DataError(f"level must be a finite number above 0, not {level!r}")
        self.regimen, self.level = regimen, level
        self.scale = model.scale
        self.asked_end = end is not None
        self.bolus = model.starts == "bolus"
        by_group = model.rows.groupby("group")
        self.first, self.last = (by_group["time"].agg(x).to_numpy() for x in ("min", "max"))
        self.tail = np.array([_last_measurable(rows) for _, rows in by_group])
        peak = np.array([_peak_time(rows) for _, rows in by_group])
        self.terminal = np.maximum(self.tail / 2, np.minimum(peak, 0.8 * self.tail))
        self.origin = np.where(model.starts == "open", self.first, 0.0)
        usual = self.origin, self.last
        if regimen is not None:
            dosed, interval = regimen.last_interval
            self.origin, self.tail = 0 * self.origin, dosed + self.tail
            begins = self.origin + (dosed if end is None else 0)
            usual = begins, dosed + (self.origin + interval if interval else self.last)
        self.start = usual[0] if start is None else np.full(len(peak), float(start))
        self.end = usual[1] if end is None else np.full(len(peak), float(end))
        if not ((self.start >= 0) & (self.start < self.end) & (self.end < np.inf)).all():
            raise DataError("a window needs 0 ≤ start < end < ∞; auc_inf is given beside it")
        self.start = np.maximum(self.start, self.origin)
        if (self.end <= self.start).any():
            raise DataError("the window ends before the first sample, so the study needs a route=")
        top = self.last.max()
        sampled = np.unique(model.rows["time"])
        offset = first_time(sampled) / 2
        grid = np.geomspace(offset, top + offset, _GRID)[1:-1] - offset
        marks = [self.first, 2 * self.first, self.terminal, self.tail, self.last, self.start]
        marks += [self.end, [0.0, min(model.study.infusion_time or 0.0, top)]]
        self.times = np.unique(np.concatenate([grid, *marks, sampled if len(sampled) < 30 else []]))
        if not self.scale.positive and self.end.max() > top:  # straight lines cannot follow a decay
            self.times = np.union1d(self.times, np.geomspace(top, self.end.max(), _GRID)[1:-1])

    def labels(self, kind: str, groups: Array) -> pd.DataFrame:
        return pd.DataFrame({"kind": kind, "start": self.start[groups], "end": self.end[groups]})

    def _at(self, values: Array, times: Array) -> Array:
        """Each curve at its own time."""
        return values[:, np.arange(len(times)), np.searchsorted(self.times, times)]

    def _log_at(self, values: Array, times: Array) -> Array:
        return self.scale.to_log(self._at(values, times))

    def rate(self, values: Array, groups: Array) -> Array:
        """The terminal rate constant of curves given as (draw, curve, time)."""
        begin, finish = self.terminal[groups], self.tail[groups]
        return (self._log_at(values, begin) - self._log_at(values, finish)) / (finish - begin)

    def _with_ends(self, values: Array, groups: Array, rate: Array) -> Array:
        first, last = self.first[groups], self.last[groups]
        if (early := self.bolus[groups, None] & (self.times < first[:, None])).any():
            at_first = self._log_at(values, first)
            slope = np.maximum(at_first - self._log_at(values, 2 * first), 0) / first
            line = at_first[..., None] + slope[..., None] * (first[:, None] - self.times)
            values = np.where(early, self.scale.from_log(line), values)
        if (late := self.times > last[:, None]).any():  # a curve not yet falling is held level
            drop = np.maximum(rate, 0)[..., None] * np.maximum(self.times - last[:, None], 0)
            line = self._log_at(values, last)[..., None] - drop
            values = np.where(late, self.scale.from_log(line), values)
        return values

    def measure(self, values: Array, groups: Array) -> Array:
        """From (draw, curve, time), on the model's scale, to (draw, curve, quantity)."""
        rate = self.rate(values, groups)
        times = self.times
        values = self._with_ends(values, groups, rate)
        heights = self.scale.concentration(values)
        areas = self.scale.segment_means(values, heights) * np.diff(times)

        def area(start: Array, end: Array) -> Array:
            within = (times[:-1] >= start[groups, None]) & (times[1:] <= end[groups, None])
            return (areas * within).sum(-1)

        inside = (times >= self.start[groups, None]) & (times <= self.end[groups, None])
        peaks = np.where(inside, heights, -np.inf)
        with np.errstate(divide="ignore", over="ignore"):
            time_constant = np.where(rate > 0, 1 / rate, np.inf)
        beyond = np.maximum(self._at(heights, self.tail[groups]), 1e-300) * time_constant
        seen = area(self.origin, self.tail)
        found = [area(self.start, self.end), peaks.max(-1), times[peaks.argmax(-1)]]
        found += [np.log(2) * time_constant, seen + beyond, 1 - seen / (seen + beyond)]
        return np.stack(found, -1)

    def measure_draws(self, draws: Iterable[Array], groups: Array) -> Array:
        """`measure`, for draws that each list every curve's values end to end."""
        size = max(1, 2_000_000 // (len(groups) * len(self.times)))
        chunks = (
            np.reshape(x, (len(x), len(groups), -1)) for x in batched(draws, size, strict=False)
        )
        return np.concatenate([self.measure(chunk, groups) for chunk in chunks])


def nominal_bins(times: Array) -> Array:
    """A label shared by clock times within about 10% of one another."""
    ordered = np.unique(times)
    labels = np.cumsum(np.r_[True, ordered[1:] > 1.1 * ordered[:-1]])
    if len(ordered) > 4 * labels[-1] and labels[-1] < 5:  # times run together, so cut them evenly
        labels = np.arange(len(ordered)) * 8 // len(ordered)
    at = np.searchsorted(ordered, times)
    sizes = np.bincount(labels[at])
    for label in np.flatnonzero((sizes > 0) & (3 * sizes < sizes.max())):
        # A few stray times join the nearest full bin, if it is within a factor of 1.5.
        full = np.flatnonzero(3 * sizes[labels] >= sizes.max())
        here = ordered[labels == label].mean()
        nearest = full[np.abs(ordered[full] - here).argmin()]
        if max(here, ordered[nearest]) < 1.5 * min(here, ordered[nearest]):
            labels[labels == label] = labels[nearest]
    return labels[at]


def time_bins(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with a `bin` of nearby times, and a fresh index."""
    rows = rows.reset_index(drop=True)
    return rows.assign(bin=nominal_bins(rows["time"].to_numpy()))


def _last_measurable(rows: pd.DataFrame) -> float:
    bins = time_bins(rows).groupby("bin").agg(time=("time", "max"), censored=("censored", "mean"))
    times = bins["time"][(bins["censored"] <= 0.5) & (bins["time"] > 0)]
    return float(times.max() if len(times) else rows["time"].max() or 1.0)


def _peak_time(rows: pd.DataFrame) -> float:
    bins = time_bins(rows).groupby("bin")[["time", "concentration"]].median()
    return float(bins["time"].to_numpy()[bins["concentration"].to_numpy().argmax()])


def by_name(draws: Array) -> dict[str, Array]:
    """From (draw, curve, `QUANTITIES`)."""
    return dict(zip(QUANTITIES, np.moveaxis(draws, -1, 0), strict=True))


def exposure_table(named: dict[str, Array], labels: pd.DataFrame, prob: float) -> pd.DataFrame:
    """Summarise quantities given as (draw, curve). `labels` has a row for each curve, and its index
    leads. A quantity that is NaN for a curve is left out.

    Half-life and AUC to infinity are infinite in a draw that does not fall, so they get quantiles
    and the probability of that, but no mean or SD.
    """
    draws = np.stack(list(named.values()), -1)
    finite = np.isfinite(draws)
    fields = summarise_draws(np.where(finite, draws, 0), prob)
    endless = [HALF_LIFE, AUC_INF]
    ends = levels(prob)
    quantiles, moments = np.split(fields, [FIELDS.index("mean")])
    quantiles[..., endless] = np.quantile(draws[..., endless], ends, 0, method="inverted_cdf")
    moments[..., endless] = np.nan
    not_falling = np.full(draws.shape[1:], np.nan)
    not_falling[:, HALF_LIFE : len(QUANTITIES)] = 1 - finite[..., [HALF_LIFE]].mean(axis=0)
    table = labels.iloc[np.repeat(np.arange(len(labels)), len(named))]
    table = table.assign(quantity=np.tile(list(named), len(labels)))
    table = table.set_index("quantity", append=labels.index.names != [None])
    answers: dict[str, Array] = dict(zip(FIELDS, fields.reshape(len(FIELDS), -1), strict=True))
    answers["p_not_falling"] = not_falling.ravel()
    applies = ~np.isnan(draws).all(axis=0) | (np.arange(len(named)) < len(QUANTITIES))
    return table.assign(**answers).loc[applies.ravel(), [*answers, *labels.columns]]
