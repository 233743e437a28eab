"""The kernels of the Gibbs sweep: the curves' coefficients x, whitened by a Gaussian stand-in.

Given the kinetics, log concentrations are about f₀ + J x, and each sample is about a normal
measurement of that. This gives x a normal posterior with precision Uᵀ U, and x = x̂ + U⁻¹ ε. A move
holds ε still, so that x follows it, and is judged by the exact density. With one dose and nothing
wild or censored, the stand-in is exact, and the move has every curve integrated out.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...compiled.jit import kernel, kernel_part
from ...compiled.lanes import LANES, add_scaled, backward, dot, eliminate, forward
from ...compiled.simd import exp_in_place, log_in_place
from .axis import SHIFT_SITES
from .response import add_up, response

LEVEL = len(SHIFT_SITES)  # a subject's own columns are the shift, the level, then the occasions'
WILD_SAMPLES, WILD_SUBJECTS, WILD_LEVEL_SD = 0.004, 0.004, 4.0
FIRST_SAMPLE, FIRST_OWN, FIRST_OCCASION, WIDTH = range(4)  # rows of `Layout.subjects`
VALUE, SIDE, UNIT, WILD_SD = range(4)  # of `Layout.samples`
GROUP, OCCASION = range(2)  # of `Layout.sources`
WEIGHT, TARGET, BASE = range(3)  # of `Sites.samples`


class Layout(NamedTuple):
    """Samples and their parts, by subject. x has the subjects' own coefficients, then the shared.

    A part's log concentration is `offset` + `rows` · x[its subject's `columns`] + its response.
    """

    subjects: Array
    columns: Array
    samples: Array
    starts: Array
    source: Array
    table: Array
    offset: Array
    rows: Array
    sources: Array
    logged: bool


class Sites(NamedTuple):
    """The stand-in. A sample has the precision WEIGHT / noise², and measures TARGET.

    `linear` is each part's linear term at x₀, and BASE is J x₀. `levels` scales the prior precision
    of each subject's level, which is low if the subject is wild.
    """

    jacobian: Array
    samples: Array
    linear: Array
    levels: Array


class Factor(NamedTuple):
    """U, and the variances that it was made for. `constant` is the log of all that they fix."""

    own: Array
    shared: Array
    pivots: Array
    noise_sd: Array
    sds: Array
    shift_precision: Array
    constant: float


@kernel_part
def _invert(covariance: Array, work: Array, pivots: Array, inverse: Array) -> None:
    for a in range(len(pivots)):
        for b in range(len(pivots)):
            work[a, b] = covariance[a, b]
    eliminate(work, pivots, len(pivots))
    for a in range(len(pivots)):
        inverse[a, a] = 1.0
        forward(work, pivots, inverse[a], len(pivots))
        backward(work, pivots, inverse[a], len(pivots))


@partial(kernel, nogil=True)
def factorise(layout: Layout, sites: Sites, noise_sd: Array, sds: Array, shift: Array) -> Factor:
    """`sds` has the prior SD of each of x, and `shift` the covariance that replaces the shifts'."""
    subjects, columns = layout.subjects, layout.columns
    owned = subjects[FIRST_OWN, -1]
    size = len(sds) - owned
    width = layout.rows.shape[1]
    own = np.empty((owned, width))
    shared = np.zeros((size, (size + LANES) & -LANES))
    pivots = np.empty(len(sds))
    shift_pivots = np.empty(LEVEL)
    precision = np.zeros((LEVEL, LANES))
    _invert(shift, np.zeros((LEVEL, LANES)), shift_pivots, precision)
    logs = np.empty(len(sds))
    matrix = np.empty((width, width))
    for i in range(len(columns)):
        first, used = subjects[FIRST_OWN, i], subjects[WIDTH, i]
        count = subjects[FIRST_OWN, i + 1] - first
        matrix.fill(0.0)
        for a in range(LEVEL):
            add_scaled(matrix[a], 1.0, precision[a], 0, LEVEL)
        for a in range(LEVEL, count):
            matrix[a, a] = (sites.levels[i] if a == LEVEL else 1.0) / sds[first + a] ** 2
        for j in range(subjects[FIRST_SAMPLE, i], subjects[FIRST_SAMPLE, i + 1]):
            row = sites.jacobian[j]
            weight = sites.samples[WEIGHT, j] / noise_sd[j] ** 2
            for a in range(used):
                add_scaled(matrix[a], weight * row[a], row, a, used)
        eliminate(matrix, pivots[first : first + count], used)
        for a in range(count):
            for b in range(width):
                own[first + a, b] = matrix[a, b]
            # The level's prior is a mixture, which `evaluate` normalises.
            prior = shift_pivots[a] if a < LEVEL else 1.0 if a == LEVEL else 1 / sds[first + a]
            logs[first + a] = pivots[first + a] * prior
        for a in range(count, used):
            total = shared[columns[i, a] - owned]
            for b in range(a, used):
                total[np.uint64(columns[i, b] - owned)] += matrix[a, b]
    for a in range(size):
        shared[a, a] += 1 / sds[owned + a] ** 2
    eliminate(shared, pivots[owned:], size)
    for a in range(owned, len(sds)):
        logs[a] = pivots[a] / sds[a]
    log_in_place(logs)
    return Factor(own, shared, pivots, noise_sd, sds, precision, logs.sum())


