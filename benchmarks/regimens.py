"""Regimens, dose adjustment and covariates, on simulated compartment models, with short chains.

python -m benchmarks.regimens [steady] [adjustment] [covariates] [speed]
"""

from benchmarks.common import show, timed  # isort: skip

import sys
import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax
from scipy.stats import qmc

from posology.data import Regimen, read_concentrations
from posology.inference import fit
from posology.models import PopulationGP
from tests.compartments import (
    SCENARIOS,
    SPREAD,
    Subjects,
    mean_curve,
    simulate,
    truth,
    with_covariates,
)  # fmt: skip

EVERY = 12
GIVEN, SAMPLED = np.array([0.0, 12, 24]), np.array([26, 35.5])  # a patient's doses and samples
NODES = ndtri(qmc.Sobol(3, seed=0).random(2**14))


def fitted(table, options, seed, **model):
    model = PopulationGP(read_concentrations(table, **options), **model)
    return fit(model, draws=200, chains=2, cores=1, random_seed=seed, progressbar=False)


def steady(studies=8):
    """The mean trough and AUC at steady state, from a single dose."""
    rows = []
    single = [x for x, y in SCENARIOS.items() if y.doses == 1 and not y.steady]
    for seed, (name, design, _) in enumerate(product(single, ("rich", "sparse"), range(studies))):
        scenario = SCENARIOS[name]
        result = fitted(*simulate(scenario, design, seed), seed)
        found = result.exposure(regimen=Regimen(scenario.dose, EVERY)).loc[["ctrough", "auc"]]
        trough = mean_curve(replace(scenario, steady=True, interval=EVERY), [EVERY - 1e-9])[0]
        true = np.array([trough, truth(scenario)["auc_inf"]])
        covers = (found["lower"] <= true) & (true <= found["upper"])
        scores = {"bias": 100 * (found["median"] / true - 1), "cover": 100.0 * covers}
        rows.append(pd.DataFrame(scores).assign(scenario=name, design=design))
    table = pd.concat(rows).reset_index()
    for keys in ["quantity", "scenario"], ["quantity", "design"], ["quantity"]:
        means = table.groupby(keys)[["bias", "cover"]].mean().reset_index()
        show(f"Steady state from {len(rows)} single-dose studies, %", means.to_dict("records"))


def one_compartment(logs, lags, every=np.inf):
    """An oral dose of 1, for rows of log (clearance, volume, absorption rate)."""
    clearance, volume, absorption = np.exp(logs).T[..., None]
    rate = clearance / volume
    slow, fast = (np.exp(-k * lags) / -np.expm1(-k * every) for k in (rate, absorption))
    return absorption / (absorption - rate) * (slow - fast) / volume


def one_compartment_population(table, times):
    """Nodes of the fitted distribution, and the noise's SD, by EM with importance sampling."""
    samples = table[table["EVID"] == 0]
    y = np.log(samples["DV"].to_numpy() / 100).reshape(-1, len(times))
    mean, covariance, noise = np.log([4, 30, 1.5]), 0.3 * np.eye(3), 0.3
    for _ in range(60):
        nodes = mean + NODES @ np.linalg.cholesky(covariance).T
        curves = np.log(one_compartment(nodes, np.array(times)))
        squares = (y**2).sum(axis=1)[:, None] - 2 * y @ curves.T + (curves**2).sum(axis=1)
        weights = softmax(-squares / (2 * noise**2), axis=1)
        noise = np.sqrt((weights * squares).sum() / y.size)
        mean = weights.mean(axis=0) @ nodes
        covariance = np.cov(nodes.T, aweights=weights.mean(axis=0), ddof=0)
    return nodes, noise


