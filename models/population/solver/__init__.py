"""What can be asked of y = H c + g + v, where g = Z b + s x is each subject's own curve.

`Terms` holds the covariance, and V = Var(g + v). The kernels are in the files beside this one.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from .censored import CensoredValues, Imputed, impute
from .kalman import Terms
from .leave_out import subject_log_likelihoods
from .marginal import Shared, shared_posterior
from .subjects import condition, draw_own_curves, residual_columns


class Smoothed(NamedTuple):
    """With P the data's precision: P y, the diagonal of P, and the curve's mean and variance."""

    solved: Array
    precision: Array
    mean: Array
    variance: Array


class OwnDraw(NamedTuple):
    """A draw of g, and the standard normals that its shifts needed: a repeated time needs none."""

    curves: Array
    innovations: Array


def smooth_own(terms: Terms, residual: Array) -> Smoothed:
    """g given c, where `residual` is y - H c. P is V⁻¹."""
    solved, precision, mean, variance = condition(terms, residual[:, None], 0)
    return Smoothed(solved.ravel(), precision, mean.ravel(), variance)


def smooth_whole(terms: Terms, y: Array, shared: Shared) -> Smoothed:
    """H c + g, with c integrated over its posterior, `shared`. P is Var(y)⁻¹."""
    columns = residual_columns(terms, y, shared.joined)
    solved, precision, own, variance = condition(terms, columns, len(terms.basis_sd))
    return Smoothed(solved.ravel(), precision, y - columns[:, -1] + own.ravel(), variance)


def own_variance(terms: Terms) -> Array:
    """Var g: how far a new subject departs from the typical curve."""
    unseen = terms._replace(noise=np.full(len(terms.noise), np.inf))
    return Smoothed(*condition(unseen, np.zeros((len(terms.noise), 0)), 0)).variance


def draw_own(terms: Terms, normals: Array) -> OwnDraw:
    """g from its prior, given a standard normal for each row and then for each effect b."""
    curves, used = draw_own_curves(terms, normals)
    return OwnDraw(curves, normals[: len(used)][used])
