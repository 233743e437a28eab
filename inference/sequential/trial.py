"""A trial: a protocol, and the outcomes so far."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...data import DataError, Responses, read_responses
from ...models.arrays import Array
from ..seeds import chosen_seed
from .design.decision import Recommendation, decide, safest, scored, unrestricted
from .design.design import Design, check_particles
from .design.lookahead import Candidates, Lookahead
from .design.rules import State
from .ledger import Ledger, as_entries
from .posterior.belief import Belief
from .posterior.problems import caveats
from .posterior.record import as_idata
from .posterior.rivals import Posterior

_MOST_CELLS = 300_000_000  # particles × doses × outcomes
_MOST_PATHS = 100_000
_PANEL, _PANEL_GROWTH = 6, (1, 4, 16)  # independent runs, and their particles beside the trial's


class Trial:
    """The same outcomes, in the same order, give the same decisions however they are entered.

    `particles` and `random_seed` default to the protocol's.
    """

    def __init__(
        self, design: Design, particles: int | None = None, random_seed: int | None = None
    ) -> None:
        self.design, self.units, self.notes = design, {}, ()
        self.particles = design.particles if particles is None else particles
        self.random_seed = design.random_seed if random_seed is None else chosen_seed(random_seed)
        check_particles(self.particles)
        columns = design.cohort_size + 1 if design.model.outcomes == "binary" else 160
        self._cells = len(design.doses) * columns
        if self.particles * self._cells > _MOST_CELLS:
            raise ValueError("the look-ahead would need over 2 GB: use fewer particles or doses")
        self._restart()

    def _posterior(self, particles: int, seed: int) -> Posterior:
        beliefs = {
            name: Belief(model, particles, seed, number)
            for number, (name, model) in enumerate(self.design.models.items())
        }
        return Posterior(beliefs, self.design.dose_range, self.random_seed)

    def _restart(self) -> None:
        design, self.posterior = self.design, self._posterior(self.particles, self.random_seed)
        self._ledger = Ledger(design.doses, design.cohort_size)
        self._exact = all(belief.fixed for belief in self.posterior.beliefs)
        self._candidates = Candidates(self.posterior, design.doses)
        if self._exact:
            self._candidates = design.shared.setdefault("candidates", self._candidates)

    def observe(self, dose: Any, response: Any, cohort: Any = None) -> None:
        """Add one outcome or arrays of them. If any is refused, the trial stays as it was.

        Without `cohort` labels, a cohort ends when it is full or the dose changes.
        """
        self._add_all(as_entries(dose, response, cohort))

    def observe_table(self, outcomes: Any) -> None:
        """Add the rows of a file, or of anything else that `read_responses` takes or gives."""
        read = outcomes if isinstance(outcomes, Responses) else read_responses(outcomes)
        table = read.outcomes
        self._add_all(
            as_entries(table["dose"], table["response"], table.get("cohort")), table.index
        )
        self.units, self.notes = self.units | read.units, (*self.notes, *read.notes)

    def _add_all(self, entries: Sequence[Any], rows: Any = None) -> None:
        before = len(self._ledger.entries)
        for place, (dose, response, cohort) in enumerate(entries):
            try:
                for model in self.design.models.values():
                    model.check_doses((dose,))
                    model.check_response(response)
                self._ledger.add(dose, response, cohort)
                self.posterior.absorb({(dose, response): 1.0})
            except BaseException as error:
                kept = self._ledger.entries[:before]  # the outcomes are the whole state
                self._restart()
                self._add_all(kept)
                if not isinstance(error, DataError):
                    raise
                row = "" if rows is None else f"row {rows[place]}, "
                raise DataError(f"{row}response {response:g} at dose {dose:g}: {error}") from None

    def _look(self) -> Lookahead:
        if not self._candidates.serves(self.posterior):
            self._candidates = Candidates(self.posterior, self.design.doses)
        return Lookahead(self.posterior, self._candidates, self.design)

    def _utilities(self, look: Lookahead) -> tuple[Lookahead, Array]:
        design, values = self.design, scored(self.design.utility, look)
        for _ in range(2 if design.continuous else 0):
            # A finer grid beside the best dose. It is scored with the rest, on the same scale.
            doses, best = look.doses, int(values.argmax())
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
        design, ledger = self.design, self._ledger
        if final and not design.selects_by_utility:
            values = -np.abs(look.doses - look.posterior.target_median())
        else:
            look, values = self._utilities(look)
        if not (design.rules or final):
            return unrestricted(design, look.doses, values)
        totals = np.array(ledger.subjects), np.array(ledger.responses)
        state = State(
            look, look.doses, len(ledger.entries), *totals, ledger.last_dose, ledger.last_responses
        )
        return decide(design, state, values, final)

    def _decide(self, final: bool) -> Recommendation:
        """Under rules, no decision rests on the seed: nodes are exact, or a panel must agree."""
        if self._exact or not self.design.rules:
            return self._decide_on(self._look(), final)
        decisions, batch, particles = [], dict(sorted(self._ledger.counts.items())), self.particles
        for particles in (self.particles * factor for factor in _PANEL_GROWTH):
            decisions = []
            for seed in range(_PANEL):
                posterior = self._posterior(particles, seed)
                if batch:
                    posterior.absorb(batch)
                look = Lookahead(posterior, Candidates(posterior, self.design.doses), self.design)
                decisions.append(self._decide_on(look, final))
            if (
                len({(x.dose, x.unsafe) for x in decisions}) == 1
                or 4 * particles * self._cells > _MOST_CELLS
            ):
                break
        return safest(decisions, particles)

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
                twin.posterior, twin._ledger = trial.posterior.branch(), trial._ledger.branch()
                twin.observe(dose, np.arange(size) < toxicities, cohort=f"pathway {left}")
                found += [[dose, toxicities, *rest] for rest in paths(twin, left - 1)]
            return found

        names = [f"{word}_{k}" for k in range(1, cohorts + 2) for word in ("dose", "toxicities")][
            :-1
        ]
        table = pd.DataFrame(paths(self, cohorts), columns=names, dtype=float)
        return table.astype(dict.fromkeys(names[1::2], "Int64"))

    def target(self, prob: float = 0.95) -> pd.Series:
        """The target dose, averaged over any rivals, clipped to the range, with P(outside it)."""
        return self.posterior.target(prob)

    def curve(self, doses: Any = None, prob: float = 0.95) -> xr.Dataset:
        """The expected response by dose, averaged over any rivals."""
        return self.posterior.curve(self.design.doses if doses is None else doses, prob)

    @property
    def outcomes(self) -> pd.DataFrame:
        """Dose, response and cohort, with cohorts numbered from 1."""
        table = pd.DataFrame(
            [x[:2] for x in self._ledger.entries], columns=["dose", "response"], dtype=float
        )
        table = table.assign(cohort=self._ledger.cohorts)
        return table.astype({"response": self.design.model.observed.dtype, "cohort": int})

    @property
    def log_evidence(self) -> float:
        """log p(outcomes), averaged over any rivals."""
        return self.posterior.log_evidence

    @property
    def model_probabilities(self) -> pd.Series:
        return pd.Series(self.posterior.probabilities, self.posterior.names, name="probability")

    @property
    def idata(self) -> Any:
        """ArviZ data; for rivals, a dict of them, which `az.compare` takes."""
        doses, responses = self.outcomes.to_numpy(float).T[:2]
        trees = {
            name: as_idata([belief], doses, responses, self.particles, self.random_seed)
            for name, belief in zip(self.posterior.names, self.posterior.beliefs, strict=True)
        }
        return trees if len(trees) > 1 else trees[self.posterior.names[0]]

    @property
    def problems(self) -> list[str]:
        """Reasons to doubt the estimates, in words. Empty if there are none."""
        return caveats(self.posterior, self._ledger.counts)

    def __repr__(self) -> str:
        lines = [repr(self.design), f"{len(self._ledger.entries)} subjects so far."]
        if self.posterior.has_target:
            lines += [
                "Target dose {median:.4g} (95% interval {lower:.4g} to {upper:.4g}).".format(
                    **self.target()
                )
            ]
        return "\n".join([*lines, *self.problems])
