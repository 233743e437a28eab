"""The bent proposal, on a curved funnel whose moments are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from posology.inference.sequential.smc.bent import Bent
from posology.inference.sequential.smc.cloud import Cloud


def bent_from(z):
    middle = z[:, 2] ** 2 + 0.1 * z[:, 1]
    return np.column_stack([middle + 0.1 * np.exp(z[:, 2] / 2) * z[:, 0], middle, z[:, 2]])


def density(theta, _):
    first, middle, last = theta.T
    squares = last**2 + 100 * (middle - last**2) ** 2 + 100 * (first - middle) ** 2 / np.exp(last)
    return -(squares + last) / 2, np.zeros((0, len(theta)))


def test_its_draws_have_the_density_that_it_gives():
    rng = np.random.default_rng(0)
    proposal = Bent(bent_from(rng.standard_normal((20_000, 3))))
    theta, log_density = proposal.candidates(20_000, rng)
    assert_allclose(proposal.log_density(theta), log_density, atol=1e-6)
    with np.errstate(all="ignore"):
        weights = np.exp(density(theta, ())[0] - log_density)
    assert_allclose(np.average(theta, 0, weights), [1, 1, 0], atol=0.06)


def test_particles_on_a_curved_ridge_move_often_and_keep_their_distribution():
    rng = np.random.default_rng(1)
    theta = bent_from(rng.standard_normal((8000, 3)))
    cloud = Cloud(density, theta, np.zeros(len(theta)), rng, np.zeros(3, bool))
    for _ in range(4):
        acceptance, _ = cloud.rejuvenate()
    first, middle, last = cloud.theta.T
    z = [10 * (first - middle) / np.exp(last / 2), 10 * (middle - last**2), last]
    assert acceptance > 0.5
    assert_allclose(np.cov(z), np.eye(3), atol=0.06)


@pytest.mark.parametrize("distinct", [1, 2, 5, 30])
def test_it_can_be_fitted_to_a_few_particles_repeated(distinct):
    rng = np.random.default_rng(distinct)
    theta = rng.standard_normal((distinct, 6))[rng.integers(distinct, size=800)]
    proposal = Bent(theta)
    assert np.isfinite(proposal.log_density(theta)).all()
    assert all(np.isfinite(x).all() for x in proposal.candidates(800, rng))
