"""Plots of a population fit. Each returns its figure. `ax` is an axis to fill, or one a panel."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from ...inference import PopulationFit
from ...models.arrays import Array
from .style import BAND, INK, PALE, band, dots, intervals, panel, panels, plain

_MOST_PANELS = 12
_SOLID, _HOLLOW = {"marker": "o"}, {"marker": "v", "fillstyle": "none"}
_PERCENTILES = (
    ("p5", PALE, "--", "5th and 95th percentiles"),
    ("p95", PALE, "--", None),
    ("p50", BAND, "-", "median"),
)


def _times(result: PopulationFit) -> Array:
    """Times that are dense early on, from the start of the curve to the last sample."""
    samples, start = result.samples, result.first_time
    ends = samples["time"].groupby(samples.get("group", np.zeros(len(samples)))).max()
    return np.union1d(start + (ends.max() - start) * np.linspace(0, 1, 60)[:-1] ** 2, ends)


def _time_panels(result: PopulationFit, ax: Any, count: int, sharey: bool) -> Any:
    study = result.study
    return panels(ax, count, study.label("time"), study.label("concentration"), sharey=sharey)


def _draw(ax: Axes, curve: xr.Dataset, samples: pd.DataFrame, label: str) -> None:
    band(ax, curve["time"], curve, label)
    for censored, rows in samples.groupby("censored"):
        label = "below this limit" if censored else "samples"
        marks: Any = (_HOLLOW if censored else _SOLID) | {"label": label}
        ax.plot(rows["time"], rows["concentration"], **dots(len(samples)) | marks)


def _frame(ax: Axes, values: Any, log: bool) -> None:
    """Frame the data: a band can be far wider where nothing was sampled."""
    values = np.asarray(values)
    if log:
        ax.set(yscale="log", ylim=(values[values > 0].min() / 2, values.max() * 2))
    else:
        ax.set_ylim(min(0, 1.1 * values.min()), min(ax.get_ylim()[1], 1.5 * values.max()))


def _sampled_span(curve: xr.Dataset, samples: pd.DataFrame) -> xr.Dataset:
    """A curve is drawn no further than its group was sampled."""
    return curve.sel(time=slice(None, samples["time"].max()))


def _in_group(samples: pd.DataFrame, curve: xr.Dataset) -> pd.DataFrame:
    return samples[samples["group"] == curve["group"].item()] if "group" in curve else samples


def plot_typical(result: PopulationFit, *, log: bool = False, ax: Any = None) -> Any:
    """The population's mean curve with its band, over the samples: a panel for each group."""
    curves = result.typical(_times(result))
    grouped = "group" in curves.dims
    parts = [curves.sel(group=x) for x in curves["group"].values] if grouped else [curves]
    axes = _time_panels(result, ax, len(parts), log)
    for each, curve in zip(axes, parts, strict=True):
        samples = _in_group(result.study.samples, curve)
        _draw(each, _sampled_span(curve, samples), samples, "population mean")
        _frame(each, (result.study.samples if log else samples)["concentration"], log)
        if grouped:
            each.set_title(plain(curve["group"].item()), fontsize="small")
    if not grouped:
        dose = f" at a dose of {curves.attrs['dose']:.4g}" if "dose" in curves.attrs else ""
        axes[0].set_title(plain(f"Typical curve{dose} {result.study.units.get('dose', '')}"))
    axes[0].legend(frameon=False, fontsize="x-small" if grouped else None)
    return axes[0].figure


