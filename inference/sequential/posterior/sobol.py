"""A posterior on a fixed, scrambled Sobol set, so that no answer depends on a seed.

The set is laid over a t distribution with the posterior's moments, and weighted by the posterior
over that t. It is laid anew whenever random particles would be moved.
"""

import math
from functools import cache

import numpy as np
import scipy  # its stats module is slow to import, and loads on first use
from scipy.special import betaln, stdtrit

from ....models import DoseResponse
from ....models.arrays import Array
from .belief import Belief

MOST_DIMENSIONS = 40
_FREEDOM = 7.0
_SCALE = 0.92  # of the t, in posterior SDs
_NODES, _MOST_NODES = 4, 64  # for each particle asked for
_LEAST_ESS = 0.75  # likewise
_LARGEST_SET = 2**20


@cache
def _standard(size: int, dimension: int) -> tuple[Array, Array]:
    """Nodes for independent t's, by column, and their log density."""
    uniform = scipy.stats.qmc.Sobol(dimension, rng=0).random(size) + 2.0**-31
    nodes = np.ascontiguousarray(stdtrit(_FREEDOM, uniform))
    each = -(_FREEDOM + 1) / 2 * np.log1p(nodes**2 / _FREEDOM)
    each -= betaln(0.5, _FREEDOM / 2) + math.log(_FREEDOM) / 2
    return nodes, each.sum(axis=1)


def suits(model: DoseResponse) -> bool:
    discrete = model.graphs.discrete
    return not discrete.any() and len(discrete) <= MOST_DIMENSIONS and model.nodes is None


class SobolBelief(Belief):
    """If no t is near enough to the posterior, it goes on as random particles."""

    def __init__(self, model: DoseResponse, particles: int) -> None:
        super().__init__(model, particles, seed=0, run=0)
        self.seedless = True
        self._particles = particles
        self._size = 2 ** math.ceil(math.log2(min(_NODES * particles, _LARGEST_SET)))
        self.rejuvenate()
        self.first_theta = self.theta

    def _lay(self) -> None:
        mean, cov = self.moments()
        root = _SCALE * np.linalg.cholesky(cov + np.diag(1e-10 * np.diag(cov) + 1e-200))
        nodes, log_t = _standard(self._size, len(mean))
        theta = nodes @ root.T
        theta += mean
        log_density = self.log_posterior(theta)
        self.replace(theta, log_density - log_t, log_density)
        self.capacity = self.ess

    def rejuvenate(self) -> tuple[float, int]:
        """A thin set is laid again, from its own moments, and then made larger."""
        if not self.seedless:
            return super().rejuvenate()
        before = vars(self).copy()
        enough = _LEAST_ESS * min(self._particles, _LARGEST_SET / _MOST_NODES)
        for tries in range(1, 8):
            self._lay()
            if self.ess >= enough:
                return math.nan, tries
            self._size *= 2 if tries > 1 else 1
            if self._size > min(2 * _MOST_NODES * self._particles, _LARGEST_SET):
                break
        vars(self).update(before, seedless=False, rng=np.random.default_rng(0))
        return super().rejuvenate()
