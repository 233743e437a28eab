"""What the report of a population fit says."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from ...inference import PopulationFit
from ...inference.display import figure, interval, readable
from ...inference.population.exposure import printed
from ..plots import checks, population
from ..plots.population import as_studied
from .page import Report
from .sections import add_chains, add_loo, add_notes, add_record, checked_loo, digest
from .study_tables import add_covariates, add_parameters, add_study_tables, blocks

_MOST_MEANS = 12
_MOST_DECORRELATED = 250  # samples a subject, for prediction errors from 1,000 replicates


@as_studied()
def population_report(result: PopulationFit, log: bool) -> Report:
    study, samples = result.study, result.samples
    exposure = result.usual_exposure
    passed = "The chains agree, and the curves follow the samples."
    title = f"Concentration curves: {study.name}"
    page = Report(title, _answer(result, exposure), result.problems, passed)
    regular = result.regular
    differ = (
        "Dosing histories differ, so" if not regular.any() else "Where dosing histories differ,"
    )
    caption = "The population's mean curve, with its 95% band."
    if not regular.all():
        caption += f" {differ} it is the curve after a single dose, and no samples are drawn."
    elif aside := int(result.timeline["clock"].isna().sum()):
        caption += f" Samples that follow other doses ({aside}) are fitted, but not drawn."
    if result.groups is None:
        both = _both_views(population.plot_typical, result)
        page.figure(both, f"{caption} The right is on a log axis.", main=True)
    else:
        shared = "Each group's mean curve. The right is on a log axis."
        page.figure(_both_views(population.plot_groups, result), shared)
        page.figure(population.plot_typical(result, log=log), caption, main=True)

    page.section("Exposure")
    caption = "Medians with 95% intervals, of the population's mean or of its median subject."
    if not regular.all():
        caption += f" {differ} these are for a single dose, with no earlier ones."
        caption += " A subject's own exposure runs from their first dose to their last sample."
    caption += " exposure.csv has more quantities." * (result.model.kind == "default")
    page.laid_out("exposure", exposure, caption, blocks(printed.exposure(exposure, study.label)))
    page.bullets([*printed.cautions(exposure), *result.departures])
    if result.groups is not None:
        caption = f"Each group's AUC{', beside the classical estimate' * int(regular.any())}."
        page.figure(population.plot_exposure(result), caption)
        page.export("classical", as_studied()(result.classical))
    if result.model.kind == "default":
        add_study_tables(page, result)

    page.section("Subjects")
    caption = "Individual curves."
    if not regular.all():
        caption += f" {differ} each runs from the subject's first dose."
    caption += " A hollow triangle is a limit, and points to the value."
    caption += " A cross marks a wild sample, and an orange tick a dose." * (
        result.model.kind == "default"
    )
    page.figure(population.plot_individuals(result, log=log), caption, main=True)
    page.export("subject_exposure", as_studied()(lambda: result.exposure(by="subject")))
    times = np.unique(np.quantile(result.timeline["time"], np.linspace(0, 1, 25), method="nearest"))
    page.export("typical", as_studied()(lambda: result.typical(times).to_dataframe()))
    if result.model.kind == "default":
        add_parameters(page, result)
        add_covariates(page, result)

    page.section("Diagnostics")
    caption = "The samples should scatter evenly about each line."
    page.figure(checks.plot_predictions(result, log=result.model.scale.positive), caption)
    page.export("predictions", lambda: result.fitted().rename_axis("row"))
    caption = "Visual predictive check: each line should stay in its band."
    page.figure(checks.plot_predictive_check(result), caption)
    if samples.groupby("subject").size().max() <= _MOST_DECORRELATED:
        caption = "About 95% of the errors should lie between the dashed lines."
        page.figure(checks.plot_residuals(result), caption)
    add_chains(page, result)
    add_loo(page, result, checked_loo(result))
    if result.model.kind == "default":
        _add_agreement(page, result)

    add_notes(page, result.notes)
    page.export("doses", lambda: study.doses.set_index("subject"))
    page.export("samples", lambda: study.samples.rename_axis("row"))
    settings = result.settings | {"SHA-256 of the samples": digest(study.samples)}
    add_record(page, repr(result.model), settings)
    return page


def _both_views(plot: Any, result: PopulationFit) -> Any:
    left, right = plt.figure(figsize=(10, 3.8), layout="constrained").subplots(1, 2)
    plot(result, ax=left)
    plot(result, ax=right, log=True)
    if legend := (right if result.groups is None else left).get_legend():
        legend.remove()
    return left.figure


def _add_agreement(page: Report, result: PopulationFit) -> None:
    caption = "The samples' mean beside the model's for the same doses, without wild values."
    table = result.mean_check()
    worst = table.dropna(subset="z")
    worst = worst.iloc[np.sort(np.argsort(-worst["z"].abs().to_numpy())[:_MOST_MEANS])]
    caption += " These are the furthest apart; mean_check.csv has all." * (len(worst) < len(table))
    worst = worst.rename(index=figure, level="time").drop(
        columns=[] if table["censored"].any() else "censored"
    )
    shown = readable(worst.droplevel("group") if result.groups is None else worst)
    page.laid_out("mean_check", table, caption, [shown.set_index(shown.columns[0])])
    table = result.wild().rename_axis("row")
    samples = table[table["p_wild"] > population.WILD].drop(columns="p_wild_subject")
    subjects = table[table["p_wild_subject"] > population.WILD].drop_duplicates("subject")
    if len(samples) or len(subjects):
        page.section("Wild values")
    if len(samples):
        caption = "Samples that are probably wild. They have almost no weight, so check them."
        page.table("wild_samples", samples, caption)
    if len(subjects):
        caption = "Subjects whose level is probably wild. Check the doses that they were given."
        page.table("wild_subjects", subjects.set_index("subject")[["p_wild_subject"]], caption)


def _rows(table: pd.DataFrame, quantity: str) -> pd.DataFrame:
    return table[table.index.get_level_values("quantity") == quantity]


def _answer(result: PopulationFit, exposure: pd.DataFrame) -> str:
    units = result.study.units
    auc = _rows(exposure, "auc")
    time, height = (f" {units[x]}" if x in units else "" for x in ("time", "concentration"))
    area = f"{time}·{height.strip()}" if time and height else ""
    regular = result.regular
    if result.groups is not None:
        single = np.where(regular, "", " after a single dose")
        ends = np.argsort(auc["median"].to_numpy())[[0, -1]]
        low, high = (
            f"{interval(auc.iloc[k], area)} in “{result.groups[k]}”{single[k]}" for k in ends
        )
        return f"Mean AUC runs from {low} to {high}."
    row = auc.iloc[0]
    dose = "" if regular[0] else " after a single dose"
    if "dose" in row:
        dose = f"{dose or ' at a dose'} of {row['dose']:.4g} {units.get('dose', '')}"
    span = f"from {row['start']:g} to {row['end']:g}{time}{dose.rstrip()}"
    peak = interval(exposure.loc["cmax"], height)
    return f"Mean AUC {span} is {interval(row, area)}. Cmax is {peak}."
