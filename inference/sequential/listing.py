"""A trial's patients as tables, and in a sentence."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...data.responses.outcomes import BACKFILL, EVALUABLE, NOT_EVALUABLE, PENDING, PLACEBO
from ...models.arrays import Array
from ...models.dose_response.rows import MISSING, Rows
from .course import Patient, weight
from .ledger import Ledger


def _counts(ledger: Ledger, patient: Patient) -> bool:
    known = patient.status == EVALUABLE or patient.assessed
    return known and ledger.design.informs(patient.dose)


def patients(ledger: Ledger) -> pd.DataFrame:
    design, everyone = ledger.design, ledger.patients
    rows = design.model.rows
    numbered = list(enumerate(zip(everyone, ledger.cohort_numbers(), strict=True), 1))
    columns: dict[str, Any] = {
        "patient": [k if x.patient is None else x.patient for k, (x, _) in numbered],
        **{y: [rows.label(y, x.given[k]) for x in everyone] for k, y in enumerate(rows.strata)},
        "cohort": [n if x.cohort is None else x.cohort for _, (x, n) in numbered],
        "role": [x.role for x in everyone],
        "dose": pd.Series([x.dose for x in everyone], dtype=float if rows.drugs == 1 else object),
        "status": [x.status for x in everyone],
    }
    for place, name in enumerate((rows.response, *rows.others)):
        values = np.array([x.outcome(place) for x in everyone], float)
        columns[name] = np.where(values == MISSING, np.nan, values)
    columns["follow_up"] = np.array([x.follow_up for x in everyone], float)
    columns["weight"] = np.array([weight(design, x) * design.informs(x.dose) for x in everyone])
    return pd.DataFrame(columns)


def as_entered(rows: Rows, patients: Sequence[Patient]) -> dict[str, Any]:
    """The arguments of `observe` that give these patients."""

    def known(values: Iterable[float]) -> list[Any]:
        return [None if not math.isfinite(x) else int(x) if x % 1 == 0 else x for x in values]

    found = {"dose": [x.dose for x in patients], rows.response: known(x.response for x in patients)}
    found |= {name: known(x.others[k] for x in patients) for k, name in enumerate(rows.others)}
    found |= {y: [rows.label(y, x.given[k]) for x in patients] for k, y in enumerate(rows.strata)}
    for name in "cohort", "patient", "status", "role":
        if set(values := [getattr(x, name) for x in patients]) != {Patient._field_defaults[name]}:
            found[name] = values
    times = known(x.follow_up for x in patients)
    if set(times) != {None}:
        found["follow_up"] = times
    return found


def outcomes(ledger: Ledger) -> pd.DataFrame:
    rows = ledger.design.model.rows
    names = [rows.response, *rows.others]
    table = patients(ledger).assign(cohort=ledger.cohort_numbers())
    table = table.loc[np.array([_counts(ledger, x) for x in ledger.patients], bool)]
    pairs = zip(names, rows.kinds, strict=True)
    whole = {x: "Int64" if rows.others else "int64" for x, kind in pairs if kind != "continuous"}
    table = table[["dose", *names, *rows.strata, "cohort"]].reset_index(drop=True)
    return table.astype(whole | {"cohort": int})


def rows(ledger: Ledger) -> Array:
    """`outcomes`, as the model takes them."""
    found = [x.row(x.outcome(0)) for x in ledger.patients if _counts(ledger, x)]
    return np.array(found, float).reshape(-1, len(ledger.design.model.no_rows))


def account(ledger: Ledger) -> str:
    design, everyone = ledger.design, ledger.patients
    counted = [x for x in everyone if x.status == EVALUABLE and design.informs(x.dose)]
    others = {x: sum(p.status == x for p in everyone) for x in (PENDING, NOT_EVALUABLE)}
    others |= {x: sum(p.role == x for p in everyone) for x in (BACKFILL, PLACEBO)}
    for place, name in enumerate(design.model.rows.others, 1):
        others[f"with no {name} yet"] = sum(x.outcome(place) == MISSING for x in counted)
    listed = ", ".join(f"{count} {word}" for word, count in others.items() if count)
    people = "patients" if design.escalates else "subjects"
    aside = f" ({listed})" if listed else ""
    whole = sum(MISSING not in x.others for x in counted)
    line = f"{whole} of {len(everyone)} {people} count in full{aside}."
    if everyone and design.weighs_pending and all(np.isnan(x.follow_up) for x in everyone):
        line += " No follow-up is given, so each outcome is taken as final."
    return line
