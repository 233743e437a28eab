"""Read the outcomes of an assay."""

import re
from copy import deepcopy
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..errors import DataError
from ..recipes import remembered
from ..tables.cells import Floats, Mask, clean, each, split_quantity
from ..tables.files import Source, read_table
from ..tables.headers import UNIT, all_names, candidates, named, spelling, split_header
from ..tables.table import Table
from .assay_words import (
    AFFECTED,
    COLUMNS,
    OPPOSITES,
    OUTCOMES,
    UNAFFECTED,
    assay_kind,
    is_control,
    is_reference_well,
    log_base,
    logarithm,
    speaks_of_dose,
)
from .curves import Group, curve_labels, holds_numbers, named_groups, with_groups
from .outcomes import Responses, check_groups, ungrouped
from .patients import MOST_ROWS, patients_in
from .plates import curve_names, response_columns
from .words import kind_of, words

_COUNTS = {*AFFECTED.split(), *UNAFFECTED.split(), *OPPOSITES, "number"}
_FAR_ABOVE = 3  # log units, from the other doses up to a 0 that may stand for the control


@remembered
def read_responses(
    source: Source,
    *,
    dose: str | None = None,
    response: str | None = None,
    n: str | Literal[False] | None = None,
    group: Group = None,
    cohort: str | Literal[False] | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Responses:
    """Read a row for each subject, grouped rows of dose, n and the number affected, or a plate.

    Columns are found by their usual names, or named by the keywords; False means there is none.
    `group` names the columns, such as a compound, whose levels each get a curve.
    A table whose outcome is a DLT is a trial's, and is read as by `read_patients`.
    """
    given = {"dose": dose, "response": response, "n": n, "cohort": cohort}
    names = all_names(COLUMNS) | {spelling(str(x)) for x in given.values() if x}
    table = read_table(source, names, sheet, decimal, encoding, _header_kind)
    given = {role: name for role, name in given.items() if name is not None}
    toxic = [x for x in table.headers if kind_of(x) == "toxicity" and "dlt" in words(x)]
    if toxic and response is None and not group:
        for other in (x for x in table.headers if kind_of(x) == "response"):
            problem = f"columns {toxic[0]!r} and {other!r} could both be the response"
            raise DataError(f"{problem}: choose one with response=")
        return patients_in(table, **given)
    unread = deepcopy(table) if len(table) <= MOST_ROWS else None
    result = _assay_in(table, dict.fromkeys(COLUMNS) | given, group)
    if unread is not None:
        vars(result)["as_trial"] = partial(_as_trial, unread, given)
    return result


def _header_kind(cell: str) -> Any:
    """Of the bare units only a molar one counts, or a row of units could pass for the header."""
    sorts = assay_kind(cell) in ("replicate", "agent", "set") or re.fullmatch("[mμunp]M", cell)
    return kind_of(cell) or sorts or (speaks_of_dose(cell) and not _is_unit(cell))


def _as_trial(table: Table, given: dict[str, Any], **options: Any) -> Responses:
    return patients_in(deepcopy(table), **options | given)


def _assay_in(table: Table, given: dict[str, Any], group: Group) -> Responses:
    measured = _find_columns(table, given, named_groups(table, group))
    columns = table.columns
    doses, control = _doses(table, _free(table, measured))
    parts = [_rows(table, header, doses, given, len(measured) > 1) for header in measured]
    labels = curve_labels(table, _free(table, measured), doses, control, group)
    sorters = pd.DataFrame(labels, table.cells.index)
    unused = tuple(x for x in _free(table, measured) if x not in labels)
    if given["n"] is None and "n" not in parts[0]:
        _check_no_size(table, parts[0]["response"].to_numpy(), unused)
    units = _units(table)
    names = curve_names(measured) if group is not False else dict.fromkeys(measured, "")
    if len(measured) > 1:
        columns["response"] = ", ".join(x.strip() for x in measured)
        apart = any(names.values())
        how = "a curve for each name (group=False pools them)" if apart else "replicates"
        table.notes.append(f"Read the {len(measured)} columns of responses as {how}.")
    if labels:
        columns["group"] = " / ".join(labels)
    rows = pd.concat(parts)
    used = np.tile(table.kept, len(parts)) & rows["response"].notna().to_numpy()
    sorters = pd.concat([sorters.assign(**{"": x}) if x else sorters for x in names.values()])
    rows, control = rows[used].infer_objects(), np.tile(control, len(parts))[used]
    if len(sorters.columns) and not control.all():
        rows = with_groups(rows, sorters[used], control, table.notes)
    tanks = None
    if "n" in rows:
        tanks = rows.drop(columns="cohort", errors="ignore").astype({"n": int})
        rows = ungrouped(rows.drop(columns="n"), rows["n"].to_numpy())
    base = log_base(columns["dose"])
    notes = tuple(dict.fromkeys(table.notes))
    return Responses(rows, notes, units, table.name, columns, unused, tanks=tanks, log_base=base)


def _units(table: Table) -> dict[str, str]:
    """A header may be a bare unit, and the brackets of "log(dose)" hold none."""
    header = table.columns["dose"]
    dose = clean(header) if _is_unit(header) else table.unit("dose")
    dose = re.sub(r"(?i)^(ln|log(10|2|e)?)\b ?", "", dose)
    dose = "" if speaks_of_dose(dose) and not _is_unit(dose) else dose
    units = {"dose": dose, "response": table.unit("response")}
    return {role: unit for role, unit in units.items() if unit}


def _is_unit(text: str) -> bool:
    return bool(UNIT.fullmatch(text))


def _free(table: Table, taken: list[str]) -> list[str]:
    return [x for x in table.headers if x not in (*table.columns.values(), *taken)]


def _find_columns(table: Table, given: dict[str, Any], groups: list[str]) -> list[str]:
    """Fill `table.columns`, and return the headers of the responses."""
    chosen = [named(table.headers, given["response"], "response")] if given["response"] else []
    others = table.with_cells(table.cells.drop(columns=chosen + groups))
    roles = {role: names for role, names in COLUMNS.items() if role != "response"}
    others.find(roles, {role: given[role] for role in roles})
    columns = table.columns = others.columns
    spoken = [x for x in _free(table, chosen + groups) if speaks_of_dose(x)]
    spoken = spoken or [x for x in _free(table, chosen + groups) if _holds_amounts(table, x)]
    if "dose" not in columns and len(spoken) > 1:
        raise DataError(f"any of {spoken[:40]} could be the dose: choose one with dose=")
    if "dose" not in columns and spoken:
        columns["dose"] = spoken[0]
    table.require("dose")
    _set_aside_summaries(table)
    measured = chosen or response_columns(table, _free(table, groups))
    table.columns = {"dose": columns["dose"], "response": measured[0]} | columns
    if given["n"] is None and len(measured) == 1:
        free = _free(table, groups)
        _find_sizes(table, [x for x in free if holds_numbers(table, x) or not table.text(x).any()])
    return measured


def _holds_amounts(table: Table, header: str) -> bool:
    """As does a "Treatment" of "10 mg/L"."""
    if kind_of(header) != "treatment":
        return False
    return header in table.units or any(split_quantity(x)[1] for x in set(table.text(header)))


def _set_aside_summaries(table: Table) -> None:
    """Over several doses, "total" is a level, as it is beside "dissolved"."""
    dose = table.columns["dose"]
    table.set_aside_summaries(dose)
    for header in (x for x in table.headers if not table.is_plain(x)):
        kind = assay_kind(header)
        totals = set(table.text(dose)[each(table.text(header), spelling) == "total"])
        labels_rows = header == table.headers[0] or kind in ("agent", "set")
        if kind in ("replicate", "id") or (labels_rows and len(totals) < 3):
            table.set_aside_summaries(header)


def _find_sizes(table: Table, free: list[str]) -> None:
    """Beside a number affected, the number unaffected or a bare "number" gives a group's size."""
    columns = table.columns
    name = split_header(columns["response"]).name
    if name not in _COUNTS:
        return
    opposite = AFFECTED if name in UNAFFECTED.split() else OPPOSITES.get(name, UNAFFECTED)
    rest = candidates(free, {"rest": opposite}).get("rest", [])
    if "n" in columns:
        if len(rest) == 1:
            counted = table.numbers(columns["response"], words=OUTCOMES) + table.numbers(rest[0])
            problem = f"is not {columns['response']!r} + {rest[0]!r}: correct it, or"
            advice = f"pass n={columns['n']!r} to use it"
            differs = np.abs(counted - table.numbers(columns["n"])) > 0
            table.refuse(differs, columns["n"], f"{problem} {advice}")
        return
    sizes = [x for x in free if kind_of(x) == "n" or spelling(x) in ("number", "count")]
    if len(rest or sizes) > 1:
        raise DataError(f"any of {rest or sizes} could give the group's size: pass n= or n=False")
    if rest or sizes:
        columns["rest of the group" if rest else "n"] = (rest or sizes)[0]


def _check_no_size(table: Table, affected: Floats, unused: tuple[str, ...]) -> None:
    """Deaths are rarely counted without their group, so ask about a column that could be it."""
    counted = re.search("dead|death|died|kill|affected|immob", table.columns["response"].lower())
    if not counted or not (affected > 1).any():
        return
    for header in (
        x for x in unused if table.is_plain(x) and assay_kind(x) not in ("replicate", "id")
    ):
        size = table.numbers(header)
        if ((size >= affected) & (size % 1 == 0))[table.kept].all():
            advice = f"pass n={header!r} if it is, or n=False if the rows are plain counts"
            raise DataError(f"column {header!r} may be the number of subjects: {advice}")


def _doses(table: Table, free: list[str]) -> tuple[Floats, Mask]:
    """The doses, and which are controls. On a log scale, a control's dose is minus infinity."""
    header = table.columns["dose"]
    text = table.text(header)
    labels = [table.text(x) for x in free if assay_kind(x) in ("agent", "set")]
    worded = each(text, is_control, bool)
    reference = each(text, is_reference_well, bool)
    doses = table.numbers(header, np.where(worded | reference, "", text))
    logged = logarithm(header)
    for column in labels:
        undosed = np.isnan(doses) | (doses == 0)
        vehicle = each(column, is_control, bool)
        one_dose = len(set(text[vehicle & ~undosed])) <= 1 and not vehicle.all()  # as "DMSO, 0.1"
        worded |= vehicle & (np.isnan(doses) | one_dose) & ((doses != 0) | bool(logged))
        reference |= each(column, is_reference_well, bool) & undosed
    zero = (doses == 0) & (not logged)
    blank = reference & ~np.any([each(x, _is_positive, bool) for x in (text, *labels)], axis=0)
    if not ((worded | zero) & ~reference & table.kept).any():  # then a blank is the only control
        worded, reference = worded | blank, reference & ~blank
    table.set_aside(reference, "as blanks or positive controls")
    table.note(worded, "Read ROWS as controls, with no dose.")
    doses = np.where(worded, -np.inf if logged else 0.0, doses)
    table.refuse(np.isnan(doses), header, "no value: fill it in, or remove the row")
    if logged:
        _check_log_doses(table, doses)
    for other in (x for x in free if kind_of(x) == "unit" and not holds_numbers(table, x)):
        table.adopt_unit(header, np.where(worded | zero, "", table.text(other)), other, False)
        table.columns.setdefault("unit", other)
    return doses, worded | zero


def _is_positive(cell: str) -> bool:
    return words(cell).startswith("pos")


def _check_log_doses(table: Table, doses: Floats) -> None:
    header = table.columns["dose"]
    table.notes.append(f"Doses stay on the log scale of column {header!r}.")
    if logarithm(header) in ("log", "l"):
        table.notes.append("Took its base to be 10: if it is not, call it ln_dose or log2_dose.")
    levels = np.unique(doses[table.kept & np.isfinite(doses)])
    steps = np.diff(levels)
    if len(steps) > 1 and levels[-1] == 0 and steps[-1] >= max(_FAR_ABOVE, 2 * steps[:-1].max()):
        problem = "a log dose of 0 is far above the others: for no dose, write 'control'"
        table.refuse(doses == 0, header, problem)


def _rows(
    table: Table, header: str, doses: Floats, given: dict[str, Any], wide: bool
) -> pd.DataFrame:
    """The source's rows, with the responses in one column. A plate may have empty wells."""
    columns = table.columns
    columns["response"] = header
    rows: dict[str, Any] = {"dose": doses, "response": table.numbers(header, words=OUTCOMES)}
    empty = np.isnan(rows["response"])
    if "n" in columns or "rest of the group" in columns:
        rows["n"] = _group_sizes(table, rows["response"], given, wide)
    if wide:
        table.note(empty, f"Column {header!r} has no value in ROWS.")
    else:
        table.refuse(empty, header, "no value: fill it in, or remove the row")
    if "cohort" in columns and table.text(columns["cohort"]).any():
        table.refuse(table.text(columns["cohort"]) == "", columns["cohort"], "no value")
        rows["cohort"] = table.labels(columns["cohort"])
    return pd.DataFrame(rows, table.cells.index)


def _group_sizes(table: Table, affected: Floats, given: dict[str, Any], wide: bool) -> Floats:
    response = table.columns["response"]
    if rest := table.columns.get("rest of the group"):
        others = table.numbers(rest)
        for header, counts in (response, affected), (rest, others):
            problem = "must be a whole number of subjects; pass n=False if rows are not groups"
            table.refuse(~(counts >= 0) | (counts % 1 != 0), header, problem)
        check_groups(table, affected + others, affected, f"{response} + {rest}")
        return affected + others
    header = table.columns["n"]
    size = table.numbers(header)
    if given["n"] is None:
        doubted = wide or (given["response"] and split_header(response).name not in _COUNTS)
        a_sum = spelling(header) == "total" and doubted
        a_counter = len(size) > 2 and (size == np.arange(1, len(size) + 1)).all()
        a_tally = spelling(header) in ("number", "count")
        if a_sum or ((a_counter or a_tally) and not (affected > 1).any()):
            advice = f"pass n={header!r} if it is, or n=False if each row is one subject"
            raise DataError(f"column {header!r} may not be the number of subjects: {advice}")
    check_groups(table, size, affected)
    return size
