import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

from posology import reports
from posology.data import load, read_concentrations
from posology.inference import BOIN, Design, Trial, fit, simulate_trials
from posology.models import DoseResponse, PopulationGP
from posology.reports import report
from tests.compartments import SCENARIOS, Scenario, simulate
from tests.simulated import paper_study

QUIET = {"progressbar": False, "random_seed": 1}
SMALL = QUIET | {"draws": 40, "chains": 2, "cores": 1, "tune": 60}
HOSTILE = "=<script>$\\x{</script>$"
pytestmark = pytest.mark.filterwarnings(
    "ignore::posology.inference.ConvergenceWarning", "ignore::posology.inference.DoubtWarning"
)


def irregular():
    """Subject k has k boluses, and is sampled after the last."""
    drugs = [Scenario((1, 3, 7, 11), doses=k) for k in range(1, 7)]
    tables = [simulate(x, seed=x.doses, subjects=1)[0].assign(ID=x.doses) for x in drugs]
    return pd.concat(tables, ignore_index=True), {"route": "bolus", "group": False}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def population():
    table = paper_study(6).assign(arm=lambda t: np.where(t.subject > 3, HOSTILE, "b"))
    table = table.assign(subject=HOSTILE + table["subject"].astype(str)).rename(
        columns={"time": "time (h)"}
    )
    return fit(PopulationGP(read_concentrations(table, group="arm")), **SMALL)


@pytest.fixture(scope="module")
def trial():
    trial = Trial(Design(DoseResponse.crm([0.05, 0.12, 0.25, 0.4], 0.25), cohort_size=3))
    trial.observe([1, 1, 1, 2, 2, 2], [0, 0, 0, 0, 1, 0])
    return trial


def test_a_population_report_is_whole_in_one_file_and_keeps_text_as_text(population, tmp_path):
    page = report(population)
    assert "<script" not in page.html and "&lt;script&gt;" in page.html
    assert set(re.findall(r'(?:src|href)="(\w+):', page.html)) == {"data"}
    assert (
        page.html.index("Mean AUC")
        < page.html.index("Treat this with care")
        < page.html.index("R-hat</th>")
    )
    assert all(
        word in page.html
        for word in ("Monte Carlo error", "Pareto k", "predictive check", "random_seed: 1")
    )
    page.save_tables(tmp_path)
    saved = pd.read_csv(tmp_path / "subject_exposure.csv")
    assert saved["subject"].str.startswith("'=").all()
    np.testing.assert_allclose(saved["median"], population.exposure(by="subject")["median"])


@pytest.mark.parametrize("name", ["typical", "individuals", "predictive_check", "residuals"])
def test_population_plots_fill_a_given_axis_and_label_units(population, name):
    figure, (other, ax) = plt.subplots(1, 2)
    assert getattr(reports, f"plot_{name}")(population, ax=ax) is figure
    assert "time (h)" in {x.get_xlabel() for x in figure.axes} and not other.has_data()


def test_the_curve_that_is_drawn_is_the_fitted_one(population, trial):
    line = reports.plot_typical(population).axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), population.typical(line.get_xdata())["median"][0])
    bars = reports.plot_overdose(trial).axes[0].containers[0]
    np.testing.assert_allclose(bars.datavalues, trial.recommend().table["p_over"])


def test_groups_share_axes_and_predictions_lie_beside_their_samples(population):
    lines = reports.plot_groups(population, log=True).axes[0].lines
    for group, line in enumerate(lines):
        expected = population.typical(line.get_xdata())["median"][group]
        np.testing.assert_allclose(line.get_ydata(), expected)
    assert len(lines) == 2 and lines[0].axes.get_yscale() == "log"
    samples = population.samples
    _, own = (_marks(ax)["samples"] for ax in reports.plot_predictions(population).axes)
    np.testing.assert_allclose(own[:, 1], samples["concentration"])
    np.testing.assert_allclose(own[:, 0], population.predict(samples)["median"], rtol=0.02)


