from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from posology.data import DataError, load, read_concentrations
from posology.inference import bailer, fit, trapezoid
from posology.inference.population.exposure.window import Window
from posology.models import PopulationGP
from tests.simulated import compartment_curves

QUIET = {"progressbar": False, "random_seed": 1, "cores": 1, "draws": 150, "chains": 2}
TIMES = np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24])
pytestmark = pytest.mark.filterwarnings("ignore::posology.inference.ConvergenceWarning")


def oral(subjects, seed=0, size=1.0, times=TIMES):
    rng = np.random.default_rng(seed)
    curves = size * compartment_curves("oral", times, subjects, rng)[0]
    measured = curves * rng.lognormal(0, 0.08, curves.shape)
    columns = {
        "subject": np.repeat(np.arange(subjects), len(times)),
        "time": np.tile(times, subjects),
    }
    return pd.DataFrame(columns | {"concentration": measured.ravel()})


@pytest.fixture(scope="module")
def single():
    return fit(PopulationGP(read_concentrations(oral(12))), **QUIET)


@pytest.fixture(scope="module")
def grouped():
    """Exposure grows as dose^0.7, and is 1.5 times as high on day 14 in the same animals."""
    tables = [
        oral(5, dose, dose**0.7 * (1.5 if day == 14 else 1))
        .eval(f"subject = subject + {dose}")
        .assign(dose=dose, day=day)
        for dose, day in product((10, 100), (1, 14))
    ]
    table = pd.concat(tables, ignore_index=True)
    table["concentration"] *= np.random.default_rng(0).lognormal(0, 0.05, len(table))
    return fit(PopulationGP(read_concentrations(table, group=["dose", "day"])), **QUIET)


@pytest.mark.parametrize("end", [6.0, 24.0, 60.0])
def test_a_bolus_exponential_has_its_closed_form_exposure(end):
    window = Window(PopulationGP(read_concentrations(oral(2), route="bolus")), 0, end)
    logs = np.log(5) - 0.2 * window.times
    logs[(window.times < 0.25) | (window.times > 24)] = 99  # the rules replace both ends
    found = window.measure(logs[None, None], np.zeros(1, int))[0, 0]
    assert_allclose(
        found, [25 * -np.expm1(-0.2 * end), 5, 0, np.log(2) / 0.2, 25, np.exp(-4.8)], rtol=1e-9
    )


def test_a_curve_that_does_not_fall_has_no_classic_half_life_and_is_mostly_extrapolated():
    table = oral(6).assign(concentration=lambda t: (1 + t.time) * t.concentration**0.02)
    study = read_concentrations(table)
    assert fit(PopulationGP(study), **QUIET).exposure().loc["extrapolated", "lower"] > 0.5
    found = fit(PopulationGP.classic(study), **QUIET).exposure()
    assert found.loc["half_life", "p_not_falling"] > 0.9
    assert found.loc["auc_inf", "median"] == np.inf and np.isfinite(found.loc["auc", "upper"])


def test_exposure_is_the_integral_of_the_drawn_curves(single):
    times = np.linspace(2, 10, 81)
    curves = single.draw_curves(times, draws=600, random_seed=0).integrate("time")
    found = single.exposure(2, 10).loc["auc"]
    assert found["mean"] == pytest.approx(curves["typical"].values.mean(), rel=0.01)
    assert found["sd"] == pytest.approx(curves["typical"].values.std(), rel=0.15)
    own = single.exposure(2, 10, by="subject").xs("auc", level="quantity")
    assert_allclose(own["mean"], curves["individual"].mean("draw"), rtol=0.015)


def test_answers_are_labelled_and_near_the_truth(single):
    mean, median = single.exposure(), single.exposure(kind="median")
    assert set(mean.index[mean["kind"] != "mean"]) == {"half_life", "mrt"}
    assert mean.loc["auc", "median"] > median.loc["auc", "median"]
    assert mean.loc["half_life", "lower"] < 6 < mean.loc["half_life", "upper"]
    assert mean.loc[["half_life", "auc_inf"], ["mean", "sd"]].isna().all(axis=None)
    beside = single.classical("subject")
    assert_allclose(beside["median"], beside["trapezoid_auc"], rtol=0.1)


@pytest.mark.parametrize(("route", "start"), [(None, 0.25), ("bolus", 0.0)])
def test_an_open_start_is_integrated_from_the_first_sample(route, start):
    table = load("indomethacin").samples[["subject", "time", "concentration"]]
    model = PopulationGP(read_concentrations(table, route=route))
    assert Window(model, 0, 8).start.item() == start
    assert any("route=" in note for note in model.notes) == (route is None)


def test_a_measured_trough_starts_its_own_group_only():
    first, later = oral(4).assign(day=1), oral(4, times=np.r_[24, TIMES]).assign(day=7)
    later.loc[::9, "time"] = 0
    study = read_concentrations(
        pd.concat([first, later], ignore_index=True), group="day", route="extravascular"
    )
    assert PopulationGP(study).starts.tolist() == ["zero", "measured"]


