"""The default model from end to end, against compartment models that it did not generate."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from posology.data import read_concentrations
from posology.inference import fit
from posology.models import PopulationGP
from tests.compartments import SCENARIOS, Scenario, Subjects, mean_curve, simulate

QUICK = {"draws": 100, "chains": 2, "cores": 1, "tune": 60, "random_seed": 1, "progressbar": False}
ORAL = SCENARIOS["oral"]
TIMES = np.array(ORAL.times)
pytestmark = pytest.mark.filterwarnings(
    "ignore::posology.inference.ConvergenceWarning",
    "ignore::posology.inference.DoubtWarning",
    "error::RuntimeWarning",
)


def fitted(table, reading=None, doubted=False, chains=2, **options):
    model = PopulationGP(read_concentrations(table, **reading or {}), **options)
    result = fit(model, **QUICK | {"chains": chains})
    assert bool(result.model_problems) == doubted, result.model_problems
    return result


def people(scenario, count=12):
    """The subjects that `simulate` draws."""
    return Subjects(scenario, np.random.default_rng(0).normal(size=(count, 8)))


def tidy(curves, times=TIMES, seed=0):
    """A table of (subject, time) curves, with 8% noise."""
    subject, time = np.broadcast_arrays(np.arange(len(curves))[:, None], times)
    values = curves * np.random.default_rng(seed).lognormal(0, 0.08, curves.shape)
    columns = {"subject": subject, "time": time, "concentration": values}
    return pd.DataFrame({name: x.ravel() for name, x in columns.items()})


def events(dose_times, amounts, samples):
    subject = np.arange(len(dose_times)).repeat(dose_times.shape[1])
    doses = pd.DataFrame({"ID": subject, "TIME": dose_times.ravel(), "AMT": amounts.ravel()})
    samples = samples.set_axis(["ID", "TIME", "DV"], axis=1).assign(AMT=0, EVID=0)
    table = pd.concat([samples, doses.assign(EVID=1)])
    return table.sort_values(["ID", "TIME", "EVID"], ignore_index=True)


def median(result, quantity, *window, **options):
    return result.exposure(*window, **options).loc[quantity, "median"]


@pytest.fixture(scope="module")
def table():
    return tidy(people(ORAL, 24).curves(TIMES))


@pytest.fixture(scope="module")
def oral(table):
    return fitted(table)


def test_irregular_doses_are_predicted_on_the_studys_clock():
    rng, subjects = np.random.default_rng(1), people(ORAL)
    gaps = rng.uniform(4, 16, (12, 5))
    given = (gaps.cumsum(axis=1) - gaps[:, :1]).round(1)
    amounts = rng.choice([50, 100, 200], given.shape)

    def curves(times):
        doses = zip(given.T[..., None], amounts.T[..., None], strict=True)
        return sum(amount * subjects.response(times - time) for time, amount in doses)

    times = np.sort(rng.uniform(0.2, 60, (12, 10))).round(2)
    result = fitted(events(given, amounts, tidy(curves(times), times)), {"route": "extravascular"})
    later = given[:, 1:] + 3
    wanted = tidy(curves(later), later).rename(columns={"time": "study_time"})
    found = result.predict(wanted)
    assert np.abs(np.log(found["median"] / curves(later).ravel())).mean() < 0.07
    assert found["concentration"].between(found["lower"], found["upper"]).mean() > 0.85
    single = np.mean(result.exposure().loc["auc", "dose"] / subjects.clearance)
    assert median(result, "auc_inf") == pytest.approx(single, rel=0.1)


def test_a_steady_state_starts_at_its_trough_and_has_a_single_doses_area():
    steady = replace(ORAL, steady=True, times=ORAL.times[:-1])
    rows, reading = simulate(steady)
    result = fitted(rows, reading)
    start, trough = result.typical([0, 12])["median"].values
    assert start == pytest.approx(trough, rel=1e-4)
    assert trough == pytest.approx(people(steady).curves(np.array([12.0])).mean(), rel=0.15)
    own = result.exposure(0, 12, by="subject").xs("auc", level="quantity")
    assert_allclose(own["median"], 100 / people(steady).clearance, rtol=0.12)


def test_typical_exposure_and_draws_are_one_curve(oral):
    times = 24 * np.linspace(0, 1, 150) ** 2
    for kind in "mean", "median":
        found, typical = oral.exposure(kind=kind), oral.typical(times, kind=kind)
        drawn = oral.draw_curves(times, subjects=[0], kind=kind, random_seed=0)["typical"]
        areas = drawn.integrate("time").values
        area = typical["mean"].integrate("time").item()
        assert found.loc["auc", "mean"] == pytest.approx(area, rel=2e-3)
        assert found.loc["auc", "sd"] == pytest.approx(areas.std(), rel=0.02)
        assert found.loc["cmax", "mean"] == pytest.approx(drawn.max("time").values.mean(), 2e-3)
    assert median(oral, "auc_inf") == pytest.approx(median(oral, "auc", 0, 2000), rel=2e-3)


def test_the_mean_curve_is_the_mean_of_new_subjects(oral):
    times = [0.25, 1.5, 8, 24]
    rows = pd.DataFrame({"subject": np.repeat(np.arange(100, 250), 4), "time": times * 150})
    found = oral.predict(rows).groupby("time")["mean"].mean()
    assert_allclose(found, oral.typical(times)["mean"], rtol=0.02)


def test_curves_fall_beyond_the_data(oral):
    times = [24, 36, 48, 100, 300]
    drawn = oral.draw_curves(times, random_seed=0)
    assert (drawn.diff("time").to_dataarray() < 0).all()
    assert oral.typical(1e6)["upper"].item() < 1e-9
    assert oral.typical(48)["median"].item() == pytest.approx(mean_curve(ORAL, [48])[0], rel=0.4)


def test_a_short_infusion_first_sampled_at_an_hour():
    infusion = Scenario((1, 2, 3, 5, 8, 12, 24), duration=0.25)
    result = fitted(*simulate(infusion))
    assert result.typical(0)["upper"].item() == 0
    assert median(result, "tmax") == pytest.approx(0.25, abs=0.01)
    subjects = people(infusion)
    assert median(result, "cmax") == pytest.approx(subjects.curves([0.25]).mean(), rel=0.12)
    assert median(result, "auc_inf") == pytest.approx(np.mean(100 / subjects.clearance), rel=0.07)


def test_a_bolus_jumps_from_a_trough_at_time_zero():
    bolus, times = Scenario(doses=3), np.array([-1e-9, 0.25, 1, 2, 4, 8, 12])
    curves = people(bolus).curves(times)
    given = np.tile([0.0, 12, 24], (12, 1))
    samples = tidy(curves, 24 + times.round(2))
    result = fitted(events(given, np.full(given.shape, 100), samples), {"route": "bolus"})
    found = result.predict(pd.DataFrame({"subject": 0, "study_time": [24, 24.001]}))
    assert_allclose(found["median"], people(bolus).curves(np.array([-1e-9, 0]))[0], rtol=0.15)
    assert median(result, "tmax") == 0.25
    assert median(result, "c0") == pytest.approx(people(bolus).curves([0]).mean(), rel=0.1)


def test_two_routes_in_each_subject_give_the_bioavailability():
    arms = {"iv": people(Scenario()).curves(TIMES), "oral": 0.6 * people(ORAL).curves(TIMES)}
    tables = [
        tidy(curves, seed=k).assign(route=name, dose=100)
        for k, (name, curves) in enumerate(arms.items())
    ]
    result = fitted(pd.concat(tables, ignore_index=True), {"group": "route"})
    assert result.model.starts.tolist() == ["bolus", "zero"]
    ratio = result.ratio("oral", "iv", 0, 500).xs("auc", level="quantity").iloc[0]
    assert ratio["lower"] < 0.6 < ratio["upper"]
    assert ratio["median"] == pytest.approx(0.6, rel=0.07)


def test_values_above_a_limit_are_censored(table, oral):
    limit = table["concentration"].quantile(0.8)
    written = table["concentration"].astype(str).mask(table["concentration"] > limit, f">{limit}")
    result = fitted(table.assign(concentration=written))
    assert (result.model.rows["side"] == 1).sum() == 48
    assert median(result, "cmax") == pytest.approx(median(oral, "cmax"), rel=0.04)
    clipped = fitted(table.assign(concentration=table["concentration"].clip(upper=limit)))
    assert median(clipped, "cmax") < 0.97 * median(result, "cmax")


def test_a_wild_value_is_named_and_moves_little(table, oral):
    rows = table.copy()
    rows.loc[35, "concentration"] *= 1000
    result = fitted(rows, doubted=True)
    assert "wild value in row 35: subject 3" in result.model_problems[0]
    assert result.wild().query("p_wild > 0.5").index.tolist() == [35]
    assert median(result, "auc") == pytest.approx(median(oral, "auc"), rel=0.1)


@pytest.mark.parametrize("left", [0, 1e-3], ids=["nothing measured", "traces"])
def test_an_undosed_subject_is_named_and_moves_little(table, oral, left):
    values = table["concentration"] * np.where(table["subject"] == 5, left, 1)
    reading = {"lloq": 1e-5 if left else 0.01}
    result = fitted(table.assign(concentration=values), reading, doubted=True)
    assert any("level is wild in subject 5 " in x for x in result.model_problems)
    assert result.wild().query("p_wild_subject > 0.5")["subject"].unique().tolist() == [5]
    assert median(result, "auc") == pytest.approx(median(oral, "auc"), rel=0.1)


def test_a_double_peak_is_followed():
    times, subjects = np.r_[0.5, 1:11, 12, 24], people(ORAL)
    curves = subjects.curves(times) * (1 + 0.9 * np.exp(-((times - 7) ** 2) / 2))
    found = fitted(tidy(curves, times)).typical(times)["median"]
    assert_allclose(found, curves.mean(axis=0), rtol=0.12)
    assert found.sel(time=2) > 1.1 * found.sel(time=5) < found.sel(time=7)


def test_the_mean_check_speaks_only_when_the_model_is_wrong(table, oral):
    assert not oral.model_problems
    assert oral.mean_check()["ratio"].between(0.85, 1.15).all()
    wrong = fitted(table, doubted=True, priors={"level_sd": 1.5})
    assert any("mean curve disagrees" in x for x in wrong.model_problems)


def test_shuffled_rows_change_no_answer(table, oral):
    shuffled = fitted(table.sample(frac=1, random_state=0))
    for ask in (
        lambda x: x.exposure(by="subject")["median"],
        lambda x: x.typical(TIMES)["upper"],
        lambda x: x.predict(table)["lower"],
        lambda x: x.wild()["p_wild"].sort_index(),
        lambda x: x.prediction_errors(100)["npde"].sort_index(),
    ):
        assert_allclose(ask(shuffled), ask(oral), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "linear"},
        {"time_axis": "sqrt"},
        {"time_axis": "linear"},
        {"time_axis": np.cbrt},
        {"poles": (-3, -8)},
    ],
    ids=["linear scale", "sqrt axis", "linear axis", "own axis", "poles"],
)
def test_each_option_gives_the_same_drug(table, oral, options):
    result = fitted(table, chains=6, **options)
    for quantity in "auc", "cmax", "half_life":
        assert median(result, quantity) == pytest.approx(median(oral, quantity), rel=0.07)
    assert ("shift_decay" in result.parameters) == ("poles" not in options)


def test_a_new_subjects_censored_sample_is_a_limit(oral):
    def last(value, **options):
        return oral.new_subject([24], [value], **options).curve([24])["median"].item()

    usual = oral.new_subject().curve([24])["median"].item()
    assert last(usual / 2, censored=True) < 0.85 * last(usual / 2)
    assert last(100 * usual, censored=True) == pytest.approx(usual, rel=0.15)


def test_a_model_and_a_fit_survive_pickling(oral):
    model, result = pickle.loads(pickle.dumps((oral.model, oral)))
    assert result.exposure().equals(oral.exposure())
    assert fit(model, **QUICK).exposure().equals(oral.exposure())


@pytest.mark.parametrize(("loss", "said"), [(1.0, 0), (0.5, 1)])
def test_a_dose_that_departs_from_adding_up_is_said(loss, said):
    low, options = simulate(SCENARIOS["oral"], seed=1)
    high, _ = simulate(SCENARIOS["oral"], seed=2)
    high = high.assign(ID=high["ID"] + 100, AMT=4 * high["AMT"], DV=4 * loss * high["DV"])
    model = PopulationGP(read_concentrations(pd.concat([low, high], ignore_index=True), **options))
    found = fit(model, draws=100, chains=2, tune=60, random_seed=1, progressbar=False).departures
    assert len(found) == said and all("“dose 400” is 0." in x for x in found)


@pytest.mark.parametrize("arms", [1, 10])
def test_subjects_and_groups_with_the_same_kinetics_keep_their_half_life(arms):
    rng, times = np.random.default_rng(60), np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24])
    curves = (np.exp(-0.15 * times) - np.exp(-1.5 * times)) * rng.lognormal(0, 0.1, (60, 1))
    table = pd.DataFrame({"subject": np.arange(60).repeat(8), "time": np.tile(times, 60)})
    table["concentration"] = curves.ravel() * rng.lognormal(0, 0.1, 480)
    table["arm"] = table["subject"] % arms
    model = PopulationGP(read_concentrations(table, route="oral", group=arms > 1 and "arm"))
    found = fit(model, draws=100, cores=1, random_seed=1, progressbar=False).exposure()
    half_lives = found.query("quantity == 'half_life'")["median"]
    assert half_lives.median() == pytest.approx(np.log(2) / 0.15, rel=0.05)
