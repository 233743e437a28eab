import shlex

import numpy as np
import pandas as pd
import pytest

from posology.cli import main
from posology.data import read_responses
from posology.inference import fit

QUICK = "--shapes log-logistic --draws 400"


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    doses = np.array([0, 0.1, 0.3, 1, 3, 10, 30])
    noise = np.random.default_rng(1).normal(0, 2, (4, 7))
    signals = 100 / (1 + doses / np.array([[1], [1], [3], [3]])) + noise
    table = pd.DataFrame(signals.T, pd.Index(doses, name="µM"), ["A_1", "A_2", "B_1", "B_2"])
    table.to_csv("plate.csv", sep=";", decimal=",")

    def run(arguments):
        return main(["assay", *shlex.split(arguments)]), capsys.readouterr()

    return run


@pytest.mark.filterwarnings("ignore::posology.inference.ConvergenceWarning")
def test_the_command_answers_as_python_does(command, tmp_path):
    code, output = command(f"plate.csv {QUICK} --seed 3 --fractions 0.25 --reference b")
    options = {"shapes": ["log-logistic"], "draws": 400, "random_seed": 3, "progressbar": False}
    result = fit(read_responses("plate.csv"), **options)
    assert code == 0 and "in 2 groups" in output.out and "--group false pools" in output.out
    assert f"The EC50 of “A” is {result.effective_dose()['median'].iloc[0]:.3f} μM" in output.out
    folder = tmp_path / "plate-report"
    saved = pd.read_csv(folder / "effective_doses.csv")
    np.testing.assert_allclose(saved["median"], result.effective_dose(0.25)["median"])
    assert pd.read_csv(folder / "potency.csv")["median"].item() == pytest.approx(3, rel=0.25)
    assert (folder / "curves.png").exists()

    code, output = command(f"plate.csv {QUICK} --group false")
    assert code == 0 and "The EC50 is" in output.out and not (folder / "potency.csv").exists()
    assert "group=False" in (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.csv", "cannot read missing.csv"),
        ("plate.csv --response od", "--response 'od' does not name"),
        ("plate.csv --reference C", "--reference must be one of the groups ['A', 'B']"),
        ("plate.csv --shapes straight", "log-logistic"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(command, tmp_path, arguments, message):
    code, output = command(arguments)
    assert code == 1 and message in output.err and output.err.count("\n") == 1
    assert [x.name for x in tmp_path.iterdir()] == ["plate.csv"]


def test_a_percentage_is_not_a_fraction(command, capsys):
    with pytest.raises(SystemExit):
        command("plate.csv --fractions 50")
    assert "such as 0.1 for 10%" in capsys.readouterr().err
