"""What the other domains of a SEND or SDTM folder say about each sample's subject and dose."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells, Floats, Mask, combine, count_within, each
from ..tables.clock import date_to_hours, day_comes_first, split_moment, to_hours
from ..tables.headers import spelling
from ..tables.table import Table
from .events import within
from .routes import route_kind
from .selection import holds

_DOSING = ("EXDOSE", "EXDOSU", "EXROUTE", "EXDUR", "EXDOSFRM", "EXTRT")
_DEMOGRAPHY = ("SEX", "AGE", "RACE", "ETHNIC", "SPECIES", "STRAIN")
_YEARS = {"hours": 1 / 8766, "days": 1 / 365.25, "weeks": 7 / 365.25, "months": 1 / 12, "years": 1}
_PARTIAL = re.compile(r"\d{4}(-\d\d)?")
_SLACK = 2.0  # hours by which a dose may start after the time that a sample implies

type Columns = dict[str, Cells]


def text(table: Table, header: str) -> Cells:
    """A variable's text, which is empty if the domain leaves it out."""
    return table.text(header) if header in table.headers else np.full(len(table), "", dtype=object)


def owners(table: Table) -> Cells:
    """A record belongs to a subject or else to a pool."""
    return np.where(text(table, "USUBJID") == "", text(table, "POOLID"), text(table, "USUBJID"))


def moments(table: Table, header: str) -> tuple[Floats, Floats]:
    """The hours to each date, and on its clock. A partial or an ambiguous date is NaN."""
    cells = text(table, header)
    dates = each(cells, lambda x: split_moment(x).date)
    dayfirst = day_comes_first(set(dates) | {"1/2/00", "2/1/00"})  # one date alone settles nothing

    def hours(date: str) -> float:
        readings = {
            date_to_hours(date, x) for x in ((True, False) if dayfirst is None else (dayfirst,))
        }
        return readings.pop() if len(readings) == 1 and not _PARTIAL.fullmatch(date) else np.nan

    return each(dates, hours, float), each(cells, lambda x: split_moment(x).hours, float)


def _number(table: Table, *headers: str) -> Floats:
    """The first of these variables that each record has."""
    values = np.full(len(table), np.nan)
    for header in (x for x in headers if x in table.headers):
        values = np.where(np.isnan(values), table.numbers(header), values)
    return values


def _records(pc: Table, other: Table, pools: pd.DataFrame, name: str) -> pd.DataFrame:
    """Pairs of a `subject` of PC and a `row` of the other domain. A pool has its members' rows."""
    if not {"USUBJID", "POOLID"} & set(other.headers):
        raise DataError(f"{name} has no USUBJID column")
    subjects = pd.unique(owners(pc))
    links = np.r_[np.c_[subjects, subjects], pools.to_numpy(), pools.to_numpy()[:, ::-1]]
    links = pd.DataFrame(links, columns=["subject", "owner"], dtype=object).drop_duplicates()
    rows = pd.DataFrame({"owner": pd.Series(owners(other), dtype=object), "row": range(len(other))})
    return links[links["subject"].isin(subjects)].merge(rows[other.kept]).sort_values("row")


def _require(pc: Table, records: pd.DataFrame, name: str) -> None:
    absent = ~pd.Index(owners(pc)).isin(records["subject"])
    pooled = text(pc, "POOLID") == owners(pc)
    pc.refuse_later(absent & ~pooled, "USUBJID", f"not in {name}")
    pc.refuse_later(absent, "USUBJID", f"a pool that is in neither {name} nor pooldef beside it")


def _shared(pc: Table, records: pd.DataFrame, values: Cells) -> Cells:
    """For each sample, the value on which its subject's records agree, or else nothing."""
    own = values[records["row"]]
    agreed = count_within(own, records["subject"].to_numpy()) == 1
    found = pd.Series(own[agreed], records["subject"][agreed], dtype=object)
    return found[~found.index.duplicated()].reindex(owners(pc)).to_numpy()


