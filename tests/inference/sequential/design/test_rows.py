"""Designs of several outcomes, drugs and strata, against published tables and plain sampling."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from posology.data import DataError
from posology.inference import (
    Design,
    EnoughEfficacy,
    MaxSubjects,
    NoEscalationAfterToxicity,
    NoSkipping,
    OverdoseControl,
    StartAt,
    Trial,
    fit,
    operating_characteristics,
    simulate_trials,
    simulation_table,
)  # fmt: skip
from posology.inference.sequential.simulation.patients import Scenario
from posology.models import DoseResponse
from tests import designs
from tests.designs import DOSES, PAIRS

SCORES = {"efficacy": 100, "both": 60, "neither": 30, "toxicity": 0}
QUIET = {"random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def efftox():
    return Design(designs.efftox(), cohort_size=3)


@pytest.fixture(scope="module")
def pairs():
    return Design(designs.combination(), PAIRS, cohort_size=3)


@pytest.fixture(scope="module")
def strata():
    rules = [StartAt(), NoSkipping(), OverdoseControl(0.3)]
    return Design(designs.subgroups(), [1, 2, 4, 8], "interval", rules, cohort_size=3)


@pytest.fixture(scope="module")
def sampled():
    """Draws, more of them toxic than the prior's, and the ratios that correct for that."""
    rng, mean, sd = np.random.default_rng(0), designs.THALL["mean"], designs.THALL["sd"]
    theta = rng.normal([-2, *mean[1:]], [4, *sd[1:]], (800_000, 6))
    ratios = stats.norm.pdf(theta[:, 0], mean[0], sd[0]) / stats.norm.pdf(theta[:, 0], -2, 4)
    return designs.efftox_chances(theta), ratios


def after(design, history, **options):
    """Cohorts such as "2EEB": the level, then Efficacy, Toxicity, Both or Neither."""
    trial = Trial(design, **options)
    for level, *letters in history.split():
        outcomes = [[x in both for x in letters] for both in ("EB", "TB")]
        trial.observe(DOSES[int(level) - 1], efficacy=outcomes[0], toxicity=outcomes[1])
    return trial


def test_thalls_example(efftox):
    trial = after(efftox, "1NNE 2EEB")
    assert efftox.model.tradeoff.power == pytest.approx(0.97737, abs=1e-5)
    assert_allclose(
        trial.curve(outcome="efficacy")["mean"], [0.402, 0.789, 0.929, 0.955, 0.964], atol=0.015
    )
    assert_allclose(trial.curve()["mean"], [0.088, 0.103, 0.225, 0.315, 0.372], atol=0.015)
    assert_allclose(trial.utilities(), [-0.331, 0.424, 0.519, 0.429, 0.357], atol=0.015)
    assert trial.recommend().dose == 4 and trial.select() == 2


def test_the_decider_packages_example():
    doses = [(0.1, 0), (0.8, 0), (0.1, 8), (0.8, 8), (0.4, 12), (6, 12)]
    trial = Trial(Design(designs.decider(), doses, "interval"))
    for dose, toxic, size in (2, 0, 3), (4, 0, 3), (8, 0, 3), (12, 1, 9), (16, 2, 12):
        trial.observe((0, dose), np.arange(size) < toxic, trial="H")
    trial.observe([(0.1, 0)] * 3 + [(0.2, 0)] * 3, [0, 0, 0, 1, 0, 0], trial="A")
    a, b = trial.at(trial="A"), trial.at(trial="B")
    means = np.r_[a.curve()["mean"][:2], b.curve()["mean"][2:]]
    assert_allclose(means, [0.115, 0.276, 0.185, 0.328, 0.301, 0.560], atol=0.012)
    over = np.r_[a.exceeds(0.33)[:2], b.exceeds(0.33)[2:]]
    assert_allclose(over, [0.054, 0.343, 0.127, 0.431, 0.367, 0.733], atol=0.02)
    assert trial.is_exact