@kernel
def own_variances(layout: Layout, sites: Sites, factor: Factor) -> Array:
    """The stand-in's variance of each sample's curve, given the shared coefficients."""
    subjects = layout.subjects
    result = np.zeros(len(sites.jacobian))
    for i in range(len(layout.columns)):
        first, last = subjects[FIRST_OWN, i], subjects[FIRST_OWN, i + 1]
        for j in range(subjects[FIRST_SAMPLE, i], subjects[FIRST_SAMPLE, i + 1]):
            row = sites.jacobian[j].copy()
            forward(factor.own[first:last], factor.pivots[first:last], row, last - first)
            for a in range(last - first):
                result[j] += row[a] ** 2
    return result


@kernel_part
def sample_densities(samples: Array, logged: bool, curve: Array, sd: Array, work: Array) -> None:
    """The rows of `work` get each sample's log density, and its density if it is not wild."""
    total, tame = work[0], work[1]
    for j in range(len(curve)):
        total[j] = curve[j]
    if not logged:
        exp_in_place(total)
    for j in range(len(curve)):
        miss = (samples[VALUE, j] - total[j]) / samples[UNIT, j]
        work[2, j] = miss
        tame[j] = max(-0.5 * (miss / sd[j]) ** 2, -600.0)
        total[j] = max(-0.5 * (miss / samples[WILD_SD, j]) ** 2, -600.0)
    exp_in_place(tame)
    exp_in_place(total)
    for j in range(len(curve)):
        if samples[SIDE, j] == 0:
            tame[j] /= math.sqrt(2 * math.pi) * sd[j] * samples[UNIT, j]
            total[j] /= math.sqrt(2 * math.pi) * samples[WILD_SD, j] * samples[UNIT, j]
        else:
            inside = samples[SIDE, j] * work[2, j] / math.sqrt(2.0)
            tame[j] = 0.5 * math.erfc(min(inside / sd[j], 25.0))
            total[j] = 0.5 * math.erfc(min(inside / samples[WILD_SD, j], 25.0))
        tame[j] *= 1 - WILD_SAMPLES
        total[j] = tame[j] + WILD_SAMPLES * total[j]
    log_in_place(total)


@kernel
def densities(samples: Array, logged: bool, curve: Array, sd: Array) -> Array:
    """`sample_densities`, with a third row of misses."""
    work = np.empty((3, len(curve)))
    sample_densities(samples, logged, curve, sd, work)
    return work


class State(NamedTuple):
    """`density` is by subject, and then for the shared coefficients. `curve` is by sample.

    `slopes` are the stand-in's, by source and kinetic, with x integrated out.
    """

    density: Array
    x: Array
    white: Array
    curve: Array
    slopes: Array


