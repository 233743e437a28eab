"""Read a pharmacokinetic study, from the files that people have.

Each stage returns what it found. The table only keeps the account of rows and notes.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..errors import DataError
from ..recipes import remembered
from ..tables.cells import Cells, Floats, Mask, combine, to_labels
from ..tables.clock import hours_in
from ..tables.files import Source, read_table
from ..tables.headers import all_names, named, spelling
from ..tables.table import Table
from . import adam, cdisc, doses, events, groups, selection, tidy, times
from .columns import is_food
from .covariates import Owners, find_owners, read_covariates
from .doses import Dosing
from .flags import set_aside_flagged
from .limits import censor, read_limits, read_values
from .nominal import with_nominal
from .opening import find_columns, given_columns, open_table
from .routes import Routes, common_route, read_routes
from .selection import Exclude, as_list, column_doses, set_aside_controls
from .study import Study
from .vocabulary import CONCENTRATION_COLUMNS

_JUST_BEFORE = 0.1  # the share of the last time within which a pre-dose sample stands for time 0


class _Records(NamedTuple):
    """What each row says by itself. A `course` is a subject within a period or the like."""

    subject: Cells
    is_dose: Mask
    value: Floats
    below: Mask
    above: Mask
    factors: dict[str, Cells]
    course: Cells


@remembered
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
    exclude: Exclude = None,
    ignore: str | Sequence[str] | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
) -> Study:
    """Read a text, Excel or SAS file, a CDISC folder, or a DataFrame.

    Columns are found by their usual names, or named by `subject`, `time` (one, or a day and an
    hour), `concentration`, `dose` and `group` (one or several); False means that there is none.
    `lloq` is a number or a column. `analyte` and `where={column: value}` pick samples. `exclude`
    leaves out rows, or `{"subject": [...]}` or another column's values, and `ignore` columns.
    Clock times count from `dose_time`: a column, a time, or "first". Whatever is set aside or
    reinterpreted is in the study's `notes`, and whatever is ambiguous raises `DataError`.
    """
    given = given_columns(time, lloq, subject=subject, concentration=concentration, dose=dose)
    names = all_names(CONCENTRATION_COLUMNS) | {spelling(str(x)) for x in given.values() if x}
    read = partial(read_table, spellings=names, sheet=None, decimal=decimal, encoding=encoding)
    table = open_table(source, sheet, read, given, where or {}, as_list(ignore), infusion_time)
    time_headers = find_columns(table, given, dose_time)
    excluded = selection.read_exclusions(exclude)
    set_aside_flagged(table)
    selection.exclude_rows(table, excluded.rows)
    by_label = selection.exclude_ids(table, excluded.subjects)
    ids, is_dose, selected = _select(table, analyte, where or {}, excluded.levels)
    has_events = bool(is_dose.any())
    is_pc = cdisc.is_pc(table) and not adam.is_adam(table)
    if is_pc and time is None and (stamps := cdisc.time_columns(table)):
        table.columns |= stamps
        time_headers = []
    adam.choose_reference(table, has_events, chosen=time is not None)
    records = _records(table, ids, is_dose, group)
    times.choose_time(table, [] if "after_first" in table.columns else time_headers)
    course = records.course
    if has_events and (reset := events.resets(table)).any():
        course = combine(course, events.within(course, reset, "cumsum"))
    clock = times.read_clock(table, course, is_dose, "day" in given, dose_time, dayfirst)
    written = clock.time
    routes_of = partial(read_routes, table, route=route, infusion_time=infusion_time)
    start = 0.0
    routes = None
    if has_events:
        dosing, routes = _event_dosing(table, records, clock.time, routes_of)
    else:
        dosing, start = _tidy_dosing(table, records, clock.time)
    if "after_first" in table.columns:
        clock = times.Clock(written, adam.dose_days(table, ids, course, written))
    limit = read_limits(table, lloq)
    low = (records.below | (records.value == 0) | (records.value < limit)) & ~records.above
    elapsed, nominal = with_nominal(table, dosing, clock.day, start)
    times.check_times(table, elapsed, has_events, dosing.repeated, chosen=time is not None)
    measurable = ~low & (records.value > 0)
    set_aside_controls(table, dosing.dose, dosing.factors.get("group"), measurable)
    if is_pc and dosing.dose is None and dose is None and group is None:
        cdisc.check_dose_levels(table, ids, measurable)
    asked, named_factors = groups.asked_factors(table, group, dosing.factors)
    clock = times.Clock(elapsed, clock.day)
    if "day" in table.columns and not has_events:
        clock = times.profile_days(table, elapsed, "day" in (asked or ()))
    factors = dosing.factors | named_factors | _present(day=clock.day)
    if routes is None:
        amount = np.zeros(len(table)) if dosing.dose is None else dosing.dose
        routes = routes_of(table.kept, table.kept, amount)
        filled = np.where(np.isnan(dosing.study_time), elapsed + start, dosing.study_time)
        dosing = dosing._replace(study_time=filled if clock.time is elapsed else clock.time)
    predose = _before_dose(table, clock.time, low)
    samples = _present(
        subject=ids,
        time=np.maximum(clock.time, 0),
        concentration=np.where(predose, 0.0, censor(table, records.value, low, limit)),
        censored=(low | records.above) & ~predose,
        dose=dosing.dose,
        nominal_time=nominal,
    )
    table.kept = table.kept | predose
    if asked is None:
        factors = groups.with_treatments(table, ids, factors, dosing)
    samples["subject"] = labels = groups.label_subjects(
        table, ids, samples["time"], factors, dosing
    )
    if labels is not ids and len(by_label) < len(excluded.subjects):
        example = labels[table.kept][0]
        raise DataError(
            f"the ids restart, so exclude a subject by a full label, such as {example!r}"
        )
    selection.exclude_labels(table, labels, by_label)
    predose &= table.kept
    frame, levels = groups.assemble(table, samples, predose, factors, asked, dosing)
    if (above := records.above[table.kept]).any():
        frame["above"] = above
    if dosing.doses is None:
        listed = _profile_doses(table, frame, ~predose & (clock.time >= 0), predose, routes, start)
    else:
        listed = _event_doses(table, frame, predose, dosing, routes)
    profile = combine(course, *factors.values()) if dosing.occasion is None else dosing.occasion
    owners = find_owners(table, frame, ids, profile, written, selected)
    return _study(table, frame, predose[table.kept], levels, listed, owners)


def _present(**columns: Cells | None) -> dict[str, Cells]:
    return {name: column for name, column in columns.items() if column is not None}


def _select(
    table: Table, analyte: Any, where: Mapping[str, Any], excluded: list[tuple[str, Any]]
) -> tuple[Cells, Mask, Mask]:
    """Each row's id; the doses; and the rows that were asked for, whatever their event."""
    asked = selection.conditions(table, analyte, where, excluded)
    selection.select_subjects(table, asked)
    ids = _subjects(table)
    before = table.kept
    is_dose = events.find_dose_rows(table, ids)
    other_events = before & ~table.kept
    selection.select_samples(table, ids, is_dose, asked)
    table.refuse_pending()
    return ids, is_dose & table.kept, table.kept | other_events


