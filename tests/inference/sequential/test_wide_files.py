"""Files and protocols of trials with two outcomes, two drugs or strata."""

import pytest

from posology.cli import main
from posology.data import DataError, read_patients
from posology.inference import Design, NoSkipping, StartAt, Trial, read_protocol, simulate_trials
from posology.reports import plot_contour, plot_history, plot_tradeoff, report
from tests import designs
from tests.designs import PAIRS

EFFTOX = """format = 2
doses = [1, 2, 4, 6.6, 10]
cohort_size = 3
[model]
kind = "efftox"
mean = [-7.9593, 1.5482, 0.7367, 3.4181, 0, 0]
sd = [3.5487, 3.5018, 2.5423, 2.4406, 0.2, 1]
contour = [[0.5, 0], [1, 0.65], [0.7, 0.25]]
min_efficacy = 0.5
max_toxicity = 0.3
"""
COMBINATION = f"""format = 2
doses = {list(map(list, PAIRS))}
cohort_size = 3
[rules]
start = {{ dose = [0.5, 25] }}
[model]
kind = "combination"
""" + "\n".join(f"{name} = {value}" for name, value in designs.TWO_DRUGS.items())
CLEAN = "dose,dlt,efficacy/1,0,0/1,0,0/1,0,1/2,0,1/2,1,1/2,0,"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="patients.csv"):
        (tmp_path / name).write_text(
            text if name.endswith("toml") else text.replace("/", "\n").replace("|", "/")
        )
        return tmp_path / name

    return save


@pytest.fixture(scope="module")
def efftox():
    trial = Trial(Design(designs.efftox(), cohort_size=3))
    trial.observe([1, 1, 1, 2, 2, 2], toxicity=[0, 0, 0, 0, 1, 0], efficacy=[0, 0, 1, 1, 1, None])
    return trial


@pytest.fixture(scope="module")
def pairs():
    trial = Trial(Design(designs.combination(), PAIRS, cohort_size=3))
    trial.observe([(0.5, 25)] * 3 + [(1, 25)] * 3, [0, 0, 0, 1, 0, 0])
    return trial


def read(like, path, **options):
    trial = Trial(like.design)
    trial.observe_table(path, **options)
    return trial


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "Dose (mg);Response;DLT/1;no;no/1;N;No/1;yes;no/2;Y;no/2;yes;yes/2;pending;no",
        "Trial 7//DOSE,Best overall response,Date of response,Toxicity/1,PD,,0/1,SD,,0"
        "/1,PR,2024-01-05,0/2,CR,2024-02-05,0/2,Partial response,2024-02-06,1/2,NE,,0",
        "dose,tox,eff,Evaluable for response/1,0,0,y/1,0,0,y/1,0,1,y"
        "/2,0,1,y/2,1,1,y/2,0,not done,n",
    ],
)
def test_two_outcomes_as_sites_write_them(efftox, saved, text):
    trial = read(efftox, saved(text))
    assert trial.outcomes.equals(efftox.outcomes) and "efficacy from" in trial.account


@pytest.mark.parametrize(
    "text",
    [
        "dose_1,dose_2,dlt/.5,25,0/.5,25,0/.5,25,0/1,25,1/1,25,0/1,25,0",
        "Dose level,Drug B (mg),Drug A (mg),n,DLTs/1,25,0.5,3,0/2,25,1,3,1",
        "Chemo (mg);Antibody (mg|kg);Patients;DLT/25;0,5;3;0/25;1;3;1",
        "Dose,DLT/0.5 mg|kg + 25 mg,0 of 3/1 mg|kg + 25 mg,1 of 3",
        "Dose (mg);DLT/0,5|25;0 of 3/1|25;1 of 3",
    ],
)
def test_two_drugs_as_sites_write_them(pairs, saved, text):
    assert read(pairs, saved(text)).outcomes.equals(pairs.outcomes)


def test_a_trial_that_has_not_begun_starts_at_the_lowest_dose(efftox, pairs, saved):
    assert read(pairs, saved("Patient,Drug A,Chemo (mg),DLT")).recommend().dose == (0.5, 25)
    assert read(efftox, saved("Patient,Dose,DLT,Response")).recommend().dose == 1


def test_a_trials_own_tables_read_back(efftox, pairs, saved):
    for trial in efftox, pairs:
        assert read(trial, trial.outcomes).recommend() == trial.recommend()
    assert read(pairs, saved("Level,DLT/1,0 of 3/4,1 of 3"), level="Level").outcomes.equals(
        pairs.outcomes
    )
    assert read(efftox, read_patients(saved(CLEAN), efficacy="efficacy")).outcomes.equals(
        efftox.outcomes
    )
    with pytest.raises(DataError, match="read without efficacy"):
        read(efftox, read_patients(saved(CLEAN)))


