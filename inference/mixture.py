"""A mixture of multivariate Student-t distributions: the samplers' independence proposal."""

import math
from typing import Self

import numpy as np

from ..models.arrays import Array
from ..models.compiled import simd
from ..models.compiled.jit import kernel

_FREEDOM = 7.0


class Mixture:
    """Component k is `centres[k]` + L e, where e is a standard t and L Lᵀ is `scales[k]`."""

    def __init__(self, weights: Array, centres: Array, scales: Array) -> None:
        self.weights, self.centres, self.scales = weights, centres, scales
        self.main_centre = centres[weights.argmax()]
        self.roots = np.linalg.cholesky(scales)
        self._log_weights = np.log(weights)

    @classmethod
    def covering(cls, mean: Array, covariance: Array) -> Self:
        """One t, a little wider than a distribution with these moments."""
        return cls(np.ones(1), mean[None], 0.85 * covariance[None])

    @property
    def pooled_scale(self) -> Array:
        """The mean scale matrix, without any rare and far-flung component."""
        main = self.weights > 0.015
        return np.average(self.scales[main], axis=0, weights=self.weights[main])

    @property
    def log_normaliser(self) -> float:
        """What `log_density` lacks."""
        half = self.centres.shape[1] / 2
        gammas = math.lgamma(_FREEDOM / 2 + half) - math.lgamma(_FREEDOM / 2)
        return gammas - half * math.log(_FREEDOM * math.pi)

    def __deepcopy__(self, memo: object) -> Mixture:
        return self  # it never changes

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        size = len(self.weights)
        which = rng.choice(size, count, p=self.weights) if size > 1 else np.zeros(count, int)
        normals = rng.standard_normal((count, self.centres.shape[1]))
        return _placed(self.centres, self.roots, which, normals, rng.chisquare(_FREEDOM, count))

    def candidates(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws of a lone t, half of which mirror the others, and their `log_density`."""
        (centre,) = self.centres
        thetas = _mirrored(self.draw((count + 1) // 2, rng), centre)[:count]
        return thetas, self.log_density(thetas)

    def by_component(self, thetas: Array) -> Array:
        """log (weight × density), up to a constant, as (component, point)."""
        return _by_component(self._log_weights, self.centres, self.roots, thetas)

    def log_density(self, thetas: Array) -> Array:
        parts = self.by_component(thetas)
        if len(parts) == 1 or len(thetas) == 1:  # the simplest way is then the quickest
            return parts.ravel() if len(parts) == 1 else np.logaddexp.reduce(parts)
        return (top := parts.max(axis=0)) + np.log(np.exp(parts - top).sum(axis=0))


@kernel
def _mirrored(points: Array, centre: Array) -> Array:
    """The points, and then their reflections in `centre`."""
    both = np.empty((2 * len(points), len(centre)))
    for j in range(len(centre)):
        for i in range(len(points)):
            both[i, j] = points[i, j]
            both[len(points) + i, j] = 2 * centre[j] - points[i, j]
    return both


@kernel
def _placed(centres: Array, roots: Array, which: Array, normals: Array, squares: Array) -> Array:
    """Turn each row of `normals`, in place, into a draw from its component."""
    for n in range(len(squares)):
        squares[n] = np.sqrt(_FREEDOM / squares[n])
    for n, k in enumerate(which):
        for i in range(normals.shape[1] - 1, -1, -1):
            total = 0.0
            for j in range(i + 1):
                total += roots[k, i, j] * normals[n, j]
            normals[n, i] = centres[k, i] + squares[n] * total
    return normals


@kernel
def _by_component(log_weights: Array, centres: Array, roots: Array, thetas: Array) -> Array:
    count, dimension = thetas.shape
    result, standard = np.zeros((len(centres), count)), np.empty((dimension, count))
    for k in range(len(centres)):
        at_centre = log_weights[k]
        for i in range(dimension):  # solves L e = θ - centre
            centre = centres[k, i]
            inverse = 1 / roots[k, i, i]
            at_centre += np.log(inverse)
            for n in range(count):
                standard[i, n] = (thetas[n, i] - centre) * inverse
            for j in range(i):
                factor = roots[k, i, j] * inverse
                for n in range(count):
                    standard[i, n] -= factor * standard[j, n]
            for n in range(count):
                result[k, n] += standard[i, n] ** 2 / _FREEDOM
        for n in range(count):
            result[k, n] = at_centre - (_FREEDOM + dimension) / 2 * simd.log(1 + result[k, n])
    return result
