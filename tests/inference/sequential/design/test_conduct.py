"""Pending, backfill and placebo patients, cohorts, joined rules and the rule-based designs."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from posology.data import DataError
from posology.inference import (
    BOIN,
    Design,
    EnoughAtDose,
    MaxSubjects,
    NoEscalationAboveRate,
    OnTarget,
    StartAt,
    StopForToxicity,
    ThreePlusThree,
    Trial,
    WaitForCohort,
)
from posology.models import DoseResponse

SKELETON, LEVELS = [0.05, 0.12, 0.25, 0.40, 0.55], [1, 2, 3, 4, 5]
CRM = DoseResponse.crm(SKELETON, 0.25)
BLRM = DoseResponse.blrm(100, [-0.85, 1], [[1, -0.5], [-0.5, 1]], 0.275)
OUTCOMES = {"N": 0, "T": 1, "P": "pending", "X": "not evaluable"}


@cache
def crm(**options):
    return Design(CRM, **{"cohort_size": 3} | options)


def run(design, history):
    """ "1NNT 2NP 1bN": cohorts by dose, with N, T, P(ending), X (not evaluable) and b(ackfill)."""
    trial = Trial(design)
    for number, cohort in enumerate(history.split(), 1):
        dose, backfill, outcomes = re.fullmatch(r"(\d+)(b?)(\w+)", cohort).groups()
        trial.observe(
            int(dose), [OUTCOMES[x] for x in outcomes], "backfill" if backfill else number
        )
    return trial


@pytest.mark.parametrize(
    ("history", "dose", "size", "waiting_for"),
    [
        ("1NNN 2NNN", 3, 3, ()),
        ("1NNN 2NPN", 2, 3, (5,)),
        ("1NNN 2NNNP", 2, 3, (7,)),
        ("1NNN 2NN", 2, 1, ()),
        ("1NNN 2NXX", 2, 2, ()),
        ("1NNN 2NXN 2N", 3, 3, ()),  # a replacement
        ("1NNN 2NNN 3NNN 3NTX 3N", 3, 3, ()),  # a replacement does not hide the toxicity
        ("1NNN 2NNN 2N", 2, 2, ()),
        ("1NNN 2NNN 3NNN 1bN", 4, 3, ()),
        ("1NNN 2NNN 3NNN 3NNT 3bNNNNNN", 3, 3, ()),
        ("1NNN 2NN 2bNNN", 2, 1, ()),
        ("2bNNN", 1, 3, ()),
    ],
)
def test_who_counts_toward_an_escalation(history, dose, size, waiting_for):
    decision = run(crm(), history).recommend()
    assert (decision.dose, decision.cohort_size, decision.waiting_for) == (dose, size, waiting_for)
    assert all(f"waits for patient {x}" in decision.reason for x in waiting_for)


def test_the_wait_can_be_shortened_or_dropped():
    for options in {"rules": (WaitForCohort(2),)}, {"without": "evaluable"}:
        assert run(crm(**options), "1NNN 2NPN").recommend().dose == 3


def test_backfill_informs_the_posterior_and_can_only_tighten_a_rate():
    assert_allclose(*(run(crm(), x).curve()["mean"] for x in ("1NNN 2NNN 1bNT", "1NNN 2NNN 1NT")))
    design = crm(rules=(NoEscalationAboveRate(0.15),), without="no_escalation_after_toxicity")
    for history in "1NNN 2NNN 2NNT 2bNNNNNN", "1NNN 1NNN 1NNN 2NNN 2NNN 2bTTN":
        assert "no_escalation_above_rate excludes" in run(design, history).recommend().reason


def test_the_selection_does_not_depend_on_the_last_cohort():
    cohorts = ["1NNN", "2NNN", "3NNN", "4NNT", "4NNN", "4NTN", "1NNN"]
    histories = (" ".join(cohorts[k:] + cohorts[:k]) for k in range(7))
    assert {run(crm(), history).select() for history in histories} == {4}
    assert run(crm(), "1NNN 2NNN 3PPP 3bNNN").select() == 2


def test_a_pending_patient_is_updated_by_id():
    trial = Trial(crm())
    trial.observe(1, [0, "pending", 0], patient=["a", "b", "c"])
    assert trial.recommend().waiting_for == ("b",)
    for attempt in lambda: trial.update("b", 2), lambda: trial.observe(1, 0, patient="a"):
        with pytest.raises(DataError):
            attempt()
    trial.update("b", 0)
    assert trial.recommend() == run(crm(), "1NNN").recommend()


def test_cheungs_time_to_event_example():
    """Cheung (2011), Dose Finding by the Continual Reassessment Method, page 124."""
    trial = Trial(Design(CRM, None, "plugin_closeness", [StartAt(3)], window=126))
    trial.observe(3, [0] * 4, follow_up=[73, 66, 35, 28])
    mean, variance = trial.posterior.beliefs[0].moments()
    assert_allclose([mean.item(), variance.item()], [0.490779, 1.032738], atol=2e-6)
    assert_allclose(trial.curve()["mean"], [0.07519, 0.11775, 0.18981, 0.27967, 0.38665], atol=1e-5)
    assert trial.recommend().dose == 4


def test_with_a_window_follow_up_must_add_up_and_a_late_toxicity_counts_at_once():
    trial = Trial(crm(window=28))
    trial.observe([1, 1, 1, 2, 2, 2], [0] * 6, follow_up=[28, 40, 28, 27, 20, 9], patient=range(6))
    assert trial.recommend().dose == 2 and "2.00 of 3" in trial.recommend().reason
    trial.update(5, 1, follow_up=10)
    assert trial.patients["weight"].tolist() == pytest.approx([1, 1, 1, 27 / 28, 20 / 28, 1])
    with pytest.raises(DataError, match="window="):
        Trial(crm()).observe(1, 0, follow_up=3)


def test_particles_weigh_the_pending_as_nodes_do():
    found = []
    for model in CRM, DoseResponse(CRM.pymc, target_response=0.25):
        trial = Trial(Design(model, LEVELS, "closeness", window=10, particles=20_000))
        trial.observe([3] * 12, [1] + [0] * 11, follow_up=np.linspace(1, 9, 12))
        found.append(trial.curve()["mean"])
    assert_allclose(*found, atol=0.006)


@pytest.mark.parametrize(("token", "options"), [(0.001, {}), (0.001, {"placebo": 0.001}), (0, {})])
def test_placebo_patients_never_set_the_last_dose(token, options):
    trial = Trial(Design(BLRM, [token, 25, 50, 75, 100], cohort_size=4, **options))
    trial.observe([token, 25, 25, 25, token, 50, 50, 50], [0] * 8, [1] * 4 + [2] * 4)
    assert trial.recommend().dose == 75 and token not in trial.recommend().table.index
    assert (trial.patients["role"] == "placebo").sum() == 2


def test_a_toxicity_on_a_placebo_that_the_model_cannot_take_is_said():
    trial = Trial(crm(placebo=0))
    trial.observe([0, 1, 1, 1], [1, 0, 0, 0])
    assert trial.recommend().dose == 2 and "placebo had a toxicity" in trial.problems[0]


def test_a_dose_off_the_protocol_needs_its_consent():
    with pytest.raises(DataError, match="other_doses"):
        Trial(Design(BLRM, [25, 50])).observe(30, 0)
    (trial := Trial(Design(BLRM, [25, 50], other_doses=True))).observe(30, 0)
    assert "not one of the protocol's" in trial.recommend().reason


def test_cohorts_grow_with_the_dose_or_after_a_toxicity():
    design = Design(CRM, cohort_size=[1, 1, 2, 3, 3], cohort_size_after_toxicity=3)
    sizes = [run(design, x).recommend().cohort_size for x in ("", "1N", "1N 2N", "1N 2N 3NT")]
    assert sizes == [1, 1, 2, 3]
    decision = run(design, "1N 1N 1N 1N 1N 2T").recommend()
    assert decision.dose == 2 and decision.cohort_size == 2  # to fill the cohort


@pytest.mark.parametrize(
    ("history", "stops"),
    [("3NNT 3NNN", False), ("1NNN 2NNN 3NNT 3NNT", True), ("1NNN 1NNN 2NNN 3NNN", False)],
)
def test_stopping_rules_combine(history, stops):
    rule = (MaxSubjects(12) & EnoughAtDose(6) & OnTarget(0.2)) | MaxSubjects(30)
    decision = run(Design(CRM, rules=[rule], cohort_size=3), history).recommend()
    assert decision.stop == stops and not decision.unsafe


def test_a_joined_rule_is_unsafe_only_when_its_safety_part_fires():
    design = Design(CRM, rules=[StopForToxicity() | MaxSubjects(4)], without="toxicity_stop")
    assert run(design, "1TTT").recommend().unsafe and run(design, "1NNNN").select() == 1
    with pytest.raises(TypeError, match="with & and"):
        _ = StopForToxicity() or MaxSubjects(4)


def test_a_published_boin_trial():
    """As in the tests of the R package escalation."""
    cohorts = ["1NNN", "2NNN", "3NTT", "2NTN", "3NNN", "3NNN", "4TTT", "3NTN", "3NNT", "3TNN"]
    for k, cohort in enumerate([*cohorts, "3"]):
        trial = run(BOIN(LEVELS, 0.3), " ".join(cohorts[:k]))
        assert trial.recommend().dose == int(cohort[0])
    assert trial.select() == 3


@pytest.mark.parametrize(
    ("history", "dose", "selected"),
    [
        ("1NNN 2NTN", 2, 1),
        ("1NNN 2NTN 2NNP", 2, 1),
        ("1NNN 2NTN 2NNN", 3, 2),
        ("1NNN 2TPT", None, 1),
        ("1NNN 2TNT 1NNN", None, 1),
        ("1NNN 2NNN 3NNN 2bTTT", None, 1),
        ("1TTN", None, None),
    ],
)
def test_three_plus_three_in_a_trial(history, dose, selected):
    trial = run(ThreePlusThree(LEVELS), history)
    assert (trial.recommend().dose, trial.select()) == (dose, selected)


def test_three_plus_threes_selection_probabilities_by_every_path():
    truth, found = [0.12, 0.27, 0.44, 0.53, 0.57], np.zeros(6)

    def follow(history, chance):
        trial = run(ThreePlusThree(LEVELS), history)
        if (dose := trial.recommend().dose) is None:
            found[int(trial.select() or 0)] += chance
            return
        p = truth[int(dose) - 1]
        for toxic, ways in enumerate([1, 3, 3, 1]):
            cohort = f"{dose:.0f}{'T' * toxic}{'N' * (3 - toxic)}"
            follow(f"{history} {cohort}", chance * ways * p**toxic * (1 - p) ** (3 - toxic))

    follow("", 1.0)
    assert_allclose(found, [0.12854, 0.38611, 0.36483, 0.10361, 0.01514, 0.00177], atol=6e-6)


@st.composite
def tables(draw):
    """A random trial, with cohorts of any size, all statuses, and backfill."""
    outcome = st.sampled_from([0] * 8 + [1, "pending", "NE"])
    cohort = st.tuples(
        st.integers(-1, 1), st.lists(outcome, min_size=1, max_size=4), st.integers(0, 5)
    )
    rows, level = [], 1
    for number, (step, outcomes, kind) in enumerate(
        draw(st.lists(cohort, min_size=1, max_size=8)), 1
    ):
        level = min(max(level + step, 1), 5)
        rows += [(number if kind else "BF", level, x) for x in outcomes]
    table = pd.DataFrame(rows, columns=["cohort", "dose", "dlt"], dtype=object)
    days = st.lists(st.sampled_from([3, 20, 28, 28, 28]), min_size=len(rows), max_size=len(rows))
    table = table.assign(patient=range(1, len(table) + 1))
    return table.assign(follow_up=draw(days)) if draw(st.booleans()) else table


def decision_for(table):
    trial = Trial(crm(window=28) if "follow_up" in table else crm())
    trial.observe_table(table)
    return trial.recommend(), trial.select()


@settings(max_examples=100)
@given(tables(), st.randoms())
def test_shuffling_labelled_rows_changes_nothing(table, random):
    shuffled = table.iloc[random.sample(range(len(table)), len(table))]
    (first, selected), (second, again) = map(decision_for, (table, shuffled))
    assert first == second and selected == again and first.table.equals(second.table)


@settings(max_examples=300)
@given(tables(), st.integers(0, 99), st.sampled_from([1, "pending"]))
def test_a_toxicity_or_a_pending_patient_never_raises_the_dose(table, row, change):
    worse, row = table.copy(), row % len(table)
    worse.loc[row, "dlt"] = 1 if table.loc[row, "dlt"] != 0 else change
    assert (decision_for(worse)[0].dose or 0) <= (decision_for(table)[0].dose or 0)


@given(
    tables(), st.sampled_from(["site", "Age", "comments", "Sex", "ECOG", "Tumour type"]), st.data()
)
def test_a_harmless_column_changes_nothing(table, header, data):
    cell = st.sampled_from(
        [0, 1, 64, "", "yes", "pending", "backfill", "20 mg", "2024-01-02", "NE"]
    )
    cells = data.draw(st.lists(cell, min_size=len(table), max_size=len(table)))
    (first, selected), (second, again) = map(decision_for, (table, table.assign(**{header: cells})))
    assert first == second and selected == again and header in second.account
