"""The sweep. Each move leaves the model's exact posterior as it is, whatever the `Tuning`."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .....models.arrays import Array
from .....models.compiled.jit import kernel, kernel_part
from .....models.compiled.lanes import LANES, lanes, where
from .....models.compiled.linking import Rolled
from .....models.population.kinetic.blocks import (
    FIRST_OWN,
    FIRST_SAMPLE,
    LINEAR,
    Bend,
    Factor,
    Layout,
    Offsets,
    Sites,
    State,
    Work,
)  # fmt: skip
from .....models.population.kinetic.laplace import (
    add_bend,
    factorise,
    offset_kinetics,
    offset_parts,
    place_curves,
    place_effects,
    respond,
    settle,
)
from .hyperpriors import log_prior
from .proposals import Fitted, exchange, flip, redraw, redraw_variances
from .shared import Pattern, draw_scales, factorise_shared, integrate, place_shared, prior_sds
from .stretching import log_stretch, stretch_parameters, stretch_state
from .wildness import draw_wild, sum_over_wild

# A sweep has three stages, and the first move of each only changes coordinates. In the first two
# the typical curve bends with the kinetics. That ties all subjects together, so the third has none.
WHITEN, EXCHANGE, OWN_SDS = range(3)
INTEGRATE, SHARED_SDS, CENTRES, COMMON = range(3, 7)
RELEASE, CLUSTERS, KINETICS, CURVES, FLIP, JUMP, WILD = range(7, 14)
BY_SUBJECT, BY_CLUSTER, AS_ONE = range(3)  # how a move is judged: rows of `Fixed.units`
_AIMS = (0.0, 0.3, 0.25, 0.0, 0.3, 0.3, 0.3, 0.0, 0.3, 0.4, 0.4, 0.0, 0.0)  # of acceptance


class Fixed(NamedTuple):
    """The model. `units` has each lane's unit, and `samples` the seats that do not pad."""

    layout: Layout
    pattern: Pattern
    normal: Array
    tables: Array
    units: Array
    samples: Array
    centres: int
    schedule: Array


class Tuning(NamedTuple):
    """The stand-in, the proposals of the two blocks of variances, and which indicators to try.

    `stretches` is the R of `stretching`.
    """

    sites: Sites
    bend: Bend
    stretches: Array
    own_sds: Fitted
    shared_sds: Fitted
    suspicion: Array


class Place(NamedTuple):
    """A state, and what follows from it. The last six are the shared coefficients'.

    `straight` is s as the stand-in sees it.
    """

    state: State
    offsets: Offsets
    factor: Factor
    straight: Array
    white: Array
    root: Array
    scales: Array
    sds: Array
    normaliser: Array


@kernel_part
def _copy(source: Array, target: Array) -> None:
    new, old = source.reshape(source.size), target.reshape(source.size)
    for a in range(len(new)):
        old[a] = new[a]


@kernel_part
def _blend(taken: Any, source: Array, target: Array, first: int, last: int) -> None:
    new, old = lanes(source)[first:last], lanes(target)[first:last]
    for a in range(len(old)):
        old[a] = where(taken, new[a], old[a])


@kernel_part
def _take_subjects(blocks: Array, taken: Array, new: State, now: State) -> None:
    for b, flags in enumerate(lanes(taken)):
        first, last = blocks[FIRST_OWN, b], blocks[FIRST_OWN, b + 1]
        _blend(flags, new.effects, now.effects, first, last)
        _blend(flags, new.white, now.white, first, last)
        first, last = blocks[FIRST_SAMPLE, b], blocks[FIRST_SAMPLE, b + 1]
        _blend(flags, new.curve, now.curve, first, last)
        _blend(flags, new.wild, now.wild, first, last)
        level = blocks[FIRST_SAMPLE, -1] + b
        _blend(flags, new.wild, now.wild, level, level + 1)
        _blend(flags, new.density, now.density, b, b + 1)


