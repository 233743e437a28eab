"""Log-likelihoods for leaving out a sample or a subject, with every curve integrated out.

Each is log p(left out | the rest, hyperparameters). Densities are of the concentration itself, so
that log and linear models compare. Samples are in the study's order, by which ArviZ pairs them.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import log_ndtr
from xarray.backends import BackendArray
from xarray.core import indexing

from ....data import DataError
from ....models.arrays import Array
from ....models.population import solver
from ... import workflow
from ...seeds import Stream, generator
from ..curves.gaussian import Curves, Draw
from ..curves.kinetic import KineticCurves
from . import leave_out

MOST_VALUES = 200_000_000
_MOST_SAMPLES_A_SUBJECT = 300
_LOO_VALUES = 2_000_000  # draws × samples
_LEAST_LOO_DRAWS = 400
_OURS = {"curves": "integrated out"}  # PyMC's own log-likelihood is given each subject's curve


def standardised(curves: Curves, draw: Draw) -> tuple[Array, Array]:
    """How many SDs each sample lies from its prediction by all the others, and 1 / that SD."""
    smoothed = curves.smoothed(draw)
    root = np.sqrt(smoothed.precision)
    return smoothed.solved / root, root


def _jacobian(curves: Curves) -> Array:
    measured = ~curves.model.rows["censored"].to_numpy()
    return -np.log(curves.scale.slope(curves.model.rows["value"].to_numpy())) * measured


def by_sample(curves: Curves, indices: Array) -> Array:
    """(draw, sample). A censored sample scores its exact probability of being below the limit."""
    rows = curves.model.rows
    censored = np.flatnonzero(rows["censored"])
    if len(indices) * len(curves.model.rows) > MOST_VALUES:
        raise DataError(f"draws × samples is above {MOST_VALUES:,}: loo() thins the draws")
    jacobian = _jacobian(curves)
    if isinstance(curves, KineticCurves):
        return leave_out.by_sample(curves, indices) + jacobian
    result = np.empty((len(indices), len(rows)))
    for place, draw in enumerate(map(curves.draw, indices)):
        z, root = standardised(curves, draw)
        result[place] = np.log(root) - 0.5 * (z * z + math.log(2 * math.pi)) + jacobian
        depths = draw.depths(curves.whole.sample[censored])
        result[place, censored] = log_ndtr(z[censored] + root[censored] * depths)
    return result


def by_subject(curves: Curves, indices: Array) -> tuple[Array, Array]:
    """The subjects' codes, and (draw, subject) for the draws at `indices`."""
    subject = curves.model.rows["subject"].to_numpy()
    codes, jacobian = np.unique(subject), np.bincount(subject, _jacobian(curves))
    if isinstance(curves, KineticCurves):
        return codes, (leave_out.by_subject(curves, indices) + jacobian)[:, codes]
    if np.bincount(subject).max() > (most := _MOST_SAMPLES_A_SUBJECT):
        raise DataError(f"leaving out a subject needs at most {most} samples each")
    result = []
    for draw in map(curves.draw, indices):
        y, terms = curves.data(draw)
        depths = draw.depths(curves.whole.sample)
        result.append(solver.subject_log_likelihoods(terms, y, draw.shared, depths))
    return codes, (np.array(result) + jacobian)[:, codes]


def redrawn(curves: Curves, indices: Array) -> Array:
    """(draw, sample), from the distribution that `by_sample` scores, and censored as each was."""
    rows, rng = curves.model.rows, generator(curves.seed, Stream.REPLICATES)
    value, side = rows["value"].to_numpy(), rows["side"].to_numpy()
    if isinstance(curves, KineticCurves):
        values = leave_out.redrawn(curves, indices, rng)
    else:
        values = np.empty((len(indices), len(rows)))
        for place, draw in enumerate(map(curves.draw, indices)):
            z, root = standardised(curves, draw)
            values[place] = rng.normal(
                value - draw.depths(curves.whole.sample) - z / root, 1 / root
            )
    return np.where(side * (values - value) > 0, value, values)


