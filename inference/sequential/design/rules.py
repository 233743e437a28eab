"""Safety and stopping rules. A design applies all of its rules at each decision."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from ....data.recipes import written
from ....models.arrays import Array
from ....models.dose_response.doses import (
    Dose,
    above,
    as_dose,
    at,
    at_most,
    dose_text,
    lowest,
    raises_several,
    skips,
)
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
    outcome: str | None = None  # that it looks at, if not the toxicity

    def excludes(self, state: State) -> Array | bool:
        """Whether each dose is forbidden."""
        return False

    def stops(self, state: State, dose: Dose) -> str | None:
        """Why the trial should stop, when `dose` would be next."""
        return None

    def firing(self, state: State, dose: Dose) -> list[tuple[Rule, str]]:
        """The simple rules that stop the trial, each with its reason."""
        return [(self, why)] if (why := self.stops(state, dose)) else []

    def describe(self, design: Any) -> str:
        """The rule in words, with its numbers."""
        rows = design.model.rows
        event = self.outcome or (rows.outcomes[0] if rows.others else "toxicity")
        fields = vars(self) | {"event": event} | self._implied(design)
        return self.wording.format(**fields) if self.wording else repr(self)

    def _implied(self, design: Any) -> dict[str, Any]:
        """The fields of the wording that the design supplies."""
        return {}

    def __and__(self, other: Rule) -> Rule:
        return Combined((self, other), "and")

    def __or__(self, other: Rule) -> Rule:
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
        recipes = (written(x, f"rule_{k}") for k, x in enumerate(parts, 1))
        self.recipe = f"({(' & ' if word == 'and' else ' | ').join(recipes)})"
        vars(self).update(name=f" {word} ".join(names), guards=any(x.guards for x in parts))

    def excludes(self, state: State) -> Array | bool:
        join = np.logical_and if self.word == "and" else np.logical_or
        return reduce(join, [part.excludes(state) for part in self.parts])

    def firing(self, state: State, dose: Dose) -> list[tuple[Rule, str]]:
        each = [part.firing(state, dose) for part in self.parts]
        return [] if self.word == "and" and not all(each) else [x for fired in each for x in fired]

    def stops(self, state: State, dose: Dose) -> str | None:
        return " and ".join(why for _, why in self.firing(state, dose)) or None

    def describe(self, design: Any) -> str:
        parts = "; ".join(x.describe(design).rstrip(".") for x in self.parts)
        return f"{'Only when all' if self.word == 'and' else 'When any'} of these hold: [{parts}]."


def _check(rule: Rule, low: float, high: float, *fields: str) -> None:
    for name in fields:
        value = getattr(rule, name)
        if value is not None and (isinstance(value, bool | str) or not low < value < high):
            problem = f"{name} must be between {low} and {high}, not {value!r}"
            raise ValueError(f"{rule.name}: {problem}")


def _above_last(state: State, applies: bool, factor: float = 1.0) -> Array | bool:
    return applies and state.last_dose is not None and above(state.doses, state.last_dose, factor)


def _limit(rule: Any, model: Any) -> float | None:
    """The rule's own, or else the one that the model has for its outcome."""
    return rule.limit or model.limits.get(rule.outcome or model.rows.outcomes[0])


@dataclass(frozen=True)
class StartAt(Rule):
    """The first cohort gets `dose`, by default the lowest."""

    name = "start"
    dose: Dose | None = None

    def first(self, doses: Array) -> Dose:
        return as_dose(doses[lowest(doses)] if self.dose is None else self.dose)

    def excludes(self, state: State) -> Array | bool:
        return state.last_dose is None and ~at(state.doses, self.first(state.doses))

    def describe(self, design: Any) -> str:
        return f"Start at {dose_text(self.first(design.doses))}."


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
    """Go up by at most one level of any drug from the last cohort's dose or, with `from_highest`,
    from any dose that has had a full cohort."""

    name, guards = "no_skipping", True
    wording = "Go up by at most one level{origin}."
    from_highest: bool = False

    def excludes(self, state: State) -> Array | bool:
        if state.last_dose is None:
            return False
        too_far = skips(state.doses, state.last_dose)
        for dose in (
            state.doses[state.subjects >= state.progress.needed] if self.from_highest else ()
        ):
            too_far &= skips(state.doses, dose)
        return too_far

    def _implied(self, design: Any) -> dict[str, Any]:
        return {"origin": " from the highest dose tried" * self.from_highest}


@dataclass(frozen=True)
class OneDrugAtATime(Rule):
    """Do not raise more than one drug from the last cohort's dose."""

    name, guards = "one_drug_at_a_time", True
    wording = "Raise only one drug at a time."

    def excludes(self, state: State) -> Array | bool:
        if state.last_dose is None or state.doses.ndim == 1:
            return False
        return raises_several(state.doses, state.last_dose)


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
    wording = "Do not go up straight after a cohort with any {event}."
    outcome: str | None = None

    def excludes(self, state: State) -> Array | bool:
        return _above_last(state, any(state.of(self.outcome).last_responses))


@dataclass(frozen=True)
class NoEscalationAboveRate(Rule):
    """Do not go up while the observed toxicity at the last cohort's dose exceeds `rate`."""

    name, guards = "no_escalation_above_rate", True
    wording = "Do not go up while the observed {event} at the last dose is above {rate:g}."
    rate: float
    outcome: str | None = None

    def __post_init__(self) -> None:
        _check(self, 0, 1, "rate")

    def excludes(self, state: State) -> Array | bool:
        state = state.of(self.outcome)
        here = at(state.doses, state.last_dose)
        counts = [(x.subjects[here].sum(), x.responses[here].sum()) for x in state.tallies]
        if not here.any():  # a dose off the list has no totals, so its last cohort speaks for it
            counts = [(len(state.last_responses), sum(state.last_responses))]
        return _above_last(state, any(toxic > self.rate * n + 1e-9 for n, toxic in counts))


