"""A trial's outcomes, with the totals that rules ask for."""

from collections import Counter
from collections.abc import Hashable
from copy import copy
from typing import Any, Self

import numpy as np

from ...data import DataError
from ...models.arrays import Array

_NUMBER = (float, int, np.number)


class Ledger:
    """A cohort ends when its label changes. Without labels, when it is full or the dose changes."""

    def __init__(self, doses: Array, cohort_size: int) -> None:
        self.cohort_size = cohort_size
        self._places = {dose: k for k, dose in enumerate(doses.tolist())}
        self._dose = self._label = None  # the latest subject's
        self.cohorts: list[int] = []
        self.counts: Counter[tuple[float, float]] = Counter()
        self.subjects, self.responses = [0.0] * len(doses), [0.0] * len(doses)
        self.last_dose: float | None = None
        self.last_responses: tuple[float, ...] = ()
        self._labels: set[Hashable] = set()

    def branch(self) -> Self:
        """A copy that goes its own way."""
        twin = copy(self)
        twin.__dict__ = {name: copy(value) for name, value in vars(self).items()}
        return twin

    def add(self, dose: float, response: float, label: Hashable) -> None:
        if not self.cohorts:
            opens = True
        elif label is None:
            opens = dose != self._dose or len(self.last_responses) >= self.cohort_size
        else:
            opens = label != self._label
        if opens and label is not None:
            if label in self._labels:
                raise DataError(f"cohort {label} comes again after a later one: put rows in order")
            self._labels.add(label)
        self.last_dose = dose if opens or self.last_dose is None else min(dose, self.last_dose)
        self.last_responses = (response,) if opens else (*self.last_responses, response)
        self.cohorts.append((self.cohorts[-1] if self.cohorts else 0) + opens)
        self._dose, self._label = dose, label
        self.counts[dose, response] += 1
        if (place := self._places.get(dose)) is not None:
            self.subjects[place] += 1
            self.responses[place] += response


def as_entries(dose: Any, response: Any, cohort: Any) -> list[tuple[float, float, Hashable]]:
    """One entry for each response. A single dose or cohort serves them all."""
    try:
        if isinstance(dose, _NUMBER) and isinstance(response, _NUMBER) and cohort is None:
            return [(float(dose), float(response), None)]
        doses = np.asarray(dose, float)
        responses = np.atleast_1d(np.asarray(response, float))
    except (TypeError, ValueError) as error:
        raise DataError(f"doses and responses must be numbers: {error}") from None
    if responses.ndim > 1 or not {doses.shape, np.shape(cohort)} <= {(), responses.shape}:
        raise DataError("give one dose and cohort, or one for each response")
    columns = (np.broadcast_to(x, responses.shape).tolist() for x in (doses, responses, cohort))
    return list(zip(*columns, strict=True))
