"""CDISC SEND and SDTM: the PC domain, joined to what its folder says about the subjects."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells, Mask, combine, count_within, each
from ..tables.clock import split_moment, to_hours
from ..tables.table import Table
from . import domains
from .domains import Columns, moments, owners, text
from .events import within

_END = re.compile(r"\beoi\b|\b(end|stop)\b.*\binfusion|\binfusion (end|stop)\b", re.IGNORECASE)
_EDGE = re.compile(r"\b(start|beginning|end|stop|soi|eoi)\b( of)?|\b(the|infusion|dose)\b", re.I)
_DAYS = ("PCNOMDY", "VISITDY", "PCDY")


def domain_file(folder: Path, domain: str) -> Path | None:
    files = {path.name.lower(): path for path in folder.iterdir()}
    names = (f"{domain}.{suffix}" for suffix in ("xpt", "sas7bdat", "csv", "xlsx"))
    return next((files[name] for name in names if name in files), None)


def is_pc(table: Table) -> bool:
    names = {x.upper() for x in table.headers}
    return "PCTESTCD" in names and bool(names & {"USUBJID", "POOLID"})


def join_domains(
    pc: Table,
    folder: Path | None,
    read: Callable[[Path], Table],
    where: Mapping[str, Any],
    infusion_time: float | None,
) -> Table:
    """The PC table, with one result column, and times that count from the start of a dose."""
    pc = _capitalised(pc)
    pc.used.add("POOLID")
    pc = _with(pc, _results(pc) | ({"USUBJID": owners(pc)} if "POOLID" in pc.headers else {}))
    pools = pd.DataFrame(columns=["POOLID", "USUBJID"], dtype=object)
    for domain in "pooldef", "ex", "dm", "bw", "vs":
        if not folder or not (path := domain_file(folder, domain)):
            continue
        other = _capitalised(read(path))
        if domain == "pooldef":
            pools = pd.DataFrame({x: text(other, x) for x in pools.columns}, dtype=object)
            continue
        if domain == "ex":
            columns = domains.dosing(pc, other, pools, path.name, where)
        elif domain == "dm":
            columns = domains.demography(pc, other, pools, path.name, "EXDOSE" not in pc.headers)
        elif "BW" in pc.headers or not (columns := domains.weights(pc, other, pools, path.name)):
            continue
        columns = {x: values for x, values in columns.items() if x not in pc.headers}
        pc.notes.append(f"Took {', '.join(columns) or 'nothing'} from {path.name}.")
        pc = _with(pc, columns)
    if "EXDOSE" not in pc.headers:
        pc.notes.append("The doses are unknown without the EX domain, unless a column gives them.")
    pc = _with(pc, _from_infusion_start(pc, infusion_time))
    return _with(pc, _dose_days(pc))


def _capitalised(table: Table) -> Table:
    return table.with_cells(table.cells.rename(columns=str.upper))


def _with(table: Table, columns: Columns) -> Table:
    index = table.cells.index
    added = {header: pd.Series(x, index, dtype=x.dtype) for header, x in columns.items()}
    return table.with_cells(table.cells.assign(**added)) if added else table


def _results(pc: Table) -> Columns:
    """Text such as BLQ is only in the character results."""
    if "PCSTRESN" not in pc.headers:
        return {}
    words = each(text(pc, "PCORRES"), lambda x: "" if any(map(str.isdigit, x)) else x)
    results = np.where(text(pc, "PCSTRESC") == "", words, text(pc, "PCSTRESC"))
    numbers = pc.cells["PCSTRESN"].to_numpy(dtype=object)
    pc.used.add("PCSTRESC")
    return {"PCSTRESN": np.where(pc.text("PCSTRESN") == "", results, numbers)}


def _from_infusion_start(pc: Table, infusion_time: float | None) -> Columns:
    """The timing variables, where PCTPTREF makes them count from the end of an infusion."""
    late = each(text(pc, "PCTPTREF"), _END.search).astype(bool)
    if not late.any():
        return {}
    length = each(text(pc, "EXDUR"), to_hours, float)
    length = length if infusion_time is None else np.full(len(pc), infusion_time)
    problem = "counts from the end of an infusion of unknown length: pass infusion_time="
    pc.refuse_later(late & np.isnan(length), "PCTPTREF", problem)
    pc.note(late, "Added the infusion's length to the times of ROWS, which count from its end.")
    point = each(pc.text("PCTPTREF"), lambda x: " ".join(_EDGE.sub("", x).split()) or "Dose")
    columns = {"PCTPTREF": point}
    elapsed = each(text(pc, "PCELTM"), to_hours, float)
    for header in {"PCELTM", "PCTPT"} & set(pc.headers):
        hours = each(pc.text(header), to_hours, float)
        moved = late & ~np.isnan(hours + length) & ~(np.abs(hours - elapsed) > 0.01)
        columns[header] = np.where(moved, each(hours + length, "{:.10f} h".format), pc.text(header))
    start = np.add(*moments(pc, "PCRFTDTC")) - length
    if (moved := late & ~np.isnan(start)).any():
        stamps = pd.to_datetime((np.nan_to_num(start) * 3600).round(), unit="s")
        columns["PCRFTDTC"] = np.where(moved, stamps.strftime("%Y-%m-%dT%X"), pc.text("PCRFTDTC"))
    return columns


def _dose_days(pc: Table) -> Columns:
    """A day for each sample, if only PCRFTDTC tells a subject's profiles apart."""
    date = moments(pc, "PCRFTDTC")[0]
    subject = combine(pc.text("USUBJID"))
    labelled = combine(subject, text(pc, "PCTPTREF"), text(pc, "VISIT"))
    merged = within(labelled, date, "max") > within(labelled, date, "min")
    if not merged.any() or any(text(pc, x).any() for x in _DAYS) or _has_clock_times(pc):
        return {}
    pc.used.add("PCRFTDTC")
    return {"Dosing day": (date - within(subject, date, "min")) / 24 + 1}


def _has_clock_times(table: Table) -> bool:
    measured = table.kept & (text(table, "PCSTRESN") != "" if "PCSTRESN" in table.headers else True)
    cells = (x for header in ("PCDTC", "PCRFTDTC") for x in set(text(table, header)[measured]))
    return not any(np.isnan(split_moment(x).hours) for x in cells)


def time_columns(table: Table) -> dict[str, str]:
    """The roles of the date-times, if every sample and its reference dose have a clock time."""
    if not {"PCDTC", "PCRFTDTC"} <= set(table.headers) or not _has_clock_times(table):
        return {}
    planned = [x for x in ("PCELTM", "PCTPT") if text(table, x).any()]
    roles = {"time": "PCDTC", "dose_time": "PCRFTDTC"}
    return roles | ({"nominal_time": planned[0]} if planned else {})


def check_dose_levels(table: Table, subject: Cells, measurable: Mask) -> None:
    """With no doses, several subjects need a group or an arm to tell their dose levels apart."""
    measurable = measurable & table.kept
    header = table.columns.get("group")
    if header and (table.text(header)[measurable] != "").all():
        return
    if (count_within(subject, measurable)[measurable] > 1).any():
        raise DataError(
            "the doses are unknown without the EX domain, and dose levels are never pooled: pass "
            "the study's folder, add a dose column, or pass dose=False if all had one dose"
        )