@dataclass(frozen=True)
class OverdoseControl(Rule):
    """Forbid a dose if P(toxicity > `limit`) ≥ `probability`. The limit is the interval's top.

    With several drugs or outcomes, toxicity may seem to fall, so any dose above goes with it.
    """

    name, guards = "overdose_control", True
    wording = "Give no dose with P({event} > {limit:g}) of {probability:g} or more{above}."
    probability: float = 0.25
    limit: float | None = None
    outcome: str | None = None

    def __post_init__(self) -> None:
        _check(self, 0, 1, "probability", "limit")

    def excludes(self, state: State) -> Array | bool:
        look, rows = state.look, state.look.model.rows
        limit = _limit(self, look.model) or look.interval[1]
        toxic = look.exceeds(limit, self.outcome) >= self.probability
        return at_most(state.doses)[toxic].any(axis=0) if rows.wide else toxic

    def _implied(self, design: Any) -> dict[str, Any]:
        limit = _limit(self, design.model) or (design.interval or (0, np.nan))[1]
        return {"limit": limit, "above": ", nor any above it" * design.model.rows.wide}


@dataclass(frozen=True)
class EnoughEfficacy(Rule):
    """Forbid a dose if P(efficacy > `limit`) ≤ `probability`. The limit is the model's.

    It does not judge the first cohort's dose, nor one whose cohort has yet to finish.
    """

    name = "efficacy"
    wording = "Give no dose with P({event} > {limit:g}) of {probability:g} or less."
    probability: float = 0.1
    limit: float | None = None
    outcome: str | None = "efficacy"

    def __post_init__(self) -> None:
        _check(self, 0, 1, "probability", "limit")

    def excludes(self, state: State) -> Array | bool:
        if (limit := _limit(self, state.look.model)) is None:
            raise ValueError(f"{self.name} needs a limit")
        if state.last_dose is None:
            return False
        futile = state.look.exceeds(limit, self.outcome) <= self.probability
        unfinished = state.progress.awaited or state.progress.places < state.progress.needed
        return futile & ~at(state.doses, state.last_dose) if unfinished else futile

    def _implied(self, design: Any) -> dict[str, Any]:
        return {"limit": _limit(self, design.model) or np.nan}


@dataclass(frozen=True)
class StopForToxicity(Rule):
    """Stop if P(toxicity at the lowest dose > `limit`) > `probability`. The limit is the target."""

    name, unsafe, guards = "toxicity_stop", True, True
    wording = "Stop if P({event} at the lowest dose > {limit:g}) is above {probability:g}."
    probability: float = 0.9
    limit: float | None = None
    outcome: str | None = None

    def __post_init__(self) -> None:
        _check(self, 0, 1, "probability", "limit")

    def stops(self, state: State, dose: Dose) -> str | None:
        limit = _limit(self, state.look.model) or state.look.target_response
        chance = state.look.exceeds(limit, self.outcome)[lowest(state.doses)]
        if chance <= self.probability:
            return None
        event = self.outcome or "toxicity"
        return f"{event} at the lowest dose exceeds {limit:g} with probability {chance:.3f}"

    def _implied(self, design: Any) -> dict[str, Any]:
        return {"limit": _limit(self, design.model) or design.model.target_response or np.nan}


@dataclass(frozen=True)
class MaxSubjects(Rule):
    """Stop at `subjects` in the stratum, of any status or role."""

    name = "sample_size"
    wording = "Stop at {subjects:g} subjects."
    subjects: int

    def __post_init__(self) -> None:
        _check(self, 0, np.inf, "subjects")

    def stops(self, state: State, dose: Dose) -> str | None:
        return f"{state.size} subjects have been treated" if state.size >= self.subjects else None


@dataclass(frozen=True)
class EnoughAtDose(MaxSubjects):
    """Stop when the dose that would be next already has `subjects`."""

    name = "subjects_at_dose"
    wording = "Stop if the next dose already has {subjects:g} evaluable subjects."

    def stops(self, state: State, dose: Dose) -> str | None:
        treated = state.subjects[at(state.doses, dose)].sum()
        why = f"{treated:.0f} subjects have had {dose_text(dose)}"
        return why if treated >= self.subjects else None


@dataclass(frozen=True)
class OnTarget(Rule):
    """Stop when the dose that would be next is in the target interval with this `probability`."""

    name = "target_probability"
    wording = "Stop if the next dose is in the target interval with probability {probability:g}."
    probability: float = 0.5

    def __post_init__(self) -> None:
        _check(self, 0, 1, "probability")

    def stops(self, state: State, dose: Dose) -> str | None:
        chance = state.look.interval_chances()["p_target"][at(state.doses, dose)].sum()
        if chance < self.probability:
            return None
        return f"{dose_text(dose)} is on target with probability {chance:.3f}"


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

    def stops(self, state: State, dose: Dose) -> str | None:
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
    "combination": (
        StartAt(), NoSkipping(), OneDrugAtATime(), OverdoseControl(), StopForToxicity(),
    ),
    "efftox": (
        StartAt(), NoSkipping(from_highest=True), OverdoseControl(0.9), EnoughEfficacy(),
        NoEscalationAboveRate(0.5),
    ),
}  # fmt: skip
