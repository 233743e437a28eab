"""Keep the samples of one analyte, in one matrix and one unit, from subjects given a dose."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import DataError, name_rows
from ..tables.cells import (
    Cells,
    Floats,
    Mask,
    clean,
    combine,
    count_within,
    each,
    label_key,
    label_text,
    to_number,
)
from ..tables.headers import named, spelling
from ..tables.table import Table
from .events import NO_DOSE
from .vocabulary import has_role

type Exclude = Iterable[Any] | Mapping[str, Any] | int | None


class Condition(NamedTuple):
    """The rows that pass a test of one column, and the words for those that do not."""

    header: str
    passed: Mask
    reason: str
    level: Any


class Exclusions(NamedTuple):
    rows: list[Any]
    subjects: list[Any]
    levels: list[tuple[str, Any]]


def as_list(value: Any) -> list[Any]:
    """A list of one value or of several, which is empty for None."""
    if value is None:
        return []
    return list(value) if pd.api.types.is_list_like(value) else [value]


def read_exclusions(exclude: Exclude) -> Exclusions:
    found = Exclusions([], [], [])
    for item in [exclude] if isinstance(exclude, Mapping) else as_list(exclude):
        if not isinstance(item, Mapping):
            found.rows.append(item)
            continue
        for name, levels in item.items():
            if name == "subject":
                found.subjects.extend(as_list(levels))
            else:
                found.levels.extend((name, x) for x in as_list(levels))
    return found


def holds(table: Table, header: str, levels: Any) -> Mask:
    """The rows with one of these levels. 0.5 is also "0.50", but subject 7 is not also "007"."""
    wanted = [clean(x) for x in as_list(levels) or [None]]
    text = table.text(header)
    if header == table.columns.get("subject"):
        exact = pd.Index(each(text, label_text)).isin([label_text(x) for x in wanted])
        if exact.any():
            return exact
    keys = set(map(label_key, wanted))
    numbers = {y for x in wanted if not np.isnan(y := to_number(x, "."))}
    mark = table.decimal or "."

    def fits(cell: str) -> bool:
        return label_key(cell) in keys or to_number(cell, mark) in numbers

    return each(text, fits, bool)


def exclude_rows(table: Table, rows: list[Any]) -> None:
    """A wide table's cell is "line:column", and its line stands for all of them."""
    if not rows:
        return
    wanted = pd.Index([label_text(x) for x in rows]).unique()
    labels = pd.Index([label_text(x) for x in table.cells.index])
    lines = labels.str.partition(":", expand=False).str[0]
    if len(unknown := wanted[~wanted.isin(labels) & ~wanted.isin(lines)]):
        span = f"{labels[0]} to {labels[-1]}"
        raise DataError(f"cannot exclude {name_rows(unknown)}: the table's rows are {span}")
    table.notes.append(f"Set aside {name_rows(wanted, len(wanted))}, as asked.")
    table.kept = table.kept & ~labels.isin(wanted) & ~lines.isin(wanted)


def exclude_ids(table: Table, subjects: list[Any]) -> list[Any]:
    """Set aside the subjects that the table names so, and return the others."""
    if not subjects or (header := table.columns.get("subject")) is None:
        return subjects
    ids = each(table.text(header), label_text)
    known = set(ids)
    _set_aside_subjects(table, ids, [x for x in subjects if label_text(x) in known])
    return [x for x in subjects if label_text(x) not in known]


def exclude_labels(table: Table, subject: Cells, subjects: list[Any]) -> None:
    """Set aside subjects by the labels that the reader gave them, such as "1 (dose 10)"."""
    if not subjects:
        return
    labels = each(subject, label_text)
    known = pd.unique(labels[table.kept]).tolist()
    if unknown := sorted(set(map(label_text, subjects)) - set(known)):
        raise DataError(f"cannot exclude subject {unknown[0]!r}: choose from {known[:30]}")
    _set_aside_subjects(table, labels, subjects)


def _set_aside_subjects(table: Table, labels: Cells, subjects: list[Any]) -> None:
    names = list(dict.fromkeys(map(label_text, subjects)))
    who = f"subject{'s' * (len(names) > 1)} {', '.join(names)}"
    table.set_aside(pd.Index(labels).isin(names), f"of {who}, as asked")
    require_samples(table)


def require_samples(table: Table) -> None:
    if not table.kept.any():
        raise DataError(f"no sample is left. {' '.join(table.notes)}")


def conditions(
    table: Table, analyte: Any, where: Mapping[str, Any], excluded: list[tuple[str, Any]]
) -> list[Condition]:
    """What `where`, `analyte` and `exclude` ask of the columns."""
    wanted = {named(table.headers, name, "where"): level for name, level in where.items()}
    if analyte is not None:
        if "analyte" not in table.columns:
            raise DataError("no column names the analytes: pick rows by where={column: value}")
        headers = [table.columns["analyte"], *(x for x in table.headers if has_role(x, "analyte"))]
        fitting = (x for x in headers if spelling(x) != "cmt" and holds(table, x, analyte).any())
        wanted[next(fitting, headers[0])] = analyte
    found = [
        Condition(header, holds(table, header, level), f"whose {header} is not {level!r}", level)
        for header, level in wanted.items()
    ]
    for name, level in excluded:
        by_role = name not in table.headers and table.columns.get(name)
        header = by_role or named(table.headers, name, "exclude")
        if not (rows := holds(table, header, level)).any():
            choices = _levels(table, header, table.kept)
            raise DataError(f"cannot exclude {level!r}: column {header!r} holds {choices}")
        found.append(Condition(header, ~rows, f"whose {header} is {level!r}, as asked", None))
    return found


