"""Simulation-based calibration, for the tests and for the long study.

A replicate draws the truth from the prior and data from the truth, fits them, and ranks the truth
among 99 posterior draws. If the fit is right, each rank is uniform. The data come from dense
formulas or, for the default model, from its PyMC graph, and never from a sampler's own code.
"""

import warnings
from copy import copy
from functools import cache, partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.pytensorf import reseed_rngs
from pytensor.tensor.random.type import RandomGeneratorType
from scipy import stats
from scipy.special import expit

from posology.data import read_concentrations
from posology.inference import ConjugateGibbs, Design, Trial, fit
from posology.inference.mixture import Mixture
from posology.inference.population.curves.kinetic import KineticCurves
from posology.inference.population.samplers.sweep.chain import Problem
from posology.inference.sequential.assay import counted, sampled
from posology.inference.sequential.posterior import sobol
from posology.inference.sequential.posterior.record import resampled
from posology.models import DoseResponse, PopulationGP
from posology.models.dose_response.sigmoids import SHAPES
from tests import dense, designs
from tests.simulated import paper_study, paper_subset

DRAWS, BINS = 99, 10
DOSES = np.linspace(0, 1, 11)


def rank(truth, draws, rng):
    """Ties, such as a target clipped to the dose range, are broken at random."""
    draws, tied = np.ravel(draws), np.isclose(np.ravel(draws), truth, rtol=1e-12, atol=0)
    assert len(draws) == DRAWS
    return int(((draws < truth) & ~tied).sum() + rng.integers(tied.sum() + 1))


def p_values(replicates):
    """By quantity, the chi-square test that its ranks are uniform."""
    bins = pd.DataFrame(replicates) * BINS // (DRAWS + 1)
    return bins.apply(lambda x: stats.chisquare(np.bincount(x, minlength=BINS)).pvalue)


def _population_ranks(model, truth, curves, rng, thin, **options):
    """`curves` holds the true typical curve and the subject's own, on the model's scale, by row."""
    seed, row = int(rng.integers(2**31)), len(model.rows) // 2
    with warnings.catch_warnings(action="ignore"):  # one short chain cannot pass the checks
        result = fit(
            model,
            draws=DRAWS * thin,
            chains=1,
            cores=1,
            random_seed=seed,
            progressbar=False,
            **options,
        )
    result = type(result)(model, result.idata.isel(draw=slice(None, None, thin)))
    draws = result.idata["posterior"]
    found = {
        name: rank(x, draws[name].values.reshape(DRAWS, -1)[:, 0], rng) for name, x in truth.items()
    }
    if not curves:
        return found
    time, subject, group = model.rows[["time", "subject", "group"]].iloc[row]
    drawn = result.draw_curves(
        [time], draws=DRAWS, subjects=[model.subjects[int(subject)]], kind="median", random_seed=rng
    )
    drawn = drawn if model.groups is None else drawn.sel(group=model.groups[int(group)])
    drawn = np.log(drawn) if model.form.scale.positive else drawn
    for name, curve in zip(("typical", "individual"), curves, strict=True):
        found[name] = rank(curve[row], drawn[name].values, rng)
    return found


def _normal(cov, rng):
    return rng.multivariate_normal(np.zeros(len(cov)), cov, method="eigh", check_valid="ignore")


def classic(seed, sampler):
    """The paper's model on its 25-sample design, with known SDs."""
    rng, table, sd, (shape, rate) = np.random.default_rng(seed), paper_subset(), 4.0, (3.0, 3e4)
    typical, shift = rate / rng.gamma(shape, size=2)
    u, same = np.log1p(table["time"].to_numpy()), np.equal.outer(*[table["subject"].to_numpy()] * 2)
    shared = _normal(typical * dense.wiener(u, u), rng)
    own = shared + _normal(shift * same * dense.double_pole(u, u), rng)
    if (y := own + sd * rng.normal(size=len(u))).max() <= 0:  # the reader would refuse these data
        return classic(rng, sampler)
    study = read_concentrations(table.assign(concentration=y))
    model = PopulationGP.classic(study, sd=sd, precision_prior=(shape, rate))
    at = model.rows["position"].to_numpy()
    truth = {"lambda2_typical": typical, "lambda2_shift": shift}
    thin = {"gibbs": 4, "conjugate": 15}[sampler]
    return _population_ranks(model, truth, (shared[at], own[at]), rng, thin, sampler=sampler)


