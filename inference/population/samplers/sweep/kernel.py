"""The sweep. Each move leaves the model's exact posterior as it is, whatever the `Tuning`."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .....models.arrays import Array
from .....models.compiled.jit import kernel, kernel_part
from .....models.compiled.lanes import LANES, lanes, where
from .....models.population.kinetic.laplace import (
    FIRST_OWN,
    FIRST_SAMPLE,
    LEVEL,
    LINEAR,
    WILD_LEVEL_ODDS,
    WILD_SAMPLE_ODDS,
    Factor,
    Layout,
    Offsets,
    Sites,
    State,
    Work,
    factorise,
    offset,
    place,
    tame_inverse_sds,
)  # fmt: skip
from .....models.population.kinetic.mixtures import WILD_LEVEL_SD, WILD_SD, score_samples
from .....models.population.kinetic.parameters import LEVEL_SD, SLOPE
from .hyperpriors import log_prior
from .proposals import Fitted, exchange, flip, redraw, redraw_variances
from .shared import Pattern, factorise_shared, integrate, place_shared

# A sweep has three stages. WHITEN and INTEGRATE begin the first two, and only change coordinates.
WHITEN, EXCHANGE, OWN_SDS = range(3)
INTEGRATE, SHARED_SDS, CENTRES, COMMON, CLUSTERS = range(3, 8)
KINETICS, CURVES, FLIP = range(8, 11)
BY_SUBJECT, BY_CLUSTER, AS_ONE = range(3)  # how a move is judged: rows of `Fixed.units`
_AIMS = (0.0, 0.3, 0.25, 0.0, 0.3, 0.3, 0.3, 0.3, 0.4, 0.4, 0.0)  # each move's acceptance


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
    """The stand-in, the proposals of the two blocks of variances, and which indicators to try."""

    sites: Sites
    own_sds: Fitted
    shared_sds: Fitted
    suspicion: Array


class Place(NamedTuple):
    """A state, and what follows from it. `white`, `root` and `sds` are the shared coefficients'."""

    state: State
    offsets: Offsets
    factor: Factor
    white: Array
    root: Array
    sds: Array


