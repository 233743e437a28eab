"""One stratum's patients, with the cohorts and totals that rules ask for."""

import math
from bisect import bisect
from collections.abc import Hashable
from copy import copy
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ...data import DataError
from ...data.responses.order import cohort_rank
from ...data.responses.outcomes import (
    BACKFILL,
    ESCALATION,
    EVALUABLE,
    NOT_EVALUABLE,
    PENDING,
    PLACEBO,
)
from ...models.arrays import Array
from ...models.dose_response.doses import Dose, above, amounts, as_dose
from ...models.dose_response.rows import MISSING, Row
from .design.design import Design
from .design.lookahead import Lookahead
from .design.state import Progress, State, Tally


class Patient(NamedTuple):
    """`response` is NaN unless the patient is evaluable. `follow_up` is in the window's unit.

    `others` are the model's further outcomes, and `given` is the stratum.
    """

    dose: Dose
    response: float
    cohort: Hashable = None
    patient: Hashable = None
    status: str = EVALUABLE
    role: str = ESCALATION
    follow_up: float = math.nan
    others: Row = ()
    given: Row = ()

    @property
    def assessed(self) -> bool:
        """Whether any of the further outcomes is known."""
        return self.others.count(MISSING) < len(self.others)

    def row(self, response: float) -> Row:
        return *amounts(self.dose), response, *self.others, *self.given

    def outcome(self, place: int) -> float:
        if place:
            return self.others[place - 1]
        return self.response if self.status == EVALUABLE else MISSING


def weight(design: Design, patient: Patient) -> float:
    """How much of an evaluable patient this one is: the share of the window, if pending."""
    if patient.status == PENDING and design.weighs_pending:
        share = patient.follow_up / design.window
        return share if share < 1 else 0.0  # past the window, the outcome awaits a ruling
    return float(patient.status == EVALUABLE)


def _least(first: Dose, second: Dose) -> Dose:
    """The lesser amount of each drug."""
    return first if first == second else as_dose(np.minimum(first, second))


class _Cohort(NamedTuple):
    label: Hashable
    dose: Dose  # its lowest
    members: tuple[int, ...]  # places in `Course.patients`
    places: int  # members who are, or may become, evaluable

    @property
    def rank(self) -> list[Any]:
        return cohort_rank(self.label) or []