@pytest.mark.parametrize(
    ("like", "text", "message"),
    [
        ("efftox", "dose,dlt/1,0", "needs efficacy"),
        ("efftox", "dose,response/1,0", "who had a toxicity"),
        ("efftox", "dose,dlt,efficacy/1,0,uPR", "must be yes or no"),
        ("efftox", "dose,dlt,Responder,ORR/1,0,1,0", "could both be the efficacy"),
        ("efftox", "dose,n,dlt,efficacy/1,3,1,1", "who had both"),
        ("efftox", "dose,dlt,efficacy,Evaluable for response/1,0,0,no", "cannot be evaluated"),
        ("efftox", "dose,dlt,efficacy/1,,1", "no value"),
        ("pairs", "dose,dlt/1,0", "each of 2 drugs"),
        ("pairs", "a,b,dlt/1,25,0", "each of 2 drugs"),
        ("pairs", "dose a,dose b,dose c,dlt/1,25,3,0", "each of 2 drugs"),
        ("pairs", "dose a,dose b,dlt/1,25,0/1,,0", "no value"),
        ("pairs", "dose a,dose b,dlt/1,25,0/25,1,0", r"row 3.* 25 \+ 1 is not one of"),
        ("pairs", "dose a,dose b,schedule,dlt/1,25,QD,0/1,25,BID,0", "second drug or schedule"),
    ],
)
def test_a_file_that_lacks_what_the_model_needs_is_refused(request, saved, like, text, message):
    trial = Trial(request.getfixturevalue(like).design)
    with pytest.raises(DataError, match=message):
        trial.observe_table(saved(text))
    assert trial.patients.empty


def test_drugs_that_could_be_either_way_round_are_asked_about(pairs, saved):
    trial = Trial(Design(pairs.model, [(1, 1), (1, 2), (2, 1)]))
    path = saved("Chemo (mg),Antibody (mg),DLT/1,2,0")
    with pytest.raises(DataError, match="in either order"):
        trial.observe_table(path)
    trial.observe_table(path, dose=["Antibody", "Chemo"])
    assert trial.patients["dose"].tolist() == [(2, 1)]


def test_strata_from_a_file_under_a_protocol(saved):
    text = """format = 2
        doses = [1, 2, 4]
        cohort_size = 3
        utility = "interval"
        rules = { start = {}, no_skipping = {} }
        columns = { group = "Fitness" }"""
    design = read_protocol(saved(text, "protocol.toml"), designs.subgroups())
    assert design.rules[1:] == (StartAt(), NoSkipping())
    trial = Trial(design)
    trial.observe_table(saved("Fitness,cohort,dose,n,dlt/Fit,2,2,3,0/FRAIL,1,1,3,1/fit,1,1,3,0"))
    assert trial.outcomes.groupby("group")["dose"].agg(list).to_dict() == {
        "fit": [1, 1, 1, 2, 2, 2],
        "frail": [1, 1, 1],
    }
    page = report(trial.at(group="frail"))
    assert page.title == "Dose decision after 3 patients with group frail"
    plain = Trial(Design(design.model, design.doses))
    with pytest.raises(DataError, match="needs group"):
        plain.observe_table(saved("dose,dlt/1,0"))
    plain.observe_table(saved("dose,dlt/1,0"), given={"group": "frail"})
    assert (
        plain.outcomes["group"].tolist() == ["frail"]
        and "Give" in report(plain.at(group="fit")).answer
    )


def test_the_commands(efftox, pairs, saved, tmp_path, capsys):
    out = ["-o", str(tmp_path / "out")]
    protocol = str(saved(EFFTOX, "efftox.toml"))
    assert main(["next", protocol, str(saved(CLEAN)), *out]) == 0
    assert efftox.recommend().reason in capsys.readouterr().out
    assert "P(efficacy &gt; 0.5)" in (tmp_path / "out/report.html").read_text()
    truth = [
        "--truth",
        *["0.1", "0.1", "0.2", "0.3", "0.5"],
        "--trials",
        "4",
        "-o",
        str(tmp_path / "runs"),
    ]
    assert main(["simulate", protocol, *truth]) == 1
    efficacy = map(str, designs.EFFTOX_TRUTH["efficacy"])
    assert main(["simulate", protocol, *truth, "--efficacy", *efficacy]) == 0
    assert "true utility" in capsys.readouterr().out
    files = [str(saved(COMBINATION, "two.toml")), str(saved("x,y,n,dlt/25,0.5,3,0/25,1,3,1"))]
    assert main(["next", *files, *out]) == 1
    assert "--dose 'first' --dose 'second'" in capsys.readouterr().err
    assert main(["next", *files, "--dose", "y", "--dose", "x", "--pathways", "1", *out]) == 0
    printed = capsys.readouterr().out
    assert pairs.recommend().reason in printed and "Highest tolerable doses: " in printed
    assert read(pairs, tmp_path / "out/outcomes.csv").recommend() == pairs.recommend()


def test_the_plots_show_the_trials_numbers(efftox, pairs):
    table = efftox.recommend().table
    (star,) = (x for x in plot_tradeoff(efftox).axes[0].lines if x.get_label() == "next")
    expected = table.loc[efftox.recommend().dose, ["mean_efficacy", "mean_toxicity"]]
    assert star.get_xydata()[0] == pytest.approx(expected.tolist())
    (rings,) = (x for x in plot_history(efftox).axes[0].lines if x.get_label() == "efficacy")
    assert rings.get_xydata().tolist() == [[3, 1], [4, 2], [5, 2]]
    cells = {x.get_position(): x.get_text() for x in plot_contour(pairs).axes[0].texts}
    assert cells[1, 0].endswith(f"{pairs.curve([(1, 25)])['mean'].item():.0%}\n1 / 3")
    runs = simulate_trials(pairs.design, designs.PAIRS_TRUTH, 9, 3, 1, progressbar=False)
    page = report(runs)
    assert "nearest the target is 4 + 25" in page.answer and len(page.tables["trials"]) == 6
