import shlex

import pytest

from posology.cli import main
from posology.inference import Design, MaxSubjects, Trial
from posology.models import DoseResponse

PROTOCOL = """
format = 1
doses = [10, 20, 40, 80]
cohort_size = 3

[model]
kind = "crm"
skeleton = [0.05, 0.12, 0.25, 0.4]
target = 0.25

[rules]
sample_size = { subjects = 12 }
"""
OUTCOMES = "dose,dlt,cohort\n10,0,1\n10,0,1\n10,0,1\n40,1,2\n40,0,2\n"


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, protocol=PROTOCOL, outcomes=OUTCOMES):
        files = {tmp_path / "p.toml": protocol, tmp_path / "o.csv": outcomes}
        for path, text in files.items():
            path.write_text(text)
        code = main(arguments or ["next", "p.toml", "o.csv"])
        assert all(path.read_text() == text for path, text in files.items())
        return code, capsys.readouterr()

    return run


def test_next_decides_as_python_does(command):
    model = DoseResponse.crm([0.05, 0.12, 0.25, 0.4], 0.25, doses=[10, 20, 40, 80])
    trial = Trial(Design(model, rules=[MaxSubjects(12)], cohort_size=3))
    trial.observe([10, 10, 10, 40, 40], [0, 0, 0, 1, 0])
    code, output = command("next", "p.toml", "o.csv", "--pathways", "1")
    assert code == 0 and repr(trial.recommend()) in output.out
    assert "2 of 3 subjects" in output.out and "toxicities_1" in output.out


def test_a_trial_not_yet_begun_starts_low(command):
    assert "Give 10" in command(outcomes="dose,response\n")[1].out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cohort_size", "cohort_sise", "unknown key 'cohort_sise': did you mean 'cohort_size'"),
        ("target", "traget", "'traget' in [model]"),
        ("sample_size", "samples_size", "unknown rule 'samples_size'"),
        ("subjects = 12", "", "needs subjects"),
        ("subjects = 12", 'subjects = "12"', "takes numbers"),
        ("target = 0.25", "target = [0.25]", "wrong shape"),
        ("format = 1", "format = 2", "format = 1"),
        ("= 3", "= 3 3", "line 4"),
        ("40,1,2", "40,2,2", "row 5, response 2"),
        ("40,0,2", "30,0,2", "row 6"),
    ],
)
def test_a_mistake_in_either_file_is_named_in_one_line(command, old, new, message):
    code, output = command(protocol=PROTOCOL.replace(old, new), outcomes=OUTCOMES.replace(old, new))
    assert code == 1 and message in output.err and output.err.count("\n") == 1 and not output.out


def test_simulate_compares_designs(command):
    code, output = command(
        *shlex.split("simulate p.toml --truth 0 0 0 1 --trials 20 --compare 3+3 boin")
    )
    assert code == 0 and all(
        word in output.out for word in ("3+3", "BOIN", "overdosed", "12.000 ± 0.000")
    )
