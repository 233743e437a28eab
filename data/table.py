"""From a file to a table, and from its headers and cells to named numbers."""

import re
from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from .errors import DataError
from .study import name_rows

_HEADER = re.compile(r"^\s*(.*?)\s*(?:[(\[](.*)[)\]])?\s*$")


def read_table(source: str | PathLike[str] | pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The table, indexed by line for a file, and its name."""
    if isinstance(source, pd.DataFrame):
        return source.dropna(how="all"), "study"
    try:
        table = pd.read_csv(source, skip_blank_lines=False)
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {source}: {error}") from error
    return table.set_axis(table.index + 2).dropna(how="all"), Path(source).stem


def find_columns(
    table: pd.DataFrame,
    usual: Mapping[str, Collection[str]],
    given: Mapping[str, str | None],
    required: Collection[str],
) -> tuple[dict[str, str], dict[str, str]]:
    """Each role's header, and its unit where the header has one."""
    columns, units = {}, {}
    for role, names in usual.items():
        for header in table.columns:
            word, unit = _HEADER.findall(str(header))[0]
            free = given.get(role) is None and header not in given.values()
            if header == given.get(role) or (free and word.lower() in names):
                columns[role] = header
                units |= {role: unit} if unit else {}
                break
        else:
            if role in required or given.get(role):
                raise DataError(f"no {role} column among {list(table.columns)}: name it by {role}=")
    return columns, units


def numbers(column: pd.Series) -> pd.Series:
    """Finite numbers, with NaN for an empty cell."""
    values = pd.to_numeric(column, errors="coerce").astype(float)
    if (bad := ~np.isfinite(values) & column.notna()).any():
        raise DataError(
            f"{name_rows(column.index[bad])}, column {column.name!r}: not a finite number"
        )
    return values
