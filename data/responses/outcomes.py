"""Read the outcomes of a dose-response study."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Floats
from ..tables.files import Source, read_table
from ..tables.headers import all_names, spelling, split_header
from ..tables.table import YES_NO, Table

MOST_SUBJECTS = 5_000_000
_AFFECTED = (
    "response responses affected dlt dlts deaths dead died killed events responders responded "
    "toxicity toxicities tox successes correct ndlt ndead naffected nkilled numberaffected "
    "numberdead numberkilled incidence"
)
_LOG_DOSES = "logdose log10dose log2dose lndose ldose logconc log10conc logconcentration"
_COLUMNS = {
    "dose": f"dose dosage | stimulus concentration conc {_LOG_DOSES} | doselevel level intensity "
    "contrast | x",
    "response": f"{_AFFECTED} | outcome result effect count | y r",
    "n": "n subjects patients animals exposed tested treated trials ntotal numbertested "
    "numberexposed samplesize groupsize | total",
    "cohort": "cohort",
}
_WORDS = YES_NO | dict.fromkeys(("dead", "died", "dlt", "toxic", "affected", "positive"), 1.0)
_WORDS |= dict.fromkeys(("alive", "survived", "no dlt", "unaffected", "negative"), 0.0)
_WORDS |= {"correct": 1.0, "incorrect": 0.0}


@dataclass(frozen=True, eq=False)
class Responses:
    """`outcomes` has dose and response, and cohort if given, with a row for each subject."""

    outcomes: pd.DataFrame
    notes: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    name: str = "assay"

    def __repr__(self) -> str:
        doses = self.outcomes["dose"].nunique()
        head = f"{self.name}: {len(self.outcomes)} subjects at {doses} doses"
        return "\n".join([head, *(f"  - {note}" for note in self.notes)])


def read_responses(
    source: Source,
    *,
    dose: str | None = None,
    response: str | None = None,
    n: str | Literal[False] | None = None,
    cohort: str | Literal[False] | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Responses:
    """Read a row for each subject, or grouped rows of dose, n and the number affected.

    Columns are found by their usual names, or named by the keywords; False means there is none.
    """
    given = {"dose": dose, "response": response, "n": n, "cohort": cohort}
    names = all_names(_COLUMNS) | {spelling(str(x)) for x in given.values() if x}
    table = read_table(source, names, sheet, decimal, encoding)
    table.find(_COLUMNS, given)
    table.require("dose", "response")
    columns = table.columns
    rows = {"dose": table.optional("dose"), "response": table.optional("response", _WORDS)}
    size = _group_sizes(table, rows["response"], n is None) if "n" in columns else None
    for role, values in rows.items():
        table.refuse(np.isnan(values), columns[role], "no value: fill it in, or remove the row")
    if "cohort" in columns and table.text(columns["cohort"]).any():
        table.refuse(table.text(columns["cohort"]) == "", columns["cohort"], "no value")
        rows["cohort"] = table.labels(columns["cohort"])
    if split_header(columns["dose"]).name in _LOG_DOSES.split():
        table.notes.append(f"Doses stay on the log scale of column {columns['dose']!r}.")
    outcomes = pd.DataFrame(rows, table.cells.index)[table.kept].infer_objects()
    if size is not None:
        outcomes = _ungrouped(outcomes, size[table.kept].astype(int))
    units = {role: table.unit(role) for role in ("dose", "response") if table.unit(role)}
    return Responses(outcomes, tuple(table.notes), units, table.name)


def _group_sizes(table: Table, affected: Floats, guessed: bool) -> Floats:
    header, response = table.columns["n"], table.columns["response"]
    size = table.numbers(header)
    if guessed:
        a_sum = spelling(header) == "total" and split_header(response).name not in _AFFECTED.split()
        a_counter = len(size) > 2 and (size == np.arange(1, len(size) + 1)).all()
        if a_sum or (a_counter and not (affected > 1).any()):
            advice = f"pass n={header!r} if it is, or n=False if each row is one subject"
            raise DataError(f"column {header!r} may not be the number of subjects: {advice}")
    table.refuse(~(size >= 0) | (size % 1 != 0), header, "must be a whole number of subjects")
    if "%" in table.unit("response"):
        raise DataError(f"column {response!r} holds percentages: give the number affected")
    bad = (affected % 1 > 0) | (affected < 0) | (affected > size)
    problem = f"must be a whole number from 0 to {header!r}; pass n=False if rows are not groups"
    table.refuse(bad, response, problem)
    table.set_aside(size == 0, "with no subjects")
    if (total := size[table.kept].sum()) > MOST_SUBJECTS:
        raise DataError(f"{total:,.0f} subjects is more than the limit of {MOST_SUBJECTS:,}")
    table.notes.append(f"Read each row as {header!r} subjects, of whom {response!r} responded.")
    return size


def _ungrouped(rows: pd.DataFrame, size: np.ndarray) -> pd.DataFrame:
    source = np.repeat(np.arange(len(rows)), size)
    place = np.arange(len(source)) - (np.cumsum(size) - size)[source]
    return rows.iloc[source].assign(response=1.0 * (place < rows["response"].to_numpy()[source]))
