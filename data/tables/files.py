"""From a path or a DataFrame to a `Table`: find the separator, the sheet and the header."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from ..errors import DataError, name_rows
from .cells import Cells, clean, clock_text
from .headers import UNIT, spelling, split_header
from .table import Table

type Source = str | PathLike[str] | pd.DataFrame
type Names = Callable[[str], bool]  # whether a cell is a known header
type Sheet = str | int | None
type Row = tuple[int, Sequence[Any]]  # a line's number and its cells

MOST_ROWS = 1_000_000
MOST_BYTES = 500_000_000
MOST_COLUMNS = 2_000
_TITLE_LINES = 100
_COMMENT = re.compile(r"```|#(?![A-Z][A-Z/0]*[!?]?$)")  # "#DIV/0!" is a cell
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_SAS_TIME = re.compile(r"TIME|HHMM|HOUR|MMSS|TOD|\w+8601TM", re.IGNORECASE)


def read_table(
    source: Source,
    spellings: Collection[str],
    sheet: Sheet,
    decimal: str | None,
    encoding: str | None,
    kind_of: Callable[[str], Any] | None = None,
) -> Table:
    """The header is the line with the most known names. A file's rows are indexed by line.

    A name is known by its spelling or, in a table of outcomes, if `kind_of` gives it a kind. There
    a full row that starts with "#" is a subject, since leaving it out could hide a death.
    """

    def names(cell: str) -> bool:
        known = spelling(cell) in spellings or split_header(cell).name in spellings
        return known or bool(kind_of and len(cell) < 60 and kind_of(cell))

    tabulate = partial(_tabulate, names=names, hashed_rows=kind_of is not None)
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', not {decimal!r}")
    if isinstance(source, pd.DataFrame):
        _check_size(len(source))
        levels = [x for x in source.index.names if isinstance(x, str) and x not in source.columns]
        if levels:
            source = source.assign(**{x: source.index.get_level_values(x) for x in levels})
        cells = source.set_axis(_distinct(source.columns), axis=1)
        table = Table(cells, "study", decimal, typed=True)
        table.kept = ~cells.isna().to_numpy(dtype=bool).all(axis=1)
        return table
    path = Path(source).expanduser()
    make = partial(Table, name=path.stem, decimal=decimal)
    try:
        _check_size(0, path.stat().st_size)
        if path.suffix.lower() in (".xpt", ".sas7bdat"):
            return make(_sas(path, encoding), typed=True)
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
            return tabulate(_sheet(path, names, sheet), make, "")
        text = _text(path, encoding)
        _check_size(text.count("\n") - _TITLE_LINES)
        lines = io.StringIO(text, newline=None).readlines()
        separator = max(",\t;| ", key=lambda x: max(_scores(_first_rows(lines, x), names)))
        return tabulate(list(_split(lines, separator)), make, separator)
    except DataError:
        raise
    except Exception as error:  # each format's library has its own errors for a damaged file
        raise DataError(f"cannot read {path}: {error}") from error


def _check_size(rows: int, size: int = 0) -> None:
    if rows > MOST_ROWS:
        raise DataError(f"the table has more than the limit of {MOST_ROWS:,} rows")
    if size > MOST_BYTES:
        raise DataError(f"the file holds {size:,} bytes, more than the limit of {MOST_BYTES:,}")


def _text(path: Path, encoding: str | None) -> str:
    if encoding:
        return path.read_text(encoding)
    # A table is not prose, so how wordlike a reading is must not count against it.
    readings = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=np.inf, steps=1)
    if not readings:
        raise DataError(f"{path} is not UTF-8, UTF-16 or cp1252 text: pass its encoding=")
    return str(min(readings, key=lambda x: _ENCODINGS.index(x.encoding)))


def _sas(path: Path, encoding: str | None) -> pd.DataFrame:
    transport = path.suffix.lower() == ".xpt"  # which does not state its encoding
    import pyreadstat  # slow to import

    reader: Any = pyreadstat.read_xport if transport else pyreadstat.read_sas7bdat
    encoding = encoding or ("latin1" if transport else None)
    read = partial(reader, path, encoding=encoding, row_limit=MOST_ROWS + 1)
    cells, about = read()
    _check_size(len(cells))
    if times := [
        x for x, form in about.original_variable_types.items() if _SAS_TIME.match(form or "")
    ]:
        seconds, _ = read(usecols=times, disable_datetime_conversion=True)  # or 25:00 would be 1:00
        cells[times] = seconds[times].map(clock_text, na_action="ignore")
    return cells.set_axis(pd.RangeIndex(1, len(cells) + 1))


def _sheet(path: Path, names: Names, sheet: Sheet) -> list[Row]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _check_size(0, sum(part.file_size for part in archive.infolist()))
    with pd.ExcelFile(path) as book:
        read = partial(pd.read_excel, book, header=None, dtype=object, na_filter=False)

        def rows(sheet: str | int, most: int | None) -> list[Row]:
            frame: Any = read(sheet, nrows=most)
            name = sheet if isinstance(sheet, str) else book.sheet_names[sheet]
            return list(enumerate(_with_errors(book, name, frame.to_numpy(copy=True)).tolist(), 1))

        sheets = book.sheet_names
        if sheet is None:
            sheets = [x for x in sheets if not _is_hidden(book, x)] or sheets
            tables = [x for x in sheets if max(_scores(rows(x, _TITLE_LINES), names)) > 1]
            if len(tables) > 1:
                raise DataError(f"the sheets {tables} all hold tables: choose one with sheet=")
            sheet = (tables or sheets)[0]
        elif sheet not in sheets and sheet not in range(len(sheets)):
            raise DataError(f"sheet={sheet!r} is not one of {sheets}")
        return rows(sheet, MOST_ROWS + _TITLE_LINES + 1)


def _is_hidden(book: Any, name: str | int) -> bool:
    if book.engine == "openpyxl":
        return book.book[name].sheet_state != "visible"
    return book.engine == "xlrd" and book.book.sheet_by_name(name).visibility > 0


def _with_errors(book: Any, name: str | int, cells: Cells) -> Cells:
    """pandas reads a formula's error as NaN. Put back its text, which a CSV file would have."""
    failed = pd.isna(cells)
    cells[failed] = "#ERROR!"
    if failed.any() and book.engine == "openpyxl":
        rows = book.book[name].iter_rows(1, len(cells), 1, cells.shape[1], values_only=True)
        cells[failed] = np.array(list(rows), dtype=object)[failed]
    return cells


