"""Whether a set of chains can be trusted, in numbers and in words."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..models.arrays import Array
from .display import Part, readable, verdict
from .summaries import summary_table

MOST_R_HAT, LEAST_ESS = 1.01, 400
_LOO_SUBSAMPLE = 600


class ConvergenceWarning(UserWarning):
    """The chains disagree, or hold too few effective draws."""


class DoubtWarning(UserWarning):
    """The chains agree, but the data or the priors make the answer unsafe."""


class ExtrapolationWarning(UserWarning):
    """An answer lies outside the doses, times or covariates that were studied."""


def prior_conflict(names: Sequence[str]) -> list[str]:
    """A sentence about the parameters, if any, whose estimates lie far out in their priors."""
    advice = "so a prior or a fixed value is probably wrong, and the estimates with it"
    return [f"The data contradict the prior of {' and '.join(names)}, {advice}."] if names else []


def scalar_draws(variables: Mapping[str, Array]) -> dict[str, Array]:
    """Split (chain, draw, ...) arrays into one (chain, draw) array for each element."""
    return {
        f"{name}{list(index) if index else ''}": draws[:, :, *index]
        for name, draws in variables.items()
        for index in np.ndindex(draws.shape[2:])
    }


def diagnose(draws: Mapping[str, Array]) -> pd.DataFrame:
    """ArviZ's rank-normalised R-hat and its bulk and tail ESS, for each (chain, draw) array."""
    from arviz_stats.base import array_stats  # slow to import

    stacked = np.array(list(draws.values()))
    if stacked.shape[1] == 1:  # one chain can still be compared with itself
        half = stacked.shape[2] // 2
        stacked = stacked[:, 0, : 2 * half].reshape(len(stacked), 2, half)
    columns = {
        "r_hat": array_stats.rhat(stacked),
        "ess_bulk": array_stats.ess(stacked),
        "ess_tail": array_stats.ess(stacked, method="tail", prob=(0.05, 0.95)),
    }
    return pd.DataFrame(columns, index=pd.Index(list(draws), name="parameter"))


def convergence_problems(table: pd.DataFrame, advice: str) -> list[str]:
    """What is wrong in a table from `diagnose`, a sentence each."""
    r_hat = np.nan_to_num(table["r_hat"].to_numpy(), nan=np.inf, posinf=np.inf)
    ess = np.nan_to_num(np.minimum(table["ess_bulk"].to_numpy(), table["ess_tail"].to_numpy()))
    found = []
    if r_hat.max() > MOST_R_HAT:
        worst = f"{table.index[r_hat.argmax()]}: R-hat is {r_hat.max():.3f}"
        found.append(f"The chains disagree about {worst}, and should be at most {MOST_R_HAT}.")
    if ess.min() < LEAST_ESS:
        worst = f"(ESS) of {table.index[ess.argmin()]} is {ess.min():.0f}"
        found.append(f"The effective sample size {worst}, and should be at least {LEAST_ESS}.")
    return [f"{problem} {advice}" for problem in found]


def leave_one_out(idata: xr.DataTree) -> Any:
    """ArviZ's PSIS-LOO. Of many observations, it smooths a subsample and approximates the rest."""
    import arviz_stats  # slow to import

    (pointwise,) = idata["log_likelihood"].data_vars.values()
    if pointwise.shape[-1] <= 2 * _LOO_SUBSAMPLE:
        return arviz_stats.loo(idata, pointwise=True, reff=1.0)
    return arviz_stats.loo_subsample(idata, _LOO_SUBSAMPLE, pointwise=True, reff=1.0)


class Diagnosed:
    """What every kind of fit says about its parameters."""

    recipe: str | None  # the call that gives it again
    parameters: Any  # the draws of each scalar parameter, as (chain, draw)
    convergence_problems: Any  # sentences on chains that disagree or are too short
    model_problems: Any  # sentences on data or priors that make the answer unsafe

    @property
    def problems(self) -> list[str]:
        """Reasons not to trust the answer, in words. Empty if there are none."""
        return self.convergence_problems + self.model_problems

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """R-hat and effective sample sizes, by parameter."""
        return diagnose(self.parameters)

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """The parameters and their diagnostics."""
        draws = np.array([x.ravel() for x in self.parameters.values()]).T
        return summary_table(draws, prob, self.diagnostics.index).join(self.diagnostics)

    def _parameters_and_verdict(self) -> list[Part]:
        return [readable(self.summary()), *verdict(self.problems)]
