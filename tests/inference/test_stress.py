"""Hard inputs, simulated. Each gives a right answer or says why it may not."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy.special import expit

from posology.data import read_concentrations
from posology.inference import ConvergenceWarning, Design, DoubtWarning, Trial, fit
from posology.models import DoseResponse, PopulationGP
from tests.simulated import paper_study

TIMES = np.array([0.5, 1, 2, 3, 4, 6, 8, 12, 24])
MICROSECOND = 1 / 3.6e9  # in hours
DOSES = np.tile(np.linspace(0, 100, 11), 4)


def oral(t):
    return 100 * (np.exp(-0.15 * t) - np.exp(-1.5 * t))


def table(curve=oral, times=TIMES, subjects=12, between=0.2, noise=0.1):
    """Subjects differ in level alone, and `curve` is their geometric mean."""
    rng, times = np.random.default_rng(0), np.broadcast_to(times, (subjects, np.shape(times)[-1]))
    levels = between * rng.normal(size=(subjects, 1))
    values = curve(times) * np.exp(levels - levels.mean() + noise * rng.normal(size=times.shape))
    subject = np.repeat(np.arange(1, subjects + 1), times.shape[1])
    return pd.DataFrame(
        {"subject": subject, "time": times.ravel(), "concentration": values.ravel()}
    )


def short_fit(model, *data, draws=150):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return fit(model, *data, draws=draws, chains=2, random_seed=1, progressbar=False)


def assert_covers(result, curve, times=TIMES):
    typical, exposure = result.typical(times, kind="median"), result.exposure(kind="median")
    assert ((typical["lower"] <= curve(times)) & (curve(times) <= typical["upper"])).all()
    grid = np.linspace(*exposure.loc["auc", ["start", "end"]], 20_001)
    assert (
        exposure.loc["auc", "lower"]
        <= np.trapezoid(curve(grid), grid)
        <= exposure.loc["auc", "upper"]
    )
    assert exposure[["median", "lower", "upper"]].notna().all(axis=None)
    assert np.isfinite(result.individual(times).to_dataarray()).all()
    return typical["median"].values


RIGHT = {
    "eight orders of magnitude": (lambda t: 1e4 * np.exp(-0.78 * t), {}),
    "eight orders, in two phases": (lambda t: 1e4 * np.exp(-2 * t) + 1e-2 * np.exp(-0.2 * t), {}),
    "pairs a microsecond apart": (oral, {"times": np.r_[TIMES, TIMES + MICROSECOND]}),
    "subjects a microsecond apart": (oral, {"times": TIMES + MICROSECOND * np.arange(12)[:, None]}),
    "a microsecond after the dose": (oral, {"times": np.r_[MICROSECOND, TIMES]}),
    "flat": (lambda t: 5 + 0 * t, {}),
    "flat, with no variation at all": (lambda t: 5 + 0 * t, {"between": 0, "noise": 0}),
    "no noise": (oral, {"noise": 0}),
    "a double peak": (
        lambda t: oral(t) + 60 * np.exp(-((t - 8) ** 2) / 2),
        {"times": np.r_[0.5, 1.5, 1:11, 12, 24]},
    ),
}


@pytest.mark.parametrize("name", RIGHT)
@pytest.mark.filterwarnings("error::posology.inference.DoubtWarning", "error::RuntimeWarning")
def test_a_hard_study_gives_the_true_curve(name):
    curve, design = RIGHT[name]
    result = short_fit(PopulationGP(read_concentrations(table(curve, **design))))
    assert assert_covers(result, curve) == pytest.approx(curve(TIMES), rel=0.1)


@pytest.mark.slow
def test_one_subject_with_5000_samples_has_their_own_curve():
    rows = table(times=np.linspace(0.1, 24, 5000), subjects=1)
    result = short_fit(PopulationGP(read_concentrations(rows)))
    assert_covers(result, oral)
    assert result.individual(TIMES)["median"].values[0] == pytest.approx(oral(TIMES), rel=0.03)
    assert not result.model_problems


@pytest.mark.parametrize(
    ("row", "factor", "sparse"),
    [
        (31, 1e3, False),
        (31, 1e-3, False),
        (31, 1e9, False),
        (27, 1e3, False),
        (35, 1e3, False),
        (30, 1e3, True),
    ],
)
def test_a_wild_value_is_named(row, factor, sparse):
    rows = table(subjects=24 if sparse else 12)
    rows = rows[rows.index % 9 == (rows["subject"] - 1) % 8] if sparse else rows
    rows.loc[row, "concentration"] *= factor
    with pytest.warns(DoubtWarning, match=f"wild value in row {row}: subject 4 has"):
        result = short_fit(PopulationGP(read_concentrations(rows)))
    assert "wild value" in repr(result)


def test_on_the_linear_scale_a_wild_value_is_named_and_a_high_one_is_not():
    rows = table()
    rows.loc[31, "concentration"] *= 1e-3
    assert "row 31" in short_fit(PopulationGP.classic(read_concentrations(rows))).model_problems[0]
    assert not short_fit(PopulationGP.classic(read_concentrations(paper_study()))).model_problems


def test_nearly_everything_censored_is_said():
    with pytest.warns(DoubtWarning, match="9.% of the samples are below the limit"):
        result = short_fit(PopulationGP(read_concentrations(table(subjects=6), lloq=70)))
    assert_covers(result, oral, np.array([1.0, 2.0]))  # where something was measured


@pytest.mark.parametrize(
    ("noise", "said"), [(5.0, "the prior of noise_sd"), (1e-4, "% of the samples are wild")]
)
def test_a_population_prior_far_from_the_truth_is_named(noise, said):
    prior = pm.LogNormal.dist(pm.math.log(pytensor.shared(np.array(noise))), 0.1)
    study = read_concentrations(table(times=np.r_[TIMES, 1.02 * TIMES]))  # which show the noise
    with pytest.warns(DoubtWarning, match=said):
        short_fit(PopulationGP(study, priors={"noise_sd": prior}))


def test_a_flat_prior_is_never_contradicted():
    model = PopulationGP.classic(
        read_concentrations(table()), priors={"lambda2_shift": pm.HalfFlat}
    )
    assert not short_fit(model).model_problems


def test_counts_over_eight_orders_of_magnitude_give_the_target():
    trial = Trial(Design(DoseResponse.count((0, 100), 1e4, predictor="linear"), DOSES))
    trial.observe(DOSES, np.random.default_rng(1).poisson(10 ** (0.08 * DOSES)))
    assert trial.target()["median"] == pytest.approx(50, abs=0.01)
    assert trial.recommend().dose in DOSES and not trial.problems


def _counts(rng, spread=0.0):
    return rng.poisson(100 * np.exp(0.03 * (DOSES - 45) + spread * rng.normal(size=len(DOSES))))


PROBLEMS = {
    "well above the fitted curve": (
        lambda: DoseResponse.binary((0, 100), priors={"intercept": pm.Normal.dist(-8, 0.3)}),
        lambda rng: 1 * (rng.random(len(DOSES)) < expit(0.1 * (DOSES - 45))),
    ),
    "contradict the prior of intercept": (
        lambda: DoseResponse.count((0, 100), 10, predictor="linear"),
        lambda rng: 10**4 * _counts(rng),
    ),
    "as much as Poisson": (
        lambda: DoseResponse.count((0, 100), 100, predictor="linear"),
        lambda rng: _counts(rng, 0.7),
    ),
    "Check for a wild one": (
        lambda: DoseResponse.count((0, 100), 100, predictor="linear"),
        lambda rng: np.where(np.arange(len(DOSES)) == 20, 50_000, _counts(rng)),
    ),
}


@pytest.mark.parametrize("message", PROBLEMS)
def test_an_assay_that_its_model_cannot_describe_says_so(message):
    model, responses = PROBLEMS[message]
    outcomes = pd.DataFrame({"dose": DOSES, "response": responses(np.random.default_rng(1))})
    with pytest.warns(DoubtWarning) as said:
        result = short_fit(model(), outcomes, draws=1000)
    assert any(message in str(x.message) for x in said)
    assert np.isfinite(result.target()).all()


@pytest.mark.slow
def test_a_large_study_of_a_two_phase_drug_converges():
    model = PopulationGP(read_concentrations(paper_study(300, seed=8)))
    assert not fit(model, cores=1, random_seed=1, progressbar=False).problems
