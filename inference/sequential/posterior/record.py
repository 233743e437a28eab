"""Particles as ArviZ data."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from ....models import DoseResponse
from ....models.arrays import Array
from ....models.dose_response.doses import drug_names
from ....models.dose_response.rows import MISSING
from ... import workflow
from ...seeds import Stream, generator
from ..smc.cloud import Update
from ..smc.weights import systematic
from .belief import Belief

type Runs = Sequence[Belief]

_MOST_POINTWISE = 100_000_000


def resampled(runs: Runs, draws: int, seed: int) -> tuple[xr.Dataset, list[tuple[Belief, Array]]]:
    """The parameters of equally weighted draws, and each run with the particles that they are."""
    model = runs[0].model
    rng = generator(seed, Stream.RESAMPLING)
    chosen = [(x, rng.permutation(systematic(x.weights, draws, rng.random()))) for x in runs]
    posterior = xr.Dataset(coords={"chain": np.arange(len(runs)), "draw": np.arange(draws)})
    for variable in model.variables:
        values = np.array([run.values[variable.name][i] for run, i in chosen])
        named = model.pymc.named_vars_to_dims.get(variable.name) or [None] * variable.ndim
        dims = [dim or f"{variable.name}_dim_{axis}" for axis, dim in enumerate(named)]
        posterior[variable.name] = ("chain", "draw", *dims), values
        posterior.coords.update({d: list(x) for d in dims if (x := model.pymc.coords.get(d))})
    return posterior, chosen


def _replicated(model: DoseResponse, posterior: xr.Dataset, rows: Array, seed: int) -> xr.Dataset:
    if not 0 < posterior["chain"].size * posterior["draw"].size * len(rows) <= _MOST_POINTWISE:
        raise ValueError(f"replicates need an outcome, and at most {_MOST_POINTWISE:,} values")
    values = {rv: rv.type() for rv in model.pymc.free_RVs}
    graphs = model.declared.for_rows(rows, model.columns, values)
    draws = {x: posterior[rv.name].to_numpy() for rv, x in values.items()}
    found = workflow.for_each_draw(graphs, draws, generator(seed, Stream.REPLICATES))
    dims = "chain", "draw", "subject"
    variables = {name: (dims, x) for name, x in zip(model.rows.outcomes, found, strict=True)}
    return xr.Dataset(variables, {x: posterior[x].to_numpy() for x in dims[:2]})


def as_idata(runs: Runs, rows: Array, draws: int, seed: int, whole: bool = False) -> xr.DataTree:
    """Equally weighted draws, with a chain for each independent run. `rows` are the observations.

    `log_likelihood` has a value for each subject, of all their outcomes together, and is left out
    above 100 million values. The group
    `smc` has the history: ESS, acceptance, moves, sweeps and evidence after each update.
    The `whole` also has the groups for prior and predictive checks.
    """
    model = runs[0].model
    drugs, outcomes, strata = model.rows.drugs, model.rows.outcomes, model.rows.strata
    posterior, chosen = resampled(runs, draws, seed)
    subject = {"subject": np.arange(1, len(rows) + 1)}
    history = np.reshape([run.history for run in runs], (len(runs), -1, len(Update._fields)))
    updates = {"chain": posterior["chain"].values, "update": np.arange(1, history.shape[1] + 1)}
    fields = {x: (list(updates), history[..., k]) for k, x in enumerate(Update._fields)}
    names = [*(drug_names(drugs) if drugs > 1 else ["dose"]), *outcomes, *strata]
    data = xr.Dataset({name: ("subject", rows[:, k]) for k, name in enumerate(names)}, subject)
    for rv in model.declared.observed:
        known = data[rv.name] != MISSING
        data[rv.name] = (
            data[rv.name].astype(rv.dtype) if known.all() else data[rv.name].where(known)
        )
    groups = {
        "posterior": posterior,
        "observed_data": data[list(outcomes)],
        "constant_data": data.drop_vars(outcomes),
        "smc": xr.Dataset(fields, updates),
    }
    if 0 < len(runs) * draws * len(rows) <= _MOST_POINTWISE:
        distinct, at = np.unique(rows, axis=0, return_inverse=True)
        columns = distinct.T.copy()
        pointwise = np.array([x.log_likelihood(*columns, theta=x.theta[i]) for x, i in chosen])
        coords = {name: posterior[name].values for name in ("chain", "draw")} | subject
        values = {"_and_".join(outcomes): (list(coords), pointwise[..., at])}
        groups["log_likelihood"] = xr.Dataset(values, coords)
    if whole:
        fresh = [Belief(model, draws, seed, run) for run in range(len(runs))]
        groups["prior"], _ = resampled(fresh, draws, seed)
        groups["log_prior"] = workflow.log_prior(model.pymc, posterior)
        groups["posterior_predictive"] = _replicated(model, posterior, rows, seed).assign_coords(
            subject
        )
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"model": model.name, "random_seed": str(seed)}
    return tree
