"""Safety and stopping rules. A design applies all of its rules at each decision."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ....models.arrays import Array
from .lookahead import Lookahead


@dataclass(frozen=True)
class State:
    """What a rule is given. `subjects` and `responses` are totals at each of `doses`.

    `last_dose` is the lowest in the last cohort, and `last_responses` are that cohort's. Before
    the first subject they are None and empty.
    """

    look: Lookahead
    doses: Array
    size: int
    subjects: Array
    responses: Array
    last_dose: float | None
    last_responses: tuple[float, ...]


class Rule:
    """Override `excludes`, `stops` or both. A rule replaces a default rule of the same `name`.

    When a rule marked `unsafe` stops a trial, no dose is selected.
    """

    name: ClassVar[str] = "rule"
    unsafe: ClassVar[bool] = False

    def excludes(self, state: State) -> Array | bool:
        """Whether each dose is forbidden."""
        return False

    def stops(self, state: State, dose: float) -> str | None:
        """Why the trial should stop, when `dose` would be next."""
        return None


def _check(rule: Rule, low: float, high: float, *fields: str) -> None:
    for field in fields:
        value = getattr(rule, field)
        if value is not None and (isinstance(value, bool | str) or not low < value < high):
            problem = f"{field} must be between {low} and {high}, not {value!r}"
            raise ValueError(f"{rule.name}: {problem}")


def _above_last(state: State, applies: bool, factor: float = 1.0) -> Array | bool:
    return applies and state.last_dose is not None and state.doses > factor * state.last_dose


@dataclass(frozen=True)
class StartAt(Rule):
    """The first cohort gets `dose`, by default the lowest."""

    name = "start"
    dose: float | None = None

    def excludes(self, state: State) -> Array | bool:
        first = state.doses[0] if self.dose is None else self.dose
        return state.size == 0 and state.doses != first


@dataclass(frozen=True)
class NoSkipping(Rule):
    """Go up by at most one level from the last cohort's dose."""

    name = "no_skipping"

    def excludes(self, state: State) -> Array | bool:
        return state.last_dose is not None and np.cumsum(state.doses > state.last_dose) > 1


@dataclass(frozen=True)
class LargestIncrement(Rule):
    """Give at most `factor` times the last cohort's dose: 2 allows a doubling."""

    name = "largest_increment"
    factor: float

    def __post_init__(self) -> None:
        _check(self, 1, np.inf, "factor")

    def excludes(self, state: State) -> Array | bool:
        return _above_last(state, True, self.factor * (1 + 1e-12))


@dataclass(frozen=True)
class NoEscalationAfterToxicity(Rule):
    """Do not go up straight after a cohort with a toxicity."""

    name = "no_escalation_after_toxicity"

    def excludes(self, state: State) -> Array | bool:
        return _above_last(state, any(state.last_responses))


@dataclass(frozen=True)
class NoEscalationAboveRate(Rule):
    """Do not go up while the observed toxicity at the last cohort's dose exceeds `rate`."""

    name = "no_escalation_above_rate"
    rate: float

    def __post_init__(self) -> None:
        _check(self, 0, 1, "rate")

    def excludes(self, state: State) -> Array | bool:
        here = state.doses == state.last_dose
        # A dose off the list has no totals, so its last cohort speaks for it.
        toxic = state.responses[here].sum() if here.any() else sum(state.last_responses)
        treated = state.subjects[here].sum() if here.any() else len(state.last_responses)
        return _above_last(state, bool(toxic > self.rate * treated + 1e-9))


@dataclass(frozen=True)
class OverdoseControl(Rule):
    """Forbid a dose if P(toxicity > `limit`) ≥ `probability`. The limit is the interval's top."""

    name = "overdose_control"
    probability: float = 0.25
    limit: float | None = None

    def __post_init__(self) -> None:
        _check(self, 0, 1, "probability", "limit")

    def excludes(self, state: State) -> Array | bool:
        return state.look.exceeds(self.limit or state.look.interval[1]) >= self.probability


@dataclass(frozen=True)
class StopForToxicity(Rule):
    """Stop if P(toxicity at the lowest dose > `limit`) > `probability`. The limit is the target."""

    name, unsafe = "toxicity_stop", True
    probability: float = 0.9
    limit: float | None = None

    def __post_init__(self) -> None:
        _check(self, 0, 1, "probability", "limit")

    def stops(self, state: State, dose: float) -> str | None:
        limit = self.limit or state.look.target_response
        if (chance := state.look.exceeds(limit)[0]) <= self.probability:
            return None
        return f"toxicity at the lowest dose exceeds {limit:g} with probability {chance:.3f}"


@dataclass(frozen=True)
class MaxSubjects(Rule):
    """Stop at `subjects` in all."""

    name = "sample_size"
    subjects: int

    def __post_init__(self) -> None:
        _check(self, 0, np.inf, "subjects")

    def stops(self, state: State, dose: float) -> str | None:
        return f"{state.size} subjects have been treated" if state.size >= self.subjects else None


@dataclass(frozen=True)
class EnoughAtDose(MaxSubjects):
    """Stop when the dose that would be next already has `subjects`."""

    name = "subjects_at_dose"

    def stops(self, state: State, dose: float) -> str | None:
        treated = state.subjects[state.doses == dose].sum()
        return f"{treated:.0f} subjects have had {dose:g}" if treated >= self.subjects else None


@dataclass(frozen=True)
class PreciseTarget(Rule):
    """Stop when the target's `prob` interval is at most `width` doses wide, and was not clipped."""

    name = "target_precision"
    width: float
    prob: float = 0.95

    def __post_init__(self) -> None:
        _check(self, 0, np.inf, "width")
        _check(self, 0, 1, "prob")

    def stops(self, state: State, dose: float) -> str | None:
        low, high = state.look.posterior.dose_range
        target = state.look.posterior.target(self.prob)
        lower, upper = target["lower"], target["upper"]
        if not (low < lower and upper < high and upper - lower <= self.width):
            return None
        return f"the target lies between {lower:.4g} and {upper:.4g}"


RULES = {rule.name: rule for rule in (*Rule.__subclasses__(), EnoughAtDose)}
DEFAULT_RULES: dict[str | None, tuple[Rule, ...]] = {
    None: (),
    "crm": (StartAt(), NoSkipping(), NoEscalationAfterToxicity(), StopForToxicity()),
    "blrm": (StartAt(), NoSkipping(), OverdoseControl(), StopForToxicity()),
}
