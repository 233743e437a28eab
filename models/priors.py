"""Priors that a user can replace by name."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import pymc as pm
import pytensor.tensor as pt

type Prior = float | pt.TensorVariable | Callable[[str], Any]
"""A fixed number, a distribution from `.dist()`, or a function that makes a variable of a name."""


def declare(defaults: Mapping[str, Prior], chosen: Mapping[str, Prior]) -> dict[str, Any]:
    """Add each parameter to the current PyMC model, with its chosen prior or else its default."""
    if unknown := sorted(set(chosen) - set(defaults)):
        raise ValueError(f"no parameter is called {unknown[0]!r}: choose from {list(defaults)}")
    return {name: _variable(name, prior) for name, prior in {**defaults, **chosen}.items()}


def _variable(name: str, prior: Any) -> Any:
    if isinstance(prior, Real):
        return pm.Data(name, float(prior))
    if isinstance(prior, pt.TensorVariable) and prior.owner is not None:
        # A copy with a generator of its own, since one distribution may serve several parameters.
        node = prior.owner
        generators = node.op.rng_params(node) if hasattr(node.op, "rng_params") else node.inputs[:1]
        inputs = [pt.random.shared_rng(seed=None) if x in generators else x for x in node.inputs]
        copy = node.clone_with_new_inputs(inputs).outputs[prior.index]
        return pm.modelcontext(None).register_rv(copy, name)
    if callable(prior):
        return prior(name)
    raise TypeError(f"the prior of {name} must be a number, a .dist() or a function of the name")
