"""One chain of the sweep, and the fixed things that all chains share."""

from typing import Self

import numpy as np

from .....models import PopulationGP
from .....models.arrays import Array
from .....models.compiled.lanes import LANES
from .....models.population.kinetic.layout import Arranged
from .....models.population.kinetic.parameters import (
    FIRST_OWN_SD,
    FIRST_SHARED_SD,
    LEVEL_SD,
    NAMES,
    NOISE,
    SHIFT,
    named,
)  # fmt: skip
from .....models.population.kinetic.sites import Looks
from . import kernel
from .hyperpriors import Hyperpriors
from .kernel import Fixed, Place, Tuning
from .shared import Pattern, pattern

_TURN = 4  # sweeps with one tuning
_FIXED_SD = 1e-9  # of a centre that is fixed


class Problem:
    """The model as arrays, with its samples by subject."""

    def __init__(self, model: PopulationGP) -> None:
        self.prior = prior = Hyperpriors(model)
        self.rows = rows = model.rows.sort_values(["subject", "sample"])
        self.arranged = arranged = Arranged(
            model.form, model.form.design(rows), rows, prior.mean[:3]
        )
        free = np.flatnonzero(prior.free)
        self.own_sds = free[(free >= FIRST_OWN_SD) & (free < FIRST_SHARED_SD)]
        self.shared_sds = free[free >= FIRST_SHARED_SD]
        units = np.zeros((3, LANES * len(arranged.layout.columns)), int)
        units[kernel.BY_SUBJECT] = np.arange(units.shape[1])
        units[kernel.BY_CLUSTER, arranged.seats.subjects] = arranged.clusters
        model_parts = arranged.layout, self._pattern(), prior.normal, prior.tables
        self.fixed = Fixed(
            *model_parts, units, arranged.seats.samples.seats, len(arranged.moved), self._schedule()
        )

    def _pattern(self) -> Pattern:
        table, centres = self.arranged.shared, self.arranged.moved
        kinds = np.array([NAMES.index(x) if x else -1 for x in table["parameter"]])
        sizes = table["size"].to_numpy(copy=True)
        heavy = self.arranged.columns_of("covariate_effect")
        precision = self.prior.precision[: len(centres)]
        sizes[centres] = np.where(precision > 0, precision, _FIXED_SD**-2) ** -0.5
        return pattern(table["cluster"].to_numpy(int), kinds, sizes, heavy)

    def _schedule(self) -> Array:
        design, shared_sds = self.arranged.design, len(self.shared_sds)
        occasions = min(round(design.occasions / design.subjects), 3)
        tries = dict.fromkeys(range(kernel.WILD + 1), 1) | {
            kernel.EXCHANGE: int(all(self.prior.free[[NOISE, SHIFT, LEVEL_SD]])),
            kernel.OWN_SDS: 4 * (len(self.own_sds) > 0),
            kernel.SHARED_SDS: min(shared_sds, 2),
            kernel.CENTRES: 4 if self.arranged.form.absorbs else 1,
            kernel.CLUSTERS: 2 * any(self.arranged.shared["group"] >= 0),
            kernel.KINETICS: 2 + 2 * occasions if self.arranged.form.absorbs else 1,
            kernel.JUMP: 2 * self.arranged.form.absorbs,
        }
        return np.repeat(list(tries), list(tries.values()))

    def named(self, looks: Looks) -> dict[str, Array]:
        """As the PyMC model's variables."""
        value = named(looks.h)
        value = {x: value[x] for x, free in zip(NAMES, self.prior.free, strict=True) if free}
        return value | self.arranged.standardised(*looks)

    def place(self, h: Array) -> Place:
        arranged, size = self.arranged, len(self.arranged.shared)
        places = self.fixed.pattern.places
        root = np.zeros((len(places), places[-1] + 1))
        own = arranged.state(h), arranged.offsets(), arranged.factor(), np.ones(size + 1)
        return Place(*own, np.zeros(size), root, np.ones(size), np.ones(size), np.zeros(1))


class Chain:
    """Its `state` holds h, the shared coefficients, the effects and the wild indicators.

    It takes its `tunings` in turn, so that wherever it is, one of them suits it.
    """

    tunings: list[Tuning]

    def __init__(self, problem: Problem, rng: np.random.Generator, h: Array) -> None:
        self.problem, self.rng = problem, rng
        self.now, self.tried, self.work = (
            problem.place(h),
            problem.place(h),
            problem.arranged.work(),
        )
        self.state, self.sweeps = self.now.state, 0
        units = len(self.state.density) + len(self.state.shared)
        self.steps = np.full((kernel.WILD, units), 1.0)

    def branch(self, rng: np.random.Generator) -> Self:
        twin = type(self)(self.problem, rng, self.state.h)
        for old, new in zip(self.state, twin.state, strict=True):
            new[:] = old
        twin.tunings, twin.steps = self.tunings, self.steps.copy()
        return twin

    def look(self) -> Looks:
        return Looks(*(x[None].copy() for x in self.state[:3]))

    def settled_density(self) -> float:
        """The subjects' log density, once their effects are placed at their ε."""
        places = self.now, self.tried, self.work
        kernel.run(
            self.problem.fixed, self.tunings[0], *places, self.steps, 0.0, False, 0, self.rng
        )
        return self.state.density.sum()

    def run(self, count: int, thin: int = 1, gain: float = 0.0, greedy: bool = False) -> Looks:
        """Keep `count` states, `thin` sweeps apart. A `greedy` chain holds the variances."""
        fixed = self.problem.fixed
        if greedy:
            held = np.isin(fixed.schedule, [kernel.EXCHANGE, kernel.OWN_SDS, kernel.SHARED_SDS])
            fixed = fixed._replace(schedule=fixed.schedule[~held])
        kept = Looks(*(np.empty((count, len(x))) for x in self.state[:3]))
        places = self.now, self.tried, self.work
        for k in range(count):
            for done in range(0, thin, _TURN):
                tuning = self.tunings[self.sweeps // _TURN % len(self.tunings)]
                sweeps = min(thin - done, _TURN)
                kernel.run(fixed, tuning, *places, self.steps, gain, greedy, sweeps, self.rng)
                self.sweeps += sweeps
            kept.h[k], kept.shared[k], kept.effects[k] = self.state[:3]
        return kept
