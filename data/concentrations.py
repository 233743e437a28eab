"""Read a tidy table of concentrations."""

import re
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from .errors import DataError
from .study import Study, name_rows

_USUAL_NAMES = {
    "subject": ("subject", "id"),
    "time": ("time",),
    "concentration": ("concentration", "conc", "dv"),
    "dose": ("dose",),
}
_HEADER = re.compile(r"^\s*(.*?)\s*(?:[(\[](.*)[)\]])?\s*$")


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
    if isinstance(source, pd.DataFrame):
        table, name = source, "study"
    else:
        try:
            table, name = pd.read_csv(source, skip_blank_lines=False), Path(source).stem
        except (OSError, ValueError) as error:
            raise DataError(f"cannot read {source}: {error}") from error
        table.index += 2
    table = table.dropna(how="all")
    if table.empty:
        raise DataError("the table has no rows")
    given = {"subject": subject, "time": time, "concentration": concentration, "dose": dose}
    columns, units = {}, {}
    for role, names in _USUAL_NAMES.items():
        for header in table.columns:
            word, unit = _HEADER.findall(str(header))[0]
            if header == given[role] or (given[role] is None and word.lower() in names):
                columns[role] = header
                units |= {role: unit} if unit else {}
                break
        else:
            if role != "dose" or dose is not None:
                raise DataError(f"no {role} column among {list(table.columns)}: name it by {role}=")
    rows = pd.DataFrame({role: table[header] for role, header in columns.items()})
    for role in list(columns)[1:]:
        values = pd.to_numeric(rows[role], errors="coerce").astype(float)
        bad = ~np.isfinite(values) & (rows[role].notna() | (role != "concentration"))
        if bad.any():
            raise DataError(
                f"{name_rows(rows.index[bad])}, column {columns[role]!r}: not a finite number"
            )
        rows[role] = values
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
