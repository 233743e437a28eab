"""A proposal that bends with the posterior, for ridges and funnels that a t cannot follow.

In standard units, each coordinate is x = m + s z, where z is a standard t's. The mean m is a
quadratic in the later coordinates, and log s is linear in them. Both are fitted by least squares.
"""

from typing import Any

import numpy as np

from ....models.arrays import Array
from ....models.compiled import simd
from ....models.compiled.jit import kernel
from ...mixture import Mixture

_REACH = 2.5  # in SDs: further out, m runs straight and s is level
_PARTICLES_A_TERM = 20
_SOFTENING = 0.3  # of the residuals' SD, added before their logs are taken


def _count(earlier: int) -> int:
    return 1 + earlier * (earlier + 7) // 2


def can_bend(particles: int, dimension: int) -> bool:
    return dimension > 1 and particles >= _PARTICLES_A_TERM * _count(dimension - 1)


@kernel
def _mapped(
    means: Array, spreads: Array, given: Array, draws: bool, terms: Array
) -> tuple[Array, Array]:
    """x from z if it `draws`, or else z from x; and Σ log s. Particles are the last axis.

    `terms` gets a 1, then for each x: x; c, which is x within `_REACH`; |c|; c times each c so far.
    """
    dimension, count = given.shape
    found, total = np.empty((dimension, count)), np.zeros(count)
    mean, log_sd, held = np.empty(count), np.empty(count), np.empty((dimension, count))
    terms[0].fill(1.0)
    used = 1
    for j in range(dimension):
        mean.fill(0.0)
        log_sd.fill(spreads[j, 0])
        for k in range(used):
            for n in range(count):
                mean[n] += means[j, k] * terms[k, n]
        for k in range(j):
            for n in range(count):
                log_sd[n] += spreads[j, k + 1] * held[k, n]
        for n in range(count):
            sd = simd.exp(log_sd[n])
            found[j, n] = mean[n] + sd * given[j, n] if draws else (given[j, n] - mean[n]) / sd
            total[n] += log_sd[n]
        if j == dimension - 1:
            break
        x = found[j] if draws else given[j]
        for n in range(count):
            held[j, n] = min(max(x[n], -_REACH), _REACH)
        for n in range(count):
            terms[used, n], terms[used + 1, n] = x[n], held[j, n]
            terms[used + 2, n] = abs(held[j, n])
        for k in range(j + 1):
            for n in range(count):
                terms[used + 3 + k, n] = held[j, n] * held[k, n]
        used += 4 + j
    return found, total


def _least_squares(terms: Array, y: Array, weights: Array | float = 1.0) -> Array:
    """The ridge allows terms that repeat one another, as when few particles are distinct."""
    weighted = terms * weights
    squares = weighted @ weighted.T
    return np.linalg.solve(
        squares + 1e-9 * squares.max() * np.eye(len(terms)), weighted @ (y * weights)
    )


def _regression(y: Array, terms: Array, linear: Array, weights: Any) -> tuple[Array, Array, Array]:
    """The slopes of m in `terms` and of log s in `linear`, and better weights for another round."""
    slopes = _least_squares(terms, y, weights)
    misses = np.abs(y - slopes @ terms) + 1e-9
    logs = _least_squares(linear, np.log(misses + _SOFTENING * np.sqrt(np.mean(misses**2))))
    weights = np.exp(-logs @ linear)
    logs[0] += np.log(np.mean(misses * weights) * np.sqrt(np.pi / 2))
    return slopes, logs, weights


class Bent:
    """Fitted to equally weighted particles."""

    def __init__(self, theta: Array) -> None:
        count, dimension = theta.shape
        self._centre, self._sd = theta.mean(axis=0), theta.std(axis=0) + 1e-100
        self._t = Mixture.covering(np.zeros(dimension), np.eye(dimension))
        self._terms = np.empty((_count(dimension - 1), count))
        means, spreads = np.zeros((dimension, len(self._terms))), np.zeros((dimension, dimension))
        self._map = means, spreads
        x = self._standard(theta)
        _mapped(means, spreads, x, False, self._terms)
        held = np.vstack([np.ones(count), x.clip(-_REACH, _REACH)])
        for j in range(dimension):
            terms, linear = self._terms[: _count(j)], held[: j + 1]
            *_, weights = _regression(x[j], terms, linear, 1.0)
            means[j, : len(terms)], spreads[j, : j + 1], _ = _regression(
                x[j], terms, linear, weights
            )

    def _standard(self, theta: Array) -> Array:
        return np.ascontiguousarray(((theta - self._centre) / self._sd).T[::-1])

    def log_density(self, theta: Array) -> Array:
        """Up to a constant, for as many particles as it was fitted to."""
        z, log_sds = _mapped(*self._map, self._standard(theta), False, self._terms)
        return self._t.log_density(np.ascontiguousarray(z.T)) - log_sds

    def candidates(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        z, log_t = self._t.candidates(count, rng)
        x, log_sds = _mapped(*self._map, np.ascontiguousarray(z.T), True, self._terms)
        return np.ascontiguousarray(
            (self._centre[:, None] + self._sd[:, None] * x[::-1]).T
        ), log_t - log_sds
