"""Event tables, as NONMEM, Monolix and nlmixr2 write them: their dose rows and occasions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells, Floats, Mask, combine, count_within
from ..tables.headers import spelling
from ..tables.table import YES_NO, Table

NO_DOSE: dict[str, float] = dict.fromkeys(("control", "vehicle", "placebo"), 0.0)


def within(keys: Cells, values: Cells, how: Any) -> Cells:
    """For each row, a statistic such as "min" or "cumsum" of the values that share its key."""
    return pd.Series(values).groupby(keys, sort=False).transform(how).to_numpy()


def steady_infusions(table: Table) -> Mask:
    """Rows with SS and a rate but no amount: an infusion that has run for ever, and ends there."""
    role = "amount" if "amount" in table.columns else "dose"
    if not {"steady_state", "rate"} <= set(table.columns):
        return np.zeros(len(table), dtype=bool)
    running = (table.optional("steady_state") > 0) & (table.optional("rate") > 0)
    return running & ~(table.optional(role, NO_DOSE) > 0)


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
    if (steady := steady_infusions(table)).any():
        doses |= steady & table.kept & np.isin(table.text(columns["concentration"]), ("", "0"))
    mixed = (count_within(doses, subject, table.kept) > 1) & table.kept
    if not mixed.any():
        return mixed
    values = table.text(columns["concentration"])[doses]
    return doses & (role == "amount" or set(values) <= {"", "0"})


def sample_rows(table: Table, is_dose: Mask, value: Floats, beyond: Mask) -> Mask:
    """The rows with a result. `beyond` marks those that are below or above a limit."""
    sample = (~np.isnan(value) | beyond) & ~(is_dose & ("evid" in table.columns or ~(value > 0)))
    ignored = (np.nan_to_num(table.optional("mdv", YES_NO)) != 0) & ~beyond
    table.set_aside(sample & ignored & ~is_dose, "that MDV marks as missing")
    return sample & ~ignored & table.kept


def resets(table: Table) -> Mask:
    return np.isin(table.optional("evid"), (3, 4))


def courses(
    table: Table, ids: Cells, factors: Mapping[str, Cells], is_dose: Mask, labels: list[str]
) -> Cells:
    """Codes for a subject's rows within a period or the like, which may have its own clock.

    `labels` are the headers of any other columns that may name a treatment.
    """
    course = _people(table, ids)
    if not is_dose.any():
        return combine(course, *factors.values())
    headers = [table.columns.get("day"), table.columns.get("dose"), *labels]
    parts = [*factors.values(), *_at_one_time(table, course, is_dose, *headers)]
    return _split(table, course, parts, is_dose)


def _people(table: Table, ids: Cells) -> Cells:
    return combine(ids) if "subject" in table.columns else np.zeros(len(ids), dtype=int)


def _at_one_time(table: Table, course: Cells, is_dose: Mask, *headers: str | None) -> list[Cells]:
    """Of these columns, those that tell apart doses which are written at one time."""
    if not any(headers) or "time" not in table.columns:
        return []
    moment = combine(course[is_dose], table.text(table.columns["time"])[is_dose])
    parts = [table.text(x) for x in headers if x]
    return [x for x in parts if (count_within(x[is_dose], moment) > 1).any()]


def _split(table: Table, course: Cells, parts: list[Cells], is_dose: Mask) -> Cells:
    """Split each course by each factor that leaves none of its rows without a dose."""
    for levels in parts:
        finer = combine(course, levels)
        undosed = table.kept & ~np.isin(finer, finer[is_dose])
        course = combine(course, np.where(np.isin(course, course[undosed]), -1, finer))
    return course


def occasions(
    table: Table,
    ids: Cells,
    course: Cells,
    factors: Mapping[str, Cells],
    is_dose: Mask,
    time: Floats,
) -> tuple[Cells, Cells]:
    """Codes for the runs that share a clock and start from no drug; and a count of the restarts.

    A period or a formulation starts a run. Under another label, such as a route or NONMEM's OCC,
    the doses go on adding up unless the clock starts again.
    """
    occasion = _people(table, ids)
    runs_on = spelling(table.columns.get("period", "")) in ("occ", "occasion", "visit")
    names = ["formulation"] if runs_on else ["formulation", "period"]
    parts = [factors[x] for x in names if x in factors]
    parts += _at_one_time(table, occasion, is_dose, table.columns.get("day"))
    occasion = _split(table, occasion, parts, is_dose)
    finer = combine(occasion, course)
    if finer.max() > occasion.max():
        middle = within(finer, np.where(is_dose, np.nan, time), "mean")
        start = within(finer, np.where(is_dose & ~np.isnan(middle), time, np.nan), "min")
        overlap = within(occasion, start, "max") <= within(occasion, middle, "min")
        occasion = combine(occasion, np.where(overlap, finer, -1))
    count = _restarts(table, occasion, is_dose, time)
    if (reset := resets(table)).any():
        dosed = within(combine(occasion, count), is_dose, "cumsum") > is_dose
        count = count + within(occasion, reset & dosed, "cumsum")
    return combine(occasion, count), count


def _restarts(table: Table, course: Cells, is_dose: Mask, time: Floats) -> Cells:
    """How often, up to each row, the clock has gone back to the first dose's time and dosed."""
    back = pd.Series(within(course, time, "ffill")).groupby(course).diff().to_numpy() < 0
    if not back.any():
        return np.zeros(len(table), dtype=int)
    run = combine(course, within(course, back, "cumsum"))
    start = within(run, np.where(is_dose, time, np.nan), "min")
    sampled = within(run, ~is_dose & (time > start), "any")
    again = start == within(course, start, "first")
    restart = back & again & (within(course, again & sampled, "cumsum") > (again & sampled))
    unsure = is_dose & (time == start) & sampled & ~again & ~resets(table)
    advice = "If it starts again from no drug, add a period column."
    table.note(unsure, f"Check ROWS: the time goes back, and was taken as one clock. {advice}")
    table.note(restart, "The clock starts again at ROWS, which was taken as a new occasion.")
    return within(course, restart, "cumsum")
