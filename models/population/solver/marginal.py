"""The population's marginal likelihood, and the posterior of what its subjects share.

Given the shared coefficients c, subjects are independent with covariances V. Summing Hᵀ V⁻¹ H and
Hᵀ V⁻¹ y over them leaves one p × p Cholesky factorisation, so the cost is linear in the rows.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...compiled.jit import kernel, kernel_part
from . import kalman as kf
from .kalman import FIRST, Terms

_BATCH_ROWS = 128  # whitened rows gathered for one matrix product


@kernel_part
def _use_columns(terms: Terms, basis: Array, start: int, size: int, wanted: Array) -> None:
    """Mark the columns of `basis` that are not zero for the subject at `start`."""
    for j in range(len(wanted)):
        wanted[j] = False
    for k in range(size):
        for j in range(len(wanted)):
            wanted[j] |= basis[terms.order[start + k], j] != 0


@kernel
def _add_product(total: Array, x: Array, columns: Array) -> None:
    """Add xᵀx to `total`. The last columns of x belong at `columns`, and the others nowhere."""
    product = np.dot(x.T, x)
    skipped = x.shape[1] - len(columns)
    for i in range(len(columns)):
        for j in range(len(columns)):
            total[columns[i], columns[j]] += product[skipped + i, skipped + j]


@kernel
def gram(terms: Terms, basis: Array, y: Array) -> tuple[Array, float]:
    """Σ Xᵀ V⁻¹ X for X = (basis, y), and Σ log det V, over subjects.

    Twins share one factorisation: their mean meets the basis, and their deviations from it add
    to yᵀ V⁻¹ y alone. Columns that are zero for a subject, such as other groups', cost nothing.
    """
    order = terms.order
    q = terms.effects.shape[1]
    rows, p = basis.shape
    gains, total = kf.gains_table(terms), np.zeros((p + 1, p + 1))
    store, work = np.empty((_BATCH_ROWS + len(gains) + q) * (q + p + 1)), np.empty((2, q + p + 1))
    wanted, held = np.empty(p, np.bool_), np.empty(p, np.bool_)
    columns = np.empty(p + 1, np.int64)
    batch = store[:0].reshape((0, 0))
    log_det = 0.0
    start = used = active = FIRST
    while start < rows:
        size = kf.subject_size(terms, start)
        changed = start == 0
        if changed or active < p:
            _use_columns(terms, basis, start, size, wanted)
            for j in range(p):
                changed |= wanted[j] != held[j]
        if used and (changed or used >= _BATCH_ROWS):
            _add_product(total, batch[:used], columns[: active + 1])
            used = 0
        if changed:
            active = 0
            for j in range(p):
                held[j] = wanted[j]
                columns[active] = j
                active += wanted[j]
            columns[active] = p
            width = q + active + 1
            batch = store[: len(store) // width * width].reshape((-1, width))
        count = kf.twins(terms, basis, p, start, size, rows)
        last = q + active
        root = math.sqrt(count)
        own = gains[:size]
        x = batch[used : used + size + q]
        for k in range(size):
            row = order[start + k]
            for j in range(active):
                x[k, q + j] = root * basis[row, columns[j]]
            summed = 0.0
            for twin in range(count):
                summed += y[order[start + twin * size + k]]
            x[k, last] = summed / root
        log_det += count * kf.filter_gains(terms, start, own)
        if count > 1:
            spread = np.empty((size + q, q + count))
            for k in range(size):
                for twin in range(count):
                    spread[k, q + twin] = y[order[start + twin * size + k]] - x[k, last] / root
            kf.whiten(terms, start, own, spread, np.empty((2, q + count)))
            squares = 0.0
            for k in range(size + q):
                for twin in range(count):
                    squares += spread[k, q + twin] ** 2
            total[p, p] += squares
        log_det += count * kf.whiten(terms, start, own, x, work)
        start, used = start + count * size, used + size + q
    if used:
        _add_product(total, batch[:used], columns[: active + 1])
    return total, log_det


@kernel
def eliminate(matrix: Array, sd: Array) -> float:
    """Integrate out the first columns of a Gram matrix G, whose coefficients are N(0, diag(sd²)).

    In place, the lower triangle gets L, the Cholesky factor of I + S G S, in those columns, and
    the Schur complement in the others. Returns log det L Lᵀ, which is NaN if that fails.
    """
    size, p = len(matrix), len(sd)
    log_det = 0.0
    for i in range(size):
        first = 0  # a row's leading zeros stay zero, so blocks that come first are cheap
        while first < min(i, p) and matrix[i, first] == 0:
            first += 1
        for j in range(first, i + 1):
            value = matrix[i, j] * (sd[i] if i < p else 1.0) * (sd[j] if j < p else 1.0)
            for k in range(first, min(j, p)):
                value -= matrix[i, k] * matrix[j, k]
            if j >= p:
                matrix[i, j] = value
            elif i > j:
                matrix[i, j] = value / matrix[j, j]
            else:
                matrix[i, i] = math.sqrt(value + 1.0)
                log_det += math.log(value + 1.0)
    return log_det


@kernel
def log_likelihood(y: Array, *parts: Array) -> Array:
    """log N(y; 0, H S² Hᵀ + V), or -inf where that is not a density. `parts` are the `Terms`."""
    terms = Terms(*parts)
    kf.check_sizes(len(y), terms)
    matrix, log_det = gram(terms, terms.basis, y)
    log_det += eliminate(matrix, terms.basis_sd)
    squares = matrix[-1, -1]
    value = -0.5 * (len(y) * math.log(2 * math.pi) + log_det + squares)
    return np.asarray(value if math.isfinite(value) and squares > -1e-6 else -np.inf)


class Shared(NamedTuple):
    """The posterior of z = c / basis_sd, as the p × (p + 1) matrix (R, mean) with Var z = R Rᵀ."""

    joined: Array

    def draw(self, rng: np.random.Generator, *size: int) -> Array:
        """z, along a last axis."""
        normals = rng.standard_normal((*size, len(self.joined)))
        return normals @ self.joined[:, :-1].T + self.joined[:, -1]

    def curve(self, terms: Terms) -> tuple[Array, Array]:
        """The mean of H c, and a root of its covariance."""
        curve = (terms.basis * terms.basis_sd) @ self.joined
        return curve[:, -1], curve[:, :-1]


def shared_posterior(terms: Terms, y: Array) -> Shared:
    matrix, _ = gram(terms, terms.basis, y)
    return Shared(posterior_from_gram(matrix, terms.basis_sd))


@kernel
def posterior_from_gram(factor: Array, sd: Array) -> Array:
    """The matrix of `Shared`, from the Gram matrix of (H, y), which is overwritten."""
    p = len(sd)
    eliminate(factor, sd)
    result = np.zeros((p, p + 1))  # solves Lᵀ result = (I, L⁻¹ S Hᵀ V⁻¹ y)
    for i in range(p - 1, -1, -1):
        result[i, i] = 1.0
        result[i, p] = factor[p, i]
        for k in range(i + 1, p):
            for j in range(k, p + 1):
                result[i, j] -= factor[k, i] * result[k, j]
        for j in range(i, p + 1):
            result[i, j] /= factor[i, i]
    return result
