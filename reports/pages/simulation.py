"""What the report of simulated trials says."""

import xarray as xr

from ...inference import operating_characteristics, simulation_table
from ...inference.sequential.simulation.characteristics import best_level
from ..plots.sequential import plot_operating_characteristics
from .page import Report
from .sections import add_record

_MOST_MCSE = 0.02


def simulation_report(runs: xr.Dataset) -> Report:
    if "design" not in runs.dims:
        shared = {name: x for name, x in runs.items() if "trial" not in x.dims}
        runs = runs.expand_dims(design=["The design"]).assign(shared)
    several = "scenario" in runs.dims
    names = runs["scenario"].values if several else ()
    scenarios = {x: runs.sel(scenario=x) for x in names} or {"": runs}
    table = operating_characteristics(runs)
    error = table.xs("selected", level="measure")["mcse"].max()
    summary = f"Selection shares have a Monte Carlo error of up to {error:.1%}"
    problems = [f"{summary}: simulate more trials."] if error > _MOST_MCSE else []
    passed = f"{summary}. The figures hold only for the true curves that were simulated."
    answer = " ".join(f"Scenario {name}: " * several + _answer(x) for name, x in scenarios.items())
    page = Report(f"{runs.sizes['trial']:,} simulated trials", answer, problems, passed)
    page.section("Operating characteristics")
    caption = "Means over trials. Where every dose is too toxic, selecting none is correct."
    page.table("protocol_table", simulation_table(runs).round(2), caption, whole=True)
    shown = "Selection and allocation, ± 2 Monte Carlo errors."
    for name, scenario in scenarios.items():
        caption = f"Scenario {name}. " * several + shown
        page.figure(plot_operating_characteristics(scenario), caption)
    overall = table[table.index.get_level_values("dose").isna()].droplevel("dose")
    cells = overall.apply(lambda row: f"{row['estimate']:.3g} ± {row['mcse']:.2g}", axis=1)
    caption = "Means over trials, ± their Monte Carlo error."
    page.table("overall", cells.unstack("design", sort=False), caption, whole=True)
    page.export("characteristics", lambda: table)
    page.export("trials", runs[[x for x in runs if runs[x].dims[-1:] == ("trial",)]].to_dataframe)
    settings = {"subjects": runs.sizes["subject"], "truth": runs["truth"].values.round(6).tolist()}
    settings |= runs.attrs
    add_record(page, settings.pop("designs", ""), settings)
    return page


def _answer(runs: xr.Dataset) -> str:
    table = operating_characteristics(runs)["estimate"]
    best = best_level(runs)
    names = runs["design"].values
    if best is None:
        return " ".join(f"{x} most often selects {table[x]['selected'].idxmax():g}." for x in names)
    shares = "; ".join(f"{x} in {table[x]['correct_selection'].item():.0%}" for x in names)
    if best < 0:
        return f"Every dose is too toxic. Trials select none: {shares}."
    dose = runs["level"].values[best]
    return f"The dose nearest the target is {dose:g}. Trials select it: {shares}."
