from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import entr

from posology.data import DataError
from posology.inference import Design, Trial
from posology.inference.sequential.design.nodes import outcome_nodes
from posology.inference.sequential.smc.cloud import sweeps_needed
from posology.models import DoseResponse
from posology.models.compiled.graphs import _compile
from tests.inference.sequential.grids import DOSES, Grid, simulated_outcomes

UTILITIES = ("kld", "precision", "target_precision", "target_variance")
# Watson (2017), QUEST+, Journal of Vision 17(3):10, example 1.
WATSON_STIMULI = (
    -18, -22, -25, -28, -30, -22, -13, -15, -16, -18, -19, -20, -21, -22, -23, -19,
    -20, -20, -18, -18, -19, -17, -17, -18, -18, -18, -19, -19, -19, -19, -19, -19,
)  # fmt: skip
WATSON_CORRECT = "11110011111111011011011111111111"


@cache
def model(kind="logit"):
    if kind == "poisson":
        return DoseResponse.count((0, 10), 5, predictor="linear")
    return DoseResponse.binary((0, 10), 0.3, predictor="power" if kind == "power" else "linear")


def run(design, doses, responses, **options):
    trial = Trial(design, **options)
    trial.observe(doses, responses)
    return trial


@pytest.mark.parametrize("kind", ["logit", "poisson", "power"])
def test_posterior_evidence_and_utilities_agree_with_quadrature_in_any_order(kind):
    (doses, responses), grid = simulated_outcomes(kind), Grid(kind)
    grid.observe(doses, responses)
    exact = pd.DataFrame([grid.utilities(dose) for dose in DOSES])
    mean, order = grid.weights @ grid.theta, np.argsort(grid.target)
    sd = np.sqrt(grid.weights @ (grid.theta - mean) ** 2)
    quantiles = np.interp([0.5, 0.025, 0.975], np.cumsum(grid.weights[order]), grid.target[order])
    expected = np.r_[
        mean, sd, quantiles, grid.log_evidence, exact[list(UTILITIES)].T.values.ravel()
    ]

    found, rng = [], np.random.default_rng(0)
    orders = [
        np.argsort(responses),
        np.argsort(-doses),
        *(rng.permutation(len(doses)) for _ in range(10)),
    ]
    for seed, order in enumerate(orders):
        trial = run(Design(model(kind), DOSES), doses[order], responses[order], random_seed=seed)
        belief = trial.posterior.beliefs[0]
        mean = belief.weights @ belief.theta
        row = [
            mean,
            np.sqrt(belief.weights @ (belief.theta - mean) ** 2),
            trial.target()[:3],
            [trial.log_evidence],
        ]
        for name in UTILITIES:
            trial.design = Design(model(kind), DOSES, name)
            row.append(trial.utilities())
        found.append(np.concatenate(row))
    error = np.std(found, axis=0, ddof=1) / np.sqrt(len(found))
    assert (
        np.abs(np.mean(found, axis=0) - expected) < 4.5 * error + 0.002 * np.abs(expected)
    ).all()
    assert np.median(error / np.abs(expected)) < 0.02


def test_the_hybrid_mixes_its_two_parts_by_the_targets_relative_sd():
    outcomes, design = simulated_outcomes("logit"), Design(model(), DOSES, "hybrid")
    parts = [
        run(Design(model(), DOSES, x), *outcomes).utilities() for x in ("kld", "target_variance")
    ]
    trial = run(design, *outcomes)
    share = trial.target()["sd"] / Trial(design).target()["sd"]
    expected = share * parts[0] / parts[0].max() + (1 - share) * parts[1] / parts[1].max()
    assert_allclose(trial.utilities(), expected)


