"""Event tables, as NONMEM, Monolix and nlmixr2 write them: from dose rows to time after dose."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells, Floats, Mask, combine, count_within
from ..tables.clock import hours_in
from ..tables.files import MOST_ROWS
from ..tables.table import YES_NO, Table
from .times import check_days, read_days

NO_DOSE: dict[str, float] = dict.fromkeys(("control", "vehicle", "placebo"), 0.0)
_EVEN = 0.15  # the share by which the intervals of a regular regimen may differ
_NEAR = 0.05  # the share of an interval within which a sample may be a trough
_NO_CURVE = (
    "subjects on irregular repeated doses share no curve. Keep one dose's samples, "
    "or use a compartmental model"
)


class Dosing(NamedTuple):
    """For each sample: the time after its dose, that dose's row (or -1), and its occasion."""

    time: Floats
    row: Cells
    factors: dict[str, Cells]
    repeated: Mask  # whether an earlier dose came before that one
    dose: Floats | None
    amount: Floats  # on each dose's own row


def find_dose_rows(table: Table, subject: Cells) -> Mask:
    """Set aside events that are neither doses nor samples, and mark the doses."""
    columns = table.columns
    role = "amount" if "amount" in columns else "dose"
    if "evid" in columns:
        evid = np.nan_to_num(table.optional("evid"))
        doses = np.isin(evid, (1, 4)) | (evid >= 100)
        problem = "not a supported event: use 0 to 4, or an nlmixr2 dose code"
        table.refuse(~doses & ~np.isin(evid, (0, 2, 3, 9)), columns["evid"], problem)
        problem = "an infusion coded by its rate: give the amount, with EVID 1 and RATE or DUR"
        table.refuse(evid > 10_000, columns["evid"], problem)
        table.set_aside(~doses & (evid != 0), "whose event is neither a dose nor a sample")
        if doses.any() and role not in columns:
            raise DataError("the table has dose rows but no amounts: name their column by dose=")
        return doses & table.kept
    if role not in columns:
        return np.zeros(len(table), dtype=bool)
    doses = (table.optional(role, NO_DOSE) > 0) & table.kept
    mixed = (count_within(doses, subject, table.kept) > 1) & table.kept
    if not mixed.any():
        return mixed
    values = table.text(columns["concentration"])[doses]
    return doses & (role == "amount" or set(values) <= {"", "0"})


def occasions(table: Table, subject: Cells) -> Cells | None:
    """Periods counted by the events that reset a subject (EVID 3 and 4), if there are any."""
    if "evid" not in table.columns or "period" in table.columns:
        return None
    resets = pd.Series(np.isin(table.optional("evid"), (3, 4)))
    resets &= pd.Series(subject).duplicated()
    return resets.groupby(subject).cumsum().to_numpy() + 1 if resets.any() else None


def after_dose(
    table: Table,
    course: Cells,
    time: Floats,
    value: Floats,
    is_dose: Mask,
    is_sample: Mask,
    factors: dict[str, Cells],
) -> Dosing:
    """Tie each sample to a dose of its `course`, which is a subject within a period."""
    doses = _doses(table, course, time, is_dose & np.isin(course, course[is_sample]))
    interval = _regular_interval(table, doses)
    places = np.flatnonzero(is_sample & np.isin(course, doses["course"]) & ~np.isnan(time))
    samples = pd.DataFrame({"course": course[places], "time": time[places], "place": places})
    samples = samples.sort_values("time", kind="stable")
    ordered = doses.reset_index().sort_values("time")[["time", "course", "index"]]
    found = pd.merge_asof(samples, ordered, on="time", by="course")
    places = found["place"].to_numpy()
    first = np.searchsorted(doses["course"].to_numpy(), course[places])
    which = np.where(found["index"].isna(), first, found["index"]).astype(int)
    if interval:
        which = _place_troughs(table, doses, which, places, time, value, interval)
    own = doses.iloc[which]
    elapsed = time.copy()
    row = np.full(len(table), -1)
    number = np.ones(len(table))
    elapsed[places] = (time[places] - own["time"].to_numpy()).round(8)
    row[places] = own["row"]
    number[places] = own["number"] + 1
    factors = dict(factors)
    if interval:
        size = hours_in(table.unit("time")) or int(round(interval) % 6 == 0 < round(interval))
        day = np.ones(len(table))
        day[places] = ((own["time"] - doses["time"].to_numpy()[first]) * size + 3) // 24 + 1
        one_to_one = len(set(day)) == len(set(number)) == combine(day, number).max() + 1
        factors |= {"day": day} if one_to_one else {"dose_number": number}
        unit = table.unit("time") or ("time units (taken as hours)" if size else "time units")
        table.notes.append(f"Doses are {interval:g} {unit} apart; times count from each dose.")
    if (steady := np.nan_to_num(table.optional("steady_state"))[row] * (row >= 0) > 0).any():
        factors["steady_state"] = steady.astype(int)
        table.note(steady, "A dose at steady state comes before ROWS.")
    if "day" in table.columns:
        check_days(table, elapsed, row)
        factors.setdefault("day", read_days(table)[row])
    for name in {"formulation", "route"} & set(factors):  # often written on the dose's row alone
        factors[name] = np.where(row >= 0, factors[name][row], "")
    return Dosing(elapsed, row, factors, number > 1, *_sample_doses(table, row, is_dose))


