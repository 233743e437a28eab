"""Plots of a population fit."""

import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data import Study
from ..inference import PopulationFit
from ..models.jit import Array

_INK, _BAND = "#17456b", "#a9c6de"
_MOST_PANELS = 12


def plain(text: Any) -> str:
    """Keep a user's text from being read as mathematics."""
    return str(text).replace("$", r"\$")


def _times(result: PopulationFit) -> Array:
    """Times that are dense early on, from the start of the curve to the last sample."""
    sampled = result.model.rows["time"]
    start = 0.0 if (result.model.starts == "zero").all() else sampled.min()
    return start + (sampled.max() - start) * np.linspace(0, 1, 70) ** 2


def _draw(ax: Axes, curve: xr.Dataset, samples: pd.DataFrame, label: str) -> None:
    interval = f"{curve.attrs['prob']:.0%} interval"
    ax.fill_between(
        curve["time"], curve["lower"], curve["upper"], color=_BAND, lw=0, label=interval
    )
    ax.plot(curve["time"], curve["median"], color=_INK, label=label)
    style = {"color": "black", "ms": 3.5, "alpha": min(0.8, 8 / math.sqrt(len(samples) + 1))}
    for censored, rows in samples.groupby("censored"):
        marker, name = ("v", "below this limit") if censored else ("o", "samples")
        fill = "none" if censored else "full"
        ax.plot(rows["time"], rows["concentration"], marker, fillstyle=fill, label=name, **style)
    ax.spines[["top", "right"]].set_visible(False)


def _scale(ax: Axes, samples: pd.DataFrame, log: bool) -> None:
    """Frame the data: a band can be far wider where nothing was sampled."""
    values = samples["concentration"]
    if log:
        ax.set(yscale="log", ylim=(values[values > 0].min() / 2, values.max() * 2))
    else:
        ax.set_ylim(min(0, 1.1 * values.min()), min(ax.get_ylim()[1], 1.5 * values.max()))


def _in_group(samples: pd.DataFrame, curve: xr.Dataset) -> pd.DataFrame:
    return (
        samples[samples["group"] == curve["group"].item()] if "group" in curve.coords else samples
    )


def _panels(figure: Any, count: int, study: Study, **sharing: Any) -> tuple[Any, Any]:
    """A figure and its axes, in a near-square grid with one pair of labels."""
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    size = max(2.4 * columns + 1, 6), max(2 * rows + 0.7, 4.2)
    figure = figure or plt.figure(figsize=size, layout="constrained")
    axes = figure.subplots(rows, columns, sharex=True, squeeze=False, **sharing).ravel()
    for index in range(count, len(axes)):
        axes[index].remove()
        axes[index - columns].xaxis.set_tick_params(labelbottom=True)
    figure.supxlabel(plain(study.label("time")), fontsize="medium")
    figure.supylabel(plain(study.label("concentration")), fontsize="medium")
    return figure, axes[:count]


def plot_typical(result: PopulationFit, *, log: bool = False, figure: Any = None) -> Any:
    """The population's mean curve with its band, over the samples: a panel for each group."""
    study, curves = result.model.study, result.typical(_times(result))
    parts = (
        [curves.sel(group=x) for x in curves["group"].values]
        if "group" in curves.dims
        else [curves]
    )
    figure, axes = _panels(figure, len(parts), study, sharey=log)
    for ax, curve in zip(axes, parts, strict=True):
        samples = _in_group(study.samples, curve)
        _draw(ax, curve, samples, "population mean")
        _scale(ax, study.samples if log else samples, log)
        if len(parts) > 1:
            ax.set_title(plain(curve["group"].item()), fontsize="small")
    dose = (
        f" at a dose of {curves.attrs['dose']:.4g} {study.units.get('dose', '')}"
        if "dose" in curves.attrs
        else ""
    )
    figure.suptitle(
        plain(f"Typical curve{dose}" if len(parts) == 1 else "Typical curves, with 95% bands")
    )
    if len(parts) == 1:
        axes[0].legend(frameon=False)
    return figure


def plot_individuals(
    result: PopulationFit, *, subjects: Any = None, log: bool = False, figure: Any = None
) -> Any:
    """A panel for each subject: by default up to 12, spread through the study."""
    study, everyone = result.model.study, result.model.subjects
    if subjects is None:
        subjects = everyone[np.linspace(0, len(everyone) - 1, _MOST_PANELS).round().astype(int)]
    curves = result.individual(_times(result), subjects=subjects)
    parts = [curves.sel(subject=subject) for subject in curves["subject"].values]
    if "group" in curves.dims:
        parts = [part.sel(group=group) for part in parts for group in curves["group"].values]
        parts = [part for part in parts if part["median"].notnull().all()][: 2 * _MOST_PANELS]
    count, shared = (
        len({part["subject"].item() for part in parts}),
        log or result.model.groups is None,
    )
    figure, axes = _panels(figure, len(parts), study, sharey=shared)
    for ax, curve in zip(axes, parts, strict=True):
        subject = curve["subject"].item()
        samples = _in_group(study.samples[study.samples["subject"] == subject], curve)
        _draw(ax, curve, samples, "curve")
        group = f"\n{samples['group'].iloc[0]}" if "group" in samples else ""
        ax.set_title(plain(f"subject {subject}{group}"), fontsize="small" if group else "medium")
        if not shared:
            ax.set_ylim(0, min(ax.get_ylim()[1], 2 * float(curve["median"].max())))
    if shared:
        _scale(axes[0], study.samples, log)
    shown = "" if count == len(everyone) else f" ({count} of {len(everyone)} subjects)"
    figure.suptitle(f"Individual curves{shown}")
    return figure


def plot_curves(result: PopulationFit, *, log: bool = False) -> Figure:
    """The typical curve beside the individual ones."""
    grouped = result.model.groups is not None
    figure = plt.figure(figsize=(18, 8) if grouped else (13, 6), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(3 if grouped else 2, 3))[0]
    plot_typical(result, log=log, figure=left)
    plot_individuals(result, log=log, figure=right)
    return figure
