"""Account for every column of a trial's table: it is used, harmless, or a reason to refuse."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import DataError
from ..tables.cells import Cells, count_within, each, split_quantity, to_number
from ..tables.clock import is_clock
from ..tables.headers import named, split_header
from ..tables.table import Table
from .outcomes import ESCALATION, EVALUABLE
from .words import kind_of, role_of, status_of, words, yes_or_no

PURPOSES = (
    "response", "dose", "level", "patient", "n", "cohort", "date", "status", "role", "follow_up",
)  # fmt: skip
FRACTION = re.compile(r"(\d+) ?(?:/|of|out of) ?(\d+)")
_AMOUNT = re.compile(
    r"(?:[mμun]?g|mcg|[mk]?i?u|gy|m?bq)(?:/(?:kg|m2|day|d|wk|week))*", re.IGNORECASE
)
_NEGATED = re.compile(r"\b(no|non|without) (dlt|tox)|(dlt|tox\w*) free")
_ABOUT_AN_EVENT = re.compile(r"date|onset|\b(days?|time) (of|to)\b|(dlt|tox\w*) (day|time|type)$")
_DERIVED = re.compile(r"\b(rate|percent\w*|pct|proportion|probability)\b|%", re.IGNORECASE)
_NOT_A_START = re.compile(
    r"\b(last|end|off|stop|death|review|entry|updat\w+|cut|visit|scan|respon|progress|efficacy)"
)
_LARGEST_COHORT = 30
_COULD_BE = {
    "dose": "a second dose",
    "level": "a second dose",
    "treatment": "a second drug or schedule",
    "n": "a group size",
    "status": "evaluability",
    "conduct": "evaluability",
    "follow_up": "follow-up",
    "role": "backfill or placebo",
}


def assign_columns(table: Table, given: Mapping[str, Any], ignore: Sequence[str]) -> list[str]:
    """Fill `table.columns`, and return the headers that are not used."""
    chosen = {x: named(table.headers, y, x) for x, y in given.items() if y not in (None, False)}
    ignored = [named(table.headers, name, "ignore") for name in ignore]
    free = [x for x in table.headers if x not in (*chosen.values(), *ignored)]
    free = [x for x in free if len(_filled(table, x)) or _needed_if_empty(table, x)]
    kinds: dict[Any, list[str]] = defaultdict(list)
    for header in free:
        kinds[kind_in(table, header)].append(header)
    columns = table.columns = chosen
    settled = {x for x, name in given.items() if name is not None}
    if "response" not in settled:
        columns["response"] = _outcome(table, kinds)
    if not {"dose", "level"} & set(columns):
        columns["dose"] = _dose(table, kinds)
    table.require("response")
    for header in () if "n" in settled else kinds.pop("people", ()):
        kinds["patient" if _holds_ids(table, header) else "n"].append(header)
    if "patient" not in settled and kinds["patient"]:
        columns["patient"] = max(kinds["patient"], key=lambda x: _id_rank(table, x))
    for purpose in "n", "cohort", "date", "status", "role", "follow_up":
        if purpose not in settled and kinds[purpose]:
            columns[purpose] = only_one(table, _preferred(purpose, kinds[purpose]), purpose)
        if given.get(purpose) is False:
            kinds.pop(purpose, None)
    for kind, headers in kinds.items():
        for header in (x for x in headers if x not in columns.values()):
            _check_unused(table, header, kind)
    return [x for x in table.headers if x not in columns.values()]


def _filled(table: Table, header: str) -> Cells:
    text = table.text(header)[table.kept]
    return text[text != ""]


def _needed_if_empty(table: Table, header: str) -> bool:
    """An empty column says nothing, unless it is the outcome or the trial has not begun."""
    kind = kind_of(header)
    outcome = kind == "toxicity" and not _ABOUT_AN_EVENT.search(words(header))
    return outcome or (not table.kept.any() and kind in ("dose", "level", "response", "cohort"))


def _numbers(cells: Cells) -> Any:
    return each(cells, lambda x: to_number(split_quantity(x)[0].replace(",", "."), "."), float)


def kind_in(table: Table, header: str) -> str | None:
    """What the header says, corrected by what the cells hold."""
    kind = kind_of(header)
    cells = _filled(table, header)
    if kind in ("remark", "harmless", "efficacy", "toxicity", "role", "patient") or not len(cells):
        return kind
    if is_clock(table, header):
        starts = kind not in ("follow_up", "adverse", "conduct", "status")
        if starts and not _NOT_A_START.search(words(header)):
            return "date" if kind in ("date", "dose", "people", "treatment", "n") else None
        return "follow_up" if kind == "follow_up" else None
    numbers = _numbers(cells)
    if kind == "status" and (numbers > 1).any():
        return "n"
    if kind == "date":  # "Enrolled" may be a count, and "Start" a day's number
        counts = re.fullmatch("enrolled|dosed", words(header)) and np.isfinite(numbers).all()
        return "people" if counts else kind
    if kind == "dose" and re.search(r"\b(cohort|group)\b", words(header)):
        return kind if has_amounts(table, header) else "cohort"
    if kind in (None, "treatment"):
        if any(role_of(x) not in ("", ESCALATION) for x in set(cells)):
            return "role"
        if any(status_of(x) not in ("", EVALUABLE) for x in set(cells)) and not kind:
            return "conduct" if all(map(status_of, set(cells))) else None
        drug = re.search(r"\b(drug|agent|partner)\b", words(header)) and np.isfinite(numbers).any()
        return "dose" if drug or has_amounts(table, header) else kind
    return kind


def has_amounts(table: Table, header: str) -> bool:
    units = {split_quantity(x)[1] for x in set(_filled(table, header))}
    return any(map(_AMOUNT.fullmatch, units | {split_header(header).unit}))


def _could_be_outcomes(table: Table, header: str, counts: bool) -> bool:
    """Whether most of the cells read as toxicities or, if rows may be groups, as their `counts`."""
    cells = _filled(table, header)
    fits = each(cells, lambda x: yes_or_no(x) >= 0 or bool(FRACTION.fullmatch(x)), bool)
    numbers = _numbers(cells)
    known = ~each(cells, lambda x: bool(status_of(x)), bool)
    if not counts and (numbers > 1).any():
        return False
    return bool(known.any()) and (fits | (numbers % 1 == 0))[known].mean() > 0.5


def _outcome(table: Table, kinds: dict[Any, list[str]]) -> str:
    """A column that is named for toxicity, or else a plain response with no rival."""
    grouped = bool(kinds["n"] or kinds["people"] or "n" in table.columns)
    negated = [x for x in kinds["toxicity"] if _NEGATED.search(x.casefold().replace("_", " "))]
    toxic = [x for x in kinds["toxicity"] if not _ABOUT_AN_EVENT.search(words(x))]
    toxic = [x for x in toxic if x not in negated and not _DERIVED.search(x.replace("_", " "))]
    if toxic:
        graded = [x for x in toxic if re.search(r"\bgrade$|^(max|worst|highest)", words(x))]
        rivals = [x for x in toxic if x not in graded and _could_be_outcomes(table, x, grouped)]
        plain = [x for x in toxic if re.fullmatch(r"dlts?( \w+)?", words(x)) and x not in graded]
        if found := list(dict.fromkeys(plain + rivals)) or [x for x in toxic if x not in graded]:
            return only_one(table, found, "response", "toxicity")
    others = [x for kind in ("toxicity", "adverse", None) for x in kinds[kind]]
    others = [x for x in others if x in negated or _could_be_outcomes(table, x, counts=False)]
    if not kinds["response"] or kinds["toxicity"]:
        problem = f"no column among {table.headers[:40]} plainly says who had a toxicity"
        raise DataError(f"{problem}: name it by response=")
    return only_one(table, kinds["response"] + others, "response", "toxicity")


def _dose(table: Table, kinds: dict[Any, list[str]]) -> str:
    """A plain "dose" comes before any other column that speaks of one."""
    plain = [x for x in kinds["dose"] if split_header(x).name in ("dose", "dosage", "exdose")]
    assay = [x for x in kinds[None] if split_header(x).name in ("conc", "stimulus", "x")]
    if not (found := plain or kinds["dose"] or kinds["level"] or assay):
        raise DataError(f"no dose column among {table.headers[:40]}: name it by dose=")
    if len(found) > 1:
        problem = f"columns {found[0]!r} and {found[1]!r} could both be the dose, or two drugs'"
        raise DataError(f"{problem}: name one by dose= and, to set it aside, the other by ignore=")
    return found[0]


def _holds_ids(table: Table, header: str) -> bool:
    """Whether a column such as "Patients" numbers them, or counts them."""
    cells, outcomes = _filled(table, header), _filled(table, table.columns["response"])
    numbers = _numbers(cells)
    if (_numbers(outcomes) > 1).any() or not len(cells) or (numbers == 0).any():
        return False
    if np.isnan(numbers).any() or numbers.min() > _LARGEST_COHORT:
        return True
    if not np.isfinite(_numbers(outcomes)).any() and numbers.max() > 1:  # "yes" counts nobody
        return True
    distinct = len(set(numbers))
    runs_on = distinct >= max(3, 0.7 * len(cells)) and np.ptp(numbers) <= distinct + 1
    if not (runs_on and numbers.min() <= 1) and numbers.max() <= _LARGEST_COHORT and distinct < 8:
        return False
    doses = _filled(table, table.columns.get("dose") or table.columns["level"])
    if runs_on and len(set(doses)) < len(doses) and words(header) not in ("n", "total"):
        return True
    advice = f"pass n={header!r} if it is, or patient={header!r} or n=False if it numbers them"
    raise DataError(f"column {header!r} may not be the number of subjects: {advice}")


def _id_rank(table: Table, header: str) -> tuple[bool, bool]:
    """A bare "ID" or a record's number may count the rows, so a patient's own id comes first."""
    name = words(header)
    return name == "usubjid", not re.match(r"(id|no|nr|num|number|record)\b", name)


def _preferred(purpose: str, headers: list[str]) -> list[str]:
    """The date of the first dose outranks that of enrolment, and evaluability a general status."""
    best = {"date": r"dos|start|\bc 1 d 1|day 1|treat|sdt|stdt", "status": "eval|assess|dlt"}
    return [x for x in headers if re.search(best.get(purpose, ""), words(x))] or headers


def only_one(table: Table, headers: list[str], option: str, purpose: str = "") -> str:
    """The first of columns that say the same."""
    first, *others = headers
    for other in (x for x in others if not _same(table, first, x)):
        problem = f"columns {first!r} and {other!r} could both be the {purpose or option}"
        raise DataError(f"{problem}: choose one with {option}=, or set one aside with ignore=")
    return first


def _same(table: Table, first: str, second: str) -> bool:
    def meanings(header: str) -> list[Any]:
        cells = table.text(header)[table.kept]
        numbers = np.fmin(each(cells, yes_or_no, float), _numbers(cells))
        return np.where(np.isnan(numbers), each(cells, words), numbers).tolist()

    return meanings(first) == meanings(second)


def _check_unused(table: Table, header: str, kind: str | None) -> None:
    """Refuse a column that could change the decision, unless it only repeats one that is used."""
    columns = table.columns
    cells = table.text(header)[table.kept]
    drugs = [y for x, y in columns.items() if re.fullmatch(r"dose(_\d+)?", x)] or [columns["level"]]
    doses = [table.text(x)[table.kept] for x in drugs]
    if kind == "toxicity" and _ABOUT_AN_EVENT.search(words(header)):
        outcome = each(table.text(columns["response"]), yes_or_no, float)
        dated = each(table.text(header), lambda x: bool(re.search("[1-9]", x)), bool)
        problem = f"dates a toxicity where {columns['response']!r} has none: correct it"
        table.refuse(dated & (outcome == 0), header, f"{problem}, or pass ignore={header!r}")
    if kind not in _COULD_BE or not len(_filled(table, header)):
        return
    follows_dose = (count_within(cells, *doses) == 1).all()
    varies = len(set(map(words, cells))) > 1
    if kind == "level" and follows_dose:
        return
    if kind == "treatment":
        named_by_dose = follows_dose and re.search(r"\b(arm|group|treatment|trt)\b", words(header))
        by_cohort = "cohort" in columns and _same(table, header, columns["cohort"])
        regimens = re.search(r"\+|BID|QD", str(set(cells)))
        if not varies or by_cohort or (named_by_dose and (len(drugs) > 1 or not regimens)):
            return
    repeats = kind in columns and _same(table, header, columns[kind])
    if repeats and (kind != "dose" or re.search("plan|actual|assign|nominal|level", words(header))):
        return
    if "status" in columns and re.fullmatch(r"(patient |subject )?status", words(header)):
        return  # a standing in the study, beside evaluability
    purpose = "status" if kind == "conduct" else kind
    use = f", or {purpose}={header!r} if it is" if purpose in PURPOSES and kind != "dose" else ""
    problem = f"column {header!r} is not used, but could be {_COULD_BE[kind]}"
    raise DataError(f"{problem}: pass ignore={header!r} if it does not bear on the decision{use}")