@pytest.mark.parametrize("given_nodes", [False, True])
def test_the_information_utility_gives_all_of_watsons_stimuli(given_nodes):
    with pm.Model() as pymc:
        threshold = pm.DiscreteUniform("threshold", -40, 0)
        p = 0.98 - 0.48 * pm.math.exp(-(10 ** (3.5 * (pm.Data("dose", [0.0]) - threshold) / 20)))
        pm.Bernoulli("correct", p, observed=pm.Data("seen", [1]))
    nodes = {"threshold": np.arange(-40, 1)} if given_nodes else None
    trial = Trial(Design(DoseResponse(pymc, nodes=nodes), np.arange(-40, 1), "kld"))
    for stimulus, correct in zip(WATSON_STIMULI, WATSON_CORRECT, strict=True):
        assert trial.recommend().dose == stimulus
        trial.observe(stimulus, int(correct))


@cache
def normal_line():
    with pm.Model(coords={"term": ["level", "slope"]}) as pymc:
        beta = pm.Normal("beta", 0, 1, dims="term")
        mean = beta[0] + beta[1] * pm.Data("dose", [0.0], dims="row")
        pm.Normal("y", mean, 0.5, observed=pm.Data("seen", [0.0], dims="row"), dims="row")
    return DoseResponse(pymc)


@pytest.mark.parametrize("cohort", [1, 3])
def test_a_users_continuous_model_gives_the_conjugate_answers(cohort):
    doses, responses = np.array([0.0, 1, 2]), np.array([0.3, 0.9, 2.4])
    trial = run(
        Design(normal_line(), [-1, 1, 3], cohort_size=cohort), doses, responses, particles=8000
    )
    seen, offered = np.vander(doses, 2, True), np.vander([-1, 1, 3], 2, True)
    covariance = np.linalg.inv(np.eye(2) + seen.T @ seen / 0.25)
    variance = np.diag(offered @ covariance @ offered.T)
    assert_allclose(
        trial.utilities(),
        0.5 * np.log1p(cohort * variance / 0.25),
        rtol=0.06 if cohort == 1 else 0.15,
    )
    assert_allclose(trial.curve()["sd"], np.sqrt(variance), rtol=0.04)
    evidence = stats.multivariate_normal.logpdf(responses, cov=seen @ seen.T + 0.25 * np.eye(3))
    assert trial.log_evidence == pytest.approx(evidence, abs=0.08)
    assert list(trial.idata.posterior["term"]) == ["level", "slope"]


def test_a_wild_outcome_is_absorbed_in_tempered_steps():
    trial = run(Design(normal_line(), [0, 1]), 0.0, 30.0)
    assert trial.curve([0.0])["mean"].item() == pytest.approx(24.0, abs=0.05)
    assert trial.log_evidence == pytest.approx(stats.norm.logpdf(30, 0, np.sqrt(1.25)), abs=0.8)
    assert trial.idata["smc"]["moves"].item() > 5


def test_a_cohorts_information_is_that_of_its_binomial_count():
    trial = run(Design(model(), DOSES, "kld", cohort_size=3), *simulated_outcomes("logit"))
    weights, p = trial.posterior.weights, trial.posterior.expected(DOSES)
    f = stats.binom.pmf(np.arange(4), 3, p[..., None])
    expected = entr(np.tensordot(weights, f, 1)).sum(axis=1) - weights @ entr(f).sum(axis=2)
    assert_allclose(trial.utilities(), expected)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("level", [0.5, 8, 60, 400])
def test_the_nodes_give_the_sum_over_every_count(family, level):
    design = Design(
        DoseResponse.count((0, 10), level, family=family, predictor="linear"), [0, 5, 10], "kld"
    )
    doses = np.tile([0, 5, 10], 10)
    trial = run(design, doses, np.random.default_rng(0).poisson(level * np.exp(doses / 5 - 1)))
    (belief,), counts = trial.posterior.beliefs, np.arange(30 * level + 60)
    for dose, utility in trial.utilities().items():
        f = np.exp(belief.log_likelihood(np.full(len(counts), dose), counts))
        expected = entr(belief.weights @ f).sum() - belief.weights @ entr(f).sum(axis=1)
        assert utility == pytest.approx(expected, rel=0.002)


