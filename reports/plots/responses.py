"""Plots of dose-response curves, and of an assay's effective doses. Each returns its figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from ...data.tables.cells import label_key
from ...inference import AssayFit, DoseResponseFit, Trial
from .doses import (
    Fitted,
    combinations_axis,
    control_stretch,
    curve_doses,
    dose_axis,
    dose_label,
    in_stratum,
    log_axis,
    log_span,
)
from .style import BAND, INK, band, intervals, panel, panels, plain

MOST_PANELS, MOST_INTERVALS = 12, 40
_MOST_REPLICATES, _LONGEST_NAME = 2000, 28
_ALIKE = 4  # panels share their heights unless one is this many times the usual


def event_name(result: Fitted) -> str:
    if result.layout.others:
        return result.layout.response
    return "toxicity" if isinstance(result, Trial) and result.design.escalates else "response"


def response_label(result: Fitted) -> str:
    """The file's own header, unless the responses came from several columns."""
    header = result.headers.get("response", "")
    if header and ", " not in header:
        return header
    return f"response ({result.units['response']})" if "response" in result.units else "response"


def _height_label(result: Fitted) -> str:
    label = response_label(result)
    if result.model.outcomes != "binary":
        return label
    return (
        f"probability of a {event_name(result)}"
        if label == "response"
        else f"probability ({label})"
    )


def _short(name: str) -> str:
    half = _LONGEST_NAME // 2
    return plain(name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}")


def _chosen(result: AssayFit, groups: Any, most: int) -> list[str]:
    names = {label_key(x): x for x in result.fits}
    wanted = list(result.fits)[:most] if groups is None else np.array(groups, object, ndmin=1)
    if not len(wanted) or any(label_key(x) not in names for x in wanted):
        raise ValueError(f"groups must be among {list(result.fits)[:40]}, not {groups!r}")
    return [names[label_key(x)] for x in wanted]


def plot_dose_response(
    result: Fitted | AssayFit, *, groups: Sequence[Any] | None = None, ax: Any = None
) -> Any:
    """The expected response with its band, and the mean response at each dose given.

    An assay with several curves has a panel for each of `groups`: by default, the first 12. A
    trial has one for each outcome.
    """
    if isinstance(result, Trial) and (rows := result.layout).wide:
        axes = panels(ax, len(rows.outcomes), dose_label(result), "", sharey=False)
        for each, name, kind in zip(axes, (rows.response, *rows.others), rows.kinds, strict=True):
            draw = _draw_curve if rows.drugs == 1 else _draw_combinations
            draw(each, result, bool(rows.others), name)
            event = name if rows.others else event_name(result)
            each.set_ylabel(plain(f"probability of {event}" if kind == "binary" else name))
        axes[0].legend(frameon=False, loc="upper left", fontsize=8)
        return axes[0].figure
    if not isinstance(result, AssayFit) or result.groups is None:
        only = result.fits["all"] if isinstance(result, AssayFit) else result
        ax = panel(ax, dose_label(only), _height_label(only), f"Dose-{event_name(only)} curve")
        _draw_curve(ax, only, small=False)
        ax.legend(frameon=False)
        return ax.figure
    names = _chosen(result, groups, MOST_PANELS)
    first = result.fits[names[0]]
    heights = [result.fits[x].outcomes["response"].abs().max() for x in names]
    alike = first.model.outcomes == "binary" or max(heights) <= _ALIKE * np.median(heights)
    axes = panels(ax, len(names), dose_label(first), _height_label(first), alike, sharex=False)
    for each, name in zip(axes, names, strict=True):
        _draw_curve(each, result.fits[name], small=True)
        each.set_title(_short(name), size=10)
    return axes[0].figure


def _draw_combinations(ax: Any, trial: Trial, small: bool, outcome: str) -> None:
    curve, levels = trial.curve(outcome=outcome), trial.design.levels
    places = np.arange(len(levels))
    ax.vlines(places, curve["lower"], curve["upper"], color=BAND, lw=7, label="95% interval")
    ax.plot(places, curve["median"], "_", color=INK, ms=12, mew=2, label="median")
    seen: Any = in_stratum(trial, trial.outcomes)
    _draw_observed(ax, trial, seen.assign(dose=list(map(levels.get, seen["dose"]))), small, outcome)
    combinations_axis(ax, list(levels))


