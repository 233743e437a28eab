"""The rule-based designs that a model-based one is usually compared with, for `simulate_trials`."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import betainc

from ....models.arrays import Array


@dataclass(frozen=True, eq=False)
class ThreePlusThree:
    """Go up after 0 of 3 or 1 of 6. At 2 or more toxicities, stop and select the dose below."""

    doses: Any
    name: ClassVar[str] = "3+3"
    cohort_size: ClassVar[int] = 3

    def next_level(self, level: int, subjects: Array, toxicities: Array) -> int | None:
        if toxicities[level] >= 2:
            return None
        if toxicities[level] == 1 and subjects[level] < 6:
            return level
        return level + 1 if level + 1 < len(subjects) else None

    def selected_level(self, subjects: Array, toxicities: Array) -> int | None:
        passed = np.flatnonzero((subjects >= 3 + 3 * toxicities) & (toxicities < 2))
        return int(passed[-1]) if len(passed) else None


@dataclass(frozen=True, eq=False)
class BOIN:
    """The Bayesian optimal interval design (Liu and Yuan 2015), with its usual settings.

    The rates taken as too low and too high are 0.6 and 1.4 times `target`. A dose, and all above
    it, is dropped once it has 3 subjects and P(toxicity > target) > 0.95 under a uniform prior.
    """

    doses: Any
    target: float
    cohort_size: int = 3
    name: ClassVar[str] = "BOIN"

    def __post_init__(self) -> None:
        if not 0 < self.target < 0.7 or self.cohort_size < 1:
            raise ValueError("BOIN needs a target between 0 and 0.7, and cohorts of at least 1")

    @property
    def boundaries(self) -> tuple[float, float]:
        """Go up at or below the first observed rate, and down at or above the second."""

        def between(low: float, high: float) -> float:
            odds_ratio = high * (1 - low) / (low * (1 - high))
            return math.log((1 - low) / (1 - high)) / math.log(odds_ratio)

        return between(0.6 * self.target, self.target), between(self.target, 1.4 * self.target)

    def _open_levels(self, subjects: Array, toxicities: Array) -> int:
        toxic = betainc(toxicities + 1, subjects - toxicities + 1, self.target) < 0.05
        return int(np.append(toxic & (subjects >= 3), True).argmax())

    def next_level(self, level: int, subjects: Array, toxicities: Array) -> int | None:
        up, down = self.boundaries
        rate = toxicities[level] / subjects[level]
        if not (count := self._open_levels(subjects, toxicities)):
            return None
        return min(max(level + int(rate <= up) - int(rate >= down), 0), count - 1)

    def selected_level(self, subjects: Array, toxicities: Array) -> int | None:
        """The closest to the target after isotonic regression; of ties, the nearer side's."""
        tried = np.flatnonzero(subjects[: self._open_levels(subjects, toxicities)])
        if not len(tried):
            return None
        size = subjects[tried] + 0.1
        rates = (toxicities[tried] + 0.05) / size
        fitted = isotonic_regression(rates, weights=(size + 1) / (rates * (1 - rates))).x
        return int(tried[np.abs(fitted + 1e-10 * tried - self.target).argmin()])


type Comparator = ThreePlusThree | BOIN
