"""The default model's parameters as one vector h, in which kernels find them by their places."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...arrays import Array

KINETICS = ("rate", "absorption_time", "absorption_shape")
ACTS_ON = ("volume", "clearance", "absorption_time")  # of a covariate, which has an effect on each
SIGNED = ("level_slope", "shift_trend", "noise_trend")  # the others are positive, and h has logs

# The kinetics' centres, what varies within the population, and the shared coefficients' SDs.
NAMES = (*KINETICS, *(f"{x}_sd" for x in KINETICS), "level_slope", "noise_sd", "noise_trend")
NAMES += ("shift_sd", "shift_trend", "shift_decay", "level_sd", "occasion_sd", "carry_over_sd")
NAMES += ("typical_sd", "covariate_sd", *(f"group_{x}_sd" for x in ("level", "shape", *KINETICS)))
FIRST_OWN_SD, SLOPE, NOISE, SHIFT, DECAY, LEVEL_SD, FIRST_SHARED_SD = map(
    NAMES.index,
    ("rate_sd", "level_slope", "noise_sd", "shift_sd", "shift_decay", "level_sd", "typical_sd"),
)
POSITIVE = np.array([x not in SIGNED for x in NAMES])


def vector(value: Mapping[str, Any]) -> Array:
    """h, as the last axis. A parameter that the model lacks is 1."""
    natural = np.stack(np.broadcast_arrays(*(value.get(x, 1.0) for x in NAMES)), -1, dtype=float)
    return np.log(natural, where=POSITIVE, out=natural)


def named(h: Array) -> dict[str, Array]:
    return dict(zip(NAMES, np.moveaxis(np.where(POSITIVE, np.exp(h), h), -1, 0), strict=True))
