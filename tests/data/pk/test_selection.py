import pytest

from posology.cli.parser import _parser
from posology.data import DataError

TABLE = "id,time,conc,site / 1,0.5,5,A / 1,2,oops,A / 2,0.50,6,B / 2,2,3,B / 3,2,4,B"


@pytest.mark.parametrize(
    ("exclude", "rows", "note"),
    [
        ([3, 6], [2, 4, 5], "2 rows (3, 6), as asked"),
        (3, [2, 4, 5, 6], "row 3, as asked"),
        ({"subject": [1, 3]}, [4, 5], "of subjects 1, 3, as asked"),
        ({"site": "a"}, [4, 5, 6], "whose site is 'a', as asked"),
        ([3, {"time": 0.5}], [5, 6], "whose time is 0.5, as asked"),
    ],
)
def test_exclusions_are_named_and_come_before_any_refusal(read, exclude, rows, note):
    study = read(TABLE, exclude=exclude)
    assert study.samples.index.tolist() == rows
    assert note in " ".join(study.notes)


@pytest.mark.parametrize(
    ("exclude", "problem"),
    [
        ([3, 17], "cannot exclude row 17"),
        ({"subject": [1, 9]}, "cannot exclude subject '9'"),
        ({"site": "C"}, "cannot exclude 'C'"),
        ({"ward": 1}, "does not name one of the columns"),
        ({"subject": [1, 2, 3]}, "no sample is left"),
    ],
)
def test_an_unknown_exclusion_is_an_error(read, exclude, problem):
    with pytest.raises(DataError, match=problem):
        read(TABLE, exclude=exclude)


def test_the_command_line_mixes_rows_and_subjects(read):
    options = _parser().parse_args(["fit", "pk.csv", "--exclude", "3", "subject=2"])
    assert read(TABLE, exclude=options.exclude).samples.index.tolist() == [2, 6]


def test_a_subject_is_excluded_by_the_label_that_the_study_gives(read):
    rows = [f"{k},{dose},{time},5" for dose in (10, 20) for k in (1, 2, 3) for time in (1, 2)]
    text = " / ".join(["id,dose,time,conc", *rows])
    study = read(text, exclude={"subject": "1 (dose 20)"})
    assert sorted(set(range(2, 14)) - set(study.samples.index)) == [8, 9]
    assert len(study.covariates) == len(study.doses) == 5
    with pytest.raises(DataError, match="full label"):
        read(text, exclude={"subject": 1})


def test_excluding_a_time_keeps_its_dose(read):
    study = read("ID,TIME,AMT,DV / 1,0,.,9 / 1,0,100,. / 1,1,.,5", exclude={"time": 0})
    assert study.samples.index.tolist() == [4] and study.doses["amount"].tolist() == [100]


def test_where_comes_before_the_faults_of_other_subjects(read):
    text = "STUDY,ID,TIME,AMT,DV,EVID / 1,1,0,100,.,1 / 1,1,1,.,5,0 / 2,,0,?,.,7 / 2,2,0,.,.,1"
    assert read(text, where={"STUDY": 1}).samples.index.tolist() == [3]


def test_where_drops_the_doses_of_another_study_with_the_same_ids(read):
    rows = "1,1,0,100,. / 1,1,30,.,5 / 2,1,0,50,. / 2,1,24,50,. / 2,1,25,.,3"
    study = read(f"STUDY,ID,TIME,AMT,DV / {rows}", where={"STUDY": 1})
    assert study.doses["amount"].tolist() == [100] and study.samples["time"].tolist() == [30]


def test_where_keeps_the_earlier_doses_on_one_clock(read):
    rows = "1,1,0,100,. / 1,1,1,.,5 / 2,1,24,100,. / 2,1,25,.,7"
    study = read(f"PART,ID,TIME,AMT,DV / {rows}", where={"PART": 2})
    assert study.doses["time"].tolist() == [0, 24]
