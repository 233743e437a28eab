"""Integrals over a subject's curve, against plain Monte Carlo from the subject's prior."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

from posology.data import read_concentrations
from posology.inference import fit
from posology.inference.population.checks.leave_out import by_sample, by_subject
from posology.models import PopulationGP
from tests.compartments import SCENARIOS, simulate

pytestmark = pytest.mark.filterwarnings("ignore::posology.inference.ConvergenceWarning")


@pytest.fixture(scope="module", params=["oral", "repeated"])
def result(request):
    table, options = simulate(SCENARIOS[request.param], "sparse", 0, subjects=16, noise=0.2)
    model = PopulationGP(read_concentrations(table, **options))
    return fit(model, draws=200, chains=2, cores=1, random_seed=1, progressbar=False)


def test_leaving_out_a_sample_or_a_subject(result):
    curves, rng = result.curves, np.random.default_rng(0)
    draws = np.arange(0, 400, 4)
    ours, rows = (by_sample(curves, draws), by_subject(curves, draws)), curves.samples
    found = np.empty((len(draws), len(rows))), np.empty((len(draws), 16))
    for k, draw in enumerate(draws):
        many = curves.at(np.full(1500, draw)).strangers()
        logs, sd = _whole(many, rows, rng)
        each = stats.norm.logpdf(rows["value"].to_numpy(), logs, sd)
        for subject, own in rows.groupby("subject").indices.items():
            whole = each[:, own].sum(axis=1)
            found[1][k, subject] = logsumexp(whole) - np.log(1500)
            found[0][k, own] = logsumexp(whole) - logsumexp(whole[:, None] - each[:, own], axis=0)
    expected = found[0][:, result.model.rows["sample"]], found[1]
    for mine, theirs in zip(ours, expected, strict=True):
        gaps = logsumexp(-theirs, axis=0) - logsumexp(-mine, axis=0)
        assert np.abs(gaps).mean() < 0.06 and abs(gaps.mean()) < 0.03


def _whole(curves, rows, rng):
    design, value = curves.design(curves.located(rows), rng)
    return curves.logs(design, value), curves.noise_sd(design)


def test_a_new_subject(result):
    times, asked = np.array([1.0, 8.0]), np.array([0.5, 4.0, 12.0])
    values = result.typical(times, kind="median")["median"].to_numpy() * [0.7, 1.3]
    subject = result.new_subject(times, values)
    targets = subject._targets(np.r_[times, asked]).assign(subject=99)
    logs, sd = _whole(result.curves.resized(40_000), targets, np.random.default_rng(0))
    weights = softmax(stats.norm.logpdf(np.log(values), logs[:, :2], sd[:, :2]).sum(axis=1))
    levels = [0.5, 0.025, 0.975]
    expected = np.quantile(logs[:, 2:], levels, axis=0, weights=weights, method="inverted_cdf")
    found = subject.curve(asked)[["median", "lower", "upper"]].to_dataarray()
    assert_allclose(np.log(found), expected, atol=0.15 * np.ptp(expected, axis=0).max())
