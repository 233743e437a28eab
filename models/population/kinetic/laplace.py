"""The kernels of the Gibbs sweep: the curves' coefficients x, whitened by a Gaussian stand-in.

Given the kinetics, log concentrations are about f₀ + J x, and each sample is about a normal
measurement of that. This gives x a normal posterior with precision Uᵀ U, and x = x̂ + U⁻¹ ε. A move
holds ε still, so that x follows it, and is judged by the exact density. With one dose and nothing
wild or censored, the stand-in is exact, and the move has every curve integrated out.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...compiled.jit import kernel, kernel_part
from ...compiled.lanes import LANES, add_scaled, backward, dot, eliminate, forward
from ...compiled.simd import exp, exp_in_place, log_in_place
from .axis import SHIFT_SITES
from .response import add_up, response

LEVEL = len(SHIFT_SITES)  # a subject's own columns are the shift, the level, then the occasions'
WILD_SAMPLES, WILD_SUBJECTS, WILD_LEVEL_SD = 0.001, 0.001, 4.0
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


@kernel
def factorise(layout: Layout, sites: Sites, noise_sd: Array, sds: Array, shift: Array) -> Factor:
    """`sds` has the prior SD of each of x, and `shift` the covariance that replaces the shifts'."""
    subjects = layout.subjects
    owned = subjects[FIRST_OWN, -1]
    size = len(sds) - owned
    width = layout.rows.shape[1]
    own = np.zeros((owned, width))
    shared = np.zeros((size, (size + LANES) & -LANES))
    pivots = np.empty(len(sds))
    shift_pivots = np.empty(LEVEL)
    precision = np.zeros((LEVEL, LANES))
    _invert(shift, np.zeros((LEVEL, LANES)), shift_pivots, precision)
    factor = Factor(own, shared, pivots, noise_sd, sds, precision, 0.0)
    _factorise(layout, sites, factor, np.empty((width, width)))
    logs = pivots / sds
    for first in subjects[FIRST_OWN, :-1]:
        for a in range(LEVEL + 1):  # the level's prior is a mixture, which `evaluate` normalises
            logs[first + a] = pivots[first + a] * (shift_pivots[a] if a < LEVEL else 1.0)
    log_in_place(logs)
    return Factor(own, shared, pivots, noise_sd, sds, precision, logs.sum())


@kernel_part
def _factorise(layout: Layout, sites: Sites, factor: Factor, matrix: Array) -> None:
    subjects, columns = layout.subjects, layout.columns
    owned = subjects[FIRST_OWN, -1]
    for i in range(len(columns)):
        first, used = subjects[FIRST_OWN, i], subjects[WIDTH, i]
        count = subjects[FIRST_OWN, i + 1] - first
        matrix.fill(0.0)
        for a in range(LEVEL):
            add_scaled(matrix[a], 1.0, factor.shift_precision[a], 0, LEVEL)
        for a in range(LEVEL, count):
            matrix[a, a] = (sites.levels[i] if a == LEVEL else 1.0) / factor.sds[first + a] ** 2
        for j in range(subjects[FIRST_SAMPLE, i], subjects[FIRST_SAMPLE, i + 1]):
            row = sites.jacobian[j]
            weight = sites.samples[WEIGHT, j] / factor.noise_sd[j] ** 2
            for a in range(used):
                add_scaled(matrix[a], weight * row[a], row, a, used)
        eliminate(matrix, factor.pivots[first : first + count], used)
        for a in range(count):
            add_scaled(factor.own[first + a], 1.0, matrix[a], a, used)
        for a in range(count, used):
            total = factor.shared[np.uint64(columns[i, a] - owned)]
            for b in range(np.uint64(a), np.uint64(used)):
                total[np.uint64(columns[i, b] - owned)] += matrix[a, b]
    for a in range(len(factor.shared)):
        factor.shared[a, a] += 1 / factor.sds[owned + a] ** 2
    eliminate(factor.shared, factor.pivots[owned:], len(factor.shared))


@kernel_part
def _normal_densities(miss: Array, sd: Array, unit: Array, share: float, result: Array) -> None:
    for j in range(len(miss)):
        inverse = 1 / sd[j]
        height = share / math.sqrt(2 * math.pi) * inverse / unit[j]
        result[j] = height * exp(max(-0.5 * (miss[j] * inverse) ** 2, -600.0))


