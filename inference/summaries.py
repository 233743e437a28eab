"""The five fields of every summary, from draws or from a mixture of normals."""

import math
from statistics import NormalDist

import numpy as np
import pandas as pd
import xarray as xr

from ..models.arrays import Array
from ..models.compiled import simd
from ..models.compiled.jit import kernel, kernel_part
from ..models.population.scales import Scale

FIELDS = ("median", "lower", "upper", "mean", "sd")


def levels(prob: float) -> Array:
    """The probabilities of the median and of an equal-tailed interval's two ends."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, not {prob}")
    return np.array([0.5, (1 - prob) / 2, (1 + prob) / 2])


def summarise_draws(draws: Array, prob: float) -> Array:
    """`FIELDS` over the first axis."""
    return np.array([*np.quantile(draws, levels(prob), axis=0), draws.mean(0), draws.std(0)])


def summary_table(draws: Array, prob: float, index: pd.Index) -> pd.DataFrame:
    """A row of `FIELDS` for each column of `draws`."""
    return pd.DataFrame(summarise_draws(draws, prob).T, index, list(FIELDS))


def labelled(fields: Array, name: str, places: Array, prob: float) -> xr.Dataset:
    """`FIELDS` along a dimension, such as time."""
    variables = {field: (name, x) for field, x in zip(FIELDS, fields, strict=True)}
    return xr.Dataset(variables, {name: places}, {"prob": prob})


def summarise_weighted(values: Array, weights: Array, prob: float) -> Array:
    """`FIELDS` of each column of `values`, whose rows have `weights` that sum to 1."""
    kept = weights > 0
    values, weights = values[kept], weights[kept]
    quantiles = np.quantile(values, levels(prob), axis=0, weights=weights, method="inverted_cdf")
    mean = weights @ values
    return np.array([*quantiles, mean, np.sqrt(weights @ (values - mean) ** 2)])


@kernel_part
def _mixture_quantile(means: Array, sds: Array, level: float, z: float, start: float) -> float:
    """Halley's method, kept between the least and the greatest of the components' quantiles."""
    low = np.inf
    high = -np.inf
    narrowest = np.inf
    width = 0.0
    for d in range(len(means)):
        low, high = min(low, means[d] + z * sds[d]), max(high, means[d] + z * sds[d])
        narrowest = min(narrowest, sds[d])
        width = width + sds[d] / len(means)
    x = min(max(start, low), high)
    for _ in range(200):
        below = slope = bend = 0.0
        for d in range(len(means)):
            below += 0.5 * math.erfc((means[d] - x) / (math.sqrt(2.0) * max(sds[d], 1e-150)))
        for d in range(len(means)):
            steepness = 1 / max(sds[d], 1e-150)
            distance = (means[d] - x) * steepness
            density = steepness * simd.exp(-0.5 * distance * distance) / math.sqrt(2 * math.pi)
            slope, bend = slope + density, bend + density * distance * steepness
        miss = below - level * len(means)
        low, high = (x, high) if miss < 0 else (low, x)
        step, enough = miss / (slope - 0.5 * miss * bend / slope), 0.02 * narrowest  # error ∝ step³
        if not (low <= x - step <= high and abs(miss) <= 2 * abs(step) * slope):
            step = x - 0.5 * (low + high)
            enough = 0.0
        x -= step
        if abs(step) <= max(enough, 1e-4 * width) or high - low <= 1e-14 * abs(x):
            break
    return x


@kernel
def _mixture_quantiles(means: Array, sds: Array, levels: Array, zs: Array, starts: Array) -> Array:
    for i in range(len(means)):
        for k in range(len(levels)):
            starts[k, i] = _mixture_quantile(means[i], sds[i], levels[k], zs[k], starts[k, i])
    return starts


def summarise_mixture(means: Array, variances: Array, prob: float, scale: Scale) -> Array:
    """`FIELDS` of the concentration, whose value is by row an equal mixture of normals."""
    means, variances = np.ascontiguousarray(means), np.ascontiguousarray(variances)
    centre = means.mean(axis=1)
    sd = np.sqrt(variances.mean(axis=1) + means.var(axis=1))
    zs = np.array([NormalDist().inv_cdf(level) for level in levels(prob)])
    starts = centre + zs[:, None] * sd
    quantiles = _mixture_quantiles(means, np.sqrt(variances), levels(prob), zs, starts)
    with np.errstate(over="ignore", invalid="ignore"):
        each, within = scale.moments(means, variances)
        spread = within.mean(axis=1) + each.var(axis=1)
        spread = np.where(np.isnan(spread), np.inf, spread)  # only overflow gives NaN
        return np.array([*scale.concentration(quantiles), each.mean(axis=1), np.sqrt(spread)])
