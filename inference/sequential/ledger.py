"""A trial's patients: those who count in the posterior, and each stratum's course."""

from collections import Counter
from collections.abc import Hashable
from copy import copy
from typing import Self

from ...data import DataError
from ...data.responses.outcomes import EVALUABLE, PENDING
from ...models.dose_response.rows import MISSING, Row
from .course import Course, Patient, weight
from .design.design import Design


class Ledger:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.patients: list[Patient] = []
        self.courses: dict[Row, Course] = {}
        self.counts: Counter[Row] = Counter()  # of the rows in the posterior
        self.pending: set[int] = set()
        self._ids: set[Hashable] = set()
        self._places: list[int] = []  # each patient's, in their course

    def branch(self) -> Self:
        """A copy that goes its own way."""
        twin = copy(self)
        twin.__dict__ = {x: y if x == "design" else copy(y) for x, y in vars(self).items()}
        twin.courses = {given: course.branch() for given, course in self.courses.items()}
        return twin

    def course(self, given: Row) -> Course:
        if given not in self.courses:
            self.courses[given] = Course(self.design)
        return self.courses[given]

    def add(self, patient: Patient) -> Row | None:
        """Returns the row that should go into the posterior, if any."""
        if patient.patient is not None:
            if patient.patient in self._ids:
                raise DataError(f"patient {patient.patient} is repeated")
            self._ids.add(patient.patient)
        place = len(self.patients)
        self._places.append(self.course(patient.given).enrol(patient, place + 1))
        self.patients.append(patient)
        return self.revise(place, patient)

    def revise(self, place: int, patient: Patient) -> Row | None:
        """As `add`, for news of a patient who was pending."""
        self.patients[place] = patient
        self.courses[patient.given].revise(self._places[place], patient)
        if patient.status == PENDING:
            self.pending.add(place)
            return None
        self.pending.discard(place)
        evaluable = patient.status == EVALUABLE
        if not ((evaluable or patient.assessed) and self.design.informs(patient.dose)):
            return None
        row = patient.row(patient.response if evaluable else MISSING)
        self.counts[row] += 1
        return row

    def partial_outcomes(self) -> tuple[tuple[Row, float], ...]:
        """The pending patients of whom anything is known, as `Pending` takes them."""
        design = self.design
        pairs = ((self.patients[k], weight(design, self.patients[k])) for k in self.pending)
        known = ((x, w) for x, w in pairs if (w > 0 or x.assessed) and design.informs(x.dose))
        return tuple(sorted((x.row(1.0), w) for x, w in known))

    def cohort_numbers(self) -> list[int]:
        """Each patient's cohort within their stratum, from 1."""
        numbers = {given: course.cohort_numbers() for given, course in self.courses.items()}
        return [numbers[x.given][k] for x, k in zip(self.patients, self._places, strict=True)]