@pytest.mark.parametrize("seed", range(4))
def test_missing_and_pending_outcomes_are_integrated_out(sampled, seed):
    chances, ratios = sampled
    rng = np.random.default_rng(seed)
    trial = Trial(Design(designs.efftox(utilities=SCORES), window=28))
    likelihoods = [ratios]
    for level in np.sort(rng.integers(0, 4, 10)):
        e = rng.choice([0, 1, None])
        t, days = [(0, 28), (0, 28), (1, 5), (0, 14), (None, None)][rng.integers(5)]
        trial.observe(DOSES[level], efficacy=e, toxicity=t, follow_up=days)
        by_toxicity = chances[:, :, :, level].sum(axis=0) if e is None else chances[e, :, :, level]
        shares = [0, 1] if t else [1, 1 - (days or 0) / 28]
        likelihoods.append(shares @ by_toxicity)
    weights = designs.weights(likelihoods)
    means = np.einsum("abnd,n->abd", chances, weights)
    assert_allclose(trial.curve()["mean"], means[:, 1].sum(axis=0), atol=0.015)
    assert_allclose(trial.curve(outcome="efficacy")["mean"], means[1].sum(axis=0), atol=0.015)
    assert_allclose(
        trial.exceeds(0.5, outcome="efficacy"), weights @ (chances[1].sum(0) > 0.5), atol=0.02
    )
    assert_allclose(trial.utilities(), np.tensordot([[30, 0], [100, 60]], means, 2), atol=1.2)
    assert trial.log_evidence == pytest.approx(np.log(np.prod(likelihoods, 0).mean()), abs=0.06)


@pytest.mark.parametrize("seed", range(4))
def test_two_drugs_agree_with_sampling_from_the_prior(pairs, seed):
    rng = np.random.default_rng(seed)
    p = designs.pair_toxicities(300_000, rng)
    levels = rng.integers(0, len(PAIRS), 24)
    toxic = rng.random(24) < np.take(designs.PAIRS_TRUTH, levels)
    trial = Trial(pairs)
    trial.observe(np.take(PAIRS, levels, axis=0), toxic)
    weights = designs.weights(
        [p[:, k] if y else 1 - p[:, k] for k, y in zip(levels, toxic, strict=True)]
    )
    assert_allclose(trial.curve()["mean"], weights @ p, atol=0.006)
    assert_allclose(trial.recommend().table["p_over"], weights @ (p > 0.325), atol=0.012)


def test_the_information_in_two_outcomes(sampled):
    chances, ratios = sampled
    trial = after(Design(designs.efftox(), utility="kld"), "1NE 3B")
    weights = designs.weights(
        [ratios, chances[0, 0, :, 0], chances[1, 0, :, 0], chances[1, 1, :, 2]]
    )
    cells = chances.reshape(4, -1, 5).clip(1e-300)
    expected = stats.entropy(weights @ cells) - weights @ stats.entropy(cells)
    assert_allclose(trial.utilities(), expected, atol=0.01)


def test_a_continuous_outcome_beside_toxicity():
    with pm.Model() as pymc:
        dose = pm.Data("dose", np.zeros(0))
        pm.Normal("response", pm.Normal("gain") * dose, 1, observed=pm.Data("y", np.zeros(0)))
        eta = pm.Normal("level", -2, 1) + dose / 2
        pm.Bernoulli("dlt", logit_p=eta, observed=pm.Data("t", np.zeros(0, int)))
    trial = Trial(Design(DoseResponse(pymc), [1, 2, 3]))
    trial.observe([1, 2, 2], response=[0.5, None, 2.4], dlt=[0, 1, None])
    assert_allclose(trial.curve([1], outcome="response")["mean"], 5.3 / 6, atol=0.005)
    level = np.linspace(-8, 4, 500)[:, None]
    weights = (stats.norm.pdf(level, -2) * expit(-level - 0.5) * expit(level + 1)).ravel()
    p = expit(level + np.array([1, 2, 3]) / 2)
    weights, cells = weights / weights.sum(), np.array([p, 1 - p])
    expected = stats.entropy(weights @ cells) - weights @ stats.entropy(cells)
    assert_allclose(trial.utilities(), expected + np.log1p(np.array([1, 4, 9]) / 6) / 2, atol=0.005)


def test_no_decision_depends_on_the_seed_or_on_how_outcomes_are_entered(efftox, pairs):
    together = after(efftox, "1NNE 2EEB 3NTE").recommend()
    for seed in range(20):
        singly = after(efftox, "1N 1N 1E 2E 2E 2B 3N 3T 3E", random_seed=seed).recommend()
        assert singly == together and singly.table.equals(together.table)
    doses, toxic = [(0.5, 25)] * 3 + [(1, 25)] * 3, [0, 0, 0, 0, 1, 0]
    whole = Trial(pairs)
    whole.observe(doses, toxic)
    for seed in range(20):
        trial = Trial(pairs, random_seed=seed)
        for patient in zip(doses, toxic, strict=True):
            trial.observe(*patient)
        assert trial.recommend().table.equals(whole.recommend().table)
    assert pickle.loads(pickle.dumps(whole)).recommend() == whole.recommend()


