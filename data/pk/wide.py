"""Tables with a column for each time, or for each subject."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import clean
from ..tables.clock import to_hours
from ..tables.files import MOST_ROWS
from ..tables.headers import HOURS, UNIT, candidates, named, spelling, split_header
from ..tables.table import Table
from .columns import could_be_covariate, is_usual_covariate
from .vocabulary import CONCENTRATION_COLUMNS, has_role

_TIME = re.compile(r"(conc[a-z]*|cp?|dv|time|t|x|hours?|hr?|min|day|)[ _.(]*(.+?)\)?")
_NUMBER = re.compile(r"-?\d*[.,]?\d+(e[-+]?\d+)?")
_ID = re.compile(r"[A-Z]|\D{0,20}\d[\w .#/-]{0,20}")


def lengthen(table: Table, given: Mapping[str, Any]) -> Table:
    """A row for each cell of a wide table, labelled "line:column". Any other is left as it is."""
    if given["concentration"]:
        return table
    chosen = {x: named(table.headers, name, x) for x, name in given.items() if name}
    roles = {*chosen, *candidates(table.headers, CONCENTRATION_COLUMNS)}
    free = [x for x in table.headers if x not in chosen.values()]
    if not roles & {"time", "after_dose", "nominal_time"}:
        labels = _times(free)
        others = candidates([x for x in free if x not in labels], CONCENTRATION_COLUMNS)
        if len(labels) > 1 and "concentration" not in others:
            return _stacked(table, labels, "time", "subject" not in roles)
    free = [x for x in free if not has_role(x) and not re.fullmatch(r"column \d+", x)]
    labels = {x: _without_unit(x) for x in free if _ID.fullmatch(_without_unit(x))}
    timed = roles & {"time", "after_dose", "nominal_time", "day"}
    if len(labels) > 1 and timed and not roles & {"subject", "concentration"}:
        return _stacked(table, labels, "subject", False)
    return table


def _without_unit(header: str) -> str:
    return (
        re.sub(r"\s*[(\[].*", "", header).strip() if split_header(header).unit else header.strip()
    )


def _times(headers: list[str]) -> dict[str, str]:
    """The time in each header such as "0.5", "1 h", "predose", "T0.5" or "conc_30min"."""
    found = {}
    numbered = {}
    for header in headers:
        text = clean(header).lower()
        if (unit := split_header(header).unit) not in HOURS and UNIT.fullmatch(unit):
            text = _without_unit(text)
        if not (parts := _TIME.fullmatch(text)):
            continue
        prefix, time = parts.groups()
        if _NUMBER.fullmatch(text):
            found[header] = text
        elif _NUMBER.fullmatch(time) and prefix in HOURS:
            found[header] = f"{time} {prefix}"
        elif _NUMBER.fullmatch(time):
            numbered[header] = time
        elif not np.isnan(to_hours(time := re.sub(r"[_()]", " ", time).strip())):
            found[header] = time
    counts = [str(x) for x in range(len(numbered) + 1)]
    if numbered and list(numbered.values()) in (counts[1:], counts[:-1]):
        return found  # T1, T2 and T3 may only count the samples
    found |= numbered
    return {x: found[x] for x in headers if x in found}


def _is_stray(table: Table, header: str) -> bool:
    known = has_role(header) or is_usual_covariate(header)
    return not known and could_be_covariate(table, header)


def _stacked(table: Table, labels: dict[str, str], role: str, number_lines: bool) -> Table:
    if len(table) * len(labels) > MOST_ROWS:
        raise DataError(f"the table has more than the limit of {MOST_ROWS:,} samples")
    first, *_, last = labels
    among = set(table.headers[table.headers.index(first) : table.headers.index(last)])
    for header in (x for x in table.headers if x not in labels and table.text(x).any()):
        if header[0].isdigit() or (header in among and _is_stray(table, header)):
            problem = f"column {header!r} stands with those for each {role}, but names none"
            raise DataError(f"{problem}: rename it, or pass ignore={header!r}")
    lines = np.repeat(np.arange(len(table)), len(labels))
    cells = table.cells.drop(columns=list(labels)).iloc[lines]
    values = table.cells[list(labels)]
    kind: Any = "string" if (values.dtypes == "string").all() else object
    added: dict[str, Any] = {"subject": cells.index.to_numpy()} if number_lines else {}
    added[role] = pd.array(list(labels.values()) * len(table), "string")
    added["concentration"] = pd.array(values.to_numpy(dtype=object).ravel(), kind)
    index = [f"{line}:{header.strip()}" for line in table.cells.index for header in labels]
    long = table.with_cells(cells.set_axis(index).assign(**added))
    long.kept = table.kept[lines]
    units = [table.units.get(x, "") for x in labels]
    units = [x if UNIT.fullmatch(x) and spelling(x) not in HOURS else "" for x in units]
    long.adopt_unit("concentration", np.array(units * len(table), object), "concentration")
    long.notes.append(f"Read {len(labels)} columns, {first!r} to {last!r}, as one for each {role}.")
    return long
