"""Planned times, made to count from the same dose as the actual ones."""

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Floats, combine
from ..tables.clock import hours_in
from ..tables.table import Table
from .doses import Dosing
from .events import within
from .reference import near_reference, reference_rows
from .times import in_time_unit, read_days


def with_nominal(
    table: Table, dosing: Dosing, day: Floats | None, start: float
) -> tuple[Floats, Floats | None]:
    """The actual times, with any gaps filled, and the nominal ones.

    `start` is the time of a late dose, which has been taken from the actual times.
    """
    time = dosing.time
    if (header := table.columns.get("nominal_time")) is None:
        return time, None
    try:
        nominal = in_time_unit(table, header)
    except DataError as error:
        table.notes.append(f"Used no nominal times: {error}.")
        return time, None
    if np.isnan(nominal[table.kept]).all():
        return time, None
    hour = 1 / (hours_in(table.unit("time")) or 1)
    if start and (first := np.nanmin(nominal)) > start / 2:
        nominal = nominal - first
    if dosing.dose_row is not None:
        moved = _from_dose(table, dosing, nominal)
    else:
        day = read_days(table) if day is None and "day" in table.columns else day
        ahead = np.where(table.kept, nominal - time, np.nan)
        ahead = 0 if day is None else np.nan_to_num(within(combine(day), ahead, "median"))
        moved = nominal - 12 * hour * np.round(ahead / (12 * hour)).clip(min=0)
    errors = [np.nansum(np.abs(x - time)[table.kept]) for x in (moved, nominal)]
    if errors[0] < errors[1] / 2:
        table.notes.append(
            f"{header!r} runs on from the first dose, so each dose's time was taken off."
        )
        nominal = moved.round(8)
    gaps = np.isnan(time) & ~np.isnan(nominal) & ~dosing.repeated
    table.note(gaps, "Used the nominal time for ROWS with no actual time.")
    slack = np.maximum(0.5 * np.abs(nominal), hour)
    message = f"Check ROWS: {table.columns['time']!r}, which was used, contradicts {header!r}."
    table.note((np.abs(time - nominal) > slack) & ~dosing.repeated, message)
    return np.where(gaps, nominal, time), nominal


def _from_dose(table: Table, dosing: Dosing, nominal: Floats) -> Floats:
    """Running nominal times, less that of the last dose or, for a trough, of its profile's dose."""
    assert dosing.dose_row is not None and dosing.occasion is not None
    rows = np.flatnonzero(table.kept & (dosing.dose_row >= 0))
    moved = nominal.copy()
    if not len(rows):
        return moved
    dose = dosing.dose_row[rows]
    given = (dosing.study_time - dosing.time)[rows].round(6)
    planned = given + (nominal - dosing.study_time)[dose]
    planned = np.where(np.isnan(planned), within(combine(nominal[rows]), given, "median"), planned)
    days = [dosing.factors[x] for x in ("day", "dose_number") if x in dosing.factors]
    profile = combine(dosing.occasion, *days)[rows]
    frame = pd.DataFrame({"profile": profile, "history": 0, "origin": given, "planned": planned})
    reference = reference_rows(frame).loc[profile]
    clock = pd.Series(dosing.study_time[rows] - reference["origin"].to_numpy())
    near = near_reference(clock, pd.Series(dosing.time[rows])).to_numpy()
    moved[rows] -= np.where(near, reference["planned"], planned)
    return moved
