"""Does the model describe the study? Replicates, predictive checks and prediction errors."""

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.special import ndtri

from ....data import DataError
from ....models.arrays import Array
from ...seeds import Stream, generator
from ...summaries import levels
from ..curves.gaussian import Curves
from ..exposure.window import time_bins

_PERCENTILES = (5, 50, 95)
_MOST_OUTSIDE = 0.25


def replicates(curves: Curves, count: int) -> Array:
    """The study repeated with new subjects, (replicate, sample), on the model's scale."""
    if not 0 < count * len(curves.model.rows) <= 200_000_000:
        raise DataError("ask for at least one replicate, and at most 200 million values in all")
    return curves.replicates(count, generator(curves.seed, Stream.REPLICATES))


def _limits(rows: pd.DataFrame, side: int) -> Array:
    """Each sample's own limit on that side, or else the usual one."""
    own = rows["concentration"].where(rows["side"] == side)
    return own.fillna(own.median() if own.notna().any() else side * np.inf).to_numpy()


def predictive_check(curves: Curves, count: int, prob: float) -> pd.DataFrame:
    """Percentiles and the censored share at each time, beside their spread over replicates.

    Values beyond a limit count as the limit, in the study and its replicates alike.
    """
    rows = time_bins(curves.model.rows)
    found = []
    limits, tops = (_limits(rows, side) for side in (-1, 1))
    simulated = curves.scale.concentration(replicates(curves, count))
    values = np.clip(np.vstack([rows["concentration"], simulated]), limits, tops)
    below = np.vstack([rows["censored"], (simulated < limits) | (simulated > tops)])
    for _, part in rows.groupby(["group", "bin"]):
        group = "all" if curves.model.groups is None else curves.model.groups[part["group"].iloc[0]]
        percentiles = np.percentile(values[:, part.index], _PERCENTILES, axis=1)
        x = np.vstack([percentiles, below[:, part.index].mean(axis=1)])  # the study's comes first
        numbers = np.column_stack([x[:, 0], *np.quantile(x[:, 1:], levels(prob), axis=1)])
        for name, row in zip([*(f"p{p}" for p in _PERCENTILES), "censored"], numbers, strict=True):
            found.append([group, part["time"].median(), name, len(part), *row])
    columns = ["group", "time", "statistic", "samples", "observed", "median", "lower", "upper"]
    return pd.DataFrame(found, columns=columns).set_index(columns[curves.model.groups is None : 3])


def problems(check: pd.DataFrame) -> list[str]:
    """From a `predictive_check`: too many percentiles that its replicates do not reach."""
    rows = check[check.index.get_level_values("statistic") != "censored"]
    outside = ~rows["observed"].between(rows["lower"], rows["upper"])
    if outside.mean() <= _MOST_OUTSIDE:
        return []
    worst = outside.groupby(level="time").mean().idxmax()
    found = (
        f"{outside.mean():.0%} of the samples' percentiles lie outside the model's range for them"
    )
    return [f"{found}, as at time {worst:.3g}. See predictive_check()."]


def prediction_errors(curves: Curves, count: int) -> Array:
    """Normalised prediction distribution errors: independent N(0, 1) if the model is right.

    Each subject's samples and their replicates are decorrelated in time order, then ranked. A
    censored sample takes one posterior draw of its value.
    """
    rows = curves.model.sorted_rows
    simulated = replicates(curves, count)
    places = curves.model.rows["sample"].to_numpy()
    simulated = simulated[:, np.argsort(places)]
    y = curves.completed()
    errors = np.empty(len(rows))
    for own in rows.groupby("subject").indices.values():
        if 4 * len(own) > count:
            raise DataError(f"a subject with {len(own)} samples needs draws={4 * len(own)} or more")
        centred = np.vstack([y[own], simulated[:, own]]) - simulated[:, own].mean(axis=0)
        root = np.linalg.cholesky(centred[1:].T @ centred[1:])
        white = solve_triangular(root, centred.T, lower=True)
        errors[own] = ndtri(((white[:, 1:] < white[:, :1]).sum(axis=1) + 0.5) / (count + 1))
    return errors[places]
