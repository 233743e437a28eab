import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy import stats

from posology.inference import (
    BOIN,
    Design,
    ThreePlusThree,
    Trial,
    operating_characteristics,
    simulate_trials,
    simulation_table,
)
from posology.models import DoseResponse

LEVELS, TRUTH = [1, 2, 3, 4, 5], np.array([0.05, 0.1, 0.25, 0.45, 0.6])
QUIET = {"random_seed": 1, "progressbar": False}
pytestmark = pytest.mark.filterwarnings("ignore:This process")


@pytest.fixture(scope="module")
def design():
    return Design(DoseResponse.crm([0.05, 0.12, 0.25, 0.4, 0.55], 0.25), cohort_size=3)


def test_three_plus_three_has_its_exact_selection_probabilities():
    passes = (1 - TRUTH) ** 3 * (1 + 3 * TRUTH * (1 - TRUTH) ** 2)
    expected = np.cumprod(passes) * (1 - np.r_[passes[1:], 0])
    table = operating_characteristics(
        simulate_trials(ThreePlusThree(LEVELS), TRUTH, trials=4000, **QUIET)
    )
    found = table.loc["selected"]
    assert (abs(found["estimate"] - expected) < 4 * found["mcse"] + 1e-3).all()
    assert_allclose(found["mcse"], np.sqrt(expected * (1 - expected) / 4000), atol=1e-3)


def test_boin_has_the_published_boundaries_and_drops_toxic_doses():
    """Liu and Yuan (2015), Applied Statistics 64, 507-523."""
    boin = BOIN(LEVELS, 0.3)
    assert_allclose(boin.boundaries, (0.236, 0.358), atol=1e-3)
    moves = [boin.next_level(1, np.array([3, 3, 0]), np.array([0, toxic, 0])) for toxic in range(4)]
    assert moves == [2, 1, 0, 0]
    assert boin.next_level(0, np.array([6, 3, 0]), np.array([0, 3, 0])) == 0
    assert boin.next_level(0, np.array([3, 0, 0]), np.array([3, 0, 0])) is None
    assert (
        boin.selected_level(np.array([3, 9, 9, 3]), np.array([0, 3, 1, 2])) == 2
    )  # 2 and 3 are pooled


def test_a_simulated_trial_is_the_live_one_and_rivals_meet_the_same_patients(design):
    runs = simulate_trials(
        [design, ThreePlusThree(LEVELS), BOIN(LEVELS, 0.25)], TRUTH, trials=60, **QUIET
    )
    first, trial = runs.isel(design=0, trial=0), Trial(design)
    for doses, responses in zip(
        *(first[x].values.reshape(-1, 3) for x in ("dose", "response")), strict=True
    ):
        assert trial.recommend().dose == doses[0]
        trial.observe(doses, responses)
    assert (trial.select(), trial.target()["median"]) == (first["selected"], first["target"])
    crm, boin = runs.sel(design="CRM power"), runs.sel(design="BOIN")
    assert not ((crm["dose"] >= boin["dose"]) & (crm["response"] < boin["response"])).any()
    table = operating_characteristics(runs).xs("CRM power")["estimate"]
    assert runs.attrs["true_target"] == pytest.approx(3)
    assert table["overdosed"].item() == pytest.approx((crm["dose"] >= 4).sum() / 60)
    assert table["target_rmse"].item() == pytest.approx(
        float(((crm["target"] - 3) ** 2).mean() ** 0.5)
    )
    assert table["selected"].sum() + table["no_selection"].item() == pytest.approx(1)


def test_every_executor_gives_the_same_result(design):
    designs = [design, Design(DoseResponse.binary((1, 5), 0.25), LEVELS, particles=200)]

    def simulated(executor):
        return simulate_trials(designs, lambda dose: dose / 10, 9, 12, executor=executor, **QUIET)

    expected = simulated(None)
    for pool in ThreadPoolExecutor(3), ProcessPoolExecutor(2):
        with pool:
            assert simulated(pool).identical(expected)
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "n_workers": 1,
        "threads_per_worker": 2,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        assert simulated(client.get_executor()).identical(expected)


