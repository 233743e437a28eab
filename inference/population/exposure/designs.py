"""Which comparisons a study's groups were made for."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ....data import DataError
from ....data.tables.cells import label_key
from ....models import PopulationGP
from ....models.arrays import Array
from ..curves.grids import uses_dose
from .comparisons import dose_series, factors, strata

DAYS = ("day", "dose_number", "steady_state")
POOLED = ("period", "sex", "group", "sequence")  # factors that do not split a comparison
_OF_A_ROUTE = ("dose", "route", "formulation", "treatment", "food", "period", "group")
_VEINS = ("bolus", "infusion", "intravenous")
_TESTS = {"t", "test", "fed"}
_REFERENCES = {"r", "ref", "reference", "fasted", "fasting"}


def obvious_pair(model: PopulationGP) -> tuple[Any, Any] | None:
    """The levels that are named as a test and its reference, or as fed and fasted."""
    found = []
    for _, levels in () if model.groups is None else factors(model).items():
        tests, references = (
            [x for x in levels.unique() if label_key(x) in names] for names in (_TESTS, _REFERENCES)
        )
        found += [(test, reference) for test in tests for reference in references]
    return found[0] if len(found) == 1 else None


def after_one_dose(model: PopulationGP) -> Array:
    """For each group, whether its profiles have no earlier dose, and so an AUC to infinity."""
    profiles = model.form.profiles
    return profiles.regular & (profiles.usual["earlier"] == 0).to_numpy() & ~model.form.carried


def route_pairs(model: PopulationGP) -> dict[int, int]:
    """For each extravascular group, the intravenous one that is like it, at the nearest dose."""
    if model.groups is None or not uses_dose(model):
        return {}
    usual, single = model.form.profiles.usual, after_one_dose(model)
    within = strata(factors(model), [*_OF_A_ROUTE, *DAYS])
    veins, logs = single & usual["route"].isin(_VEINS).to_numpy(), np.log(usual["dose"].to_numpy())
    pairs = {}
    for g in np.flatnonzero(single & (usual["route"] == "extravascular")):
        if len(alike := np.flatnonzero(veins & (within == within[g]))):
            pairs[int(g)] = int(alike[np.abs(logs[alike] - logs[g]).argmin()])
    return pairs


def _suited(model: PopulationGP) -> list[str]:
    if model.kind != "default" or model.groups is None:
        return []
    names = set(factors(model))
    stepped = "dose" in names and uses_dose(model) and len(dose_series(model)) > 0
    found = {
        "toxicokinetics": stepped or names & {"sex", *DAYS},
        "dose_proportionality": stepped,
        "bioequivalence": obvious_pair(model),
        "bioavailability": route_pairs(model),
    }
    return [name for name, suits in found.items() if suits]


def answered(result: Any) -> dict[str, pd.DataFrame]:
    """A design may have a table's factors, but too few subjects or no matched groups."""
    found = {}
    for name in _suited(result.model):
        with suppress(DataError):
            found[name] = getattr(result, name)()
    return found
