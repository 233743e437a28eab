"""Read an escalation trial's table: a row for each patient, or for each cohort."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError
from ..recipes import remembered
from ..tables.cells import Cells, Floats, each, label_key, to_labels
from ..tables.clock import date_to_hours, day_comes_first, durations, hours_in, is_clock, moments
from ..tables.files import Sheet, Source, read_table
from ..tables.headers import spelling
from ..tables.table import Table
from .columns import FRACTION, PURPOSES, assign_columns
from .needs import Needs, dose_numbers, find_columns, further_values
from .order import in_time_order
from .outcomes import (
    BACKFILL,
    ESCALATION,
    EVALUABLE,
    NOT_EVALUABLE,
    PENDING,
    PLACEBO,
    Responses,
    check_groups,
    ungrouped,
)
from .words import kind_of, role_of, status_of, words, yes_or_no

MOST_ROWS = 100_000
OPTIONS = (
    *PURPOSES,
    "toxicity",
    "efficacy",
    "given",
    "ignore",
    "dayfirst",
    "as_of",
    "sheet",
    "decimal",
    "encoding",
)
_MENTIONS = re.compile(r"\b((not|non|in|un) ?evaluable|pending|back ?fill|placebo|withdr[ae]w)")


@remembered
def read_patients(
    source: Source,
    *,
    sheet: Sheet = None,
    decimal: str | None = None,
    encoding: str | None = None,
    **options: Any,
) -> Responses:
    """Read the patients of an escalation trial, whose outcome is toxicity.

    Every column is used, or is harmless, or the table is refused. Columns are found by their usual
    names, or named by `response`, `dose`, `level` (1 for the lowest dose), `patient`, `n`,
    `cohort`, `date`, `status`, `role` and `follow_up`; False means that there is none. `ignore`
    lists columns to set aside. `as_of` is the date up to which patients have been followed, and
    `dayfirst` settles dates such as 01/02/2024.

    `dose` may name a column for each of several drugs, and `efficacy` a second outcome. A trial
    asks for whatever its model `needs`, and `given` is a stratum that holds for every row.
    """
    texts = [x for y in options.values() for x in (y if isinstance(y, list | tuple) else [y])]
    texts += options["needs"].purposes if "needs" in options else ()
    names = {spelling(x) for x in texts if isinstance(x, str)}
    table = read_table(source, names, sheet, decimal, encoding, kind_of)
    return patients_in(table, **options)


def patients_in(
    table: Table,
    ignore: str | Sequence[str] = (),
    dayfirst: bool | None = None,
    as_of: Any = None,
    needs: Needs | None = None,
    given: Mapping[str, Any] | None = None,
    **options: Any,
) -> Responses:
    needs = needs or Needs.implied_by(options)
    options = {x: y for x, y in options.items() if y or x != "efficacy"}
    if unknown := sorted(set(options) - {*PURPOSES, *needs.aliases}):
        problem = (
            "the model has no efficacy" if "efficacy" in unknown else f"choose from {list(OPTIONS)}"
        )
        raise DataError(f"there is no option {unknown[0]!r}: {problem}")
    if len(table) > MOST_ROWS:
        raise DataError(f"a trial's table has at most {MOST_ROWS:,} rows")
    for header in table.headers:
        if header == table.headers[0] or kind_of(header) in ("dose", "level", "patient", "cohort"):
            table.set_aside_summaries(header)
    ignore = [ignore] if isinstance(ignore, str) else ignore
    table, options = find_columns(table, needs, options, given or {}, ignore)
    unused = assign_columns(table, options, ignore)
    columns = table.columns
    response, size = _toxicities(table)
    if needs.outcomes and size is not None and (size[table.kept] > 1).any():
        raise DataError("totals do not say who had both outcomes: give a row for each patient")
    rows: dict[str, Any] = {"dose": _doses(table), "response": response}
    rows |= further_values(table, needs, given or {})
    rows |= _dates(table, dayfirst, as_of)
    rows["status"] = _statuses(table, response, rows.get("follow_up"))
    rows["role"] = _roles(table)
    rows |= _labels(table, rows["role"])
    _note_mentions(table, unused, (rows["status"] == EVALUABLE) & (rows["role"] == ESCALATION))
    rows["response"] = np.where(rows["status"] == EVALUABLE, response, np.nan)
    patients = pd.DataFrame(rows, table.cells.index).assign(n=1 if size is None else size)
    patients = patients[table.kept].infer_objects()
    strata = [x for _, x in patients.groupby(list(needs.strata))] if needs.strata else []
    patients = pd.concat(map(in_time_order, strata or [patients]))
    shown = [x for x in ("dose", "response", *needs.purposes.values(), "cohort") if x in patients]
    if size is not None and "cohort" not in patients:  # a grouped row is one cohort
        patients["cohort"] = np.arange(1, len(patients) + 1)
    patients = ungrouped(patients.drop(columns="n"), patients["n"].to_numpy())
    if drugs := [x for x in needs.further_doses if x in patients]:
        combined = list(patients[["dose", *drugs]].itertuples(index=False, name=None))
        patients = patients.drop(columns=drugs).assign(dose=pd.Series(combined, dtype=object).array)
    if "date" in patients:
        patients["date"] = pd.to_datetime(patients["date"] * 3600, unit="s").dt.round("s")
    names = {purpose: name for name, purpose in needs.purposes.items()}
    names |= {"response": needs.toxicity} if needs.outcomes else {}
    outcomes = patients.loc[patients["status"] == EVALUABLE, shown].rename(columns=names)
    patients = patients.rename(columns=names)
    names = {"response": "toxicity"} | names | ({"dose": "dose_1"} if drugs else {})
    units = {names.get(x, x): table.unit(x) for x in ("dose", *drugs, "follow_up") if table.unit(x)}
    taken = {names.get(x, x): header for x, header in columns.items()}
    unused = tuple(x for x in unused if x not in taken.values())
    return Responses(outcomes, tuple(table.notes), units, table.name, taken, unused, patients)


def _doses(table: Table) -> Floats:
    header = table.columns.get("dose") or table.columns["level"]
    doses = dose_numbers(table, header)
    for other in (x for x in table.headers if kind_of(x) == "unit" and "unit" not in table.columns):
        table.adopt_unit(header, table.text(other), other, selectable=False)
        table.columns.setdefault("unit", other)
    return doses


def _toxicities(table: Table) -> tuple[Floats, Floats | None]:
    """Each row's toxicities, or NaN if it has no number; and its patients, if it is a group."""
    columns = table.columns
    header = table.columns["response"]
    text = table.text(header)
    size = table.numbers(columns["n"]) if "n" in columns else None
    if (fractions := each(text, lambda x: bool(FRACTION.fullmatch(x)), bool))[table.kept].any():
        table.refuse(~fractions, header, "the other rows are written as toxicities/patients")
        text = np.where(fractions, text, "0/0")
        toxic, stated = each(text, lambda x: [*map(int, re.findall(r"\d+", x))], float).T
        table.refuse((stated if size is None else size) != stated, header, "another size is given")
        columns.setdefault("n", header)
        size = stated
    else:
        flags = each(text, yes_or_no, float)
        worded = ~np.isnan(flags) | (each(text, status_of) != "")
        numeric = each(text, lambda x: not x or x[0].isdigit() or x[0] in "-.", bool)
        problem = "must be yes or no, a number, 'pending' or 'not evaluable'"
        table.refuse(~worded & ~numeric, header, problem)
        toxic = np.where(worded, flags, table.numbers(header, np.where(worded, "", text)))
    if size is None:
        for row in np.flatnonzero(~np.isin(toxic, (0, 1)) & ~np.isnan(toxic) & table.kept).tolist():
            place = f"row {table.cells.index[row]}, response {toxic[row]:g} in column {header!r}"
            raise DataError(f"{place} is not 0 or 1: if rows are groups, name their sizes by n=")
        return toxic, None
    if "patient" in columns and (size[table.kept] > 1).any():
        both = f"columns {columns['patient']!r} and {columns['n']!r}"
        advice = "pass n=False or patient=False"
        raise DataError(f"{both} make each row both a patient and a group: {advice}")
    check_groups(table, size, toxic)
    return toxic, size


