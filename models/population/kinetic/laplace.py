"""The kernels of the Gibbs sweep: each subject's effects v, whitened by a Gaussian stand-in.

Log concentrations are about linear in v, with slopes J, and each sample is about a normal
measurement of that. This gives v a normal posterior with precision Uᵀ U, and v = v̂ + U⁻¹ ε. A move
holds ε still, so that v follows it, and is judged by the exact density. The kinetics are placed
first. The curve's coefficients are then placed given them, which integrates those out exactly if
there is one dose and nothing is censored.
"""

import math
from typing import Any

import numpy as np

from ...arrays import Array
from ...compiled.jit import kernel_part
from ...compiled.lanes import LANES, lanes, sqrt, where
from ...compiled.simd import exp, exp_in_place, log_in_place
from ..solver.kalman import transition
from .axis import SHIFT_SITES
from .blocks import (
    ABSORPTION,
    FIRST_OWN,
    FIRST_ROW,
    FIRST_SAMPLE,
    FIRST_SLOT,
    LEVEL,
    LINEAR,
    TARGET,
    WEIGHT,
    WIDTH,
    Bend,
    Factor,
    Layout,
    Offsets,
    Sites,
    State,
    Work,
)  # fmt: skip
from .mixtures import (
    POSITION,
    WILD_LEVEL_ODDS,
    WILD_LEVEL_SD,
    WILD_SAMPLE_ODDS,
    WILD_SD,
    score_samples,
)  # fmt: skip
from .parameters import DECAY, NOISE, SHIFT, SLOPE
from .response import LOG_TIME, LOGS, RATE, SHAPE, TIME, log_response
from .spreads import NOISE_FLOOR, shift_correlation, shift_sd


@kernel_part
def offset_kinetics(
    layout: Layout, sites: Sites, shared: Array, work: Work, result: Offsets
) -> None:
    """And the stand-in's misses."""
    blocks, own = layout.blocks, lanes(work.effects)
    for b in range(len(layout.columns)):
        width = blocks[WIDTH, b]
        _gather(shared, layout.columns[b], LANES * width, work.effects)
        first, last = blocks[FIRST_SAMPLE, b], blocks[FIRST_SAMPLE, b + 1]
        _multiply(sites.shared, own, width, first, last, result.misses)
        first, last = 3 * blocks[FIRST_SLOT, b], 3 * blocks[FIRST_SLOT, b + 1]
        _multiply(layout.kinetic_rows, own, width, first, last, result.kinetics)


@kernel_part
def offset_parts(layout: Layout, shared: Array, work: Work, result: Offsets) -> None:
    blocks, own = layout.blocks, lanes(work.effects)
    for b in range(len(layout.columns)):
        _gather(shared, layout.columns[b], LANES * blocks[WIDTH, b], work.effects)
        first, last = blocks[FIRST_SAMPLE, b], blocks[FIRST_SAMPLE, b + 1]
        first, last = layout.starts[first], layout.starts[last]
        _multiply(layout.shared_rows, own, blocks[WIDTH, b], first, last, result.parts)


@kernel_part
def _gather(source: Array, places: Array, count: int, result: Array) -> None:
    for c in range(count):
        result[c] = source[np.uint64(places[c])]


@kernel_part
def _multiply(rows: Array, x: Any, width: int, first: Any, last: Any, result: Array) -> None:
    matrix, product = lanes(rows)[first:last], lanes(result)[first:last]
    for j in range(len(product)):
        total = matrix[j, 0] * x[0]
        for c in range(1, width):
            total += matrix[j, c] * x[c]
        product[j] = total


@kernel_part
def _invert_shift(layout: Layout, h: Array, precision: Array) -> float:
    """By Gauss and Jordan's elimination. Returns the log of the shift's normaliser."""
    first = second = -math.exp(h[DECAY])
    if len(layout.poles):
        first, second = layout.poles[0], layout.poles[1]
    for gap in range(LEVEL):
        correlation = shift_correlation(first, transition(first, second, SHIFT_SITES[gap]))
        for a in range(LEVEL - gap):
            precision[a, a + gap] = precision[a + gap, a] = correlation
    for a in range(LEVEL):
        sd = shift_sd(math.exp(h[SHIFT]), h[SHIFT + 1], layout.shift_positions[a])
        for b in range(LEVEL):
            precision[a, b] *= sd
            precision[b, a] *= sd
    determinant = 1.0
    for a in range(LEVEL):
        pivot, precision[a, a] = precision[a, a], 1.0
        determinant *= pivot
        for c in range(LEVEL):
            precision[a, c] /= pivot
        for b in range(LEVEL):
            if b != a:
                times, precision[b, a] = precision[b, a], 0.0
                for c in range(LEVEL):
                    precision[b, c] -= times * precision[a, c]
    return -0.5 * math.log(determinant)


