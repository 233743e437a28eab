"""exp, log and log Γ that numba can vectorise, and a PyTensor mode that uses them.

Calls to the C library run one value at a time, and are most of the cost of a particle's
likelihood. These are branch-free polynomials, accurate to a few units in the last place.
"""

import math
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.compile.mode import Mode, get_mode
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.tensor.elemwise import Elemwise
from scipy.special import bernoulli

from ..arrays import Array
from .jit import KernelOp, kernel, kernel_in_order, kernel_part
from .tensor import pt

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which is then in the low bits
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_SINGLE_EXP_SERIES = tuple(map(np.float32, _EXP_SERIES[-8:]))
_SINGLE_LN2_HIGH, _SINGLE_LN2_LOW = np.float32(355 / 512), np.float32(math.log(2.0) - 355 / 512)
_SINGLE_ROUNDER = np.float32(1.5 * 2.0**23)
_LOG_SERIES = tuple(2 / k for k in range(19, 0, -2))
_LONG_LOG_SERIES = tuple(2 / k for k in range(31, 0, -2))
_STIRLING = tuple(float(bernoulli(16)[k]) / (k * (k - 1)) for k in range(16, 0, -2))
_REPLACED = (scalar.exp, scalar.log, scalar.log1p, scalar.sigmoid, scalar.gammaln, scalar.softplus)
_EXP, _LOG, _LOG1P, _SIGMOID, _GAMMALN, _SOFTPLUS = range(len(_REPLACED))


@kernel_in_order
def _polynomial(coefficients: Any, x: Any) -> Any:
    """Horner's rule on the odd and the even powers side by side. The highest, first, is odd."""
    odd, even = coefficients[0], coefficients[1]
    for k in range(2, len(coefficients), 2):
        odd, even = odd * (x * x) + coefficients[k], even * (x * x) + coefficients[k + 1]
    return odd * x + even


@kernel_in_order
def _power_of_two(rounded: float) -> Any:
    """2ⁿ, from n + `_ROUNDER`."""
    return np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)


@kernel_in_order
def exp(x: float) -> float:
    """2ⁿ exp(r), with |r| at most half of log 2."""
    x = -746.0 if x < -746.0 else 710.0 if x > 710.0 else x
    n = (x * (1 / math.log(2.0)) + _ROUNDER) - _ROUNDER
    series = _polynomial(_EXP_SERIES, (x - n * _LN2_HIGH) - n * _LN2_LOW)
    half = 0.5 * n + _ROUNDER  # in two factors, which reach subnormal numbers and infinity
    return series * _power_of_two(half) * _power_of_two(n - (half - _ROUNDER) + _ROUNDER)


@kernel_in_order
def exp_single(x: Any) -> Any:
    """`exp` in single precision, for x from -80 to 80."""
    rounded = np.float32(x) * np.float32(1 / math.log(2.0)) + _SINGLE_ROUNDER
    n = rounded - _SINGLE_ROUNDER
    r = (np.float32(x) - n * _SINGLE_LN2_HIGH) - n * _SINGLE_LN2_LOW
    power = np.int32((np.float32(rounded).view(np.int32) + 127) << 23).view(np.float32)
    return _polynomial(_SINGLE_EXP_SERIES, r) * power


@kernel_in_order
def log(x: float) -> float:
    """n log 2 + 2 artanh((m - 1) / (m + 1)), where x = 2ⁿ m and m is within √2 of 1."""
    tiny = x < 1e-300
    bits = np.float64(x * 2.0**64 if tiny else x).view(np.int64)
    exponent = (((bits - _ROOT_HALF_BITS) >> 52) + 1024) & 4095  # adding first could overflow
    m = np.int64(bits - ((exponent - 1024) << 52)).view(np.float64)
    n = np.int64(exponent | (0x433 << 52)).view(np.float64) - (2.0**52 + (1088 if tiny else 1024))
    s = (m - 1) / (m + 1)
    value = n * _LN2_HIGH + (s * _polynomial(_LOG_SERIES, s * s) + n * _LN2_LOW)
    return value if (x > 0) & (x < np.inf) else -np.inf if x == 0 else x if x > 0 else np.nan


@kernel_in_order
def log1p(x: float) -> float:
    """log(1 + x), corrected for the rounding of the sum."""
    total = 1 + x
    correction = (x - (total - 1)) / total
    return log(total) + (correction if abs(correction) < 1 else 0.0)