def test_ratios_and_the_dose_exponent(grouped):
    ratios = grouped.ratio(14, 1).xs("auc", level="quantity")
    assert ratios.index.tolist() == ["dose 10", "dose 100", "all"]
    assert_allclose(ratios["median"], 1.5, rtol=0.05)
    exponent = grouped.dose_exponent().loc["auc"]
    assert exponent["lower"] < 0.7 < exponent["upper"] < 1
    with pytest.raises(DataError, match="levels of one factor"):
        grouped.ratio("F", "M")


def test_groups_have_their_own_curves_and_doses(grouped):
    beside = grouped.classical()
    assert_allclose(beside["median"], beside["bailer_auc"], rtol=0.1)
    assert grouped.typical([1.0])["dose"].values.tolist() == [10, 10, 100, 100]
    curves = grouped.individual([1.0, 2.0])["median"]
    assert curves.dims == ("subject", "group", "time") and curves.count() == 20 * 2
    overall = grouped.exposure(by="population", dose=10).loc["auc", "median"]
    assert beside["median"].iloc[0] < overall < beside["median"].iloc[1]


def test_a_new_subject_matches_a_refit_that_includes_them(single):
    table = oral(13).query("subject == 12 and time in [1, 8]")
    both = fit(
        PopulationGP(read_concentrations(pd.concat([oral(12), table], ignore_index=True))), **QUIET
    )
    new = single.new_subject(table["time"], table["concentration"])
    expected, found = both.individual(TIMES[2:]).sel(subject=12), new.curve(TIMES[2:])
    assert (abs(found["median"] - expected["median"]) < 0.2 * expected["sd"]).all()
    assert_allclose(found["sd"], expected["sd"], rtol=0.15)
    auc = both.exposure(by="subject").loc[(12, "auc")]
    assert_allclose(
        new.exposure().loc["auc", ["lower", "upper"]].astype(float),
        auc[["lower", "upper"]].astype(float),
        rtol=0.04,
    )
    assert new.next_time() in (12, 24)
    below = single.new_subject([24], [0.02], censored=True).curve([24])["median"].item()
    assert below < single.new_subject([24], [0.02]).curve([24])["median"].item()


def test_the_best_times_beat_every_other_pair_and_predict_the_error_left(single):
    best = single.best_times(2, candidates=TIMES[2:7])
    errors = {
        pair: single.best_times(2, candidates=pair).iloc[-1] for pair in combinations(TIMES[2:7], 2)
    }
    assert tuple(best.index) == min(errors, key=errors.get)
    usual = single.typical(best.index, kind="median")["median"]
    auc = single.new_subject(best.index, usual).exposure().loc["auc"]
    assert auc["sd"] / auc["mean"] == pytest.approx(best.iloc[-1], rel=0.2)


@pytest.mark.parametrize(
    ("name", "rule", "subject", "expected"),
    [
        ("theophylline", "linear", 1, (148.92305, 14.30437757, 216.611933)),
        ("theophylline", "linear-up/log-down", 6, (71.69701499, 7.894997868, 82.17588332)),
        ("indomethacin", "linear", 1, (2.04045212765957, 4.37812701206527, 2.356267234094)),
        ("indomethacin", "linear-up/log-down", 6, (3.29082661570518, 1.9606985693831, 3.545408725)),
    ],
)
def test_trapezoids_match_winnonlin(name, rule, subject, expected):
    """WinNonlin's output, as published by Han (NonCompart-tests, 2018)."""
    assert_allclose(
        trapezoid(load(name), rule).loc[subject, ["auc", "half_life", "auc_inf"]],
        expected,
        rtol=1e-8,
    )


def test_bailers_auc_for_single_samples_and_for_batches():
    """The textbook variances: Σ w² s² / n, and the variance of each batch's partial areas."""
    weights, table = np.array([0.5, 1.5, 3.0, 2.0]), oral(3, times=np.array([1.0, 2, 4, 8]))
    values = table["concentration"].to_numpy().reshape(3, 4) * weights
    serial = table.assign(subject=table.index), values.var(axis=0, ddof=1) / 3
    batch = (
        table.assign(subject=2 * table["subject"] + table.index % 2),
        (values[:, :2] + values[:, 2:]).var(axis=0, ddof=1) / 3,
    )
    for rows, parts in serial, batch:
        found = bailer(read_concentrations(rows)).iloc[0]
        expected = [
            values.mean(axis=0).sum(),
            parts.sum() ** 0.5,
            2 * parts.sum() ** 2 / (parts**2).sum(),
        ]
        assert_allclose(found[["auc", "se", "df"]], expected)


def test_the_columns_that_make_a_group_name_it_in_a_prediction(grouped):
    rows = pd.DataFrame({"subject": ["new", 101], "time": 4.0, "dose": [10, 100], "day": [14, "1"]})
    named = rows.drop(columns="day").assign(group=grouped.groups[[1, 2]])
    assert grouped.study.factors.loc[named["group"], "day"].astype(int).tolist() == [14, 1]
    assert grouped.predict(rows)["median"].equals(grouped.predict(named)["median"])
    with pytest.raises(DataError, match="needs a group"):
        grouped.predict(rows.assign(day=7))
