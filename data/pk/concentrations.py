"""Read a pharmacokinetic study, from the files that people have.

Each stage returns what it found. The table only keeps the account of rows and notes.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells, Floats, Mask, to_labels
from ..tables.clock import hours_in
from ..tables.files import Source, read_table
from ..tables.headers import all_names, named, spelling, split_header
from ..tables.table import Table
from . import cdisc, events, groups, times
from .limits import censor, read_limits, read_values
from .routes import read_route
from .selection import column_doses, select_samples, set_aside_controls
from .study import Study
from .vocabulary import CONCENTRATION_COLUMNS

_JUST_BEFORE = 0.1  # the share of the last time within which a pre-dose sample stands for time 0


class _Records(NamedTuple):
    """What each row says by itself. A `course` is a run of rows that share a clock."""

    subject: Cells
    is_dose: Mask
    value: Floats
    below: Mask
    factors: dict[str, Cells]
    course: Cells


def read_concentrations(
    source: Source,
    *,
    subject: str | Literal[False] | None = None,
    time: str | tuple[str, str] | None = None,
    concentration: str | None = None,
    dose: str | Literal[False] | None = None,
    group: str | Sequence[str] | Literal[False] | None = None,
    lloq: float | str | None = None,
    analyte: str | int | None = None,
    route: str | None = None,
    infusion_time: float | None = None,
    dose_time: str | None = None,
    where: Mapping[str, Any] | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
) -> Study:
    """Read a text, Excel or SAS file, a SEND or SDTM folder, or a DataFrame.

    Columns are found by their usual names, or named by `subject`, `time` (one, or a day and an
    hour), `concentration`, `dose` and `group` (one or several); False means that there is none.
    `lloq` is a number or a column. `analyte` and `where={column: value}` pick samples. Clock
    times count from `dose_time`: a column, a time, or "first". Whatever is set aside or
    reinterpreted is in the study's `notes`, and whatever is ambiguous raises `DataError`.
    """
    given = _given_columns(time, lloq, subject=subject, concentration=concentration, dose=dose)
    names = all_names(CONCENTRATION_COLUMNS) | {spelling(str(x)) for x in given.values() if x}
    read = partial(read_table, spellings=names, sheet=None, decimal=decimal, encoding=encoding)
    table = _open(source, sheet, read)
    time_headers = _find_columns(table, given, dose_time)
    records = _records(table, analyte, where or {})
    has_events = bool(records.is_dose.any())
    times.choose_time(table, time_headers)
    clock = times.read_clock(table, records.course, has_events, "day" in given, dose_time, dayfirst)
    dosing = _dosing(table, records, clock.time)
    limit = read_limits(table, lloq)
    low = records.below | (records.value == 0) | (records.value < limit)
    elapsed, nominal = times.with_nominal(table, dosing.time, dosing.repeated)
    times.check_times(table, elapsed, has_events, chosen=time is not None)
    set_aside_controls(table, dosing.dose, dosing.factors.get("group"), ~low & (records.value > 0))
    asked, named_factors = groups.asked_factors(table, group, dosing.factors)
    clock = times.Clock(elapsed, clock.day)
    if "day" in table.columns and not has_events:
        clock = times.profile_days(table, elapsed, "day" in (asked or ()))
    factors = dosing.factors | named_factors | _present(day=clock.day, dose=dosing.dose)
    given_by = read_route(table, dosing.row[table.kept], dosing.amount, route, infusion_time)
    predose = _before_dose(table, clock.time, low)
    samples = _present(
        subject=records.subject,
        time=np.maximum(clock.time, 0),
        concentration=np.where(predose, 0.0, censor(table, records.value, low, limit)),
        censored=low & ~predose,
        dose=dosing.dose,
        nominal_time=nominal,
    )
    frame, levels = groups.assemble(table, samples, predose, factors, asked, has_events)
    return _study(table, frame, predose[table.kept], levels, given_by)


def _present(**columns: Cells | None) -> dict[str, Cells]:
    return {name: column for name, column in columns.items() if column is not None}


def _given_columns(time: Any, lloq: Any, **others: Any) -> dict[str, Any]:
    """The user's choice for each role: a header, None to look for one, or False for none."""
    others["lloq"] = lloq if lloq is None or isinstance(lloq, str) else False
    if not isinstance(time, tuple | list):
        return others | {"time": time}
    if len(time) != 2:
        raise DataError(f"time must be a column, or a (day, hour) pair of columns, not {time!r}")
    return others | dict(zip(("day", "time"), time, strict=True))


