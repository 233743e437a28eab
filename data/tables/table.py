"""A source's cells, with an account of the rows that were set aside or reinterpreted."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, name_rows
from . import cells
from .cells import EITHER_MARK, Cells, Floats, Mask, clean, each, proves, split_quantity, to_number
from .headers import HOURS, Vocabulary, candidates, named, spelling, split_header

_SUMMARY = re.compile("totals?|sum|overall|alldoses|(geo|geometric)?mean|average|median")
_SPREAD = re.compile("sd|stdev|sem?|cv|min|max|n|count|range")
YES_NO: dict[str, float] = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0}


@dataclass(eq=False)
class Table:
    """Every array has an entry for each row of the source. `kept` marks the rows still in use.

    `columns` gives the header of each role, and `units` the unit of each header.
    """

    cells: pd.DataFrame
    name: str
    decimal: str | None = None
    typed: bool = False  # whether the source itself tells text from numbers
    notes: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)  # headers that were read, though they have no role
    pending: list[tuple[Mask, str, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.headers: list[str] = list(self.cells.columns)
        self.kept: Mask = np.ones(len(self.cells), dtype=bool)
        self.columns: dict[str, str] = {}
        self.units = {x: unit for x in self.headers if (unit := split_header(x).unit)}
        self._text: dict[str, Cells] = {}

    def __len__(self) -> int:
        return len(self.kept)

    def with_cells(self, cells: pd.DataFrame) -> Table:
        """The same rows and notes, with other columns."""
        table = replace(self, cells=cells)
        table.kept = self.kept
        table.units |= self.units
        return table

    def free_headers(self) -> list[str]:
        """The columns that nothing has read."""
        taken = {*self.columns.values(), *self.used}
        return [x for x in self.headers if x not in taken]

    def find(self, vocabulary: Vocabulary, given: Mapping[str, Any]) -> dict[str, list[str]]:
        """Fill `columns`, and return all the fitting headers. A role given as False has none."""
        wanted = {role: x for role, x in given.items() if x is not None and x is not False}
        chosen = {role: [named(self.headers, name, role)] for role, name in wanted.items()}
        free = [x for x in self.headers if [x] not in chosen.values()]
        found = {k: x for k, x in candidates(free, vocabulary).items() if given.get(k) is not False}
        found |= chosen
        self.columns = {role: headers[0] for role, headers in found.items()}
        for role, (first, *others) in found.items():
            for other in others if role in given and role != "time" else ():
                if (self.text(first) != self.text(other)).any():
                    problem = f"columns {first!r} and {other!r} could both be the {role}"
                    raise DataError(f"{problem}: choose one with {role}=")
        return found

    def require(self, *roles: str) -> None:
        for role in roles:
            if role not in self.columns:
                raise DataError(f"no {role} column among {self.headers[:40]}: name it by {role}=")

    def unit(self, role: str) -> str:
        return self.units.get(self.columns.get(role, ""), "")

    def refuse(self, bad: Mask, header: str, problem: str) -> None:
        """Raise if any row in use is bad, naming the rows, the column and the first value."""
        if (bad := bad & self.kept).any():
            value = str(self.cells[header].iloc[int(bad.argmax())]).strip()[:60]
            rows = name_rows(self.cells.index[bad])
            raise DataError(f"{rows}, column {header!r}: {problem} (found {value!r})")

    def refuse_later(self, bad: Mask, header: str, problem: str) -> None:
        """Refuse these rows only if they are still in use at `refuse_pending`."""
        self.pending.append((bad, header, problem))

    def refuse_pending(self) -> None:
        for bad, header, problem in self.pending:
            if header in self.headers:
                self.refuse(bad, header, problem)

    def note(self, rows: Mask, message: str) -> None:
        """Add the message, with the rows in place of ROWS, if any of them is in use."""
        if (rows := rows & self.kept).any():
            self.notes.append(message.replace("ROWS", name_rows(self.cells.index[rows]), 1))

    def set_aside(self, rows: Mask, reason: str) -> None:
        self.note(rows, f"Set aside ROWS {reason}.")
        self.kept = self.kept & ~rows

    def set_aside_summaries(self, header: str) -> None:
        """Rows that this column labels as statistics. "SD" or "Max" alone may be somebody."""
        if self.is_numeric(header):
            return
        names = each(self.text(header), spelling)
        plain, spread = (each(names, x.fullmatch).astype(bool) for x in (_SUMMARY, _SPREAD))
        if plain.any():
            self.set_aside(plain | spread, "with totals or statistics")

    def is_numeric(self, header: str) -> bool:
        return self.cells[header].dtype.kind in "iuf"

    def is_plain(self, header: str) -> bool:
        """Whether every cell is a bare number with one reading, which is quick to convert."""
        column = self.cells[header]
        if column.dtype != "string" or self.decimal == ",":
            return self.is_numeric(header)
        if not column.str.fullmatch(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?").all():
            return False
        pointed = column[column.str.contains(".", regex=False)]
        return pointed.empty or not pointed.str.fullmatch(EITHER_MARK.pattern).all()

    def text(self, header: str) -> Cells:
        if header not in self._text:
            self._text[header] = each(self.cells[header].to_numpy(dtype=object), clean)
        return self._text[header]

    def labels(self, header: str) -> Cells:
        """Names of levels. Spellings that differ only in case are one level."""
        first: dict[str, str] = {}
        return cells.to_labels(each(self.text(header), lambda x: first.setdefault(x.casefold(), x)))

    def optional(self, role: str, words: Mapping[str, float] | None = None) -> Floats:
        """A role's numbers, which are all NaN if it has no column."""
        if role not in self.columns:
            return np.full(len(self), np.nan)
        return self.numbers(self.columns[role], words=words)

    def numbers(
        self, header: str, text: Cells | None = None, words: Mapping[str, float] | None = None
    ) -> Floats:
        """Finite numbers, with NaN for an empty cell. `text` stands in for the column's text."""
        column = self.cells[header]
        if self.is_plain(header):
            values = column.to_numpy(dtype=object, na_value=np.nan).astype(float)
            self.refuse(np.isinf(values), header, "not a finite number")
            return values
        text = self.text(header) if text is None else text
        codes, distinct = pd.factorize(text)
        parts = np.array([split_quantity(x) for x in distinct], dtype=object).reshape(-1, 2)
        digits, units = parts[codes].T
        typed = np.zeros(len(self), dtype=bool)
        if column.dtype == object:  # a spreadsheet's own numbers have no decimal mark to find
            typed[:] = [isinstance(x, float) for x in column.tolist()]
        mark = self.decimal or self._decimal_mark(header, np.where(typed, "", digits))
        values = each(digits, lambda x: to_number(x, mark), float)
        values[typed] = each(digits[typed], lambda x: to_number(x, "."), float)
        if words:
            meant = each(text, lambda x: words.get(x.lower(), np.nan), float)
            values = np.where(np.isnan(meant), values, meant)
        hint = f" with the decimal mark {mark!r}" if digits[np.isnan(values)].any() else ""
        self.refuse(~np.isfinite(values) & (text != ""), header, f"not a finite number{hint}")
        self.adopt_unit(header, units, header)
        return values

    def adopt_unit(self, header: str, units: Cells, place: str, selectable: bool = True) -> None:
        """Take a column's unit from the rows' `units`, read in column `place`, if they agree."""
        for unit in pd.unique(units[self.kept & (units != "")]):
            first = self.units.setdefault(header, unit)
            if _plain_unit(unit) != _plain_unit(first):
                pick = f", or pick one with where={{{place!r}: {unit!r}}}"
                fix = pick if selectable and place != header else ""
                problem = f"the units {first!r} and {unit!r} are never pooled: convert them{fix}"
                self.refuse(units == unit, place, problem)

    def _decimal_mark(self, header: str, digits: Cells) -> str:
        def marks(cells: Cells) -> list[str]:
            return [mark for mark in ".," if any(proves(x, mark) for x in cells if mark in x)]

        found = marks(digits[self.kept])
        if found and found[0] == ".":
            return "."
        unsure = each(digits, lambda x: x[-4] if EITHER_MARK.fullmatch(x) else "")
        if not found and unsure.any():
            others = [self.text(x) for x in self.headers if self.cells[x].dtype == "string"]
            found = marks(np.concatenate([digits, *others]))
        mark = "," if found == [","] else "."
        if found != ["."]:
            problem = "the mark may be for decimals or thousands: pass decimal='.' or decimal=','"
            self.refuse((unsure == ".") if mark == "," else (unsure == ","), header, problem)
        return mark


def _plain_unit(unit: str) -> float | str:
    unit = unit.casefold().replace("μ", "u").replace("mcg", "ug").replace(" ", "")
    return HOURS.get(unit, unit)
