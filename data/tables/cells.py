"""What one cell says: nothing, a label or a number."""

import re
import unicodedata
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .headers import UNIT

type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type Cells = NDArray[Any]

_MISSING = {"", ".", "-", "--", "–", "—", "na", "n/a", "n.a.", "#n/a", "nan", "nat", "<na>", "null"}
_QUANTITY = re.compile(rf"([-+]?[\d.,][\d.,' ]*(?:e[-+]?\d+)?) ?({UNIT.pattern})?", re.IGNORECASE)
_EXPONENT = re.compile(r"\d(\.\d+)?[eE]\+\d\d")  # a spreadsheet's scientific format
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{other}' ]\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is one, or a thousand


def each(cells: Cells, read: Callable[[Any], Any], dtype: Any = object) -> Cells:
    """`read` of every cell, called once for each distinct one."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return np.array([read(cell) for cell in distinct.tolist()], dtype=dtype)[codes]


def label_text(label: Any) -> str:
    """A label as text. The labels 7, 7.0 and " 7" are the same."""
    return str(label).strip().removesuffix(".0")


def label_key(label: Any) -> str:
    """What the spellings of one level have in common. Unlike a subject's id, it has no case."""
    return label_text(label).casefold()


def natural_key(level: Any) -> list[Any]:
    """A key that puts "B2" before "B10"."""
    if not isinstance(level, str):
        return ["", level, ""]
    parts = re.split(r"(\d+(?:\.\d+)?)", level.casefold())
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def clean(cell: Any) -> str:
    """A cell as plain text, which is empty for a missing value."""
    if not isinstance(cell, str):
        if isinstance(cell, timedelta):
            return f"{cell / timedelta(hours=1)} h"
        cell = "" if cell is None else label_text(cell)
    if not cell.isascii():
        # Folding 10³ to 103 would change the number.
        cell = re.sub(r"(?<=\d)(?=[⁰¹²³⁴-⁹])", "^", cell)
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    cell = cell.strip()
    return "" if cell.lower() in _MISSING else cell


def clock_text(seconds: float) -> str:
    """H:MM:SS, where the hours may pass 24."""
    minutes, rest = divmod(round(abs(seconds), 3), 60)
    return f"{'-' * (seconds < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:06.3f}"


def split_quantity(text: str) -> tuple[str, str]:
    """The digits and the unit of "2.5 mg". Other text has neither."""
    found = _QUANTITY.fullmatch(text) if len(text) < 100 else None
    return (found[1].strip(), found[2] or "") if found else ("", "")


def to_number(digits: str, mark: str) -> float:
    """The value under a decimal mark, or NaN."""
    if mark == "," or not digits.replace(".", "").isdigit():
        if not _NUMBER[mark].fullmatch(digits):
            return np.nan
        digits = re.sub("[,' ]" if mark == "." else "[.' ]", "", digits).replace(",", ".")
    try:
        return float(digits)
    except ValueError:
        return np.nan


def proves(digits: str, mark: str) -> bool:
    """Whether the number can be read only with this decimal mark."""
    unambiguous = mark in digits and not EITHER_MARK.fullmatch(digits)
    return unambiguous and np.isfinite(to_number(digits, mark))


def to_labels(text: Cells) -> Cells:
    """Integers if every label is one, written plainly; else the text, so "007" is not "7"."""
    text = each(text, lambda x: f"{float(x):.17g}" if _EXPONENT.fullmatch(x) else x)
    distinct = set(text.tolist()) - {""}
    plain = all(re.fullmatch(r"(0|-?[1-9]\d{0,17})(\.0+)?", label) for label in distinct)
    if plain and len({label.split(".")[0] for label in distinct}) == len(distinct):
        return each(text, lambda label: int(label.split(".")[0]) if label else "")
    return text


def combine(*columns: Cells) -> NDArray[np.intp]:
    """A code from 0 for each distinct combination of values, in order of appearance."""
    codes = np.zeros(len(columns[0]), dtype=np.intp)
    for column in columns:
        more, distinct = pd.factorize(column, use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + more)[0]
    return codes


def count_within(values: Cells, *keys: Cells) -> NDArray[np.intp]:
    """For each row, the number of distinct values among the rows with its keys."""
    key = combine(*keys)
    firsts = np.unique(combine(key, values), return_index=True)[1]
    return np.bincount(key[firsts])[key]
