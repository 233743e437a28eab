"""Assays with no model, and designs in log dose. The data are simulated, unless they are cited."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp, softmax

from posology.data import DataError, read_responses
from posology.inference import Design, PreciseTarget, Trial, fit, read_protocol
from posology.models import DoseResponse
from tests import dilutions

pytestmark = pytest.mark.filterwarnings("ignore::posology.inference.DoubtWarning")
QUIET, ONE = {"random_seed": 1, "progressbar": False}, {"shapes": ["log-logistic"]}
LADDER = np.array([1.75, 5.5, 17.5, 55, 175, 550, 2000])


def covers(rows, true):
    return np.all((rows["lower"] <= true) & (true <= rows["upper"]))


def tanks(lc50, control=0.15, hill=2.0, size=200, doses=(0, 1, 2, 4, 8, 16, 32)):
    doses = np.array(doses, float)
    dead = size * (control + (1 - control) * doses**hill / (doses**hill + lc50**hill))
    return pd.DataFrame({"conc": doses, "n": size, "dead": dead.round()})


def wells(ec50, hill=1.5, seed=0, bump=0.0):
    doses = dilutions.DOSES
    mean = 10 + 90 / (1 + (doses / ec50) ** hill) + bump * np.isclose(doses, doses[15])
    noise = 3 * np.random.default_rng(seed).normal(size=len(doses))
    return pd.DataFrame({"conc": doses, "viability": mean + noise})


def test_an_lc50_allows_for_deaths_among_the_controls():
    result = fit(read_responses(tanks(10)), **ONE, **QUIET)
    assert result.quantity() == "LC50" and not result.problems
    assert_allclose(result.effective_dose([0.1, 0.5])["median"], [10 / 3, 10], 0.05)
    assert_allclose(result.slope()["median"], [2, 2 * np.log(10) / 1.596], 0.08)
    alone = fit(DoseResponse.binary((0, 32)), tanks(10), **QUIET)
    absolute = fit(DoseResponse.binary((0, 32), level=0.5), tanks(10), **QUIET)
    assert_allclose([x.target()["median"] for x in (alone, absolute)], [10, 10 * 0.7**0.5], 0.03)


def test_ecx_and_evidence_agree_with_quadrature():
    table, model = tanks(10, 0, size=10, doses=(2, 4, 8, 16, 32)), DoseResponse.binary((2, 32))
    result, data = fit(model, table, **QUIET), model.pymc
    grid = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    centre = data["ec50_centre"].get_value() + data["ec50_spread"].get_value() * grid[:, None]
    hill = np.exp(data["usual_log_hill"].get_value() + 0.85 * grid)
    z = hill[..., None] * (np.log(table["conc"].to_numpy()) - centre[..., None])
    dead = table["dead"].to_numpy()
    logs = -(np.logaddexp(0, -z) @ dead + np.logaddexp(0, z) @ (10 - dead))
    ec10, weights = np.exp(centre - np.log(9) / hill).ravel(), softmax(logs).ravel()
    expected = np.quantile(ec10, [0.5, 0.025, 0.975], weights=weights, method="inverted_cdf")
    assert_allclose(result.effective_dose(0.1).iloc[0, :3].astype(float), expected, 0.05)
    assert result.log_evidence == pytest.approx(logsumexp(logs) - np.log(logs.size), abs=0.06)


def test_a_benchmark_dose_agrees_with_the_epas():
    """BMDS's example: the log-logistic's 10% extra risk is at 68.4, with a lower limit of 59.8."""
    table = pd.DataFrame({"dose": [0, 50, 100, 150, 200], "n": 100, "affected": [0, 5, 30, 65, 90]})
    found = fit(DoseResponse.binary((0, 200)), table, **QUIET).benchmark_dose(0.1)
    assert_allclose(found[["median", "lower"]], [68.4, 59.8], 0.04)


def test_tanks_that_differ_widen_the_interval():
    same = pd.concat([tanks(10, size=50)] * 4, ignore_index=True)
    unlike = pd.concat([tanks(x, size=50) for x in (5, 8, 12.5, 20)], ignore_index=True)
    narrow, wide = (fit(read_responses(x), **ONE, **QUIET).effective_dose() for x in (same, unlike))
    assert covers(wide, 10) and wide["sd"].item() > 1.5 * narrow["sd"].item()


@pytest.mark.slow
def test_shapes_are_averaged_by_their_evidence():
    table, true = dilutions.series("weibull-1", 3)
    result = fit(read_responses(table), **QUIET)
    assert result.quantity(0.1) == "IC10" and covers(result.effective_dose([0.1, 0.5]), true)
    alone = [fit(read_responses(table), shapes=[x], **QUIET) for x in result.weights.index]
    assert_allclose(result.weights, softmax([x.fits["all"].log_evidence for x in alone]))
    assert result.idata["log_likelihood/response"].shape == (2, 800, 24)
    dose = table["conc"]  # Brain and Cousens's own curve
    table["viability"] = wells(1e6)["viability"] * (1 + 8 * dose) / (1 + (dose / 0.3) ** 1.6)
    raised = fit(read_responses(table), **QUIET)
    assert raised.weights["hormesis"] > 0.9


@pytest.fixture(scope="module")
def plate():
    curves = {"B": wells(0.2, seed=4), "A": wells(0.8, seed=5), "steep": wells(0.8, 5, seed=2)}
    return pd.concat(curves, names=["compound"]).reset_index(0).reset_index(drop=True)


def test_each_compound_has_a_curve_with_potency_and_parallelism(plate):
    result = fit(read_responses(plate), **ONE, **QUIET)
    found = result.effective_dose([0.1, 0.5])
    assert found.index.tolist()[:3] == [("B", 0.1), ("B", 0.5), ("A", 0.1)]
    assert_allclose(found.xs(0.5, level="fraction")["median"], [0.2, 0.8, 0.8], 0.12)
    assert covers(result.potency("b", "A"), 4)
    assert result.parallelism("A")["parallel"].to_dict() == {"B": True, "steep": False}
    bmd = 0.8 * (10 / 80) ** (1 / 1.5)  # where a tenth of the control's 100 is lost
    assert covers(result.benchmark_dose(0.1, 0.95).loc["A"], bmd)
    with pytest.raises(DataError, match="the curves"):
        fit(DoseResponse.continuous((0, 10), 50), plate, **QUIET)


@pytest.mark.slow
def test_a_shared_plateau_is_lent_to_a_curve_that_does_not_reach_it(plate):
    rows = plate[(plate["compound"] == "B") | (plate["compound"] == "A") & (plate["conc"] < 1.2)]
    apart, shared = (
        fit(read_responses(rows), shared=x, **ONE, **QUIET) for x in ((), ("control", "plateau"))
    )
    lent, own = (x.effective_dose().loc["A"] for x in (shared, apart))
    assert covers(lent, 0.8) and lent["sd"].item() < 0.6 * own["sd"].item()
    assert np.ptp(shared.summary()["median"].xs("plateau", level=1)) < 0.1


def test_logged_doses_give_the_same_answer_if_their_base_is_known():
    rows = wells(0.8).query("conc > 0")
    logged = pd.DataFrame({"log10 conc": np.log10(rows["conc"]), "viability": rows["viability"]})
    plain, unlogged = (fit(read_responses(x), **ONE, **QUIET) for x in (rows, logged))
    assert_allclose(*(x.effective_dose()["median"] for x in (plain, unlogged)), 0.02)
    with pytest.raises(DataError, match="does not say its base"):
        fit(read_responses(logged.rename(columns={"log10 conc": "log conc"})))


@pytest.mark.parametrize("predictor", [None, "emax"])
def test_a_constructor_is_right_on_a_dilution_series(predictor):
    options = {"fraction": 0.5, "response_range": (0, 100), "direction": "falling"}
    model = DoseResponse.continuous((0, 10), predictor=predictor, **options)
    result = fit(model, wells(0.1, hill=1), **QUIET)
    assert covers(result.target(), 0.1) and not result.problems


def test_lack_of_fit_flags_a_line_and_a_missed_rise():
    line = DoseResponse.continuous((0, 10), 50, predictor="linear", direction="falling")
    assert any("does not fit" in x for x in fit(line, wells(0.8), **QUIET).problems)
    missed = fit(read_responses(wells(2, bump=12)), **ONE, **QUIET)
    assert missed.lack_of_fit()["p_reversal"].iloc[0] < 0.01 and missed.problems
    flat = fit(read_responses(wells(1e6)), **ONE, **QUIET)
    assert "no clear trend" in flat.problems[0]


def decisions(design, unlog=lambda x: x):
    trial, rng, given = Trial(design, random_seed=1), np.random.default_rng(0), []
    while len(given) < 30 and not (decision := trial.recommend()).stop:
        given.append(unlog(decision.dose))
        trial.observe(decision.dose, rng.random() < expit(3 * np.log(given[-1] / 10)))
    return np.array(given), trial


@pytest.mark.parametrize("utility", [None, "target_variance", "hybrid"])
def test_doses_typed_as_logs_give_the_same_decisions(utility):
    plain = Design(DoseResponse.binary(LADDER[[0, -1]], predictor="log"), LADDER, utility)
    logs = np.log10(LADDER)
    logged = Design(DoseResponse.binary(logs[[0, -1]], predictor="linear"), logs, utility)
    given, _ = decisions(plain)
    assert_allclose(given, decisions(logged, lambda x: 10**x)[0])
    assert utility or given[1:].max() <= 55


def test_a_fold_width_stops_a_study_and_a_cost_spares_animals():
    model = DoseResponse.binary(LADDER[[0, -1]])
    given, trial = decisions(Design(model, LADDER, rules=[PreciseTarget(fold=4)]))
    assert len(given) < 30 and trial.target()["upper"] <= 4 * trial.target()["lower"]
    free, costly = (decisions(Design(model, LADDER, cost=x))[1] for x in (0, 2))
    assert costly.outcomes["response"].sum() < free.outcomes["response"].sum()


def test_a_protocol_of_format_1_keeps_its_line_its_level_and_its_utility(tmp_path):
    text = 'doses = [0, 1, 10]\n[model]\nkind = "binary"\ndose_range = [0, 10]\nbackground = true\n'
    designs = []
    for version in 1, 2:
        (path := tmp_path / "protocol.toml").write_text(f"format = {version}\n{text}")
        designs.append(read_protocol(path))
    found = [(x.name, x.model.fraction, x.utility_name) for x in designs]
    assert found == [("logit linear", None, "hybrid"), ("log-logistic", 0.5, "target_rank")]
