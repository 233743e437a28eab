"""From what a user enters to patients, each checked against the protocol."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ...data import DataError, Responses, read_patients, read_responses
from ...data.responses.needs import Needs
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
from ...models.dose_response.doses import Dose, amounts, as_dose, dose_text
from ...models.dose_response.rows import MISSING, Rows
from .course import Patient
from .design.design import Design

_NUMBER = (float, int, np.number)


def as_patients(design: Design, dose: Any, values: dict[str, Any], **labels: Any) -> list[Patient]:
    """One for each of the outcomes. A single value of any other field serves them all.

    `values` has the outcomes and the strata by name. `labels` are fields of a `Patient`.
    """
    rows = design.model.rows
    labels = {name: x for name, x in labels.items() if x is not None}
    response = values.get("response")
    plain = not (labels or rows.wide or len(values) > 1)
    if plain and isinstance(dose, _NUMBER) and isinstance(response, _NUMBER):
        return [Patient(float(dose), float(response))]
    values = _by_name(rows, values)
    columns = [_doses(dose, rows.drugs), *values.values(), *labels.values()]
    columns = [np.asarray(x, object) for x in columns]
    shapes = {x.shape for x in columns} - {()}
    outcomes = [x for x in columns[1 : 1 + len(rows.outcomes)] if x.ndim]
    if len(shapes) > 1 or any(len(x) > 1 for x in shapes) or (not outcomes and shapes - {(1,)}):
        raise DataError("give one dose and cohort, or one for each response")
    patients = []
    for dose, *cells in zip(*map(np.atleast_1d, np.broadcast_arrays(*columns)), strict=True):
        given = design.stratum(dict(zip(rows.strata, cells[len(rows.outcomes) :], strict=False)))
        fields = dict(zip(labels, cells[len(values) :], strict=True))
        try:
            patients.append(_patient(dose, *cells[: len(rows.outcomes)], given=given, **fields))
        except (TypeError, ValueError) as error:
            raise DataError(f"doses, responses and follow-up must be numbers: {error}") from None
    return patients


def _by_name(rows: Rows, values: dict[str, Any]) -> dict[str, Any]:
    """Every outcome and stratum, in the order of a row. An outcome may be left out."""
    names = [rows.response, *rows.others, *rows.strata]
    if not rows.others:
        values = {
            "response" if x in ("toxicity", *rows.outcomes) else x: y for x, y in values.items()
        }
    if not set(values) <= set(names) or not set(values) - set(rows.strata):
        raise DataError(f"give {', '.join(f'{x}=' for x in names)}: the model takes no others")
    rows.require_strata(values)
    return {name: values.get(name) for name in names}


def _doses(given: Any, drugs: int) -> Any:
    """An array of objects, in which a combination is one tuple."""
    cells = np.asarray(given, object)
    if drugs == 1 and cells.ndim < 2 and not any(np.ndim(x) for x in cells.flat):
        return cells
    each = cells.tolist() if cells.ndim and (not cells.size or np.ndim(cells[0])) else [given]
    if drugs == 1 or any(np.shape(x) != (drugs,) for x in each):
        shape = "one number" if drugs == 1 else f"{drugs} numbers, one for each drug"
        raise DataError(f"the model takes a dose as {shape}")
    doses = np.fromiter(map(tuple, each), object, len(each))
    return doses.reshape(()) if each and each[0] is given else doses


def _number(value: Any) -> float:
    return math.nan if pd.isna(value) else float(value)


def _patient(dose: Any, response: Any, *others: Any, follow_up: Any = None, **fields: Any) -> Any:
    if isinstance(response, str) and (status := status_of(response)):
        response = None
        fields = fields | {"status": status}
    if others and pd.isna(response) and fields.get("status", EVALUABLE) == EVALUABLE:
        fields = fields | {"status": PENDING}
    if isinstance(label := fields.get("cohort"), str) and role_of(label) in (BACKFILL, PLACEBO):
        fields.setdefault("role", role_of(label))
    further = [_number(None if isinstance(x, str) and status_of(x) else x) for x in others]
    if any(map(math.isinf, further)):
        raise ValueError("an outcome is infinite")
    fields["others"] = tuple(MISSING if math.isnan(x) else x for x in further)
    return Patient(as_dose(dose), _number(response), follow_up=_number(follow_up), **fields)


def updated(design: Design, patient: Patient, outcomes: dict[str, Any], follow_up: Any) -> Patient:
    """With news of some `outcomes`. The rest stay, as do the dose, the stratum and the labels."""
    rows = design.model.rows
    if set(outcomes) & set(rows.strata):
        raise DataError("a patient's stratum cannot change")
    values = {name: rows.label(name, x) for name, x in zip(rows.strata, patient.given, strict=True)}
    values |= {x: y for x, y in zip(rows.others, patient.others, strict=True) if y != MISSING}
    labels = {"cohort": patient.cohort, "patient": patient.patient, "role": patient.role}
    if rows.others and rows.response not in outcomes:
        values[rows.response] = patient.response
        follow_up = patient.follow_up if follow_up is None else follow_up
        labels["status"] = patient.status
    (found,) = as_patients(design, patient.dose, values | outcomes, follow_up=follow_up, **labels)
    return found


def admitted(design: Design, patient: Patient) -> Patient:
    """The patient with the protocol's own dose, and the role and status that it implies."""
    dose, response, _, _, status, role, follow_up, others, given = patient
    if status not in STATUSES or role not in ROLES:
        raise DataError(f"status must be one of {STATUSES}, and role one of {ROLES}")
    history = design.given and given != design.given
    token = design.placebo is not None and (dose == design.no_dose or dose == 0 < design.placebo)
    if role == PLACEBO or token:
        if (
            design.placebo is None
            and not design.doses.reshape(len(design.doses), -1).max(1).min() > 0
        ):
            raise DataError("a placebo patient needs the protocol's placebo=")
        # A blinded listing may give such a patient the dose of their cohort.
        patient = patient._replace(dose=design.no_dose, role=PLACEBO)
    elif design.escalates and dose not in design.levels:
        patient = patient._replace(dose=_listed_dose(design, dose, design.other_doses or history))
    if patient.dose not in design.levels and design.informs(patient.dose):
        for model in design.models.values():
            model.check_doses((patient.dose,))
    if status == EVALUABLE or not math.isnan(response):
        design.model.check_response(response)
    for place, outcome in enumerate(others, 1):
        if outcome != MISSING:
            design.model.check_response(outcome, place)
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


