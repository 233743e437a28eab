"""The columns that a trial's model needs beyond one dose and a toxicity."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

import numpy as np

from ..errors import DataError
from ..tables.cells import Cells, Floats, each, label_key
from ..tables.headers import meant, named, spelling, split_header
from ..tables.table import Table
from .columns import has_amounts, kind_in, only_one
from .words import kind_of, role_of, status_of, words, yes_or_no

_BETWEEN_DRUGS = re.compile(r"\s*[+;&]\s*|,\s+|\s*/\s*(?=\d)")
_ORDINALS = r"\b(1|a|i|first)\b", r"\b(2|b|ii|second)\b", r"\b(3|c|iii|third)\b"
_RESPONDED = r"cr|pr|(complete|partial) (response|remission)|respon(se|der|ded)|success"
_DID_NOT = r"sd|pd|(stable|progressive) disease|progression|(no|non|not) ?respon\w+|failure"
_UNASSESSED = r"not (done|assessed|available|known)|nd|unknown|too early"
_ASSESSABLE = re.compile(r"evaluab|assessab|\beval\b")
_ABOUT_AN_ASSESSMENT = re.compile(r"\b(date|days?|time|duration|type|site|size|comments?)\b")


@dataclass(frozen=True)
class Needs:
    """`outcomes` gives the kind of each beside the `toxicity`. `doses` are the protocol's."""

    drugs: int = 1
    toxicity: str = "toxicity"
    outcomes: Mapping[str, str] = field(default_factory=dict)
    strata: Sequence[str] = ()
    doses: Sequence[Any] = ()

    @classmethod
    def implied_by(cls, options: Mapping[str, Any]) -> Needs:
        outcomes = {"efficacy": "binary"} if options.get("efficacy") else {}
        return cls(int(np.size(options.get("dose") or "")), outcomes=outcomes)

    @property
    def further_doses(self) -> list[str]:
        return [f"dose_{k}" for k in range(2, self.drugs + 1)]

    @property
    def purposes(self) -> dict[str, str]:
        """By outcome and stratum. A trial's "response" is its toxicity, so another is set apart."""
        return {
            x: "other response" if x == "response" else x for x in (*self.outcomes, *self.strata)
        }

    @property
    def aliases(self) -> dict[str, str]:
        """The purpose of each option that is named for an outcome or a stratum."""
        return dict.fromkeys(("toxicity", self.toxicity), "response") | self.purposes


def find_columns(
    table: Table, needs: Needs, options: Mapping[str, Any], given: Mapping[str, Any], ignore: Any
) -> tuple[Table, dict[str, Any]]:
    """The table, with a column for each drug, and the options with a header for each need."""
    found: Any = {needs.aliases.get(x, x): y for x, y in options.items() if y is not None}
    spoken_for = [x for y in (*found.values(), ignore) for x in np.ravel(y).tolist()]
    taken = {meant(table.headers, x) for x in spoken_for if isinstance(x, str)}
    for name, purpose in needs.purposes.items():
        free = [x for x in table.headers if x not in taken]
        same = [x for x in free if spelling(name) in (spelling(x), split_header(x).name)]
        if found.get(purpose):
            found[purpose] = named(table.headers, found[purpose], name)
        elif fits := same or _efficacies(table, free) * (needs.outcomes.get(name) == "binary"):
            taken |= set(fits)
            found[purpose] = only_one(table, fits, name)
        elif name not in given:
            problem = f"the model needs {name}, and no column among {table.headers[:40]} has it"
            everyone = f", or give everyone's by given={{{name!r}: ...}}" * (name in needs.strata)
            raise DataError(f"{problem}: name it by {name}={everyone}")
    if np.size(found.get("dose")) not in (1, needs.drugs):
        raise DataError(f"dose= names {np.size(found['dose'])} columns, for {needs.drugs} drug(s)")
    if needs.drugs > 1 and not found.get("level"):
        table, headers = _drug_columns(table, needs, found.get("dose"), taken)
        found |= dict(zip(["dose", *needs.further_doses], headers, strict=True))
    elif np.ndim(found.get("dose")):
        (found["dose"],) = found["dose"]
    return table, found


def _efficacy(cell: str) -> float:
    """1, 0, NaN if it has not been assessed, or -1 if it cannot be read."""
    if (
        not cell
        or status_of(cell) not in ("", "evaluable")
        or re.fullmatch(_UNASSESSED, words(cell))
    ):
        return np.nan
    meanings = (x for x, y in ((1.0, _RESPONDED), (0.0, _DID_NOT)) if re.fullmatch(y, words(cell)))
    return next(meanings, np.nan_to_num(yes_or_no(cell), nan=-1))


def _efficacies(table: Table, headers: list[str]) -> list[str]:
    """Columns that are named for efficacy. Of several, those that read as it."""
    named_so = [x for x in headers if kind_of(x) in ("efficacy", "response") or words(x) == "eff"]
    named_so = [x for x in named_so if not _ASSESSABLE.search(words(x))]
    named_so = [x for x in named_so if not _ABOUT_AN_ASSESSMENT.search(words(x))]
    named_so = [
        x for x in named_so if not re.search(r"surviv|progress|\bp[kd]\b|death|dead|died", words(x))
    ]
    readable = [x for x in named_so if not (each(table.text(x), _efficacy, float) < 0).any()]
    return readable or named_so


