"""A trial: a protocol, and its patients so far."""

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from ...data import DataError
from ...data.recipes import call
from ...data.responses.outcomes import EVALUABLE
from ...models.arrays import Array
from ...models.dose_response.doses import Dose, dose_index, dose_text
from ...models.dose_response.rows import Row
from ..display import Part, verdict
from ..seeds import Seed, chosen_seed
from ..summaries import FIELDS
from . import listing
from .course import Patient
from .design import contour, panel, pathways
from .design.comparators import RuleBased
from .design.decision import Recommendation, decide, scored, unrestricted
from .design.design import Design, as_design, check_particles, dose_grid
from .design.lookahead import Candidates, Lookahead
from .design.outcomes import most_columns
from .design.priors import prior_posterior
from .design.utilities import closeness, tradeoff
from .entry import admitted, as_patients, read_for, shows_placebo, table_patients, updated
from .ledger import Ledger
from .posterior.problems import model_problems, row_problems
from .posterior.record import as_idata
from .posterior.rivals import Posterior
from .result import DoseResponseResult

_MOST_CELLS = 300_000_000  # particles × doses × outcomes
_MOST_GROWTH = 16  # of the particles, in a panel


@dataclass(slots=True)
class _Progress:
    """What follows from the patients. `finished` leaves out the pending, and `whole` does not."""

    ledger: Ledger
    finished: Posterior
    whole: Posterior | None = None


