"""Plots of target doses, trials and simulations. Each returns its figure."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.ticker import MaxNLocator

from ...inference import OverdoseControl, Trial, operating_characteristics
from ...inference.sequential.simulation.characteristics import as_rivals, level_labels
from ...models.dose_response.doses import dose_text
from .doses import Fitted, combinations_axis, dose_axis, dose_label, in_stratum, log_axis, log_span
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
    chosen = decision.dose
    if trial.layout.drugs > 1:
        table = table.reset_index(drop=True)
        chosen = trial.design.levels.get(chosen)
        ax.plot(table["utility"], "o", color=INK, ms=4)
        combinations_axis(ax, list(trial.design.levels))
    else:
        apart = (table.index == 0) & trial.model.log_dose
        for utilities in table["utility"][~apart], table["utility"][apart]:
            ax.plot(utilities, color=INK, marker="o", ms=4)
        dose_axis(ax, trial)
    if "excluded_by" in table and (excluded := table["excluded_by"] != "").any():
        hollow = {"color": INK, "mfc": "white", "ms": 5, "label": "excluded by a rule"}
        ax.plot(table["utility"][excluded], "o", **hollow)
    if decision.dose is not None:
        ax.axvline(chosen, color="0.3", ls="--", lw=0.8, label=f"next: {dose_text(decision.dose)}")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    return ax.figure


def plot_history(trial: Trial, *, ax: Any = None) -> Any:
    """The dose that each subject had, and what happened. Backfill and placebo are off the line."""
    event = event_name(trial)
    rows = trial.layout
    table = in_stratum(trial, trial.patients).reset_index(drop=True)
    who = "patient" if trial.design.escalates else "subject"
    ax = panel(ax, f"{who}, in order", dose_label(trial), "The trial so far")
    table.index += 1
    if rows.drugs > 1:
        given = sorted(set(table["dose"]))
        table["dose"] = list(map(given.index, table["dose"]))
        combinations_axis(ax, given, "y")
    path = table["dose"][table["role"] == "escalation"]
    ax.step(path.index, path, where="mid", color=BAND, zorder=0)
    if trial.model.outcomes == "binary":
        known = table[rows.response].map({0: f"no {event}", 1: event}).fillna(table["status"])
        markers = {f"no {event}": "o", event: "X", "pending": "$?$", "not evaluable": "_"}
        for label in (x for x in markers if (known == x).any()):
            fill = "white" if label == f"no {event}" else "black"
            doses = table["dose"][known == label]
            ax.plot(doses, ls="", marker=markers[label], color="black", mfc=fill, label=label)
        for name in rows.others[:1] * (rows.kinds[1:2] == ("binary",)):
            ring = {"color": "darkorange", "mfc": "none", "ms": 12, "label": plain(name)}
            ax.plot(table["dose"][table[name] == 1], "s", **ring)
        if len(table):
            ax.legend(frameon=False)
    else:
        shades: Any = {"c": table[rows.response], "cmap": "Greys", "edgecolors": "black"}
        marks = ax.scatter(table.index, table["dose"], **shades)
        ax.figure.colorbar(marks, ax=ax, label=plain(response_label(trial)))
    if not trial.design.escalates and rows.drugs == 1:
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
    labels = list(map(dose_text, table.index))
    base = np.zeros(len(table))
    bars = ("p_over", INK, "over"), ("p_target", BAND, "on target"), ("p_under", "white", "under")
    for name, shade, label in bars:
        ax.bar(labels, table[name], bottom=base, color=shade, edgecolor="0.3", lw=0.5, label=label)
        base = base + table[name].to_numpy()
    if trial.layout.drugs > 1:
        combinations_axis(ax, list(table.index))
    for rule in trial.design.rules:
        if isinstance(rule, OverdoseControl) and rule.limit is None and not rule.outcome:
            ax.axhline(rule.probability, color="darkorange", ls="--", label="overdose limit")
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1), reverse=True)
    return ax.figure


def plot_pathways(trial: Trial, cohorts: int | None = None, *, ax: Any = None) -> Any:
    """A tree of the next decisions: for two `cohorts` or, with two outcomes, for one."""
    cohorts = cohorts or (1 if trial.layout.others else 2)
    table = trial.pathways(cohorts)
    if len(table) > 100:
        raise ValueError("over 100 pathways cannot be read as a picture: use trial.pathways()")
    counted = [x.removesuffix("_1") for x in table.columns[1 : table.shape[1] // cohorts + 1]]
    counted = [x for x in counted if not x.startswith("dose_")]
    size = max(2 * cohorts + 2, 6), max(3, 0.26 * len(table) + 0.8)
    ax = plt.figure(figsize=size, layout="constrained").subplots() if ax is None else ax
    ax = panel(ax, "", "", f"Dose pathways: {', '.join(counted)} → next dose")

    def draw(rows: Any, step: int, prefix: str, parent: Any) -> None:
        dose = rows[f"dose_{step + 1}"].iloc[0]
        here = (step, np.mean(rows.index))
        stop = dose is None or dose != dose
        box = {"boxstyle": "round", "fc": INK if stop else PALE, "lw": 0}
        text = prefix + ("stop" if stop else dose_text(dose))
        ink = "white" if stop else "black"
        ax.annotate(text, here, ha="center", va="center", bbox=box, color=ink, size=9)
        if parent:
            ax.plot(*zip(parent, here, strict=True), color="0.6", lw=0.8)
        for counts, part in (
            rows.groupby([f"{x}_{step + 1}" for x in counted]) if step < cohorts else ()
        ):
            draw(part, step + 1, f"{', '.join(map(str, counts))} → ", here)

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
        runs = as_rivals(runs, "design")
    table = operating_characteristics(runs)
    names = runs["design"].values
    truths = [x for x in ("truth", "true_efficacy") if x in runs]
    shown = "toxicity, efficacy" if len(truths) > 1 else "response"
    axes = panels(ax, 2, f"dose (true {shown})", "", sharey=False, columns=1)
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
    values = [
        ", ".join(f"{p:.2g}" for p in row)
        for row in zip(*(runs[x].values for x in truths), strict=True)
    ]
    pairs = zip(level_labels(runs), values, strict=True)
    if "drug" in runs.dims:
        axes[1].set_xticks(places, [f"{x} ({y})" for x, y in pairs], rotation=90, size=8)
    else:
        step = len(places) // 13 + 1
        axes[1].set_xticks(places[::step], [f"{x}\n({y})" for x, y in pairs][::step])
    if len(names) > 1:
        axes[0].legend(frameon=False)
    return axes[0].figure
