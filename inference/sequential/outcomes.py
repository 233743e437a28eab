"""The outcomes over which a look-ahead sums, and the table of their probabilities.

Counts are taken one by one while they are few. Otherwise, and for continuous responses, the sum is
a quadrature on a bounded number of nodes. Each particle's row is normalised, so a particle too
narrow for the nodes falls to the nearest, as though the response had been rounded.
"""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from ...data import DataError
from ...models import simd
from ...models.jit import Array, kernel
from .belief import Belief

NEGLECTED = 1e-8
_MOST_COUNTS, _CONTINUOUS_NODES, _MOST_JOINT = 160, 72, 256
_LARGEST = 1e15


class Table(NamedTuple):
    """f[particle, column] with a run of columns for each dose, and each run's entropy H(f)."""

    f: Array
    entropy: Array


def _reach(beliefs: Sequence[Belief], dose: float, start: float, step: float) -> float:
    """Go outward from the most extreme mean until each particle's tail is negligible.

    Past its mode a density falls, so its height at one rung bounds the mass up to the next.
    """
    whole = beliefs[0].model.outcomes == "count"
    rungs = np.array([start])
    for first in range(0, 160, 10):
        rungs = start + step * (1.5 ** np.arange(first, first + 11) - 1)
        rungs = np.clip(np.round(rungs), -_LARGEST, _LARGEST) if whole else rungs
        doses = np.full(10, dose)
        top = np.fmax.reduce(
            [np.fmax.reduce(b.log_likelihood(doses, rungs[:-1].copy())) for b in beliefs]
        )
        masses = np.exp(np.fmax(top, -np.inf)) * np.maximum(np.abs(np.diff(rungs)), whole)
        tails = np.cumsum(masses[::-1])[::-1]
        falling = np.r_[masses[1:] <= masses[:-1], masses[-1] == 0]
        if (done := (tails < NEGLECTED / 4) & falling).any() and rungs[done.argmax()] != start:
            return float(rungs[done.argmax()])
        if done.any() and masses.max() == 0 and whole:
            return start
    return float(rungs[-1])


def outcome_nodes(beliefs: Sequence[Belief], dose: float) -> tuple[Array, Array]:
    """Responses at one dose that serve all the beliefs, and the width that each stands for."""
    means = np.concatenate([b.expected(np.array([dose]))[:, 0] for b in beliefs])
    means = np.clip(means[~np.isnan(means)], -_LARGEST, _LARGEST)
    if not len(means):
        raise DataError(f"the model cannot take the dose {dose:g}")
    least, most = means.min(), means.max()
    if beliefs[0].model.outcomes == "count":
        low = _reach(beliefs, dose, math.floor(least), -max(1, math.sqrt(abs(least)))) + 1
        high = _reach(beliefs, dose, math.ceil(most), max(1, math.sqrt(abs(most))))
        if high - low < _MOST_COUNTS:
            return np.arange(low, high + 1), np.ones(int(high - low) + 1)
        # Steps of 1 at the low end, which widen smoothly: s sinh(k / s) reaches the high end.
        k, s = np.arange(_MOST_COUNTS), 10.0
        for _ in range(40):
            s = k[-1] / math.asinh((high - low) / s)
        nodes = np.round(low + s * np.sinh(k / s))
        return nodes, np.gradient(nodes)
    quartiles = np.quantile(means, [0.25, 0.5, 0.75])
    step = max((quartiles[2] - quartiles[0]) / 4, 1e-9 * abs(quartiles[1]), 1e-100)
    low, high = _reach(beliefs, dose, least, -step), _reach(beliefs, dose, most, step)
    # The nodes are densest where the means are, or across part of the noise if that is wider.
    scale = max(4 * step, min(least - low, high - most) / 30)
    ends = np.arcsinh((np.array([low, high]) - quartiles[1]) / scale)
    v = np.linspace(ends[0], ends[1], _CONTINUOUS_NODES)
    return quartiles[1] + scale * np.sinh(v), np.cosh(v)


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
    rng, pooled, weight = np.random.default_rng(0), np.vstack(logs), np.concatenate(weights)
    sources = pooled[rng.choice(len(pooled), _MOST_JOINT, p=weight / weight.sum())]
    counts = rng.multinomial(size, softmax(sources, axis=1)).T.astype(float)
    joints = [log @ counts for log in logs]
    top = np.max([joint.max(axis=0) for joint in joints], axis=0)
    predictive = sum(w @ np.exp(joint - top) for w, joint in zip(weights, joints, strict=True))
    return [joint - top - np.log(predictive + 1e-300) for joint in joints]


