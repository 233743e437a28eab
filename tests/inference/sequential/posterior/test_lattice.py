import numpy as np
import pytest
from numpy.testing import assert_allclose

from posology.inference import Design, Trial
from posology.models import DoseResponse
from tests import blrm


@pytest.mark.parametrize("seed", range(12))
def test_overdose_probabilities_match_fine_quadrature_at_every_dose(seed):
    assert blrm.worst_error(seed) < 0.002


def test_the_targets_histogram_has_no_spike_at_the_reference_dose():
    prior = 60, [-1.386, 0], np.diag([4.0, 1.0])
    trial = Trial(Design(DoseResponse.blrm(*prior, 0.25), blrm.DOSES))
    trial.observe(np.repeat([5, 10, 20, 40, 60, 60], 3), [0] * 14 + [1, 0, 0, 1])
    edges = np.geomspace(20, 120, 31)
    below = blrm.chances_above(trial, prior, 0.25, edges)
    assert_allclose(trial.target_histogram(edges), np.diff(below), atol=0.001)
    assert np.interp(trial.target()["median"], edges, below) == pytest.approx(0.5, abs=0.01)


def test_weighted_rivals_are_a_mixture_prior():
    parts = [
        DoseResponse.crm([0.1, 0.25, 0.4], 0.25, prior_mean=m, prior_sd=s)
        for m, s in [(1, 0.3), (0, 2)]
    ]
    trial = Trial(Design(parts, weights=[0.8, 0.2]))
    trial.observe(2, [1, 0, 1, 0])
    b = np.linspace(-14, 14, 40_001)
    p = 0.25 ** np.exp(b)
    each = np.array([0.8 / 0.3 * np.exp(-((b - 1) ** 2) / 0.18), 0.2 / 2 * np.exp(-(b**2) / 8)])
    posterior = each * (p * (1 - p)) ** 2
    assert_allclose(trial.model_probabilities, posterior.sum(1) / posterior.sum(), atol=1e-6)
    assert trial.curve([2])["mean"].item() == pytest.approx(np.average(p, weights=posterior.sum(0)))
    mean, square = (np.average(p**k, weights=each.sum(0)) for k in (1, 2))
    ess = mean * (1 - mean) / (square - mean**2) - 1
    assert trial.prior_table().loc[2, "ess"] == pytest.approx(ess, rel=1e-5)