def _records(table: Table, subject: Cells, is_dose: Mask, group: Any) -> _Records:
    value, below, above = read_values(table)
    roles = [role for role in groups.FACTORS if role in table.columns]
    factors = {role: groups.read_factor(table, table.columns[role]) for role in roles}
    labels = [named(table.headers, x, "") for x in as_list(group) if times.names_column(table, x)]
    labels += [x for x in table.free_headers() if is_dose.any() and is_food(table, x)]
    course = events.courses(table, subject, factors, is_dose, labels)
    return _Records(subject, is_dose, value, below, above, factors, course)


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
        return to_labels(np.where(pd.Index(text).isin(text[table.kept]), text, "0"))
    own = table.cells[header].to_numpy(dtype=object)
    return np.where([isinstance(x, str) for x in own], text, own)


def _event_dosing(
    table: Table, records: _Records, time: Floats, routes_of: Callable[..., Routes]
) -> tuple[Dosing, Routes]:
    """The doses that the dose rows record. Only samples stay in use."""
    subject, is_dose, value, below, above, factors, course = records
    is_sample = events.sample_rows(table, is_dose, value, below | above)
    occasion, restarts = events.occasions(table, subject, course, factors, is_dose, time)
    if restarts.any() and "period" not in factors:
        factors = factors | {"period": restarts + 1}
    amount, level = doses.read_amounts(table, is_dose)
    given = is_dose & (amount > 0) & np.isin(occasion, occasion[is_sample])
    routes = routes_of(given, is_sample, amount)
    if routes.by_compartment:
        factors = factors | {"route": routes.kind}
    time = doses.from_first_dose(table, occasion, time, given)
    listed = doses.list_doses(table, occasion, time, given, amount, routes)
    if listed.empty:
        raise DataError("no sample has a dose: each subject and period needs a positive amount")
    dosing = doses.after_dose(table, listed, occasion, course, time, is_sample, level, factors)
    table.note(given, "Took ROWS as doses.")
    table.kept = table.kept & (is_sample | ~given)
    table.set_aside(is_dose & ~is_sample, "with a dose of 0, or a dose that has no samples")
    table.set_aside(~is_sample, "with no concentration")
    return dosing, routes