def _open(source: Source, sheet: str | int | None, read: Callable[..., Table]) -> Table:
    folder = None
    if not isinstance(source, pd.DataFrame):
        source = Path(source).expanduser()
        if source.is_dir():
            folder = source
            if (found := cdisc.domain_file(folder, "pc")) is None:
                raise DataError(f"the folder {folder} has no pc.xpt: name a file in it")
            source = found
        elif source.stem.lower() == "pc":
            folder = source.parent
    table = read(source, sheet=sheet)
    if not table.kept.any():
        raise DataError("the table has no rows")
    if cdisc.is_pc(table):
        table = cdisc.join_domains(table, folder, read)
        table.name = folder.resolve().name if folder else table.name
    return table


def _find_columns(table: Table, given: dict[str, Any], dose_time: str | None) -> list[str]:
    """Give each role its column. Returns every header that could be the time."""
    if times.names_column(table, dose_time):
        given = given | {"dose_time": dose_time}
    if given["time"] is None and cdisc.is_pc(table):
        given = given | cdisc.time_columns(table)
    if given["dose"] is False:
        given = given | {"amount": False}
    if given["dose"] and split_header(named(table.headers, given["dose"], "dose")).name == "amt":
        given = given | {"amount": given["dose"], "dose": False}
    fitting = table.find(CONCENTRATION_COLUMNS, given)
    columns = table.columns
    if "dose" in columns and spelling(columns["dose"]) == "dosegroup" and not given["dose"]:
        del columns["dose"]  # its numbers may count the groups
    if "PCGRPID" in table.headers and "dose" not in columns:
        columns.setdefault("group", "PCGRPID")
    for role in ("day", *groups.FACTORS):
        header = columns.get(role)
        if header and not table.is_numeric(header) and not table.text(header).any():
            del columns[role]
    table.require("concentration")
    return fitting.get("time", [])


def _records(table: Table, analyte: Any, where: Mapping[str, Any]) -> _Records:
    subject = _subjects(table)
    is_dose = events.find_dose_rows(table, subject)
    select_samples(table, is_dose, analyte, where)
    is_dose &= table.kept
    value, below = read_values(table)
    roles = [role for role in groups.FACTORS if role in table.columns]
    factors = {role: groups.read_factor(table, table.columns[role]) for role in roles}
    factors |= _present(period=events.occasions(table, subject))
    course = events.courses(table, subject, factors, is_dose)
    return _Records(subject, is_dose, value, below, factors, course)


def _subjects(table: Table) -> Cells:
    if (header := table.columns.get("subject")) is None:
        table.notes.append("No column names the subjects, so each row is its own; see subject=.")
        index = table.cells.index
        return index.to_numpy() if index.is_unique else np.arange(1, len(table) + 1)
    table.set_aside_summaries(header)
    text = table.text(header)
    table.refuse(text == "", header, "no value")
    if table.is_numeric(header):
        return table.cells[header].to_numpy()
    if not table.typed:
        return to_labels(np.where(table.kept, text, "0"))
    own = table.cells[header].to_numpy(dtype=object)
    return np.where([isinstance(x, str) for x in own], text, own)


def _dosing(table: Table, records: _Records, time: Floats) -> events.Dosing:
    """Each sample's dose, from the dose rows or else from a column. Only samples stay in use."""
    _, is_dose, value, below, factors, course = records
    is_sample = events.sample_rows(table, is_dose, value, below)
    if is_dose.any():
        dosing = events.after_dose(table, course, time, value, is_dose, is_sample, factors)
    else:
        dose = column_doses(table, course)
        amount = np.zeros(len(table)) if dose is None else dose
        dosing = events.Dosing(time, np.arange(len(table)), factors, is_dose, dose, amount)
    table.set_aside(is_dose & ~is_sample, "with a dose and no sample")
    table.set_aside(~is_sample, "with no concentration")
    return dosing


def _before_dose(table: Table, time: Floats, low: Mask) -> Mask:
    predose = low & (time <= 0) & table.kept
    table.set_aside(predose, "with a zero or a value below the limit, at or before the dose")
    hour = 1 / (hours_in(table.unit("time")) or 1)
    near = max(hour, _JUST_BEFORE * time[table.kept].max(initial=0))
    table.set_aside(time < -near, "measured long before the dose")
    table.note(time < 0, "Moved ROWS, measured just before the dose, to time 0.")
    return predose


def _study(table: Table, rows: pd.DataFrame, predose: Mask, levels: Any, route: Any) -> Study:
    if "dose" in rows and "dose" not in table.columns:
        table.columns["dose"] = table.columns["amount"]
    units = {x: table.unit(x) for x in ("time", "concentration", "dose") if table.unit(x)}
    about = tuple(table.notes), table.columns, units, table.name
    return Study(rows[~predose], rows[predose], *about, *route, factors=levels)
