"""Geometric mean ratios between treatments: bioequivalence, food effects and bioavailability.

Each posterior draw gives every profile its own log AUC and Cmax, and one ANOVA of those gives a
t distribution for the population's ratio. The answer is the mixture of these over the draws. So
the spread within subjects is measured on each quantity itself, whatever the model makes it of.
A profile's values are first moved by its own residuals. That undoes the model's pull of one
treatment towards the other, and most of any misfit of the peak, such as after a lag.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ....data import DataError
from ....models import PopulationGP
from ....models.arrays import Array
from ...seeds import Stream, generator
from ...summaries import levels, summary_table
from ..checks.agreement import wild_probabilities
from ..checks.extrapolation import extrapolations
from ..curves.kinetic import KineticCurves
from . import areas, designs
from .classical import Contrast, Rule, anova, trapezoid
from .comparisons import common_window, factors, sides
from .window import AUC, AUC_INF, CMAX, EXTRAPOLATED, Time, Window

LIMITS = (0.8, 1.25)
_DRAWS, _FEWEST_DRAWS, _CURVES = 1000, 200, 50_000  # the last is draws × profiles
_T_POINTS = 200
_FEWEST_TIMES = 4  # for a profile to have trapezoids of its own
_LATE = 1.05  # a sample that is this late still belongs to the window
_NEAR_PEAK = 16  # the power of a sample's share of the peak: 4% below it has half the weight
_COMPARED = ("auc", "auc_inf", "cmax")


class _Effect(NamedTuple):
    contrast: Contrast
    design: str
    subjects: int


def _profiles(model: PopulationGP, tests: Any, references: Any) -> pd.DataFrame:
    """Those in either set of groups, with their period and the number of their sampled times."""
    samples = model.study.samples.reindex(columns=["period"], fill_value=0)
    periods = pd.factorize(samples["period"])[0][model.rows["position"]]
    by_profile = model.rows.assign(period=periods).groupby(["subject", "group"], as_index=False)
    found = model.profiles.merge(
        by_profile.agg(period=("period", "first"), times=("time", "nunique"))
    )
    found = found[found["group"].isin([*tests, *references])].reset_index(drop=True)
    return found.assign(treated=found["group"].isin(tests))


def _effect(logs: Array, profiles: pd.DataFrame) -> _Effect | None:
    """Within subjects if several had both treatments, and allowing for period if possible."""
    treated, subject, period = (profiles[x].to_numpy() for x in ("treated", "subject", "period"))
    both = len(np.intersect1d(subject[treated], subject[~treated]))
    if both < 2:  # a subject's repeats are one observation
        codes = profiles.groupby(["treated", "subject"]).ngroup().to_numpy()
        member = codes[:, None] == np.unique(codes)
        treated, alike = treated @ member, np.zeros(member.shape[1])
        found = (
            anova(logs @ (member / member.sum(0)), treated, alike, alike) if len(alike) else None
        )
        return _Effect(found, "parallel", len(set(subject))) if found and found.df else None
    for design, others in [("crossover", period)] * (len(set(period)) > 1) + [
        ("paired", 0 * period)
    ]:
        if (found := anova(logs, treated, subject, others)) and found.df:
            return _Effect(found, design, both)
    return None


def _cv(sd: Array) -> float:
    return float(100 * np.sqrt(np.expm1(np.median(sd) ** 2)))


def _modelled(logs: Array, profiles: pd.DataFrame, prob: float) -> dict[str, Any]:
    """From (draw, profile)."""
    if (effect := _effect(logs, profiles)) is None:
        raise DataError("a ratio needs at least three subjects, or two who had both treatments")
    estimate, se, sd, df = effect.contrast
    t = stdtrit(df, (np.arange(_T_POINTS) + 0.5) / _T_POINTS)
    ratios = np.exp(estimate[:, None] + se[:, None] * t)
    found: Any = summary_table(ratios.reshape(-1, 1), prob, pd.RangeIndex(1)).iloc[0].to_dict()
    return {**found, "cv": _cv(sd), "design": effect.design, "subjects": effect.subjects}


def _classical(values: Array, profiles: pd.DataFrame, design: str, prob: float) -> dict[str, float]:
    """The ANOVA of the profiles that have a value, if they still make that `design`."""
    known = (values > 0) & (profiles["times"].to_numpy() >= _FEWEST_TIMES)
    found = [np.nan] * 5
    effect = _effect(np.log(values[known]), profiles[known])
    if effect and effect.design == design:
        estimate, se, sd, df = effect.contrast
        found = [*np.exp(estimate + se * stdtrit(df, levels(prob))), _cv(sd), effect.subjects]
    names = ("ratio", "lower", "upper", "cv", "subjects")
    return {f"anova_{name}": x for name, x in zip(names, found, strict=True)}


def _trapezoids(
    model: PopulationGP, profiles: pd.DataFrame, rule: Rule, end: float
) -> pd.DataFrame:
    labels: Any = model.groups
    keys = [model.subjects[profiles["subject"]], labels[profiles["group"]]]
    return trapezoid(model.study, rule, end=end).reindex(pd.MultiIndex.from_arrays(keys))


def _misfits(
    curves: KineticCurves, profiles: pd.DataFrame, end: float, found: Array, wild: Array
) -> Array:
    """(AUC or Cmax, draw, profile): the mean log residual of the samples that make up each."""
    rows = curves.model.rows
    usable = (rows["side"] == 0) & (rows["concentration"] > 0)
    rows = rows.assign(usable=usable & (wild < 0.5))
    rich = profiles.loc[profiles["times"] >= _FEWEST_TIMES, ["subject", "group"]]
    rows = rows[rows["clock"] <= _LATE * end].merge(rich.assign(place=rich.index))
    rows, misfits = rows.sort_values(["place", "clock"]), np.zeros((2, *found.shape[:2]))
    if rows.empty:
        return misfits
    logs = curves.at_targets(rows)
    residuals = (np.log(rows["concentration"].to_numpy().clip(1e-300)) - logs) * rows[
        "usable"
    ].to_numpy()
    heights, clock = np.exp(np.median(logs, axis=0)), rows["clock"].to_numpy()
    usual = np.median(found, axis=0)
    by_profile: Any = rows.groupby("place").indices
    for place, own in by_profile.items():
        widths = np.convolve(np.diff(clock[own], prepend=0), [0.5, 0.5])[1:]
        area, peak = usual[place, [AUC, CMAX]]
        weights = np.array([widths * heights[own] / area, (heights[own] / peak) ** _NEAR_PEAK])
        misfits[:, :, place] = weights / weights.sum(1, keepdims=True).clip(1) @ residuals[:, own].T
    return misfits


def _draws(curves: KineticCurves, window: Window, profiles: pd.DataFrame) -> dict[str, Array]:
    """As (draw, profile): the logs of the quantities that are compared, and `extrapolated`."""
    count = min(np.clip(_CURVES // len(profiles), _FEWEST_DRAWS, _DRAWS), curves.total)
    some = curves.resized(count)
    found = areas.measured(some, window, profiles[["subject", "group", "dose"]])
    area, peak = _misfits(some, profiles, window.end[0], found, wild_probabilities(curves)[0])
    logs = np.log(found[..., [AUC, AUC_INF, CMAX]]).transpose(2, 0, 1)
    logs += np.array([area, area, peak])
    return dict(zip(_COMPARED, logs, strict=True)) | {"extrapolated": found[..., EXTRAPOLATED]}


def _ratios(curves: KineticCurves, pair: tuple[Array, Array], end: Time, prob: float) -> Any:
    model, groups = curves.model, np.concatenate(pair)
    if not model.form.profiles.regular[groups].all():
        raise DataError("the subjects' dosing histories differ, so their profiles do not compare")
    profiles, window = _profiles(model, *pair), common_window(model, (None, end), groups)
    draws, end = _draws(curves, window, profiles), float(window.end[0])
    theirs = _trapezoids(model, profiles, "linear", _LATE * end)
    theirs["auc_inf"] = _trapezoids(model, profiles, "linear", np.inf)["auc_inf"]
    single = designs.after_one_dose(model)[groups].all()
    rows = {x: _modelled(draws[x], profiles, prob) for x in _COMPARED if single or x != "auc_inf"}
    for name, row in rows.items():
        row.update(_classical(theirs[name].to_numpy(), profiles, row["design"], prob))
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("quantity")
    for prefix in "", "anova_":
        lower, upper = table[f"{prefix}lower"], table[f"{prefix}upper"]
        within = (lower.round(4) >= LIMITS[0]) & (upper.round(4) <= LIMITS[1])
        place = list(table).index(f"{prefix}cv")
        table.insert(place, f"{prefix}equivalent", within.astype("boolean").mask(lower.isna()))
    table = table.assign(start=window.start[0], end=end)
    beyond = extrapolations(curves, profiles[["subject", "group", "dose"]].assign(time=end))
    return table.assign(extrapolation=" ".join(beyond)) if beyond else table


def log_ratios(curves: Any, pair: tuple[Array, Array], window: Window, count: int) -> Array | None:
    """`count` draws for AUC and Cmax, if the pair is a crossover and the window starts at 0.

    The groups' own curves would pull the ratio toward 1.
    """
    model, groups = curves.model, np.concatenate(pair)
    if (
        model.kind != "default"
        or window.start.any()
        or not model.form.profiles.regular[groups].all()
    ):
        return None
    profiles = _profiles(model, *pair)
    if (
        effect := _effect(np.zeros(len(profiles)), profiles)
    ) is None or effect.design != "crossover":
        return None
    draws, rng = _draws(curves, window, profiles), generator(curves.seed, Stream.OWN)
    t = stdtrit(effect.contrast.df, (rng.permutation(count) + 0.5) / count)
    effects: Any = [_effect(draws[x], profiles) for x in ("auc", "cmax")]
    pairs = ((np.resize(x, count) for x in effect.contrast[:2]) for effect in effects)
    return np.transpose([estimate + se * t for estimate, se in pairs])


def bioequivalence(
    curves: KineticCurves, test: Any, reference: Any, end: Time, prob: float
) -> pd.DataFrame:
    model = curves.model
    if test is None or reference is None:
        choices = {name: x.unique().tolist() for name, x in factors(model).items()}
        pair = designs.obvious_pair(model) if test is None and reference is None else None
        if pair is None:
            raise DataError(f"name the test and the reference, as two levels of one of {choices}")
        test, reference = pair
    pairs = sides(model, test, reference, designs.POOLED)
    tables = {name: _ratios(curves, pair, end, prob) for name, pair in pairs.items()}
    table = tables["all"] if "all" in tables else pd.concat(tables, names=["within"])
    return table.assign(test=test, reference=reference)


def bioavailability(curves: KineticCurves, prob: float) -> pd.DataFrame:
    model = curves.model
    if model.groups is None or not (pairs := designs.route_pairs(model)):
        raise DataError(
            "bioavailability needs an intravenous and an extravascular group, each after a single "
            "dose of a known amount: give the table a route and a dose column"
        )
    rows = {}
    for g, vein in pairs.items():
        window = common_window(model, (None, None), [g, vein])
        profiles = _profiles(model, [g], [vein])
        doses, draws = profiles["dose"].to_numpy(), _draws(curves, window, profiles)
        theirs = _trapezoids(model, profiles, "linear-up/log-down", np.inf)["auc_inf"].to_numpy()
        found = _modelled(draws["auc_inf"] - np.log(doses), profiles, prob)
        found |= _classical(theirs / doses, profiles, found["design"], prob)
        tails = pd.Series(np.median(draws["extrapolated"], 0)).groupby(profiles["treated"])
        found |= {"extrapolated": tails.median().max(), "reference": model.groups[vein]}
        rows[model.groups[g]] = found
    return pd.DataFrame.from_dict(rows, "index").rename_axis("group")
