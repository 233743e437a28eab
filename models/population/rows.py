"""A study's samples in the order and coding that the kernels want."""

import numpy as np
import pandas as pd

from ...data import DataError, Study
from ...data.study import name_rows
from .form import Scale

MOST_SAMPLES = 1_000_000


def rises_from_zero(study: Study) -> bool:
    """Whether the pooled curve starts with nothing and climbs to a later peak."""
    samples = study.samples
    at_start = (samples["time"] == 0) & ~samples["censored"]
    later = samples[(samples["time"] > 0) & (samples["concentration"] > 0)]
    if at_start.sum() > len(study.predose) or later.empty:
        return False
    level = (later["concentration"] / later.get("dose", 1.0)).apply(np.log) - later["censored"]
    # Nearby clock times count as one.
    by_time = level.groupby(np.round(2 * np.log(later["time"] / later["time"].min()))).mean()
    return bool(by_time.to_numpy().argmax() > 0)


def coded_rows(study: Study, scale: Scale) -> tuple[pd.DataFrame, pd.Index]:
    """The samples with subjects as codes and `value` on the model's scale, and the subjects.

    `position` is a row's place in `study.samples`. The order does not depend on the source's.
    Subjects with one design come together, so that they share a factorisation.
    """
    samples = study.samples
    if scale not in ("log", "linear"):
        raise ValueError(f"scale must be 'log' or 'linear', not {scale!r}")
    if len(samples) > MOST_SAMPLES:
        raise DataError(f"{len(samples):,} samples is more than the limit of {MOST_SAMPLES:,}")
    concentration = samples["concentration"].to_numpy(float)
    if scale == "log" and (concentration <= 0).any():
        raise DataError(
            f"{name_rows(samples.index[concentration <= 0])}, column "
            f"{study.columns.get('concentration', 'concentration')!r}: a negative concentration "
            "has no logarithm. Correct it, give lloq= to censor it, or use scale='linear'"
        )
    codes, subjects = pd.factorize(samples["subject"], sort=True)
    rows = pd.DataFrame(
        {
            "subject": codes,
            "group": 0,
            "time": samples["time"].to_numpy(float),
            "dose": samples["dose"].to_numpy(float) if "dose" in samples else 1.0,
            "concentration": concentration,
            "value": np.log(concentration) if scale == "log" else concentration,
            "censored": samples["censored"].to_numpy(bool),
            "position": np.arange(len(samples)),
        },
        index=samples.index,
    )
    return rows, pd.Index(subjects, name="subject")


def kernel_order(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort rows so that subjects with one design come together, whatever the source's order."""
    subject = rows["subject"].to_numpy()
    ranks = rows[["group", "dose", "time"]].rank(method="dense")
    marks = pd.util.hash_pandas_object(ranks, index=False).to_numpy() >> np.uint64(40)
    design = np.bincount(subject, marks)[subject]
    rows = rows.iloc[
        np.lexsort((rows["value"], rows["censored"], rows["time"], rows["group"], subject, design))
    ]
    return rows.assign(sample=np.arange(len(rows)))
