"""Each row's time, from whichever columns give it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables import clock
from ..tables.cells import Cells, Floats, Mask, count_within, each
from ..tables.clock import durations, hours_in, is_clock, moments, split_moment, to_hours
from ..tables.headers import named, spelling, split_header
from ..tables.table import Table
from .dates import are_elapsed, read_dates

_SLACK = 2.0  # hours by which a sample may come before its day or its dose


class Clock(NamedTuple):
    """Each row's time and, if a subject has doses on several days, its dose's day."""

    time: Floats
    day: Floats | None = None


def choose_time(table: Table, fitting: list[str]) -> None:
    """Settle which column is the time. Columns with equal claims must agree."""
    columns = table.columns
    if len(fitting) > 1:
        fitting = [x for x in fitting if table.text(x)[table.kept].any()] or fitting
        fitting = [x for x in fitting if not is_clock(table, x)] or fitting
        fitting.sort(key=lambda x: int((table.text(x)[table.kept] == "").sum()))
        columns["time"] = fitting[0]
    for role in "after_dose", "nominal_time", "day":
        if "time" not in columns and role in columns:
            columns["time"] = columns.pop(role)
    table.require("time")
    if "time_unit" in columns:
        table.adopt_unit(columns["time"], table.text(columns["time_unit"]), columns["time_unit"])
    for other in fitting[1:]:
        if is_clock(table, other):
            raise DataError(f"columns {fitting} could each be the time: choose one with time=")
        time = durations(table, columns["time"])
        if other.upper() == "PCTPT":  # free text, which need not be a time
            size = hours_in(table.unit("time")) or 1
            check_agreement(table, time, other, each(table.text(other), to_hours, float) / size)
        else:
            check_agreement(table, time, other, in_time_unit(table, other))


def in_time_unit(table: Table, header: str) -> Floats:
    values = durations(table, header)
    own, wanted = hours_in(table.units.get(header, "")), hours_in(table.unit("time"))
    return values * own / wanted if own and wanted else values


def check_agreement(table: Table, time: Floats, other: str, values: Floats) -> None:
    header = table.columns["time"]
    if (bad := table.kept & (np.abs(time - values) > 0.01 + 0.02 * np.abs(time))).any():
        problem = f"contradicts column {other!r}, which says {table.text(other)[bad.argmax()]!r}"
        advice = f"correct it, or choose with time={header!r} or time={other!r}"
        table.refuse(bad, header, f"{problem}: {advice}")


def check_times(table: Table, time: Floats, has_doses: bool, repeated: Mask, chosen: bool) -> None:
    """Each sample needs a time. Unless the user has `chosen`, any time after dose must agree."""
    table.refuse(np.isnan(time), table.columns["time"], "no value")
    if (header := table.columns.get("after_dose")) and not chosen:
        stated = in_time_unit(table, header)
        stated[has_doses & ((time <= 0) | (stated < time / 10))] = np.nan  # troughs
        earlier = repeated & (stated > 1.02 * time + 0.01)
        table.note(earlier, f"Check ROWS: {header!r} counts from an earlier dose than the last.")
        stated[earlier] = np.nan
        check_agreement(table, time, header, stated)


def read_clock(
    table: Table, course: Cells, is_dose: Mask, by_day: bool, dose_time: Any, dayfirst: Any
) -> Clock:
    """The time column as numbers. `by_day` adds the day column to it."""
    header = table.columns["time"]
    has_doses = bool(is_dose.any())
    dated = has_doses and "date" in table.columns
    if is_clock(table, header) or (
        dated and any(":" in x for x in set(table.text(header)[table.kept]))
    ):
        return _clock_times(table, course, has_doses, dose_time, dayfirst)
    if dose_time is not None:
        raise DataError(f"dose_time is for clock times, but {header!r} has elapsed times")
    time = durations(table, header)
    if dated:
        if (
            not by_day
            and (date := _dates_to_add(table, time, course, is_dose, dayfirst)) is not None
        ):
            return Clock(date + time)
        del table.columns["date"]
    return Clock(add_days(table, time) if by_day else time)


def _dates_to_add(
    table: Table, time: Floats, course: Cells, is_dose: Mask, dayfirst: bool | None
) -> Floats | None:
    """The dates, in hours, if the times are decimal hours of the day, as NONMEM takes them."""
    header = table.columns["date"]
    text = table.text(header)
    past_a_day = (time[table.kept] > 24).any() and spelling(header) not in ("dat1", "dat2", "dat3")
    written = table.kept & (text != "")
    varies = (count_within(text, course, written)[written] > 1).any()
    if past_a_day or not varies or hours_in(table.unit("time")) not in (None, 1):
        return None
    dayfirst = clock.day_comes_first(set(text)) if dayfirst is None else dayfirst
    orders = (True, False) if dayfirst is None else (dayfirst,)
    if any(are_elapsed(table, time, read_dates(table, x), course, is_dose) for x in orders):
        return None
    date = read_dates(table, dayfirst)
    table.refuse(np.isnan(date) & ~np.isnan(time), header, "no date")
    table.units[table.columns["time"]] = "h"
    note = f"Took {table.columns['time']!r} as the hour of the day in {header!r}"
    table.notes.append(f"{note}. If it is an elapsed time, pass ignore={header!r}.")
    return date


def read_days(table: Table) -> Floats:
    header = table.columns["day"]
    if table.is_numeric(header):
        return table.numbers(header)
    text = each(table.text(header), lambda x: x.lower().removeprefix("day").lstrip("d "))
    return table.numbers(header, text)


def add_days(table: Table, time: Floats) -> Floats:
    """Join the day column to the hours within each day."""
    header = table.columns["day"]
    day = read_days(table)
    del table.columns["day"]
    table.refuse(np.isnan(day) & ~np.isnan(time), header, "no value")
    size = hours_in(table.units.setdefault(table.columns["time"], "h")) or 1
    first = 0 if (day[table.kept] == 0).any() else 1
    problem = f"a day or more, so it cannot be added to {header!r}: pass this column alone as time="
    table.refuse((time * size > 24) & (day > first), table.columns["time"], problem)
    table.notes.append(f"Added the days in {header!r} to the time, with the dose on day {first}.")
    return time + (day - first) * 24 / size


def check_days(table: Table, time: Floats, dose_row: Cells) -> None:
    """Refuse times that start again each day, where dose rows need a running time."""
    day = read_days(table)
    header = table.columns["time"]
    hours = (time - time[dose_row]) * (hours_in(table.unit("time")) or 1)
    behind = (dose_row >= 0) & (24 * (day - day[dose_row]) - hours > 24 - _SLACK)
    pair = (table.columns["day"], header)
    problem = f"too early for its day: pass time={pair}, or give the time's unit in its header"
    table.refuse(behind, header, problem)


def _clock_times(
    table: Table, course: Cells, has_doses: bool, dose_time: str | None, dayfirst: bool | None
) -> Clock:
    """Hours after the dose and each dose's day; or running hours, if rows give the doses."""
    columns = table.columns
    header = table.columns["time"]
    table.units[header] = "h"
    if dayfirst is None:
        dated = [columns[x] for x in ("time", "date", "dose_time", "dose_date") if x in columns]
        dayfirst = clock.day_comes_first({dose_time or ""}.union(*(table.text(x) for x in dated)))
    text = table.text(header)
    bare = each(text, lambda x: x.replace(".", "", 1).isdigit() and "date" in columns, bool)
    date, hour = moments(table, header, dayfirst, np.where(bare, "", text))
    hour[bare] = text[bare].astype(float)  # NONMEM allows 8.5 beside 9:15
    if np.isnan(hour).all():
        hour = date * 0
    table.refuse(np.isnan(hour) & ~np.isnan(date), header, "has a date but no clock time")
    if np.isnan(date).all() and "date" in columns:
        date = read_dates(table, dayfirst)
    elif np.isnan(date).all() and "day" in columns:
        date = 24 * read_days(table)
        rich = count_within(hour, course, date) > 3
        problem = "may be a new dose's profile: add dose rows, or give the time after each dose"
        later = date > _least(table, date, course) + 24
        table.refuse(rich & later & (not has_doses), columns.pop("day"), problem)
    undated = np.isnan(date).all()
    if undated:
        date = np.zeros(len(table))
    if undated and split_moment(dose_time or "") != ("", 0):
        steps = pd.Series(np.where(table.kept, hour, np.nan)).dropna()
        steps = steps.groupby(course[steps.index]).diff().reindex(range(len(table))).to_numpy()
        table.refuse(steps < 0, header, "the clock goes back: add a date or a day column")
    table.refuse(np.isnan(date) & ~np.isnan(hour), header, "has a clock time but no date")
    time = date + hour
    if has_doses:
        return Clock(time)
    if dose_time == "first":
        table.notes.append("Took each subject's first row as the time of the dose.")
        return Clock((time - _least(table, time, course)).round(8))
    if "dose_time" in columns:
        dose_date, dose_clock = moments(table, columns["dose_time"], dayfirst)
        unknown = np.isnan(dose_clock) & (count_within(dose_clock, course) != 2)
        table.refuse(unknown, columns["dose_time"], "no clock time")
    elif dose_time is not None:
        text, hours = split_moment(dose_time)
        day = clock.date_to_hours(text, dayfirst)
        if np.isnan(hours) or (text and np.isnan(day)):
            raise DataError(f"dose_time={dose_time!r} is no column, clock time or date-time")
        dose_date, dose_clock = np.full(len(table), day), np.full(len(table), hours)
    elif undated and (_least(table, time, course)[table.kept] <= 1).all():  # no study starts then
        table.notes.append(f"Read {header!r} as hours and minutes after the dose.")
        return Clock(time)
    else:
        raise DataError(
            f"column {header!r} holds clock times, and nothing says when the dose was given: pass "
            "dose_time= as a column, a time such as '08:00', 'first' for each subject's first "
            "row, or '0:00' if these are hours and minutes after the dose"
        )
    if "dose_date" in columns:
        dose_date = moments(table, columns["dose_date"], dayfirst)[0]
    if np.isnan(dose_date).all() or undated:
        dose_date = _least(table, date, course)
        table.note(table.kept & (not undated), "Took each subject's first date as the dose's.")
    dosed = dose_date + dose_clock
    dosed = np.where(np.isnan(dosed), _least(table, dosed, course), dosed)
    time = (time - dosed).round(8)
    table.refuse(undated & (time < -_SLACK), header, "long before the dose: add a date column")
    since_first = dosed - _least(table, dosed, course)
    return Clock(time, (since_first / 24).round(2) + 1 if since_first[table.kept].any() else None)


