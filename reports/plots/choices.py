"""Plots for choosing among pairs of doses, and between efficacy and toxicity."""

from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.colors import LinearSegmentedColormap

from ...inference import OverdoseControl, Trial
from ...models.dose_response.doses import dose_text, drug_names
from ...models.dose_response.tradeoffs import Contour
from .doses import unit_of
from .style import BAND, INK, PALE, panel, plain

_SHADES = LinearSegmentedColormap.from_list("toxicity", ["white", BAND, "#5b8db5"])
_FINE = 25  # points along each drug, for the lines


def _between(levels: Any, places: Any) -> Any:
    """The doses at fractional places among the levels: geometric, except from 0."""
    logs = np.interp(places, np.arange(len(levels)), np.log(np.maximum(levels, 1e-300)))
    return np.where((places < 1) & (levels[0] == 0), places * levels[1], np.exp(logs))


def plot_contour(trial: Trial, *, ax: Any = None) -> Any:
    """Each pair's mean toxicity and patients, and the edge of the doses that can be tolerated."""
    if trial.layout.drugs != 2:
        raise ValueError("this plot needs two drugs")
    design, decision = trial.design, trial.recommend()
    levels, places = zip(*(np.unique(x, return_inverse=True) for x in design.doses.T), strict=True)
    size = max(6.4, 1.0 * len(levels[0]) + 2.6), max(3.2, 0.62 * len(levels[1]) + 1.3)
    ax = plt.figure(figsize=size, layout="constrained").subplots() if ax is None else ax
    names = [trial.headers.get(x, x.replace("dose_", "drug ")) for x in drug_names(2)]
    units = [unit_of(trial, x) for x in drug_names(2)]
    labels = [f"{x} ({y})" if y and y not in x else x for x, y in zip(names, units, strict=True)]
    ax = panel(ax, labels[0], labels[1], "Mean toxicity, with toxicities / patients")
    means = trial.curve()["mean"].to_numpy()
    table, edge = decision.table, set(trial.contour().index)
    for k, (dose, x, y) in enumerate(zip(design.levels, *places, strict=True)):
        ring = {"ec": INK, "lw": 2.2} if dose in edge else {"ec": "0.8", "lw": 0.5}
        ax.bar(x, 0.92, 0.94, y - 0.46, color=_SHADES(means[k]), **ring)
        row = table.iloc[k]
        seen = f"\n{row['responses']:g} / {row['subjects']:g}" if row.get("subjects") else ""
        text = f"{'→ ' * (dose == decision.dose)}{means[k]:.0%}{seen}"
        weight = "bold" if dose == decision.dose else "normal"
        ax.text(x, y, text, ha="center", va="center", size=9, weight=weight, zorder=4)
    ax.fill([], [], fc="white", ec=INK, lw=2.2, label="highest tolerable")
    if decision.dose is not None:
        ax.plot([], "k", ls="", marker=r"$\rightarrow$", ms=9, label="next dose")
    if min(map(len, levels)) > 1:
        _draw_lines(ax, trial, levels)
    ax.set_xticks(range(len(levels[0])), map(dose_text, levels[0]))
    ax.set_yticks(range(len(levels[1])), map(dose_text, levels[1]))
    ax.set(xlim=(-0.55, len(levels[0]) - 0.45), ylim=(-0.55, len(levels[1]) - 0.45))
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize=9)
    return ax.figure


def _draw_lines(ax: Any, trial: Trial, levels: Any) -> None:
    across, up = (np.linspace(1e-6, len(x) - 1, _FINE) for x in levels)
    grid = np.meshgrid(_between(levels[0], across), _between(levels[1], up))
    doses = np.column_stack([x.ravel() for x in grid])
    lines = []
    if target := trial.model.target_response:
        lines.append((trial.curve(doses)["mean"].to_numpy(), target, ":", f"mean {target:.0%}"))
    for rule in trial.design.rules:
        if isinstance(rule, OverdoseControl) and trial.design.interval and not rule.outcome:
            chances = trial.exceeds(rule.limit or trial.design.interval[1], doses)
            lines.append((chances, rule.probability, "--", f"P(overdose) {rule.probability:.0%}"))
    for values, level, style, label in (x for x in lines if x[0].min() < x[1] < x[0].max()):
        heights = values.reshape(_FINE, _FINE)
        ax.contour(across, up, heights, [level], colors="darkorange", linestyles=style, zorder=3)
        ax.plot([], color="darkorange", ls=style, label=label)


def plot_tradeoff(trial: Trial, *, ax: Any = None) -> Any:
    """Each dose's mean efficacy and toxicity, with 80% intervals, over lines of equal utility."""
    if (worth := trial.model.tradeoff) is None:
        raise ValueError("this plot needs a model of efficacy and toxicity, such as efftox")
    decision, limits = trial.recommend(), trial.design.limits
    title = "Efficacy against toxicity, with 80% intervals"
    ax = panel(ax, "probability of efficacy", "probability of toxicity", title)
    e, t = np.meshgrid(*[np.linspace(0, 1, 101)] * 2)
    heights = worth(e, t, e * t)
    lines = ax.contour(e, t, heights, 8, colors=BAND, linewidths=0.8, linestyles="-")
    ax.clabel(lines, fontsize=8, colors="0.4")
    if isinstance(worth, Contour):
        ax.contour(e, t, heights, [0], colors=INK, linewidths=1)
        ax.plot([], color=INK, lw=1, label="neutral contour")
    corner = limits["efficacy"], 1
    ax.fill_between(corner, 0, limits["toxicity"], color=PALE, zorder=0, label="within the limits")
    x, y = (trial.curve(prob=0.8, outcome=name) for name in ("efficacy", "toxicity"))
    ax.hlines(y["mean"], x["lower"], x["upper"], color="0.55", lw=0.7)
    ax.vlines(x["mean"], y["lower"], y["upper"], color="0.55", lw=0.7)
    doses = trial.design.doses
    allowed = (decision.table["excluded_by"] == "").to_numpy()
    kinds = {"admissible": (allowed, "o", "black"), "excluded": (~allowed, "o", "white")}
    kinds["next"] = doses == decision.dose, "*", "darkorange"
    for label, (chosen, marker, fill) in ((k, v) for k, v in kinds.items() if v[0].any()):
        style = {"marker": marker, "mfc": fill, "ms": 14 if marker == "*" else 6, "label": label}
        ax.plot(x["mean"][chosen], y["mean"][chosen], "k", ls="", **style)
    for dose, *place in zip(doses, x["mean"].values, y["mean"].values, strict=True):
        ax.annotate(plain(dose_text(dose)), place, (-7, 5), textcoords="offset points", ha="right")
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.legend(loc="upper left", framealpha=1, edgecolor="white")
    return ax.figure
