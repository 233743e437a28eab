"""The dosing history of event tables."""

import numpy as np
import pandas as pd
import pytest

from posology.data import DataError, read_concentrations


def cells(table, names):
    return table[names.split()].to_numpy().tolist()


def test_irregular_doses_are_kept_and_make_no_groups(read):
    study = read(
        "ID,TIME,AMT,DV / 2,0,25,. / 2,2,.,17 / 2,12,3,. / 2,60,4,. / 2,61,.,20"
        " / 1,0,20,. / 1,30,5,. / 1,35,.,9 / 3,0,20,."
    )
    doses = [[1, 0, 20], [1, 30, 5], [2, 0, 25], [2, 12, 3], [2, 60, 4]]
    assert cells(study.doses, "subject time amount") == doses
    assert cells(study.samples, "time study_time dose") == [[2, 2, 25], [1, 61, 4], [5, 35, 5]]
    assert study.factors is None and "occasion" not in study.samples
    assert study.doses.iloc[0].tolist() == [1, 0, 20, 0, "", 1, 0, False]


def test_drifting_factors_split_when_named(read):
    text = "ID,TIME,AMT,DV / 1,0,25,. / 1,2,.,17 / 1,24,3,. / 1,25,.,20"
    assert read(text, group="AMT").samples["group"].tolist() == ["dose 25", "dose 3"]
    assert read(text, group="day").samples["group"].tolist() == ["day 1", "day 2"]


def test_row_order_decides_at_the_time_of_a_dose(read):
    study = read(
        "ID,TIME,AMT,DV,ADDL,II / 1,0,.,1,0,0 / 1,0,10,.,1,12 / 1,12,.,2,0,0 / 1,24,.,3,0,0"
        " / 1,24,20,.,0,0 / 1,24,.,9,0,0"
    )
    expected = [[0, -1e-9, 10], [12, 12, 10], [12, 24, 10], [0, 24, 20]]
    assert cells(study.samples, "time study_time dose") == expected


def test_doses_of_zero_go_and_simultaneous_ones_stay(read):
    study = read("ID,TIME,AMT,DV,EVID / 1,0,3,.,1 / 1,0,2,.,1 / 1,4,0,.,1 / 1,5,.,5,0")
    assert cells(study.doses, "time amount") == [[0, 3], [0, 2]]
    assert study.samples["time"].tolist() == [5] and "Check row 3" in " ".join(study.notes)


def test_steady_states(read):
    study = read("ID,TIME,AMT,DV,SS,II,ADDL / 1,0,10,.,1,24,1 / 1,12,5,.,2,24,0 / 1,13,.,4,0,0,0")
    assert cells(study.doses, "time interval reset") == [[0, 24, 1], [12, 24, 0], [24, 0, 0]]
    with pytest.raises(DataError, match=r"row 2.*needs an interval"):
        read("ID,TIME,AMT,DV,SS / 1,0,10,.,1 / 1,1,.,4,0")


@pytest.mark.parametrize(("column", "interval"), [("interval", 8), ("II", 0)])
def test_an_interval_column_marks_a_steady_state(read, column, interval):
    study = read(f"id,time,conc,dose,{column} / 1,0,,9, / 1,50,,9,8 / 1,53,2,,")
    assert cells(study.doses, "interval reset") == [[0, False], [interval, interval > 0]]


@pytest.mark.parametrize("earlier", ["", "1,0,10,.,0,0 / "])
@pytest.mark.parametrize("time", [96, 95.5])
def test_a_sample_before_a_steady_dose_is_its_trough(read, earlier, time):
    study = read(f"ID,TIME,AMT,DV,SS,II / {earlier}1,{time},.,2,0,0 / 1,96,10,.,1,12")
    assert cells(study.samples, "time study_time") == [[time - 84, time]]
    assert cells(study.doses, "time interval reset")[-2:] == [[84, 12, True], [96, 12, True]]


def test_a_steady_infusion_ends_at_its_record(read):
    study = read("ID,TIME,AMT,RATE,DV,SS,II / 1,5,0,10,.,1,0 / 1,6,0,0,5,0,0 / 1,7,0,0,4,0,0")
    dose = study.doses.iloc[0]
    assert dose["time"] + dose["duration"] == 5 and dose["duration"] == dose["interval"] > 0
    assert dose["amount"] / dose["duration"] == 10 and dose["route"] == "infusion"
    assert cells(study.samples, "time study_time") == [[1, 6], [2, 7]]


@pytest.mark.parametrize(
    "text",
    [
        "ID,TIME,AMT,DV / 1,0,10,. / 1,1,.,5 / 1,0,20,. / 1,1,.,9",
        "ID,TIME,AMT,DV,EVID / 1,0,10,.,4 / 1,1,.,5,0 / 1,0,.,0,0 / 1,0,20,.,4 / 1,1,.,9,0",
        "ID,TIME,AMT,DV,EVID / 1,0,10,.,1 / 1,1,.,5,0 / 1,8,.,.,3 / 1,9,20,.,1 / 1,10,.,9,0",
        "ID,TIME,AMT,DV,OCC / 1,0,10,.,1 / 1,0,20,.,2 / 1,1,.,5,1 / 1,1,.,9,2",
        "ID,TIME,AMT,DV,PERIOD / 1,0,10,.,1 / 1,1,.,5,1 / 1,99,20,.,2 / 1,100,.,9,2",
        "ID,TIME,AMT,DV,ROUTE / 1,0,10,.,bolus / 1,1,.,5,. / 1,0,20,.,oral / 1,1,.,9,.",
        "ID,TIME,AMT,DV,DAY / 1,0,10,.,1 / 1,1,.,5,1 / 1,0,15,.,2 / 1,0,20,.,3 / 1,1,.,9,3",
    ],
)
def test_occasions(read, text):
    study = read(text)
    assert cells(study.doses, "subject occasion amount") == [[1, 1, 10], [1, 2, 20]]
    assert cells(study.samples, "subject occasion time") == [[1, 1, 1], [1, 2, 1]]


