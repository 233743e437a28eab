"""How exposure varies between subjects, and the share of them who reach a target."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ....data import DataError
from ...summaries import summary_table
from ..checks.extrapolation import extrapolations
from ..curves.grids import as_asked, typical_grid
from ..curves.kinetic import KineticCurves
from .quantities import Draws, quantities
from .tables import with_units
from .window import Window

_SUBJECTS, _FEWEST_SUBJECTS = 256, 64  # in a group
_DRAWS, _FEWEST_DRAWS, _CURVES = 300, 100, 80_000  # the last is draws × subjects × groups
_WIDEST_FIRST = ("subject_level", "subject_rate", "occasion_absorption_time", "occasion_level")


def _simulated(
    curves: KineticCurves, window: Window, dose: float | None, covariates: Any
) -> tuple[Draws, list[str]]:
    """Each quantity as (draw, group, subject), and how that is an extrapolation.

    Every draw has the same quasi-random subjects, who take the covariates of the group's in turn.
    """
    from scipy.stats import qmc  # slow to import

    model, form = curves.model, curves.form
    groups = as_asked(
        typical_grid(model, np.zeros(1), dose, "median"), curves, dose, covariates
    ).curves
    count = _SUBJECTS if len(groups) <= 3 else _FEWEST_SUBJECTS
    some = curves.resized(np.clip(_CURVES // count // len(groups), _FEWEST_DRAWS, _DRAWS))
    own = [x for x, (_, dims) in form.effects().items() if dims[0] in ("subject", "occasion")]
    own = [*_WIDEST_FIRST, *(x for x in own if x not in _WIDEST_FIRST)]
    shapes = [curves.value[x].shape[2:] if x in curves.value else () for x in own]
    sizes = [int(np.prod(x)) for x in shapes]
    uniforms = qmc.Sobol(sum(sizes) + 1, rng=curves.seed).random(count)
    normals = np.split(ndtri(uniforms[:, 1:]), np.cumsum(sizes)[:-1], axis=1)
    effects = {
        name: np.broadcast_to(x.reshape(count, *shape), (len(some.indices), count, *shape))
        for name, x, shape in zip(own, normals, shapes, strict=True)
    }
    some = some.at(some.indices, **effects)
    subjects = pd.DataFrame({"subject": range(count), "source": range(count)})
    some.known = curves.usual.drop(columns=list(subjects)).merge(subjects, "cross")
    table = groups.merge(subjects[["subject"]], "cross")
    if columns := form.covariates.columns:
        each = (x[np.lexsort(x.T)] for x in map(curves.covariates_of, groups["group"]))
        drawn = np.vstack([x[(uniforms[:, 0] * len(x)).astype(int)] for x in each])
        table[columns] = table.reindex(columns=columns).fillna(pd.DataFrame(drawn, columns=columns))
    found = quantities(some, window, table)
    beyond = extrapolations(curves, groups.assign(time=window.end))
    return {name: x.reshape(len(x), len(groups), count) for name, x in found.items()}, beyond


def _by_group(curves: KineticCurves, tables: list[pd.DataFrame]) -> pd.DataFrame:
    groups = curves.model.groups
    return tables[0] if groups is None else pd.concat(tables, keys=groups)


def between_subjects(
    curves: KineticCurves, window: Window, dose: float | None, covariates: Any, prob: float
) -> pd.DataFrame:
    found, beyond = _simulated(curves, window, dose, covariates)
    names = pd.Index([x for x in found if x not in ("extrapolated", "time_above")], name="quantity")
    values = np.stack([found[x] for x in names], -1)
    centiles = np.median(np.quantile(values, [0.05, 0.5, 0.95], axis=2), axis=1)
    cv = 100 * np.sqrt(np.expm1(np.log(np.maximum(values, 1e-300)).var(axis=2).clip(max=50)))
    tables = []
    for g in range(values.shape[1]):
        table = pd.DataFrame(centiles[:, g].T, names, ["p5", "p50", "p95"])
        spread = summary_table(cv[:, g], prob, names)[["median", "lower", "upper"]]
        tables.append(table.join(spread.set_axis(["cv", "cv_lower", "cv_upper"], axis=1)))
    return with_units(_by_group(curves, tables).dropna(), curves.model.study.units, beyond)


def attainment(
    curves: KineticCurves,
    window: Window,
    dose: float | None,
    covariates: Any,
    quantity: str,
    limits: tuple[float | None, float | None],
    prob: float,
) -> pd.DataFrame:
    above, below = limits
    if limits == (None, None) or not (above or 0) < (np.inf if below is None else below):
        raise DataError("a target needs above=, below= or both, and above must be the lesser")
    found, beyond = _simulated(curves, window, dose, covariates)
    if quantity not in found:
        hint = " (time_above needs level=)" * (quantity == "time_above")
        raise DataError(f"quantity must be one of {list(found)}, not {quantity!r}{hint}")
    values = found[quantity]
    reached = (values >= (above or 0) * (1 - 1e-9)) & (
        values <= (np.inf if below is None else below)
    )
    groups = curves.model.groups
    index = pd.Index(["all"], name="group") if groups is None else groups
    table = summary_table(reached.mean(axis=2), prob, index).assign(quantity=quantity)
    table = table.assign(start=window.start, end=window.end)
    return table.assign(extrapolation=" ".join(beyond)) if beyond else table
