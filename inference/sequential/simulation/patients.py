"""What a dose does to simulated patients."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # its stats module is slow to import, and loads on first use

from ....models.arrays import Array


class Truth:
    """What a dose does. A patient is a quantile, which every design meets in the same order.

    `source` maps a dose to the expected response or to a SciPy distribution, or (dose, rng) to an
    outcome; or it lists the expected response at each of `doses`. An expected count is Poisson.
    """

    def __init__(self, source: Any, doses: Array, outcomes: str) -> None:
        self.outcomes = outcomes
        self.draws = callable(source) and _takes_two(source)
        if not callable(source):
            listed = np.array(source, float)
            if listed.shape != doses.shape:
                raise ValueError(f"truth needs a value for each of the {len(doses)} doses")
            source = lambda dose: np.interp(dose, doses, listed)  # noqa: E731
        self.source: Any = source
        if not self.draws:
            for dose in doses:
                self.respond(dose, 0.5, None)

    def mean(self, dose: float) -> float:
        if self.draws:
            rng = np.random.default_rng(0)
            return float(np.mean([self.source(dose, rng) for _ in range(2000)]))
        value = self.source(dose)
        return float(value.mean() if hasattr(value, "ppf") else value)

    def respond(self, dose: float, quantile: float, seed: Any) -> float:
        if self.draws:
            return float(self.source(dose, np.random.default_rng(seed)))
        value = self.source(dose)
        if hasattr(value, "ppf"):
            return float(value.ppf(1 - quantile))
        if self.outcomes == "continuous":
            raise ValueError("a continuous truth gives a SciPy distribution, or takes (dose, rng)")
        if not 0 <= value <= (1 if self.outcomes == "binary" else 1e15):
            raise ValueError(f"truth gives {value} at dose {dose:g}, which is not a possible mean")
        binary = self.outcomes == "binary"
        return float(quantile < value if binary else scipy.stats.poisson.ppf(1 - quantile, value))


def _takes_two(function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # NumPy's functions have no signature
        return False
    return sum(x.default is x.empty and x.kind < x.VAR_POSITIONAL for x in parameters) == 2
