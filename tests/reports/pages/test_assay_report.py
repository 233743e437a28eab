import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

from posology import reports
from posology.data import read_responses
from posology.inference import Design, Trial, fit
from posology.inference.display import figure
from posology.models import DoseResponse
from posology.reports import report

QUIET = {"progressbar": False, "random_seed": 1}
SMALL = QUIET | {"shapes": ["log-logistic"], "draws": 400}
HOSTILE = "=<script>$\\x{</script>$"
DOSES = [0, 0.01, 0.1, 0.3, 1, 3, 10, 100]
pytestmark = pytest.mark.filterwarnings(
    "ignore::posology.inference.ConvergenceWarning", "ignore::posology.inference.DoubtWarning"
)


def plate(ic50s):
    doses, rng = np.repeat(DOSES, 3), np.random.default_rng(1)
    wells = [
        pd.DataFrame({"compound": name, "conc (uM)": doses, "viability": 100 / (1 + doses / x)})
        for name, x in ic50s.items()
    ]
    table = pd.concat(wells, ignore_index=True)
    return table.assign(viability=table["viability"] + rng.normal(0, 3, len(table)))


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def pair():
    return fit(read_responses(plate({"A": 0.5, HOSTILE: 2})), **SMALL)


@pytest.fixture(scope="module")
def screen():
    ic50s = {f"C{k}": x for k, x in enumerate([1, 0.1, 5, 1e6, *np.geomspace(0.3, 3, 9)])}
    return fit(read_responses(plate(ic50s)), **SMALL)


@pytest.fixture(scope="module")
def lethal():
    return DoseResponse.binary((0, 100))


