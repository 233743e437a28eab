"""Tables with no dose rows: each profile is an occasion, with one dose."""

import numpy as np
import pandas as pd

from ..tables.cells import Cells, Floats, Mask, combine
from .events import within

INSTANT = 1e-9  # how long before a dose a sample is put, if both are written at one time
_LATE = 4  # a profile that starts this many times its own span after time 0 follows a late dose
_COLUMNS = ["subject", "time", "amount", "duration", "route", "occasion", "interval", "reset"]


def late_start(time: Floats, value: Floats) -> float:
    """The first time, if the times are late for their span and the curve first climbs; else 0."""
    known = time[~np.isnan(time)]
    if not known.size or not known.min() > _LATE * np.ptp(known) > 0:
        return 0.0
    # Nearby times count as one.
    curve = pd.Series(value).groupby(np.round(50 * (time - known.min()) / np.ptp(known))).mean()
    curve = curve.dropna().to_numpy()
    return float(known.min()) if len(curve) > 1 and curve[1] > curve[0] else 0.0


def bolus_troughs(rows: pd.DataFrame, bolus: Mask) -> Mask:
    """The values at a bolus's time, if over their group they are lower than the next time's."""
    time = rows["time"].to_numpy(dtype=float)
    at_dose = bolus & (time == 0)
    if not at_dose.any():
        return at_dose
    group = combine(rows["group"].to_numpy()) if "group" in rows else np.zeros(len(rows))
    level = (rows["concentration"] / rows.get("dose", 1.0)).to_numpy(dtype=float)
    later = np.where(bolus & (time > 0), time, np.nan)
    following = later <= 1.5 * within(group, later, "min")
    first, second = (
        within(group, np.where(x, level, np.nan), "mean") for x in (at_dose, following)
    )
    return at_dose & (first < second)


def number_occasions(subject: Cells, code: Cells, *order: Cells) -> Cells:
    """Number each subject's codes from 1: by the least of each `order`, then as they come."""
    person = combine(subject)
    pair = combine(person, code)
    firsts = np.unique(pair, return_index=True)[1]
    if len(firsts) == person.max(initial=-1) + 1:
        return np.ones(len(pair), dtype=int)
    ranked = np.lexsort([firsts, *(within(pair, x, "min")[firsts] for x in order[::-1])])
    number = np.empty(len(firsts), dtype=int)
    number[ranked] = within(person[firsts][ranked], np.ones(len(firsts), dtype=int), "cumsum")
    return number[pair]


def with_clock(
    samples: pd.DataFrame, predose: pd.DataFrame, route: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The two tables with `study_time` and, where a subject has several profiles, `occasion`."""
    if "study_time" not in samples:
        trough = bolus_troughs(samples, np.full(len(samples), route == "bolus"))
        samples = samples.assign(study_time=samples["time"] - INSTANT * trough)
    if "study_time" not in predose:
        predose = predose.assign(study_time=predose.get("time", 0.0))
    keys = ["subject", *(x for x in ("group", "dose") if x in samples)]
    if "occasion" not in samples and len(keys) > 1:
        both = pd.concat([samples[keys], predose.reindex(columns=keys)][: 1 + bool(len(predose))])
        columns = [both[x].to_numpy() for x in keys]
        number = number_occasions(columns[0], combine(*columns))
        if (number[: len(samples)] > 1).any():
            samples = samples.assign(occasion=number[: len(samples)])
            predose = predose.assign(occasion=number[len(samples) :])
    return samples, predose


def single_doses(
    samples: pd.DataFrame, route: Cells | str, duration: Floats | float
) -> pd.DataFrame:
    """A dose for each occasion. `route` and `duration` are each sample's, or those of all."""
    rows = samples[["subject"]].assign(
        time=(samples["study_time"] - samples["time"]).round(8).clip(lower=0).to_numpy() + 0.0,
        amount=np.asarray(samples.get("dose", 1.0), dtype=float),
        duration=np.asarray(duration, dtype=float),
        route=route,
        occasion=np.asarray(samples.get("occasion", 1)),
        interval=0.0,
        reset=False,
    )
    profile = combine(rows["subject"].to_numpy(), rows["occasion"].to_numpy())
    rows["time"] = within(profile, rows["time"].to_numpy(), "max")
    # A route or a length may be written on one row of its profile.
    order = np.lexsort((rows["route"] == "", -rows["duration"]))
    return in_order(rows.iloc[order[np.unique(profile[order], return_index=True)[1]]])


def in_order(doses: pd.DataFrame) -> pd.DataFrame:
    """The columns of `Study.doses`, by subject, occasion and time."""
    subject = pd.factorize(doses["subject"], sort=True)[0]
    order = np.lexsort((doses["time"], doses["occasion"], subject))
    return doses.iloc[order].reset_index(drop=True).reindex(columns=_COLUMNS)
