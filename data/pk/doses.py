"""Every dose of an event table, and the last one before each sample."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells, Floats, Mask
from ..tables.clock import is_clock
from ..tables.files import MOST_ROWS
from ..tables.headers import split_header
from ..tables.table import Table
from .events import NO_DOSE, steady_infusions, within
from .profiles import label_doses
from .routes import Routes
from .tidy import INSTANT
from .times import check_days

_TROUGH = 0.1  # the share of an interval by which a trough may precede a later steady-state dose


class Dosing(NamedTuple):
    """For each row: the time since its last dose, that dose's level, and the labels for groups."""

    time: Floats
    study_time: Floats
    dose: Floats | None
    factors: dict[str, Cells]
    repeated: Mask  # whether an earlier dose came before that one
    occasion: Cells | None = None  # a code for each occasion of each subject
    doses: pd.DataFrame | None = None
    unplanned: tuple[str, ...] = ()  # the factors that drift with the dosing, and are no groups
    dose_row: Cells | None = None  # the row that records that dose, or -1


def read_amounts(table: Table, is_dose: Mask) -> tuple[Floats, Floats]:
    """Each row's amount, and its dose, which a column of dose levels may give."""
    header = table.columns.get("amount") or table.columns["dose"]
    amount = table.numbers(header, words=NO_DOSE)
    if (steady := steady_infusions(table)).any():
        amount = np.where(steady, table.optional("rate"), amount)
    table.refuse(is_dose & ~(amount >= 0), header, "a dose row needs an amount")
    if "amount" not in table.columns or "dose" not in table.columns:
        return amount, amount
    stated = table.optional("dose", NO_DOSE)
    if np.isnan(stated[is_dose]).any():
        del table.columns["dose"]
        return amount, amount
    return amount, stated


def list_doses(
    table: Table, occasion: Cells, time: Floats, is_dose: Mask, amount: Floats, routes: Routes
) -> pd.DataFrame:
    """One row for each dose, with those that ADDL implies, in order within each occasion.

    `given` is the time from which a dose's samples count: its start, or a steady infusion's end.
    """
    table.refuse(is_dose & np.isnan(time), table.columns["time"], "a dose needs a time")
    extra, gap, steady = _regimens(table, is_dose)
    row = np.repeat(np.flatnonzero(is_dose), extra[is_dose].astype(int) + 1)
    repeat = np.arange(len(row)) - np.searchsorted(row, row)
    written = repeat == 0
    columns = {
        "occasion": occasion[row],
        "given": (time[row] + repeat * gap[row]).round(8),
        "place": np.where(written, row, len(table)),  # an implied dose follows its time's samples
        "row": row,
        "amount": amount[row],
        "duration": routes.duration[row],
        "interval": gap[row] * (steady[row] > 0) * written,
        "reset": (steady[row] > 0) & (steady[row] != 2) & written,
        "steady": steady[row] > 0,
        "endless": steady_infusions(table)[row],
    }
    order = np.lexsort((columns["place"], columns["given"], columns["occasion"]))
    doses = pd.DataFrame({name: x[order] for name, x in columns.items()})
    doses["gap"] = doses.groupby("occasion")["given"].diff()
    doses["time"] = doses["given"]
    if (endless := doses["endless"]).any():
        gaps = doses["gap"][endless]
        length = (gaps / 2).where(gaps.between(0, 2, inclusive="right"), 1.0)
        doses.loc[endless, ["duration", "interval"]] = np.c_[length, length]
        doses.loc[endless, "amount"] *= length
        doses.loc[endless, "time"] -= length
    twice = (doses["gap"] == 0) & (routes.kind[doses["row"]] == routes.kind[np.roll(row[order], 1)])
    note = "Check ROWS: a second dose at one time was added to the first."
    table.note(_on_rows(table, doses["row"][twice].to_numpy()), note)
    return doses


def _on_rows(table: Table, rows: Cells) -> Mask:
    return np.bincount(rows, minlength=len(table)) > 0


