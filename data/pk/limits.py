"""Concentrations, and the values below the limit of quantification."""

import re

import numpy as np

from ..errors import DataError
from ..tables.cells import Floats, Mask, each
from ..tables.headers import spelling
from ..tables.table import YES_NO, Table

_BELOW = re.compile(
    r"b[lq]{2}|bl?loq|blod|bld|bdl|(below|under)?(the)?(l?loq|lod)|nq|notdetected|notquantifiable"
    r"|below(the)?(lower)?limit(ofquanti(fic|t)ation)?|belowquanti\w+"
)
_NO_SAMPLE = {"ns", "nr", "nosample", "noresult", "notdone", "missing", "notcollected", "qns"}
_LESS = re.compile(r"([a-z ]*?)[ (]*(?:<=?|≤)[ (]*(?:l?loq|[bql]{3})?[ (=]*(.*?)\)?", re.IGNORECASE)
_ABOVE = "a value above the upper limit is not supported: give the diluted result, or empty it"


def _split_cell(text: str) -> tuple[bool, str]:
    """Whether the cell says that it is below a limit, and its number's text."""
    if text[:1].isdigit() or len(text) > 100:
        return False, text
    word = spelling(text)
    if word in _NO_SAMPLE:
        return False, ""
    if not text.startswith(">") and _BELOW.fullmatch(word):
        return True, ""
    found = _LESS.fullmatch(text)
    if found and (not found[1] or _BELOW.fullmatch(spelling(found[1]))):
        return True, found[2]
    return False, text


def read_values(table: Table) -> tuple[Floats, Mask]:
    """Each row's number, and whether its text or a flag puts it below the limit."""
    header = table.columns["concentration"]
    if re.match(r"log|ln\b", table.unit("concentration"), re.IGNORECASE):
        raise DataError(f"column {header!r} holds logarithms: give the concentrations themselves")
    below = np.zeros(len(table), dtype=bool)
    text = None
    if not table.is_plain(header):
        cells = table.text(header)
        high = each(cells, lambda x: x[:1] == ">" or x.upper() in ("ALQ", "AQL", "ULOQ"), bool)
        table.refuse(high, header, _ABOVE)
        unsure = each(cells, lambda x: x.upper() in ("ND", "N.D.", "N/D"), bool)
        table.refuse(unsure, header, "write BLQ for 'not detected', or nothing for 'not done'")
        parts = each(cells, _split_cell).reshape(-1, 2)
        below = parts[:, 0].astype(bool)
        text = parts[:, 1]
    value = table.numbers(header, text)
    table.refuse(below & (value <= 0), header, "a limit must be positive")
    if flags := table.columns.get("censored"):
        flag = np.nan_to_num(table.numbers(flags, words=YES_NO | {"blq": 1, "bql": 1}))
        table.refuse(flag == -1, flags, _ABOVE)
        table.refuse((flag != 0) & (flag != 1), flags, "must be 1 below the limit, else 0")
        below = below | (flag == 1)
        if "limit" in table.columns:
            bounded = below & (table.optional("limit") > 0)
            table.note(bounded, "Ignored the lower bound of ROWS, which may be as low as 0.")
    return value, below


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
    if not measured.size:
        raise DataError(f"column {header!r} has no positive value above the limit after a dose")
    limit = np.fmax(limit, np.where(value > 0, value, np.nan))
    known = low & table.kept & ~np.isnan(limit)
    if known.any():
        least, most = limit[known].min(), limit[known].max()
        limits = f"{least:g}" if least == most else f"{least:g} to {most:g}"
        table.note(known, f"Censored ROWS below the limit of quantification, {limits}.")
    note = "Censored ROWS, zero or below the limit, at the smallest positive value"
    table.note(low & ~known, f"{note}, {measured.min():g}. Pass lloq= to give the limit.")
    return np.where(low, np.where(known, limit, measured.min()), value)