def marks(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def places(ax, doses, which=0):
    """How far along the axis the doses are drawn."""
    points = np.column_stack([doses, doses])
    return (ax.transData + ax.transAxes.inverted()).transform(points)[:, which]


def assert_log_with_control(ax, which=0):
    control, *dosed = places(ax, [0, 1, 10, 100], which)
    assert 0 < control < dosed[0] - 0.1 and dosed[-1] < 1
    assert dosed[1] - dosed[0] == pytest.approx(dosed[2] - dosed[1])
    assert [x.get_text() for x in ax.texts] == ["//"]


def test_each_panel_has_its_own_curve_data_and_control(pair):
    axes = reports.plot_dose_response(pair).axes
    for ax, curve in zip(axes, pair.fits.values(), strict=True):
        drawn = marks(ax)
        doses, heights = drawn["median"].T
        assert doses[0] < 0.01 and doses[-1] == 100
        np.testing.assert_allclose(heights, curve.curve(doses)["median"])
        np.testing.assert_allclose(drawn["_control"][:, 1], curve.curve(0)["median"].item())
        np.testing.assert_allclose(drawn["replicates"], curve.outcomes[["dose", "response"]])
        means = curve.outcomes.groupby("dose")["response"].mean().reset_index()
        np.testing.assert_allclose(ax.collections[-1].get_offsets(), means)
        assert drawn["IC50"][0, 0] == curve.target()["median"]
        assert_log_with_control(ax)
    assert (axes[0].get_xlabel(), axes[0].get_ylabel()) == ("dose (uM)", "viability")


def test_groups_choose_the_panels(screen):
    assert len(reports.plot_dose_response(screen).axes) == 12
    figure, (other, ax) = plt.subplots(1, 2)
    assert reports.plot_dose_response(screen, groups=["c12"], ax=ax) is figure
    assert ax.get_title() == "C12" and not other.has_data()
    with pytest.raises(ValueError, match="groups must be among"):
        reports.plot_dose_response(screen, groups=["D"])


def test_effective_doses_are_drawn_with_their_intervals(screen):
    (ax,) = reports.plot_effective_doses(screen, 0.2, groups=["C2", "C3", "C1"]).axes
    within, outside = ax.containers
    expected = screen.effective_dose(0.2).loc[["C2", "C1"]]
    np.testing.assert_allclose(within[0].get_xydata(), np.c_[expected["median"], [0, 2]])
    ends = np.array(within[2][0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, expected[["lower", "upper"]])
    assert outside[0].get_ydata().tolist() == [1] and outside[0].get_mfc() == "white"
    assert [x.get_text() for x in ax.get_yticklabels()] == ["C2", "C3", "C1"]
    assert "IC20" in ax.get_title()


def test_a_report_opens_with_each_curves_answer_and_keeps_text_as_text(pair, tmp_path):
    page = report(pair, fractions=[0.1, 0.5], risk=0.2, reference=HOSTILE)
    median, lower, upper = map(figure, pair.effective_dose().iloc[0][["median", "lower", "upper"]])
    assert page.answer.startswith(
        f"The IC50 of “A” is {median} uM (95% interval {lower} to {upper})"
    )
    assert "<script" not in page.html and "&lt;script&gt;" in page.html
    assert "random_seed: 1" in page.html
    page.save_tables(tmp_path)
    saved = {x.stem: pd.read_csv(x) for x in tmp_path.glob("*.csv")}
    assert all(set(x["group"]) <= {"A", f"'{HOSTILE}"} for x in saved.values())
    doses = saved["effective_doses"]
    assert doses["quantity"].tolist() == ["IC10", "IC50"] * 2
    np.testing.assert_allclose(doses["median"], pair.effective_dose([0.1, 0.5])["median"])
    np.testing.assert_allclose(saved["benchmark_doses"]["BMDL"], pair.benchmark_dose(0.2)["lower"])
    np.testing.assert_allclose(saved["slopes"]["median"], pair.slope()["median"])
    assert saved["potency"]["median"].item() == pytest.approx(4, rel=0.3)
    assert saved["parallelism"]["reference"].item() == f"'{HOSTILE}"
    assert len(saved["outcomes"]) == 48 and len(saved["dose_means"]) == 16


def test_many_curves_have_a_row_each(screen):
    page = report(screen)
    assert page.answer.startswith("Over 13 curves, the IC50 runs from 0.")
    assert page.answer.endswith("for “C2”. For 1 of them it is probably outside the doses.")
    summary = page.tables["summary"].set_index("group")
    np.testing.assert_allclose(summary["median"], screen.effective_dose()["median"])
    np.testing.assert_allclose(summary["BMDL"], screen.benchmark_dose()["lower"])
    assert summary["potency"]["C1"] == screen.potency("C1", "C0")["median"]
    assert summary["outside"][summary["outside"] != ""].to_dict() == {"C3": "above"}
    assert page.html.count("<table>") == 1 and len(page.tables["effective_doses"]) == 39


def test_a_control_of_zero_has_no_benchmark_dose():
    table = plate({"A": 1}).eval("viability = 100 - viability").rename(columns={"viability": "y"})
    page = report(fit(read_responses(table), **SMALL))
    assert page.answer.startswith("The EC50 is") and "benchmark_doses" not in page.tables
    assert "There is no benchmark dose: the control may be 0" in page.html


def test_a_single_model_names_its_quantity(lethal):
    table = pd.DataFrame({"conc": [0, 1, 3, 10, 30, 100], "n": 20, "dead": [1, 1, 4, 10, 17, 20]})
    result = fit(lethal, table, draws=500, chains=2, **QUIET)
    page = report(result)
    assert page.answer.startswith(f"The LC50 is {figure(result.target()['median'])} ")
    assert page.tables["effective_doses"]["quantity"].tolist() == ["LC10", "LC20", "LC50"]
    assert page.tables["dose_means"]["observed"].tolist() == (table["dead"] / 20).tolist()
    assert_log_with_control(reports.plot_dose_response(result).axes[0])
    (ax,) = reports.plot_target(result).axes
    assert ax.get_title().startswith("LC50") and ax.get_xscale() == "log"
    assert sum(x.get_height() for x in ax.patches) == pytest.approx(1, abs=0.01)


def test_a_sequential_assay_is_drawn_in_log_dose(lethal):
    trial = Trial(Design(lethal, [0, 1, 10, 100]), random_seed=1)
    assert "The ED50 is" in report(trial).answer
    trial.observe([0, 1, 100, 10], [0, 0, 1, 1])
    (ax,) = reports.plot_history(trial).axes
    assert_log_with_control(ax, which=1)
    assert marks(ax)["response"].tolist() == [[3, 100], [4, 10]]
    (ax,) = reports.plot_utilities(trial).axes
    assert_log_with_control(ax)
    dosed, control = (x.get_ydata() for x in ax.lines[:2])
    np.testing.assert_allclose([*control, *dosed], trial.recommend().table["utility"])
