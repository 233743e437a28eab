"""Truncated normals, for kernels: SciPy's functions cannot be cached by numba."""

import math

import numpy as np

from ...arrays import Array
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
    numerator = 2.515517 + t * (0.802853 + t * 0.010328)
    z = numerator / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) - t
    for _ in range(2):
        mass = log_cdf(z)
        z -= (mass - tail) * math.exp(mass + 0.5 * z * z + _LOG_ROOT_TWO_PI)
    return -z if upper else z


@kernel
def normal_excess(bound: float, rng: np.random.Generator) -> float:
    """z - bound, for a standard normal z that exceeds `bound` (Robert 1995)."""
    if not math.isfinite(bound):
        raise ValueError("a censored value has no finite conditional distribution")
    rate = 0.5 * (bound + math.hypot(bound, 2.0))
    excess = 0.0
    while excess <= 0:
        if bound < 0:
            excess = rng.standard_normal() - bound
        else:
            excess = rng.standard_exponential() / rate
            if rng.standard_exponential() < 0.5 * (excess - 1 / rate) ** 2:
                excess = 0.0
    return excess


@kernel
def sequential_normals(
    shared: Array, equations: Array, first: Array, given: Array, to_depth: bool
) -> tuple[Array, float, float]:
    """Depths δ > 0 from their log quantiles, or the reverse, each given those before it.

    Row i of `equations` is (h, w, U), with U δ + h c - w ~ N(0, 1). U runs from the depth
    `first[i]` to the row's own. `shared` is c's (root, mean), which Potter's update overwrites.
    Also returns the log density of the depths so drawn, and the summed log masses above 0.
    """
    p = len(shared)
    result, seen = np.empty(len(given)), np.empty(p + 1)
    depth = result if to_depth else given
    log_density = log_mass = 0.0
    for i in range(len(given)):
        for k in range(p + 1):
            seen[k] = 0.0
        for j in range(p):
            for k in range(p + 1):
                seen[k] += equations[i, j] * shared[j, k]
        mean = seen[p] - equations[i, p]
        variance = 1.0
        for earlier in range(first[i], i):
            mean += equations[i, p + 1 + earlier - first[i]] * depth[earlier]
        for k in range(p):
            variance += seen[k] ** 2
        root = math.sqrt(variance)
        bound = -mean / root
        spread = root / equations[i, p + 1 + i - first[i]]
        mass = log_cdf(bound)
        if not to_depth:
            z = bound - given[i] / spread
        else:
            z = inverse_log_cdf(given[i] + mass) if given[i] < 0 else bound
        result[i] = spread * (bound - z) if to_depth else log_cdf(z) - mass
        log_density -= 0.5 * z * z + math.log(spread) + mass
        log_mass += mass
        for j in range(p):
            gain = 0.0
            for k in range(p):
                gain += shared[j, k] * seen[k]
            shared[j, p] += gain * z / root
            for k in range(p):
                shared[j, k] -= gain / (variance + root) * seen[k]
    return result, log_density, log_mass
