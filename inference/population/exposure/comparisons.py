"""Which groups are compared, and how exposure grows with dose."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ....data import DataError
from ....data.tables.cells import label_key, label_text
from ....models import PopulationGP
from ....models.arrays import Array
from ...summaries import summary_table
from ..curves.gaussian import Curves
from ..curves.grids import Kind, typical_grid, uses_dose
from .tables import AnyCurves, typical_draws
from .window import AUC, CMAX, Time, Window

type Span = tuple[Time, Time]

ASSUMED = "Exposure is assumed to be proportional to dose: the study has no dose levels to test it."
_DEPARTS = 1.25
COMPARED = pd.Index(["auc", "cmax"], name="quantity")


def factors(model: PopulationGP) -> pd.DataFrame:
    """Each group's factors, in the model's order."""
    if model.groups is None:
        raise DataError("the study has no groups: name them with read_concentrations(group=)")
    table = model.study.factors
    return model.groups.to_frame() if table is None else table.loc[model.groups]


def strata(table: pd.DataFrame, without: Iterable[str]) -> Array:
    """Each group's label in the other factors."""
    others = table.map(label_text).drop(columns=list(without), errors="ignore").iterrows()
    return np.array([", ".join(f"{k} {v}" for k, v in row.items()) or "all" for _, row in others])


def sides(
    model: PopulationGP, test: Any, reference: Any, pooled: Iterable[str] = ()
) -> dict[str, tuple[Array, Array]]:
    """The groups at two levels of a factor, within each stratum of the others that are not
    `pooled`; or the two groups of those names."""
    table = factors(model)
    keys = table.map(label_key)
    wanted = [label_key(test), label_key(reference)]
    if wanted[0] == wanted[1]:
        raise DataError(f"the test and the reference are both {test!r}")
    if set(wanted) <= set(names := list(map(label_key, table.index))):
        return {"all": (np.array([names.index(wanted[0])]), np.array([names.index(wanted[1])]))}
    found = [name for name in keys if set(wanted) <= set(keys[name])]
    if len(found) != 1:
        choices = {name: table[name].unique().tolist() for name in table}
        problem = f"{test!r} and {reference!r} must be groups, or levels of one factor"
        raise DataError(f"{problem}: {choices}")
    factor = str(found[0])
    within, levels = strata(table, [factor, *pooled]), keys[factor].to_numpy()
    pairs = {}
    for name in dict.fromkeys(within.tolist()):
        tests, references = (np.flatnonzero((within == name) & (levels == x)) for x in wanted)
        if len(tests) and len(references):
            pairs[name] = tests, references
    if not pairs:
        raise DataError(f"no two groups differ in {factor} alone: name the groups instead")
    return pairs


def common_window(model: PopulationGP, span: Span, groups: Any = slice(None)) -> Window:
    """By default, the times that all these groups cover."""
    start, end = span
    sampled = Window(model)
    start = max(sampled.origin[groups].max(), start or 0.0)
    return Window(model, start, sampled.last[groups].min() if end is None else end)


def echoed(window: Window, kind: str) -> dict[str, Any]:
    return {"kind": kind, "start": window.start.min(), "end": window.end.min()}


def group_draws(curves: AnyCurves, window: Window, kind: Kind, table: Any = None) -> Array:
    """(draw, curve, quantity) for each group, or for a `table` of groups and doses."""
    grid = typical_grid(curves.model, window.times, None, kind)
    grid = grid if table is None else replace(grid, curves=table)
    return np.maximum(typical_draws(curves, window, grid, kind), 1e-300)


def dose_series(model: PopulationGP) -> pd.DataFrame:
    """Curves that differ only in dose `within` each stratum, from the lowest dose up.

    They are the dose groups or, if dose is not a factor, each group at its route's extreme doses.
    """
    own, usual = model.form.profiles.own, model.form.profiles.usual
    table = usual[[]] if model.groups is None else factors(model)
    series = usual[["group", "route"]].assign(within=strata(table, ["dose"]))
    if "dose" in table:
        series["dose"] = own.groupby("group")["dose"].median()
    else:
        ends = own.groupby("route")["dose"].agg(["min", "max"]).stack().rename("dose")
        series = series.merge(ends.droplevel(1).reset_index())
    if (series.groupby("within")["route"].nunique() > 1).any():
        series["within"] = (series["within"] + ", " + series["route"]).str.removeprefix("all, ")
    series = series.drop_duplicates(["within", "dose"]).sort_values("dose", kind="stable")
    series = series[series.duplicated("within", keep=False)]
    return series[["group", "dose", "within"]].reset_index(drop=True)


