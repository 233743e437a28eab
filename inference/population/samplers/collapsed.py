"""The classic model's sampler: hyperparameters with every curve integrated out."""

import math
from typing import Any

import numpy as np
from pymc.pytensorf import extract_obs_data
from pymc.step_methods.state import dataclass_state

from ...metropolis import Chain
from ...mixture import Mixture
from .censoring import FollowingConditional
from .densities import Conditional, Point, mode
from .gibbs import PopulationGibbs
from .proposal import fit_proposal
from .step import PopulationStep, PopulationStepState, Step

_MANY_ROWS = 2000
_TRIES, _WALKS, _FLOOR = 3, 1, 3.0  # while tuning
_STICKY = 1.75  # a log importance weight this far above the median holds a chain
_ESCAPE_STEPS = 2  # for each dimension


@dataclass_state
class PopulationGibbsState(PopulationStepState):
    chain: Chain | None = None
    tries: int = _TRIES
    walks: int = _WALKS
    usual: float = 0.0  # the log weight at the proposal's centre
    floor: float = _FLOOR  # how far above that a chain sticks
    record: tuple[tuple[bool, float], ...] = ()  # of tuning: accepted at once, and that excess


class CollapsedGibbs(PopulationStep, PopulationGibbs):
    """A collapsed Gibbs step for a model that observes a `PopulationNormal`.

    It moves its variables as one block, under the model's own density, with proposals from a
    mixture fitted to that density. Tuning adds random-walk steps if that fits poorly. The curves
    are drawn afterwards, exactly and jointly, by `PopulationFit`.
    """

    stats_dtypes_shapes = {"proposals": (int, [])}  # noqa: RUF012
    _state_class = PopulationGibbsState
    default_tune_steps = 100

    def __init__(self, vars: Any = None, **options: Any) -> None:
        super().__init__(vars, **options)
        self.default_tune_steps = 40 if len(self.vars) <= 2 else 100
        _ = self.graphs.log_density  # compiled before any worker starts
        self._shares_model = len(self.vars) < len(self.graphs.names)
        # A large study has a plainer posterior and a dearer density, so it gets fewer retries.
        self.costly = len(extract_obs_data(self.graphs.values)) > _MANY_ROWS
        self._prepared: dict[Any, tuple[Point, Mixture]] = {}

    def bind(self, point: Point) -> None:
        super().bind(point)
        if self.depth:
            self.bound = FollowingConditional(self.graphs, self.free, point)
        else:
            self.bound = Conditional(self.graphs.log_density, self.graphs.names, self.free, point)
        self.bound.load(point)

    def prepare(self, point: Point) -> tuple[Point, Mixture]:
        """The mode and the proposal, found once for all the chains that start at `point`."""
        self.bind(point)
        start = self.bound.load(point)
        key = start.tobytes(), self.bound(start)
        if key not in self._prepared:
            rng = np.random.default_rng(0)  # the same in every worker
            for _ in range(2 if self.depth else 0):
                for _ in range(10):
                    point = self.with_new_depths(point, rng)
                point = point | self.bound.values(mode(self.bound, self.bound.load(point)))
            peak = mode(self.bound, self.bound.load(point))
            proposal = fit_proposal(self.bound, peak, rng, rounds=6 if self.costly else 8)
            self._prepared = {key: (self.bound.values(peak), proposal)}
        return self._prepared[key]

    def begin(self, point: Point, chosen: Point) -> Point:
        self.tries, self.walks, self.floor, self.record = _TRIES, _WALKS, _FLOOR, ()
        peak, proposal = self.prepare(point)
        self.chain = Chain(proposal)
        self.bound.load(point | peak)
        (apart,) = proposal.draw(1, self.rng)  # chains begin apart, so that R-hat means something
        return point | (self.bound.values(apart) if self.bound(apart) > -np.inf else peak) | chosen

    def sweep(self, point: Point) -> Step:
        point = self.with_new_depths(point, self.rng)
        chain, log_density = self.chain, self.bound
        # A worker overwrites one point in place, so only its values show that it is still θ alone.
        contents = b"".join([value.tobytes() for value in point.values()])
        if chain.state is None or contents != chain.state.theta.tobytes():
            chain.state = chain.at(log_density.load(point), log_density)
            self.usual = chain.at(chain.proposal.main_centre, log_density).log_weight
        before = chain.state
        _, tries = chain.independence(log_density, self.rng, self.tries)
        for _ in range(self.walks):
            moved = chain.random_walk(log_density, self.rng)
            chain.step_size *= math.exp(0.15 * (moved - 0.25)) if self.tune else 1
        # Where the weight is high a chain sticks, so it walks. Staying there keeps the move valid.
        if chain.state.log_weight > (floor := self.usual + self.floor):
            for _ in range(_ESCAPE_STEPS * len(before.theta)):
                chain.random_walk(log_density, self.rng, floor)
        if chain.state is not before:
            point = point | log_density.values(chain.state.theta)
        if self.tune:
            self._adapt(point, tries == 1)
        return point, [{"proposals": tries}]

    def _adapt(self, point: Point, at_once: bool) -> None:
        self.record += ((at_once, self.chain.state.log_weight - self.usual),)
        half = self.tune_steps // 2
        if len(self.record) == half and self._shares_model:
            _, proposal = self.prepare(point)  # other steps have by now left their start
            self.chain = Chain(proposal)
        if len(self.record) == self.tune_steps:
            accepted, excess = np.transpose(self.record)
            rate = float(accepted[half if self._shares_model else 0 :].mean())
            self.tries = 2 if rate > 0.7 else 4 if self.costly else 20
            self.walks = (rate < (0.4 if self.costly else 0.65)) + (rate < 0.3)
            self.floor = float(np.median(excess[half:])) + _STICKY
