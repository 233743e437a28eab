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
from pytensor.graph.replace import clone_replace, graph_replace, vectorize_graph
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.sharedvar import TensorSharedVariable

from ..arrays import Array
from ..compiled.graphs import CompiledGraph
from ..compiled.simd import Columns
from ..compiled.tensor import pt

_DRAWING = threading.Lock()  # a PyTensor function in Python mode keeps its own storage


def _batched(graphs: Any, batches: dict[Any, Any]) -> list[Any]:
    """Each graph with a new first axis, even if it does not depend on what is batched."""
    size = next(iter(batches.values())).shape[0]
    results: Any = vectorize_graph(graphs, batches)
    return [
        new if new.ndim > old.ndim else pt.broadcast_to(new, (size, *new.shape))
        for old, new in zip(graphs, results, strict=True)
    ]


class ParticleGraphs:
    """A particle is a row: the model's transformed values, laid end to end."""

    def __init__(self, model: pm.Model, like: ParticleGraphs | None = None) -> None:
        """It draws with the function of a model that is `like` it but for its data."""
        if not model.free_RVs or not model.observed_RVs:
            raise ValueError("the model needs at least one parameter and one observed variable")
        self.model, self._like = model, like or self
        point = model.initial_point(0) if any(value.ndim for value in model.value_vars) else {}
        self.shapes = {x.name: np.shape(point.get(x.name, 0)) for x in model.value_vars}
        whole = [value.dtype.startswith(("int", "bool")) for value in model.value_vars]
        self.discrete = np.repeat(whole, [int(np.prod(shape)) for shape in self.shapes.values()])

    def compiled(
        self, outputs: Sequence[Any], data: Any = (), by_row: int = 1, repeated: Any = ()
    ) -> CompiledGraph:
        """`outputs` for each particle, as a function of the particles and of `data`'s columns.

        With `data`, the first `by_row` outputs have a row for each datum. They are computed one
        datum at a time, so the inner loop is the long one, and a bad datum spoils no other.
        The `repeated` data have a first axis too, along which what the others set is not redone.
        """
        theta = pt.matrix("particles")
        values = {}
        start = 0
        columns: Any = Columns()(theta)
        for value, shape in zip(self.model.value_vars, self.shapes.values(), strict=True):
            end = start + int(np.prod(shape))
            part = columns[start:end].T.reshape((-1, *shape)) if shape else columns[start]
            values[value] = part.astype(value.dtype)
            start = end
        singles: Any = {}
        swaps = {}
        for x in data:
            row = [pt.scalar() for _ in range(x.get_value().shape[1] if x.ndim == 2 else 1)]
            singles |= {scalar: pt.matrix() if x in repeated else pt.vector() for scalar in row}
            swaps[x] = (pt.stack(row) if x.ndim == 2 else row[0])[None].astype(x.dtype)
        graphs: Any = clone_replace(list(outputs), swaps, rebuild_strict=False)
        by_row = by_row if data else 0
        graphs[:by_row] = [pt.specify_shape(x, (1,))[0] for x in graphs[:by_row]]
        # Checks become switches first, or one invalid particle would invalidate them all.
        # Canonicalising folds away the shapes, which are now known.
        rewriter = dfs_rewriter(local_check_parameter_to_ninf_switch)
        graphs = _batched(rewrite_graph(graphs, ("canonicalize",), rewriter, clone=True), values)
        if data:
            graphs[:by_row] = _batched(graphs[:by_row], singles)
        return CompiledGraph([theta, *singles.values()], graphs, vectorise=True)

    def density(self, data: Any = (), joint: Any = (), repeated: Any = ()) -> CompiledGraph:
        """Gives each observation's log-likelihood, the log prior and the potentials.

        The `joint` variables of a row are one observation. After `data`, it then takes a flag for
        each, which is 0 to leave it out.
        """
        model = self.model
        terms: Any = model.logp(model.basic_RVs + model.potentials, sum=False)
        free = len(model.free_RVs)
        seen = len(model.free_RVs) + len(model.observed_RVs)
        prior = sum((term.sum() for term in terms[:free]), pt.zeros(()))
        potential = sum((term.sum() for term in terms[seen:]), pt.zeros(()))
        pointwise = [term if term.ndim == 1 else term.ravel() for term in terms[free:seen]]
        if not joint:
            return self.compiled([pt.concatenate(pointwise), prior, potential], data, 1, repeated)
        flags = {rv: pt.vector() for rv in joint}
        pairs = zip(model.observed_RVs, pointwise, strict=True)
        total = sum(pt.switch(flags[rv] > 0, term, 0) for rv, term in pairs)
        return self.compiled([total, prior, potential], [*data, *flags.values()])

    @cached_property
    def _prior_draws(self) -> Callable[..., Any]:
        """Whole columns of draws from NumPy's generators, so nothing needs compiling."""
        count = pt.lscalar()
        drawn = {}
        for rv in self.model.free_RVs:
            batch: Any = vectorize_graph(rv, drawn) if drawn else rv
            same = batch.ndim == rv.ndim
            drawn[rv] = change_dist_size(rv, (count,), expand=True) if same else batch
        columns = [pt.reshape(x, (count, -1)) for x in self._transformed(drawn)]
        joined = pt.concatenate(columns, axis=1).astype("float64")
        generators = {old: old.type() for old in find_rng_nodes([joined])}
        data = {x: x.type() for x in graph_inputs([joined]) if isinstance(x, TensorSharedVariable)}
        data = {x: y for x, y in data.items() if x.name in self.model.named_vars}
        swaps: Any = generators | data
        joined = graph_replace(joined, swaps)
        inputs: Any = [pytensor.In(new, mutable=True) for new in generators.values()]
        function = pytensor.function([count, *inputs, *data.values()], joined, mode="FAST_COMPILE")

        def draw(model: Any, size: int, rng: np.random.Generator) -> Any:
            return function(
                size, *rng.spawn(len(inputs)), *(model[x.name].get_value() for x in data)
            )

        return draw

    def draw_prior(self, size: int, rng: np.random.Generator) -> Array:
        with _DRAWING:
            return np.ascontiguousarray(self._like._prior_draws(self.model, size, rng))

    def from_values(self, values: Mapping[str, Any]) -> Array:
        """Particles from a column of untransformed values for each free variable."""
        free = self.model.free_RVs
        if set(values) != (names := {rv.name for rv in free}):
            raise ValueError(f"nodes must give each of {sorted(names)}, not {sorted(values)}")
        given = {rv: pt.as_tensor(np.asarray(values[rv.name], rv.dtype)) for rv in free}
        columns = [x.eval(mode="FAST_COMPILE") for x in self._transformed(given)]
        return np.hstack([x.reshape(len(x), -1) for x in columns]).astype(float)

    def _transformed(self, columns: dict[Any, Any]) -> Any:
        """A column of values for each free variable, on its unconstrained scale."""
        transforms = [(rv, self.model.rvs_to_transforms[rv]) for rv in columns]
        values = [rv if x is None else x.forward(rv, *rv.owner.inputs) for rv, x in transforms]
        return vectorize_graph(values, columns)
