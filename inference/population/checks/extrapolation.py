"""Whether an answer lies outside the doses, times or covariates that were studied."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ...diagnostics import ExtrapolationWarning
from ..curves.kinetic import KineticCurves

_DOSE_MARGIN, _TIME_MARGIN = 1.25, 1.05
_COVARIATE_MARGIN = 0.25  # SDs


def extrapolations(curves: Any, targets: pd.DataFrame) -> list[str]:
    """A sentence for each way in which some of the targets do, with a warning."""
    rows = curves.model.rows
    if isinstance(curves, KineticCurves):
        located = curves.located(targets)
        latest = curves.form.histories.latest(*located[["history", "until"]].to_numpy().T)
        found = _times(located["study_time"] - latest, rows["lag"])
        found += _doses(curves, located) + _covariates(curves, located)
    else:
        found = _times(targets["time"], rows["time"])
    found = [f"This is an extrapolation: {x}." for x in found]
    if found:
        warnings.warn(" ".join(found), ExtrapolationWarning, skip_file_prefixes=_PACKAGE)
    return found


_PACKAGE = (__file__.rpartition("checks")[0],)


def _times(asked: Any, sampled: Any) -> list[str]:
    if asked.max() <= _TIME_MARGIN * sampled.max():
        return []
    return [f"it reaches {asked.max():.4g} after a dose, and the samples {sampled.max():.4g}"]


def _doses(curves: KineticCurves, located: pd.DataFrame) -> list[str]:
    own, histories = curves.model.form.profiles, curves.form.histories
    counts = _counts(histories, located)
    used = located.assign(count=counts).groupby(["history", "scale"], as_index=False)["until"].max()
    asked = histories.doses.merge(used, on="history").query("time <= until + 1e-6")
    found = []
    for absorbed, doses in asked.groupby("absorbed"):
        given = own.doses[own.doses["absorbed"] == absorbed]
        amounts, least, most = (
            doses["amount"] * doses["scale"],
            *given["amount"].agg(["min", "max"]),
        )
        if len(outside := amounts[~amounts.between(least / _DOSE_MARGIN, most * _DOSE_MARGIN)]):
            studied = f"{least:.4g}" + f" to {most:.4g}" * bool(most > least)
            found.append(f"it has a dose of {outside.iloc[0]:.4g}, and the study had {studied}")
        if doses["duration"].min() < given["duration"].min() / _DOSE_MARGIN:
            found.append("it gives a dose faster than the study did")
    most = (
        np.inf
        if curves.model.form.carried.any()
        else _counts(own.histories, curves.model.rows).max()
    )
    if counts.max() > most:
        dosed = "a single dose" if most == 1 else f"at most {most:g} doses"
        found.append(f"the study had {dosed}, so this takes further doses to add up")
    return found


def _counts(histories: Any, rows: pd.DataFrame) -> Any:
    """How many doses have been given by each row's time. A steady state has had endless ones."""
    doses = histories.doses
    counts = pd.Series(np.where(doses["interval"] > 0, 1e9, 1.0)).groupby(
        doses["history"].to_numpy()
    )
    counts = counts.cumsum().to_numpy()[histories.place(*rows[["history", "until"]].to_numpy().T)]
    return np.where(counts < 1e9, counts, np.inf)


def _covariates(curves: KineticCurves, located: pd.DataFrame) -> list[str]:
    covariates = curves.form.covariates
    asked, studied = located[covariates.columns].to_numpy(), covariates.values
    low, high = studied.min(axis=0) - _COVARIATE_MARGIN, studied.max(axis=0) + _COVARIATE_MARGIN
    outside = ((asked < low) | (asked > high)).any(axis=0)
    return [f"{x} is outside the study's range" for x in np.array(covariates.labels)[outside]]
