"""Compile a graph once for all the data sets that share its structure."""

import inspect
from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache, partial
from typing import Any, Self
from weakref import WeakKeyDictionary

import cloudpickle
import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba.core import event
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.graph.traversal import graph_inputs

from .jit import Announcer
from .simd import vectorising_mode


@lru_cache(maxsize=64)
def _compile(graph: FrozenFunctionGraph, vectorise: bool) -> Any:
    inputs = [variable.type() for variable in graph.inputs]
    mode = vectorising_mode() if vectorise else "NUMBA"
    # With fast maths, fresh and cached code can differ in the last bit, and so could two workers.
    # The empty model keeps any caller's check_bounds setting out of the cache.
    with pytensor.config.change_flags(numba__fastmath=False), pm.Model(model=None):
        function = pm.compile(inputs, graph.bind(inputs), mode=mode, on_unused_input="ignore")
    # The numba function inside costs a few microseconds less a call, and is safe in threads.
    # It is compiled now, or each forked worker would do that for itself.
    dispatcher = function.vm.jit_fn
    types: Any = numba.typeof(tuple(np.ones((1,) * x.ndim, x.dtype) for x in inputs))
    packed = inspect.getfullargspec(dispatcher.py_func).varargs  # as it is when cached on disk
    with event.install_listener("numba:compile", Announcer()):
        dispatcher.compile((types,) if packed else tuple(types))
    return dispatcher


class _Bound(partial):
    """A compiled function, which is pickled as its graph."""

    key: Any

    def __reduce__(self) -> Any:
        return _rebound, (cloudpickle.dumps(self.key), self.args)


def _rebound(key: Any, values: Sequence[Any]) -> _Bound:
    key = cloudpickle.loads(key) if isinstance(key, bytes) else key
    bound = _Bound(_compile(*key), *values)
    bound.key = key
    return bound


class CompiledGraph:
    """`outputs` as a function of `inputs`. Shared variables are passed in, never compiled in."""

    def __init__(self, inputs: Any, outputs: Sequence[Any], vectorise: bool = False) -> None:
        # Numba returns a number several times faster than an array of no dimensions.
        outputs = [x if x.ndim else pt.scalar_from_tensor(x) for x in outputs]
        roots = graph_inputs(outputs, blockers=inputs)
        self._shared = [x for x in roots if isinstance(x, SharedVariable) and x not in inputs]
        self._key = FrozenFunctionGraph.from_io([*self._shared, *inputs], outputs), vectorise
        _compile(*self._key)

    def on(self, model: pm.Model) -> Self:
        """The same graph, for a model that differs only in the values of its data."""
        twin = copy(self)
        twin._shared = [model[x.name] for x in self._shared]
        return twin

    def bind(self, **data: float) -> Callable[..., tuple[Any, ...]]:
        """The function, at the shared variables' values or at these `data`. It takes arrays."""
        values = [data.get(x.name or "", x.get_value(borrow=True)) for x in self._shared]
        return _rebound(self._key, list(map(np.asarray, values)))


_BUILT: WeakKeyDictionary[pm.Model, dict[Any, CompiledGraph]] = WeakKeyDictionary()


def model_graph(model: pm.Model, name: str, outputs: Callable[[], Sequence[Any]]) -> CompiledGraph:
    """`outputs()` as a function of the model's values. It is built again if the model grows."""
    key = name, len(model.named_vars)
    built = _BUILT.setdefault(model, {})
    if key not in built:
        built[key] = CompiledGraph(model.value_vars, outputs())
    return built[key]