def plot_individuals(
    result: PopulationFit, *, subjects: Any = None, log: bool = False, ax: Any = None
) -> Any:
    """A panel for each subject's curve: by default 12, spread through the study."""
    samples, everyone = result.study.samples, result.subjects
    if subjects is None:
        profiles = result.samples.filter(["subject", "group"]).drop_duplicates()
        count = max(_MOST_PANELS * len(everyone) // len(profiles), 1)
        subjects = everyone[np.linspace(0, len(everyone) - 1, count).round().astype(int)]
    curves = result.individual(_times(result), subjects=subjects)
    parts = [curves.sel(subject=subject) for subject in curves["subject"].values]
    if "group" in curves.dims:
        parts = [part.sel(group=group) for part in parts for group in curves["group"].values]
        parts = [part for part in parts if part["median"].notnull().all()]
    shared = log or result.groups is None
    axes = _time_panels(result, ax, len(parts), shared)
    for each, curve in zip(axes, parts, strict=True):
        own = _in_group(samples[samples["subject"] == curve["subject"].item()], curve)
        peers = samples[samples["group"].isin(own["group"])] if "group" in own else samples
        _draw(each, _sampled_span(curve, peers), own, "curve")
        group = f"\n{own['group'].iloc[0]}" if "group" in own and len(own) else ""
        each.set_title(plain(f"subject {curve['subject'].item()}{group}"), fontsize="small")
        if not shared:
            _frame(each, np.r_[own["concentration"], curve["median"]], log)
    if shared:
        _frame(axes[0], samples["concentration"], log)
    return axes[0].figure


def plot_curves(result: PopulationFit, *, log: bool = False) -> Any:
    """The typical curve beside the individual ones."""
    grouped = result.groups is not None
    figure = plt.figure(figsize=(18, 8) if grouped else (13, 6), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(2 + grouped, 3))[0]
    plot_typical(result, log=log, ax=left.subplots())
    plot_individuals(result, log=log, ax=right.subplots())
    return figure


def plot_exposure(result: PopulationFit, *, ax: Any = None) -> Any:
    """Each group's mean AUC, with Bailer's beside it."""
    table = result.classical()
    known = {"time", "concentration"} <= set(result.study.units)
    unit = f" ({result.study.units['time']}·{result.study.units['concentration']})" if known else ""
    ax = panel(ax, f"AUC{unit}", "", "Mean AUC, with 95% intervals")
    places = np.arange(len(table))
    ours = (table[x].to_numpy() for x in ("median", "lower", "upper"))
    theirs = (table[f"bailer_{x}"].to_numpy() for x in ("auc", "lower", "upper"))
    intervals(ax, places - 0.15, *ours, marker="o", color=INK, label="this model")
    intervals(ax, places + 0.15, *theirs, marker="s", mfc="white", color="0.45", label="Bailer")
    ax.set_yticks(places, map(plain, table.index))
    low, high = table["lower"].min(), table["upper"].max()
    if high > 20 * low > 0:
        ax.set(xscale="log", xlim=(low / 2, 2 * high))
    ax.set_ylim(len(table) - 0.4, -0.6)
    ax.legend(frameon=False)
    return ax.figure


def plot_predictive_check(result: PopulationFit, *, log: bool = True, ax: Any = None) -> Any:
    """The samples' 5th, 50th and 95th percentiles, over the 95% range of their replicates."""
    return draw_predictive_check(result, result.predictive_check(), log, ax)


def draw_predictive_check(result: PopulationFit, table: pd.DataFrame, log: bool, ax: Any) -> Any:
    grouped = result.groups is not None
    parts = list(table.reset_index().groupby("group", sort=False))
    axes = _time_panels(result, ax, len(parts), log)
    for each, (group, rows) in zip(axes, parts, strict=True):
        for name, shade, line, label in _PERCENTILES:
            x = rows[rows["statistic"] == name]
            each.fill_between(x["time"], x["lower"], x["upper"], color=shade, lw=0)
            each.plot(x["time"], x["observed"], line, color="black", marker=".", lw=1, label=label)
        samples = result.study.samples
        _frame(each, samples["concentration"] if log else rows["observed"], log)
        title = plain(group) if grouped else "Observed (lines) and replicated (bands)"
        each.set_title(title, fontsize="small" if grouped else None)
    axes[0].legend(frameon=False, fontsize="x-small" if grouped else None)
    return axes[0].figure


def plot_residuals(result: PopulationFit, *, ax: Any = None) -> Any:
    """Normalised prediction errors over time. About 95% should lie between the dashed lines."""
    errors = result.prediction_errors()
    ax = panel(ax, result.study.label("time"), "normalised prediction error", "Prediction errors")
    for level, line in (0, "-"), (-1.96, "--"), (1.96, "--"):
        ax.axhline(level, color=INK, ls=line, lw=0.8)
    for censored, rows in errors.groupby("censored"):
        marks = _HOLLOW | {"label": "censored (imputed)"} if censored else _SOLID
        ax.plot(rows["time"], rows["npde"], **dots(len(errors)) | marks)
    if errors["censored"].any():
        ax.legend(frameon=False)
    return ax.figure
