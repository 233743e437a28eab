"""Safety and stopping rules. A design applies all of its rules at each decision."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from ....models.arrays import Array
from .state import State


class Rule:
    """Override `excludes`, `stops` or both. A rule replaces a default rule of the same `name`.

    When a rule marked `unsafe` stops a trial, no dose is selected. `a & b` acts only where both
    rules do, and `a | b` where either does.
    """

    name: ClassVar[str] = "rule"
    unsafe: ClassVar[bool] = False
    guards: ClassVar[bool] = False  # against toxicity, which makes the design an escalation
    wording: ClassVar[str] = ""  # with a field for each of the rule's own

    def excludes(self, state: State) -> Array | bool:
        """Whether each dose is forbidden."""
        return False

    def stops(self, state: State, dose: float) -> str | None:
        """Why the trial should stop, when `dose` would be next."""
        return None

    def firing(self, state: State, dose: float) -> list[tuple["Rule", str]]:
        """The simple rules that stop the trial, each with its reason."""
        return [(self, why)] if (why := self.stops(state, dose)) else []

    def describe(self, design: Any) -> str:
        """The rule in words, with its numbers."""
        return self.wording.format(**vars(self)) if self.wording else repr(self)

    def __and__(self, other: "Rule") -> "Rule":
        return Combined((self, other), "and")

    def __or__(self, other: "Rule") -> "Rule":
        return Combined((self, other), "or")

    def __bool__(self) -> bool:
        raise TypeError("combine rules with & and |, not with the words 'and' and 'or'")


class Combined(Rule):
    """Rules joined by "and" or by "or"."""

    def __init__(self, parts: tuple[Rule, ...], word: str) -> None:
        if not parts or not all(isinstance(part, Rule) for part in parts):
            raise TypeError("only rules can be combined")
        self.parts, self.word = parts, word
        names = [f"({x.name})" if isinstance(x, Combined) else x.name for x in parts]
        vars(self).update(name=f" {word} ".join(names), guards=any(x.guards for x in parts))

    def excludes(self, state: State) -> Array | bool:
        join = np.logical_and if self.word == "and" else np.logical_or
        return reduce(join, [part.excludes(state) for part in self.parts])

    def firing(self, state: State, dose: float) -> list[tuple[Rule, str]]:
        each = [part.firing(state, dose) for part in self.parts]
        return [] if self.word == "and" and not all(each) else [x for fired in each for x in fired]

    def stops(self, state: State, dose: float) -> str | None:
        return " and ".join(why for _, why in self.firing(state, dose)) or None

    def describe(self, design: Any) -> str:
        parts = "; ".join(x.describe(design).rstrip(".") for x in self.parts)
        return f"{'Only when all' if self.word == 'and' else 'When any'} of these hold: [{parts}]."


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
        return state.last_dose is None and state.doses != first

    def describe(self, design: Any) -> str:
        return f"Start at {design.doses[0] if self.dose is None else self.dose:g}."


@dataclass(frozen=True)
class WaitForCohort(Rule):
    """Do not go up until the current cohort has enough evaluable patients.

    By default that is a full cohort, with nobody pending. With a window, a pending patient counts
    as the share of it that has passed.
    """

    name, guards = "evaluable", True
    subjects: int | None = None

    def __post_init__(self) -> None:
        _check(self, 0, np.inf, "subjects")

    def waits(self, state: State) -> bool:
        needed, evidence, _, awaited, partial = state.progress
        return evidence < needed - 1e-9 or bool(awaited and not partial and self.subjects is None)

    def excludes(self, state: State) -> Array | bool:
        return _above_last(state, self.waits(state))

    def describe(self, design: Any) -> str:
        enough = "a full cohort" if self.subjects is None else f"{self.subjects:g} patients"
        if design.weighs_pending:
            return f"Do not go up until follow-up at the dose adds up to that of {enough}."
        return f"Do not go up until the current cohort has the outcomes of {enough}."


@dataclass(frozen=True)
class NoSkipping(Rule):
    """Go up by at most one level from the last cohort's dose."""

    name, guards = "no_skipping", True
    wording = "Go up by at most one level."

    def excludes(self, state: State) -> Array | bool:
        return state.last_dose is not None and np.cumsum(state.doses > state.last_dose) > 1


@dataclass(frozen=True)
class LargestIncrement(Rule):
    """Give at most `factor` times the last cohort's dose: 2 allows a doubling."""

    name, guards = "largest_increment", True
    wording = "Give at most {factor:g} times the last dose."
    factor: float

    def __post_init__(self) -> None:
        _check(self, 1, np.inf, "factor")

    def excludes(self, state: State) -> Array | bool:
        return _above_last(state, True, self.factor * (1 + 1e-12))


@dataclass(frozen=True)
class NoEscalationAfterToxicity(Rule):
    """Do not go up straight after a cohort with a toxicity."""

    name, guards = "no_escalation_after_toxicity", True
    wording = "Do not go up straight after a cohort with a toxicity."

    def excludes(self, state: State) -> Array | bool:
        return _above_last(state, any(state.last_responses))


