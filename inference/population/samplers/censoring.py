"""Censored values: their Gibbs draws, and how they follow the hyperparameters."""

import math

import numpy as np

from ....models.arrays import Array
from ....models.compiled.jit import kernel
from ....models.population.solver.kalman import FIRST, Terms
from ....models.population.solver.marginal import (
    eliminate,
    gram,
    posterior_from_gram,
    shared_posterior,
)
from ....models.population.solver.subjects import condition
from ....models.population.solver.truncated import inverse_log_cdf, log_cdf, normal_excess
from .densities import Conditional, Point, PopulationGraphs

_TIME_BINS = 10
_BLOCK_PASSES, _ROW_PASSES = 10, 3


@kernel
def _move_blocks(schur: Array, blocks: Array, depth: Array, rng: np.random.Generator) -> None:
    """Raise or lower each block of values as one. `schur` is (G, y)ᵀ Var(y)⁻¹ (G, y)."""
    count = len(blocks)
    pull = schur[count, :count].copy()
    for _ in range(_BLOCK_PASSES):
        for b in range(count):
            room = np.inf
            for i in range(len(depth)):
                room = min(room, depth[i]) if blocks[b, i] else room
            root = math.sqrt(schur[b, b])
            left = normal_excess(-room * root - pull[b] / root, rng) / root
            for i in range(len(depth)):
                depth[i] = depth[i] - room + left if blocks[b, i] else depth[i]
            for other in range(count):
                pull[other] += (room - left) * schur[max(b, other), min(b, other)]


@kernel
def _move_rows(solved: Array, first: Array, depth: Array, rng: np.random.Generator) -> None:
    """Redraw each value given c. `solved` is V⁻¹ (y - H c, unit vectors) at the censored rows."""
    for _ in range(_ROW_PASSES):
        for i in range(len(depth)):
            column = 1 + i - first[i]
            root = math.sqrt(solved[i, column])
            drawn = normal_excess(-depth[i] * root - solved[i, 0] / root, rng) / root
            other = first[i]
            while other < len(depth) and first[other] == first[i]:
                solved[other, 0] += (depth[i] - drawn) * solved[other, column]
                other += 1
            depth[i] = drawn


@kernel
def _triangular_rows(terms: Terms, y: Array, units: Array, rows: Array, first: Array) -> Array:
    """Write the censored values δ, given c and the measured ones, as independent equations.

    Row i is (w_H, w_y, U), with U δ + w_y - w_H c ~ N(0, 1), where U ends at the row's own value.
    """
    p = terms.basis.shape[1]
    columns = np.empty((len(y), p + units.shape[1]))
    for row in terms.order:
        for j in range(columns.shape[1]):
            columns[row, j] = terms.basis[row, j] if j < p else units[row, j - p]
        columns[row, p] = y[row]
    solved, result = condition(terms, columns, FIRST)[0], np.empty((len(rows), columns.shape[1]))
    for i in range(len(rows) - 1, -1, -1):
        own = p + 1 + i - first[i]
        root = math.sqrt(solved[rows[i], own])
        for j in range(own + 1):
            result[i, j] = solved[rows[i], j] / root
        for earlier in range(first[i], i):
            weight = result[i, p + 1 + earlier - first[i]]
            for j in range(own):
                solved[rows[earlier], j] -= weight * result[i, j]
    return result


@kernel
def _walk(
    matrix: Array, sd: Array, equations: Array, first: Array, given: Array, to_depth: bool
) -> tuple[Array, float]:
    """Convert log quantiles to depths, or back, with the log density of the depths so drawn.

    Each value in turn is a truncated normal given the measured values and those before it. After
    each, Potter's square-root update revises the posterior of c. `matrix` is the Gram matrix.
    """
    p = len(sd)
    for i in range(len(equations)):  # leaves the measured rows' share
        for j in range(p + 1):
            for k in range(j + 1):
                matrix[j, k] -= equations[i, j] * equations[i, k]
    posterior = posterior_from_gram(matrix, sd)
    result, seen, log_density = np.empty(len(given)), np.empty(p + 1), 0.0
    depth = result if to_depth else given
    for i in range(len(given)):
        for k in range(p + 1):
            seen[k] = 0.0
        for j in range(p):
            for k in range(p + 1):
                seen[k] += sd[j] * equations[i, j] * posterior[j, k]
        mean, variance = seen[p] - equations[i, p], 1.0
        for earlier in range(first[i], i):
            mean += equations[i, p + 1 + earlier - first[i]] * depth[earlier]
        for k in range(p):
            variance += seen[k] ** 2
        root = math.sqrt(variance)
        bound, spread = -mean / root, root / equations[i, p + 1 + i - first[i]]
        mass = log_cdf(bound)
        z = inverse_log_cdf(given[i] + mass) if to_depth else bound - given[i] / spread
        result[i] = spread * (bound - z) if to_depth else log_cdf(z) - mass
        log_density -= 0.5 * z * z + math.log(spread) + mass
        for j in range(p):
            gain = 0.0
            for k in range(p):
                gain += posterior[j, k] * seen[k]
            posterior[j, p] += gain * z / root
            for k in range(p):
                posterior[j, k] -= gain / (variance + root) * seen[k]
    return result, log_density


