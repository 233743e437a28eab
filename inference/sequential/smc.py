"""Data-annealing sequential Monte Carlo (Drovandi, McGree and Pettitt 2013)."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy, deepcopy
from typing import Any, NamedTuple, Self

import numpy as np

from ...data import DataError
from ...models import simd
from ...models.jit import Array, kernel
from ..mixture import Mixture

type Density = Callable[[Array, Sequence[Any]], tuple[Array, Array]]
"""(particles, observations) → the log prior, and the log-likelihood by particle and observation."""

_RESAMPLE, _TEMPER_TO, _COLLAPSE = 0.5, 0.4, 0.2  # ESS, as shares of the particles
_POOR_FIT = 0.25  # the acceptance under which a random walk joins the independence proposal
_MOST_SWEEPS, _MOST_STAGES = 100, 500
_MOST_CACHED = 256


class Update(NamedTuple):
    """What absorbing one batch took. `ess` is the lowest reached, before any resampling."""

    ess: float
    acceptance: float
    moves: int
    sweeps: int
    log_evidence: float


def sweeps_needed(acceptance: float) -> int:
    """R = ⌈log 0.01 / log(1 - p)⌉: a particle then moves with probability 0.99."""
    if acceptance >= 0.99:
        return 1
    return min(math.ceil(math.log(0.01) / math.log1p(-max(acceptance, 1e-9))), _MOST_SWEEPS)


def systematic(weights: Array, size: int, rng: np.random.Generator) -> Array:
    """Indices drawn by systematic resampling."""
    total = np.cumsum(weights)
    return np.searchsorted(total, (np.arange(size) + rng.random()) * (total[-1] / size))


class Cloud:
    """Weighted particles for the posterior given the observations absorbed so far.

    An observation is any hashable that `density` understands; equal ones are counted, so the cost
    of a move follows the distinct observations. `fixed` particles are only ever reweighted.
    `theta` is replaced, never changed in place, so it can key a cache.
    """

    def __init__(
        self,
        density: Density,
        theta: Array,
        log_weights: Array,
        rng: np.random.Generator,
        *,
        discrete: Array,
        fixed: bool = False,
        chunk: int = 256,
    ) -> None:
        self.density, self.rng, self.discrete, self.fixed = density, rng, discrete, fixed
        self._chunk = chunk  # observations evaluated at once
        self.counts: dict[Hashable, float] = {}
        self.history: list[Update] = []
        self.log_evidence = 0.0
        self.replace(theta, log_weights, density(theta, [])[0])

    def branch(self) -> Self:
        """A copy that goes its own way."""
        twin = copy(self)
        twin.counts, twin.history, twin.rng = (
            dict(self.counts),
            list(self.history),
            deepcopy(self.rng),
        )
        return twin

    def replace(self, theta: Array, log_weights: Array, log_density: Array) -> None:
        self.theta, self._log_density, self._columns = theta, log_density, {}
        weights, self.ess, log_total = _normalised(log_weights)
        if not self.ess > 0:
            raise ValueError("no draw from the model's prior has any density")
        self.weights, self._log_weights = weights, log_weights - log_total

    def _summed(self, theta: Array, counts: Mapping[Hashable, float]) -> tuple[Any, Array]:
        """The log prior and the log-likelihood of counted observations. NaN is impossible."""
        keys, times = list(counts), np.fromiter(counts.values(), float)
        prior, total = None, np.zeros(len(theta))
        for start in range(0, max(len(keys), 1), self._chunk):
            prior, pointwise = self.density(theta, keys[start : start + self._chunk])
            _accumulate(total, np.ascontiguousarray(pointwise.T), times[start:])
        return prior, total

    def log_posterior(self, theta: Array) -> Array:
        """The log of prior × likelihood at any particles."""
        prior, likelihood = self._summed(theta, self.counts)
        return np.fmax(prior + likelihood, -np.inf)

    def _log_likelihood(self, batch: Mapping[Hashable, float]) -> Array:
        key = tuple(batch.items())
        if key not in self._columns:
            if len(self._columns) >= _MOST_CACHED:
                self._columns.clear()
            self._columns[key] = self._summed(self.theta, batch)[1]
        return self._columns[key]

    def absorb(self, batch: Mapping[Hashable, float]) -> None:
        """Multiply in the likelihood of counted observations, in steps if it is too sharp."""
        size, left, lowest, moves = len(self.theta), 1.0, math.inf, []
        while left > 0:
            column, share = self._log_likelihood(batch), left
            gain = column if share == 1 else share * column
            weights, ess, log_total = _normalised(self._log_weights + gain)
            if not ess > 0:
                raise DataError("the model gives this outcome no probability")
            if len(moves) == _MOST_STAGES:
                raise DataError("the particles cannot reach this outcome: check it, and the priors")
            if ess < _COLLAPSE * size and not self.fixed:
                share = self._bearable(column, left)
                gain = share * column
                weights, ess, log_total = _normalised(self._log_weights + gain)
            self.weights, self.ess, lowest, left = weights, ess, min(lowest, ess), left - share
            self._log_weights = self._log_weights + (gain - log_total)
            self._log_density = self._log_density + gain
            self.log_evidence += log_total
            for key, count in batch.items():
                self.counts[key] = self.counts.get(key, 0.0) + share * count
            if not self.fixed and (ess < _RESAMPLE * size or left > 0):
                moves.append(self.rejuvenate())
        acceptance, sweeps = (
            (moves[-1][0], sum(move[1] for move in moves)) if moves else (math.nan, 0)
        )
        self.history.append(Update(lowest, acceptance, len(moves), sweeps, self.log_evidence))

    def _bearable(self, column: Array, most: float) -> float:
        """The power of the likelihood that takes the ESS to `_TEMPER_TO`, by bisecting its log."""
        low, high = most * 1e-30, most
        for _ in range(12):
            middle = math.sqrt(low * high)
            if _normalised(self._log_weights + middle * column)[1] > _TEMPER_TO * len(column):
                low = middle
            else:
                high = middle
        return low

    def rejuvenate(self) -> tuple[float, int]:
        """Resample, then move by Metropolis-Hastings. Returns the acceptance and the sweeps run.

        The proposal is a t fitted to the weighted particles. The first sweep sets how many follow.
        """
        size, dimension = self.theta.shape
        centre = self.weights @ self.theta
        deviations = self.theta - centre
        spread = (deviations.T * self.weights) @ deviations
        spread += np.diag(
            1e-10 * np.diag(spread) + 1e-20 * centre**2 + 1e-200 + 0.1 * self.discrete
        )
        proposal = Mixture(np.ones(1), centre[None], 0.85 * spread[None])
        chosen = systematic(self.weights, size, self.rng)
        theta, height = self.theta.take(chosen, 0), self._log_density[chosen]

        offered: Array | None = None  # the proposal's log density at theta, if it is known

        def sweep(new: Array, correction: Array | float) -> Array:
            nonlocal theta, height
            new_height = self.log_posterior(new)
            accept = new_height - height + correction > -self.rng.standard_exponential(size)
            kept = np.arange(size) + size * accept
            theta, height = (
                np.vstack([theta, new]).take(kept, 0),
                np.append(height, new_height)[kept],
            )
            return accept

        def leap() -> float:
            nonlocal offered
            new = proposal.draw(size, self.rng)
            old = proposal.log_density(theta) if offered is None else offered
            new_offered = proposal.log_density(new)
            accept = sweep(new, old - new_offered)
            offered = np.where(accept, new_offered, old)
            return np.count_nonzero(accept) / size

        def stroll() -> float:
            nonlocal stride, offered
            offered = None
            kick = stride * self.rng.standard_normal(theta.shape) @ proposal.roots[0].T
            rate = sweep(theta + np.where(self.discrete, np.round(kick), kick), 0.0).mean()
            stride *= math.exp(2 * (rate - 0.3))
            return rate

        stride, first = 2.38 / math.sqrt(dimension), stroll if self.discrete.any() else leap
        acceptance = first()
        sweeps = sweeps_needed(acceptance)
        for _ in range(sweeps - 1):
            first()
            if acceptance < _POOR_FIT:
                stroll()
        self.replace(theta, np.zeros(size), height)
        return acceptance, sweeps


@kernel
def _accumulate(total: Array, pointwise: Array, times: Array) -> None:
    for k in range(len(pointwise)):
        for i in range(len(total)):
            total[i] += times[k] * pointwise[k, i] if pointwise[k, i] < np.inf else -np.inf


@kernel
def _normalised(log_weights: Array) -> tuple[Array, float, float]:
    """The weights, their effective sample size, and the log of their sum."""
    top, total, squares, weights = -np.inf, 0.0, 0.0, np.empty(len(log_weights))
    for value in log_weights:
        top = value if value > top else top
    for i in range(len(weights)):
        weights[i] = simd.exp(log_weights[i] - top)
    for i in range(len(weights)):
        total, squares = total + weights[i], squares + weights[i] ** 2
    for i in range(len(weights)):
        weights[i] *= 1 / total
    return weights, total * total / squares, top + math.log(total)
