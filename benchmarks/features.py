"""Every public feature through Python, on a small input and on ten times the usual one."""

import tempfile
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from matplotlib import pyplot as plt
from scipy.special import expit

from benchmarks.common import in_child, show, target, timed
from benchmarks.trial_speed import enrol
from posology import reports
from posology.data import read_concentrations, read_responses
from posology.inference import (
    DataAnnealing,
    Design,
    MaxSubjects,
    PopulationFit,
    Trial,
    bailer,
    fit,
    operating_characteristics,
    simulate_trials,
    trapezoid,
)
from posology.models import DoseResponse, PopulationGP
from tests.simulated import paper_study

TIMES, DOSES = np.linspace(0.5, 24, 50), np.linspace(0, 100, 21)
quiet_fit = partial(fit, random_seed=1, progressbar=False)


def grouped_study(subjects):
    """Two doses by two sexes."""
    table = paper_study(subjects, seed=3)
    dose, sex = 10 * (1 + table["subject"] % 2), np.where(table["subject"] % 4 < 2, "F", "M")
    return table.assign(dose=dose, sex=sex, concentration=table["concentration"] * dose / 10)


def everything(subjects):
    """Four groups, a limit, distinct times, a covariate, and one to four irregular doses each."""
    rng, rows = np.random.default_rng(5), []
    for subject in range(subjects):
        given = np.r_[0, np.cumsum(rng.uniform(8, 16, subject % 4))]
        weight, rate, absorption = rng.lognormal(np.log([70, 0.15, 1.2]), 0.25)
        own = subject, "ABCD"[subject // 4 % 4], weight
        rows += [(*own, time, 100, np.nan) for time in given]
        for time in given[-1] + np.array([0.5, 1, 2, 4, 8, 24]) * rng.uniform(0.9, 1.1, 6):
            level = (np.exp(-rate * (time - given)) - np.exp(-absorption * (time - given))).sum()
            rows.append((*own, time, 0, 700 / weight * level * rng.lognormal(0, 0.1)))
    table = pd.DataFrame(rows, columns=["ID", "arm", "weight", "TIME", "AMT", "DV"])
    study = read_concentrations(table, group="arm", lloq=0.3, route="oral")
    return PopulationGP(study, covariates=["weight"])


def assay(subjects):
    rng = np.random.default_rng(0)
    doses = rng.choice(DOSES, subjects)
    return pd.DataFrame(
        {"dose": doses, "response": 1 * (rng.random(subjects) < expit(0.08 * (doses - 45)))}
    )


def drawn(plot, result):
    return lambda: (plot(result).canvas.draw(), plt.close("all"))


def population(subjects, folder):
    table = paper_study(subjects, seed=3)
    table.to_csv(folder / "study.csv", index=False)
    table.to_excel(folder / "study.xlsx", index=False)
    study, clock = read_concentrations(table), paper_study(subjects, seed=3, jitter=0.05)
    lloq, groups = table["concentration"].quantile(0.15), ["dose", "sex"]
    result, classic = quiet_fit(PopulationGP(study)), quiet_fit(PopulationGP.classic(study))
    grouped = quiet_fit(PopulationGP(read_concentrations(grouped_study(subjects), group=groups)))
    PopulationFit(result.model, result.idata.drop_nodes("log_likelihood")).save(folder / "fit.nc")
    nuts = {"sampler": "nuts", "chains": 2, "draws": 100, "tune": 100}
    return {
        "read CSV": lambda: read_concentrations(folder / "study.csv"),
        "read Excel": lambda: read_concentrations(folder / "study.xlsx"),
        "trapezoid, bailer": lambda: (trapezoid(study), bailer(study)),
        "fit": lambda: quiet_fit(PopulationGP(study)),
        "fit, distinct times": lambda: quiet_fit(PopulationGP(read_concentrations(clock))),
        "fit, 15% censored": lambda: quiet_fit(PopulationGP(read_concentrations(table, lloq=lloq))),
        "fit, four groups": lambda: quiet_fit(PopulationGP(grouped.model.study)),
        "fit, all of those with histories": lambda: quiet_fit(everything(subjects)),
        "fit, classic by NUTS, 2 × 100": lambda: quiet_fit(PopulationGP.classic(study), **nuts),
        "fit, classic": lambda: quiet_fit(PopulationGP.classic(study)),
        "fit, conjugate": lambda: quiet_fit(PopulationGP.classic(study), sampler="conjugate"),
        **answers(result, folder),
        "predict": lambda: result.predict(table),
        "draw_curves": lambda: result.draw_curves(TIMES),
        "network_weights": classic.network_weights,
        "classical": lambda: result.classical("subject"),
        "ratio, dose_exponent": lambda: (grouped.ratio("F", "M"), grouped.dose_exponent()),
        "new_subject": lambda: result.new_subject([1, 6], [80, 40]).exposure(),
        "best_times": lambda: result.best_times(3),
        "predictive_check": result.predictive_check,
        "prediction_errors": result.prediction_errors,
        "prior_sensitivity": result.prior_sensitivity,
        "for_arviz": result.for_arviz,
        "plot_curves": drawn(reports.plot_curves, result),
        "comparison report": lambda: reports.report({"default": result, "classic": classic}).html,
        "save": lambda: result.save(folder / "again.nc"),
        "load": lambda: PopulationFit.load(folder / "fit.nc"),
    }


def answers(result, folder):
    def whole_report():
        (page := reports.report(result)).save(folder / "report.html")
        page.save_tables(folder)

    return {
        "typical": lambda: result.typical(TIMES),
        "individual": lambda: result.individual(TIMES),
        "exposure": result.exposure,
        "exposure by subject": lambda: result.exposure(by="subject"),
        "loo": result.loo,
        "loo by subject": lambda: result.loo("subject"),
        "report": lambda: reports.report(result).save(folder / "report.html"),
        "report, with its CSV tables": whole_report,
        "az.loo(idata)": lambda: az.loo(result.idata),
    }


def sequential(subjects, folder):
    outcomes, binary = assay(subjects), DoseResponse.binary((0, 100))
    outcomes.to_csv(folder / "assay.csv", index=False)
    power, fitted = DoseResponse.binary((0, 100), predictor="power"), quiet_fit(binary, outcomes)
    count, continuous = DoseResponse.count((0, 100), 10), DoseResponse.continuous((0, 100), 10)
    crm = Design(DoseResponse.crm([0.05, 0.12, 0.25, 0.4, 0.55], 0.25), cohort_size=3)
    seen, escalation = Trial(Design(binary, DOSES, rules=[MaxSubjects(10**6)])), Trial(crm)
    seen.observe_table(outcomes)
    escalation.observe(2, outcomes["response"] * (outcomes["dose"] < 60))
    simulate = partial(
        simulate_trials, crm, [0.03, 0.1, 0.25, 0.4, 0.6], 30, 10 * subjects, 1, None, False
    )
    runs = simulate()
    with pm.Model() as own:
        eta = pm.Normal("a", 0, 3) + pm.LogNormal("b", 1, 1) * (
            outcomes["dose"].to_numpy() / 50 - 1
        )
        pm.Bernoulli("y", logit_p=eta, observed=outcomes["response"])

    def trial(model, doses=DOSES, **truth):
        return lambda: enrol(
            Trial(Design(model, doses)), subjects, np.random.default_rng(0), **truth
        )

    smc = {"kernel": DataAnnealing, "model": own, "chains": 4, "cores": 1, "progressbar": False}
    return {
        "read_responses": lambda: read_responses(folder / "assay.csv"),
        "fit an assay": lambda: quiet_fit(binary, outcomes),
        "pm.sample_smc": lambda: pm.sample_smc(**smc, compute_convergence_checks=False),
        "trial, binary": trial(binary),
        "trial, power": trial(power),
        "trial, rivals": trial([binary, power]),
        "trial, any dose in a range": trial(binary, (0, 100)),
        "trial, count": trial(count, truth=lambda x, rng: rng.poisson(np.exp(1 + x / 40))),
        "trial, continuous": trial(continuous, truth=lambda x, rng: rng.normal(x / 5, 2)),
        "recommend, under rules": seen.recommend,
        "target, curve, idata": lambda: (seen.target(), seen.curve(), seen.idata),
        "CRM: recommend, pathways": lambda: (escalation.recommend(), escalation.pathways(2)),
        "simulate_trials (10 a subject)": simulate,
        "operating_characteristics": lambda: operating_characteristics(runs),
        "assay report": lambda: reports.report(fitted).html,
        "trial report": lambda: reports.report(escalation).html,
        "simulation report": lambda: reports.report(runs).html,
    }


def every_feature():
    for features, sizes in (population, (12, 300)), (sequential, (30, 1000)):
        rows = {}
        with tempfile.TemporaryDirectory() as folder:
            for warm_up in features(sizes[0] - 4, Path(folder)).values():
                warm_up()
            for size in sizes:
                for name, work in features(size, Path(folder)).items():
                    seconds, megabytes = in_child(work)
                    row = rows.setdefault(name, {"feature": name})
                    row |= {f"s, {size} subjects": seconds, f"MB, {size}": megabytes}
        show(f"Python, {features.__name__}: seconds, and the rise in peak memory", rows.values())
    return []


def answers_beside_the_fit():
    """Growth is the time at 1,000 subjects over that at 100, so linear is at most 10."""
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for subjects in 8, 100, 1000:
            model = PopulationGP(read_concentrations(paper_study(subjects, seed=3)))
            runs = [timed(partial(quiet_fit, model, random_seed=seed)) for seed in range(3)]
            seconds["fit", subjects] = np.median([x for _, x in runs])
            for name, work in answers(runs[0][0], Path(folder)).items():
                seconds[name, subjects] = timed(work)[1] if subjects == 8 else in_child(work)[0]
    rows = [
        {"answer": name, "seconds": x, "over the fit": x / seconds["fit", 1000]}
        | {"growth": x / seconds[name, 100]}
        for (name, subjects), x in seconds.items()
        if subjects == 1000
    ]
    show("Answers at 1,000 subjects", rows)
    return [
        target(f"1,000 subjects: {x['answer']} over the fit", x["over the fit"], 2, False)
        for x in rows[1:]
    ]