def _draw_observed(ax: Any, result: Fitted, table: Any, small: bool, outcome: str) -> None:
    """Each dose's mean, and the level that is aimed at or is the limit."""
    model = result.model
    table = table[["dose", outcome]].astype(float).dropna()
    if len(seen := table.groupby("dose")[outcome].agg(["mean", "size"])):
        areas = 8 + (25 if small else 70) * seen["size"] / max(seen["size"].max(), 5)
        label = "observed (area: subjects)"
        ax.scatter(seen.index, seen["mean"], areas, "black", zorder=3, label=label)
    style = {"color": "0.3", "ls": "--", "lw": 0.8}
    if isinstance(result, Trial) and outcome in result.design.limits:
        ax.axhline(result.design.limits[outcome], label="limit", **style)
    elif model.target_response is not None and not (model.fraction or result.layout.place(outcome)):
        ax.axhline(model.target_response, label=f"target {event_name(result)}", **style)


def _draw_curve(ax: Any, result: Any, small: bool, outcome: str = "response") -> None:
    model = result.model
    doses = curve_doses(result, 36 if small else 80)
    curve = result.curve(doses, outcome=outcome) if result.layout.others else result.curve(doses)
    apart = int(model.log_dose and doses[0] == 0)
    band(ax, doses[apart:], curve.isel(dose=slice(apart, None)), "median")
    if apart:
        level, stretch = curve.isel(dose=[0, 0]), control_stretch(doses[1])
        ax.fill_between(stretch, level["lower"], level["upper"], color=BAND, lw=0)
        ax.plot(stretch, level["median"], color=INK, label="_control")
    single = _replicates(result)
    if single["dose"].duplicated().any() and len(single) <= _MOST_REPLICATES:
        ax.plot(single["dose"], single["response"], "+", color="0.45", ms=4, label="replicates")
    _draw_observed(ax, result, in_stratum(result, result.outcomes), small, outcome)
    if model.fraction and result.has_target and (target := result.target())["p_outside"] < 0.5:
        ax.axvline(target["median"], color=INK, ls=":", lw=1, label=result.quantity())
    dose_axis(ax, result)


def _replicates(result: Fitted) -> pd.DataFrame:
    """Each measurement, or each tank's proportion. Single outcomes of 0 or 1 show nothing."""
    if result.model.outcomes != "binary" and not result.layout.wide:
        return result.outcomes
    tanks = result.responses.tanks if isinstance(result, DoseResponseFit) else None
    if tanks is None:
        return result.outcomes.head(0)
    return tanks.assign(response=tanks["response"] / tanks["n"])


def plot_effective_doses(
    result: AssayFit, fraction: float = 0.5, *, groups: Sequence[Any] | None = None, ax: Any = None
) -> Any:
    """The ECx of each of `groups`, by default the first 40, with its interval.

    One that is probably outside its curve's doses is hollow.
    """
    names = _chosen(result, groups, MOST_INTERVALS)
    curves = [result.fits[x] for x in names]
    table = pd.concat([x.effective_dose(fraction) for x in curves], ignore_index=True)
    if ax is None:
        size = 6.4, max(2.2, 0.2 * len(names) + 1.2)
        ax = plt.figure(figsize=size, layout="constrained").subplots()
    ax = panel(ax, dose_label(result), "", f"{result.quantity(fraction)}, with 95% intervals")
    spans = np.array([log_span(x) for x in curves])
    low, high = spans.min() / 10, spans.max() * 10  # an interval may have no end, and runs off
    shown = table[["median", "lower", "upper"]].clip(low / 1e3, high * 1e3)
    shown["median"] = shown["median"].clip(low, high)
    outside = table["p_below"] + table["p_above"] > 0.5
    for rows, fill in (shown[~outside], INK), (shown[outside], "white"):
        intervals(ax, rows.index, *rows.to_numpy().T, marker="o", ms=4, color=INK, mfc=fill)
    ends = np.clip([shown.to_numpy().min(), shown.to_numpy().max()], low, high)
    log_axis(ax, (ends[0] / 1.05, ends[1] * 1.05), control=False)
    ax.set_yticks(table.index, map(_short, names))
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax.figure
