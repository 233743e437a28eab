"""The simulator against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

from tests.compartments import SCENARIOS, Subjects

MEDIAN, TIMES = np.zeros((1, 8)), np.array([0.1, 0.5, 2, 7, 24])


@pytest.mark.parametrize("name", SCENARIOS)
def test_auc_is_dose_over_clearance(name):
    people = Subjects(SCENARIOS[name], np.random.default_rng(0).normal(size=(5, 8)))
    grid = np.r_[0, np.geomspace(1e-4, 1000, 4000)]
    assert_allclose(np.trapezoid(people.response(grid), grid), 1 / people.clearance, rtol=1e-4)


@pytest.mark.parametrize(("doses", "steady"), [(1, False), (4, False), (np.inf, True)])
def test_doses_add_up_as_batemans_function_says(doses, steady):
    scenario = replace(SCENARIOS["oral"], doses=1 if steady else doses, steady=steady)
    k = np.array([[3.5 / 30], [1.5]])
    slow, fast = np.exp(-k * TIMES) * np.expm1(-12 * k * doses) / np.expm1(-12 * k)
    expected = 100 / 30 * k[1] / (k[1] - k[0]) * (slow - fast)
    assert_allclose(Subjects(scenario, MEDIAN).curves(TIMES)[0], expected)


def test_transit_into_three_compartments_is_the_matrix_exponential():
    scenario = replace(SCENARIOS["bolus3"], absorption=2, depots=2)
    rates = np.zeros((5, 5))  # to the row, from the column
    rates[[1, 2, 3, 2, 4, 2], [0, 1, 2, 3, 2, 4]] = 2, 2, 25 / 10, 25 / 15, 5 / 10, 5 / 35
    rates -= np.diag(rates.sum(axis=0) + np.array([0, 0, 5 / 10, 0, 0]))
    expected = [expm(rates * t)[2, 0] / 10 for t in TIMES]
    assert_allclose(Subjects(scenario, MEDIAN).response(TIMES)[0], expected)
