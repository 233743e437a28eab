"""What a trial and a fitted assay both say about the dose-response curve."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...models import DoseResponse
from ...models.dose_response.rows import Rows
from ..display import Displayed, interval
from ..provenance import described_priors
from .design.design import dose_grid
from .posterior import answers, misfit
from .posterior.rivals import Posterior
from .smc.cloud import Update


class DoseResponseResult(Displayed):
    """`model` is the model, or the first of several rivals, over which answers are averaged."""

    model: DoseResponse
    posterior: Posterior
    units: dict[str, str]
    headers: Mapping[str, str]  # the source's, by role

    _as_arviz: Any

    @property
    def layout(self) -> Rows:
        """The model's drugs, outcomes and strata."""
        return self.model.rows

    def for_arviz(self) -> Any:
        """`idata`, and the groups `prior`, `log_prior` and `posterior_predictive`."""
        return self._as_arviz(whole=True)

    def target(self, prob: float = 0.95) -> pd.Series:
        """The target dose, clipped to the dose range, and the probability that it lies outside."""
        return self.posterior.target(prob)

    def target_histogram(self, edges: Any) -> Any:
        """The probability that the target dose lies between each pair of `edges`."""
        posterior = self.posterior
        edges = np.asarray(edges, float)
        if all(x.model.escalation == "blrm" for x in posterior.beliefs):
            # The target is below a dose when that dose's toxicity is above the target's.
            return np.maximum(np.diff(posterior.exceeds(edges, self.model.target_response or 0)), 0)
        clipped, *_, outside = posterior.targets
        shares, _ = np.histogram(clipped, edges, weights=posterior.weights * (1 - outside))
        return shares

    def quantity(self, fraction: float | None = None) -> str:
        """A name such as "LC50", for a `fraction` of the effect or else for the target."""
        fraction = fraction or self.model.fraction
        return (
            answers.name(self.headers, self.units, self.model, fraction)
            if fraction
            else "Target dose"
        )

    def effective_dose(self, fractions: Any = 0.5, prob: float = 0.95) -> pd.DataFrame:
        """ECx, by fraction of the way from the control to the plateau. It is not clipped.

        `p_below` and `p_above` are the probabilities that it lies outside the doses.
        """
        table = answers.effective(self.posterior, fractions, prob)
        return table.assign(quantity=list(map(self.quantity, table.index)))

    def benchmark_dose(self, risk: float = 0.1, prob: float = 0.9) -> pd.Series:
        """The dose of an extra `risk` or, unless the response is binary, of that relative change.

        `lower` is the BMDL: at the default `prob`, a one-sided 95% limit.
        """
        return answers.benchmark(self.posterior, risk, prob)

    def slope(self, prob: float = 0.95) -> pd.DataFrame:
        """At the EC50: the Hill slope and, for a binary response, probits a tenfold dose."""
        return answers.slopes(self.posterior, prob)

    def lack_of_fit(self) -> pd.DataFrame:
        """Each dose's own mean beside the curve's. `attrs` has the check's p-values."""
        if self.model.rows.wide:
            raise ValueError("this is for one dose and one response: see `problems` instead")
        return misfit.lack_of_fit(self.posterior, self.posterior.beliefs[0].counts)

    def curve(self, doses: Any = None, prob: float = 0.95) -> xr.Dataset:
        """The expected response by dose."""
        return self.posterior.curve(self.dose_grid(101) if doses is None else doses, prob)

    def dose_grid(self, size: int) -> Any:
        """Doses across the range, evenly on the model's scale; or a CRM's own."""
        levels = self.model.levels
        return dose_grid(self.model, self.posterior.dose_range, size) if levels is None else levels

    @property
    def log_evidence(self) -> float:
        """log p(outcomes), with each subject's response taken singly."""
        return self.posterior.log_evidence

    @property
    def has_target(self) -> bool:
        return self.posterior.has_target

    @property
    def has_plateau(self) -> bool:
        """Whether the curve runs from a control to a plateau, so that it has an ECx."""
        beliefs = self.posterior.beliefs
        return bool(beliefs) and all(x.model.has_plateau for x in beliefs)

    @property
    def dose_range(self) -> Any:
        return self.posterior.dose_range

    @property
    def is_exact(self) -> bool:
        """Whether the posterior is on fixed nodes, and so has no Monte Carlo error."""
        return self.posterior.exact

    @property
    def has_curve(self) -> bool:
        return all(belief.model.has_mean for belief in self.posterior.beliefs)

    @property
    def smc_history(self) -> list[pd.DataFrame]:
        """Each run's updates, with the ESS as a share of its particles."""
        beliefs = self.posterior.beliefs
        tables = [pd.DataFrame(x.history, columns=np.array(Update._fields)) for x in beliefs]
        return [x.assign(ess=x["ess"] / len(b.theta)) for x, b in zip(tables, beliefs, strict=True)]

    @property
    def settings(self) -> dict[str, Any]:
        """With the outcomes, what gives this result again."""
        if not self.posterior.beliefs:
            return {}
        particles = len(self.posterior.beliefs[0].theta)
        found = {"random_seed": self.posterior.seed, "particles": particles}
        return found | described_priors(self.model.pymc)

    def _target_lines(self) -> list[str]:
        unit = f" {self.units['dose']}" if "dose" in self.units else ""
        return [f"{self.quantity()} {interval(self.target(), unit)}."] if self.has_target else []
