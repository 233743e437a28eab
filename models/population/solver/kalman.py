"""The two-state Kalman filter and smoother for one subject's rows.

A shift is the first state of dx = A x dt + (0, 1)ᵀ dW, with A = [[a1, 1], [0, a2]] and W a unit
Wiener process. The gains depend on no data, so one set serves any number of columns.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array
from ...compiled.jit import kernel, kernel_part


class Terms(NamedTuple):
    """The covariance of y = H c + Z b + s x(t) + v, as arrays or as tensors.

    c ~ N(0, diag(basis_sd²)) is shared by all rows, b ~ N(0, I) by a subject's rows, and the
    two-state process x by a profile's rows.
    """

    order: Any  # the rows, listed by subject, then profile, then time
    subject: Any
    profile: Any
    time: Any  # t ≥ 0
    basis: Any  # H
    basis_sd: Any
    effects: Any  # Z
    scale: Any  # s
    noise: Any  # Var v; infinite for a row that is predicted, not measured
    poles: Any  # (a1, a2)
    initial: Any  # Var x(0)


# Columns of the gains table: the step that leads to a row, its transition T and process noise Q,
# the predicted covariance P, the gain K, 1 / SD of the innovation, and the shift's scale.
STEP, T11, T12, T22, Q11, Q12, Q22, P11, P12, P22, K1, K2, WEIGHT, SCALE, OPENS = range(15)
GAIN_COLUMNS = 15
N11, N12, N22, PRECISION, CROSS = range(5)  # columns of the smoother's curvature
LEVEL, SLOPE = range(2)  # the two states
FIRST: Any = np.int64(0)  # a plain 0 would make numba compile each callee twice


@kernel
def transition(a1: Any, a2: Any, step: float) -> tuple[Any, Any, Any, Any, Any, Any]:
    """T = exp(A h) and Q = ∫ exp(A s) B Bᵀ exp(Aᵀ s) ds over a step h: (T11, T12, T22, Q11, ...).

    A series on a fraction of the step is doubled up to the whole. Doubling adds positive terms
    only, so equal, nearly equal and zero poles and tiny steps lose no digits. Poles may be complex.
    """
    doublings = 0
    while max(abs(a1), abs(a2)) * step > 0.0625 and doublings < 200:
        step *= 0.5
        doublings += 1
    t11 = t12 = t22 = q11 = q12 = q22 = 0.0 * a1
    for k in range(12, 0, -1):
        h = step * (1.0 / k)
        t11, t12, t22 = 1.0 + h * a1 * t11, h * (a1 * t12 + t22), 1.0 + h * a2 * t22
        q11, q12, q22 = 2 * h * (a1 * q11 + q12), h * ((a1 + a2) * q12 + q22), h + 2 * h * a2 * q22
    for _ in range(doublings):
        c11, c12, c22 = propagate(t11, t12, t22, q11, q12, q22)
        q11, q12, q22 = q11 + c11, q12 + c12, q22 + c22
        t11, t12, t22 = t11 * t11, t12 * (t11 + t22), t22 * t22
    return t11, t12, t22, q11, q12, q22


@kernel_part
def propagate(t11: Any, t12: Any, t22: Any, p11: Any, p12: Any, p22: Any) -> tuple[Any, Any, Any]:
    """T P Tᵀ, for upper triangular T and symmetric P."""
    cross = t11 * p12 + t12 * p22
    return t11 * (t11 * p11 + t12 * p12) + t12 * cross, t22 * cross, t22 * t22 * p22


@kernel_part
def triangle(table: Array, k: int, first: int) -> tuple[float, float, float]:
    """The entries 11, 12 and 22 of a matrix in row k of a table, from the column `first` on."""
    return table[k, first], table[k, first + 1], table[k, first + 2]


@kernel_part
def transition_slopes(a1: float, a2: float, step: float, out: Array) -> None:
    """Fill out[pole] with the derivatives of `transition`, by a complex step, which is exact."""
    for pole in range(2):
        values = transition(a1 + 1e-30j * (1 - pole), a2 + 1e-30j * pole, step)
        for entry in range(6):
            out[pole, entry] = values[entry].imag * 1e30


@kernel_part
def check_sizes(rows: int, terms: Terms) -> None:
    """Kernels do not check bounds, so an Op's inputs are checked here."""
    fits = len(terms.poles) == 2 and terms.initial.shape == (2, 2)
    fits &= terms.basis.shape == (rows, len(terms.basis_sd)) and len(terms.effects) == rows
    fits &= len(terms.order) == len(terms.subject) == len(terms.profile) == len(terms.time) == rows
    fits &= len(terms.scale) == len(terms.noise) == rows
    for k in range(len(terms.order)):
        fits &= 0 <= terms.order[k] < rows
    if not fits:
        raise ValueError("the population terms do not all have one row for each value")