@cache
def _template(design):
    """It fixes every scale that comes from the data.

    "groups" has two of six subjects, with four samples each. "histories" has an infusion and then
    a steady state, or up to four irregular oral doses, and two covariates.
    """
    if design == "groups":
        table = paper_study(12).iloc[[8 * s + k for s in range(12) for k in range(s % 2, 8, 2)]]
        table = table.assign(group=table["subject"] > 6)
        return PopulationGP(read_concentrations(table, group="group", route="extravascular"))
    rng, rows = np.random.default_rng(0), []
    for subject in range(12):
        doses = [[0, 0, 0, 0.5, "infusion"]] if subject < 3 else [[0, 1, 12, 0, "oral"]]
        if subject > 5:
            doses = [
                [x, 0, 0, 0, "oral"] for x in np.r_[0, np.cumsum(rng.uniform(6, 14, subject % 4))]
            ]
        rows += [[subject, 100 * rng.uniform(0.7, 1.3), np.nan, *x] for x in doses]
        for lag in np.array([0.6, 2, 5, 11]) * rng.uniform(0.8, 1.05, 4):
            rows.append(
                [
                    subject,
                    0,
                    8 * np.exp(-0.15 * lag) - 6 * np.exp(-lag),
                    doses[-1][0] + lag,
                    0,
                    0,
                    0,
                    "",
                ]
            )
    table = pd.DataFrame(rows, columns=["ID", "AMT", "DV", "TIME", "SS", "II", "DUR", "ROUTE"])
    table = table.assign(
        weight=50 + 5 * (table["ID"] * 5 % 12), site=np.where(table["ID"] % 2, "a", "b")
    )
    return PopulationGP(read_concentrations(table, group=False), covariates=["weight", "site"])


def _seeded(function, seed):
    reseed_rngs([x for x in function.get_shared() if isinstance(x.type, RandomGeneratorType)], seed)
    return function()


@cache
def _prior(design):
    model = _template(design).pymc
    return pm.compile([], [*model.free_RVs, model["y"]], mode="FAST_COMPILE")


def default(seed, design="groups", censored=10):
    """The default model, whose prior has wild samples and subjects. 10 of 48 are censored."""
    rng, model = np.random.default_rng(seed), copy(_template(design))
    *values, y = _seeded(_prior(design), seed)
    drawn = dict(zip(model.pymc.free_RVs, values, strict=True))
    posterior = xr.Dataset(
        {
            rv.name: (("chain", "draw", *model.pymc.named_vars_to_dims.get(rv.name, ())), [[x]])
            for rv, x in drawn.items()
        }
    )
    true = KineticCurves(model, posterior)
    curves = [x.at_targets(model.rows)[0] for x in (true.strangers(), true)]
    limit = np.sort(y)[censored]
    value = np.maximum(y, limit)
    model.rows = model.rows.assign(
        value=value, concentration=np.exp(value), censored=y < limit, side=-1 * (y < limit)
    )
    names = [*model.sampled, *(x for x in ("covariate_effect", "subject_level") if x in posterior)]
    truth = {name: posterior[name].values.flat[0] for name in names}
    return _population_ranks(model, truth, curves if design == "groups" else (), rng, thin=6)


@cache
def _design(kind):
    model = {
        "binary": lambda: DoseResponse.binary((0, 1), 0.3, predictor="linear"),
        "count": lambda: DoseResponse.count((0, 1), 10, predictor="linear"),
        "power": lambda: DoseResponse.binary((0, 1), 0.3, predictor="power"),
    }[kind]()
    return Design(model, DOSES)


