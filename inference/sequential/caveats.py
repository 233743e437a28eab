"""Plain warnings about what a set of outcomes can and cannot show."""

import numpy as np

from ...models.jit import Array
from .posterior import Posterior

_OUTSIDE = 0.2


def caveats(posterior: Posterior, doses: Array, responses: Array, counts: Array) -> list[str]:
    """Reasons for care, given the distinct (dose, response) pairs and their counts."""
    found, model = [], posterior.beliefs[0].model
    if counts.sum() > 1 and np.ptp(responses) == 0:
        found.append(
            f"Every response is {responses[0]:g}, so the curve's shape rests on the prior."
        )
    elif model.outcomes == "binary" and model.escalation != "crm" and counts.sum() > 1:
        no, yes = doses[responses == 0], doses[responses == 1]
        if np.ptp(doses) > 0 and (no.max() <= yes.min() or yes.max() <= no.min()):
            found.append("The dose separates the responses, so the slope rests on the prior.")
    if posterior.has_target:
        _, below, outside = (posterior.weights @ x for x in posterior.targets)
        if outside > _OUTSIDE:
            found.append(
                f"The target is outside the dose range with probability {outside:.2f} "
                f"({below:.2f} below it), and its estimate is clipped to the range."
            )
    for belief in posterior.beliefs:
        if belief.ess < 0.1 * len(belief.theta) and not belief.fixed:
            found.append("Few particles carry weight: use more.")
    if counts.sum() >= 10 and all(belief.model.has_mean for belief in posterior.beliefs):
        found += _trend(posterior, doses, responses, counts)
    return found


def _trend(posterior: Posterior, doses: Array, responses: Array, counts: Array) -> list[str]:
    """A score test of the residuals against the rank of the dose."""
    levels, rank = np.unique(doses, return_inverse=True)
    parts = np.array_split(levels, len(levels) // 500 + 1)
    fitted = np.concatenate([posterior.weights @ posterior.expected(x) for x in parts])
    score = (rank - np.average(rank, weights=counts)) * (responses - fitted[rank])
    if abs(counts @ score) <= 3 * np.sqrt(counts @ score**2):
        return []
    return ["The responses drift away from the curve with dose: check its direction and shape."]
