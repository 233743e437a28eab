from functools import cache

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import log_ndtr, softmax

from posology.data import load, read_concentrations
from posology.inference import ConjugateGibbs, ConvergenceWarning, PopulationGibbs, fit
from posology.models import PopulationGP, PopulationNormal
from posology.models.population.solver.truncated import inverse_log_cdf, log_cdf, normal_excess
from tests import dense
from tests.simulated import paper_study, paper_subset

NAMES = ("lambda2_typical", "lambda2_shift")
TIMES = np.array([0.2, 0.5, 3.0, 12.0, 18.0])
QUIET = {"progressbar": False, "random_seed": 1, "cores": 1}


def classic(table, lloq=None, **options):
    study = read_concentrations(table, lloq=lloq)
    return PopulationGP.classic(study, precision_prior=(1, 1e4), **options)


def assert_moments(draws, nodes, weights):
    """The mean and SD are within four Monte Carlo errors of quadrature's."""
    mean = weights @ nodes
    assert abs(draws.mean() - mean) < 4 * az.mcse(draws)
    assert abs(draws.std() - np.sqrt(weights @ (nodes - mean) ** 2)) < 4 * az.mcse(
        draws, method="sd"
    )


@cache
def exact(size):
    table = paper_subset() if size == 25 else paper_study()
    paper, curves = dense.Paper(table), []
    nodes, weights = paper.quadrature(points=19)
    for subject in None, 19:
        given = [paper.curve(*np.exp(node), TIMES, subject) for node in nodes]
        means, variances = np.array([(mean, np.diag(cov)) for mean, cov in given]).swapaxes(0, 1)
        curves.append((means, np.sqrt(variances)))
    return table, nodes, weights, curves


@pytest.mark.parametrize("size", [25, 216])
@pytest.mark.parametrize("sampler", ["gibbs", "conjugate", "nuts"])
@pytest.mark.filterwarnings("ignore::posology.inference.ConvergenceWarning")
def test_samplers_and_curves_agree_with_quadrature(sampler, size):
    table, nodes, weights, curves = exact(size)
    result = fit(classic(table), sampler=sampler, draws=1500, chains=2, **QUIET)
    for name, column in zip(NAMES, nodes.T, strict=True):
        assert_moments(np.log(result.idata.posterior[name].values), column, weights)
    found = result.typical(TIMES), result.individual(TIMES).sel(subject=19)
    for curve, (means, sds) in zip(found, curves, strict=True):
        mean = weights @ means
        sd = np.sqrt(weights @ (sds**2 + (means - mean) ** 2))
        assert np.abs((curve["mean"] - mean) / sd).max() < 0.05
        assert_allclose(curve["sd"], sd, rtol=0.03)
        for field, level in ("lower", 0.025), ("median", 0.5), ("upper", 0.975):
            below = weights @ stats.norm.cdf(curve[field].values, means, sds)
            assert_allclose(below, level, atol=0.015 if field == "median" else 0.004)


@pytest.mark.parametrize("sampler", ["gibbs", "conjugate", "nuts"])
@pytest.mark.filterwarnings("ignore::posology.inference.ConvergenceWarning")
def test_censored_values_agree_with_quadrature(sampler):
    """Every sample at 24 h is censored, and so is the one before it in the same subject."""
    table = paper_study(2).assign(
        concentration=lambda t: t.concentration.mask(t.index.isin([6, 7, 15]), 0)
    )
    limit, censored = 10.0, (table["concentration"] == 0).to_numpy()
    paper = dense.Paper(table.assign(concentration=table["concentration"].mask(censored, limit)))
    paper.noise, seen = np.full(16, 9.0), ~censored
    nodes = np.stack(np.meshgrid(*[np.linspace(5, 15, 30)] * 2), axis=-1).reshape(-1, 2)
    heights = []
    for node in nodes:
        cov = paper.covariance(*np.exp(node))
        gain = np.linalg.solve(cov[seen][:, seen], cov[seen][:, censored]).T
        rest = cov[censored][:, censored] - gain @ cov[seen][:, censored]
        mass = stats.multivariate_normal.cdf(
            np.full(3, limit), gain @ paper.y[seen], rest, abseps=0, releps=1e-2, maxpts=3000, rng=0
        )
        measured = dense.log_normal(paper.y[seen], cov[seen][:, seen])
        heights.append(measured + np.log(mass + 1e-300) - (node + 1e4 * np.exp(-node)).sum())
    result = fit(classic(table, limit, sd=3.0), sampler=sampler, draws=2000, chains=2, **QUIET)
    for name, column in zip(NAMES, nodes.T, strict=True):
        assert_moments(np.log(result.idata.posterior[name].values), column, softmax(heights))