def _least(table: Table, values: Floats, course: Cells) -> Floats:
    least = np.full(course.max() + 1, np.nan)
    np.fmin.at(least, course[table.kept], values[table.kept])
    return least[course]


def profile_days(table: Table, time: Floats, as_groups: bool) -> Clock:
    """The time after the dose, and that dose's day, where no row records the doses."""
    header = table.columns["day"]
    day = read_days(table)
    kept = table.kept
    if np.isnan(day[kept]).all():
        return Clock(time)
    table.refuse(np.isnan(day), header, "no value")
    hours = time * (hours_in(table.unit("time")) or 1)
    elapsed = np.maximum((hours + _SLACK) // 24, 0)
    dosing_days = day[kept & (elapsed == 0)]
    later = kept & (day > day[kept].min())
    distinct = count_within(hours, day, kept)
    lone = later.any() and distinct[later].max() < min(3, distinct[kept & ~later].max())
    if lone and hours[kept].max() < 24 and not as_groups:
        if split_header(table.columns["time"]).name in ("hour", "hours", "hr", "h"):
            return Clock(add_days(table, time))
        pair = (header, table.columns["time"])
        problem = f"pass time={pair} if days follow one dose, or name it in group= if each has one"
        table.refuse(later, header, problem)
    by_calendar = not (kept & ~later & (elapsed > 0)).any()
    carried = (elapsed > 0) & np.isin(day - elapsed, dosing_days)
    carried &= by_calendar | ~np.isin(day, dosing_days)
    crowded = count_within(hours.round(), day, carried & kept) > 4
    problem = "may run on through later doses: add dose rows, or give the time after each dose"
    table.refuse(carried & crowded & (elapsed > 1), table.columns["time"], problem)
    table.note(carried, f"Put ROWS with the dose of an earlier day than {header!r} gives.")
    return Clock(time, np.where(carried, day - elapsed, day))


def names_column(table: Table, name: str | None) -> bool:
    try:
        return name is not None and bool(named(table.headers, name, ""))
    except DataError:
        return False
