"""Bring a chain to the posterior, and fit its stand-in and its proposals there."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .....models.arrays import Array
from ..densities import curvature, mode
from . import moves
from .chain import Chain, Problem, Tuning
from .hyperpriors import SDS

_NUDGE = 1e-5
_TRUST = 10  # sweeps, for each variance, that the last proposal is worth
_WINDOWS = (0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.7)  # shares of the tuning
_LOOKS = 8  # at the curvatures, in a window


def _positive(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices + matrices.swapaxes(-1, -2)) / 2)
    return (vectors * np.maximum(values, 0)[..., None, :]) @ vectors.swapaxes(-1, -2)


def _subject_curvature(chain: Chain) -> Array:
    """By occasion, in the log kinetics, from differences of the slopes."""
    problem, h = chain.problem, chain.h
    sources, subjects = problem.layout.sources, problem.layout.subjects
    shared = chain.state.x[problem.arranged.owned :]
    counts = np.diff(problem.firsts, append=problem.occasions)
    ranks = np.arange(problem.occasions) - np.repeat(problem.firsts, counts)

    def slopes(effects: Array) -> Array:
        state = chain.at(moves.kinetics(sources, h, chain.groups, effects), chain.state.white, shared, True)
        return moves.own_slopes(sources, subjects, h, state.slopes)

    here = slopes(chain.effects)
    result = np.zeros((problem.occasions, 3, 3))
    for k in range(problem.size):
        for nudged in [ranks >= 0] if k == 0 else ranks == np.unique(ranks)[:, None]:
            effects = chain.effects.copy()
            effects[nudged, k] += _NUDGE / np.exp(h[SDS + k])
            result[nudged, k] = (here - slopes(effects))[nudged] / _NUDGE
    return _positive(result)


def _population_curvature(chain: Chain) -> Array:
    sources, size = chain.problem.layout.sources, len(chain.problem.moved)
    result = np.zeros((size + 1, size))
    for k, move in enumerate(_NUDGE * np.eye(size + 1, size)):
        h, groups = chain.shifted(move)
        state = chain.at(moves.kinetics(sources, h, groups, chain.effects), chain.state.white)
        result[k] = chain.population_slopes(h, groups, state)
    return _positive((result[-1] - result[:-1]) / _NUDGE)


def _fit_variances(chain: Chain, climb: bool, centre: Array) -> None:
    """A proposal from the curvature at `centre`, or at the mode, to which the chain then goes."""
    places, kinetics = chain.problem.variances, chain.kinetics()
    h = chain.h.copy()

    def log_density(values: Array) -> float:
        h[places] = values
        factor = chain.factor_at(h)
        found = chain.variance_density(h, factor, chain.at(kinetics, 0 * chain.state.white, factor=factor))
        return found if np.isfinite(found) else -np.inf

    if climb:
        centre = mode(log_density, centre, slope=0.3 + 0.02 * len(chain.problem.rows) ** 0.5)
        chain.h[places] = centre
    prior = np.diag(chain.problem.prior.precision[places])
    with np.errstate(invalid="ignore"):
        bend = np.nan_to_num(curvature(log_density, centre, 0.05), posinf=0, neginf=0)
    root = np.linalg.cholesky(np.linalg.inv(_positive(bend - prior) + prior))
    chain.tuning = replace(chain.tuning, centre=centre, root=root)


def _look(chain: Chain) -> list[Array]:
    state = chain.state
    beliefs = chain.problem.arranged.beliefs(state.curve, state.x, chain.factor)
    return [*beliefs, state.x, chain.kinetics()]


def _set_sites(chain: Chain, looks: list[list[Array]]) -> None:
    sites = chain.problem.arranged.sites(*(np.mean(x, axis=0) for x in zip(*looks, strict=True)))
    chain.tuning = replace(chain.tuning, sites=sites)


def _settle(chain: Chain) -> None:
    """Start again from a stand-in that has changed, with the same ε."""
    chain.factor = chain.factor_at(chain.h)
    chain.state = chain.at(chain.kinetics(), chain.state.white)


def _watch(chain: Chain, start: int, stop: int) -> tuple[list[Any], list[Any], list[Array]]:
    """Sweep with adapting steps. Returns some looks, some curvatures, and the variances."""
    looks, bends, values = [], [], []
    _settle(chain)
    for sweep in range(start, stop):
        chain.gain = 1 / (1 + sweep / 10) ** 0.6
        chain.sweep()
        values.append(chain.h[chain.problem.variances])
        if (stop - 1 - sweep) % max((stop - start) // (4 * _LOOKS), 1) == 0:
            looks.append(_look(chain))
        if (stop - 1 - sweep) % max((stop - start) // _LOOKS, 4) == 0:
            bends.append((_subject_curvature(chain), _population_curvature(chain)))
    chain.gain = 0.0
    return looks, bends, values


def adapt(chains: list[Chain], sweeps: int, each: Any = map, start: int = 100) -> None:
    """Run the chains on, and fit one tuning to them all."""
    watched = each(partial(_watch, start=start, stop=start + max(sweeps, 1)), chains)
    looks, bends, values = (sum(x, []) for x in zip(*watched, strict=True))
    first = chains[0]
    _set_sites(first, looks)
    subjects, population = (np.mean(x, axis=0) for x in zip(*bends, strict=True))
    centre = np.mean(values, axis=0)
    apart, root = values - centre, first.tuning.root
    trust = _TRUST * len(centre)
    covariance = (apart.T @ apart + trust * root @ root.T) / (len(values) + trust)
    tuning = Tuning(first.tuning.sites, subjects, population, centre, np.linalg.cholesky(covariance))
    for chain in chains:
        chain.tuning = tuning
        _settle(chain)


def started(problem: Problem, rngs: list[np.random.Generator], sweeps: int, each: Any = map, h: Any = None) -> list[Chain]:
    """Tuned chains. One finds the posterior, and then each sets out from a place of its own."""
    chain = Chain(problem, rngs[0], h)
    noise = problem.prior.names.index("noise_sd")
    usual = chain.h[noise]
    for sd in 1.0, 1.0, 0.6, 0.6, 0.4, 0.3:  # wide at first, so that few samples seem wild
        chain.h[noise] = np.log(sd)
        chain.centre()
        _set_sites(chain, [_look(chain)])
    chain.h[noise] = usual
    chain.centre()
    bends = {"subjects": _subject_curvature(chain), "population": _population_curvature(chain)}
    chain.tuning = replace(chain.tuning, **bends)
    for window, (start, stop) in enumerate(pairwise(np.ceil(np.array(_WINDOWS) * max(sweeps, 50)).astype(int))):
        if len(problem.variances) and window in (0, 2, 4):
            _fit_variances(chain, True, chain.h[problem.variances])
        adapt([chain], stop - start, start=start)
    chains = [chain.branch(rng) for rng in rngs]
    for chain in chains:
        apart = chain.h.copy()
        apart[problem.variances] += chain.tuning.root @ chain.rng.standard_normal(len(problem.variances))
        chain.h = apart if problem.prior.excess(apart) > -np.inf else chain.h
    adapt(chains, max(sweeps, 50) // 2, each)
    return chains
