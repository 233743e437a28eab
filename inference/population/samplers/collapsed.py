"""The default sampler: hyperparameters with every curve integrated out."""

import math
from typing import Any

import numpy as np
from pymc.pytensorf import extract_obs_data

from ...metropolis import Mover
from ...mixture import Mixture
from .censoring import FollowingConditional
from .densities import Conditional, Point, mode
from .proposal import fit_proposal
from .step import PopulationStep

_MANY_ROWS = 2000
_STICKY = 1.75  # a log importance weight this far above the median holds a chain


class PopulationGibbs(PopulationStep):
    """A collapsed Gibbs step for a model that observes a `PopulationNormal`.

    It moves its variables as one block, under the model's own density, with proposals from a
    mixture fitted to that density. Tuning adds random-walk steps if that fits poorly. The curves
    are drawn afterwards, exactly and jointly, by `PopulationFit`.
    """

    name = "population_gibbs"
    stats_dtypes_shapes = {"proposals": (int, [])}  # noqa: RUF012

    def __init__(self, vars: Any = None, *, model: Any = None, blocked: bool = True) -> None:
        super().__init__(vars, model=model)
        self.default_tune_steps = 40 if len(self.vars) <= 2 else 100
        self._graph = self.graphs.density
        self._shares_model = len(self.vars) < len(self.graphs.names)
        # A large study has a plainer posterior and a dearer density, so it gets fewer retries.
        self.costly = len(extract_obs_data(self.graphs.values)) > _MANY_ROWS
        self._prepared: dict[Any, tuple[Point, Mixture]] = {}

    def _conditional(self, point: Point) -> Conditional:
        if not self.depth:
            return Conditional(self._graph, self.graphs.names, self.free, point)
        self.bind(point)
        return FollowingConditional(self.graphs, self.free, point)

    def prepare(self, point: Point) -> tuple[Point, Mixture]:
        """The mode and the proposal, found once for all the chains that start at `point`."""
        density = self._conditional(point)
        start = density.load(point)
        key = start.tobytes(), density(start)
        if key not in self._prepared:
            rng = np.random.default_rng(0)  # the same in every worker
            for _ in range(2 if self.depth else 0):
                for _ in range(10):
                    point = self.with_new_depths(point, rng)
                point = point | density.values(mode(density, density.load(point)))
            peak = mode(density, density.load(point))
            proposal = fit_proposal(density, peak, rng, rounds=6 if self.costly else 8)
            self._prepared = {key: (point | density.values(peak), proposal)}
        return self._prepared[key]

    def begin(self, point: Point) -> Point:
        self.patience, self.strolls, self.floor = 3, 1, 3.0
        self.accepted, self.excesses = [], []
        point = self._aim(point)
        # Chains begin apart, so that R-hat means something.
        theta = self.density.load(point)
        apart = self.mover.proposal.draw(1, self.rng)[0]
        return point | self.density.values(apart if self.density(apart) > -np.inf else theta)

    def _aim(self, point: Point) -> Point:
        peak, proposal = self.prepare(point)
        self.density, self.latest = self._conditional(point), None
        self.mover = Mover(self.density, proposal, self.rng)
        return point | {value.name: peak[value.name] for value in self.vars}

    def sweep(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        point = self.with_new_depths(point, self.rng)
        mover = self.mover
        if point is not self.latest:  # something else has moved
            mover.place(self.density.load(point))
        before, tries = mover.theta, mover.leap(self.patience)
        for _ in range(self.strolls):
            moved = mover.stroll()
            if self.tune:
                mover.stride *= math.exp(0.15 * (moved - 0.25))
        mover.escape(self.floor)
        if mover.theta is not before:
            point = point | self.density.values(mover.theta)
        self.latest = point
        if self.tune:
            self._adapt(point, tries == 1)
        return point, [{"proposals": tries}]

    def _adapt(self, point: Point, at_once: bool) -> None:
        self.accepted.append(at_once)
        self.excesses.append(self.mover.excess)
        half = self.tune_steps // 2
        if len(self.accepted) == half and self._shares_model:
            self._aim(point)  # other steps have by now moved their variables from the start
        if len(self.accepted) == self.tune_steps:
            rate = float(np.mean(self.accepted[half if self._shares_model else 0 :]))
            self.patience = 2 if rate > 0.7 else 4 if self.costly else 20
            self.strolls = (rate < (0.4 if self.costly else 0.65)) + (rate < 0.3)
            self.floor = float(np.median(self.excesses[half:])) + _STICKY
