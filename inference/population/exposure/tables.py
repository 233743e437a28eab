"""Exposure for the population, its groups and its subjects. Its draws follow the fit's seed."""

from typing import Any

import numpy as np
import pandas as pd

from ....data.pk.units import quantity_units
from ....models.arrays import Array
from ...seeds import Stream, generator
from ..checks.extrapolation import extrapolations
from ..curves.gaussian import Curves
from ..curves.grids import Grid, Kind, as_asked, subject_grid, typical_grid, uses_dose
from ..curves.kinetic import KineticCurves
from . import areas
from .classical import bailer, trapezoid
from .quantities import OF_THE_MEDIAN, quantities
from .window import HALF_LIFE, Window, by_name, exposure_table

type AnyCurves = Curves | KineticCurves

_DRAWS = 2000


def _shares(curves: AnyCurves) -> Array:
    return curves.model.profiles["group"].value_counts(normalize=True).sort_index().to_numpy()


def _thinned(curves: KineticCurves, count: int, most: int = _DRAWS) -> KineticCurves:
    """With fewer draws, if there is a large `count` of curves."""
    return curves.resized(min(most, curves.total, max(_DRAWS * 2 // count, 400)))


def typical_draws(
    curves: AnyCurves,
    window: Window,
    grid: Grid,
    kind: Kind,
    count: int = _DRAWS,
    pool: bool = False,
) -> Array:
    """(draw, curve, quantity), with `QUANTITIES` first. A `pool` weighs groups by subjects."""
    shares = _shares(curves)
    if isinstance(curves, KineticCurves):
        curves = _thinned(curves, len(grid.curves), count)
        return areas.measured(curves, window, grid.curves, kind == "mean", shares if pool else None)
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


def _subject_draws(curves: AnyCurves, window: Window, grid: Grid) -> dict[str, Array]:
    count = int(np.clip(100_000 // len(grid.curves), 300, _DRAWS))
    if isinstance(curves, KineticCurves):
        return quantities(curves.resized(min(count, curves.total)), window, grid.curves)
    rng = generator(curves.seed, Stream.OWN)
    own = (x for _, x in curves.joint(curves.nothing, grid.rows, "median", count, rng))
    return by_name(window.measure_draws(own, grid.curves["group"].to_numpy()))


def exposure(
    curves: AnyCurves,
    window: Window,
    by: str | None,
    dose: float | None,
    kind: Kind,
    prob: float,
    covariates: Any = None,
) -> pd.DataFrame:
    model = curves.model
    by = by or ("population" if model.groups is None else "group")
    if by not in ("population", "group", "subject"):
        raise ValueError(f"by must be 'population', 'group' or 'subject', not {by!r}")
    pool = by == "population" and model.groups is not None
    if by == "subject":
        if dose is not None or covariates is not None:
            raise ValueError("a subject's exposure is at their own dose and covariates")
        grid = as_asked(subject_grid(model, window.times, None), curves)
        draws = _subject_draws(curves, window, grid)
    else:
        grid = as_asked(typical_grid(model, window.times, dose, kind), curves, dose, covariates)
        if pool and uses_dose(model):  # at the median over subjects
            grid.curves["dose"] = grid.curves["dose"].iloc[model.profiles["group"]].median()
        if isinstance(curves, KineticCurves):
            some, shares = _thinned(curves, len(grid.curves)), _shares(curves) if pool else None
            draws = quantities(some, window, grid.curves, kind == "mean", shares)
        else:
            draws = by_name(typical_draws(curves, window, grid, kind, pool=pool))
    shown = grid.curves.iloc[[int(window.tail.argmin())]] if pool else grid.curves
    groups = shown["group"].to_numpy()
    labels = window.labels("subject" if by == "subject" else kind, groups)
    if isinstance(curves, KineticCurves):
        labels["end"] = areas.spans(curves, window, shown)["end"]
    beyond = extrapolations(curves, shown.assign(time=labels["end"].to_numpy()))
    labels = labels.assign(dose=shown["dose"].to_numpy()) if grid.has_dose else labels
    keys = [model.subjects[shown["subject"]]] if by == "subject" else []
    keys += [] if model.groups is None or pool else [model.groups[groups]]
    table = exposure_table(draws, labels.set_index(keys) if keys else labels, prob)
    if by != "subject":
        table.loc[table.index.get_level_values("quantity").isin(OF_THE_MEDIAN), "kind"] = "median"
    return with_units(table, model.study.units, beyond)


def with_units(table: pd.DataFrame, units: dict[str, str], beyond: list[str]) -> pd.DataFrame:
    """A table by quantity, with each one's `unit`, and any way it goes `beyond` the study."""
    if known := quantity_units(units):
        table["unit"] = [known.get(x, "") for x in table.index.get_level_values("quantity")]
    return table.assign(extrapolation=" ".join(beyond)) if beyond else table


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
