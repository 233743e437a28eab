import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad

from posology.data import load
from posology.models import PopulationGP
from posology.models.population.kinetic.doses import Histories
from posology.models.population.kinetic.response import response, totals

AXIS = PopulationGP(load("theophylline")).form.axis
KINETICS = np.log([[0.1, 0.6, 1.7, 2.0]])


def unit_response(lag, absorbed):
    k, time, shape, level = np.exp(KINETICS[0])
    lag = np.maximum(lag, 0)
    waited, share = -time * np.expm1(-lag / (2 * time)), -np.expm1(-((lag / time) ** shape))
    return level * np.exp(-k * (lag - waited * absorbed)) * share**absorbed


def concentrations(times, **doses):
    usual = {"history": 0, "duration": 0.0, "absorbed": False, "interval": 0.0, "reset": False}
    histories = Histories(pd.DataFrame(usual | doses))
    parts = histories.parts(np.zeros(len(times), int), times, times, AXIS)
    log_lag = np.log(np.maximum(parts["lag"], 1e-300))
    table = np.array([parts["lag"], log_lag, parts["absorbed"], parts["spacing"], parts["span"]])
    logs = response(np.zeros(len(log_lag), int), table, KINETICS)[:1] + np.log(parts["amount"])
    return np.exp(totals(np.searchsorted(parts["target"], np.arange(len(times) + 1)), logs)[0])


@given(
    st.lists(
        st.tuples(st.sampled_from([6.0, 12, 7.3]), st.sampled_from([1.0, 2])),
        min_size=1,
        max_size=60,
    ),
    st.booleans(),
)
def test_doses_add_up_however_they_run(doses, absorbed):
    gaps, amounts = np.transpose(doses)
    given_at = np.cumsum(gaps)
    times = np.linspace(given_at[0] + 0.01, given_at[-1] + 60, 23)
    lags = times[:, None] - given_at
    expected = (amounts * unit_response(lags, absorbed) * (lags >= 0)).sum(axis=1)
    assert_allclose(
        concentrations(times, time=given_at, amount=amounts, absorbed=absorbed), expected, 1e-9
    )


@pytest.mark.parametrize("interval", [0.1, 8.0, 500.0])
def test_a_steady_state_is_the_sum_of_endless_doses_and_a_reset_forgets_the_others(interval):
    times = 10 + interval * np.array([0.01, 0.5, 1.5])
    doses = {
        "time": [0.0, 10],
        "amount": [50.0, 1],
        "interval": [0, interval],
        "reset": [False, True],
    }
    expected = unit_response(times[:, None] - 10 + interval * np.arange(9000), True).sum(axis=1)
    assert_allclose(concentrations(times, absorbed=True, **doses), expected, 1e-6)


@pytest.mark.parametrize("duration", [0.01, 1.0, 24.0, 200.0])
def test_an_infusion_is_the_integral_of_the_response(duration):
    times = duration * np.array([0.1, 1, 1.05, 3])
    expected = [quad(unit_response, max(t - duration, 0), t, (False,))[0] / duration for t in times]
    assert_allclose(
        concentrations(times, time=[0.0], amount=1.0, duration=duration), expected, 2e-3
    )


def test_the_slopes_are_the_derivatives():
    lag = np.geomspace(1e-4, 50, 12)
    table = np.array([lag, np.log(lag), np.arange(12) % 3 > 0, lag > 5, 7.0 * (lag > 5)])
    source = np.zeros(12, int)
    ahead, behind = (
        [response(source, table, KINETICS + x)[0] for x in h * np.eye(4)] for h in (1e-6, -1e-6)
    )
    assert_allclose(
        response(source, table, KINETICS)[1:], np.subtract(ahead, behind) / 2e-6, atol=1e-6
    )
