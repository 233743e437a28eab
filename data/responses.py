"""Read the outcomes of a dose-response study."""

from dataclasses import dataclass, field
from os import PathLike

import numpy as np
import pandas as pd

from .errors import DataError
from .study import name_rows
from .table import find_columns, numbers, read_table

MOST_SUBJECTS = 5_000_000
_USUAL_NAMES = {
    "dose": ("dose", "stimulus", "concentration", "conc"),
    "response": ("response", "affected", "dlt", "deaths", "dead", "killed", "events", "count", "y"),
    "n": ("n", "total", "subjects"),
    "cohort": ("cohort",),
}


@dataclass(frozen=True, eq=False)
class Responses:
    """`outcomes` has dose and response, and cohort if given, with a row for each subject."""

    outcomes: pd.DataFrame
    notes: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    name: str = "assay"

    def __repr__(self) -> str:
        head = (
            f"{self.name}: {len(self.outcomes)} subjects at {self.outcomes['dose'].nunique()} doses"
        )
        return "\n".join([head, *(f"  - {note}" for note in self.notes)])


def read_responses(
    source: str | PathLike[str] | pd.DataFrame,
    *,
    dose: str | None = None,
    response: str | None = None,
    n: str | None = None,
) -> Responses:
    """Read a row for each subject, or grouped rows of dose, n and the number affected."""
    table, name = read_table(source)
    given = {"dose": dose, "response": response, "n": n}
    columns, units = find_columns(table, _USUAL_NAMES, given, required=("dose", "response"))
    rows = pd.DataFrame({role: numbers(table[header]) for role, header in columns.items()})
    for role, header in columns.items():
        if (empty := rows[role].isna()).any():
            raise DataError(f"{name_rows(rows.index[empty])}, column {header!r}: no value")
    return Responses(_ungrouped(rows, columns) if "n" in rows else rows, (), units, name)


def _ungrouped(rows: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    size, affected = rows.pop("n").to_numpy(), rows["response"].to_numpy()
    bad = (size % 1 != 0) | (affected % 1 != 0) | (affected < 0) | (affected > size)
    if bad.any():
        raise DataError(
            f"{name_rows(rows.index[bad])}, column {columns['response']!r}: must be a whole number "
            f"from 0 to {columns['n']!r}"
        )
    if size.sum() > MOST_SUBJECTS:
        raise DataError(f"{size.sum():,.0f} subjects is more than the limit of {MOST_SUBJECTS:,}")
    source = np.repeat(np.arange(len(rows)), size.astype(int))
    place = np.arange(len(source)) - (np.cumsum(size) - size)[source]
    return rows.iloc[source].assign(response=1.0 * (place < affected[source]))
