"""What the covariates do to clearance and volume, and which other columns might."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from ....data import DataError
from ....models.arrays import Array
from ....models.population.kinetic.covariates import MOST_COLUMNS, Covariate
from ...summaries import summary_table
from ..curves.kinetic import KineticCurves
from .quantities import disposition

_REPORTED = ["clearance", "volume"]
_KINDS = {"power": "exponent", "linear": "ratio per unit", "category": "ratio"}
_DRAWS, _SCREEN_DRAWS = 1000, 200
_LEVEL = 0.05  # of the screen's tests, over them all


def effects(curves: KineticCurves, prob: float) -> pd.DataFrame:
    """Measured on the median subject of the largest group, over one SD or one level."""
    covariates, model = curves.form.covariates, curves.model
    if not (count := len(covariates.labels)):
        raise DataError("the model has no covariates: name some in PopulationGP(covariates=)")
    each = [x for x in covariates.each for _ in x.labels]
    category = np.array([x.kind == "category" for x in each])
    scales = np.array([x.scale for x in each])
    low, high = np.where(category, 0, -0.5), np.where(category, 1 / scales, 0.5)
    group = int(model.profiles["group"].mode()[0])
    table = pd.DataFrame(np.vstack([np.diag(low), np.diag(high)]), columns=covariates.columns)
    table = table.assign(group=group, dose=curves.usual["dose"].iloc[group])
    some = curves.resized(min(_DRAWS, curves.total))
    found = disposition(some, table)
    logs = {x: np.log(found[x][:, count:] / found[x][:, :count]) for x in _REPORTED}
    if curves.form.absorbs:
        logs["absorption_time"] = curves.form.covariate_moves(some.value, np.diag(high - low))[1]
    tables = []
    for k, covariate in enumerate(each):
        slopes = np.transpose([x[:, k] for x in logs.values()]) / ((high - low) * scales)[k]
        power = covariate.kind == "power"
        rows = summary_table(
            slopes if power else np.exp(slopes), prob, pd.Index(logs, name="quantity")
        )
        real = (rows["lower"] > 1 - power) | (rows["upper"] < 1 - power)
        level = covariate.levels[k - each.index(covariate) + 1] if category[k] else ""
        labels = {"kind": _KINDS[covariate.kind], "level": level, "reference": covariate.reference}
        tables.append(rows.assign(**labels, real=real))
    return pd.concat(tables, keys=covariates.labels, names=["covariate"])


def _unexplained(curves: KineticCurves) -> pd.DataFrame:
    """Each subject's log clearance and volume, over their group's at the same covariates."""
    some, own = curves.resized(min(_SCREEN_DRAWS, curves.total)), curves.model.profiles
    theirs, usual = (disposition(x, own) for x in (some, some.strangers()))
    found = {x: np.log(theirs[x] / usual[x]).mean(axis=0) for x in _REPORTED}
    return pd.DataFrame(found).groupby(own["subject"].to_numpy()).mean()


def _regression(y: Array, x: Array) -> tuple[Array, Array]:
    """For each column of y, the share of its variance that x explains, and the F test's p."""
    y, x = y - y.mean(axis=0), x - x.mean(axis=0)
    slopes, _, rank, _ = np.linalg.lstsq(x, y)
    share, left = ((x @ slopes) ** 2).sum(axis=0) / (y**2).sum(axis=0), len(y) - rank - 1
    return share, fdtrc(rank, left, share / rank / np.maximum(1 - share, 1e-300) * left)


def screen(curves: KineticCurves) -> pd.DataFrame:
    model = curves.model
    used = {*curves.form.covariates.headers.values()}
    used |= {model.study.columns.get(x, x) for x in curves.form.profiles.factors}
    columns = model.study.covariates.drop(columns=list(used), errors="ignore")
    own = _unexplained(curves) if columns.shape[1] else pd.DataFrame()
    rows: list[Any] = []
    for header, values in columns.reindex(model.subjects[own.index]).items():
        known = values.notna().to_numpy()
        if values.nunique() < 2:
            continue
        covariate = Covariate(str(header), values)
        if len(covariate.labels) > min(MOST_COLUMNS, known.sum() / 3):  # such as a name
            continue
        found = _regression(own.to_numpy()[known], covariate.columns(values[known]))
        rows += [(header, *x, known.sum()) for x in zip(_REPORTED, *found, strict=True)]
    table = pd.DataFrame(rows, columns=["covariate", "quantity", "explained", "p", "subjects"])
    table = table.sort_values("p").set_index(["covariate", "quantity"])
    holm = np.maximum.accumulate(table["p"].to_numpy(float) * np.arange(len(table), 0, -1)).clip(
        max=1
    )
    return table.assign(p_adjusted=holm, worth_fitting=holm < _LEVEL)
