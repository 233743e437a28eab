"""Proposals for the kinetics: each subject's, the population's, and the population's alone.

`effects` is (occasion, kinetic), standardised, with a subject's rate repeated in their occasions.
`groups` is (group, kinetic), in logs. `h` is as `Hyperpriors` has it.
"""

import math

import numpy as np

from .....models.arrays import Array
from .....models.compiled.jit import kernel, kernel_part
from .....models.compiled.lanes import LANES, backward, eliminate, forward
from .....models.population.kinetic.laplace import FIRST_OCCASION, FIRST_OWN, GROUP, OCCASION
from .hyperpriors import GROUP_SDS, SDS, SLOPE


@kernel
def kinetics(sources: Array, h: Array, groups: Array, effects: Array) -> Array:
    result = np.empty((len(sources), 4))
    for k in range(3):
        sd = math.exp(h[SDS + k])
        for s in range(len(sources)):
            own = sd * effects[sources[s, OCCASION], k]
            result[s, k] = h[k] + groups[sources[s, GROUP], k] + own
            if k == 0:
                result[s, 3] = h[SLOPE] * own
    return result


@kernel
def own_slopes(sources: Array, subjects: Array, h: Array, slopes: Array) -> Array:
    """The likelihood's slopes in each occasion's log kinetics. The rate's is the whole subject's."""
    result = np.zeros((subjects[FIRST_OCCASION, -1], 3))
    for s in range(len(sources)):
        for k in range(3):
            result[sources[s, OCCASION], k] += slopes[s, k]
        result[sources[s, OCCASION], 0] += h[SLOPE] * slopes[s, 3]
    for i in range(subjects.shape[1] - 1):
        total = 0.0
        for o in range(subjects[FIRST_OCCASION, i], subjects[FIRST_OCCASION, i + 1]):
            total += result[o, 0]
        for o in range(subjects[FIRST_OCCASION, i], subjects[FIRST_OCCASION, i + 1]):
            result[o, 0] = total
    return result


@kernel_part
def _pull(metric: Array, pivots: Array, force: Array) -> None:
    """Whiten a force, and cut one that is too strong to be near the mode."""
    size = len(pivots)
    forward(metric, pivots, force, size)
    square = 0.0
    for a in range(size):
        square += force[a] ** 2
    cut = min(1.0, math.sqrt((2 * size + 6) / (square + 1e-300)))
    for a in range(size):
        force[a] *= cut


@kernel_part
def _leap(metric: Array, pivots: Array, force: Array, step: float, normals: Array, kept: Array) -> None:
    """Langevin's move, which at a `step` of 1 is Newton's with an independent error.

    `force` becomes the move. `kept` gets it whitened, for `_return_odds`.
    """
    _pull(metric, pivots, force)
    for a in range(len(pivots)):
        force[a] = kept[a] = step * force[a] + math.sqrt(step * (2 - step)) * normals[a]
    backward(metric, pivots, force, len(pivots))


@kernel_part
def _return_odds(metric: Array, pivots: Array, force: Array, step: float, normals: Array, kept: Array) -> float:
    """The log of the density of leaping back, under the new `force`, over that of the leap."""
    _pull(metric, pivots, force)
    odds = 0.0
    for a in range(len(pivots)):
        odds += 0.5 * (normals[a] ** 2 - (kept[a] + step * force[a]) ** 2 / (step * (2 - step)))
    return odds


@kernel
def subject_metrics(curvature: Array, h: Array, size: int) -> Array:
    """For each occasion, a factor of its effects' precision, with the pivots as a last row."""
    result = np.zeros((len(curvature), size + 1, LANES))
    sds = np.exp(h[SDS : SDS + 3])
    for o in range(len(curvature)):
        for a in range(size):
            for b in range(size):
                result[o, a, b] = curvature[o, a, b] * sds[a] * sds[b] + (a == b)
        eliminate(result[o], result[o, size, :size], size)
    return result


