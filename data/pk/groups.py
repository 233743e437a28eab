"""Who is one subject, and which samples share a curve."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells, Floats, Mask, combine, count_within, each, natural_key
from ..tables.headers import named, spelling
from ..tables.table import Table
from .columns import NEVER_POOLED, check_replicates, find_treatments, is_food
from .doses import Dosing
from .tidy import number_occasions

type Factors = Mapping[str, Cells]  # each has an entry for each row in use

FACTORS = ("sex", "formulation", "route", "group", "period")
_FEWEST_SUBJECTS, _FEWEST_SAMPLES, _MOST_DOSES = 3, 4, 12
_SEXES = {"m": "M", "male": "M", "f": "F", "female": "F"}
_ORDER = ("dose", "sex", "day", "dose_number", "steady_state", "formulation", "route", "group")
_VISITS = ("visit", "avisit")
_OF_A_SUBJECT = ("dose", "sex", "group")


def read_factor(table: Table, header: str) -> Cells:
    labels = table.labels(header)
    if header == table.columns.get("sex"):
        return each(labels, lambda x: _SEXES.get(str(x).lower(), x))
    return labels


def _on_rows(table: Table, mask: Mask) -> Mask:
    rows = np.zeros(len(table), dtype=bool)
    rows[table.kept] = mask
    return rows


def label_rows(factors: Factors) -> Cells:
    """Labels such as "dose 10, sex F"."""

    def show(level: Any) -> str:
        return f"{level:.12g}" if isinstance(level, float) else str(level)

    parts = [f"{name} " + each(levels, show) for name, levels in factors.items()]
    return reduce(lambda left, right: left + ", " + right, parts)


def separate_subjects(table: Table, subject: Cells, time: Floats, factors: Factors) -> Cells:
    """Relabel the subjects if one id stands for different animals in different groups."""
    occasion = [x for name, x in factors.items() if name not in _OF_A_SUBJECT]
    reused = {}
    for name in ("sex", "group", "dose"):
        if name not in factors or (factors[name] == "").any():
            continue
        keys = [subject, *reused.values(), *([] if name == "sex" else occasion)]
        shared = count_within(factors[name], *keys) > 1
        if not shared.any():
            continue
        spans = pd.Series(time).groupby([combine(*keys), factors[name]]).agg(["min", "max", "size"])
        starts, ends = spans["min"].groupby(level=0).max(), spans["max"].groupby(level=0).min()
        in_turn = spans["size"].max() > 1 and not (starts <= ends)[combine(*keys)[shared]].any()
        individual = name == "dose" and len(set(factors[name])) > _MOST_DOSES
        if in_turn or individual or len(set(subject[shared])) == 1 < len(set(subject)) - 1:
            advice = "correct it, give each animal its own id, or add a day or a period column"
            problem = f"the {name} changes within a subject: {advice}"
            header = table.columns.get(name) or table.columns["amount"]
            table.refuse(_on_rows(table, shared), header, problem)
        reused[name] = factors[name]
    if not reused:
        return subject
    note = f"The ids restart with each {' and '.join(reused)}, so these were taken as different"
    table.notes.append(f"{note} subjects. If they are the same, add a period column.")
    return each(subject, str) + " (" + label_rows(reused) + ")"


def default_factors(table: Table, subject: Cells, factors: Factors, dosing: Dosing) -> list[str]:
    """The factors that groups are made of, when the user names none."""
    sizes = {name: len(pd.unique(levels)) for name, levels in factors.items()}
    varied = [x for x in factors if sizes[x] > 1 and x not in dosing.unplanned]
    within = [x for x in varied if (count_within(factors[x], subject) > 1).any()]
    individual = sizes.get("dose", 0) > min(_MOST_DOSES, max(len(pd.unique(subject)) / 2, 1))
    individual |= "dose" in dosing.unplanned
    chosen, between = [], []
    treatments = [x for x in factors if x not in (*_ORDER, "period")]
    # With no doses, a CDISC study's groups are all that tells its dose levels apart.
    apart = [*NEVER_POOLED, *["group"] * ("PCTESTCD" in table.headers and "dose" not in factors)]

    def codes(names: Sequence[str]) -> Cells:
        return combine(np.zeros(len(subject)), *(factors[x] for x in names))

    for name in sorted(varied, key=lambda x: (x != "dose", x == "sex")):
        if name == "period":
            continue
        cells = codes([*between, name])
        subjects = count_within(subject, cells).min()
        reason = ""
        if (factors[name] == "").any():
            reason = "some rows have no value"
        elif name in within and not (name == "dose" and sizes[name] > _MOST_DOSES):
            chosen.append(name)  # one subject's separate profiles are never one curve
            continue
        elif name in apart:
            pass
        elif name == "dose" and individual:
            reason = "doses are individual, not a few planned levels"
        elif name == "sex" and dosing.doses is not None and individual:
            reason = "it is a covariate of individually dosed subjects"
        elif subjects < _FEWEST_SUBJECTS or np.bincount(cells).min() < _FEWEST_SAMPLES:
            reason = f"that leaves under {_FEWEST_SUBJECTS} subjects or {_FEWEST_SAMPLES} samples"
        if reason:
            advice = f"Name {table.columns.get(name, name)!r} in group= to split."
            table.notes.append(f"Not split by {name}: {reason}. {advice}")
        else:
            chosen.append(name)
            between.append(name)
    if "period" in within and (count_within(factors["period"], subject, codes(chosen)) > 1).any():
        chosen.append("period")
    for name in (*treatments[::-1], "group", "route", "formulation", "steady_state"):
        others = [x for x in chosen if x != name]
        if name in chosen and codes(others).max() == codes(chosen).max():
            chosen = others
    return sorted(chosen, key=[*_ORDER, *treatments, "period"].index)


def make_groups(
    table: Table, subject: Cells, factors: Factors, chosen: Sequence[str], dosing: Dosing
) -> pd.DataFrame | None:
    """Each group's levels, or None for a single group."""
    used = {name: factors[name] for name in chosen}
    for name, levels in used.items():
        table.refuse(_on_rows(table, levels == ""), table.columns.get(name, name), "no value")
    codes = combine(np.zeros(len(subject)), *used.values())
    for name in ("dose", "day", "dose_number", "period", "formulation"):
        if name not in factors or name in dosing.unplanned:
            continue
        if (mixed := count_within(factors[name], subject, codes) > 1).any():
            problem = f"subject {subject[mixed.argmax()]} has more than one {name} in a group"
            if name == "dose" and dosing.doses is None:
                raise DataError(f"{problem}: name the dose or the period in group=")
            table.notes.append(f"Profiles are pooled: {problem}. Name it in group= to split them.")
    if codes.max() == 0:
        return None
    firsts = np.unique(codes, return_index=True)[1]
    labels = label_rows({name: x[firsts] for name, x in used.items()})
    keys = [[natural_key(x[first]) for x in used.values()] for first in firsts]
    order = sorted(range(len(firsts)), key=keys.__getitem__)
    levels = {name: x[firsts[order]].tolist() for name, x in used.items()}
    return pd.DataFrame(levels, pd.Index(labels[order].tolist(), name="group"))


