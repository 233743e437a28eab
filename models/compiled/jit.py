"""Numba kernels, and the PyTensor Op that wraps one, with caches that follow the source."""

import logging
import sys
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from numbers import Real
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, ClassVar, cast

import numba
import numpy as np
import pytensor.tensor as pt
from numba.core import event
from numba.core.dispatcher import Dispatcher
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key

from .linking import OncePerCaller

# Reassociation lets sums vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"arcp", "contract", "reassoc", "nsz"}
_KERNELS: set[Any] = set()


def _fingerprints(value: Any) -> list[Any]:
    """What numba would compile in from a global. A kernel's name ends with its own digest."""
    values = vars(value).values() if isinstance(value, ModuleType) else [value]
    used = [getattr(x, "__qualname__", x) for x in values if isinstance(x, Dispatcher | Real)]
    ours = isinstance(value, FunctionType) and value.__module__.startswith("posology.")
    fields = isinstance(value, type) and getattr(value, "_fields", None)
    return [*used, fields, _source(value.__module__) if ours else None]


@cache
def _source(module: str) -> bytes:
    return Path(vars(sys.modules[module])["__file__"]).read_bytes()


@cache
def _source_digest(module: str) -> str:
    """A hash of a module's source, and of the kernels and numbers that it imports from anywhere."""
    names = vars(sys.modules[module])
    sources = [_source(x) for x in (__name__, OncePerCaller.__module__, module)]
    imported = [_fingerprints(x) for name, x in names.items() if not name.startswith("__")]
    return sha256(repr([sources, imported]).encode()).hexdigest()[:12]


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a function with numba and cache it on disk: use as `@kernel`.

    Numba checks only the function's own file, though it inlines callees from others. It names
    the cache entry after the function, so a digest in that name retires stale entries.
    """
    function.__qualname__ += "_" + _source_digest(function.__module__)
    usual = {"fastmath": _FAST_MATH, "no_cfunc_wrapper": True, "pipeline_class": OncePerCaller}
    dispatcher: Any = numba.njit(error_model="numpy", **usual | options)(function)
    with suppress(RuntimeError):  # there is no folder to write to
        dispatcher.enable_caching()
    _KERNELS.add(dispatcher)
    return cast(Function, dispatcher)


def kernel_part[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """A `kernel` that only kernels may call, and that neither makes nor returns an array.

    It needs no Python wrapper and counts no references, so it compiles and runs much faster.
    """
    return kernel(function, **{"no_cpython_wrapper": True, "_nrt": False} | options)


def kernel_in_order[Function: Callable[..., Any]](function: Function) -> Function:
    """A scalar `kernel_part` that is inlined, and whose arithmetic is never reordered."""
    return kernel_part(function, fastmath={"contract"}, forceinline=True)


@cache
def _announce() -> None:
    message = "posology is compiling, for up to a minute. Later runs will reuse the result."
    logging.getLogger("posology").warning(message)


@dataclass(eq=False)
class Announcer(event.Listener):
    """Says, once a process, that numba has begun to compile. Loading a cache is not compiling."""

    only: Container[Any] | None = None

    def on_start(self, event: Any) -> None:
        if self.only is None or event.data["dispatcher"] in self.only:
            _announce()

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", Announcer(_KERNELS))


class KernelOp(Op):
    """An Op computed by one kernel. Inputs and outputs are declared as (dtype, dimensions)."""

    __props__ = ()
    compute: ClassVar[Any]
    shapes: ClassVar[Any]  # of the outputs, as a function of the inputs' shapes
    takes: ClassVar[Sequence[tuple[str, int]]]
    gives: ClassVar[Sequence[tuple[str, int]]]

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor_variable(value) for value in inputs]
        found, wanted = [x.ndim for x in tensors], [ndim for _, ndim in self.takes]
        if found != wanted:
            raise TypeError(f"{self} takes inputs with {wanted} dimensions, not {found}")
        tensors = [x.astype(dtype) for x, (dtype, _) in zip(tensors, self.takes, strict=True)]
        outputs = [pt.tensor(dtype=dtype, shape=(None,) * ndim) for dtype, ndim in self.gives]
        return Apply(self, tensors, outputs)

    def infer_shape(self, node: Apply, input_shapes: Sequence[Any]) -> list[Any]:
        return self.shapes(*input_shapes)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        results = self.compute(*(np.require(x, requirements=["C", "W"]) for x in inputs))
        results = results if len(self.gives) > 1 else [results]
        for cell, result in zip(output_storage, results, strict=True):
            cell[0] = result


@register_funcify_default_op_cache_key(KernelOp)
def _numba_implementation(op: KernelOp, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    # PyTensor's cache key ignores the code. The kernel's name ends with its source digest.
    return op.compute, int(op.compute.__qualname__.rpartition("_")[2], 16)
