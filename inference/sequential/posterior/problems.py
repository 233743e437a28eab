"""Plain warnings about what a set of outcomes can and cannot show."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pytensor.tensor.random.basic import PoissonRV
from scipy.special import chdtri

from ....models.arrays import Array
from ...diagnostics import prior_conflict
from . import misfit
from .rivals import Posterior

_OUTSIDE = 0.2


def model_problems(posterior: Posterior, seen: Mapping[Any, float]) -> list[str]:
    """Reasons for care, given how often each (dose, response) pair was `seen`."""
    model, found = posterior.beliefs[0].model, []
    doses, responses, *size = np.array(list(seen), float).reshape(-1, 2 + len(model.columns)).T
    counts = np.round(list(seen.values()))
    if size:  # tanks, as their subjects
        each = np.r_[counts * responses, counts * (size[0] - responses)]
        doses, responses = np.tile(doses, 2)[each > 0], np.repeat([1.0, 0], len(doses))[each > 0]
        counts = each[each > 0]
    if counts.sum() > 1 and np.ptp(responses) == 0:
        only = responses[0]
        alike = f"Every response is {only:g}"
        if model.escalation:
            alike = f"{'Every' if only else 'No'} patient has had a toxicity"
        found.append(f"{alike}, so the curve's shape rests on the prior.")
    elif model.outcomes == "binary" and model.escalation != "crm" and counts.sum() > 1:
        no, yes = doses[responses == 0], doses[responses == 1]
        if np.ptp(doses) > 0 and (no.max() <= yes.min() or yes.max() <= no.min()):
            found.append("The dose separates the responses, so the slope rests on the prior.")
    if posterior.has_target:
        *_, below, outside = (posterior.weights @ x for x in posterior.targets)
        if outside > _OUTSIDE:
            problem = f"The target is outside the dose range with probability {outside:.2f}"
            found.append(f"{problem} ({below:.2f} below it), so it rests on the prior.")
    found += prior_conflict(posterior.beliefs[posterior.probabilities.argmax()].beyond_prior())
    if counts.sum() >= 10 and all(belief.model.has_mean for belief in posterior.beliefs):
        found += [] if size else _misfit(posterior, doses, responses, counts)
        found += misfit.problems(posterior, seen)
    return found


def _misfit(posterior: Posterior, doses: Array, responses: Array, counts: Array) -> list[str]:
    """Score tests of the residuals' level and trend with dose, and a test of dispersion."""
    levels, rank = np.unique(doses, return_inverse=True)
    parts = np.array_split(levels, len(levels) // 500 + 1)
    fitted = np.concatenate([posterior.weights @ posterior.expected(x) for x in parts])[rank]
    models = [b.model for b in posterior.beliefs]
    residuals = responses - fitted
    found = []
    binary = models[0].outcomes == "binary"
    variances = fitted * (1 - fitted) if binary else residuals**2

    def stands_out(contrast: Array) -> bool:
        floor = np.abs(contrast).max() ** 2 * binary  # one surprising outcome is no pattern
        spread = max(counts @ (contrast**2 * variances), floor, (1e-6 * np.ptp(responses)) ** 2)
        return float(counts @ (contrast * residuals)) ** 2 > 9 * float(spread)

    if stands_out(np.ones(len(rank))):
        side = "above" if counts @ residuals > 0 else "below"
        found.append(f"The responses lie well {side} the fitted curve: check the priors.")
    elif stands_out(rank - np.average(rank, weights=counts)):
        found.append("The responses drift from the curve with dose: check its direction and shape.")
    if all(isinstance(model.observed.owner.op, PoissonRV) for model in models):
        pearson, size = counts @ (residuals**2 / np.maximum(fitted, 1)), counts.sum()
        if pearson > max(2 * size, chdtri(size, 1e-3)):
            found.append(
                f"The counts vary {pearson / size:.2g} times as much as Poisson counts do, so the "
                'intervals are too narrow. Check for a wild one, or use family="negative_binomial".'
            )
    return found
