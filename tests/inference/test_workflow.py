"""ArviZ's own checks, on every kind of result."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import stats

from posology.data import load, read_concentrations
from posology.inference import Design, Trial, fit
from posology.models import DoseResponse, PopulationGP
from tests import designs
from tests.compartments import SCENARIOS, simulate
from tests.simulated import paper_study

QUIET = {"progressbar": False, "random_seed": 1, "chains": 2}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def default():
    table, options = simulate(SCENARIOS["oral"], seed=1)
    study = read_concentrations(table, lloq=table["DV"].quantile(0.1), **options)
    return fit(PopulationGP(study), draws=150, cores=1, **QUIET)


def classic():
    return fit(PopulationGP.classic(read_concentrations(paper_study(12))), draws=200, **QUIET)


def one_model():
    return fit(DoseResponse.binary((0, 10.2), predictor="log"), load("finney"), draws=300, **QUIET)


def averaged():
    return fit(load("nitrofen"), shapes=["log-logistic", "weibull-1"], draws=300, **QUIET)


@pytest.mark.parametrize("fitted", [default, classic, one_model, averaged])
def test_arvizs_checks_run_and_the_left_out_quantiles_are_uniform(fitted):
    tree = fitted().for_arviz()
    first = [next(iter(tree.posterior.data_vars))]
    az.plot_ppc_dist(tree, num_samples=5), az.plot_loo_pit(tree)
    az.plot_prior_posterior(tree, var_names=first)
    plt.close("all")
    assert set(tree.prior.data_vars) == set(tree.posterior.data_vars)
    assert np.isfinite(az.psense_summary(tree, var_names=first)[["prior", "likelihood"]]).all(
        axis=None
    )
    (quantiles,) = az.loo_pit(tree).data_vars.values()
    assert stats.kstest(quantiles, "uniform").pvalue > 0.01
    assert quantiles.std() == pytest.approx(12**-0.5, rel=0.15)


def test_the_prior_groups_are_the_priors():
    priors = {"lambda2_typical": pm.LogNormal.dist(9, 0.5), "lambda2_shift": pm.HalfFlat.dist()}
    model = PopulationGP.classic(read_concentrations(paper_study(6)), priors=priors)
    tree = fit(model, draws=300, **QUIET).for_arviz("subject")
    prior = stats.lognorm(0.5, scale=np.exp(9))
    assert_allclose(
        tree.log_prior["lambda2_typical"], prior.logpdf(tree.posterior["lambda2_typical"])
    )
    assert stats.kstest(tree.prior["lambda2_typical"][0], prior.cdf).pvalue > 0.01
    assert "lambda2_shift" not in tree.prior and tree.log_likelihood.sizes["subject"] == 6


def test_a_trials_replicates_have_its_curves():
    trial = Trial(Design(designs.efftox())).after(
        [1, 2, 4], toxicity=[0, 0, 1], efficacy=[0, 1, None]
    )
    tree = trial.for_arviz()
    for name in "toxicity", "efficacy":
        means = tree.posterior_predictive[name].mean(["chain", "draw"])
        assert_allclose(means, trial.curve(outcome=name)["mean"][:3], atol=0.035)
    assert tree.prior["toxicity_slope"].std() == pytest.approx(3.5, rel=0.06)