@kernel_part
def sample_densities(samples: Array, logged: bool, curve: Array, sd: Array, work: Array) -> None:
    """The rows of `work` get each sample's log density, and its density if it is not wild."""
    total, tame, miss = work[0], work[1], work[2]
    value, side, unit, wild_sd = samples[VALUE], samples[SIDE], samples[UNIT], samples[WILD_SD]
    for j in range(len(curve)):
        miss[j] = curve[j]
    if not logged:
        exp_in_place(miss)
    for j in range(len(curve)):
        miss[j] = (value[j] - miss[j]) / unit[j]
    _normal_densities(miss, sd, unit, 1 - WILD_SAMPLES, tame)
    _normal_densities(miss, wild_sd, unit, WILD_SAMPLES, total)
    for j in range(len(curve)):
        if side[j] != 0:
            inside = side[j] * miss[j] / math.sqrt(2.0)
            tame[j] = (1 - WILD_SAMPLES) / 2 * math.erfc(min(inside / sd[j], 25.0))
            total[j] = WILD_SAMPLES / 2 * math.erfc(min(inside / wild_sd[j], 25.0))
    for j in range(len(curve)):
        total[j] += tame[j]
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


@kernel
def evaluate(
    layout: Layout,
    sites: Sites,
    factor: Factor,
    kinetics: Array,
    white: Array,
    shared: Array,
    given: bool,
    sloped: bool,
) -> State:
    """The state at ε = `white`. If `shared` has values, they are held, and their ε is found anew.

    If they are also `given`, the slopes do not integrate them out, and ε is left as it is.
    Unless it is `sloped`, the slopes are left out.
    """
    count, subjects = len(layout.starts) - 1, len(layout.columns)
    parts = response(layout.source, layout.table, kinetics)
    shares, work = np.empty(len(layout.source)), np.empty((5, count))
    solved, owns = np.zeros(layout.columns.shape), np.zeros(layout.columns.shape)
    both = np.zeros((2, factor.shared.shape[1]))
    slopes = np.zeros((len(kinetics) * sloped, 4))
    state = State(
        np.zeros(subjects + 1), np.empty(len(white)), white.copy(), np.empty(count), slopes
    )
    _toward_shared(layout, sites, factor, parts, shares, work, solved, both[0])
    _place_shared(factor, state, shared, given, both[0], both[1])
    _place_own(layout, sites, factor, parts, shares, work, solved, owns, both, state)
    _add_densities(layout, factor, parts[0], work, np.empty((2, subjects)), state)
    return state


@kernel_part
def _toward_shared(
    layout: Layout,
    sites: Sites,
    factor: Factor,
    parts: Array,
    shares: Array,
    work: Array,
    solved: Array,
    total: Array,
) -> None:
    """Solve Uᵀ z = Jᵀ W (TARGET - f₀) for the subjects' own, and leave the rest in `total`."""
    subjects, columns = layout.subjects, layout.columns
    miss, precision = work[3], work[4]
    sums = len(shares) > len(miss)
    for t in range(len(shares)):
        parts[0, t] += layout.offset[t]
        shares[t] = parts[0, t] + sites.linear[t] if sums else 1.0
    if sums:
        add_up(layout.starts, shares, miss, work[0])
    for j in range(len(miss)):
        start = miss[j] - sites.samples[BASE, j] if sums else parts[0, j]
        miss[j] = sites.samples[TARGET, j] - start
    for j in range(len(miss)):
        precision[j] = sites.samples[WEIGHT, j] / factor.noise_sd[j] ** 2
    for i in range(len(columns)):
        used = subjects[WIDTH, i]
        for j in range(subjects[FIRST_SAMPLE, i], subjects[FIRST_SAMPLE, i + 1]):
            add_scaled(solved[i], precision[j] * miss[j], sites.jacobian[j], 0, used)
    # A step for each subject in turn, so that none waits for its own last step.
    for a in range(_most_own(subjects)):
        for i in range(len(columns)):
            at = subjects[FIRST_OWN, i] + a
            if at < subjects[FIRST_OWN, i + 1]:
                z = solved[i, a] * factor.pivots[at]
                add_scaled(solved[i], -z, factor.own[at], a, subjects[WIDTH, i])
                solved[i, a] = z
    for i in range(len(columns)):
        for a in range(subjects[FIRST_OWN, i + 1] - subjects[FIRST_OWN, i], subjects[WIDTH, i]):
            total[np.uint64(columns[i, a] - subjects[FIRST_OWN, -1])] += solved[i, a]


@kernel_part
def _most_own(subjects: Array) -> int:
    most = 0
    for i in range(subjects.shape[1] - 1):
        most = max(most, subjects[FIRST_OWN, i + 1] - subjects[FIRST_OWN, i])
    return most