@pytest.mark.parametrize("subjects", [6, 300])
def test_the_nodes_give_the_integral_over_a_continuous_response(subjects):
    design = Design(DoseResponse.continuous((0, 10), 5, predictor="linear"), [0, 5, 10], "kld")
    doses = np.resize([0, 5, 10], subjects)
    trial = run(design, doses, np.random.default_rng(0).normal(doses, 1))
    (belief,), (y, step) = trial.posterior.beliefs, np.linspace(-60, 70, 2000, retstep=True)
    for dose, utility in trial.utilities().items():
        f = step * np.exp(belief.log_likelihood(np.full(len(y), dose), y))
        expected = entr(belief.weights @ f).sum() - belief.weights @ entr(f).sum(axis=1)
        assert utility == pytest.approx(expected, rel=0.002 if subjects > 6 else 0.01)


@pytest.mark.parametrize("kind", ["count", "continuous"])
def test_condensed_rows_have_the_same_likelihood(kind):
    doses = np.tile([0.0, 5, 10], 8)
    responses = 1.0 * np.random.default_rng(0).poisson(3 + doses)
    design = Design(getattr(DoseResponse, kind)((0, 10), 5, predictor="linear"), DOSES)
    (belief,) = run(design, doses, responses).posterior.beliefs
    pointwise, prior, _ = design.model.density()(belief.theta, doses, responses)
    assert_allclose(belief.log_posterior(belief.theta), pointwise.sum(axis=0) + prior, rtol=1e-10)


def test_huge_counts_stay_cheap():
    trial = Trial(
        Design(DoseResponse.count((0, 10), 1e9, predictor="linear"), DOSES, "kld"), particles=500
    )
    assert len(outcome_nodes(trial.posterior.beliefs, np.array([10.0]))[0][0]) <= 160
    assert (trial.utilities() > 0).all()

    trial = Trial(Design(DoseResponse.count((0, 10), 1e5, predictor="linear"), DOSES, "kld"))
    trial.observe([0, 10], [10**4, 10**6])
    assert trial.target()["median"] == pytest.approx(5, abs=0.02)
    assert trial.utilities()[10] == pytest.approx(0.5 * np.log(2), abs=0.06)  # a second, equal look


def test_rivals_are_weighed_by_evidence_and_told_apart():
    outcomes, rivals = simulated_outcomes("logit"), [model("logit"), model("power")]
    trial = run(Design(rivals, DOSES, "discrimination"), *outcomes, particles=8000)
    grids = [Grid("logit"), Grid("power")]
    for grid in grids:
        grid.observe(*outcomes)
    share = np.exp([grid.log_evidence for grid in grids])
    share /= share.sum()
    assert_allclose(trial.model_probabilities, share, atol=0.02)
    assert trial.target()["mean"] == pytest.approx(
        share @ [g.weights @ g.target for g in grids], abs=0.05
    )
    p = np.array([[g.weights @ np.exp(g.log_f(dose, 1)) for dose in DOSES] for g in grids])
    expected = entr(share @ p) + entr(1 - share @ p) - share @ (entr(p) + entr(1 - p))
    assert_allclose(trial.utilities(), expected, atol=2e-4)
    total, kld = (
        run(Design(rivals, DOSES, x), *outcomes, particles=8000).utilities()
        for x in ("total_entropy", "kld")
    )
    assert_allclose(total, kld + trial.utilities())
    assert set(az.compare(trial.idata).index) == {"logit linear", "logit power"}


def test_a_dose_range_finds_what_a_fine_list_finds():
    outcomes = simulated_outcomes("logit")
    fine, free = (run(Design(model(), x), *outcomes) for x in (np.linspace(0, 10, 1001), (0, 10)))
    assert free.recommend().dose == pytest.approx(fine.recommend().dose, abs=0.02)
    assert free.select() == pytest.approx(fine.select(), abs=0.01)


def test_a_users_utility_and_the_random_baseline():
    def nearest_half(look):
        return -np.abs(look.weights @ look.expected - 0.5)

    trial = run(Design(model(), DOSES, nearest_half), *simulated_outcomes("logit"))
    assert trial.recommend().dose == DOSES[np.abs(trial.curve()["mean"].values - 0.5).argmin()]
    design = Design(model(), DOSES, "random", particles=20)
    assert {Trial(design, random_seed=seed).recommend().dose for seed in range(80)} == set(DOSES)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(DOSES), st.integers(0, 1)), min_size=1, max_size=30))
