"""Particles as ArviZ data."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from ....models.arrays import Array
from ..smc.cloud import Update
from ..smc.weights import systematic
from .belief import Belief

_MOST_POINTWISE = 100_000_000


def resampled(runs: Sequence[Belief], draws: int, seed: int) -> tuple[xr.Dataset, list[Array]]:
    """The parameters of equally weighted draws, and each run's particles that they are."""
    model, rng = runs[0].model, np.random.default_rng([seed, 2])
    chosen = [rng.permutation(systematic(run.weights, draws, rng.random())) for run in runs]
    posterior = xr.Dataset(coords={"chain": np.arange(len(runs)), "draw": np.arange(draws)})
    for variable in model.variables:
        values = np.array(
            [run.values[variable.name][i] for run, i in zip(runs, chosen, strict=True)]
        )
        named = model.pymc.named_vars_to_dims.get(variable.name) or [None] * variable.ndim
        dims = [dim or f"{variable.name}_dim_{axis}" for axis, dim in enumerate(named)]
        posterior[variable.name] = ("chain", "draw", *dims), values
        posterior.coords.update({d: list(x) for d in dims if (x := model.pymc.coords.get(d))})
    return posterior, chosen


def as_idata(
    runs: Sequence[Belief], doses: Array, responses: Array, draws: int, seed: int
) -> xr.DataTree:
    """Equally weighted draws, with a chain for each independent run.

    `log_likelihood` has a value for each subject, and is left out above 100 million values. The
    group `smc` has the history: ESS, acceptance, moves, sweeps and evidence after each update.
    """
    model, (posterior, chosen) = runs[0].model, resampled(runs, draws, seed)
    pairs, subjects = np.unique(np.column_stack([doses, responses]), axis=0, return_inverse=True)
    pair_doses, pair_responses = pairs.T.copy()
    sample = {name: posterior[name].values for name in ("chain", "draw")}
    subject, name = {"subject": np.arange(1, len(doses) + 1)}, model.observed.name

    history = np.array([run.history for run in runs], float).reshape(
        len(runs), -1, len(Update._fields)
    )
    groups = {
        "posterior": posterior,
        "observed_data": xr.Dataset(
            {name: ("subject", responses.astype(model.observed.dtype))}, subject
        ),
        "constant_data": xr.Dataset({"dose": ("subject", doses)}, subject),
        "smc": xr.Dataset(
            {
                field: (("chain", "update"), history[..., k])
                for k, field in enumerate(Update._fields)
            },
            {"chain": sample["chain"], "update": np.arange(1, history.shape[1] + 1)},
        ),
    }
    if 0 < len(runs) * draws * len(doses) <= _MOST_POINTWISE:
        pointwise = np.array(
            [
                run.log_likelihood(pair_doses, pair_responses, run.theta[i])
                for run, i in zip(runs, chosen, strict=True)
            ]
        )
        values = ("chain", "draw", "subject"), pointwise[..., subjects]
        groups["log_likelihood"] = xr.Dataset({name: values}, sample | subject)
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"model": model.name, "random_seed": str(seed)}
    return tree
