"""A trial's patients so far, and the posterior that follows from them."""

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from ...data import DataError
from ...data.recipes import call
from ...data.responses.outcomes import EVALUABLE
from ...models.dose_response.doses import dose_text
from ...models.dose_response.rows import Row
from ..seeds import Seed, chosen_seed
from . import listing
from .course import Patient
from .design.comparators import RuleBased
from .design.design import Design, as_design, check_particles
from .design.outcomes import most_columns
from .design.priors import prior_posterior
from .entry import admitted, as_patients, read_for, shows_placebo, table_patients, updated
from .ledger import Ledger
from .posterior.rivals import Posterior
from .result import DoseResponseResult

MOST_CELLS = 300_000_000  # particles × doses × outcomes


@dataclass(slots=True)
class _Progress:
    """What follows from the patients. `finished` leaves out the pending, and `whole` does not."""

    ledger: Ledger
    finished: Posterior
    whole: Posterior | None = None


class Enrolment(DoseResponseResult):
    """The part of a `Trial` that takes patients in."""

    def __init__(
        self, design: Design | RuleBased, particles: int | None = None, random_seed: Seed = None
    ) -> None:
        self.design = design = as_design(design)
        self.model = design.model
        self.units, self.headers, self.notes, self._accounts = {}, {}, (), ()
        self.particles = design.particles if particles is None else particles
        self.random_seed = design.random_seed if random_seed is None else chosen_seed(random_seed)
        check_particles(self.particles)
        self._cells = len(design.doses) * most_columns(design.model.rows, design.cohort_size)
        if self.particles * self._cells > MOST_CELLS:
            raise ValueError("the look-ahead would need over 2 GB: use fewer particles or doses")
        self.given: Row = design.given
        self._entered: list[Patient] = []
        self._progress: _Progress | None = None

    def _prior(self, seed: int) -> Any:
        prior = prior_posterior(self.design, self.particles, seed)
        prior.given = self.given
        return prior

    def after(self, dose: Any, *outcomes: Any, **values: Any) -> Self:
        """A copy that has also had these patients, who are given as for `observe`."""
        twin = self.branch()
        twin.observe(dose, *outcomes, **values)
        return twin

    @property
    def recipe(self) -> str:
        options = {"particles": self.particles, "random_seed": self.random_seed}
        code = call("Trial", {"design": self.design}, options)
        if self._entered:
            code += call(".after", {}, listing.as_entered(self.model.rows, self._entered))
        return code + call(".at", {}, self.stratum) * (self.given != self.design.given)

    @property
    def entered(self) -> tuple[Patient, ...]:
        """The patients as they were given, which `add` takes."""
        return tuple(self._entered)

    def branch(self) -> Self:
        """A copy that goes its own way."""
        twin = copy(self)
        twin._entered = list(self._entered)
        twin._progress = _Progress(self._now.ledger.branch(), self._now.finished.branch())
        return twin

    def at(self, **given: Any) -> Self:
        """A copy of the trial as it stands, whose answers are for this stratum."""
        twin = self.branch()
        twin.turn_to(self.design.stratum(given))
        return twin

    @property
    def stratum(self) -> dict[str, Any]:
        """That for which it answers, by column."""
        rows = self.model.rows
        return {x: rows.label(x, y) for x, y in zip(rows.strata, self.given, strict=False)}

    def turn_to(self, given: Row) -> None:
        """`at`, in place, for a stratum that is valid."""
        now = self._now
        self.given = now.finished.given = given
        now.whole = None

    @property
    def _now(self) -> _Progress:
        """The patients are the whole state. After a failed update, they are taken in again."""
        if self._progress is None:
            fresh = _Progress(Ledger(self.design), self._prior(self.random_seed))
            self._progress = self._advanced(fresh, self._entered)
        return self._progress

    @property
    def posterior(self) -> Posterior:  # pyright: ignore[reportIncompatibleVariableOverride]
        """Given everyone who counts. With a window, that includes the pending, in part."""
        now = self._now
        if now.whole is None:
            pending = now.ledger.partial_outcomes() if now.ledger.pending else ()
            now.whole = now.finished.with_pending(pending) if pending else now.finished
        return now.whole

    def observe(
        self,
        dose: Any,
        response: Any = None,
        cohort: Any = None,
        follow_up: Any = None,
        *,
        patient: Any = None,
        status: Any = None,
        role: Any = None,
        **values: Any,
    ) -> None:
        """Add one patient or arrays of them. If any is refused, the trial stays as it was.

        Without `cohort` labels, a cohort ends when it is full or the dose changes. A response may
        be "pending" or "not evaluable", and a 0 is pending until its `follow_up` reaches the
        window. `patient` is an id, and `role` is "escalation", "backfill" or "placebo".

        Several outcomes, and any strata, are given by name. An outcome that is None is not known.
        """
        labels = {"cohort": cohort, "patient": patient, "status": status, "role": role}
        values |= {} if response is None and values else {"response": response}
        self.add(as_patients(self.design, dose, values, follow_up=follow_up, **labels))

    def observe_table(self, outcomes: Any, **options: Any) -> None:
        """Add the rows of a file or a DataFrame, or `Responses`.

        An escalation reads them by `read_patients`, and an assay by `read_responses`, with the
        design's `columns` and these `options`.
        """
        read = read_for(self.design, outcomes, options)
        self.add(*table_patients(self.design, read, "dose" in {**self.design.columns, **options}))
        self.units, self.headers = self.units | read.units, read.columns
        self.notes += read.notes
        self._accounts += (read.account,) if read.account else ()

    def add(self, patients: Sequence[Patient], rows: Any = None) -> None:
        """`observe`, for records. Errors name their `rows`."""
        design = self.design
        if design.may_have_placebo and shows_placebo(design, [*self._entered, *patients]):
            twin = type(self)(design.with_placebo(), self.particles, self.random_seed)
            twin.add(self._entered)
            twin.add(patients, rows)
            note = f"Took the dose {design.doses[0]:g} as placebo: real doses share its cohorts."
            self._become(twin, (*self.notes, note))
            return
        progress = self._now  # until all are in, so nothing needs undoing
        self._progress = None
        self._advanced(progress, patients, rows)
        self._entered += patients
        self._progress = progress

    def _become(self, twin: Self, notes: tuple[str, ...]) -> None:
        kept = {
            "units": self.units,
            "headers": self.headers,
            "notes": notes,
            "_accounts": self._accounts,
        }
        twin.turn_to(self.given)
        self.__dict__ = vars(twin) | kept

    def _advanced(self, now: _Progress, patients: Sequence[Patient], rows: Any = None) -> _Progress:
        now.whole = None
        for place, given in enumerate(patients):
            try:
                if counted := now.ledger.add(admitted(self.design, given)):
                    now.finished.absorb({counted: 1.0})
            except DataError as error:
                row = "" if rows is None else f"row {rows[place]}, "
                known = given.status == EVALUABLE
                outcome = (
                    f"{self.model.rows.response} {given.response:g}" if known else given.status
                )
                raise DataError(
                    f"{row}{outcome} at dose {dose_text(given.dose)}: {error}"
                ) from None
        return now

    def update(
        self, patient: Hashable, response: Any = None, follow_up: Any = None, **outcomes: Any
    ) -> None:
        """Replace what is known of the patient with this id, as when one is no longer pending.

        Of several outcomes, those that are not named stay as they were.
        """
        places = [k for k, x in enumerate(self._entered) if x.patient == patient]
        if not places or patient is None:
            raise DataError(f"the trial has no patient {patient!r}")
        entered = list(self._entered)
        by_name = outcomes or self.model.rows.others
        outcomes |= {} if response is None and by_name else {"response": response}
        entered[places[0]] = updated(self.design, entered[places[0]], outcomes, follow_up)
        twin = type(self)(self.design, self.particles, self.random_seed)
        twin.add(entered)
        self._become(twin, self.notes)

    def revise(self, news: dict[int, Patient]) -> None:
        """A quick `update` of pending patients, by their places, with records that are valid."""
        now = self._now
        self._progress = None
        now.whole = None
        for place, patient in news.items():
            self._entered[place] = patient
            if counted := now.ledger.revise(place, patient):
                now.finished.absorb({counted: 1.0})
        self._progress = now

    @property
    def patients(self) -> pd.DataFrame:
        """Everyone treated. `weight` is how much of an evaluable patient each counts as."""
        return listing.patients(self._now.ledger)

    @property
    def outcomes(self) -> pd.DataFrame:
        """Dose, outcomes, strata and cohort, from 1, of those who are finished and count."""
        return listing.outcomes(self._now.ledger)

    @property
    def account(self) -> str:
        """How any table was read, and how many patients count."""
        return " ".join([*self._accounts, listing.account(self._now.ledger)])
