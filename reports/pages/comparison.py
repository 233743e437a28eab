"""What the report on rival fits of the same data says."""

import warnings
from collections.abc import Mapping
from typing import Any

import arviz as az
import numpy as np
import pandas as pd

from ...inference import PopulationFit, Trial
from ..plots.style import INK, intervals, panel, plain
from .page import Report
from .sections import add_notes, add_record, digest, leave_one_out


def comparison_report(fits: Mapping[str, Any]) -> Report:
    data = [
        x.model.study.samples[["time", "concentration"]].iloc[np.sort(x.model.rows["position"])]
        if isinstance(x, PopulationFit)
        else x.outcomes[["dose", "response"]]
        for x in fits.values()
    ]
    if len(fits) < 2 or not all(np.array_equal(x, data[0]) for x in data):
        raise ValueError("a comparison needs two or more fits of the same data")
    loos = {name: leave_one_out(x) for name, x in fits.items()}
    if any(loo is None for loo, _ in loos.values()):
        raise ValueError("leave-one-out needs two or more outcomes, and at most 100 million values")
    with warnings.catch_warnings(action="ignore"):
        table = az.compare({name: loo for name, (loo, _) in loos.items()}, round_to="none")
    table = table[["elpd", "se", "elpd_diff", "dse", "p", "weight"]].rename_axis("model")
    if not any(isinstance(x, PopulationFit) for x in fits.values()):
        table["log_evidence"] = [fits[name].log_evidence for name in table.index]
    gap, error = abs(table["elpd_diff"].iloc[1]), table["dse"].iloc[1]
    clear = "clearly" if gap > max(4, 2 * error) else "but not clearly"
    lead = f"it leads “{table.index[1]}” by {gap:.1f} ± {error:.1f} in elpd"
    answer = f"“{table.index[0]}” predicts best, {clear}: {lead}."
    doubts = [f"{name}: {x}" for name, fit in fits.items() for x in (*fit.problems, *loos[name][1])]
    page = Report(
        "Comparison of models",
        answer,
        doubts,
        "Every fit converged, and no observation is influential.",
    )
    ax = panel(None, "elpd below the best, ± 2 standard errors", "", "Leave-one-out")
    places = np.arange(len(table))
    behind, reach = -table["elpd_diff"].abs().to_numpy(), 2 * table["dse"].to_numpy()
    intervals(ax, places, behind, behind - reach, behind + reach, marker="o", color=INK)
    ax.axvline(0, color="0.5", ls="--", lw=0.8)
    ax.set_yticks(places, map(plain, table.index))
    ax.set_ylim(len(table) - 0.5, -0.5)
    page.figure(ax.figure, "An interval that reaches 0 does not separate that model from the best.")
    page.table("comparison", table, "Higher elpd predicts better. The weights are for stacking.")
    page.section("Diagnostics")
    diagnosed = {name: x.diagnostics for name, x in fits.items() if not isinstance(x, Trial)}
    if diagnosed:
        page.table(
            "diagnostics",
            pd.concat(diagnosed, names=["model"]),
            "R-hat and effective sample sizes.",
        )
    first = next(iter(fits.values()))
    add_notes(page, first.model.notes if isinstance(first, PopulationFit) else first.notes)
    seeds = {
        name: f"{repr(x).splitlines()[0]}; seed {x.idata.attrs.get('random_seed')}"
        for name, x in fits.items()
    }
    add_record(page, f"SHA-256 of the data: {digest(data[0])}", seeds)
    return page
