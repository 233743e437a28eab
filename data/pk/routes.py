"""How each dose was given."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells, Floats, Mask, each
from ..tables.headers import spelling
from ..tables.table import Table
from .events import steady_infusions
from .times import in_time_unit

_ROUTES = {
    "infusion": r"(iv|intravenous)?(infusion|inf|drip)",
    "bolus": r"(iv|intravenous)?(bolus|push)",
    "intravenous": r"iv|intravenous|intravascular",
    "extravascular": r"extravascular|ev|po|peros|oral\w*|gavage|diet\w*|sc|sq|subcut\w*|im|"
    r"intramuscular|ip|intraperitoneal|\w*dermal|topical|\w*inhal\w*|\w*nasal|sublingual|"
    r"buccal|rectal|nasogastric|intragastric",
}


class Routes(NamedTuple):
    """Each row's route, or "" if it is unknown; and its infusion's length, or 0."""

    kind: Cells
    duration: Floats
    by_compartment: bool


def route_kind(text: str) -> str:
    return next((x for x, words in _ROUTES.items() if re.fullmatch(words, spelling(text))), "")


def read_routes(
    table: Table,
    dosed: Mask,
    sampled: Mask,
    amount: Floats,
    route: str | None,
    infusion_time: float | None,
) -> Routes:
    """The routes of the `dosed` rows, from the options or else from the table."""
    if infusion_time is not None and not 0 < infusion_time < np.inf:
        raise DataError(f"infusion_time must be a positive number, not {infusion_time!r}")
    if route is not None and not route_kind(route):
        raise DataError(f"route must be 'extravascular', 'bolus' or 'infusion', not {route!r}")
    kind = np.full(len(table), route_kind(route or ""), dtype=object)
    if route is None and "route" in table.columns:
        kind = _from_column(table, dosed)
    by_compartment = route is None and _from_compartments(table, dosed, sampled, kind)
    free = (kind != "extravascular") & (kind != "bolus")
    duration = np.zeros(len(table))
    if (free & dosed).any():
        duration = free * (_lengths(table, amount) if infusion_time is None else infusion_time)
    elif infusion_time is not None and dosed.any():
        raise DataError(f"infusion_time was given, but the route is {kind[dosed][0]}")
    kind[(duration > 0) | (steady_infusions(table) & dosed & ~sampled)] = "infusion"
    unsure = dosed & (kind == "intravenous")
    advice = "pass route='bolus', or route='infusion' with infusion_time="
    if (dosed & ~unsure & (kind != "")).any():
        table.note(unsure, "Took ROWS, intravenous with no duration, as a bolus.")
        note = "The route of ROWS is unknown: fill a route column, or pass route='iv' for a bolus."
        table.note(dosed & ~sampled & (kind == ""), note)
        kind[unsure] = "bolus"
    elif unsure.any():
        if route is not None:
            raise DataError(f"route={route!r} may be a bolus or an infusion: {advice}")
        table.notes.append(f"The dose was intravenous: {advice}.")
        kind[unsure] = ""
    return Routes(kind, duration.astype(float), by_compartment)


def _from_column(table: Table, dosed: Mask) -> Cells:
    text = table.text(table.columns["route"])
    kinds = {word: route_kind(word) for word in set(text[dosed]) - {""}}
    if unknown := sorted(word for word, kind in kinds.items() if not kind):
        table.notes.append(f"No known route fits {unknown}: reword it, or pass route=.")
    if len(set(kinds.values())) == 1:
        kinds[""] = next(iter(kinds.values()))
    return each(text, lambda word: kinds.get(word, ""))


def _from_compartments(table: Table, dosed: Mask, sampled: Mask, kind: Cells) -> bool:
    """Fill the unknown kinds, if doses go both into the samples' compartment and into another."""
    header = next((x for x in table.headers if spelling(x) == "cmt"), None)
    if header is None or not (unknown := dosed & (kind == "")).any():
        return False
    table.used.add(header)
    place = table.text(header)
    central = each(place, (set(place[sampled & ~dosed]) - {""}).__contains__, bool)
    depot = ~central & (place != "")
    if not ((dosed & central).any() and (dosed & depot).any()):
        return False
    kind[unknown & central] = "intravenous"
    kind[unknown & depot] = "extravascular"
    note = f"Took ROWS, dosed into the samples' {header}, as intravenous"
    table.note(unknown & central, f"{note}, and doses into another as extravascular.")
    return True


def common_route(doses: pd.DataFrame) -> tuple[str | None, float | None]:
    """The route and the infusion's length, each if all the doses share it."""
    kinds = set(doses["route"].unique())
    route = (kinds.pop() or None) if len(kinds) == 1 else None
    lengths = doses["duration"].to_numpy()
    endless = (lengths == doses["interval"].to_numpy()).any()
    if route == "infusion" and lengths.min() > 0.95 * lengths.max() and not endless:
        return route, float(np.median(lengths))
    return route, None


def _lengths(table: Table, amount: Floats) -> Floats:
    lengths = np.zeros(len(table))
    if "rate" in table.columns:
        rate = table.optional("rate")
        np.divide(amount, rate, out=lengths, where=rate > 0)
    if "duration" in table.columns:
        if "DOSEDURU" in table.headers:
            table.adopt_unit(table.columns["duration"], table.text("DOSEDURU"), "DOSEDURU")
        lengths = np.fmax(lengths, in_time_unit(table, table.columns["duration"]))
    return np.nan_to_num(lengths).clip(min=0)
