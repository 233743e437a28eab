import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from posology.data import DataError, load, read_concentrations
from posology.inference import PopulationFit, fit
from posology.inference.summaries import summarise_mixture
from posology.models import PopulationGP
from posology.models.population.scales import SCALES
from tests import dense
from tests.knots import errors_against_dense
from tests.simulated import paper_study, paper_subset

QUIET = {"progressbar": False, "random_seed": 1, "cores": 1}
pytestmark = pytest.mark.filterwarnings("ignore::posology.inference.ConvergenceWarning")


@pytest.fixture(scope="module")
def classic():
    return fit(PopulationGP.classic(read_concentrations(paper_subset())), draws=100, **QUIET)


@pytest.fixture(scope="module")
def theophylline():
    return fit(PopulationGP(load("theophylline")), **QUIET)


@given(st.integers(0, 10**6), st.floats(0.5, 0.999), st.sampled_from([0.01, 1, 100]))
def test_mixture_percentiles_solve_the_mixture_distribution(seed, prob, spread):
    rng = np.random.default_rng(seed)
    means, sds = spread * rng.normal(size=(3, 7)), rng.lognormal(size=(3, 7))
    quantiles = summarise_mixture(means, sds**2, prob, SCALES["linear"])[:3]
    below = stats.norm.cdf(quantiles[:, :, None], means, sds).mean(axis=2)
    assert_allclose(below.T, [[0.5, (1 - prob) / 2, (1 + prob) / 2]] * 3, atol=1e-5)


def test_moments_of_an_exponentiated_mixture():
    parts = stats.lognorm([0.2, 0.7], scale=np.exp([0.0, 1.0]))
    *_, mean, sd = summarise_mixture(
        np.array([[0.0, 1.0]]), np.array([[0.04, 0.49]]), 0.95, SCALES["log"]
    )
    assert_allclose(
        [mean[0], mean[0] ** 2 + sd[0] ** 2], [parts.mean().mean(), parts.moment(2).mean()]
    )


def test_the_typical_estimate_is_a_cubic_spline_on_the_transformed_axis(classic):
    for start, end, degree in (4, 8, 3), (0, 0.5, 3), (24, 60, 1):
        u = np.linspace(np.log1p(start), np.log1p(end), 20)
        curve = classic.typical(np.expm1(u))["mean"].values
        assert_allclose(np.polynomial.Polynomial.fit(u, curve, degree)(u), curve, atol=1e-7)


def test_network_weights_give_the_curves(classic):
    weights, times = classic.network_weights(), np.array([0.1, 3.0, 30.0])
    typical = dense.wiener(np.log1p(times), weights["axis"].to_numpy()) @ weights["typical"]
    assert_allclose(typical, classic.typical(times)["mean"], rtol=1e-8)
    own = weights[weights["subject"] == 4]
    shift = dense.double_pole(np.log1p(times), own["axis"].to_numpy()) @ own["shift"]
    assert_allclose(typical + shift, classic.individual(times).sel(subject=4)["mean"], rtol=1e-8)


def test_joint_draws_have_the_dense_covariance(classic):
    times, paper = np.array([0.7, 3.0, 6.0, 20.0]), dense.Paper(paper_subset())
    draws = classic.draw_curves(times, draws=4000, subjects=[4], random_seed=0)
    for found, subject in (draws["typical"], None), (draws["individual"].sel(subject=4), 4):
        given = [paper.curve(*draw.value.values(), times, subject) for draw in classic.curves.draws]
        means, covs = map(np.array, zip(*given, strict=True))
        root = np.linalg.cholesky(covs.mean(axis=0) + np.cov(means.T))
        white = np.linalg.solve(root, (found.values - means.mean(axis=0)).T)
        assert_allclose(white @ white.T / 4000, np.eye(4), atol=0.1)


