"""What a dose does to simulated patients."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy  # its stats module is slow to import, and loads on first use
from scipy.special import ndtr, ndtri, owens_t

from ....models.arrays import Array
from ....models.dose_response.doses import Dose, dose_text, listed
from ....models.dose_response.rows import Row, Rows


class Truth:
    """What a dose does. A patient is a quantile, which every design meets in the same order.

    `source` maps a dose to the expected response or to a SciPy distribution, or (dose, rng) to an
    outcome; or it lists the expected response at each of `doses`. An expected count is Poisson.
    """

    def __init__(self, source: Any, doses: Array, outcomes: str) -> None:
        self.outcomes = outcomes
        self.draws = callable(source) and _takes_two(source)
        if not callable(source):
            means = np.array(source, float)
            if means.shape != (len(doses),):
                raise ValueError(f"truth needs a value for each of the {len(doses)} doses")
            by_dose = dict(zip(listed(doses), means.tolist(), strict=True))
            source = by_dose.get if doses.ndim > 1 else lambda dose: np.interp(dose, doses, means)
        self.source: Any = source
        if not self.draws:
            for dose in listed(doses):
                self.respond(dose, 0.5, None)

    def mean(self, dose: Dose) -> float:
        if self.draws:
            rng = np.random.default_rng(0)
            return float(np.mean([self.source(dose, rng) for _ in range(2000)]))
        value = self.source(dose)
        return float(value.mean() if hasattr(value, "ppf") else value)

    def respond(self, dose: Dose, quantile: float, seed: Any) -> float:
        if self.draws:
            return float(self.source(dose, np.random.default_rng(seed)))
        value = self.source(dose)
        if hasattr(value, "ppf"):
            return float(value.ppf(1 - quantile))
        if self.outcomes == "continuous":
            raise ValueError("a continuous truth gives a SciPy distribution, or takes (dose, rng)")
        if not 0 <= value <= (1 if self.outcomes == "binary" else 1e15):
            raise ValueError(f"truth gives {value} at dose {dose_text(dose)}: not a possible mean")
        binary = self.outcomes == "binary"
        return float(quantile < value if binary else scipy.stats.poisson.ppf(1 - quantile, value))


class Scenario:
    """A `Truth` for each of a model's outcomes, by name if they are several.

    A "correlation" is that of a normal copula, between the first outcome and each of the others.
    """

    def __init__(self, source: Any, doses: Array, rows: Rows, kind: str) -> None:
        named = source if rows.others else {rows.response: source}
        names = [rows.response, *rows.others]
        if not isinstance(named, Mapping) or set(named) - {"correlation"} != set(names):
            raise ValueError(f"each truth must be a dict with the keys {names}")
        self.correlation = float(named.get("correlation", 0))
        if not -1 < self.correlation < 1:
            raise ValueError("a correlation must lie between -1 and 1")
        kinds = kind, *rows.kinds[1:]
        self.first, *self.others = (
            Truth(named[x], doses, y) for x, y in zip(names, kinds, strict=True)
        )

    def quantiles(self, first: Sequence[float], rng: np.random.Generator) -> list[list[float]]:
        """Each patient's for the other outcomes, given that for the `first`."""
        own = rng.standard_normal((len(first), len(self.others)))
        shared = self.correlation * ndtri(first)[:, None]
        return ndtr(shared + np.sqrt(1 - self.correlation**2) * own).tolist()

    def respond(self, dose: Dose, quantiles: Sequence[float], seed: tuple[int, ...]) -> Row:
        """The other outcomes."""
        pairs = enumerate(zip(self.others, quantiles, strict=True), 1)
        return tuple(truth.respond(dose, quantile, (*seed, k)) for k, (truth, quantile) in pairs)

    def chance_of_both(self, first: Array, second: Array) -> Array:
        """Of two binary outcomes with these probabilities, by Owen's formula for the copula."""
        h, k = (ndtri(np.clip(x, 1e-12, 1 - 1e-12)) + 1e-12 for x in (first, second))
        rho, root = self.correlation, np.sqrt(1 - self.correlation**2)
        corners = owens_t(h, (k / h - rho) / root) + owens_t(k, (h / k - rho) / root)
        return (ndtr(h) + ndtr(k) - (h * k < 0)) / 2 - corners


def _takes_two(function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function).parameters.values()
    except TypeError, ValueError:  # NumPy's functions have no signature
        return False
    return sum(x.default is x.empty and x.kind < x.VAR_POSITIONAL for x in parameters) == 2
