"""The independence and random-walk Metropolis moves, for one chain or for a cloud of particles."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from pymc.step_methods.state import equal_dataclass_values

from ..models.arrays import Array
from ..models.compiled.jit import kernel
from .mixture import Mixture

type LogDensity = Callable[[Array], Any]
type Generator = np.random.Generator

_BLOCK = 512  # one chain's random numbers are drawn for this many moves at once


class State(NamedTuple):
    """θ, its log density, and its log importance weight: the density over the proposal's."""

    theta: Array
    log_density: Any
    log_weight: Any


class Metropolis:
    """A subclass gives the random numbers, each move's with a standard exponential `slack`."""

    _candidate: Any  # rng → a draw from the proposal, its log density there, a slack
    _increment: Any  # rng → a random walk's step, a slack
    _keep: Any  # (new state, where it is accepted) → the share accepted
    state: Any = None

    def __init__(self, proposal: Mixture) -> None:
        self.proposal = proposal
        self.step_size = 2.38 / math.sqrt(self.proposal.centres.shape[1])

    def independence(self, log_density: LogDensity, rng: Generator, tries: int = 1) -> Any:
        """Propose until a weight clears a slice under the present one, at most `tries` times.

        Keeping the slice makes the retries valid. Returns the share accepted, and the tries made.
        """
        level, accepted, made = None, 0.0, 0
        while not accepted and made < tries:
            theta, log_proposal, slack = self._candidate(rng)
            level = self.state.log_weight - slack if level is None else level
            found = log_density(theta)
            new = State(theta, found, found - log_proposal)
            accepted = self._keep(new, new.log_weight > level)
            made += 1
        return accepted, made

    def random_walk(self, log_density: LogDensity, rng: Generator, floor: float = -np.inf) -> float:
        """A step among the points whose log weight is above `floor`. Returns the share accepted."""
        increment, slack = self._increment(rng)
        new = self.at(self.state.theta + increment, log_density)
        rises = new.log_density + slack > self.state.log_density
        return self._keep(new, rises & (new.log_weight > floor))

    def at(self, theta: Array, log_density: LogDensity) -> State:
        found = log_density(theta)
        log_q = self.proposal.log_density(theta.reshape(-1, theta.shape[-1]))
        return State(theta, found, found - (log_q if theta.ndim > 1 else log_q.item()))


class Chain(Metropolis):
    """One θ. It holds only numbers, so PyMC can copy, compare and pickle it."""

    def __init__(self, proposal: Mixture) -> None:
        super().__init__(proposal)
        self._candidates, self._increments = [], []

    def _candidate(self, rng: Generator) -> tuple[Any, Any, Any]:
        if not self._candidates:
            thetas = self.proposal.draw(_BLOCK, rng)
            self._candidates = _stacked(rng, thetas, self.proposal.log_density(thetas).tolist())
        return self._candidates.pop()

    def _increment(self, rng: Generator) -> tuple[Any, Any]:
        if not self._increments:
            root = np.linalg.cholesky(self.proposal.pooled_scale)
            self._increments = _stacked(rng, rng.standard_normal((_BLOCK, len(root))) @ root.T)
        increment, slack = self._increments.pop()
        return self.step_size * increment, slack

    def _keep(self, new: State, accepted: Any) -> float:
        self.state = new if accepted else self.state
        return accepted

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Chain) and equal_dataclass_values(vars(self), vars(other))


def _stacked(rng: Generator, *columns: Any) -> list[Any]:
    """Rows to pop, first row first, each with its slack."""
    return list(zip(*columns, rng.exponential(size=_BLOCK).tolist(), strict=True))[::-1]


class Particles(Metropolis):
    """A θ in each row, changed in place. The columns marked `discrete` take whole steps."""

    def __init__(self, proposal: Mixture, discrete: Array) -> None:
        super().__init__(proposal)
        self.discrete = discrete
        (self._root,) = proposal.roots

    def propose_from(self, proposal: Any) -> None:
        """Anything with a `Mixture`'s `candidates` and `log_density`. The random walk stays."""
        self.proposal = proposal
        self.state = self.at(self.state.theta, lambda _: self.state.log_density)

    def _candidate(self, rng: Generator) -> tuple[Any, Any, Any]:
        size = len(self.state.theta)
        return *self.proposal.candidates(size, rng), -np.log(rng.random(size))

    def _increment(self, rng: Generator) -> tuple[Any, Any]:
        """Half of the steps mirror the others."""
        size, dimension = self.state.theta.shape
        half = rng.standard_normal(((size + 1) // 2, dimension)) @ (self.step_size * self._root.T)
        half[:, self.discrete] = half[:, self.discrete].round()
        return np.concatenate([half, -half])[:size], -np.log(rng.random(size))

    def _keep(self, new: State, accepted: Any) -> float:
        return _overwrite(accepted, tuple(self.state), tuple(new))


@kernel
def _overwrite(accepted: Array, old: Any, new: Any) -> float:
    """Take the accepted rows of a new `State`, and return their share."""
    for kept, proposed in zip(old[1:], new[1:]):  # noqa: B905
        for i in range(len(accepted)):
            kept[i] = proposed[i] if accepted[i] else kept[i]
    (theta, _, _), (new_theta, _, _) = old, new
    for j in range(theta.shape[1]):
        for i in range(len(accepted)):
            before, after = theta[i, j], new_theta[i, j]
            theta[i, j] = after if accepted[i] else before
    return accepted.sum() / len(accepted)