@pytest.mark.parametrize(
    ("subjects", "jitter", "limits"),
    [(6, 0.3, (1e-6, 1e-6)), (50, 0.3, (0.05, 0.02)), (250, 0.3, (0.05, 0.02))],
)
def test_knots_leave_the_curves_as_the_dense_formula_gives_them(subjects, jitter, limits):
    model = PopulationGP.classic(read_concentrations(paper_study(subjects, jitter=jitter)))
    values = {"lambda2_typical": 3e4, "lambda2_shift": 1e4}
    assert np.less(errors_against_dense(model, values, np.geomspace(0.5, 24, 40)), limits).all()


def test_row_order_changes_no_draw():
    table = load("theophylline").samples.drop(columns="censored")
    first, second = (
        fit(PopulationGP(read_concentrations(x)), draws=50, chains=2, tune=20, **QUIET)
        for x in (table, table.sample(frac=1, random_state=0))
    )
    assert first.idata.posterior.equals(second.idata.posterior)


def test_units_change_neither_the_posterior_nor_the_curves(theophylline):
    study = load("theophylline")
    table = pd.concat([study.samples, study.predose]).drop(columns="censored")
    table[["time", "concentration", "dose"]] *= [60, 1000, 70]
    model = PopulationGP(read_concentrations(table.sample(frac=1, random_state=0)))
    # The draws are carried over, since rounding errors would grow into a different run.
    draws = theophylline.idata.posterior.to_dataset()
    draws = draws.assign(rate=draws["rate"] / 60, absorption_time=draws["absorption_time"] * 60)
    other = PopulationFit(model, xr.DataTree.from_dict({"posterior": draws}))
    densities = []
    for result in theophylline, other:
        pymc = result.model.pymc
        density = pymc.compile_logp(sum=False, mode="FAST_COMPILE")
        points = (result.idata.posterior.isel(chain=0, draw=k) for k in range(3))
        densities.append([[y.sum() for y in density(_as_point(pymc, x))] for x in points])
    assert_allclose(*densities, atol=1e-6)
    times = np.array([0.1, 1, 7, 24])
    for method in "typical", "individual":
        found = getattr(other, method)(60 * times).to_dataarray().values / 1000
        assert_allclose(found, getattr(theophylline, method)(times).to_dataarray(), rtol=1e-6)


def _as_point(pymc, draw):
    pairs = (
        (x.name, draw[rv.name].values) for rv, x in pymc.rvs_to_values.items() if rv.name != "y"
    )
    return {name: np.log(x) if name.endswith("_log__") else x for name, x in pairs}


def test_the_mean_and_the_median_subject_match_simulated_new_subjects(theophylline):
    rng, curves, rows = np.random.default_rng(0), theophylline.curves, theophylline.model.rows
    row = np.argmax(rows["time"].to_numpy() > 24)
    time, dose = rows[["time", "dose"]].iloc[row]
    draws = np.exp(curves.replicates(30_000, rng)[:, row])
    mean, median = (theophylline.typical(time, dose=dose, kind=kind) for kind in ("mean", "median"))
    assert (mean.attrs["kind"], median.attrs["kind"], mean.attrs["dose"]) == (
        "mean",
        "median",
        dose,
    )
    assert mean["mean"].item() == pytest.approx(draws.mean(), rel=0.03)
    assert median["median"].item() == pytest.approx(np.median(draws), rel=0.03)
    names = [f"new {k}" for k in range(12)]  # each has its own Monte Carlo error
    new = theophylline.predict(pd.DataFrame({"subject": names, "time": time, "dose": dose}))
    assert new["new_subject"].all()
    assert_allclose(new[["lower", "upper"]].mean(), np.quantile(draws, [0.025, 0.975]), rtol=0.06)


