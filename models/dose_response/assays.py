"""The built-in assay models, as PyMC. Each has the predictor η = intercept ± slope z(dose).

z runs from -1 to 1 across the dose range, so no parameter has the dose's units.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pymc as pm
from pymc.logprob.transforms import Transform

from ..compiled.tensor import pt
from ..priors import Prior, declare
from .targets import Aim

type Direction = Literal["rising", "falling"]


def logit(p: Any) -> Any:
    return pt.log(p) - pt.log1p(-p)


# Each link: the probability at η, its inverse, and the size of η beside the logit's.
LINKS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any], float]] = {
    "logit": (pt.sigmoid, logit, 1.0),
    "probit": (lambda x: pt.erfc(-x / 2**0.5) / 2, lambda p: -(2**0.5) * pt.erfcinv(2 * p), 0.6),
    "cloglog": (lambda x: -pt.expm1(-pt.exp(x)), lambda p: pt.log(-pt.log1p(-p)), 0.7),
}


def _ed50_prior() -> tuple[Any, Any]:
    """It spans the doses on a log scale, as a dilution series does. One from 0 spans 1,000-fold."""
    model = pm.modelcontext(None)
    span = -pt.log(pt.switch(model["lowest"] > 0, model["lowest"] / model["highest"], 1e-3))
    return -pt.maximum(0.4 * span, np.log(4)), pt.maximum(0.35 * span, 1.2)


# Each predictor: g(r, θ) of r = dose / highest dose, its inverse, and the prior of its θ.
PREDICTORS: dict[str, tuple[Callable[..., Any], Callable[..., Any], dict[str, Prior]]] = {
    "linear": (lambda r: r, lambda g: g, {}),
    "log": (pt.log, pt.exp, {}),
    "power": (
        lambda r, power: r**power,
        lambda g, power: pt.maximum(g, 0) ** (1 / power),
        {"power": partial(pm.LogNormal, mu=0.0, sigma=0.7)},
    ),
    "emax": (
        lambda r, ed50: r / (r + ed50),
        lambda g, ed50: ed50 * pt.maximum(g, 0) / pt.maximum(1 - g, 1e-12),
        {"relative_ed50": lambda name: pm.LogNormal(name, *_ed50_prior())},
    ),
}


def choice(name: str, value: Any, options: Any) -> None:
    if value not in options:
        raise ValueError(f"{name} must be one of {list(options)}, not {value!r}")


def checked_range(name: str, ends: tuple[float, float]) -> tuple[float, float]:
    low, high = ends
    if not -np.inf < low < high < np.inf:
        raise ValueError(f"{name} must be (lowest, highest), not {ends}")
    return low, high


@dataclass(frozen=True)
class Curve:
    """The part that all assays share: η at each dose, and the dose at a given η."""

    dose_range: tuple[float, float]
    predictor: str
    direction: Direction
    priors: Mapping[str, Prior]
    background: bool = False

    def __post_init__(self) -> None:
        choice("direction", self.direction, ("rising", "falling"))
        low, _ = checked_range("dose_range", self.dose_range)
        if low < 0 and self.predictor != "linear":
            raise ValueError(f"the {self.predictor} predictor takes no negative dose")

    @property
    def sign(self) -> int:
        return 1 if self.direction == "rising" else -1

    @property
    def has_control(self) -> bool:
        """Whether η is infinite within the range: at a dose of 0, on the log scale."""
        return self.predictor == "log" and self.dose_range[0] == 0

    @property
    def has_background(self) -> bool:
        return self.background or self.has_control

    def build(self, size: float, spread: float, extras: Mapping[str, Prior]) -> tuple[Any, ...]:
        """Declare the parameters. Returns them, η, η at the control and at the plateau, and the
        function that declares the target. Only Emax has a plateau.

        `size` is the prior median of the slope, and `spread` the SD of its logarithm. The
        intercept's prior widens with the slope, so that a steep curve can rise anywhere in range.
        """
        forward, inverse, own = PREDICTORS[self.predictor]
        low, high = self.dose_range
        unit = high - low if self.predictor == "linear" else high
        low = high / 100 if self.has_control else low
        dose, size = pm.Data("dose", np.zeros(0)), pm.Data("typical_slope", size)
        low, high = pm.Data("lowest", float(low)), pm.Data("highest", float(high))
        unit = pm.Data("dose_unit", float(unit))
        defaults: dict[str, Prior] = {
            "slope": partial(pm.LogNormal, mu=pt.log(size), sigma=spread),
            "intercept": lambda name: pm.Normal(name, 0, _intercept_sd(size), transform=_InSDs()),
        }
        value = declare({**defaults, **own, **extras}, self.priors)
        shape = [value[name] for name in own]
        start, end = forward(low / unit, *shape), forward(high / unit, *shape)
        gain = 2 * self.sign * value["slope"] / (end - start)
        base = value["intercept"] - gain * (start + end) / 2

        def declare_target(eta: Any) -> None:
            # A response that the curve never reaches puts the target far outside the range.
            found = unit * inverse((eta - base) / gain, *shape)
            pm.Deterministic("target", pt.clip(found, low - 1000 * unit, high + 1000 * unit))

        return (
            value,
            base + gain * forward(dose / unit, *shape),
            (base, base + gain),
            declare_target,
        )


class _InSDs(Transform):
    """Particles hold a normal variable over its prior SD, which straightens a funnel."""

    name, ndim_supp = "scaled", 0

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value / inputs[-1]

    def backward(self, value: Any, *inputs: Any) -> Any:
        return value * inputs[-1]

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(inputs[-1]) + pt.zeros_like(value)


def _intercept_sd(size: Any) -> Any:
    return pt.sqrt((0.7 * size) ** 2 + (0.6 * pm.modelcontext(None)["slope"]) ** 2)


def observed(dtype: type) -> dict[str, Any]:
    shape = pm.modelcontext(None)["dose"].shape
    return {"observed": pm.Data("observed_response", np.zeros(0, dtype)), "shape": shape}


def binary(curve: Curve, link: str, aim: Aim | None) -> pm.Model:
    """p = F(η). With a background c, p = c + (1 - c) F(η) if rising and (1 - c) F(η) if falling."""
    choice("link", link, LINKS)
    probability, inverse, size = LINKS[link]
    extras = {"background": partial(pm.Beta, alpha=1.0, beta=9.0)} if curve.has_background else {}
    with pm.Model(model=None) as model:
        value, eta, _, declare_target = curve.build(4.0 * size, 1.4, extras)
        lost = value.get("background", 0.0)
        floor = lost if curve.sign > 0 else 0.0
        pm.Bernoulli("response", floor + (1 - lost) * probability(eta), **observed(int))
        if aim is not None:
            ends = (floor, floor + 1 - lost)[:: curve.sign]
            share = (aim.declared(*ends) - floor) / (1 - lost)
            declare_target(inverse(pt.clip(share, 0, 1)))
    return model


def count(curve: Curve, family: str, aim: Aim | None) -> pm.Model:
    """μ = m exp(η), where m is the target count, or else 10.

    With a background c, μ / m = c + exp(η) if rising, and 1 / (c + exp(-η)) if falling.
    """
    extras: dict[str, Prior] = {}
    if background := curve.has_background:
        extras["background"] = partial(pm.LogNormal, mu=np.log(0.3), sigma=1.5)
    if family == "negative_binomial":
        extras["dispersion"] = partial(pm.LogNormal, mu=np.log(5.0), sigma=1.5)
    with pm.Model(model=None) as model:
        value, eta, _, declare_target = curve.build(2.0, 1.0, extras)
        lost = value.get("background", 0.0)
        relative = (lost + pt.exp(curve.sign * eta)) ** curve.sign if background else pt.exp(eta)
        typical = pm.Data("typical_count", float((aim and aim.level) or 10))
        mean = typical * relative
        if family == "poisson":
            pm.Poisson("response", mean, **observed(int))
        else:
            pm.NegativeBinomial("response", mu=mean, alpha=value["dispersion"], **observed(int))
        if aim is not None:
            wanted = aim.declared(typical * lost**curve.sign if background else 0.0, 0.0) / typical
            declare_target(curve.sign * pt.log(pt.maximum(wanted**curve.sign - lost, 0)))
    return model


def continuous(curve: Curve, response_range: tuple[float, float], aim: Aim | None) -> pm.Model:
    """y ~ N(η, sd²), in units that put `response_range` at -1 and 1."""
    if curve.has_control:
        raise ValueError("a dose of 0 has no logarithm: use predictor='log-logistic' or 'emax'")
    low, high = checked_range("response_range", response_range)
    extras: dict[str, Prior] = {"sd": partial(pm.LogNormal, mu=np.log(0.25), sigma=1.2)}
    with pm.Model(model=None) as model:
        value, eta, ends, declare_target = curve.build(1.0, 1.2, extras)
        centre = pm.Data("response_centre", (low + high) / 2)
        unit = pm.Data("response_unit", (high - low) / 2)
        pm.Normal("response", centre + unit * eta, unit * value["sd"], **observed(float))
        if aim is not None:
            declare_target((aim.declared(*(centre + unit * x for x in ends)) - centre) / unit)
    return model
