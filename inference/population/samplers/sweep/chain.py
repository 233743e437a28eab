"""One chain of the sweep, and the fixed things that all chains share."""

import math
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .....models import PopulationGP
from .....models.arrays import Array
from .....models.population.kinetic import laplace
from .....models.population.kinetic.hierarchy import KINETICS
from .....models.population.kinetic.laplace import Factor, Sites, State
from .....models.population.kinetic.layout import Arranged
from . import moves
from .hyperpriors import GROUP_SDS, SLOPE, VARIANCES, Hyperpriors

_NONE = np.zeros(0)
_FREEDOM = 12.0  # of the variances' proposal
POPULATION, SHARED, VARIANCE, GROUP_SCALE = range(4)  # places in `Chain.steps`
SUBJECT_TRIES, POPULATION_TRIES, VARIANCE_TRIES = 2, 1, 3


class Problem:
    """The model as arrays, with its samples by subject."""

    def __init__(self, model: PopulationGP) -> None:
        self.form, self.prior = model.form, Hyperpriors(model)
        self.rows = rows = model.rows.sort_values(["subject", "sample"])
        self.arranged = Arranged(model.form, model.form.design(rows), rows)
        self.layout = self.arranged.layout
        self.size = 3 if model.form.absorbs else 1  # of an occasion's kinetics
        self.groups, self.occasions = model.form.groups, self.arranged.design.occasions
        self.firsts = self.layout.subjects[laplace.FIRST_OCCASION, :-1]
        grouped = np.tile(np.arange(3) < self.size, self.groups) & (self.groups > 1)
        self.moved = np.flatnonzero(np.r_[self.prior.free[: SLOPE + 1], grouped])
        self.variances = VARIANCES + np.flatnonzero(self.prior.free[VARIANCES:])
        self.normal = np.array([self.prior.mean, self.prior.precision])
        self.units = np.ones((2, 3, self.occasions), int)
        self.units[0, 0] = np.isin(np.arange(self.occasions), self.firsts)
        group = rows.groupby("occasion")["group"].first().reindex(range(self.occasions), fill_value=0)
        for k, unit in enumerate(("subject", "occasion", "occasion")):
            nested = self.groups > 1 and rows.groupby(unit)["group"].nunique().max() == 1
            self.units[1, k] = group if nested and rows["group"].nunique() == self.groups else -1

    def value(self, h: Array) -> dict[str, Any]:
        return dict(zip(self.prior.names, self.prior.natural(h).tolist(), strict=True))

    def named(self, h: Array, groups: Array, effects: Array, x: Array) -> dict[str, Array]:
        """Draws, which lead each array, as the PyMC model's variables."""
        prior, design = self.prior, self.arranged.design
        natural = prior.natural(h)
        value = {name: natural[:, k] for k, name in enumerate(prior.names) if prior.present[k]}
        roots = self.form.shift_roots(value)
        found = self.form.standardised(value, roots, self.arranged.unordered(x), design)
        found["subject_rate"] = effects[:, self.firsts, 0]
        for k, name in enumerate(KINETICS[: self.size]):
            found |= {f"occasion_{name}": effects[..., k]} if k else {}
            if self.groups > 1:
                found[f"group_{name}"] = groups[..., k] / value[f"group_{name}_sd"][:, None]
        return {x: value[x] for x in np.array(prior.names)[prior.free].tolist()} | found


@dataclass(frozen=True)
class Tuning:
    """The stand-in; the likelihood's curvature in the kinetics; the variances' proposal."""

    sites: Sites
    subjects: Array
    population: Array
    centre: Array
    root: Array

    @cached_property
    def inverse_root(self) -> Array:
        return np.linalg.inv(self.root)