@kernel_part
def _place_shared(
    factor: Factor, state: State, held: Array, given: bool, mean: Array, drawn: Array
) -> None:
    size = len(factor.shared)
    owned = len(state.x) - size
    pivots, white = factor.pivots[owned:], state.white[owned:]
    for a in range(len(held)):
        drawn[a] = held[a]
        mean[a] = held[a] if given else mean[a]
    if not given:
        forward(factor.shared, pivots, mean, size)
        for a in range(size):
            if len(held):
                white[a] = drawn[a] / pivots[a] + dot(factor.shared[a], drawn, a, size) - mean[a]
            else:
                drawn[a] = mean[a] + white[a]
        backward(factor.shared, pivots[: size - len(held)], drawn, size)
        backward(factor.shared, pivots, mean, size)
    for a in range(size):
        state.x[owned + a] = drawn[a]
        state.density[-1] -= 0.5 * (drawn[a] / factor.sds[owned + a]) ** 2


@kernel_part
def _place_own(
    layout: Layout,
    sites: Sites,
    factor: Factor,
    parts: Array,
    shares: Array,
    work: Array,
    centres: Array,
    owns: Array,
    shared: Array,
    state: State,
) -> None:
    """`centres` go from z to x̂, and `owns` become x. The parts gain their linear terms."""
    subjects, columns = layout.subjects, layout.columns
    for i in range(len(columns)):
        first, last = subjects[FIRST_OWN, i], subjects[FIRST_OWN, i + 1]
        for a in range(last - first):
            owns[i, a] = centres[i, a] + state.white[first + a]
        for a in range(last - first, subjects[WIDTH, i]):
            column = np.uint64(columns[i, a] - subjects[FIRST_OWN, -1])
            centres[i, a], owns[i, a] = shared[0, column], shared[1, column]
    for a in range(_most_own(subjects) - 1, -1, -1):
        for i in range(len(columns)):
            at = subjects[FIRST_OWN, i] + a
            if at < subjects[FIRST_OWN, i + 1]:
                row, used = factor.own[at], subjects[WIDTH, i]
                if len(state.slopes):
                    centres[i, a] -= dot(row, centres[i], a, used)
                    centres[i, a] *= factor.pivots[at]
                owns[i, a] = (owns[i, a] - dot(row, owns[i], a, used)) * factor.pivots[at]
                state.x[at] = owns[i, a]
    for i in range(len(columns)):
        first, own, used = subjects[FIRST_OWN, i], owns[i], subjects[WIDTH, i]
        square = 0.0
        for a in range(LEVEL):
            square += own[a] * dot(factor.shift_precision[a], own, 0, LEVEL)
        for a in range(LEVEL + 1, subjects[FIRST_OWN, i + 1] - first):
            square += (own[a] / factor.sds[first + a]) ** 2
        state.density[i] = -0.5 * square
        for j in range(
            np.uint64(subjects[FIRST_SAMPLE, i]), np.uint64(subjects[FIRST_SAMPLE, i + 1])
        ):
            stop = layout.starts[j + np.uint64(1)]
            own_parts = range(np.uint64(layout.starts[j]), np.uint64(stop))
            for t in own_parts:
                parts[0, t] += dot(layout.rows[t], own, 0, used)
            if not len(state.slopes):
                continue
            pull = work[4, j] * (work[3, j] - dot(sites.jacobian[j], centres[i], 0, used))
            for t in own_parts:
                slopes = state.slopes[np.uint64(layout.source[t])]
                for k in range(4):
                    slopes[k] += pull * shares[t] * parts[1 + k, t]


@kernel_part
def _add_densities(
    layout: Layout, factor: Factor, logs: Array, work: Array, levels: Array, state: State
) -> None:
    """Of the samples, and of the subjects' levels."""
    subjects, sd = layout.subjects, factor.sds[LEVEL]
    if len(logs) > len(state.curve):
        add_up(layout.starts, logs, state.curve, work[0])
    else:
        for j in range(len(logs)):
            state.curve[j] = logs[j]
    sample_densities(layout.samples, layout.logged, state.curve, factor.noise_sd, work)
    for i in range(len(layout.columns)):
        level = state.x[subjects[FIRST_OWN, i] + LEVEL]
        levels[0, i] = max(-0.5 * (level / sd) ** 2, -600.0)
        levels[1, i] = -0.5 * (level / WILD_LEVEL_SD) ** 2
    exp_in_place(levels[0])
    exp_in_place(levels[1])
    for i in range(len(layout.columns)):
        tame = (1 - WILD_SUBJECTS) / sd * levels[0, i]
        levels[0, i] = tame + WILD_SUBJECTS / WILD_LEVEL_SD * levels[1, i]
    log_in_place(levels[0])
    for i in range(len(layout.columns)):
        total = levels[0, i]
        for j in range(
            np.uint64(subjects[FIRST_SAMPLE, i]), np.uint64(subjects[FIRST_SAMPLE, i + 1])
        ):
            total += work[0, j]
        state.density[i] += total
