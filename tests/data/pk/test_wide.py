import pandas as pd
import pytest

from posology.data import DataError, read_concentrations


def rows(study):
    return study.samples[["subject", "time", "concentration"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "times",
    [
        "0.5;2",
        "5.0E-01;2",
        "0,5;2",
        "30 min;2 h",
        "T0.5;T2",
        "conc_0.5h;conc_2h",
        "Conc (0.5 h);Conc (2 h)",
    ],
)
def test_a_column_for_each_time(read, times):
    study = read(f"Animal;Weight;{times} / a;20;5;3 / b;25;6;<1 / Mean;22;5;3")
    assert rows(study) == [["a", 0.5, 5], ["a", 2, 3], ["b", 0.5, 6], ["b", 2, 1]]
    assert study.samples["censored"].tolist() == [False, False, False, True]
    assert study.covariates["Weight"].tolist() == [20, 25]


@pytest.mark.parametrize("ids", [["Rat 1", "Rat 2"], [101, 102], ["A", "B"]])
def test_a_column_for_each_subject(read, ids):
    a, b = ids
    study = read(f"Time (h),{a} (ng/mL),{b} (ng/mL),Mean,SD / 1,5,7,6,1.4 / 4,3,,3,")
    assert rows(study) == [[a, 1, 5], [b, 1, 7], [a, 4, 3]]
    assert study.units == {"time": "h", "concentration": "ng/mL"}
    assert study.notes[-1] == "Unused columns: Mean, SD."


def test_cells_are_named_by_line_and_column(read):
    text = "time,S1,S2 / 1,5,7 / 2,4,x / 4,3,2"
    with pytest.raises(DataError, match="row 3:S2"):
        read(text)
    assert read(text, exclude=["3:S2", 4]).samples.index.tolist() == ["2:S1", "2:S2", "3:S1"]


@pytest.mark.parametrize("times", ["1,EOI,4", "1,4,24 h*"])
def test_a_time_that_cannot_be_read_is_not_lost(read, times):
    with pytest.raises(DataError, match="stands with those for each time"):
        read(f"id,{times} / 1,5,7,3 / 2,4,3,2")


def test_lines_with_no_id_are_subjects():
    study = read_concentrations(pd.DataFrame({0.5: [5.0, 6.0], 2: [3.0, 4.0]}))
    assert rows(study) == [[0, 0.5, 5], [0, 2, 3], [1, 0.5, 6], [1, 2, 4]]


@pytest.mark.parametrize("headers", ["time,parent,metabolite", "id,T1,T2", "id,IL6,CD4"])
def test_other_columns_are_not_taken_for_subjects_or_times(read, headers):
    with pytest.raises(DataError, match="no concentration column"):
        read(f"{headers} / 1,5,7 / 2,4,3")
