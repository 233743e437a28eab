"""The analysis of a finished assay."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from rich.progress import track

from ...data import DataError, Responses, read_responses
from ...models import DoseResponse
from ..diagnostics import Diagnosed, convergence_problems, scalar_draws
from ..seeds import chosen_seed
from .design.design import check_particles
from .posterior.belief import Belief
from .posterior.problems import model_problems
from .posterior.record import Runs, as_idata, resampled
from .posterior.rivals import Posterior
from .result import DoseResponseResult

_MOST_EVIDENCE_SD = 0.5


class DoseResponseFit(DoseResponseResult, Diagnosed):
    """A model fitted to all of an assay's outcomes, by independent runs of SMC."""

    def __init__(self, model: DoseResponse, responses: Responses, runs: Runs, seed: int) -> None:
        self.model, self.responses, self.runs, self.seed = model, responses, runs, seed
        self.outcomes, self.units, self.notes = responses.outcomes, responses.units, responses.notes
        self._draws = max(len(runs[0].theta), 1000)
        dose_range = model.dose_range or (self.outcomes["dose"].min(), self.outcomes["dose"].max())
        # Weighing runs by their evidence, as rivals are, is the usual way to pool them.
        self.posterior = Posterior({str(k): run for k, run in enumerate(runs)}, dose_range, seed)

    @cached_property
    def idata(self) -> xr.DataTree:
        doses, responses = (self.outcomes[name].to_numpy(float) for name in ("dose", "response"))
        return as_idata(self.runs, doses, responses, self._draws, self.seed)

    @cached_property
    def parameters(self) -> dict[str, Any]:
        posterior, _ = resampled(self.runs, self._draws, self.seed)
        names = [rv.name for rv in self.model.pymc.free_RVs]
        return scalar_draws({name: np.asarray(posterior[name], float) for name in names})

    @property
    def convergence_problems(self) -> list[str]:
        if self.posterior.exact:
            return []
        found = convergence_problems(self.diagnostics, "Use more draws.")
        if (sd := np.std([run.log_evidence for run in self.runs])) > _MOST_EVIDENCE_SD:
            found.append(f"The runs' log evidences differ, with an SD of {sd:.2f}. Use more draws.")
        return found

    @cached_property
    def model_problems(self) -> list[str]:
        return model_problems(self.posterior, self.runs[0].counts)

    def __repr__(self) -> str:
        size = f"{len(self.outcomes)} subjects, log evidence {self.log_evidence:.2f}"
        return "\n".join([f"{self.model!r}: {size}", *self._target_lines(), "", self._verdict()])


def fit_assay(
    model: DoseResponse,
    responses: Any,
    *,
    draws: int = 2000,
    chains: int = 4,
    random_seed: int | None = None,
    progressbar: bool = True,
) -> DoseResponseFit:
    """Fit anything that `read_responses` takes or gives: `chains` runs of `draws` particles."""
    responses = responses if isinstance(responses, Responses) else read_responses(responses)
    table = responses.outcomes
    seed = chosen_seed(random_seed)
    check_particles(draws)
    if table.empty or chains < 1:
        raise DataError("a fit needs at least one outcome and one chain")
    model.check_doses(table["dose"].to_numpy(float))
    batch = Counter(zip(table["dose"].tolist(), table["response"].tolist(), strict=True))
    for _, response in batch:
        model.check_response(response)
    runs = []
    for chain in track(range(chains), "SMC", disable=not progressbar, transient=True):
        run = Belief(model, draws, seed, chain)
        run.absorb(dict(sorted(batch.items())))
        if not run.fixed:
            run.rejuvenate()
        runs.append(run)
    return DoseResponseFit(model, responses, runs, seed)