def asked_factors(
    table: Table, group: str | Sequence[str] | Literal[False] | None, factors: Factors
) -> tuple[list[str] | None, dict[str, Cells]]:
    """The factors that `group` names, and the levels of those that have no known role."""
    if group is None:
        return None, {}
    roles = {x: role for role, x in table.columns.items() if role in ("dose", "day", *FACTORS)}
    if "amount" in table.columns:
        roles.setdefault(table.columns["amount"], "dose")
    asked = []
    for name in [group] if isinstance(group, str) else group or ():
        if name not in table.headers and (name in factors or name in roles.values()):
            asked.append(name)
            continue
        header = named(table.headers, name, "group")
        asked.append(roles.get(header, header))
    unknown = [x for x in asked if x in table.headers and x not in (*roles, *roles.values())]
    return asked, {header: read_factor(table, header) for header in unknown}


def with_treatments(
    table: Table, subject: Cells, factors: Factors, dosing: Dosing
) -> dict[str, Cells]:
    """The factors, with those that columns of no known role supply."""
    planned = {name: x for name, x in factors.items() if name not in dosing.unplanned}
    if dosing.occasion is None:
        profile = combine(subject, *planned.values())
    else:
        profile = combine(dosing.occasion, *planned.values())
        assert dosing.dose_row is not None
        profile[dosing.dose_row[table.kept]] = profile[table.kept]  # a dose joins its samples
    found = find_treatments(table, subject, profile, dosing, planned)
    factors = {**factors, **found}
    if found and "day" in planned:
        person = subject[table.kept]
        day = factors["day"][table.kept]
        treatment = combine(*found.values())[table.kept]
        food = any(is_food(table, x) for x in found)
        crossed = food or (count_within(treatment, day) > 1).any()
        in_turn = (count_within(day, person) > 1).any()
        if crossed and in_turn and (count_within(day, person, treatment) == 1).all():
            days = factors.pop("day")  # they are the periods of a crossover
            factors.setdefault("period", np.searchsorted(np.unique(day), days) + 1)
    return factors


