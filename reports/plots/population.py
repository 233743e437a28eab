"""Plots of a population fit. Each returns its figure. `ax` is an axis to fill, or one a panel."""

import warnings
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from ...inference import ExtrapolationWarning, PopulationFit
from ...inference.display import as_given
from ...models.arrays import Array
from .doses import log_axis
from .style import INK, band, dots, intervals, panel, panels, plain

WILD = 0.5  # the probability above which a sample or a subject is called wild
_MOST_PANELS, _MOST_BANDS = 12, 4
_COLOURS = INK, "#d55e00", "#009e73", "#7b3294", "#56b4e9"
_LINES = "-", "--", "-.", ":"
_MOST_TIMES = 1500  # along a subject's doses
_DRAWN: WeakKeyDictionary[PopulationFit, xr.Dataset] = WeakKeyDictionary()
MARKS: dict[int, Any] = {
    0: {"marker": "o", "label": "samples"},
    -1: {"marker": "v", "fillstyle": "none", "label": "below this limit"},
    1: {"marker": "^", "fillstyle": "none", "label": "above this limit"},
}


@contextmanager
def as_studied() -> Generator[None]:
    """For a view of the study itself, whose shared grid of times may pass a curve's own samples."""
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        yield


def _samples(result: PopulationFit) -> pd.DataFrame:
    """The samples that lie on a curve, at their times on it. Subjects and groups are codes."""
    model, samples = result.model, result.study.samples
    table = samples[["time", "concentration"]].reset_index(drop=True)
    table["subject"] = result.subjects.get_indexer(pd.Index(samples["subject"]))
    groups = result.groups
    table["group"] = 0 if groups is None else groups.get_indexer(pd.Index(samples["group"]))
    table["side"] = samples["censored"].to_numpy() * np.where(samples.get("above", False), 1, -1)
    table["wild"] = False
    used = result.timeline["position"].to_numpy()
    table.loc[used, "time"] = result.timeline["clock"].to_numpy()
    if model.kind == "default":
        table.loc[used, "wild"] = result.wild()["p_wild"].to_numpy() > WILD
    return table.dropna(subset="time")


def _times(result: PopulationFit) -> Array:
    """Times that are dense early on, from the start of the curve to the last sample."""
    start = result.first_time
    ends = result.timeline.groupby("group")["time"].max()
    return np.union1d(start + (ends.max() - start) * np.linspace(0, 1, 60)[:-1] ** 2, ends)


def _mean_curves(result: PopulationFit) -> xr.Dataset:
    """Kept, since a report draws them up to three times."""
    if result not in _DRAWN:
        _DRAWN[result] = result.typical(_times(result))
    return _DRAWN[result]


