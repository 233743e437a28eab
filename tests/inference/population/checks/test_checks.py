import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from posology.data import load, read_concentrations
from posology.inference import PopulationFit, fit
from posology.inference.population.checks import pointwise
from posology.models import PopulationGP
from tests import dense
from tests.simulated import paper_study, paper_subset

QUIET = {"progressbar": False, "random_seed": 1, "cores": 1, "chains": 2}
pytestmark = pytest.mark.filterwarnings("ignore::posology.inference.ConvergenceWarning")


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


def test_censored_samples_score_their_probability(censored_classic):
    curves, rows = censored_classic.curves, censored_classic.model.rows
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
        censored_classic.idata.log_likelihood["y"][0, 7],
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
    study = read_concentrations(table, route="bolus")  # a flat curve shows no absorption
    loos = {x: fit(PopulationGP(study, scale=x), **QUIET).loo() for x in ("log", "linear")}
    assert abs(az.compare(loos, round_to="none")["elpd_diff"]).max() < 3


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


def test_a_large_studys_quick_leave_one_out_agrees_with_the_whole():
    result = fit(PopulationGP.classic(read_concentrations(paper_study(320))), draws=800, **QUIET)
    quick, whole = result.loo(), az.loo(result.idata)
    assert quick.n_samples < whole.n_samples and quick.pareto_k.count() < whole.pareto_k.count()
    assert quick.elpd == pytest.approx(whole.elpd, abs=0.03 * whole.se)
    assert quick.se == pytest.approx(whole.se, rel=0.01)


@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_fits_that_group_differently_are_compared_sample_by_sample():
    table = paper_study(8).assign(sex=lambda t: np.where(t.subject % 2, "M", "F"))
    table = table.sample(frac=1, random_state=0)
    studies = {str(x): read_concentrations(table, group=x, lloq=12) for x in (False, "sex")}
    fits = {name: fit(PopulationGP(x), draws=200, **QUIET) for name, x in studies.items()}
    for result in fits.values():
        for group in "posterior", "observed_data", "log_likelihood":
            assert all(x.is_monotonic_increasing for x in result.idata[group].indexes.values())
    a, b = (x.loo().elpd_i for x in fits.values())
    found = az.compare({name: x.idata for name, x in fits.items()}, round_to="none")["dse"].max()
    assert found == pytest.approx(np.sqrt(len(table) * float((a - b).var())), rel=0.05)


@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_leave_one_out_passes_over_a_log_likelihood_that_is_not_ours():
    result = fit(PopulationGP(read_concentrations(paper_study(6))), draws=50, **QUIET)
    idata = result.idata.copy()
    theirs = result.idata["log_likelihood"].to_dataset() + 1
    idata["log_likelihood"] = theirs.drop_attrs()
    assert PopulationFit(result.model, idata).loo().elpd == pytest.approx(result.loo().elpd)
