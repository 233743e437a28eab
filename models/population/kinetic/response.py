"""The part of a response that is not linear: elimination and absorption.

    log g(τ) = ... + level - k (τ - w) + log(1 - exp(-(τ / τₐ)^γ)),   w = τₐ (1 - exp(-τ / 2τₐ))

A row of `kinetics` is (log k, log τₐ, log γ, level). A dose that is not absorbed has w = 0 and no
last term. A column of `table` describes a part, and `source` gives its row of `kinetics`.
"""

import math
from typing import Any

import numpy as np
from pytensor.gradient import grad_undefined

from ...arrays import Array
from ...compiled.jit import KernelOp, kernel, kernel_part
from ...compiled.simd import exp_in_place, log_in_place
from ...compiled.tensor import pt

LAG, LOG_LAG, ABSORBED, SPACING, SPAN = range(5)
NOTHING = -700.0  # the log of a concentration to which no dose adds


@kernel
def response(source: Array, table: Array, kinetics: Array) -> Array:
    """Five rows: each part's log response, then its slopes in the four `kinetics`."""
    count = len(source)
    result = np.zeros((5, count))
    natural = kinetics.ravel().copy()
    exp_in_place(natural)
    absorbs = False
    for t in range(count):
        result[1, t] = -natural[4 * source[t]] * table[LAG, t]
        result[0, t] = kinetics[source[t], 3] + result[1, t]
        result[4, t] = 1.0
        absorbs |= table[ABSORBED, t] > 0
        if table[SPACING, t] > 0:  # a geometric series
            for sign, row in ((1, SPAN), (-1, SPACING)):
                decay = natural[4 * source[t]] * table[row, t]
                result[0, t] += sign * math.log(-math.expm1(-decay))
                result[1, t] += sign * decay / math.expm1(decay)
    if absorbs:
        _absorb(source, table, kinetics, natural, np.empty((5, count)), result)
    return result


@kernel_part
def _absorb(
    source: Array, table: Array, kinetics: Array, natural: Array, work: Array, result: Array
) -> None:
    log_power, power, waiting, left, log_ratio = work[0], work[1], work[2], work[3], work[4]
    for t in range(len(source)):
        s = source[t]
        log_power[t] = min(natural[4 * s + 2] * (table[LOG_LAG, t] - kinetics[s, 1]), 4.0)
        power[t] = max(log_power[t], -40.0)
        waiting[t] = max(-0.5 * table[LAG, t] / natural[4 * s + 1], -40.0)
    exp_in_place(power)
    exp_in_place(waiting)
    for t in range(len(source)):
        left[t] = -power[t]
    exp_in_place(left)
    for t in range(len(source)):  # the absorbed share over the power, which is near 1 early on
        x = power[t]
        log_ratio[t] = (1 - left[t]) / x if x > 1e-4 else 1 - x / 2 + x * x / 6
        left[t] /= log_ratio[t]
    log_in_place(log_ratio)
    for t in range(len(source)):
        if table[ABSORBED, t] > 0:
            s = source[t]
            spared = natural[4 * s] * natural[4 * s + 1] * (1 - waiting[t])
            result[0, t] += log_power[t] + log_ratio[t] + spared
            result[1, t] += spared
            slower = spared - 0.5 * natural[4 * s] * table[LAG, t] * waiting[t]
            result[2, t] = slower - natural[4 * s + 2] * left[t]
            result[3, t] = log_power[t] * left[t]


@kernel_part
def add_up(starts: Array, logs: Array, totals: Array, sums: Array) -> None:
    """`totals` = log Σ exp over each target's parts. `logs` / `sums` become the parts' shares."""
    for j in range(len(totals)):
        totals[j] = NOTHING
        for t in range(starts[j], starts[j + 1]):
            totals[j] = max(totals[j], logs[t]) if t > starts[j] else logs[t]
        for t in range(starts[j], starts[j + 1]):
            logs[t] = max(logs[t] - totals[j], -50.0)
    exp_in_place(logs)
    for j in range(len(totals)):
        total = 0.0
        for t in range(starts[j], starts[j + 1]):
            total += logs[t]
        for t in range(starts[j], starts[j + 1]):
            logs[t] /= total
        sums[j] = max(total, 1.0)
    log_in_place(sums)
    for j in range(len(totals)):
        totals[j] += sums[j]


@kernel
def totals(starts: Array, logs: Array) -> Array:
    """`add_up` for each row of `logs`, which become shares."""
    result = np.empty((len(logs), len(starts) - 1))
    sums = np.empty(len(starts) - 1)
    for d in range(len(logs)):
        add_up(starts, logs[d], result[d], sums)
    return result


@kernel
def mean_response(
    source: Array, table: Array, kinetics: Array, moves: Array, weights: Array
) -> Array:
    """log Σ `weights` g, by draw and part, over subjects whose `kinetics` differ by `moves`.

    `kinetics` is (draw, source, 4), and `moves` is (draw, subject, 4).
    """
    result = np.empty((len(kinetics), len(source)))
    logs = np.empty((len(weights), len(source)))
    moved = np.empty(kinetics.shape[1:])
    for d in range(len(kinetics)):
        highest = result[d]
        for m in range(len(weights)):
            for s in range(len(moved)):
                for k in range(4):
                    moved[s, k] = kinetics[d, s, k] + moves[d, m, k]
            found = response(source, table, moved)
            for t in range(len(source)):
                logs[m, t] = found[0, t]
                highest[t] = max(highest[t], found[0, t]) if m else found[0, t]
        if len(weights) > 1:
            total = np.zeros(len(source))
            for m in range(len(weights)):
                for t in range(len(source)):
                    logs[m, t] = max(logs[m, t] - highest[t], -50.0)
                exp_in_place(logs[m])
                for t in range(len(source)):
                    total[t] += weights[m] * logs[m, t]
            log_in_place(total)
            for t in range(len(source)):
                highest[t] += total[t]
    return result


class Response(KernelOp):
    """(source, table, kinetics) → `response`. Only its first row can be differentiated."""

    compute = staticmethod(response)
    takes, gives = (("int64", 1), ("float64", 2), ("float64", 2)), (("float64", 2),)
    shapes = staticmethod(lambda source, *others: [(5, *source)])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        source, table, kinetics = inputs
        by_kinetics = pt.zeros_like(kinetics)[source].inc((outputs[0][1:] * cotangents[0][0]).T)
        return [grad_undefined(self, 0, source), grad_undefined(self, 1, table), by_kinetics]
