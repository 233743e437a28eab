"""From what a user enters to patients, each checked against the protocol."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ...data import DataError, Responses, read_patients, read_responses
from ...data.responses.outcomes import (
    BACKFILL,
    ESCALATION,
    EVALUABLE,
    PENDING,
    PLACEBO,
    ROLES,
    STATUSES,
)
from ...data.responses.words import kind_of, role_of, status_of
from .design.design import Design
from .ledger import Patient

_NUMBER = (float, int, np.number)


def as_patients(dose: Any, response: Any, **others: Any) -> list[Patient]:
    """One for each response. A single value of any other field serves them all."""
    others = {name: x for name, x in others.items() if x is not None}
    if isinstance(dose, _NUMBER) and isinstance(response, _NUMBER) and not others:
        return [Patient(float(dose), float(response))]
    responses = np.atleast_1d(np.asarray(response, object))
    shapes = {np.shape(x) for x in (dose, *others.values())}
    if responses.ndim > 1 or not shapes <= {(), responses.shape}:
        raise DataError("give one dose and cohort, or one for each response")
    columns = {"dose": dose, "response": responses} | others
    columns = [np.broadcast_to(np.asarray(x, object), responses.shape) for x in columns.values()]
    rows = zip(*columns, strict=True)
    try:
        return [_patient(*x[:2], **dict(zip(others, x[2:], strict=True))) for x in rows]
    except (TypeError, ValueError) as error:
        raise DataError(f"doses, responses and follow-up must be numbers: {error}") from None


def _patient(dose: Any, response: Any, follow_up: Any = None, **fields: Any) -> Patient:
    if isinstance(response, str) and (status := status_of(response)):
        response = None
        fields = fields | {"status": status}
    if isinstance(label := fields.get("cohort"), str) and role_of(label) in (BACKFILL, PLACEBO):
        fields.setdefault("role", role_of(label))
    numbers = [math.nan if x is None else float(x) for x in (response, follow_up)]
    return Patient(float(dose), numbers[0], follow_up=numbers[1], **fields)


def admitted(design: Design, patient: Patient) -> Patient:
    """The patient with the protocol's own dose, and the role and status that it implies."""
    dose, response, _, _, status, role, follow_up = patient
    if status not in STATUSES or role not in ROLES:
        raise DataError(f"status must be one of {STATUSES}, and role one of {ROLES}")
    token = design.placebo is not None and dose == 0 < design.placebo
    if role == PLACEBO or dose == design.placebo or token:
        if design.placebo is None and design.doses[0] <= 0:
            raise DataError("a placebo patient needs the protocol's placebo=")
        # A blinded listing may give such a patient the dose of their cohort.
        patient = patient._replace(dose=design.placebo or 0.0, role=PLACEBO)
    elif design.escalates and dose not in design.levels:
        patient = patient._replace(dose=_listed_dose(design, dose))
    if patient.dose not in design.levels and design.informs(patient.dose):
        for model in design.models.values():
            model.check_doses((patient.dose,))
    if status == EVALUABLE or not math.isnan(response):
        design.model.check_response(response)
    if follow_up == follow_up:  # not NaN
        if design.window is None:
            raise DataError("a follow-up needs the protocol's window=")
        if follow_up < 0:
            raise DataError("a follow-up cannot be negative")
        status = PENDING if status == EVALUABLE and follow_up < design.window else status
    if response > 0 and design.model.outcomes == "binary":
        status = EVALUABLE  # a toxicity counts at once
    if status == patient.status == EVALUABLE:
        return patient
    return patient._replace(status=status, response=response if status == EVALUABLE else math.nan)


def _listed_dose(design: Design, dose: float) -> float:
    nearest = design.doses[np.abs(design.doses - dose).argmin()]
    if math.isclose(dose, nearest, rel_tol=1e-6):
        return float(nearest)
    if not design.other_doses:
        hint = "placebo = 0" if dose == 0 else "other_doses = true"
        allow = "" if design.model.levels is not None and dose else f", or give the protocol {hint}"
        listed = ", ".join(f"{x:g}" for x in design.doses)
        raise DataError(f"the dose {dose:g} is not one of the levels {listed}: correct it{allow}")
    return dose


def shows_placebo(design: Design, patients: list[Patient]) -> bool:
    """Whether a token lowest dose, such as 0.001, is given within cohorts of real doses."""
    token = design.doses[0]
    low = {x.cohort for x in patients if x.dose in (0, token)} - {None}
    mixed = any(x.dose > token and x.cohort in low and x.role == ESCALATION for x in patients)
    return mixed or any(x.role == PLACEBO for x in patients)


def read_for(design: Design, source: Any, options: dict[str, Any]) -> Responses:
    """A table, under the rules for a trial's file if the design is an escalation."""
    if not isinstance(source, Responses):
        reader: Any = read_patients if design.escalates else read_responses
        return reader(source, **{**design.columns, **options})
    if options:
        raise DataError("these outcomes have been read already: give the options to their reader")
    if not design.escalates or source.patients is not None:
        return source
    if source.as_trial is not None:
        return source.as_trial(**design.columns)
    return read_patients(source.outcomes, dose="dose", response="response")


def table_patients(design: Design, read: Responses, named_dose: bool) -> pd.DataFrame:
    """The table's rows, with doses and follow-up in the protocol's terms."""
    if read.patients is None:
        read.require_one_curve("read one at a time")
        return read.outcomes
    rows = read.patients.drop(columns="date", errors="ignore")
    active = rows["role"] != PLACEBO
    levels = rows["dose"][active].isin(range(1, len(design.doses) + 1))
    if header := read.columns.get("level"):
        if not levels.all():
            problem = f"row {levels.idxmin()}, column {header!r}"
            raise DataError(f"{problem}: a level must be from 1 to {len(design.doses)}")
        rows.loc[active, "dose"] = design.doses[rows["dose"][active].to_numpy(int) - 1]
    elif kind_of(header := read.columns["dose"]) == "level" and levels.all() and not named_dose:
        given = rows["dose"][active].to_numpy()
        if (design.doses[given.astype(int) - 1] != given).any():
            advice = f"pass level={header!r} if 1 is the lowest dose, or dose={header!r}"
            raise DataError(f"column {header!r} may number the doses, or give them: {advice}")
    if "follow_up" in rows:
        rows["follow_up"] = rows["follow_up"] * _window_units(design, read)
    return rows


def _window_units(design: Design, read: Responses) -> float:
    """The follow-up's unit, in the window's."""
    header = read.columns["follow_up"]
    unit = read.units.get("follow_up", "")
    if design.window is None:
        advice = f"give the protocol a window=, or pass ignore={header!r} if all have finished it"
        raise DataError(f"column {header!r} gives follow-up, which needs a window: {advice}")
    return design.window_units(unit, header)
