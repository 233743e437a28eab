"""The population kernels as PyTensor Ops."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad_not_implemented, grad_undefined

from ..arrays import Array
from ..compiled.jit import KernelOp, kernel
from .solver.kalman import Terms, check_sizes, transition, transition_slopes
from .solver.marginal import log_likelihood
from .solver.subjects import draw_own_curves, gradient

_INDEX, _VECTOR, _MATRIX = ("int64", 1), ("float64", 1), ("float64", 2)
_DIFFERENTIABLE = (_MATRIX, _VECTOR, _MATRIX, _VECTOR, _VECTOR, _VECTOR, _MATRIX)
_TERMS = (_INDEX, _INDEX, _INDEX, _VECTOR, *_DIFFERENTIABLE)


@kernel
def transitions(poles: Array, steps: Array) -> Array:
    """The six entries of `transition`, as rows, for each of `steps`."""
    result = np.empty((6, len(steps)))
    for i in range(len(steps)):
        for entry, value in enumerate(transition(poles[0], poles[1], steps[i])):
            result[entry, i] = value
    return result


@kernel
def _transitions_slopes(poles: Array, steps: Array) -> Array:
    result = np.empty((len(steps), 2, 6))
    for i in range(len(steps)):
        transition_slopes(poles[0], poles[1], steps[i], result[i])
    return result


@kernel
def _own_curves(normals: Array, *parts: Array) -> Array:
    terms = Terms(*parts)
    check_sizes(len(terms.order), terms)
    curves, _ = draw_own_curves(terms, normals)
    return curves


class TransitionSlopes(KernelOp):
    """(poles, steps) → the derivatives of `Transitions` in the poles, as (step, pole, entry)."""

    compute = staticmethod(_transitions_slopes)
    takes, gives = (_VECTOR, _VECTOR), (("float64", 3),)
    shapes = staticmethod(lambda poles, steps: [(*steps, 2, 6)])


class Transitions(KernelOp):
    """(poles, steps) → rows T11, T12, T22, Q11, Q12, Q22 of the two-state process."""

    compute = staticmethod(transitions)
    takes, gives = (_VECTOR, _VECTOR), (_MATRIX,)
    shapes = staticmethod(lambda poles, steps: [(6, *steps)])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        (poles, steps), (weights,) = inputs, cotangents
        t11, t12, t22 = (outputs[0][entry] for entry in range(3))
        # dT/dh = A T, and dQ/dh = T B Bᵀ Tᵀ.
        a1, a2 = poles[0], poles[1]
        by_step = pt.stack([a1 * t11, a1 * t12 + t22, a2 * t22, t12 * t12, t12 * t22, t22 * t22])
        by_pole = TransitionSlopes()(poles, steps) * weights.T[:, None, :]
        return [by_pole.sum(axis=(0, 2)), (by_step * weights).sum(axis=0)]


class PopulationGradient(KernelOp):
    """(y, *terms) → the derivatives of `PopulationLogLikelihood` in y and from `basis` on."""

    compute = staticmethod(gradient)
    takes, gives = (_VECTOR, *_TERMS), (_VECTOR, *_DIFFERENTIABLE)
    shapes = staticmethod(lambda y, *terms: [y, *terms[-len(_DIFFERENTIABLE) :]])


class PopulationLogLikelihood(KernelOp):
    """(y, *terms) → log N(y; 0, Var y), with the covariance that `Terms` describes."""

    compute = staticmethod(log_likelihood)
    takes, gives = (_VECTOR, *_TERMS), (("float64", 0),)
    shapes = staticmethod(lambda *inputs: [()])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        slopes: Any = PopulationGradient()(*inputs)
        by_y, *by_terms = (cotangents[0] * slope for slope in slopes)
        time = 1 + Terms._fields.index("time")  # the terms before it are indices
        by_index = [grad_undefined(self, i, inputs[i]) for i in range(1, time)]
        return [by_y, *by_index, grad_not_implemented(self, time, inputs[time]), *by_terms]


class OwnCurves(KernelOp):
    """(normals, *terms) → a draw of Z b + s x, from a standard normal a row and q a subject."""

    compute = staticmethod(_own_curves)
    takes, gives = (_VECTOR, *_TERMS), (_VECTOR,)
    shapes = staticmethod(lambda normals, order, *others: [order])
