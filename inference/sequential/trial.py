"""A trial: its decisions and its answers."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...models.arrays import Array
from ...models.dose_response.doses import Dose, dose_index
from ..display import Part, verdict
from ..summaries import FIELDS
from . import listing
from .design import contour, panel, pathways
from .design.decision import Recommendation, decide, scored, unrestricted
from .design.design import dose_grid
from .design.lookahead import Candidates, Lookahead
from .design.utilities import closeness, tradeoff
from .enrolment import MOST_CELLS, Enrolment
from .posterior.problems import model_problems, row_problems
from .posterior.record import as_idata

_MOST_GROWTH = 16  # of the particles, in a panel


class Trial(Enrolment):
    """The same patients, in the same order, give the same decisions however they are entered.

    `particles` and `random_seed` default to the protocol's. If the model has strata, every patient
    is in the posterior, and the answers are for the stratum `given`.
    """

    _candidates: Any = None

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
        most = min(_MOST_GROWTH * self.particles, MOST_CELLS // self._cells)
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
