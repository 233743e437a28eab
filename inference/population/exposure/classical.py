"""The non-compartmental figures that reviewers compare with: trapezoids, Bailer's AUC and ANOVA.

As is usual for these, a value below the limit of quantification counts as 0.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ....data import Study
from ....data.pk.reference import near_reference, reference_rows
from ....models.arrays import Array

type Rule = Literal["linear", "linear-up/log-down"]


def _all_rows(study: Study, time: str) -> pd.DataFrame:
    """A profile's times count from the dose that most of its samples follow."""
    samples = study.samples
    if time == "time":
        profile = samples.groupby([x for x in ("subject", "group", "occasion") if x in samples])
        dosed = (samples["study_time"] - samples["time"]).round(6)
        keyed = pd.DataFrame({"profile": profile.ngroup(), "history": 0, "origin": dosed})
        origin = keyed["profile"].map(reference_rows(keyed)["origin"])
        clock = samples["time"].where(dosed == origin, samples["study_time"] - origin)
        kept = (dosed == origin) | near_reference(clock, samples["time"])
        samples = samples.assign(time=clock.clip(lower=0))[kept]
    rows = pd.concat([study.predose.assign(**{time: 0.0}), samples], ignore_index=True)
    below = rows["censored"].astype(bool) & (rows.get("above", False) != True)  # noqa: E712
    measured = rows["concentration"].where(~below, 0.0)
    return rows.assign(time=rows[time], concentration=measured)


def _routes(study: Study, keys: list[str]) -> Any:
    """By `keys`, the route of the dose that the last sample follows, or "" if it is unknown."""
    last = study.samples.sort_values("study_time").drop_duplicates(keys, keep="last")
    own = [x for x in ("subject", "occasion") if x in last]
    last = last.assign(dosed=last["study_time"] - last["time"] + 1e-6).drop(columns="time")
    given = last.merge(study.doses[[*own, "time", "route"]]).query("time <= dosed")
    return given.sort_values("time").groupby(keys)["route"].last()


def trapezoid(study: Study, rule: Rule = "linear", *, end: float = np.inf) -> pd.DataFrame:
    """Each profile's Cmax, Tmax, AUC to its last measurable sample, half-life and AUC to infinity.

    A bolus is carried back to time 0 along its first two samples, and the other routes start at
    0. With no route and no row at time 0, the area starts at the first sample. Samples after
    `end` are left out.
    """
    if rule not in ("linear", "linear-up/log-down"):
        raise ValueError(f"rule must be 'linear' or 'linear-up/log-down', not {rule!r}")
    keys = [x for x in ("subject", "group") if x in study.samples]
    rows = _all_rows(study, "time")
    means: Any = rows[rows["time"] <= end].groupby([*keys, "time"])["concentration"].mean()
    profiles: Any = means.index.droplevel(-1)
    edges = np.flatnonzero(~profiles.duplicated())
    times = np.split(means.index.get_level_values("time").to_numpy(), edges[1:])
    values = np.split(means.to_numpy(), edges[1:])
    routes = _routes(study, keys).reindex(profiles[edges], fill_value="")
    each = zip(times, values, routes, strict=True)
    found = [_profile(t, c, study.route or route or None, rule) for t, c, route in each]
    return pd.DataFrame(found, profiles[edges])


def _profile(t: Array, c: Array, route: str | None, rule: Rule) -> dict[str, float]:
    if route == "bolus" and t[0] == 0 and c[0] == 0 and len(t) > 1:
        t, c = t[1:], c[1:]  # that zero came before the dose
    peak = int(c.argmax())
    found = {"cmax": c[peak], "tmax": t[peak]}
    rate = _terminal_rate(*(x[peak + (route != "bolus") :] for x in (t, c)))
    if t[0] > 0 and route is not None:
        falls = route == "bolus" and len(t) > 1 and c[0] > c[1] > 0
        level = c[0] * (route == "bolus")
        start = c[0] * (c[0] / c[1]) ** (t[0] / (t[1] - t[0])) if falls else level
        t, c = np.r_[0, t], np.r_[start, c]
    last = np.flatnonzero(c > 0).max(initial=0)
    before, after = c[:last], c[1 : last + 1]
    heights = (before + after) / 2
    if rule != "linear":
        down = (after < before) & (after > 0)
        heights[down] = (before - after)[down] / np.log(before[down] / after[down])
    auc = heights @ np.diff(t[: last + 1])
    found |= {"auc": auc, "half_life": np.log(2) / rate, "auc_inf": auc + c[last] / rate}
    return found | {"start": t[0], "end": t[last]}


