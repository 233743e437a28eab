"""The rule-based designs, 3+3 and BOIN. Each stands in a `Design` where a model would."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import betainc

from ....data import DataError
from ....models.arrays import Array
from ....models.dose_response.rows import Rows
from .rules import Rule
from .state import State


class RuleBased:
    """A design that moves by the counts at each dose. It answers as a `DoseResponse` does."""

    name: ClassVar[str]
    doses: Any
    cohort_size: Any
    statement: Any
    next_level: Any  # (level, subjects, toxicities) → the next level, or None to stop
    selected_level: Any  # (subjects, toxicities) → the level to report, or None
    escalation, outcomes = "rules", "binary"
    has_target, has_mean, log_dose = False, True, False
    dose_range = fraction = tradeoff = None
    rows = Rows()
    limits: ClassVar[dict[str, float]] = {}

    @property
    def levels(self) -> Array:
        return np.unique(np.array(self.doses, float))

    @property
    def target_response(self) -> float | None:
        return getattr(self, "target", None)

    def takes(self, dose: float) -> bool:
        return dose in self.doses

    def check_doses(self, doses: Any) -> None:
        for dose in (x for x in doses if not self.takes(x)):
            raise DataError(f"the dose {dose:g} is not one of the levels {self.levels.tolist()}")

    def check_response(self, response: float) -> None:
        if response not in (0, 1):
            raise DataError(f"the response must be 0 or 1, not {response:g}")


@dataclass(frozen=True, eq=False)
class ThreePlusThree(RuleBased):
    """Go up after 0 of 3 or 1 of 6. At 2 or more toxicities, stop and select the dose below."""

    doses: Any
    name = "3+3"
    cohort_size = 3
    statement = "Go up after 0 of 3 or 1 of 6. At 2 or more, stop and select the dose below."

    def _open_levels(self, subjects: Array, toxicities: Array) -> int:
        return int(np.append((toxicities >= 2) & (3 * toxicities >= subjects), True).argmax())

    def next_level(self, level: int, subjects: Array, toxicities: Array) -> int | None:
        count = self._open_levels(subjects, toxicities)
        if level >= count or toxicities[level] >= 2:
            return None
        if subjects[level] < 3 + 3 * toxicities[level]:
            return level
        return level + 1 if level + 1 < count else None

    def selected_level(self, subjects: Array, toxicities: Array) -> int | None:
        passed = (subjects >= 3) & (6 * toxicities <= subjects)
        passed = np.flatnonzero(passed[: self._open_levels(subjects, toxicities)])
        return int(passed[-1]) if len(passed) else None


@dataclass(frozen=True, eq=False)
class BOIN(RuleBased):
    """The Bayesian optimal interval design (Liu and Yuan 2015), with its usual settings.

    The rates taken as too low and too high are 0.6 and 1.4 times `target`. A dose, and all above
    it, is dropped once it has 3 subjects and P(toxicity > target) > 0.95 under a uniform prior.
    """

    doses: Any
    target: float
    cohort_size: int = 3  # pyright: ignore[reportIncompatibleVariableOverride]
    name = "BOIN"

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

    @property
    def statement(self) -> str:  # pyright: ignore[reportIncompatibleVariableOverride]
        moves = "Go up at an observed rate of at most {:.3f}, and down at {:.3f} or more."
        drop = f"3 patients and P(toxicity > {self.target:g}) > 0.95"
        return f"{moves.format(*self.boundaries)} Drop a dose, and all above it, at {drop}."

    def _open_levels(self, subjects: Array, toxicities: Array) -> int:
        toxic = betainc(toxicities + 1, subjects - toxicities + 1, self.target) < 0.05
        return int(np.append(toxic & (subjects >= 3), True).argmax())

    def next_level(self, level: int, subjects: Array, toxicities: Array) -> int | None:
        if not (count := self._open_levels(subjects, toxicities)):
            return None
        up, down = self.boundaries
        rate = toxicities[level] / subjects[level] if subjects[level] else self.target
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


@dataclass(frozen=True)
class Follow(Rule):
    """Forbid every dose above the one that a rule-based design would give, or would select."""

    name = "design"
    design: RuleBased

    def _level(self, state: State, final: bool) -> int | None:
        last = int(np.searchsorted(state.doses, state.last_dose or 0.0))
        move = self.design.selected_level if final else lambda *x: self.design.next_level(last, *x)
        levels = [move(*tally) for tally in state.tallies]
        return None if None in levels else min(levels)

    def excludes(self, state: State) -> Array | bool:
        if state.last_dose is None:
            return False
        level = self._level(state, state.final)
        level = self._level(state, final=True) if level is None else level
        return np.arange(len(state.doses)) > (-1 if level is None else level)

    def stops(self, state: State, dose: float) -> str | None:
        ended = state.last_dose is not None and self._level(state, final=False) is None
        return f"{self.design.name} has reached its end" if ended else None

    def describe(self, design: Any) -> str:
        return self.design.statement
