"""Concentrations, and the values beyond the limits of quantification."""

import re

import numpy as np

from ..errors import DataError
from ..tables.cells import Floats, Mask, each
from ..tables.headers import spelling, split_header
from ..tables.table import YES_NO, Table

_BELOW = re.compile(
    r"b[lq]{2}|bl?loq|blod|bld|bdl|(below|under)?(the)?(l?loq|lod)|nq|notdetected|notquantifiable"
    r"|below(the)?(lower)?limit(ofquanti(fic|t)ation)?|belowquanti\w+"
)
_NO_SAMPLE = {"ns", "nr", "nosample", "noresult", "notdone", "missing", "notcollected", "qns"}
_LESS = re.compile(r"([a-z ]*?)[ (]*(?:<=?|≤)[ (]*(?:l?loq|[bql]{3})?[ (=]*(.*?)\)?", re.IGNORECASE)
_MORE = re.compile(
    r"(?=.)(?:alq|aql|a?uloq)?[ (]*(?:(?:>=?|≥)[ (]*(?:uloq|ulq)?[ (=]*(.*?))?\)?", re.I
)
LOGGED = re.compile(r"(l|ln|log|log10)(dv|c|cp|conc\w*|aval|obs|y)|(dv|conc\w*?)(ln|log|log10)")
_NO_LIMIT = "above the upper limit, which is not given: write it as in '>100', or add a ULOQ column"


def _split_cell(text: str) -> tuple[int, str]:
    """1 if the cell says that it is below a limit, -1 if above, else 0; and its number's text."""
    if text[:1].isdigit() or len(text) > 100:
        return 0, text
    word = spelling(text)
    if word in _NO_SAMPLE:
        return 0, ""
    if text[:1] not in "()" and (found := _MORE.fullmatch(text)):
        return -1, found[1] or ""
    if _BELOW.fullmatch(word):
        return 1, ""
    found = _LESS.fullmatch(text)
    if found and (not found[1] or _BELOW.fullmatch(spelling(found[1]))):
        return 1, found[2]
    return 0, text


def is_beyond(text: str) -> bool:
    """Whether the cell says that it is below a limit, or above one."""
    return _split_cell(text)[0] != 0


def _looks_logged(table: Table, value: Floats) -> bool:
    """By its name; or by negative values that are too many and too large to be noise about 0."""
    if LOGGED.fullmatch(split_header(table.columns["concentration"]).name):
        return True
    value = value[table.kept & ~np.isnan(value) & (value != 0)]
    negative = -value[(value < 0) & (value > -30)]
    many = len(negative) > max(1, len(value) / 20)
    return bool(many and value.max() < 30 and np.median(negative) > value.max() / 10)


def read_values(table: Table) -> tuple[Floats, Mask, Mask]:
    """Each row's number, and whether its text or a flag puts it below a limit, or above one."""
    header = table.columns["concentration"]
    if re.match(r"log|ln\b", table.unit("concentration"), re.IGNORECASE):
        raise DataError(f"column {header!r} holds logarithms: give the concentrations themselves")
    side = np.zeros(len(table))
    text = None
    if not table.is_plain(header):
        cells = table.text(header)
        unsure = each(cells, lambda x: x.upper() in ("ND", "N.D.", "N/D"), bool)
        table.refuse(unsure, header, "write BLQ for 'not detected', or nothing for 'not done'")
        parts = each(cells, _split_cell).reshape(-1, 2)
        side = parts[:, 0].astype(float)
        text = parts[:, 1]
    value = table.numbers(header, text)
    table.refuse((side != 0) & (value <= 0), header, "a limit must be positive")
    if flags := table.columns.get("censored"):
        words = YES_NO | {"blq": 1, "bql": 1, "bloq": 1, "<lloq": 1, "alq": -1, "aql": -1}
        flag = np.nan_to_num(table.numbers(flags, words=words))
        problem = "must be 1 below the limit, -1 above it, else 0"
        table.refuse(~np.isin(flag, (-1, 0, 1)), flags, problem)
        table.refuse(flag * side < 0, flags, f"contradicts column {header!r}")
        side = np.where(flag == 0, side, flag)
        if "limit" in table.columns:
            bounded = table.optional("limit") > 0
            note = "Ignored the lower bound of ROWS, which may be as low as 0."
            table.note(bounded & (side > 0), note)
            table.note(bounded & (side < 0), "Ignored the upper bound of ROWS.")
    if (above := side < 0).any():
        value = np.where(above & ~(value > 0), table.optional("uloq"), value)
        table.refuse(above & ~(value > 0), header, _NO_LIMIT)
        table.note(above, "Censored ROWS above the upper limit of quantification.")
    return value, side > 0, above


def read_limits(table: Table, lloq: float | str | None) -> Floats:
    """Each row's limit of quantification, or NaN."""
    if lloq is not None and not isinstance(lloq, str):
        if not 0 < lloq < np.inf:
            raise DataError(f"lloq must be a positive number or a column's name, not {lloq!r}")
        return np.full(len(table), float(lloq))
    limit = table.optional("lloq")
    if "lloq" in table.columns:
        header = table.columns["lloq"]
        if spelling(header) in ("lloq", "loq") and set(limit[table.kept]) == {0, 1}:
            raise DataError(f"column {header!r} looks like a flag, not a limit: rename it BLQ")
        table.refuse(limit < 0, header, "a limit cannot be negative")
        units = np.full(len(table), table.unit("lloq"), dtype=object)
        table.adopt_unit(table.columns["concentration"], units, header)
    return np.where(limit > 0, limit, np.nan)


def censor(table: Table, value: Floats, low: Mask, limit: Floats) -> Floats:
    """The concentrations, with its limit in each `low` row."""
    header = table.columns["concentration"]
    measured = value[table.kept & ~low & (value > 0)]
    advice = "If it holds logarithms, give the concentrations themselves."
    if logged := _looks_logged(table, value):
        table.notes.append(f"Check column {header!r}: it looks logged. {advice}")
    if not measured.size:
        problem = f"column {header!r} has no positive value above the limit after a dose"
        raise DataError(f"{problem}. {advice}" if logged else problem)
    limit = np.fmax(limit, np.where(value > 0, value, np.nan))
    known = low & table.kept & ~np.isnan(limit)
    if known.any():
        least, most = limit[known].min(), limit[known].max()
        limits = f"{least:g}" if least == most else f"{least:g} to {most:g}"
        table.note(known, f"Censored ROWS below the limit of quantification, {limits}.")
    note = "Censored ROWS, zero or below the limit, at the smallest positive value"
    table.note(low & ~known, f"{note}, {measured.min():g}. Pass lloq= to give the limit.")
    return np.where(low, np.where(known, limit, measured.min()), value)
