"""The transformations of time on which curves are smooth."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from ..arrays import Array

type TimeAxis = Literal["log", "sqrt", "linear"] | Callable[[Array], Array]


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
