"""A mixture of multivariate Student-t distributions: the samplers' independence proposal."""

import numpy as np

from ..models.jit import Array

_FREEDOM = 7.0


class Mixture:
    """Component k is `centres[k]` + L e, where e is a standard t and L Lᵀ is `scales[k]`."""

    def __init__(self, weights: Array, centres: Array, scales: Array) -> None:
        self.weights, self.centres, self.roots = weights, centres, np.linalg.cholesky(scales)
        self.scales = scales
        self._inverses = np.linalg.inv(self.roots)
        self._offsets = self._inverses @ centres[..., None]
        determinants = np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)
        self._heights = (np.log(weights) - determinants)[:, None]

    @property
    def pooled_scale(self) -> Array:
        """The mean scale matrix, without any rare and far-flung component."""
        main = self.weights > 0.015
        return np.average(self.scales[main], axis=0, weights=self.weights[main])

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        standard = rng.standard_normal((self.centres.shape[1], count))
        standard *= np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, count))
        if len(self.weights) == 1:
            return np.ascontiguousarray((self.roots[0] @ standard + self.centres.T).T)
        which = rng.choice(len(self.weights), count, p=self.weights)
        return self.centres[which] + np.einsum("nij,jn->ni", self.roots[which], standard)

    def by_component(self, thetas: Array) -> Array:
        """log (weight × density), up to a constant, as (component, point)."""
        standard = self._inverses @ thetas.T - self._offsets
        power = (_FREEDOM + thetas.shape[1]) / 2
        return self._heights - power * np.log1p((standard * standard).sum(axis=1) / _FREEDOM)

    def log_density(self, thetas: Array) -> Array:
        parts = self.by_component(thetas)
        return parts[0] if len(parts) == 1 else np.logaddexp.reduce(parts)