class Trial(DoseResponseResult):
    """The same patients, in the same order, give the same decisions however they are entered.

    `particles` and `random_seed` default to the protocol's. If the model has strata, every patient
    is in the posterior, and the answers are for the stratum `given`.
    """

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
        if self.particles * self._cells > _MOST_CELLS:
            raise ValueError("the look-ahead would need over 2 GB: use fewer particles or doses")
        self.given: Row = design.given
        self._entered: list[Patient] = []
        self._progress: _Progress | None = None
        self._candidates: Any = None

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
            twin = Trial(design.with_placebo(), self.particles, self.random_seed)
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

    def _become(self, twin: "Trial", notes: tuple[str, ...]) -> None:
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
        twin = Trial(self.design, self.particles, self.random_seed)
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

    def _look(self) -> Lookahead:
        posterior, design = self.posterior, self.design
        if self._candidates is None or not self._candidates.serves(posterior):
            shared = design.shared.get("candidates")
            fits = shared is not None and shared.serves(posterior)
            self._candidates = shared if fits else Candidates(posterior, design.doses)
            if all(x.seedless and x.theta is x.first_theta for x in posterior.beliefs):
                design.shared["candidates"] = self._candidates
        return Lookahead(posterior, self._candidates, design)

    def _utilities(self, look: Lookahead) -> tuple[Lookahead, Array]:
        design = self.design
        values = scored(design, look)
        for _ in range(2 if design.continuous else 0):
            # A finer grid beside the best dose. It is scored with the rest, on the same scale.
            doses = look.doses
            best = int(values.argmax())
            ends = doses[max(best - 1, 0)], doses[min(best + 1, len(doses) - 1)]
            finer = dose_grid(design.model, ends, 12)
            doses = np.union1d(design.doses, [*finer, doses[best]])
            look = Lookahead(self.posterior, Candidates(self.posterior, doses), design)
            values = scored(design, look)
        return look, values

    def utilities(self) -> pd.Series:
        """The utility of giving the next cohort each dose."""
        look, values = self._utilities(self._look())
        return pd.Series(values, dose_index(look.doses), name=self.design.utility_name)

    def _decide_on(self, look: Lookahead, final: bool) -> Recommendation:
        design = self.design
        if final and design.model.tradeoff and not design.selects_by_utility:
            values = tradeoff(look)
        elif final and not (design.selects_by_utility or look.posterior.has_target):
            values = closeness(look)
        elif final and not design.selects_by_utility:
            scaled = look.posterior.scaled
            values = -np.abs(scaled(look.doses) - scaled(look.posterior.target_median()))
        else:
            look, values = self._utilities(look)
        if not (design.rules or final):
            return unrestricted(design, look.doses, values)
        course = self._now.ledger.course(self.given)
        untried = final and design.escalates and course.untried(look.doses)
        return decide(design, course.state(look, final), values, course.any_toxicity, untried)

    def decide(self, final: bool = False) -> Recommendation:
        """The next dose or the `final` one. Under rules, neither rests on the seed."""
        if not self.design.avoids_chance or self.posterior.exact:
            return self._decide_on(self._look(), final)
        ledger = self._now.ledger
        seen = dict(sorted(ledger.counts.items())), ledger.partial_outcomes(), self.given
        most = min(_MOST_GROWTH * self.particles, _MOST_CELLS // self._cells)
        return panel.agreed(
            self.design, *seen, (self.particles, most), partial(self._decide_on, final=final)
        )

    def recommend(self, **given: Any) -> Recommendation:
        """The admissible dose of highest utility, or a stop, with the reasons.

        When an escalation has run its course, the table is that of the selection. Here and below,
        a stratum may be `given` as for `at`.
        """
        if given:
            return self.at(**given).recommend()
        decision = self.decide()
        if decision.stop and not decision.unsafe and self.design.escalates:
            decision = replace(decision, _table=self.decide(final=True)._table)
        return replace(decision, account=self.account) if self._accounts else decision

    def select(self, **given: Any) -> Dose | None:
        """The dose to report at the end, or None if none is acceptable.

        It is the admissible dose that best meets a closeness, interval or tradeoff utility, or else
        the one nearest the target's median. An escalation never selects above the doses that it has
        tried, and which cohort came last plays no part.
        """
        if given:
            return self.at(**given).select()
        design = self.design
        if design.continuous and self.has_target and not design.selects_by_utility:
            return float(np.clip(self.posterior.target_median(), design.doses[0], design.doses[-1]))
        return self.decide(final=True).dose

    def pathways(self, cohorts: int = 2, **given: Any) -> pd.DataFrame:
        """The decisions after every number of toxicities in each of the next `cohorts`.

        A row has dose_1, toxicities_1, dose_2 and so on. With a second binary outcome, it also has
        how many had that, and how many had both. A missing dose means that the trial stops.
        Patients who are pending stay so.
        """
        return pathways.table(self.at(**given) if given else self, cohorts)

    def contour(self, **given: Any) -> pd.DataFrame:
        """The highest tolerable doses: those that pass overdose control, when none above does."""
        trial = self.at(**given) if given else self
        return contour.table(self.design, trial._now.ledger.course(trial.given), trial._look())

    def curve(
        self, doses: Any = None, prob: float = 0.95, outcome: str | None = None, **given: Any
    ) -> xr.Dataset:
        """The expected response or another `outcome`, by default at the design's doses."""
        posterior = (self.at(**given) if given else self).posterior
        doses = self.design.doses if doses is None else doses
        return posterior.curve(doses, prob, self.model.rows.place(outcome))

    def exceeds(self, limit: float, doses: Any = None, outcome: str | None = None) -> Array:
        """P(expected response > `limit`), by default at the design's doses."""
        doses = self.design.doses if doses is None else self.posterior.checked(doses)
        return self.posterior.exceeds(doses, limit, self.model.rows.place(outcome))

    def prior_table(self, prob: float = 0.95, outcome: str | None = None) -> pd.DataFrame:
        """The prior's expected response by dose and, for a binary one, its effective sample size.

        That is a + b of the beta distribution with the same mean and SD.
        """
        place = self.model.rows.place(outcome)
        table = self._prior(0).curve(self.design.doses, prob, place).to_dataframe()
        table = table[list(FIELDS)].set_axis(dose_index(self.design.doses))
        if self.model.rows.kinds[place] != "binary":
            return table
        return table.assign(ess=table["mean"] * (1 - table["mean"]) / table["sd"] ** 2 - 1)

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

    @property
    def model_probabilities(self) -> pd.Series:
        return pd.Series(self.posterior.probabilities, self.posterior.names, name="probability")

    def _as_arviz(self, whole: bool) -> Any:
        if not self.posterior.beliefs:
            raise ValueError("a rule-based design has no model, and so no ArviZ data")
        rows = listing.rows(self._now.ledger)
        draws = self.particles, self.random_seed
        trees = [as_idata([belief], rows, *draws, whole) for belief in self.posterior.beliefs]
        return dict(zip(self.posterior.names, trees, strict=True)) if len(trees) > 1 else trees[0]

    @property
    def idata(self) -> Any:
        """ArviZ data; for rivals, a dict of them, which `az.compare` takes."""
        return self._as_arviz(whole=False)

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | ({"particles": self.particles} if self.posterior.beliefs else {})

    @property
    def problems(self) -> list[str]:
        """Reasons not to trust the estimates, in words. Empty if there are none."""
        ledger = self._now.ledger
        unused = sum(x.response > 0 and not self.design.informs(x.dose) for x in ledger.patients)
        checked = row_problems if self.model.rows.wide else model_problems
        found = checked(self.posterior, ledger.counts) if self.posterior.beliefs else []
        found += contour.unreachable(self.design)
        if self.design.avoids_chance and not self.posterior.exact and self._is_close_call():
            found.insert(0, "The decision is too close to call, so the safer one was taken.")
        left_out = f"{unused} on placebo had a toxicity, which the model leaves out."
        return [left_out, *found] if unused else found

    def _is_close_call(self) -> bool:
        return self._has_stratum and self.decide().close_call

    @property
    def _has_stratum(self) -> bool:
        return len(self.given) == len(self.model.rows.strata)

    def overview(self) -> list[Part]:
        found: list[Part] = [repr(self.design).partition("\n")[0]]
        if self._has_stratum:
            found += replace(self.recommend(), account=self.account).overview()
        else:
            found += [self.account, "For a stratum's decision, ask `at` or `recommend` for it."]
        return [*found, *self._target_lines(), *verdict(self.problems)]

    def __repr__(self) -> str:
        size = f"{len(self._entered)} subjects so far."
        return "\n".join([repr(self.design), size, *self._target_lines(), *self.problems])
