"""New regimens, parameters and dose adjustment, against simulated compartment models."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from posology.data import DataError, Regimen, load, read_concentrations
from posology.data.pk.units import litres
from posology.inference import ExtrapolationWarning, fit
from posology.models import PopulationGP
from tests.compartments import SCENARIOS, mean_curve, population, simulate, truth
from tests.dosing import mixed_study

pytestmark = pytest.mark.filterwarnings(
    "ignore::posology.inference.ConvergenceWarning",
    "ignore::posology.inference.ExtrapolationWarning",
)
ORAL, DAILY = SCENARIOS["oral"], Regimen(100, every=12)
AT_STEADY = replace(ORAL, steady=True)


def short_fit(study, draws=100, **options):
    model = PopulationGP(study, **options)
    return fit(model, draws=draws, chains=2, cores=1, random_seed=1, progressbar=False)


def fitted(scenario, **design):
    table, options = simulate(scenario, seed=3, **design)
    units = {"TIME": "TIME (h)", "DV": "DV (ng/mL)", "AMT": "AMT (ug)"}
    return short_fit(read_concentrations(table.rename(columns=units), **options))


@pytest.fixture(scope="module")
def oral():
    return fitted(ORAL, subjects=60)


def covers(row, value):
    return row["lower"] <= value <= row["upper"]


@settings(max_examples=8)
@given(st.lists(st.tuples(st.floats(0, 40), st.floats(10, 300)), min_size=1, max_size=5))
def test_a_subject_under_any_doses_is_the_sum_of_single_ones(oral, doses):
    curves, times = oral.curves.resized(3), np.array([3.3, 17.1, 50.2])
    regimen = Regimen(pd.DataFrame(doses, columns=["time", "amount"]))

    def curve(curves, times, dose):
        targets = pd.DataFrame({"subject": 4, "group": 0, "time": times, "dose": dose})
        return np.exp(curves.at_targets(targets))

    expected = sum(curve(curves, np.maximum(times - t, 0), amount) for t, amount in doses)
    under = curves.under(regimen)
    assert_allclose(curve(under, times, under.known["dose"].iloc[4]), expected, 1e-6, 1e-9)


def test_a_steady_state_follows_from_a_single_dose(oral):
    found = oral.exposure(regimen=DAILY, level=2)
    fine = np.linspace(0, 12, 241)
    curve = mean_curve(AT_STEADY, fine)
    once = np.trapezoid(mean_curve(ORAL, fine), fine)
    true = {"ctrough": curve[-1], "auc": truth(ORAL)["auc_inf"], "cmax": curve.max()}
    true |= {"time_above": 12 * (curve > 2).mean(), "accumulation": true["auc"] / once}
    assert all(covers(found.loc[name], value) for name, value in true.items())
    assert_allclose(found.loc[list(true), "median"], list(true.values()), 0.12)
    ends = oral.typical([0, 12], regimen=DAILY)["median"]
    assert_allclose(ends, found.loc["ctrough", "median"], 1e-5)
    single = oral.exposure().loc["auc_inf", "median"]
    assert found.loc["auc", "median"] == pytest.approx(single, rel=0.005)


def test_times_count_from_the_first_dose_and_the_window_is_the_last_interval(oral):
    long = oral.exposure(regimen=Regimen(100, every=12, doses=30))
    assert long.loc["auc", ["start", "end"]].tolist() == [348, 360]
    steady = oral.exposure(regimen=Regimen(100, every=12, doses=math.inf))
    same = ["auc", "cmax", "ctrough", "accumulation", "clearance"]
    assert_allclose(long.loc[same, "median"], steady.loc[same, "median"], 0.003)
    first = oral.exposure(0, 12, regimen=Regimen(100, every=12, doses=3)).loc["auc", "median"]
    assert first == pytest.approx(oral.exposure(0, 12).loc["auc", "median"], rel=0.003)


@pytest.mark.parametrize("name", ["oral", "infusion2"])
def test_clearance_volume_and_residence_time_with_their_spread(name, oral):
    scenario = SCENARIOS[name]
    result = oral if name == "oral" else fitted(scenario, subjects=60)
    people, found = population(scenario), result.exposure()
    volume = people.clearance * people.half_life / np.log(2)
    stay = (people.heights / people.rates**2).sum(axis=1) * people.clearance
    stay = stay + (1 / people.absorption[:, 0] if scenario.absorption else 0)
    true = {"clearance": people.clearance, "volume": volume, "mrt": stay}
    assert_allclose(found.loc[list(true), "median"], np.median(list(true.values()), axis=1), 0.1)
    assert found.loc[list(true), "unit"].tolist() == ["L/h", "L", "h"]
    spread = result.between_subjects().loc["clearance"]
    assert spread["cv_lower"] < 100 * np.sqrt(np.expm1(0.3**2)) < spread["cv_upper"]
    assert_allclose(
        spread[["p5", "p95"]].tolist(), np.quantile(people.clearance, [0.05, 0.95]), 0.2
    )


@pytest.mark.parametrize(
    ("dose", "concentration", "expected"),
    [
        ("mg", "ng/mL", (1e3, "L")),
        ("mg/kg", "µg/L", (1e3, "L/kg")),
        ("nmol", "nM", (1, "L")),
        ("g", "mg/dL", (100, "L")),
        ("mg", "nM", (1, "(mg)/(nM)")),
    ],
)
def test_a_dose_over_a_concentration_is_a_volume(dose, concentration, expected):
    factor, unit = litres({"dose": dose, "concentration": concentration})
    assert (factor, unit) == (pytest.approx(expected[0]), expected[1])


def test_theophylline_agrees_with_a_published_fit():
    """nlmixr2's SAEM gives 2.76 L/h (2.34 to 3.26) and 31.5 L (28.8 to 34.4), at about 70 kg."""
    found = short_fit(load("theophylline")).exposure()["median"] * 69.6
    assert 2.34 < found["clearance"] < 3.26 and 28.8 < found["volume"] < 34.4