def _drug_columns(table: Table, needs: Needs, stated: Any, taken: Any) -> tuple[Table, list[str]]:
    """A column for each drug, in the protocol's order."""
    free = [x for x in table.headers if x not in taken and "level" not in words(x)]
    headers = [x for x in free if kind_in(table, x) == "dose"]
    if not table.kept.any():  # with no patients yet, only the headers can tell
        drugs = (x for x in free if has_amounts(table, x) or re.match("drug|agent", words(x)))
        headers = [*dict.fromkeys([*headers, *drugs])]
    headers = [named(table.headers, x, "dose") for x in np.ravel(stated)] if stated else headers
    if len(headers) == 1:
        return _split(table, headers[0], needs.drugs)
    advice = "name them, in the protocol's order, by dose=('first', 'second')"
    if len(headers) != needs.drugs:
        problem = f"the model needs a dose column for each of {needs.drugs} drugs"
        raise DataError(f"{problem}, and {table.headers[:40]} has {len(headers)}: {advice}")
    if stated:
        return table, headers
    bare = {x: words(re.sub(r"[(\[/].*", "", x)) for x in headers}  # "mg/m2" numbers nothing
    numbered = [[x for x in headers if re.search(y, bare[x])] for y in _ORDINALS]
    ordered = [*dict.fromkeys(x[0] for x in numbered[: needs.drugs] if len(x) == 1)]
    if len(ordered) == needs.drugs:
        return table, ordered
    amounts = {x: dose_numbers(table, x)[table.kept].tolist() for x in headers}
    readings = {tuple(zip(*map(amounts.get, x), strict=True)): x for x in permutations(headers)}
    listed = {x: sum(dose in needs.doses for dose in x) for x in readings}
    best, *ties = (x for x in readings if listed[x] == max(listed.values()))
    if ties:
        raise DataError(f"columns {headers} could be the drugs in either order: {advice}")
    return table, list(readings[best])


def _split(table: Table, header: str, drugs: int) -> tuple[Table, list[str]]:
    """From one column with cells such as "1 + 50"."""
    text = table.text(header)
    parts = [[x] * drugs if role_of(x) else _BETWEEN_DRUGS.split(x.strip("()[]")) for x in text]
    problem = f"needs a dose of each of {drugs} drugs, as in '1 + 50', or a column for each"
    table.refuse(np.array([len(x) != drugs for x in parts], bool), header, problem)
    names = [f"{header}, drug {k + 1}" for k in range(drugs)]
    columns = {x: [[*y, *[""] * drugs][k] for y in parts] for k, x in enumerate(names)}
    split = table.with_cells(table.cells.drop(columns=header).assign(**columns))
    split.units |= dict.fromkeys(names, table.units[header]) if header in table.units else {}
    return split, names


def dose_numbers(table: Table, header: str) -> Floats:
    text = each(table.text(header), lambda x: re.sub(r"(?i)^(dose level|level|dl) ?", "", x))
    text = each(text, lambda x: "0" if role_of(x) == "placebo" else x)
    doses = table.numbers(header, text)
    table.refuse(np.isnan(doses), header, "no value: fill it in, or remove the row")
    return doses


def further_values(table: Table, needs: Needs, given: Mapping[str, Any]) -> dict[str, Cells]:
    """By purpose: the other drugs' doses, the other outcomes, which may be NaN, and the strata."""
    columns = table.columns
    found = {x: dose_numbers(table, columns[x]) for x in needs.further_doses if x in columns}
    for name, kind in needs.outcomes.items():
        header = columns[purpose := needs.purposes[name]]
        found[purpose] = _binary(table, header) if kind == "binary" else _measured(table, header)
    for name in sorted(set(given) - set(needs.strata)):
        raise DataError(f"given: the model has no column {name!r}")
    for name in needs.strata:
        if (header := columns.get(name)) is None:
            found[name] = np.full(len(table), given[name], object)
            continue
        text = table.text(header)
        table.refuse(text == "", header, "no value")
        if name in given:
            differs = each(text, label_key) != label_key(given[name])
            table.refuse(differs, header, f"is not {given[name]!r}, as given= says")
        numeric = all(re.fullmatch(r"-?\d+[.,]\d+|-?[1-9]\d*|0", x) for x in text[table.kept])
        found[name] = table.numbers(header) if numeric else table.labels(header)
    return found


def _binary(table: Table, header: str) -> Floats:
    text = table.text(header)
    values = each(text, _efficacy, float)
    problem = "must be yes or no, CR, PR, SD or PD, or empty if it has not been assessed"
    table.refuse(values < 0, header, problem)
    if each(text, lambda x: words(x) in ("cr", "pr", "sd", "pd"), bool)[table.kept].any():
        table.notes.append(f"In {header!r}, took CR and PR as responses, and SD and PD as none.")
    for other in table.free_headers():
        if kind_of(other) == "efficacy" and _ASSESSABLE.search(words(other)):
            unfit = (each(table.text(other), yes_or_no, float) == 0) & ~np.isnan(values)
            table.refuse(unfit, header, f"{other!r} says that it cannot be evaluated: empty it")
    return values


def _measured(table: Table, header: str) -> Floats:
    text = table.text(header)
    return table.numbers(header, np.where(np.isnan(each(text, _efficacy, float)), "", text))
