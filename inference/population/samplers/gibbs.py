"""`PopulationGibbs`, and the form that it takes for the default model."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.step_methods.compound import BlockedStep

from ....models.compiled.tensor import pt
from ....models.population.kinetic.parameters import vector
from .densities import Point
from .step import Step
from .sweep.chain import Problem
from .sweep.hyperpriors import unsupported
from .sweep.running import TUNING
from .sweep.tuning import started

_SWEEPS = 4  # in a step


def _transformed(model: pm.Model, rv: Any, natural: Any) -> Any:
    transform = model.rvs_to_transforms[rv]
    return natural if transform is None else transform.forward(natural, *rv.owner.inputs)


class PopulationGibbs(BlockedStep):
    """A Gibbs step for a `PopulationGP`, or for any model that observes a `PopulationNormal`.

    For the default model it is a `SweepGibbs`, and for the others a `CollapsedGibbs`.
    """

    name = "population_gibbs"

    def __new__(cls, *args: Any, **options: Any) -> Any:
        from .collapsed import CollapsedGibbs  # which is a subclass

        if cls is PopulationGibbs:
            default = hasattr(pm.modelcontext(options.get("model")), "population")
            cls = SweepGibbs if default else CollapsedGibbs
        return super().__new__(cls, *args, **options)

    def step(self, point: Point) -> Step:
        raise NotImplementedError


class SweepGibbs(PopulationGibbs):
    """Each sweep moves, in turn:

    1. the SDs of the noise and of the subjects' effects;
    2. the shared coefficients' SDs, then those that all groups have, then each group's own;
    3. every subject's k, τₐ and γ, and then their curve;
    4. the indicators of wild samples and subjects, with the absorption that suits them.

    Each move carries the later effects along, which integrates them out. A chain starts from the
    point's parameters, and tunes itself before its first step.
    """

    stats_dtypes_shapes = {"sweeps": (int, [])}  # noqa: RUF012
    default_tune_steps = 10

    def __init__(self, vars: Any = None, *, model: Any = None, rng: Any = None, **kw: Any) -> None:
        model = pm.modelcontext(model)
        population = model.__dict__["population"]
        self.vars = model.value_vars
        if reason := unsupported(population):
            raise ValueError(f"PopulationGibbs cannot sample this model, since {reason}: use NUTS")
        if vars is not None and len(vars) < len(self.vars):
            raise ValueError("on the default model, PopulationGibbs takes every variable")
        self.problem = Problem(population)
        self.sampled = population.sampled
        rvs = [model[name] for name in self.sampled]
        values = [model.rvs_to_values[rv] for rv in rvs]
        self.names = [value.name for value in values]
        natural = [pt.dscalar() for _ in rvs]
        free = [_transformed(model, rv, x) for rv, x in zip(rvs, natural, strict=True)]
        compiled: Any = partial(pytensor.function, mode="FAST_COMPILE")
        self._to_point = compiled(natural, free)
        self._from_point = compiled(values, model.replace_rvs_by_values(rvs))
        self.setup_chain(rng, 0, 0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.chain = None

    def step(self, point: Point) -> Step:
        if self.chain is None:
            prior, values = self.problem.prior, self._from_point(*map(point.get, self.names))
            given = dict(zip(self.sampled, values, strict=True))
            h = np.where(prior.free, vector(given), prior.mean)
            (self.chain,) = started(self.problem, [self.rng], TUNING, h=h)
        named = self.problem.named(self.chain.run(1, _SWEEPS))
        parameters = self._to_point(*(named.pop(name)[0] for name in self.sampled))
        found = {name: x[0] for name, x in named.items()}
        found |= dict(zip(self.names, parameters, strict=True))
        return point | found, [{"sweeps": _SWEEPS}]
