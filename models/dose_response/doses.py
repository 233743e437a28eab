"""Doses in their partial order. A dose of several drugs is a tuple, and a list of them a matrix."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array

type Dose = Any  # a number, or a tuple with a number for each drug


def as_dose(values: Any) -> Dose:
    return tuple(map(float, values)) if np.ndim(values) else float(values)


def amounts(dose: Dose) -> tuple[float, ...]:
    return dose if type(dose) is tuple else (dose,)


def listed(doses: Array) -> list[Dose]:
    return doses.tolist() if doses.ndim == 1 else list(map(tuple, doses.tolist()))


def dose_text(dose: Dose, form: str = "g") -> str:
    return " + ".join(format(x, form) for x in dose) if type(dose) is tuple else format(dose, form)


def as_cell(value: Any) -> Any:
    """For a table: a combination as text, and anything else as it is."""
    return dose_text(value) if type(value) is tuple else value


def dose_index(doses: Array) -> pd.Index:
    if doses.ndim == 1:
        return pd.Index(doses, name="dose")
    return pd.MultiIndex.from_arrays(list(doses.T), names=drug_names(doses.shape[1]))


def drug_names(count: int) -> list[str]:
    return [f"dose_{k}" for k in range(1, count + 1)]


def _any_drug(mask: Array) -> Array:
    return mask if mask.ndim == 1 else mask.any(axis=1)


def at(doses: Array, dose: Dose | None) -> Array:
    return np.zeros(len(doses), bool) if dose is None else ~_any_drug(doses != dose)


def above(doses: Array, dose: Dose, factor: float = 1.0) -> Array:
    """Whether each has more than `factor` times `dose` of any drug."""
    return _any_drug(doses > (dose if factor == 1 else np.multiply(factor, dose)))


def skips(doses: Array, dose: Dose) -> Array:
    """Whether each passes over a level of any drug, on the way up from `dose`."""
    following = np.where(doses > dose, doses, np.inf).min(axis=0)
    return _any_drug(doses > following)


def raises_several(doses: Array, dose: Dose) -> Array:
    """Whether each combination has more than `dose` of two drugs or more."""
    return (doses > dose).sum(axis=1) > 1


def at_most(doses: Array) -> Array:
    """[i, j] says that dose i has no more of any drug than dose j."""
    table = doses.reshape(len(doses), -1)
    return (table[:, None] <= table).all(axis=2)


def lowest(doses: Array) -> int:
    """The place of the first dose that has no other below it."""
    return 0 if doses.ndim == 1 else int(at_most(doses).sum(axis=0).argmin())
