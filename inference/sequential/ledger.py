"""A trial's patients, with the cohorts and totals that rules ask for."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Hashable
from copy import copy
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
from .design.design import Design
from .design.lookahead import Lookahead
from .design.state import Progress, State, Tally


class Patient(NamedTuple):
    """`response` is NaN unless the patient is evaluable. `follow_up` is in the window's unit."""

    dose: float
    response: float
    cohort: Hashable = None
    patient: Hashable = None
    status: str = EVALUABLE
    role: str = ESCALATION
    follow_up: float = math.nan


class _Cohort(NamedTuple):
    label: Hashable
    dose: float  # its lowest
    members: tuple[int, ...]  # places in `Ledger.patients`
    places: int  # members who are, or may become, evaluable

    @property
    def rank(self) -> list[Any]:
        return cohort_rank(self.label) or []


class Ledger:
    """Escalation patients form cohorts, in the order of their numbers or else of their entry.

    Without labels, a cohort ends when it is full or the dose changes.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self._levels = {dose: k for k, dose in enumerate(design.doses.tolist())}
        self.patients: list[Patient] = []
        self.cohorts: list[_Cohort] = []
        self.counts: Counter[tuple[float, float]] = Counter()  # of the outcomes in the posterior
        self.pending: set[int] = set()
        self.any_toxicity = False
        self._ids: set[Hashable] = set()
        self._labels: set[Hashable] = set()
        # By level: evaluable patients, then their responses; in the escalation, then as backfill.
        self._totals = [0.0] * (4 * len(design.doses))

    def branch(self) -> Self:
        """A copy that goes its own way."""
        twin = copy(self)
        twin.__dict__ = {x: y if x == "design" else copy(y) for x, y in vars(self).items()}
        return twin

    def add(self, patient: Patient) -> bool:
        """Returns whether the patient's outcome should go into the posterior."""
        if patient.patient is not None:
            if patient.patient in self._ids:
                raise DataError(f"patient {patient.patient} is repeated")
            self._ids.add(patient.patient)
        if patient.role == ESCALATION:
            self._join_cohort(patient)
        self.patients.append(patient)
        return self.revise(len(self.patients) - 1, patient)

    def revise(self, place: int, patient: Patient) -> bool:
        """As `add`, for news of a patient who was pending."""
        self.patients[place] = patient
        if patient.status == PENDING:
            self.pending.add(place)
            return False
        self.pending.discard(place)
        if patient.status == NOT_EVALUABLE or not self.design.informs(patient.dose):
            return False
        self.counts[patient.dose, patient.response] += 1
        if (level := self._levels.get(patient.dose)) is not None:
            at = 4 * level + 2 * (patient.role == BACKFILL)
            self._totals[at] += 1
            self._totals[at + 1] += patient.response
        self.any_toxicity |= patient.response > 0 and patient.role != PLACEBO
        return True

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
            cohorts[at] = _Cohort(name, min(dose, patient.dose), (*members, place), places + counts)
        else:
            cohorts.insert(at + 1, _Cohort(label, patient.dose, (place,), int(counts)))
            self._labels.add(label)

    def _is_full(self, cohort: _Cohort) -> bool:
        return cohort.places >= self.design.active_size(cohort.dose, self.any_toxicity)

    def weight(self, patient: Patient) -> float:
        """How much of an evaluable patient this one is: the share of the window, if pending."""
        if patient.status == PENDING and self.design.weighs_pending:
            share = patient.follow_up / self.design.window
            return share if share < 1 else 0.0  # past the window, the outcome awaits a ruling
        return float(patient.status == EVALUABLE)

    def partial_outcomes(self) -> tuple[tuple[float, float], ...]:
        """The dose and the weight of each pending patient who has one."""
        pairs = ((self.patients[k].dose, self.weight(self.patients[k])) for k in self.pending)
        return tuple(sorted(x for x in pairs if x[1] > 0 and self.design.informs(x[0])))

    def cohort_numbers(self) -> list[int]:
        """Each patient's cohort, from 1. Backfill and placebo take the number of their time."""
        by_place = {k: n for n, cohort in enumerate(self.cohorts, 1) for k in cohort.members}
        by_label = {x.label: n for n, x in enumerate(self.cohorts, 1) if x.label is not None}
        numbers = [1]
        for place, patient in enumerate(self.patients):
            numbers.append(by_place.get(place) or by_label.get(patient.cohort, numbers[-1]))
        return numbers[1:]

    def state(self, look: Lookahead, final: bool) -> State:
        totals = np.array(self._totals).reshape(-1, 2, 2).transpose(1, 2, 0)
        own, pooled = Tally(*totals[0]), Tally(*(totals[0] + totals[1]))
        waiting = np.zeros(len(own.subjects))
        for patient in map(self.patients.__getitem__, self.pending):
            if (level := self._levels.get(patient.dose)) is not None:
                waiting[level] += 1
        last_dose = None
        responses = ()
        progress = Progress()
        if final:  # as though the trial had just cleared the highest dose that it tried
            counted = (x for x in self.patients if x.status == EVALUABLE)
            last_dose = max((x.dose for x in counted if x.role == ESCALATION), default=None)
        elif self.cohorts:
            last_dose = self.cohorts[-1].dose
            responses, progress = self._current()
        common = look, look.doses, len(self.patients), own.subjects, own.responses
        return State(*common, last_dose, responses, pooled, waiting, progress, final)

    def _current(self) -> tuple[tuple[float, ...], Progress]:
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
            weight = sum(self.weight(self.patients[k]) for k in cohort.members)
            # A cohort that was itself full is no part of the next, but its follow-up is evidence.
            counting &= cohort is last or (places < needed and cohort.places < needed)
            places += cohort.places * counting
            evidence += weight * (counting or weighs)
            seen += weight
            members += cohort.members
        patients = [(k, self.patients[k]) for k in sorted(members)]
        responses = tuple(x.response for _, x in patients if x.status == EVALUABLE)
        pending = ((k, x.patient) for k, x in patients if k in self.pending)
        awaited = tuple(k + 1 if name is None else name for k, name in pending)
        return responses, Progress(needed, evidence, places, awaited, weighs)
