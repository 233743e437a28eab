"""How censored values follow the hyperparameters."""

import math

import numpy as np

from ....models.arrays import Array
from ....models.population.solver import CensoredValues, Imputed
from .densities import Conditional, Point, PopulationGraphs


class FollowingConditional(Conditional):
    """The density of θ when the censored values keep their quantiles, not their depths.

    Depths held fixed would pin θ, as real measurements do. Their quantiles in a sequential
    imputation (Geweke, Hajivassiliou and Keane) say almost nothing about it.
    """

    def __init__(self, graphs: PopulationGraphs, free: list[str], point: Point) -> None:
        super().__init__(graphs.log_density, graphs.names, free, point)
        self._terms_at, self._name = graphs.bind_terms(), str(graphs.depth)
        _, censored, terms = self._terms_at(point)
        self._values = CensoredValues(terms, censored)
        self._log_depth = np.empty(len(censored))
        self._at_limits = {self._name: np.full(len(censored), -np.inf)}

    def load(self, point: Point) -> Array:
        theta = super().load(point)
        self._arguments[self._names.index(self._name)] = self._log_depth
        self._point = dict(zip(self._names, self._arguments, strict=True)) | self._at_limits
        self._quantiles = self._convert(np.exp(point[self._name]), to_depth=False).values
        return theta

    def _convert(self, given: Array, to_depth: bool) -> Imputed:
        limits, _, terms = self._terms_at(self._point)
        return self._values.convert(terms, limits, given, to_depth)

    def __call__(self, theta: Array) -> float:
        self._theta[:] = theta
        depth, log_density, _ = self._convert(self._quantiles, to_depth=True)
        if not (depth.min() > 0 and math.isfinite(log_density)):
            return -np.inf
        np.log(depth, out=self._log_depth)
        return super().__call__(theta) - self._log_depth.sum() - log_density

    def values(self, theta: Array) -> Point:
        self._theta[:] = theta
        depth = self._convert(self._quantiles, to_depth=True).values
        return super().values(theta) | {self._name: np.log(np.maximum(depth, 1e-300))}
