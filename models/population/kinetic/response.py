"""The part of a response that is not linear: elimination and absorption.

    log g(τ) = ... + level - k (τ - w) + log(1 - exp(-(τ / τₐ)^γ)),   w = τₐ (1 - exp(-τ / 2τₐ))

A row of `kinetics` is (log k, log τₐ, log γ, level). A dose that is not absorbed has w = 0 and no
last term. A column of `table` describes a part, and `source` gives its row of `kinetics`.
"""

from typing import Any

import numpy as np
from pytensor.gradient import grad_undefined

from ...arrays import Array
from ...compiled.jit import KernelOp, kernel, kernel_part
from ...compiled.simd import exp, exp_in_place, log, log_in_place
from ...compiled.tensor import pt

LAG, LOG_LAG, ABSORBED, SPACING, SPAN = range(5)
# The rows of `work`: a part's kinetics, its log response, and what the slopes are made from.
RATE, LOG_TIME, TIME, SHAPE, LOGS = range(5)
_LOG_POWER, _WAITING, _LEFT, _OVER_SPAN, _OVER_SPACING, _SPARE, WORK_ROWS = range(5, 12)
NOTHING = -700.0  # the log of a concentration to which no dose adds


@kernel_part
def log_response(table: Array, work: Array) -> None:
    """Fill the row LOGS, without the level, from the rows before it. Short loops vectorise."""
    logs, rate, lag = work[LOGS], work[RATE], table[LAG]
    absorbs, sums = False, False
    for t in range(len(logs)):
        logs[t] = -rate[t] * lag[t]
    for t in range(len(logs)):
        absorbs |= table[ABSORBED, t] > 0
        sums |= table[SPACING, t] > 0
    if absorbs:
        _absorb(table, work)
    if sums:
        _sum_series(table, work)


@kernel_part
def _absorb(table: Array, work: Array) -> None:
    log_power, waiting, left, spare = work[_LOG_POWER], work[_WAITING], work[_LEFT], work[_SPARE]
    rate, log_time, time, shape = work[RATE], work[LOG_TIME], work[TIME], work[SHAPE]
    logs, lag, log_lag, absorbed = work[LOGS], table[LAG], table[LOG_LAG], table[ABSORBED]
    for t in range(len(logs)):
        log_power[t] = min(shape[t] * (log_lag[t] - log_time[t]), 4.0)
    for t in range(len(logs)):
        spare[t] = exp(max(log_power[t], -40.0))
    for t in range(len(logs)):
        waiting[t] = exp(max(-0.5 * lag[t] / time[t], -40.0))
    for t in range(len(logs)):
        left[t] = exp(-spare[t])
    for t in range(len(logs)):  # the absorbed share over the power, which is near 1 early on
        x = spare[t]
        spare[t] = log((1 - left[t]) / x if x > 1e-4 else 1 - x / 2 + x * x / 6)
    for t in range(len(logs)):
        spare[t] += log_power[t] + rate[t] * time[t] * (1 - waiting[t])
    for t in range(len(logs)):
        logs[t] += absorbed[t] * spare[t]


@kernel_part
def _sum_series(table: Array, work: Array) -> None:
    """Doses at a SPACING over a SPAN, each the last one decayed, are a geometric series."""
    logs, rate, whole, each = work[LOGS], work[RATE], work[_OVER_SPAN], work[_OVER_SPACING]
    for decayed, lengths in (whole, table[SPAN]), (each, table[SPACING]):
        for t in range(len(logs)):
            decayed[t] = exp(-min(max(rate[t] * lengths[t], 1e-12), 40.0))
    for t in range(len(logs)):
        logs[t] += log((1 - whole[t]) / (1 - each[t]))


@kernel_part
def _by_part(source: Array, kinetics: Array, natural: Array, work: Array) -> None:
    for s in range(len(kinetics)):
        for k in range(3):
            natural[s, k] = exp(kinetics[s, k])
    for t, s in enumerate(source):
        work[RATE, t], work[TIME, t], work[SHAPE, t] = natural[s, 0], natural[s, 1], natural[s, 2]
        work[LOG_TIME, t] = kinetics[s, 1]


@kernel
def response(source: Array, table: Array, kinetics: Array) -> Array:
    """Five rows: each part's log response, then its slopes in the four `kinetics`."""
    work, result = np.empty((WORK_ROWS, len(source))), np.zeros((5, len(source)))
    _by_part(source, kinetics, np.empty(kinetics.shape), work)
    log_response(table, work)
    for t in range(len(source)):
        rate = work[RATE, t]
        result[0, t] = work[LOGS, t] + kinetics[source[t], 3]
        result[1, t] = -rate * table[LAG, t]
        result[4, t] = 1.0
        if table[SPACING, t] > 0:
            for sign, row, over in (1, SPAN, _OVER_SPAN), (-1, SPACING, _OVER_SPACING):
                result[1, t] += sign * min(rate * table[row, t], 40.0) / (1 / work[over, t] - 1)
        if table[ABSORBED, t] > 0:
            log_power, waiting, left = work[_LOG_POWER, t], work[_WAITING, t], work[_LEFT, t]
            rising = exp(log_power) * left / (1 - left) if log_power > -18 else 1.0
            spared = rate * work[TIME, t] * (1 - waiting)
            result[1, t] += spared
            result[2, t] = spared - 0.5 * rate * table[LAG, t] * waiting - work[SHAPE, t] * rising
            result[3, t] = log_power * rising
    return result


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
    moved, natural = np.empty(kinetics.shape[1:]), np.empty(kinetics.shape[1:])
    work = np.empty((WORK_ROWS, len(source)))
    for d in range(len(kinetics)):
        highest = result[d]
        for m in range(len(weights)):
            for s in range(len(moved)):
                for k in range(4):
                    moved[s, k] = kinetics[d, s, k] + moves[d, m, k]
            _by_part(source, moved, natural, work)
            log_response(table, work)
            for t in range(len(source)):
                logs[m, t] = work[LOGS, t] + moved[source[t], 3]
                highest[t] = max(highest[t], logs[m, t]) if m else logs[m, t]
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
