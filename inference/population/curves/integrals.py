"""A new subject's effects under the default model, by importance sampling.

The kinetics come from a normal proposal or the prior. Given them, the other effects come from the
Gaussian stand-in. Both are fitted to each round's draws, tempered if those are few.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import multivariate_normal, norm

from ....data.replacing import interrupts_raised_after
from ....models.arrays import Array
from ....models.population.kinetic import laplace
from ....models.population.kinetic.hierarchy import KINETICS
from ....models.population.kinetic.layout import Arranged, Look
from .kinetic import KineticCurves

_EFFECTS = "subject_rate", *(f"occasion_{x}" for x in KINETICS[1:])
_DRAWS, _TRIES, _FROM_PRIOR = 250, 16, 4  # of the population; for each; among those
_LOOKS, _ROUNDS, _ENOUGH, _KEPT = 24, 8, 800, 2000


class _Tried(NamedTuple):
    """Each try's state, and its log weight but for the kinetics' prior and proposal."""

    looks: list[Look]
    logs: Array


def _named(effects: Array) -> dict[str, Array]:
    """A dose that is not absorbed has only a rate."""
    whole = np.pad(effects, [(0, 0), (0, len(_EFFECTS) - effects.shape[1])])
    return {name: whole[:, [k]] for k, name in enumerate(_EFFECTS)}


@interrupts_raised_after()  # numba crashes if it is raised while a named tuple is returned
def _tried(
    curves: KineticCurves,
    arranged: Arranged,
    sites: laplace.Sites,
    effects: Array,
    rng: np.random.Generator,
) -> _Tried:
    form, owned = curves.form, arranged.owned
    each = {x: np.repeat(y, _TRIES, axis=0) for x, y in curves.value.items() if y.ndim < 3}
    each = {f"group_{x}": np.zeros((len(effects), form.groups)) for x in KINETICS} | each
    kinetics = np.ascontiguousarray(form.kinetics(each | _named(effects), arranged.design.sources))
    shared = curves.value["shared"] * form.shared_sds(curves.value)
    white = rng.standard_normal((len(effects), len(arranged.order)))
    looks, logs = [], (white[:, :owned] ** 2).sum(axis=1) / 2
    for draw, root in enumerate(curves.roots):
        factor = arranged.factor(sites, {x: curves.value[x][draw] for x in curves.model.parameters})
        sds = np.r_[np.diag(root), 1.0, factor.sds[laplace.LEVEL + 1 : owned]]
        for k in range(draw * _TRIES, (draw + 1) * _TRIES):
            fixed = arranged.layout, sites, factor
            state = laplace.evaluate(*fixed, kinetics[k], white[k], shared[draw], True, False)
            logs[k] += state.density[0]
            looks.append(Look.at(state.curve, state.x, kinetics[k], factor))
        logs[draw * _TRIES : (draw + 1) * _TRIES] += np.log(factor.pivots[:owned] / sds).sum()
    return _Tried(looks, np.nan_to_num(logs, nan=-np.inf))


def given_samples(
    curves: KineticCurves, rows: pd.DataFrame, rng: np.random.Generator
) -> KineticCurves:
    """Draws of the population and of one new subject, given their `rows`."""
    form, some = curves.form, curves.resized(_DRAWS)
    arranged = Arranged(form, form.design(rows), rows)
    size = len(_EFFECTS) if form.absorbs else 1
    _, usual = some.strangers().design(rows, None)
    sites = arranged.first_sites(form.kinetics(usual, arranged.design.sources)[0].copy())
    proposal = multivariate_normal(np.zeros(size), seed=rng)
    from_prior = np.arange(_DRAWS * _TRIES) % _TRIES < _FROM_PRIOR
    left = _ROUNDS
    while True:
        left -= 1
        effects = np.reshape(proposal.rvs(len(from_prior)), (-1, size))
        effects[from_prior] = rng.standard_normal((from_prior.sum(), size))
        tried = _tried(some, arranged, sites, effects, rng)
        over_prior = proposal.logpdf(effects) - norm.logpdf(effects).sum(axis=1)
        mixed = np.logaddexp(np.log(_FROM_PRIOR), np.log(_TRIES - _FROM_PRIOR) + over_prior)
        logs = tried.logs - mixed
        enough = 1 / (softmax(logs) ** 2).sum() > _ENOUGH or not left
        tempered = (softmax(logs * 0.7**k) for k in range(100))
        weights = softmax(logs) if enough else next(w for w in tempered if 1 / (w @ w) > 50)
        chosen = np.searchsorted(np.cumsum(weights), rng.permutation(_KEPT) / _KEPT + 0.5 / _KEPT)
        if enough:
            break
        covariance = 1.5 * np.cov(effects[chosen].T) + 1e-4 * np.eye(size)
        proposal = multivariate_normal(effects[chosen].mean(axis=0), covariance, seed=rng)
        sites = arranged.fitted_sites([tried.looks[k] for k in chosen[:_LOOKS]])
    population = curves.at(some.indices[chosen // _TRIES])
    x = arranged.unordered(np.array([tried.looks[k].x for k in chosen]))
    own = form.standardised(population.value, population.roots, x, arranged.design)
    return curves.at(population.indices, **own, **_named(effects[chosen]))
