"""The sweep against the PyMC model's own density, its prior, and NUTS."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from posology.data import read_concentrations
from posology.inference import PopulationFit, PopulationGibbs, fit
from posology.inference.diagnostics import scalar_draws
from posology.inference.population.curves.integrals import _settle
from posology.inference.population.samplers.sweep import kernel, tuning
from posology.inference.population.samplers.sweep.chain import Problem
from posology.inference.population.samplers.sweep.tuning import started
from posology.models import PopulationGP
from posology.models.population.kinetic import blocks, mixtures
from posology.models.population.kinetic.parameters import NOISE
from tests.compartments import SCENARIOS, simulate
from tests.dosing import mixed_study, trough_study

QUIET = {"progressbar": False, "random_seed": 1, "cores": 1, "chains": 2}
pytestmark = pytest.mark.filterwarnings("ignore::posology.inference.ConvergenceWarning")


@pytest.mark.parametrize(
    ("study", "options"),
    [
        (mixed_study, {"covariates": ["weight", "site"]}),
        (trough_study, {"scale": "linear", "poles": (-2, -6)}),
    ],
)
def test_the_sweep_has_the_density_of_the_pymc_model(study, options):
    model = PopulationGP(study(), **options)
    problem = Problem(model)
    (chain,) = started(problem, [np.random.default_rng(0)], 50)
    density = model.pymc.compile_logp(sum=False, mode="FAST_COMPILE")
    gaps = []
    for wild in 0, 0, 1, 1:
        named = {x: y[0] for x, y in problem.named(chain.run(1, 10)).items()}
        point = {
            x.name: named.get(x.name, np.log(np.abs(named.get(x.name[:-6], 1))))
            for x in model.pymc.value_vars
        }
        chain.state.wild[[problem.arranged.seats.samples.seats[3], len(chain.state.curve)]] = wild
        gaps.append(sum(x.sum() for x in density(point)) - _standardised(model, chain, named))
    assert np.ptp(gaps) < 1e-7


def _standardised(model, chain, named):
    """The sweep's density, with the indicators summed out, and for effects that have an SD of 1."""
    problem, (state, offsets, factor, *_) = chain.problem, chain.now
    arranged, layout, form = problem.arranged, problem.fixed.layout, model.form
    _settle(layout, chain.tunings[0].sites, offsets, factor, chain.work, state, True)
    count, size = len(model.subjects), len(layout.kinds)
    root = factor.root.reshape(size, size, -1)[..., :count]
    total = state.density[:count].sum() - np.log(np.diagonal(root)).sum()
    sds = np.exp(state.h[layout.kinds[blocks.LEVEL :]])
    shift = np.linalg.slogdet(form.shift_covariance(named))[1] / 2
    total += count * (np.log(sds).sum() + shift)

    noise = form.noise_sd(named, layout.samples[[mixtures.POSITION]])
    chance = mixtures.mixture(layout.samples, layout.logged, state.curve[None], noise)[1][0]
    level = mixtures.wild_levels(named["subject_level"] * named["level_sd"], named["level_sd"])
    chance = np.r_[chance[arranged.seats.samples.seats], level]
    wild = state.wild[
        np.r_[arranged.seats.samples.seats, len(state.curve) + arranged.seats.subjects]
    ]
    total -= np.log(np.where(wild, chance, 1 - chance)).sum()

    shared = [x for x in named if x == "shared" or (x.startswith("group") and named[x].ndim)]
    centres = ((state.h - problem.prior.mean) ** 2 * problem.prior.precision)[:3]
    squares = sum((named[x] ** 2).sum() for x in shared) + centres.sum()
    total += stats.t.logpdf(named.get("covariate_effect", 0), 2).sum()
    return total - squares / 2 + problem.prior.log_density(state.h)


def test_samples_that_say_nothing_leave_the_prior():
    priors = {"noise_sd": 1e4, "noise_trend": 0.0, "rate_sd": pm.Uniform.dist(0.1, 0.5)}
    model = PopulationGP(mixed_study(3), covariates=["weight"], priors=priors, scale="linear")
    posterior = fit(model, draws=600, **QUIET).idata.posterior
    usual = model.form.usual_priors()
    for name in set(model.sampled) - set(priors):
        median, sd = usual[name]
        draws = posterior[name].values
        scores = (
            draws - median if median <= 0.3 and draws.min() < 0 else np.log(draws / median)
        ) / sd
        assert abs(scores.mean()) < 0.2 and abs(scores.std() - 1) < 0.13, name
    assert (
        stats.kstest(posterior["covariate_effect"].values[:, ::3].ravel(), "t", (2,)).pvalue > 1e-3
    )
    assert (
        stats.kstest(posterior["rate_sd"].values.ravel()[::3], "uniform", (0.1, 0.4)).pvalue > 1e-3
    )


