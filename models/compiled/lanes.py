"""Linear algebra on short rows, eight numbers at a time. Rows are padded with zeros to a multiple.

LLVM vectorises only long loops, and a subject's matrix is about 24 wide.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..arrays import Array
from .jit import kernel_part

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


def padded(size: Any) -> Any:
    return -(-size // LANES) * LANES


def _addresses(context: Any, builder: Any, signature: Any, given: Any, which: Any, at: Any) -> Any:
    """Where the lanes from `at` lie in some of an intrinsic's arguments."""
    arrays = (context.make_array(signature.args[k])(context, builder, given[k]) for k in which)
    return [builder.bitcast(builder.gep(x.data, [at]), _VECTOR.as_pointer()) for x in arrays]


@intrinsic
def _add_lanes(_: Any, y: Any, a: Any, x: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        places = _addresses(context, builder, signature, arguments, (0, 2), arguments[3])
        old, row = (builder.load(place, align=8) for place in places)
        factor = ir.Constant(_VECTOR, ir.Undefined)
        for lane in range(LANES):
            factor = builder.insert_element(factor, arguments[1], ir.IntType(32)(lane))
        product = builder.fmul(factor, row, flags=["contract"])
        builder.store(builder.fadd(old, product, flags=["contract"]), places[0], align=8)

    return types.void(y, types.float64, x, types.intp), generate


@intrinsic
def _dot_lanes(_: Any, x: Any, y: Any, start: Any, stop: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total = cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, [0.0] * LANES))
        stride = arguments[2].type(LANES)
        with cgutils.for_range_slice(builder, arguments[2], arguments[3], stride) as (at, _):
            places = _addresses(context, builder, signature, arguments, (0, 1), at)
            product = builder.fmul(*(builder.load(x, align=8) for x in places), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        name = f"llvm.vector.reduce.fadd.v{LANES}f64"
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _VECTOR])
        add_up = cgutils.get_or_insert_function(builder.module, kind, name)
        terms = [ir.DoubleType()(-0.0), builder.load(total)]
        return builder.call(add_up, terms, fastmath=["reassoc"])

    return types.float64(x, y, types.intp, types.intp), generate


def _inlined(function: Any) -> Any:
    return kernel_part(function, forceinline=True)


@_inlined
def add_scaled(y: Array, a: float, x: Array, start: int, stop: int) -> None:
    """y += a x, over the lanes that hold `start` to `stop`."""
    for at in range(start & -LANES, stop, LANES):
        _add_lanes(y, a, x, at)  # pyright: ignore[reportCallIssue]


@_inlined
def dot(x: Array, y: Array, start: int, stop: int) -> float:
    return _dot_lanes(x, y, start & -LANES, stop)  # pyright: ignore[reportCallIssue]


@kernel_part
def eliminate(matrix: Array, pivots: Array, size: int) -> None:
    """The first rows of the Cholesky factor Uᵀ U, one for each of `pivots`, in place.

    `pivots` gets 1 / U's diagonal, and the rows keep what lies right of it. The upper triangle of
    the other rows becomes the Schur complement. Zeros are skipped.
    """
    for a in range(len(pivots)):
        row = matrix[a]
        pivots[a] = 1 / math.sqrt(row[a])
        for b in range(a & -LANES, a + 1):
            row[b] = 0.0
        for b in range(np.uint64(a + 1), np.uint64(size)):
            if row[b] != 0:
                add_scaled(matrix[b], -row[b] * pivots[a] * pivots[a], row, np.int64(b), size)
        for b in range(np.uint64(a + 1), np.uint64(size)):
            row[b] *= pivots[a]


@_inlined
def forward(rows: Array, pivots: Array, b: Array, size: int) -> None:
    """Solve Uᵀ z = b for the leading entries, and take them out of the others."""
    for a in range(len(pivots)):
        z = b[a] * pivots[a]
        add_scaled(b, -z, rows[a], a, size)
        b[a] = z


@_inlined
def backward(rows: Array, pivots: Array, z: Array, size: int) -> None:
    """Solve U x = z for the leading entries, given the others."""
    for a in range(len(pivots) - 1, -1, -1):
        z[a] = (z[a] - dot(rows[a], z, a, size)) * pivots[a]
