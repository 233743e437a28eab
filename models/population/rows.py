"""A study's samples in the order and coding that the kernels want."""

import numpy as np
import pandas as pd

from ...data import DataError, Study
from ...data.errors import name_rows
from ..arrays import Array
from .scales import SCALES, ScaleName

MOST_SAMPLES, MOST_GROUPS = 1_000_000, 60


def starts(study: Study, rows: pd.DataFrame) -> Array:
    """How each group's curve begins: at "zero", by a "bolus", as "measured", or "open".

    A value measured at time 0 in most profiles is a trough, or a bolus's peak. Otherwise the route
    decides, or, if it is not known, whether the pooled curve climbs after its first sample.
    """
    later = rows[(rows["time"] > 0) & (rows["concentration"] > 0)]
    level = (later["concentration"] / later["dose"]).apply(np.log) - later["censored"]
    # Nearby clock times count as one.
    by_time = level.groupby(np.round(2 * np.log(later["time"] / later["time"].min()))).mean()
    climbs = len(by_time) > 0 and by_time.to_numpy().argmax() > 0
    usual = {None: "zero" if climbs else "open", "bolus": "bolus"}.get(study.route, "zero")
    zeros = empty_before_dose(study)
    measured = np.bincount(rows["group"], rows["time"] == 0)
    has_later = np.bincount(rows["group"], rows["time"] > 0) > 0
    return np.where((measured > zeros * (usual == "zero")) | ~has_later, "measured", usual)


def empty_before_dose(study: Study) -> Array:
    """The number of each group's samples that were zero at or before the dose."""
    count = group_codes(study, study.samples).max() + 1
    return np.bincount(group_codes(study, study.predose) + 1, minlength=count + 1)[1:]


def group_labels(study: Study) -> pd.Index | None:
    """The groups that have samples, in the study's order."""
    if "group" not in study.samples:
        return None
    found = pd.Index(study.samples["group"].unique()).sort_values()
    listed = found if study.factors is None else study.factors.index.intersection(found, sort=False)
    return listed.rename("group")


def group_codes(study: Study, table: pd.DataFrame) -> Array:
    labels = group_labels(study)
    if labels is None:
        return np.zeros(len(table), int)
    return labels.get_indexer(pd.Index(table["group"]))


def coded_rows(study: Study, scale: ScaleName) -> tuple[pd.DataFrame, pd.Index, tuple[str, ...]]:
    """The samples with subjects as codes and `value` on the model's scale; the subjects; any note.

    `position` is a row's place in `study.samples`. `side` is -1 below a limit and 1 above one.
    """
    samples = study.samples
    if scale not in SCALES:
        raise ValueError(f"scale must be 'log' or 'linear', not {scale!r}")
    if len(samples) > MOST_SAMPLES:
        raise DataError(f"{len(samples):,} samples is more than the limit of {MOST_SAMPLES:,}")
    if "group" in samples and samples["group"].nunique() > MOST_GROUPS:
        raise DataError(f"the study has more than {MOST_GROUPS} groups: choose fewer with group=")
    concentration = samples["concentration"].to_numpy(float)
    censored = samples["censored"].to_numpy(bool)
    notes = ()
    if SCALES[scale].positive and (negative := concentration <= 0).any():
        least = concentration[~negative].min()
        concentration = np.where(negative, least, concentration)
        censored = censored | negative
        rows = name_rows(samples.index[negative])
        notes = (f"Censored {rows}, negative, at the smallest positive value, {least:g}.",)
    codes, subjects = pd.factorize(samples["subject"], sort=True)
    columns = {
        "subject": codes,
        "group": group_codes(study, samples),
        "time": samples["time"].to_numpy(float),
        "dose": samples["dose"].to_numpy(float) if "dose" in samples else 1.0,
        "concentration": concentration,
        "value": SCALES[scale].value(concentration),
        "censored": censored,
        "side": censored * np.where(samples.get("above", False), 1, -1),
        "occasion": samples["occasion"].to_numpy() if "occasion" in samples else 1,
        "study_time": samples["study_time"].to_numpy(float),
        "position": np.arange(len(samples)),
    }
    return pd.DataFrame(columns, samples.index), pd.Index(subjects, name="subject"), notes


def kernel_order(rows: pd.DataFrame) -> Array:
    """An order that brings subjects with one design together, whatever the source's order."""
    subject = rows["subject"].to_numpy()
    ranks = rows[["group", "dose", "time"]].rank(method="dense")
    marks = pd.util.hash_pandas_object(ranks, index=False).to_numpy() >> np.uint64(40)
    design = np.bincount(subject, marks)[subject]
    first_group = rows.groupby("subject")["group"].transform("min")
    within = rows["value"], rows["censored"], rows["time"], rows["group"]
    return np.lexsort((*within, subject, design, first_group))
