"""What is known of each subject beside their doses and samples."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells, Floats, Mask, combine, count_within, each, split_quantity
from ..tables.headers import named, spelling, split_header
from ..tables.table import Table
from .columns import could_be_covariate, is_usual_covariate, note_columns
from .groups import label_rows, read_factor
from .study import Study
from .vocabulary import SYNONYMS

_UNKNOWN = re.compile(
    r"\?+|unk|unknown|missing|nd|nr|nk|not (done|known|recorded|reported)|#.+[!?]"
)
_MISSING_CODES = (-99, -999)
_WORD_UNIT = re.compile(r"(?<=\d) ?(y|yrs?|years?|months?|cm|lbs?|m2|kg/m2|ml/min.*)$", re.I)
_FEWEST_NUMBERS = 0.75  # the share of a column's distinct cells that makes it numeric


class Owners(NamedTuple):
    """For each row: its subject's place among the `labels`, or -1; and whether it was selected.

    `order` lists the rows from the earliest to the latest.
    """

    labels: pd.Index
    place: Cells
    selected: Mask
    order: Cells


def find_owners(
    table: Table, rows: pd.DataFrame, ids: Cells, profile: Cells, time: Floats, selected: Mask
) -> Owners:
    """Tie doses and rows with no result to the subjects of `rows`, which are the rows in use."""
    codes, labels = pd.factorize(rows["subject"])
    kept = table.kept
    place = np.full(len(table), -1)
    occasion = np.full(len(table), np.inf)
    for key in combine(ids), combine(ids, profile):
        sure = count_within(codes, key[kept]) == 1
        sample = np.full(key.max() + 1, -1)
        sample[key[kept][sure]] = np.flatnonzero(sure)
        sample = sample[key]
        place = np.where(sample < 0, place, codes[sample])
        occasion = np.where(sample < 0, np.inf, rows["occasion"].to_numpy()[sample])
    place[kept] = codes
    occasion[kept] = rows["occasion"]
    return Owners(pd.Index(labels, name="subject"), place, selected, np.lexsort((time, occasion)))


def read_covariates(
    table: Table, owners: Owners, factors: Iterable[str]
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Each subject's earliest value in each column that describes them; and those that change."""
    also = {*factors, *filter(is_usual_covariate, table.used)} - set(table.columns.values())
    also.add(table.columns.get("sex", ""))
    free = set(table.free_headers())
    found = {}
    changing = []
    in_use = table.kept
    for header in table.headers:
        if header not in free | also or not could_be_covariate(table, header):
            continue
        table.kept = (owners.place >= 0) & (table.text(header) != "")
        if np.bincount(owners.place[table.kept]).max(initial=0) > 1:
            table.kept &= owners.selected  # but a value that is written once holds for every row
        rows = owners.order[table.kept[owners.order]]
        values = pd.Series(_read_column(table, header)[rows], owners.place[rows]).dropna()
        baseline = values[~values.index.duplicated()]
        changes = bool((values != baseline.reindex(values.index)).any())
        baseline = baseline.reindex(range(len(owners.labels)))
        is_treatment = changes and header not in free and not is_usual_covariate(header)
        if _describes_subjects(header, values, baseline, changes) and not is_treatment:
            found[header] = baseline.set_axis(owners.labels)
            changing += [header] * changes
    table.kept = in_use
    note_columns(table, found, changing)
    return pd.DataFrame(found, owners.labels), tuple(changing)


def _describes_subjects(header: str, values: pd.Series, baseline: pd.Series, changes: bool) -> bool:
    """Not if the column is empty, is the same for all, or only names the rows or the subjects."""
    if values.empty or is_usual_covariate(header):
        return not values.empty
    is_text = values.dtype.kind != "f"
    if changes:
        return not (values.is_unique and (is_text or bool((values.diff().abs() == 1).mean() > 0.5)))
    distinct = baseline.nunique(dropna=False)
    return len(baseline) == 1 or (distinct > 1 and not (is_text and distinct == len(baseline) > 5))


def _read_column(table: Table, header: str) -> Cells:
    """Numbers, with NaN for a missing one, if nearly all cells are; else text, with None."""
    text = None
    if not table.is_plain(header):
        text = each(table.text(header), lambda x: "" if _UNKNOWN.fullmatch(x.lower()) else x)
        if len({x[1].lower() for x in map(_WORD_UNIT.search, set(text[table.kept])) if x}) == 1:
            text = each(text, lambda x: _WORD_UNIT.sub("", x))
        cells = set(text[table.kept]) - {""}
        words = {x for x in cells if not split_quantity(x)[0]}
        share = 0.5 if is_usual_covariate(header) else _FEWEST_NUMBERS
        if len(cells) - len(words) < share * len(cells):
            return _as_text(table, header, text)
        worded = each(text, words.__contains__, bool)
        table.note(worded, f"Took {header!r} as missing in ROWS, where it is not a number.")
        text = np.where(worded, "", text)
    try:
        numbers = table.numbers(header, text)
    except DataError as error:
        table.notes.append(f"Read {header!r} as text: {error}.")
        return _as_text(table, header, table.text(header))
    coded = np.isin(numbers, _MISSING_CODES)
    table.note(coded, f"Took {header!r} as missing in ROWS, where it is -99 or -999.")
    return np.where(coded, np.nan, numbers)


def _as_text(table: Table, header: str, text: Cells) -> Cells:
    levels = each(read_factor(table, header), str)
    levels[(text == "") | (text == "-99")] = None
    return levels


def find_covariate(study: Study, name: str) -> str:
    """The column of `study.covariates` that a name means. "weight" also finds "WT (kg)"."""
    headers = list(study.covariates.columns)
    try:
        return named(headers, name, "covariates")
    except DataError:
        words = next((x for x in SYNONYMS if spelling(name) in x), ())
        if len(found := [x for x in headers if split_header(x).name in words]) == 1:
            return found[0]
        raise


def without_groups_of(study: Study, covariates: Iterable[str]) -> Study:
    """The study, no longer split by the factors that these covariates stand for."""
    headers = {find_covariate(study, name) for name in covariates}
    factors = study.factors
    if factors is None or not (
        gone := [x for x in factors.columns if study.columns.get(x, x) in headers]
    ):
        return study
    left = factors.drop(columns=gone)
    labels = label_rows({x: left[x].to_numpy() for x in left.columns}) if left.shape[1] else ""
    labels = pd.Series(labels, factors.index)
    left = left.set_axis(pd.Index(labels, name="group"))
    left = left[~left.index.duplicated()]

    def regrouped(rows: pd.DataFrame) -> pd.DataFrame:
        return (
            rows.assign(group=rows["group"].map(labels))
            if len(left) > 1
            else rows.drop(columns="group")
        )

    note = f"Not split by {' or '.join(gone)}: it is a covariate."
    changes = {"samples": regrouped(study.samples), "predose": regrouped(study.predose)}
    return replace(
        study, **changes, factors=left if len(left) > 1 else None, notes=(*study.notes, note)
    )