@pytest.mark.parametrize(("column", "first", "second"), [("OCC", 1, 2), ("ROUTE", "iv", "po")])
def test_doses_add_up_while_the_clock_runs_on(read, column, first, second):
    rows = f"1,0,10,.,{first} / 1,1,.,5,{first} / 1,12,20,.,{second} / 1,13,.,9,{second}"
    assert read(f"ID,TIME,AMT,DV,{column} / {rows}").doses["occasion"].tolist() == [1, 1]


def test_doses_go_with_the_samples_that_are_left_out(read):
    text = "ID,TIME,AMT,DV,ROUTE / 1,0,10,.,iv / 1,0,20,.,po / 1,1,.,5,iv / 1,1,.,9,po"
    study = read(text, where={"ROUTE": "po"})
    assert cells(study.doses, "amount route") == [[20, "extravascular"]]


def test_relabelled_subjects_keep_their_doses(read):
    study = read("ID,TIME,AMT,DV,SEX / 1,0,10,.,M / 1,1,.,5,M / 1,0,20,.,F / 1,1,.,9,F")
    assert cells(study.doses, "subject amount") == [["1 (sex F)", 20], ["1 (sex M)", 10]]
    assert study.doses["subject"].dtype == study.samples["subject"].dtype


def test_each_dose_has_its_route_and_length(read):
    study = read(
        "ID,TIME,AMT,DV,RATE,CMT / 1,0,10,.,0,2 / 1,1,30,.,10,2 / 1,9,10,.,20,2 / 1,12,50,.,0,1"
        " / 1,13,.,5,0,2"
    )
    expected = [["bolus", 0], ["infusion", 3], ["infusion", 0.5], ["extravascular", 0]]
    assert cells(study.doses, "route duration") == expected
    assert (study.route, study.infusion_time) == (None, None)
    assert read("ID,TIME,AMT,DV,CMT / 1,0,10,.,1 / 1,1,.,5,2").doses["route"].tolist() == [""]


def test_dates_count_from_the_first_dose(read):
    study = read(
        "ID,TIME,AMT,DV / 1,2024-03-01T08:00,5,. / 1,2024-03-02T08:30,5,. / 1,2024-03-02T10:00,.,4"
    )
    assert study.doses["time"].tolist() == [0, 24.5]
    assert cells(study.samples, "time study_time") == [[1.5, 26]]


def regimen(subject, doses, times):
    rows = [(subject, time, amount, None) for time, amount in doses]
    rows += [(subject, time, None, 5) for time in times]
    return pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV"])


def test_a_stray_sample_takes_the_label_of_the_nearest_profile():
    doses = [(24 * day, 100 if day < 3 else 200) for day in range(7)]
    times = [1, 2, 8, 24.5, 143, 145, 146, 152]
    study = read_concentrations(pd.concat(regimen(k, doses, times) for k in range(3)))
    first = study.samples[study.samples["subject"] == 0]
    assert first["group"].tolist() == ["dose 100, day 1"] * 4 + ["dose 200, day 7"] * 4
    assert first["time"].tolist() == [1, 2, 8, 0.5, 23, 1, 2, 8]


def test_one_sample_an_animal_still_makes_profiles():
    doses = [(24 * day, 10) for day in range(7)]
    times = [1, 2, 8, 145, 146, 152] * 3
    study = read_concentrations(pd.concat(regimen(k, doses, [t]) for k, t in enumerate(times)))
    assert study.factors.index.tolist() == ["day 1", "day 7"]


def test_two_profiles_in_a_day_go_by_dose_number():
    study = read_concentrations(regimen(1, [(0, 5), (12, 5)], [1, 2, 4, 13, 14, 16]))
    assert study.factors.index.tolist() == ["dose_number 1", "dose_number 2"]


@pytest.mark.parametrize("seed", range(10))
def test_the_history_survives_shuffling_subjects_and_expanding_addl(seed):
    rng = np.random.default_rng(seed)
    rows = []
    for subject in range(6):
        for time in np.r_[0, np.sort(rng.choice(np.arange(1, 60), 9, replace=False))]:
            if time == 0 or rng.random() < 0.3:
                rows.append((subject, time, rng.integers(1, 9), None, rng.integers(4), 6))
            rows.append((subject, time + rng.choice([0, 0.5]), None, 5, 0, 0))
    table = pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV", "ADDL", "II"])
    study = read_concentrations(table)
    shuffled = pd.concat(table[table["ID"] == k] for k in rng.permutation(6))
    implied = table.loc[table.index.repeat(table["ADDL"])]
    implied["TIME"] += 6 * (implied.groupby(level=0).cumcount().to_numpy() + 1)
    expanded = pd.concat([table, implied.set_axis(np.arange(len(implied)) + len(table))])
    expanded = expanded.assign(ADDL=0).sort_values(["ID", "TIME"], kind="stable")
    other = read_concentrations(shuffled)
    pd.testing.assert_frame_equal(other.doses, study.doses)
    pd.testing.assert_frame_equal(other.samples.sort_index(), study.samples)
    other = read_concentrations(expanded)
    assert sorted(other.doses.to_numpy().tolist()) == sorted(study.doses.to_numpy().tolist())
    assert cells(other.samples, "time study_time") == cells(study.samples, "time study_time")
