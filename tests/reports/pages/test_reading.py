"""What people read: numbers, verdicts, notebook displays, and the script that repeats it all."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot as plt

from posology.data import load, read_concentrations, read_responses
from posology.inference import (
    BOIN,
    Design,
    EnoughAtDose,
    MaxSubjects,
    PopulationFit,
    Trial,
    fit,
    simulate_trials,
)  # fmt: skip
from posology.inference.display import as_text, estimate, figure, readable
from posology.models import DoseResponse, PopulationGP
from posology.reports import report
from tests import designs
from tests.simulated import paper_study

SMALL = {"draws": 40, "chains": 2, "progressbar": False}
HOSTILE = "'<script>\"$x$"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def population(folder):
    table = paper_study(6).assign(arm=lambda t: np.where(t.subject > 3, HOSTILE, "b"))
    table.rename(columns={"time": "time (h)"}).to_csv(folder / "pk.csv", index=False)
    study = read_concentrations(folder / "pk.csv", group="arm", exclude=[5])
    fit(PopulationGP(study, priors={"noise_sd": 0.1}), tune=60, **SMALL).save(folder / "fit.nc")
    return PopulationFit.load(folder / "fit.nc")


def rivals(_):
    models = {x: PopulationGP.classic(load("indomethacin"), cv=x) for x in (0.1, 0.2)}
    return {f"CV {x}": fit(model, **SMALL) for x, model in models.items()}


def assay(_):
    return fit(load("nitrofen"), shapes=["log-logistic"], draws=100, progressbar=False)


def one_model(_):
    return fit(DoseResponse.binary((0, 10.2), predictor="log"), load("finney"), **SMALL)


def escalation(_):
    model = DoseResponse.crm(np.array([0.05, 0.12, 0.25, 0.4]), 0.25)
    trial = Trial(Design(model, rules=[MaxSubjects(9) & EnoughAtDose(6)], window="4 weeks"))
    trial.observe(1, [0, "pending", "not evaluable"], follow_up=[28, 7, 2], patient=[1, HOSTILE, 3])
    trial.observe(2, 0, role="backfill")
    trial.update(1, 1)
    return trial


def efftox(_):
    return Trial(Design(designs.efftox())).after([1, 2], toxicity=[0, None], efficacy=[None, 1])


def simulation(folder):
    rivals = [escalation(folder), BOIN([1, 2, 3, 4], 0.25)]
    return simulate_trials(rivals, [0.1, 0.2, 0.3, 0.5], 6, 5, progressbar=False)


@pytest.mark.parametrize(
    "make", [population, rivals, assay, one_model, escalation, efftox, simulation]
)
def test_a_report_reads_plainly_and_its_script_gives_it_again(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = make(tmp_path)
    page = report(result, fractions=[0.3])
    script = html.unescape(re.search(r"reproduce this</h2>\s*<pre>(.*?)</pre>", page.html, re.S)[1])
    exec(script, {})
    plt.close("all")
    assert (tmp_path / "report.html").read_text("utf-8") == page.html
    cells = " ".join(re.findall(r"<t[hd]>(.*?)</t[hd]>", page.html))
    assert not re.search(r"\de[+-]\d", cells) and "<script" not in page.html
    assert not re.search(r"<th>[^<]*_", page.html)
    if hasattr(result, "problems"):
        shown = result._repr_html_()
        assert page.problems == result.problems and "<script" not in shown and "<table" in shown
        assert all(html.escape(x) in shown for x in result.problems)


def test_a_script_names_what_it_cannot_hold():
    table = pd.DataFrame({"dose": [1, 2, 4], "n": 5, "dead": [0, 2, 5]})
    result = fit(DoseResponse.binary((1, 4)), read_responses(table), **SMALL)
    code = report(result).code
    assert "# First define your_source," in code
    exec(code.rpartition("\n")[0], names := {"your_source": table})
    assert names["result"].target().equals(result.target())


def test_estimates_have_three_figures():
    assert estimate(101.7, 89.6, 117.2) == "102 (90 to 117)"
    assert estimate(1.904e5, 1.5e5, 2.2e5) == "190,000 (150,000 to 220,000)"
    assert [figure(x) for x in (0.04, -2.5e-7, np.inf)] == ["0.0400", "-2.50 × 10⁻⁷", "∞"]
    table = pd.DataFrame({"median": [3.0], "lower": 2, "upper": 4.0, "sd": 1, "p_over": 0.304})
    text = as_text([readable(table.set_axis(pd.Index([1234.5], name="dose")), "EC50")])
    header, row = (" ".join(x.split()) for x in text.splitlines())
    assert header == "dose EC50 (95% interval) P(overdose)"
    assert row == "1234.5 3.00 (2.00 to 4.00) 30%"


@given(st.floats(1e-5, 9e9))
def test_a_figure_is_within_half_a_percent(x):
    assert float(figure(x).replace(",", "")) == pytest.approx(x, rel=0.00501)
