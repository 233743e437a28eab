"""What the report of a population fit says."""

import numpy as np
import pandas as pd

from ...inference import PopulationFit
from ...inference.population.exposure import printed
from ..plots import population
from ..plots.population import as_studied
from .page import Report
from .sections import add_chains, add_loo, add_notes, add_record, checked_loo, digest, interval
from .study_tables import add_covariates, add_parameters, add_study_tables, blocks

_MOST_OUTSIDE, _MOST_EXTRAPOLATED = 0.25, 0.2
_MOST_DECORRELATED = 250  # samples a subject, for prediction errors from 1,000 replicates


@as_studied()
def population_report(result: PopulationFit, log: bool) -> Report:
    study, samples = result.study, result.samples
    exposure = result.exposure()
    check = result.predictive_check()
    loo, influential = checked_loo(result)
    problems = [*result.problems, *influential, *_problems(exposure, check)]
    passed = "The chains agree, and the model replicates the study."
    title = f"Concentration curves: {study.name}"
    page = Report(title, _answer(result, exposure), problems, passed)
    regular = result.regular
    differ = (
        "Dosing histories differ, so" if not regular.any() else "Where dosing histories differ,"
    )
    caption = "The population's mean curve, with its 95% band."
    if not regular.all():
        caption += f" {differ} it is the curve after a single dose, and no samples are drawn."
    elif aside := int(result.timeline["clock"].isna().sum()):
        caption += f" Samples that follow other doses ({aside}) are fitted, but not drawn."
    page.figure(population.plot_typical(result, log=log), caption)

    page.section("Exposure")
    caption = "Medians with 95% intervals, of the population's mean or of its median subject."
    if not regular.all():
        caption += f" {differ} these are for a single dose, with no earlier ones."
        caption += " A subject's own exposure runs from their first dose to their last sample."
    caption += " exposure.csv has more quantities." * (result.model.kind == "default")
    page.laid_out("exposure", exposure, caption, blocks(printed.exposure(exposure, study.label)))
    if "extrapolation" in exposure:
        page.bullets(exposure["extrapolation"].unique())
    if result.departures:
        page.bullets(result.departures)
    if result.groups is not None:
        caption = f"Each group's AUC{', beside the classical estimate' * int(regular.any())}."
        page.figure(population.plot_exposure(result), caption)
        page.export("classical", as_studied()(result.classical))
    if result.model.kind == "default":
        add_study_tables(page, result)
        add_parameters(page, result, exposure)
        add_covariates(page, result)

    page.section("Subjects")
    caption = "Individual curves."
    if not regular.all():
        caption += f" {differ} each runs from the subject's first dose."
    caption += " A hollow triangle is a limit, and points to the value."
    caption += " A cross marks a wild sample." * (result.model.kind == "default")
    page.figure(population.plot_individuals(result, log=log), caption)
    page.export("subject_exposure", as_studied()(lambda: result.exposure(by="subject")))
    times = np.unique(np.quantile(result.timeline["time"], np.linspace(0, 1, 25), method="nearest"))
    page.export("typical", as_studied()(lambda: result.typical(times).to_dataframe()))

    page.section("Diagnostics")
    add_chains(page, result)
    add_loo(page, loo)
    caption = "Visual predictive check: each line should stay in its band."
    page.figure(population.draw_predictive_check(result, check, log=True, ax=None), caption)
    if samples.groupby("subject").size().max() <= _MOST_DECORRELATED:
        caption = "About 95% of the errors should lie between the dashed lines."
        page.figure(population.plot_residuals(result), caption)

    if result.model.kind == "default":
        _add_agreement(page, result)

    add_notes(page, result.notes)
    page.export("doses", lambda: study.doses.set_index("subject"))
    page.export("samples", lambda: study.samples.rename_axis("row"))
    settings = result.settings | {"SHA-256 of the samples": digest(study.samples)}
    add_record(page, repr(result.model), settings)
    return page


def _add_agreement(page: Report, result: PopulationFit) -> None:
    caption = (
        "The samples' mean beside the model's for the same doses, without wild values. "
        "z is the log of their ratio, in standard errors."
    )
    page.table("mean_check", result.mean_check(), caption)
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


def _problems(exposure: pd.DataFrame, check: pd.DataFrame) -> list[str]:
    rows = check[check.index.get_level_values("statistic") != "censored"]
    found = []
    outside = 1 - rows["observed"].between(rows["lower"], rows["upper"]).mean()
    if outside > _MOST_OUTSIDE:
        found.append(f"{outside:.0%} of the percentiles lie outside their replicates' range.")
    if _rows(exposure, "extrapolated")["median"].max() > _MOST_EXTRAPOLATED:
        found.append("Over 20% of AUC to infinity is extrapolated: rely on the AUC in the window.")
    return found
