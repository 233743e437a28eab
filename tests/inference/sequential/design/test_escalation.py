from functools import cache
from itertools import product

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

from posology.data import DataError
from posology.inference import (
    Design,
    EnoughAtDose,
    LargestIncrement,
    MaxSubjects,
    NoEscalationAboveRate,
    NoSkipping,
    OverdoseControl,
    PreciseTarget,
    Rule,
    StartAt,
    StopForToxicity,
    Trial,
)
from posology.models import DoseResponse

SKELETON = [0.05, 0.12, 0.25, 0.40, 0.55]
DOSES = [1, 2.5, 5, 10, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200, 250]
# Yap et al. (2017), Viola: the levels of cohorts 2 to 4, for 0 to 3 toxicities in each of 1 to 3.
VIOLA = """
456 455 454 453 445 443 442 441 423 422 421 421 412 411 411 41.
234 233 232 231 222 221 221 221 211 211 211 21. 211 211 21. 21.
112 111 111 11. 111 111 11. 11. 1.. 1.. 1.. 1.. 1.. 1.. 1.. 1..
111 111 111 11. 111 111 11. 11. 1.. 1.. 1.. 1.. 1.. 1.. 1.. 1..
"""


@cache
def crm():
    return DoseResponse.crm(SKELETON, 0.25)


@cache
def blrm():
    return DoseResponse.blrm(250, [2.15, 0.52], [[0.84**2, 0.134], [0.134, 0.8**2]], 0.3)


def run(design, doses, responses, **options):
    trial = Trial(design, **options)
    trial.observe(doses, responses)
    return trial


def neuenschwander(design, **options):
    """Neuenschwander, Branson and Gsponer (2008), Statistics in Medicine 27, 2420-2439."""
    return run(
        design, np.repeat([1, 2.5, 5, 10, 25], [3, 4, 5, 4, 2]), [0] * 16 + [1, 1], **options
    )


def test_cheungs_trial_decision_for_decision():
    """Cheung (2011), Dose Finding by the Continual Reassessment Method, Table 3.2."""
    model = DoseResponse.crm(SKELETON, 0.25, form="logistic")
    trial = Trial(Design(model, None, "plugin_closeness", [StartAt(3)], without="no_skipping"))
    means = [60, 93, 4, 18, 28, 34, 41, 47, 31, 35, 25, 15, 18, 21, 24, 26, 28, 21, 22, 24]
    for level, toxic, mean in zip(
        "35534455555444444444", "00100000101100000100", means, strict=True
    ):
        assert trial.recommend().dose == int(level)
        trial.observe(int(level), int(toxic))
        belief = trial.posterior.beliefs[0]
        assert belief.weights @ belief.theta[:, 0] == pytest.approx(mean / 100, abs=0.005)


def test_neuenschwanders_probabilities_and_doses_for_every_seed():
    design = Design(blrm(), DOSES, rules=[OverdoseControl()], interval=(0.2, 0.35))
    decisions = [neuenschwander(design, random_seed=seed).recommend() for seed in range(20)]
    assert {x.dose for x in decisions} == {20}
    assert all(x.table.equals(decisions[0].table) for x in decisions)
    exact = [
        [0.8082, 0.1705, 0.0213],
        [0.3771, 0.4013, 0.2217],
        [0.2338, 0.3941, 0.3721],
        [0.0174, 0.1171, 0.8655],
    ]
    assert_allclose(
        decisions[0].table.loc[[10, 20, 25, 50], ["p_under", "p_target", "p_over"]],
        exact,
        atol=0.003,
    )
    assert "overdose_control excludes 25 and above" in decisions[0].reason
    assert (
        neuenschwander(Design(blrm(), DOSES, "closeness", without="overdose_control"))
        .recommend()
        .dose
        == 25
    )


def test_all_of_violas_pathways():
    model = DoseResponse.crm([0.03, 0.07, 0.12, 0.20, 0.30, 0.40, 0.52], 0.2, prior_sd=0.75**0.5)
    rules = [StartAt(3), NoEscalationAboveRate(0.2), StopForToxicity(0.72, 0.3)]
    design = Design(model, None, "plugin_closeness", rules, "no_escalation_after_toxicity", 3)
    table = Trial(design).pathways(3)
    for toxicities, published in zip(product(range(4), repeat=3), VIOLA.split(), strict=True):
        (row,) = table[
            (table.filter(like="toxicities") == list(toxicities)).fillna(True).all(axis=1)
        ].to_dict("records")
        assert (
            "".join("." if np.isnan(x := row[f"dose_{k}"]) else f"{x:.0f}" for k in (2, 3, 4))
            == published
        )


@pytest.mark.parametrize(("subjects", "toxic"), [(3, 1), (4000, 1000), (300, 0)])
def test_the_lattice_follows_a_posterior_that_narrows_or_drifts(subjects, toxic):
    trial = run(Design(crm()), 3, np.arange(subjects) < toxic)
    b = np.linspace(-8, 8, 400_001)
    heights = stats.norm.logpdf(b, 0, 1.34**0.5) + toxic * np.exp(b) * np.log(0.25)
    heights += (subjects - toxic) * np.log1p(-(0.25 ** np.exp(b)))
    mass = integrate.cumulative_trapezoid(np.exp(heights - heights.max()), b, initial=0)
    assert trial.log_evidence == pytest.approx(np.log(mass[-1]) + heights.max(), abs=1e-4)
    over = np.interp(np.log(np.log(0.325) / np.log(SKELETON)), b, mass / mass[-1])
    assert_allclose(trial.recommend().table["p_over"], over, atol=2e-4)


