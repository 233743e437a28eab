"""CDISC ADaM: ADPC and ADNCA, whose times count from the first dose and from a reference dose."""

import re

import numpy as np
import pandas as pd

from ..tables.cells import Cells, Floats, Mask, combine, count_within, each
from ..tables.clock import hours_in
from ..tables.headers import spelling, split_header
from ..tables.table import Table
from .events import within
from .limits import is_beyond
from .times import in_time_unit
from .vocabulary import CONCENTRATION_COLUMNS

_PREFERRED = {
    "concentration": "dv | aval",
    "unit": "avalu",
    "lloq": "alloq",
    "analyte": "paramcd | param",
    "time": "afrlt",
    "dose": "dosea",
}
COLUMNS = CONCENTRATION_COLUMNS | {
    role: f"{names} | {CONCENTRATION_COLUMNS[role]}" for role, names in _PREFERRED.items()
}
_RELATIVE = {"afrlt", "arrlt", "nfrlt", "nrrlt"}
_IMPUTED = re.compile(r"LOQ|LOD|BLQ|BQL|ZERO", re.IGNORECASE)
_SAME_DOSE = 3.0  # hours within which two reference times are those of one dose


def _headers(table: Table) -> dict[str, str]:
    return {split_header(x).name: x for x in table.headers}


def is_adam(table: Table) -> bool:
    names = set(_headers(table))
    return "aval" in names and bool(names & _RELATIVE)


def with_results(table: Table) -> Table:
    """Undo what was imputed in AVAL, set aside derived records, and give dosing records an AMT."""
    headers = _headers(table)

    def text(name: str) -> Cells:
        return table.text(headers[name]) if name in headers else np.full(len(table), "", object)

    cells = table.cells.copy()
    results = cells[headers["aval"]].to_numpy(dtype=object, copy=True)
    derived = text("dtype") != ""
    copied = each(text("dtype"), lambda x: "COPY" in x.upper(), bool)
    imputed = each(text("dtype"), _IMPUTED.search).astype(bool) & ~copied
    results[imputed] = "BLQ"
    for name in "pcstresc", "avalc":
        beyond = each(text(name), is_beyond, bool)
        results[beyond] = text(name)[beyond]
    # An imputed record may stand beside the one that it came from, or in its place.
    sample = combine(*map(text, ("usubjid", "paramcd", "param", "pcspec", "aperiod", *_RELATIVE)))
    stated = ~derived & ((text("aval") != "") | each(results, lambda x: is_beyond(str(x)), bool))
    alone = imputed & ~np.isin(sample, sample[stated])
    table.set_aside(derived & ~alone, "that DTYPE marks as copied or derived")
    dosing = each(text("paramcd" if "paramcd" in headers else "param"), spelling) == "dose"
    if dosing.any() and "amt" not in headers:
        amounts = pd.Series(results, cells.index, dtype=object)
        cells["AMT"] = amounts.where(dosing, None)
        results = np.where(dosing, None, results)
    cells[headers["aval"]] = pd.Series(results, cells.index, dtype=object)
    table.used.update(headers[x] for x in ("dtype", "avalc", "pcstresc") if x in headers)
    return table.with_cells(cells)


def choose_reference(table: Table, has_doses: bool, chosen: bool) -> None:
    """With no dose rows, a time from the reference dose is the time, and AFRLT places that dose."""
    columns = table.columns
    headers = _headers(table)
    first = headers.get("afrlt") or headers.get("tafd")
    later = headers.get("arrlt") or columns.get("after_dose")
    if not first and columns.get("time", later) == later:
        first = headers.get("nfrlt")
        later = later or headers.get("nrrlt")
    usable = (later,) if chosen else (first, None)
    if first and later and not has_doses and columns.get("time") in usable:
        columns.pop("after_dose", None)
        columns.pop("day", None)
        columns |= {"time": later, "after_first": first}
    visit = columns.get("period", "")
    if not is_adam(table) or spelling(visit) not in ("atptref", "pctptref", "avisit", "visit"):
        return
    days = all(re.fullmatch(r"day ?\d+", x.lower()) for x in set(table.text(visit)[table.kept]))
    if "after_first" in columns or has_doses:
        columns["reference"] = columns.pop("period")
    elif days and "day" not in columns:
        columns["day"] = columns.pop("period")


def dose_days(table: Table, subject: Cells, course: Cells, time: Floats) -> Floats | None:
    """The day of each row's reference dose, from the first of its period; None if all are day 1."""
    headers = _headers(table)
    start = in_time_unit(table, table.columns["after_first"]) - time
    if {"nfrlt", "nrrlt"} <= set(headers):
        planned = in_time_unit(table, headers["nfrlt"]) - in_time_unit(table, headers["nrrlt"])
        start = np.where(np.isnan(planned), start, planned)
    start = np.where(table.kept, start, np.nan) * (hours_in(table.unit("time")) or 1)
    start += within(combine(subject), start, "min") - within(course, start, "min")
    if header := table.columns.get("reference"):  # a visit has one day, whenever it took place
        visit = combine(table.text(header))
        if not _several(combine(course, visit), start).any():
            start = within(visit, start, "median")
    if not (np.abs(start) > _SAME_DOSE).any():
        return None
    problem = "no value, so the sample's dose is unknown"
    table.refuse(np.isnan(start), table.columns["after_first"], problem)
    day = (start / 24).round() + 1
    if _several(combine(course, day), start).any() or (count_within(day, table.kept) == 1).all():
        return (start / 6).round() / 4 + 1  # there are several doses in a day
    return day


def _several(key: Cells, start: Floats) -> Mask:
    return within(key, start, "max") - within(key, start, "min") > _SAME_DOSE