def demography(pc: Table, dm: Table, pools: pd.DataFrame, name: str, arms: bool) -> Columns:
    """`arms` also takes the arm, which then stands for the dose."""
    records = _records(pc, dm, pools, name)
    _require(pc, records, name)
    wanted = [*_DEMOGRAPHY, *[x for x in ("ARM", "ARMCD") if arms and text(dm, x).any()][:1]]
    columns = {x: dm.text(x) for x in wanted if text(dm, x).any()}
    units = each(text(dm, "AGEU"), str.lower)
    if "AGE" in columns and len(set(units) - {""}) > 1:
        columns["AGE"] = dm.numbers("AGE") * each(units, lambda x: _YEARS.get(x, np.nan), float)
        pc.notes.append(f"The ages in {name} have several units, and were put in years.")
    return {header: _shared(pc, records, values) for header, values in columns.items()}


def weights(pc: Table, other: Table, pools: pd.DataFrame, name: str) -> Columns:
    """From BW or VS: the flagged baseline, else the last up to day 1, else the first."""
    domain = "BW" if "BWSTRESN" in other.headers else "VS"
    test = each(text(other, f"{domain}TESTCD"), str.upper)
    other.kept = other.kept & np.isin(test, ("BW", "") if domain == "BW" else ("WEIGHT",))
    weight = _number(other, f"{domain}STRESN")
    other.kept &= ~np.isnan(weight) & (text(other, f"{domain}EXCLFL") != "Y")
    records = _records(pc, other, pools, name)
    if records.empty:
        return {}
    day = _number(other, f"{domain}DY", f"{domain}NOMDY", "VISITDY")
    flagged = (text(other, f"{domain}BLFL") == "Y") | (text(other, f"{domain}LOBXFL") == "Y")
    keys = (moments(other, f"{domain}DTC")[0], np.abs(day - 1), ~(day <= 1), ~flagged)
    records = records.iloc[np.lexsort([x[records["row"]] for x in keys])]
    records = records.drop_duplicates(["subject", "owner"])
    means = pd.Series(weight[records["row"]]).groupby(records["subject"].to_numpy()).mean()
    return {"BW" if domain == "BW" else "WEIGHT": means.reindex(owners(pc)).to_numpy()}


