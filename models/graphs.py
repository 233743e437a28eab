"""Compile a graph once for all the data sets that share its structure."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.graph.traversal import graph_inputs


@lru_cache(maxsize=64)
def _compile(graph: FrozenFunctionGraph) -> Any:
    inputs = [variable.type() for variable in graph.inputs]
    with pm.Model(model=None):  # so that no caller's check_bounds setting is cached
        function = pm.compile(inputs, graph.bind(inputs), mode="NUMBA", on_unused_input="ignore")
    # The numba function inside costs a few microseconds less a call, and is safe in threads.
    # It is compiled now, or each forked worker would do that for itself.
    dispatcher = function.vm.jit_fn
    dispatcher.compile((numba.typeof(tuple(np.ones((1,) * x.ndim, x.dtype) for x in inputs)),))
    return dispatcher


class CompiledGraph:
    """`outputs` as a function of `inputs`. Shared variables are passed in, never compiled in."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        # Numba returns a number several times faster than an array of no dimensions.
        outputs = [x if x.ndim else pt.scalar_from_tensor(x) for x in outputs]
        roots = graph_inputs(outputs, blockers=inputs)
        self._shared = [x for x in roots if isinstance(x, SharedVariable) and x not in inputs]
        self._graph = FrozenFunctionGraph.from_io([*self._shared, *inputs], outputs)
        _compile(self._graph)

    def bind(self) -> Callable[..., tuple[Any, ...]]:
        """The function, at the shared variables' present values. It takes arrays."""
        return partial(_compile(self._graph), *(x.get_value(borrow=True) for x in self._shared))


_BUILT: WeakKeyDictionary[pm.Model, dict[Any, CompiledGraph]] = WeakKeyDictionary()


def model_graph(model: pm.Model, name: str, outputs: Callable[[], Sequence[Any]]) -> CompiledGraph:
    """`outputs()` as a function of the model's values. It is built again if the model grows."""
    key = name, len(model.named_vars)
    built = _BUILT.setdefault(model, {})
    if key not in built:
        built[key] = CompiledGraph(model.value_vars, outputs())
    return built[key]
