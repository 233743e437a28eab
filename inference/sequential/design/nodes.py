"""The values of a count or a continuous outcome over which a look-ahead sums.

A sum over evenly spaced values of a smooth density is all but exact once they are an SD apart. So
the spacing follows the noise, and widens in the tails, and the number of values is bounded.
"""

import math
from collections.abc import Sequence

import numpy as np

from ....data import DataError
from ....models.arrays import Array
from ....models.dose_response.doses import as_dose, dose_text
from ....models.dose_response.rows import MISSING
from ..posterior.belief import Belief
from ..smc.weights import systematic

MOST_NODES = {"binary": 2, "count": 96, "continuous": 40}
_PILOTS, _FOR_QUARTILES = 12, 128  # particles
_SPACING, _EVEN = 0.9, 3.0  # in noise SDs; the predictive SDs over which it hardly widens
_RUNGS = np.cumsum(1.2 ** np.arange(45))  # in noise SDs, beyond the most extreme mean
_NEGLIGIBLE = 1e-4  # of a particle that is the most extreme in some parameter
_LARGEST = 1e15


class _Pilot:
    """A belief's extreme and usual particles at each point, and their likelihood of one outcome."""

    def __init__(self, belief: Belief, points: Array, place: int) -> None:
        self.belief, self.points, self.place = belief, points, place
        self.means = np.clip(belief.expectations(points)[place], -_LARGEST, _LARGEST)
        self.usual = self.means[systematic(belief.weights, _FOR_QUARTILES, 0.5)]
        self.chosen = systematic(belief.weights, _PILOTS, 0.5)
        self.extreme = np.r_[belief.theta.argmin(axis=0), belief.theta.argmax(axis=0)]

    def densities(self, values: Array, extreme: bool = False) -> Array:
        """(value, point) → (particle, value, point)."""
        rows = self.belief.model.rows
        outcomes = [values if k == self.place else MISSING for k in range(len(rows.kinds))]
        theta = self.belief.theta[self.extreme if extreme else self.chosen]
        logs = self.belief.log_likelihood(*rows.at_points(self.points, outcomes), theta=theta)
        return np.nan_to_num(np.exp(logs.swapaxes(1, 2)))


def _noise(pilot: _Pilot, whole: bool) -> Array:
    """By particle and point, the SD of a normal that is as high at the particle's own mean."""
    own = np.nan_to_num(pilot.means[pilot.chosen])
    heights = np.einsum("iij->ij", pilot.densities(own.round() if whole else own))
    return 1 / (math.sqrt(2 * math.pi) * np.maximum(heights, 1 / _LARGEST))


def _reach(pilots: list[_Pilot], start: Array, step: Array, whole: bool) -> Array:
    """By point, the first rung outward from `start` after which little is left of any particle."""
    rungs = start + step * _RUNGS[:, None]
    rungs = rungs.round().clip(-_LARGEST, _LARGEST) if whole else rungs
    heights = np.max([x.densities(rungs, extreme=True).max(axis=0) for x in pilots], axis=0)
    tails = np.cumsum((heights * np.abs(np.gradient(rungs, axis=0)))[::-1], axis=0)[::-1]
    first = (tails > _NEGLIGIBLE).sum(axis=0).clip(2, len(rungs) - 1)
    return np.take_along_axis(rungs, first[None], axis=0)[0]


def _counts(low: float, high: float, stride: float) -> tuple[Array, Array]:
    if (high - low) / stride < (most := MOST_NODES["count"]):
        nodes = np.arange(low, high + 1, stride)
        return nodes, np.full(len(nodes), stride)
    # Steps of 1 at the low end, which widen smoothly: s sinh(k / s) reaches the high end.
    s = 10.0
    for _ in range(40):
        s = (most - 1) / math.asinh((high - low) / s)
    nodes = np.round(low + s * np.sinh(np.arange(most) / s))
    return nodes, np.gradient(nodes)


def _continuous(
    low: float, high: float, spacing: float, centre: float, scale: float
) -> tuple[Array, Array]:
    first, last = math.asinh((low - centre) / scale), math.asinh((high - centre) / scale)
    v = np.linspace(
        first, last, int(min((last - first) * scale / spacing + 2, MOST_NODES["continuous"]))
    )
    return centre + scale * np.sinh(v), np.cosh(v)


def outcome_nodes(
    beliefs: Sequence[Belief], points: Array, place: int = 0
) -> list[tuple[Array, Array]]:
    """For each point, an outcome's values that serve all the beliefs, and their widths."""
    if (kind := beliefs[0].model.rows.kinds[place]) == "binary":
        return [(np.arange(2.0), np.ones(2))] * len(points)
    whole = kind == "count"
    pilots = [_Pilot(x, points, place) for x in beliefs]
    least = np.fmin.reduce([np.fmin.reduce(x.means) for x in pilots])
    most = np.fmax.reduce([np.fmax.reduce(x.means) for x in pilots])
    for dose in points[np.isnan(least)]:
        raise DataError(f"the model cannot take the dose {dose_text(as_dose(dose))}")
    noise = np.sort(np.vstack([_noise(x, whole) for x in pilots]), axis=0)
    spacing, usual = _SPACING * noise[0], noise[len(noise) // 2]
    if any(x.fixed for x in beliefs):  # nodes that never move must serve any later posterior
        spacing = spacing / MOST_NODES[kind]
    # A count's own noise grows with its mean, and the most extreme mean may be no pilot's.
    steps = [np.fmax(usual, np.sqrt(np.abs(x)) * whole) for x in (least, most)]
    low, high = _reach(pilots, least, -steps[0], whole), _reach(pilots, most, steps[1], whole)
    if whole:
        low = np.where(least >= 0, low.clip(0), low)
        at_zero = np.max([x.densities(np.zeros((1, len(points)))) for x in pilots], axis=(0, 1, 2))
        strides = np.where(at_zero > 1e-3, 1, spacing.clip(1) // 1)
        return list(map(_counts, low, high, strides, strict=True))
    means = np.sort(
        np.vstack([np.where(np.isnan(x.usual), least, x.usual) for x in pilots]), axis=0
    )
    lower, median, upper = means[len(means) * np.arange(1, 4) // 4]
    scale = _EVEN * np.hypot((upper - lower) / 1.35, usual)
    return list(map(_continuous, low, high, spacing, median, scale, strict=True))
