"""Account for the columns that have no role: each is a covariate, a treatment or unused."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from ..tables.cells import Cells, Mask, combine, count_within, each
from ..tables.clock import is_clock
from ..tables.headers import spelling, split_header
from ..tables.table import Table
from .doses import Dosing
from .vocabulary import CONCENTRATION_COLUMNS, SYNONYMS, has_role

# Columns that may differ between true replicates: ids, remarks, flags and what was computed.
_INCIDENTAL = re.compile(
    r"(row|line|rec|record|obs|sample|specimen|tube|vial|aliquot|run|plate|well|injection|rep"
    r"|repl|replicate|duplicate|repeat|assayrun)(id|no|nr|num|number|name|code)?|barcode"
    r"|index|unnamed\d*|(pc|a|src|rec)seq|pc(refid|spid)|(analysis|assay|run)date|analyst"
    r"|\w*(comments?|remarks?|reason)|notes?|[ie]?pred|c?i?wres|i?res|npde|eta\d+"
    r"|(geo)?mean|median|sem?|cv|stdev|base|p?chg|avalc(at\d)?|pc(orres|stres)[cn]?"
)
_FLAG = re.compile(r"\w*flag|flag\d+|\w{2,}f[ln]")
_BOOKKEEPING = re.compile(
    r"domain|studyid|poolid|src(dom|var)|basetype|epoch|param\w*|parcat\w*|a?visit\w*|atpt\w*"
    r"|pc(tpt\w*|cat|scat|nam|method|spccnd|stat|reas\w+|en\w+|evlint|grpid|rft\w+)|\w*rltu?"
    r"|\w*(dtc|dtm|date)|a(st|en)?(dt|tm|dy)|fanl\w+|nca\d+xrsn?|(age|\w+bl)u|dosep|dosedur\w*"
    r"|(ln|log|log10|l)(dv|conc\w*)|column\d+"
)
_FOOD = re.compile(
    r"(food|fed|fast|fasted|fasting|meal|prandial)(effect|state|status|condition|type|fl|flag)?"
    r"|fedfasted|pcfast"
)
_FED = re.compile(r"(.*\b)?(fed|fasted|fasting)\b.*", re.IGNORECASE)
NEVER_POOLED = ("EXTRT", "EXDOSFRQ")
_LABELS = ("sex", "group", "formulation")  # a second column with such a name describes subjects
_OF_TIME = ("period", "day", "dose_number")
_CROSSING = 0.75  # the share of the samples that must be from subjects with several treatments
_MOST_TREATMENTS = 8
_MOST_NAMES = 15


def is_usual_covariate(header: str) -> bool:
    return any(split_header(header).name in names for names in SYNONYMS)


def is_food(table: Table, header: str) -> bool:
    if _FOOD.fullmatch(split_header(header).name):
        return True
    if table.is_numeric(header):
        return False
    levels = set(table.text(header)[table.kept]) - {""}
    return len(levels) > 1 and all(map(_FED.fullmatch, levels)) and not _is_incidental(header)


def _is_incidental(header: str) -> bool:
    return any(_INCIDENTAL.fullmatch(x) for x in (spelling(header), split_header(header).name))


def could_be_covariate(table: Table, header: str) -> bool:
    """Whether neither its name nor its dates mark a column as part of the record-keeping."""
    name = split_header(header).name
    if is_usual_covariate(header) or _FOOD.fullmatch(name):
        return True
    roles = [x for x in CONCENTRATION_COLUMNS if x not in _LABELS]
    if has_role(header, *roles) or _is_incidental(header):
        return False
    return not (_FLAG.fullmatch(name) or _BOOKKEEPING.fullmatch(name) or is_clock(table, header))


def find_treatments(
    table: Table, subject: Cells, profile: Cells, dosing: Dosing, factors: Mapping[str, Cells]
) -> dict[str, Cells]:
    """The columns that say what was done to a profile, such as food, and have no role.

    Food and EX's treatments are known by name. Any other has a few levels, which nearly all
    subjects cross between, in profiles that only the period or the day tells apart.
    """
    kept = table.kept
    codes = profile[kept]
    alike = combine(subject, *(x for name, x in factors.items() if name not in _OF_TIME))[kept]
    known = [x[kept] for name, x in factors.items() if name != "period" or name in table.columns]
    dose = codes if dosing.dose_row is None else dosing.dose_row[kept]
    found = {}
    for header in table.free_headers():
        by_name = header in NEVER_POOLED or is_food(table, header)
        could_be = not is_usual_covariate(header) and could_be_covariate(table, header)
        if not by_name and not (could_be and (count_within(codes, alike) > 1).mean() > _CROSSING):
            continue
        levels = _filled(table.labels(header), profile)
        own = levels[kept]
        if (count_within(own, codes) > 1).any():
            chosen = by_name and (count_within(own, codes, dosing.study_time[kept]) > 1).any()
            if by_name and not chosen:
                _refuse_slips(table, header, own, dose)
        else:
            had = count_within(own, alike)
            few = len(pd.unique(own)) <= min(_MOST_TREATMENTS, had.max() + 2)
            unfixed = (count_within(own, np.zeros(len(own)), *known) > 1).any()
            chosen = by_name or ((had > 1).mean() > _CROSSING and few and unfixed)
        if chosen and len(pd.unique(own)) > 1:
            found[header] = levels
            known.append(own)
            alike = combine(alike, own)
    return found


def _refuse_slips(table: Table, header: str, levels: Cells, dose: Cells) -> None:
    """A level that changes after most doses marks a meal. After only a few, it is a mistake."""
    mixed = count_within(levels, dose) > 1
    if mixed.mean() < 0.5 and len(pd.unique(levels[~mixed])) > 1:
        rows = table.kept.copy()
        rows[table.kept] = mixed
        problem = f"changes within a profile: correct it, or pass ignore={header!r}"
        table.refuse(rows, header, problem)


def _filled(levels: Cells, profile: Cells) -> Cells:
    """A level that is written on one row of a profile, such as its dose's, holds for all of it."""
    written = np.flatnonzero(levels != "")
    first = pd.Series(levels[written], profile[written], dtype=object)
    first = first[~first.index.duplicated()].reindex(profile, fill_value="").to_numpy()
    return np.where(levels == "", first, levels)


