"""What the two Gibbs steps share: their variables, their chains and the censored values."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_value_vars_from_user_vars

from ....models.population.solver import CensoredValues
from .densities import Point, PopulationGraphs

type Step = tuple[Point, list[dict[str, Any]]]


@dataclass_state
class PopulationStepState(StepMethodState):
    tune: bool
    tune_steps: int
    started: bool


class PopulationStep(BlockedStep):
    """A sweep draws the censored values, if there are any, and then the hyperparameters.

    A chain starts from any `initvals`. For the other variables, it finds its own start.
    """

    _state_class = PopulationStepState
    bound: Any = None  # what `bind` made of the model's data

    def __init__(self, vars: Any = None, *, model: Any = None, rng: Any = None, **kw: Any) -> None:
        model = pm.modelcontext(model)
        self.graphs = PopulationGraphs(model)
        self.vars = model.value_vars if vars is None else get_value_vars_from_user_vars(vars, model)
        if discrete := [value.name for value in self.vars if value.dtype != "float64"]:
            raise ValueError(f"{discrete[0]} is not continuous: leave it out of this step's vars")
        names = [value.name for value in self.vars]
        self.depth = self.graphs.depth if self.graphs.depth in names else None
        self.free = [name for name in names if name != self.depth]
        if not self.free:
            raise ValueError("this step needs at least one hyperparameter to sample")
        if self.depth:
            _ = self.graphs.terms  # compiled before any worker starts
        self.setup_chain(rng, self.default_tune_steps or 0, 0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.tune = tune > 0
        self.tune_steps = tune
        self.started = False

    def step(self, point: Point) -> Step:
        if self.bound is None or not self.started:
            self.bind(point)
        if not self.started:
            point = self.begin(point, self.graphs.chosen_values(point))
            self.started = True
        return self.sweep(point)

    def bind(self, point: Point) -> None:
        """Read the model's data as they are now."""
        if self.depth:
            self.terms_at = self.graphs.bind_terms()
            _, censored, terms = self.terms_at(point)
            self.censored = CensoredValues(terms, censored)

    def with_new_depths(self, point: Point, rng: np.random.Generator) -> Point:
        if not self.depth:
            return point
        y, _, terms = self.terms_at(point)
        depth = self.censored.draw(terms, y, np.exp(point[self.depth]), rng)
        return point | {self.depth: np.log(depth)}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"bound": None, "terms_at": None}

    def prepare(self, point: Point) -> Any:
        """Do the work that chains starting at `point` can share, before they go to workers."""

    @abstractmethod
    def begin(self, point: Point, chosen: Point) -> Point:
        """Set up a chain, and return the point at which it starts, with the `chosen` values."""

    @abstractmethod
    def sweep(self, point: Point) -> Step:
        """The next point, and its statistics."""