@kernel_part
def subject_size(terms: Terms, start: int) -> int:
    """The number of rows of the subject that begins at `start` in `order`."""
    order, subject = terms.order, terms.subject
    end = start + 1
    while end < len(order) and subject[order[end]] == subject[order[start]]:
        end += 1
    return end - start


@kernel
def gains_table(terms: Terms) -> Array:
    """Room for the gains of the subject with the most rows."""
    longest = start = FIRST
    while start < len(terms.order):
        size = subject_size(terms, start)
        longest = max(longest, size)
        start += size
    return np.full((longest, GAIN_COLUMNS), np.nan)


@kernel_part
def twins(terms: Terms, basis: Array, compared: int, start: int, size: int, most: int) -> int:
    """How many subjects in a row, from the one at `start`, have the same design and noise.

    The design includes the first `compared` columns of `basis`. The count stops at `most`.
    """
    order, subject, profile, effects = terms.order, terms.subject, terms.profile, terms.effects
    for count in range(1, most):
        other = start + count * size
        if other + size > len(order):
            return count
        label = subject[order[other]]
        differs = other + size < len(order) and subject[order[other + size]] == label
        last_a, last_b = np.uint64(order[start]), np.uint64(order[other])
        for k in range(size):
            a, b = np.uint64(order[start + k]), np.uint64(order[other + k])  # saves a sign test
            differs |= (terms.time[a] != terms.time[b]) | (terms.noise[a] != terms.noise[b])
            differs |= (terms.scale[a] != terms.scale[b]) | (subject[b] != label)
            differs |= (profile[a] == profile[last_a]) != (profile[b] == profile[last_b])
            if differs:
                return count
            for j in range(compared):
                if basis[a, j] != basis[b, j]:
                    return count
            for j in range(effects.shape[1]):
                if effects[a, j] != effects[b, j]:
                    return count
            last_a, last_b = a, b
    return most


@kernel_part
def filter_gains(terms: Terms, start: int, gains: Array) -> float:
    """Fill the gains of the subject at `start`, and return the log determinant of Var(s x + v).

    A transition left in `gains` by the previous subject is kept if its step is the same.
    """
    order, time, profile, initial = terms.order, terms.time, terms.profile, terms.initial
    log_det, product = 0.0, 1.0
    p11 = p12 = p22 = before = 0.0
    for k in range(len(gains)):
        row = order[start + k]
        opens = k == 0 or profile[row] != profile[order[start + k - 1]]
        if opens:
            p11, p12, p22 = initial[0, 0], 0.5 * (initial[0, 1] + initial[1, 0]), initial[1, 1]
            before = 0.0
        step = time[row] - before
        before = time[row]
        if step < 0:
            raise ValueError("times must be at least 0, and ordered within a profile")
        if step != gains[k, STEP]:
            gains[k, STEP] = step
            values = transition(terms.poles[0], terms.poles[1], step)
            for entry in range(6):
                gains[k, T11 + entry] = values[entry]
        p11, p12, p22 = propagate(gains[k, T11], gains[k, T12], gains[k, T22], p11, p12, p22)
        p11, p12, p22 = p11 + gains[k, Q11], p12 + gains[k, Q12], p22 + gains[k, Q22]
        scale, noise = terms.scale[row], terms.noise[row]
        variance = scale * scale * p11 + noise
        informative = variance != 0 and noise != np.inf
        precision = 1.0 / variance if informative else 0.0
        gains[k, P11], gains[k, P12], gains[k, P22] = p11, p12, p22
        gains[k, K1], gains[k, K2] = scale * p11 * precision, scale * p12 * precision
        gains[k, WEIGHT] = math.sqrt(precision)
        gains[k, SCALE] = scale
        gains[k, OPENS] = opens
        if informative:
            p22 = max(p22 - scale * p12 * gains[k, K2], 0.0)
            p11, p12 = p11 * (noise * precision), p12 * (noise * precision)
        if noise != np.inf:
            product *= variance
        if not 1e-100 < product < 1e100:  # one logarithm serves many rows
            log_det += math.log(product)
            product = 1.0
    return log_det + math.log(product)


