"""A PyMC model's graphs, vectorised over a matrix of particles."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pymc.pytensorf import find_rng_nodes
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph

from ..graphs import CompiledGraph
from ..jit import Array
from ..tensor import pt

_DRAWING = threading.Lock()  # a PyTensor function in Python mode keeps its own storage


class ParticleGraphs:
    """A particle is a row: the model's transformed values, laid end to end."""

    def __init__(self, model: pm.Model) -> None:
        if not model.free_RVs or not model.observed_RVs:
            raise ValueError("the model needs at least one parameter and one observed variable")
        self.model = model
        if any(value.ndim for value in model.value_vars):
            point = model.initial_point(random_seed=0)
            self.shapes = {name: value.shape for name, value in point.items()}
        else:
            self.shapes = {value.name: () for value in model.value_vars}
        whole = [value.dtype.startswith(("int", "bool")) for value in model.value_vars]
        self.discrete = np.repeat(whole, [int(np.prod(shape)) for shape in self.shapes.values()])

    def compiled(self, outputs: Sequence[Any], data: Sequence[Any] = ()) -> CompiledGraph:
        """`outputs` for each particle, as a function of the particles and of the vectors `data`."""
        theta, values, start = pt.matrix("particles"), {}, 0
        for value, shape in zip(self.model.value_vars, self.shapes.values(), strict=True):
            end = start + int(np.prod(shape))
            part: Any = theta[:, start:end].reshape((-1, *shape)) if shape else theta[:, start]
            values[value], start = part.astype(value.dtype), end
        inputs = [pt.vector() for _ in data]
        swaps = {old: new.astype(old.dtype) for old, new in zip(data, inputs, strict=True)}
        graphs: Any = graph_replace(list(outputs), swaps, strict=False)
        # Checks become switches first, or one invalid particle would invalidate them all.
        rewriter = dfs_rewriter(local_check_parameter_to_ninf_switch)
        switched: Any = rewrite_graph(graphs, include=(), custom_rewrite=rewriter, clone=True)
        vectorised: Any = vectorize_graph(switched, values)
        batched = [
            new if new.ndim > old.ndim else pt.broadcast_to(new, (theta.shape[0], *new.shape))
            for old, new in zip(outputs, vectorised, strict=True)
        ]
        return CompiledGraph([theta, *inputs], batched)

    def density(self, data: Sequence[Any] = ()) -> CompiledGraph:
        """Gives the log prior, the potentials, and each observation's log-likelihood."""
        model = self.model
        terms: Any = model.logp(
            [*model.free_RVs, *model.observed_RVs, *model.potentials], sum=False
        )
        free, seen = len(model.free_RVs), len(model.free_RVs) + len(model.observed_RVs)
        prior, potential = (
            sum((term.sum() for term in part), pt.zeros(()))
            for part in (terms[:free], terms[seen:])
        )
        pointwise = [term if term.ndim == 1 else term.ravel() for term in terms[free:seen]]
        return self.compiled([prior, potential, pt.concatenate(pointwise)], data)

    @cached_property
    def _prior_draws(self) -> Callable[..., Any]:
        """Whole columns of draws from NumPy's generators, so nothing needs compiling."""
        model, count, drawn, columns = self.model, pt.lscalar(), {}, []
        for rv in model.free_RVs:
            batch: Any = vectorize_graph(rv, drawn) if drawn else rv
            drawn[rv] = (
                batch if batch.ndim > rv.ndim else change_dist_size(rv, (count,), expand=True)
            )
        for rv in model.free_RVs:
            transform = model.rvs_to_transforms[rv]
            columns.append(rv if transform is None else transform.forward(rv, *rv.owner.inputs))
        columns = [pt.reshape(x, (count, -1)) for x in vectorize_graph(columns, drawn)]
        joined = pt.concatenate(columns, axis=1).astype("float64")
        generators = {old: old.type() for old in find_rng_nodes([joined])}
        joined = graph_replace(joined, generators)
        inputs: Any = [pytensor.In(new, mutable=True) for new in generators.values()]
        function = pytensor.function([count, *inputs], joined, mode="FAST_COMPILE")
        return lambda size, rng: function(size, *rng.spawn(len(inputs)))

    def draw_prior(self, size: int, rng: np.random.Generator) -> Array:
        with _DRAWING:
            return np.ascontiguousarray(self._prior_draws(size, rng))

    def from_values(self, values: Mapping[str, Any]) -> Array:
        """Particles from a column of untransformed values for each free variable."""
        model, columns = self.model, []
        if set(values) != (names := {rv.name for rv in model.free_RVs}):
            raise ValueError(f"nodes must give each of {sorted(names)}, not {sorted(values)}")
        given = {rv: pt.as_tensor(np.asarray(values[rv.name], rv.dtype)) for rv in model.free_RVs}
        for rv in model.free_RVs:
            transform = model.rvs_to_transforms[rv]
            value = rv if transform is None else transform.forward(rv, *rv.owner.inputs)
            column: Any = vectorize_graph(value, given)
            columns.append(column.eval(mode="FAST_COMPILE").reshape(len(values[rv.name]), -1))
        return np.hstack(columns).astype(float)
