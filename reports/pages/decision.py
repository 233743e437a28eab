"""The decision report of an escalation trial, which a safety committee signs."""

import pandas as pd

from ...inference import Recommendation, Trial
from ...inference.display import figure, interval, percent
from ...models.dose_response.doses import dose_text
from ..plots import sequential as plots
from ..plots.choices import plot_contour, plot_tradeoff
from ..plots.doses import dose_in_units, dose_label, in_stratum
from ..plots.responses import plot_dose_response
from .page import Report
from .sections import add_notes, add_record, digest

_LARGEST_TREE = 6  # patients in a cohort, for a picture of the pathways


def decision_report(trial: Trial) -> Report:
    decision = trial.recommend()
    patients = trial.patients
    rows = trial.layout
    passed = "The outcomes inform the decision, and do not drift from the model."
    passed = passed if _has_model(trial) else "The decision follows from the counts alone."
    title = f"Dose decision after {len(in_stratum(trial, patients))} patients"
    title += f" with {rows.described(trial.given)}" if trial.given else ""
    page = Report(title, headline(trial, decision), trial.problems, passed, trial.account)
    page.section("Reasons")
    page.bullets([decision.reason])

    page.section(f"{'Outcomes' if rows.others else 'Toxicity'} by dose")
    table = decision.table
    page.table("toxicity", _toxicity(trial, table), _caption(trial))
    for place, name in enumerate(rows.others, 1):
        shown = _other_outcome(trial, table, name)
        page.table(f"outcome_{place + 1}", shown, f"Posterior mean {name}, and the utility.")
    page.export("decision", lambda: decision.table)
    page.export("curve", trial.curve().to_dataframe)
    for name in rows.others:
        page.export(f"curve_{rows.place(name) + 1}", trial.curve(outcome=name).to_dataframe)
    if trial.model.tradeoff:
        page.figure(plot_tradeoff(trial), "The best admissible dose is nearest the lower right.")
    if rows.drugs == 2 and trial.design.interval:
        page.figure(plot_contour(trial), "The contour of tolerable doses.")
        edge = trial.contour().rename(columns={"subjects": "evaluable", "mean": "P(toxicity)"})
        page.table(
            "contour", edge, "The highest tolerable doses. Those not tried rest on the model."
        )
    page.figure(plot_dose_response(trial), "The posterior, beside the observed rates.")
    if "p_over" in table:
        page.figure(plots.plot_overdose(trial), "Where each dose's toxicity probably lies.")
    if trial.has_target:
        estimate = f"The dose with the target toxicity is {interval(trial.target(), _unit(trial))}."
        page.figure(plots.plot_target(trial), f"{estimate} It is an estimate, not a dose to give.")
        page.export("target", trial.target().to_frame().T.rename_axis("quantity").copy)
    if len(trial.design.models) > 1:
        shares = trial.model_probabilities.rename_axis("model").to_frame()
        page.table("models", shares.assign(prior=trial.design.weights), "The mixture's parts.")

    page.section("Patients")
    page.table("patients", _listing(trial, patients), "Everyone treated, in order.", whole=True)
    page.export("outcomes", trial.outcomes.rename_axis("row").copy)
    if len(in_stratum(trial, patients)):
        page.figure(plots.plot_history(trial), "Doses and toxicities, in order.")
    if not decision.stop and trial.design.cohort_size <= _LARGEST_TREE:
        page.section("What would follow")
        ahead = "cohort" if rows.others else "two cohorts"
        caption = f"The decisions after the next {ahead}. Pending patients are left as they are."
        page.figure(plots.plot_pathways(trial), caption)

    _add_protocol(page, trial)
    add_notes(page, trial.notes)
    page.signatures("Investigator", "Statistician", "Chair of the safety committee")
    settings = trial.settings | {"SHA-256 of the patients": digest(patients)}
    add_record(page, trial.design.name, settings)
    return page


def _has_model(trial: Trial) -> bool:
    return trial.model.escalation != "rules"


def _unit(trial: Trial) -> str:
    return f" {trial.units['dose']}" if "dose" in trial.units else ""


def headline(trial: Trial, decision: Recommendation) -> str:
    """The decision alone. It names no dose but the one to give, or the one selected."""
    if decision.dose is not None:
        who = "patient" if decision.cohort_size == 1 else f"{decision.cohort_size} patients"
        waits = " Escalation waits for pending patients." if decision.waiting_for else ""
        return f"Give {dose_in_units(trial, decision.dose)} to the next {who}.{waits}"
    if decision.unsafe or (selected := trial.select()) is None:
        wanted = "acceptable" if trial.layout.others else "safe"
        return f"Stop the trial: no dose is shown to be {wanted}."
    pending = (trial.patients["status"] == "pending").any()
    so_far = ", until the pending patients are evaluated" if pending else ""
    return f"Stop enrolment. The selected dose is {dose_in_units(trial, selected)}{so_far}."


