"""The decision report of an escalation trial, which a safety committee signs."""

import pandas as pd

from ...inference import Recommendation, Trial
from ..plots import sequential as plots
from ..plots.responses import plot_dose_response
from .page import Report
from .sections import add_notes, add_record, digest, interval

_LARGEST_TREE = 6  # patients in a cohort, for a picture of the pathways
_CHANCES = {"p_under": "P(under)", "p_target": "P(on target)", "p_over": "P(overdose)"}


def decision_report(trial: Trial) -> Report:
    decision = trial.recommend()
    patients = trial.patients
    problems = trial.problems
    if decision.close_call:
        problems.insert(0, "The decision is too close to call, so the safer one was taken.")
    passed = "The toxicities inform the decision, and do not drift from the model."
    title = f"Dose decision after {len(patients)} patients"
    passed = passed if trial.has_target else "The decision follows from the counts alone."
    page = Report(title, headline(trial, decision), problems, passed, trial.account)
    page.section("Reasons")
    page.bullets([decision.reason])

    page.section("Toxicity by dose")
    table = decision.table
    page.table("toxicity", _by_dose(trial, table), _caption(trial))
    page.export("decision", lambda: decision.table)
    curve = trial.curve()
    page.export("curve", curve.to_dataframe)
    page.figure(plot_dose_response(trial), "Posterior toxicity, beside the observed rates.")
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
    if len(patients):
        page.figure(plots.plot_history(trial), "Doses and toxicities, in order.")
    if not decision.stop and trial.design.cohort_size <= _LARGEST_TREE:
        page.section("What would follow")
        caption = "The decisions after the next two cohorts. Pending patients are left as they are."
        page.figure(plots.plot_pathways(trial), caption)

    _add_protocol(page, trial)
    add_notes(page, trial.notes)
    page.signatures("Investigator", "Statistician", "Chair of the safety committee")
    settings = trial.settings | {"SHA-256 of the patients": digest(patients)}
    add_record(page, trial.design.name, settings)
    return page


def _unit(trial: Trial) -> str:
    return f" {trial.units['dose']}" if "dose" in trial.units else ""


def headline(trial: Trial, decision: Recommendation) -> str:
    """The decision alone. It names no dose but the one to give, or the one selected."""
    if decision.dose is not None:
        who = "patient" if decision.cohort_size == 1 else f"{decision.cohort_size} patients"
        waits = " Escalation waits for pending patients." if decision.waiting_for else ""
        return f"Give {decision.dose:g}{_unit(trial)} to the next {who}.{waits}"
    if decision.unsafe or (selected := trial.select()) is None:
        return "Stop the trial: no dose is shown to be safe."
    pending = (trial.patients["status"] == "pending").any()
    so_far = ", until the pending patients are evaluated" if pending else ""
    return f"Stop enrolment. The selected dose is {selected:g}{_unit(trial)}{so_far}."


def _percent(x: float) -> str:
    return "<1%" if x < 0.005 else ">99%" if x > 0.995 else f"{x:.0%}"


def _with_interval(table: pd.DataFrame) -> list[str]:
    rows = table[["mean", "lower", "upper"]].map(_percent).to_numpy()
    return ["{} ({} to {})".format(*row) for row in rows]


def _by_dose(trial: Trial, table: pd.DataFrame) -> pd.DataFrame:
    shown = table.filter(["subjects", "responses", "pending"]).astype(int)
    shown = shown.rename(columns={"subjects": "evaluable", "responses": "toxicities"})
    shown["toxicity (95% interval)"] = _with_interval(trial.curve().to_dataframe())
    for name in (x for x in _CHANCES if x in table):
        shown[_CHANCES[name]] = table[name].map(_percent)
    return shown.assign(**{"excluded by": table["excluded_by"]})


def _caption(trial: Trial) -> str:
    caption = "Posterior mean toxicity."
    if not trial.has_target:
        caption += " Each dose is taken by itself, from a uniform prior."
    if trial.design.interval is not None:
        caption += " On target is {:.1%} to {:.1%}.".format(*trial.design.interval)
    return caption


def _listing(trial: Trial, patients: pd.DataFrame) -> pd.DataFrame:
    listing = patients.assign(response=patients["response"].map({0: "no", 1: "yes"}))
    names = {"response": "toxicity", "follow_up": "follow-up", "weight": "counts as"}
    return listing.rename(columns=names).set_index("patient")


def _add_protocol(page: Report, trial: Trial) -> None:
    design, target = trial.design, trial.model.target_response
    page.section("The protocol")
    lines = [f"Doses: {', '.join(f'{x:g}' for x in design.doses)}{_unit(trial)}."]
    lines += [f"Target toxicity: {target:g}."] if target else []
    sizes = list(design.cohort_sizes.values())
    lines += [f"Cohort size: {', '.join(map(str, sizes if len(set(sizes)) > 1 else sizes[:1]))}."]
    if design.cohort_size_after_toxicity > min(sizes):
        lines += [f"From the first toxicity on: at least {design.cohort_size_after_toxicity}."]
    if design.window:
        lines += [f"Window: {design.window:g} {design.window_unit}".strip() + "."]
    lines += [] if design.placebo is None else [f"Placebo: the dose {design.placebo:g}."]
    lines += ["Doses that are not listed are admitted."] if design.other_doses else []
    if trial.has_target:
        for (name, model), weight in zip(design.models.items(), design.weights, strict=True):
            share = f", with prior weight {weight:.3g}" if weight < 1 else ""
            lines += [f"Model {name}{share}: {model.statement or 'see its priors below.'}"]
        lines += [f"The admissible dose with the highest {design.utility_name} is given."]
    page.bullets([*lines, *(f"{x.name}: {x.describe(design)}" for x in design.rules)])
    if trial.has_target:
        prior = trial.prior_table()
        worth = prior["ess"].round(1)
        columns = {"prior toxicity (95% interval)": _with_interval(prior), "worth patients": worth}
        page.table("prior", pd.DataFrame(columns), "The prior, and its effective sample size.")
