"""Subjects' covariates as standardised columns x, and the words for each column's effect."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ....data import DataError, Study
from ....data.pk.covariates import find_covariate
from ....data.tables.cells import label_key, label_text, natural_key
from ...arrays import Array

type Chosen = Sequence[str] | Mapping[str, str | None]

MOST_COLUMNS = 30
KINDS = ("power", "linear", "category")
_MOST_MISSING = 0.25
_CATEGORY_SCALE = 0.5  # about an indicator's SD


class Covariate:
    """One covariate. Its columns are log(value / median) for a "power", value - median if it is
    "linear", or an indicator of each level of a "category" but the first; each over its `scale`.
    """

    def __init__(self, name: str, values: pd.Series, kind: str | None = None) -> None:
        known = values.dropna()
        numeric = pd.api.types.is_numeric_dtype(known) and known.dtype != bool
        if kind is None:
            kind = "power" if numeric and known.min() > 0 else "linear"
            kind = kind if numeric and known.nunique() > 2 else "category"
        if kind not in KINDS:
            raise ValueError(f"a covariate's kind is one of {KINDS}, not {kind!r}")
        if known.map(label_key).nunique() < 2:
            raise DataError(
                f"the covariate {name!r} has fewer than two values, so it has no effect"
            )
        if kind != "category" and not (numeric and (kind == "linear" or known.min() > 0)):
            raise DataError(f"the covariate {name!r} has values that cannot be taken as {kind}")
        self.name, self.kind, self.levels = name, kind, []
        if kind == "category":
            spelt = {label_key(x): label_text(x) for x in known[::-1]}
            self.levels = sorted(spelt.values(), key=natural_key)
            self.reference: Any = self.levels[0]
            self.usual: Any = spelt[known.map(label_key).mode()[0]]
            self.scale = _CATEGORY_SCALE
        else:
            self.reference = self.usual = float(known.median())
            self.scale = float(np.std(np.log(known) if kind == "power" else known))

    @property
    def labels(self) -> list[str]:
        several = len(self.levels) > 2
        return [f"{self.name}: {x}" for x in self.levels[1:]] if several else [self.name]

    def columns(self, values: pd.Series) -> Array:
        if self.kind == "category":
            codes = pd.Index(map(label_key, self.levels)).get_indexer(
                pd.Index(values.map(label_key))
            )
            bad, wanted = codes < 0, f"one of {self.levels}"
            columns = codes[:, None] == np.arange(1, len(self.levels))
        else:
            numbers = np.asarray(pd.to_numeric(values, errors="coerce"), float)[:, None]
            with np.errstate(invalid="ignore", divide="ignore"):
                power = self.kind == "power"
                columns = np.log(numbers / self.reference) if power else numbers - self.reference
            bad, wanted = ~np.isfinite(columns[:, 0]), "a number" + " above 0" * power
        if bad.any():
            raise DataError(f"{self.name} must be {wanted}, not {values[bad].tolist()[0]!r}")
        return columns / self.scale

    def __str__(self) -> str:
        if self.kind == "category":
            return f"{self.name} as a category, against {self.reference}"
        form = "a power of its ratio to" if self.kind == "power" else "a rate about"
        return f"{self.name} as {form} {self.reference:.4g}"


class Covariates:
    """`values` has x for each of the model's subjects, and `headers` each one's source column."""

    def __init__(self, study: Study, chosen: Chosen, subjects: pd.Index) -> None:
        kinds = chosen if isinstance(chosen, Mapping) else dict.fromkeys(chosen)
        self.headers = {name: find_covariate(study, name) for name in kinds}
        if len(set(self.headers.values())) < len(kinds):
            raise DataError(f"two covariates name one column: {self.headers}")
        self.each: list[Covariate] = []
        self.notes: list[str] = []
        columns = [np.zeros((len(subjects), 0))]
        for name, header in self.headers.items():
            values = study.covariates[header].reindex(subjects)
            self.each.append(covariate := Covariate(name, values, kinds[name]))
            columns.append(covariate.columns(self._imputed(covariate, values)))
            if header in study.changing:
                self.notes.append(f"{name} changes within some subjects, so its baseline is used.")
        self.values = np.hstack(columns)
        self.labels = [label for x in self.each for label in x.labels]
        self.columns = [f"covariate {k}" for k in range(len(self.labels))]  # of x, in a table
        if len(self.labels) > MOST_COLUMNS:
            raise DataError(
                f"the covariates and their levels are above the limit of {MOST_COLUMNS}"
            )
        if self.each:
            self.notes.insert(0, f"Took {'; '.join(map(str, self.each))}.")

    def _imputed(self, covariate: Covariate, values: pd.Series) -> pd.Series:
        if not (missing := values.isna()).any():
            return values
        named = ", ".join(map(str, values.index[missing][:8])) + ", …" * int(missing.sum() > 8)
        said = (
            f"{covariate.name} is missing for {missing.sum()} of {len(values)} subjects ({named})"
        )
        if missing.mean() > _MOST_MISSING:
            raise DataError(f"{said}: fill it in, or leave it out of covariates=")
        self.notes.append(f"{said}, who were given {covariate.usual}.")
        return values.astype(object).where(~missing, covariate.usual)

    def coded(self, given: Mapping[str, Any] | pd.DataFrame, partly: bool = False) -> Array:
        """x for one subject's values, or a table's rows. If `partly`, any left out are NaN."""
        table = given if isinstance(given, pd.DataFrame) else pd.DataFrame([dict(given)])
        names = {
            label_key(x): name for name, header in self.headers.items() for x in (name, header)
        }
        found = {names[label_key(x)]: table[x] for x in table if label_key(x) in names}
        if table is not given and (unknown := [x for x in table if label_key(x) not in names]):
            raise DataError(f"the model has the covariates {list(self.headers)}, and not {unknown}")
        if not partly and (missing := [x for x in self.headers if x not in found]):
            raise DataError(f"a new subject needs a value for the covariates {missing}")
        columns = [
            x.columns(found[x.name])
            if x.name in found
            else np.full((len(table), len(x.labels)), np.nan)
            for x in self.each
        ]
        return np.hstack([np.zeros((len(table), 0)), *columns])
