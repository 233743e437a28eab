"""The groups that ArviZ's prior and predictive checks need, from a PyMC model and its draws."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.replace import graph_replace, vectorize_graph

from ..models.arrays import Array
from ..models.compiled.tensor import pt

_DRAWS = "chain", "draw"


def for_each_draw(
    graphs: Sequence[Any], values: Mapping[Any, Array], seed: Any = None
) -> list[Array]:
    """Each graph by chain and draw, with those `values` of its variables. Nothing is compiled."""
    batches: Any = {x: pt.as_tensor(np.asarray(y, x.dtype)) for x, y in values.items()}
    options: Any = {"mode": "FAST_COMPILE", "random_seed": seed}
    with pm.Model(model=None):
        return pm.draw(vectorize_graph(list(graphs), batches), **options)


def log_prior(model: pm.Model, posterior: xr.Dataset) -> xr.Dataset:
    """Each parameter's prior log density at its draws, on its own scale."""
    rvs = [rv for rv in model.free_RVs if rv.name in posterior]
    values: Any = {rv: rv.type() for rv in rvs}
    terms: Any = [pm.logp(rv, value, warn_rvs=False).sum() for rv, value in values.items()]
    terms = graph_replace(terms, values, strict=False)
    found = for_each_draw(terms, {x: posterior[rv.name].to_numpy() for rv, x in values.items()})
    variables = {rv.name: (_DRAWS, x) for rv, x in zip(rvs, found, strict=True)}
    return xr.Dataset(variables, {x: posterior[x].to_numpy() for x in _DRAWS})


def prior(model: pm.Model, posterior: xr.Dataset, seed: Any) -> xr.Dataset:
    """Draws of the posterior's parameters, but for any whose prior is improper."""
    improper = pm.Flat.rv_type, pm.HalfFlat.rv_type
    rvs = [
        x for x in model.free_RVs if x.name in posterior and not isinstance(x.owner.op, improper)
    ]
    size = min(posterior.sizes["chain"] * posterior.sizes["draw"], 2000)
    drawn: Any = pm.draw(rvs, size, seed, mode="FAST_COMPILE") if rvs else []
    variables = {
        rv.name: (posterior[rv.name].dims, x[None]) for rv, x in zip(rvs, drawn, strict=True)
    }
    return xr.Dataset(variables, {"chain": [0], "draw": np.arange(size)})