class CensoredValues:
    """Draws depths below the limit from their truncated normal conditionals.

    Single values move slowly where a whole time point is censored, because the typical curve
    follows them and they follow it. So the values of each time, and of each group at each time,
    first move as blocks, with the typical curve integrated out too.
    """

    def __init__(self, terms: Terms, censored: Array) -> None:
        self._by_subject = np.lexsort((terms.time[censored], terms.subject[censored]))
        self._back = np.argsort(self._by_subject)
        self._rows = rows = censored[self._by_subject]
        self._first = np.searchsorted(terms.subject[rows], terms.subject[rows])
        slot = np.arange(len(rows)) - self._first
        self._columns = np.zeros((len(terms.time), slot.max() + 2))
        self._columns[rows, slot + 1] = 1.0
        self._order = terms.order[np.isin(terms.subject[terms.order], terms.subject[rows])]

        times = np.unique(terms.time[rows])
        widest = np.argsort(-np.diff(times).round(9), kind="stable")[: _TIME_BINS - 1]
        bins = np.searchsorted(np.sort(times[widest]), terms.time[rows])
        blocks = [bins == b for b in np.unique(bins)]
        groups = np.unique(terms.basis[rows] != 0, axis=0, return_inverse=True)[1]
        blocks += [block & (groups == g) for block in blocks for g in np.unique(groups)]
        self._blocks = np.unique([block for block in blocks if block.any()], axis=0)
        self._indicators = np.zeros((len(terms.time), len(self._blocks)))
        self._indicators[rows] = self._blocks.T

    def draw(self, terms: Terms, y: Array, depth: Array, rng: np.random.Generator) -> Array:
        """New depths, where `y` is the centred data at the present `depth`."""
        rows, p, depth = self._rows, len(terms.basis_sd), depth[self._by_subject]
        limits = y[rows] + depth
        matrix, _ = gram(terms, np.hstack([terms.basis, self._indicators]), y)
        eliminate(matrix, terms.basis_sd)
        _move_blocks(matrix[p:, p:].copy(), self._blocks, depth, rng)
        y = y.copy()
        y[rows] = limits - depth
        shared = shared_posterior(terms, y) @ np.append(rng.standard_normal(p), 1.0)
        self._columns[:, 0] = y - terms.basis @ (terms.basis_sd * shared)
        solved = condition(Terms(self._order, *terms[1:]), self._columns, 0)[0]
        _move_rows(solved[rows], self._first, depth, rng)
        return depth[self._back]

    def convert(
        self, terms: Terms, limits: Array, given: Array, to_depth: bool
    ) -> tuple[Array, float]:
        """Depths from log quantiles or the reverse, by `_walk`. `limits` is y at depth 0."""
        matrix, _ = gram(terms, terms.basis, limits)
        affected = Terms(self._order, *terms[1:])
        equations = _triangular_rows(affected, limits, self._columns, self._rows, self._first)
        given = given[self._by_subject]
        result, log_density = _walk(matrix, terms.basis_sd, equations, self._first, given, to_depth)
        return result[self._back], log_density


class FollowingConditional(Conditional):
    """The density of θ when the censored values keep their quantiles, not their depths.

    Depths held fixed would pin θ, as real measurements do. Their quantiles in a sequential
    imputation (Geweke, Hajivassiliou and Keane) say almost nothing about it.
    """

    def __init__(self, graphs: PopulationGraphs, free: list[str], point: Point) -> None:
        super().__init__(graphs.density, graphs.names, free, point)
        self._terms_at, self._name = graphs.bind_terms(), str(graphs.depth)
        _, censored, terms = self._terms_at(point)
        self._values = CensoredValues(terms, censored)
        self._log_depth = np.empty(len(censored))
        self._at_limits = {self._name: np.full(len(censored), -np.inf)}

    def load(self, point: Point) -> Array:
        theta = super().load(point | {self._name: self._log_depth})
        self._point = point | self._at_limits | self._views
        self._quantiles = self._convert(np.exp(point[self._name]), to_depth=False)[0]
        return theta

    def _convert(self, given: Array, to_depth: bool) -> tuple[Array, float]:
        limits, _, terms = self._terms_at(self._point)
        return self._values.convert(terms, limits, given, to_depth)

    def __call__(self, theta: Array) -> float:
        self._theta[:] = theta
        depth, log_density = self._convert(self._quantiles, to_depth=True)
        if not (depth.min() > 0 and math.isfinite(log_density)):
            return -np.inf
        np.log(depth, out=self._log_depth)
        return super().__call__(theta) - self._log_depth.sum() - log_density

    def values(self, theta: Array) -> Point:
        self._theta[:] = theta
        depth = self._convert(self._quantiles, to_depth=True)[0]
        return super().values(theta) | {self._name: np.log(np.maximum(depth, 1e-300))}
