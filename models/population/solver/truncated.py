"""The standard normal's tails, for kernels: SciPy's versions cannot be cached by numba."""

import math

import numpy as np

from ...compiled.jit import kernel

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@kernel
def log_cdf(z: float) -> float:
    """log Φ(z)."""
    if z > 0:
        return math.log1p(-0.5 * math.erfc(z / math.sqrt(2.0)))
    if z > -35:
        return math.log(0.5 * math.erfc(-z / math.sqrt(2.0)))
    w = 1 / (z * z)
    series = 1 - w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w)))
    return -0.5 * z * z - _LOG_ROOT_TWO_PI + math.log(-series / z)


@kernel
def inverse_log_cdf(log_p: float) -> float:
    """The z with log Φ(z) = log_p: Abramowitz and Stegun's 26.2.23, then Newton's method."""
    upper = log_p > -math.log(2.0)
    tail = math.log(-math.expm1(log_p)) if upper else log_p
    t = math.sqrt(-2 * tail)
    z = (2.515517 + t * (0.802853 + t * 0.010328)) / (
        1 + t * (1.432788 + t * (0.189269 + t * 0.001308))
    ) - t
    for _ in range(2):
        height = log_cdf(z)
        z -= (height - tail) * math.exp(height + 0.5 * z * z + _LOG_ROOT_TWO_PI)
    return -z if upper else z


@kernel
def normal_excess(bound: float, rng: np.random.Generator) -> float:
    """z - bound, for a standard normal z that exceeds `bound` (Robert 1995)."""
    if not math.isfinite(bound):
        raise ValueError("a censored value has no finite conditional distribution")
    rate, excess = 0.5 * (bound + math.hypot(bound, 2.0)), 0.0
    while excess <= 0:
        if bound < 0:
            excess = rng.standard_normal() - bound
        else:
            excess = rng.standard_exponential() / rate
            if rng.standard_exponential() < 0.5 * (excess - 1 / rate) ** 2:
                excess = 0.0
    return excess