def test_normal_tails():
    for z in -300.0, -36.0, -34.0, -3.0, -1e-3, 0.0, 0.7, 6.0, 20.0:
        assert log_cdf(z) == pytest.approx(log_ndtr(z), rel=1e-12)
        assert inverse_log_cdf(log_ndtr(z)) == pytest.approx(z, abs=1e-9)
    rng = np.random.default_rng(0)
    for bound in -2.0, 0.0, 1.5, 40.0:
        draws = [bound + normal_excess(bound, rng) for _ in range(2000)]
        assert stats.kstest(draws, stats.truncnorm(bound, np.inf).cdf).pvalue > 0.01


@pytest.mark.parametrize(("step", "context"), [(PopulationGibbs, "spawn"), (ConjugateGibbs, None)])
@pytest.mark.filterwarnings("ignore::posology.inference.ConvergenceWarning")
def test_fit_and_pm_sample_give_the_same_draws_on_any_number_of_cores(step, context):
    model = classic(paper_subset())
    options = {"draws": 120, "tune": 40, "chains": 2, "random_seed": 3}
    sampler = "gibbs" if step is PopulationGibbs else "conjugate"
    expected = fit(model, sampler=sampler, progressbar=False, **options).idata.posterior
    with model.pymc:
        for cores in 1, 2:
            found = pm.sample(step=step(), cores=cores, mp_ctx=context, quiet=True, **options)
            for name in NAMES:
                assert_array_equal(found.posterior[name], expected[name])
    assert not np.array_equal(*expected[NAMES[0]])


def test_a_replaced_prior_is_the_one_sampled_or_is_refused_by_name():
    table = paper_subset()
    model = classic(table, priors={"lambda2_shift": pm.LogNormal.dist(5, 0.1)})
    assert fit(model, **QUIET).summary().loc["lambda2_shift", "median"] == pytest.approx(
        np.exp(5), rel=0.2
    )
    with pytest.raises(ValueError, match="lambda2_shift"):
        fit(model, sampler="conjugate", **QUIET)
    with pytest.raises(ValueError, match="one observed PopulationNormal"):
        fit(PopulationGP(load("indomethacin")), sampler="conjugate", **QUIET)

    model = classic(table)
    with model.pymc:
        pm.Potential("doubt", -model.pymc["lambda2_typical"] / 1e4)
        with pytest.raises(ValueError, match="lambda2_typical"):
            ConjugateGibbs()


def test_the_conjugate_step_reads_the_improper_prior_of_the_paper():
    with pytest.warns(UserWarning, match="improper"):
        model = PopulationGP.classic(read_concentrations(paper_study()), precision_prior=(0, 0))
    assert_allclose(list(ConjugateGibbs(model=model.pymc).gammas.values()), 0, atol=1e-9)


def test_the_step_shares_a_users_own_model_with_another_step():
    terms, y = dense.random_terms(7)
    with pm.Model():
        level, noise = pm.Normal("level", 0, 2), pm.LogNormal("noise", -1, 0.5)
        PopulationNormal("y", mean=level, observed=y + 3, **terms._asdict() | {"noise": noise})
        steps = [PopulationGibbs([noise]), pm.Slice([level])]
        posterior = pm.sample(1500, tune=100, chains=2, step=steps, quiet=True, **QUIET).posterior
    nodes = np.stack(np.meshgrid(np.linspace(-8, 10, 50), np.linspace(-4, 2, 50)), -1).reshape(
        -1, 2
    )
    cov = dense.covariance(terms._replace(noise=0 * y))
    heights = [dense.log_normal(y + 3 - a, cov + np.exp(b) * np.eye(len(y))) for a, b in nodes]
    weights = softmax(heights + stats.norm.logpdf(nodes, [0, -1], [2, 0.5]).sum(axis=1))
    assert_moments(posterior["level"].values, nodes[:, 0], weights)
    assert_moments(np.log(posterior["noise"].values), nodes[:, 1], weights)


def test_too_few_draws_are_reported_plainly():
    with pytest.warns(ConvergenceWarning, match="effective sample size|chains disagree"):
        result = fit(classic(paper_subset()), draws=20, chains=1, **QUIET)
    assert "should be at least 400" in repr(result)