def adjustment(studies=5, patients=100):
    """The share of patients whose steady trough comes within 20% of the target."""
    rows = []
    for name, seed in product(("oral", "oral2"), range(studies)):
        scenario, rng = SCENARIOS[name], np.random.default_rng([seed, 2])
        table, options = simulate(scenario, seed=seed, subjects=40)
        result = fitted(table, options, seed)
        nodes, noise = one_compartment_population(table, scenario.times)
        theirs = np.log(100 * sum(one_compartment(nodes, SAMPLED - x) for x in GIVEN))
        their_troughs = one_compartment(nodes, EVERY, EVERY)[:, 0]
        normals = rng.normal(size=(patients, len(SPREAD)))
        curves = 100 * sum(Subjects(scenario, normals).response(SAMPLED - x) for x in GIVEN)
        at_steady = replace(scenario, steady=True, interval=EVERY, dose=1)
        troughs = Subjects(at_steady, normals).curves(np.array([EVERY]))[:, 0]
        target, doses = 100 * np.median(troughs), pd.DataFrame({"time": GIVEN, "amount": 100})
        for y, trough in zip(curves * rng.lognormal(0, 0.1, curves.shape), troughs, strict=True):
            subject = result.new_subject(SAMPLED, y, doses=doses)
            ours = subject.dose_for("ctrough", target, every=EVERY)
            weights = softmax(-((np.log(y) - theirs) ** 2).sum(axis=1) / (2 * noise**2))
            middle = np.quantile(their_troughs, 0.5, weights=weights, method="inverted_cdf")
            amounts = {"posology": ours["median"], "one compartment": target / middle, "none": 100}
            row = {x: 100.0 * (abs(y * trough / target - 1) <= 0.2) for x, y in amounts.items()}
            row["cover"] = 100.0 * (ours["lower"] <= target / trough <= ours["upper"])
            rows.append(row | {"drug": name, "foretold": 100 * ours["p_within_20"]})
    means = pd.DataFrame(rows).groupby("drug").mean().reset_index()
    show(f"Of {studies * patients} patients, % within 20% of the target", means.to_dict("records"))


def covariates(studies=30):
    """Weight and sex, beside ten columns with no effect, in 50 subjects dosed by weight."""
    true = {("WT", "clearance"): 0.75, ("WT", "volume"): 1.0, ("SEX", "clearance"): 1 / 0.7}
    rows, called = [], []
    for seed, name in enumerate(["oral", "infusion2"] * studies):
        table, options = with_covariates(SCENARIOS[name], seed, idle=10, by_weight=True)
        names = [x for x in table if x in ("WT", "SEX") or x[1:].isdigit()]
        found = fitted(table, options, seed, covariates=names).covariate_effects()
        called.append(found["real"].groupby("covariate").any().drop(["WT", "SEX"]).sum())
        for key, value in true.items():
            row = found.loc[key]
            covers = 100.0 * (row["lower"] <= value <= row["upper"])
            rows.append(
                {
                    "effect": " on ".join(key),
                    "true": value,
                    "median": row["median"],
                    "cover": covers,
                }
            )
    means = pd.DataFrame(rows).groupby("effect").mean().reset_index()
    show(
        f"{len(called)} studies; idle covariates called real: {np.mean(called):.2f} of 10",
        means.to_dict("records"),
    )


def speed(subjects=300):
    """Each answer's seconds beside the fit's, with the defaults, on one core."""
    table, options = with_covariates(SCENARIOS["oral"], 0, subjects, idle=10)
    model = PopulationGP(read_concentrations(table, **options), covariates=["WT", "SEX"])
    fitted(table[table["ID"] < 5], options, 0).exposure()  # compiles
    result, seconds = timed(lambda: fit(model, cores=1, random_seed=1, progressbar=False))
    steady, week, times = Regimen(100, EVERY), Regimen(100, EVERY, 14), np.linspace(0, 168, 50)
    own = {"doses": Regimen(100, EVERY, 3), "covariates": {"WT": 70, "SEX": "F"}}
    answers = {
        "typical, for a week": lambda: result.typical(times, regimen=week),
        "individual, for a week": lambda: result.individual(times, regimen=week),
        "exposure at steady state": lambda: result.exposure(regimen=steady),
        "exposure for a week": lambda: result.exposure(regimen=week),
        "exposure by subject": lambda: result.exposure(by="subject"),
        "the same at steady state": lambda: result.exposure(by="subject", regimen=steady),
        "the same for a week": lambda: result.exposure(by="subject", regimen=week),
        "between_subjects": lambda: result.between_subjects(regimen=steady),
        "attainment": lambda: result.attainment("ctrough", 1, regimen=week),
        "covariate_effects": result.covariate_effects,
        "screen_covariates": result.screen_covariates,
        "dose_for": lambda: result.new_subject(SAMPLED, [3, 1], **own).dose_for(
            "cmax", 4, every=12
        ),
    }
    rows = [{"answer": name, "seconds": timed(work)[1]} for name, work in answers.items()]
    show(f"{subjects} subjects", [{"answer": "fit", "seconds": seconds}, *rows])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {x.__name__: x for x in (steady, adjustment, covariates, speed)}
    for part in sys.argv[1:] or parts:
        parts[part]()
