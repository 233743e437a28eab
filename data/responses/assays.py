"""Read the outcomes of an assay."""

from copy import deepcopy
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Floats
from ..tables.files import Source, read_table
from ..tables.headers import all_names, spelling, split_header
from ..tables.table import YES_NO, Table
from .outcomes import Responses, check_groups, ungrouped
from .patients import MOST_ROWS, patients_in
from .words import kind_of, words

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
    A table whose outcome is a DLT is a trial's, and is read as by `read_patients`.
    """
    given = {"dose": dose, "response": response, "n": n, "cohort": cohort}
    names = all_names(_COLUMNS) | {spelling(str(x)) for x in given.values() if x}
    table = read_table(source, names, sheet, decimal, encoding, kind_of)
    given = {role: name for role, name in given.items() if name is not None}
    toxic = [x for x in table.headers if kind_of(x) == "toxicity" and "dlt" in words(x)]
    if toxic and response is None:
        for other in (x for x in table.headers if kind_of(x) == "response"):
            problem = f"columns {toxic[0]!r} and {other!r} could both be the response"
            raise DataError(f"{problem}: choose one with response=")
        return patients_in(table, **given)
    unread = deepcopy(table) if len(table) <= MOST_ROWS else None
    result = _assay_in(table, dict.fromkeys(_COLUMNS) | given)
    if unread is not None:
        vars(result)["as_trial"] = partial(_as_trial, unread, given)
    return result


def _as_trial(table: Table, given: dict[str, Any], **options: Any) -> Responses:
    return patients_in(deepcopy(table), **options | given)


def _assay_in(table: Table, given: dict[str, Any]) -> Responses:
    table.find(_COLUMNS, given)
    table.require("dose", "response")
    columns = table.columns
    table.set_aside_summaries(columns["dose"])
    rows = {"dose": table.optional("dose"), "response": table.optional("response", _WORDS)}
    size = _group_sizes(table, rows["response"], given["n"] is None) if "n" in columns else None
    for role, values in rows.items():
        table.refuse(np.isnan(values), columns[role], "no value: fill it in, or remove the row")
    if "cohort" in columns and table.text(columns["cohort"]).any():
        table.refuse(table.text(columns["cohort"]) == "", columns["cohort"], "no value")
        rows["cohort"] = table.labels(columns["cohort"])
    if split_header(columns["dose"]).name in _LOG_DOSES.split():
        table.notes.append(f"Doses stay on the log scale of column {columns['dose']!r}.")
    outcomes = pd.DataFrame(rows, table.cells.index)[table.kept].infer_objects()
    if size is not None:
        outcomes = ungrouped(outcomes, size[table.kept])
    units = {role: table.unit(role) for role in ("dose", "response") if table.unit(role)}
    unused = tuple(x for x in table.headers if x not in columns.values())
    return Responses(outcomes, tuple(table.notes), units, table.name, columns, unused)


def _group_sizes(table: Table, affected: Floats, guessed: bool) -> Floats:
    header, response = table.columns["n"], table.columns["response"]
    size = table.numbers(header)
    if guessed:
        a_sum = spelling(header) == "total" and split_header(response).name not in _AFFECTED.split()
        a_counter = len(size) > 2 and (size == np.arange(1, len(size) + 1)).all()
        if a_sum or (a_counter and not (affected > 1).any()):
            advice = f"pass n={header!r} if it is, or n=False if each row is one subject"
            raise DataError(f"column {header!r} may not be the number of subjects: {advice}")
    check_groups(table, size, affected)
    return size