def _doses(table: Table, course: Cells, time: Floats, is_dose: Mask) -> pd.DataFrame:
    """One row for each dose, with those that ADDL implies, in order within each course."""
    table.refuse(is_dose & np.isnan(time), table.columns["time"], "a dose needs a time")
    extra, gap = (np.nan_to_num(table.optional(x)) * is_dose for x in ("addl", "interval"))
    if extra.any():
        bad = (extra < 0) | (extra % 1 != 0) | ((extra > 0) & (gap <= 0))
        table.refuse(bad, table.columns["addl"], "needs a whole number, and an interval in II")
        if extra.sum() > 10 * MOST_ROWS:
            raise DataError(f"ADDL implies more than the limit of {10 * MOST_ROWS:,} doses")
    row = np.repeat(np.flatnonzero(is_dose), extra[is_dose].astype(int) + 1)
    repeat = np.arange(len(row)) - np.searchsorted(row, row)
    doses = pd.DataFrame({"course": course[row], "time": time[row] + repeat * gap[row], "row": row})
    doses = doses.sort_values(["course", "time"], ignore_index=True)
    return doses.assign(number=doses.groupby("course").cumcount())


def _regular_interval(table: Table, doses: pd.DataFrame) -> float:
    """The time between doses, or 0 for single doses."""
    row = doses["row"].to_numpy()
    later = doses["number"].to_numpy() > 0
    if not later.any():
        return 0
    role = "amount" if "amount" in table.columns else "dose"
    amount = table.optional(role, NO_DOSE)[row]
    gaps = doses["time"].diff().to_numpy()
    interval = float(np.median(gaps[later]))
    for bad, about, problem in (
        (gaps == 0, "time", "a subject has two doses at one time: add a period column"),
        (~np.isclose(amount, np.roll(amount, 1), 0.05), role, f"the dose changes, and {_NO_CURVE}"),
        (abs(gaps - interval) > _EVEN * interval, "time", f"doses are uneven, and {_NO_CURVE}"),
    ):
        rows = np.isin(np.arange(len(table)), row[bad & later])
        table.refuse(rows, table.columns[about], problem)
    return interval


def _place_troughs(
    table: Table, doses: Any, which: Cells, places: Cells, time: Floats, value: Floats, gap: float
) -> Cells:
    """Move a sample taken about the time of a dose to the side on which there is a profile."""
    number, dose_row = doses["number"].to_numpy(), doses["row"].to_numpy()
    last, own = (np.roll(number, -1) == 0)[which], number[which]
    elapsed = time[places] - doses["time"].to_numpy()[which]
    early = elapsed <= _NEAR * gap
    late = ~last & (elapsed >= (1 - _NEAR) * gap)
    profiled = own[~early & ~late]
    before, here, after = (np.isin(own + step, profiled) for step in (-1, 0, 1))
    course = doses["course"].to_numpy()[which]
    falling = ~(pd.Series(value[places]).groupby(course).diff().to_numpy() > 0)
    at_dose = (elapsed == 0) & (falling & ~here | (places < dose_row[which]))
    back = early & before & (at_dose | (falling & ~here))
    note = "Took ROWS, just after a dose and with no rise, as the end of the last dose's profile."
    table.note(np.isin(np.arange(len(table)), places[back & (elapsed > 0)]), note)
    return which - back + (late & ~here & after)


def courses(table: Table, ids: Cells, factors: Mapping[str, Cells], is_dose: Mask) -> Cells:
    """Codes for the runs of rows that share a clock: a subject, within a period or the like."""
    course = combine(ids) if "subject" in table.columns else np.zeros(len(ids), dtype=int)
    if not is_dose.any():
        return combine(course, *factors.values())
    parts = list(factors.values())
    time = table.columns.get("time")
    if time and pd.Index(combine(course, table.text(time))[is_dose]).has_duplicates:
        parts += [table.text(table.columns[x]) for x in ("day", "dose") if x in table.columns]
    for levels in parts:
        finer = combine(course, levels)
        dosed = table.kept & np.isin(course, course[is_dose])
        if np.isin(finer[dosed], finer[is_dose]).all():
            course = finer
    return course


def sample_rows(table: Table, is_dose: Mask, value: Floats, below: Mask) -> Mask:
    sample = (~np.isnan(value) | below) & ~(is_dose & ("evid" in table.columns or ~(value > 0)))
    ignored = (np.nan_to_num(table.optional("mdv", YES_NO)) != 0) & ~below
    table.set_aside(sample & ignored & ~is_dose, "that MDV marks as missing")
    return sample & ~ignored & table.kept


def _sample_doses(table: Table, rows: Cells, is_dose: Mask) -> tuple[Floats, Floats]:
    """Each sample's dose, which a column of dose levels may give; and each row's amount."""
    header = table.columns.get("amount") or table.columns["dose"]
    amount = table.numbers(header, words=NO_DOSE)
    table.refuse(is_dose & ~(amount >= 0), header, "a dose row needs an amount")
    stated = table.optional("dose", NO_DOSE) if "dose" in table.columns else amount
    if np.isnan(stated[is_dose]).any():
        stated = amount
        del table.columns["dose"]
    return np.where(rows >= 0, stated[rows], 0.0), amount
