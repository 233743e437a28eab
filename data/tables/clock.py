"""Read durations, clock times and dates, as hours."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from .cells import Cells, Floats, each, split_quantity
from .headers import HOURS, spelling
from .table import Table

_NUMBER = r"(?:\d+(?:[.,]\d+)?|\.\d+)"
_ISO = re.compile(
    rf"(-?)p(?:({_NUMBER})w)?(?:({_NUMBER})d)?(?:t(?:({_NUMBER})h)?(?:({_NUMBER})m)?(?:({_NUMBER})s)?)?"
)
_PART = re.compile(rf"({_NUMBER}) ?({'|'.join(sorted(HOURS, key=len, reverse=True))})(?![a-z])")
_BEFORE = re.compile(r"(pre|before|prior to)([- ]?dos(e|ing))?")
_FILLER = re.compile(r"^day ?\d+[ ,:]+|(post|after)([- ]?dos(e|ing))?|\+")
_MOMENT = re.compile(
    r"(?:(.*?)[ T:]+)??(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?"
    r" ?(?:Z|UTC|([-+])(\d\d):?(\d\d))?",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_PLAIN_DATE = re.compile(r"\d{4}([-/.]?)\d\d?\1\d\d?|(?=.*\d\D+\d).*[A-Za-z]{3}.*")


def to_hours(text: str) -> float:
    """Hours in "PT1H30M", "Day 1 .25h 0m", "30 min post-dose" or "predose"; else NaN."""
    text = text[:100].lower()
    if (iso := _ISO.fullmatch(text)) and any(parts := iso.groups()[1:]):
        sign = iso[1]
        pairs = zip(parts, ("wk", "d", "h", "m", "s"), strict=True)
    else:
        text, before = _BEFORE.subn("", _FILLER.sub("", text))
        pairs = _PART.findall(text)
        rest = _PART.sub("", text).strip(" ()")
        sign = before or text.startswith("-")
        if rest != ("-" if text.startswith("-") else "") or not (pairs or before):
            return np.nan
    hours = sum(float(x.replace(",", ".")) * HOURS[unit] for x, unit in pairs if x)
    return 0.0 - hours if sign else hours


def hours_in(unit: str) -> float | None:
    return HOURS.get(unit.lower())


def durations(table: Table, header: str) -> Floats:
    """Elapsed times in the column's unit, which is hours if only its cells name units."""
    if len(name := spelling(header)) > 1 and name in HOURS:
        table.units.setdefault(header, "h" if HOURS[name] == 1 else name)
    if table.is_plain(header):
        return table.numbers(header)
    text = table.text(header)
    hours = each(text, lambda x: np.nan if x[-1:].isdigit() else to_hours(x), float)
    worded = ~np.isnan(hours)
    numbers = table.numbers(header, np.where(worded, "", text))
    if (table.kept & worded & (hours != 0)).any() and not hours_in(table.units.get(header, "")):
        bare = ~np.isnan(numbers) & (numbers != 0)
        table.refuse(bare, header, "has no unit where other rows have one: add it")
        units = {split_quantity(x)[1] for x in set(text[worded & (hours != 0)])}
        unit = units.pop() if len(units) == 1 else "h"
        table.units[header] = unit if hours_in(unit) not in (None, 1) else "h"
    size = hours_in(table.units.get(header, "")) or 1
    return np.where(worded, (hours / size).round(10), numbers)


def is_clock(table: Table, header: str) -> bool:
    """Whether the column holds clock times or dates rather than elapsed times."""
    if table.is_plain(header):
        return False
    first = next((x for x in table.text(header)[table.kept] if x[:1].isdigit() or ":" in x), "")
    return bool(_MOMENT.fullmatch(first[:60]) or re.match(r"\d+([-/.])\w+\1\d", first))


class Moment(NamedTuple):
    date: str
    hours: float  # on the clock, or NaN if there is no clock time


def split_moment(text: str) -> Moment:
    if not (found := _MOMENT.fullmatch(text[:60])):
        return Moment(text, np.nan)
    date, hour, minute, second, half, sign, zone_hour, zone_minute = found.groups()
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    zone = int(sign + "1") * (int(zone_hour) + int(zone_minute) / 60) if sign else 0
    minutes = int(minute) + float(second or 0) / 60
    return Moment((date or "").rstrip(","), hours + minutes / 60 - zone)


def day_comes_first(cells: Iterable[str]) -> bool | None:
    """The order of dates such as 01/02/2024, if any of them settles it."""
    dates = {found.groups() for x in cells if (found := _YEAR_LAST.match(x))}
    if any(int(first) > 12 or mark == "." for first, mark, _, _ in dates):
        return True
    return False if len(dates) < 2 or any(int(date[2]) > 12 for date in dates) else None


def date_to_hours(text: str, dayfirst: bool | None) -> float:
    """Hours from 1970 to the date's midnight, or NaN."""
    if found := _YEAR_LAST.fullmatch(text):
        first, _, second, year = found.groups()
        day, month = (first, second) if dayfirst else (second, first)
        century = "" if len(year) == 4 else "19" if int(year) > 50 else "20"
        text = f"{century}{year}-{month:0>2}-{day:0>2}"
        date = pd.to_datetime(text, format="%Y-%m-%d", errors="coerce")
    elif re.fullmatch(r"\d{5}", text):  # a spreadsheet's serial number
        return 24.0 * (int(text) - 25569)
    elif _PLAIN_DATE.fullmatch(text):
        date = pd.to_datetime(text, errors="coerce")
    else:
        return np.nan
    return np.nan if pd.isna(date) else date.timestamp() / 3600


def moments(
    table: Table, header: str, dayfirst: bool | None, text: Cells | None = None
) -> tuple[Floats, Floats]:
    """The hours to each row's date, and on its clock. Either is NaN where it is not given."""
    codes, distinct = pd.factorize(table.text(header) if text is None else text)
    dates, clock = np.array([split_moment(x) for x in distinct], dtype=object)[codes].T
    if dayfirst is None:
        unsure = each(dates, lambda x: bool(_YEAR_LAST.fullmatch(x)), bool)
        problem = "the day or the month may be first: pass dayfirst=True or False"
        table.refuse(unsure, header, problem)
    days = each(dates, lambda x: date_to_hours(x, dayfirst), float)
    table.refuse(np.isnan(days) & (dates != ""), header, "not a date or a clock time")
    return days, clock.astype(float)
