"""What is known of each subject beside their doses and samples."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from ..errors import DataError
from ..tables.cells import Cells
from ..tables.headers import named, spelling, split_header
from ..tables.table import Table
from .groups import label_rows
from .study import Study

_SYNONYMS = (
    {"weight", "wt", "wgt", "bw", "bodyweight", "bodywt", "wtbl", "weightbl"},
    {"height", "ht", "hgt", "htbl"},
    {"sex", "gender"},
    {"age", "aage"},
    {"crcl", "clcr", "creatinineclearance"},
)


def read_covariates(table: Table, subject: Cells) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Each subject's first value in the columns that have no role; and the ones that change."""
    used = {x for role, x in table.columns.items() if role != "sex"}
    rows = table.cells.loc[table.kept, [x for x in table.headers if x not in used]]
    for header in rows:
        numbers = pd.to_numeric(rows[header], errors="coerce").astype(float)
        rows[header] = numbers if numbers.notna().any() else rows[header].astype(object)
    by_subject = rows.groupby(pd.Index(subject, name="subject"))
    return by_subject.first(), tuple(x for x in rows if by_subject[x].nunique().max() > 1)


def find_covariate(study: Study, name: str) -> str:
    """The column of `study.covariates` that a name means. "weight" also finds "WT (kg)"."""
    headers = list(study.covariates)
    try:
        return named(headers, name, "covariates")
    except DataError:
        words = next((x for x in _SYNONYMS if spelling(name) in x), ())
        if len(found := [x for x in headers if split_header(x).name in words]) == 1:
            return found[0]
        raise


def without_groups_of(study: Study, covariates: Iterable[str]) -> Study:
    """The study, no longer split by the factors that these covariates stand for."""
    headers = {find_covariate(study, name) for name in covariates}
    factors = study.factors
    if factors is None or not (gone := [x for x in factors if study.columns.get(x, x) in headers]):
        return study
    left = factors.drop(columns=gone)
    labels = label_rows({x: left[x].to_numpy() for x in left}) if left.shape[1] else ""
    labels = pd.Series(labels, factors.index)
    left = left.set_axis(pd.Index(labels, name="group")).drop_duplicates()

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
