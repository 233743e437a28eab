"""Doses to ask about, which need not be any that were given."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .errors import DataError, name_rows
from .pk.routes import route_kind
from .tables.headers import candidates

MOST_DOSES = 1000
_COLUMNS = {
    "time": "time studytime",
    "amount": "amount amt | dose",
    "duration": "duration dur tinf infusiontime",
    "rate": "rate",
    "route": "route",
    "interval": "interval",
    "reset": "reset",
    "subject": "subject id",
    "occasion": "occasion",
}


@dataclass(frozen=True, eq=False)
class Regimen:
    """`doses` doses of `amount`, `every` so long apart, in the study's units. They start at time 0.

    `doses=math.inf`, the default with `every`, is a steady state, whose latest dose is at time 0.
    `duration` is an infusion's length. An `amount`, `duration` or `route` of None is each curve's
    own. In place of them all, give a table like `Study.doses`: time and amount, and perhaps
    duration or rate, route, reset, and the interval of a dose at steady state.
    """

    amount: float | pd.DataFrame | None = None
    every: float | None = None
    doses: float | None = None
    duration: float | None = None
    route: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.amount, pd.DataFrame):
            table = self._regular()
        elif (self.every, self.doses) != (None, None):
            raise DataError("a table of doses has its own times, so give no every= or doses=")
        else:
            table = _from_table(self.amount, self.duration, self.route)
        object.__setattr__(self, "_table", table)

    @classmethod
    def from_table(cls, table: Any) -> Regimen:
        return table if isinstance(table, Regimen) else cls(pd.DataFrame(table))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each dose, by time. NaN and "" stand for each curve's own."""
        return vars(self)["_table"].copy()

    @property
    def last_interval(self) -> tuple[float, float | None]:
        """When the last dose is given, and the interval that leads to it, if there is one."""
        table = self.table
        gaps = np.diff(np.unique(table["time"]))
        interval = table["interval"].iloc[-1] or (gaps[-1] if len(gaps) else self.every)
        return float(table["time"].iloc[-1]), interval

    def _regular(self) -> pd.DataFrame:
        for name in "amount", "every":
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise DataError(f"{name} must be a finite number above 0, not {value!r}")
        count = (math.inf if self.every else 1) if self.doses is None else self.doses
        steady = count == math.inf
        if not steady and count not in range(1, MOST_DOSES + 1):
            raise DataError(f"doses must be a whole number up to {MOST_DOSES:,}, or math.inf")
        if count > 1 and self.every is None:
            raise DataError("several doses need every=, the time between them")
        times = (self.every or 0.0) * np.arange(1 if steady else count)
        table = {"time": times, "amount": self.amount or np.nan}
        return _completed(
            pd.DataFrame(table | {"interval": self.every if steady else 0}),
            self.duration,
            self.route,
        )


def _from_table(given: pd.DataFrame, duration: float | None, route: str | None) -> pd.DataFrame:
    given = given.rename(columns=str)
    found = {role: headers[0] for role, headers in candidates(given.columns, _COLUMNS).items()}
    if unknown := [x for x in given if x not in found.values()]:
        raise DataError(f"a table of doses has {list(_COLUMNS)[:-2]} as its columns, not {unknown}")
    if not ({"time", "amount"} <= set(found) and 0 < len(given) <= MOST_DOSES):
        raise DataError(f"a table of doses needs a time and an amount, in 1 to {MOST_DOSES:,} rows")
    table = pd.DataFrame({role: given[header] for role, header in found.items()})
    if several := [x for x in ("subject", "occasion") if x in table and table[x].nunique() > 1]:
        raise DataError(f"a table of doses is of one {several[0]}, but this has several")
    for name in {"time", "amount", "duration", "rate", "interval"} & set(table):
        numbers: Any = pd.to_numeric(table[name], errors="coerce")
        valid = np.isfinite(numbers) & (numbers > 0 if name == "amount" else numbers >= 0)
        if (bad := ~valid & (table[name].notna() | (name in ("time", "amount")))).any():
            least = "above 0" if name == "amount" else "of at least 0"
            raise DataError(f"{name_rows(table.index[bad])}: the {name} is not a number {least}")
        table[name] = numbers
    if "rate" in table:
        lengths = (table["amount"] / table["rate"]).where(table["rate"] != 0, 0.0)
        table["duration"] = table.get("duration", lengths).fillna(lengths)
    return _completed(table, duration, route)


def _completed(table: pd.DataFrame, duration: float | None, route: str | None) -> pd.DataFrame:
    if duration is not None and not 0 <= duration < math.inf:
        raise DataError(f"duration must be a finite number of at least 0, not {duration!r}")
    usual: dict[str, Any] = {"duration": np.nan if duration is None else duration}
    usual |= {"route": route or "", "interval": 0.0, "reset": False}
    table = table.reindex(columns=["time", "amount", *usual]).astype(object)
    table = table.assign(**{x: table[x].mask(table[x].isna(), y) for x, y in usual.items()})
    table = table.astype(dict.fromkeys(table, float) | {"route": str, "reset": bool})
    kinds = table["route"].map(route_kind)
    if (unknown := (kinds == "") & (table["route"] != "")).any():
        raise DataError(f"no known route fits {table['route'][unknown].iloc[0]!r}")
    table["duration"] = table["duration"].mask(table["duration"].isna() & (kinds == "bolus"), 0.0)
    if (
        (kinds == "bolus") & (table["duration"] > 0)
        | (kinds == "infusion") & (table["duration"] == 0)
    ).any():
        raise DataError("an infusion needs a duration above 0, and a bolus has none")
    table["reset"] |= table["interval"] > 0
    return table.assign(route=kinds).sort_values("time", kind="stable", ignore_index=True)
