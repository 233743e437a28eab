"""The outcomes over which a look-ahead sums, and the table of their probabilities.

Each particle's row is normalised, so a particle too narrow for the nodes falls to the nearest, as
though the response had been rounded.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, log_softmax, softmax

from ....models.arrays import Array
from ....models.compiled import simd
from ....models.compiled.jit import kernel, kernel_part
from ....models.dose_response.rows import Rows
from ..posterior.belief import Belief
from .nodes import MOST_NODES, outcome_nodes

_MOST_JOINT, _LOG_FLOOR = 256, -60.0


class Table(NamedTuple):
    """f[column, particle], with a run of columns for each dose, and H(f) as [dose, particle]."""

    f: Array
    entropy: Array

    def summed(self, weighted: Array) -> Array:
        """Σ `weighted` f over particles, from (..., particle) to (..., column)."""
        unit = np.abs(weighted).max(axis=-1, keepdims=True) + 1e-300  # safe in single precision
        return (weighted / unit).astype(self.f.dtype, copy=False) @ self.f.T * unit


class Tables(NamedTuple):
    by_model: list[Table]
    starts: Array  # of each dose's columns


def most_columns(rows: Rows, cohort: int) -> int:
    """In a table, for each dose."""
    if rows.kinds == ("binary",):
        return cohort + 1
    single = math.prod(MOST_NODES[kind] for kind in rows.kinds)
    return single if cohort == 1 else min(math.comb(single + cohort - 1, cohort), _MOST_JOINT)


def _joint(logs: list[Array], weights: Sequence[Array], size: int) -> list[Array]:
    """From one subject's log probabilities to a cohort's, up to a constant for each particle.

    Every unordered set of outcomes is listed if they are few. Otherwise sets are sampled from the
    predictive distribution, the same way every time, and weighted by its inverse.
    """
    nodes = logs[0].shape[1]
    if math.comb(nodes + size - 1, size) <= _MOST_JOINT:
        sets = np.array(list(combinations_with_replacement(range(nodes), size)))
        counts = np.array([np.bincount(row, minlength=nodes) for row in sets])
        return [log @ counts.T - gammaln(counts + 1).sum(axis=1) for log in logs]
    rng = np.random.default_rng(0)
    pooled = np.vstack(logs)
    weight = np.concatenate(weights)
    sources = pooled[rng.choice(len(pooled), _MOST_JOINT, p=weight / weight.sum())]
    counts = rng.multinomial(size, softmax(sources, axis=1)).T.astype(float)
    joints = [log @ counts for log in logs]
    top = np.max([joint.max(axis=0) for joint in joints], axis=0)
    predictive = sum(w @ np.exp(joint - top) for w, joint in zip(weights, joints, strict=True))
    return [joint - top - np.log(predictive + 1e-300) for joint in joints]


def tables(beliefs: Sequence[Belief], doses: Array, cohort: int) -> Tables:
    """Each belief's table, on outcomes that they share. `doses` have any strata after them.

    Reading a table is most of a step's cost, so random particles get single precision. Its
    rounding is 100,000 times smaller than their Monte Carlo error.
    """

    def blank(belief: Belief, columns: int) -> Table:
        dtype = float if belief.fixed else np.float32
        size = len(belief.theta)
        return Table(np.empty((columns, size), dtype), np.empty((len(doses), size), dtype))

    rows = beliefs[0].model.rows
    if rows.kinds == ("binary",):
        ways = np.array([math.comb(cohort, k) for k in range(cohort + 1)], float)
        found = [blank(belief, len(doses) * len(ways)) for belief in beliefs]
        for belief, table in zip(beliefs, found, strict=True):
            _binomial(np.ascontiguousarray(belief.expected(doses).T), ways, *table)
        return Tables(found, np.arange(len(doses)) * len(ways))
    most = most_columns(rows, cohort)  # memory that is never written is free
    found = [blank(belief, len(doses) * most) for belief in beliefs]
    edges = [0]
    by_outcome = [outcome_nodes(beliefs, doses, place) for place in range(len(rows.kinds))]
    for d, each in enumerate(zip(*by_outcome, strict=True)):
        nodes, widths = zip(*each, strict=True)
        nodes = [x.ravel() for x in np.meshgrid(*nodes, indexing="ij")] if rows.others else nodes
        fields = rows.at_points(doses[d : d + 1], [x[:, None] for x in nodes])
        logs = [b.log_likelihood(*fields)[:, 0].T for b in beliefs]
        offsets = np.log(reduce(np.kron, widths))
        if cohort > 1:
            singles = [log_softmax(np.fmax(log.T + offsets, -1e300), axis=1) for log in logs]
            singles = [np.maximum(log, _LOG_FLOOR) for log in singles]
            logs = [log.T for log in _joint(singles, [b.weights for b in beliefs], cohort)]
            offsets = np.zeros(len(logs[0]))
        edges.append(edges[-1] + len(offsets))
        for log, (f, entropy) in zip(logs, found, strict=True):
            _normalise(np.ascontiguousarray(log), offsets, f[edges[-2] : edges[-1]], entropy[d])
    return Tables([Table(f[: edges[-1]], entropy) for f, entropy in found], np.array(edges[:-1]))


@kernel
def _normalise(log: Array, offsets: Array, f: Array, entropy: Array) -> None:
    """Fill f and H(f) from log weights by (outcome, particle), in the precision of f.

    A floor keeps later products away from 0 × ∞ and from subnormal numbers.
    """
    outcomes, particles = log.shape
    top = np.full(particles, -1e300)
    below, total = np.empty(particles, f.dtype), np.zeros(particles, f.dtype)
    mean = np.zeros(particles, f.dtype)
    for k in range(outcomes):
        offset = offsets[k]
        for i in range(particles):
            value = log[k, i] + offset
            top[i] = value if value > top[i] else top[i]
    for k in range(outcomes):
        offset = offsets[k]
        for i in range(particles):
            value = log[k, i] + offset - top[i]
            below[i] = min(value, 0.0) if value > _LOG_FLOOR else _LOG_FLOOR
        if f.itemsize == 4:
            for i in range(particles):
                f[k, i] = simd.exp_single(below[i])
        else:
            for i in range(particles):
                f[k, i] = simd.exp(below[i])
        for i in range(particles):
            total[i] += f[k, i]
            mean[i] += f[k, i] * below[i]
    for i in range(particles):
        entropy[i], total[i] = simd.log(float(total[i])) - mean[i] / total[i], 1 / total[i]
    for k in range(outcomes):
        for i in range(particles):
            f[k, i] *= total[i]


@kernel
def _binomial(p: Array, ways: Array, f: Array, entropy: Array) -> None:
    """Fill the table of how many respond. `ways` holds the binomial coefficients."""
    doses, particles = p.shape
    size = len(ways) - 1
    yes, power = np.empty(particles), np.empty(particles)
    for d in range(doses):
        rows, own = f[d * (size + 1) : (d + 1) * (size + 1)], entropy[d]
        for i in range(particles):
            x = (p[d, i] if p[d, i] < 1 - 2e-16 else 1 - 2e-16) if p[d, i] > 1e-30 else 1e-30
            rows[0, i] = 1 - x
            rows[1, i] = x
            yes[i] = x
        for i in range(particles):
            rare = min(yes[i], 1 - yes[i])
            own[i] = -size * (rare * simd.log(rare) + (1 - rare) * simd.log_near_one(-rare))
        if size == 1:
            continue
        for k in range(size + 1):
            for i in range(particles):
                power[i] = power[i] * yes[i] if k else 1.0
                rows[k, i] = ways[k] * power[i]
        for k in range(size, -1, -1):
            log_ways = math.log(ways[k])
            for i in range(particles):
                power[i] = power[i] * (1 - yes[i]) if k < size else 1.0
                rows[k, i] *= power[i]
                own[i] -= rows[k, i] * log_ways


@kernel_part
def _mean(weights: Array, values: Array) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * values[i]
    return total


@kernel
def predicted(weights: Array, f: Array, entropy: Array, starts: Array) -> tuple[Array, Array]:
    """m = Σ W f by column, and H(m) - Σ W H(f) by dose.

    A dose's last m is 1 minus the others, unless that would cost it too many digits.
    """
    m, information = np.empty(len(f)), np.empty(len(starts))
    for d in range(len(starts)):
        end = starts[d + 1] if d + 1 < len(starts) else len(f)
        left = 1.0
        gain = -_mean(weights, entropy[d])
        for k in range(starts[d], end):
            m[k] = left if k == end - 1 and left > 1e-3 else _mean(weights, f[k])
            left, gain = left - m[k], gain - m[k] * math.log(m[k] + 1e-300)
        information[d] = max(gain, 0.0)
    return m, information
