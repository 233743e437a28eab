"""Every quantity of exposure under the default model, by name, as (draw, curve)."""

from typing import Any

import numpy as np
import pandas as pd

from ....data import DataError, Regimen
from ....data.pk.units import litres
from ....models.arrays import Array
from ..curves.kinetic import KineticCurves
from .areas import MEASURED, measured, spans
from .window import QUANTITIES, Window

type Draws = dict[str, Array]

OF_THE_MEDIAN = ("half_life", "clearance", "volume", "mrt")  # subject, for a population
_ONE_DOSE = Regimen()


def _named(*arguments: Any) -> Draws:
    return dict(zip(MEASURED, np.moveaxis(measured(*arguments), -1, 0), strict=True))


def chosen(found: Draws, quantity: str) -> Array:
    if quantity not in found:
        hint = " (time_above needs level=)" * (quantity == "time_above")
        raise DataError(f"quantity must be one of {list(found)}, not {quantity!r}{hint}")
    return found[quantity]


def disposition(
    curves: KineticCurves, table: pd.DataFrame, shares: Array | None = None, once: Any = None
) -> Draws:
    """`OF_THE_MEDIAN`, from one dose: CL = dose / AUC, V = CL / k, and the mean time in the body.

    `once` is that dose's curve, if it has been measured already.
    """
    if once is None:
        window = Window(curves.model, regimen=_ONE_DOSE)
        once = _named(curves.under(_ONE_DOSE), window, table, False, shares)
    profiles = curves.profiles(table)
    amount = profiles["amount"].to_numpy() * table["dose"].to_numpy() / profiles["dose"].to_numpy()
    duration = profiles["duration"].to_numpy()
    if shares is not None:
        amount, duration = np.exp(shares @ np.log(amount)), shares @ duration
    clearance = litres(curves.model.study.units)[0] * amount / once["auc_inf"]
    found = {"half_life": once["half_life"], "clearance": clearance}
    found["volume"] = clearance * once["half_life"] / np.log(2)
    return found | {"mrt": once["mean_time"] - duration / 2}


def quantities(
    curves: KineticCurves,
    window: Window,
    table: pd.DataFrame,
    mean: bool = False,
    shares: Array | None = None,
) -> Draws:
    """Those that apply to the curves in `table` or, with `shares`, to their mixture."""
    model, regimen, profiles = curves.model, curves.regimen, curves.profiles(table)
    own = _named(curves, window, table, mean, shares)
    span = spans(curves, window, table)
    length = (span["end"] - span["start"]).to_numpy()
    length = length if shares is None else length[span["tail"].argmin()]
    histories = curves.form.histories.doses
    lone = histories.groupby("history").size().max() == 1 and not histories["interval"].any()
    lone &= regimen is not None or not (curves.form.carried.any() or "open" in model.starts)
    single = disposition(curves, table, shares, own if lone and not mean else None)
    found = {x: own[x] for x in QUANTITIES} | {"half_life": single["half_life"]}
    if (bolus := ((profiles["duration"] == 0) & ~profiles["absorbed"]).to_numpy()).any():
        known = bolus & (span["origin"] == 0).to_numpy()
        found["c0"] = np.where(known if shares is None else known.all(), own["c0"], np.nan)
    found |= {"ctrough": own["ctrough"], "caverage": own["auc"] / length}
    found |= {} if window.level is None else {"time_above": own["time_above"]}
    if regimen is not None and not lone:
        first = Window(model, 0.0, float(np.min(length)), _ONE_DOSE)
        found["accumulation"] = (
            own["auc"] / _named(curves.under(_ONE_DOSE), first, table, mean, shares)["auc"]
        )
    if "dose" not in model.study.samples:
        return found | {"mrt": single["mrt"]}
    dose = table["dose"].to_numpy() if shares is None else table["dose"].iloc[0]
    return found | single | {f"{x}_per_dose": own[x] / dose for x in ("auc", "cmax")}