def test_a_wrong_stretch_and_bend_still_leave_the_prior():
    priors = {"noise_sd": 1e4, "noise_trend": 0.0}
    problem = Problem(PopulationGP(mixed_study(3), priors=priors))
    problem.fixed.layout.samples[mixtures.WILD_SD] = 1e4
    rng = np.random.default_rng(0)
    (chain,) = started(problem, [rng], 100)
    tuning, slopes = chain.tunings[0], np.diag([-0.5, 0.4, -0.6])
    stretches = np.column_stack([slopes, -slopes @ problem.prior.mean[:3]]).copy()
    real = np.isin(np.arange(len(chain.state.curve)), problem.arranged.seats.samples.seats)
    projection = 0.005 * real * rng.normal(size=tuning.bend.projection.shape)
    bend = tuning.bend._replace(projection=projection)
    chain.tunings = [tuning._replace(stretches=stretches, bend=bend)]
    chain.run(1, 200, gain=0.2)
    looks, prior = chain.run(2500, 4), problem.prior
    scores = ((looks.h - prior.mean) * np.sqrt(prior.precision))[:, prior.free]
    assert_allclose(scores.mean(axis=0), 0, atol=0.15)
    assert_allclose(np.cov(scores.T), np.eye(prior.free.sum()), atol=0.2)
    named = problem.named(looks)
    for effect in "shared", "subject_rate", "occasion_level", "occasion_absorption_time":
        assert_allclose(named[effect].std(axis=0), 1, atol=0.1, err_msg=effect)


def test_a_move_whose_density_overflows_is_refused():
    odds, judge = np.array([np.inf, np.nan, -np.inf, 50.0]), kernel._judge.py_func
    judge(odds, steps := np.ones(4), kernel.CENTRES, 0.1, np.random.default_rng(0))
    assert (odds > 0).tolist() == (steps > 1).tolist() == [False, False, False, True]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_tuning_survives_states_far_from_the_posterior():
    problem = Problem(PopulationGP(mixed_study(3)))
    (chain,) = started(problem, [np.random.default_rng(0)], 50)
    tunings, looks = chain.tunings, chain.run(40)
    tuning.retune([chain], looks._replace(effects=1e4 * looks.effects), 40, 3, map)
    assert chain.tunings is tunings

    chain.state.h[NOISE] = low = np.log(0.005)
    tuning._climb(chain)
    assert chain.state.h[NOISE] == pytest.approx(low + tuning._MOST_RISE)

    chain.state.shared[:] = np.inf
    before = chain.state.h.copy()
    tuning._climb(chain)
    assert (chain.state.h == before).all()


def one_dose():
    """Small enough for NUTS to be quick: four boluses, with noise that leaves no narrow ridge."""
    table, options = simulate(SCENARIOS["bolus2"], "sparse", 0, subjects=4, noise=0.3)
    return PopulationGP(read_concentrations(table, **options), priors={"noise_sd": 0.3})


def everything():
    return PopulationGP(mixed_study(), covariates=["weight"])


@pytest.mark.parametrize(
    ("build", "tune", "draws"),
    [(one_dose, 200, 300), pytest.param(everything, 400, 1500, marks=pytest.mark.slow)],
)
def test_the_sweep_and_nuts_agree(build, tune, draws):
    model = build()
    ours = fit(model, draws=600, **QUIET)
    theirs = fit(model, sampler="nuts", draws=draws, tune=tune, **QUIET)
    both = [x.parameters | x.curves.landmarks() for x in (ours, theirs)]
    for draws, result in zip(both, (ours, theirs), strict=True):
        effects = result.idata.posterior.to_dataset().get("covariate_effect")
        draws |= {} if effects is None else scalar_draws({"effect": np.arcsinh(effects.values)})
    for name in both[0]:
        draws = [x[name] if x[name].min() < 0 else np.log(x[name]) for x in both]
        error = np.hypot(*(az.mcse(x) for x in draws))
        assert abs(draws[0].mean() - draws[1].mean()) < 4 * error, name
        assert draws[0].std() == pytest.approx(draws[1].std(), rel=0.25), name


def test_the_step_runs_in_pm_sample_and_the_cores_change_nothing():
    model = PopulationGP(trough_study(), priors={"noise_sd": pm.Uniform.dist(0.05, 0.2)})
    with model.pymc:
        idata = pm.sample(60, step=PopulationGibbs(), compute_convergence_checks=False, **QUIET)
    one, two = (fit(model, draws=60, **QUIET | {"cores": x}) for x in (1, 2))
    assert one.idata.posterior.equals(two.idata.posterior)
    assert 0.05 < idata.posterior["noise_sd"].min() < idata.posterior["noise_sd"].max() < 0.2
    assert_allclose(*(x.typical([1, 6])["median"] for x in (PopulationFit(model, idata), one)), 0.1)


def test_a_prior_that_rests_on_another_is_left_to_nuts():
    def tied(name):
        return pm.LogNormal(name, pm.Normal("centre", -2, 0.3), 0.3)

    model = PopulationGP(trough_study(), priors={"noise_sd": tied})
    with pytest.raises(ValueError, match="centre is not one of its parameters"):
        PopulationGibbs(model=model.pymc)
