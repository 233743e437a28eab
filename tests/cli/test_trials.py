import ast
import re
import shlex
from pathlib import Path

import pytest

from posology.cli import main
from posology.cli.parser import _parser
from posology.inference import Design, MaxSubjects, Trial
from posology.models import DoseResponse

ROOT = Path(__file__).parents[2]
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
        ("format = 1", "format = 3", "format = 2"),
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
        word in output.out for word in ("3+3", "BOIN", "overdosed", "12.0 ± 0")
    )


def test_the_decision_opens_with_the_account_and_columns_can_be_chosen(command):
    outcomes = "dose,DLT,toxicity,site\n10,0,1,a\n10,0,1,a\n10,0,1,b\n"
    code, output = command(outcomes=outcomes)
    assert code == 1 and "choose one with --response, or set one aside with --ignore" in output.err
    named = PROTOCOL + '[columns]\ntoxicity = "DLT"\n'
    for options in {"protocol": named}, {}:
        flags = [] if options else ["--response", "DLT"]
        out = command("next", "p.toml", "o.csv", *flags, outcomes=outcomes, **options)[1].out
        assert out.startswith("Read toxicity from 'DLT', dose from 'dose'. Not used: 'toxicity', ")
        assert "3 of 3 patients count in full.\nGive 20" in out


@pytest.mark.parametrize(
    ("arguments", "sources"),
    [
        (["next", "a", "b"], ["data/responses", "data/tables", "inference/sequential/entry.py"]),
        (["fit", "a"], ["data/pk", "data/tables", "models/population/rows.py"]),
    ],
)
def test_the_command_takes_every_option_that_a_message_suggests(arguments, sources):
    paths = [ROOT / x for x in sources]
    trees = [
        ast.parse(x.read_text()) for p in paths for x in (p.glob("*.py") if p.is_dir() else [p])
    ]
    texts = [str(x.value) for tree in trees for x in ast.walk(tree) if isinstance(x, ast.Constant)]
    suggested = {name for text in texts for name in re.findall(r"(?:^| )([a-z_]+)=", text)}
    elsewhere = {"window", "placebo", "where", "given"}  # of protocols, samples and own models
    options = set(vars(_parser().parse_args(arguments)))
    assert len(suggested) > 8 and suggested - elsewhere <= options


@pytest.mark.parametrize(
    ("model", "dose"),
    [
        ('kind = "boin"\ntarget = 0.3', 20),
        ('kind = "3+3"', 20),
        ('kind = "crm"\ntarget = 0.25\nskeleton = { halfwidth = 0.05, guess = 3 }', 20),
        (
            'kind = "blrm"\ntarget = 0.25\nreference_dose = 40\n'
            "[model.quantiles]\ndoses = [10, 80]\n"
            "lower = [0.002, 0.1]\nmedian = [0.05, 0.45]\nupper = [0.3, 0.9]",
            20,
        ),
    ],
)
def test_every_kind_of_escalation_runs_from_a_protocol(command, tmp_path, model, dose):
    rules = "[rules.all]\nsample_size = { subjects = 3 }\nsubjects_at_dose = { subjects = 6 }"
    head = 'format = 1\ndoses = [10, 20, 40, 80]\ncohort_size = 3\nwindow = "4 weeks"'
    protocol = f"{head}\n[model]\n{model}\n{rules}"
    code, output = command(protocol=protocol, outcomes="dose,n,dlt\n10,3,0\n")
    assert code == 0 and f"Give {dose}" in output.out
    assert "Only when all" in (tmp_path / "o-report/report.html").read_text()


def test_simulate_takes_scenarios(command):
    arguments = "simulate p.toml --truth 0 0 0 1 --truth 1 1 1 1 --trials 5 --window 28"
    code, output = command(*shlex.split(arguments))
    assert code == 0 and all(x in output.out for x in ("scenario", "duration", "correct, %"))