def _terminal_rate(t: Array, c: Array) -> float:
    """Of lines through the last 3 or more logs, the longest within 10⁻⁴ of the best adjusted R²."""
    x, y = t[c > 0][::-1], np.log(c[c > 0])[::-1]
    if len(x) < 3:
        return np.nan
    x, y = x - x[0], y - y[0]
    n = np.arange(1, len(x) + 1)
    pairs = (x, x), (x, y), (y, y)
    xx, xy, yy = (np.cumsum(a * b) - np.cumsum(a) * np.cumsum(b) / n for a, b in pairs)
    falling = (n >= 3) & (xy < 0)
    if not falling.any():
        return np.nan
    xx, xy, yy, n = (column[falling] for column in (xx, xy, yy, n))
    adjusted = 1 - (1 - xy**2 / (xx * yy)) * (n - 1) / (n - 2)
    chosen = np.flatnonzero(adjusted >= adjusted.max() - 1e-4)[-1]
    return float(-xy[chosen] / xx[chosen])


def bailer(study: Study, prob: float = 0.95, *, from_zero: bool | None = None) -> pd.DataFrame:
    """The trapezoidal AUC of the mean concentrations, by group, at nominal times if there are any.

    Its variance allows for animals sampled more than once, and its t interval has Satterthwaite's
    degrees of freedom. Both are NaN if some time has a single sample. `from_zero` starts a curve
    with no row at time 0 from a concentration of 0; by default, if the route says so. A bolus
    beside other routes never does.
    """
    rows = _all_rows(study, "nominal_time" if "nominal_time" in study.samples else "time")
    from_zero = study.route in ("extravascular", "infusion") if from_zero is None else from_zero
    groups = rows.groupby(rows["group"] if "group" in rows else np.full(len(rows), "all"))
    mixed = study.route is None and "group" in rows
    bolus = _routes(study, ["group"]) == "bolus" if mixed else {}
    found = {x: _bailer(part, prob, from_zero and not bolus.get(x)) for x, part in groups}
    table = pd.DataFrame(found).T
    order = (table if study.factors is None else study.factors).index
    order = order.intersection(table.index, sort=False)
    return table.loc[order].rename_axis("group")


def _bailer(rows: pd.DataFrame, prob: float, from_zero: bool) -> dict[str, float]:
    times, at, counts = np.unique(rows["time"], return_inverse=True, return_counts=True)
    start = 0.0 if from_zero else times[0]
    values = rows["concentration"].to_numpy()
    weights = (np.r_[times[1:], times[-1]] - np.r_[start, times[:-1]]) / 2
    means = np.bincount(at, values) / counts
    auc = weights @ means
    se = np.nan
    df = np.nan
    if (counts[(times > 0) | (means > 0)] > 1).all():
        divisors = np.sqrt(counts * np.maximum(counts - 1, 1))
        errors = weights[at] * (values - means[at]) / divisors[at]
        animals = rows.assign(error=errors).groupby("subject")
        schedule = animals["time"].agg(lambda t: str(sorted(t[t > 0])))
        batches = (animals["error"].sum() ** 2).groupby(schedule).agg(["sum", "size"])
        se = np.sqrt(batches["sum"].sum())
        df = se**4 / ((batches["sum"] ** 2 / np.maximum(batches["size"] - 1, 1)).sum() or np.nan)
    reach = se * stdtrit(df, (1 + prob) / 2)
    found = {"auc": auc, "lower": auc - reach, "upper": auc + reach, "se": se, "df": df}
    found |= {"cmax": means.max(), "tmax": times[means.argmax()]}
    return found | {"start": start, "end": times[-1]}


class Contrast(NamedTuple):
    """A least-squares difference and its SE, with the residual SD and degrees of freedom."""

    estimate: Array
    se: Array
    sd: Array
    df: int


def anova(values: Array, treated: Array, blocks: Array, others: Array) -> Contrast | None:
    """The effect of being `treated` on `values`, whose last axis is the observations.

    Each of the `blocks` and each level of the `others` is a fixed effect too. It is None if those
    leave nothing to tell the treatment by.
    """
    blocks = np.unique(blocks, return_inverse=True)[1]
    counts = np.bincount(blocks)

    def within(x: Array) -> Array:
        sums = np.zeros((len(counts), x.shape[1]))
        np.add.at(sums, blocks, x)
        return x - (sums / counts[:, None])[blocks]

    nuisance = within(np.asarray(others[:, None] == np.unique(others), float))
    both = within(np.column_stack([treated, values.reshape(-1, len(blocks)).T]).astype(float))
    both -= nuisance @ np.linalg.lstsq(nuisance, both, rcond=1e-9)[0]
    x, y = both[:, 0], both[:, 1:]
    if x @ x < 1e-9:
        return None
    df = len(x) - len(counts) - int(np.linalg.matrix_rank(nuisance, 1e-9)) - 1
    estimate = x @ y / (x @ x)
    sd = np.sqrt(((y - np.outer(x, estimate)) ** 2).sum(axis=0) / (df or np.nan))
    estimate, sd = (v.reshape(values.shape[:-1]) for v in (estimate, sd))
    return Contrast(estimate, sd / np.sqrt(x @ x), sd, df)