def label_subjects(
    table: Table, subject: Cells, time: Floats, factors: Factors, dosing: Dosing
) -> Cells:
    """Each row's subject as the study names it."""
    kept = table.kept
    planned = {name: x[kept] for name, x in factors.items() if name not in dosing.unplanned}
    own = subject[kept]
    if (found := separate_subjects(table, own, time[kept], planned)) is own:
        return subject
    labels = np.full(len(table), "", dtype=object)
    labels[kept] = found
    return labels


def assemble(
    table: Table,
    samples: Mapping[str, Cells],
    predose: Mask,
    factors: Mapping[str, Cells],
    asked: list[str] | None,
    dosing: Dosing,
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The rows in use, of which some are `predose`; and the groups' levels."""
    kept = table.kept
    rows = {name: x[kept] for name, x in samples.items()}
    factors = {name: x[kept] for name, x in factors.items()}
    for name in {"day", "dose_number"} & set(factors):
        if not (factors[name] % 1).any():
            factors[name] = factors[name].astype(int)
    subject = rows["subject"]
    used = ~predose[kept]
    table.kept = kept & ~predose
    default = asked is None
    pooled = asked == []
    if "period" not in (asked or ()) and spelling(table.columns.get("period", "")) in _VISITS:
        spans = pd.Series(rows["time"][used]).groupby(factors["period"][used]).agg(["min", "max"])
        if spans["min"].max() > spans["max"].min():  # the visits are parts of one profile
            del factors["period"]
    sampled = {name: x[used] for name, x in factors.items()}
    if asked is None:
        asked = default_factors(table, subject[used], sampled, dosing)
    asked = [name for name in asked if name in factors]
    levels = make_groups(table, subject[used], sampled, asked, dosing)
    if levels is not None:
        rows["group"] = label_rows({name: factors[name] for name in asked})
    if len(set(factors.get("period", ()))) > 1 and "period" not in dosing.unplanned:
        rows["period"] = factors["period"]
    if dosing.occasion is None:
        parts = [x for x in factors.values() if x.dtype != object or (x != "").all()]
        occasion = combine(subject, *parts)
    else:
        occasion = dosing.occasion[kept]
    rows["study_time"] = dosing.study_time[kept]
    order = [factors[x] for x in ("period", "day") if x in factors]
    order = [pd.factorize(x, sort=True)[0] for x in order if not isinstance(x[0], str)]
    rows["occasion"] = number_occasions(subject, occasion, ~used, *order)
    again = np.zeros(len(table), dtype=bool)
    moment = combine(
        subject, occasion, rows["time"], rows["study_time"], used, rows.get("group", used)
    )
    again[kept] = pd.Index(moment).duplicated()
    if default and (header := table.columns.get("date")):
        again_later = again.copy()
        again_later[kept] &= count_within(table.text(header)[kept], moment) > 1
        problem = "a subject has one time on two dates: add a day column, or name this in group="
        table.refuse(again_later, header, problem)
    table.used.update(x for x in asked if x in table.headers)
    check_replicates(table, moment[used], again & table.kept, pooled)
    table.note(again, "Kept ROWS at a time that its subject already has, as a replicate.")
    table.kept = kept
    return pd.DataFrame(rows, table.cells.index[kept]).infer_objects(), levels