def check_replicates(table: Table, moment: Cells, again: Mask, pooled: bool) -> None:
    """Ask about a column that tells apart the samples of one subject at one `moment`.

    `moment` has an entry for each row in use. If the user has `pooled` everything, it is a note.
    """
    kept = table.kept
    for header in table.free_headers() if again.any() else ():
        levels = table.labels(header)[kept]
        worded = spelling(header).startswith("sample") and not re.search(r"\d|^.?$", str(levels[0]))
        if _is_incidental(header) and not worded:  # a "sample" may be plasma or urine
            continue
        apart = again.copy()
        apart[kept] &= count_within(levels, moment) > 1
        distinct = pd.unique(levels)
        numeric = each(distinct, lambda x: str(x).lstrip("-")[:1].isdigit(), bool).all()
        most = max(2, len(levels) // 2 if numeric else len(levels) - 1)  # more are ids or measures
        if not apart.any() or len(distinct) > most:
            continue
        if pooled:
            table.note(apart, f"Check ROWS: only {header!r} tells it from another sample.")
            continue
        shown = sorted(distinct.tolist(), key=str)[:_MOST_NAMES]
        table.refuse(
            apart,
            header,
            f"its values {shown} tell apart samples of one subject at one time: pass "
            f"where={{{header!r}: {shown[-1]!r}}} for an analyte or a matrix, group={header!r} for "
            f"a treatment, or ignore={header!r} for replicates",
        )


def note_columns(table: Table, covariates: Iterable[str], changing: Iterable[str]) -> None:
    """Say what became of the columns, unless all were used."""
    covariates = list(covariates)
    free = table.free_headers()
    unused = [x for x in free if x not in covariates]
    empty = {x for x in unused if not table.text(x).any()}
    if not covariates and len(unused) == len(empty):
        return
    note = f"Used {_listed(x for x in table.headers if x not in (*free, *covariates))}."
    note += f" Covariates: {_listed(covariates)}." if covariates else ""
    note += f" Changing, so taken at baseline: {names}." if (names := _listed(changing)) else ""
    table.notes.append(note)
    parts = [_listed(x for x in unused if x not in empty), f"{len(empty)} empty" * bool(empty)]
    if unused:
        table.notes.append(f"Unused columns: {'; '.join(filter(None, parts))}.")


def _listed(headers: Iterable[str]) -> str:
    names = [x.strip() for x in headers]
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {rest} more" if rest > 0 else "")
