"""What the reports of an assay, a trial and simulated trials say."""

import xarray as xr

from ...inference import DoseResponseFit, Trial, operating_characteristics
from ..plots import sequential
from .page import Report
from .sections import (
    add_chains,
    add_loo,
    add_notes,
    add_record,
    digest,
    interval,
    leave_one_out,
    priors,
)

_MOST_MCSE = 0.02


def dose_response_report(result: Trial | DoseResponseFit) -> Report:
    posterior, trial = result.posterior, result if isinstance(result, Trial) else None
    unit = f" {result.units['dose']}" if "dose" in result.units else ""
    answer = (
        f"The target dose is {interval(result.target(), unit)}." if posterior.has_target else ""
    )
    doubts, decision = result.problems, trial.recommend() if trial else None
    rivals = trial is not None and len(trial.design.models) > 1
    loo, influential = (None, []) if rivals else leave_one_out(result)
    if decision and decision.close_call:
        doubts = ["The decision is too close to call, so the safer one was taken.", *doubts]
    answer = (
        f"{decision.reason} {answer}"
        if decision
        else answer or f"The log evidence is {result.log_evidence:.2f}."
    )
    title = (
        f"Trial after {len(result.outcomes)} subjects"
        if isinstance(result, Trial)
        else f"Dose response: {result.responses.name}"
    )
    page = Report(
        title,
        answer,
        doubts + influential,
        "The outcomes inform the curve, and do not drift from it.",
    )
    if trial and decision:
        page.table("decision", decision.table, "The decision, dose by dose.")
        if "p_over" in decision.table:
            page.figure(
                sequential.plot_overdose(trial), "Where each dose's toxicity probably lies."
            )
        page.figure(sequential.plot_utilities(trial), "The highest admissible utility wins.")
        page.figure(sequential.plot_history(trial), "Doses and outcomes, in order.")
        if trial.design.model.escalation and trial.design.cohort_size <= 6 and not decision.stop:
            page.figure(
                sequential.plot_pathways(trial), "The decisions after the next two cohorts."
            )
    page.section("The curve")
    if all(belief.model.has_mean for belief in posterior.beliefs):
        page.figure(
            sequential.plot_dose_response(result),
            "The expected response, beside the observed means.",
        )
        page.export("curve", result.curve().to_dataframe)
    if posterior.has_target:
        page.figure(sequential.plot_target(result), "The posterior of the target dose.")
        page.table(
            "target",
            result.target().to_frame().T.rename_axis("quantity"),
            "The target, clipped to the dose range.",
        )
    page.section("Diagnostics")
    if isinstance(result, DoseResponseFit):
        add_chains(page, result)
    elif rivals:
        page.table(
            "models",
            result.model_probabilities.rename_axis("model").to_frame(),
            "The rival models.",
        )
    if all(belief.fixed for belief in posterior.beliefs):
        page.bullets(["The posterior is computed on fixed nodes, so it has no Monte Carlo error."])
    else:
        page.figure(
            sequential.plot_smc(result),
            "Particles are resampled and moved when the ESS falls under half.",
        )
    add_loo(page, loo)
    add_notes(page, result.notes)
    outcomes = result.outcomes  # as they are now: a trial goes on
    page.export("outcomes", lambda: outcomes.rename_axis("row"))
    settings = {"random_seed": posterior.seed, "particles": len(posterior.beliefs[0].theta)}
    settings |= priors(posterior.beliefs[0].model.pymc) | {
        "SHA-256 of the outcomes": digest(result.outcomes)
    }
    add_record(page, repr(result.design if isinstance(result, Trial) else result.model), settings)
    return page


def simulation_report(runs: xr.Dataset) -> Report:
    truth = runs["truth"].to_series()
    if "design" not in runs.dims:
        runs = runs.expand_dims(design=["The design"]).assign(truth=runs["truth"])
    table = operating_characteristics(runs)
    names = runs["design"].values
    selected = {name: table.xs(name).xs("selected") for name in names}
    if "target_response" in runs.attrs:
        best = (truth - runs.attrs["target_response"]).abs().idxmin()
        shares = "; ".join(f"{name} in {x['estimate'][best]:.0%}" for name, x in selected.items())
        answer = f"The dose nearest the target is {best:g}. Trials select it: {shares}."
    else:
        answer = " ".join(
            f"{name} most often selects {x['estimate'].idxmax():g}." for name, x in selected.items()
        )
    error = max(x["mcse"].max() for x in selected.values())
    summary = f"Selection shares have a Monte Carlo error of up to {error:.1%}"
    doubts = [f"{summary}: simulate more trials."] if error > _MOST_MCSE else []
    page = Report(
        f"{runs.sizes['trial']:,} simulated trials",
        answer,
        doubts,
        f"{summary}. The figures hold for this one true curve.",
    )
    page.figure(
        sequential.plot_operating_characteristics(runs),
        "Selection and allocation, ± 2 Monte Carlo errors.",
    )
    page.section("Operating characteristics")
    overall = table[table.index.get_level_values("dose").isna()].droplevel("dose")
    cells = overall.apply(lambda row: f"{row['estimate']:.3g} ± {row['mcse']:.2g}", axis=1)
    page.table(
        "overall",
        cells.unstack("design", sort=False),
        "Means over trials, ± their Monte Carlo error.",
    )
    page.export("characteristics", lambda: table)
    page.export("trials", lambda: runs[["selected", "target"]].to_dataframe())
    settings = {"subjects": runs.sizes["subject"], "truth": truth.round(6).to_dict()}
    add_record(
        page,
        runs.attrs.get("designs", ""),
        settings | {k: v for k, v in runs.attrs.items() if k != "designs"},
    )
    return page
