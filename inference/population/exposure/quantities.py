"""Every quantity of exposure under the default model, by name, as (draw, curve)."""

from typing import Any

import numpy as np
import pandas as pd

from ....data import Regimen
from ....data.pk.units import litres
from ....models.arrays import Array
from ..curves.kinetic import KineticCurves
from .areas import MEASURED, measured, spans
from .window import QUANTITIES, Window

type Draws = dict[str, Array]

OF_THE_MEDIAN = ("half_life", "clearance", "volume", "mrt")  # subject, for a population
_ONE_DOSE = Regimen()


def in_window(
    curves: KineticCurves,
    window: Window,
    table: pd.DataFrame,
    mean: bool = False,
    shares: Array | None = None,
) -> Draws:
    """What is measured on the curves in `table` or, with `shares`, on their mixture."""
    found = np.moveaxis(measured(curves, window, table, mean, shares), -1, 0)
    named, span = dict(zip(MEASURED, found, strict=True)), spans(curves, window, table)
    span = span if shares is None else span.iloc[[int(span["tail"].argmin())]]
    return named | {"caverage": named["auc"] / (span["end"] - span["start"]).to_numpy()}


def disposition(
    curves: KineticCurves, table: pd.DataFrame, shares: Array | None = None, once: Any = None
) -> Draws:
    """`OF_THE_MEDIAN`, from one dose: CL = dose / AUC, V = CL / k, and the mean time in the body.

    `once` is that dose's curve, if it has been measured already.
    """
    if once is None:
        window = Window(curves.model, regimen=_ONE_DOSE)
        once = in_window(curves.under(_ONE_DOSE), window, table, False, shares)
    profiles = curves.profiles(table)
    amount = profiles["amount"].to_numpy() * table["dose"].to_numpy() / profiles["dose"].to_numpy()
    duration = profiles["duration"].to_numpy()
    if shares is not None:
        amount, duration = np.exp(shares @ np.log(amount)), shares @ duration
    clearance = litres(curves.model.study.units)[0] * amount / once["auc_inf"]
    found = {"half_life": once["half_life"], "clearance": clearance}
    found["volume"] = clearance * once["half_life"] / np.log(2)
    return found | {"mrt": once["mean_time"] - duration / 2}


def _is_one_dose(curves: KineticCurves) -> bool:
    """Whether every curve is that of a single dose at its time 0."""
    doses = curves.form.histories.doses
    if doses["history"].duplicated().any() or doses["interval"].any():
        return False
    if curves.regimen is None:
        return not (curves.form.carried.any() or "open" in curves.model.starts)
    return not doses["time"].any()


def quantities(
    curves: KineticCurves,
    window: Window,
    table: pd.DataFrame,
    mean: bool = False,
    shares: Array | None = None,
) -> Draws:
    """Those that apply to the curves in `table` or, with `shares`, to their mixture."""
    model, profiles, lone = curves.model, curves.profiles(table), _is_one_dose(curves)
    own = in_window(curves, window, table, mean, shares)
    single = disposition(curves, table, shares, own if lone and not mean else None)
    found = {x: own[x] for x in QUANTITIES} | {"half_life": single["half_life"]}
    bolus = ((profiles["duration"] == 0) & ~profiles["absorbed"]).to_numpy()
    bolus = bolus & (window.origin[table["group"]] == 0)
    if (bolus := bolus if shares is None else bolus.all()).any():
        found["c0"] = np.where(bolus, own["c0"], np.nan)
    found |= {x: own[x] for x in ("ctrough", "caverage")}
    found |= {} if window.level is None else {"time_above": own["time_above"]}
    if curves.regimen is not None and not lone:
        first = Window(model, 0.0, float((window.end - window.start).min()), _ONE_DOSE)
        once = in_window(curves.under(_ONE_DOSE), first, table, mean, shares)
        found["accumulation"] = own["auc"] / once["auc"]
    if "dose" not in model.study.samples:
        return found | {"mrt": single["mrt"]}
    dose = table["dose"].to_numpy() if shares is None else table["dose"].iloc[0]
    return found | single | {f"{x}_per_dose": own[x] / dose for x in ("auc", "cmax")}