@kernel_in_order
def log_near_one(x: float) -> float:
    """A faster `log1p` for x from -1/2 to 1: 2 artanh(x / (2 + x))."""
    s = x / (2 + x)
    return s * _polynomial(_LONG_LOG_SERIES, s * s)


@kernel_in_order
def _stirling(x: float) -> float:
    """log Γ(x), for x of at least 8."""
    inverse = 1 / x
    series = inverse * _polynomial(_STIRLING, inverse * inverse)
    return (x - 0.5) * (log(x) - 1) + (0.5 * math.log(2 * math.pi) - 0.5 + series)


@kernel_part
def exp_in_place(x: Array) -> None:
    for i in range(len(x)):
        x[i] = exp(x[i])


@kernel_part
def log_in_place(x: Array) -> None:
    for i in range(len(x)):
        x[i] = log(x[i])


@kernel
def _each(function: int, x: Array) -> Array:
    """Apply a function. The loop must be here, or the function would not be inlined in it."""
    result = np.empty(len(x))
    if function == _EXP:
        for i in range(len(x)):
            result[i] = exp(x[i])
    elif function == _LOG:
        for i in range(len(x)):
            result[i] = log(x[i])
    elif function == _LOG1P:
        for i in range(len(x)):
            result[i] = log1p(x[i])
    elif function == _SIGMOID:
        for i in range(len(x)):
            result[i] = 1 / (1 + exp(-x[i]))
    elif function == _GAMMALN:
        for i in range(len(x)):
            result[i] = _stirling(x[i])
        for i in range(len(x)):
            if not 8 <= x[i] < 1e300:
                result[i] = math.lgamma(x[i])
    else:  # softplus(x) - max(x, 0), in two short loops
        for i in range(len(x)):
            result[i] = exp(-abs(x[i]))
        for i in range(len(x)):
            result[i] = log_near_one(result[i])
    return result


@kernel
def _mapped(function: Array, x: Array) -> Array:
    return _each(function.item(), x.ravel()).reshape(x.shape)


class Mapped(KernelOp):
    """(the number of a function, x) → that function of each element."""

    compute = staticmethod(_mapped)
    shapes = staticmethod(lambda function, x: [x])
    gives = (("float64", 1),)

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [pt.constant(inputs[0], dtype="int64"), inputs[1]], [inputs[1].type()])


@kernel
def _columns(x: Array) -> Array:
    columns = np.empty((x.shape[1], len(x)))
    for j in range(x.shape[1]):
        for i in range(len(x)):
            columns[j, i] = x[i, j]
    return columns


class Columns(KernelOp):
    """A matrix's transpose, as a copy: only loops over neighbouring elements are vectorised."""

    compute = staticmethod(_columns)
    takes = gives = (("float64", 2),)
    shapes = staticmethod(lambda x: [x[::-1]])


@node_rewriter([Elemwise])
def _swap(fgraph: Any, node: Any) -> Any:
    x = node.inputs[0]
    if node.op.scalar_op not in _REPLACED or x.dtype != "float64" or all(x.broadcastable):
        return None
    if (number := _REPLACED.index(node.op.scalar_op)) != _SOFTPLUS:
        return [Mapped()(number, x)]
    # A Bernoulli likelihood has softplus(x) and softplus(-x), which then share their work.
    unsigned = x.owner.inputs[0] if x.owner is not None and x.owner.op == pt.neg else x
    return [pt.maximum(x, 0) + Mapped()(number, unsigned)]


@node_rewriter([pt.ge, pt.le])
def _sigmoid_is_a_probability(fgraph: Any, node: Any) -> Any:
    """PyMC's check that 0 ≤ p ≤ 1 would compute a sigmoid that nothing else needs."""
    p, bound = node.inputs
    certain = isinstance(bound, Constant) and np.all(bound.data == (node.op == pt.le))
    if certain and p.owner is not None and p.owner.op == pt.sigmoid:
        return [pt.eq(p.owner.inputs[0], p.owner.inputs[0])]  # false for NaN, as before
    return None


def vectorising_mode() -> Mode:
    """Numba, with the swap made after the rewrites for stability and before loops are fused."""
    rewrites = (dfs_rewriter(_sigmoid_is_a_probability), 48.8), (dfs_rewriter(_swap), 48.9)
    return get_mode("NUMBA").register(*rewrites)