def trial(seed, kind, subjects=30, particles=2000):
    """A trial that chooses its own doses. One that meets a count over a million is begun again,
    which depends on the data alone and so keeps the ranks uniform."""
    rng = np.random.default_rng(seed)
    size, spread, eta_at_target = (2, 1, 0) if kind == "count" else (4, 1.4, np.log(0.3 / 0.7))
    while True:
        slope = size * np.exp(spread * rng.normal())
        intercept = np.hypot(0.7 * size, 0.6 * slope) * rng.normal()
        power = np.exp(0.7 * rng.normal()) if kind == "power" else 1.0
        run = Trial(_design(kind), particles, int(rng.integers(2**31)))
        for _ in range(subjects):
            dose = run.recommend().dose
            eta = intercept + slope * (2 * dose**power - 1)
            response = (
                rng.poisson(10 * np.exp(min(eta, 30)))
                if kind == "count"
                else rng.random() < expit(eta)
            )
            if response > 1e6:
                break
            run.observe(dose, response)
        else:
            break
    target = np.clip((eta_at_target - intercept) / slope / 2 + 0.5, 0, 1) ** (1 / power)
    draws = run.idata["posterior"].to_dataset().isel(draw=slice(DRAWS))
    draws["target"] = draws["target"].clip(0, 1)
    truth = {"slope": slope, "intercept": intercept, "power": power, "target": target}
    return {name: rank(x, draws[name].values, rng) for name, x in truth.items() if name in draws}


ASSAYS = {
    **{x: partial(DoseResponse.continuous, response_range=(0, 100), predictor=x) for x in SHAPES},
    "binary sigmoid": partial(DoseResponse.binary, predictor="log-logistic"),
    "tanks": partial(DoseResponse.binary, predictor="log-normal", overdispersed=True),
    "count sigmoid": partial(DoseResponse.count, family="negative_binomial", predictor="weibull-1"),
}


@cache
def _simulator(name):
    """The model, 24 rows, and a function that draws its variables and then those rows' outcomes."""
    if name in ASSAYS:
        model, doses = ASSAYS[name]((0, 100)), np.r_[0, np.geomspace(0.1, 100, 7)]
    else:
        model = designs.efftox() if name == "efftox" else designs.combination()
        doses = np.array(designs.DOSES if name == "efftox" else designs.PAIRS)
    rows = np.full((24, len(model.no_rows)), 10.0)  # a tank has ten
    rows[:, : model.rows.drugs] = doses[np.arange(24) % len(doses)].reshape(24, -1)
    own = {rv: rv for rv in model.pymc.free_RVs}
    graphs = [*model.variables, *model.declared.for_rows(rows, model.columns, own)]
    return model, doses, rows, pm.compile([], graphs, mode="FAST_COMPILE")


def dose_response(seed, name):
    """An assay as `fit` samples it, or a trial on its Sobol set, with some efficacy missing."""
    model, doses, rows, simulate = _simulator(name)
    rng, rows, drugs = np.random.default_rng(seed), rows.copy(), model.rows.drugs
    values = _seeded(simulate, seed)
    outcomes = np.array(values[len(model.variables) :], float)
    if name in ASSAYS:
        rows[:, 1] = outcomes[0]
        draws, _ = resampled(sampled(model, counted(rows), 800, 1, seed), DRAWS, seed)
    else:
        outcomes[1:, ::5] = np.nan
        given = dict(zip((model.rows.response, *model.rows.others), outcomes, strict=True))
        run = Trial(Design(model, doses), 2000 if name == "efftox" else 500, seed).after(
            rows[:, :drugs].squeeze(), **given
        )
        draws = run.idata["posterior"].to_dataset().isel(draw=slice(DRAWS))
    truth = zip(model.variables, values, strict=False)
    return {x.name: rank(y, draws[x.name].values, rng) for x, y in truth}


def without_the_sobol_density():
    """A planted error: the nodes are weighted as though they were spread evenly."""
    right = sobol._standard
    return patch.object(sobol, "_standard", lambda *x: (right(*x)[0], 0.0))


def without_the_proposal_density():
    """A planted error: the Metropolis-Hastings ratio leaves out the independence proposal."""
    return patch.object(Mixture, "log_density", lambda self, thetas: np.zeros(len(thetas)))


def with_limits_as_measured():
    """A planted error: the sweep takes each censored sample to lie at its limit."""
    right = Problem.__init__

    def wrong(self, model):
        model = copy(model)
        model.rows = model.rows.assign(side=0)
        right(self, model)

    return patch.object(Problem, "__init__", wrong)


def with_n_for_the_rank():
    """A planted error, the paper's own: the Gamma shape counts 25 samples, not 8 distinct times."""
    right = ConjugateGibbs._read_priors

    def wrong(self, point):
        right(self, point)
        shape, rate = self.gammas["lambda2_typical_log__"]
        self.gammas["lambda2_typical_log__"] = shape + (25 - 8) / 2, rate

    return patch.object(ConjugateGibbs, "_read_priors", wrong)
