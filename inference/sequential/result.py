"""What a trial and a fitted assay both say about the dose-response curve."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...models import DoseResponse
from ..provenance import described_priors
from .design.design import dose_grid
from .posterior.rivals import Posterior
from .smc.cloud import Update


class DoseResponseResult:
    """`model` is the model, or the first of several rivals, over which answers are averaged."""

    model: DoseResponse
    posterior: Posterior
    units: dict[str, str]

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
        clipped, _, outside = posterior.targets
        shares, _ = np.histogram(clipped, edges, weights=posterior.weights * (1 - outside))
        return shares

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
        line = "Target dose {median:.4g} (95% interval {lower:.4g} to {upper:.4g})."
        return [line.format(**self.target())] if self.has_target else []
