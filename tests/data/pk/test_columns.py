from itertools import product

import numpy as np
import pandas as pd
import pytest

from posology.data import DataError, read_concentrations


def crossover(header, levels, dosed=False):
    """Six subjects in two periods, of whom half have the levels in each order."""
    rows = pd.DataFrame(product(range(1, 7), [1, 2], [0, 1, 4]), columns=["id", "period", "time"])
    rows[header] = np.array(levels)[(rows["id"] + rows["period"]) % 2]
    rows["conc"] = np.where(rows["time"] > 0, 5.0, np.nan)
    return rows.assign(amt=100 * (rows["time"] == 0)) if dosed else rows.dropna()


@pytest.mark.parametrize("dosed", [False, True])
@pytest.mark.parametrize(
    ("header", "levels"),
    [("food", ["fasted", "fed"]), ("FED", [0, 1]), ("Injection site", ["abdomen", "thigh"])],
)
def test_a_crossed_treatment_makes_the_groups(header, levels, dosed):
    study = read_concentrations(crossover(header, levels, dosed))
    assert study.factors.to_dict("list") == {header: levels}
    assert study.samples["period"].tolist() == [1, 1, 2, 2] * 6
    assert study.samples["group"].iloc[0] == f"{header} {levels[0]}"
    assert list(study.covariates) == []


@pytest.mark.parametrize("dosed", [False, True])
@pytest.mark.parametrize("by_time", [False, True])
def test_food_with_no_period_column(dosed, by_time):
    table = crossover("state", ["Fasted", "Fed"], dosed).drop(columns="period")
    study = read_concentrations(table.sort_values("time", kind="stable") if by_time else table)
    assert list(study.factors["state"]) == ["Fasted", "Fed"]
    assert study.doses["occasion"].tolist() == [1, 2] * 6


def test_food_on_the_dose_rows_alone():
    table = crossover("food", ["fasted", "fed"], dosed=True)
    study = read_concentrations(table.assign(food=table["food"].where(table["amt"] > 0)))
    assert study.samples["group"].tolist()[:4] == ["food fasted"] * 2 + ["food fed"] * 2


def test_the_days_of_a_food_crossover_are_its_periods():
    table = crossover("food", ["fasted", "fed"]).eval("day = 7 * period - 6").drop(columns="period")
    study = read_concentrations(table)
    assert list(study.factors) == ["food"]
    assert study.samples["period"].tolist() == [1, 1, 2, 2] * 6


def test_a_meal_during_a_profile_is_no_treatment(read):
    assert read("id,time,conc,fed / 1,1,5,0 / 1,2,4,0 / 1,6,3,1").factors is None


def test_a_mistyped_food_is_refused():
    table = crossover("food", ["fasted", "fed"])
    table.loc[1, "food"] = "fastde"
    with pytest.raises(DataError, match=r"\(1, 2\), column 'food': changes within a profile"):
        read_concentrations(table)


def test_food_on_one_running_clock(read):
    rows = "1,0,9,.,fed / 1,1,.,5, / 1,2,.,5, / 1,4,.,5, / 1,168,9,.,fasted / 1,169,.,4,"
    study = read(f"ID,TIME,AMT,DV,food / {rows} / 1,170,.,4, / 1,172,.,4,")
    assert study.samples["group"].tolist() == ["food fed"] * 3 + ["food fasted"] * 3


def test_food_that_changes_from_dose_to_dose_in_routine_care(read):
    rows = [f"{k},0,9,.,{k % 2} / {k},2,.,5,{k % 2}" for k in range(1, 6)]
    study = read(" / ".join(["ID,TIME,AMT,DV,FED", *rows, "1,24,9,.,0 / 1,27,.,4,0"]))
    assert study.factors is None and study.changing == ("FED",)