def is_pending(log_likelihood: xr.DataArray) -> bool:
    """Whether reading it would work it out."""
    source = getattr(log_likelihood.variable._data, "array", None)
    return isinstance(source, _Deferred) and "values" not in vars(source)


def thinned(curves: Curves, idata: Any, by: str, checks: bool = False) -> xr.DataTree:
    """The posterior, with fewer draws if the study is large, and its log-likelihood.

    With `checks`, it also has the groups for ArviZ's prior and predictive checks.
    """
    if by not in ("sample", "subject"):
        raise ValueError(f"by must be 'sample' or 'subject', not {by!r}")
    whole, known = idata["posterior"].to_dataset(), idata["log_likelihood"]["y"]
    costly = isinstance(curves, KineticCurves) or (by == "subject" and "depth" in whole)
    most = 1000 if costly else 4000
    most = int(np.clip(_LOO_VALUES // len(curves.model.rows), _LEAST_LOO_DRAWS, most))
    kept = slice(None, None, max(curves.total // most, 1))
    indices = np.arange(curves.total).reshape(whole.sizes["chain"], -1)[:, kept]
    posterior = whole[curves.model.sampled].isel(draw=kept)
    coords: dict[str, Any] = {x: posterior[x].values for x in ("chain", "draw")}
    if by == "subject":
        codes, values = by_subject(curves, indices.ravel())
        coords["subject"] = curves.model.subjects[codes]
    else:
        ours = _OURS.items() <= known.attrs.items() and not is_pending(known)
        values = known[:, kept].values if ours else by_sample(curves, indices.ravel())
        coords["observation"] = curves.model.rows["position"].to_numpy()
    scores = xr.Dataset({"y": (list(coords), values.reshape(*indices.shape, -1))}, coords)
    groups = {"posterior": posterior, "log_likelihood": scores}
    if checks:
        model = curves.model
        model.require_priors()
        coords = {x: coords[x] for x in ("chain", "draw")} | {
            "observation": model.rows["position"].to_numpy()
        }
        values = redrawn(curves, indices.ravel()).reshape(*indices.shape, -1)
        groups["posterior_predictive"] = again = xr.Dataset({"y": (list(coords), values)}, coords)
        groups["observed_data"] = xr.Dataset(
            {"y": ("observation", model.rows["value"].to_numpy())},
            {"observation": again["observation"]},
        )
        groups["prior"] = workflow.prior(model.pymc, posterior, generator(curves.seed, Stream.OWN))
        groups["log_prior"] = workflow.log_prior(model.pymc, posterior)
    return xr.DataTree.from_dict(groups)


@dataclass(eq=False)
class _Deferred(BackendArray):
    """`by_sample`, worked out when it is first read: it can take longer than the fit."""

    fit: Any
    shape: Any = None
    dtype: Any = np.dtype(float)  # noqa: RUF009

    @cached_property
    def values(self) -> Array:
        return by_sample(self.fit.curves, np.arange(self.fit.curves.total)).reshape(self.shape)

    def __getitem__(self, key: Any) -> Any:
        basic = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, basic, self.values.__getitem__)

    def __deepcopy__(self, memo: Any) -> _Deferred:
        return self

    def __reduce__(self) -> Any:
        return indexing.NumpyIndexingAdapter, (self.values,)


def deferred_log_likelihood(fit: Any) -> xr.Dataset:
    """The `log_likelihood` group of a `PopulationFit`."""
    coords = {x: fit.idata["posterior"][x].values for x in ("chain", "draw")}
    coords["observation"] = fit.model.rows["position"].to_numpy()
    values = indexing.LazilyIndexedArray(_Deferred(fit, tuple(map(len, coords.values()))))
    return xr.Dataset({"y": xr.Variable(list(coords), values, _OURS)}, coords)
