"""The shift's covariance and the noise's SD, in arithmetic that NumPy, PyTensor and numba share."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

_MOST_SHIFT = 0.8  # a soft limit, without which the population's mean would have no expectation
NOISE_FLOOR = 1e-3  # an SD that keeps data without noise, such as a simulation's, computable


@register_jitable
def shift_sd(sd: Any, trend: Any, position: Any) -> Any:
    free = sd * np.exp(trend * position)
    return free / np.sqrt(1 + free * free / _MOST_SHIFT**2)


@register_jitable
def shift_correlation(pole: Any, step: Any) -> Any:
    """`step` is the two-pole process's `transition` over a gap, and `pole` is its first."""
    return step[0] - pole * step[1]


@register_jitable
def noise_sd(sd: Any, trend: Any, position: Any) -> Any:
    return sd * np.exp(trend * position) + NOISE_FLOOR
