"""How much the answers owe to the priors."""

import warnings
from typing import Any

import pandas as pd
import xarray as xr

from ....models.arrays import Array
from ... import workflow
from ..curves.gaussian import Curves
from ..curves.grids import typical_grid
from ..curves.kinetic import KineticCurves
from ..exposure.tables import typical_draws
from ..exposure.window import AUC, CMAX, Window


def prior_sensitivity(curves: Curves, idata: Any, parameters: dict[str, Array]) -> pd.DataFrame:
    """ArviZ's power-scaling distance for each quantity. Above 0.05, the prior matters."""
    import arviz_stats  # slow to import

    model, indices = curves.model, curves.indices
    if isinstance(curves, KineticCurves):  # as many as `typical_draws` takes
        indices = curves.resized(min(curves.total, max(2000 // curves.form.groups, 400))).indices
    model.require_priors()
    draws = {name: x.ravel()[indices] for name, x in parameters.items()}
    window = Window(model)
    grid = typical_grid(model, window.times, None, "mean")
    exposure = typical_draws(curves, window, grid, "mean", len(indices))
    for g, group in enumerate([""] if model.groups is None else " of " + model.groups):
        draws |= {f"auc{group}": exposure[:, g, AUC], f"cmax{group}": exposure[:, g, CMAX]}
    each = workflow.log_prior(model.pymc, idata["posterior"].to_dataset()[model.sampled])
    log_prior = each.to_dataarray().sum("variable").to_numpy().ravel()

    def dataset(variables: dict[str, Any]) -> xr.Dataset:
        return xr.Dataset({name: (("chain", "draw"), x[None]) for name, x in variables.items()})

    groups = {"posterior": draws, "log_prior": {"all": log_prior[indices]}}
    tree = xr.DataTree.from_dict({name: dataset(x) for name, x in groups.items()})
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's use of xarray
        distances = arviz_stats.psense(tree, group="prior")
    table = pd.DataFrame({"sensitivity": {name: float(distances[name]) for name in draws}})
    return table.assign(sensitive=table["sensitivity"] > 0.05).rename_axis("quantity")