@kernel_part
def _propose_subjects(
    layout: Layout, tuning: Tuning, move: int, steps: Array, shrink: float, greedy: bool,
    new: State, odds: Array, rng: Any,
) -> None:  # fmt: skip
    """The kinetics move an occasion at a time, and the rate with the last.

    A JUMP draws an occasion's absorption from its prior. Early samples can have several accounts,
    each with other wild ones, and no small step leads from one to another.
    """
    blocks = layout.blocks
    for b in range(blocks.shape[1] - 1):
        first, last = blocks[FIRST_OWN, b], blocks[FIRST_OWN, b] + blocks[LINEAR, b]
        if move in (KINETICS, JUMP):
            end = blocks[FIRST_OWN, b + 1]
            first = last + 2 * int(rng.random() * ((end - last) // 2))
            last = end if first + 3 >= end and move == KINETICS else first + 2
        elif move == FLIP:
            first, last = blocks[FIRST_SAMPLE, b], blocks[FIRST_SAMPLE, b + 1]
        for lane in range(LANES):
            i, places = LANES * b + lane, range(LANES * first + lane, LANES * last, LANES)
            if move == FLIP:
                level = LANES * blocks[FIRST_SAMPLE, -1] + i
                odds[i] = flip(new.wild, tuning.suspicion, places, level, rng)
            elif move == JUMP:
                for a in places:
                    sd = math.exp(new.h[layout.kinds[a // LANES]])
                    new.effects[a] = sd * rng.standard_normal()
            else:
                odds[i] = redraw(new.white, places, min(steps[i] * shrink, 1.0), greedy, rng)


@kernel_part
def _shrink(rng: Any) -> float:
    """Steps vary widely, since a posterior's width varies from place to place."""
    return 10 ** (-2.5 * rng.random() ** 2)


@kernel_part
def _judge(odds: Array, steps: Array, move: int, gain: float, rng: Any) -> None:
    """Leave `odds` above 0 for the units that take the move, and adapt their steps."""
    for unit in range(len(odds)):
        if not odds[unit] < math.inf:  # a wild proposal has overflowed
            odds[unit] = -math.inf
        if gain:
            chance = math.exp(min(odds[unit], 0.0))
            steps[unit] = min(steps[unit] * math.exp(gain * (chance - _AIMS[move])), 4.0)
        odds[unit] = 1.0 if move in (WHITEN, RELEASE) else odds[unit] + rng.standard_exponential()


@kernel_part
def _propose(
    fixed: Fixed, tuning: Tuning, move: int, steps: Array, greedy: bool, new: Place, odds: Array,
    work: Work, rng: Any,
) -> None:  # fmt: skip
    """Change h, an ε or the indicators in `new`. Each unit's `odds` start from the proposal's."""
    shrink, clusters = _shrink(rng), fixed.pattern.clusters
    step = min(steps[0] * shrink, 1.0)
    if move == EXCHANGE:
        odds[0] = exchange(new.state.h, steps[0] * shrink**0.5, rng)
    elif move in (OWN_SDS, SHARED_SDS):
        fitted = tuning.own_sds if move == OWN_SDS else tuning.shared_sds
        odds[0] = redraw_variances(new.state.h, fitted, step, work.effects, rng)
    elif move in (CENTRES, COMMON):
        first, middle = np.searchsorted(clusters, clusters[-1]), len(clusters) - fixed.centres
        places = range(first, middle) if move == COMMON else range(middle, len(clusters))
        odds[0] = redraw(new.white, places, step, greedy, rng)
    elif move == CLUSTERS:
        for unit in range(len(odds)):
            places = range(np.searchsorted(clusters, unit), np.searchsorted(clusters, unit + 1))
            odds[unit] = redraw(new.white, places, min(steps[unit] * shrink, 1.0), greedy, rng)
    elif move >= KINETICS:
        _propose_subjects(fixed.layout, tuning, move, steps, shrink, greedy, new.state, odds, rng)


@kernel_part
def _carry_shared(fixed: Fixed, move: int, matrix: Array, now: Place, new: Place) -> float:
    """Place the shared coefficients. Returns the log Jacobian."""
    pattern, h, root, log_jacobian = fixed.pattern, new.state.h, now.root, 0.0
    if move == SHARED_SDS:
        prior_sds(pattern, h, now.scales, new.sds)
        root = new.root
        new.normaliser[0] = factorise_shared(pattern, matrix, new.sds, root)
        log_jacobian = new.normaliser[0] - now.normaliser[0]
    place_shared(pattern, root, new.straight, new.white, False)
    for k, apart in enumerate(new.straight[-1 - fixed.centres : -1]):
        h[k] = fixed.normal[0, k] + apart * (fixed.normal[1, k] > 0)
    return log_jacobian


@kernel_part
def _follow(fixed: Fixed, tuning: Tuning, move: int, now: Place, new: Place, work: Work) -> None:
    """Carry the subjects along with a move or, to change coordinates, find their ε."""
    layout, sites, tried = fixed.layout, tuning.sites, new.state
    whiten, shares = move in (WHITEN, RELEASE, JUMP), move < KINETICS
    offsets, factor = new.offsets if shares else now.offsets, now.factor
    if move < INTEGRATE or move == FLIP:
        factor = new.factor
        factorise(layout, sites, tried, work, factor)
    if whiten:
        _copy(tried.shared, new.straight)
    if shares:
        offset_kinetics(layout, sites, new.straight, work, offsets)
        _copy(new.straight, tried.shared)
        for k in range(3):
            offsets.stretch[k] = math.exp(log_stretch(tuning.stretches, tried.h, k))
    if not whiten:
        place_effects(layout, sites, factor, offsets.misses, work, tried, True, whiten)
    respond(layout, offsets, work, tried)
    if move < RELEASE:
        sign, moved = (-1.0, new.straight) if whiten else (1.0, tried.shared)
        add_bend(layout, tuning.bend, tried.h, work, sign, moved)
    if move == WHITEN:
        offset_kinetics(layout, sites, new.straight, work, offsets)
    if whiten:
        place_effects(layout, sites, factor, offsets.misses, work, tried, True, whiten)
    if shares:
        offset_parts(layout, tried.shared, work, offsets)
    place_curves(layout, sites, offsets, factor, work, tried, whiten)


@kernel_part
def _log_prior(fixed: Fixed, stretches: Array, h: Array, work: Work) -> float:
    natural = work.effects[: len(h)]
    _copy(h, natural)
    log_jacobian = stretch_parameters(stretches, natural, 1.0)
    return log_jacobian + log_prior(natural, fixed.normal, fixed.tables)


@kernel_part
def _take_whole(move: int, new: Place, now: Place) -> None:
    """What a move that is judged as one has changed, beside the subjects' own state."""
    _copy(new.state.h, now.state.h)
    if move < INTEGRATE:
        _copy(new.factor.root, now.factor.root)
        _copy(new.factor.shift, now.factor.shift)
        _copy(new.factor.inverse_sd, now.factor.inverse_sd)
        _copy(new.factor.precision, now.factor.precision)
        _copy(new.factor.prior, now.factor.prior)
        _copy(new.factor.constant, now.factor.constant)
    if move == SHARED_SDS:
        _copy(new.root, now.root)
        _copy(new.sds, now.sds)
        now.normaliser[0] = new.normaliser[0]
    if move == RELEASE:
        for k in range(len(now.offsets)):
            _copy(new.offsets[k], now.offsets[k])


@partial(kernel, nogil=True, pipeline_class=Rolled)
def run(
    fixed: Fixed, tuning: Tuning, now: Place, new: Place, work: Work, steps: Array, gain: float,
    greedy: bool, sweeps: int, rng: Any,
) -> None:  # fmt: skip
    """Move `now`, with `new` as scratch. `steps` is (move, unit), and adapts by `gain`.

    With no `sweeps` it only calls `settle`, whose parts a second kernel would compile again.
    """
    layout, pattern, sites = fixed.layout, fixed.pattern, tuning.sites
    state, tried, matrix = now.state, new.state, np.empty(now.root.shape)
    if not sweeps:
        settle(layout, sites, now.offsets, now.factor, work, state, False)
        return
    counts = len(state.density), pattern.clusters[-1], 1
    all_odds, taken = np.empty(max(counts)), np.empty(len(state.density))
    stretch_state(tuning.stretches, layout.kinds, state, -1.0)
    for turn in range(sweeps * len(fixed.schedule)):
        move = fixed.schedule[turn % len(fixed.schedule)]
        if move == WHITEN:
            draw_scales(pattern, state.h, state.shared, now.scales, rng)
            prior_sds(pattern, state.h, now.scales, now.sds)
        if move == INTEGRATE:
            integrate(layout, sites, now.factor, pattern.places, work, matrix)
            now.normaliser[0] = factorise_shared(pattern, matrix, now.sds, now.root)
            place_shared(pattern, now.root, now.straight, now.white, True)
            continue
        if move == WILD:
            draw_wild(layout, fixed.samples, state, work, new.factor, rng)
            continue
        scope = BY_SUBJECT if move >= KINETICS else BY_CLUSTER if move == CLUSTERS else AS_ONE
        odds, units = all_odds[: counts[scope]], fixed.units[scope]
        odds.fill(0.0)
        for k in range(len(state) - 2):  # all but the curve and the density
            _copy(state[k], tried[k])
        _copy(now.white, new.white)
        _copy(now.straight, new.straight)
        _propose(fixed, tuning, move, steps[move], greedy, new, odds, work, rng)
        if move in (SHARED_SDS, CENTRES, COMMON, CLUSTERS):
            odds[0] += _carry_shared(fixed, move, matrix, now, new)
        _follow(fixed, tuning, move, now, new, work)
        if move == RELEASE:
            place_shared(pattern, now.root, new.straight, new.white, True)
        if move == JUMP:  # only WILD may follow, since the indicators and densities are stale
            sum_over_wild(layout, state, work, new.factor)
            sum_over_wild(layout, tried, work, new.factor)

        shared = len(now.white) if move < KINETICS else 0  # how many may have moved
        sds = new.sds if move == SHARED_SDS else now.sds
        for a in range(shared):
            squares = (state.shared[a] / now.sds[a]) ** 2 - (tried.shared[a] / sds[a]) ** 2
            odds[min(pattern.clusters[a], len(odds) - 1)] += squares / 2
        for i, unit in enumerate(units):
            odds[unit] += tried.density[i] - state.density[i]
        if scope == AS_ONE:
            odds[0] += _log_prior(fixed, tuning.stretches, tried.h, work)
            odds[0] -= _log_prior(fixed, tuning.stretches, state.h, work)
        _judge(odds, steps[move], move, gain, rng)
        if scope == AS_ONE and not odds[0] > 0:
            continue
        for i, unit in enumerate(units):
            taken[i] = odds[unit]
        _take_subjects(layout.blocks, taken, tried, state)
        for a in range(shared):
            if odds[min(pattern.clusters[a], len(odds) - 1)] > 0:
                state.shared[a], now.straight[a] = tried.shared[a], new.straight[a]
                now.white[a] = new.white[a]
        if scope == AS_ONE:
            _take_whole(move, new, now)
        elif scope == BY_CLUSTER:
            offset_kinetics(layout, sites, state.shared, work, now.offsets)
            offset_parts(layout, state.shared, work, now.offsets)
    stretch_state(tuning.stretches, layout.kinds, state, 1.0)