@kernel_part
def tame_inverse_sds(layout: Layout, h: Array, result: Array) -> None:
    sd, trend, position = math.exp(h[NOISE]), h[NOISE + 1], layout.samples[POSITION]
    for j in range(len(result)):
        result[j] = 1 / (sd * exp(trend * position[j]) + NOISE_FLOOR)


@kernel_part
def factorise(layout: Layout, sites: Sites, state: State, work: Work, factor: Factor) -> None:
    blocks, h, wild = layout.blocks, state.h, lanes(state.wild)
    inverse_sd, precision = lanes(factor.inverse_sd), lanes(factor.precision)
    prior, pivots, weight = lanes(factor.prior), lanes(work.effects), lanes(sites.samples[WEIGHT])
    normaliser = _invert_shift(layout, h, factor.shift)
    tame_inverse_sds(layout, h, factor.inverse_sd)
    for j in range(len(precision)):
        inverse_sd[j] = where(wild[j], 1 / layout.samples[WILD_SD, 0], inverse_sd[j])
        precision[j] = weight[j] * inverse_sd[j] * inverse_sd[j]
    for b in range(len(layout.columns)):
        first, last = blocks[FIRST_OWN, b], blocks[FIRST_OWN, b + 1]
        rows = slice(blocks[FIRST_SAMPLE, b], blocks[FIRST_SAMPLE, b + 1])
        root, own = lanes(factor.root)[first:last], prior[first:last]
        for a in range(LEVEL, len(own)):
            own[a] = math.exp(-2 * h[layout.kinds[first + a]])
        own[LEVEL] = where(wild[len(precision) + b], WILD_LEVEL_SD**-2, own[LEVEL])
        _start_with_prior(root, own, factor.shift, h[SLOPE])
        _eliminate(root, lanes(sites.own)[rows], precision[rows], lanes(work.samples[0]))
        for a in range(len(own)):
            pivots[first + a] = root[a, a] * sqrt(own[a]) if a >= LEVEL else root[a, a]
    log_in_place(work.effects[: len(factor.prior)])
    for b in range(len(layout.columns)):
        total = normaliser + WILD_LEVEL_ODDS * wild[len(precision) + b]
        for a in range(blocks[FIRST_OWN, b], blocks[FIRST_OWN, b + 1]):
            total += pivots[a]
        for j in range(blocks[FIRST_SAMPLE, b], blocks[FIRST_SAMPLE, b + 1]):
            total += WILD_SAMPLE_ODDS * wild[j]
        lanes(factor.constant)[b] = total


@kernel_part
def _start_with_prior(matrix: Any, prior: Any, shift: Array, slope: float) -> None:
    """The level includes `slope` times the rate's effect, and has its `prior` about that."""
    rate = len(prior) - 1
    for a in range(len(prior)):
        for c in range(a, len(prior)):
            matrix[a, c] = shift[a, c] if c < LEVEL else 0.0
    for a in range(LEVEL, len(prior)):
        matrix[a, a] = prior[a]
    matrix[LEVEL, rate] = -slope * prior[LEVEL]
    matrix[rate, rate] += slope * slope * prior[LEVEL]


@kernel_part
def _eliminate(root: Any, slopes: Any, precision: Any, weighted: Any) -> None:
    """Add Jᵀ W J to an upper triangle, and make that its Cholesky factor."""
    for a in range(len(root)):
        for j in range(len(precision)):
            weighted[j] = precision[j] * slopes[j, a]
        for c in range(np.uint64(a), np.uint64(len(root))):
            total = root[a, c]
            for j in range(len(precision)):
                total += weighted[j] * slopes[j, c]
            for k in range(a):
                total -= root[k, a] * root[k, c]
            root[a, c] = total
        pivot = 1 / sqrt(root[a, a])
        for c in range(np.uint64(a), np.uint64(len(root))):
            root[a, c] *= pivot
        root[a, a] = pivot