def test_the_classic_models_predictions_are_its_curves():
    table = paper_study(4).sample(frac=1, random_state=0)
    result = fit(PopulationGP.classic(read_concentrations(table)), **SMALL)
    found = result.fitted()
    np.testing.assert_allclose(found["individual"], result.predict(found)["mean"], rtol=0.02)
    typical = result.typical(np.unique(found["time"]))["mean"].sel(time=found["time"].to_numpy())
    np.testing.assert_allclose(found["population"], typical, rtol=0.02)


def test_the_checks_and_the_exposure_are_drawn_at_their_values(population):
    errors = reports.plot_residuals(population).axes[0].lines[-1].get_xydata()
    np.testing.assert_allclose(errors, population.prediction_errors()[["time", "npde"]])
    medians = _marks(reports.plot_predictive_check(population).axes[0])["median"]
    check = population.predictive_check().xs("p50", level="statistic").loc[population.groups[0]]
    np.testing.assert_allclose(medians, check.reset_index()[["time", "observed"]])
    ours, theirs = (x[0].get_xdata() for x in reports.plot_exposure(population).axes[0].containers)
    np.testing.assert_allclose(
        np.c_[ours, theirs].astype(float), population.classical()[["median", "bailer_auc"]]
    )
    curve = _marks(reports.plot_curves(population).axes[2])["curve"]
    own = population.individual(curve[:, 0], subjects=population.subjects[:1])["median"]
    np.testing.assert_allclose(curve[:, 1], own.squeeze())


def test_a_trials_plots_are_drawn_at_its_values(trial):
    line = reports.plot_utilities(trial).axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), trial.utilities())
    marks = _marks(reports.plot_history(trial).axes[0])
    assert marks["toxicity"].tolist() == [[5, 2]] and len(marks["no toxicity"]) == 5
    texts = [x.get_text() for x in reports.plot_pathways(trial, 1).axes[0].texts[1:]]
    assert texts == [f"{k} → {x:g}" for k, x in enumerate(trial.pathways(1)["dose_2"])]
    bars = reports.plot_target(trial).axes[0].patches
    assert sum(x.get_height() for x in bars) == pytest.approx(
        1 - trial.target()["p_outside"], abs=0.01
    )
    assay = Trial(Design(DoseResponse.binary((0, 10)))).after([1, 5, 9], [0, 1, 1])
    ess = _marks(reports.plot_smc(assay).axes[0])["ESS"][:, 1]
    np.testing.assert_allclose(ess, assay.idata["smc"]["ess"][0] / 2000)
    runs = simulate_trials(trial.design, [0, 0.25, 0.6, 0.9], trials=10, **QUIET)
    selected, treated = (
        x.containers[-1].datavalues for x in reports.plot_operating_characteristics(runs).axes
    )
    np.testing.assert_allclose(selected, [(runs["selected"] == x).mean() for x in (1, 2, 3, 4)])
    np.testing.assert_allclose(treated, [(runs["dose"] == x).sum() / 10 for x in (1, 2, 3, 4)])