def _tidy_dosing(table: Table, records: _Records, time: Floats) -> tuple[Dosing, float]:
    """Each sample's dose from a column, and the time of the dose. Only samples stay in use."""
    is_sample = events.sample_rows(
        table, records.is_dose, records.value, records.below | records.above
    )
    dose = column_doses(table, records.course)
    value = np.where(is_sample, np.where(records.below, 0, records.value), np.nan)
    if start := tidy.late_start(time[table.kept], value[table.kept]):
        note = f"The times start at {start:g} and the curve then climbs"
        table.notes.append(f"{note}, so the dose was put there, and times count from it.")
    table.set_aside(~is_sample, "with no concentration")
    elapsed = (time - start).round(8) if start else time
    factors = records.factors | _present(dose=dose)
    return Dosing(elapsed, time, dose, factors, records.is_dose), start


def _before_dose(table: Table, time: Floats, low: Mask) -> Mask:
    predose = low & (time <= 0) & table.kept
    table.set_aside(predose, "with a zero or a value below the limit, at or before the dose")
    hour = 1 / (hours_in(table.unit("time")) or 1)
    near = max(hour, _JUST_BEFORE * time[table.kept].max(initial=0))
    table.set_aside(time < -near, "measured long before the dose")
    table.note(time < 0, "Moved ROWS, measured just before the dose, to time 0.")
    return predose


def _profile_doses(
    table: Table, rows: pd.DataFrame, after: Mask, predose: Mask, routes: Routes, start: float
) -> pd.DataFrame:
    """One dose for each profile. A trough at a bolus's time is moved to just before it."""
    kept = table.kept
    trough = np.zeros(len(table), dtype=bool)
    trough[kept] = tidy.bolus_troughs(rows, (after & (routes.kind == "bolus"))[kept])
    table.note(trough, "Took ROWS, lower than the next samples, as taken just before the bolus.")
    rows["study_time"] -= tidy.INSTANT * trough[kept]
    used = kept & ~predose
    listed = tidy.single_doses(rows[used[kept]], routes.kind[used], routes.duration[used])
    return listed.assign(time=start)


def _event_doses(
    table: Table, rows: pd.DataFrame, predose: Mask, dosing: Any, routes: Routes
) -> pd.DataFrame:
    """The doses of the occasions that have samples, under the samples' labels."""
    owners = rows[["subject", "occasion"]].assign(code=dosing.occasion[table.kept])
    owners = owners[~predose[table.kept]].drop_duplicates()
    listed = dosing.doses.rename(columns={"occasion": "code"}).sort_values("row", kind="stable")
    listed["route"] = routes.kind[listed["row"]]
    return tidy.in_order(listed.merge(owners, on="code"))


def _study(
    table: Table,
    rows: pd.DataFrame,
    predose: Mask,
    levels: Any,
    listed: pd.DataFrame,
    owners: Owners,
) -> Study:
    if "dose" in rows and "dose" not in table.columns:
        table.columns["dose"] = table.columns["amount"]
    if listed["occasion"].max() == 1:
        rows = rows.drop(columns="occasion")
    units = {x: table.unit(x) for x in ("time", "concentration", "dose") if table.unit(x)}
    covariates, changing = read_covariates(table, owners, () if levels is None else levels)
    covariates = covariates[covariates.index.isin(rows["subject"][~predose])]
    about = tuple(table.notes), table.columns, units, table.name
    given = *common_route(listed), levels, listed
    return Study(rows[~predose], rows[predose], *about, *given, covariates, changing)
