"""Ratios between groups, and how exposure grows with dose."""

from typing import Any

import numpy as np
import pandas as pd

from ....data import DataError
from ....models import PopulationGP
from ....models.arrays import Array
from ...summaries import FIELDS, summarise_draws

COMPARED = ("auc", "cmax")


def factors(model: PopulationGP) -> pd.DataFrame:
    """Each group's factors, in the model's order."""
    if model.groups is None:
        raise DataError("the study has no groups: name them with read_concentrations(group=)")
    table = model.study.factors
    return model.groups.to_frame() if table is None else table.loc[model.groups]


def matched_groups(model: PopulationGP, test: Any, reference: Any) -> dict[str, tuple[int, int]]:
    """Pairs of groups that differ only in one factor, or the two groups of those names."""
    table = factors(model)
    shown = table.astype(str).apply(lambda x: x.str.removesuffix(".0"))
    text = shown.apply(lambda x: x.str.casefold())
    wanted = [str(x).removesuffix(".0").casefold() for x in (test, reference)]
    names = list(table.index.str.casefold())
    if set(wanted) <= set(names):
        return {"all": (names.index(wanted[0]), names.index(wanted[1]))}
    found = [name for name in text if set(wanted) <= set(text[name])]
    if len(found) != 1:
        choices = {name: table[name].unique().tolist() for name in table}
        raise DataError(
            f"{test!r} and {reference!r} must be groups, or levels of one factor: {choices}"
        )
    others = shown.drop(columns=found[0])
    strata = [
        ", ".join(f"{k} {v}" for k, v in row.items()) or "all" for _, row in others.iterrows()
    ]
    test_at, reference_at = (
        {strata[g]: int(g) for g in np.flatnonzero(text[found[0]] == level)} for level in wanted
    )
    pairs = {name: (g, reference_at[name]) for name, g in test_at.items() if name in reference_at}
    if not pairs:
        raise DataError(f"no two groups differ in {found[0]} alone: name the groups instead")
    return pairs


def ratio_draws(logs: Array, pairs: dict[str, tuple[int, int]]) -> dict[str, Array]:
    """From log exposure, (draw, group, quantity): each pair's ratio, then their geometric mean."""
    differences = {
        name: logs[:, test] - logs[:, reference] for name, (test, reference) in pairs.items()
    }
    differences["all"] = np.mean(list(differences.values()), axis=0)
    return {name: np.exp(difference) for name, difference in differences.items()}


def exponent_draws(logs: Array, doses: Array, strata: Array) -> Array:
    """The least-squares slope of log exposure on log dose, within strata."""
    x = pd.Series(np.log(doses))
    centred = (x - x.groupby(strata).transform("mean")).to_numpy()
    if np.abs(centred).max() < 1e-9:
        raise DataError("a dose exponent needs more than one dose")
    return np.tensordot(centred / (centred @ centred), logs, (0, 1))


def compared_table(draws: Array, prob: float) -> pd.DataFrame:
    return pd.DataFrame(
        summarise_draws(draws, prob).T, pd.Index(COMPARED, name="quantity"), list(FIELDS)
    )