def _statuses(table: Table, response: Floats, follow_up: Floats | None) -> Cells:
    """A toxicity always counts. Otherwise the more cautious of two statements does."""
    header = table.columns["response"]
    said = each(table.text(header), status_of)
    stated = np.full(len(table), "", object)
    if column := table.columns.get("status"):
        text = table.text(column)
        name = words(column)
        negated = re.search(r"\b(not|non|in|un) ?(eval|assess)|replac|withdr|exclu|drop", name)
        flags = (NOT_EVALUABLE, EVALUABLE)[:: -1 if negated else 1]
        flags = (EVALUABLE, PENDING) if re.search("pending|ongoing", name) else flags
        flags = (PENDING, EVALUABLE) if re.search("complet|finished", name) else flags
        stated = each(text, lambda x: status_of(x) or _flagged(x, *flags))
        advice = f"write evaluable, pending or not evaluable, or pass ignore={column!r}"
        if "status" in name and not re.search("dlt|eval", name):  # "ongoing" may mean "on drug"
            unsure = each(text, lambda x: words(x) == "ongoing" or yes_or_no(x) >= 0, bool)
            table.refuse(unsure & (response == 0), column, advice)
        open_question = (response == 0) & ((text != "") | (flags[0] != EVALUABLE))
        table.refuse(open_question & (stated == ""), column, advice)
        note = f"Counted the toxicity in ROWS, though {column!r} says that it cannot be evaluated."
        table.note((response > 0) & (stated == NOT_EVALUABLE), note)
    status = np.where((said == PENDING) | (stated == PENDING), PENDING, EVALUABLE).astype(object)
    if follow_up is not None:
        status[np.isnan(response) & (said == "") & ~np.isnan(follow_up)] = PENDING
    status[(said == NOT_EVALUABLE) | (stated == NOT_EVALUABLE)] = NOT_EVALUABLE
    problem = "no value: fill it in, or write 'pending' or 'not evaluable'"
    table.refuse(np.isnan(response) & (status == EVALUABLE), header, problem)
    if follow_up is not None and (column := table.columns.get("follow_up")):
        unknown = np.isnan(follow_up) & (response == 0) & (status == EVALUABLE)
        table.refuse(unknown, column, "no value")
    return np.where(response > 0, EVALUABLE, status)


