from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from posology.data import DataError, load, read_concentrations
from posology.inference import bailer, fit, trapezoid
from posology.inference.population.exposure import printed
from posology.models import PopulationGP
from tests.compartments import HOURS, Scenario, Subjects
from tests.crossovers import OPTIONS, crossover, true_ratios

SHORT = {"draws": 60, "chains": 2, "tune": 60, "cores": 1, "random_seed": 1, "progressbar": False}
ORAL = Scenario(absorption=1.5, dose=1)
THEIRS = ["anova_ratio", "anova_lower", "anova_upper"]
pytestmark = pytest.mark.filterwarnings(
    "ignore::posology.inference.ConvergenceWarning", "ignore::posology.inference.DoubtWarning"
)


def fitted(table, **options):
    return fit(PopulationGP(read_concentrations(table, **options)), **SHORT)


def profiles(scenario, size, rng, first=0, count=4, **labels):
    """The same few subjects each time, under ids from `first`, with fresh noise."""
    people = Subjects(scenario, 0.3 * np.random.default_rng(0).normal(size=(count, 8)))
    values = size * people.curves(np.array(HOURS)) * rng.lognormal(0, 0.05, (count, len(HOURS)))
    ids = np.repeat(first + np.arange(count), len(HOURS))
    columns = {"subject": ids, "time": np.tile(HOURS, count), "conc": values.ravel()}
    return pd.DataFrame(columns | labels)


def by_hand(table):
    """Each profile's log AUC to its last measurable sample, and log Cmax."""

    def measures(own):
        own = own.loc[: own.index[own["conc"] > 0][-1]]
        area = np.trapezoid(np.r_[0, own["conc"]], np.r_[0, own["time"]])
        return np.log(pd.Series({"auc": area, "cmax": own["conc"].max()}))

    return table.groupby(["subject", "period", "formulation"]).apply(measures).reset_index()


@pytest.fixture(scope="module")
def two_periods():
    return fitted(crossover(1), **OPTIONS)


@pytest.fixture(scope="module")
def rats():
    """Exposure is proportional up to 30 and then goes as √dose. It is 1.6 times as high in females,
    and 1.4 times as high on day 14."""
    rng, tables = np.random.default_rng(1), []
    for k, ((dose, size), sex) in enumerate(product({10: 10, 30: 30, 120: 60}.items(), "FM")):
        for day, gain in (1, 1), (14, 1.4):
            level = size * gain * (1.6 if sex == "F" else 1)
            tables.append(profiles(ORAL, level, rng, 10 * k, dose=dose, sex=sex, day=day))
    return fitted(pd.concat(tables, ignore_index=True), route="oral")


def test_the_anova_of_an_unbalanced_crossover_is_a_t_test_of_period_differences(two_periods):
    wide = by_hand(crossover(1)).pivot(index="subject", columns="period").dropna()
    found = two_periods.bioequivalence()
    for quantity in "auc", "cmax":
        halves = (wide[quantity, 2] - wide[quantity, 1]) / 2
        test = stats.ttest_ind(*(halves[wide["formulation", 2] == x] for x in "TR"))
        ends = np.array(test.confidence_interval(0.9))
        assert_allclose(found.loc[quantity, THEIRS].tolist(), np.exp([ends.mean(), *ends]))
    assert set(found["subjects"]) == {20} and set(found["design"]) == {"crossover"}


def test_a_crossovers_ratio_allows_for_period_and_covers_the_truth(two_periods):
    found = two_periods.bioequivalence()
    truth = pd.Series(true_ratios())[found.index]
    assert truth.between(found["lower"], found["upper"]).all() and not found["equivalent"].any()
    assert_allclose(found[["median", "lower", "upper"]], found[THEIRS], rtol=0.04)
    assert_allclose(two_periods.bioequivalence("r", "t")["upper"], 1 / found["lower"], rtol=1e-3)
    assert list(two_periods.study_tables) == ["bioequivalence"]


def test_a_shorter_window_is_the_anovas_too(two_periods):
    early = crossover(1).query("time <= 4")
    wide = by_hand(early).pivot(index="subject", columns="period").dropna()
    halves = ((wide["auc", 2] - wide["auc", 1]) / 2).groupby(wide["formulation", 2]).mean()
    row = two_periods.bioequivalence(end=4).loc["auc"]
    assert row["anova_ratio"] == pytest.approx(np.exp(halves["T"] - halves["R"]))
    assert row["median"] == pytest.approx(row["anova_ratio"], rel=0.02) and row["end"] == 4


def test_a_replicate_design_with_dropouts_agrees_with_least_squares_and_passes():
    table = crossover(2, 0.9, sequences=(("RTR", 7), ("TRT", 5)))
    found, own = fitted(table, **OPTIONS).bioequivalence(), by_hand(table)
    effects = [pd.get_dummies(own["subject"]), pd.get_dummies(own["period"], drop_first=True)]
    x = np.column_stack([own["formulation"] == "T", *effects]).astype(float)
    slopes, (squares,), *_ = np.linalg.lstsq(x, own["cmax"])
    df = len(x) - x.shape[1]
    se = np.sqrt(squares / df * np.linalg.inv(x.T @ x)[0, 0])
    expected = np.exp(slopes[0] + se * stats.t.ppf([0.5, 0.05, 0.95], df))
    assert_allclose(found.loc["cmax", THEIRS].tolist(), expected)
    assert found["equivalent"].all() and found["anova_equivalent"].all()