class _DoseCurves(NamedTuple):
    """`logs` is (draw, row of the `series`, AUC or Cmax)."""

    series: pd.DataFrame
    logs: Array
    window: Window


def _dose_curves(curves: AnyCurves, span: Span, kind: Kind) -> _DoseCurves:
    if not uses_dose(curves.model):
        raise DataError("a dose exponent needs the default model and a study with doses")
    series = dose_series(curves.model)
    if series.empty:
        raise DataError("a dose exponent needs more than one dose, by one route")
    window = common_window(curves.model, span)
    draws = group_draws(curves, window, kind, series[["group", "dose"]])
    return _DoseCurves(series, np.log(draws[..., [AUC, CMAX]]), window)


def _exponents(slopes: Array, prob: float) -> pd.DataFrame:
    """One that is 1 in every draw was put there by the model, and not by the data."""
    assumed = bool(np.abs(slopes - 1).max() < 1e-6)
    table = summary_table(np.ones_like(slopes) if assumed else slopes, prob, COMPARED)
    return table.assign(assumed=assumed)


def _noted(table: pd.DataFrame) -> pd.DataFrame:
    assumed = table["assumed"].to_numpy()
    return table.assign(note=np.where(assumed, ASSUMED, "")) if assumed.any() else table


def dose_exponent(curves: Curves, span: Span, kind: Kind, prob: float) -> pd.DataFrame:
    """The least-squares slope of log exposure on log dose, within strata of the other factors."""
    series, logs, _ = _dose_curves(curves, span, kind)
    x = pd.Series(np.log(series["dose"]))
    centred = (x - x.groupby(series["within"]).transform("mean")).to_numpy()
    slopes = np.tensordot(centred / (centred @ centred), logs, (0, 1))
    return _noted(_exponents(slopes, prob).assign(kind=kind))


def dose_steps(series: pd.DataFrame) -> list[tuple[int, int]]:
    """The rows of a `dose_series` at each pair of neighbouring doses."""
    return [x for _, own in series.groupby("within", sort=False) for x in pairwise(own.index)]


def dose_proportionality(curves: AnyCurves, span: Span, kind: Kind, prob: float) -> pd.DataFrame:
    series, logs, window = _dose_curves(curves, span, kind)
    doses, tables = series["dose"].to_numpy(), {}
    for low, high in dose_steps(series):
        step, rise = doses[high] / doses[low], logs[:, high] - logs[:, low]
        table = pd.DataFrame({"dose_ratio": step}, COMPARED)
        exponents = _exponents(rise / np.log(step), prob)
        for name, x in (
            ("ratio", summary_table(np.exp(rise), prob, COMPARED)),
            ("exponent", exponents),
        ):
            table[[name, f"{name}_lower", f"{name}_upper"]] = x[["median", "lower", "upper"]]
        table["assumed"] = exponents["assumed"]
        tables[series["within"][low], f"{doses[low]:.4g} to {doses[high]:.4g}"] = table
    return _noted(pd.concat(tables, names=["within", "step"]).assign(**echoed(window, kind)))


def departures(curves: Any) -> list[str]:
    """Where a dose or a day departs from doses adding up. Every group is given one history."""
    model, found = curves.model, []
    if model.kind != "default" or model.groups is None:
        return found
    table, usual = factors(model), model.form.profiles.usual
    first, longest = usual.iloc[0], model.form.axis.longest
    times = longest * (np.arange(40) + 0.5) ** 2 / 40**2
    targets = usual[["group", "dose"]].merge(pd.DataFrame({"time": times}), "cross")
    clock = {"study_time": first["origin"] + targets["time"], "until": first["cutoff"]}
    logs = curves.resized(min(400, curves.total)).at_targets(
        targets.assign(**clock, history=first["history"])
    )
    areas = np.log(np.exp(logs).reshape(len(logs), len(usual), -1) @ np.sqrt(times))
    recorded = ["day", "dose_number", "steady_state"] * bool(usual["earlier"].any())
    for factor in (x for x in ("dose", *recorded) if x in table):
        strata = table.drop(columns=factor).assign(route=usual["route"].to_numpy())
        for own in strata.groupby(list(strata)).indices.values():
            ratios = np.exp(np.quantile(areas[:, own[-1]] - areas[:, own[0]], [0.5, 0.005, 0.995]))
            if not (1 / _DEPARTS < ratios[0] < _DEPARTS or ratios[1] < 1 < ratios[2]):
                low, high = model.groups[own[0]], model.groups[own[-1]]
                found.append(
                    f"Exposure in “{high}” is {ratios[0]:.2g} times what “{low}” implies if doses "
                    "simply add up."
                )
    return found