def test_a_posterior_that_no_t_fits_goes_on_as_particles():
    with pm.Model() as pymc:
        product = pm.Normal("a") * pm.Normal("b") * pm.Data("dose", np.zeros(0))
        pm.Normal("y", product, 0.001, observed=pm.Data("seen", np.zeros(0)))
    trial = Trial(Design(DoseResponse(pymc), [1, 2], "random", [MaxSubjects(9)]), particles=500)
    assert trial.is_exact
    trial.observe(1, 0.7)
    assert not trial.is_exact and trial.curve()["mean"][1] == pytest.approx(1.4, abs=0.001)


@pytest.mark.parametrize(
    ("history", "dose", "rule"),
    [
        ("", 1, "start"),
        ("1NN", 1, "evaluable"),
        ("1NNN", 2, "no_skipping"),
        ("1TTT", None, "overdose_control"),
        ("1NNN 2NNN 3NNN 4NNN 5NNN 5NNN", None, "efficacy"),
        ("1NNE 2BBN", 2, "no_escalation_above_rate"),
    ],
)
def test_efftoxs_rules(efftox, history, dose, rule):
    decision = after(efftox, history).recommend()
    assert decision.dose == dose and f"{rule} excludes" in decision.reason


def test_a_rule_guards_the_outcome_that_it_names():
    rules = [OverdoseControl(0.5, 0.9, "efficacy"), NoEscalationAfterToxicity("efficacy")]
    design = Design(designs.efftox(), rules=rules, cohort_size=3)
    assert "P(efficacy > 0.9)" in repr(design) and "P(toxicity > 0.3)" in repr(design)
    assert [after(design, x).recommend().dose for x in ("1NNN", "1NNE")] == [2, 1]
    with pytest.raises(ValueError, match=r"outcomes are .* not 'cure'"):
        Design(designs.efftox(), rules=[EnoughEfficacy(outcome="cure")])


def test_news_of_one_outcome_keeps_the_other(efftox):
    trial = Trial(efftox)
    trial.observe(1, toxicity=[0, 0, None], efficacy=[None, 0, 1], patient=["a", "b", "c"])
    assert trial.recommend().waiting_for == ("c",)
    assert trial.account == "1 of 3 patients count in full (1 pending, 1 with no efficacy yet)."
    trial.update("a", efficacy=0)
    trial.update("b")
    trial.update("c", toxicity=0)
    assert trial.recommend().table.equals(after(efftox, "1NNE").recommend().table)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0, 0, 0, 1, 1, 2, 3]), max_size=10))
def test_two_drugs_rise_one_level_of_one_at_a_time(pairs, toxicities):
    trial, last = Trial(pairs), (0.5, 25)
    for count in toxicities:
        decision = trial.recommend()
        if decision.stop:
            break
        steps = np.log2(np.divide(decision.dose, last))
        assert steps.max() <= 1 and (steps > 0).sum() <= 1
        assert decision.table.loc[decision.dose, "p_over"] < 0.25
        edge = np.array(trial.contour().index.tolist())
        assert (edge >= decision.dose).all(axis=1).any()
        assert (edge[:, None] <= edge).all(axis=2).sum() == len(edge)
        trial.observe(last := decision.dose, np.arange(3) < count)
    if (selected := trial.select()) is not None:
        assert any(np.greater_equal(x, selected).all() for x in trial.patients["dose"])


def test_pairs_keep_their_order_and_a_gap_between_them_is_named(pairs):
    trial = Trial(Design(pairs.model, [(2, 50), (1, 50), (4, 100), (0, 0)]))
    assert trial.curve()["dose"].values.tolist() == ["2 + 50", "1 + 50", "4 + 100"]
    assert "never allow 4 + 100" in trial.problems[0] and "Start at 1 + 50" in repr(trial)
    trial.observe([(1, 50), (0, 0)], [0, 0])
    assert trial.patients["weight"].tolist() == [1, 0]


def test_each_stratum_escalates_by_itself_and_all_inform_it(strata):
    trial = Trial(strata)
    for dose in 1, 2:
        trial.observe(dose, [0, 0, 0], group="fit")
        trial.observe(1, [0, 1, 0], group="Frail")
    rng = np.random.default_rng(0)
    eta = rng.normal(-1, 1.5, (200_000, 1, 1)) + rng.normal(0, 0.7, (200_000, 2, 1))
    p = expit(eta + rng.lognormal(0, 0.5, (200_000, 1, 1)) * np.log([0.25, 0.5, 1, 2]))
    weights = designs.weights(
        [1 - p[:, 0, 0], 1 - p[:, 0, 1]] * 3 + [p[:, 1, 0], (1 - p[:, 1, 0]) ** 2] * 2
    )
    means = [trial.curve(group=x)["mean"] for x in ("fit", "frail")]
    assert_allclose(means, np.tensordot(weights, p, 1), atol=0.005)
    fit_ones, frail = trial.recommend(group="fit"), trial.recommend(group="frail")
    assert fit_ones.table["subjects"].tolist() == [3, 3, 0, 0] and frail.dose == 1 < fit_ones.dose
    assert trial.patients["cohort"].tolist() == [1] * 6 + [2] * 6
    assert trial.pathways(1, group="frail")["dose_1"].eq(1).all()
    with pytest.raises(ValueError, match=r"trial.at\(group=...\)"):
        trial.recommend()