def _with_interval(table: pd.DataFrame, kind: str = "binary") -> list[str]:
    rows = table[["mean", "lower", "upper"]].map(percent if kind == "binary" else figure)
    return ["{} ({} to {})".format(*row) for row in rows.to_numpy()]


def _chances(trial: Trial, table: pd.DataFrame, outcome: str) -> pd.DataFrame:
    names = [] if trial.layout.place(outcome) else ["p_under", "p_target", "p_over"]
    return table.filter([*names, f"p_{outcome}_above"]).rename(columns=table.attrs)


def _toxicity(trial: Trial, table: pd.DataFrame) -> pd.DataFrame:
    shown = table.filter(["subjects", "responses", "pending"]).astype(int)
    shown = shown.rename(columns={"subjects": "evaluable", "responses": "toxicities"})
    shown["toxicity (95% interval)"] = _with_interval(trial.curve().to_dataframe())
    shown = shown.join(_chances(trial, table, trial.layout.response))
    return shown.assign(**{"excluded by": table["excluded_by"]})


def _other_outcome(trial: Trial, table: pd.DataFrame, name: str) -> pd.DataFrame:
    kind = trial.layout.kinds[trial.layout.place(name)]
    shown = table[[f"{name}_assessed"]].set_axis(["assessed"], axis=1)
    if kind == "binary":
        shown[f"with {name}"] = table[f"{name}_total"].astype(int)
    shown[f"{name} (95% interval)"] = _with_interval(trial.curve(outcome=name).to_dataframe(), kind)
    return shown.join(_chances(trial, table, name)).assign(utility=table["utility"])


def _caption(trial: Trial) -> str:
    caption = "Posterior mean toxicity."
    if not _has_model(trial):
        caption += " Each dose is taken by itself, from a uniform prior."
    if trial.design.interval is not None:
        caption += " On target is {:.1%} to {:.1%}.".format(*trial.design.interval)
    return caption


def _listing(trial: Trial, patients: pd.DataFrame) -> pd.DataFrame:
    rows = trial.layout
    kinds = zip((rows.response, *rows.others), rows.kinds, strict=True)
    worded = {x: patients[x].map({0: "no", 1: "yes"}) for x, kind in kinds if kind == "binary"}
    listing = patients.assign(**worded)
    names = {"follow_up": "follow-up", "weight": "counts as"}
    names |= {} if rows.others else {"response": "toxicity"}
    return listing.rename(columns=names).set_index("patient")


def _add_protocol(page: Report, trial: Trial) -> None:
    design, target = trial.design, trial.model.target_response
    page.section("The protocol")
    heading = dose_label(trial).replace("dose", "Doses", 1)
    lines = [f"{heading}: {', '.join(map(dose_text, design.levels))}."]
    lines += [f"Target toxicity: {target:g}."] if target else []
    sizes = list(design.cohort_sizes.values())
    lines += [f"Cohort size: {', '.join(map(str, sizes if len(set(sizes)) > 1 else sizes[:1]))}."]
    if design.cohort_size_after_toxicity > min(sizes):
        lines += [f"From the first toxicity on: at least {design.cohort_size_after_toxicity}."]
    if design.window:
        lines += [f"Window: {design.window:g} {design.window_unit}".strip() + "."]
    lines += [] if design.placebo is None else [f"Placebo: the dose {design.placebo:g}."]
    lines += ["Doses that are not listed are admitted."] if design.other_doses else []
    if _has_model(trial):
        for (name, model), weight in zip(design.models.items(), design.weights, strict=True):
            share = f", with prior weight {weight:.3g}" if weight < 1 else ""
            lines += [f"Model {name}{share}: {model.statement or 'see its priors below.'}"]
        lines += [f"The admissible dose with the highest {design.utility_name} is given."]
    page.bullets([*lines, *(f"{x.name}: {x.describe(design)}" for x in design.rules)])
    if _has_model(trial):
        columns, rows = {}, trial.layout
        names = rows.outcomes if rows.others else ("toxicity",)
        for name, kind in zip(names, rows.kinds, strict=True):
            prior = trial.prior_table(outcome=name)
            columns[f"prior {name} (95% interval)"] = pd.Series(
                _with_interval(prior, kind), prior.index
            )
            if kind == "binary":
                columns["worth patients" + f" ({name})" * bool(rows.others)] = prior["ess"].round(1)
        page.table("prior", pd.DataFrame(columns), "The prior, and its effective sample size.")