def test_a_worker_that_dies_is_reported():
    parent = os.getpid()

    def truth(dose):
        return 0.1 if os.getpid() == parent else os._exit(1)

    with (
        ProcessPoolExecutor(1) as pool,
        pytest.raises(RuntimeError, match="worker failed in trials"),
    ):
        simulate_trials(ThreePlusThree(LEVELS), truth, trials=2, executor=pool, **QUIET)


@pytest.mark.parametrize(
    "truth", [lambda d: 2 + d, lambda d: stats.poisson(2 + d), lambda d, rng: rng.poisson(2 + d)]
)
def test_a_truth_may_be_a_mean_a_distribution_or_a_sampler(truth):
    design = Design(DoseResponse.count((0, 10), 5), [0, 10], "random", particles=50)
    runs = simulate_trials(design, truth, 20, 10, **QUIET)
    assert float((runs["response"] - 2 - runs["dose"]).mean()) == pytest.approx(0, abs=0.6)
    assert runs.attrs["true_target"] == pytest.approx(3, abs=0.2)


def test_an_impossible_truth_is_refused(design):
    with pytest.raises(ValueError, match="not a possible mean"):
        simulate_trials(design, 100 * TRUTH, **QUIET)


@pytest.fixture(scope="module")
def timed(design):
    return Design(design.model, cohort_size=3, window=28)


def test_when_patients_arrive_slowly_a_window_changes_nothing(design, timed):
    runs = simulate_trials([design, timed], TRUTH, trials=40, accrual=1e-6, **QUIET)
    for name in "dose", "response", "selected":
        np.testing.assert_array_equal(*runs[name].values)


def test_a_simulated_time_to_event_trial_is_the_live_one(timed):
    runs = simulate_trials(timed, TRUTH, trials=8, accrual=0.2, **QUIET)
    for number in range(8):
        rng = np.random.default_rng([1, number])
        rng.random(30), rng.integers(2**31)
        gaps, onsets = rng.exponential(5, 30), 28 * rng.random(30)
        starts = np.cumsum(np.r_[0, gaps[1:]])
        doses, toxic = (runs[name].values[number] for name in ("dose", "response"))
        for k in range(0, np.isfinite(doses).sum(), 3):
            watched, trial = starts[k] - starts[:k], Trial(timed)
            trial.observe(doses[:k], toxic[:k] * (onsets[:k] <= watched), follow_up=watched)
            assert trial.recommend().dose == doses[k]
        ends = starts + np.where(toxic == 1, onsets, 28)
        assert runs["duration"][number] == pytest.approx(ends[np.isfinite(doses)].max())


def test_a_design_that_waits_for_each_cohort_takes_a_window_for_each(timed):
    runs = simulate_trials([timed, BOIN(LEVELS, 0.25)], [0] * 5, trials=200, accrual=0.5, **QUIET)
    expected = [29 * 2 + 28, 29 * 2 + 10 * 28]
    assert_allclose(runs["duration"].mean("trial"), expected, atol=3)
    with ProcessPoolExecutor(1) as pool:
        again = simulate_trials(
            [timed, BOIN(LEVELS, 0.25)], [0] * 5, 30, 200, accrual=0.5, executor=pool, **QUIET
        )
    assert again.identical(runs)


def test_scenarios_give_the_protocols_table_and_stopping_can_be_the_success(design):
    scenarios = {"middle": TRUTH, "toxic": [0.6, 0.7, 0.8, 0.85, 0.9]}
    runs = simulate_trials([design, ThreePlusThree(LEVELS)], scenarios, trials=50, **QUIET)
    alone = simulate_trials(design, TRUTH, trials=50, **QUIET)
    assert runs["dose"].sel(scenario="middle", design="CRM power", drop=True).equals(alone["dose"])
    table = simulation_table(runs)
    middle, toxic = (table.loc[name].loc["CRM power"] for name in scenarios)
    assert middle.loc["correct, %", "all"] == 100 * (alone["selected"] == 3).mean()
    assert middle.loc["patients", "2"] == (alone["dose"] == 2).sum() / 50
    assert middle.loc["toxicities", "all"] == pytest.approx(float(alone["response"].sum()) / 50)
    assert toxic.loc["correct, %", "all"] == toxic.loc["selected, %", "none"] > 85
    assert toxic.loc["selected, %"].sum() == pytest.approx(100)
