"""From a source to a table with a row for each sample, whose columns have their roles."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import DataError
from ..tables.files import Sheet, Source
from ..tables.headers import named, spelling, split_header
from ..tables.table import Table
from . import adam, cdisc, groups, times
from .limits import LOGGED
from .vocabulary import CONCENTRATION_COLUMNS
from .wide import lengthen


def given_columns(time: Any, lloq: Any, **others: Any) -> dict[str, Any]:
    """The user's choice for each role: a header, None to look for one, or False for none."""
    others["lloq"] = lloq if lloq is None or isinstance(lloq, str) else False
    if not isinstance(time, tuple | list):
        return others | {"time": time}
    if len(time) != 2:
        raise DataError(f"time must be a column, or a (day, hour) pair of columns, not {time!r}")
    return others | dict(zip(("day", "time"), time, strict=True))


def open_table(
    source: Source,
    sheet: Sheet,
    read: Callable[..., Table],
    given: Mapping[str, Any],
    where: Mapping[str, Any],
    ignore: list[str],
    infusion_time: float | None,
) -> Table:
    folder = None
    if not isinstance(source, pd.DataFrame):
        source = Path(source).expanduser()
        if source.is_dir():
            folder = source
            files = (cdisc.domain_file(folder, x) for x in ("pc", "adpc", "adnca"))
            if (found := next(filter(None, files), None)) is None:
                raise DataError(f"the folder {folder} has no pc.xpt: name a file in it")
            source = found
        elif source.stem.lower() == "pc":
            folder = source.parent
    table = read(source, sheet=sheet)
    if not table.kept.any():
        raise DataError("the table has no rows")
    table = _without(table, own := [x for x in ignore if times.names_column(table, x)])
    if adam.is_adam(table):
        table = adam.with_results(table)
    elif cdisc.is_pc(table):
        table = cdisc.join_domains(table, folder, read, where, infusion_time)
        table.name = folder.resolve().name if folder else table.name
    else:
        table = lengthen(table, given)
    return _without(table, [x for x in ignore if x not in own])


def _without(table: Table, names: list[str]) -> Table:
    if not (headers := [named(table.headers, x, "ignore") for x in names]):
        return table
    table.notes.append(f"Ignored {', '.join(headers)}, as asked.")
    return table.with_cells(table.cells.drop(columns=headers))


def find_columns(table: Table, given: dict[str, Any], dose_time: str | None) -> list[str]:
    """Give each role its column. Returns every header that could be the time."""
    if times.names_column(table, dose_time):
        given = given | {"dose_time": dose_time}
    if given["dose"] is False:
        given = given | {"amount": False}
    if given["dose"] and split_header(named(table.headers, given["dose"], "dose")).name == "amt":
        given = given | {"amount": given["dose"], "dose": False}
    vocabulary = adam.COLUMNS if adam.is_adam(table) else CONCENTRATION_COLUMNS
    fitting = table.find(vocabulary, given)
    columns = table.columns
    if "dose" in columns and spelling(columns["dose"]) == "dosegroup" and not given["dose"]:
        del columns["dose"]  # its numbers may count the groups
    if "PCGRPID" in table.headers and "dose" not in columns:
        columns.setdefault("group", "PCGRPID")
    for role in ("day", *groups.FACTORS):
        header = columns.get(role)
        if header and not table.is_numeric(header) and not table.text(header).any():
            del columns[role]
    logged = [x for x in table.headers if LOGGED.fullmatch(split_header(x).name)]
    if logged and "concentration" not in columns:
        raise DataError(f"column {logged[0]!r} looks logged: give the concentrations themselves")
    table.require("concentration")
    return fitting.get("time", [])
