"""What a notebook or a terminal shows of a population fit."""

import warnings
from typing import Any

import numpy as np

from ..diagnostics import ExtrapolationWarning
from ..display import Part, verdict
from .exposure import printed

_TIMES, _MOST_GROUPS = 9, 4  # of the table of curves


def parts(result: Any) -> list[Part]:
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        return [repr(result.model), *_answers(result), *verdict(result.problems)]


def _answers(result: Any) -> list[Part]:
    study, regular = result.study, result.regular
    single = "" if regular.all() else " after a single dose"
    single += " where dosing histories differ" if single and regular.any() else ""
    exposure = result.usual_exposure
    table = printed.exposure(exposure, study.label, (*printed.EXPOSURE, "clearance", "volume"))
    found: list[Part] = [f"Exposure{single}, with 95% intervals:", table.reset_index()]
    if cautions := [*printed.cautions(exposure), *result.departures]:
        found.append(cautions)
    for name, answer in result.study_tables.items():
        caption, table = printed.study_table(name, answer, study.label)
        found += [f"{name.replace('_', ' ').capitalize()}. {caption}", table.reset_index()]
    if "covariates" in result.model.options:
        table = printed.covariate_effects(result.covariate_effects())
        found += [
            "Covariates, with 95% intervals, and a star for a clear effect:",
            table.reset_index(),
        ]
    if len(regular) > _MOST_GROUPS:
        return found
    times = np.quantile(result.timeline["time"], np.linspace(0, 1, _TIMES), method="nearest")
    table = printed.curves(result.typical(np.unique(times)), study.label)
    heading = f"Population mean {study.label('concentration')}{single}, with 95% intervals:"
    return [*found, heading, table.reset_index()]
