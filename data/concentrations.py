"""Read a tidy table of concentrations."""

from os import PathLike

import pandas as pd

from .errors import DataError
from .study import Study, name_rows
from .table import find_columns, numbers, read_table

_USUAL_NAMES = {
    "subject": ("subject", "id"),
    "time": ("time",),
    "concentration": ("concentration", "conc", "dv"),
    "dose": ("dose",),
}


def read_concentrations(
    source: str | PathLike[str] | pd.DataFrame,
    *,
    subject: str | None = None,
    time: str | None = None,
    concentration: str | None = None,
    dose: str | None = None,
    lloq: float | None = None,
) -> Study:
    """Read a CSV file or DataFrame with a row for each sample. Keywords name its columns."""
    table, name = read_table(source)
    if table.empty:
        raise DataError("the table has no rows")
    given = {"subject": subject, "time": time, "concentration": concentration, "dose": dose}
    columns, units = find_columns(table, _USUAL_NAMES, given, ("subject", "time", "concentration"))
    rows = pd.DataFrame(
        {role: table[x] if role == "subject" else numbers(table[x]) for role, x in columns.items()}
    )
    for role, header in columns.items():
        if role != "concentration" and (bad := rows[role].isna()).any():
            raise DataError(f"{name_rows(rows.index[bad])}, column {header!r}: no value")
    notes = []
    empty = rows["concentration"].isna()
    if empty.any():
        notes.append(f"Set aside {name_rows(rows.index[empty])} with no concentration.")
    rows = rows[~empty]
    positive = rows["concentration"][rows["concentration"] > 0]
    if positive.empty:
        raise DataError(f"column {columns['concentration']!r} has no positive value")
    early = (rows["time"] <= 0) & (rows["concentration"] == 0)
    rows["censored"] = ~early & (rows["concentration"] == 0)
    if early.any():
        notes.append(f"Set aside {name_rows(rows.index[early])} with a zero before the dose.")
    if rows["censored"].any():
        limit = positive.min() if lloq is None else lloq
        rows.loc[rows["censored"], "concentration"] = limit
        notes.append(
            f"Censored the zero in {name_rows(rows.index[rows['censored']])} at {limit:g}."
        )
    return Study(rows[~early], rows[early], tuple(notes), columns, units, name)
