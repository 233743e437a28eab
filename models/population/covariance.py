"""The state-space covariances, as `pm.gp.cov` kernels and as NumPy functions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..arrays import Array
from .ops import Transitions, transitions


def _covariance(step: Callable[[Any], Any], initial: Any, earlier: Any, gap: Any) -> Any:
    """γ = [T(gap) X(earlier)]₁₁, where X(t) = T(t) X₀ T(t)ᵀ + Q(t)."""
    past, ahead = step(earlier), step(gap)
    t11, t12, t22, q11, q12 = (past[entry] for entry in range(5))
    cross = t11 * initial[0, 1] + t12 * initial[1, 1]
    x11 = t11 * (t11 * initial[0, 0] + t12 * initial[0, 1]) + t12 * cross + q11
    return ahead[0] * x11 + ahead[1] * (t22 * cross + q12)


def covariance(s: Any, t: Any, poles: Any = (0.0, 0.0), initial: Any = None) -> Array:
    """γ(s, t) of `TwoPole` with unit variance, elementwise with broadcasting."""
    earlier = np.minimum(s, t, dtype=float)
    gap = np.abs(np.subtract(s, t, dtype=float))
    initial = np.zeros((2, 2)) if initial is None else np.asarray(initial, float)
    step = partial(transitions, np.array(poles, float))
    return _covariance(step, initial, earlier.ravel(), gap.ravel()).reshape(gap.shape)


def vector(scalars: list[Any], xp: Any) -> Any:
    """`xp.stack`, which in NumPy is ten times as slow as this."""
    return np.array(scalars) if xp is np else xp.stack(scalars)


def stationary_covariance(a1: Any, a2: Any, xp: Any = np) -> Any:
    """The X that solves A X + X Aᵀ + B Bᵀ = 0. `xp` is NumPy or `pytensor.tensor`."""
    x22 = -0.5 / a2
    x12 = -x22 / (a1 + a2)
    return vector([-x12 / a1, x12, x12, x22], xp).reshape((2, 2))


class TwoPole(pm.gp.cov.Covariance):
    """The covariance λ² γ(s, t), for s, t ≥ 0, of the first state of

        dx = [[a1, 1], [0, a2]] x dt + (0, λ)ᵀ dW,    x(0) ~ N(0, λ² X₀).

    `poles` is (a1, a2), `variance` is λ², and `initial` is X₀: a 2 × 2 matrix, or None for the
    stationary one, which needs negative poles. With both poles at -a, the stationary covariance
    at distance r is λ² (1 + a r) exp(-a r) / (4 a³).
    """

    def __init__(
        self,
        input_dim: int = 1,
        *,
        poles: Any,
        variance: Any = 1.0,
        initial: Any = None,
        active_dims: Sequence[int] | None = None,
    ) -> None:
        super().__init__(input_dim, active_dims)
        if self.n_dims != 1:
            raise ValueError("a state-space covariance takes one column: name it in active_dims")
        self.variance = variance
        self.poles, self.initial = process_tensors(poles, initial)

    def _between(self, s: Any, t: Any) -> Any:
        gap = abs(s - t)  # the process starts at time 0
        started = (s >= 0) & (t >= 0)
        earlier: Any = pt.switch(started, pt.minimum(s, t), np.nan)
        step = partial(Transitions(), self.poles)
        flat = _covariance(step, self.initial, earlier.ravel(), gap.ravel())
        return self.variance * flat.reshape(gap.shape)

    def full(self, X: Any, Xs: Any = None) -> Any:
        s, t = self._slice(X, Xs)
        return self._between(s, (s if t is None else t).T)

    def diag(self, X: Any) -> Any:
        t = self._slice(X)[0][:, 0]
        return self._between(t, t)


class IntegratedWiener(TwoPole):
    """`TwoPole` with both poles at 0. With X₀ = 0, the default, and s ≤ t: λ² s² (3 t - s) / 6."""

    def __init__(self, input_dim: int = 1, *, initial: Any = None, **options: Any) -> None:
        initial = np.zeros((2, 2)) if initial is None else initial
        super().__init__(input_dim, poles=(0.0, 0.0), initial=initial, **options)


def process_tensors(poles: Any, initial: Any) -> tuple[Any, Any]:
    """The poles and X₀ as double-precision tensors; X₀ is the stationary one if None."""
    poles = pt.specify_shape(pt.as_tensor(poles).astype("float64"), (2,))
    if initial is None:
        initial = stationary_covariance(poles[0], poles[1], pt)
    return poles, pt.specify_shape(pt.as_tensor(initial).astype("float64"), (2, 2))
