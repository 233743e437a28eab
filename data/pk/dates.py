"""A date column beside the time, as people and NONMEM write it."""

import re

import numpy as np

from ..tables.cells import Cells, Floats, Mask, each
from ..tables.clock import moments
from ..tables.headers import spelling
from ..tables.table import Table
from .events import within

_ORDERS = {"dat1": "dmy", "dat2": "ymd", "dat3": "ydm"}
_LATEST_DOSE = 21  # the latest hour of the day at which a dose is thought likely


def read_dates(table: Table, dayfirst: bool | None) -> Floats:
    """Hours to each date. NONMEM's DAT1 to DAT3 fix its order, and a lone number is a day."""
    header = table.columns["date"]
    text = table.text(header)
    if all(re.fullmatch(r"-?\d{0,4}", x) for x in set(text[table.kept])):
        return 24 * table.numbers(header)
    order = _ORDERS.get(spelling(header), "")
    return moments(table, header, dayfirst, each(text, lambda x: _in_iso_order(x, order)))[0]


def _in_iso_order(text: str, order: str) -> str:
    if re.fullmatch(r"\d\d?[/-]\d\d?", text):
        order = (order or "mdy").replace("y", "")
    elif not order or not re.fullmatch(r"\d+\W\d+\W\d+", text):
        return text
    parts = dict(zip(order, re.findall(r"\d+", text), strict=True))
    if len(parts["d"]) > 2:
        return text
    year = int(parts.get("y", 1))
    year += 0 if year > 99 else 1900 if year > 50 else 2000
    return f"{year}-{parts['m']:0>2}-{parts['d']:0>2}"


def are_elapsed(table: Table, time: Floats, date: Floats, course: Cells, is_dose: Mask) -> bool:
    """Whether the hours beside these dates already count the days, and so are no times of day."""
    if spelling(table.columns["date"]) in _ORDERS:
        return False
    kept = table.kept
    dose_time, dose_date = (
        within(course, np.where(is_dose, x, np.nan), "ffill") for x in (time, date)
    )
    later = kept & (date > dose_date)
    agree = (dose_time == 0) & (date - dose_date - time <= _LATEST_DOSE)
    return bool(later.any() and agree[later].all())