@kernel
def move_subjects(
    sources: Array, subjects: Array, h: Array, metrics: Array, steps: Array, effects: Array, slopes: Array, randoms: Array, kept: Array, back: bool
) -> Array:
    """New effects for one occasion of each subject or, on the way `back`, each subject's log odds.

    A row of `randoms` has three normals, and then uniforms that pick the occasion and the step.
    """
    size = metrics.shape[1] - 1
    pulls = own_slopes(sources, subjects, h, slopes)
    sds = np.exp(h[SDS : SDS + 3])
    result = np.empty((len(steps), 1)) if back else effects.copy()
    force = np.zeros(LANES)
    for i in range(len(steps)):
        first, last = subjects[FIRST_OCCASION, i], subjects[FIRST_OCCASION, i + 1]
        o = first + int(randoms[i, 3] * (last - first))
        step = min(steps[i] * (0.3 + 1.4 * randoms[i, 4]), 1.0)
        prior = 0.0
        for k in range(size):
            force[k] = sds[k] * pulls[o, k] - effects[o, k]
            prior -= 0.5 * effects[o, k] ** 2
        pivots = metrics[o, size, :size]
        if back:
            odds = _return_odds(metrics[o], pivots, force, step, randoms[i], kept[i])
            result[i, 0] = odds + prior - kept[i, 3]
        else:
            kept[i, 3] = prior
            _leap(metrics[o], pivots, force, step, randoms[i], kept[i])
            for k in range(size):
                result[o, k] += force[k]
            for other in range(first, last):
                result[other, 0] = result[o, 0]
    return result


@kernel
def take_subjects(sources: Array, subjects: Array, taken: Array, old: tuple[Array, ...], new: tuple[Array, ...]) -> None:
    """Copy the `taken` subjects' (effects, density, x, ε, slopes) from `new` to `old`."""
    for i in range(len(taken)):
        if taken[i]:
            old[1][i] = new[1][i]
            for o in range(subjects[FIRST_OCCASION, i], subjects[FIRST_OCCASION, i + 1]):
                for k in range(3):
                    old[0][o, k] = new[0][o, k]
            for a in range(subjects[FIRST_OWN, i], subjects[FIRST_OWN, i + 1]):
                old[2][a], old[3][a] = new[2][a], new[3][a]
    for s in range(len(sources)):
        if taken[sources[s, 2]]:
            for k in range(4):
                old[4][s, k] = new[4][s, k]


@kernel
def population_slopes(sources: Array, h: Array, groups: Array, effects: Array, slopes: Array) -> Array:
    """The likelihood's slopes in h up to `SLOPE` and then in `groups`, with the effects held."""
    result = np.zeros(SLOPE + 1 + groups.size)
    for k in range(3):
        sd = math.exp(h[SDS + k])
        for s in range(len(sources)):
            own = sd * effects[sources[s, OCCASION], k]
            result[k] += slopes[s, k]
            result[SLOPE + 1 + 3 * sources[s, GROUP] + k] += slopes[s, k]
            result[SDS + k] += slopes[s, k] * own
            if k == 0:
                result[SDS] += slopes[s, 3] * h[SLOPE] * own
                result[SLOPE] += slopes[s, 3] * own
    return result


@kernel
def factor_of(curvature: Array, precision: Array) -> Array:
    """As `subject_metrics`, for one matrix and a diagonal."""
    size = len(precision)
    result = np.zeros((size + 1, (size + LANES) & -LANES))
    for a in range(size):
        for b in range(size):
            result[a, b] = curvature[a, b] + precision[a] * (a == b)
    eliminate(result, result[size, :size], size)
    return result


