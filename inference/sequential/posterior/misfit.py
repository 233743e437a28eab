"""A posterior predictive check of the curve against each dose's own mean.

The fit has used some of the means' variance, so replicates get only what is left. Where doses are
replicated and the noise is free, the yardstick is the scatter within doses, which a wrong curve
cannot inflate.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ....models.arrays import Array
from ...seeds import Stream, generator
from ..smc.weights import systematic
from .belief import Belief
from .rivals import Posterior

_MOST_DOSES, _MOST_ROWS = 16, 2000  # beyond these, neighbours are joined, and share a variance
_PARTICLES, _FOR_VARIANCES, _REPLICATES, _COUNTS = 400, 16, 4000, 200
_FEWEST_SPARE = 3  # degrees of freedom within doses
_ALARMS = {"p_value": 0.025, "p_reversal": 0.025}


def _curves(posterior: Posterior, doses: Array) -> Array:
    """Equally weighted draws of the expected response."""
    chosen = systematic(posterior.weights, _PARTICLES, 0.5)
    found, start = [], 0
    for belief in posterior.beliefs:
        own = chosen[(chosen >= start) & (chosen < start + len(belief.theta))] - start
        found += [belief.expected(doses, belief.theta[own])] if len(own) else []
        start += len(belief.theta)
    return np.vstack(found)


def _variances(belief: Belief, rows: Array, fitted: Array, scale: float) -> Array:
    """Of each row's response, from the likelihood itself: its curvature, or a sum over counts."""
    theta, model = belief.theta[systematic(belief.weights, _FOR_VARIANCES, 0.5)], belief.model
    if model.outcomes == "continuous":
        nodes = fitted[:, None] + scale * np.array([-1, 0, 1])
    else:
        top = rows[:, 2] if model.columns else fitted + 8 * (scale + np.sqrt(fitted)) + 8
        low = np.maximum(2 * fitted - top, 0) * (not model.columns)
        steps = np.ceil((top - low + 1) / _COUNTS)[:, None]
        nodes = np.floor(low)[:, None] + steps * np.arange(_COUNTS)
    columns = rows.repeat(nodes.shape[1], axis=0).T.copy()
    columns[1] = nodes.ravel()
    logs = belief.log_likelihood(*columns, theta=theta).reshape(len(theta), *nodes.shape)
    if model.outcomes == "continuous":
        return np.mean(scale**2 / np.maximum(logs @ [-1, 2, -1], 1e-12), axis=0)
    chances = softmax(np.fmax(logs, -1e300), axis=-1)
    return np.mean((chances * nodes**2).sum(-1) - (chances * nodes).sum(-1) ** 2, axis=0) + 1e-9


def _reversal(z: Array, sds: Array, sign: float) -> Array:
    """How far any dose's residual lies from the first's, against the curve's direction."""
    apart = -sign * (z[..., 1:] * sds[1:] - z[..., :1] * sds[0])
    return (apart / np.hypot(sds[1:], sds[0])).max(axis=-1, initial=-np.inf)


def lack_of_fit(posterior: Posterior, seen: Mapping[Any, float]) -> pd.DataFrame:
    rows, counts = np.array(list(seen), float), np.round(list(seen.values()))
    best = posterior.beliefs[posterior.probabilities.argmax()]
    model, y = best.model, rows[:, 1]
    size = rows[:, 2] if model.columns else np.ones(len(rows))
    levels, level = np.unique(rows[:, 0], return_inverse=True)
    means = np.concatenate(
        [_curves(posterior, x) for x in np.array_split(levels, len(levels) // 500 + 1)], 1
    )
    fitted = means.mean(axis=0)[level] * size
    residuals = y - fitted
    if plain := model.outcomes == "binary" and not model.columns:
        variances = fitted * (1 - fitted) + 1e-9
    else:
        _, some, which = np.unique(
            level * _MOST_ROWS // len(levels) * (size.max() + 1) + size, True, True
        )
        scale = (
            float(np.sqrt(np.average(residuals**2, weights=counts)))
            + 1e-9 * np.abs(y).max()
            + 1e-300
        )
        variances = _variances(best, rows[some], fitted[some], scale)[which]
    bins = np.unique(level * min(_MOST_DOSES, len(levels)) // len(levels), return_inverse=True)[1]

    def total(x: Array) -> Array:
        return np.bincount(bins, counts * x)

    subjects = total(size)
    sds = np.sqrt(total(variances)) / subjects
    z = total(residuals) / subjects / sds
    shares = np.zeros((len(levels), len(subjects)))
    np.add.at(shares, (level, bins), counts * size / subjects[bins])
    centres = means @ shares
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov((centres / sds).T)))
    left = vectors * np.sqrt(np.clip(1 - values, 0.02, 1)) @ vectors.T

    rng, expected = generator(posterior.seed, Stream.REPLICATES), centres.mean(axis=0)
    noise = rng.standard_normal((_REPLICATES, len(z)))
    spare, scatter, again = counts.sum() - len(z), 1.0, np.ones((_REPLICATES, 1))
    if plain:
        drawn = rng.binomial(subjects.astype(int), expected.clip(0, 1), noise.shape)
        noise = (drawn / subjects - expected) / sds
    elif (spare >= _FEWEST_SPARE and model.outcomes != "count") or (
        "dispersion" in model.pymc.named_vars and spare >= _FEWEST_SPARE
    ):
        within = residuals - size * (z * sds)[bins]
        scatter = np.sqrt(
            max(
                counts @ (within**2 / variances) / spare,
                0.5 * (model.outcomes != "continuous"),
                0.01,
            )
        )
        again = np.sqrt(rng.chisquare(spare, again.shape) / spare)
    ours, replicates = z / scatter, noise @ left / again
    sign = np.sign(expected[-1] - expected[0])
    turns = (-sign * (total(y) / subjects - total(y)[0] / subjects[0]) > 0).any()
    columns = {
        "subjects": subjects.astype(int),
        "observed": total(y) / subjects,
        "fitted": expected,
    }
    table = pd.DataFrame(
        columns | {"z": ours}, pd.Index(total(size * rows[:, 0]) / subjects, name="dose")
    )
    reversed_ = (_reversal(replicates, sds, sign) >= _reversal(ours, sds, sign)).mean()
    table.attrs["p_value"] = float(((replicates**2).sum(axis=1) >= ours @ ours).mean())
    table.attrs["p_reversal"] = float(reversed_) if turns else 1.0
    return table


def problems(posterior: Posterior, seen: Mapping[Any, float]) -> list[str]:
    if posterior.beliefs[0].model.escalation:
        return []
    table = lack_of_fit(posterior, seen)
    failed = {x: table.attrs[x] for x, most in _ALARMS.items() if table.attrs[x] < most}
    if len(table) < 3 or not failed:
        return []
    worst = table.reset_index().iloc[int(table["z"].abs().argmax())]
    p = "< 0.001" if min(failed.values()) < 1e-3 else f"= {min(failed.values()):.2g}"
    said = "At {dose:.4g} the mean is {observed:.3g}, and the curve {fitted:.3g}.".format_map(worst)
    advice = " The response first moves the other way." * (list(failed) == ["p_reversal"])
    return [f"The curve does not fit the doses' own means (p {p}). {said}{advice}"]