def test_outcomes_give_the_same_decision_however_they_are_entered(outcomes):
    design = Design(model(), DOSES, particles=300, random_seed=5)
    stepwise = Trial(design)
    for outcome in outcomes:
        stepwise.recommend()
        stepwise.observe(*outcome)
    at_once = run(design, *np.array(outcomes).T)
    assert stepwise.utilities().equals(at_once.utilities())
    assert stepwise.outcomes.equals(at_once.outcomes)


def test_dose_units_change_nothing_and_compile_nothing():
    doses, responses = simulated_outcomes("logit")
    first = run(Design(model("power"), DOSES), doses, responses)
    compiled = _compile.cache_info().misses
    scaled = DoseResponse.binary((0, 1e4), 0.3, predictor="power")
    second = run(Design(scaled, 1000 * DOSES), 1000 * doses, responses)
    assert_allclose(second.target()[:5], 1000 * first.target()[:5], rtol=1e-6)
    assert_allclose(second.utilities(), first.utilities(), rtol=1e-6)
    assert _compile.cache_info().misses == compiled


@pytest.mark.parametrize(
    ("kind", "doses", "responses", "message"),
    [
        ("logit", [2, 4], [1, 2], "0 or 1"),
        ("logit", [2, np.nan], [1, 0], "dose nan"),
        ("logit", [2, 4], [1], "one for each"),
        ("logit", 2, "yes", "numbers"),
        ("power", -1, 0, "dose -1"),
        ("poisson", 2, np.nan, "finite"),
        ("poisson", 2, 1.5, "whole"),
        ("poisson", [2, 2, 4], [30, 31, -1], "response -1 at dose 4"),
    ],
)
def test_a_refused_outcome_leaves_the_trial_as_it_was(kind, doses, responses, message):
    trial, twin = (run(Design(model(kind), DOSES, particles=200), [2, 8], [0, 1]) for _ in range(2))
    with pytest.raises(DataError, match=message):
        trial.observe(doses, responses)
    for each in trial, twin:
        each.observe([6] * 8, [1] * 8)
    assert trial.outcomes.equals(twin.outcomes) and trial.utilities().equals(twin.utilities())


@pytest.mark.parametrize(
    ("responses", "words"),
    [
        ([0] * 6, "Every response is 0.*outside the dose range"),
        ([0, 0, 0, 1, 1, 1], "separates"),
        ([1, 1, 0, 1, 0, 0], "direction"),
    ],
)
def test_uninformative_outcomes_give_finite_answers_that_say_so(responses, words):
    trial = run(Design(model(), DOSES), np.tile(DOSES, 10), responses * 10)
    assert np.isfinite([*trial.target(), *trial.utilities(), trial.log_evidence]).all()
    assert pd.Series(" ".join(trial.problems)).str.contains(words).item()
    if not any(responses):
        assert trial.select() == 10 and trial.target()["p_above"] > 0.99


def test_the_number_of_sweeps_is_guarded():
    assert [sweeps_needed(p) for p in (0.0, 0.5, 1.0)] == [100, 7, 1]


def test_a_design_cannot_be_changed():
    design = Design(model(), DOSES)
    with pytest.raises(AttributeError):
        design.cohort_size = 3
    with pytest.raises(ValueError, match="read-only"):
        design.doses[0] = 1


def test_repeated_interrupts_lose_no_outcome(monkeypatch):
    trial = Trial(Design(DoseResponse.crm([0.1, 0.25, 0.4], 0.25)))
    trial.observe([1, 2, 2], [0, 0, 1])
    before = trial.outcomes, trial.utilities()

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(type(trial.posterior), "absorb", interrupt)
        for attempt in lambda: trial.observe(2, 1), trial.recommend, lambda: trial.observe(1, 0):
            with pytest.raises(KeyboardInterrupt):
                attempt()
    assert trial.outcomes.equals(before[0]) and trial.utilities().equals(before[1])
