"""Bring a chain to the posterior, and fit its stand-in and its proposals there."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .....models.arrays import Array
from .....models.compiled.lanes import LANES
from .....models.population.kinetic.blocks import FIRST_SAMPLE, WEIGHT
from .....models.population.kinetic.parameters import NOISE
from .....models.population.kinetic.sites import Linearised, Looks
from ....metropolis import LogDensity
from ..densities import curvature, mode
from .chain import Chain, Problem
from .kernel import Tuning
from .proposals import Fitted
from .stretching import regression, stretch_parameters

_COOLING = (1.0, 3), (0.8, 4), (0.6, 6), (0.4, 8), (0.25, 8), (0.25, 8)  # the noise's SD; sweeps
_WINDOWS = (0, 0.05, 0.1, 0.2, 0.4, 0.7)  # shares of the tuning
_CLIMBS = (0, 1, 3)  # at once: while the kinetics' SDs are too wide, k and τₐ slide toward 0
_MOST_RISE = 2.0  # of a log SD in one climb: a stand-in that is far off asks for absurd ones
_LOOKS, _TURNS = 100, 4  # at the state, and changes of the gain, in a window
_MOST_CELLS = 2_000_000  # looks × parts
_FIRST_REGIONS = 3
_STRETCHED = 100  # sweeps, from which the stretches are fitted
_LAST_SWEEPS = 8  # for each region
_TRUST = 5  # sweeps, for each variance, that the last proposal is worth
_LEVEL_FLIPS = 0.1  # of a subject's flips


def _fitted(places: Array, centre: Array, covariance: Array) -> Fitted:
    inverse = np.ascontiguousarray(np.linalg.cholesky(covariance))
    return Fitted(
        places, np.ascontiguousarray(centre), np.ascontiguousarray(np.linalg.inv(inverse)), inverse
    )


def _refitted(old: Fitted, h: Array, sweeps: int) -> Fitted:
    values = h[:, old.places]
    apart, trust = values - values.mean(axis=0), _TRUST * len(old.places) * len(h) / sweeps
    covariance = (apart.T @ apart + trust * old.inverse @ old.inverse.T) / (len(h) + trust)
    return _fitted(old.places, values.mean(axis=0), covariance)


def _suspicion(problem: Problem, wild: Array) -> Array:
    """The chance of trying each sample's indicator. It is 0 for those that pad."""
    firsts, samples = problem.fixed.layout.blocks[FIRST_SAMPLE], problem.arranged.seats.samples
    weights = samples.spread(wild[samples.seats] ** 0.5).reshape(-1, LANES)
    totals = np.add.reduceat(weights, firsts[:-1]).repeat(np.diff(firsts), axis=0)
    return ((1 - _LEVEL_FLIPS) * weights / (totals + 1e-300)).ravel()


def _shrunk(slopes: Array, h: Array) -> tuple[Array, Array]:
    """The stretches, which are 1 at the mean of `h`; and `h` in the sweep's coordinates."""
    stretches = np.ascontiguousarray(np.column_stack([slopes, -slopes @ h[:, :3].mean(axis=0)]))
    h = h.copy()
    for row in h:
        stretch_parameters(stretches, row, -1.0)
    return stretches, h


def _variances_density(chain: Chain) -> LogDensity:
    """Given the shared coefficients, with the subjects' effects integrated out by the stand-in."""
    problem, twin = chain.problem, chain.branch(chain.rng)

    def log_density(values: Array) -> float:
        twin.state.h[problem.own_sds] = values
        found = twin.settled_density() + problem.prior.log_density(twin.state.h)
        return found if np.isfinite(found) else -np.inf

    twin.state.white[:] = 0.0
    return log_density


def _climb(chain: Chain) -> None:
    """Go to the variances' mode, and propose from the curvature there, or at least the prior's."""
    places, log_density = chain.problem.own_sds, _variances_density(chain)
    here, slope = chain.state.h[places], 0.3 + 0.02 * len(chain.problem.rows) ** 0.5
    if log_density(here) == -np.inf:  # the stand-in is still far off
        return
    centre = chain.state.h[places] = np.minimum(mode(log_density, here, slope), here + _MOST_RISE)
    prior = np.diag(chain.problem.prior.precision[places])
    with np.errstate(invalid="ignore"):
        bend = np.nan_to_num(curvature(log_density, centre, 0.05), posinf=0, neginf=0)
    values, vectors = np.linalg.eigh(bend - prior)
    covariance = np.linalg.inv((vectors * np.maximum(values, 0)) @ vectors.T + prior)
    chain.tunings = [chain.tunings[0]._replace(own_sds=_fitted(places, centre, covariance))]