def select_subjects(table: Table, asked: list[Condition]) -> None:
    """Set aside the subjects with no row that is wanted, before any of their cells is judged."""
    header = table.columns.get("subject")
    ids = combine(table.text(header)) if header else np.zeros(len(table), dtype=int)
    filled = table.text(table.columns["concentration"]) != "" if asked else table.kept
    for condition in asked:
        _require_level(table, condition, filled)
        table.set_aside(~np.isin(ids, ids[condition.passed & table.kept]), condition.reason)
        table.used.update([] if condition.level is None else [condition.header])


def _require_level(table: Table, condition: Condition, samples: Mask) -> None:
    header, passed, _, level = condition
    if level is not None and not (passed & table.kept).any():
        found = _levels(table, header, samples)
        raise DataError(f"column {header!r} has no sample of {level!r}: choose from {found}")


def select_samples(table: Table, subject: Cells, is_dose: Mask, asked: list[Condition]) -> None:
    """Set aside the samples that were not asked for, and refuse a mixture."""
    columns = table.columns
    for condition in asked:
        _require_level(table, condition._replace(passed=condition.passed & ~is_dose), ~is_dose)
        unwanted = ~is_dose | _rival_doses(table, subject, is_dose, condition)
        table.set_aside(~condition.passed & unwanted, condition.reason)
    require_samples(table)
    for role in "analyte", "matrix":
        if header := columns.get(role):
            filled = ~is_dose & (table.text(columns["concentration"]) != "")
            if len(found := _levels(table, header, filled)) > 1:
                where_ = f"where={{{header!r}: {found[0]!r}}}"
                fix = f"analyte={found[0]!r}" if role == "analyte" else where_
                problem = f"column {header!r} holds {found}, which are never pooled"
                raise DataError(f"{problem}: choose one, as with {fix}")
    if header := columns.get("unit"):
        units = np.where(is_dose, "", table.text(header))
        table.adopt_unit(columns["concentration"], units, header)


def _rival_doses(table: Table, subject: Cells, is_dose: Mask, condition: Condition) -> Mask:
    """Doses of another level that share a clock with the wanted ones, as when ids restart."""
    header, passed, *_ = condition
    if not is_dose.any() or "time" not in table.columns or spelling(header) == "cmt":
        return np.zeros(len(table), dtype=bool)
    dosed = is_dose & table.kept & (table.text(header) != "")
    moment = combine(subject, table.text(table.columns["time"]))
    level = combine(subject, table.text(header))
    return np.isin(level, level[dosed & ~passed & np.isin(moment, moment[dosed & passed])])


def _levels(table: Table, header: str, rows: Mask) -> list[Any]:
    return sorted(set(table.labels(header)[rows & table.kept]), key=str)[:30]


def column_doses(table: Table, course: Cells) -> Floats | None:
    """Doses from a column beside the samples. A dose written once holds for its whole course."""
    header = table.columns.get("dose") or table.columns.get("amount")
    if header is None:
        return None
    dose = table.numbers(header, words=NO_DOSE)
    if not np.nan_to_num(dose[table.kept]).any():
        if "dose" in table.columns and (dose == 0).any():
            return dose  # only controls
        table.notes.append(f"Column {header!r} gives no doses.")
        return None
    if np.isnan(dose).any():
        stated = pd.Series(dose).groupby(course)
        once = np.isnan(dose) & (stated.transform("count").to_numpy() == 1)
        table.note(once, "Gave ROWS the dose written on another row of the subject.")
        dose = np.where(once, stated.transform("max").to_numpy(), dose)
    return dose


def set_aside_controls(
    table: Table, dose: Floats | None, group: Cells | None, measurable: Mask
) -> None:
    """Controls have a dose of 0 or, where doses are unknown, a group with nothing measurable."""
    measurable_control = "Check ROWS: a control has a measurable concentration."
    if dose is not None:
        header = table.columns.get("dose") or table.columns["amount"]
        table.refuse(np.isnan(dose), header, "no dose: give it, or pass dose=False")
        table.refuse(dose < 0, header, "a dose cannot be negative")
        table.note((dose == 0) & measurable, measurable_control)
        table.set_aside(dose == 0, "from controls, which were given no dose")
        if place := table.columns.get("dose_unit"):
            table.adopt_unit(header, table.text(place), place)
    elif group is not None:
        control = each(group, lambda x: str(x).lower() in NO_DOSE, bool)
        table.note(control & measurable, measurable_control)
        blank = ~measurable & (count_within(measurable, combine(group), table.kept) == 1)
        table.set_aside(control | blank, "from control groups, or groups with nothing measurable")
    require_samples(table)