def dosing(
    pc: Table, ex: Table, pools: pd.DataFrame, name: str, where: Mapping[str, Any]
) -> Columns:
    """The EX record that was in force at each sample's dose."""
    records = _records(pc, ex, pools, name)
    _require(pc, records, name)
    if records.empty:
        return {}
    taken = [x for x in _DOSING if x in ex.headers and x not in pc.headers]
    regimen = combine(np.zeros(len(ex)), *(ex.text(x) for x in taken))
    start, end, dosed, timed = _clocks(pc, ex)
    rows = records["row"].to_numpy()
    records = records.assign(start=start[rows], regimen=regimen[rows])
    records = records[_preferred(ex, records, where)]
    subject = records["subject"].to_numpy()
    records["varies"] = count_within(records["regimen"].to_numpy(), subject) > 1
    for column, moment in ("at_once", records["start"]), ("that_day", records["start"] // 24):
        records[column] = count_within(records["regimen"].to_numpy(), subject, moment.to_numpy())
    firsts = records.drop_duplicates("subject").set_index("subject").reindex(owners(pc))
    found = _in_force(records, owners(pc), dosed)
    row = found["row"].fillna(firsts["row"].reset_index(drop=True)).fillna(0).to_numpy(dtype=int)
    varies = firsts["varies"].eq(True).to_numpy()
    placed = np.where(timed, found["at_once"], found["that_day"]) == 1
    placed &= ~((text(pc, "PCRFTDTC") != "") & (dosed > end[row]))
    note = f"The dosing of ROWS varies in {name}: used the record in force at each sample's dose."
    pc.note(varies & placed, note)
    problem = (
        f"has differing records in {name}, and no ISO date or study day places its dose in one"
    )
    if len(drugs := sorted(set(text(ex, "EXTRT")))) > 1:
        problem += f". If drugs were given together, choose as with where={{'EXTRT': {drugs[0]!r}}}"
    pc.refuse_later(varies & ~placed, "USUBJID", problem)
    columns = {x: ex.cells[x].to_numpy()[row] for x in (*taken, "EXDOSFRQ") if x in ex.headers}
    if (lengths := _infusion_lengths(ex)).any() and "EXDUR" not in pc.headers:
        columns["EXDUR"] = np.where(text(ex, "EXDUR") == "", lengths, text(ex, "EXDUR"))[row]
    return columns


def _preferred(ex: Table, records: pd.DataFrame, where: Mapping[str, Any]) -> Mask:
    """Of records that start together, those of the treatment asked for, and not a placebo's."""
    asked = [x for name, x in where.items() if spelling(name) == "extrt" and "EXTRT" in ex.headers]
    rank = (text(ex, "EXDOSE") != "0") + 2 * (holds(ex, "EXTRT", asked[0]) if asked else 0)
    rank = rank[records["row"]]
    together = combine(*(records[x].to_numpy() for x in ("subject", "owner", "start")))
    return rank == within(together, rank, "max")


def _clocks(pc: Table, ex: Table) -> tuple[Floats, Floats, Floats, Mask]:
    """In hours: each record's start and end, and each sample's dose; and if that has a clock."""
    elapsed = each(text(pc, "PCELTM"), to_hours, float)
    elapsed = np.where(np.isnan(elapsed), each(text(pc, "PCTPT"), to_hours, float), elapsed)
    whole_days = 24 * ((np.nan_to_num(elapsed).clip(min=0) + _SLACK) // 24)
    start, start_clock = moments(ex, "EXSTDTC")
    end = moments(ex, "EXENDTC")[0]
    date, clock = moments(pc, "PCRFTDTC")
    stated = ~np.isnan(date)
    taken, taken_clock = moments(pc, "PCDTC")
    implied = np.where(np.isnan(taken_clock + elapsed), 24 - whole_days, taken_clock - elapsed)
    dosed = np.where(stated, date + np.nan_to_num(clock, nan=24), taken + implied)
    timed = ~np.isnan(np.where(stated, clock, taken_clock + elapsed))
    if np.isnan(dosed).all() or np.isnan(start).all():
        start = 24 * _number(ex, "EXSTDY")
        dosed = 24 * _number(pc, "PCDY", "PCNOMDY", "VISITDY") - whole_days
        return start, np.full(len(ex), np.nan), np.maximum(dosed, 24), np.zeros(len(pc), bool)
    end = np.where(np.isnan(end) & ("EXENDTC" not in ex.headers), start, end) + 24 + _SLACK
    dosed = dosed + np.where(timed, _SLACK, -1e-3)  # a date alone reaches to its midnight
    return start + np.nan_to_num(start_clock), end, dosed, timed


def _in_force(records: pd.DataFrame, subject: Cells, dosed: Floats) -> pd.DataFrame:
    """For each sample, the last record of its subject that had started by then."""
    codes = combine(np.r_[subject, records["subject"].to_numpy()])
    samples = pd.DataFrame({"code": codes[: len(subject)], "start": dosed}).dropna()
    samples = samples.sort_values("start")
    dated = records.assign(code=codes[len(subject) :]).dropna(subset="start").sort_values("start")
    found = pd.merge_asof(samples, dated, on="start", by="code")
    return found.set_axis(samples.index).reindex(range(len(subject)))


def _infusion_lengths(ex: Table) -> Cells:
    """From start to end, for an intravenous record that is one administration."""
    hours = np.add(*moments(ex, "EXENDTC")) - np.add(*moments(ex, "EXSTDTC"))
    frequency = each(text(ex, "EXDOSFRQ"), str.upper)
    once = np.isin(frequency, ("ONCE", "CONTINUOUS"))
    once |= np.isin(frequency, ("", "QD")) & (hours < 20)
    infused = np.isin(each(text(ex, "EXROUTE"), route_kind), ("infusion", "intravenous"))
    return each(np.where(once & infused, hours, 0), lambda x: f"{x:.8f} h" if x > 0 else "")
