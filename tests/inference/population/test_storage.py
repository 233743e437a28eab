import dataclasses
import json
import pickle
from decimal import Decimal
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from posology.data import DataError, load, read_concentrations
from posology.inference import PopulationFit, fit
from posology.inference.population import storage
from posology.models import PopulationGP
from tests.compartments import SCENARIOS, simulate
from tests.simulated import paper_subset

QUIET = {"progressbar": False, "random_seed": 1, "cores": 1, "chains": 2}
SMALL = QUIET | {"draws": 20, "tune": 30}
SAVED = Path(__file__).parent / "saved"
pytestmark = pytest.mark.filterwarnings(
    "ignore::posology.inference.ConvergenceWarning", "ignore::posology.inference.DoubtWarning"
)


def test_a_saved_fit_gives_the_same_answers_and_opens_in_arviz(censored, tmp_path):
    censored.save(path := tmp_path / "fit.nc")
    loaded = PopulationFit.load(path)
    pd.testing.assert_frame_equal(loaded.model.study.samples, censored.model.study.samples)
    assert loaded.model.notes == censored.model.notes
    assert loaded.individual([1.0, 5.0]).equals(censored.individual([1.0, 5.0]))
    assert loaded.exposure().equals(censored.exposure())
    tree = az.from_netcdf(path)
    assert (
        tree.attrs["random_seed"] == "1"
        and json.loads(tree.attrs["versions"])["pymc"] == pm.__version__
    )
    assert tree.log_likelihood["y"].equals(
        pickle.loads(pickle.dumps(censored.idata.log_likelihood["y"]))
    )
    assert [x.name for x in tmp_path.iterdir()] == ["fit.nc"]


def test_a_failed_save_leaves_the_old_file(indomethacin, tmp_path, monkeypatch):
    def full_disk(tree, path, **options):
        path.write_text("half")
        raise OSError("no space")

    (path := tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", full_disk)
    with pytest.raises(OSError, match="no space"):
        indomethacin.save(path)
    assert path.read_text() == "old" and len(list(tmp_path.iterdir())) == 1
    with pytest.raises(DataError, match="cannot open"):
        PopulationFit.load(path)


def test_code_is_not_saved_and_is_asked_for(tmp_path):
    priors = {"lambda2_shift": pm.LogNormal.dist(5, 0.1)}
    model = PopulationGP.classic(
        read_concentrations(paper_subset()),
        sd=np.linspace(1, 3, 25),
        time_axis=np.sqrt,
        priors=priors,
    )
    result = fit(model, draws=50, **QUIET)
    result.save(path := tmp_path / "fit.nc")
    for options, message in ({}, "give time_axis"), ({"time_axis": np.cbrt}, "not the one"):
        with pytest.raises(DataError, match=message):
            PopulationFit.load(path, **options)
    loaded = PopulationFit.load(path, time_axis=np.sqrt)
    assert loaded.typical([2.0]).equals(result.typical([2.0]))
    with pytest.raises(ValueError, match="lambda2_shift"):
        fit(loaded.model)


def test_a_dosing_history_and_upper_limits_are_saved(tmp_path):
    table, _ = simulate(SCENARIOS["repeated"], subjects=4)
    table["DV"] = table["DV"].astype(object).mask(table["DV"] > 4.5, ">4.5")
    result = fit(PopulationGP(read_concentrations(table), time_axis=np.sqrt), **SMALL)
    assert result.study.samples["above"].any() and (result.study.doses["route"] == "").all()
    result.save(path := tmp_path / "fit.nc")
    with pytest.raises(DataError, match="not the one"):
        PopulationFit.load(path, time_axis=np.cbrt)
    loaded = PopulationFit.load(path, time_axis=np.sqrt)
    for name in "samples", "doses":
        pd.testing.assert_frame_equal(getattr(loaded.study, name), getattr(result.study, name))
    assert loaded.idata["posterior"].equals(result.idata["posterior"])
    assert loaded.exposure(by="subject").equals(result.exposure(by="subject"))


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([10, 2, "a", "1", 3.5, 7]),
        pd.Series(pd.date_range("2024-01-01", periods=6)),
        pd.Series(pd.Categorical([*"abcdef"], [*"fedcba"])),
        pd.Series([Decimal(x) for x in range(8, 14)]),
    ],
    ids=["mixed", "dates", "categories", "other"],
)
def test_subjects_keep_their_effects_whatever_their_labels(indomethacin, labels, tmp_path):
    study = indomethacin.study
    tables = {x: getattr(study, x) for x in ("samples", "doses")}
    tables = {x: y.assign(subject=labels.array[y["subject"] - 1]) for x, y in tables.items()}
    result = fit(PopulationGP(dataclasses.replace(study, **tables)), **SMALL)
    result.save(path := tmp_path / "fit.nc")
    loaded = PopulationFit.load(path)
    kept = str if isinstance(labels[0], Decimal) else lambda x: x
    assert list(loaded.subjects) == list(map(kept, result.subjects))
    assert list(loaded.idata["posterior"].indexes["subject"]) == list(loaded.subjects)
    assert (loaded.wild()["p_wild"] == result.wild()["p_wild"]).all()