def _dosed_times(result: PopulationFit, profile: Any, end: float) -> Array:
    """Times from a profile's first dose to `end`, on both sides of each dose and dense after it."""
    starts, stops = result.dose_times(*profile)
    starts = starts[starts <= end][-_MOST_TIMES:]
    steps = np.linspace(0, 1, np.clip(_MOST_TIMES // len(starts), 3, 20))[1:-1] ** 2
    after = starts[:, None] + np.diff(starts, append=end)[:, None] * steps
    marks = [starts - 1e-6 * end, starts + 1e-6 * end, stops[stops <= end][-_MOST_TIMES:]]
    return np.unique(np.concatenate([np.linspace(0, end, 80), after.ravel(), *marks]).clip(0, end))


def time_label(result: PopulationFit, since: str) -> str:
    """With irregular dosing, a time has to say which dose it counts from."""
    return result.study.label("time") + f"\nsince {since} dose" * (not result.regular.any())


def time_panels(
    result: PopulationFit, ax: Any, count: int, since: str, **shared: Any
) -> list[Axes]:
    return panels(
        ax, count, time_label(result, since), result.study.label("concentration"), **shared
    )


def _draw(ax: Axes, curve: xr.Dataset, samples: pd.DataFrame, label: str) -> None:
    band(ax, curve["time"], curve, label)
    for side, marks in MARKS.items():
        if len(rows := samples[samples["side"] == side]):
            ax.plot(rows["time"], rows["concentration"], **dots(len(samples)) | marks)
    if len(rows := samples[samples["wild"]]):
        ax.plot(rows["time"], rows["concentration"], "x", color="#b3261e", ms=9, label="wild")


def _legend(axes: list[Axes], small: bool) -> None:
    """In the first panel, for the marks of them all."""
    found = {y: x for ax in axes for x, y in zip(*ax.get_legend_handles_labels(), strict=True)}
    axes[0].legend(found.values(), found, frameon=False, fontsize="x-small" if small else None)


def frame(ax: Axes, values: Any, log: bool) -> None:
    """Frame the data: a band can be far wider where nothing was sampled."""
    values = np.asarray(values)
    if log:
        log_axis(ax, (values[values > 0].min() / 1.5, values.max() * 1.5), False, "y")
    else:
        ax.set_ylim(min(0, 1.1 * values.min()), min(ax.get_ylim()[1], 1.5 * values.max()))


def _sampled_span(result: PopulationFit, curve: xr.Dataset, group: int) -> xr.Dataset:
    """A curve is drawn no further than its group was sampled."""
    rows = result.timeline
    return curve.sel(time=slice(None, rows["time"][rows["group"] == group].max()))


@as_studied()
def plot_typical(result: PopulationFit, *, log: bool = False, ax: Any = None) -> Any:
    """The population's mean curve with its band, over the samples: a panel for each group.

    Where dosing histories differ, the curve is that of a single dose, and has no samples.
    """
    curves, regular = _mean_curves(result), result.regular
    grouped = "group" in curves.dims
    samples = _samples(result)
    axes = time_panels(result, ax, len(regular), "the", sharey=log)
    heights = []
    for group, each in enumerate(axes):
        curve = _sampled_span(result, curves.isel(group=group) if grouped else curves, group)
        own = samples[(samples["group"] == group) & regular[group]]
        _draw(each, curve, own, "population mean")
        heights.append(own["concentration"] if len(own) else curve["median"])
        if not log:
            frame(each, heights[-1], log)
        if result.groups is not None:
            single = "" if regular[group] else "\nafter a single dose"
            each.set_title(plain(f"{result.groups[group]}{single}"), fontsize="small")
    if log:
        for each in axes:
            frame(each, np.concatenate(heights), log)
    if not grouped:
        title = "Typical curve" if regular[0] else "Typical curve after a single dose"
        if "dose" in curves.attrs:
            title += f"{' at a dose' * int(regular[0])} of {curves.attrs['dose']:.4g}"
        axes[0].set_title(plain(f"{title} {result.study.units.get('dose', '')}".rstrip()))
    _legend(axes, grouped)
    return axes[0].figure


@as_studied()
def plot_groups(result: PopulationFit, *, log: bool = False, ax: Any = None) -> Any:
    """Every group's mean curve on the same axes. A few have their bands, and a dozen a legend."""
    curves = _mean_curves(result)
    names = ["population mean"] if result.groups is None else list(result.groups)
    title = "Mean curves" if len(names) > 1 else "Mean curve"
    ax = panel(ax, time_label(result, "the"), result.study.label("concentration"), title)
    heights = []
    for group, name in enumerate(names):
        curve = _sampled_span(result, curves.isel(group=group, missing_dims="ignore"), group)
        style = {"color": _COLOURS[group % len(_COLOURS)], "ls": _LINES[group % len(_LINES)]}
        ax.plot(curve["time"], curve["median"], label=f" {plain(name)}", **style)
        if len(names) <= _MOST_BANDS:
            ends = curve["time"], curve["lower"], curve["upper"]
            ax.fill_between(*ends, color=style["color"], alpha=0.15, lw=0)
        first = result.timeline.query("group == @group and time > 0")["time"].min()
        heights.append(curve["median"].sel(time=slice(first, None)))
    frame(ax, np.concatenate(heights), log)
    if 1 < len(names) <= _MOST_PANELS:
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax.figure


def _mark_doses(ax: Axes, result: PopulationFit, profile: Any, end: float) -> None:
    """A tick for each dose, and a bar for an infusion, if there is more to see than one at 0."""
    starts, stops = result.dose_times(*profile)
    shown = (starts >= 0) & (starts <= end)
    if stops[shown].any():
        style: Any = {
            "color": "darkorange",
            "transform": ax.get_xaxis_transform(),
            "clip_on": False,
        }
        ax.plot(starts[shown], np.zeros(shown.sum()), ls="", marker=2, ms=7, label="dose", **style)
        lasting = shown & (stops > starts)
        ax.hlines(
            [0.01] * lasting.sum(), starts[lasting], stops[lasting].clip(max=end), lw=3, **style
        )


@as_studied()
def plot_individuals(
    result: PopulationFit, *, subjects: Any = None, log: bool = False, ax: Any = None
) -> Any:
    """A panel for each subject's curve: by default 12, spread through the study.

    Where dosing histories differ, a curve runs from the subject's first dose to their last sample.
    """
    samples, everyone, regular = _samples(result), result.subjects, result.regular
    profiles = (
        result.timeline[["subject", "group"]].drop_duplicates().sort_values(["subject", "group"])
    )
    if subjects is None:
        count = max(_MOST_PANELS * len(everyone) // len(profiles), 1)
        subjects = everyone[np.linspace(0, len(everyone) - 1, count).round().astype(int)]
    curves = result.individual(_times(result), subjects=subjects)
    codes = everyone.get_indexer(curves.indexes["subject"])
    shown = [
        (k, x) for k, code in enumerate(codes) for x in np.flatnonzero(profiles["subject"] == code)
    ]
    shared = log or result.groups is None
    axes = time_panels(result, ax, len(shown), "first", sharey=shared, sharex=regular.all())
    heights = [samples["concentration"]] if regular.all() else []
    for each, (place, profile) in zip(axes, shown, strict=True):
        code, group = codes[place], profiles["group"].iloc[profile]
        own = samples[(samples["subject"] == code) & (samples["group"] == group)]
        if regular[group]:
            curve = _sampled_span(result, curves.isel(subject=place), group)
        else:
            end = own["time"].max() or float(curves["time"][-1])
            times = _dosed_times(result, (code, group), end)
            curve = result.individual(times, subjects=everyone[[code]]).isel(subject=0)
        curve = curve.isel(group=group) if "group" in curve.dims else curve
        _draw(each, curve, own, "curve")
        if result.model.kind == "default":
            _mark_doses(each, result, (code, group), float(curve["time"][-1]))
        name = "" if result.groups is None else f"\n{result.groups[group]}"
        each.set_title(plain(f"subject {everyone[code]}{name}"), fontsize="small")
        if not regular.all():
            heights += [own["concentration"], [curve["median"].max()]]
        if not shared:
            frame(each, np.r_[own["concentration"], curve["median"]], log)
    if shared:
        frame(axes[0], np.concatenate(heights), log)
    return axes[0].figure


def plot_curves(result: PopulationFit, *, log: bool = False) -> Any:
    """The typical curve beside the individual ones."""
    grouped = result.groups is not None
    figure = plt.figure(figsize=(18, 8) if grouped else (13, 6), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(2 + grouped, 3))[0]
    plot_typical(result, log=log, ax=left.subplots())
    plot_individuals(result, log=log, ax=right.subplots())
    return figure


@as_studied()
def plot_exposure(result: PopulationFit, *, ax: Any = None) -> Any:
    """Each group's mean AUC, with Bailer's beside it where the subjects were dosed alike."""
    table = result.classical()
    known = {"time", "concentration"} <= set(result.study.units)
    unit = f" ({result.study.units['time']}·{result.study.units['concentration']})" if known else ""
    ax = panel(ax, f"AUC{unit}", "", "Mean AUC, with 95% intervals")
    places = np.arange(len(table))
    ours = (table[x].to_numpy() for x in ("median", "lower", "upper"))
    theirs = (table[f"bailer_{x}"].to_numpy() for x in ("auc", "lower", "upper"))
    intervals(ax, places - 0.15, *ours, marker="o", color=INK, label="this model")
    if result.regular.any():
        intervals(ax, places + 0.15, *theirs, marker="s", mfc="white", color="0.45", label="Bailer")
    ax.set_yticks(places, map(plain, table.index))
    low, high = table["lower"].min(), table["upper"].max()
    if high > 20 * low > 0:
        log_axis(ax, (low / 2, 2 * high), control=False)
    else:
        ax.xaxis.set_major_formatter(lambda x, _: as_given(x))
    ax.set_ylim(len(table) - 0.4, -0.6)
    ax.legend(frameon=False)
    return ax.figure
