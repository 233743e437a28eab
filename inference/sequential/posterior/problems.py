"""Plain warnings about what a set of outcomes can and cannot show."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pytensor.tensor.random.basic import PoissonRV
from scipy.special import bdtr, chdtri, stdtr

from ....models.arrays import Array
from ....models.dose_response.doses import dose_text
from ....models.dose_response.rows import MISSING, Row
from ...diagnostics import prior_conflict
from ..smc.weights import systematic
from . import misfit
from .rivals import Posterior

_OUTSIDE = 0.2
_SURPRISE, _DRAWS = 0.015, 400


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


def row_problems(posterior: Posterior, seen: Mapping[Row, float]) -> list[str]:
    """For a model of several drugs, outcomes or strata: each outcome beside each dose's own."""
    rows = posterior.rows
    best = posterior.beliefs[posterior.probabilities.argmax()]
    found = prior_conflict(best.beyond_prior())
    if not (seen and best.model.has_mean):
        return found
    table = np.array(list(seen))
    counts = np.round(list(seen.values()))
    fields = np.arange(len(rows.outcomes)) + rows.drugs
    points, cell = np.unique(np.delete(table, fields, axis=1), axis=0, return_inverse=True)
    chosen = systematic(best.weights, _DRAWS, 0.5)
    for place, expected in enumerate(best.expectations(points, best.theta[chosen])):
        name = rows.outcomes[place] if rows.others else "the response"
        known = (table[:, fields[place]] != MISSING) * counts
        values = np.where(known, table[:, fields[place]], 0)
        size, total, squares = (np.bincount(cell, known * values**k) for k in range(3))
        if size.sum() > 1 and np.ptp(values[known > 0]) == 0:
            alike = f"Every value of {name} is {values[known > 0][0]:g}"
            found.append(f"{alike}, so its curve's shape rests on the prior.")
        tails = _tails(rows.kinds[place], size, total, squares, expected)
        if tails[k := tails.argmin()] < _SURPRISE:
            dose = dose_text(tuple(points[k, : rows.drugs]))
            where = ", ".join(filter(None, [dose, rows.described(tuple(points[k, rows.drugs :]))]))
            means = f"{total[k] / size[k]:.3g}, and the curve {expected[:, k].mean():.3g}"
            found.append(f"At {where}, the mean of {name} is {means}: check the model and priors.")
    return found


def _tails(kind: str, size: Array, total: Array, squares: Array, expected: Array) -> Array:
    """By dose, the posterior chance of a total as far to its side. `expected` is by draw."""
    if kind == "binary":
        size, total, expected = size.astype(int), total.astype(int), expected.clip(0, 1)
        sides = bdtr(total, size, expected), bdtr(size - total, size, 1 - expected)
    else:  # by each dose's own scatter
        size = np.maximum(size, 1)
        scatter = np.maximum(squares - total**2 / size, 0) / np.maximum(size - 1, 1)
        error = np.sqrt(np.where(scatter > 0, scatter, np.inf) / size)
        below = stdtr(np.maximum(size - 1, 1), (total / size - expected) / error)
        sides = below, 1 - below
    return np.mean(sides, axis=1).min(axis=0)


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
