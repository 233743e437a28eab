"""Find an assay's response: one column or, in a wide plate, one for each replicate or compound."""

import re
from collections import defaultdict

from ..errors import DataError
from ..tables.cells import Cells
from ..tables.headers import UNIT, all_names, candidates, spelling, split_header
from ..tables.table import Table
from .assay_words import COLUMNS, assay_kind
from .curves import holds_numbers, is_planned
from .words import words

_RESPONSES = {"response": COLUMNS["response"]}
_NUMBERED = re.compile(r"(.*?)[\s_.:#(-]*(?:(?<![a-z])(?:rep\w*?|r|y)[\s_.#-]*)?(\d+)\)?", re.I)
_UNNAMED = re.compile(r"column \d+|Unnamed: \d+")


def response_columns(table: Table, free: list[str]) -> list[str]:
    """Among the `free` headers, those with a usual name, or else those that hold measurements."""
    numeric = [x for x in free if holds_numbers(table, x) and not _describes_rows(table, x)]
    usual = candidates(free, _RESPONSES).get("response", [])
    if usual and not _one_of_a_series(usual[0], numeric):
        for other in (x for x in usual[1:] if (table.text(x) != table.text(usual[0])).any()):
            problem = f"columns {usual[0]!r} and {other!r} could both be the response"
            raise DataError(f"{problem}: choose one with response=")
        return usual[:1]
    measured = [x for x in numeric if assay_kind(x) != "statistic"]
    if len(measured) > 1:  # a factor, such as a temperature, is no response
        doses = table.text(table.columns["dose"])[table.kept]
        measured = [x for x in measured if not _is_factor(table, x, doses)] or measured
    found = measured or numeric
    if not found:
        table.require("response")
    if len(found) == 1:
        table.notes.append(f"Took {found[0]!r}, the only measurement, as the response.")
        return found
    units = {x for x in (split_header(x).unit for x in found) if UNIT.fullmatch(x)}
    different = any(assay_kind(x) in ("measure", "statistic") for x in curve_names(found).values())
    if len(units) > 1 or different:
        raise DataError(f"any of {found[:40]} could be the response: name it by response=")
    return found


def _describes_rows(table: Table, header: str) -> bool:
    """Whether a column numbers the rows, labels them, or restates the dose."""
    text = table.text(header)[table.kept].tolist()
    counter = len(text) > 2 and text in ([str(k + x) for k in range(len(text))] for x in (0, 1))
    unnamed = _UNNAMED.fullmatch(header) or words(header) in ("run", "x")
    label = assay_kind(header) in ("replicate", "id", "agent", "set", "remark")
    dose = re.search(r"\b(l|ln|log)?(dose|conc|concentration|dilution)\b", words(header))
    return bool((counter and unnamed) or label or dose)


def _is_factor(table: Table, header: str, doses: Cells) -> bool:
    return not _NUMBERED.fullmatch(header) and is_planned(table.text(header)[table.kept], doses)


def _one_of_a_series(header: str, numeric: list[str]) -> bool:
    """As are "OD" beside "OD.1", "Signal (A)" beside "Signal (B)", and "Y" beside "Z"."""
    name = split_header(header).name
    others = [x for x in numeric if x != header]
    if name in ("y", "r") and any(len(x) == 1 for x in others):
        return True
    return any(name == split_header(re.sub(r"\.\d+$", "", x)).name for x in others)


def curve_names(headers: list[str]) -> dict[str, str]:
    """The curve of each column of a wide plate. Replicates, such as A_1 and A_2, share a name."""
    stems: dict[str, list[tuple[str, int]]] = defaultdict(list)
    stem = ""
    for header in headers:
        numbered = _NUMBERED.fullmatch(header.strip())
        if _UNNAMED.fullmatch(header):  # under the merged cell to its left
            stems[stem].append((header, 0))
            continue
        stem = numbered[1] if numbered else re.sub(r"(?i)^(rep\w*) [a-z]$", r"\1", header.strip())
        stems[stem].append((header, int(numbered[2]) if numbered else 0))
    names = {}
    for stem, members in stems.items():
        kind = assay_kind(stem)
        plain = not stem or kind in ("replicate", "id", "measure")
        plain = plain or spelling(stem) in all_names(_RESPONSES)
        counted = len(members) > 1 and max(number for _, number in members) <= len(members)
        unnumbered = any(number == 0 for _, number in members)
        several = len(stems) > 1 and kind not in ("agent", "set")
        replicates = counted and (plain or unnumbered or several)
        for header, _ in members:
            names[header] = stem if replicates else header.strip()
    if len(set(names.values())) == 1:
        return dict.fromkeys(headers, "")
    return {header: names[header] or "unnamed" for header in headers}