class Course:
    """Escalation patients form cohorts, in the order of their numbers or else of their entry.

    Without labels, a cohort ends when it is full or the dose changes.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self.patients: list[Patient] = []
        self.cohorts: list[_Cohort] = []
        self.any_toxicity = False
        self._numbers: list[int] = []  # the patients', in the whole trial
        self._pending: set[int] = set()
        self._labels: set[Hashable] = set()
        self._totals = self._no_totals()

    def branch(self) -> Self:
        """A copy that goes its own way."""
        twin = copy(self)
        twin.__dict__ = {x: y if x == "design" else copy(y) for x, y in vars(self).items()}
        return twin

    def _no_totals(self) -> list[float]:
        """By level: patients with an outcome, then its sum; in the escalation, then as backfill."""
        return [0.0] * (4 * len(self.design.doses))

    def _count(self, totals: list[float], patient: Patient, outcome: float) -> None:
        if (level := self.design.levels.get(patient.dose)) is not None and outcome != MISSING:
            at = 4 * level + 2 * (patient.role == BACKFILL)
            totals[at] += 1
            totals[at + 1] += outcome

    def enrol(self, patient: Patient, number: int) -> int:
        """Returns the patient's place, at which `revise` then takes their outcome."""
        if patient.role == ESCALATION:
            self._join_cohort(patient)
        self.patients.append(patient)
        self._numbers.append(number)
        return len(self.patients) - 1

    def revise(self, place: int, patient: Patient) -> None:
        self.patients[place] = patient
        if patient.status == PENDING:
            self._pending.add(place)
            return
        self._pending.discard(place)
        if patient.status == EVALUABLE:
            self._count(self._totals, patient, patient.response)
            self.any_toxicity |= patient.response > 0 and patient.role != PLACEBO

    def _join_cohort(self, patient: Patient) -> None:
        cohorts, label = self.cohorts, patient.cohort
        at = len(cohorts) - 1
        if label is None:
            joins = at >= 0 and cohorts[at].dose == patient.dose and not self._is_full(cohorts[at])
        elif joins := label in self._labels:
            at = next(k for k in range(at, -1, -1) if cohorts[k].label == label)
            if at < len(cohorts) - 1 and self._is_full(cohorts[at]):
                raise DataError(f"cohort {label} comes again after a later one: relabel it")
        elif cohorts and (rank := cohort_rank(label)) and rank < cohorts[at].rank:
            at = bisect(cohorts, rank, key=lambda x: x.rank) - 1
        place = len(self.patients)
        counts = patient.status != NOT_EVALUABLE
        if joins:
            name, dose, members, places = cohorts[at]
            cohorts[at] = _Cohort(
                name, _least(dose, patient.dose), (*members, place), places + counts
            )
        else:
            cohorts.insert(at + 1, _Cohort(label, patient.dose, (place,), int(counts)))
            self._labels.add(label)

    def _is_full(self, cohort: _Cohort) -> bool:
        return cohort.places >= self.design.active_size(cohort.dose, self.any_toxicity)

    def cohort_numbers(self) -> list[int]:
        """Each patient's cohort, from 1. Backfill and placebo take the number of their time."""
        by_place = {k: n for n, cohort in enumerate(self.cohorts, 1) for k in cohort.members}
        by_label = {x.label: n for n, x in enumerate(self.cohorts, 1) if x.label is not None}
        numbers = [1]
        for place, patient in enumerate(self.patients):
            numbers.append(by_place.get(place) or by_label.get(patient.cohort, numbers[-1]))
        return numbers[1:]

    def _tried(self) -> list[Dose]:
        return [*{x.dose for x in self.patients if (x.status, x.role) == (EVALUABLE, ESCALATION)}]

    def untried(self, doses: Array) -> Array:
        """Whether each has more of some drug than every dose that an escalation patient has had."""
        return np.all(
            [np.ones(len(doses), bool), *(above(doses, x) for x in self._tried())], axis=0
        )

    def state(self, look: Lookahead, final: bool, outcome: int = 0) -> State:
        totals = self._no_totals() if outcome else self._totals
        for patient in self.patients if outcome else ():
            self._count(totals, patient, patient.outcome(outcome))
        totals = np.array(totals).reshape(-1, 2, 2).transpose(1, 2, 0)
        own, pooled = Tally(*totals[0]), Tally(*(totals[0] + totals[1]))
        waiting = np.zeros(len(own.subjects))
        for patient in map(self.patients.__getitem__, self._pending):
            if (level := self.design.levels.get(patient.dose)) is not None:
                waiting[level] += 1
        last_dose = None
        responses = ()
        progress = Progress()
        if final and (tried := self._tried()):  # as though it had just cleared the highest of them
            last_dose = as_dose(np.max(tried, axis=0))
        elif self.cohorts and not final:
            last_dose = self.cohorts[-1].dose
            responses, progress = self._current(outcome)
        common = look, look.doses, len(self.patients), own.subjects, own.responses, last_dose
        of_outcome = partial(self.state, look, final)
        return State(*common, responses, pooled, waiting, progress, final, of_outcome)

    def _current(self, outcome: int) -> tuple[tuple[float, ...], Progress]:
        """The last cohort, with as many before it at its dose as make up enough patients."""
        last = self.cohorts[-1]
        weighs = self.design.weighs_pending
        needed = self.design.enough(last.dose, self.any_toxicity)
        members: list[int] = []
        seen = evidence = 0.0
        places, counting = 0, True
        for cohort in reversed(self.cohorts):
            if cohort.dose != last.dose or seen >= needed - 1e-9:
                break
            known = sum(weight(self.design, self.patients[k]) for k in cohort.members)
            # A cohort that was itself full is no part of the next, but its follow-up is evidence.
            counting &= cohort is last or (places < needed and cohort.places < needed)
            places += cohort.places * counting
            evidence += known * (counting or weighs)
            seen += known
            members += cohort.members
        patients = [(k, self.patients[k]) for k in sorted(members)]
        responses = tuple(y for _, x in patients if (y := x.outcome(outcome)) != MISSING)
        pending = ((k, x.patient) for k, x in patients if k in self._pending)
        awaited = tuple(self._numbers[k] if name is None else name for k, name in pending)
        return responses, Progress(needed, evidence, places, awaited, weighs)
