"""A short run of the calibration study. `benchmarks.calibration` is the whole of it."""

from functools import partial

import pytest

from tests import calibration


def least_p(replicate, count):
    found = calibration.p_values([replicate(seed) for seed in range(count)])
    return found.min() * len(found)


def test_smc_is_calibrated_and_the_check_sees_a_planted_error():
    replicate = partial(calibration.trial, kind="binary", particles=500)
    assert least_p(replicate, 200) > 0.01
    with calibration.without_the_proposal_density():
        assert least_p(replicate, 200) < 1e-4


def test_the_sobol_set_is_calibrated_and_the_check_sees_a_planted_error():
    replicate = partial(calibration.dose_response, name="combination")
    assert least_p(replicate, 200) > 0.01
    with calibration.without_the_sobol_density():
        assert least_p(replicate, 200) < 0.001


@pytest.mark.parametrize("sampler", ["gibbs", pytest.param("conjugate", marks=pytest.mark.slow)])
def test_the_gibbs_steps_are_calibrated(sampler):
    assert least_p(partial(calibration.classic, sampler=sampler), 30) > 0.01


@pytest.mark.slow
def test_the_check_sees_the_papers_n_in_place_of_the_rank():
    with calibration.with_n_for_the_rank():
        assert least_p(partial(calibration.classic, sampler="conjugate"), 10) < 1e-4