@kernel_part
def _copy(source: Array, target: Array) -> None:
    for a in range(len(source)):
        target[a] = source[a]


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
    blocks: Array, tuning: Tuning, move: int, steps: Array, greedy: bool, new: State, odds: Array,
    rng: Any,
) -> None:  # fmt: skip
    """The kinetics move an occasion at a time, and the rate with the last."""
    shrink = _shrink(rng)
    for b in range(blocks.shape[1] - 1):
        first, last = blocks[FIRST_OWN, b], blocks[FIRST_OWN, b] + blocks[LINEAR, b]
        if move == KINETICS:
            end = blocks[FIRST_OWN, b + 1]
            first = last + 2 * int(rng.random() * ((end - last) // 2))
            last = end if first + 3 >= end else first + 2
        elif move == FLIP:
            first, last = blocks[FIRST_SAMPLE, b], blocks[FIRST_SAMPLE, b + 1]
        for lane in range(LANES):
            i, places = LANES * b + lane, range(LANES * first + lane, LANES * last, LANES)
            if move == FLIP:
                level = LANES * blocks[FIRST_SAMPLE, -1] + i
                odds[i] = flip(new.wild, tuning.suspicion, places, level, rng)
            else:
                odds[i] = redraw(new.white, places, min(steps[i] * shrink, 1.0), greedy, rng)


@kernel_part
def _shrink(rng: Any) -> float:
    """Steps vary widely, since a posterior's width varies from place to place."""
    return 10 ** (-2.5 * rng.random() ** 2)


@kernel_part
def _draw_wild(fixed: Fixed, state: State, work: Work, scratch: State, rng: Any) -> None:
    """Every indicator, given the curves."""
    layout, inverse_sd, miss = fixed.layout, scratch.curve, scratch.wild[: len(state.curve)]
    tame, wild = work.samples[0], work.samples[1]
    tame_inverse_sds(layout, state.h, inverse_sd)
    score_samples(layout.samples, layout.logged, state.curve, inverse_sd, miss, tame)
    inverse_sd.fill(1 / layout.samples[WILD_SD, 0])
    score_samples(layout.samples, layout.logged, state.curve, inverse_sd, miss, wild)
    for j in fixed.samples:
        state.wild[j] = _happens(WILD_SAMPLE_ODDS + wild[j] - tame[j], rng)
    sd, firsts = math.exp(state.h[LEVEL_SD]), layout.blocks[FIRST_OWN]
    odds = WILD_LEVEL_ODDS + math.log(sd / WILD_LEVEL_SD)
    for i in range(len(state.density)):
        b, lane = divmod(i, LANES)
        level = state.effects[LANES * (firsts[b] + LEVEL) + lane]
        level -= state.h[SLOPE] * state.effects[LANES * (firsts[b + 1] - 1) + lane]
        square = level**2 * (sd**-2 - WILD_LEVEL_SD**-2)
        state.wild[len(state.curve) + i] = _happens(odds + square / 2, rng)


@kernel_part
def _happens(log_odds: float, rng: Any) -> bool:
    rarity = rng.standard_exponential()
    return rarity > -log_odds and rarity > math.log1p(math.exp(-log_odds))


@kernel_part
def _judge(
    odds: Array, steps: Array, move: int, gain: float, rng: Any
) -> None:  # fmt: skip
    """Leave `odds` above 0 for the units that take the move, and adapt their steps."""
    for unit in range(len(odds)):
        if gain:
            chance = math.exp(min(odds[unit], 0.0)) if odds[unit] == odds[unit] else 0.0
            steps[unit] = min(steps[unit] * math.exp(gain * (chance - _AIMS[move])), 4.0)
        odds[unit] += rng.standard_exponential()


@partial(kernel, nogil=True)
def run(
    fixed: Fixed,
    tuning: Tuning,
    now: Place,
    new: Place,
    work: Work,
    steps: Array,
    gain: float,
    greedy: bool,
    sweeps: int,
    rng: Any,
) -> None:
    """Move `now`, with `new` as scratch. `steps` is (move, unit), and adapts by `gain`."""
    layout, pattern, sites = fixed.layout, fixed.pattern, tuning.sites
    state, tried, white, tried_white = now.state, new.state, now.white, new.white
    offsets, factor, root, sds = now.offsets, now.factor, now.root, now.sds
    other_offsets, other_factor, other_root, other_sds = new.offsets, new.factor, new.root, new.sds
    matrix, spare = np.empty(root.shape), np.empty((2, len(state.h)))
    all_odds, taken = np.empty(len(state.density) + len(white)), np.empty(len(state.density))
    common, normaliser = np.searchsorted(pattern.clusters, pattern.clusters[-1]), 0.0
    counts = len(taken), pattern.clusters[-1], 1
    for _ in range(sweeps):
        for move in fixed.schedule:
            scope = BY_SUBJECT if move >= KINETICS else BY_CLUSTER if move == CLUSTERS else AS_ONE
            odds, units = all_odds[: counts[scope]], fixed.units[scope]
            odds.fill(0.0)
            if move == INTEGRATE:
                integrate(layout, sites, factor, pattern.places, work, matrix)
                normaliser = factorise_shared(pattern, matrix, state.h, root, sds)
                place_shared(pattern, root, state.shared, white, True)
                continue
            for old, copy in (
                (state.h, tried.h), (state.shared, tried.shared), (state.white, tried.white),
                (state.wild, tried.wild), (white, tried_white),
            ):  # fmt: skip
                _copy(old, copy)
            shrink, other_normaliser = _shrink(rng), normaliser
            step = min(steps[move, 0] * shrink, 1.0)
            if move == WHITEN:
                _copy(state.effects, tried.effects)
            elif move == EXCHANGE:
                odds[0] = exchange(tried.h, steps[move, 0] * shrink**0.5, rng)
            elif move in (OWN_SDS, SHARED_SDS):
                fitted = tuning.own_sds if move == OWN_SDS else tuning.shared_sds
                odds[0] = redraw_variances(tried.h, fitted, step, spare, rng)
            elif move in (CENTRES, COMMON):
                middle = len(white) - fixed.centres
                places = range(common, middle) if move == COMMON else range(middle, len(white))
                odds[0] = redraw(tried_white, places, step, greedy, rng)
            elif move == CLUSTERS:
                first = 0
                for unit in range(len(odds)):
                    last = np.searchsorted(pattern.clusters, unit + 1)
                    step = min(steps[move, unit] * shrink, 1.0)
                    odds[unit] = redraw(tried_white, range(first, last), step, greedy, rng)
                    first = last
            else:
                _propose_subjects(
                    layout.blocks, tuning, move, steps[move], greedy, tried, odds, rng
                )

            shares, scales = INTEGRATE < move < KINETICS, move < INTEGRATE or move == FLIP
            tried_root, tried_sds = (other_root, other_sds) if move == SHARED_SDS else (root, sds)
            if move == SHARED_SDS:
                other_normaliser = factorise_shared(pattern, matrix, tried.h, tried_root, tried_sds)
            if shares:
                place_shared(pattern, tried_root, tried.shared, tried_white, False)
                for k, apart in enumerate(tried.shared[len(white) - fixed.centres : len(white)]):
                    tried.h[k] = fixed.normal[0, k] + apart * (fixed.normal[1, k] > 0)
                for a in range(len(white)):
                    squares = (state.shared[a] / sds[a]) ** 2 - (
                        tried.shared[a] / tried_sds[a]
                    ) ** 2
                    odds[min(pattern.clusters[a], len(odds) - 1)] += squares / 2
            if shares or move == WHITEN:
                offset(layout, sites, tried.shared, work, other_offsets)
            if scales:
                factorise(layout, sites, tried, work, other_factor)
            tried_offsets = other_offsets if shares or move == WHITEN else offsets
            tried_factor = other_factor if scales else factor
            place(layout, sites, tried_offsets, tried_factor, work, tried, move == WHITEN)

            for i in range(len(taken)):
                odds[units[i]] += tried.density[i] - state.density[i]
            if scope == AS_ONE:
                odds[0] += other_normaliser - normaliser
                odds[0] += log_prior(tried.h, fixed.normal, fixed.tables)
                odds[0] -= log_prior(state.h, fixed.normal, fixed.tables)
            _judge(odds, steps[move], move, gain, rng)
            if move == WHITEN:
                odds[0] = 1.0
            if scope == AS_ONE and not odds[0] > 0:
                continue
            for i in range(len(taken)):
                taken[i] = odds[units[i]]
            _take_subjects(layout.blocks, taken, tried, state)
            for a in range(len(white) * shares):
                if odds[min(pattern.clusters[a], len(odds) - 1)] > 0:
                    state.shared[a], white[a] = tried.shared[a], tried_white[a]
            if scope == BY_CLUSTER:
                offset(layout, sites, state.shared, work, offsets)
            elif scope == AS_ONE:
                _copy(tried.h, state.h)
                normaliser = other_normaliser
                if shares or move == WHITEN:
                    offsets, other_offsets = other_offsets, offsets
                if scales:
                    factor, other_factor = other_factor, factor
                if move == SHARED_SDS:
                    root, sds, other_root, other_sds = other_root, other_sds, root, sds
        _draw_wild(fixed, state, work, tried, rng)
