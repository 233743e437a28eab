"""What each kind of report says."""

import warnings
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from pymc.printing import str_for_dist

from ..inference import DoseResponseFit, PopulationFit, Trial, operating_characteristics
from . import population, sequential
from .checks import add_chains, add_loo, add_record, leave_one_out
from .page import Report, number
from .style import INK, intervals, panel, plain

_MOST_OUTSIDE, _MOST_EXTRAPOLATED, _MOST_MCSE = 0.25, 0.2, 0.02


def report(result: Any, *, log: bool = False) -> Report:
    """The report of a fit, a trial, `simulate_trials`' runs, or a dict of rival fits.

    `.save("report.html")` writes it. `log` puts concentrations on a log axis.
    """
    if isinstance(result, PopulationFit):
        return _population(result, log)
    if isinstance(result, Trial | DoseResponseFit):
        return _dose_response(result)
    if isinstance(result, xr.Dataset) and "selected" in result:
        return _simulation(result)
    if isinstance(result, Mapping) and not isinstance(result, xr.Dataset):
        return _comparison(result)
    raise TypeError(f"there is no report for a {type(result).__name__}")


def _interval(row: Any, unit: str = "") -> str:
    median, lower, upper = (number(row[x]) for x in ("median", "lower", "upper"))
    return f"{median}{unit} (95% interval {lower} to {upper})"


def _digest(table: pd.DataFrame) -> str:
    return sha256(table.to_csv(index=False, lineterminator="\n").encode()).hexdigest()


def _priors(model: Any) -> dict[str, str]:
    return {f"prior of {rv.name}": str_for_dist(rv).partition("~ ")[2] for rv in model.free_RVs}


def _population(result: PopulationFit, log: bool) -> Report:
    model, study, exposure = result.model, result.model.study, result.exposure()
    loo, doubts = leave_one_out(result.idata)
    check, auc = (
        result.predictive_check(),
        exposure[exposure.index.get_level_values("quantity") == "auc"],
    )
    rows = check[check.index.get_level_values("statistic") != "censored"]
    if (
        outside := 1 - rows["observed"].between(rows["lower"], rows["upper"]).mean()
    ) > _MOST_OUTSIDE:
        doubts.append(
            f"{outside:.0%} of the observed percentiles lie outside their replicates' range."
        )
    if (
        exposure["median"][exposure.index.get_level_values("quantity") == "extrapolated"].max()
        > _MOST_EXTRAPOLATED
    ):
        doubts.append(
            "Over 20% of AUC to infinity is extrapolated: rely on the AUC within the window."
        )
    time, concentration = (
        f" {study.units[x]}" if x in study.units else "" for x in ("time", "concentration")
    )
    unit = f"{time}·{concentration.strip()}" if time and concentration else ""
    if model.groups is None:
        first = auc.iloc[0]
        dose = (
            f" at a dose of {first['dose']:.4g} {study.units.get('dose', '')}".rstrip()
            if "dose" in auc
            else ""
        )
        answer = (
            f"Mean AUC from {first['start']:g} to {first['end']:g}{time}{dose} is "
            f"{_interval(first, unit)}. Cmax is {_interval(exposure.loc['cmax'], concentration)}."
        )
    else:
        order, names = np.argsort(auc["median"].to_numpy()), model.groups
        low, high = (f"{_interval(auc.iloc[k], unit)} in “{names[k]}”" for k in order[[0, -1]])
        answer = f"Mean AUC runs from {low} to {high}."
    page = Report(
        f"Concentration curves: {study.name}", answer, [*result.problems, *doubts],
        "The chains agree, and the model replicates the study.",
    )  # fmt: skip
    page.figure(
        population.plot_typical(result, log=log), "The population's mean curve, with its 95% band."
    )
    page.section("Exposure")
    page.table(
        "exposure",
        exposure,
        "Medians with 95% intervals, of the population's mean or of its median subject.",
    )
    if model.groups is not None:
        page.figure(
            population.plot_exposure(result), "Each group's AUC, beside the classical estimate."
        )
        page.table("classical", result.classical(), None)
    page.section("Subjects")
    page.figure(
        population.plot_individuals(result, log=log),
        "Individual curves. A hollow triangle is a value below that limit.",
    )
    page.table("subject_exposure", result.exposure(by="subject"), None)
    times = np.unique(np.quantile(model.rows["time"], np.linspace(0, 1, 25), method="nearest"))
    page.table("typical", result.typical(times).to_dataframe(), None)
    page.section("Diagnostics")
    add_chains(page, result)
    add_loo(page, loo)
    page.figure(
        population.plot_predictive_check(result),
        "Visual predictive check: each line should stay in its band.",
    )
    if model.rows.groupby("subject").size().max() <= 250:
        page.figure(
            population.plot_residuals(result),
            "About 95% of the errors should lie between the dashed lines.",
        )
    page.section("Notes on the data")
    page.bullets(model.notes or ["Every row was used as it stood."])
    page.table("samples", study.samples.rename_axis("row"), None)
    settings = {name: result.idata.attrs.get(name) for name in ("sampler", "random_seed")}
    settings |= {name: result.idata["posterior"].sizes[name[:-1]] for name in ("chains", "draws")}
    priors = {} if model.lost_priors else _priors(model.pymc)
    add_record(
        page,
        repr(model),
        settings
        | model.options
        | model.fixed
        | priors
        | {"SHA-256 of the samples": _digest(study.samples)},
    )
    return page


