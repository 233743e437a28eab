"""Exposure for the population, its groups and its subjects. Its draws follow the fit's seed."""

from typing import Any

import numpy as np
import pandas as pd

from ....models.arrays import Array
from ...seeds import Stream, generator
from ..curves.gaussian import Curves
from ..curves.grids import Grid, Kind, subject_grid, typical_grid, uses_dose
from ..curves.kinetic import KineticCurves
from . import areas
from .classical import bailer, trapezoid
from .window import HALF_LIFE, Window, exposure_table

type AnyCurves = Curves | KineticCurves

_DRAWS = 2000


def typical_draws(
    curves: AnyCurves,
    window: Window,
    grid: Grid,
    kind: Kind,
    count: int = _DRAWS,
    pool: bool = False,
) -> Array:
    """(draw, curve, quantity). The half-life is always the median subject's.

    To `pool` the groups, each counts by its subjects.
    """
    shares = curves.model.profiles["group"].value_counts(normalize=True).sort_index().to_numpy()
    if isinstance(curves, KineticCurves):
        count = min(count, curves.total, max(_DRAWS * 2 // len(grid.curves), 400))
        span = areas.spans(curves, window, grid.curves)
        return areas.measured(
            curves.resized(count), grid.curves, span, kind, shares if pool else None
        )
    groups = grid.curves["group"].to_numpy()
    drawn = curves.typical_draws(grid.rows, count, generator(curves.seed, Stream.TYPICAL))
    median, mean = drawn.reshape(2, count, len(groups), -1)
    if pool:
        mean = curves.scale.value(shares @ curves.scale.concentration(mean))[:, None]
        median = (shares @ median)[:, None]
        groups = np.array([window.tail.argmin()])
    of_median = window.measure_draws(median, groups)
    found = window.measure_draws(mean, groups) if kind == "mean" else of_median
    found[..., HALF_LIFE] = of_median[..., HALF_LIFE]
    return found


def _subject_draws(curves: AnyCurves, window: Window, grid: Grid) -> Array:
    count = int(np.clip(100_000 // len(grid.curves), 300, _DRAWS))
    if isinstance(curves, KineticCurves):
        span = areas.spans(curves, window, grid.curves)
        return areas.measured(
            curves.resized(min(count, curves.total)), grid.curves, span, "subject"
        )
    rng = generator(curves.seed, Stream.OWN)
    own = (x for _, x in curves.joint(curves.nothing, grid.rows, "median", count, rng))
    return window.measure_draws(own, grid.curves["group"].to_numpy())


def exposure(
    curves: AnyCurves, window: Window, by: str | None, dose: float | None, kind: Kind, prob: float
) -> pd.DataFrame:
    model = curves.model
    by = by or ("population" if model.groups is None else "group")
    if by not in ("population", "group", "subject"):
        raise ValueError(f"by must be 'population', 'group' or 'subject', not {by!r}")
    pool = by == "population" and model.groups is not None
    if by == "subject":
        if dose is not None:
            raise ValueError("a subject's exposure is at their own dose")
        grid = subject_grid(model, window.times, None)
        draws = _subject_draws(curves, window, grid)
    else:
        if pool and dose is None and uses_dose(model):
            dose = float(model.profiles["dose"].median())
        grid = typical_grid(model, window.times, dose, kind)
        draws = typical_draws(curves, window, grid, kind, pool=pool)
    shown = grid.curves.iloc[[int(window.tail.argmin())]] if pool else grid.curves
    groups = shown["group"].to_numpy()
    labels = window.labels("subject" if by == "subject" else kind, groups)
    if isinstance(curves, KineticCurves):
        labels["end"] = areas.spans(curves, window, shown)["end"]
    labels = labels.assign(dose=shown["dose"].to_numpy()) if grid.has_dose else labels
    keys = [model.subjects[shown["subject"]]] if by == "subject" else []
    keys += [] if model.groups is None or pool else [model.groups[groups]]
    table = exposure_table(draws, labels.set_index(keys) if keys else labels, prob)
    if by != "subject":
        table.loc[table.index.get_level_values("quantity") == "half_life", "kind"] = "median"
    return table


def beside_classical(curves: AnyCurves, by: str, prob: float) -> pd.DataFrame:
    model = curves.model
    ours: Any = exposure(curves, Window(model), by if by == "subject" else None, None, "mean", prob)
    if ours.index.nlevels == 1:
        ours = pd.concat({"all": ours}, names=["group"])
    ours = ours.xs("auc", level="quantity")[["median", "lower", "upper", "start", "end"]]
    if by == "subject":
        return ours.join(trapezoid(model.study)[["auc", "start", "end"]].add_prefix("trapezoid_"))
    theirs = bailer(model.study, prob, from_zero="zero" in model.starts)
    return ours.join(theirs[["auc", "lower", "upper", "start", "end"]].add_prefix("bailer_"))