@kernel_part
def pull(root: Any, slopes: Any, weighted: Any, tilt: Any, times: float, result: Any) -> None:
    """Solve Uᵀ `result` = Jᵀ `weighted` - `times` × `tilt`, for the leading effects."""
    for a in range(len(result)):
        total = -times * tilt[a]
        for j in range(len(weighted)):
            total += slopes[j, a] * weighted[j]
        for k in range(a):
            total -= root[k, a] * result[k]
        result[a] = total * root[a, a]


@kernel_part
def _substitute(root: Any, pulls: Any, first: int, effects: Any, white: Any, whiten: bool) -> None:
    """U v + `pulls` = ε, from the `first` effect on. It gives v or, to `whiten`, ε."""
    for a in range(len(pulls) - 1, first - 1, -1):
        total = pulls[a]
        for c in range(np.uint64(a + 1), np.uint64(len(pulls))):
            total += root[a, c] * effects[c]
        if whiten:
            white[a] = total + effects[a] / root[a, a]
        else:
            effects[a] = (white[a] - total) * root[a, a]


@kernel_part
def place_curves(
    layout: Layout,
    sites: Sites,
    offsets: Offsets,
    factor: Factor,
    work: Work,
    state: State,
    whiten: bool,
) -> None:
    """After `respond`: the curves' coefficients, then the curves and the densities."""
    logs, misses = lanes(work.parts[LOGS]), lanes(work.samples[1])
    for t in range(len(logs)):
        logs[t] += lanes(offsets.parts)[t]
    _add_up(layout, logs, lanes(sites.linear), work, work.samples[1])
    for j in range(len(misses)):
        misses[j] -= lanes(sites.samples[TARGET])[j]
    place_effects(layout, sites, factor, work.samples[1], work, state, False, whiten)
    blocks, linear = layout.blocks, work.parts[RATE]
    for b in range(len(layout.columns)):
        own = lanes(state.effects)[blocks[FIRST_OWN, b] :]
        first, last = blocks[FIRST_SAMPLE, b], blocks[FIRST_SAMPLE, b + 1]
        first, last = layout.starts[first], layout.starts[last]
        _multiply(layout.own_rows, own, blocks[LINEAR, b], first, last, linear)
    _add_up(layout, logs, lanes(linear), work, state.curve)
    _add_densities(layout, factor, work, state)


@kernel_part
def place_effects(
    layout: Layout,
    sites: Sites,
    factor: Factor,
    misses: Array,
    work: Work,
    state: State,
    kinetic: bool,
    whiten: bool,
) -> None:
    """The kinetics, or else the curve's coefficients given them: v from ε, or back to `whiten`."""
    blocks, weighted = layout.blocks, lanes(work.samples[0])
    for j in range(len(weighted)):
        weighted[j] = lanes(misses)[j] * lanes(factor.precision)[j]
    for b in range(len(layout.columns)):
        own = slice(blocks[FIRST_OWN, b], blocks[FIRST_OWN, b + 1])
        rows = slice(blocks[FIRST_SAMPLE, b], blocks[FIRST_SAMPLE, b + 1])
        root, effects = lanes(factor.root)[own], lanes(state.effects)[own]
        pulls = lanes(work.effects)[: len(root) if kinetic else blocks[LINEAR, b]]
        tilt = lanes(sites.own_tilt)[own] if kinetic else pulls
        if not kinetic:  # the rate draws the level along
            for a in range(len(tilt)):
                tilt[a] = 0.0
            tilt[LEVEL] = state.h[SLOPE] * effects[-1] * lanes(factor.prior)[own][LEVEL]
        pull(root, lanes(sites.own)[rows], weighted[rows], tilt, 1.0, pulls)
        first = blocks[LINEAR, b] * kinetic
        _substitute(root, pulls, first, effects, lanes(state.white)[own], whiten)


