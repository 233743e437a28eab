"""A mixture of Student-t distributions, fitted to a density by adaptive importance sampling."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from ...models.jit import Array
from .target import curvature, mode

_FREEDOM = 7.0
_COMPONENTS = 4
_DRAWS_A_DIMENSION = 60
_FLATTEN, _WIDE_SHARE = 0.5, 0.25
_SCOUTS = 0.25
_GOOD_ENOUGH = 0.6  # effective draws a draw


class Mixture:
    """Component k, of weight `weights[k]`, is `centres[k]` + `roots[k]` e, with e a standard t."""

    def __init__(self, weights: Array, centres: Array, scales: Array) -> None:
        self.weights, self.centres, self.roots = weights, centres, np.linalg.cholesky(scales)
        self.scales, main = scales, weights > 0.015  # not the scouts
        self.pooled_scale = np.average(scales[main], axis=0, weights=weights[main])
        self._inverses = np.linalg.inv(self.roots).transpose(0, 2, 1)
        determinants = np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)
        self._heights = (np.log(weights) - determinants)[:, None]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        which = rng.choice(len(self.weights), count, p=self.weights)
        standard = rng.standard_normal((count, self.centres.shape[1]))
        standard *= np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, (count, 1)))
        return self.centres[which] + np.einsum("nij,nj->ni", self.roots[which], standard)

    def by_component(self, thetas: Array) -> Array:
        """log (weight × density), up to a constant, as (component, point)."""
        standard = (thetas - self.centres[:, None]) @ self._inverses
        power = (_FREEDOM + thetas.shape[1]) / 2
        return self._heights - power * np.log1p((standard * standard).sum(axis=2) / _FREEDOM)

    def log_density(self, thetas: Array) -> Array:
        return np.logaddexp.reduce(self.by_component(thetas))


def fit_proposal(
    density: Callable[[Array], float], peak: Array, rng: np.random.Generator, rounds: int
) -> Mixture:
    """Begin with Laplace's approximation at `peak`, and refit until it is good, at most `rounds` times.

    Every draw so far is weighted against the sum of the proposals so far (Cornuet et al. 2012).
    """
    laplace = _laplace(density, peak)
    far = Mixture(np.ones(1), laplace.centres, laplace.scales + 36 / len(peak) * np.eye(len(peak)))
    proposal = _blend(laplace, far, _SCOUTS)  # the first round also scouts for a second mode
    count, tried, thetas, heights = max(_DRAWS_A_DIMENSION * len(peak), 250), [], [], []
    for _ in range(rounds):
        latest = proposal.draw(count, rng)
        found = np.array([density(theta) for theta in latest])
        if not np.isfinite(found).any():
            break
        own = softmax(found - proposal.log_density(latest))
        if 1 / (own @ own) > _GOOD_ENOUGH * count:
            break
        tried, thetas, heights = [*tried, proposal], [*thetas, latest], [*heights, found]
        points, height = np.vstack(thetas), np.concatenate(heights)
        offered = np.logaddexp.reduce([q.log_density(points) for q in tried])
        close = _weighted_fit(points, height - offered, laplace.pooled_scale, rng)
        # A fit to the flattened density reaches into the arms that the close fit misses.
        wide = _weighted_fit(points, _FLATTEN * height - offered, laplace.pooled_scale, rng)
        proposal = _blend(close, wide, _WIDE_SHARE)
        if len(tried) == 1:  # climb from the draw that was expected least
            proposal = _blend(proposal, _laplace(density, mode(density, latest[own.argmax()])), 0.3)
    return _blend(proposal if tried else laplace, far, 0.01)


def _laplace(density: Callable[[Array], float], peak: Array) -> Mixture:
    """A flat or undefined direction gets a modest width."""
    bend = np.nan_to_num(curvature(density, peak), posinf=0.0, neginf=0.0)
    values, vectors = np.linalg.eigh(bend)
    scale = vectors / np.maximum(np.abs(values), 0.1) @ vectors.T
    return Mixture(np.ones(1), peak[None], scale[None])


def _blend(first: Mixture, second: Mixture, share: float) -> Mixture:
    return Mixture(
        np.r_[(1 - share) * first.weights, share * second.weights],
        np.vstack([first.centres, second.centres]),
        np.vstack([first.scales, second.scales]),
    )


def _weighted_fit(
    thetas: Array, log_weights: Array, guess: Array, rng: np.random.Generator
) -> Mixture:
    """Expectation-maximisation, with each scale matrix shrunk toward that of all the draws."""
    weights = np.minimum(softmax(log_weights), len(thetas) ** -0.5)  # no single draw takes over
    thetas, weights = thetas[weights > 1e-5], weights[weights > 1e-5]
    weights /= weights.sum()
    effective, doubt = 1 / (weights @ weights), 1.5 * thetas.shape[1]

    def scale(share: Array, centre: Array, prior: Array) -> Array:
        deviations = thetas - centre
        spread = effective * (deviations.T * share) @ deviations
        return (spread + doubt * prior) / (effective * share.sum() + doubt)

    mean = weights @ thetas
    overall = scale(weights, mean, guess)
    centres = (mean + thetas[rng.choice(len(thetas), _COMPONENTS, p=weights)]) / 2
    mixture = Mixture(
        np.full(_COMPONENTS, 1 / _COMPONENTS), centres, np.array([overall] * _COMPONENTS)
    )
    for _ in range(10):
        shares = softmax(mixture.by_component(thetas), axis=0) * weights + 1e-300
        centres = shares @ thetas / shares.sum(axis=1, keepdims=True)
        masses = shares.sum(axis=1) + 0.05
        scales = np.array([scale(*pair, overall) for pair in zip(shares, centres, strict=True)])
        mixture = Mixture(masses / masses.sum(), centres, 0.9 * scales)  # a t exceeds its scale
    return mixture