def _split(lines: Iterable[str], separator: str, strict: bool = True) -> Iterator[Row]:
    if separator == " ":
        lines = (re.sub(r"\s+(?=[(\[])", "", x).replace("\t", " ").strip() for x in lines)
    else:  # a strict reader allows no space after a closing quote
        lines = (re.sub(r'" +(?=[,;|\t\n]|$)', '"', x) if '" ' in x else x for x in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"row {line}: {error}; check its quotes") from error


def _first_rows(lines: list[str], separator: str) -> list[Row]:
    rows = list(_split((x[:1000] for x in islice(lines, _TITLE_LINES)), separator, strict=False))
    if separator != " ":
        return rows
    # Any title is a row of words, so a header must be as wide as the table's body.
    widths = [len(cells) for _, cells in rows if cells and not re.search("[,;]\\D", "".join(cells))]
    usual = max(widths[::-1], key=widths.count, default=0)
    return [row for row in rows if len(row[1]) == usual]


def _scores(rows: Sequence[Row], names: Names) -> list[int]:
    """How like a header each of the first rows is: its known names, or -1 if it has one cell."""
    scores = []
    for _, cells in rows[:_TITLE_LINES]:
        words = [clean(x) for x in cells[:MOST_COLUMNS]]
        known = set(filter(names, words))
        scores.append(len(known) if sum(map(bool, words)) > 1 else -1)
    return scores or [-1]


def _distinct(headers: Iterable[Any]) -> list[str]:
    """Headers as text. A repeated one gains spaces, so that it still fits its role."""
    seen: dict[str, None] = {}
    for place, header in enumerate(headers, 1):
        if place > MOST_COLUMNS:
            raise DataError(f"the table has more than the limit of {MOST_COLUMNS:,} columns")
        name = str(header).strip() or f"column {place}"
        while name in seen:
            name += " "
        seen[name] = None
    return list(seen)


def _is_full(cells: Sequence[Any], width: int) -> bool:
    """Whether a row could be data. A remark has one cell, or a few words with a comma."""
    filled = [x for x in map(clean, cells) if x]
    return len(filled) > 1 and (len(cells) >= width or any(x[0].isdigit() for x in filled))


def _tabulate(
    rows: list[Row], make: Callable[..., Table], separator: str, names: Names, hashed_rows: bool
) -> Table:
    """`separator` is empty for a spreadsheet, whose cells keep their types."""
    rows = [row for row in rows if any(str(x).strip().strip("-") for x in row[1])]
    if not rows:
        raise DataError("the file is empty")
    start = int(np.argmax(_scores(rows, names)))
    headers = _distinct(rows[start][1])
    body = rows[start + 1 :]
    skipped = [line for line, _ in rows[:start]]
    comments = {line for line, cells in body if _COMMENT.match(str(cells[0]))}
    if hashed_rows:
        comments -= {line for line, cells in body if _is_full(cells, len(headers))}
    if comments and sum(bool(re.match(r"#\d", str(x[0]))) for _, x in body) < len(body):
        skipped += sorted(comments)
        body = [row for row in body if row[0] not in comments]
    units = [clean(x).strip("()[]") for x in body[0][1]] if body else []
    if any(map(UNIT.fullmatch, units)) and not any(re.match(r"[-<.]?\d", x) for x in units):
        skipped.append(body.pop(0)[0])
    else:
        units = []
    _check_size(len(body))
    width = len(headers)
    for place, (line, cells) in enumerate(body):
        if len(cells) != width:
            if separator == " " or any(map(str.strip, cells[width:])):
                raise DataError(
                    f"row {line} has {len(cells)} cells under {width} headers: write '.' for an "
                    "empty cell, and quote a cell that holds the separator or a decimal comma"
                )
            body[place] = line, [*cells, *[""] * width][:width]
    index = pd.Index([line for line, _ in body], dtype=int)
    table = make(
        pd.DataFrame([x for _, x in body], index, headers, "string" if separator else object)
    )
    for header, unit in zip(headers, units, strict=False):
        if UNIT.fullmatch(unit):
            table.adopt_unit(header, np.full(len(table), unit, dtype=object), header)
    if skipped:
        table.notes.append(f"Read {name_rows(pd.Index(skipped))} as titles, units or comments.")
    return table