@kernel_part
def respond(layout: Layout, offsets: Offsets, work: Work, state: State) -> None:
    """Leave each part's log response in the row LOGS."""
    blocks, slots, effects = layout.blocks, layout.slots, lanes(state.effects)
    logs, natural, unstretched = lanes(work.slots[0]), lanes(work.slots[1]), lanes(work.slots[2])
    for b in range(len(layout.columns)):
        for slot in range(blocks[FIRST_SLOT, b], blocks[FIRST_SLOT, b + 1]):
            for k in range(3):
                own = slots[ABSORPTION, slot] + k - 1 if k else blocks[FIRST_OWN, b + 1] - 1
                centre = lanes(offsets.kinetics)[3 * slot + k]
                unstretched[3 * slot + k] = centre + effects[own]
                logs[3 * slot + k] = centre + offsets.stretch[k] * effects[own]
                natural[3 * slot + k] = logs[3 * slot + k]
    exp_in_place(work.slots[1])
    parts = lanes(work.parts)
    for slot in range(slots.shape[1] - 1):
        first, last = slots[FIRST_ROW, slot], slots[FIRST_ROW, slot + 1]
        for t in range(np.uint64(layout.starts[first]), np.uint64(layout.starts[last])):
            parts[RATE, t] = natural[3 * slot]
            parts[LOG_TIME, t] = logs[3 * slot + 1]
            parts[TIME, t] = natural[3 * slot + 1]
            parts[SHAPE, t] = natural[3 * slot + 2]
    log_response(layout.table, work.parts)


@kernel_part
def add_bend(layout: Layout, bend: Bend, h: Array, work: Work, sign: float, shared: Array) -> None:
    """After `respond`: from the stand-in's s to the model's or, with a `sign` of -1, back."""
    excess, slopes, kinetics = lanes(work.samples[1]), lanes(bend.slopes), lanes(work.slots[2])
    _add_up(layout, lanes(work.parts[LOGS]), lanes(bend.reference), work, work.samples[1])
    for slot in range(layout.slots.shape[1] - 1):
        for j in range(layout.slots[FIRST_ROW, slot], layout.slots[FIRST_ROW, slot + 1]):
            total = slopes[6, j]
            for k in range(3):
                total += slopes[k, j] * kinetics[3 * slot + k] + slopes[3 + k, j] * h[k]
            excess[j] -= total
    for k, column in enumerate(bend.columns):
        weights, change = bend.projection[k], 0.0
        for j in range(len(weights)):
            change += weights[j] * work.samples[1, j]
        shared[column] -= sign * change


@kernel_part
def _add_up(layout: Layout, logs: Any, linear: Any, work: Work, result: Array) -> None:
    """log Σ exp(`logs` + `linear`) over each sample's parts."""
    totals, sums = lanes(result), LANES * len(logs) > len(result)
    parts = lanes(work.parts[TIME]) if sums else totals
    for t in range(len(logs)):
        parts[t] = logs[t] + linear[t]
    if sums:
        exp_in_place(work.parts[TIME])
        for j in range(len(totals)):
            total = 1e-300
            for t in range(np.uint64(layout.starts[j]), np.uint64(layout.starts[j + 1])):
                total += parts[t]
            totals[j] = total
        log_in_place(result)


@kernel_part
def _add_densities(layout: Layout, factor: Factor, work: Work, state: State) -> None:
    """Of the samples and the effects, with the Jacobian from ε."""
    blocks, scores = layout.blocks, lanes(work.samples[1])
    scratch = work.samples[0], work.samples[1]
    score_samples(layout.samples, layout.logged, state.curve, factor.inverse_sd, *scratch)
    for b in range(len(layout.columns)):
        own = slice(blocks[FIRST_OWN, b], blocks[FIRST_OWN, b + 1])
        effects, prior = lanes(state.effects)[own], lanes(factor.prior)[own]
        level = effects[LEVEL] - state.h[SLOPE] * effects[-1]
        square = prior[LEVEL] * level * level
        for a in range(LEVEL):
            for c in range(a + 1):
                square += (2 - (a == c)) * factor.shift[a, c] * effects[c] * effects[a]
        for a in range(LEVEL + 1, len(effects)):
            square += prior[a] * effects[a] * effects[a]
        total = lanes(factor.constant)[b] - 0.5 * square
        for j in range(blocks[FIRST_SAMPLE, b], blocks[FIRST_SAMPLE, b + 1]):
            total += scores[j]
        lanes(state.density)[b] = total


@kernel_part
def settle(
    layout: Layout,
    sites: Sites,
    offsets: Offsets,
    factor: Factor,
    work: Work,
    state: State,
    whiten: bool,
) -> None:
    """Bring everything in line with the state's h, shared coefficients and wild indicators."""
    offset_kinetics(layout, sites, state.shared, work, offsets)
    offset_parts(layout, state.shared, work, offsets)
    factorise(layout, sites, state, work, factor)
    place_effects(layout, sites, factor, offsets.misses, work, state, True, whiten)
    respond(layout, offsets, work, state)
    place_curves(layout, sites, offsets, factor, work, state, whiten)