def test_a_bolus_has_its_peak_from_the_first_sample_and_c0_beside_it():
    scenario = replace(SCENARIOS["bolus2"], times=(0.5, 1, 2, 3, 5, 8, 12, 24, 36))
    result = fitted(scenario, subjects=30)
    found, true = result.exposure(), truth(scenario)
    assert covers(found.loc["cmax"], true["cmax"]) and covers(found.loc["c0"], true["c0"])
    assert found.loc["tmax", "median"] == 0.5
    assert found.loc["c0", "median"] > 1.15 * found.loc["cmax", "median"]
    assert result.exposure(regimen=Regimen(every=12, doses=3)).loc["tmax", "median"] == 24.5


def test_the_share_who_reach_a_target(oral):
    troughs = type(population(ORAL))(AT_STEADY, np.random.default_rng(0).normal(size=(4000, 8)))
    troughs = troughs.curves(np.array([12.0]))
    found = oral.attainment("ctrough", 1, 2, regimen=DAILY).loc["all"]
    assert covers(found, ((troughs > 1) & (troughs < 2)).mean()) and found["sd"] < 0.07


def test_a_patient_gets_the_dose_that_meets_a_target(oral):
    doses, times = (
        pd.DataFrame({"time": [0, 12, 24], "amount": [150, 80, 80]}),
        np.array([26, 35.5]),
    )
    normals = np.array([[-1.5, 0.5, 0, 0, 0, 0, 0, 0]])
    patient = type(population(ORAL))(replace(AT_STEADY, dose=1), normals)
    values = sum(amount * patient.response(times - t)[0] for t, amount in doses.values)
    subject = oral.new_subject(times, values, doses=doses)
    assert_allclose(subject.curve(times)["median"], values, 0.1)
    found = subject.dose_for("ctrough", 2, every=12)
    right = 2 / patient.curves(np.array([12.0])).item()
    assert covers(found, right) and found["median"] == pytest.approx(right, rel=0.2)
    then = subject.exposure(regimen=Regimen(found["median"], every=12))
    assert then.loc["ctrough", "median"] == pytest.approx(2, rel=0.002)
    assert oral.new_subject().dose_for("ctrough", 2, every=12)["p_within_20"] < found["p_within_20"]


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"times": [1, 72]}, "reaches 72 after a dose"),
        ({"times": 1, "dose": 500}, "a dose of 500, and the study had 100"),
        ({"times": 1, "regimen": DAILY}, "the study had a single dose"),
    ],
)
def test_an_extrapolation_says_so(oral, asked, said):
    with pytest.warns(ExtrapolationWarning, match=said):
        assert said in oral.typical(**asked).attrs["extrapolation"]


@pytest.mark.filterwarnings("error::posology.inference.ExtrapolationWarning")
def test_what_was_studied_is_no_extrapolation(oral):
    assert "extrapolation" not in oral.typical([0, 24], regimen=Regimen(110)).attrs
    assert "extrapolation" not in oral.exposure(by="subject")


def test_a_regimen_by_another_route_is_that_of_the_group_that_had_it():
    result = short_fit(mixed_study(6))
    oral = next(x for x in result.groups if "steady_state 1" in x or "extravascular" in x)
    found = result.typical([1, 6], regimen=Regimen(100, every=12, route="oral"))["median"]
    assert_allclose(found, [result.typical([1, 6])["median"].sel(group=oral)] * 2, 1e-5)


@pytest.mark.parametrize(
    ("regimen", "said"),
    [
        (lambda: Regimen(100, doses=3), "need every="),
        (lambda: Regimen(-1), "amount must be"),
        (lambda: Regimen(100, 12, 2.5), "whole number"),
        (lambda: Regimen(100, route="by post"), "no known route"),
        (lambda: Regimen(100, route="bolus"), "bioavailability is unknown"),
        (lambda: Regimen(100, duration=2), "have no duration"),
        (lambda: Regimen(pd.DataFrame({"time": [0, None], "amt": 1})), "row 1: the time"),
        (lambda: Regimen(pd.DataFrame({"time": [0], "amt": 1, "ADDL": 3})), "ADDL"),
    ],
)
def test_a_regimen_that_cannot_be_answered_is_refused(oral, regimen, said):
    with pytest.raises(DataError, match=said):
        oral.typical([1], regimen=regimen())
