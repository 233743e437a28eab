"""Plots of a population fit."""

import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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
    start = 0.0 if result.model.rises else sampled.min()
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


def plot_typical(result: PopulationFit, *, log: bool = False, ax: Axes | None = None) -> Any:
    """The population's mean curve with its band, over the samples. Returns the figure."""
    ax = ax or plt.subplots(layout="constrained")[1]
    study, curve = result.model.study, result.typical(_times(result))
    unit = study.units.get("dose", "")
    dose = f" at a dose of {float(curve['dose']):.4g} {unit}" if "dose" in curve.coords else ""
    _draw(ax, curve, study.samples, "population mean")
    _scale(ax, study.samples, log)
    ax.set(xlabel=plain(study.label("time")), ylabel=plain(study.label("concentration")))
    ax.set_title(plain(f"Typical curve{dose}"))
    ax.legend(frameon=False)
    return ax.figure


def plot_individuals(
    result: PopulationFit, *, subjects: Any = None, log: bool = False, figure: Any = None
) -> Any:
    """A panel for each subject: by default up to 12, spread through the study."""
    study, everyone = result.model.study, result.model.subjects
    if subjects is None:
        subjects = everyone[np.linspace(0, len(everyone) - 1, _MOST_PANELS).round().astype(int)]
    curves = result.individual(_times(result), subjects=subjects)
    count = curves.sizes["subject"]
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    figure = figure or plt.figure(figsize=(2.4 * columns + 1, 2 * rows + 0.7), layout="constrained")
    axes = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for ax, subject in zip(axes, curves["subject"].values, strict=False):
        _draw(
            ax,
            curves.sel(subject=subject),
            study.samples[study.samples["subject"] == subject],
            "curve",
        )
        ax.set_title(plain(f"subject {subject}"), fontsize="medium")
    for index in range(count, len(axes)):
        axes[index].remove()
        axes[index - columns].xaxis.set_tick_params(labelbottom=True)
    _scale(axes[0], study.samples, log)
    figure.supxlabel(plain(study.label("time")), fontsize="medium")
    figure.supylabel(plain(study.label("concentration")), fontsize="medium")
    shown = "" if count == len(everyone) else f" ({count} of {len(everyone)} subjects)"
    figure.suptitle(f"Individual curves{shown}")
    return figure


def plot_curves(result: PopulationFit, *, log: bool = False) -> Figure:
    """The typical curve beside the individual ones."""
    figure = plt.figure(figsize=(13, 6), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(2, 3))[0]
    plot_typical(result, log=log, ax=left.subplots())
    plot_individuals(result, log=log, figure=right)
    return figure
