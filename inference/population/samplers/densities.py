"""A PyMC model's density and covariance terms, as fast functions of a sampler's point."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_fn
from scipy.optimize import minimize

from ....models.arrays import Array
from ....models.compiled.graphs import CompiledGraph, model_graph
from ....models.population import distribution
from ....models.population.distribution import DepthRV, PopulationNormalRV
from ....models.population.solver import Terms
from ...metropolis import LogDensity

type Point = dict[str, Array]
type Names = list[str]


class PopulationGraphs:
    """The compiled pieces of a model that observes one `PopulationNormal`."""

    def __init__(self, model: pm.Model) -> None:
        found = [rv for rv in model.observed_RVs if isinstance(rv.owner.op, PopulationNormalRV)]
        if len(found) != 1:
            raise ValueError("this step needs a model with one observed PopulationNormal")
        self.model = model
        self.observed = found[0]
        self.values = model.rvs_to_values[found[0]]
        self.names = [value.name for value in model.value_vars]
        node = self.observed.owner
        self._parameters = distribution.named_parameters(*node.op.dist_params(node))
        _, _, depth, _ = self._parameters
        # Only a flat depth on its usual log scale has a truncated normal conditional.
        latent = depth in model.free_RVs and isinstance(depth.owner.op, DepthRV)
        latent = latent and model.rvs_to_transforms[depth] is pm.distributions.transforms.log
        self.depth = model.rvs_to_values[depth].name if latent else None

    @cached_property
    def log_density(self) -> CompiledGraph:
        return model_graph(self.model, "log density", lambda: [self.model.logp()])

    @cached_property
    def default_point(self) -> Point:
        """Where PyMC starts a chain if no `initvals` and no `initval` say otherwise."""
        unset = dict.fromkeys(self.model.free_RVs, "support_point")
        return make_initial_point_fn(model=self.model, overrides=unset)(0)

    def chosen_values(self, point: Point) -> Point:
        """The part of a chain's first point that the user chose."""
        usual = self.default_point or point
        return {name: x for name, x in point.items() if not np.allclose(x, usual[name], 1e-9)}

    @cached_property
    def terms(self) -> CompiledGraph:
        """Gives y - μ, the censored rows, and then the `Terms`."""

        def outputs() -> list[Any]:
            mean, censored, depth, terms = self._parameters
            y = distribution.centred(self.values, mean, censored, depth)
            return self.model.replace_rvs_by_values([y, censored, *terms])

        return model_graph(self.model, "terms", outputs)

    def bind_terms(self) -> Callable[[Point], tuple[Array, Array, Terms]]:
        function = self.terms.bind()

        def at(point: Point) -> tuple[Array, Array, Terms]:
            y, censored, *terms = function(*map(point.get, self.names))
            return y, censored, Terms(*terms)

        return at


class Conditional:
    """A compiled scalar as a function of one vector θ, which joins the variables in `free`.

    The model's other variables keep the values last given to `load`.
    """

    def __init__(self, graph: CompiledGraph, names: Names, free: Names, point: Point) -> None:
        self._function = graph.bind()
        self._names = names
        edges = np.cumsum([0, *(np.size(point[name]) for name in free)]).tolist()
        ends = pairwise(edges)
        shapes = [np.shape(point[name]) for name in free]
        parts = [slice(*x) if s else (x[0], ...) for x, s in zip(ends, shapes, strict=True)]
        self._parts = list(zip(free, parts, shapes, strict=True))
        self._theta = np.empty(edges[-1])
        self._views = Conditional.values(self, self._theta)

    def values(self, theta: Array) -> Point:
        """The variables that θ sets, by name."""
        return {x: theta[at].reshape(shape) if shape else theta[at] for x, at, shape in self._parts}

    def load(self, point: Point) -> Array:
        """Take the other variables from `point`, and return its θ."""
        self._arguments = [self._views.get(name, np.array(point[name])) for name in self._names]
        for name, view in self._views.items():
            view[...] = point[name]
        return self._theta.copy()

    def __call__(self, theta: Array) -> float:
        self._theta[:] = theta
        (value,) = self._function(*self._arguments)
        return value if value < np.inf else -np.inf  # NaN too


def mode(log_density: LogDensity, start: Array, slope: float = 0.01) -> Array:
    """The maximum of a density, found without a gradient, which would take long to compile.

    The search ends where no derivative exceeds `slope`.
    """
    if (here := log_density(start)) == -np.inf:
        raise ValueError("the model has no density at its initial point: see model.debug()")
    floor = here - 10 * abs(here) - 1e3  # a finite stand-in for an impossible point

    def cost(theta: Array) -> tuple[float, Array]:
        value = max(log_density(theta), floor)
        ahead = np.array([max(log_density(theta + step), floor) for step in steps])
        return here - value, (value - ahead) / 1e-5

    steps = 1e-5 * np.eye(len(start))
    options = {"gtol": slope, "ftol": 1e-11, "maxfun": 150, "maxcor": 20}
    return minimize(cost, start, jac=True, method="L-BFGS-B", options=options).x


def curvature(log_density: LogDensity, centre: Array, step: float = 3e-3) -> Array:
    """Minus the Hessian, by central differences."""
    moves = step * np.eye(len(centre))
    here = log_density(centre)

    def bend(move: Array) -> float:
        return (2 * here - log_density(centre + move) - log_density(centre - move)) / step**2

    result = np.diag([bend(move) for move in moves])
    for i, j in zip(*np.tril_indices(len(centre), -1), strict=True):
        result[i, j] = result[j, i] = (bend(moves[i] + moves[j]) - result[i, i] - result[j, j]) / 2
    return result
