"""A trial: a protocol, and its patients so far."""

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...data import DataError
from ...data.responses.outcomes import BACKFILL, EVALUABLE, NOT_EVALUABLE, PENDING, PLACEBO
from ...models.arrays import Array
from ..seeds import Seed, chosen_seed
from .design.comparators import RuleBased
from .design.decision import Recommendation, decide, safest, scored, unrestricted
from .design.design import Design, as_design, check_particles, dose_grid
from .design.lookahead import Candidates, Lookahead
from .entry import admitted, as_patients, read_for, shows_placebo, table_patients
from .ledger import Ledger, Patient
from .posterior.belief import Belief
from .posterior.counts import Counts
from .posterior.problems import model_problems
from .posterior.record import as_idata
from .posterior.rivals import Posterior
from .result import DoseResponseResult

_MOST_CELLS = 300_000_000  # particles × doses × outcomes
_MOST_PATHS = 100_000
_PANEL = 6  # independent runs
_PANEL_GROWTH, _MOST_GROWTH = 4, 16  # of their particles, while they differ


@dataclass(slots=True)
class _Progress:
    """What follows from the patients. `finished` leaves out the pending, and `whole` does not."""

    ledger: Ledger
    finished: Posterior
    whole: Posterior | None = None


class Trial(DoseResponseResult):
    """The same patients, in the same order, give the same decisions however they are entered.

    `particles` and `random_seed` default to the protocol's.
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
        columns = design.cohort_size + 1 if design.model.outcomes == "binary" else 160
        self._cells = len(design.doses) * columns
        if self.particles * self._cells > _MOST_CELLS:
            raise ValueError("the look-ahead would need over 2 GB: use fewer particles or doses")
        self._entered: list[Patient] = []
        self._progress: _Progress | None = None
        self._candidates: Any = None

    def _prior(self, particles: int, seed: int) -> Any:
        design = self.design
        if isinstance(design.model, RuleBased):
            return Counts(design.doses, self.random_seed)
        models = enumerate(design.models.items())
        beliefs = {name: Belief(model, particles, seed, run) for run, (name, model) in models}
        return Posterior(
            beliefs, design.dose_range, self.random_seed, design.weights, design.least_dose
        )

    @property
    def _now(self) -> _Progress:
        """The patients are the whole state. After a failed update, they are taken in again."""
        if self._progress is None:
            fresh = _Progress(Ledger(self.design), self._prior(self.particles, self.random_seed))
            self._progress = self._advanced(fresh, self._entered)
        return self._progress

    @property
    def posterior(self) -> Posterior:  # pyright: ignore[reportIncompatibleVariableOverride]
        """Given everyone who counts. With a window, that includes the pending, in part."""
        now = self._now
        if now.whole is None:
            partial = now.ledger.partial_outcomes() if now.ledger.pending else ()
            now.whole = now.finished.with_pending(partial) if partial else now.finished
        return now.whole

    def observe(
        self,
        dose: Any,
        response: Any,
        cohort: Any = None,
        follow_up: Any = None,
        *,
        patient: Any = None,
        status: Any = None,
        role: Any = None,
    ) -> None:
        """Add one patient or arrays of them. If any is refused, the trial stays as it was.

        Without `cohort` labels, a cohort ends when it is full or the dose changes. A response may
        be "pending" or "not evaluable", and a 0 is pending until its `follow_up` reaches the
        window. `patient` is an id, and `role` is "escalation", "backfill" or "placebo".
        """
        labels = {"cohort": cohort, "patient": patient, "status": status, "role": role}
        self.add(as_patients(dose, response, follow_up=follow_up, **labels))

    def observe_table(self, outcomes: Any, **options: Any) -> None:
        """Add the rows of a file or a DataFrame, or `Responses`.

        An escalation reads them by `read_patients`, and an assay by `read_responses`, with the
        design's `columns` and these `options`.
        """
        read = read_for(self.design, outcomes, options)
        table = table_patients(self.design, read, "dose" in {**self.design.columns, **options})
        self.add(as_patients(**{x: table[x] for x in Patient._fields if x in table}), table.index)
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
        self.__dict__ = vars(twin) | kept

    def _advanced(self, now: _Progress, patients: Sequence[Patient], rows: Any = None) -> _Progress:
        now.whole = None
        for place, given in enumerate(patients):
            try:
                if now.ledger.add(patient := admitted(self.design, given)):
                    now.finished.absorb({(patient.dose, patient.response): 1.0})
            except DataError as error:
                row = "" if rows is None else f"row {rows[place]}, "
                known = given.status == EVALUABLE
                outcome = f"response {given.response:g}" if known else given.status
                raise DataError(f"{row}{outcome} at dose {given.dose:g}: {error}") from None
        return now

    def update(self, patient: Hashable, response: Any, follow_up: Any = None) -> None:
        """Replace what is known of the patient with this id, as when one is no longer pending."""
        places = [k for k, x in enumerate(self._entered) if x.patient == patient]
        if not places or patient is None:
            raise DataError(f"the trial has no patient {patient!r}")
        entered = list(self._entered)
        dose, _, cohort, _, _, role, _ = entered[places[0]]
        labels = {"cohort": cohort, "patient": patient, "role": role}
        (entered[places[0]],) = as_patients(dose, response, follow_up=follow_up, **labels)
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
            if now.ledger.revise(place, patient):
                now.finished.absorb({(patient.dose, patient.response): 1.0})
        self._progress = now

    def _look(self) -> Lookahead:
        posterior, design = self.posterior, self.design
        if self._candidates is None or not self._candidates.serves(posterior):
            shared = design.shared.get("candidates")
            fits = shared is not None and shared.serves(posterior)
            self._candidates = shared if fits else Candidates(posterior, design.doses)
            if all(x.fixed and x.theta is x.prior_theta for x in posterior.beliefs):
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
        return pd.Series(values, pd.Index(look.doses, name="dose"), name=self.design.utility_name)

    def _decide_on(self, look: Lookahead, final: bool) -> Recommendation:
        design = self.design
        if final and not design.selects_by_utility:
            scaled = look.posterior.scaled
            values = -np.abs(scaled(look.doses) - scaled(look.posterior.target_median()))
        else:
            look, values = self._utilities(look)
        if not (design.rules or final):
            return unrestricted(design, look.doses, values)
        ledger = self._now.ledger
        return decide(design, ledger.state(look, final), values, ledger.any_toxicity)

    def decide(self, final: bool = False) -> Recommendation:
        """The next dose or the `final` one. Under rules, neither rests on the seed."""
        if self.posterior.exact or not self.design.rules:
            return self._decide_on(self._look(), final)
        batch = dict(sorted(self._now.ledger.counts.items()))
        partial = self._now.ledger.partial_outcomes()
        particles = self.particles
        while True:  # until a panel of independent runs agrees
            decisions = []
            for seed in range(_PANEL):
                posterior = self._prior(particles, seed)
                if batch:
                    posterior.absorb(batch)
                posterior = posterior.with_pending(partial) if partial else posterior
                look = Lookahead(posterior, Candidates(posterior, self.design.doses), self.design)
                decisions.append(self._decide_on(look, final))
            decision = safest(decisions, particles)
            particles *= _PANEL_GROWTH
            affordable = min(_MOST_GROWTH * self.particles, _MOST_CELLS // self._cells)
            if not decision.close_call or particles > affordable:
                return decision

    def recommend(self) -> Recommendation:
        """The admissible dose of highest utility, or a stop, with the reasons.

        When an escalation has run its course, the table is that of the selection.
        """
        decision = self.decide()
        if decision.stop and not decision.unsafe and self.design.escalates:
            decision = replace(decision, _table=self.decide(final=True)._table)
        return replace(decision, account=self.account) if self._accounts else decision

    def select(self) -> float | None:
        """The dose to report at the end, or None if none is safe.

        It is the admissible dose that best meets a closeness or interval utility, or else the one
        nearest the target's median. An escalation never selects above the doses that it has tried,
        and which cohort came last plays no part.
        """
        design = self.design
        if design.continuous and not design.selects_by_utility:
            return float(np.clip(self.posterior.target_median(), design.doses[0], design.doses[-1]))
        return self.decide(final=True).dose

    def pathways(self, cohorts: int = 2) -> pd.DataFrame:
        """The decisions after every number of toxicities in each of the next `cohorts`.

        A row has dose_1, toxicities_1, dose_2 and so on. A missing dose means that the trial stops.
        Patients who are pending stay so.
        """
        if self.model.outcomes != "binary":
            raise ValueError("pathways need a binary response")
        if not 1 <= cohorts <= 16 or (self.design.cohort_size + 1) ** cohorts > _MOST_PATHS:
            raise ValueError(f"ask for at least one cohort, and at most {_MOST_PATHS:,} pathways")

        def paths(trial: Trial, left: int) -> list[list[Any]]:
            decision = trial.decide()
            if (dose := decision.dose) is None or not left:
                return [[dose] + [None] * 2 * left]
            found = []
            for toxicities in range(decision.cohort_size + 1):
                twin = copy(trial)
                twin._entered = list(trial._entered)
                twin._progress = _Progress(trial._now.ledger.branch(), trial._now.finished.branch())
                twin.observe(dose, np.arange(decision.cohort_size) < toxicities, f"pathway {left}")
                found += [[dose, toxicities, *rest] for rest in paths(twin, left - 1)]
            return found

        *names, _ = (f"{x}_{k}" for k in range(1, cohorts + 2) for x in ("dose", "toxicities"))
        table = pd.DataFrame(paths(self, cohorts), columns=names, dtype=float)
        return table.astype({name: "Int64" for name in names if name.startswith("toxicities")})

    def curve(self, doses: Any = None, prob: float = 0.95) -> xr.Dataset:
        """The expected response, by default at the design's doses."""
        return super().curve(self.design.doses if doses is None else doses, prob)

    def prior_table(self, prob: float = 0.95) -> pd.DataFrame:
        """The prior's expected response by dose and, for a binary one, its effective sample size.

        That is a + b of the beta distribution with the same mean and SD.
        """
        table = self._prior(self.particles, 0).curve(self.design.doses, prob).to_dataframe()
        if self.model.outcomes != "binary":
            return table
        return table.assign(ess=table["mean"] * (1 - table["mean"]) / table["sd"] ** 2 - 1)

    @property
    def patients(self) -> pd.DataFrame:
        """Everyone treated. `weight` is how much of an evaluable patient each counts as."""
        ledger = self._now.ledger
        table: Any = pd.DataFrame(ledger.patients, columns=np.array(Patient._fields))
        numbered = list(enumerate(zip(ledger.patients, ledger.cohort_numbers(), strict=True), 1))
        table["patient"] = [k if x.patient is None else x.patient for k, (x, _) in numbered]
        table["cohort"] = [n if x.cohort is None else x.cohort for _, (x, n) in numbered]
        table["weight"] = [ledger.weight(x) * self.design.informs(x.dose) for x in ledger.patients]
        order = ["patient", "cohort", "role", "dose", "status", "response", "follow_up", "weight"]
        numbers = dict.fromkeys(("dose", "response", "follow_up", "weight"), float)
        return table[order].astype(numbers)

    @property
    def outcomes(self) -> pd.DataFrame:
        """Dose, response and cohort, from 1, of those whose outcome is in the posterior."""
        table = self.patients.assign(cohort=self._now.ledger.cohort_numbers())
        table = table[(table["status"] == EVALUABLE) & (table["weight"] > 0)].reset_index(drop=True)
        whole = "float64" if self.model.outcomes == "continuous" else "int64"
        return table[["dose", "response", "cohort"]].astype({"response": whole, "cohort": int})

    @property
    def account(self) -> str:
        """How any table was read, and how many patients count."""
        patients = self._now.ledger.patients
        counted = sum(self._now.ledger.counts.values())
        others = {x: sum(p.status == x for p in patients) for x in (PENDING, NOT_EVALUABLE)}
        others |= {x: sum(p.role == x for p in patients) for x in (BACKFILL, PLACEBO)}
        listed = ", ".join(f"{count} {word}" for word, count in others.items() if count)
        people = "patients" if self.design.escalates else "subjects"
        aside = f" ({listed})" if listed else ""
        line = f"{counted} of {len(patients)} {people} count in full{aside}."
        if self.design.weighs_pending and all(np.isnan(x.follow_up) for x in patients):
            line += " No follow-up is given, so each outcome is taken as final." * bool(patients)
        return " ".join([*self._accounts, line])

    @property
    def model_probabilities(self) -> pd.Series:
        return pd.Series(self.posterior.probabilities, self.posterior.names, name="probability")

    @property
    def idata(self) -> Any:
        """ArviZ data; for rivals, a dict of them, which `az.compare` takes."""
        if not self.posterior.beliefs:
            raise ValueError("a rule-based design has no model, and so no ArviZ data")
        rows = self.outcomes[["dose", "response"]].to_numpy(float)
        draws = self.particles, self.random_seed
        trees = [as_idata([belief], rows, *draws) for belief in self.posterior.beliefs]
        return dict(zip(self.posterior.names, trees, strict=True)) if len(trees) > 1 else trees[0]

    @property
    def problems(self) -> list[str]:
        """Reasons not to trust the estimates, in words. Empty if there are none."""
        ledger = self._now.ledger
        unused = sum(x.response > 0 and not self.design.informs(x.dose) for x in ledger.patients)
        found = model_problems(self.posterior, ledger.counts) if self.posterior.beliefs else []
        left_out = f"{unused} on placebo had a toxicity, which the model leaves out."
        return [left_out, *found] if unused else found

    def __repr__(self) -> str:
        size = f"{len(self._entered)} subjects so far."
        return "\n".join([repr(self.design), size, *self._target_lines(), *self.problems])
