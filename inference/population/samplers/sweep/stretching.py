"""Coordinates in which a subject's kinetics keep their effect on the curve as the centres move.

Data that say little of absorption fix only the spread that it causes: its SD times a slope, which
depends on the centres c. So the sweep divides each SD, and the subjects' effects with it, by a
stretch exp(R (c, 1)). R is the regression of the log SDs on c, and is 0 where the data are rich.
"""

import math

import numpy as np

from .....models.arrays import Array
from .....models.compiled.jit import kernel, kernel_part
from .....models.compiled.lanes import lanes
from .....models.population.kinetic.blocks import State
from .....models.population.kinetic.parameters import FIRST_OWN_SD, SLOPE

_DOUBT = 0.1  # of a regression on few looks: the share by which it is shrunk


def regression(h: Array, free: Array) -> Array:
    """The slopes in R. The level's slope on the rate stretches with it, and so must be free."""
    centres, sds = np.split((h - h.mean(axis=0))[:, :SLOPE], 2, axis=1)
    squares = centres.T @ centres
    slopes = np.linalg.solve(squares + np.diag(_DOUBT * np.diag(squares) + 1e-6), centres.T @ sds)
    return slopes.T * (free[FIRST_OWN_SD:SLOPE] & [free[SLOPE], True, True])[:, None]


@kernel_part
def log_stretch(slopes: Array, h: Array, k: int) -> float:
    return slopes[k, 0] * h[0] + slopes[k, 1] * h[1] + slopes[k, 2] * h[2] + slopes[k, 3]


@kernel
def stretch_parameters(slopes: Array, h: Array, sign: float) -> float:
    """From the sweep's h to the model's or, with a `sign` of -1, back. Returns the log Jacobian."""
    for k in range(3):
        h[FIRST_OWN_SD + k] += sign * log_stretch(slopes, h, k)
    log_jacobian = -sign * log_stretch(slopes, h, 0)
    h[SLOPE] *= math.exp(log_jacobian)
    return log_jacobian


@kernel_part
def stretch_state(slopes: Array, kinds: Array, state: State, sign: float) -> None:
    stretch_parameters(slopes, state.h, sign)
    for k in range(3):
        times = math.exp(sign * log_stretch(slopes, state.h, k))
        for a, kind in enumerate(kinds):
            if kind == FIRST_OWN_SD + k:
                lanes(state.effects)[a] *= times
