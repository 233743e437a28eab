"""Plots of target doses, trials and simulations. Each returns its figure."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.ticker import MaxNLocator

from ...inference import OverdoseControl, Trial, operating_characteristics
from .doses import Fitted, dose_axis, dose_label, log_axis, log_span
from .responses import event_name, response_label
from .style import BAND, INK, PALE, panel, panels, plain

_HATCHES = ("", "///", "", "xx", "..", "\\\\\\")
_SHADES = (INK, "white", BAND, "white", "white", PALE)


def plot_target(result: Fitted, *, ax: Any = None) -> Any:
    """The posterior of the target dose within the range, and how much of it lies outside."""
    target = result.target()
    outside = "(P = {p_below:.2f} below the range, {p_above:.2f} above)".format(**target)
    ax = panel(ax, dose_label(result), "posterior probability", f"{result.quantity()} {outside}")
    low, high = result.target(0.998)[["lower", "upper"]]
    low, high = (low, high) if low < high else np.quantile(result.dose_grid(80), [0, 1])
    edges = np.linspace(low, high, 31)
    if result.model.log_dose:
        low = max(low, min(log_span(result)[0], high) / 100)
        edges = np.geomspace(low, high, 31)
        log_axis(ax, (low, high), control=False)
    ax.hist(edges[:-1], edges, weights=result.target_histogram(edges), color=BAND)
    ax.axvline(target["median"], color=INK, label="median")
    ax.axvline(target["lower"], color=INK, ls="--", lw=0.8, label="95% interval")
    ax.axvline(target["upper"], color=INK, ls="--", lw=0.8)
    ax.legend(frameon=False)
    return ax.figure


def plot_utilities(trial: Trial, *, ax: Any = None) -> Any:
    """The utility of each dose, with those that a rule excludes left hollow."""
    decision = trial.recommend()
    ylabel = f"utility ({trial.design.utility_name})"
    ax = panel(ax, dose_label(trial), ylabel, "Utility of the next dose")
    table = decision.table
    apart = (table.index == 0) & trial.model.log_dose
    for utilities in table["utility"][~apart], table["utility"][apart]:
        ax.plot(utilities, color=INK, marker="o", ms=4)
    dose_axis(ax, trial)
    if "excluded_by" in table and (excluded := table["excluded_by"] != "").any():
        hollow = {"color": INK, "mfc": "white", "ms": 5, "label": "excluded by a rule"}
        ax.plot(table["utility"][excluded], "o", **hollow)
    if decision.dose is not None:
        ax.axvline(decision.dose, color="0.3", ls="--", lw=0.8, label=f"next: {decision.dose:g}")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    return ax.figure


def plot_history(trial: Trial, *, ax: Any = None) -> Any:
    """The dose that each subject had, and what happened. Backfill and placebo are off the line."""
    event = event_name(trial)
    table = trial.patients
    who = "patient" if event == "toxicity" else "subject"
    ax = panel(ax, f"{who}, in order", dose_label(trial), "The trial so far")
    table.index += 1
    path = table["dose"][table["role"] == "escalation"]
    ax.step(path.index, path, where="mid", color=BAND, zorder=0)
    if trial.model.outcomes == "binary":
        known = table["response"].map({0: f"no {event}", 1: event}).fillna(table["status"])
        markers = {f"no {event}": "o", event: "X", "pending": "$?$", "not evaluable": "_"}
        for label in (x for x in markers if (known == x).any()):
            fill = "white" if label == f"no {event}" else "black"
            doses = table["dose"][known == label]
            ax.plot(doses, ls="", marker=markers[label], color="black", mfc=fill, label=label)
        if len(table):
            ax.legend(frameon=False)
    else:
        shades: Any = {"c": table["response"], "cmap": "Greys", "edgecolors": "black"}
        marks = ax.scatter(table.index, table["dose"], **shades)
        ax.figure.colorbar(marks, ax=ax, label=plain(response_label(trial)))
    if event != "toxicity":
        dose_axis(ax, trial, "y")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax.figure


def plot_overdose(trial: Trial, *, ax: Any = None) -> Any:
    """Each dose's probabilities of overdosing, being on target and underdosing."""
    table, interval = trial.recommend().table, trial.design.interval
    if interval is None or "p_over" not in table:
        raise ValueError("this plot needs a design with rules and a target interval")
    title = "Toxicity beside the interval {:.3g} to {:.3g}".format(*interval)
    ax = panel(ax, dose_label(trial), "probability", title)
    labels = [f"{dose:g}" for dose in table.index]
    base = np.zeros(len(table))
    bars = ("p_over", INK, "over"), ("p_target", BAND, "on target"), ("p_under", "white", "under")
    for name, shade, label in bars:
        ax.bar(labels, table[name], bottom=base, color=shade, edgecolor="0.3", lw=0.5, label=label)
        base = base + table[name].to_numpy()
    for rule in trial.design.rules:
        if isinstance(rule, OverdoseControl) and rule.limit is None:
            ax.axhline(rule.probability, color="darkorange", ls="--", label="overdose limit")
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1), reverse=True)
    return ax.figure


