"""Log-likelihoods for leaving out a sample or a subject, with every curve integrated out.

Each is log p(left out | the rest, hyperparameters), from the precision matrix Q = Var(y)⁻¹ and
α = Q y. Densities are of the concentration itself, so that log and linear models compare.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import log_ndtr
from xarray.backends import BackendArray
from xarray.core import indexing

from ....data import DataError
from ....models.arrays import Array
from ....models.compiled.jit import kernel
from ....models.population.solver.kalman import Terms
from ....models.population.solver.subjects import condition, residual_columns
from ....models.population.solver.truncated import inverse_log_cdf, log_cdf
from ..curves.gaussian import Curves, Draw

MOST_VALUES, _MOST_SAMPLES_A_SUBJECT = 200_000_000, 300
_POINTS = 128  # of the lattice on which several censored values' joint probability is integrated


def _residuals(curves: Curves, draw: Draw) -> tuple[Terms, Array]:
    y, terms = curves.whole.measured(draw, *curves.whole.at(draw))
    return terms, residual_columns(terms, y, draw.shared)


def standardised(curves: Curves, draw: Draw) -> tuple[Array, Array]:
    """How many SDs each sample lies from its prediction by all the others, and 1 / that SD."""
    terms, columns = _residuals(curves, draw)
    alpha, diagonal = condition(terms, columns, len(terms.basis_sd))[:2]
    return alpha[:, 0] / np.sqrt(diagonal), np.sqrt(diagonal)


def _jacobian(curves: Curves) -> Array:
    rows = curves.model.rows
    return -(rows["value"] * ~rows["censored"]).to_numpy() * (curves.form.scale == "log")


def by_sample(curves: Curves, indices: Array) -> Array:
    """(draw, sample). A censored sample scores its exact probability of being below the limit."""
    censored = np.flatnonzero(curves.model.rows["censored"])
    if len(indices) * len(curves.model.rows) > MOST_VALUES:
        raise DataError(f"draws × samples is above {MOST_VALUES:,}: loo() thins the draws")
    result, jacobian = np.empty((len(indices), len(curves.model.rows))), _jacobian(curves)
    for place, index in enumerate(indices):
        draw = curves.draw(index)
        z, root = standardised(curves, draw)
        result[place] = np.log(root) - 0.5 * (z * z + math.log(2 * math.pi)) + jacobian
        result[place, censored] = log_ndtr(z[censored] + root[censored] * draw.depth[:-1])
    return result


@kernel
def _log_probability_below(root: Array, bounds: Array) -> float:
    """log P(x < bounds) for x with the precision root rootᵀ, by sequential conditioning (GHK)."""
    size = len(bounds)
    points, x = _POINTS if size > 1 else 1, np.empty(size)
    total = -np.inf
    for point in range(points):
        height = 0.0
        for i in range(size - 1, -1, -1):
            known = 0.0
            for later in range(i + 1, size):
                known += root[later, i] * x[later]
            mass = log_cdf(root[i, i] * bounds[i] + known)
            height += mass
            if i:  # an even grid in the first dimension, and Weyl sequences in the rest
                step = 1 / points if i == size - 1 else math.sqrt(4 * i - 2) * 0.7548776662466927
                lot = max(((point + 0.5) * step) % 1, 1e-9)
                x[i] = (inverse_log_cdf(math.log(lot) + mass) - known) / root[i, i]
        total = np.logaddexp(total, height)
    return total - math.log(points)


@kernel
def _subject_scores(
    edges: Array, rows: Array, alpha: Array, spread: Array, inverse: Array, depth: Array
) -> Array:
    """`rows` lists each subject's samples between `edges`, the censored ones first."""
    result = np.zeros(len(edges) - 1)
    for s in range(len(result)):
        own = rows[edges[s] : edges[s + 1]]
        root, z, hidden = np.zeros((len(own), len(own))), np.empty(len(own)), 0
        for i in range(len(own)):  # the Cholesky factor of the subject's block of Q
            for j in range(i + 1):
                value = inverse[own[i], j]
                for k in range(spread.shape[1]):
                    value -= spread[own[i], k] * spread[own[j], k]
                for k in range(j):
                    value -= root[i, k] * root[j, k]
                root[i, j] = value / root[j, j] if j < i else math.sqrt(value)
            z[i] = alpha[own[i]]
            for k in range(i):
                z[i] -= root[i, k] * z[k]
            z[i] /= root[i, i]
            if depth[own[i]] > 0:
                hidden += 1
            else:
                result[s] += math.log(root[i, i]) - 0.5 * (z[i] ** 2 + math.log(2 * math.pi))
        if hidden:
            for i in range(hidden - 1, -1, -1):  # each latent value less its conditional mean
                for k in range(i + 1, hidden):
                    z[i] -= root[k, i] * z[k]
                z[i] /= root[i, i]
            for i in range(hidden):
                z[i] += depth[own[i]]
            result[s] += _log_probability_below(root, z[:hidden])
    return result


def by_subject(curves: Curves, indices: Array) -> tuple[Array, Array]:
    """The subjects' codes, and (draw, subject) for the draws at `indices`."""
    subject, censored = (curves.model.rows[x].to_numpy() for x in ("subject", "censored"))
    rows = np.lexsort((~censored, subject))
    codes, firsts, sizes = np.unique(subject[rows], return_index=True, return_counts=True)
    if sizes.max() > _MOST_SAMPLES_A_SUBJECT:
        raise DataError(
            f"leaving out a subject needs at most {_MOST_SAMPLES_A_SUBJECT} samples each"
        )
    units, edges = np.zeros((len(rows), sizes.max())), np.r_[firsts, len(rows)]
    units[rows, np.arange(len(rows)) - np.repeat(firsts, sizes)] = 1
    result = np.empty((len(indices), len(codes)))
    for place, index in enumerate(indices):
        draw = curves.draw(index)
        terms, columns = _residuals(curves, draw)
        # Q = V⁻¹ - U Uᵀ, where U is V⁻¹ times the spread.
        solved, p = condition(terms, np.hstack([columns, units]), 0)[0], len(terms.basis_sd)
        alpha, spread, inverse = solved[:, p], solved[:, :p], solved[:, p + 1 :]
        result[place] = _subject_scores(
            edges, rows, alpha, spread, inverse, draw.depths(np.arange(len(rows)))
        )
    return codes, result + np.add.reduceat(_jacobian(curves)[rows], firsts)


class _Deferred(BackendArray):
    """`by_sample`, worked out when it is first read: it can take longer than the fit."""

    def __init__(self, source: Any, shape: tuple[int, ...]) -> None:
        self.source, self.shape, self.dtype = source, shape, np.dtype(float)

    @cached_property
    def values(self) -> Array:
        curves = self.source.curves
        return by_sample(curves, np.arange(curves.total)).reshape(self.shape)

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(
            key, self.shape, support, lambda x: self.values[x]
        )

    def __deepcopy__(self, memo: Any) -> "_Deferred":
        return self

    def __reduce__(self) -> Any:
        return indexing.NumpyIndexingAdapter, (self.values,)


def deferred_log_likelihood(result: Any) -> xr.Dataset:
    """The `log_likelihood` group of a `PopulationFit`."""
    posterior, positions = result.idata["posterior"], result.model.rows["position"].to_numpy()
    coords = {
        "chain": posterior["chain"].values,
        "draw": posterior["draw"].values,
        "observation": positions,
    }
    values = indexing.LazilyIndexedArray(_Deferred(result, tuple(map(len, coords.values()))))
    return xr.Dataset({"y": xr.Variable(list(coords), values)}, coords)
