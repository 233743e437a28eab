"""Bring a chain to the posterior, and fit its stand-in and its proposals there."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .....models.arrays import Array
from ....metropolis import LogDensity
from ..densities import curvature, mode
from . import kernel, moves
from .chain import Chain, Problem
from .hyperpriors import NOISE, SDS
from .kernel import Place, Tuning

_NUDGE = 1e-5
_COOLING = (1.0, 2), (0.8, 5), (0.6, 12), (0.4, 12), (0.25, 12)  # the noise's SD, and sweeps
_WINDOWS = (0, 0.05, 0.15, 0.3, 0.6)  # shares of the tuning
_LOOKS, _BENDS = 24, 4  # at the state and at the curvatures, in a window
_LAST_SWEEPS = 30
_TRUST = 10  # sweeps, for each variance, that the last proposal is worth


def _positive(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices + matrices.swapaxes(-1, -2)) / 2)
    return (vectors * np.maximum(values, 0)[..., None, :]) @ vectors.swapaxes(-1, -2)


def _subject_curvature(chain: Chain) -> Array:
    """By occasion, in the log kinetics, from differences of the slopes."""
    problem, (h, _, effects, _) = chain.problem, chain.place
    counts = np.diff(problem.firsts, append=problem.occasions)
    ranks = np.arange(problem.occasions) - np.repeat(problem.firsts, counts)

    def slopes(effects: Array) -> Array:
        state = chain.at(chain.place._replace(effects=effects), chain.factor, given=True)
        return moves.own_slopes(problem.layout.sources, problem.layout.subjects, h, state.slopes)

    here = slopes(effects)
    result = np.zeros((problem.occasions, 3, 3))
    for k in range(problem.size):
        for nudged in [ranks >= 0] if k == 0 else ranks == np.unique(ranks)[:, None]:
            moved = effects.copy()
            moved[nudged, k] += _NUDGE / np.exp(h[SDS + k])
            result[nudged, k] = (here - slopes(moved))[nudged] / _NUDGE
    return _positive(result)


def _population_curvature(chain: Chain) -> Array:
    problem, size = chain.problem, len(chain.problem.moved)
    result = np.zeros((size + 1, size))
    for k, move in enumerate(_NUDGE * np.eye(size + 1, size)):
        place = Place(*map(np.copy, chain.place))
        kernel.shifted(problem.fixed, place, move)
        slopes = chain.at(place, chain.factor).slopes
        slopes = moves.population_slopes(problem.layout.sources, *place[:3], slopes)
        result[k] = slopes[problem.moved]
    return _positive((result[-1] - result[:-1]) / _NUDGE)


def _variances_density(chain: Chain) -> LogDensity:
    """Given the kinetics, with the coefficients integrated out by the stand-in."""
    place = chain.place._replace(white=0 * chain.place.white)
    h = place.h.copy()

    def log_density(values: Array) -> float:
        h[chain.problem.variances] = values
        factor = chain.factor_at(h)
        found = chain.at(place, factor, sloped=False).density.sum()
        found += factor.constant + chain.problem.prior.log_density(h)
        return found if np.isfinite(found) else -np.inf

    return log_density


def _climb(chain: Chain) -> None:
    """Go to the variances' mode, and propose from the curvature there, or at least the prior's."""
    places, log_density = chain.problem.variances, _variances_density(chain)
    slope = 0.3 + 0.02 * len(chain.problem.rows) ** 0.5
    centre = chain.place.h[places] = mode(log_density, chain.place.h[places], slope)
    prior = np.diag(chain.problem.prior.precision[places])
    with np.errstate(invalid="ignore"):
        bend = np.nan_to_num(curvature(log_density, centre, 0.05), posinf=0, neginf=0)
    chain.tuning = chain.tuning._replace(centre=centre, precision=_positive(bend - prior) + prior)


def _watch(
    chain: Chain, start: int, sweeps: int, variances: bool
) -> tuple[list[Any], list[Any], list[Array]]:
    """Sweep with adapting steps. Returns some looks, some curvatures, and the variances."""
    looks, bends, values = [], [], []
    turns = min(sweeps, 5 * _LOOKS)
    for turn in range(turns):
        gain = (1 + (start + turn * sweeps / turns) / 10) ** -0.6
        h, *_ = chain.run(sweeps // turns, gain, variances)
        values.append(h[chain.problem.variances])
        if (turns - 1 - turn) % max(turns // _LOOKS, 1) == 0:
            looks.append(chain.look())
        if (turns - 1 - turn) % max(turns // _BENDS, 4) == 0:
            bends.append((_subject_curvature(chain), _population_curvature(chain)))
    return looks, bends, values


def adapt(
    chains: list[Chain], sweeps: int, each: Any = map, start: int = 100, variances: bool = True
) -> None:
    """Run the chains on, and fit one tuning to them all."""
    watched = each(partial(_watch, start=start, sweeps=max(sweeps, 1), variances=variances), chains)
    looks, bends, values = ([y for one in x for y in one] for x in zip(*watched, strict=True))
    sites = chains[0].problem.arranged.fitted_sites(looks)
    subjects, population = (np.mean(x, axis=0) for x in zip(*bends, strict=True))
    centre = np.mean(values, axis=0)
    apart = values - centre
    trust = _TRUST * len(centre) * len(values) / (sweeps * len(chains))
    covariance = apart.T @ apart + trust * np.linalg.inv(chains[0].tuning.precision)
    precision = np.linalg.inv(covariance / (len(values) + trust))
    for chain in chains:
        chain.tuning = Tuning(sites, subjects, population, centre, precision)
        chain.settle()
    if len(chains) > 1:  # the steps must suit the tuning that stays
        list(each(partial(Chain.run, sweeps=_LAST_SWEEPS, gain=0.3), chains))
        steps = np.exp(np.mean([np.log(chain.steps) for chain in chains], axis=0))
        for chain in chains:
            chain.steps = steps.copy()


def started(
    problem: Problem, rngs: list[np.random.Generator], sweeps: int, each: Any = map, h: Any = None
) -> list[Chain]:
    """Tuned chains. One finds the posterior, and then each sets out from a place of its own."""
    chain = Chain(problem, rngs[0], h)
    noise = chain.place.h[NOISE]
    for sd, count in _COOLING:  # so that few samples seem wild before the kinetics fit
        chain.place.h[NOISE] = max(np.log(sd), noise)
        chain.settle()
        bends = {"subjects": _subject_curvature(chain), "population": _population_curvature(chain)}
        chain.tuning = chain.tuning._replace(**bends)
        adapt([chain], count, start=0, variances=False)
    chain.place.h[NOISE] = noise
    edges = np.ceil(np.array(_WINDOWS) * max(sweeps, 50)).astype(int).tolist()
    for window, (start, stop) in enumerate(pairwise(edges)):
        if len(problem.variances) and window in (0, 2):
            _climb(chain)
        chain.settle()
        adapt([chain], stop - start, start=start)
    chains = [chain.branch(rng) for rng in rngs]
    root = np.linalg.cholesky(np.linalg.inv(chain.tuning.precision))
    for chain in chains:
        apart = chain.place.h.copy()
        apart[problem.variances] += root @ chain.rng.standard_normal(len(root))
        if problem.prior.log_density(apart) > -np.inf:
            chain.place.h[:] = apart
            chain.settle()
    adapt(chains, max(sweeps, 50) // 2, each)
    return chains