class Chain:
    """Each move leaves the model's exact posterior as it is, whatever the `tuning`.

    Steps adapt while `gain` is above 0.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator, h: Any = None) -> None:
        self.problem, self.rng, self.gain = problem, rng, 0.0
        self.h = np.array(problem.prior.mean if h is None else h)
        self.groups, self.effects = np.zeros((problem.groups, 3)), np.zeros((problem.occasions, 3))
        self.steps, self.own_steps = np.full(4, 0.3), np.full((2, len(problem.firsts)), 0.5)
        sites = problem.arranged.first_sites(self.kinetics())
        size = len(problem.variances)
        curvatures = np.zeros((problem.occasions, 3, 3)), np.zeros((len(problem.moved),) * 2)
        self.tuning = Tuning(sites, *curvatures, self.h[problem.variances], 0.3 * np.eye(size))
        self.centre()

    def branch(self, rng: np.random.Generator) -> Self:
        twin = copy(self)
        twin.rng = rng
        for name in "h", "groups", "effects", "steps", "own_steps":
            setattr(twin, name, getattr(self, name).copy())
        return twin

    def kinetics(self) -> Array:
        return moves.kinetics(self.problem.layout.sources, self.h, self.groups, self.effects)

    def factor_at(self, h: Array) -> Factor:
        return self.problem.arranged.factor(self.tuning.sites, self.problem.value(h))

    def at(
        self, kinetics: Array, white: Array, shared: Array = _NONE, given: bool = False, factor: Any = None
    ) -> State:
        problem = self.problem.layout, self.tuning.sites, factor or self.factor
        return laplace.evaluate(*problem, kinetics, white, shared, given)

    def centre(self) -> None:
        """Put the coefficients at the stand-in's mean."""
        self.factor = self.factor_at(self.h)
        self.state = self.at(self.kinetics(), np.zeros(len(self.problem.arranged.order)))

    def _accepts(self, odds: float, step: int | None = None, aim: float = 0.5) -> bool:
        if self.gain and step is not None:
            chance = math.exp(min(odds, 0.0)) if odds == odds else 0.0
            self.steps[step] = min(self.steps[step] * math.exp(self.gain * (chance - aim)), 1.0)
        return odds > -self.rng.standard_exponential()

    def _adapt_own(self, kind: int, taken: Array, aim: float) -> None:
        if self.gain:
            self.own_steps[kind] = np.minimum(self.own_steps[kind] * np.exp(self.gain * (taken - aim)), 1.5)

    def sweep(self) -> None:
        self.move_subjects()
        self.recentre()
        for _ in range(POPULATION_TRIES * bool(len(self.problem.moved))):
            self.move_population()
        self.redraw_shared()
        if self.problem.groups > 1:
            self.scale_groups()
        for _ in range(VARIANCE_TRIES * bool(len(self.problem.variances))):
            self.move_variances()

    def move_subjects(self) -> None:
        """Given the shared coefficients, each subject's kinetics and then their own coefficients."""
        problem, rng, h = self.problem, self.rng, self.h
        sources, subjects = problem.layout.sources, problem.layout.subjects
        owner, count = problem.arranged.owner, len(problem.firsts)
        shared = self.state.x[len(owner) :]
        self.effects = effects = self.effects.copy()
        now = self.at(self.kinetics(), self.state.white, shared, True)
        metrics = moves.subject_metrics(self.tuning.subjects, h, problem.size)
        fixed = sources, subjects, h, metrics, self.own_steps[0]
        kept = np.empty((count, 4))

        def take(proposed: Array, new: State, odds: Any) -> Array:
            odds = odds + (new.density - now.density)[:-1]
            taken = odds > -rng.standard_exponential(count)
            pair = ((x, y.density, y.x, y.white, y.slopes) for x, y in ((effects, now), (proposed, new)))
            moves.take_subjects(sources, subjects, taken, *pair)
            return taken

        for _ in range(SUBJECT_TRIES * min(round(problem.occasions / count), 4)):
            randoms = rng.standard_normal((count, 5))
            randoms[:, 3:] = rng.random((count, 2))
            proposed = moves.move_subjects(*fixed, effects, now.slopes, randoms, kept, False)
            new = self.at(moves.kinetics(sources, h, self.groups, proposed), now.white, shared, True)
            odds = moves.move_subjects(*fixed, proposed, new.slopes, randoms, kept, True)[:, 0]
            self._adapt_own(0, take(proposed, new, odds), 0.55)
        step = np.minimum(self.own_steps[1], 1.0)[owner]
        white = now.white.copy()
        white[: len(owner)] = _redrawn(white[: len(owner)], step, rng)
        odds = np.bincount(owner, (white**2 - now.white**2)[: len(owner)]) / 2
        kinetics = self.kinetics()
        self._adapt_own(1, take(effects, self.at(kinetics, white, shared, True), odds), 0.5)
        self.state = self.at(kinetics, now.white, shared)

    def _try(self, h: Array, groups: Array, effects: Array) -> tuple[State, float]:
        """Other kinetics, and their log odds but for the normal priors."""
        new = self.at(moves.kinetics(self.problem.layout.sources, h, groups, effects), self.state.white)
        excess = self.problem.prior.excess
        return new, (new.density - self.state.density).sum() + excess(h) - excess(self.h)

    def recentre(self) -> None:
        """The kinetics' means and SDs, with every subject's own values held."""
        problem = self.problem
        proposed = self.h.copy(), self.groups.copy(), self.effects.copy()
        normals = self.rng.standard_normal((problem.size, 49 + problem.groups))
        moves.recentre(*proposed, problem.units, problem.normal, normals)
        new, odds = self._try(*proposed)
        if self._accepts(odds):
            self.h, self.groups, self.effects = proposed
            self.state = new

    def population_slopes(self, h: Array, groups: Array, state: State) -> Array:
        found = moves.population_slopes(self.problem.layout.sources, h, groups, self.effects, state.slopes)
        return found[self.problem.moved]

    def shifted(self, move: Array) -> tuple[Array, Array]:
        """h and the groups, after a move of the population's kinetics."""
        whole = np.zeros(SLOPE + 1 + self.groups.size)
        whole[self.problem.moved] = move
        h = self.h.copy()
        h[: SLOPE + 1] += whole[: SLOPE + 1]
        return h, self.groups + whole[SLOPE + 1 :].reshape(-1, 3)

    def move_population(self) -> None:
        """The same, with the subjects' standardised values held."""
        prior, moved = self.problem.prior, self.problem.moved
        between = np.exp(-2 * self.h[GROUP_SDS:VARIANCES]).repeat(len(self.groups)).reshape(3, -1).T
        precision = np.concatenate([prior.precision[: SLOPE + 1], between.ravel()])[moved]
        apart = np.concatenate([(self.h - prior.mean)[: SLOPE + 1], self.groups.ravel()])[moved]
        metric = moves.factor_of(self.tuning.population, precision)
        step = self.steps[POPULATION] * self.rng.uniform(0.3, 1)
        leap = step, self.rng.standard_normal(len(moved)), np.empty(len(moved))
        force = self.population_slopes(self.h, self.groups, self.state) - precision * apart
        move = moves.move_population(metric, force, *leap, False)
        h, groups = self.shifted(move)
        new, odds = self._try(h, groups, self.effects)
        force = self.population_slopes(h, groups, new) - precision * (apart + move)
        odds += moves.move_population(metric, force, *leap, True)[0]
        if self._accepts(odds - precision @ (move * (apart + move / 2)), POPULATION, 0.6):
            self.h, self.groups, self.state = h, groups, new

    def scale_groups(self) -> None:
        """One of the groups' SDs, with their standardised departures held."""
        prior, k = self.problem.prior, self.rng.integers(self.problem.size)
        h, groups = self.h.copy(), self.groups.copy()
        move = 2 * self.steps[GROUP_SCALE] * self.rng.standard_normal() * prior.free[GROUP_SDS + k]
        h[GROUP_SDS + k] += move
        groups[:, k] *= math.exp(move)
        new, odds = self._try(h, groups, self.effects)
        if self._accepts(odds + prior.normal(h) - prior.normal(self.h), GROUP_SCALE, 0.4):
            self.h, self.groups, self.state = h, groups, new

    def redraw_shared(self) -> None:
        old, owned = self.state, self.problem.arranged.owned
        white = old.white.copy()
        white[owned:] = _redrawn(white[owned:], self.steps[SHARED], self.rng)
        new = self.at(self.kinetics(), white)
        odds = (new.density - old.density).sum() + (white @ white - old.white @ old.white) / 2
        if self._accepts(odds, SHARED):
            self.state = new

    def variance_density(self, h: Array, factor: Factor, state: State) -> float:
        prior = self.problem.prior
        return state.density.sum() + factor.constant + prior.normal(h) + prior.excess(h)

    def move_variances(self) -> None:
        """A step that would leave a t distribution as it is, toward a fresh draw from it."""
        tuning, places, rng = self.tuning, self.problem.variances, self.rng
        old = tuning.inverse_root @ (self.h[places] - tuning.centre)
        freedom = _FREEDOM + len(places)
        spread = math.sqrt((_FREEDOM + old @ old) / rng.chisquare(freedom))
        new = spread * _redrawn(old / spread, self.steps[VARIANCE], rng)
        h = self.h.copy()
        h[places] = tuning.centre + tuning.root @ new
        factor = self.factor_at(h)
        state = self.at(self.kinetics(), self.state.white, factor=factor)
        odds = self.variance_density(h, factor, state) - self.variance_density(self.h, self.factor, self.state)
        odds += freedom / 2 * math.log((_FREEDOM + new @ new) / (_FREEDOM + old @ old))
        if self._accepts(odds, VARIANCE, 0.3):
            self.h, self.factor, self.state = h, factor, state


def _redrawn(normals: Array, step: Any, rng: np.random.Generator) -> Array:
    """Standard normals still, which at a `step` of 1 have forgotten these."""
    return (1 - step) * normals + (step * (2 - step)) ** 0.5 * rng.standard_normal(len(normals))
