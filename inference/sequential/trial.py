"""A trial: a protocol, and the outcomes so far."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...data import DataError, Responses, read_responses
from ...models.arrays import Array
from ..seeds import Seed, chosen_seed
from .design.decision import Recommendation, decide, safest, scored, unrestricted
from .design.design import Design, check_particles
from .design.lookahead import Candidates, Lookahead
from .design.rules import State
from .ledger import Ledger, as_entries
from .posterior.belief import Belief
from .posterior.problems import model_problems
from .posterior.record import as_idata
from .posterior.rivals import Posterior
from .result import DoseResponseResult

_MOST_CELLS = 300_000_000  # particles × doses × outcomes
_MOST_PATHS = 100_000
_PANEL = 6  # independent runs
_PANEL_GROWTH, _MOST_GROWTH = 4, 16  # of their particles, while they differ


class _Progress(NamedTuple):  # what follows from the outcomes
    ledger: Ledger
    posterior: Posterior


class Trial(DoseResponseResult):
    """The same outcomes, in the same order, give the same decisions however they are entered.

    `particles` and `random_seed` default to the protocol's.
    """

    def __init__(
        self, design: Design, particles: int | None = None, random_seed: Seed = None
    ) -> None:
        self.design, self.model = design, design.model
        self.units, self.notes = {}, ()
        self.particles = design.particles if particles is None else particles
        self.random_seed = design.random_seed if random_seed is None else chosen_seed(random_seed)
        check_particles(self.particles)
        columns = design.cohort_size + 1 if design.model.outcomes == "binary" else 160
        self._cells = len(design.doses) * columns
        if self.particles * self._cells > _MOST_CELLS:
            raise ValueError("the look-ahead would need over 2 GB: use fewer particles or doses")
        self._entries: list[Any] = []
        self._progress: _Progress | None = None
        self._candidates = Candidates(self.posterior, design.doses)
        if self.posterior.exact:
            self._candidates = design.shared.setdefault("candidates", self._candidates)

    def _prior(self, particles: int, seed: int) -> Posterior:
        models = enumerate(self.design.models.items())
        beliefs = {name: Belief(model, particles, seed, run) for run, (name, model) in models}
        return Posterior(beliefs, self.design.dose_range, self.random_seed)

    @property
    def _now(self) -> _Progress:
        """The outcomes are the whole state. After a failed update, they are taken in again."""
        if self._progress is None:
            ledger = Ledger(self.design.doses, self.design.cohort_size)
            fresh = _Progress(ledger, self._prior(self.particles, self.random_seed))
            self._progress = self._advanced(fresh, self._entries)
        return self._progress

    @property
    def posterior(self) -> Posterior:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self._now.posterior

    def observe(self, dose: Any, response: Any, cohort: Any = None) -> None:
        """Add one outcome or arrays of them. If any is refused, the trial stays as it was.

        Without `cohort` labels, a cohort ends when it is full or the dose changes.
        """
        self._add_all(as_entries(dose, response, cohort))

    def observe_table(self, outcomes: Any) -> None:
        """Add the rows of a file, or of anything else that `read_responses` takes or gives."""
        read = outcomes if isinstance(outcomes, Responses) else read_responses(outcomes)
        table = read.outcomes
        entries = as_entries(table["dose"], table["response"], table.get("cohort"))
        self._add_all(entries, table.index)
        self.units, self.notes = self.units | read.units, self.notes + read.notes

    def _add_all(self, entries: Sequence[Any], rows: Any = None) -> None:
        progress, self._progress = self._now, None  # until all are in, so nothing needs undoing
        self._advanced(progress, entries, rows)
        self._entries += entries
        self._progress = progress

    def _advanced(self, progress: _Progress, entries: Sequence[Any], rows: Any = None) -> _Progress:
        for place, (dose, response, cohort) in enumerate(entries):
            try:
                for model in self.design.models.values():
                    model.check_doses((dose,))
                    model.check_response(response)
                progress.ledger.add(dose, response, cohort)
                progress.posterior.absorb({(dose, response): 1.0})
            except DataError as error:
                row = "" if rows is None else f"row {rows[place]}, "
                raise DataError(f"{row}response {response:g} at dose {dose:g}: {error}") from None
        return progress

    def _look(self) -> Lookahead:
        if not self._candidates.serves(self.posterior):
            self._candidates = Candidates(self.posterior, self.design.doses)
        return Lookahead(self.posterior, self._candidates, self.design)

    def _utilities(self, look: Lookahead) -> tuple[Lookahead, Array]:
        design = self.design
        values = scored(self.design.utility, look)
        for _ in range(2 if design.continuous else 0):
            # A finer grid beside the best dose. It is scored with the rest, on the same scale.
            doses = look.doses
            best = int(values.argmax())
            finer = np.linspace(doses[max(best - 1, 0)], doses[min(best + 1, len(doses) - 1)], 12)
            doses = np.union1d(design.doses, [*finer, doses[best]])
            look = Lookahead(self.posterior, Candidates(self.posterior, doses), design)
            values = scored(design.utility, look)
        return look, values

    def utilities(self) -> pd.Series:
        """The utility of giving the next cohort each dose."""
        look, values = self._utilities(self._look())
        return pd.Series(values, pd.Index(look.doses, name="dose"), name=self.design.utility_name)

    def _decide_on(self, look: Lookahead, final: bool) -> Recommendation:
        design, ledger = self.design, self._now.ledger
        if final and not design.selects_by_utility:
            values = -np.abs(look.doses - look.posterior.target_median())
        else:
            look, values = self._utilities(look)
        if not (design.rules or final):
            return unrestricted(design, look.doses, values)
        totals = np.array(ledger.subjects), np.array(ledger.responses)
        last = ledger.last_dose, ledger.last_responses
        state = State(look, look.doses, len(self._entries), *totals, *last)
        return decide(design, state, values, final)

    def _decide(self, final: bool) -> Recommendation:
        """Under rules, no decision rests on the seed: nodes are exact, or a panel must agree."""
        if self.posterior.exact or not self.design.rules:
            return self._decide_on(self._look(), final)
        batch = dict(sorted(self._now.ledger.counts.items()))
        particles = self.particles
        while True:
            decisions = []
            for seed in range(_PANEL):
                posterior = self._prior(particles, seed)
                if batch:
                    posterior.absorb(batch)
                look = Lookahead(posterior, Candidates(posterior, self.design.doses), self.design)
                decisions.append(self._decide_on(look, final))
            decision = safest(decisions, particles)
            particles *= _PANEL_GROWTH
            affordable = min(_MOST_GROWTH * self.particles, _MOST_CELLS // self._cells)
            if not decision.close_call or particles > affordable:
                return decision

    def recommend(self) -> Recommendation:
        """The admissible dose of highest utility, or a stop, with the reasons."""
        return self._decide(final=False)

    def select(self) -> float | None:
        """The dose to report at the end, or None if none is safe.

        It is the admissible dose that best meets a closeness or interval utility, or else the one
        nearest the target's median. An escalation never selects above the doses that it has tried.
        """
        design = self.design
        if design.continuous and not design.selects_by_utility:
            return float(np.clip(self.posterior.target_median(), design.doses[0], design.doses[-1]))
        return self._decide(final=True).dose

    def pathways(self, cohorts: int = 2) -> pd.DataFrame:
        """The decisions after every number of toxicities in each of the next `cohorts`.

        A row has dose_1, toxicities_1, dose_2 and so on. A missing dose means that the trial stops.
        """
        size = self.design.cohort_size
        if self.design.model.outcomes != "binary":
            raise ValueError("pathways need a binary response")
        if not 1 <= cohorts <= 16 or (size + 1) ** cohorts > _MOST_PATHS:
            raise ValueError(f"ask for at least one cohort, and at most {_MOST_PATHS:,} pathways")

        def paths(trial: Trial, left: int) -> list[list[Any]]:
            if (dose := trial.recommend().dose) is None or not left:
                return [[dose] + [None] * 2 * left]
            found = []
            for toxicities in range(size + 1):
                twin = copy(trial)
                twin._entries = list(trial._entries)
                twin._progress = _Progress(trial._now.ledger.branch(), trial.posterior.branch())
                twin.observe(dose, np.arange(size) < toxicities, cohort=f"pathway {left}")
                found += [[dose, toxicities, *rest] for rest in paths(twin, left - 1)]
            return found

        *names, _ = (f"{x}_{k}" for k in range(1, cohorts + 2) for x in ("dose", "toxicities"))
        table = pd.DataFrame(paths(self, cohorts), columns=names, dtype=float)
        return table.astype({name: "Int64" for name in names if name.startswith("toxicities")})

    def curve(self, doses: Any = None, prob: float = 0.95) -> xr.Dataset:
        """The expected response, by default at the design's doses."""
        return super().curve(self.design.doses if doses is None else doses, prob)

    @property
    def outcomes(self) -> pd.DataFrame:
        """Dose, response and cohort, with cohorts numbered from 1."""
        table = pd.DataFrame(self._entries, columns=["dose", "response", "cohort"])
        table = table.assign(cohort=self._now.ledger.cohorts)
        return table.astype({"dose": float, "response": self.model.observed.dtype, "cohort": int})

    @property
    def model_probabilities(self) -> pd.Series:
        return pd.Series(self.posterior.probabilities, self.posterior.names, name="probability")

    @property
    def idata(self) -> Any:
        """ArviZ data; for rivals, a dict of them, which `az.compare` takes."""
        doses, responses, _ = self.outcomes.to_numpy(float).T
        draws = self.particles, self.random_seed
        trees = [as_idata([belief], doses, responses, *draws) for belief in self.posterior.beliefs]
        return dict(zip(self.posterior.names, trees, strict=True)) if len(trees) > 1 else trees[0]

    @property
    def problems(self) -> list[str]:
        """Reasons not to trust the estimates, in words. Empty if there are none."""
        return model_problems(self.posterior, self._now.ledger.counts)

    def __repr__(self) -> str:
        size = f"{len(self._entries)} subjects so far."
        return "\n".join([repr(self.design), size, *self._target_lines(), *self.problems])
