"""Labels for the doses that were profiled. They make groups, and leave the history as it is."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..tables.cells import Cells, Floats, Mask, combine, count_within
from ..tables.clock import hours_in
from ..tables.table import Table
from .events import within
from .times import read_days

_SEVERAL = 3
_SHARE = 0.2  # the least share of the samples in a profile that is pooled over subjects
_OF_A_DAY = ("day", "dose_number", "steady_state", "period")


def label_doses(
    table: Table,
    doses: pd.DataFrame,
    course: Cells,
    which: Cells,
    time: Floats,
    level: Floats,
    factors: Mapping[str, Cells],
) -> tuple[dict[str, Cells], tuple[str, ...]]:
    """Labels for the samples, whose last doses are `which`; and the names that only drift."""
    row = doses["row"].to_numpy()
    run = combine(doses["occasion"].to_numpy(), course[row])
    labels: dict[str, Cells] = {}
    planned = 2 * (count_within(time, which) >= _SEVERAL).sum() > len(which)
    if len(which) and run.max() + 1 < len(run):
        labels, which, planned = _profile_days(table, doses, run, which, time)
    if (steady := doses["steady"].to_numpy()[which]).any():
        labels["steady_state"] = steady.astype(int)
    if "day" in table.columns:
        labels.setdefault("day", read_days(table)[row[which]])
    for name in {"formulation", "route", "period"} & set(factors):
        if (factors[name][row] != "").any():  # often written on the dose's row alone
            labels[name] = factors[name][row[which]]
    occasion = doses["occasion"].to_numpy()[which]
    drifting = [x for x in _OF_A_DAY if x in labels and not planned]
    drifting = [x for x in drifting if (count_within(labels[x], occasion) > 1).any()]
    dose = level[row[which]]
    if (count_within(dose, occasion, *(labels[x] for x in labels if x not in drifting)) > 1).any():
        drifting.append("dose")
    return labels | {"dose": dose}, tuple(drifting)


def _profile_days(
    table: Table, doses: pd.DataFrame, run: Cells, which: Cells, time: Floats
) -> tuple[dict[str, Cells], Cells, bool]:
    """Each sample's day or dose number, the dose that lends it, and whether any is profiled."""
    given = doses["given"].to_numpy()
    start = within(run, given, "min")
    times = np.zeros(len(doses), dtype=int)
    times[which] = count_within(time, which)
    rich = times >= _SEVERAL
    usual = round(np.nanmedian(doses["gap"]))
    size = hours_in(table.unit("time")) or int(usual % 6 == 0 < usual)
    name = "day"
    key = (((given - start) * size + 3) // 24 + 1).astype(int)
    if not size or pd.Index(combine(run[rich], key[rich])).has_duplicates:
        name = "dose_number"
        key = within(run, np.ones(len(run), dtype=int), "cumsum")
    profiled = _profiled(run, key, rich, which, (time - given[which]).round(6))
    if not profiled.any():
        return {name: key[which]}, which, False
    offsets = pd.Series((given - start)[profiled]).groupby(key[profiled]).median().sort_values()
    middles = (offsets.to_numpy()[1:] + offsets.to_numpy()[:-1]) / 2
    nearest = offsets.index.to_numpy()[np.searchsorted(middles, time - start[which])]
    label = np.where(profiled[which], key[which], nearest)
    if name == "day" and len(offsets) > 1 and not table.unit("time"):
        table.notes.append("Took the times as hours, to name the days.")
    # The subject's best sampled dose with that label lends the rest, or else their best of all.
    best = np.argsort(-times, kind="stable")
    lenders = pd.Series(best, (run * (key.max() + 1) + key)[best])
    lenders = lenders[~lenders.index.duplicated()].reindex(run[which] * (key.max() + 1) + label)
    fallback = best[np.unique(run[best], return_index=True)[1]][run[which]]
    return {name: label}, np.where(lenders.isna(), fallback, lenders).astype(int), True


def _profiled(run: Cells, key: Cells, rich: Mask, which: Cells, elapsed: Floats) -> Mask:
    """The doses with several samples in most subjects, or at several times that subjects share."""
    count = key.max() + 1
    given = np.bincount(key[~pd.Index(combine(run, key)).duplicated()], minlength=count)
    dense = np.bincount(key[rich], minlength=count)
    most = (2 * dense > given) & ((dense >= _SEVERAL) | (2 * dense > run.max() + 1))
    samples = np.bincount(key[which], minlength=count)
    times = np.zeros(count, dtype=int)
    times[key[which]] = count_within(elapsed, key[which])
    pooled = (times >= _SEVERAL) & (samples >= _SEVERAL * times) & (samples >= _SHARE * len(which))
    return (most | pooled)[key]
