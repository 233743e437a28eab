"""The SMC core as a kernel for `pm.sample_smc`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.smc.kernels import SMC_KERNEL

from ....models.arrays import Array
from ....models.dose_response.particles import ParticleGraphs
from .cloud import Cloud, Update

_STAGES = 10


class DataAnnealing(SMC_KERNEL):
    """Absorb a model's observations in their order: `pm.sample_smc(kernel=DataAnnealing)`.

    A stage takes a tenth of them, so that every chain has the same stages, and `beta` is the share
    absorbed. Potentials count as part of the prior, and the evidence is for that prior normalised.
    """

    stats_dtypes_shapes = {  # noqa: RUF012
        name: (float, []) for name in ("log_marginal_likelihood", "beta", *Update._fields[:-1])
    }

    def __init__(self, draws: int = 2000, start: Any = None, model: Any = None, **_: Any) -> None:
        # The base class would compile two one-particle functions that are of no use here.
        model = pm.modelcontext(model)
        self.draws = draws
        self.variables = model.value_vars
        self._graphs = ParticleGraphs(model)
        self.var_info = {name: (x, int(np.prod(x))) for name, x in self._graphs.shapes.items()}
        self._density = self._graphs.density()

    def initialize(self, start: Any, rng: np.random.Generator) -> None:
        self._reset_state()
        function = self._density.bind()

        def density(theta: Array, observations: Sequence[int]) -> tuple[Array, Array]:
            pointwise, prior, potential = function(theta)
            return prior + potential, pointwise.T[list(observations)]

        given = [np.reshape(start[name], (self.draws, -1)) for name in self.var_info if start]
        theta = np.hstack(given, dtype=float) if start else self._graphs.draw_prior(self.draws, rng)
        pointwise, _, potential = function(theta)
        if not (count := pointwise.shape[1]):
            raise ValueError("the model has no observations: give it some with pm.set_data")
        self._batches = np.array_split(np.arange(count), min(count, _STAGES))
        log_weights = np.zeros(len(theta)) if start else potential
        discrete = self._graphs.discrete
        self.cloud = Cloud(density, theta, log_weights, rng, discrete=discrete, chunk=count)

    def update_beta_and_weights(self) -> None:
        batch = self._batches[self.iteration]
        self.cloud.absorb(dict.fromkeys(batch.tolist(), 1.0))
        self.iteration += 1
        self.beta = (batch[-1] + 1) / (self._batches[-1][-1] + 1)
        self.weights, self.log_marginal_likelihood = self.cloud.weights, self.cloud.log_evidence

    def resample(self) -> None:
        """The core resamples as it needs to."""

    def mutate(self) -> None:
        """The last stage must leave equal weights, because PyMC drops them."""
        if self.beta == 1:
            self.cloud.rejuvenate()
            self.tempered_posterior = self.cloud.rng.permutation(self.cloud.theta)

    def sample_stats(self) -> Any:
        stats = self.cloud.history[-1]._asdict()
        stats["log_marginal_likelihood"] = stats.pop("log_evidence")
        return {name: float(value) for name, value in (stats | {"beta": self.beta}).items()}

    def sample_settings(self) -> Any:
        return {"_n_draws": self.draws, "_n_tune": 0}
