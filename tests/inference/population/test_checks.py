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
from scipy import stats
from scipy.special import logsumexp

from posology.data import DataError, load, read_concentrations
from posology.inference import PopulationFit, fit
from posology.inference.population import pointwise
from posology.models import PopulationGP
from tests import dense
from tests.simulated import paper_study, paper_subset

QUIET = {"progressbar": False, "random_seed": 1, "cores": 1, "chains": 2}
pytestmark = pytest.mark.filterwarnings("ignore::posology.inference.ConvergenceWarning")


@pytest.fixture(scope="module")
def censored():
    table = paper_study(6).assign(subject=lambda t: "rat " + t.subject.astype(str))
    table["concentration"] = table["concentration"].where(table["concentration"] > 28, 0)
    return fit(PopulationGP(read_concentrations(table, lloq=28)), draws=150, **QUIET)


@pytest.fixture(scope="module")
def indomethacin():
    return fit(PopulationGP(load("indomethacin")), draws=300, **QUIET)


def test_leave_one_out_equals_refitting_by_quadrature():
    table = paper_subset()
    nodes = np.stack(np.meshgrid(*[np.linspace(6, 15, 28)] * 2), -1).reshape(-1, 2)

    def evidence(rows):
        return logsumexp(list(map(dense.Paper(rows).log_posterior, nodes)))

    model = PopulationGP.classic(read_concentrations(table), precision_prior=(1, 1e4))
    # One sample has a Pareto k near 0.7, so its estimate settles slowly.
    result, whole = fit(model, draws=16_000, **QUIET), evidence(table)
    found = az.loo(result.idata).elpd_i.sortby("observation")
    assert_allclose(found, [whole - evidence(table.drop(row)) for row in table.index], atol=0.04)
    loo = az.loo(result.for_loo("subject"))
    refits = np.array(
        [whole - evidence(table[table.subject != s]) for s in loo.elpd_i["subject"].values]
    )
    # Importance sampling has no Monte Carlo error to be within where ArviZ flags its Pareto k.
    reliable = loo.pareto_k.values <= loo.good_k
    assert reliable.sum() >= 8
    assert_allclose(loo.elpd_i[reliable], refits[reliable], atol=0.05)


def test_censored_samples_score_their_probability(censored):
    curves, rows = censored.curves, censored.model.rows
    draw, hidden = curves.draw(7), rows["censored"].to_numpy()
    y, terms = curves.whole.measured(draw, *curves.whole.at(draw))
    cov, limits = dense.covariance(terms), y + draw.depths(np.arange(len(y)))

    def given(out, known):
        gain = np.linalg.solve(cov[np.ix_(known, known)], cov[np.ix_(known, out)]).T
        return gain @ y[known], cov[np.ix_(out, out)] - gain @ cov[np.ix_(known, out)]

    def score(out):
        seen, below = out & ~hidden, out & hidden
        density = stats.multivariate_normal.logpdf(y[seen], *given(seen, ~out)) if seen.any() else 0
        mass = (
            stats.multivariate_normal.logcdf(limits[below], *given(below, ~below), abseps=1e-7)
            if below.any()
            else 0
        )
        return density + mass - rows["value"].to_numpy()[seen].sum()

    assert rows[hidden].groupby("subject").size().max() >= 3
    assert_allclose(
        censored.idata.log_likelihood["y"][0, 7],
        list(map(score, np.eye(len(y), dtype=bool))),
        atol=1e-7,
    )
    codes, found = pointwise.by_subject(curves, np.array([7]))
    assert_allclose(
        found[0], [score(rows["subject"].to_numpy() == code) for code in codes], atol=0.02
    )


@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_log_and_linear_scales_compare_on_the_concentration():
    """Where the spread is tiny the scales agree, which they cannot without the Jacobian."""
    table = paper_study(6).assign(
        concentration=lambda t: 1000 * np.random.default_rng(0).lognormal(0, 0.05, len(t))
    )
    fits = {
        x: fit(PopulationGP(read_concentrations(table), scale=x), draws=300, **QUIET)
        for x in ("log", "linear")
    }
    assert (
        abs(
            az.compare({name: x.idata for name, x in fits.items()}, round_to="none")["elpd_diff"]
        ).max()
        < 3
    )


def test_predictive_checks_pass_on_a_study_that_fits(indomethacin, censored):
    for result in indomethacin, censored:
        table = result.predictive_check()
        assert table["observed"].between(table["lower"], table["upper"]).mean() > 0.9
    assert table.loc[(24.0, "censored"), "observed"] == 1
    errors = indomethacin.prediction_errors()
    assert errors.index.equals(indomethacin.model.study.samples.index)
    assert stats.kstest(errors["npde"], "norm").pvalue > 0.05


def test_a_wrong_prior_shows_in_the_checks():
    model = PopulationGP(
        load("indomethacin"), priors={"noise_sd": pm.LogNormal.dist(np.log(0.6), 0.1)}
    )
    result = fit(model, draws=500, **QUIET)
    assert result.prediction_errors()["npde"].std() < 0.6
    assert result.prior_sensitivity().loc["noise_sd", "sensitive"]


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


def test_a_large_studys_quick_leave_one_out_agrees_with_the_whole():
    result = fit(PopulationGP(read_concentrations(paper_study(320))), draws=800, **QUIET)
    quick, whole = result.loo(), az.loo(result.idata)
    assert quick.n_samples < whole.n_samples and quick.pareto_k.count() < whole.pareto_k.count()
    assert quick.elpd == pytest.approx(whole.elpd, abs=0.03 * whole.se)
    assert quick.se == pytest.approx(whole.se, rel=0.01)
