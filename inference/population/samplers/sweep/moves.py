"""The kinetics, the likelihood's slopes in them, and Langevin's proposal.

`effects` is (occasion, kinetic), standardised, with a subject's rate repeated in their occasions.
`groups` is (group, kinetic), in logs. `h` is as `Hyperpriors` has it.
"""

import math

import numpy as np

from .....models.arrays import Array
from .....models.compiled.jit import kernel, kernel_part
from .....models.compiled.lanes import backward, forward
from .....models.population.kinetic.laplace import FIRST_OCCASION, GROUP, OCCASION
from .hyperpriors import SDS, SLOPE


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
    """The likelihood's slopes in each occasion's log kinetics. The rate's is the subject's."""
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
def leap(
    metric: Array, pivots: Array, force: Array, step: float, normals: Array, kept: Array
) -> None:
    """Langevin's move, which at a `step` of 1 is Newton's with an independent error.

    `force` becomes the move. `kept` gets it whitened, for `return_odds`.
    """
    _pull(metric, pivots, force)
    for a in range(len(pivots)):
        force[a] = kept[a] = step * force[a] + math.sqrt(step * (2 - step)) * normals[a]
    backward(metric, pivots, force, len(pivots))


@kernel_part
def return_odds(
    metric: Array, pivots: Array, force: Array, step: float, normals: Array, kept: Array
) -> float:
    """The log of the density of leaping back, under the new `force`, over that of the leap."""
    _pull(metric, pivots, force)
    odds = 0.0
    for a in range(len(pivots)):
        odds += 0.5 * (normals[a] ** 2 - (kept[a] + step * force[a]) ** 2 / (step * (2 - step)))
    return odds


@kernel
def population_slopes(
    sources: Array, h: Array, groups: Array, effects: Array, slopes: Array
) -> Array:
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
