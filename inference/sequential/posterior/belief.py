"""One model's posterior in a trial or an assay."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy.special import logit

from ....models import DoseResponse
from ....models.arrays import Array
from ....models.dose_response.escalation import Lattice
from ...seeds import Stream
from ..smc.cloud import Cloud

_NOTHING = np.zeros(0)
_LEAST_NODES = {1: 60, 2: 40}  # effective nodes, by dimension
_SPILL, _MOST_REFINEMENTS = 1e-6, 6


@cache
def _border(shape: tuple[int, ...]) -> Array:
    return np.flatnonzero(np.pad(np.zeros(np.subtract(shape, 2)), 1, constant_values=1))


class Belief(Cloud):
    """A cloud whose observations are (dose, response) pairs."""

    def __init__(self, model: DoseResponse, particles: int, seed: int, run: int) -> None:
        rng = np.random.Generator(np.random.SFC64([seed, Stream.PARTICLES, run]))  # NumPy's fastest
        self.model = model
        self._described = None
        self._density, self._describe = model.density.bind(), model.description.bind()
        theta, log_weights = model.nodes or (model.graphs.draw_prior(particles, rng), 0.0)
        _, _, potential = self._density(theta, _NOTHING, _NOTHING)
        options = {"discrete": model.graphs.discrete, "fixed": model.nodes is not None}
        super().__init__(self._pairs, theta, log_weights + potential, rng, **options)
        self.lattice, self._prior_theta = model.lattice, theta

    def absorb(self, batch: Mapping[Any, float]) -> None:
        super().absorb(batch)
        for _ in range(_MOST_REFINEMENTS if self.lattice else 0):
            if not self._refined():
                break

    def _refined(self) -> bool:
        """Lay the lattice anew if the posterior is too narrow for it, or has reached its border."""
        assert self.lattice is not None
        border = _border(self.lattice.shape)
        spills = self.weights[border].sum() > _SPILL
        if not spills and self.ess >= _LEAST_NODES[len(self.lattice.shape)]:
            return False
        centre, spread = self.moments()
        spread += self.lattice.cov / len(self.theta) / 20
        self.lattice = Lattice(centre, spread, 1.3 * self.lattice.reach if spills else 8.0)
        theta, log_volume = self.lattice.nodes()
        log_density = self.log_posterior(theta)
        self.replace(theta, log_density, log_density)
        self.log_evidence = self._log_total + log_volume
        return True

    def beyond_prior(self) -> list[str]:
        """The parameters whose posterior mean lies outside every one of the first particles."""
        mean = self.weights @ self.theta
        prior = self._prior_theta
        outside = (mean < prior.min(axis=0) - 1e-9) | (mean > prior.max(axis=0) + 1e-9)
        sizes = [int(np.prod(shape)) for shape in self.model.graphs.shapes.values()]
        names = np.repeat([rv.name for rv in self.model.pymc.free_RVs], sizes)
        return list(dict.fromkeys(names[outside].tolist()))

    def exceeds(self, expected: Array, limit: float) -> Array:
        """By particle and dose, whether the response is above `limit`.

        On a lattice it is the share of the node's cell, which makes probabilities far more exact.
        """
        if self.lattice is None:
            return 1.0 * (expected > limit)
        margin = logit(np.clip(expected, 1e-300, 1 - 1e-16)) - logit(limit)
        width = np.abs(np.gradient(margin.reshape(*self.lattice.shape, -1), axis=-2))
        return np.clip(0.5 + margin / (width.reshape(margin.shape) + 1e-300), 0, 1)

    def plug_in(self, doses: Array) -> Array:
        """The expected response at the parameters' posterior mean, on their unconstrained scale."""
        return self.expected(doses, (self.weights @ self.theta)[None]).ravel()

    def _pairs(self, theta: Array, pairs: Sequence[Any]) -> tuple[Array, Array]:
        doses, responses = np.array(list(zip(*pairs, strict=True)) or [(), ()], float)
        pointwise, prior, potential = self._density(theta, doses, responses)
        return prior + potential, pointwise

    def log_likelihood(self, doses: Array, responses: Array, theta: Array | None = None) -> Array:
        """log f by particle and pair."""
        pointwise, *_ = self._density(self.theta if theta is None else theta, doses, responses)
        return pointwise.T

    def expected(self, doses: Array, theta: Array | None = None) -> Array:
        """The expected response, by particle and dose."""
        expected, *_ = self._describe(self.theta if theta is None else theta, doses)
        return expected.T

    @property
    def values(self) -> dict[str, Array]:
        """The parameters and the target, by name, with a row for each particle."""
        if self._described is not self.theta:
            _, *columns = self._describe(self.theta, _NOTHING)
            self._values = dict(zip([x.name for x in self.model.variables], columns, strict=True))
            self._described = self.theta
        return self._values
