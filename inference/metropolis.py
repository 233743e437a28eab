"""Metropolis-Hastings moves for one chain."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..models.arrays import Array
from .mixture import Mixture

_BLOCK = 512  # proposals are drawn for this many moves at once
_ESCAPE_STROLLS = 2  # for each dimension


class Mover:
    """Moves that leave `density` invariant.

    `leap` proposes from the mixture, wherever the chain is. It sticks where the importance weight,
    density / mixture, is high. `stroll` is a random walk, and `escape` is a run of them that is
    paid for only in such places.
    """

    def __init__(
        self, density: Callable[[Array], float], proposal: Mixture, rng: np.random.Generator
    ) -> None:
        self.density, self.proposal, self.rng = density, proposal, rng
        self.stride = 2.38 / math.sqrt(proposal.centres.shape[1])
        self._leaps, self._kicks = self._draw_leaps(), self._draw_kicks()
        self._anchor = proposal.centres[np.argmax(proposal.weights)]
        self._anchor_offered = self._offered(self._anchor)

    def _offered(self, theta: Array) -> float:
        return float(self.proposal.log_density(theta[None])[0])

    def place(self, theta: Array) -> None:
        """Put the chain at θ, after anything that the density depends on has changed."""
        self._usual = self.density(self._anchor) - self._anchor_offered
        self.theta, self._height = theta, self.density(theta)
        self._weight = self._height - self._offered(theta)

    @property
    def excess(self) -> float:
        """The log importance weight here, above that at the mixture's centre."""
        return self._weight - self._usual

    def leap(self, most: int) -> int:
        """Propose until a weight clears a slice under the present one. Returns the proposals made.

        The first is an independence Metropolis step. Keeping the slice makes the retries valid.
        """
        theta, offered, slack = next(self._leaps)
        level, tries = self._weight - slack, 1
        while (height := self.density(theta)) - offered <= level:
            if tries == most:
                return tries
            (theta, offered, _), tries = next(self._leaps), tries + 1
        self.theta, self._height, self._weight = theta, height, height - offered
        return tries

    def stroll(self, floor: float = -math.inf) -> bool:
        """A random-walk step, kept to where `excess` is above `floor`."""
        kick, slack = next(self._kicks)
        theta = self.theta + self.stride * kick
        height = self.density(theta)
        if height + slack <= self._height:
            return False
        weight = height - self._offered(theta)
        if weight - self._usual <= floor:
            return False
        self.theta, self._height, self._weight = theta, height, weight
        return True

    def escape(self, floor: float) -> None:
        """Walk within the region where `excess` is above `floor`, if the chain is in it.

        Staying inside keeps the move valid. Most of the region is near its edge, where leaps work.
        """
        if self.excess > floor:
            for _ in range(_ESCAPE_STROLLS * len(self.theta)):
                self.stroll(floor)

    def _slack(self) -> list[float]:
        return self.rng.exponential(size=_BLOCK).tolist()

    def _draw_leaps(self) -> Iterator[tuple[Array, float, float]]:
        while True:
            thetas = self.proposal.draw(_BLOCK, self.rng)
            offered = self.proposal.log_density(thetas).tolist()
            yield from zip(thetas, offered, self._slack(), strict=True)

    def _draw_kicks(self) -> Iterator[tuple[Array, float]]:
        root = np.linalg.cholesky(self.proposal.pooled_scale)
        while True:
            kicks = self.rng.standard_normal((_BLOCK, len(root))) @ root.T
            yield from zip(kicks, self._slack(), strict=True)
