"""What belongs to each subject: its smoothed curve, its random draws and the gradient."""

from typing import Any

import numpy as np

from ...arrays import Array
from ...compiled.jit import kernel
from . import kalman as kf
from .kalman import FIRST, LEVEL, SLOPE, Terms
from .marginal import gram, posterior_from_gram

_BATCH_CELLS = 4096  # twins are taken together, as many as fit in the fastest caches


@kernel
def residual_columns(terms: Terms, y: Array, posterior: Array) -> Array:
    """y - H c under a `Shared` matrix: a column for each direction of spread, then the mean."""
    weights = np.empty_like(posterior)
    for i in range(len(posterior)):
        for j in range(posterior.shape[1]):
            weights[i, j] = -terms.basis_sd[i] * posterior[i, j]
    columns = np.dot(np.ascontiguousarray(terms.basis), weights)
    for row in range(len(y)):
        columns[row, -1] += y[row]
    return columns


@kernel
def _whitened(
    terms: Terms, start: int, gains: Array, columns: Array, common: int, count: int
) -> Array:
    """Z, the first `common` columns, and then each other column of each of `count` twins."""
    q = terms.effects.shape[1]
    size = len(gains)
    own = columns.shape[1] - common
    x = np.empty((size + q, q + common + own * count))
    for k in range(size):
        for j in range(common):
            x[k, q + j] = columns[terms.order[start + k], j]
        for twin in range(count):
            row = terms.order[start + twin * size + k]
            for j in range(own):
                x[k, q + common + twin * own + j] = columns[row, common + j]
    kf.filter_gains(terms, start, gains)
    kf.whiten(terms, start, gains, x, np.empty((2, x.shape[1])))
    return x


@kernel
def condition(terms: Terms, columns: Array, common: int) -> tuple[Array, Array, Array, Array]:
    """Treat each column X as data on the subjects' own curves g = Z b + s x.

    Returns V⁻¹ X, the diagonal of V⁻¹, E(g | X) and Var(g | X), for the rows in `order`. The first
    `common` columns, if any, are the spread of `residual_columns`. They are not returned, but
    integrate c out: the diagonal is then that of Var(y)⁻¹, and the variance that of H c + g.
    """
    rows = len(columns)
    q = terms.effects.shape[1]
    own = columns.shape[1] - common
    solved, mean = np.empty((rows, own)), np.empty((rows, own))
    precision, variance = np.empty(rows), np.empty(rows)
    compared = len(terms.basis_sd) * (common > 0)
    start = FIRST
    table = kf.gains_table(terms)
    while start < len(terms.order):
        size = kf.subject_size(terms, start)
        most = _BATCH_CELLS // (size * own + 1) + 1
        count = kf.twins(terms, terms.basis, compared, start, size, most)
        gains = table[:size]
        x = _whitened(terms, start, gains, columns, common, count)
        inverse, _, state, curvature = kf.smooth(gains, x)
        for k in range(size):
            row, scale, curve = terms.order[start + k], gains[k, kf.SCALE], state[k, LEVEL]
            for j in range(len(curve)):
                curve[j] *= scale
            for e in range(q):
                effect = terms.effects[row, e]
                for j in range(len(curve)):
                    curve[j] -= effect * x[size + e, j]
            p11, p12 = gains[k, kf.P11], gains[k, kf.P12]
            known, _, _ = kf.propagate(p11, p12, 0.0, *kf.triangle(curvature, k, kf.N11))
            diagonal = curvature[k, kf.PRECISION]
            unknown = scale * scale * max(p11 - known, 0.0)
            for j in range(q + common):
                diagonal -= inverse[k, j] ** 2
                unknown += (curve[j] - (columns[row, j - q] if j >= q else 0.0)) ** 2
            for twin in range(count):
                row = terms.order[start + twin * size + k]
                first = q + common + twin * own
                precision[row], variance[row] = diagonal, unknown
                for j in range(own):
                    solved[row, j], mean[row, j] = inverse[k, first + j], curve[first + j]
        start += count * size
    return solved, precision, mean, variance


@kernel
def draw_own_curves(terms: Terms, normals: Array) -> tuple[Array, Array]:
    """A prior draw of Z b + s x at every row, from standard normals: one a row, then q a subject.

    Also returns which rows' normals were used: a repeated time needs none.
    """
    order, subject, profile, time, basis, sd, effects, scale, _, poles, initial = terms
    rows, q = effects.shape
    noise = np.zeros(rows)
    exact = Terms(order, subject, profile, time, basis, sd, effects, scale, noise, poles, initial)
    curves, used = np.empty(rows), np.empty(rows, np.bool_)
    start = FIRST
    table = kf.gains_table(terms)
    spent = rows
    while start < rows:
        size = kf.subject_size(terms, start)
        gains = table[:size]
        kf.filter_gains(exact, start, gains)
        for _ in range(kf.twins(exact, basis, FIRST, start, size, rows)):
            if spent + q > len(normals):
                raise ValueError("there are too few normals")
            level = slope = 0.0
            for k in range(size):
                row = order[start + k]
                if gains[k, kf.OPENS]:
                    level = slope = 0.0
                used[row] = gains[k, kf.WEIGHT] > 0
                innovation = normals[row] / gains[k, kf.WEIGHT] if used[row] else 0.0
                t11, t12, t22 = kf.triangle(gains, k, kf.T11)
                level = t11 * level + t12 * slope + gains[k, kf.K1] * innovation
                slope = t22 * slope + gains[k, kf.K2] * innovation
                curves[row] = scale[row] * level
                for e in range(q):
                    curves[row] += effects[row, e] * normals[spent + e]
            start, spent = start + size, spent + q
    return curves, used


