"""Keep the samples of one analyte, in one matrix and one unit, from subjects given a dose."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells, Floats, Mask, clean, combine, count_within, each, label_key
from ..tables.headers import named, spelling
from ..tables.table import Table
from .events import NO_DOSE


def select_samples(table: Table, is_dose: Mask, analyte: Any, where: Mapping[str, Any]) -> None:
    """Set aside the samples that were not asked for, and refuse a mixture."""
    columns = table.columns
    if header := columns.get("excluded"):
        marks = ("c",) if spelling(header) == "c" else ("y", "yes", "true", "1")
        marked = each(table.text(header), lambda x: x.lower() in marks, bool)
        table.set_aside(marked, f"that column {header!r} excludes")
    wanted = {named(table.headers, name, "where"): level for name, level in where.items()}
    if analyte is not None:
        if "analyte" not in columns:
            raise DataError("no column names the analytes: pick rows by where={column: value}")
        full_name = "PCTEST" in table.headers and analyte in table.text("PCTEST")
        wanted["PCTEST" if full_name else columns["analyte"]] = analyte
    for header, level in wanted.items():
        levels = level if isinstance(level, list | tuple | set) else [level]
        chosen = np.isin(each(table.text(header), label_key), [label_key(clean(x)) for x in levels])
        if not (chosen & table.kept & ~is_dose).any():
            found = _levels(table, header, ~is_dose)
            raise DataError(f"column {header!r} has no sample of {level!r}: choose from {found}")
        table.set_aside(~chosen & ~is_dose, f"whose {header} is not {level!r}")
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
    if not table.kept.any():
        raise DataError(f"no sample is left. {' '.join(table.notes)}")
