import pytest

from posology.data import DataError


@pytest.mark.parametrize(
    "text",
    [
        "ID,TIME,AMT,DV / 1,0,100,. / 1,1,.,5 / 1,2,.,4",
        "#ID TIME AMT DV / 1 0. 100 0 / 1 1 0 5 / 1 2 0 4",
        "ID;TIME;DOSE;CONC / 1;8;100;. / 1;9;.;5 / 1;10;.;4",
        "ID,TIME,AMT,DV,EVID,CMT / 1,0,100,0,101,1 / 1,1,0,5,0,2 / 1,1.5,0,0,2,2 / 1,2,0,4,0,2",
        "C,ID,TIME,AMT,DV,MDV / .,1,0,100,0,1 / .,1,1,0,5,0 / C,1,1,0,9,0 / .,1,2,0,4,0 / .,1,3,0,0,1",  # noqa: E501
        "ID,TIME,AMT,DV / 1,08:15,100,. / 1,09:15,.,5 / 1,10:15,.,4",
        "id,time,dose,conc / 1,1,100,5 / 1,2,,4",
    ],
)
def test_dose_rows_give_the_dose_and_the_origin(read, text):
    assert read(text).samples.iloc[:, :5].to_numpy().tolist() == [
        [1, 1, 5, False, 100],
        [1, 2, 4, False, 100],
    ]


def test_cens_marks_the_limit(read):
    study = read("ID,TIME,AMT,Y,CENS,LIMIT / 1,0,9,.,0,. / 1,1,.,5,0,0 / 1,2,.,0.1,1,0")
    assert study.samples[["concentration", "censored"]].to_numpy().tolist() == [[5, 0], [0.1, 1]]


@pytest.mark.parametrize(
    "doses", ["1,0,10,.,2,24", "1,0,10,.,0,0 / 1,24,10,.,0,0 / 1,48,10,.,0,0"], ids=["addl", "rows"]
)
def test_days_of_a_regular_regimen_are_groups(read, doses):
    times = [1, 2, 8, 24.25, 47.5, 49, 50, 72]
    rows = " / ".join(f"1,{time},.,5,0,0" for time in times)
    study = read(f"ID,TIME,AMT,DV,ADDL,II / {doses} / {rows}")
    assert study.samples["time"].tolist() == [1, 2, 8, 0.25, 23.5, 1, 2, 24]
    assert study.samples["study_time"].tolist() == times
    assert study.samples["group"].tolist() == ["day 1"] * 3 + ["day 3"] * 5
    assert study.doses["time"].tolist() == [0, 24, 48]


def test_a_reset_starts_a_period(read):
    study = read("ID,TIME,AMT,DV,EVID / 1,0,10,.,1 / 1,1,.,5,0 / 1,0,20,.,4 / 1,1,.,9,0")
    assert study.samples[["subject", "time", "dose"]].to_numpy().tolist() == [
        [1, 1, 10],
        [1, 1, 20],
    ]


@pytest.mark.parametrize(
    ("column", "cell", "options", "expected"),
    [
        ("RATE", 50, {}, ("infusion", 2)),
        ("RATE", 0, {}, (None, None)),
        ("TINF", 0.5, {}, ("infusion", 0.5)),
        ("ROUTE", "Oral gavage", {}, ("extravascular", None)),
        ("ROUTE", "IV", {}, (None, None)),
        ("WT", 70, {"route": "IV bolus"}, ("bolus", None)),
        ("WT", 70, {"infusion_time": 1}, ("infusion", 1)),
    ],
)
def test_routes(read, column, cell, options, expected):
    study = read(f"ID,TIME,AMT,DV,{column} / 1,0,100,.,{cell} / 1,1,.,5,.", **options)
    assert (study.route, study.infusion_time) == expected


@pytest.mark.parametrize("options", [{"route": "iv"}, {"route": "po", "infusion_time": 1}])
def test_unclear_routes_are_refused(read, options):
    with pytest.raises(DataError, match="infusion"):
        read("id,time,conc / 1,1,5", **options)


def test_hours_within_a_day_are_not_a_running_time(read):
    text = "id,day,time,amt,dv / 1,1,0,5,. / 1,1,1,.,4 / 1,2,1,.,2"
    with pytest.raises(DataError, match=r"row 4.*too early"):
        read(text)
    assert read(text, time=("day", "time")).samples["time"].tolist() == [1, 25]
