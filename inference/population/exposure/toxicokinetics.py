"""A toxicokinetic study's table: exposure by group, and its ratios by day, sex and dose."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ....data.tables.cells import natural_key
from ...summaries import summary_table
from ..checks.extrapolation import extrapolations
from ..curves.grids import Kind, typical_grid, uses_dose
from ..curves.kinetic import KineticCurves
from . import comparisons
from .designs import DAYS
from .tables import with_units
from .window import AUC, CMAX, TMAX

_COMPARED = {"auc": AUC, "cmax": CMAX}


def _against(table: pd.DataFrame, names: Sequence[str], end: int) -> dict[int, int]:
    """For each group, the one that differs only in being at the first or last level of a factor."""
    if not (names := [x for x in names if x in table]):
        return {}
    levels = list(table[names].itertuples(index=False))
    base = sorted(set(levels), key=lambda x: list(map(natural_key, x)))[end]
    within = comparisons.strata(table, names)
    bases = {within[g]: g for g, x in enumerate(levels) if x == base}
    return {g: bases[x] for g, x in enumerate(within) if bases.get(x, g) != g}


def table(curves: KineticCurves, span: comparisons.Span, kind: Kind, prob: float) -> pd.DataFrame:
    model = curves.model
    window = comparisons.common_window(model, span)
    draws = comparisons.group_draws(curves, window, kind)
    shown = typical_grid(model, window.times, None, kind).curves
    doses = shown["dose"].to_numpy()
    ungrouped = pd.DataFrame(index=pd.Index(["all"], name="group"))
    factors = ungrouped if model.groups is None else comparisons.factors(model)
    pairs = {"accumulation": _against(factors, DAYS, 0)}
    pairs["sex_ratio"] = _against(factors, ["sex"], -1)
    if "dose" in factors and uses_dose(model):
        series = comparisons.dose_series(model)
        group = series["group"].to_numpy()
        steps = {group[high]: group[low] for low, high in comparisons.dose_steps(series)}
        pairs |= {"dose_ratio": steps, "exponent": steps}

    tables = []
    for g, own in enumerate(draws.swapaxes(0, 1)):
        found = {"auc": own[:, AUC], "cmax": own[:, CMAX], "tmax": own[:, TMAX]}
        if uses_dose(model):
            found |= {f"{x}_per_dose": found[x] / doses[g] for x in _COMPARED}
        against: dict[str, Any] = {}
        for name, other in ((name, x[g]) for name, x in pairs.items() if g in x):
            for quantity, k in _COMPARED.items():
                value = own[:, k] / draws[:, other, k]
                if name == "exponent":
                    value = np.log(value) / np.log(doses[g] / doses[other])
                found[f"{quantity}_{name}"] = value
                against[f"{quantity}_{name}"] = factors.index[other]
        index = pd.Index(list(found), name="quantity")
        rows = summary_table(np.transpose(list(found.values())), prob, index)
        tables.append(rows.assign(against=[against.get(x, "") for x in found]))
    whole = pd.concat(tables, keys=factors.index).assign(**comparisons.echoed(window, kind))
    beyond = extrapolations(curves, shown.assign(time=window.end))
    return with_units(whole, model.study.units, beyond)
