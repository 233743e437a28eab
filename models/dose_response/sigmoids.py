"""Curves that run from a control to a plateau, as PyMC:

    response = control + (plateau - control) s(z),   z = `hill` (log dose - `log_ec50`)

Every shape but hormesis has s(0) = 1/2 and s'(0) = 1/4, so its parameters are the log-logistic's.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm

from ..compiled.tensor import pt
from ..priors import Prior, declare
from .assays import Direction, checked_range, choice, logit, observed
from .targets import Aim

PROBIT_SCALE = 4 / np.sqrt(2 * np.pi)  # z for each probit
_WEIBULL_RATE, _WEIBULL_MIDDLE = 0.5 / np.log(2), np.log(np.log(2))
_FAR = 60.0  # of z
_NEWTON_STEPS = 3
_CONTROL_BELOW = 1000  # with only 0 and the highest known, the doses are taken to span this


def _weibull(z: Any) -> Any:
    return pt.exp(-pt.exp(_WEIBULL_MIDDLE + _WEIBULL_RATE * z))


def _weibull_inverse(left: Any) -> Any:
    return (pt.log(-pt.log(left)) - _WEIBULL_MIDDLE) / _WEIBULL_RATE


def _hormesis_guess(s: Any, f: Any, a: Any) -> Any:
    """log u where the share is about s. It is right for a small f, and for a large."""
    return pt.logaddexp(pt.log(s / (1 - s)), pt.log(f / (1 - s)) / (1 - a))


def _hormesis(z: Any, f: Any, a: Any) -> Any:
    """1 - (1 + f uᵃ) / (1 + u), after Brain and Cousens. Its EC50 is only near z = 0."""
    log_u = pt.minimum(_hormesis_guess(0.5, f, a) + z / (1 - a * f / (1 + f)), 600)
    return 1 - (1 + f * pt.exp(a * log_u)) / (1 + pt.exp(log_u))


def _hormesis_inverse(s: Any, f: Any, a: Any) -> Any:
    log_u = pt.minimum(_hormesis_guess(s, f, a), 600)
    for _ in range(_NEWTON_STEPS):
        u, v = pt.exp(log_u), f * pt.exp(a * log_u)
        log_u -= pt.log((1 - s) * (1 + u) / (1 + v)) / (u / (1 + u) - a * v / (1 + v))
        log_u = pt.minimum(log_u, 600)
    return (log_u - _hormesis_guess(0.5, f, a)) * (1 - a * f / (1 + f))


# Each shape: s(z), and its inverse. The first Weibull is slow to leave the control.
SHAPES: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "log-logistic": (pt.sigmoid, logit),
    "log-normal": (
        lambda z: pt.erfc(-z / (PROBIT_SCALE * 2**0.5)) / 2,
        lambda s: -PROBIT_SCALE * 2**0.5 * pt.erfcinv(2 * s),
    ),
    "weibull-1": (lambda z: 1 - _weibull(z), lambda s: _weibull_inverse(1 - s)),
    "weibull-2": (lambda z: _weibull(-z), lambda s: -_weibull_inverse(s)),
    "hormesis": (_hormesis, _hormesis_inverse),
}
_OF_AN_END = {"control": ("background", "baseline"), "plateau": ("reach", "height")}


@dataclass(frozen=True)
class Sigmoid:
    """`lowest` is the least dose above 0, if known. With several `curves`, the data "curve" picks
    one, and each has its own parameters, numbered from 0, but for the `shared` ends."""

    dose_range: tuple[float, float]
    shape: str
    direction: Direction
    priors: Mapping[str, Prior]
    lowest: float | None = None
    curves: int = 1
    shared: Sequence[str] = ()
    guessed: bool = False  # whether the responses' range is only a guess

    def __post_init__(self) -> None:
        choice("direction", self.direction, ("rising", "falling"))
        if not 0 <= self.dose_range[0] < self.dose_range[1] < np.inf:
            raise ValueError(f"dose_range must be (lowest, highest), from 0 up: {self.dose_range}")

    @property
    def sign(self) -> int:
        return 1 if self.direction == "rising" else -1

    @property
    def least(self) -> float:
        return self.lowest or self.dose_range[0] or self.dose_range[1] / _CONTROL_BELOW

    def declared_sign(self) -> Any:
        """As data, so that one graph serves both directions."""
        return pm.Data("sign", float(self.sign))

    def parameters(self, hill: float, others: Mapping[str, Prior]) -> dict[str, Any]:
        """Declare them. `hill` is the usual slope, which a narrow range of doses steepens."""
        low, high = np.log([self.least, self.dose_range[1]])
        span, unknown = high - low, not (self.lowest or self.dose_range[0])
        centre = pm.Data("ec50_centre", (low + high) / 2 + 1.5 * unknown)
        spread = pm.Data("ec50_spread", (0.4 + 0.05 * (not unknown)) * span)
        usual = pm.Data("usual_log_hill", np.log(hill) + 0.6 * np.log(max(5 / span, 1)))
        own: dict[str, Prior] = {
            "log_ec50": partial(pm.Normal, mu=centre, sigma=spread),
            "hill": partial(pm.LogNormal, mu=usual, sigma=0.85),
        }
        if self.shape == "hormesis":
            own["stimulation"] = partial(pm.LogNormal, mu=np.log(1.1), sigma=0.5)
            own["stimulation_power"] = partial(pm.Beta, alpha=6.0, beta=3.0)
        if self.curves == 1:
            return declare(own | dict(others), self.priors)
        apart = [x for end, names in _OF_AN_END.items() if end not in self.shared for x in names]
        own |= {name: x for name, x in others.items() if name in apart}
        value = declare({name: x for name, x in others.items() if name not in own}, {})
        curve = pm.Data("curve", np.zeros(0))
        for name, prior in own.items():
            each = declare({f"{name}_{k}": prior for k in range(self.curves)}, {}).values()
            value[name] = sum(pt.eq(curve, k) * x for k, x in enumerate(each))
        return value

    def response(self, value: Mapping[str, Any], control: Any, plateau: Any, aim: Aim) -> Any:
        """The expected response at each dose. It also declares the two ends and the target."""
        share, inverse = SHAPES[self.shape]
        own = [value["stimulation"], value["stimulation_power"]] if self.shape == "hormesis" else []
        dose = pt.maximum(pm.Data("dose", np.zeros(0)), 1e-300)
        z = pt.clip(value["hill"] * (pt.log(dose) - value["log_ec50"]), -_FAR, _FAR)
        if self.curves == 1:
            pm.Deterministic("control", pt.as_tensor(control) + 0.0)
            pm.Deterministic("plateau", pt.as_tensor(plateau) + 0.0)
            wanted = (aim.declared(control, plateau) - control) / (plateau - control)
            apart = inverse(pt.clip(wanted, 1e-12, 1 - 1e-12), *own) / value["hill"]
            apart = pt.switch(wanted >= 1, 30.0, pt.switch(wanted <= 0, -30.0, apart.clip(-30, 30)))
            pm.Deterministic("target", pt.exp(value["log_ec50"] + apart))
        return control + (plateau - control) * share(z, *own)


def binary(curve: Sigmoid, aim: Aim, background: bool, plateau: bool, tanks: bool) -> pm.Model:
    """A share `background` respond as if at the plateau. The dose can affect `reach` of the others,
    or all if that is above 1. In `tanks` of a given "size", the count is beta-binomial."""
    others: dict[str, Prior] = {}
    others |= {"background": partial(pm.Beta, alpha=0.6, beta=4.0)} if background else {}
    others |= {"reach": partial(pm.LogNormal, mu=np.log(2.0), sigma=0.6)} if plateau else {}
    others |= {"dispersion": partial(pm.LogNormal, mu=np.log(300.0), sigma=2.5)} if tanks else {}
    with pm.Model(model=None) as model:
        value = curve.parameters(2.0, others)
        first = value.get("background", 0.0)
        last = first + (1 - first) * pt.minimum(value.get("reach", 1.0), 1)
        sign = curve.declared_sign()
        first, last = ((1 - sign) / 2 + sign * x for x in (first, last))
        p = pt.clip(curve.response(value, first, last, aim), 1e-15, 1 - 1e-15)
        if not tanks:
            pm.Bernoulli("response", p, **observed(int))
            return model
        pm.Deterministic("mean", p)
        alpha, beta = p * value["dispersion"], (1 - p) * value["dispersion"]
        size = pm.Data("size", np.zeros(0, int))
        pm.BetaBinomial("response", alpha=alpha, beta=beta, n=size, **observed(int))
    return model


def _height(curve: Sigmoid, low: float, high: float) -> dict[str, Prior]:
    checked_range("response_range", (low, high))
    usual = pm.Data("usual_log_height", np.log(1.05 * (high - low)))
    spread = pm.Data("height_spread", 2.0 if curve.guessed else 0.6)
    return {"height": partial(pm.LogNormal, mu=usual, sigma=spread)}


def count(curve: Sigmoid, aim: Aim, response_range: tuple[float, float], family: str) -> pm.Model:
    """The control's mean is `baseline`, and the plateau's is `height` away, but not below 0."""
    with pm.Model(model=None) as model:
        others, (low, high) = _height(curve, *response_range), response_range
        usual = max(low, high / 30) if curve.sign > 0 else high
        usual = pm.Data("usual_log_baseline", np.log(usual))
        others["baseline"] = partial(pm.LogNormal, mu=usual, sigma=1.5)
        if family == "negative_binomial":
            others["dispersion"] = partial(pm.LogNormal, mu=np.log(30.0), sigma=2.0)
        value = curve.parameters(1.5, others)
        plateau = pt.maximum(value["baseline"] + curve.declared_sign() * value["height"], 0)
        mean = pt.maximum(curve.response(value, value["baseline"], plateau, aim), 1e-9)
        if family == "poisson":
            pm.Poisson("response", mean, **observed(int))
        else:
            pm.NegativeBinomial("response", mu=mean, alpha=value["dispersion"], **observed(int))
    return model


def continuous(curve: Sigmoid, aim: Aim, response_range: tuple[float, float]) -> pm.Model:
    """Normal, from `baseline` to `height` away. Neither end is negative unless the range is.

    The SD is `sd` times the range at the largest response. It goes as the mean to the power
    `noise_power`, where that is above 0, with a twentieth of the largest added to the mean.
    """
    with pm.Model(model=None) as model:
        others, (low, high) = _height(curve, *response_range), response_range
        unit, largest = pm.Data("response_unit", high - low), max(-low, high)
        floor = pm.Data("least_response", 0.0 if low >= 0 else -1e6 * largest)
        usual = pm.Data("usual_baseline", float(low if curve.sign > 0 else high))
        others["baseline"] = partial(pm.Normal, mu=usual, sigma=0.4 * unit)
        others["sd"] = partial(pm.LogNormal, mu=np.log(0.1), sigma=1.2)
        others["noise_power"] = partial(pm.Normal, mu=0.0, sigma=0.6)
        value = curve.parameters(1.3, others)
        control = pt.maximum(value["baseline"], floor)
        room = control - floor + 1e-9 * unit
        x = value["height"] / room
        fall = -room * pt.expm1(-x * (1 + 1.5 * x))  # the height, eased as it nears the floor
        plateau = control + pt.switch(curve.declared_sign() > 0, value["height"], -fall)
        mean = curve.response(value, control, plateau, aim)
        size = pt.abs(mean) / pm.Data("largest_response", float(largest)) + 0.05
        growth = pt.exp(pt.maximum(value["noise_power"], 0) * pt.log(size))
        pm.Normal("response", mean, unit * (value["sd"] * growth + 1e-4), **observed(float))
    return model
