"""What the report on rival fits of the same data says."""

import warnings
from collections.abc import Mapping
from typing import Any

import arviz as az
import numpy as np
import pandas as pd

from ...inference import PopulationFit, Trial
from ...inference.display import percent, readable
from ..plots.style import INK, intervals, panel, plain
from .page import Report
from .sections import add_notes, add_record, checked_loo, digest, influential


def _data(fit: Any) -> pd.DataFrame:
    if isinstance(fit, PopulationFit):
        return fit.samples[["time", "concentration"]]
    return fit.outcomes[["dose", "response"]]


def comparison_report(fits: Mapping[str, Any]) -> Report:
    first = next(iter(fits.values()), None)
    if len(fits) < 2 or not all(np.array_equal(_data(x), _data(first)) for x in fits.values()):
        raise ValueError("a comparison needs two or more fits of the same data")
    loos, problems = {}, []
    for name, fit in fits.items():
        loos[name] = checked_loo(fit)
        problems += [f"{name}: {problem}" for problem in fit.problems]
    if any(loo is None for loo in loos.values()):
        raise ValueError("leave-one-out needs two or more outcomes, and at most 100 million values")
    with warnings.catch_warnings(action="ignore"):
        table = az.compare(loos, round_to="none")
    table = table[["elpd", "se", "elpd_diff", "dse", "p", "weight"]].rename_axis("model")
    if not isinstance(first, PopulationFit):
        table["log_evidence"] = [fits[name].log_evidence for name in table.index]
    best, second, *_ = table.index
    gap = abs(table["elpd_diff"][second])
    error = table["dse"][second]
    clear = "clearly" if gap > max(4, 2 * error) else "but not clearly"
    lead = f"it leads “{second}” by {gap:.1f} ± {error:.1f} in elpd"
    lead_by_row = np.abs(np.asarray(loos[best].elpd_i) - np.asarray(loos[second].elpd_i))
    for name in best, second:
        high, rows = influential(fits[name], loos[name])
        if np.nansum(lead_by_row[high]) > max(gap / 2, 1):
            problems.append(f"{name}: Pareto k is high in {rows}, on which much of the lead rests.")
    passed = "Every fit converged, and no influential observation decides the ranking."
    answer = f"“{best}” predicts best, {clear}: {lead}."
    page = Report("Comparison of models", answer, problems, passed)
    ax = panel(None, "elpd below the best, ± 2 standard errors", "", "Leave-one-out")
    places = np.arange(len(table))
    behind, reach = -table["elpd_diff"].abs().to_numpy(), 2 * table["dse"].to_numpy()
    intervals(ax, places, behind, behind - reach, behind + reach, marker="o", color=INK)
    ax.axvline(0, color="0.5", ls="--", lw=0.8)
    ax.set_yticks(places, map(plain, table.index))
    ax.set_ylim(len(table) - 0.5, -0.5)
    page.figure(ax.figure, "An interval that reaches 0 does not separate that model from the best.")
    caption = "Higher elpd predicts better. The weights are for stacking."
    shown = (
        table.rename(columns={"p": "p_loo"}).round(1).assign(weight=table["weight"].map(percent))
    )
    page.laid_out("comparison", table, caption, [readable(shown).set_index("model")])
    page.section("Diagnostics")
    if diagnosed := {name: x.diagnostics for name, x in fits.items() if not isinstance(x, Trial)}:
        table = pd.concat(diagnosed, names=["model"])
        page.table("diagnostics", table, "R-hat and effective sample sizes.")
    add_notes(page, getattr(first, "notes", ()))
    heads = {name: repr(x).splitlines()[0] for name, x in fits.items()}
    seeds = {name: f"{heads[name]}; seed {x.settings['random_seed']}" for name, x in fits.items()}
    add_record(page, f"SHA-256 of the data: {digest(_data(first))}", seeds)
    return page
