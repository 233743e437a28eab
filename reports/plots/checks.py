"""Plots that hold a population fit against its samples. Each returns its figure."""

from typing import Any

from ...inference import PopulationFit
from .doses import log_axis
from .population import MARKS, frame, time_label, time_panels
from .style import BAND, INK, PALE, dots, panel, panels, plain

_PERCENTILES = (
    ("p5", PALE, "--", "5th and 95th percentiles"),
    ("p95", PALE, "--", None),
    ("p50", BAND, "-", "median"),
)


def plot_predictive_check(result: PopulationFit, *, log: bool = True, ax: Any = None) -> Any:
    """The samples' 5th, 50th and 95th percentiles, over the 95% range of their replicates."""
    table = result.predictive_check()
    grouped = result.groups is not None
    parts = list(table.reset_index().groupby("group", sort=False))
    axes = time_panels(result, ax, len(parts), "last", sharey=log)
    for each, (group, rows) in zip(axes, parts, strict=True):
        for name, shade, line, label in _PERCENTILES:
            x = rows[rows["statistic"] == name]
            each.fill_between(x["time"], x["lower"], x["upper"], color=shade, lw=0)
            each.plot(x["time"], x["observed"], line, color="black", marker=".", lw=1, label=label)
        samples = result.study.samples
        frame(each, samples["concentration"] if log else rows["observed"], log)
        title = plain(group) if grouped else "Observed (lines) and replicated (bands)"
        each.set_title(title, fontsize="small" if grouped else None)
    axes[0].legend(frameon=False, fontsize="x-small" if grouped else None)
    return axes[0].figure


def plot_residuals(result: PopulationFit, *, ax: Any = None) -> Any:
    """Normalised prediction errors over time. About 95% should lie between the dashed lines."""
    errors = result.prediction_errors()
    ax = panel(ax, time_label(result, "last"), "normalised prediction error", "Prediction errors")
    for level, line in (0, "-"), (-1.96, "--"), (1.96, "--"):
        ax.axhline(level, color=INK, ls=line, lw=0.8)
    for side, marks in MARKS.items():
        if len(rows := errors[result.timeline["side"].to_numpy() == side]):
            label = {"label": f"{marks['label'].replace('this', 'a')} (imputed)" if side else None}
            ax.plot(rows["time"], rows["npde"], **dots(len(errors)) | marks | label)
    if errors["censored"].any():
        ax.legend(frameon=False)
    return ax.figure


def plot_predictions(result: PopulationFit, *, log: bool = True, ax: Any = None) -> Any:
    """Each sample against the median subject's curve under the same doses, and their own."""
    table = result.fitted()
    label = result.study.label("concentration")
    axes = panels(ax, 2, f"predicted {label}", f"observed {label}", columns=2)
    values = table["concentration"].to_numpy()
    ends = (values[values > 0].min() / 2, values.max() * 2) if log else (0, 1.1 * values.max())
    for each, name in zip(axes, ("population", "individual"), strict=True):
        each.plot(ends, ends, color=INK, lw=0.8)
        for side, marks in MARKS.items():
            if len(rows := table[result.timeline["side"].to_numpy() == side]):
                each.plot(rows[name].clip(*ends), rows["concentration"], **dots(len(table)) | marks)
        for which in "xy" if log else ():
            log_axis(each, ends, False, which)
        each.set(xlim=ends, ylim=ends, box_aspect=1)
        each.set_title(f"{name.capitalize()} prediction")
    return axes[0].figure
