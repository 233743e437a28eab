import numpy as np
import pandas as pd
import pytest

from posology.data.pk.covariates import find_covariate, without_groups_of


@pytest.mark.parametrize(
    "cells",
    [
        ["70.5", "80", "."],
        ["70,5", "80", "NA"],
        ["70.5 kg", "80 kg", ""],
        ["70.5 lb", "80 lb", "unknown"],
        ["70.5", "80", "-99"],
        ["70.5", "80", "#DIV/0!"],
        ["70.5", "80", "refused"],
    ],
)
def test_numbers_as_people_write_them(read, cells):
    rows = " / ".join(f"{k};1;5;{x}" for k, x in enumerate(cells, 1))
    study = read(f"id;time;conc;Weight / {rows}")
    expected = pd.DataFrame({"Weight": [70.5, 80, np.nan]}, pd.Index([1, 2, 3], name="subject"))
    pd.testing.assert_frame_equal(study.covariates, expected)
    assert ("-99" in " ".join(study.notes)) == ("-99" in cells)


def test_text_has_one_spelling_and_may_be_missing(read):
    study = read("id,time,conc,race,sex / a,1,5,Asian,m / b,1,5,ASIAN,Female / c,1,5,.,M")
    assert study.covariates["race"].fillna("?").tolist() == ["Asian", "Asian", "?"]
    assert study.covariates["sex"].to_dict() == {"a": "M", "b": "F", "c": "M"}


def test_the_baseline_is_the_earliest_value_and_may_be_a_dose_row(read):
    rows = "1,24,.,2,72,. / 1,0,100,.,70,40 / 1,1,.,5,71,. / 2,0,100,.,.,50 / 2,1,.,4,60,."
    study = read(f"ID,TIME,AMT,DV,WT,AGE / {rows}")
    assert study.covariates.to_dict("list") == {"WT": [70, 60], "AGE": [40, 50]}
    assert study.changing == ("WT",)


def test_the_baseline_is_in_the_first_period(read):
    study = read("id,period,time,conc,WT / 1,2,1,5,75 / 1,1,2,4,70")
    assert study.covariates["WT"].tolist() == [70]


def test_a_value_written_once_outlives_its_row(read):
    study = read("id,time,conc,WT / 1,0,.,70 / 1,1,5, / 2,1,9,80 / 2,2,4,", exclude=[4])
    assert study.covariates["WT"].to_dict() == {1: 70, 2: 80}


def test_ids_that_restart_keep_their_own_values(read):
    rows = [
        f"{k},{dose},{time},{'5,' if time else f'.,{dose + k}'}"
        for dose in (10, 20)
        for k in (1, 2)
        for time in (0, 1, 2)
    ]
    study = read(" / ".join(["id,dose,time,conc,BW", *rows]))
    assert study.covariates["BW"].to_dict() == {
        "1 (dose 10)": 11, "2 (dose 10)": 12, "1 (dose 20)": 21, "2 (dose 20)": 22,
    }  # fmt: skip


def test_sex_is_a_covariate_even_where_it_makes_groups(read):
    rows = [f"{k},{time},5,{'MF'[k % 2]}" for k in range(6) for time in (1, 2)]
    study = read(" / ".join(["id,time,conc,Gender", *rows]))
    assert list(study.factors) == ["sex"] and find_covariate(study, "sex") == "Gender"
    assert without_groups_of(study, ["sex"]).factors is None
