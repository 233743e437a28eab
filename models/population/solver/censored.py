"""Censored values, each a depth below its limit: their Gibbs draws, and their imputation."""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...compiled.jit import kernel
from .kalman import FIRST, Terms
from .marginal import eliminate, gram, posterior_from_gram, shared_posterior
from .subjects import condition
from .truncated import normal_excess, sequential_normals

_TIME_BINS = 10
_BLOCK_PASSES, _ROW_PASSES = 10, 3


class Imputed(NamedTuple):
    """Depths or log quantiles, the depths' log density, and the log of their truncated masses."""

    values: Array
    log_density: float
    log_mass: float


def impute(whitener: Array, z: Array, log_quantiles: Array) -> Imputed:
    """Depths δ, for a lower triangular `whitener` W that makes z - W δ standard normal."""
    equations = np.column_stack([z, whitener])
    first = np.zeros(len(z), np.int64)
    return Imputed(*sequential_normals(np.empty((0, 1)), equations, first, log_quantiles, True))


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
    """The depths, given c and the measured values, as the equations of `sequential_normals`."""
    p = terms.basis.shape[1]
    columns = np.empty((len(y), p + units.shape[1]))
    for row in terms.order:
        for j in range(columns.shape[1]):
            columns[row, j] = terms.basis[row, j] if j < p else units[row, j - p]
        columns[row, p] = y[row]
    solved, _, _, _ = condition(terms, columns, FIRST)
    result = np.empty((len(rows), columns.shape[1]))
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
def _given_measured(matrix: Array, equations: Array, sd: Array) -> Array:
    """c's (root, mean), from the Gram matrix of all rows less the censored rows' share."""
    for i in range(len(equations)):
        for j in range(len(matrix)):
            for k in range(j + 1):
                matrix[j, k] -= equations[i, j] * equations[i, k]
    return sd.reshape((-1, 1)) * posterior_from_gram(matrix, sd)


class CensoredValues:
    """Draws depths below the limit from their truncated normal conditionals.

    Single values move slowly where a whole time point is censored, because the typical curve
    follows them and they follow it. So the values of each time, and of each group at each time,
    first move as blocks, with the typical curve integrated out too.
    """

    def __init__(self, terms: Terms, censored: Array) -> None:
        keys = np.argsort(terms.order), terms.time, terms.subject
        self._by_subject = np.lexsort([key[censored] for key in keys])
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
        _, groups = np.unique(terms.basis[rows] != 0, axis=0, return_inverse=True)
        blocks += [block & (groups == g) for block in blocks for g in np.unique(groups)]
        self._blocks = np.unique([block for block in blocks if block.any()], axis=0)
        self._indicators = np.zeros((len(terms.time), len(self._blocks)))
        self._indicators[rows] = self._blocks.T

    def draw(self, terms: Terms, y: Array, depth: Array, rng: np.random.Generator) -> Array:
        """New depths, where `y` is the centred data at the present `depth`."""
        rows = self._rows
        p = len(terms.basis_sd)
        depth = depth[self._by_subject]
        limits = y[rows] + depth
        matrix, _ = gram(terms, np.hstack([terms.basis, self._indicators]), y)
        eliminate(matrix, terms.basis_sd)
        _move_blocks(matrix[p:, p:].copy(), self._blocks, depth, rng)
        y = y.copy()
        y[rows] = limits - depth
        shared = terms.basis_sd * shared_posterior(terms, y).draw(rng)
        self._columns[:, 0] = y - terms.basis @ shared
        solved, *_ = condition(terms._replace(order=self._order), self._columns, 0)
        _move_rows(solved[rows], self._first, depth, rng)
        return depth[self._back]

    def convert(self, terms: Terms, limits: Array, given: Array, to_depth: bool) -> Imputed:
        """Depths from log quantiles or the reverse, given the rest. `limits` is y at depth 0."""
        affected = Terms(self._order, *terms[1:])  # only the subjects with censored values
        equations = _triangular_rows(affected, limits, self._columns, self._rows, self._first)
        whole, _ = gram(terms, terms.basis, limits)
        shared = _given_measured(whole, equations, terms.basis_sd)
        given = given[self._by_subject]
        values, *logs = sequential_normals(shared, equations, self._first, given, to_depth)
        return Imputed(values[self._back], *logs)
