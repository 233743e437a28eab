"""One chain of the sweep, and the fixed things that all chains share."""

from copy import copy
from typing import Any, Self

import numpy as np

from .....data.replacing import interrupts_raised_after
from .....models import PopulationGP
from .....models.arrays import Array
from .....models.population.kinetic import laplace
from .....models.population.kinetic.hierarchy import KINETICS
from .....models.population.kinetic.layout import Arranged, Look
from . import kernel, moves
from .hyperpriors import LEVEL_SD, NOISE, SHIFT, SLOPE, VARIANCES, Hyperpriors
from .kernel import Fixed, Place, Tuning

_OWN_TRIES, _VARIANCE_TRIES = 4, 3  # in a sweep; twice the first if subjects have several occasions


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
        arranged, prior = self.arranged, self.prior
        kinds = np.array([prior.names.index(x) if x else -1 for x in arranged.names])
        sds = kinds[arranged.kinds], arranged.sizes
        spreads = arranged.design.position, self.form.shift_positions, self.form.poles
        blocks = self.moved, self.variances, self._units(), self.size, self._schedule()
        self.fixed = Fixed(self.layout, prior.normal, prior.tables, *sds, *spreads, *blocks)

    def _units(self) -> Array:
        """As `recentre` takes them."""
        rows, units = self.rows, np.ones((2, 3, self.occasions), int)
        units[0, 0] = np.isin(np.arange(self.occasions), self.firsts)
        group = rows.groupby("occasion")["group"].first()
        group = group.reindex(range(self.occasions), fill_value=0)
        several = 1 < self.groups == rows["group"].nunique()
        for k, unit in enumerate(("subject", "occasion", "occasion")):
            nested = several and rows.groupby(unit)["group"].nunique().max() == 1
            units[1, k] = group if nested else -1
        return units

    def _schedule(self) -> Array:
        own = [kernel.OWN_KINETICS] * _OWN_TRIES * min(round(self.occasions / len(self.firsts)), 2)
        turns = [kernel.REWHITEN, *own, kernel.OWN_CURVES, kernel.REWHITEN, kernel.CENTRED]
        turns += [kernel.POPULATION] * bool(len(self.moved)) + [kernel.SHARED]
        turns += [kernel.GROUP_SCALE] * (self.groups > 1)
        if self.prior.free[[NOISE, SHIFT, LEVEL_SD]].all():
            turns.append(kernel.EXCHANGE)
        return np.array(turns + [kernel.VARIANCE] * _VARIANCE_TRIES * bool(len(self.variances)))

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


class Chain:
    """The `factor` and the `state` follow from the `place` and the `tuning`.

    Numba crashes if Ctrl-C is raised while it returns a named tuple, so that waits for a kernel.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator, h: Any = None) -> None:
        self.problem, self.rng = problem, rng
        h = np.array(problem.prior.mean if h is None else h)
        effects = np.zeros((problem.groups, 3)), np.zeros((problem.occasions, 3))
        self.place = Place(h, *effects, np.zeros(len(problem.arranged.order)))
        self.steps = np.full((kernel.VARIANCE + 1, len(problem.firsts)), 0.4)
        sites = problem.arranged.first_sites(self.kinetics(self.place))
        curvatures = np.zeros((problem.occasions, 3, 3)), np.zeros((len(problem.moved),) * 2)
        proposal = h[problem.variances], 10 * np.eye(len(problem.variances))
        self.tuning = Tuning(sites, *curvatures, *proposal)
        self.settle()

    def branch(self, rng: np.random.Generator) -> Self:
        twin = copy(self)
        twin.rng, twin.steps, twin.place = rng, self.steps.copy(), Place(*map(np.copy, self.place))
        twin.settle()
        return twin

    def kinetics(self, place: Place) -> Array:
        return moves.kinetics(self.problem.layout.sources, *place[:3])

    @interrupts_raised_after()
    def at(
        self, place: Place, factor: laplace.Factor, given: bool = False, sloped: bool = True
    ) -> laplace.State:
        """If the shared coefficients are `given`, they are the chain's own."""
        shared = self.state.x[self.problem.arranged.owned :] if given else np.zeros(0)
        fixed = self.problem.layout, self.tuning.sites, factor
        return laplace.evaluate(*fixed, self.kinetics(place), place.white, shared, given, sloped)

    @interrupts_raised_after()
    def factor_at(self, h: Array) -> laplace.Factor:
        return kernel.factor_at(self.problem.fixed, self.tuning.sites, h)

    def settle(self) -> None:
        """Follow a change of the place or of the stand-in."""
        self.factor = self.factor_at(self.place.h)
        self.state = self.at(self.place, self.factor)

    def look(self) -> Look:
        return Look.at(self.state.curve, self.state.x, self.kinetics(self.place), self.factor)

    @interrupts_raised_after()
    def run(self, sweeps: int, gain: float = 0.0, variances: bool = True) -> tuple[Array, ...]:
        """Returns the last h, groups, effects and x."""
        fixed = self.problem.fixed
        if not variances:
            fixed = fixed._replace(schedule=fixed.schedule[fixed.schedule < kernel.EXCHANGE])
        now = self.place, self.state, self.factor
        found = kernel.run(fixed, self.tuning, *now, self.steps, gain, sweeps, self.rng)
        self.place, self.state, self.factor = found
        return *map(np.copy, self.place[:3]), self.state.x
