import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from posology.models import blrm_prior, indifference_skeleton


def test_skeletons_follow_lee_and_cheung():
    power, logistic = (indifference_skeleton(5, 0.25, 0.05, 3, x) for x in ("power", "logistic"))
    assert_allclose(power, [0.08397, 0.15674, 0.25, 0.35450, 0.46034], atol=6e-6)
    assert_allclose(logistic, [0.08887, 0.15805, 0.25, 0.35550, 0.46177], atol=6e-6)


@pytest.mark.parametrize("covariance", [-0.3, 0, 0.4])
def test_a_prior_is_recovered_from_its_simulated_quantiles(covariance):
    mean, cov, doses = (
        [-1, 0.2],
        [[1.5, covariance], [covariance, 0.3]],
        np.array([10, 40, 60, 120]),
    )
    a, b = np.random.default_rng(0).multivariate_normal(mean, cov, 1_000_000).T
    p = expit(a + np.exp(b) * np.log(doses / 60)[:, None])
    found = blrm_prior(60, doses, *np.quantile(p, [0.025, 0.5, 0.975], axis=1))
    assert_allclose(found["mean"], mean, atol=0.02)
    assert_allclose(found["cov"], cov, atol=0.02)


def test_beliefs_that_no_such_prior_can_hold_are_refused():
    with pytest.raises(ValueError, match="medians that rise"):
        blrm_prior(10, [5, 10], [0.1, 0.1], [0.3, 0.2], [0.5, 0.5])
    with pytest.raises(ValueError, match="no BLRM prior comes near"):
        blrm_prior(10, [5, 10, 20], [0.04, 0.49, 0.5], [0.05, 0.5, 0.51], [0.06, 0.51, 0.52])
