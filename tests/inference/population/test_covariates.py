"""Covariates, and how exposure follows the dose, on simulated compartment models."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from posology.data import DataError, read_concentrations
from posology.inference import ExtrapolationWarning, PopulationFit
from posology.inference.population.curves.averages import gauss_rule
from posology.models import PopulationGP
from tests.compartments import SCENARIOS, simulate, with_covariates
from tests.inference.population.test_regimens import pytestmark, short_fit  # noqa: F401

ORAL = SCENARIOS["oral"]


def study(changed=lambda x: x, **design):
    table, options = with_covariates(ORAL, 0, **design)
    return read_concentrations(changed(table), **options)


@pytest.fixture(scope="module")
def result():
    found = study(subjects=80, idle=3, by_weight=True)
    return short_fit(found, 150, covariates=["weight", "sex", "X0", "C0"])


def test_effects_are_exponents_and_ratios_on_clearance_and_volume(result):
    found = result.covariate_effects()
    true = {("weight", "clearance"): 0.75, ("weight", "volume"): 1, ("sex", "clearance"): 1 / 0.7}
    rows = found.loc[list(true)]
    assert ((rows["median"] - list(true.values())).abs() < 3 * rows["sd"]).all()
    assert (rows["sd"] < 0.15).all()
    assert found.loc[list(true), "real"].all()
    assert found.loc[["X0", "C0"], "median"].tolist() == pytest.approx([0] * 3 + [1] * 3, abs=0.1)
    assert found.loc[("sex", "volume"), ["kind", "level", "reference"]].tolist() == [
        "ratio",
        "M",
        "F",
    ]
    light, heavy = (result.exposure(covariates={"WT": x}, kind="median") for x in (60, 90))
    ratio = heavy.loc["volume", "median"] / light.loc["volume", "median"]
    assert ratio == pytest.approx(1.5 ** found.loc[("weight", "volume"), "median"], rel=0.02)


def test_the_mean_curve_is_the_average_over_the_subjects_covariates(result):
    curves, times = result.curves.resized(5), pd.DataFrame({"time": [0.5, 4, 24]})
    usual = pd.DataFrame({"group": [0], "dose": 100.0})
    each = usual.merge(pd.DataFrame({"subject": range(80)}), "cross").merge(times, "cross")
    expected = np.exp(curves.strangers().at_targets(each, mean=True)).reshape(5, 80, 3).mean(axis=1)
    assert_allclose(
        np.exp(curves.at_targets(usual.merge(times, "cross"), mean=True)), expected, 0.02
    )


@given(st.lists(st.tuples(st.floats(-2, 2), st.floats(0.1, 5)), min_size=1, max_size=12))
def test_three_nodes_keep_six_moments(pairs):
    points, masses = np.transpose(pairs)[:, None]
    nodes, weights = gauss_rule(points, masses)
    powers = np.arange(6)[:, None]
    assert_allclose(nodes**powers @ weights[0], points**powers @ masses[0], 1e-6, 1e-6)


def test_a_new_subject_is_predicted_from_their_covariates(result):
    own = {"weight": 100, "sex": "m", "X0": 1, "C0": "no"}
    expected = result.typical([2, 12], covariates=own, kind="median")["median"]
    assert_allclose(result.new_subject(covariates=own).curve([2, 12])["median"], expected, 0.06)
    rows = pd.DataFrame({"subject": "new", "time": [2, 12]} | own)
    assert_allclose(result.predict(rows)["median"], expected, 0.06)
    with pytest.raises(DataError, match=r"needs a value for the covariates \['sex'\]"):
        result.predict(rows.drop(columns="sex"))
    with pytest.raises(DataError, match="sex must be one of"):
        result.new_subject(covariates=own | {"sex": "x"})
    with pytest.warns(ExtrapolationWarning, match="weight is outside"):
        result.typical([1], covariates={"weight": 3})


def test_a_fit_with_covariates_is_saved_whole(result, tmp_path):
    result.save(tmp_path / "fit.nc")
    loaded = PopulationFit.load(tmp_path / "fit.nc")
    assert loaded.covariate_effects().equals(result.covariate_effects())
    assert loaded.screen_covariates().equals(result.screen_covariates())


def test_the_screen_finds_the_columns_that_matter_and_doses_by_weight_are_proportional():
    result = short_fit(study(subjects=80, idle=4, by_weight=True))
    found = result.screen_covariates()
    assert set(found.index[found["worth_fitting"]].get_level_values(0)) == {"WT", "SEX"}
    low, high = (result.exposure(dose=x).loc["auc", "median"] for x in (20, 200))
    assert high == pytest.approx(10 * low)


def test_a_missing_value_is_imputed_with_a_note_and_many_are_refused():
    def without(count):
        return study(lambda x: x.assign(WT=x["WT"].mask(x["ID"] <= count)), subjects=12)

    notes = " ".join(PopulationGP(without(2), covariates="weight").notes)
    assert "weight is missing for 2 of 12 subjects (1, 2), who were given" in notes
    with pytest.raises(DataError, match="missing for 6 of 12"):
        PopulationGP(without(6), covariates="weight")


def test_a_changing_covariate_is_used_at_its_baseline():
    grown = study(lambda x: x.assign(WT=x["WT"] + x["TIME"]), subjects=12)
    model, plain = (PopulationGP(x, covariates=["WT"]) for x in (grown, study(subjects=12)))
    assert_allclose(model.form.covariates.values, plain.form.covariates.values)
    assert any("its baseline is used" in x for x in model.notes)


def test_a_covariate_does_not_also_split_the_groups():
    table, options = with_covariates(ORAL, 0, subjects=20)
    grouped = read_concentrations(table, route=options["route"])
    assert len(PopulationGP(grouped).groups) == 2
    assert PopulationGP(grouped, covariates=["sex"]).groups is None


def test_where_exposure_saturates_a_studied_dose_has_its_own_group():
    table, options = simulate(ORAL, subjects=30)
    level = table["ID"] % 3
    table["AMT"] *= np.array([1, 3, 10])[level]
    table["DV"] *= np.array([1, 3, 3.5])[level]
    result = short_fit(read_concentrations(table, **options))
    own = result.exposure().xs("auc", level="quantity")["median"].to_numpy()
    for k, dose in enumerate((100, 300, 1000)):
        assert_allclose(
            result.exposure(dose=dose).xs("auc", level="quantity")["median"], own[k], 0.005
        )
    between = result.exposure(dose=550, by="population").loc["auc", "median"]
    assert between == pytest.approx(np.sqrt(own[1] * own[2]), rel=0.03)