@dataclass(frozen=True)
class NoEscalationAboveRate(Rule):
    """Do not go up while the observed toxicity at the last cohort's dose exceeds `rate`."""

    name, guards = "no_escalation_above_rate", True
    wording = "Do not go up while the observed toxicity at the last dose is above {rate:g}."
    rate: float

    def __post_init__(self) -> None:
        _check(self, 0, 1, "rate")

    def excludes(self, state: State) -> Array | bool:
        here = state.doses == state.last_dose
        counts = [(x.subjects[here].sum(), x.responses[here].sum()) for x in state.tallies]
        if not here.any():  # a dose off the list has no totals, so its last cohort speaks for it
            counts = [(len(state.last_responses), sum(state.last_responses))]
        return _above_last(state, any(toxic > self.rate * n + 1e-9 for n, toxic in counts))


@dataclass(frozen=True)
class OverdoseControl(Rule):
    """Forbid a dose if P(toxicity > `limit`) ≥ `probability`. The limit is the interval's top."""

    name, guards = "overdose_control", True
    probability: float = 0.25
    limit: float | None = None

    def __post_init__(self) -> None:
        _check(self, 0, 1, "probability", "limit")

    def excludes(self, state: State) -> Array | bool:
        return state.look.exceeds(self.limit or state.look.interval[1]) >= self.probability

    def describe(self, design: Any) -> str:
        limit = self.limit or (design.interval or (0, np.nan))[1]
        return f"Give no dose with P(toxicity > {limit:g}) of {self.probability:g} or more."


@dataclass(frozen=True)
class StopForToxicity(Rule):
    """Stop if P(toxicity at the lowest dose > `limit`) > `probability`. The limit is the target."""

    name, unsafe, guards = "toxicity_stop", True, True
    probability: float = 0.9
    limit: float | None = None

    def __post_init__(self) -> None:
        _check(self, 0, 1, "probability", "limit")

    def stops(self, state: State, dose: float) -> str | None:
        limit = self.limit or state.look.target_response
        if (chance := state.look.exceeds(limit)[0]) <= self.probability:
            return None
        return f"toxicity at the lowest dose exceeds {limit:g} with probability {chance:.3f}"

    def describe(self, design: Any) -> str:
        limit = self.limit or design.model.target_response or np.nan
        return f"Stop if P(toxicity at the lowest dose > {limit:g}) is above {self.probability:g}."


@dataclass(frozen=True)
class MaxSubjects(Rule):
    """Stop at `subjects` in all, of any status or role."""

    name = "sample_size"
    wording = "Stop at {subjects:g} subjects."
    subjects: int

    def __post_init__(self) -> None:
        _check(self, 0, np.inf, "subjects")

    def stops(self, state: State, dose: float) -> str | None:
        return f"{state.size} subjects have been treated" if state.size >= self.subjects else None


@dataclass(frozen=True)
class EnoughAtDose(MaxSubjects):
    """Stop when the dose that would be next already has `subjects`."""

    name = "subjects_at_dose"
    wording = "Stop if the next dose already has {subjects:g} evaluable subjects."

    def stops(self, state: State, dose: float) -> str | None:
        treated = state.subjects[state.doses == dose].sum()
        return f"{treated:.0f} subjects have had {dose:g}" if treated >= self.subjects else None


@dataclass(frozen=True)
class OnTarget(Rule):
    """Stop when the dose that would be next is in the target interval with this `probability`."""

    name = "target_probability"
    wording = "Stop if the next dose is in the target interval with probability {probability:g}."
    probability: float = 0.5

    def __post_init__(self) -> None:
        _check(self, 0, 1, "probability")

    def stops(self, state: State, dose: float) -> str | None:
        above, over = map(state.look.exceeds, state.look.interval)
        if (chance := (above - over)[state.doses == dose].sum()) < self.probability:
            return None
        return f"{dose:g} is on target with probability {chance:.3f}"


@dataclass(frozen=True)
class PreciseTarget(Rule):
    """Stop when the target's `prob` interval was not clipped, and is at most `width` doses wide, or
    its upper end at most `fold` times its lower."""

    name = "target_precision"
    width: float | None = None
    prob: float = 0.95
    fold: float | None = None

    def __post_init__(self) -> None:
        if (self.width is None) == (self.fold is None):
            raise ValueError(f"{self.name} needs a width or a fold, and not both")
        _check(self, 0, np.inf, "width") if self.fold is None else _check(self, 1, np.inf, "fold")
        _check(self, 0, 1, "prob")

    def describe(self, design: Any) -> str:
        size = f"{self.width:g}" if self.fold is None else f"{self.fold:g}-fold"
        return f"Stop when the target's {self.prob:.0%} interval is at most {size} wide."

    def stops(self, state: State, dose: float) -> str | None:
        low, high = state.look.posterior.dose_range
        target = state.look.posterior.target(self.prob)
        lower, upper = target["lower"], target["upper"]
        most = lower + self.width if self.width else lower * (self.fold or 0)
        if not (low < lower and upper < high and upper <= most):
            return None
        return f"the target lies between {lower:.4g} and {upper:.4g}"


RULES = {x.name: x for x in (*Rule.__subclasses__(), EnoughAtDose) if x is not Combined}
DEFAULT_RULES: dict[str | None, tuple[Rule, ...]] = {
    None: (),
    "rules": (StartAt(),),
    "crm": (StartAt(), NoSkipping(), NoEscalationAfterToxicity(), StopForToxicity()),
    "blrm": (StartAt(), NoSkipping(), OverdoseControl(), StopForToxicity()),
}
