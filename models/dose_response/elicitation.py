"""An escalation model's prior, from what clinicians can state."""

from typing import Any, Literal

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit, logit, ndtr, ndtri

from ..arrays import Array
from .assays import choice

_MOST_MISFIT = 0.1  # in the probability below a stated quantile


def indifference_skeleton(
    levels: int,
    target: float,
    halfwidth: float,
    guess: int,
    form: Literal["power", "logistic"] = "power",
    intercept: float = 3.0,
) -> Array:
    """A CRM skeleton s that tells apart toxicities outside `target` ± `halfwidth` (φ ± h).

        f(sₖ) = f(φ) [f(φ + h) / f(φ - h)] ^ (k - ν)

    ν is the `guess` of the right level, from 1. f is log for the power `form`, and logit less the
    `intercept` for the logistic. The method is that of Lee and Cheung (2009).
    """
    choice("form", form, ("power", "logistic"))
    if not 0 < target - halfwidth < target + halfwidth < 1:
        raise ValueError("target ± halfwidth must be an interval within 0 and 1")
    if levels not in range(2, 101) or guess not in range(1, levels + 1):
        raise ValueError("a skeleton has 2 to 100 levels, and guess is one of them, from 1")
    ends = np.array([target - halfwidth, target, target + halfwidth])
    low, centre, high = np.log(ends) if form == "power" else logit(ends) - intercept
    labels = centre * (high / low) ** (np.arange(1, levels + 1) - guess)
    return np.exp(labels) if form == "power" else expit(labels + intercept)


def _below(parameters: Array, logs: Array, limits: Array) -> Array:
    """P(a + exp(b) `logs` < `limits`), by quadrature over b."""
    mean_a, mean_b, log_sd_a, log_sd_b, tilt = parameters
    z = np.linspace(-6, 6, 801)
    weights = np.exp(-(z**2) / 2)
    sd_a = np.exp(log_sd_a)
    correlation = np.tanh(tilt)
    slopes = np.exp(mean_b + np.exp(log_sd_b) * z)
    centre = mean_a + sd_a * correlation * z + logs[..., None] * slopes
    return ndtr((limits[..., None] - centre) * np.cosh(tilt) / sd_a) @ weights / weights.sum()


def blrm_prior(
    reference_dose: float, doses: Any, lower: Any, median: Any, upper: Any, prob: float = 0.95
) -> dict[str, Any]:
    """The `reference_dose`, `mean` and `cov` for `DoseResponse.blrm` that best fit stated beliefs.

    At each of two or more `doses`, the toxicity has this `median`, and lies between `lower` and
    `upper` with probability `prob`. The fit is by least squares, on the normal scores of the
    probabilities below those quantiles.
    """
    doses = np.array(doses, float, ndmin=1)
    if not all(np.shape(x) == doses.shape for x in (lower, median, upper)) or len(set(doses)) < 2:
        raise ValueError("give a lower, median and upper toxicity at each of two or more doses")
    stated = np.array([lower, median, upper], float)
    if not (0 < prob < 1 and 0 < reference_dose < np.inf and (doses > 0).all()):
        raise ValueError("doses must be above 0, and prob between 0 and 1")
    ordered = np.diff(stated, axis=0, prepend=0, append=1) > 0
    if not (ordered.all() and (np.diff(stated[1, doses.argsort()]) > 0).all()):
        raise ValueError("toxicities need 0 < lower < median < upper < 1, and medians that rise")
    levels = np.array([[(1 - prob) / 2], [0.5], [(1 + prob) / 2]])
    logs = np.log(doses / reference_dose)
    limits = logit(stated)

    def misfit(parameters: Array) -> Array:
        scores = ndtri(np.clip(_below(parameters, logs, limits), 1e-12, 1 - 1e-12)) - ndtri(levels)
        return np.append(scores, 0.01 * parameters[-2:])  # settles what the quantiles leave open

    slope, intercept = np.polyfit(logs, limits[1], 1)
    spread = np.ptp(limits, axis=0).min() / np.ptp(ndtri(levels))
    starts = [[intercept, np.log(slope), np.log(spread), -0.7, tilt] for tilt in (-0.7, 0, 0.7)]
    bounds = [-50, -5, -4, -4, -2.5], [50, 5, 4, 1.5, 2.5]
    fits = [least_squares(misfit, np.clip(x, *bounds), bounds=bounds) for x in starts]
    best = min(fits, key=lambda x: x.cost).x
    if (gaps := np.abs(_below(best, logs, limits) - levels)).max() > _MOST_MISFIT:
        dose = doses[gaps.max(axis=0).argmax()]
        raise ValueError(f"no BLRM prior comes near these quantiles: reconsider those at {dose:g}")
    sds = np.exp(best[2:4])
    correlation = np.tanh(best[-1])
    cov = np.outer(sds, sds) * [[1, correlation], [correlation, 1]]
    return {"reference_dose": reference_dose, "mean": best[:2].tolist(), "cov": cov.tolist()}