def _listed_dose(design: Design, dose: Dose, any_dose: Any) -> Dose:
    for listed in design.levels:
        if np.allclose(dose, listed, rtol=1e-6, atol=0):
            return listed
    if not any_dose:
        some = any(amounts(dose))
        hint = "other_doses = true" if some else "placebo = 0"
        allow = "" if design.model.levels is not None and some else f", or give the protocol {hint}"
        problem = f"the dose {dose_text(dose)} is not one of the levels"
        raise DataError(f"{problem} {', '.join(map(dose_text, design.levels))}: correct it{allow}")
    return dose


def shows_placebo(design: Design, patients: list[Patient]) -> bool:
    """Whether a token lowest dose, such as 0.001, is given within cohorts of real doses."""
    token = design.doses[0]
    low = {x.cohort for x in patients if x.dose in (0, token)} - {None}
    mixed = any(x.dose > token and x.cohort in low and x.role == ESCALATION for x in patients)
    return mixed or any(x.role == PLACEBO for x in patients)


def read_for(design: Design, source: Any, options: dict[str, Any]) -> Responses:
    """A table, under the rules for a trial's file if the design is an escalation."""
    rows = design.model.rows
    outcomes = dict(zip(rows.others, rows.kinds[1:], strict=True))
    needs = Needs(rows.drugs, rows.response, outcomes, rows.strata, tuple(design.levels))
    as_trial = design.escalates or rows.wide
    own: dict[str, Any] = {"needs": needs} if rows.wide else {}
    for name, header in (*design.columns.items(), *options.items()):
        own["response" if name == "toxicity" and not rows.others else name] = header
    if not isinstance(source, Responses):
        reader: Any = read_patients if as_trial else read_responses
        return reader(source, **own)
    if options:
        raise DataError("these outcomes have been read already: give the options to their reader")
    if not as_trial or source.patients is not None:
        return source
    if source.as_trial is not None:
        return source.as_trial(**own)
    return read_patients(source.outcomes, dose="dose", response="response")


def table_patients(design: Design, read: Responses, named_dose: bool) -> tuple[list[Patient], Any]:
    """The patients, and their rows in the table."""
    table = _in_protocol_terms(design, read, named_dose)
    rows = design.model.rows
    labels = {
        x: table[x] for x in ("cohort", "patient", "status", "role", "follow_up") if x in table
    }
    values = {str(x): table[x] for x in table if x not in ("dose", *labels)}
    for name in (x for x in (*rows.others, *rows.strata) if x not in values):
        raise DataError(f"these outcomes were read without {name}, which the model needs")
    if rows.others and rows.response not in values:
        values[rows.response] = values.pop("toxicity")
    return as_patients(design, table["dose"], values, **labels), table.index


def _in_protocol_terms(design: Design, read: Responses, named_dose: bool) -> pd.DataFrame:
    """The table's rows, with doses and follow-up in the protocol's terms."""
    if read.patients is None:
        read.require_one_curve("read one at a time")
        return read.outcomes.filter(["dose", "response", "cohort"])
    rows = read.patients.drop(columns="date", errors="ignore")
    active = rows["role"] != PLACEBO
    levels = rows["dose"][active].isin(range(1, len(design.doses) + 1))
    if header := read.columns.get("level"):
        if not levels.all():
            problem = f"row {levels.idxmin()}, column {header!r}"
            raise DataError(f"{problem}: a level must be from 1 to {len(design.doses)}")
        doses = list(design.levels)
        pairs = zip(rows["dose"], active, strict=True)
        rows["dose"] = [doses[int(x) - 1] if dosed else design.no_dose for x, dosed in pairs]
    elif (
        kind_of(header := read.columns.get("dose", "")) == "level"
        and levels.all()
        and not named_dose
        and design.doses.ndim == 1
    ):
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
