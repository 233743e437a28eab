"""Numba kernels, and the PyTensor Op that wraps one, with caches that follow the source."""

from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar, cast

import numba
import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key

type Array = NDArray[Any]

# Reassociation lets sums vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"arcp", "contract", "reassoc", "nsz"}


@cache
def _source_digest(folder: Path) -> str:
    """A hash of every kernel that one in `folder` can call: its neighbours and the models'."""
    paths = sorted({*Path(__file__).parent.rglob("*.py"), *folder.glob("*.py")})
    sources = [path.read_bytes() for path in paths]
    return sha256(b"".join(text for text in sources if b"@kernel" in text)).hexdigest()[:12]


def kernel[Function: Callable[..., Any]](function: Function, flags: Any = _FAST_MATH) -> Function:
    """Compile a function with numba and cache it on disk: use as `@kernel`.

    Numba checks only the function's own file, though it inlines callees from others. It names
    the cache entry after the function, so a digest in that name retires stale entries.
    """
    function.__qualname__ += "_" + _source_digest(Path(function.__code__.co_filename).parent)
    options = {"cache": True, "error_model": "numpy", "fastmath": flags}
    return cast(Function, numba.njit(forceinline=flags is not _FAST_MATH, **options)(function))


def kernel_in_order[Function: Callable[..., Any]](function: Function) -> Function:
    """A scalar `kernel` that is inlined, and whose arithmetic is never reordered."""
    return kernel(function, {"contract"})


class KernelOp(Op):
    """An Op computed by one kernel. Inputs and outputs are declared as (dtype, dimensions)."""

    __props__ = ()
    compute: ClassVar[Any]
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

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        results = self.compute(*(np.require(x, requirements=["C", "W"]) for x in inputs))
        results = results if len(self.gives) > 1 else [results]
        for cell, result in zip(output_storage, results, strict=True):
            cell[0] = result


@register_funcify_default_op_cache_key(KernelOp)
def _numba_implementation(op: KernelOp, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    # PyTensor's cache key ignores the code. The kernel's name ends with its source digest.
    return op.compute, int(op.compute.__qualname__.rpartition("_")[2], 16)