def _watch(chain: Chain, start: int, sweeps: int, greedy: bool = False) -> Looks:
    """Sweep with adapting steps."""
    thin = max(sweeps // (2 * _LOOKS), 1)
    count = -(-sweeps // (_TURNS * thin))
    gains = (1 + (start + sweeps * np.arange(_TURNS) / _TURNS) / 10) ** -0.6
    return Looks.joined(chain.run(count, thin, gain, greedy) for gain in gains)


def _adapt(chain: Chain, start: int, sweeps: int, greedy: bool = False) -> None:
    """Run the chain on, and tune it to where it has been or, if `greedy`, to where it is."""
    looks = _watch(chain, start, sweeps, greedy)
    retune([chain], looks.at(slice(-2 * greedy, None)), 0 if greedy else sweeps, 1, map)


def _fitted_to(region: Linearised, old: Tuning) -> Tuning:
    """With the stand-in, the bend and the stretches of the `region`."""
    sites, wild = region.fitted_sites
    stretches, _ = _shrunk(region.stretch, region.h)
    bend = region.bend(sites.samples[WEIGHT] * (1 - wild))
    return old._replace(sites=sites, bend=bend, stretches=stretches)


def retune(chains: list[Chain], looks: Looks, sweeps: int, regions: int, each: Any) -> None:
    """Fit the proposals to `looks` that span `sweeps`, and a stand-in to each of some `regions`."""
    problem, tuning = chains[0].problem, chains[0].tunings[0]
    slopes = regression(looks.h, problem.prior.free) * (sweeps >= _STRETCHED)
    if sweeps:
        _, h = _shrunk(slopes, looks.h)
        own, shared = (_refitted(x, h, sweeps) for x in (tuning.own_sds, tuning.shared_sds))
        tuning = tuning._replace(own_sds=own, shared_sds=shared)
    cells = len(problem.arranged.design.source)
    looks = looks.spaced(max(min(_LOOKS * regions, _MOST_CELLS // cells), _LOOKS // 2))
    whole = Linearised(problem.arranged, looks, slopes)
    if not all(np.isfinite(x).all() for x in whole.fitted_sites[0]):
        return  # any stand-in is valid, so the last one stays
    tuning = _fitted_to(whole, tuning)
    tuning = tuning._replace(suspicion=_suspicion(problem, whole.fitted_sites[1]))
    tunings = [tuning] * (regions == 1)
    for own in map(looks.at, whole.regions(regions, chains[0].rng) if regions > 1 else []):
        centre = _shrunk(slopes, own.h)[1][:, tuning.own_sds.places].mean(axis=0)
        centred = tuning._replace(own_sds=tuning.own_sds._replace(centre=centre))
        tunings += [tuning, _fitted_to(Linearised(problem.arranged, own, slopes), centred)]
    for chain in chains:
        chain.tunings = tunings
    if regions > 1:  # the steps must suit the tuning that stays
        list(each(partial(Chain.run, count=1, thin=_LAST_SWEEPS * regions, gain=0.2), chains))
        steps = np.exp(np.mean([np.log(chain.steps) for chain in chains], axis=0))
        for chain in chains:
            chain.steps = steps.copy()


def _first_tuning(chain: Chain) -> Tuning:
    problem, h = chain.problem, chain.state.h
    linearised = Linearised(problem.arranged, chain.look())
    sites = linearised.first_sites()
    bend = linearised.bend(0 * sites.samples[WEIGHT])
    blocks = problem.own_sds, problem.shared_sds
    own, shared = (_fitted(x, h[x], np.diag(0.3 / problem.prior.precision[x])) for x in blocks)
    suspicion = _suspicion(problem, np.ones(len(chain.state.curve)))
    return Tuning(sites, bend, np.zeros((3, 4)), own, shared, suspicion)


def started(
    problem: Problem, rngs: list[np.random.Generator], sweeps: int, each: Any = map, h: Any = None
) -> list[Chain]:
    """Tuned chains. One finds the posterior, and then each sets out from a place of its own."""
    chain = Chain(problem, rngs[0], problem.prior.mean if h is None else h)
    centres = problem.arranged.moved
    chain.state.shared[centres] = (chain.state.h - problem.prior.mean)[: len(centres)]
    chain.tunings = [_first_tuning(chain)]
    noise = chain.state.h[NOISE]
    for sd, count in _COOLING:  # so that few samples seem wild before the kinetics fit
        chain.state.h[NOISE] = max(np.log(sd), noise)
        _adapt(chain, 0, count, greedy=True)
    chain.state.h[NOISE] = noise
    edges = np.ceil(np.array(_WINDOWS) * max(sweeps, 50)).astype(int).tolist()
    for window, (start, stop) in enumerate(pairwise(edges)):
        if len(problem.own_sds) and window in _CLIMBS:
            _climb(chain)
        _adapt(chain, start, stop - start)
    chains = [chain.branch(rng) for rng in rngs]
    spread = chain.tunings[0].own_sds.inverse
    for chain in chains:
        apart = chain.state.h.copy()
        apart[problem.own_sds] += spread @ chain.rng.standard_normal(len(spread))
        if problem.prior.log_density(apart) > -np.inf:
            chain.state.h[:] = apart
    each_chain = max(sweeps, 50) // 2
    looks = Looks.joined(each(partial(_watch, start=100, sweeps=each_chain), chains))
    retune(chains, looks, each_chain * len(chains), _FIRST_REGIONS, each)
    return chains
