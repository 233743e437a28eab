"""Data-annealing sequential Monte Carlo (Drovandi, McGree and Pettitt 2013)."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import InitVar, dataclass
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit

from ....data import DataError
from ....models.arrays import Array
from ...metropolis import Particles
from ...mixture import Mixture
from .bent import Bent, can_bend
from .weights import accumulate, reweighted, systematic

type Density = Callable[[Array, Sequence[Any]], tuple[Array, Array]]
"""(particles, observations) → the log prior, and the log-likelihood by observation and particle."""

_RESAMPLE, _TEMPER_TO, _COLLAPSE = 0.5, 0.4, 0.2  # ESS, as shares of that after the last move
_BEND, _POOR_FIT = 0.25, 0.2  # acceptances under which the proposal bends, and a random walk joins
_MOST_SWEEPS, _MOST_STAGES = 100, 500
_BRIDGE_STEPS, _MOST_ROUNDS = 8, 6
_MOST_CACHED, _MOST_FETCHED = 256, 24
_MANY = 8000  # particles, for which a column costs more than a call
_ONCE = np.ones(1)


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


@dataclass(eq=False, repr=False)
class Cloud:
    """Weighted particles for the posterior given the observations absorbed so far.

    An observation is any hashable that `density` understands; equal ones are counted, so the cost
    of a move follows the distinct observations. `fixed` particles are only ever reweighted.
    `theta` is replaced, never changed in place, so it can key a cache.
    """

    density: Density
    theta: Array
    log_weights: InitVar[Array]
    rng: np.random.Generator
    discrete: Array
    fixed: bool = False
    chunk: int = 256  # observations evaluated at once

    def __post_init__(self, log_weights: Array) -> None:
        self.counts: dict[Hashable, float] = {}
        self.history: list[Update] = []
        self.log_evidence = 0.0
        self.seedless = self.fixed
        self.replace(self.theta, log_weights, self.log_posterior(self.theta))

    def branch(self) -> Self:
        """A copy that goes its own way."""
        twin = copy(self)
        twin.counts = dict(self.counts)
        twin.history = list(self.history)
        twin.rng = self.rng if self.seedless else deepcopy(self.rng)
        return twin

    def replace(self, theta: Array, log_weights: Array, log_density: Array) -> None:
        self.theta = theta
        self.capacity: float = len(theta)
        self._columns = {}
        found = reweighted(np.zeros(len(theta)), 1.0, log_weights)
        self._log_weights, self.weights, self.ess, self._log_total = found
        if not self.ess > 0:
            raise ValueError("no draw from the model's prior has any density")
        # Outcomes add as much to the log density as to the log weights.
        self._density_over_weight = log_density - np.fmax(log_weights, -1e300)

    def _summed(self, theta: Array, counts: Mapping[Hashable, float], with_prior: bool) -> Array:
        """The log-likelihood of counted observations. NaN is impossible."""
        keys = list(counts)
        times = np.fromiter(counts.values(), float)
        total = np.zeros(len(theta))
        for start in range(0, max(len(keys), 1), self.chunk):
            prior, pointwise = self.density(theta, keys[start : start + self.chunk])
            accumulate(total, pointwise, times[start:])
            if with_prior and not start:
                accumulate(total, prior[None], _ONCE)
        return total

    def log_posterior(self, theta: Array) -> Array:
        """The log of prior × likelihood at any particles."""
        return self._summed(theta, self.counts, with_prior=True)

    def _log_likelihood(self, batch: Mapping[Hashable, float]) -> Array:
        """That of a single observation is kept until the particles move, and may hold NaN."""
        key, *others = batch
        if others or batch[key] != 1:
            return self._summed(self.theta, batch, with_prior=False)
        if (column := self._columns.get(key)) is None:
            # A call costs more than a column, so the first takes in what is likely to come again.
            likely = () if self._columns else (x for x, count in self.counts.items() if count > 1)
            keys = [key, *islice(likely, _MOST_FETCHED * (len(self.theta) < _MANY))]
            if len(self._columns) >= _MOST_CACHED:
                self._columns.clear()
            _, pointwise = self.density(self.theta, keys)
            self._columns.update(zip(keys, pointwise, strict=True))
            column = pointwise[0]
        return column

    def absorb(self, batch: Mapping[Hashable, float]) -> None:
        """Multiply in the likelihood of counted observations, in steps if it is too sharp."""
        left = 1.0
        lowest = math.inf
        acceptance = math.nan
        moves = sweeps = 0
        while left > 0:
            column = self._log_likelihood(batch)
            share = left
            log_weights, weights, ess, log_total = reweighted(self._log_weights, share, column)
            if not ess > 0:
                raise DataError("the model gives this outcome no probability")
            if moves == _MOST_STAGES:
                raise DataError("the particles cannot reach this outcome: check it, and the priors")
            if ess < _COLLAPSE * self.capacity and not self.fixed:
                share = self._bearable(column, left)
                log_weights, weights, ess, log_total = reweighted(self._log_weights, share, column)
            self.weights = weights
            self.ess = ess
            lowest = min(lowest, ess)
            left = left - share
            self.log_evidence += log_total - self._log_total
            self._log_weights, self._log_total = log_weights, log_total
            for key, count in batch.items():
                self.counts[key] = self.counts.get(key, 0.0) + share * count
            if not self.fixed and (ess < _RESAMPLE * self.capacity or left > 0):
                acceptance, run = self.rejuvenate()
                moves, sweeps = moves + 1, sweeps + run
        self.history.append(Update(lowest, acceptance, moves, sweeps, self.log_evidence))

    def _bearable(self, column: Array, most: float) -> float:
        """The power of the likelihood that takes the ESS to `_TEMPER_TO`, by bisecting its log."""
        low = most * 1e-30
        high = most
        for _ in range(12):
            middle = math.sqrt(low * high)
            _, _, ess, _ = reweighted(self._log_weights, middle, column)
            low, high = (middle, high) if ess > _TEMPER_TO * self.capacity else (low, middle)
        return low

    def moments(self) -> tuple[Array, Array]:
        """The particles' weighted mean and covariance."""
        centre = self.weights @ self.theta
        deviations = np.ascontiguousarray(self.theta.T) - centre[:, None]
        return centre, deviations * self.weights @ deviations.T

    def _proposal(self) -> Mixture:
        """A t fitted to the weighted particles."""
        centre, spread = self.moments()
        for i, (mean, whole) in enumerate(zip(centre, self.discrete, strict=True)):
            spread[i, i] += 1e-10 * spread[i, i] + 1e-20 * mean**2 + (0.1 if whole else 1e-200)
        return Mixture.covering(centre, spread)

    def bridge(self) -> None:
        """Estimate the evidence anew, from equally weighted particles and as many from a t.

        Meng and Wong's bridge does not gather the error of every stage. The prior must be proper.
        """
        proposal = self._proposal()
        drawn = proposal.draw(len(self.theta), self.rng)
        ours = self._density_over_weight + self._log_weights - proposal.log_density(self.theta)
        theirs = self.log_posterior(drawn) - proposal.log_density(drawn)
        evidence = float(np.median(ours))
        for _ in range(_BRIDGE_STEPS):
            evidence += math.log(
                expit(theirs - evidence).sum() / expit(evidence - ours).sum() + 1e-300
            )
        self.log_evidence = evidence - proposal.log_normaliser

    def settle(self) -> None:
        """Rejuvenate until the mean log density stops rising: particles lag a sharp likelihood."""
        before = self.weights @ np.fmax(self._density_over_weight + self._log_weights, -1e300)
        for _ in range(_MOST_ROUNDS):
            self.rejuvenate()
            found = self._density_over_weight
            if found.mean() - before < 2 * found.std() / math.sqrt(len(found)):
                break
            before = found.mean()

    def rejuvenate(self) -> tuple[float, int]:
        """Resample, then move by Metropolis-Hastings. Returns the acceptance and the sweeps run.

        The first sweep sets how many follow. If the t fits poorly, a `Bent` proposal is tried.
        """
        size = len(self.theta)
        proposal = self._proposal()
        chosen = systematic(self.weights, size, self.rng.random())
        found = (self._density_over_weight + self._log_weights).take(chosen)
        particles = Particles(proposal, discrete=self.discrete)
        particles.state = particles.at(self.theta.take(chosen, 0), lambda _: found)

        def independence() -> float:
            accepted, _ = particles.independence(self.log_posterior, self.rng)
            return accepted

        def random_walk() -> float:
            accepted = particles.random_walk(self.log_posterior, self.rng)
            particles.step_size *= math.exp(2 * (accepted - 0.3))
            return accepted

        move = random_walk if self.discrete.any() else independence
        acceptance = move()
        if acceptance < _BEND and move is independence and can_bend(*self.theta.shape):
            particles.propose_from(Bent(particles.state.theta))
            if (bent := move()) < acceptance:
                particles.propose_from(proposal)
            acceptance = max(acceptance, bent)
        sweeps = sweeps_needed(acceptance)
        for _ in range(sweeps - 1):
            move()
            if acceptance < _POOR_FIT:
                random_walk()
        self.replace(particles.state.theta, np.zeros(size), particles.state.log_density)
        return acceptance, sweeps
