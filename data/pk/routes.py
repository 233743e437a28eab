"""How the dose was given."""

import re

import numpy as np

from ..errors import DataError
from ..tables.cells import Cells, Floats
from ..tables.headers import spelling
from ..tables.table import Table
from .times import in_time_unit

_ROUTES = {
    "infusion": r"(iv|intravenous)?(infusion|inf|drip)",
    "bolus": r"(iv|intravenous)?(bolus|push)",
    "intravenous": r"iv|intravenous|intravascular",
    "extravascular": r"extravascular|ev|po|peros|oral\w*|gavage|diet\w*|sc|sq|subcut\w*|im|"
    r"intramuscular|ip|intraperitoneal|\w*dermal|topical|\w*inhal\w*|\w*nasal|sublingual|"
    r"buccal|rectal|nasogastric|intragastric",
}


def _kind(text: str) -> str | None:
    return next((x for x, words in _ROUTES.items() if re.fullmatch(words, spelling(text))), None)


def read_route(
    table: Table, rows: Cells, amount: Floats, route: str | None, infusion_time: float | None
) -> tuple[str | None, float | None]:
    """The route and the infusion's length, from the options or else the dosing `rows`."""
    if infusion_time is not None and not 0 < infusion_time < np.inf:
        raise DataError(f"infusion_time must be a positive number, not {infusion_time!r}")
    kind = None if route is None else _kind(route)
    if route is not None and kind is None:
        raise DataError(f"route must be 'extravascular', 'bolus' or 'infusion', not {route!r}")
    if route is None and "route" in table.columns:
        words = sorted(set(table.text(table.columns["route"])[rows]) - {""})
        kinds = {_kind(word) for word in words}
        if len(kinds) > 1 or None in kinds:
            table.notes.append(f"No one known route fits {words}: pick by where=, or pass route=.")
        if len(kinds) > 1:
            return None, None
        kind = next(iter(kinds), None)
    if kind in ("extravascular", "bolus"):
        if infusion_time is not None:
            raise DataError(f"infusion_time was given, but the route is {kind}")
        return kind, None
    if infusion_time is not None:
        return "infusion", float(infusion_time)
    lengths = _lengths(table, amount)[rows]
    if (lengths > 0).any():
        if lengths.min() > 0.95 * lengths.max():
            return "infusion", float(np.median(lengths))
        advice = "pick one length by where=, or pass infusion_time="
        table.notes.append(f"Infusions last from {lengths.min():g} to {lengths.max():g}: {advice}.")
        return "infusion" if lengths.min() > 0 else None, None
    if kind == "intravenous":
        advice = "pass route='bolus', or route='infusion' with infusion_time="
        if route is not None:
            raise DataError(f"route={route!r} may be a bolus or an infusion: {advice}")
        table.notes.append(f"The dose was intravenous: {advice}.")
        return None, None
    return kind, None


def _lengths(table: Table, amount: Floats) -> Floats:
    lengths = np.zeros(len(table))
    if "rate" in table.columns:
        rate = table.optional("rate")
        np.divide(amount, rate, out=lengths, where=rate > 0)
    if "duration" in table.columns:
        lengths = np.fmax(lengths, in_time_unit(table, table.columns["duration"]))
    return np.nan_to_num(lengths)
