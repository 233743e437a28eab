"""The population's marginal distribution, for use in any PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import PositiveContinuous
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from .covariance import process_tensors
from .ops import OwnCurves, PopulationLogLikelihood
from .solver.kalman import Terms


class DepthRV(SymbolicRandomVariable):
    name = "depth"
    extended_signature = "[rng],[size],()->[rng],()"
    _print_name = ("Depth", "\\operatorname{Depth}")

    @classmethod
    def rv_op(cls, start: Any, *, size: Any = None, rng: Any = None) -> Any:
        rng = normalize_rng_param(rng)
        size = normalize_size_param(size)
        start = pt.as_tensor(start)
        draw: Any = pt.random.exponential(start, size=size, rng=rng, return_next_rng=True)
        return cls(inputs=[rng, size, start], outputs=list(draw))(rng, size, start)


class Depth(PositiveContinuous):
    """How far censored values lie below their limits: the `depth` of `PopulationNormal`.

    Its density is flat, since the likelihood alone weighs it. Samplers begin at `start`. Its
    forward draws mean nothing, and no prediction uses them.
    """

    rv_type = DepthRV
    rv_op = DepthRV.rv_op

    @classmethod
    def dist(cls, start: Any = 0.1, **kwargs: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return super().dist([pt.as_tensor(start).astype("float64")], **kwargs)

    def support_point(rv: Any, size: Any, start: Any) -> Any:  # pyright: ignore
        return start if rv_size_is_none(size) else pt.full(size, start)

    def logp(value: Any, start: Any) -> Any:  # pyright: ignore
        return pm.HalfFlat.logp(value)


class PopulationNormalRV(SymbolicRandomVariable):
    name = "population_normal"
    extended_signature = (
        "[rng],[size],(n),(m),(m),(n),(n),(n),(n),(n,p),(p),(n,q),(n),(n),(s),(s,s)->[rng],(n)"
    )
    _print_name = ("PopulationNormal", "\\operatorname{PopulationNormal}")

    @classmethod
    def rv_op(cls, *params: Any, size: Any = None, rng: Any = None) -> Any:
        rng = normalize_rng_param(rng)
        size = normalize_size_param(size)
        if not rv_size_is_none(size) and size.type.shape != (0,):
            raise NotImplementedError("PopulationNormal is one study: it takes no batch shape")
        inner = [param.type() for param in params]
        mean, _, _, terms = named_parameters(*inner)
        rows, effects = terms.effects.shape
        normal: Any = pt.random.normal
        after, shared = normal(size=terms.basis_sd.shape, rng=rng, return_next_rng=True)
        after, own = normal(size=(2 + effects, rows), rng=after, return_next_rng=True)
        draw = mean + terms.basis @ (terms.basis_sd * shared) + pt.sqrt(terms.noise) * own[0]
        draw += OwnCurves()(own[1:].ravel(), *terms)
        return cls(inputs=[rng, size, *inner], outputs=[after, draw])(rng, size, *params)


class PopulationNormal(Continuous):
    """The samples of a population, with every curve integrated out, in time linear in the rows.

        y = μ + H c + Z b + s x(t) + v

    `mean` is μ. `basis` is H, and c ~ N(0, diag(`basis_sd`²)) is shared by everyone. `effects` is
    Z, with b ~ N(0, I) for each `subject`. The shift x is a `TwoPole` process of unit variance in
    `time`, with its `poles` and `initial`, drawn anew for each `profile` of a subject; `scale` is
    s. `noise` is the variance of v. Scalars are repeated for every row.

    Rows may come in any order. `order` lists them by subject, profile and time, and saves a sort
    at each evaluation where those are `pm.Data`. For the rows listed in `censored`, observe the
    limit and give a `Depth` variable as `depth`. Draws are never censored.
    """

    rv_type = PopulationNormalRV
    rv_op = PopulationNormalRV.rv_op

    @classmethod
    def dist(  # pyright: ignore[reportIncompatibleMethodOverride]
        cls,
        *,
        subject: Any,
        time: Any,
        basis: Any,
        noise: Any,
        poles: Any,
        basis_sd: Any = 1.0,
        scale: Any = 1.0,
        initial: Any = None,
        mean: Any = 0.0,
        effects: Any = None,
        profile: Any = None,
        order: Any = None,
        censored: Any = None,
        depth: Any = None,
        **kwargs: Any,
    ) -> Any:
        if (censored is None) != (depth is None):
            raise ValueError("give censored and depth together")
        time = _floats(time)
        basis = _floats(basis)
        subject = _labels(subject)
        profile = subject if profile is None else _labels(profile)
        if order is None:
            order = pt.argsort(time, stable=True)
            for key in (profile, subject):
                order = order[pt.argsort(key[order], stable=True)]
        rows = time.shape[0]
        effects = pt.zeros((rows, 0)) if effects is None else _floats(effects)
        shared = basis, _repeated(basis_sd, basis.shape[1])
        own = (
            effects,
            _repeated(scale, rows),
            _repeated(noise, rows),
            *process_tensors(poles, initial),
        )
        terms = Terms(pt.as_tensor(order), subject, profile, time, *shared, *own)
        censored = pt.as_tensor(np.zeros(0, int) if censored is None else censored)
        depth = _floats(np.zeros(0) if depth is None else depth)
        return super().dist([_repeated(mean, rows), censored, depth, *terms], **kwargs)

    def support_point(rv: Any, size: Any, mean: Any, *others: Any) -> Any:  # pyright: ignore
        return mean

    def logp(value: Any, *params: Any) -> Any:  # pyright: ignore
        *location, terms = named_parameters(*params)
        density = PopulationLogLikelihood()(centred(value, *location), *terms)
        return check_parameters(density, terms.noise >= 0, msg="noise >= 0")


def named_parameters(mean: Any, censored: Any, depth: Any, *terms: Any) -> tuple[Any, ...]:
    return mean, censored, depth, Terms(*terms)


def centred(value: Any, mean: Any, censored: Any, depth: Any) -> Any:
    """y - μ, with each censored row at its latent value."""
    residual = value - mean
    return residual if censored.type.shape == (0,) else residual[censored].inc(-depth)


def _floats(value: Any) -> Any:
    return pt.as_tensor(value).astype("float64")


def _repeated(value: Any, length: Any) -> Any:
    value = _floats(value)
    return pt.full((length,), value) if value.ndim == 0 else value


def _labels(value: Any) -> Any:
    if not isinstance(value, pt.TensorVariable):
        _, value = np.unique(np.asarray(value), return_inverse=True)
    return pt.as_tensor(value).astype("int64")