def _flagged(cell: str, if_no: str, if_yes: str) -> str:
    return {0.0: if_no, 1.0: if_yes}.get(yes_or_no(cell), "")


def _roles(table: Table) -> Cells:
    roles = np.full(len(table), ESCALATION, object)
    if header := table.columns.get("role"):
        text = table.text(header)
        flagged = role_of(header)
        found = each(text, role_of)
        if flagged in (BACKFILL, PLACEBO):
            found = each(text, lambda x: role_of(x) or _flagged(x, ESCALATION, flagged))
        if kind_of(header) == "role":  # an arm's other values name the drug
            problem = f"write escalation, backfill or placebo, or pass ignore={header!r}"
            table.refuse((found == "") & (text != ""), header, problem)
        roles = np.where(found == "", roles, found)
    for purpose in "cohort", "dose", "level":
        if header := table.columns.get(purpose):
            found = each(table.text(header), role_of)
            roles = np.where(np.isin(found, (BACKFILL, PLACEBO)) & (roles != PLACEBO), found, roles)
    return roles


def _labels(table: Table, roles: Cells) -> dict[str, Cells]:
    """The patients' ids and the cohorts, where there are any."""
    found = {}
    if header := table.columns.get("patient"):
        text = table.text(header)
        table.refuse(text == "", header, "no value")
        keys = pd.Series(each(text, _id_key)).where(table.kept)
        again = keys.duplicated(keep=False).to_numpy() & table.kept
        first = again & (keys == keys[again.argmax()]).to_numpy() if again.any() else again
        advice = "keep one row for each patient, or name another column by patient="
        table.refuse(first, header, f"patient {''.join(text[first][:1])} is repeated: {advice}")
        found["patient"] = to_labels(np.where(table.kept, text, ""))
    if (header := table.columns.get("cohort")) and table.text(header)[table.kept].any():
        table.refuse((table.text(header) == "") & (roles == ESCALATION), header, "no value")
        found["cohort"] = table.labels(header)
    return found


def _id_key(text: str) -> str:
    """ "#7", "007" and "7" are one patient."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", words(label_key(text).lstrip("#")))


def _dates(table: Table, dayfirst: bool | None, as_of: Any) -> dict[str, Floats]:
    """The hour of each patient's start, and the follow-up in its column's unit or in days."""
    columns = table.columns
    found = {}
    timed = [columns[x] for x in ("date", "follow_up") if x in columns]
    dated = [x for x in timed if is_clock(table, x)]
    if dayfirst is None and dated:
        dayfirst = day_comes_first({str(as_of)}.union(*map(table.text, dated)))

    def hours(header: str) -> Floats:
        days, clock = moments(table, header, dayfirst)
        return days + np.nan_to_num(clock)

    if header := columns.get("date"):
        found["date"] = hours(header)
        table.refuse(np.isnan(found["date"]), header, "no date: fill it in, or pass date=False")
    header = columns.get("follow_up")
    if header and header not in dated:
        found["follow_up"] = durations(table, header)
        if not hours_in(table.unit("follow_up")):
            spelt = (x for x in words(header).split() if len(x) > 1)
            table.units[header] = next((x for x in spelt if hours_in(x) or "month" in x), "")
    elif header or as_of is not None:
        if "date" not in found:
            raise DataError("follow-up to a date needs each first dose's date: name it by date=")
        end = hours(header) if header else date_to_hours(str(as_of).split(" 00:")[0], dayfirst)
        if not header and np.isnan(end):
            raise DataError(f"as_of={as_of!r} is not a date such as 2024-03-01")
        found["follow_up"] = (end - found["date"]) / 24
        table.units[columns.setdefault("follow_up", columns["date"])] = "days"
        if not header:
            table.notes.append(f"Follow-up runs from each patient's date to {as_of}.")
    if "follow_up" in found:
        table.refuse(found["follow_up"] < 0, columns["follow_up"], "the follow-up is negative")
    return found


def _note_mentions(table: Table, unused: list[str], ordinary: Any) -> None:
    """A comment changes nothing, but may say what the columns should have."""
    for header in (x for x in unused if kind_of(x) == "remark"):
        mentions = each(table.text(header), lambda x: bool(_MENTIONS.search(words(x))), bool)
        note = f"Check ROWS: {header!r} suggests a patient who should not count as usual."
        table.note(mentions & ordinary, note)
