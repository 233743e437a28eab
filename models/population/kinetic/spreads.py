"""The shift's covariance and the noise's SD, in arithmetic that NumPy, PyTensor and numba share."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from .axis import SHIFT_SITES

GAPS = np.abs(SHIFT_SITES[:, None] - SHIFT_SITES).ravel()
_SITES = len(SHIFT_SITES)
_MOST_SHIFT = 0.8  # a soft limit, without which the population's mean would have no expectation
NOISE_FLOOR = 1e-3  # an SD that keeps data without noise, such as a simulation's, computable


@register_jitable
def shift_covariance(sd: Any, trend: Any, positions: Any, pole: Any, steps: Any) -> Any:
    """`steps` are the two-pole process's transitions over `GAPS`, and `pole` is its first."""
    sds = sd * np.exp(trend * positions)
    sds = sds / (1 + (sds / _MOST_SHIFT) ** 2) ** 0.5
    return (steps[0] - pole * steps[1]).reshape((_SITES, _SITES)) * sds * sds[:, None]


@register_jitable
def noise_sd(sd: Any, trend: Any, position: Any) -> Any:
    return sd * np.exp(trend * position) + NOISE_FLOOR
