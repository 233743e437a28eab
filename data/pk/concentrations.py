"""Read a pharmacokinetic study, from the files that people have."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells, Floats, Mask, to_labels
from ..tables.clock import durations, hours_in, is_clock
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
    """Read a text, Excel or SAS transport file, a SEND or SDTM folder, or a DataFrame.

    Columns are found by their usual names, or named by `subject`, `time` (one, or a day and an
    hour), `concentration`, `dose` and `group` (one or several); False means that there is none.
    `lloq` is a number or a column. `analyte` and `where={column: value}` pick samples. Clock
    times count from `dose_time`: a column, a time, or "first". Whatever is set aside or
    reinterpreted is in the study's `notes`, and whatever is ambiguous raises `DataError`.
    """
    pair = isinstance(time, tuple | list)
    if pair and len(time) != 2:
        raise DataError(f"time must be a column, or a (day, hour) pair of columns, not {time!r}")
    given: dict[str, Any] = {"subject": subject, "concentration": concentration, "dose": dose}
    given |= {"day": time[0], "time": time[1]} if pair else {"time": time}
    given |= {"lloq": lloq if lloq is None or isinstance(lloq, str) else False}
    table = _open(source, given, sheet, decimal, encoding)
    if times.names_column(table, dose_time):
        given["dose_time"] = dose_time
    if time is None and cdisc.is_pc(table):
        given |= cdisc.time_columns(table)
    fitting = _find_columns(table, given)
    columns = table.columns

    ids = _subjects(table)
    is_dose = events.find_dose_rows(table, ids)
    select_samples(table, is_dose, analyte, where or {})
    is_dose &= table.kept
    has_doses = bool(is_dose.any())
    value, below = read_values(table)
    factors = {x: groups.read_factor(table, columns[x]) for x in groups.FACTORS if x in columns}
    if (resets := events.occasions(table, ids)) is not None:
        factors["period"] = resets
    course = events.courses(table, ids, factors, is_dose)
    times.choose_time(table, fitting.get("time", []))
    if is_clock(table, columns["time"]):
        elapsed, day = times.clock_times(table, course, has_doses, dose_time, dayfirst)
    elif dose_time is not None:
        raise DataError(f"dose_time is for clock times, but {columns['time']!r} has elapsed times")
    else:
        elapsed, day = durations(table, columns["time"]), None
        elapsed = times.add_days(table, elapsed) if pair else elapsed

    is_sample = events.sample_rows(table, is_dose, value, below)
    rows, repeated = np.arange(len(table)), np.zeros(len(table), dtype=bool)
    if has_doses:
        dosing = events.after_dose(table, course, elapsed, value, is_dose, is_sample)
        if "day" in columns:
            times.check_days(table, elapsed, dosing.row)
        elapsed, rows, repeated = dosing.time, dosing.row, dosing.repeated
        factors |= dosing.factors
        doses, amount = events.sample_doses(table, rows, is_dose)
        if "day" in columns and "day" not in factors:
            factors["day"] = times.read_days(table)[rows]
        for name in ("formulation", "route"):  # often written on the dose's row alone
            if name in factors:
                factors[name] = np.where(rows >= 0, factors[name][rows], "")
    else:
        doses = column_doses(table, course)
        amount = np.zeros(len(table)) if doses is None else doses
    table.set_aside(is_dose & ~is_sample, "with a dose and no sample")
    table.set_aside(~is_sample, "with no concentration")
    limit = read_limits(table, lloq)
    low = below | (value == 0) | (value < limit)
    elapsed, nominal = times.with_nominal(table, elapsed, repeated)
    table.refuse(np.isnan(elapsed), columns["time"], "no value")
    if "after_dose" in columns and time is None:
        stated = times.in_time_unit(table, columns["after_dose"])
        stated[has_doses & ((elapsed <= 0) | (stated < elapsed / 10))] = np.nan  # troughs
        times.check_agreement(table, elapsed, columns["after_dose"], stated)
    set_aside_controls(table, doses, factors.get("group"), ~low & (value > 0))
    if not table.kept.any():
        raise DataError(f"no sample is left. {' '.join(table.notes)}")
    asked = groups.asked_factors(table, group, factors)
    if "day" in columns and not has_doses:
        elapsed, day = times.profile_days(table, elapsed, "day" in (asked or ()))
    factors |= {name: x for name, x in (("day", day), ("dose", doses)) if x is not None}
    route, infusion_time = read_route(table, rows[table.kept], amount, route, infusion_time)

    predose = _before_dose(table, elapsed, low)
    value = np.where(predose, 0.0, censor(table, value, low, limit))
    samples = {"subject": ids, "time": np.maximum(elapsed, 0), "concentration": value}
    samples |= {"censored": low & ~predose, "dose": doses, "nominal_time": nominal}
    frame, levels = groups.assemble(table, samples, predose, factors, asked, has_doses)
    if doses is not None and "dose" not in columns:
        columns["dose"] = columns["amount"]
    units = {x: table.unit(x) for x in ("time", "concentration", "dose") if table.unit(x)}
    early = predose[table.kept]
    notes = tuple(table.notes)
    return Study(
        frame[~early], frame[early], notes, columns, units, table.name, route, infusion_time, levels
    )


def _open(
    source: Source,
    given: Mapping[str, Any],
    sheet: str | int | None,
    decimal: str | None,
    encoding: str | None,
) -> Table:
    names = all_names(CONCENTRATION_COLUMNS) | {spelling(str(x)) for x in given.values() if x}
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
    table = read_table(source, names, sheet, decimal, encoding)
    if not table.kept.any():
        raise DataError("the table has no rows")
    if cdisc.is_pc(table):
        table = cdisc.join_domains(
            table, folder, lambda path: read_table(path, names, None, decimal, encoding)
        )
        table.name = folder.resolve().name if folder else table.name
    return table


def _find_columns(table: Table, given: dict[str, Any]) -> dict[str, list[str]]:
    if given["dose"] is False:
        given["amount"] = False
    if given["dose"] and split_header(named(table.headers, given["dose"], "dose"))[0] == "amt":
        given["amount"], given["dose"] = given["dose"], False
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
    return fitting


def _subjects(table: Table) -> Cells:
    if (header := table.columns.get("subject")) is None:
        table.notes.append("No column names the subjects, so each row is its own; see subject=.")
        index = table.cells.index
        return index.to_numpy() if index.is_unique else np.arange(1, len(table) + 1)
    if table.is_numeric(header):
        table.refuse(table.cells[header].isna().to_numpy(), header, "no value")
        return table.cells[header].to_numpy()
    text = table.text(header)
    table.refuse(text == "", header, "no value")
    if not table.typed:
        return to_labels(text)
    own = table.cells[header].to_numpy(dtype=object)
    return np.where([isinstance(x, str) for x in own], text, own)


def _before_dose(table: Table, time: Floats, low: Mask) -> Mask:
    predose = low & (time <= 0) & table.kept
    table.set_aside(predose, "with a zero or a value below the limit, at or before the dose")
    hour = 1 / (hours_in(table.unit("time")) or 1)
    near = max(hour, _JUST_BEFORE * time[table.kept].max(initial=0))
    table.set_aside(time < -near, "measured long before the dose")
    table.note(time < 0, "Moved ROWS, measured just before the dose, to time 0.")
    return predose
