"""Fit a proposal to a density by adaptive importance sampling."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from ....models.arrays import Array
from ...metropolis import Generator, LogDensity
from ...mixture import Mixture
from .densities import curvature, mode

type Patch = tuple[Array, Array]  # a centre and a scale

_COMPONENTS = 4
_DRAWS_A_DIMENSION = 60
_FLATTEN, _WIDE_SHARE = 0.5, 0.25
_SCOUTS = 0.25  # the share of the first round that is drawn from far away
_SEARCH_SDS, _SEARCH_COVER = 7.0, 0.6  # a search starts this far out, and climbs p / q^0.6
_MISSED = 1.5  # a log weight this far above the mode's needs a patch,
_NEGLIGIBLE = 12.0  # unless its log density is this far below the mode's
_PATCH_SHARE, _MOST_PATCHED = 0.08, 0.45
_GOOD_ENOUGH = 0.6  # effective draws a draw


def fit_proposal(log_density: LogDensity, peak: Array, rng: Generator, rounds: int) -> Mixture:
    """Refit Laplace's approximation at `peak` until it is good, at most `rounds` times.

    Every draw so far is weighted against the sum of the proposals so far (Cornuet et al. 2012).
    """
    laplace = _laplace(log_density, peak)
    far = Mixture(np.ones(1), laplace.centres, laplace.scales + 36 / len(peak) * np.eye(len(peak)))
    proposal = _blend(laplace, far, _SCOUTS)
    count = max(_DRAWS_A_DIMENSION * len(peak), 250)
    tried, patches = [], []
    points, log_p = np.empty((0, len(peak))), np.empty(0)
    for _ in range(rounds):
        latest = proposal.draw(count, rng)
        found = np.array([log_density(theta) for theta in latest])
        if not np.isfinite(found).any():
            break
        own = softmax(found - proposal.log_density(latest))
        if 1 / (own @ own) > _GOOD_ENOUGH * count:
            break
        tried.append(proposal)
        points = np.vstack([points, latest])
        log_p = np.r_[log_p, found]
        log_q = np.logaddexp.reduce([q.log_density(points) for q in tried])
        close = _weighted_fit(points, log_p - log_q, laplace.pooled_scale, rng)
        # A fit to the flattened density reaches into the arms that the close fit misses.
        wide = _weighted_fit(points, _FLATTEN * log_p - log_q, laplace.pooled_scale, rng)
        proposal = _blend(close, wide, _WIDE_SHARE)
        away = _SEARCH_SDS * laplace.roots[0] @ rng.standard_normal(len(peak))
        for start in laplace.centres[0] + away, laplace.centres[0] - away, latest[own.argmax()]:
            so_far = _blend(_patched(proposal, patches), far, 0.01)
            patches += _patch(log_density, so_far, laplace, start)
        proposal = _patched(proposal, patches)
    return _rounded(_blend(proposal if tried else laplace, far, 0.01))


def _patch(
    log_density: LogDensity, proposal: Mixture, laplace: Mixture, start: Array
) -> list[Patch]:
    """Climb from `start` to a second mode or an arm that the proposal misses, if there is one.

    Draws find such places only by luck, and a chain that finds one sticks there. Returns a centre
    and a scale to cover it.
    """
    centre, root = laplace.centres[0], laplace.roots[0]

    def climbed(z: Array, cover: float = 0.0) -> float:
        theta = centre + root @ z
        return log_density(theta) - (cover and cover * proposal.log_density(theta[None])[0])

    if climbed(z := np.linalg.solve(root, start - centre)) == -np.inf:
        return []
    # Rounding keeps the result from depending on just where the search stopped.
    z = np.round(4 * mode(partial(climbed, cover=_SEARCH_COVER), z, slope=0.3)) / 4
    if climbed(z, 1) < climbed(0 * z, 1) + _MISSED or climbed(z) < climbed(0 * z) - _NEGLIGIBLE:
        return []
    return [(centre + root @ z, root @ _local_scale(climbed, z, 0.4) @ root.T)]


def _patched(proposal: Mixture, patches: list[Patch]) -> Mixture:
    if not patches:
        return proposal
    share = min(_PATCH_SHARE * len(patches), _MOST_PATCHED)
    return _blend(proposal, _even(*zip(*patches, strict=True)), share)


def _even(centres: Any, scales: Any) -> Mixture:
    return Mixture(np.full(len(centres), 1 / len(centres)), np.array(centres), np.array(scales))


def _rounded(mixture: Mixture) -> Mixture:
    """Finite differences magnify the last bits of the density, which vary with how it was compiled.

    Rounding them away makes a seed give the same draws in every worker.
    """
    unit = 2.0 ** np.floor(np.log2(np.diagonal(mixture.roots, axis1=1, axis2=2)) - 7)
    roots = np.round(mixture.roots / unit[..., None]) * unit[..., None]
    weights = np.ceil(mixture.weights * 4096)
    centres = np.round(mixture.centres / unit) * unit
    return Mixture(weights / weights.sum(), centres, roots @ roots.transpose(0, 2, 1))


def _local_scale(log_density: LogDensity, centre: Array, least_bend: float) -> Array:
    """The inverse of the curvature. A flat or undefined direction gets a modest width."""
    bend = np.nan_to_num(curvature(log_density, centre), posinf=0.0, neginf=0.0)
    values, vectors = np.linalg.eigh(bend)
    return vectors / np.maximum(np.abs(values), least_bend) @ vectors.T


def _laplace(log_density: LogDensity, peak: Array) -> Mixture:
    """Newton steps finish the search, so that the result does not depend on where it stopped."""
    scale = _local_scale(log_density, peak, 0.1)
    moves = 1e-3 * np.eye(len(peak))
    for _ in range(4):
        slope = np.array([log_density(peak + x) - log_density(peak - x) for x in moves]) / 2e-3
        if (
            np.isfinite(slope).all()
            and log_density(peak + scale @ slope) > log_density(peak) - 1e-3
        ):
            peak = peak + scale @ slope
    return Mixture(np.ones(1), peak[None], _local_scale(log_density, peak, 0.1)[None])


def _blend(first: Mixture, second: Mixture, share: float) -> Mixture:
    weights = np.r_[(1 - share) * first.weights, share * second.weights]
    centres, scales = np.r_[first.centres, second.centres], np.r_[first.scales, second.scales]
    return Mixture(weights, centres, scales)


def _weighted_fit(thetas: Array, log_weights: Array, guess: Array, rng: Generator) -> Mixture:
    """Expectation-maximisation, with each scale matrix shrunk toward that of all the draws."""
    weights = np.minimum(softmax(log_weights), len(thetas) ** -0.5)  # no single draw takes over
    thetas, weights = thetas[weights > 1e-5], weights[weights > 1e-5]
    weights /= weights.sum()
    effective, prior_draws = 1 / (weights @ weights), 1.5 * thetas.shape[1]

    def scale(share: Array, centre: Array, prior: Array) -> Array:
        deviations = thetas - centre
        spread = effective * (deviations.T * share) @ deviations
        return (spread + prior_draws * prior) / (effective * share.sum() + prior_draws)

    mean = weights @ thetas
    overall = scale(weights, mean, guess)
    centres = (mean + thetas[rng.choice(len(thetas), _COMPONENTS, p=weights)]) / 2
    mixture = _even(centres, [overall] * _COMPONENTS)
    for _ in range(10):
        shares = softmax(mixture.by_component(thetas), axis=0) * weights + 1e-300
        centres = shares @ thetas / shares.sum(axis=1, keepdims=True)
        masses = shares.sum(axis=1) + 0.05
        scales = np.array([scale(*pair, overall) for pair in zip(shares, centres, strict=True)])
        mixture = Mixture(masses / masses.sum(), centres, 0.9 * scales)  # a t exceeds its scale
    return mixture
