"""An integrated Wiener process as H c, with few independent standard normal coefficients."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from ..arrays import Array

EXACT_UP_TO = 64  # distinct times
MOST_KNOTS = 240
_TOLERANCE = 1.5e-6  # on the mean of residual variance × precision, with the axis scaled to 1


def wiener(s: Array, t: Array) -> Array:
    """The covariance m² (3 M - m) / 6, where m and M are the lesser and greater of s and t."""
    earlier = np.minimum(s, t)
    return earlier**2 * (3 * np.maximum(s, t) - earlier) / 6


@dataclass(frozen=True)
class WienerBasis:
    """The mean of the process, which starts at rest, given its values at the knots.

    H(u) = γ(u, knots) L⁻ᵀ, where L Lᵀ = γ(knots, knots). The columns are cubic splines. What they
    leave out is independent of c, and zero at the knots.
    """

    knots: Array
    factor: Array

    @classmethod
    def through(cls, u: Array, precision: Array) -> WienerBasis:
        """Choose knots among the sampling times `u` by a pivoted Cholesky factorisation.

        Up to `EXACT_UP_TO` distinct times each get a knot. Beyond that, knots go where the
        residual matters most until it is negligible. `precision` is (curve height / noise SD)².
        """
        times, index = np.unique(u, return_inverse=True)
        weight = np.bincount(index, precision) / np.bincount(index)
        share, span = np.bincount(index) / len(u), times[-1] ** 3
        tolerance = _TOLERANCE * span if len(times) > EXACT_UP_TO else 0.0
        residual = wiener(times, times)
        columns = np.zeros((min(len(times), MOST_KNOTS), len(times)))
        chosen: list[int] = []
        while len(chosen) < len(columns):
            residual[residual < 1e-14 * span] = 0.0  # rounding error
            if (share * weight) @ residual <= tolerance:
                break
            pivot = int(np.argmax(weight * residual))
            k = len(chosen)
            column = wiener(times, times[pivot]) - columns[:k, pivot] @ columns[:k]
            columns[k] = column / np.sqrt(residual[pivot])
            residual -= columns[k] ** 2
            residual[pivot] = 0.0
            chosen.append(pivot)
        return cls(times[chosen], columns[: len(chosen), chosen].T)

    def __call__(self, u: Array) -> Array:
        """H, with a row for each of `u`. Equal times get equal rows, to the last bit."""
        times, index = np.unique(u, return_inverse=True)
        cross = wiener(self.knots[:, None], times)
        return solve_triangular(self.factor, cross, lower=True).T[index]

    def residual_variance(self, u: Array) -> Array:
        """The variance that H c leaves out at each of `u`."""
        return np.maximum(wiener(u, u) - (self(u) ** 2).sum(axis=1), 0.0)

    def residual_factor(self, u: Array) -> Array:
        """R such that R Rᵀ is the covariance that H c leaves out among `u`."""
        basis = self(u)
        values, vectors = np.linalg.eigh(wiener(u[:, None], u) - basis @ basis.T)
        return vectors * np.sqrt(np.maximum(values, 0.0))
