"""One model's posterior in a trial or an assay."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...models import DoseResponse
from ...models.jit import Array
from .smc import Cloud

_NOTHING = np.zeros(0)


class Belief(Cloud):
    """A cloud whose observations are (dose, response) pairs."""

    def __init__(self, model: DoseResponse, particles: int, rng: np.random.Generator) -> None:
        self.model, self._described = model, None
        self._density, self._describe = model.density.bind(), model.description.bind()
        theta, log_weights = model.nodes or (model.graphs.draw_prior(particles, rng), 0.0)
        log_weights = log_weights + self._density(theta, _NOTHING, _NOTHING)[2]
        options = {"discrete": model.graphs.discrete, "fixed": model.nodes is not None}
        super().__init__(self._pairs, theta, np.fmax(log_weights, -np.inf), rng, **options)

    def _pairs(self, theta: Array, pairs: Sequence[Any]) -> tuple[Array, Array]:
        doses, responses = np.array(pairs, float).reshape(-1, 2).T.copy()
        pointwise, prior, potential = self._density(theta, doses, responses)
        return prior + potential, pointwise

    def log_likelihood(self, doses: Array, responses: Array, theta: Array | None = None) -> Array:
        """log f by particle and pair."""
        return self._density(self.theta if theta is None else theta, doses, responses)[0]

    def expected(self, doses: Array) -> Array:
        """The expected response, by particle and dose."""
        return self._describe(self.theta, doses)[0]

    @property
    def values(self) -> dict[str, Array]:
        """The parameters and the target, by name, with a row for each particle."""
        if self._described is None or self._described[0] is not self.theta:
            names = [variable.name for variable in self.model.variables]
            columns = self._describe(self.theta, _NOTHING)[1:]
            self._described = self.theta, dict(zip(names, columns, strict=True))
        return self._described[1]