def test_history_may_have_had_any_dose(strata):
    trial = Trial(
        Design(strata.model, strata.doses, "interval", strata.rules, given={"group": "frail"})
    )
    trial.observe([3, 12], [0, 0], group="fit")
    assert trial.recommend().dose == 1
    with pytest.raises(DataError, match="not one of the levels"):
        trial.observe(3, 0, group="frail")


def test_a_constant_of_the_doses_length_is_no_column_and_an_index_is_checked():
    with pm.Model() as pymc:
        level, site = pm.Data("dose", [0, 1, 2]), pm.Data("site", [1, 1, 2])
        power = pt.exp(pm.Normal("b", shape=2))[site - 1]
        p = pm.Data("skeleton", [0.1, 0.2, 0.4])[level] ** power
        pm.Bernoulli("y", p, observed=pm.Data("seen", [0, 0, 1]))
    trial = Trial(Design(DoseResponse(pymc), [0, 1, 2]))
    assert_allclose(trial.curve(site=2)["median"], [0.1, 0.2, 0.4], atol=0.01)
    for site in 0, 3, 1.5, "north", None:
        with pytest.raises(DataError, match="site"):
            trial.observe(1, 0, site=site)


@pytest.mark.parametrize(
    ("design", "dose", "values", "message"),
    [
        ("pairs", 1, {"response": 0}, "2 numbers"),
        ("pairs", (1, 50, 2), {"response": [0, 0, 0]}, "2 numbers"),
        ("pairs", [(1, 50), (1,)], {"response": [0, 0]}, "2 numbers"),
        ("pairs", [(1, 50), (50, 1)], {"response": [0, 0]}, r"50 \+ 1 is not one of"),
        ("pairs", (1, 50), {"response": 0, "efficacy": 1}, "takes no others"),
        ("efftox", [(1, 2)], {"toxicity": [0]}, "one number"),
        ("efftox", 1, {"response": [0, 0]}, "give toxicity=, efficacy="),
        ("efftox", 1, {"toxicity": [0, 0], "efficacy": [1, 2]}, "efficacy must be 0 or 1"),
        ("efftox", 1, {"toxicity": [0, 0], "efficacy": [1, 0, 1]}, "one for each"),
        ("strata", 1, {"response": 0}, "needs the column 'group'"),
        ("strata", 1, {"response": [0, 0], "group": ["fit", "old"]}, "must be one of"),
    ],
)
def test_a_row_of_the_wrong_shape_leaves_the_trial_as_it_was(
    request, design, dose, values, message
):
    trial = Trial(request.getfixturevalue(design))
    with pytest.raises(DataError, match=message):
        trial.observe(dose, **values)
    assert trial.patients.empty and trial.log_evidence == 0


def test_mistakes_in_a_model_are_named(efftox, pairs):
    for build, message in [
        (lambda: designs.efftox(contour=[(0.5, 0), (1, 0.65), (0.4, 0.25)]), "contour needs"),
        (lambda: designs.efftox(utilities=SCORES | {"toxicity": 70}), "toxicity lowest"),
        (lambda: designs.efftox(utilities=SCORES, contour=designs.CONTOUR), "not both"),
        (lambda: Design(pairs.model, [1, 2]), "2 numbers"),
        (lambda: Design(efftox.model, PAIRS), "one number"),
        (lambda: Design([efftox.model, pairs.model], DOSES), "same drugs"),
        (lambda: fit(efftox.model, pd.DataFrame()), "use Trial"),
    ]:
        with pytest.raises(ValueError, match=message):
            build()


def test_outcomes_that_the_curve_cannot_follow_are_a_problem(efftox):
    assert not after(efftox, "1NNE 2ENN 3EEB 3EEN").problems
    (problem,) = after(efftox, "1NNN 2TTT 2TBB 2TTB 3NEE 3NEN 3NEE 4NEE").problems
    assert problem.startswith("At 2, the mean of toxicity is 1")


