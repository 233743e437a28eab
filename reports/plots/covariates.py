"""The forest plot of a population fit's covariates."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib import ticker

from ...data.pk.covariates import find_covariate
from ...inference import PopulationFit
from ...inference.population.exposure.printed import LIMITS, name
from .style import INK, PALE, intervals, panels, plain

_PERCENTILES = (0.05, 0.95)


def plot_covariates(result: PopulationFit, *, ax: Any = None) -> Any:
    """Each covariate's effect as a ratio to the reference subject, with its 95% interval.

    A number is shown at its 5th and 95th percentiles, against its median.
    """
    return draw_covariates(result, result.covariate_effects(), ax)


def _ratios(result: PopulationFit, effects: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """For each line of the plot, the median and the two ends by quantity."""
    lines = {}
    for covariate, rows in effects.groupby(level="covariate", sort=False):
        kind, level, reference = rows[["kind", "level", "reference"]].iloc[0]
        ends = rows[["median", "lower", "upper"]].droplevel("covariate")
        if kind == "ratio":
            lines[f"{str(covariate).removesuffix(f': {level}')} {level} against {reference}"] = ends
            continue
        values = result.study.covariates[find_covariate(result.study, str(covariate))]
        for x in values.reindex(result.subjects).astype(float).quantile(_PERCENTILES):
            ratios = (x / reference) ** ends if kind == "exponent" else ends ** (x - reference)
            if x < reference:
                ratios = ratios.rename(columns={"lower": "upper", "upper": "lower"})
            if x != reference:
                lines[f"{covariate} {x:.4g} against {reference:.4g}"] = ratios
    return lines


def draw_covariates(result: PopulationFit, effects: pd.DataFrame, ax: Any) -> Any:
    lines, quantities = _ratios(result, effects), effects.index.unique("quantity")
    if ax is None:
        size = 2.2 * len(quantities) + 2, 0.32 * len(lines) + 1.3
        ax = plt.figure(figsize=size, layout="constrained").subplots()
    axes = panels(ax, len(quantities), "ratio", "", columns=len(quantities), sharex=False)
    places = np.arange(len(lines))
    for each, quantity in zip(axes, quantities, strict=True):
        ends = np.array([x.loc[quantity, ["median", "lower", "upper"]] for x in lines.values()])
        each.axvspan(*LIMITS, color=PALE, lw=0)
        each.axvline(1, color="0.45", lw=0.8)
        intervals(each, places, *ends.T, marker="o", color=INK)
        reach = 1.1 * max(ends.max(), 1 / ends.min(), 1.5)
        each.set(xscale="log", xlim=(1 / reach, reach), title=name(quantity))
        mark = float(f"{reach**0.7:.{1 + (reach < 3)}g}")
        each.set_xticks([1 / mark, 1, mark], [f"{1 / mark:.2g}", "1", f"{mark:g}"])
        each.xaxis.set_minor_locator(ticker.NullLocator())
        each.set_yticks(places, map(plain, lines))
        each.set_ylim(len(lines) - 0.4, -0.6)
    return axes[0].figure