@kernel_part
def whiten(terms: Terms, start: int, gains: Array, x: Array, work: Array) -> float:
    """Whiten a subject's columns X in place, so that xᵀx becomes Xᵀ V⁻¹ X, V = Var(Z b + s x + v).

    X fills `x` but for its first q columns and last q rows, which are set here to Z and to the
    prior of b. Orthogonalising against those columns integrates b out, and leaves -E(b | X) in
    the last rows. Returns what Z adds to the log determinant. `work` has two rows, as wide as x.
    """
    rows, width = x.shape
    samples = len(gains)
    effects = terms.effects.shape[1]
    for k in range(samples):
        for j in range(effects):
            x[k, j] = terms.effects[terms.order[start + k], j]
        if gains[k, OPENS]:
            for j in range(width):
                work[LEVEL, j] = work[SLOPE, j] = 0.0
        t11, t12, t22 = triangle(gains, k, T11)
        k1, k2, weight, scale = gains[k, K1], gains[k, K2], gains[k, WEIGHT], gains[k, SCALE]
        for j in range(width):
            level = t11 * work[LEVEL, j] + t12 * work[SLOPE, j]
            innovation = x[k, j] - scale * level
            work[LEVEL, j] = level + k1 * innovation
            work[SLOPE, j] = t22 * work[SLOPE, j] + k2 * innovation
            x[k, j] = weight * innovation
    for e in range(effects):
        for j in range(width):
            x[samples + e, j] = j == e
    determinant = 1.0
    for e in range(effects):
        for j in range(width):
            work[0, j] = 0.0
        for k in range(samples + e + 1):
            pivot = x[k, e]
            for j in range(width):
                work[0, j] += pivot * x[k, j]
        square = work[0, e]
        determinant *= square
        for j in range(e):
            work[0, j] = 0.0
        work[0, e] = square - math.sqrt(square)  # leaves the column itself with unit length
        for k in range(min(rows, samples + e + 1)):
            pivot = x[k, e] / square
            for j in range(width):
                x[k, j] -= pivot * work[0, j]
    return math.log(determinant)


@kernel
def smooth(gains: Array, x: Array) -> tuple[Array, Array, Array, Array]:
    """Smooth whitened columns (Durbin and Koopman's recursions, with U = Var(s x + v)).

    Returns, by row: U⁻¹ X; the adjoint r and the smoothed state, each (row, state, column); and
    the adjoint's covariance N, with PRECISION = diag U⁻¹ and CROSS = diag U⁻¹ Cov(y, x).
    """
    samples = len(gains)
    width = x.shape[1]
    solved, curvature = np.empty((samples, width)), np.empty((samples, 5))
    adjoint, state = np.zeros((samples, 2, width)), np.empty((samples, 2, width))
    n11 = n12 = n22 = 0.0
    for k in range(samples - 1, -1, -1):
        k1, k2, weight, scale = gains[k, K1], gains[k, K2], gains[k, WEIGHT], gains[k, SCALE]
        for j in range(width):
            solved[k, j] = weight * x[k, j] - k1 * adjoint[k, LEVEL, j] - k2 * adjoint[k, SLOPE, j]
            adjoint[k, LEVEL, j] += scale * solved[k, j]
        w1, w2 = n11 * k1 + n12 * k2, n12 * k1 + n22 * k2
        diagonal = weight * weight + k1 * w1 + k2 * w2
        n11, n12 = n11 + scale * (scale * diagonal - 2 * w1), n12 - scale * w2
        curvature[k, N11], curvature[k, N12], curvature[k, N22] = n11, n12, n22
        curvature[k, PRECISION] = diagonal
        curvature[k, CROSS] = gains[k, P11] * (scale * diagonal - w1) - gains[k, P12] * w2
        if gains[k, OPENS]:
            n11 = n12 = n22 = 0.0
            continue
        t11, t12, t22 = triangle(gains, k, T11)
        n22, n12, n11 = propagate(t22, t12, t11, n22, n12, n11)  # Tᵀ N T
        for j in range(width):
            adjoint[k - 1, LEVEL, j] = t11 * adjoint[k, LEVEL, j]
            adjoint[k - 1, SLOPE, j] = t12 * adjoint[k, LEVEL, j] + t22 * adjoint[k, SLOPE, j]
    for k in range(samples):
        first = P11 if gains[k, OPENS] else Q11
        c11, c12, c22 = triangle(gains, k, first)
        for j in range(width):
            state[k, LEVEL, j] = c11 * adjoint[k, LEVEL, j] + c12 * adjoint[k, SLOPE, j]
            state[k, SLOPE, j] = c12 * adjoint[k, LEVEL, j] + c22 * adjoint[k, SLOPE, j]
        if not gains[k, OPENS]:
            t11, t12, t22 = triangle(gains, k, T11)
            for j in range(width):
                state[k, LEVEL, j] += t11 * state[k - 1, LEVEL, j] + t12 * state[k - 1, SLOPE, j]
                state[k, SLOPE, j] += t22 * state[k - 1, SLOPE, j]
    return solved, adjoint, state, curvature
