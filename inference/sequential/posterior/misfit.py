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
from ...display import figure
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


def _variances(belief: Belief, rows: Array, fitted: Array, scale: Array) -> Array:
    """Of each row's response, from the likelihood itself: its curvature, or a sum over counts."""
    theta, model = belief.theta[systematic(belief.weights, _FOR_VARIANCES, 0.5)], belief.model
    if model.outcomes == "continuous":
        nodes = fitted[:, None] + scale[:, None] * np.array([-1, 0, 1])
    else:
        top = rows[:, 2] if model.columns else fitted + 10 * scale + 8
        low = np.maximum(2 * fitted - top, 0) * (not model.columns)
        steps = np.ceil((top - low + 1) / _COUNTS)[:, None]
        nodes = np.floor(low)[:, None] + steps * np.arange(_COUNTS)
    columns = rows.repeat(nodes.shape[1], axis=0).T.copy()
    columns[1] = nodes.ravel()
    logs = belief.log_likelihood(*columns, theta=theta).reshape(len(theta), *nodes.shape)
    if model.outcomes == "continuous":
        return np.mean(scale**2 / np.maximum(logs @ [-1, 2, -1], 1e-12), axis=0)
    chances = softmax(np.fmax(logs, -1e300), axis=-1)
    apart = nodes - (chances * nodes).sum(axis=-1, keepdims=True)
    return np.mean((chances * apart**2).sum(axis=-1), axis=0) + 1e-9


def _reversal(z: Array, sds: Array, sign: float) -> Array:
    """How far any dose's residual lies from the first's, against the curve's direction."""
    apart = -sign * (z[..., 1:] * sds[1:] - z[..., :1] * sds[0])
    return (apart / np.hypot(sds[1:], sds[0])).max(axis=-1, initial=-np.inf)


class _ByDose:
    """The observations, in bins of neighbouring doses. A row may be a tank, with its `size`."""

    def __init__(self, posterior: Posterior, seen: Mapping[Any, float]) -> None:
        self.best = posterior.beliefs[posterior.probabilities.argmax()]
        self.model = self.best.model
        self.rows, self.counts = np.array(list(seen), float), np.round(list(seen.values()))
        self.size = self.rows[:, 2] if self.model.columns else np.ones(len(self.rows))
        self.single = self.model.outcomes == "binary" and not self.model.columns
        doses, level = np.unique(self.rows[:, 0], return_inverse=True)
        self.bins = level * min(_MOST_DOSES, len(doses)) // len(doses)
        self.subjects = np.bincount(self.bins, self.counts * self.size)
        parts = np.array_split(doses, len(doses) // 500 + 1)
        curves = np.hstack([_curves(posterior, x) for x in parts])
        shares = np.zeros((len(doses), len(self.subjects)))
        np.add.at(shares, (level, self.bins), self.counts * self.size / self.subjects[self.bins])
        self.centres = curves @ shares  # by draw and bin
        fitted = curves.mean(axis=0)[level] * self.size
        self.residuals = self.rows[:, 1] - fitted
        self.variances = self._variances(fitted, level * _MOST_ROWS // len(doses))
        self.sds = np.sqrt(self.mean(self.variances) / self.subjects)

    def mean(self, by_row: Array) -> Array:
        return np.bincount(self.bins, self.counts * by_row) / self.subjects

    def _variances(self, fitted: Array, alike: Array) -> Array:
        if self.single:
            return fitted * (1 - fitted) + 1e-9
        _, some, which = np.unique(alike * (self.size.max() + 1) + self.size, True, True)
        units = np.ones(len(fitted)) if self.model.outcomes == "continuous" else fitted + 1
        scale = np.sqrt(units * np.average(self.residuals**2 / units, weights=self.counts))
        scale = np.maximum(scale, np.sqrt(units - 1)) + 1e-9 * np.abs(fitted) + 1e-100
        return _variances(self.best, self.rows[some], fitted[some], scale[some])[which]

    def scores(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Each bin's residual in its standard errors, and the same in replicates."""
        means, continuous = self.mean(self.residuals), self.model.outcomes == "continuous"
        ours, noise = means / self.sds, rng.standard_normal((_REPLICATES, len(means)))
        if self.single:
            chances = self.centres.mean(axis=0).clip(0, 1)
            drawn = rng.binomial(self.subjects.astype(int), chances, noise.shape)
            noise = (drawn / self.subjects - chances) / self.sds
        used, axes = np.linalg.eigh(np.atleast_2d(np.cov((self.centres / self.sds).T)))
        replicates = noise @ (axes * np.sqrt(np.clip(1 - used, 0.02, 1)) @ axes.T)
        spare = self.counts.sum() - len(means)
        if spare < _FEWEST_SPARE or not (continuous or "dispersion" in self.model.pymc.named_vars):
            return ours, replicates
        within = self.residuals - self.size * means[self.bins]
        scatter = max(
            self.counts @ (within**2 / self.variances) / spare, 0.01 if continuous else 0.5
        )
        return ours / scatter**0.5, replicates / np.sqrt(
            rng.chisquare(spare, (_REPLICATES, 1)) / spare
        )


def lack_of_fit(posterior: Posterior, seen: Mapping[Any, float]) -> pd.DataFrame:
    """`p_value` is of the squared scores' sum, and `p_reversal` of a move against the curve."""
    doses = _ByDose(posterior, seen)
    ours, replicates = doses.scores(generator(posterior.seed, Stream.REPLICATES))
    observed, fitted = doses.mean(doses.rows[:, 1]), doses.centres.mean(axis=0)
    columns = {"subjects": doses.subjects.astype(int), "observed": observed, "fitted": fitted}
    index = pd.Index(doses.mean(doses.size * doses.rows[:, 0]), name="dose")
    table = pd.DataFrame(columns | {"z": ours}, index)
    sign = np.sign(fitted[-1] - fitted[0])
    as_far = _reversal(replicates, doses.sds, sign) >= _reversal(ours, doses.sds, sign)
    turns = (sign * (observed - observed[0]) < 0).any()
    table.attrs["p_value"] = float(((replicates**2).sum(axis=1) >= ours @ ours).mean())
    table.attrs["p_reversal"] = float(as_far.mean()) if turns else 1.0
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
    said = "At {dose} the mean is {observed}, and the curve {fitted}.".format_map(worst.map(figure))
    advice = " The response first moves the other way." * (list(failed) == ["p_reversal"])
    return [f"The curve does not fit the doses' own means (p {p}). {said}{advice}"]
