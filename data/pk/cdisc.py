"""CDISC SEND and SDTM: the PC domain, with each subject's dose from EX and sex from DM."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells, each
from ..tables.clock import split_moment
from ..tables.table import Table

_DOSING = ("EXDOSE", "EXDOSU", "EXROUTE", "EXDUR", "EXDOSFRM")


def domain_file(folder: Path, domain: str) -> Path | None:
    files = {path.name.lower(): path for path in folder.iterdir()}
    names = (f"{domain}.{suffix}" for suffix in ("xpt", "sas7bdat", "csv", "xlsx"))
    return next((files[name] for name in names if name in files), None)


def is_pc(table: Table) -> bool:
    return {"USUBJID", "PCTESTCD"} <= {x.upper() for x in table.headers}


def join_domains(pc: Table, folder: Path | None, read: Callable[[Path], Table]) -> Table:
    """The PC table, with one result column and whatever its folder says about the subjects."""
    pc = _capitalised(pc)
    cells = pc.cells.copy()
    subject = pc.text("USUBJID")
    if "POOLID" in cells:
        subject = np.where(subject == "", pc.text("POOLID"), subject)
        cells["USUBJID"] = subject
    if "PCSTRESN" in cells:  # text such as BLQ is only in the character results
        results = pc.numbers("PCSTRESN").astype(object)
        if "PCSTRESC" in cells:
            results = np.where(pd.isna(results), pc.text("PCSTRESC"), results)
        if "PCORRES" in cells:
            words = each(pc.text("PCORRES"), lambda x: "" if any(map(str.isdigit, x)) else x)
            results = np.where(pd.isna(results) | (results == ""), words, results)
        cells["PCSTRESN"] = pd.Series(results, cells.index, dtype=object)
    for domain, wanted in ("dm", ("SEX",)), ("ex", _DOSING):
        if folder and (path := domain_file(folder, domain)):
            other = _capitalised(read(path))
            if "USUBJID" not in other.headers:
                raise DataError(f"{path.name} has no USUBJID column")
            taken = [x for x in wanted if x in other.headers and x not in cells]
            rows = _matching_rows(pc, subject, other, taken, path.name)
            for header in taken:
                cells[header] = other.cells[header].to_numpy()[rows]
            pc.notes.append(f"Took {', '.join(taken) or 'nothing'} from {path.name}.")
    if "EXDOSE" not in cells:
        problem = "The doses are unknown without the EX domain, so dose levels may be pooled"
        pc.notes.append(f"{problem}: pass the study's folder, or add a dose column.")
    return pc.with_cells(cells)


def time_columns(table: Table) -> dict[str, str]:
    """The roles of the date-times, if every sample and its reference dose have a clock time."""
    for header in "PCDTC", "PCRFTDTC":
        if header not in table.headers:
            return {}
        measured = table.text("PCSTRESN") != "" if "PCSTRESN" in table.headers else table.kept
        if any(np.isnan(split_moment(x).hours) for x in set(table.text(header)[measured])):
            return {}
    planned = [x for x in ("PCELTM", "PCTPT") if x in table.headers and table.text(x).any()]
    roles = {"time": "PCDTC", "dose_time": "PCRFTDTC"}
    return roles | ({"nominal_time": planned[0]} if planned else {})


def _capitalised(table: Table) -> Table:
    return table.with_cells(table.cells.rename(columns=str.upper))


def _matching_rows(pc: Table, subject: Cells, other: Table, headers: list[str], name: str) -> Cells:
    """For each sample, the row of the other domain that describes it."""
    records = pd.DataFrame({x: other.text(x) for x in ("USUBJID", *headers)})
    pc.refuse(~pd.Index(subject).isin(records["USUBJID"]), "USUBJID", f"not in {name}")
    distinct = records[records["USUBJID"].isin(subject)].drop_duplicates()
    firsts = distinct.drop_duplicates("USUBJID")
    rows = firsts.index.to_numpy()[pd.Index(firsts["USUBJID"]).get_indexer(pd.Index(subject))]
    changing = pd.Index(subject).isin(distinct["USUBJID"][distinct["USUBJID"].duplicated()])
    if changing.any() and "PCRFTDTC" in pc.headers and "EXSTDTC" in other.headers:
        records["date"] = [x[:10] for x in other.text("EXSTDTC")]
        dated = records.drop_duplicates().drop_duplicates(["USUBJID", "date"], keep=False)
        wanted = pd.MultiIndex.from_arrays([subject, [x[:10] for x in pc.text("PCRFTDTC")]])
        found = pd.MultiIndex.from_frame(dated[["USUBJID", "date"]]).get_indexer(wanted)
        rows[found >= 0] = dated.index.to_numpy()[found[found >= 0]]
        pc.note(changing, f"The dosing of ROWS varies in {name}: used that of the PCRFTDTC date.")
        changing &= found < 0
    problem = f"has differing records in {name}, and PCRFTDTC gives the start date of none alone"
    pc.refuse(changing, "USUBJID", problem)
    return rows