def _regimens(table: Table, is_dose: Mask) -> tuple[Floats, Floats, Floats]:
    """ADDL, II and SS, which are 0 off the dose rows."""
    extra, steady = (np.nan_to_num(table.optional(x)) * is_dose for x in ("addl", "steady_state"))
    gap = np.zeros(len(table))
    if header := table.columns.get("interval"):
        text = None if table.is_plain(header) else np.where(is_dose, table.text(header), "")
        gap = np.nan_to_num(table.numbers(header, text)) * is_dose
        if "steady_state" not in table.columns and split_header(header).name == "interval":
            steady = ((gap > 0) & (extra == 0)).astype(float)
            table.note(steady > 0, f"Took ROWS, with a value in {header!r}, as at steady state.")
    endless = steady_infusions(table) & is_dose
    table.note(endless, "Took ROWS as the end of an infusion that had reached steady state.")
    if "steady_state" in table.columns:
        problem = "a dose at steady state needs an interval in II"
        table.refuse((steady > 0) & (gap <= 0) & ~endless, table.columns["steady_state"], problem)
    if extra.any():
        bad = (extra < 0) | (extra % 1 != 0) | ((extra > 0) & (gap <= 0))
        table.refuse(bad, table.columns["addl"], "needs a whole number, and an interval in II")
        if extra.sum() > 10 * MOST_ROWS:
            raise DataError(f"ADDL implies more than the limit of {10 * MOST_ROWS:,} doses")
    return extra, gap, steady


def from_first_dose(table: Table, occasion: Cells, time: Floats, is_dose: Mask) -> Floats:
    """The study's clock: the times as written, or hours from the first dose if they are dates."""
    if is_clock(table, table.columns["time"]) or "date" in table.columns:
        time = time - np.nan_to_num(within(occasion, np.where(is_dose, time, np.nan), "min"))
    return time.round(8)


def after_dose(
    table: Table,
    doses: pd.DataFrame,
    occasion: Cells,
    course: Cells,
    time: Floats,
    is_sample: Mask,
    level: Floats,
    factors: Mapping[str, Cells],
) -> Dosing:
    """Tie each sample to the last dose before it. A sample with no dose is given a dose of 0."""
    places = np.flatnonzero(is_sample & np.isin(occasion, doses["occasion"]) & ~np.isnan(time))
    which, before, trough = _last_doses(doses, occasion[places], time[places], places)
    given, interval, row = (doses[x].to_numpy()[which] for x in ("given", "interval", "row"))
    endless = doses["endless"].to_numpy()[which]

    def spread(values: Cells, others: Cells) -> Cells:
        filled = others.astype(values.dtype)
        filled[places] = values
        return filled

    none = np.zeros(len(table))
    moment = np.where(trough & endless, given, time[places])
    elapsed = (moment - given + interval * (trough & ~endless)).round(8)
    moment = moment - INSTANT * (before & (elapsed == 0))
    table.note(spread(trough, none), "Took ROWS as the trough before a dose at steady state.")
    if "day" in table.columns:
        check_days(table, time, spread(row, none - 1))
    labels, unplanned = label_doses(table, doses, course, which, time[places], level, factors)
    labels = {name: spread(x, factors.get(name, none)) for name, x in labels.items()}
    return Dosing(
        time=spread(elapsed, time),
        study_time=spread(moment, time),
        dose=spread(level[row], none),
        factors={**factors, **labels},
        repeated=spread(doses["gap"].notna().to_numpy()[which] | trough, none),
        occasion=occasion,
        doses=_with_earlier(doses, np.unique(which[trough & ~endless])),
        unplanned=unplanned,
        dose_row=spread(row, none - 1),
    )


def _last_doses(
    doses: pd.DataFrame, occasion: Cells, time: Floats, places: Cells
) -> tuple[Cells, Mask, Mask]:
    """Each sample's dose; and whether it precedes that dose, undosed or as a steady trough."""
    owner, given, interval = (doses[x].to_numpy() for x in ("occasion", "given", "interval"))
    order = np.lexsort((np.r_[doses["place"], places], np.r_[given, time], np.r_[owner, occasion]))
    counted = np.empty(len(order), dtype=int)
    counted[order] = np.cumsum(order < len(doses))
    following = counted[len(doses) :]
    before = following == np.searchsorted(owner, occasion)
    coming = np.minimum(following, len(doses) - 1)
    # A steady state in mid-record has a trough only if the dose before it is not on record.
    unrecorded = (doses["reset"] & (doses["gap"] > doses["interval"])).to_numpy()[coming]
    reach = interval[coming] * np.where(before, 1, _TROUGH * unrecorded)
    trough = (reach > 0) & (given[coming] - time <= reach)
    trough &= (coming == following) & (owner[coming] == occasion)
    return following - 1 + (before | trough), before & ~trough, trough


def _with_earlier(doses: pd.DataFrame, steady: Cells) -> pd.DataFrame:
    """List the dose before each of these steady ones, so that its trough follows a listed dose."""
    if not len(steady):
        return doses
    earlier = doses.iloc[steady]
    earlier = earlier.assign(time=(earlier["time"] - earlier["interval"]).round(8))
    once = doses.index.isin(steady) & ~doses["reset"]  # else its past would count twice
    return pd.concat([earlier, doses.assign(interval=doses["interval"].mask(once, 0.0))])