@partial(kernel, nogil=True)
def evaluate(
    layout: Layout, sites: Sites, factor: Factor, kinetics: Array, white: Array, shared: Array, given: bool
) -> State:
    """The state at ε = `white`. If `shared` has values, they are held, and their ε is found anew.

    If they are also `given`, the slopes do not integrate them out, and ε is left as it is.
    """
    subjects, columns, starts = layout.subjects, layout.columns, layout.starts
    owned, count = subjects[FIRST_OWN, -1], len(starts) - 1
    size = len(white) - owned
    sums = len(layout.source) > count
    parts = response(layout.source, layout.table, kinetics)
    work = np.empty((6, count))
    miss, precision, curve = work[3], work[4], work[5]
    shares = np.empty(len(layout.source))
    for t in range(len(shares)):
        parts[0, t] += layout.offset[t]
        shares[t] = parts[0, t] + sites.linear[t] if sums else 1.0
    if sums:
        add_up(starts, shares, miss, work[0])
    for j in range(count):
        start = miss[j] - sites.samples[BASE, j] if sums else parts[0, j]
        miss[j] = sites.samples[TARGET, j] - start
        precision[j] = sites.samples[WEIGHT, j] / factor.noise_sd[j] ** 2

    solved = np.zeros(columns.shape)
    both = np.zeros((2, factor.shared.shape[1]))
    mean, drawn = both[0], both[1]
    for i in range(len(columns)):
        first, last, used = subjects[FIRST_OWN, i], subjects[FIRST_OWN, i + 1], subjects[WIDTH, i]
        for j in range(subjects[FIRST_SAMPLE, i], subjects[FIRST_SAMPLE, i + 1]):
            add_scaled(solved[i], precision[j] * miss[j], sites.jacobian[j], 0, used)
        forward(factor.own[first:last], factor.pivots[first:last], solved[i], used)
        for a in range(last - first, used):
            mean[columns[i, a] - owned] += solved[i, a]
    white = white.copy()
    pivots = factor.pivots[owned:]
    for a in range(len(shared)):
        drawn[a] = shared[a]
    if given:
        mean = drawn
    else:
        forward(factor.shared, pivots, mean, size)
        for a in range(size):
            if len(shared):
                white[owned + a] = drawn[a] / pivots[a] + dot(factor.shared[a], drawn, a, size) - mean[a]
            else:
                drawn[a] = mean[a] + white[owned + a]
        if not len(shared):
            backward(factor.shared, pivots, drawn, size)
        backward(factor.shared, pivots, mean, size)

    x = np.empty(len(white))
    density = np.zeros(len(columns) + 1)
    slopes = np.zeros(kinetics.shape)
    levels = np.empty((2, len(columns)))
    own = np.zeros(columns.shape[1])
    for a in range(size):
        x[owned + a] = drawn[a]
        density[-1] -= 0.5 * (drawn[a] / factor.sds[owned + a]) ** 2
    for i in range(len(columns)):
        first, last, used = subjects[FIRST_OWN, i], subjects[FIRST_OWN, i + 1], subjects[WIDTH, i]
        centre = solved[i]
        for a in range(last - first):
            own[a] = centre[a] + white[first + a]
        for a in range(last - first, used):
            centre[a], own[a] = mean[columns[i, a] - owned], drawn[columns[i, a] - owned]
        backward(factor.own[first:last], factor.pivots[first:last], centre, used)
        backward(factor.own[first:last], factor.pivots[first:last], own, used)
        for a in range(last - first):
            x[first + a] = own[a]
            if a < LEVEL:
                density[i] -= 0.5 * own[a] * dot(factor.shift_precision[a], own, 0, LEVEL)
            elif a > LEVEL:
                density[i] -= 0.5 * (own[a] / factor.sds[first + a]) ** 2
        levels[0, i] = max(-0.5 * (own[LEVEL] / factor.sds[LEVEL]) ** 2, -600.0)
        levels[1, i] = -0.5 * (own[LEVEL] / WILD_LEVEL_SD) ** 2
        for j in range(subjects[FIRST_SAMPLE, i], subjects[FIRST_SAMPLE, i + 1]):
            pull = precision[j] * (miss[j] - dot(sites.jacobian[j], centre, 0, used))
            for t in range(starts[j], starts[j + 1]):
                parts[0, t] += dot(layout.rows[t], own, 0, used)
                for k in range(4):
                    slopes[layout.source[t], k] += pull * shares[t] * parts[1 + k, t]
    if sums:
        add_up(starts, parts[0], curve, work[0])
    else:
        curve = parts[0]
    sample_densities(layout.samples, layout.logged, curve, factor.noise_sd, work)
    exp_in_place(levels[0])
    exp_in_place(levels[1])
    for i in range(len(columns)):
        tame = (1 - WILD_SUBJECTS) / factor.sds[LEVEL] * levels[0, i]
        levels[0, i] = tame + WILD_SUBJECTS / WILD_LEVEL_SD * levels[1, i]
    log_in_place(levels[0])
    for i in range(len(columns)):
        density[i] += levels[0, i]
        for j in range(subjects[FIRST_SAMPLE, i], subjects[FIRST_SAMPLE, i + 1]):
            density[i] += work[0, j]
    return State(density, x, white, curve, slopes)