def test_a_costly_log_likelihood_is_saved_only_once_it_is_known(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_MOST_COMPUTED", 10)
    result = fit(PopulationGP(load("indomethacin")), **SMALL)
    result.save(path := tmp_path / "fit.nc")
    assert "log_likelihood" not in az.from_netcdf(path).children
    values = result.idata["log_likelihood"]["y"].values
    assert_allclose(PopulationFit.load(path).idata["log_likelihood"]["y"], values)
    result.save(path)
    assert_allclose(az.from_netcdf(path)["log_likelihood"]["y"], values)


def test_a_fit_of_format_2_gives_about_the_answers_that_it_gave_then():
    result = PopulationFit.load(SAVED / "format_2.nc")
    assert len(result.study.doses) == 16
    assert_allclose(result.typical([1, 4, 24])["median"], [4.324, 3.716, 0.3494], rtol=0.1)
    assert_allclose(result.individual([2], subjects=[1])["median"], 4.466, rtol=0.1)


def test_a_classic_fit_of_format_1_gives_the_answers_that_it_gave_then():
    result = PopulationFit.load(SAVED / "format_1_classic.nc")
    typical, own = result.typical([1, 4]), result.individual([2], subjects=[1])
    assert_allclose(typical["median"], [0.653677, 0.138894], rtol=1e-3)
    assert_allclose(typical["sd"], [0.050758, 0.059205], rtol=5e-3)
    assert own["median"].item() == pytest.approx(0.193389, rel=1e-3)


def test_a_default_fit_of_format_1_is_refitted_and_keeps_its_old_draws(tmp_path):
    old = xr.load_datatree(SAVED / "format_1.nc")
    saved = json.loads(old.attrs["model"])
    saved["fixed"] = {"onset": 1.0, "rate_sd": 0.4, "level_sd": 0.2}
    saved["replaced"] = ["noise_sd", "shift_bend", "shift_sd"]
    old.attrs["model"] = json.dumps(saved)
    old.to_netcdf(path := tmp_path / "old.nc", engine="h5netcdf")
    with pytest.raises(DataError, match="not the one"):
        PopulationFit.load(path, time_axis="sqrt")
    priors = {"shift_sd": pm.LogNormal.dist(-2, 0.5), "shift_bend": pm.Normal.dist()}
    with pytest.warns(UserWarning, match="refitted from its seed") as caught:
        result = PopulationFit.load(path, priors=priors)
    assert (note := result.notes[-1]) in [str(x.message) for x in caught]
    assert "['onset', 'rate_sd', 'shift_bend']" in note and "['noise_sd']" in note
    assert result.model.fixed == {"level_sd": 0.2} and result.model.replaced == ["shift_sd"]
    assert result.seed == 1 and result.idata["posterior"].sizes["chain"] == 2
    assert result.study.samples.equals(load("theophylline").samples)
    assert_allclose(result.typical([1, 4, 24])["median"], [7.77, 7.21, 1.42], rtol=0.2)
    result.save(path)
    again = PopulationFit.load(path)
    assert again.notes == result.notes and again.typical([1]).equals(result.typical([1]))
    for name in "posterior", "sample_stats", "log_likelihood", "observed_data":
        assert again.idata[f"format_1_{name}"].to_dataset().identical(old[name].to_dataset())


def test_saving_keeps_a_link_and_permissions(indomethacin, tmp_path):
    (target := tmp_path / "fit.nc").write_text("old")
    target.chmod(0o640)
    (link := tmp_path / "latest.nc").symlink_to(target)
    indomethacin.save(link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640
    assert PopulationFit.load(target).seed == 1


def test_an_old_files_observations_are_put_in_the_studys_order():
    path = SAVED / "format_1_classic.nc"
    result, stored = PopulationFit.load(path), az.from_netcdf(path).log_likelihood["y"]
    assert not stored.indexes["observation"].is_monotonic_increasing
    assert result.idata.log_likelihood["y"].equals(stored.sortby("observation"))
    assert_allclose(result.idata.observed_data["y"], result.samples["concentration"])