def tables(beliefs: Sequence[Belief], doses: Array, cohort: int) -> tuple[list[Table], Array]:
    """Each belief's table, on outcomes that they share, and where each dose's columns start."""
    if beliefs[0].model.outcomes == "binary":
        ways = np.array([math.comb(cohort, k) for k in range(cohort + 1)], float)
        found = [_binomial(np.ascontiguousarray(b.expected(doses).T), ways) for b in beliefs]
        return [Table(f.T, entropy.T) for f, entropy in found], np.arange(len(doses)) * (cohort + 1)
    blocks = []
    for dose in doses:
        nodes, widths = outcome_nodes(beliefs, dose)
        logs = [
            b.log_likelihood(np.full(len(nodes), dose), nodes) + np.log(widths) for b in beliefs
        ]
        parts = [_normalised(np.ascontiguousarray(log.T)) for log in logs]
        if cohort > 1:
            logs = _joint([part[0].T for part in parts], [b.weights for b in beliefs], cohort)
            parts = [_normalised(np.ascontiguousarray(log.T)) for log in logs]
        blocks.append([part[1:] for part in parts])
    starts = np.cumsum([0, *(len(block[0][0]) for block in blocks[:-1])])
    by_belief = (zip(*parts, strict=True) for parts in zip(*blocks, strict=True))
    return [Table(np.vstack(f).T, np.array(entropy).T) for f, entropy in by_belief], starts


@kernel
def _normalised(log: Array) -> tuple[Array, Array, Array]:
    """From log weights by (outcome, particle): log f, f and H(f), with each f summing to 1.

    A floor keeps later products away from 0 × ∞ and from subnormal numbers.
    """
    outcomes, particles = log.shape
    top, total, entropy = np.full(particles, -1e300), np.zeros(particles), np.zeros(particles)
    f = np.empty((outcomes, particles))
    for k in range(outcomes):
        for i in range(particles):
            log[k, i] = log[k, i] if log[k, i] > -1e300 else -1e300
            top[i] = log[k, i] if log[k, i] > top[i] else top[i]
    for k in range(outcomes):
        for i in range(particles):
            log[k, i] = log[k, i] - top[i] if log[k, i] - top[i] > -300 else -300.0
            f[k, i] = simd.exp(log[k, i])
            total[i] += f[k, i]
    log_total = np.log(total)
    for k in range(outcomes):
        for i in range(particles):
            log[k, i], f[k, i] = log[k, i] - log_total[i], f[k, i] / total[i]
            entropy[i] -= f[k, i] * log[k, i]
    return log, f, entropy


@kernel
def _binomial(p: Array, ways: Array) -> tuple[Array, Array]:
    """The transposed table of how many respond. `ways` holds the binomial coefficients."""
    (doses, particles), size = p.shape, len(ways) - 1
    f, entropy = np.empty((doses * (size + 1), particles)), np.empty((doses, particles))
    yes, power = np.empty(particles), np.empty(particles)
    for d in range(doses):
        first = d * (size + 1)
        for i in range(particles):
            yes[i] = x = (
                (p[d, i] if p[d, i] < 1 - 2e-16 else 1 - 2e-16) if p[d, i] > 1e-30 else 1e-30
            )
            entropy[d, i] = -size * (x * simd.log(x) + (1 - x) * simd.log(1 - x))
        for k in range(size + 1):
            for i in range(particles):
                f[first + k, i] = f[first + k - 1, i] * yes[i] if k else 1.0
        for k in range(size, -1, -1):
            way, log_way = ways[k], math.log(ways[k])
            for i in range(particles):
                power[i] = power[i] * (1 - yes[i]) if k < size else 1.0
                f[first + k, i] *= way * power[i]
                entropy[d, i] -= f[first + k, i] * log_way
    return f, entropy
