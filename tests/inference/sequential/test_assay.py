import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp, softmax

from posology.data import load
from posology.inference import ConvergenceWarning, DataAnnealing, Design, Trial, fit
from posology.models import DoseResponse

QUIET = {"random_seed": 1, "progressbar": False}
# Bliss (1935), Annals of Applied Biology 22, 134-167. Doses are log10.
BLISS = pd.DataFrame(
    {
        "dose": [1.6907, 1.7242, 1.7552, 1.7842, 1.8113, 1.8369, 1.8610, 1.8839],
        "n": [59, 60, 62, 56, 63, 59, 62, 60],
        "affected": [6, 13, 18, 28, 52, 53, 61, 60],
    }
)


def vague_line(sd):
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, sd), pm.Normal("b", 0, sd)
        dose = pm.Data("dose", np.zeros(0))
        pm.Bernoulli(
            "y", logit_p=a + b * dose, observed=pm.Data("seen", np.zeros(0, int)), shape=dose.shape
        )
        pm.Deterministic("target", -a / b)
    return model


def bliss_by_quadrature():
    level, b = np.meshgrid(np.linspace(0, 1.5, 200), np.linspace(18, 52, 200))
    a, b = (level - 1.7934 * b).ravel(), b.ravel()
    p = expit(a[:, None] + b[:, None] * BLISS["dose"].values)
    heights = np.log(p) @ BLISS["affected"] + np.log1p(-p) @ (BLISS["n"] - BLISS["affected"])
    heights += stats.norm.logpdf([a, b], 0, 100).sum(axis=0) + np.log(1.5 * 34 / 199**2)
    weights = softmax(heights)
    moments = [(weights @ x, np.sqrt(np.cov(x, aweights=weights))) for x in (b, -a / b)]
    return np.array(moments), logsumexp(heights)


@pytest.mark.parametrize("route", ["fit", "trial", "sample_smc"])
def test_bliss_beetles_at_once_under_a_vague_prior(route, tmp_path):
    model, (moments, evidence) = vague_line(100), bliss_by_quadrature()
    result = fit(DoseResponse(model), BLISS, **QUIET)
    doses, responses = result.outcomes["dose"].values, result.outcomes["response"].values
    if route == "sample_smc":
        pm.set_data({"dose": doses, "seen": responses.astype(int)}, model=model)
        idata = pm.sample_smc(1000, kernel=DataAnnealing, chains=2, cores=2, model=model, **QUIET)
        found = idata.sample_stats["log_marginal_likelihood"].values[:, -1].mean()
    else:
        if route == "trial":
            result = Trial(Design(DoseResponse(model), BLISS["dose"]))
            result.observe(doses, responses)
        idata, found = result.idata, result.log_evidence
        assert idata.log_likelihood["y"].shape[-1] == 481
    draws = np.array([idata.posterior[name].values.ravel() for name in ("b", "target")])
    assert (np.abs(draws.mean(axis=1) - moments[:, 0]) < 0.1 * moments[:, 1]).all()
    assert_allclose(draws.std(axis=1), moments[:, 1], rtol=0.07)
    assert found == pytest.approx(evidence, abs=0.2 if route == "fit" else 0.6)
    idata.to_netcdf(tmp_path / "fit.nc")
    assert az.from_netcdf(tmp_path / "fit.nc").posterior["b"].equals(idata.posterior["b"])


def test_links_reach_the_published_doses_and_compare_by_loo_and_evidence():
    fits = {
        link: fit(DoseResponse.binary((1.69, 1.89), link=link), BLISS, **QUIET)
        for link in ("logit", "cloglog")
    }
    assert fits["cloglog"].target()["median"] == pytest.approx(1.778753, abs=5e-4)
    assert fits["logit"].target()["median"] == pytest.approx(1.77172, abs=5e-4)
    assert fits["cloglog"].log_evidence > fits["logit"].log_evidence + 2
    assert az.compare({link: x.idata for link, x in fits.items()}).index[0] == "cloglog"
    assert not fits["cloglog"].problems


def test_racines_assay():
    """Racine et al. (1986), Applied Statistics 35, 93-150; quadrature under a flat prior."""
    table = pd.DataFrame({"dose": [-0.86, -0.3, -0.05, 0.73], "n": 5, "deaths": [0, 1, 3, 5]})
    result = fit(DoseResponse(vague_line(100)), table, **QUIET)
    assert_allclose(result.summary()["mean"], [1.315, 11.636], rtol=0.04)
    assert_allclose(
        result.target()[["median", "lower", "upper"]], [-0.112, -0.276, 0.103], atol=0.015
    )


def test_finneys_assay_with_its_control():
    result = fit(DoseResponse.binary((0, 10.2), predictor="log"), load("finney"), **QUIET)
    assert result.target()["median"] == pytest.approx(4.8289, rel=0.02)
    assert result.curve([0.0])["upper"].item() < 0.08


def test_nitrofen_falls_from_its_control():
    model = DoseResponse.count(
        (0, 310), 16, family="negative_binomial", predictor="log", direction="falling"
    )
    result = fit(model, load("nitrofen"), **QUIET)
    means = result.outcomes.groupby("dose")["response"].mean()
    assert_allclose(result.curve(means.index)["median"], means, rtol=0.1)
    assert 230 < result.target()["median"] < 255


def test_runs_that_disagree_are_reported():
    with pytest.warns(ConvergenceWarning):
        result = fit(DoseResponse(vague_line(1e4)), BLISS, draws=20, **QUIET)
    assert "Use more draws" in repr(result)