def plot_pathways(trial: Trial, cohorts: int = 2, *, ax: Any = None) -> Any:
    """A tree of the next decisions. Each branch is a number of toxicities."""
    table = trial.pathways(cohorts)
    if len(table) > 100:
        raise ValueError("over 100 pathways cannot be read as a picture: use trial.pathways()")
    size = 2 * cohorts + 2, max(3, 0.26 * len(table) + 0.8)
    ax = plt.figure(figsize=size, layout="constrained").subplots() if ax is None else ax
    ax = panel(ax, "", "", "Dose pathways: toxicities → next dose")

    def draw(rows: Any, step: int, prefix: str, parent: Any) -> None:
        dose = rows[f"dose_{step + 1}"].iloc[0]
        here = (step, np.mean(rows.index))
        stop = bool(np.isnan(dose))
        box = {"boxstyle": "round", "fc": INK if stop else PALE, "lw": 0}
        text = prefix + ("stop" if stop else f"{dose:g}")
        ink = "white" if stop else "black"
        ax.annotate(text, here, ha="center", va="center", bbox=box, color=ink, size=9)
        if parent:
            ax.plot(*zip(parent, here, strict=True), color="0.6", lw=0.8)
        for count, part in rows.groupby(f"toxicities_{step + 1}") if step < cohorts else ():
            draw(part, step + 1, f"{count} → ", here)

    draw(table, 0, "give ", None)
    ax.set(xlim=(-0.4, cohorts + 0.4), ylim=(len(table), -1))
    ax.set_axis_off()
    return ax.figure


def plot_smc(result: Fitted, *, ax: Any = None) -> Any:
    """The lowest ESS at each update, and the acceptance wherever the particles moved."""
    ax = panel(ax, "update", "share of the particles", "Sequential Monte Carlo")
    for number, run in enumerate(result.smc_history):
        updates, hidden = run.index + 1, "_" * bool(number)
        ax.plot(updates, run["ess"], ".-", color=INK, lw=1, ms=3, label=f"{hidden}ESS")
        ax.plot(updates, run["acceptance"], "k^", ms=6, alpha=0.8, label=f"{hidden}acceptance")
    ax.set_ylim(0, 1.05)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(frameon=False)
    return ax.figure


def plot_operating_characteristics(runs: xr.Dataset, *, ax: Any = None) -> Any:
    """Selection and allocation by dose, ± 2 Monte Carlo errors, for each design in one scenario."""
    if "scenario" in runs.dims:
        raise ValueError("plot one scenario at a time, as runs.sel(scenario=...)")
    if "design" not in runs.dims:
        runs = runs.expand_dims(design=["design"]).assign(truth=runs["truth"])
    table = operating_characteristics(runs)
    names = runs["design"].values
    axes = panels(ax, 2, "dose (true response)", "", sharey=False, columns=1)
    places = np.arange(runs.sizes["level"])
    measures = {"selected": "share selecting", "subjects": "mean subjects"}
    width = 0.8 / len(names)
    for each, (measure, ylabel) in zip(axes, measures.items(), strict=True):
        for k, name in enumerate(names):
            rows = table.xs(name).xs(measure)
            style = {"color": _SHADES[k % 6], "hatch": _HATCHES[k % 6], "edgecolor": INK, "lw": 0.6}
            style |= {"yerr": 2 * rows["mcse"], "ecolor": "0.5", "label": f" {plain(name)}"}
            each.bar(places + (k - (len(names) - 1) / 2) * width, rows["estimate"], width, **style)
        each.set_ylabel(ylabel)
    truth = zip(runs["level"].values, runs["truth"].values, strict=True)
    labels = [f"{dose:.4g}\n({p:.2g})" for dose, p in truth]
    step = len(labels) // 13 + 1
    axes[1].set_xticks(places[::step], labels[::step])
    if len(names) > 1:
        axes[0].legend(frameon=False)
    return axes[0].figure