def _marks(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_irregular_dosing_is_drawn_and_worded_as_such():
    table, options = irregular()
    result = fit(PopulationGP(read_concentrations(table, **options)), **SMALL)
    (ax,) = reports.plot_typical(result).axes
    assert "single dose" in ax.get_title() and "samples" not in _marks(ax)
    first, last = reports.plot_individuals(result, subjects=[1, 6], log=True).axes
    assert first.get_xlim()[1] < last.get_xlim()[1]
    marks, own = _marks(last), table.query("ID == 6")
    np.testing.assert_allclose(marks["samples"], own.query("EVID == 0")[["TIME", "DV"]])
    time, height = marks["curve"].T
    assert time[-1] == own["TIME"].max()
    jumps = time[1:][np.diff(height) > 1]
    np.testing.assert_allclose(jumps, own.query("EVID == 1")["TIME"][1:], atol=1e-3)
    np.testing.assert_allclose(marks["dose"][:, 0], own.query("EVID == 1")["TIME"])
    page = report(result)
    assert "after a single dose of 100" in page.answer and "for a single dose" in page.html
    assert len(page.tables["doses"]) == table["EVID"].sum()


@pytest.mark.parametrize(("last", "regular"), [(11, True), (120, False)])
def test_long_runs_of_doses_are_alike_only_if_the_drug_is_short_lived(last, regular):
    drugs = [Scenario((1, 3, 7, last), doses=k, interval=12) for k in range(7, 13)]
    tables = [simulate(x, seed=x.doses, subjects=1)[0].assign(ID=x.doses) for x in drugs]
    study = read_concentrations(pd.concat(tables, ignore_index=True), route="bolus", group=False)
    assert PopulationGP(study).form.profiles.regular.tolist() == [regular]


def test_wild_values_and_upper_limits_are_shown():
    table, options = simulate(SCENARIOS["oral"])
    table.loc[table["ID"] == 5, "DV"] /= 50
    table.loc[(table["ID"] == 2) & (table["TIME"] == 6), "DV"] /= 100
    table["DV"] = table["DV"].astype(object).mask(table["DV"] > 3.3, ">3.3")
    result = fit(PopulationGP(read_concentrations(table, **options)), **SMALL)
    marks = _marks(reports.plot_typical(result).axes[0])
    assert marks["wild"][:, 0].tolist() == [6] and set(marks["above this limit"][:, 1]) == {3.3}
    tables = report(result).tables
    assert tables["wild_samples"][["subject", "time"]].values.tolist() == [[2, 6]]
    assert tables["wild_subjects"]["subject"].tolist() == [5] and "ratio" in tables["mean_check"]


def test_a_classic_report_has_no_tables_of_the_default_model():
    page = report(fit(PopulationGP.classic(read_concentrations(paper_study(4))), **SMALL))
    assert "doses" in page.tables and not {"mean_check", "wild_samples"} & set(page.tables)


def test_trial_and_simulation_reports_open_with_their_answers(trial):
    assert trial.recommend().reason in report(trial).html
    runs = simulate_trials(
        {HOSTILE: trial.design, "b": BOIN([1, 2, 3, 4], 0.25)},
        [0, 0.25, 0.6, 0.9],
        trials=20,
        **QUIET,
    )
    page = report(runs)
    assert "nearest the target is 2" in page.html and "<script" not in page.html
    assert "simulate more trials" in page.problems[0]
    alone = simulate_trials(trial.design, [0, 0.25, 0.6, 0.9], trials=5, **QUIET)
    assert "nearest the target is 2" in report(alone).html


def test_assay_and_comparison_reports():
    fits = {
        x: fit(DoseResponse.binary((0, 10.2), predictor=x), load("finney"), draws=500, **QUIET)
        for x in ("linear", "log")
    }
    assert "The ED50 is 4.8" in report(fits["log"]).html
    assert "“log” predicts best" in report(fits).html
    other = fit(fits["log"].model, fits["log"].outcomes.iloc[1:], draws=100, **QUIET)
    with pytest.raises(ValueError, match="same data"):
        report(fits | {"other": other})


def test_a_decision_report_has_what_a_committee_signs():
    model = DoseResponse.blrm(60, [-1.386, 0], [[4, 0], [0, 1]], 0.25)
    trial = Trial(Design(model, [15, 30, 45, 60], cohort_size=3, window=28))
    trial.observe(
        [15] * 3 + [30] * 3, [0, 0, 0, 1, 0, 0], None, [28] * 5 + [7], patient=[*"abcde", HOSTILE]
    )
    page, decision = report(trial), trial.recommend()
    excluded = decision.table.index[decision.table["excluded_by"] != ""]
    assert len(excluded) and not any(f"{dose:g}" in page.answer for dose in excluded)
    assert "constant" not in page.html and "<script" not in page.html
    assert all(
        x in page.html for x in ("means -1.386 and 0, SDs 2 and 1", "Normal(0, 1)", "toxicities")
    )
    assert page.tables["patients"]["counts as"].tolist() == [1] * 5 + [0.25]
    row = trial.curve().sel(dose=30)
    shown = "{:.0%} ({:.0%} to {:.0%})".format(*(row[x].item() for x in ("mean", "lower", "upper")))
    assert page.tables["toxicity"]["toxicity (95% interval)"][1] == shown
