"""The analysis of a finished assay."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from rich.progress import track

from ...data import DataError, Responses, read_responses
from ...models import DoseResponse
from ...models.arrays import Array
from ..diagnostics import Diagnosed, convergence_problems, scalar_draws
from ..display import Part, as_text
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

    _fewest_draws = 1000

    def __init__(self, model: DoseResponse, responses: Responses, runs: Runs, seed: int) -> None:
        self.model, self.responses, self.runs, self.seed = model, responses, runs, seed
        self.outcomes, self.units, self.notes = responses.outcomes, responses.units, responses.notes
        self.headers, self.rows = responses.columns, observations(model, responses)[0]
        self._draws = max(len(runs[0].theta), self._fewest_draws)
        dose_range = self._dose_range(model)
        # Weighing runs by their evidence, as rivals are, is the usual way to pool them.
        dosed = self.rows[self.rows[:, 0] > 0, 0].min(initial=dose_range[1])
        least = (dose_range[0] or dosed / 3) if model.log_dose else None
        beliefs = {str(k): run for k, run in enumerate(runs)}
        self.posterior = Posterior(beliefs, dose_range, seed, least=least)

    def _dose_range(self, model: DoseResponse | None) -> tuple[float, float]:
        return (model and model.dose_range) or (self.rows[:, 0].min(), self.rows[:, 0].max())

    @cached_property
    def idata(self) -> xr.DataTree:
        return self._as_arviz(whole=False)

    def _as_arviz(self, whole: bool) -> xr.DataTree:
        return as_idata(self.runs, self.rows, self._draws, self.seed, whole)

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

    def overview(self) -> list[Part]:
        size = f"{len(self.outcomes)} subjects, log evidence {self.log_evidence:.2f}"
        return [f"{self.model!r}: {size}", *self._target_lines(), *self._parameters_and_verdict()]

    def __repr__(self) -> str:
        return as_text(self.overview())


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
    if model.rows.wide:
        raise ValueError("for several drugs, outcomes or strata, use Trial and its observe_table")
    responses = responses if isinstance(responses, Responses) else read_responses(responses)
    responses.require_one_curve("give fit no model, for a curve each")
    seed = chosen_seed(random_seed)
    runs = sampled(model, observations(model, responses)[1], draws, chains, seed, progressbar)
    return DoseResponseFit(model, responses, runs, seed)


def observations(model: DoseResponse, responses: Responses) -> tuple[Array, dict[Any, float]]:
    """The rows that the model observes, and how often each comes."""
    if "size" not in model.columns:
        rows = responses.outcomes[["dose", "response"]].to_numpy(float)
    elif responses.tanks is not None:
        rows = responses.tanks[["dose", "response", "n"]].to_numpy(float)
    else:
        raise DataError("an overdispersed model needs a row for each tank: dose, n and affected")
    return rows, counted(rows)


def counted(rows: Array) -> dict[Any, float]:
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    return dict(zip(map(tuple, distinct.tolist()), counts.tolist(), strict=True))


def sampled(
    model: DoseResponse,
    seen: Mapping[Any, float],
    draws: int,
    chains: int,
    seed: int,
    shown: bool = False,
) -> list[Belief]:
    """Independent runs, with equally weighted particles."""
    check_particles(draws)
    if not seen or chains < 1:
        raise DataError("a fit needs at least one outcome and one chain")
    model.check_doses(dose for dose, *_ in seen)
    for _, response, *_ in seen:
        model.check_response(response)
    runs = []
    for chain in track(range(chains), "SMC", transient=True) if shown else range(chains):
        run = Belief(model, draws, seed, chain)
        run.absorb(seen)
        if not run.fixed:
            run.settle()
        if not (run.fixed or run.discrete.any() or model.pymc.potentials):
            run.bridge()
        runs.append(run)
    return runs
