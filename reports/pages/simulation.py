"""What the report of simulated trials says."""

import xarray as xr

from ...inference import operating_characteristics, simulation_table
from ...inference.sequential.simulation.characteristics import as_rivals, best_level, level_labels
from ...inference.sequential.simulation.printed import overall_table, printed_table
from ..plots.sequential import plot_operating_characteristics
from .page import Report
from .sections import add_record

_MOST_MCSE = 0.02


def simulation_report(runs: xr.Dataset) -> Report:
    if "design" not in runs.dims:
        runs = as_rivals(runs, "The design")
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
    caption = f"Means over trials. Where {_hopeless(runs)}, selecting none is correct."
    rivals = runs.sizes["design"] > 1
    protocol = simulation_table(runs)
    page.laid_out("protocol_table", protocol.round(2), caption, [printed_table(protocol, rivals)])
    shown = "Selection and allocation, ± 2 Monte Carlo errors."
    for name, scenario in scenarios.items():
        caption = f"Scenario {name}. " * several + shown
        page.figure(plot_operating_characteristics(scenario), caption)
    caption = "Means over trials, ± their Monte Carlo error."
    page.laid_out("overall", overall := overall_table(table), caption, [overall])
    page.export("characteristics", lambda: table)
    by_trial = [x for x in runs if "trial" in runs[x].dims and "subject" not in runs[x].dims]
    page.export("trials", runs[by_trial].drop_vars("level_dose", errors="ignore").to_dataframe)
    settings = {"subjects": runs.sizes["subject"], "truth": runs["truth"].values.round(6).tolist()}
    settings |= {name: x for name, x in runs.attrs.items() if name != "recipe"}
    add_record(page, settings.pop("designs", ""), settings)
    return page


def _hopeless(runs: xr.Dataset) -> str:
    return "no dose is acceptable" if "true_utility" in runs else "every dose is too toxic"


def _answer(runs: xr.Dataset) -> str:
    table = operating_characteristics(runs)["estimate"]
    best = best_level(runs)
    names = runs["design"].values
    if best is None:
        usual = {x: level_labels(runs)[table[x]["selected"].argmax()] for x in names}
        return " ".join(f"{x} most often selects {dose}." for x, dose in usual.items())

    def shares(measure: str) -> str:
        each = {x: f"in {table[x][measure].item():.0%} of trials" for x in names}
        return "; ".join(f"{y} under {x}" if len(names) > 1 else y for x, y in each.items())

    if best < 0:
        return f"{_hopeless(runs).capitalize()}. None is selected {shares('correct_selection')}."
    which = "best dose" if "true_utility" in runs else "dose nearest the target"
    answer = (
        f"The {which} is {level_labels(runs)[best]}. It is selected {shares('correct_selection')}."
    )
    if "acceptable" not in runs:
        return answer
    return f"{answer} An acceptable dose is selected {shares('acceptable_selection')}."
