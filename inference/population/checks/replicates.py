"""Does the model describe the study? Replicates, predictive checks and prediction errors."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import solve_triangular
from scipy.special import ndtri

from ....data import DataError
from ....models.arrays import Array
from ...summaries import levels
from ..curves.gaussian import Curves
from ..exposure.window import time_bins

_PERCENTILES = (5, 50, 95)


def replicates(curves: Curves, count: int, seed: int) -> Array:
    """The study repeated with new subjects, (replicate, sample), on the model's scale."""
    if not 0 < count * len(curves.model.rows) <= 200_000_000:
        raise DataError("ask for at least one replicate, and at most 200 million values in all")
    return curves.replicates(count, np.random.default_rng([seed, 5]))


def predictive_check(curves: Curves, simulated: Array, prob: float) -> pd.DataFrame:
    """Percentiles and the censored share at each time, beside their spread over replicates.

    Values below the limit count as the limit, in the study and its replicates alike.
    """
    model, rows, found = curves.model, time_bins(curves.model.rows), []
    limit = rows["concentration"][rows["censored"]].median() if rows["censored"].any() else -np.inf
    limits = np.where(rows["censored"], rows["concentration"], limit)
    simulated = np.exp(simulated) if model.form.scale == "log" else simulated
    values = np.maximum(np.vstack([rows["concentration"], simulated]), limits)
    below = np.vstack([rows["censored"], simulated < limits])
    for _, part in rows.groupby(["group", "bin"]):
        statistics = [
            *np.percentile(values[:, part.index], _PERCENTILES, axis=1),
            below[:, part.index].mean(axis=1),
        ]
        for name, x in zip([*(f"p{p}" for p in _PERCENTILES), "censored"], statistics, strict=True):
            group = "all" if model.groups is None else model.groups[part["group"].iloc[0]]
            found.append(
                [
                    group,
                    part["time"].median(),
                    name,
                    len(part),
                    x[0],
                    *np.quantile(x[1:], levels(prob)),
                ]
            )
    columns = ["group", "time", "statistic", "samples", "observed", "median", "lower", "upper"]
    return pd.DataFrame(found, columns=columns).set_index(columns[model.groups is None : 3])


def prediction_errors(curves: Curves, simulated: Array) -> Array:
    """Normalised prediction distribution errors: independent N(0, 1) if the model is right.

    Each subject's samples and their replicates are decorrelated in time order, then ranked. A
    censored sample takes one posterior draw of its value.
    """
    rows = curves.model.rows
    y = rows["value"].to_numpy() - curves.draws[-1].depths(np.arange(len(rows)))
    errors = np.empty(len(rows))
    for own in rows.groupby("subject").indices.values():
        if 4 * len(own) > len(simulated):
            raise DataError(f"a subject with {len(own)} samples needs draws={4 * len(own)} or more")
        centred = np.vstack([y[own], simulated[:, own]]) - simulated[:, own].mean(axis=0)
        white = solve_triangular(
            np.linalg.cholesky(centred[1:].T @ centred[1:]), centred.T, lower=True
        )
        errors[own] = ndtri(
            ((white[:, 1:] < white[:, :1]).sum(axis=1) + 0.5) / (len(simulated) + 1)
        )
    return errors


def prior_sensitivity(quantities: dict[str, Array], log_prior: Array) -> pd.DataFrame:
    """ArviZ's power-scaling distance for each quantity's draws. Above 0.05, the prior matters."""
    import arviz_stats  # slow to import

    def group(variables: dict[str, Array]) -> xr.Dataset:
        return xr.Dataset({name: (("chain", "draw"), x[None]) for name, x in variables.items()})

    tree = xr.DataTree.from_dict(
        {"posterior": group(quantities), "log_prior": group({"all": log_prior})}
    )
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's use of xarray
        distances = arviz_stats.psense(tree, group="prior")
    table = pd.DataFrame({"sensitivity": {name: float(distances[name]) for name in quantities}})
    return table.assign(sensitive=table["sensitivity"] > 0.05).rename_axis("quantity")
