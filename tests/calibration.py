"""Simulation-based calibration, for the tests and for the long study.

A replicate draws the truth from the prior and data from the truth, fits them, and ranks the truth
among 99 posterior draws. If the fit is right, each rank is uniform. The data come from dense
formulas or, for the default model, from its PyMC graph, and never from a sampler's own code.
"""

import warnings
from copy import copy
from functools import cache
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
from posology.models import DoseResponse, PopulationGP
from tests import dense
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
def _template():
    """Two groups of six subjects, with four samples each. It fixes every data-derived scale."""
    table = paper_study(12).iloc[[8 * s + k for s in range(12) for k in range(s % 2, 8, 2)]]
    table = table.assign(group=table["subject"] > 6)
    return PopulationGP(read_concentrations(table, group="group", route="extravascular"))


@cache
def _prior():
    model = _template().pymc
    return pm.compile([], [*model.free_RVs, model["y"]], mode="FAST_COMPILE")


def default(seed, censored=10):
    """The default model with groups. The limit is set so that the lowest 10 of 48 are censored."""
    rng, model = np.random.default_rng(seed), copy(_template())
    reseed_rngs([x for x in _prior().get_shared() if isinstance(x.type, RandomGeneratorType)], seed)
    *values, y = _prior()()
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
    truth = {name: posterior[name].item() for name in model.sampled}
    return _population_ranks(model, truth, curves, rng, thin=8)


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
