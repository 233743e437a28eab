"""What the report of an assay, finished or sequential, says."""

from collections.abc import Sequence

from ...inference import DoseResponseFit, Recommendation, Trial
from ...inference.display import interval
from ..plots import sequential as plots
from ..plots.responses import plot_dose_response
from .answers import add_answers, dose_answers, fit_answers, in_unit
from .page import Report
from .sections import add_chains, add_loo, add_notes, add_record, checked_loo, digest

_PASSED = "The outcomes inform the curve, and do not drift from it."


def dose_response_report(
    result: Trial | DoseResponseFit, fractions: Sequence[float], risk: float
) -> Report:
    name = _target_name(result)
    answer = (
        f"The {name} is {interval(result.target(), in_unit(result))}." if result.has_target else ""
    )
    rivals = isinstance(result, Trial) and len(result.design.models) > 1
    problems = result.problems
    if isinstance(result, Trial):
        decision = result.recommend()
        title = f"Trial after {len(result.outcomes)} subjects"
        page = Report(title, f"{decision.reason} {answer}", problems, _PASSED, result.account)
        _add_decision(page, result, decision)
    else:
        answer = answer or f"The log evidence is {result.log_evidence:.2f}."
        title = f"Dose response: {result.responses.name}"
        page = Report(title, answer, problems, _PASSED, result.responses.account)
    page.section("The curve")
    if result.has_curve:
        caption = "The expected response, beside the observed means."
        page.figure(plot_dose_response(result), caption)
        page.export("curve", result.curve().to_dataframe)
    if result.has_target:
        page.figure(plots.plot_target(result), f"The posterior of the {name}.")
        table = result.target().to_frame(name).T.rename_axis("quantity")
        page.table("target", table, f"The {name}, clipped to the dose range.")
    if result.has_plateau:
        add_answers(page, dose_answers({None: result}, fractions, risk))
    if (
        result.model.escalation != "rules"
        and not result.layout.wide
        and result.has_curve
        and result.outcomes["dose"].nunique() > 2
    ):
        add_answers(page, fit_answers({None: result}))
    page.section("Diagnostics")
    if isinstance(result, DoseResponseFit):
        add_chains(page, result)
    elif rivals:
        table = result.model_probabilities.rename_axis("model").to_frame()
        page.table("models", table, "The rival models.")
    if not result.is_exact:
        caption = "Particles are resampled and moved when the ESS falls under half."
        page.figure(plots.plot_smc(result), caption)
    else:
        page.bullets(["The posterior is computed on fixed nodes, so it depends on no seed."])
    if not rivals:
        add_loo(page, result, checked_loo(result))
    add_notes(page, result.notes)
    outcomes = result.outcomes  # as they are now: a trial goes on
    page.export("outcomes", lambda: outcomes.rename_axis("row"))
    settings = result.settings | {"SHA-256 of the outcomes": digest(outcomes)}
    add_record(page, repr(result.design if isinstance(result, Trial) else result.model), settings)
    return page


def _target_name(result: Trial | DoseResponseFit) -> str:
    model = result.model
    if model.fraction:
        return result.quantity()
    level = model.target_response
    return "target dose" if level is None else f"dose for an expected response of {level:g}"


def _add_decision(page: Report, trial: Trial, decision: Recommendation) -> None:
    page.table("decision", decision.table, "The decision, dose by dose.", whole=True)
    if "p_over" in decision.table:
        page.figure(plots.plot_overdose(trial), "Where each dose's toxicity probably lies.")
    page.figure(plots.plot_utilities(trial), "The highest admissible utility wins.")
    page.figure(plots.plot_history(trial), "Doses and outcomes, in order.")
