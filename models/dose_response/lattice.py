"""Quadrature nodes for a posterior of one or two parameters."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from ..arrays import Array

_SHAPES = {1: (1200,), 2: (64, 96)}  # by dimension
_LEAST_SD = {1: (17.0,), 2: (2.5, 1.7)}  # of the posterior along each axis, in cells
_SPILL = 1e-6  # the most weight on the border
_MOST_NODES = 400_000
_GOLDEN = (math.sqrt(5) - 1) / 2


@cache
def _border(shape: tuple[int, ...]) -> Array:
    return np.flatnonzero(np.pad(np.zeros(np.subtract(shape, 2)), 1, constant_values=1))


class Lattice(NamedTuple):
    """Evenly spaced nodes within `reach` SDs of a normal distribution's mean.

    The last axis moves only the last parameter, along which every toxicity is monotone. Its rows
    are staggered, so that no two share a value of it and no boundary cuts them all alike.
    """

    mean: Array
    cov: Array
    shape: tuple[int, ...]
    reach: float = 6.5

    @classmethod
    def of(cls, mean: Array, cov: Array) -> Lattice:
        return cls(mean, cov, _SHAPES[len(mean)])

    def nodes(self) -> tuple[Array, float]:
        """The nodes, and the log of a cell's volume."""
        steps = 2 / (np.array(self.shape) - 1)
        places = np.indices(self.shape, float).reshape(len(self.shape), -1)
        if len(self.shape) > 1:
            places[-1] += (places[0] * _GOLDEN + 0.5) % 1 - 0.5
        root = self.reach * np.linalg.cholesky(self.cov)
        volume = float(np.log(np.diag(root) * steps).sum())
        return self.mean + (places.T * steps - 1) @ root.T, volume

    def coarse_axes(self, weights: Array, ess: float) -> list[bool]:
        """Whether the posterior is too narrow for each axis.

        A normal whose SD is s cells has a correlation of exp(-1 / 4s²) between neighbours' weights.
        """
        if len(self.shape) == 1:
            return [ess < 2 * math.sqrt(math.pi) * _LEAST_SD[1][0]]
        rows = weights.reshape(self.shape) @ np.ones(self.shape[1])
        shared = rows[1:] @ rows[:-1] / (rows @ rows), weights[1:] @ weights[:-1] * ess
        least = (math.exp(-0.25 / sd**2) for sd in _LEAST_SD[2])
        return [bool(x < limit) for x, limit in zip(shared, least, strict=True)]

    def spills(self, weights: Array) -> bool:
        return weights[_border(self.shape)].sum() > _SPILL

    def moved(self, mean: Array, cov: Array, wider: bool) -> Lattice:
        """Laid over a posterior with these moments, as far as this one can tell them."""
        floor = self.cov / math.prod(self.shape) / 20
        return Lattice(mean, cov + floor, self.shape, max(self.reach * (1.3 if wider else 1), 8.0))

    def finer(self, axes: list[bool]) -> Lattice:
        shape = tuple(size * (1 + coarse) for size, coarse in zip(self.shape, axes, strict=True))
        return self._replace(shape=shape) if math.prod(shape) <= _MOST_NODES else self

    def share_above(self, p: Array, limit: float) -> Array:
        """Each node's share of the probability that p > `limit`, by node and dose.

        It integrates a cubic through the weights along the last axis, up to the boundary.
        """
        margin = logit(np.clip(p, 1e-300, 1 - 1e-16)) - logit(limit)
        width = np.abs(np.gradient(margin.reshape(*self.shape, -1), axis=-2)).reshape(margin.shape)
        share = 1.0 * (margin > 0)
        near = np.abs(margin) < 2 * width
        cells = np.abs(margin[near]) / width[near]
        t, u = np.minimum(cells, 1), np.maximum(cells - 1, 0)
        area = t - t**2 / 4 - t**3 / 3 + t**4 / 8 - (u**2 - u**3 + u**4 / 4) / 6
        share[near] = 0.5 + np.sign(margin[near]) * area
        return share