def _dose_response(result: Trial | DoseResponseFit) -> Report:
    posterior, trial = result.posterior, result if isinstance(result, Trial) else None
    unit = f" {result.units['dose']}" if "dose" in result.units else ""
    answer = (
        f"The target dose is {_interval(result.target(), unit)}." if posterior.has_target else ""
    )
    doubts, decision = result.problems, trial.recommend() if trial else None
    trees = result.idata if isinstance(result.idata, dict) else {"": result.idata}
    loo, influential = leave_one_out(next(iter(trees.values()))) if len(trees) == 1 else (None, [])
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
        page.table("curve", result.curve().to_dataframe(), None)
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
    elif len(trees) > 1:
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
    page.section("Notes on the data")
    page.bullets(result.notes or ["Every row was used as it stood."])
    page.table("outcomes", result.outcomes.rename_axis("row"), None)
    settings = {"random_seed": posterior.seed, "particles": len(posterior.beliefs[0].theta)}
    settings |= _priors(posterior.beliefs[0].model.pymc) | {
        "SHA-256 of the outcomes": _digest(result.outcomes)
    }
    add_record(page, repr(result.design if isinstance(result, Trial) else result.model), settings)
    return page


def _simulation(runs: xr.Dataset) -> Report:
    runs = runs if "design" in runs.dims else runs.expand_dims(design=["The design"])
    table, names, truth = (
        operating_characteristics(runs),
        runs["design"].values,
        runs["truth"].to_series(),
    )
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
    page.table("characteristics", table, None)
    page.table("trials", runs[["selected", "target"]].to_dataframe(), None)
    settings = {"subjects": runs.sizes["subject"], "truth": truth.round(6).to_dict()}
    add_record(
        page,
        runs.attrs.get("designs", ""),
        settings | {k: v for k, v in runs.attrs.items() if k != "designs"},
    )
    return page


def _comparison(fits: Mapping[str, Any]) -> Report:
    data = [
        x.model.study.samples[["time", "concentration"]].iloc[np.sort(x.model.rows["position"])]
        if isinstance(x, PopulationFit)
        else x.outcomes[["dose", "response"]]
        for x in fits.values()
    ]
    if len(fits) < 2 or not all(np.array_equal(x, data[0]) for x in data):
        raise ValueError("a comparison needs two or more fits of the same data")
    loos = {name: leave_one_out(x.idata) for name, x in fits.items()}
    if any(loo is None for loo, _ in loos.values()):
        raise ValueError(
            "these fits are too large for a report: use az.compare on for_loo('subject')"
        )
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
    ax, places = (
        panel(None, "elpd below the best, ± 2 standard errors", "", "Leave-one-out"),
        np.arange(len(table)),
    )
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
    page.section("Notes on the data")
    first = next(iter(fits.values()))
    page.bullets(
        (first.model.notes if isinstance(first, PopulationFit) else first.notes)
        or ["Every row was used as it stood."]
    )
    seeds = {
        name: f"{repr(x).splitlines()[0]}; seed {x.idata.attrs.get('random_seed')}"
        for name, x in fits.items()
    }
    add_record(page, f"SHA-256 of the data: {_digest(data[0])}", seeds)
    return page