@given(
    st.booleans(),
    st.lists(
        st.tuples(st.integers(-3, 4), st.lists(st.integers(0, 1), min_size=1, max_size=3)),
        max_size=10,
    ),
)
def test_no_outcomes_make_a_recommendation_break_a_rule(two_parameters, cohorts):
    """A negative level means that the recommendation is followed."""
    doses = np.array([1, 2.5, 5, 10, 15] if two_parameters else [1, 2, 3, 4, 5], float)
    rules = [LargestIncrement(2.5), MaxSubjects(20), EnoughAtDose(12)]
    trial = Trial(Design(blrm() if two_parameters else crm(), doses, rules=rules, cohort_size=3))
    last = None
    for number, (level, responses) in enumerate([*cohorts, (0, [0])]):
        decision, outcomes = trial.recommend(), trial.outcomes
        weights, p = trial.posterior.weights, trial.posterior.expected(doses)
        assert decision.stop == (decision.dose is None)
        if not decision.stop:
            at = doses.tolist().index(decision.dose)
            assert len(outcomes) < 20 and (outcomes["dose"] == decision.dose).sum() < 12
            assert weights @ (p[:, 0] > trial.design.model.target_response) <= 0.91
            assert (
                at == 0
                if last is None
                else at <= last[0] + 1 and decision.dose <= 2.5 * doses[last[0]]
            )
            if two_parameters:
                assert weights @ (p[:, at] > 0.375) < 0.26
            elif last is not None and any(last[1]):
                assert at <= last[0]
        if last is not None:
            assert (
                trial.select() is None
                if decision.unsafe
                else trial.select() <= outcomes["dose"].max()
            )
        last = (level if level >= 0 else 0 if decision.stop else at), responses
        trial.observe(doses[last[0]], responses, cohort=number)


@pytest.mark.parametrize(
    ("rules", "doses", "responses", "words"),
    [
        ([], [1] * 4, [1] * 4, "toxicity_stop"),
        ([OverdoseControl(0.01)], [1], [1], "no dose is admissible"),
        ([MaxSubjects(2)], [1, 2], [0, 0], "sample_size"),
        ([EnoughAtDose(8)], [3] * 8, [1, 1] + [0] * 6, "subjects_at_dose"),
        ([PreciseTarget(2)], [3] * 100, [1, 0, 0, 0] * 25, "target lies between"),
    ],
)
def test_stops_give_their_reason(rules, doses, responses, words):
    decision = run(Design(crm(), rules=rules), doses, responses).recommend()
    assert decision.stop and decision.dose is None and words in decision.reason


def test_a_clipped_target_is_not_precise():
    assert not run(Design(crm(), rules=[PreciseTarget(1)]), 5, [0] * 60).recommend().stop


def test_a_users_rule_joins_the_defaults():
    class Ceiling(Rule):
        name = "ceiling"

        def excludes(self, state):
            return state.doses > 2

    decision = run(Design(crm(), rules=[Ceiling()]), [1, 2, 2], [0, 0, 0]).recommend()
    assert decision.dose == 2
    assert decision.table["excluded_by"].tolist() == [
        "",
        "",
        "ceiling",
        "no_skipping, ceiling",
        "no_skipping, ceiling",
    ]


def test_under_rules_particles_give_one_decision_or_admit_a_close_call():
    with pm.Model() as pymc:  # a discrete parameter beside a continuous one rules out fixed nodes
        slope = 0.5 + pm.Bernoulli("steep", 0.5)
        eta = slope * (pm.Data("dose", np.zeros(0)) - pm.Normal("centre", 5, 3))
        pm.Bernoulli("response", logit_p=eta, observed=pm.Data("seen", np.zeros(0, int)))
    model = DoseResponse(pymc, target_response=0.3)
    doses = [0, 2, 4, 6]
    outcomes = ([0, 2, 4, 6] * 3, [0, 0, 0, 1] * 3)

    def decision(probability, seed, particles=500):
        design = Design(model, doses, "closeness", [OverdoseControl(probability), NoSkipping()])
        return run(design, *outcomes, random_seed=seed, particles=particles).recommend()

    assert {(x.dose, x.close_call) for x in map(decision, [0.9] * 3, range(3), strict=True)} == {
        (4, False)
    }
    edge = decision(decision(0.9, 0, 30_000).table.loc[4, "p_over"], 0)
    assert edge.close_call and edge.dose == 2 and "8,000 particles" in edge.reason
    assert 0 < edge.table.loc[4, "p_over_error"] < 0.02


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="'no_skiping' is not one of the default rules"):
        Design(crm(), without=["no_skiping"])
    with pytest.raises(ValueError, match="starting dose 7"):
        Design(crm(), rules=[StartAt(7)])
    with pytest.raises(ValueError, match="probability must be"):
        OverdoseControl(25)
    with pytest.raises(DataError, match="not one of the levels"):
        Trial(Design(crm())).observe(2.5, 0)
    with pytest.raises(DataError, match="cohort 1 comes again"):
        Trial(Design(crm())).observe([1, 2, 1], [0, 0, 0], cohort=[1, 2, 1])