def test_a_known_treatment_leaves_no_room_for_another():
    table = crossover("formulation", ["R", "T"])
    table["nausea"] = (table["id"] // 3 + table["period"]) % 2
    assert list(read_concentrations(table).factors) == ["formulation"]


def test_a_weight_in_each_period_is_no_treatment():
    assert list(read_concentrations(crossover("WT", [70, 71])).factors) == ["period"]


@pytest.mark.parametrize(
    ("header", "levels"), [("kind", "AB"), ("FLAG", [1, 2]), ("Sample", ["plasma", "urine"])]
)
def test_a_column_that_separates_replicates_is_asked_about(header, levels):
    table = pd.DataFrame(product([1, 2], levels, [1, 4]), columns=["id", header, "time"])
    table["conc"] = np.arange(1.0, 9)
    with pytest.raises(DataError, match=f"column '{header}'.*where=.*group=.*ignore="):
        read_concentrations(table)
    chosen = read_concentrations(table, where={header: levels[1]})
    assert chosen.samples["concentration"].tolist() == [3, 4, 7, 8]
    assert len(read_concentrations(table, group=header).factors) == 2
    assert "as a replicate" in " ".join(read_concentrations(table, ignore=header).notes)


def test_true_replicates_stay(read):
    rows = "1,1,5,1,a1,5.1 / 1,1,6,2,a2,6.1 / 1,2,3,1,a3,3.1 / 1,2,4,2,a4,4.1"
    assert len(read(f"id,time,conc,replicate,label,area / {rows}").samples) == 4


@pytest.mark.parametrize("header", ["Observation ID", "PARAM"])
def test_other_names_for_the_analyte(read, header):
    text = f"id,time,conc,{header} / 1,1,5,1 / 1,2,40,2"
    with pytest.raises(DataError, match="analyte=1"):
        read(text)
    assert read(text, analyte=2).samples["concentration"].tolist() == [40]


def test_the_notes_account_for_every_column(read):
    rows = "1,1,1,5,70,,X,Y / 2,1,2,4,71,late,X,Y / 3,2,1,6,80,,X,N"
    study = read(f"REC,ID,TIME,DV,WT,Comment,STUDY,SAFFL / {rows}")
    assert study.notes == (
        "Used ID, TIME, DV. Covariates: WT. Changing, so taken at baseline: WT.",
        "Unused columns: REC, Comment, STUDY, SAFFL.",
    )


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("C", ".", "C outlier"),
        ("C", "0", "C1"),
        ("EXCLUDE", "0", "2"),
        ("EXCLUDE", "No", "X"),
        ("NCAXFL", "", "Y"),
        ("PKSUMXF", "", "Y"),
        ("PKSUMXFN", "", "1"),
        ("PCSTAT", "", "NOT DONE"),
        ("PKFL", "Y", "N"),
    ],
)
def test_flagged_rows_are_set_aside(read, header, good, bad):
    study = read(f"{header},ID,TIME,DV,OMIT / {good},1,1,5,0 / {bad},,2,?,0 / {good},1,3,4,1")
    assert study.samples.index.tolist() == [2]
    assert f"row 3 that column {header!r} excludes" in " ".join(study.notes)


@pytest.mark.parametrize(("header", "no", "yes"), [("BLQFL", "N", "Y"), ("BLQFN", 0, 1)])
def test_a_flagged_imputation_is_censored_at_the_limit(read, header, no, yes):
    study = read(f"ID,TIME,DV,{header},ALLOQ / 1,1,5,{no},0.2 / 1,24,0.1,{yes},0.2")
    assert study.samples[["concentration", "censored"]].to_numpy().tolist() == [[5, 0], [0.2, 1]]


def test_logarithms_are_pointed_out(read):
    rows = "1,1,2.1 / 1,4,0.9 / 1,8,-0.7 / 1,24,-2.5"
    assert "'DV': it looks logged" in " ".join(read(f"ID,TIME,DV / {rows}").notes)
    with pytest.raises(DataError, match="'LNDV' looks logged"):
        read(f"ID,TIME,LNDV / {rows}")
    assert read("ID,TIME,DV / 1,1,9 / 1,4,3 / 1,8,-0.02 / 1,24,-0.05").notes == ()
