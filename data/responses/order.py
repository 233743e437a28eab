"""Put a trial's patients in time order, whatever the order of the rows."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import label_text, natural_key
from .outcomes import ESCALATION


def cohort_rank(label: Any) -> list[Any] | None:
    """A key that sorts numbered or lettered cohorts, such as 2, "Cohort 10", "3a" and "B"."""
    text = re.sub(r"^(cohort|coh|c(?=\s*\d))[\s.#_]*", "", label_text(label).casefold())
    return natural_key(text) if re.fullmatch(r"\d+(\.\d+)?[ -]?[a-z]?|[a-z]", text) else None


def in_time_order(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort by cohort or, failing that, by date. With neither, the rows are in order as they are.

    Of patients with one date and no cohort, the lower dose and a toxicity come last: either
    makes the next dose no higher.
    """
    if not {"cohort", "date"} & set(rows):
        return rows
    keys = rows.assign(
        lower=-rows.filter(regex=r"^dose(_\d+)?$").sum(axis=1), row=np.arange(len(rows))
    )
    ids = [natural_key(label_text(x)) for x in rows.get("patient", [""] * len(rows))]
    keys["id"] = np.argsort(sorted(range(len(ids)), key=ids.__getitem__)) * ("patient" in rows)
    if "cohort" in rows:
        keys["place"] = _cohort_places(keys)
        within = [*(["date"] * ("date" in rows)), "id", "role", "lower", "response", "status"]
        order = ["place", *within, *(["follow_up"] * ("follow_up" in rows))]
    else:
        order = ["date", "lower", "response", "id"]
    return rows.iloc[keys.sort_values(order, kind="stable")["row"]]


def _cohort_places(rows: pd.DataFrame) -> Any:
    """Each row's cohort's place in time. A backfill cohort of its own comes last."""
    main = rows[rows["role"] == ESCALATION]
    labels = list(pd.unique(main["cohort"]))
    ranks = {label: cohort_rank(label) for label in labels}
    numbered = all(ranks.values())
    if numbered:
        labels.sort(key=lambda x: ranks[x] or [])
    if "date" in rows:
        starts = main.groupby("cohort")["date"].min()
        by_date = sorted(labels, key=lambda x: starts[x])
        if numbered and by_date != labels:
            early, late = next((x, y) for x, y in zip(by_date, labels, strict=True) if x != y)
            problem = f"cohort {early} began before cohort {late}"
            raise DataError(f"{problem}: correct that, or pass date=False or cohort=False")
        labels = by_date
    places = rows["cohort"].map({label: place for place, label in enumerate(labels)})
    ids: Any = rows.get("patient", pd.Series(dtype=object))
    by_id = ids.dtype.kind == "i" and ids.max() - ids.min() < 2 * len(ids)  # given out in turn
    clock = "date" if "date" in rows else "row" if not numbered else "id" if by_id else None
    if clock and len(labels) > 1:
        _check_not_reopened(main, main[clock], labels)
    return places.astype(float).fillna(len(labels))


def _check_not_reopened(rows: pd.DataFrame, clock: pd.Series, labels: list[Any]) -> None:
    """Some sites name cohorts after dose levels, so a return to a level looks like the past."""
    last = rows["cohort"] == labels[-1]
    before = rows["cohort"][clock < clock[last].min()]
    after = rows["cohort"][clock > clock[last].max()]
    if len(again := after[after.isin(before)]):
        problem = f"cohort {again.iloc[0]} comes again after cohort {labels[-1]}"
        advice = "give its later patients a new cohort, or mark them as backfill"
        raise DataError(f"row {again.index[0]}: {problem}: {advice}")
