"""What the report of a population fit says."""

import numpy as np
import pandas as pd

from ...inference import PopulationFit
from ..plots import population
from .page import Report
from .sections import add_chains, add_loo, add_notes, add_record, checked_loo, digest, interval

_MOST_OUTSIDE, _MOST_EXTRAPOLATED = 0.25, 0.2
_MOST_DECORRELATED = 250  # samples a subject, for prediction errors from 1,000 replicates


def population_report(result: PopulationFit, log: bool) -> Report:
    study, samples = result.study, result.samples
    exposure = result.exposure()
    check = result.predictive_check()
    loo, influential = checked_loo(result)
    problems = [*result.problems, *influential, *_problems(exposure, check)]
    passed = "The chains agree, and the model replicates the study."
    title = f"Concentration curves: {study.name}"
    page = Report(title, _answer(result, exposure), problems, passed)
    caption = "The population's mean curve, with its 95% band."
    page.figure(population.plot_typical(result, log=log), caption)

    page.section("Exposure")
    caption = "Medians with 95% intervals, of the population's mean or of its median subject."
    page.table("exposure", exposure, caption)
    if result.groups is not None:
        caption = "Each group's AUC, beside the classical estimate."
        page.figure(population.plot_exposure(result), caption)
        page.export("classical", result.classical)

    page.section("Subjects")
    caption = "Individual curves. A hollow triangle is a value below that limit."
    page.figure(population.plot_individuals(result, log=log), caption)
    page.export("subject_exposure", lambda: result.exposure(by="subject"))
    times = np.unique(np.quantile(samples["time"], np.linspace(0, 1, 25), method="nearest"))
    page.export("typical", lambda: result.typical(times).to_dataframe())

    page.section("Diagnostics")
    add_chains(page, result)
    add_loo(page, loo)
    caption = "Visual predictive check: each line should stay in its band."
    page.figure(population.draw_predictive_check(result, check, log=True, ax=None), caption)
    if samples.groupby("subject").size().max() <= _MOST_DECORRELATED:
        caption = "About 95% of the errors should lie between the dashed lines."
        page.figure(population.plot_residuals(result), caption)

    add_notes(page, result.notes)
    page.export("samples", lambda: study.samples.rename_axis("row"))
    settings = result.settings | {"SHA-256 of the samples": digest(study.samples)}
    add_record(page, repr(result.model), settings)
    return page


def _rows(table: pd.DataFrame, quantity: str) -> pd.DataFrame:
    return table[table.index.get_level_values("quantity") == quantity]


def _answer(result: PopulationFit, exposure: pd.DataFrame) -> str:
    units = result.study.units
    auc = _rows(exposure, "auc")
    time, height = (f" {units[x]}" if x in units else "" for x in ("time", "concentration"))
    area = f"{time}·{height.strip()}" if time and height else ""
    if result.groups is not None:
        ends = np.argsort(auc["median"].to_numpy())[[0, -1]]
        low, high = (f"{interval(auc.iloc[k], area)} in “{result.groups[k]}”" for k in ends)
        return f"Mean AUC runs from {low} to {high}."
    row = auc.iloc[0]
    dose = f" at a dose of {row['dose']:.4g} {units.get('dose', '')}" if "dose" in row else ""
    span = f"from {row['start']:g} to {row['end']:g}{time}{dose.rstrip()}"
    peak = interval(exposure.loc["cmax"], height)
    return f"Mean AUC {span} is {interval(row, area)}. Cmax is {peak}."


def _problems(exposure: pd.DataFrame, check: pd.DataFrame) -> list[str]:
    rows = check[check.index.get_level_values("statistic") != "censored"]
    found = []
    outside = 1 - rows["observed"].between(rows["lower"], rows["upper"]).mean()
    if outside > _MOST_OUTSIDE:
        found.append(f"{outside:.0%} of the percentiles lie outside their replicates' range.")
    if _rows(exposure, "extrapolated")["median"].max() > _MOST_EXTRAPOLATED:
        found.append("Over 20% of AUC to infinity is extrapolated: rely on the AUC in the window.")
    return found