@kernel
def move_population(metric: Array, slopes: Array, step: float, normals: Array, kept: Array, back: bool) -> Array:
    """A move or, on the way `back`, its log odds as the first entry."""
    size = len(slopes)
    force = np.zeros(metric.shape[1])
    for a in range(size):
        force[a] = slopes[a]
    if back:
        force[0] = _return_odds(metric, metric[size, :size], force, step, normals, kept)
    else:
        _leap(metric, metric[size, :size], force, step, normals, kept)
    return force[:size]


@kernel_part
def _move_sd(h: Array, at: int, prior: Array, count: float, squares: float, randoms: Array) -> None:
    """Metropolis steps on the log SD of `count` normal values, whose squares sum to `squares`."""
    if prior[1, at] == 0:
        return
    for n in range(0, len(randoms), 3):
        old = h[at]
        new = old + 2.2 * randoms[n] / math.sqrt(2 * count + prior[1, at])
        odds = count * (old - new) + 0.5 * squares * (math.exp(-2 * old) - math.exp(-2 * new))
        odds += 0.5 * prior[1, at] * ((old - prior[0, at]) ** 2 - (new - prior[0, at]) ** 2)
        if odds > -0.5 * (randoms[n + 1] ** 2 + randoms[n + 2] ** 2):  # the log of a uniform
            h[at] = new


@kernel
def recentre(h: Array, groups: Array, effects: Array, units: Array, prior: Array, normals: Array) -> None:
    """Move the means and SDs in place, holding every subject's kinetics. It is reversible.

    `units` is (2, kinetic, occasion): whether that is a value of its own, and its group, or -1 if
    any value spans groups. `prior` has the mean and the precision of h.
    """
    for k in range(len(normals)):
        nested = units[1, k, 0] >= 0
        counts, sums = np.zeros(len(groups)), np.zeros(len(groups))
        sd, squares = math.exp(h[SDS + k]), 0.0
        for o in range(len(effects)):
            effects[o, k] *= sd
            counts[max(units[1, k, o], 0)] += units[0, k, o]
            sums[max(units[1, k, o], 0)] += units[0, k, o] * effects[o, k]
            squares += units[0, k, o] * effects[o, k] ** 2
        moves = np.zeros(len(groups))
        for half in range(2):
            between = 0.0
            for g in range(len(groups)):
                between += groups[g, k] ** 2
            randoms = normals[k, 24 * half : 24 * half + 24]
            _move_sd(h, SDS + k, prior, counts.sum(), squares, randoms[:12])
            _move_sd(h, GROUP_SDS + k, prior, len(groups), between, randoms[12:])
            if half == 0:
                _move_means(h, k, groups, nested, prior, counts, sums, normals[k, 48:], moves)
                for g in range(len(groups)):
                    squares += moves[g] * (counts[g] * moves[g] - 2 * sums[g])
        sd = math.exp(h[SDS + k])
        for o in range(len(effects)):
            effects[o, k] = (effects[o, k] - moves[max(units[1, k, o], 0)]) / sd


@kernel_part
def _move_means(
    h: Array, k: int, groups: Array, nested: bool, prior: Array, counts: Array, sums: Array, normals: Array, moves: Array
) -> None:
    """Draw the mean, and any `nested` groups' departures from it. `moves` gets each group's change."""
    within = math.exp(2 * h[SDS + k])
    between = math.exp(2 * h[GROUP_SDS + k]) * nested
    precision, total = prior[1, k], prior[1, k] * (prior[0, k] - h[k])
    for g in range(len(groups) if nested else 1):
        weight = 1 / (within / counts[g] + between)
        precision += weight
        total += weight * (sums[g] / counts[g] + groups[g, k] * nested)
    move = (total / precision + normals[-1] / math.sqrt(precision)) * (prior[1, k] > 0)
    h[k] += move
    moves[0] = move
    for g in range(len(groups) * nested):
        precision = counts[g] / within + 1 / between
        centre = (sums[g] + counts[g] * (groups[g, k] - move)) / within / precision
        new = centre + normals[g] / math.sqrt(precision)
        moves[g] = move + new - groups[g, k]
        groups[g, k] = new
