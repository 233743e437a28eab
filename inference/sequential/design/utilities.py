"""The built-in utilities. m is an outcome's predictive probability, and a hat means "after it"."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....models.arrays import Array
from ....models.dose_response.tradeoffs import Scores
from ...seeds import Stream, generator
from .lookahead import Lookahead

type Utility = Callable[[Lookahead], Array]

_CERTAIN = 0.999  # that the target is one value, such as the end to which it is clipped


def kld(look: Lookahead) -> Array:
    """H(m) - Σ W H(f): the expected information about the parameters, in nats."""
    return look.averaged(look.information)


def discrimination(look: Lookahead) -> Array:
    """The expected information about which rival model is true, in nats."""
    within = look.averaged([look.entropy(m) for m in look.predictives])
    return np.maximum(look.entropy(look.predictive) - within, 0.0)


def total_entropy(look: Lookahead) -> Array:
    """`discrimination` plus the mean `kld`."""
    return kld(look) + discrimination(look) if len(look.posterior.beliefs) > 1 else kld(look)


def precision(look: Lookahead) -> Array:
    """Σ m log det Côv(θ)⁻¹, for the parameters on their unconstrained scales."""
    each = []
    for index, belief in enumerate(look.posterior.beliefs):
        centred = (belief.theta - belief.weights @ belief.theta).T
        products = centred[:, None] * centred
        mean = look.after(centred, index)
        covariance = look.after(products, index) - mean[:, None] * mean
        # An outcome that leaves one particle standing must not look infinitely informative.
        floor = np.diag(np.diag(products @ belief.weights) / len(belief.theta) + 1e-300)
        log_det = np.linalg.slogdet(covariance.transpose(2, 0, 1) + floor).logabsdet
        each.append(-look.by_dose(look.predictives[index] * log_det))
    return look.averaged(each)


def _centred_target(look: Lookahead) -> tuple[Array, float]:
    centred = look.posterior.targets.scaled - look.weights @ look.posterior.targets.scaled
    variance = float(look.weights @ (centred * centred))
    return centred, variance if variance > 1e-20 * look.posterior.span**2 else 0.0


def target_variance(look: Lookahead) -> Array:
    """Var(target) - Σ m V̂ar(target), which is the variance of the target's next mean."""
    centred, variance = _centred_target(look)
    if not variance:
        return total_entropy(look)
    return look.by_dose(look.predictive * look.after(centred) ** 2)


def target_rank(look: Lookahead) -> Array:
    """`target_variance` of the target's posterior rank, which no scale and no far tail sways."""
    places = look.posterior.target_places
    masses = np.bincount(places, look.weights)
    if masses.max() > _CERTAIN:
        return total_entropy(look)
    ranks = (masses.cumsum() - masses / 2 - 0.5)[places]
    return look.by_dose(look.predictive * look.after(ranks) ** 2)


def target_precision(look: Lookahead) -> Array:
    """Σ m / V̂ar(target)."""
    centred, variance = _centred_target(look)
    if not variance:
        return total_entropy(look)
    mean, square = look.after(np.array([centred, centred * centred]))
    return look.by_dose(look.predictive / np.maximum(square - mean * mean, variance / len(centred)))


def hybrid(look: Lookahead) -> Array:
    """s kld + (1 - s) target_variance, each scaled to a maximum of 1.

    s is the target's posterior SD over its prior SD, at most 1. Clipping can make an unknown
    target look certain, so s is at least the probability that the target is out of range.
    """
    centred, variance = _centred_target(look)
    explore = total_entropy(look)
    explore = explore / (explore.max() or 1.0)
    if not variance:
        return explore
    narrowed = variance**0.5 / (look.posterior.prior_target_sd or 1e-300)
    share = min(max(narrowed, look.weights @ look.posterior.targets.outside), 1.0)
    focus = look.by_dose(look.predictive * look.after(centred) ** 2)
    return share * explore + (1 - share) / (focus.max() or 1.0) * focus


def random(look: Lookahead) -> Array:
    """A baseline: any dose, by a lot that depends on the seed and the number of outcomes."""
    return generator(look.posterior.seed, Stream.LOTS, look.posterior.size).random(len(look.doses))


def closeness(look: Lookahead) -> Array:
    """Minus the distance of the posterior mean response from the target response."""
    return -np.abs(look.mean() - look.target_response)


def plugin_closeness(look: Lookahead) -> Array:
    """`closeness`, with the response at the parameters' posterior mean."""
    points = look.posterior.points(look.doses)
    responses = look.averaged([belief.plug_in(points) for belief in look.posterior.beliefs])
    return -np.abs(responses - look.target_response)


def interval(look: Lookahead) -> Array:
    """The probability that the response lies in the target interval."""
    return look.interval_chances()["p_target"]


def tradeoff(look: Lookahead) -> Array:
    """The model's own worth of efficacy against toxicity."""
    worth = look.model.tradeoff
    if worth is None:
        raise ValueError("tradeoff needs a model of efficacy and toxicity, such as efftox")
    both: Any = look.chance_of_all() if isinstance(worth, Scores) else None
    return worth(look.mean("efficacy"), look.mean("toxicity"), both)


def highest(look: Lookahead) -> Array:
    """For a rule-based design: as high as the rules allow."""
    return np.arange(len(look.doses), dtype=float)


THERAPEUTIC = (closeness, plugin_closeness, interval, tradeoff)
TARGETED = (target_rank, target_variance, target_precision, hybrid)
_ALL = (kld, precision, *TARGETED, discrimination, total_entropy, random, *THERAPEUTIC)
UTILITIES: dict[str, Utility] = {utility.__name__: utility for utility in _ALL}
