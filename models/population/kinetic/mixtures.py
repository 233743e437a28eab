"""A sample's likelihood and a subject's level: each is tame or, rarely, wild."""

import math
from typing import Any

import numpy as np
from scipy.special import expit, log_ndtr

from ...arrays import Array
from ...compiled.jit import kernel, kernel_part
from ...compiled.simd import exp_in_place, log_in_place

WILD_SAMPLES, WILD_SUBJECTS, WILD_LEVEL_SD = 0.001, 0.001, 4.0
WILD_SAMPLE_ODDS = math.log(WILD_SAMPLES / (1 - WILD_SAMPLES))
WILD_LEVEL_ODDS = math.log(WILD_SUBJECTS / (1 - WILD_SUBJECTS))
WILD_SDS = {"log": 2.5, "linear": 30.0}  # of a sample
VALUE, SIDE, UNIT, WILD_SD, POSITION = range(5)  # rows of `samples`
_BLUR = 1.5  # times the noise's SD


@kernel_part
def score_samples(
    samples: Array, logged: bool, curve: Array, inverse_sd: Array, miss: Array, logs: Array
) -> None:
    """Each sample's `miss`, in SDs, and its log density in its UNIT or its log probability."""
    value, side, unit = samples[VALUE], samples[SIDE], samples[UNIT]
    if logged:
        for j in range(len(curve)):
            miss[j] = (value[j] - curve[j]) * inverse_sd[j]
    else:
        for j in range(len(curve)):
            miss[j] = curve[j]
        exp_in_place(miss)
        for j in range(len(curve)):
            miss[j] = (value[j] - miss[j]) * inverse_sd[j] / unit[j]
    censored = False
    for j in range(len(curve)):
        logs[j] = inverse_sd[j] / math.sqrt(2 * math.pi)
        censored |= side[j] != 0
    for j in range(len(curve) * censored):
        if side[j] != 0:
            inside = side[j] * miss[j] / math.sqrt(2.0)
            logs[j] = math.erfc(min(inside, 25.0)) / 2 if inside > -6 else 1.0
    log_in_place(logs)
    for j in range(len(curve)):
        logs[j] -= 0.5 * miss[j] ** 2 * (side[j] == 0)


@kernel
def _scores(samples: Array, logged: bool, curve: Array, inverse_sd: Array) -> tuple[Array, Array]:
    miss, logs = np.empty(curve.shape), np.empty(curve.shape)
    for state in range(len(curve)):
        score_samples(samples, logged, curve[state], inverse_sd[state], miss[state], logs[state])
    return miss, logs


def mixture(samples: Array, logged: bool, curve: Array, sd: Array) -> tuple[Array, Array, Array]:
    """By (state, sample): the log density, the probability of being wild, and the miss in `sd`."""
    samples, curve = np.ascontiguousarray(samples), np.ascontiguousarray(curve)
    miss, tame = _scores(samples, logged, curve, np.ascontiguousarray(1 / sd))
    _, wild = _scores(samples, logged, curve, np.tile(1 / samples[WILD_SD], (len(curve), 1)))
    wild += np.log(WILD_SAMPLES)
    total = np.logaddexp(tame + np.log1p(-WILD_SAMPLES), wild)
    return total - np.log(samples[UNIT]) * (samples[SIDE] == 0), np.exp(wild - total), miss


def local_sites(
    samples: Array, logged: bool, curve: Array, sd: Array, miss: Array
) -> tuple[Array, Array]:
    """Normal measurements of the log curve that match a tame sample's likelihood at `curve`.

    They are precisions, times sd², and values. A limit is blurred, since the curve moves about.
    """
    side = samples[SIDE]
    weight, pull = np.ones(curve.shape), miss * sd
    limit = side != 0
    z = np.clip(-side[limit] * miss[:, limit] / _BLUR, -30, 30)
    hazard = np.exp(-z * z / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
    pull[:, limit] = side[limit] * hazard * sd[:, limit] / _BLUR
    weight[:, limit] = hazard * (hazard + z) / _BLUR**2
    slope = 1.0 if logged else np.exp(curve) / samples[UNIT]
    weight = weight * slope**2 + 1e-12
    return weight, curve + slope * pull / weight


def wild_levels(levels: Array, sd: Any) -> Array:
    """The probability that each level is of the wild component."""
    odds = WILD_LEVEL_ODDS + np.log(sd / WILD_LEVEL_SD)
    return expit(odds + levels**2 / 2 * (sd**-2 - WILD_LEVEL_SD**-2))
