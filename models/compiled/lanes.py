"""Eight numbers as one, so that a kernel written for one subject works on eight at a time.

LLVM vectorises only long loops, and a subject's are about ten long.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_cast
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from ..arrays import Array

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ARITHMETIC = {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv, operator.itruediv),
}


class _Lanes(types.Type):
    def unify(self, typingctx: Any, other: Any) -> Any:
        return self if isinstance(other, types.Number) else None

    def can_convert_from(self, typingctx: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None


_LANES = _Lanes("lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


@lower_cast(types.Number, _Lanes)
def _broadcast(context: Any, builder: Any, source: Any, _: Any, number: Any) -> Any:
    number = context.cast(builder, number, source, types.float64)
    result = ir.Constant(_VECTOR, ir.Undefined)
    for lane in range(LANES):
        result = builder.insert_element(result, number, ir.IntType(32)(lane))
    return result


def _define(operation: Any, instruction: str) -> None:
    def typed(left: Any, right: Any) -> Any:
        return _LANES(_LANES, _LANES) if _LANES in (left, right) else None

    def lowered(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])

    type_callable(operation)(lambda _: typed)
    lower_builtin(operation, _Lanes, _Lanes)(lowered)


for _instruction, _operations in _ARITHMETIC.items():
    for _operation in _operations:
        _define(_operation, _instruction)


def _viewed(_: Any, numbers: Any) -> Any:
    """A contiguous array, with its last axis in lanes. The view does not own its memory."""
    viewed = types.Array(_LANES, numbers.ndim, "C", aligned=False)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        old = context.make_array(numbers)(context, builder, arguments[0])
        new = context.make_array(viewed)(context, builder)
        shape, strides = (cgutils.unpack_tuple(builder, x) for x in (old.shape, old.strides))
        shape[-1] = builder.udiv(shape[-1], shape[-1].type(LANES))
        strides[-1] = strides[-1].type(8 * LANES)
        data = builder.bitcast(old.data, _VECTOR.as_pointer())
        populate_array(new, data, shape, strides, 8 * LANES, meminfo=None)
        return new._getvalue()

    return (viewed(numbers), generate) if numbers.layout == "C" else None


def _rooted(_: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.sqrt.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return _LANES(_LANES), generate


def _selected(_: Any, flag: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where `flag` is above 0, and `no` in the others."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        above = builder.fcmp_ordered(">", arguments[0], ir.Constant(_VECTOR, [0.0] * LANES))
        return builder.select(above, *arguments[1:])

    return _LANES(_LANES, _LANES, _LANES), generate


lanes: Any = intrinsic(_viewed)
sqrt: Any = intrinsic(_rooted)
where: Any = intrinsic(_selected)


def in_lanes(*shape: int, fill: Any = 0.0) -> Array:
    """An array whose `lanes` have this shape, and do not straddle the processor's cache lines."""
    size = LANES * int(np.prod(shape))
    memory = np.empty(size + LANES)
    start = -memory.ctypes.data // 8 % LANES
    result = memory[start : start + size].reshape(*shape[:-1], LANES * shape[-1])
    result[...] = fill
    return result
