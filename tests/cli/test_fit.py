import subprocess
import sys

from matplotlib.image import imread

from posology.cli import main
from tests.crossovers import crossover
from tests.simulated import paper_study


def test_fit_prints_estimates_and_saves_a_picture(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    paper_study(3).assign(subject=lambda t: "$\\" + t.subject.astype(str) + "$").to_csv(
        "pk.csv", index=False
    )
    assert main(["fit", "pk.csv", "--draws", "100"]) == 0
    output = capsys.readouterr().out
    assert all(word in output for word in ("24 samples", "AUC₀₋₂₄", "Half-life", "Population mean"))
    assert imread("pk-report/curves.png").std() > 0.05
    assert {"report.html", "exposure.csv", "doses.csv", "fit.nc"} <= {
        x.name for x in tmp_path.glob("*/*")
    }


def test_fit_prints_a_crossovers_ratios_and_the_covariates(tmp_path, capsys):
    table = crossover(1, sequences=(("RT", 3), ("TR", 3)), dropouts=0)
    table.assign(weight=50 + 5 * table["subject"]).to_csv(path := tmp_path / "pk.csv", index=False)
    options = ["--covariates", "weight", "--route", "oral", "--draws", "20"]
    assert main(["fit", str(path), *options, "-o", str(tmp_path / "out")]) == 0
    output = capsys.readouterr().out
    assert all(x in output for x in ("“T” over “R”", "ANOVA ratio (%)", "weight", "exponent"))
    assert {"bioequivalence.csv", "covariate_effects.csv"} <= {x.name for x in tmp_path.glob("*/*")}


def test_bad_input_is_one_line_and_a_failure(tmp_path, capsys):
    assert main(["fit", str(tmp_path / "absent.csv")]) == 1
    assert capsys.readouterr().err.count("\n") == 1


def test_the_input_is_never_overwritten(tmp_path):
    path = tmp_path / "samples.csv"
    paper_study(3).to_csv(path)
    before = path.read_bytes()
    for output in path, tmp_path:
        assert main(["fit", str(path), "-o", str(output)]) == 1
    assert path.read_bytes() == before


def test_help_imports_no_heavy_library():
    code = "import sys, posology.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
