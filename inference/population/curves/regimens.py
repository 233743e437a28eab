"""Give a `Regimen` to a fit's subjects and groups."""

import numpy as np
import pandas as pd

from ....data import DataError, Regimen
from ....models import PopulationGP
from ....models.arrays import Array
from ....models.population.kinetic.doses import MOST_PARTS

_OWN = ["amount", "duration", "route", "absorbed"]


def _by_route(model: PopulationGP, curves: pd.DataFrame, route: str) -> pd.DataFrame:
    """A curve of a group that had another route acts as the likest group that had this one."""
    profiles = model.form.profiles
    routes = profiles.usual["route"].to_numpy()
    had = (routes == "extravascular") == (route == "extravascular")
    if not route or had.all() or not had.any():
        return curves
    factors = profiles.factors.to_numpy()
    likest = np.where(had, (factors[:, None] == factors).sum(axis=-1), -1).argmax(axis=1)
    moved = ~had[curves["acts_as"]]
    acts_as = np.where(moved, likest[curves["acts_as"]], curves["acts_as"])
    theirs = profiles.usual.iloc[acts_as]
    found = curves.assign(acts_as=acts_as, source=curves["source"].mask(moved, -1))
    for name in *_OWN, "dose":
        found[name] = np.where(moved, theirs[name], curves[name])
    return found


def dosed(
    model: PopulationGP, known: pd.DataFrame, usual: pd.DataFrame, regimen: Regimen
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The two tables of curves, with histories that follow the regimen, and those histories."""
    if not isinstance(regimen, Regimen):
        raise TypeError(f"regimen must be a Regimen, not a {type(regimen).__name__}")
    table = regimen.table
    if table["amount"].notna().any() and "dose" not in model.study.samples:
        raise DataError("the study records no dose, so leave the amount out, to mean its own")
    curves = _by_route(model, pd.concat([known, usual], ignore_index=True), table["route"].iloc[-1])
    open_ = table[["amount", "duration"]].isna().any()
    keys = [x for x in _OWN if open_.get(x, True)]
    curves["history"] = curves.groupby(keys).ngroup()
    kinds = curves.drop_duplicates("history").sort_values("history")[["history", *_OWN]]
    if len(kinds) * len(table) > MOST_PARTS:
        raise DataError(f"curves × doses is above the limit of {MOST_PARTS:,}")
    doses = kinds.merge(table, "cross", suffixes=("_own", ""))
    stated = doses["route"] != ""
    doses["amount"] = doses["amount"].fillna(doses["amount_own"])
    own_duration = doses["duration_own"].mask(
        (doses["route"] == "extravascular") & (doses["route_own"] != "extravascular"), 0.0
    )
    doses["duration"] = doses["duration"].fillna(own_duration)
    rises = np.where(stated, doses["route"] == "extravascular", doses["absorbed"])
    doses["absorbed"] = rises & (doses["duration"] == 0)
    _check_routes(
        model, doses, rises | np.where(stated, False, doses["route_own"] == "extravascular")
    )
    doses["route"] = doses["route"].where(stated, doses["route_own"])

    last = doses.drop_duplicates("history", keep="last").iloc[curves["history"]]
    curves["dose"] *= last["amount"].to_numpy() / curves["amount"]
    curves[_OWN] = last[_OWN].set_index(curves.index)
    curves = curves.assign(origin=0.0, cutoff=np.inf, studied=-1, earlier=len(table) - 1)
    columns = ["history", "time", *_OWN, "interval", "reset"]
    return curves[: len(known)], curves[len(known) :], doses[columns]


def _check_routes(model: PopulationGP, doses: pd.DataFrame, outside: Array) -> None:
    """`outside` marks the doses that are not given into a vein."""
    given = model.form.profiles.doses
    studied = given["absorbed"] | (given["route"] == "extravascular")
    if (outside.any() and not studied.any()) or (
        doses["absorbed"].any() and not model.form.absorbs
    ):
        raise DataError("the study has no absorbed dose, so it says nothing of absorption")
    if (~outside).any() and studied.all():
        raise DataError("the study has no intravenous dose, so its bioavailability is unknown")
    if (outside & (doses["duration"] > 0)).any() and not (studied & (given["duration"] > 0)).any():
        raise DataError("the study's absorbed doses have no duration, so a regimen's can have none")
    if ((doses["route"] == "infusion") & (doses["duration"] == 0)).any():
        raise DataError("an infusion needs a duration")
