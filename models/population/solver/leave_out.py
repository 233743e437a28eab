"""The log-likelihood of each subject given all the others, from Q = Var(y)⁻¹ and α = Q y."""

import math

import numpy as np

from ...arrays import Array
from ...compiled.jit import kernel
from .kalman import Terms
from .marginal import Shared
from .subjects import condition, residual_columns
from .truncated import sequential_normals

_POINTS = 128  # of the lattice on which several censored values' joint probability is integrated


@kernel
def _log_probability_below(root: Array, z: Array, depth: Array) -> float:
    """log P(every depth > 0), where z + rootᵀ (`depth` - depths) is standard normal (GHK)."""
    size = len(depth)
    equations = np.zeros((size, size + 1))
    for i in range(size):  # backward, which makes rootᵀ lower triangular
        own = size - 1 - i
        equations[i, 0] = z[own]
        for k in range(i + 1):
            equations[i, 1 + k] = root[size - 1 - k, own]
            equations[i, 0] += equations[i, 1 + k] * depth[size - 1 - k]
    points = _POINTS if size > 1 else 1
    unshared, first, log_quantiles = np.empty((0, 1)), np.zeros(size, np.int64), np.zeros(size)
    total = -np.inf
    for point in range(points):
        for i in range(size - 1):  # an even grid in the first dimension, then Weyl sequences
            step = math.sqrt(4 * (size - i) - 6) * 0.7548776662466927 if i else 1 / points
            log_quantiles[i] = math.log(max(((point + 0.5) * step) % 1, 1e-9))
        _, _, log_mass = sequential_normals(unshared, equations, first, log_quantiles, True)
        total = np.logaddexp(total, log_mass)
    return total - math.log(points)


@kernel
def _scores(edges: Array, rows: Array, solved: Array, p: int, depth: Array) -> Array:
    """`solved` is V⁻¹ (spread, y, unit vectors): Q = V⁻¹ - U Uᵀ, with U its first p columns."""
    result = np.zeros(len(edges) - 1)
    for s in range(len(result)):
        own = rows[edges[s] : edges[s + 1]]
        root, z = np.zeros((len(own), len(own))), np.empty(len(own))
        hidden = 0
        for i in range(len(own)):  # the Cholesky factor of the subject's block of Q
            for j in range(i + 1):
                value = solved[own[i], p + 1 + j]
                for k in range(p):
                    value -= solved[own[i], k] * solved[own[j], k]
                for k in range(j):
                    value -= root[i, k] * root[j, k]
                root[i, j] = value / root[j, j] if j < i else math.sqrt(value)
            z[i] = solved[own[i], p]
            for k in range(i):
                z[i] -= root[i, k] * z[k]
            z[i] /= root[i, i]
            if depth[edges[s] + i] > 0:
                hidden += 1
            else:
                result[s] += math.log(root[i, i]) - 0.5 * (z[i] ** 2 + math.log(2 * math.pi))
        if hidden:
            result[s] += _log_probability_below(root, z, depth[edges[s] : edges[s] + hidden])
    return result


def subject_log_likelihoods(terms: Terms, y: Array, shared: Shared, depth: Array) -> Array:
    """By subject, whose codes count from 0. A row with a `depth` above 0 is censored."""
    rows = np.lexsort((depth == 0, terms.subject))
    edges = np.r_[0, np.cumsum(np.bincount(terms.subject))]
    units = np.zeros((len(rows), np.diff(edges).max()))
    units[rows, np.arange(len(rows)) - edges[terms.subject[rows]]] = 1
    solved, *_ = condition(terms, np.hstack([residual_columns(terms, y, shared.joined), units]), 0)
    return _scores(edges, rows, solved, len(terms.basis_sd), depth[rows])