@kernel
def _add_process(terms: Terms, gains: Array, smoothed: Any, d_poles: Any, d_initial: Any) -> None:
    """Add one subject's derivatives in the poles and the initial covariance.

    With r the adjoint, N its covariance, and x, P the smoothed state and filtered covariance
    before a step: ∂/∂Q = (r rᵀ - N) / 2 and ∂/∂T = r xᵀ - N T P, summed over columns.
    """
    _, adjoint, state, curvature = smoothed
    slopes = np.empty((2, 6))
    initial = terms.initial
    for k in range(len(gains)):
        t11, t12, t22 = kf.triangle(gains, k, kf.T11)
        n11, n12, n22 = kf.triangle(curvature, k, kf.N11)
        opens = gains[k, kf.OPENS]
        if opens:
            p11, p12, p22 = initial[0, 0], 0.5 * (initial[0, 1] + initial[1, 0]), initial[1, 1]
        else:
            seen1 = gains[k - 1, kf.SCALE] * gains[k - 1, kf.P11]
            seen2 = gains[k - 1, kf.SCALE] * gains[k - 1, kf.P12]
            p11 = gains[k - 1, kf.P11] - seen1 * gains[k - 1, kf.K1]
            p12 = gains[k - 1, kf.P12] - seen1 * gains[k - 1, kf.K2]
            p22 = gains[k - 1, kf.P22] - seen2 * gains[k - 1, kf.K2]
        c11, c12, c21, c22 = t11 * p11 + t12 * p12, t11 * p12 + t12 * p22, t22 * p12, t22 * p22
        m11, m12, m22 = -n11, -n12, -n22
        d11, d12, d22 = -n11 * c11 - n12 * c21, -n11 * c12 - n12 * c22, -n12 * c12 - n22 * c22
        for j in range(adjoint.shape[2]):
            r1, r2 = adjoint[k, LEVEL, j], adjoint[k, SLOPE, j]
            x1 = c11 * r1 + c21 * r2 if opens else state[k - 1, LEVEL, j]
            x2 = c12 * r1 + c22 * r2 if opens else state[k - 1, SLOPE, j]
            m11, m12, m22 = m11 + r1 * r1, m12 + r1 * r2, m22 + r2 * r2
            d11, d12, d22 = d11 + r1 * x1, d12 + r1 * x2, d22 + r2 * x2
        kf.transition_slopes(terms.poles[0], terms.poles[1], gains[k, kf.STEP], slopes)
        for entry, weight in enumerate((d11, d12, d22, 0.5 * m11, m12, 0.5 * m22)):
            d_poles[0] += weight * slopes[0, entry]
            d_poles[1] += weight * slopes[1, entry]
        if opens:
            m22, m12, m11 = kf.propagate(t22, t12, t11, m22, m12, m11)
            d_initial[0, 0] += 0.5 * m11
            d_initial[0, 1] += 0.5 * m12
            d_initial[1, 0] += 0.5 * m12
            d_initial[1, 1] += 0.5 * m22


@kernel
def gradient(y: Array, *parts: Array) -> tuple[Array, ...]:
    """Derivatives of the log-likelihood in y and in each term from `basis` on.

    By Fisher's identity they are those of the likelihood given c and b, averaged over the
    posterior of c and b. That average is a sum over the residual columns.
    """
    terms = Terms(*parts)
    kf.check_sizes(len(y), terms)
    rows, p = terms.basis.shape
    q = terms.effects.shape[1]
    matrix, _ = gram(terms, terms.basis, y)
    posterior = posterior_from_gram(matrix, terms.basis_sd)
    columns = residual_columns(terms, y, posterior)
    d_y, d_scale, d_noise = np.empty(rows), np.empty(rows), np.empty(rows)
    d_effects, d_poles, d_initial = np.zeros((rows, q)), np.zeros(2), np.zeros((2, 2))
    start = FIRST
    table = kf.gains_table(terms)
    while start < rows:
        size = kf.subject_size(terms, start)
        gains = table[:size]
        x = _whitened(terms, start, gains, columns, FIRST, FIRST + 1)
        smoothed = kf.smooth(gains, x)
        _add_process(terms, gains, smoothed, d_poles, d_initial)
        solved, _, state, curvature = smoothed
        for k in range(size):
            row = terms.order[start + k]
            d_y[row] = -solved[k, q + p]
            d_noise[row], d_scale[row] = -0.5 * curvature[k, kf.PRECISION], -curvature[k, kf.CROSS]
            for j in range(q + p + 1):
                d_noise[row] += 0.5 * solved[k, j] ** 2
                d_scale[row] += solved[k, j] * state[k, LEVEL, j]
                for e in range(q):
                    d_effects[row, e] -= solved[k, j] * x[size + e, j]
            for j in range(p + 1):
                columns[row, j] = solved[k, q + j]
        start += size
    d_basis = np.dot(columns, posterior.T)
    d_sd = np.zeros(p)
    for row in range(rows):
        for j in range(p):
            d_sd[j] += d_basis[row, j] * terms.basis[row, j]
            d_basis[row, j] *= terms.basis_sd[j]
    return d_y, d_basis, d_sd, d_effects, d_scale, d_noise, d_poles, d_initial
