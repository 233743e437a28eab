"""One sweep. Each move leaves the model's exact posterior as it is, whatever the `Tuning`."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .....models.arrays import Array
from .....models.compiled.jit import kernel, kernel_part
from .....models.compiled.lanes import LANES, backward, eliminate, forward
from .....models.population.kinetic.laplace import (
    FIRST_OCCASION,
    FIRST_OWN,
    Factor,
    Layout,
    Sites,
    State,
    evaluate,
    factorise,
)  # fmt: skip
from .....models.population.kinetic.spreads import GAPS, noise_sd, shift_covariance
from .....models.population.ops import transitions
from .centred import recentre
from .hyperpriors import DECAY, GROUP_SDS, LEVEL_SD, NOISE, SDS, SHIFT, SLOPE, log_prior
from .moves import kinetics, leap, own_slopes, population_slopes, return_odds

OWN_KINETICS, OWN_CURVES, REWHITEN = range(3)  # moves that hold the shared coefficients
CENTRED, POPULATION, SHARED, GROUP_SCALE, EXCHANGE, VARIANCE = range(3, 9)
_FREEDOM = 8.0  # of the variances' proposal
_AIMS = (0.55, 0.5, 0.0, 0.0, 0.6, 0.5, 0.4, 0.3, 0.3)  # each move's acceptance


class Fixed(NamedTuple):
    """The model. `moved` and `variances` are the places of the two blocks of parameters.

    The SD of each of x is its `sizes` times exp(h) at its `kinds`, or 1 at -1.
    """

    layout: Layout
    normal: Array
    tables: Array
    kinds: Array
    sizes: Array
    positions: Array
    shift_positions: Array
    poles: Array
    moved: Array
    variances: Array
    units: Array
    size: int
    schedule: Array


class Tuning(NamedTuple):
    """The stand-in; the likelihood's curvature in the kinetics; the variances' t proposal."""

    sites: Sites
    subjects: Array
    population: Array
    centre: Array
    precision: Array


class Place(NamedTuple):
    """Where a chain is. `white` is ε."""

    h: Array
    groups: Array
    effects: Array
    white: Array


@kernel
def factor_at(fixed: Fixed, sites: Sites, h: Array) -> Factor:
    natural = np.exp(h)
    sds = np.empty(len(fixed.kinds))
    for a in range(len(sds)):
        sds[a] = fixed.sizes[a] * (natural[fixed.kinds[a]] if fixed.kinds[a] >= 0 else 1.0)
    poles = fixed.poles if len(fixed.poles) else np.full(2, -natural[DECAY])
    steps = transitions(poles, GAPS)
    shift = shift_covariance(natural[SHIFT], h[SHIFT + 1], fixed.shift_positions, poles[0], steps)
    noise = noise_sd(natural[NOISE], h[NOISE + 1], fixed.positions)
    return factorise(fixed.layout, sites, noise, sds, shift)


@kernel
def _metric(matrix: Array, scales: Array, diagonal: Array) -> Array:
    """A factor of the scaled matrix plus a diagonal, with its pivots as a last row."""
    size = len(diagonal)
    result = np.zeros((size + 1, (size + LANES) & -LANES))
    _fill_metric(matrix, scales, diagonal, result)
    return result


@kernel_part
def _fill_metric(matrix: Array, scales: Array, diagonal: Array, result: Array) -> None:
    size = len(diagonal)
    for a in range(size):
        for b in range(size):
            result[a, b] = matrix[a, b] * scales[a] * scales[b] + diagonal[a] * (a == b)
    eliminate(result, result[size, :size], size)


@kernel
def _normals(count: int, rng: Any) -> Array:
    result = np.empty(count)
    for a in range(count):
        result[a] = rng.standard_normal()
    return result


@kernel
def _own_leaps(
    fixed: Fixed,
    tuning: Tuning,
    old: Place,
    new: Place,
    slopes: Array,
    steps: Array,
    memory: Array,
    odds: Array,
    back: bool,
) -> None:
    """Move one occasion's kinetics in each subject or, on the way `back`, add to their `odds`.

    A subject's `memory` has 3 normals, 2 more that pick the occasion and the step, and the move.
    """
    subjects, size = fixed.layout.subjects, fixed.size
    pulls = own_slopes(fixed.layout.sources, subjects, old.h, slopes)
    sds, ones = np.exp(old.h[SDS : SDS + 3]), np.ones(size)
    metric, force = np.zeros((size + 1, LANES)), np.zeros(LANES)
    effects = new.effects if back else old.effects
    for i in range(len(steps)):
        first, last = subjects[FIRST_OCCASION, i], subjects[FIRST_OCCASION, i + 1]
        o = first + int(abs(memory[i, 3]) * 1e6) % (last - first)
        step = min(steps[i] * (0.3 + abs(memory[i, 4])), 1.0)
        _fill_metric(tuning.subjects[o], sds, ones, metric)
        for k in range(size):
            force[k] = sds[k] * pulls[o, k] - effects[o, k]
            odds[i] += (0.5 - back) * effects[o, k] ** 2
        pivots = metric[size, :size]
        if back:
            odds[i] += return_odds(metric, pivots, force, step, memory[i], memory[i, 5:])
            continue
        leap(metric, pivots, force, step, memory[i], memory[i, 5:])
        for k in range(size):
            new.effects[o, k] += force[k]
        for other in range(first, last):
            new.effects[other, 0] = new.effects[o, 0]


@kernel
def shifted(fixed: Fixed, place: Place, move: Array) -> None:
    """Add a move of the population's kinetics."""
    for a, at in enumerate(fixed.moved):
        if at <= SLOPE:
            place.h[at] += move[a]
        else:
            place.groups[(at - SLOPE - 1) // 3, (at - SLOPE - 1) % 3] += move[a]


@kernel
def _population_leap(
    fixed: Fixed,
    tuning: Tuning,
    place: Place,
    slopes: Array,
    step: float,
    memory: Array,
    back: bool,
) -> float:
    """Move the population's kinetics, or look `back`. Returns that half's part of the log odds."""
    h, size = place.h, len(fixed.moved)
    pulls = population_slopes(fixed.layout.sources, h, place.groups, place.effects, slopes)
    precision, force = np.empty(size), np.zeros((size + LANES) & -LANES)
    prior = 0.0
    for a, at in enumerate(fixed.moved):
        if at <= SLOPE:
            apart, precision[a] = h[at] - fixed.normal[0, at], fixed.normal[1, at]
        else:
            group, k = divmod(at - SLOPE - 1, 3)
            apart, precision[a] = place.groups[group, k], math.exp(-2 * h[GROUP_SDS + k])
        force[a] = pulls[at] - precision[a] * apart
        prior -= 0.5 * precision[a] * apart**2
    metric = _metric(tuning.population, np.ones(size), precision)
    if back:
        return prior + return_odds(metric, metric[size, :size], force, step, memory, memory[size:])
    leap(metric, metric[size, :size], force, step, memory, memory[size:])
    shifted(fixed, place, force)
    return -prior


@kernel
def _variance_step(fixed: Fixed, tuning: Tuning, h: Array, step: float, rng: Any) -> float:
    """A step toward a fresh draw from the t proposal. Returns its log odds."""
    size = len(fixed.variances)
    metric = _metric(tuning.precision, np.ones(size), np.zeros(size))
    pivots, white = metric[size, :size], np.zeros(metric.shape[1])
    for a in range(size):
        for b in range(size):
            white[a] += tuning.precision[a, b] * (h[fixed.variances[b]] - tuning.centre[b])
    forward(metric, pivots, white, size)
    before, chi_square = _FREEDOM, 0.0
    for a in range(size):
        before += white[a] ** 2
    for normal in _normals(int(_FREEDOM) + size, rng):
        chi_square += normal**2
    after, spread = _FREEDOM, math.sqrt(step * (2 - step) * before / chi_square)
    for a in range(size):
        white[a] = (1 - step) * white[a] + spread * rng.standard_normal()
        after += white[a] ** 2
    backward(metric, pivots, white, size)
    for a in range(size):
        h[fixed.variances[a]] = tuning.centre[a] + white[a]
    return (_FREEDOM + size) / 2 * math.log(after / before)


@kernel_part
def _exchange(h: Array, pair: int, change: float) -> None:
    """Trade one variance for another, with their sum held: few samples a subject tell only that."""
    first, second = ((NOISE, LEVEL_SD), (NOISE, SHIFT), (SHIFT, LEVEL_SD))[pair]
    total = math.exp(2 * h[first]) + math.exp(2 * h[second])
    h[first] += change
    excess = 0.5 * math.log((math.exp(2 * h[first]) + math.exp(2 * h[second])) / total)
    h[first] -= excess
    h[second] -= excess


@kernel
def _redraw(white: Array, start: int, stop: int, step: float, rng: Any) -> float:
    """Standard normals still, which at a `step` of 1 are fresh. Returns the move's log odds."""
    odds, spread = 0.0, math.sqrt(step * (2 - step))
    for a in range(start, stop):
        new = (1 - step) * white[a] + spread * rng.standard_normal()
        odds += (new**2 - white[a] ** 2) / 2
        white[a] = new
    return odds


@kernel_part
def _adapted(step: float, odds: float, move: int, gain: float, most: float) -> float:
    chance = math.exp(min(odds, 0.0)) if odds == odds else 0.0
    return min(step * math.exp(gain * (chance - _AIMS[move])), most) if gain else step


@kernel_part
def _take_subjects(
    layout: Layout, odds: Array, place: Place, state: State, new: Place, found: State
) -> None:
    """Copy in those whose `odds` are above 0."""
    subjects = layout.subjects
    for i in range(len(odds)):
        if odds[i] > 0:
            state.density[i] = found.density[i]
            for o in range(subjects[FIRST_OCCASION, i], subjects[FIRST_OCCASION, i + 1]):
                for k in range(3):
                    place.effects[o, k] = new.effects[o, k]
            for a in range(subjects[FIRST_OWN, i], subjects[FIRST_OWN, i + 1]):
                place.white[a] = new.white[a]
    for s in range(len(found.slopes)):
        if odds[layout.sources[s, 2]] > 0:
            for k in range(4):
                state.slopes[s, k] = found.slopes[s, k]


@partial(kernel, nogil=True)
def run(
    fixed: Fixed,
    tuning: Tuning,
    place: Place,
    state: State,
    factor: Factor,
    steps: Array,
    gain: float,
    sweeps: int,
    rng: Any,
) -> tuple[Place, State, Factor]:
    """Follow the schedule. `steps` is (move, subject), and adapts in place while `gain` is above 0.

    The subjects' moves hold the shared coefficients. A REWHITEN comes before them, for the slopes
    given those, and another after them, for the shared coefficients' ε.
    """
    layout, firsts = fixed.layout, fixed.layout.subjects[FIRST_OWN]
    count, owned = len(layout.columns), firsts[-1]
    shared = state.x[owned:]
    for turn in range(sweeps * len(fixed.schedule)):
        move = fixed.schedule[turn % len(fixed.schedule)]
        given = move < REWHITEN or turn % len(fixed.schedule) == 0
        shared = state.x[owned:] if move == REWHITEN else shared
        new = Place(place.h.copy(), place.groups.copy(), place.effects.copy(), place.white.copy())
        step = steps[move, 0]
        odds, each = 0.0, np.zeros(count)  # in all, and by subject
        other = factor
        memory = _normals(8 * count * (move == OWN_KINETICS), rng).reshape((-1, 8))
        leap_memory = _normals(2 * len(fixed.moved) * (move == POPULATION), rng)
        if move == OWN_KINETICS:
            _own_leaps(fixed, tuning, place, new, state.slopes, steps[move], memory, each, False)
        elif move == OWN_CURVES:
            for i in range(count):
                step = min(steps[move, i], 1.0)
                each[i] = _redraw(new.white, firsts[i], firsts[i + 1], step, rng)
        elif move == CENTRED:
            normals = _normals(fixed.size * (49 + len(new.groups)), rng).reshape((fixed.size, -1))
            recentre(new.h, new.groups, new.effects, fixed.units, fixed.normal, normals)
        elif move == POPULATION:
            step = min(step * 10 ** -rng.random(), 1.0)
            odds = _population_leap(fixed, tuning, new, state.slopes, step, leap_memory, False)
        elif move == SHARED:
            odds = _redraw(new.white, owned, len(new.white), min(step, 1.0), rng)
        elif move == GROUP_SCALE:  # with the groups' standard scores held
            k = int(rng.random() * fixed.size)
            change = 2 * step * rng.standard_normal() * (fixed.normal[1, GROUP_SDS + k] > 0)
            new.h[GROUP_SDS + k] += change
            for group in range(len(new.groups)):
                new.groups[group, k] *= math.exp(change)
        elif move == EXCHANGE:
            _exchange(new.h, int(3 * rng.random()), step * rng.standard_normal())
        elif move == VARIANCE:
            odds = _variance_step(fixed, tuning, new.h, min(step * 10 ** -rng.random(), 1.0), rng)
        if move >= EXCHANGE:
            other = factor_at(fixed, tuning.sites, new.h)
        held = shared if move <= REWHITEN else shared[:0]
        logs = kinetics(layout.sources, new.h, new.groups, new.effects)
        sloped = move != OWN_CURVES and move <= POPULATION
        found = evaluate(layout, tuning.sites, other, logs, new.white, held, given, sloped)
        if move == OWN_KINETICS:
            _own_leaps(fixed, tuning, place, new, found.slopes, steps[move], memory, each, True)
        if move < REWHITEN:
            for i in range(count):
                each[i] += found.density[i] - state.density[i]
                steps[move, i] = _adapted(steps[move, i], each[i], move, gain, 1.5)
                each[i] += rng.standard_exponential()
            _take_subjects(layout, each, place, state, new, found)
            continue
        if move == POPULATION:
            odds += _population_leap(fixed, tuning, new, found.slopes, step, leap_memory, True)
        odds += found.density.sum() - state.density.sum() + other.constant - factor.constant
        odds += log_prior(new.h, fixed.normal, fixed.tables, move >= GROUP_SCALE)
        odds -= log_prior(place.h, fixed.normal, fixed.tables, move >= GROUP_SCALE)
        steps[move, 0] = _adapted(steps[move, 0], odds, move, gain, 5.0)
        if move == REWHITEN or odds > -rng.standard_exponential():
            place, state, factor = Place(new.h, new.groups, new.effects, found.white), found, other
    return place, state, factor
