import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose

from posology.data import read_concentrations
from posology.inference import fit
from posology.inference.display import estimate
from posology.models import PopulationGP
from posology.reports import plot_covariates, report
from tests.crossovers import OPTIONS, crossover

SMALL = {"draws": 40, "chains": 2, "tune": 60, "cores": 1, "random_seed": 1, "progressbar": False}
HOSTILE = "=<script>$\\x{</script>$"
WEIGHTS = np.array([50, 90, 62, 75, 55, 84, 68, 100])
pytestmark = pytest.mark.filterwarnings(
    "ignore::posology.inference.ConvergenceWarning",
    "ignore::posology.inference.DoubtWarning",
    "error::posology.inference.ExtrapolationWarning",
)


@pytest.fixture(scope="module")
def result():
    table = crossover(1, sequences=(("RT", 4), ("TR", 4)), dropouts=0)
    place = table["subject"] - 1
    table["weight"], table["score"], table["age"] = WEIGHTS[place], place - 2, 30 + place * 3 % 8
    table["site"] = np.where(place % 3, HOSTILE, "0 Leeds")
    table["conc"] *= 70 / table["weight"]
    table = table.rename(columns={"time": "time (h)", "conc": "conc (mg/L)"})
    study = read_concentrations(table, **OPTIONS)
    yield fit(PopulationGP(study, covariates=["weight", "score", "site"]), **SMALL)
    plt.close("all")


def test_the_page_prints_the_designs_tables_and_the_csv_keeps_their_numbers(result, tmp_path):
    page, ratios = report(result), result.bioequivalence()
    cmax = estimate(*100 * ratios.loc["cmax", ["median", "lower", "upper"]])
    text = re.sub(r"</?span.*?>", "", page.html)
    assert f"<td>{cmax}</td>" in text and "<td>AUC₀₋₂₄ (h·mg/L)</td>" in text
    assert "<script" not in page.html and "&lt;script&gt;" in page.html
    page.save_tables(tmp_path)
    names = {x.stem for x in tmp_path.iterdir()}
    assert not names & {"toxicokinetics", "dose_proportionality", "bioavailability"}
    saved = {x: pd.read_csv(tmp_path / f"{x}.csv") for x in names}
    assert_allclose(saved["bioequivalence"]["lower"], ratios["lower"], rtol=1e-12)
    assert saved["bioequivalence_printed"]["Model ratio (%)"][2] == cmax
    assert saved["covariate_effects"]["level"].dropna().str.startswith("'=").all()
    assert set(saved["covariate_screen"]["covariate"]) == {"age"}
    assert "cv" in saved["between_subjects"]


def test_a_crossovers_ratio_is_that_of_its_table(result):
    fields = ["median", "lower", "upper"]
    ratios = result.ratio("T", "R", prob=0.9).loc["all"]
    assert_allclose(ratios[fields], result.bioequivalence().loc[ratios.index, fields], rtol=0.03)


def test_the_forest_plot_draws_each_effect_as_a_ratio(result):
    ax = plot_covariates(result).axes[0]
    effects = result.covariate_effects().xs("clearance", level="quantity")
    power, rate, site = effects[["median", "lower", "upper"]].to_numpy()
    light, heavy = np.quantile(WEIGHTS, [0.05, 0.95]) / np.median(WEIGHTS)
    low, high = np.quantile(np.arange(8), [0.05, 0.95]) - 3.5
    expected = np.array([light**power, heavy**power, rate**low, rate**high, site])
    points, _, (bars,) = ax.containers[0]
    assert_allclose(points.get_xdata().astype(float), expected[:, 0])
    assert_allclose([x[:, 0] for x in bars.get_segments()], np.sort(expected[:, 1:]))
    assert ax.get_yticklabels()[1].get_text() == "weight 96.5 against 71.5"
    assert ax.get_title() == "Clearance"
