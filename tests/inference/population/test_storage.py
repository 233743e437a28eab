import json
import pickle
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
from posology.models import PopulationGP
from tests.simulated import paper_subset

QUIET = {"progressbar": False, "random_seed": 1, "cores": 1, "chains": 2}
pytestmark = pytest.mark.filterwarnings("ignore::posology.inference.ConvergenceWarning")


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


def test_a_fit_saved_in_format_1_gives_the_answers_that_it_gave_then():
    result = PopulationFit.load(Path(__file__).parent / "saved" / "format_1.nc")
    assert result.idata["log_likelihood"]["y"].shape == (2, 25, 120)
    assert result.model.study.samples.equals(load("theophylline").samples)
    typical, own = result.typical([1, 4, 24]), result.individual([2], subjects=[1])
    assert_allclose(typical["median"], [7.768273, 7.214770, 1.421125], rtol=1e-3)
    assert_allclose(typical["sd"], [0.754590, 0.412409, 0.214226], rtol=5e-3)
    assert own["median"].item() == pytest.approx(9.647874, rel=1e-3)


def test_saving_keeps_a_link_and_permissions(indomethacin, tmp_path):
    (target := tmp_path / "fit.nc").write_text("old")
    target.chmod(0o640)
    (link := tmp_path / "latest.nc").symlink_to(target)
    indomethacin.save(link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640
    assert PopulationFit.load(target).seed == 1


def test_an_old_files_observations_are_put_in_the_studys_order():
    path = Path(__file__).parent / "saved" / "format_1.nc"
    result, stored = PopulationFit.load(path), az.from_netcdf(path).log_likelihood["y"]
    assert not stored.indexes["observation"].is_monotonic_increasing
    assert result.idata.log_likelihood["y"].equals(stored.sortby("observation"))
    assert_allclose(result.idata.observed_data["y"], np.log(result.samples["concentration"]))
