"""The mean of a response over subjects' kinetics, by quadrature."""

from typing import Any

import numpy as np
from scipy.special import softmax

from ....models.arrays import Array
from ....models.population.kinetic.hierarchy import Design, Hierarchy
from ....models.population.kinetic.response import ABSORBED, mean_response

_MOST_SUBJECTS = 1000  # whose covariates are averaged over


def _nodes(*axes: tuple[float, int]) -> tuple[Array, Array]:
    """Evenly spaced standard normals, and their weights. Each axis is a reach and a count."""
    grids = np.meshgrid(*(np.linspace(-reach, reach, count) for reach, count in axes))
    nodes = np.reshape(grids, (len(axes), -1)).T
    return nodes, softmax(-0.5 * (nodes**2).sum(axis=1))


_RATES, _ABSORPTIONS = _nodes((5.0, 11)), _nodes((3.5, 11), (3**0.5, 3))


def responses(design: Design, kinetics: Array) -> Array:
    """Each part's log response, by draw."""
    unmoved = np.zeros((len(kinetics), 1, 4))
    return mean_response(design.source, design.table, kinetics, unmoved, np.ones(1))


def gauss_rule(points: Array, masses: Array) -> tuple[Array, Array]:
    """By row, three nodes and masses with the same first six moments, by Golub and Welsch."""
    total = masses.sum(axis=1, keepdims=True)
    jacobi, before, now = np.zeros((len(points), 3, 3)), 0.0, np.sqrt(masses / total)
    for k in range(3):
        jacobi[:, k, k] = (points * now**2).sum(axis=1)
        if k < 2:
            after = (points - jacobi[:, k, [k]]) * now - jacobi[:, k, [k - 1]] * before
            size = jacobi[:, k + 1, k] = np.linalg.norm(after, axis=1)
            before, now = now, after / (size[:, None] + 1e-12)
    nodes, vectors = np.linalg.eigh(jacobi)
    return nodes, total * vectors[:, 0] ** 2


def lifts(
    form: Hierarchy, design: Design, value: Any, kinetics: Array, medians: Array, covariates: Array
) -> Array:
    """How far each part's log mean is above its `medians`, among subjects with these `covariates`.

    The rate and the absorption are averaged apart, since only w joins them.
    """

    def lift(moves: Array, weights: Array) -> Array:
        return mean_response(design.source, design.table, kinetics, moves, weights) - medians

    sd, (nodes, weights) = value["rate_sd"], _RATES
    moves = nodes @ np.transpose([[sd, 0 * sd, 0 * sd, sd * value["level_slope"]]], (2, 0, 1))
    shift, between = np.zeros((2, len(sd)))
    if np.ptp(covariates, axis=0).any():
        apart = (covariates - covariates.mean(axis=0))[:: len(covariates) // _MOST_SUBJECTS + 1]
        rate, absorption, _, level = form.covariate_moves(value, apart)
        rates, masses = gauss_rule(rate, np.exp(level) / len(apart))
        each = np.stack([rates, 0 * rates, 0 * rates, np.log(masses + 1e-300)], -1)
        moves, weights = (
            (each[:, :, None] + moves[:, None]).reshape(len(sd), -1, 4),
            np.tile(weights, 3),
        )
        shares = softmax(level, axis=1)  # of the mean curve
        shift = (shares * absorption).sum(axis=1)
        between = np.sqrt((shares * (absorption - shift[:, None]) ** 2).sum(axis=1))
    found = lift(np.ascontiguousarray(moves), weights)
    if design.table[ABSORBED].any():
        steps = np.zeros((len(sd), 2, 4))
        steps[:, 0, 1] = np.hypot(value["absorption_time_sd"], between)
        steps[:, 1, 2] = value["absorption_shape_sd"]
        moves = _ABSORPTIONS[0] @ steps
        moves[..., 1] += shift[:, None]
        found += lift(moves, _ABSORPTIONS[1])
    return found
