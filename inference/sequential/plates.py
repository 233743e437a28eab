"""What an assay's responses show before any model: their kind, trend, range and curves."""

import re
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from ...data import DataError, Responses
from ...data.responses.assay_words import logarithm
from ...models.dose_response.assays import Direction

type Kind = Literal["binary", "count", "continuous"]

MOST_CURVES = 2000
_COUNTED = re.compile("count|number|offspring|young|brood|eggs|colon|revertant|neonate|cfu", re.I)
_SMALL_COUNT = 30


def kind_of(responses: Responses) -> Kind:
    y = responses.outcomes["response"].to_numpy(float)
    if np.isin(y, (0, 1)).all():
        return "binary"
    counted = _COUNTED.search(responses.columns.get("response", "")) or y.max() <= _SMALL_COUNT
    return "count" if counted and y.min() >= 0 and not (y % 1).any() else "continuous"


def trend(rows: pd.DataFrame) -> float:
    """The t of the response's correlation with the dose's rank."""
    if rows["response"].nunique() < 2:
        return 0.0
    r = np.corrcoef(rows["dose"].rank(method="dense"), rows["response"])[0, 1]
    return float(r * np.sqrt((len(rows) - 2) / max(1 - r * r, 1e-12)))


def response_range(rows: pd.DataFrame, direction: Direction, pooled: float) -> tuple[float, float]:
    """That of the doses' means, or half the `pooled` width. What falls may fall most of the way."""
    means = rows.groupby("dose")["response"].mean()
    low, high, signed = means.min(), means.max(), rows["response"].min() < 0
    width = max(high - low, pooled / 2, 1e-6 * abs(high), 1e-300)
    if direction == "rising":
        return min(low, -1e-300) if signed and low < 0.2 * width else low, low + width
    if not signed:
        return max(high - max(width, 0.6 * high), 0.0), high or 1.0
    return min(high - width, -1e-300) if high - width < 0.2 * width else high - width, high


def unlogged(responses: Responses) -> Responses:
    if (base := responses.log_base) is None:
        if responses.outcomes["dose"].min() < 0:
            raise DataError(
                "a dose is negative: if doses are logs, say so in the header: log10 dose"
            )
        return responses
    header = responses.columns["dose"]
    if logarithm(header) in ("log", "l") and not responses.units.get("dose", "").endswith("M"):
        raise DataError(f"column {header!r} does not say its base: call it log10_dose or ln_dose")
    tables = {"outcomes": responses.outcomes, "tanks": responses.tanks}
    tables = {x: y.assign(dose=base ** y["dose"]) for x, y in tables.items() if y is not None}
    notes = [x for x in responses.notes if "log scale" not in x]
    note = f"Took the doses as logs to the base {base:.3g}. The answers are not logs."
    return replace(responses, **tables, notes=(*notes, note), log_base=None)


def by_curve(responses: Responses) -> dict[str, Responses]:
    """Each curve's rows, with the controls that all have in common."""
    if responses.groups is None:
        return {"all": responses}
    if len(responses.groups) > MOST_CURVES:
        raise DataError(f"{len(responses.groups):,} curves is above the limit of {MOST_CURVES:,}")
    tables = {"outcomes": responses.outcomes, "tanks": responses.tanks}
    tables = {x: (y, y.groupby("group").indices) for x, y in tables.items() if y is not None}

    def own(group: str) -> dict[str, Any]:
        return {
            x: y.iloc[np.r_[at.get("", []), at[group]].astype(int)].drop(columns="group")
            for x, (y, at) in tables.items()
        }

    return {x: replace(responses, **own(x), notes=()) for x in responses.groups}
