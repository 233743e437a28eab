"""An axis of doses. In log dose, the control is set apart by a break."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from ...inference import AssayFit, DoseResponseFit, Trial
from ...inference.display import as_given
from ...models.dose_response.doses import Dose, amounts, dose_text, drug_names

type Fitted = Trial | DoseResponseFit

_BELOW = 2  # an axis starts this many times under the lowest dose
_BREAK = 0.55  # where the break is, from the control to the start
_CONTROL = 0.25  # half the width of the control's own stretch, likewise


def log_base(result: Fitted | AssayFit) -> float | None:
    """That of doses which were written as logs, and fitted so."""
    return None if isinstance(result, Trial) else result.responses.log_base


def unit_of(result: Fitted | AssayFit, name: str) -> str:
    return result.units.get(name, "")


def dose_in_units(trial: Trial, dose: Dose) -> str:
    names = ["dose"] if trial.layout.drugs == 1 else drug_names(trial.layout.drugs)
    pairs = zip(amounts(dose), names, strict=True)
    return " + ".join(f"{x:g} {unit_of(trial, name)}".strip() for x, name in pairs)


def dose_label(result: Fitted | AssayFit) -> str:
    base = log_base(result)
    name = "dose" if base is None else {2.0: "log2 dose", 10.0: "log10 dose"}.get(base, "ln dose")
    units = " + ".join(y for x, y in result.units.items() if x.startswith("dose"))
    return f"{name} ({units})" if units else name


def in_stratum(result: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """The rows of a trial's table that its answers are for."""
    for name, value in result.stratum.items() if isinstance(result, Trial) else ():
        table = table.loc[table[name] == value]
    return table


def combinations_axis(ax: Any, doses: Sequence[Dose], which: str = "x") -> None:
    """Doses of several drugs have no scale, so each has a place, from 0."""
    turned = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    style = turned if which == "x" and len(doses) > 6 else {}
    getattr(ax, f"set_{which}ticks")(range(len(doses)), map(dose_text, doses), **style)


def has_control(result: Fitted) -> bool:
    return bool(result.dose_range[0] == 0 or (result.outcomes["dose"] == 0).any())


def log_span(result: Fitted) -> tuple[float, float]:
    """The ends of the stretch of a log axis that holds the doses above 0."""
    offered = result.design.doses if isinstance(result, Trial) else ()
    doses = np.r_[result.dose_range, result.outcomes["dose"].to_numpy(float), offered]
    low = doses[doses > 0].min()
    return low / _BELOW if has_control(result) else low, doses.max()


def curve_doses(result: Fitted, size: int) -> Any:
    """Doses at which to show the curve: any control, then evenly along the axis."""
    if not result.model.log_dose:
        return result.dose_grid(size)
    control = [0.0] if has_control(result) and result.model.takes(0) else []
    return np.r_[control, np.geomspace(*log_span(result), size)]


def control_stretch(start: float) -> Any:
    """Where to draw the control's level, on an axis whose log doses begin at `start`."""
    return _CONTROL * start * np.array([-1, 1])


def log_axis(ax: Any, span: tuple[float, float], control: bool, which: str = "x") -> None:
    """Doses keep their values: the axis is straight from the control, at 0, to the first end."""
    start, end = span
    decades = max(np.log10(end / start), 0.01)
    axis = getattr(ax, f"{which}axis")
    set_scale = getattr(ax, f"set_{which}scale")
    margin = 10 ** (0.04 * decades)
    narrow = ax.get_position().width < 0.5
    ticks = _ticks(start / (1 if control else margin), end * margin, 4 if narrow else 8)
    labels = list(map(as_given, ticks))
    if control:
        set_scale("symlog", linthresh=start, linscale=decades / (4 if narrow else 7))
        ticks, labels = [0, *ticks], ["0", *labels]
        _mark_break(ax, _BREAK * start, which)
    else:
        set_scale("log")
    axis.set_ticks(ticks, labels)
    axis.set_ticks([], minor=True)
    lowest = -1.5 * _CONTROL * start if control else start / margin
    getattr(ax, f"set_{which}lim")(lowest, end * margin)


def _ticks(low: float, high: float, most: int) -> list[Any]:
    """The finest round numbers that leave room for their labels."""
    if high < 8 * low:
        return [x for x in MaxNLocator(most - 1).tick_values(low, high) if low <= x <= high]
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    ticks = []
    for steps in (1, 2, 5), (1, 3), (1,):
        ticks = [x for x in np.outer(powers, steps).ravel() if low <= x <= high]
        if len(ticks) <= most:
            break
    return ticks[:: -(-len(ticks) // most)]


def _mark_break(ax: Any, dose: float, which: str) -> None:
    place = (dose, 0) if which == "x" else (0, dose)
    transform = getattr(ax, f"get_{which}axis_transform")()
    box = {"fc": "white", "lw": 0, "pad": 0}
    turn = 0 if which == "x" else 90
    ax.text(*place, "//", transform=transform, ha="center", va="center", bbox=box, rotation=turn)


def dose_axis(ax: Any, result: Fitted, which: str = "x") -> None:
    """A log axis, if the model is in log dose."""
    if result.model.log_dose:
        log_axis(ax, log_span(result), has_control(result), which)
