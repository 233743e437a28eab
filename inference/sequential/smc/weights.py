"""The loops over particles that SMC runs at every step."""

import math

import numpy as np

from ....models.arrays import Array
from ....models.compiled import simd
from ....models.compiled.jit import kernel


@kernel
def accumulate(total: Array, pointwise: Array, times: Array) -> None:
    """Add each row of log densities so many times. NaN and +∞ count as impossible."""
    for k in range(len(pointwise)):
        for i in range(len(total)):
            total[i] += times[k] * pointwise[k, i] if pointwise[k, i] < np.inf else -np.inf


@kernel
def reweighted(before: Array, power: float, column: Array) -> tuple[Array, Array, float, float]:
    """New log weights, `before` + `power` × `column`; the weights, their ESS and log sum."""
    log_weights, weights = np.empty(len(before)), np.empty(len(before))
    top = -np.inf
    total = 0.0
    squares = 0.0
    for i in range(len(weights)):
        log_weights[i] = before[i] + power * column[i] if column[i] < np.inf else -np.inf
    for value in log_weights:
        top = value if value > top else top
    for i in range(len(weights)):
        weights[i] = simd.exp(log_weights[i] - top)
    for i in range(len(weights)):
        total, squares = total + weights[i], squares + weights[i] ** 2
    for i in range(len(weights)):
        weights[i] *= 1 / total
    return log_weights, weights, total * total / squares, top + math.log(total)


@kernel
def systematic(weights: Array, size: int, lot: float) -> Array:
    """`size` indices by systematic resampling, from one uniform `lot`."""
    chosen = np.zeros(size + 1, np.int64)
    last = len(weights) - 1
    total = 0.0
    while not weights[last] > 0:
        last -= 1
    for i in range(last):  # each index is the number of cumulative weights below its point
        total += weights[i]
        chosen[min(int(total * size + lot), size)] += 1
    for n in range(1, size):
        chosen[n] += chosen[n - 1]
    return chosen[:size]