def test_pathways_and_arviz_data_of_two_outcomes(efftox):
    trial = after(efftox, "1NNE 2EEB")
    paths = trial.pathways(1).set_index(["toxicities_1", "efficacy_1", "both_1"])["dose_2"]
    assert len(paths) == 20 and paths[2, 2, 1] == after(efftox, "1NNE 2EEB 3BTE").recommend().dose
    trial.observe(4, toxicity=0)
    idata = trial.idata
    draws = idata.posterior.to_dataset().to_dataarray().values[:, 0].T
    chances = designs.efftox_chances(draws)
    expected = np.log([chances[1, 1, :, 1], chances[:, 0, :, 2].sum(axis=0)]).T
    assert_allclose(idata.log_likelihood["toxicity_and_efficacy"][0, :, -2:], expected, atol=1e-7)
    assert np.isnan(idata.observed_data["efficacy"][-1]) and az.summary(idata).shape[0] == 6


def test_a_simulated_trial_of_two_outcomes_is_the_live_one(efftox):
    truths = {
        "good": designs.EFFTOX_TRUTH,
        "futile": {"toxicity": [0.1] * 5, "efficacy": [0.02] * 5},
    }
    runs = simulate_trials(efftox, truths, 24, 20, **QUIET)
    run, trial = runs.sel(scenario="good", trial=0), Trial(efftox)
    for dose, toxicity, efficacy in zip(
        *(run[x].values.reshape(8, 3) for x in ("dose", "response", "efficacy")), strict=True
    ):
        assert trial.recommend().dose == dose[0]
        trial.observe(dose, toxicity=toxicity, efficacy=efficacy)
    assert trial.select() == run["selected"]
    table = simulation_table(runs)
    assert (
        table.loc[("futile", "correct, %"), "all"]
        == table.loc[("futile", "selected, %"), "none"]
        > 80
    )
    assert table.loc[("good", "correct, %"), "all"] == table.loc[("good", "selected, %"), "6.6"]
    assert (
        table.loc[("good", "efficacy"), "all"] == runs["efficacy"].sel(scenario="good").sum() / 20
    )


@pytest.mark.parametrize("correlation", [-0.6, 0, 0.4])
def test_simulated_outcomes_have_their_copula(efftox, correlation):
    source = {"toxicity": [0.3] * 5, "efficacy": [0.6] * 5, "correlation": correlation}
    truth, rng = (
        Scenario(source, efftox.doses, efftox.model.rows, "binary"),
        np.random.default_rng(0),
    )
    first = rng.random(50_000)
    both = np.mean((first < 0.3) & (np.ravel(truth.quantiles(first, rng)) < 0.6))
    expected = stats.multivariate_normal.cdf(
        stats.norm.ppf([0.3, 0.6]), cov=np.eye(2) + correlation * np.eye(2)[::-1]
    )
    assert truth.chance_of_both(np.array(0.3), np.array(0.6)) == pytest.approx(expected, abs=1e-4)
    assert both == pytest.approx(expected, abs=0.005)


def test_workers_give_the_same_simulated_pairs(pairs):
    simulate = partial(simulate_trials, pairs, designs.PAIRS_TRUTH, 9, 6, **QUIET)
    with ProcessPoolExecutor(2) as pool:
        assert simulate(executor=pool).identical(simulate())


def test_simulated_pairs_with_late_toxicity(pairs):
    late = Design(pairs.model, PAIRS[::-1], cohort_size=3, window=28)
    runs = simulate_trials({"waits": pairs, "late": late}, designs.PAIRS_TRUTH, 18, 10, **QUIET)
    found = operating_characteristics(runs)["estimate"]
    given = (runs["dose"].sel(design="late") == [1, 25]).all("drug").sum()
    assert found["late", "subjects", "1 + 25"] == pytest.approx(given / 10)
    assert found["late"]["duration"].item() < found["waits"]["duration"].item()


@pytest.mark.parametrize("window", [None, 28])
def test_simulated_strata_enrol_together_or_after_a_history(strata, window):
    truth = {"fit": [0.01, 0.03, 0.1, 0.25], "frail": [0.25, 0.5, 0.7, 0.9]}
    runs = simulate_trials(strata, truth, 18, 15, window=window, **QUIET)
    assert runs["scenario"].values.tolist() == ["group fit", "group frail"]
    fit_ones, frail = runs["dose"].mean(["trial", "subject"])
    assert fit_ones > 1.5 * frail
    trial = Trial(strata)
    trial.observe([1] * 3 + [2] * 3, [0] * 6, group="fit")
    runs = simulate_trials(trial.at(group="fit"), truth["fit"], 6, 3, window=window, **QUIET)
    assert (runs["dose"].isel(subject=0) == trial.recommend(group="fit").dose).all()
