"""What a population model must say: its priors, its design columns and its covariance."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Array
from ..priors import Prior
from .basis import WienerBasis
from .scales import Scale

type TimeAxis = Literal["log", "sqrt", "linear"] | Callable[[Array], Array]


class Form(ABC):
    """One way to fill in `PopulationNormal`. The same code serves PyMC and the fitted curves.

    Rows are a DataFrame with time, dose and group codes, whether sampled or to be predicted.
    """

    scale: Scale
    idle: tuple[str, ...] = ()  # parameters with no effect here, kept so that one graph serves all
    wiener: WienerBasis
    axis: Callable[[Array], Array]

    @abstractmethod
    def priors(self) -> dict[str, Prior]:
        """The default prior of each parameter."""

    @abstractmethod
    def columns(self, rows: pd.DataFrame) -> dict[str, Array]:
        """Every number that comes from the data. These become inputs of the model's graph."""

    @abstractmethod
    def terms(self, data: Mapping[str, Any], value: Mapping[str, Any], xp: Any) -> dict[str, Any]:
        """`PopulationNormal`'s arguments. `xp` is NumPy or `pytensor.tensor`."""

    @abstractmethod
    def roughness(self, data: Mapping[str, Array], value: Mapping[str, Any]) -> Array:
        """λ, which multiplies the integrated Wiener process, at each row."""

    def new_noise(self, rows: pd.DataFrame, noise: Array, curve: Array) -> Array:
        """The variance of a new measurement of `curve`, (row, draw), where `terms` gave `noise`."""
        return noise


def axis_function(axis: TimeAxis, offset: float) -> Callable[[Array], Array]:
    """The named or given transformation of time, moved to start at 0. "log" is log(t + offset)."""
    named = {"log": lambda t: np.log1p(t / offset), "sqrt": np.sqrt, "linear": lambda t: t}
    function = axis if callable(axis) else named.get(axis)
    if function is None:
        raise ValueError(f"time_axis must be a function or one of {list(named)}, not {axis!r}")

    def transformed(times: Array) -> Array:
        with np.errstate(all="ignore"):
            u = np.asarray(function(times) - function(np.zeros(1)), float)
        if not np.isfinite(u).all() or (u < 0).any() or (np.diff(u[np.argsort(times)]) < 0).any():
            raise ValueError("time_axis must be finite at time 0, and rise with time")
        return u

    return transformed


def first_time(times: Array) -> float:
    """t₁: the first time after the dose, but no less than a ten-thousandth of the last."""
    last = times.max() or 1.0
    return max(times[times > 0].min(initial=last), 1e-4 * last)