def test_a_parallel_design_says_so_and_unknown_names_are_asked_for():
    table = crossover(3, sequences=(("R", 7), ("T", 5)), dropouts=0)
    result = fitted(table.replace({"R": "tablet", "T": "capsule"}), **OPTIONS)
    with pytest.raises(DataError, match=r"name the test and the reference.*capsule"):
        result.bioequivalence()
    found, own = result.bioequivalence("capsule", "tablet"), by_hand(table)
    test = stats.ttest_ind(*(own["auc"][own["formulation"] == x] for x in "TR"))
    ends = np.exp(test.confidence_interval(0.9))
    assert_allclose(found.loc["auc", THEIRS[1:]].tolist(), ends)
    assert_allclose(found.loc["auc", ["lower", "upper"]].tolist(), ends, rtol=0.03)
    assert set(found["design"]) == {"parallel"} and not result.study_tables
    with pytest.raises(DataError, match="intravenous"):
        result.bioavailability()


def test_a_fixed_sequence_is_paired_within_each_dose_and_over_the_sexes(rats):
    found = rats.bioequivalence(14, 1).xs("auc", level="quantity")
    assert found.index.tolist() == ["dose 10", "dose 30", "dose 120"]
    assert_allclose(found["median"], 1.4, rtol=0.04)
    assert set(found["design"]) == {"paired"} and set(found["subjects"]) == {8}


def test_bioavailability_is_per_dose_and_to_infinity():
    rng, slow = np.random.default_rng(2), replace(ORAL, clearance=2)
    vein = profiles(replace(slow, absorption=0), 10, rng, count=8, dose=10, route="iv bolus")
    mouth = profiles(slow, 0.4 * 50, rng, count=8, dose=50, route="oral")
    result = fitted(pd.concat([vein, mouth], ignore_index=True))
    row = result.bioavailability().iloc[0]
    assert row["lower"] < 0.4 < row["upper"] and row["anova_lower"] < 0.4 < row["anova_upper"]
    assert_allclose(row[["median", "anova_ratio"]].tolist(), 0.4, rtol=0.05)
    assert list(result.study_tables) == ["bioavailability"]
    with pytest.raises(DataError, match="by one route"):
        result.dose_exponent()
    for own, table in enumerate([vein, mouth]):  # each route starts as it would alone
        alone = trapezoid(read_concentrations(table))
        assert_allclose(trapezoid(result.study).xs(result.groups[own], level="group"), alone)
    assert bailer(result.study, from_zero=True)["start"].tolist() == [HOURS[0], 0]


def test_toxicokinetics_recovers_each_ratio(rats):
    table = rats.toxicokinetics()
    for quantity, count, truth in ("accumulation", 6, 1.4), ("sex_ratio", 6, 1.6):
        for x in "auc", "cmax":
            rows = table.xs(f"{x}_{quantity}", level="quantity")
            assert_allclose(rows["median"], [truth] * count, rtol=0.08)
    top = table.loc["dose 120, sex F, day 14"]
    assert top.loc[["auc_accumulation", "auc_sex_ratio", "auc_exponent"], "against"].tolist() == [
        "dose 120, sex F, day 1",
        "dose 120, sex M, day 14",
        "dose 30, sex F, day 14",
    ]
    assert top.loc["auc_exponent", "median"] == pytest.approx(0.5, abs=0.06)
    assert_allclose(
        table.xs("auc", level="quantity")["median"], bailer(rats.study)["auc"], rtol=0.08
    )


def test_dose_steps_show_where_exposure_saturates(rats):
    steps = rats.dose_proportionality().xs("auc", level="quantity")
    assert steps["dose_ratio"].tolist() == [3, 4] * 4 and not steps["assumed"].any()
    assert_allclose(steps["ratio"], [3, 2] * 4, rtol=0.08)
    assert_allclose(steps["exponent"], [1, 0.5] * 4, atol=0.07)
    assert (steps["exponent_upper"][1::2] < 1).all()


def test_groups_share_the_window_that_all_cover():
    rng = np.random.default_rng(3)
    days = profiles(ORAL, 10, rng, day=1), profiles(ORAL, 10, rng, day=7).query("time <= 8")
    table = fitted(pd.concat(days, ignore_index=True), route="oral").toxicokinetics()
    assert set(table["end"]) == {8} and "auc_sex_ratio" not in table.index.unique("quantity")
    assert table.loc[("day 7", "auc_accumulation"), "median"] == pytest.approx(1, abs=0.05)


def test_individual_doses_are_said_to_be_assumed_proportional():
    result = fit(PopulationGP(load("theophylline")), **SHORT)
    exponent = result.dose_exponent()
    assert (exponent[["median", "lower", "upper"]] == 1).all(axis=None)
    for table in exponent, result.dose_proportionality():
        assert table["assumed"].all() and table["note"].str.contains("assumed").all()
    own, whole = result.toxicokinetics().loc["all"], result.exposure()
    assert_allclose(own["median"], whole["median"][own.index])


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((102.3, 90.4, 117.2), "102 (90 to 117)"),
        ((189432, 99960, 1220400), "189,000 (100,000 to 1,220,000)"),
        ((0.9996, 0.04321, 12.34), "1.00 (0.043 to 12.3)"),
        ((0.1034, -0.0961, 0.263), "0.103 (-0.096 to 0.263)"),
        ((8, 5, np.inf), "8.00 (5.00 to ∞)"),
        ((0.5, 0.5, 0.5), "0.500"),
        ((np.nan,) * 3, ""),
    ],
)
def test_an_estimate_is_printed_to_three_figures(numbers, text):
    assert printed.estimate(*numbers) == text


def test_rounding_does_not_hide_a_near_miss(two_periods):
    table = two_periods.bioequivalence().assign(median=1.1, lower=0.97, upper=1.2504)
    assert printed.bioequivalence(table)["Model ratio (%)"]["AUC"] == "110.00 (97.00 to 125.04)"
