"""The sweep's proposals. Each changes its argument in place, and returns its log odds."""

import math
from typing import Any, NamedTuple

from .....models.arrays import Array
from .....models.compiled.jit import kernel_part
from .....models.population.kinetic.parameters import LEVEL_SD, NOISE, SHIFT

_FREEDOM = 1  # of the t distribution, beside one for each dimension


class Fitted(NamedTuple):
    """A t distribution for h at `places`: `root` (h - `centre`) is standard."""

    places: Array
    centre: Array
    root: Array
    inverse: Array


@kernel_part
def redraw(white: Array, places: range, step: float, greedy: bool, rng: Any) -> float:
    """A step toward a fresh draw from the standard t, which a `step` of 1 reaches.

    If `greedy`, the draw is normal and its odds are ignored: that is not exact, but leaves a tail.
    """
    size = len(places)
    before = after = _FREEDOM + size + 0.0
    for a in places:
        before += white[a] ** 2
    shape = (_FREEDOM + 2 * size) / 2
    scale = 1.0 if greedy else before / (2 * rng.standard_gamma(shape))
    spread = math.sqrt(step * (2 - step) * scale)
    for a in places:
        white[a] = (1 - step) * white[a] + spread * rng.standard_normal()
        after += white[a] ** 2
    return 0.0 if greedy else shape * math.log(after / before)


@kernel_part
def multiply(matrix: Array, x: Array, result: Array) -> None:
    for a in range(len(matrix)):
        result[a] = 0.0
        for b in range(len(matrix)):
            result[a] += matrix[a, b] * x[b]


@kernel_part
def redraw_variances(h: Array, fitted: Fitted, step: float, work: Array, rng: Any) -> float:
    apart, white = work[: len(h)], work[len(h) :]
    for a, at in enumerate(fitted.places):
        apart[a] = h[at] - fitted.centre[a]
    multiply(fitted.root, apart, white)
    odds = redraw(white, range(len(fitted.places)), step, False, rng)
    multiply(fitted.inverse, white, apart)
    for a, at in enumerate(fitted.places):
        h[at] = fitted.centre[a] + apart[a]
    return odds


@kernel_part
def exchange(h: Array, step: float, rng: Any) -> float:
    """Trade one variance for another, with their sum held: few samples a subject tell only that."""
    pairs = (NOISE, LEVEL_SD), (NOISE, SHIFT), (SHIFT, LEVEL_SD)
    first, second = pairs[int(3 * rng.random())]
    total = math.exp(2 * h[first]) + math.exp(2 * h[second])
    h[first] += step * rng.standard_normal()
    excess = 0.5 * math.log((math.exp(2 * h[first]) + math.exp(2 * h[second])) / total)
    h[first] -= excess
    h[second] -= excess
    return 0.0


@kernel_part
def flip(wild: Array, suspicion: Array, samples: range, level: int, rng: Any) -> float:
    """Turn one of a subject's indicators, chosen with the chance `suspicion`, or else the level's.

    Half the time a neighbour turns too: of two samples that disagree, either may be the wild one.
    """
    chance, chosen = rng.random(), level
    for j in samples:
        chance -= suspicion[j]
        if chance < 0:
            chosen = j
            break
    wild[chosen] = 1 - wild[chosen]
    side = int(4 * rng.random())
    other = chosen + samples.step * (2 * side - 1)
    if side < 2 and chosen != level and samples.start <= other < samples.stop and suspicion[other]:
        wild[other] = 1 - wild[other]
    return 0.0