def test_predict_adds_noise_to_the_subjects_curve_and_keeps_the_rows(theophylline):
    frame = pd.DataFrame({"subject": ["7", 2, 7.0], "time": [5.0, 1.0, 5.0]}, index=list("cab"))
    found, curve = theophylline.predict(frame), theophylline.individual(5.0).sel(subject=7)
    assert list(found.index) == list("cab") and not found["new_subject"].any()
    assert found.loc["c", "median"] == pytest.approx(found.loc["b", "median"], rel=1e-12)
    assert found.loc["c", "median"] == pytest.approx(curve["median"].item(), rel=1e-3)
    assert found.loc["c", "sd"] > 1.3 * curve["sd"].item()


@pytest.mark.parametrize("draw", range(6))
def test_tmax_falls_between_the_points_of_the_grid(theophylline, draw):
    """They are 8% apart there."""
    one = PopulationFit(theophylline.model, theophylline.idata.isel(chain=[0], draw=[draw]))
    times = np.linspace(0.5, 4, 3501)
    peak = times[one.typical(times)["median"].to_numpy().argmax()]
    assert one.exposure().loc["tmax", "median"] == pytest.approx(peak, rel=0.008)


def test_chains_agree_on_which_of_two_clashing_samples_is_wild(theophylline):
    """Subject 8 has 3.05 mg/L at both 0.25 and 0.52 h, and 7.31 at 0.98 h."""
    pair = theophylline.samples.query("concentration == 3.05").index
    chains = (theophylline.idata.isel(chain=x) for x in ([0, 1], [2, 3]))
    one, other = (PopulationFit(theophylline.model, x).wild().loc[pair, "p_wild"] for x in chains)
    assert one.min() > 0.05
    assert_allclose(one, other, atol=0.12)


def test_an_oral_curve_starts_at_zero_and_the_fit_converges(theophylline):
    assert theophylline.typical(0.0)["upper"].item() == 0
    assert not theophylline.problems


def test_prior_and_posterior_predictive_sampling(classic):
    with classic.model.pymc:
        prior = pm.sample_prior_predictive(20, random_seed=0).prior_predictive["y"]
        posterior = pm.sample_posterior_predictive(classic.idata, random_seed=0, progressbar=False)
    assert prior.shape == (1, 20, 25) and np.isfinite(prior).all()
    assert posterior.posterior_predictive["y"].dims == ("chain", "draw", "observation")


@pytest.mark.parametrize(
    "table",
    [
        paper_study(1),
        paper_study(24).iloc[np.arange(24) * 8 + np.arange(24) % 8],
        pd.concat(
            [paper_study(3), paper_study(3).eval("concentration = 1.1 * concentration")],
            ignore_index=True,
        ),
        paper_study(6).assign(
            concentration=lambda t: t.concentration.where(t.concentration > 15, 0)
        ),
        paper_study(6).query("time == 4"),
        paper_study(1).iloc[:1],
    ],
    ids=["one subject", "one sample each", "repeated times", "zeros", "one time", "one sample"],
)
def test_awkward_designs_give_curves_near_their_data(table):
    result = fit(PopulationGP(read_concentrations(table)), draws=200, chains=2, **QUIET)
    measured = table[table["concentration"] > 0]
    found = result.predict(measured)
    assert found["concentration"].between(found["lower"], found["upper"]).mean() > 0.9
    assert np.abs(np.log(found["median"] / found["concentration"])).mean() < 0.15


def test_the_linear_scale_with_fixed_poles_and_another_axis():
    model = PopulationGP(load("theophylline"), scale="linear", poles=(-3, -8), time_axis="sqrt")
    curve = fit(model, draws=200, chains=2, **QUIET).typical(5.0)
    assert curve["median"].item() == pytest.approx(6.77, rel=0.06)  # the mean of the samples there


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda result: result.typical([-1.0]), "at least 0"),
        (lambda result: result.typical([1.0], dose=5), "no dose"),
        (lambda result: result.individual([1.0], subjects=[3]), "no subject 3"),
        (lambda result: result.predict(pd.DataFrame({"subject": [2], "time": [np.nan]})), "row 0"),
    ],
)
def test_bad_questions_are_refused(classic, ask, message):
    with pytest.raises(DataError, match=message):
        ask(classic)
