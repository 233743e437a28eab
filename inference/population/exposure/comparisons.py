"""Ratios between groups, and how exposure grows with dose."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ....data import DataError
from ....data.tables.cells import label_key, label_text
from ....models import PopulationGP
from ....models.arrays import Array
from ...summaries import summary_table
from ..curves.gaussian import Curves
from ..curves.grids import Kind, typical_grid, uses_dose
from .tables import typical_draws
from .window import AUC, CMAX, Time, Window

type Span = tuple[Time, Time]

_DEPARTS = 1.25
_COMPARED = pd.Index(["auc", "cmax"], name="quantity")


def _factors(model: PopulationGP) -> pd.DataFrame:
    """Each group's factors, in the model's order."""
    if model.groups is None:
        raise DataError("the study has no groups: name them with read_concentrations(group=)")
    table = model.study.factors
    return model.groups.to_frame() if table is None else table.loc[model.groups]


def _matched_groups(model: PopulationGP, test: Any, reference: Any) -> dict[str, list[Any]]:
    """Pairs of groups that differ only in one factor, or the two groups of those names."""
    table = _factors(model)
    keys = table.map(label_key)
    wanted = [label_key(test), label_key(reference)]
    if set(wanted) <= set(names := list(map(label_key, table.index))):
        return {"all": [names.index(name) for name in wanted]}
    found = [name for name in keys if set(wanted) <= set(keys[name])]
    if len(found) != 1:
        choices = {name: table[name].unique().tolist() for name in table}
        problem = f"{test!r} and {reference!r} must be groups, or levels of one factor"
        raise DataError(f"{problem}: {choices}")
    (factor,) = found
    others = table.map(label_text).drop(columns=factor).iterrows()
    strata = [", ".join(f"{k} {v}" for k, v in row.items()) or "all" for _, row in others]
    tests, references = ({strata[g]: g for g in np.flatnonzero(keys[factor] == x)} for x in wanted)
    pairs = {name: [g, references[name]] for name, g in tests.items() if name in references}
    if not pairs:
        raise DataError(f"no two groups differ in {factor} alone: name the groups instead")
    return pairs


def _log_exposure(curves: Curves, span: Span, kind: Kind, doses: Any = None) -> tuple[Array, Array]:
    """log AUC and log Cmax over a window that every group covers, and each curve's dose."""
    start, end = span
    sampled = Window(curves.model)
    start = max(sampled.origin.max(), start or 0.0)
    window = Window(curves.model, start, sampled.last.min() if end is None else end)
    grid = typical_grid(curves.model, window.times, None, kind)
    if doses is not None:
        grid = replace(grid, curves=grid.curves.iloc[[0] * len(doses)].assign(dose=doses))
    draws = typical_draws(curves, window, grid, kind)[..., [AUC, CMAX]]
    return np.log(np.maximum(draws, 1e-300)), grid.curves["dose"].to_numpy()


def ratio(curves: Curves, levels: Any, span: Span, kind: Kind, prob: float) -> pd.DataFrame:
    """Each pair's ratio, and then their geometric mean."""
    pairs = _matched_groups(curves.model, *levels)
    logs, _ = _log_exposure(curves, span, kind)
    found = {name: logs[:, test] - logs[:, reference] for name, (test, reference) in pairs.items()}
    found["all"] = np.mean(list(found.values()), axis=0)
    tables = {name: summary_table(np.exp(x), prob, _COMPARED) for name, x in found.items()}
    return pd.concat(tables, names=["within"]).assign(kind=kind)


def dose_exponent(curves: Curves, span: Span, kind: Kind, prob: float) -> pd.DataFrame:
    """The least-squares slope of log exposure on log dose, within strata of the other factors."""
    model = curves.model
    if not uses_dose(model):
        raise DataError("a dose exponent needs the default model and a study with doses")
    if model.groups is not None and "dose" in (table := _factors(model)):
        strata = table.assign(dose="").astype(str).apply(",".join, axis=1).to_numpy()
        logs, doses = _log_exposure(curves, span, kind)
    else:
        strata = np.zeros(2)
        logs, doses = _log_exposure(curves, span, kind, np.quantile(model.profiles["dose"], [0, 1]))
    x = pd.Series(np.log(doses))
    centred = (x - x.groupby(strata).transform("mean")).to_numpy()
    if np.abs(centred).max() < 1e-9:
        raise DataError("a dose exponent needs more than one dose")
    slopes = np.tensordot(centred / (centred @ centred), logs, (0, 1))
    return summary_table(slopes, prob, _COMPARED).assign(kind=kind)


def departures(curves: Any) -> list[str]:
    """Where a dose or a day departs from doses adding up. Every group is given one history."""
    model, found = curves.model, []
    if model.kind != "default" or model.groups is None:
        return found
    table, usual = _factors(model), model.form.profiles.usual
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
