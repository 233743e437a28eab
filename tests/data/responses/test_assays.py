import math

import numpy as np
import pandas as pd
import pytest

from posology.data import DataError, read_responses

DOSES = [0, 1, 10, 100]


@pytest.fixture
def read(write):
    """Read an assay from lines that are separated by " / "."""
    return lambda text, **options: read_responses(write(text.replace(" / ", "\n")), **options)


def crossed(**factors):
    """A row for each combination, with a response of its own."""
    levels = {**factors, "conc": DOSES}
    table = pd.MultiIndex.from_product(list(levels.values()), names=list(levels)).to_frame(False)
    return table.assign(signal=np.arange(len(table)) * 1.5 + 0.25)


def rows(responses):
    return responses.outcomes.to_numpy().tolist()


@pytest.mark.parametrize(
    ("header", "levels", "groups"),
    [
        ("Compound", ["zinc", "Copper"], ["zinc", "Copper"]),
        ("type", [2.0, 1.0], ["2", "1"]),
        ("Plate no.", [1, 2, 3], ["1", "2", "3"]),
        ("soil", ["sand", "clay"], ["sand", "clay"]),
        ("temperature", [15, 20.5], ["15", "20.5"]),
    ],
)
def test_a_column_that_sorts_the_rows_gives_a_curve_each(header, levels, groups):
    table = crossed(**{header: levels}, rep=[1, 2])
    responses = read_responses(table)
    assert responses.groups == groups
    assert responses.outcomes["group"].tolist() == np.repeat(groups, 8).tolist()
    assert responses.outcomes["response"].tolist() == table["signal"].tolist()
    assert responses.unused == ("rep",) and responses.tanks is None


@pytest.mark.parametrize("header", ["Replicate", "rep", "Tank ID", "well", "Bio rep", "block"])
def test_replicates_are_pooled_with_a_word(header):
    responses = read_responses(crossed(**{header: ["A", "B", "C"]}))
    assert responses.groups is None and "group" not in responses.outcomes
    assert f"Pooled the rows over {header!r}" in " ".join(responses.notes)


def test_labels_of_the_dose_and_measurements_are_not_groups():
    table = crossed(rep=range(6))
    table["treatment"] = table["conc"].map({0: "control", 1: "low", 10: "mid", 100: "high"})
    table["body weight"] = np.random.default_rng(1).integers(18, 25, len(table))
    table["Notes"] = ["cloudy", "ok"] * 12
    table["compound"] = "zinc"
    assert read_responses(table).groups is None


def test_group_chooses_combines_or_pools():
    table = crossed(compound=["A", "B"], plate=[1, 2])
    assert read_responses(table).groups == ["A / 1", "A / 2", "B / 1", "B / 2"]
    assert read_responses(table, group=["plate", "compound"]).groups[:2] == ["1 / A", "2 / A"]
    chosen = read_responses(table, group="compound")
    assert chosen.groups == ["A", "B"] and "over 'plate'" in " ".join(chosen.notes)
    pooled = read_responses(table, group=False)
    assert pooled.groups is None and "over 'compound'" in " ".join(pooled.notes)
    implied = crossed(plate=[1, 2]).assign(compound=np.repeat(["A", "B"], 4))
    assert read_responses(implied).groups == ["A", "B"]


@pytest.mark.parametrize("control", [",0", "DMSO,0", "Vehicle control,", "none,0", ",control"])
def test_controls_without_a_curve_are_common(read, control):
    responses = read(f"drug,dose,od / {control},9 / B,1,7 / B,10,3 / A,0,8 / A,1,6 / A,10,2")
    assert responses.groups == ["B", "A"]
    assert rows(responses)[:4] == [[0, 9, ""], [1, 7, "B"], [10, 3, "B"], [0, 8, "A"]]


def test_each_plate_keeps_its_own_controls(read):
    wells = "1,DMSO,0,9 / 1,A,1,7 / 1,A,9,3 / 2,DMSO,0,90 / 2,B,1,6 / 2,B,9,2 / 2,C,1,5 / 2,C,9,1"
    outcomes = read(f"plate,compound,dose,signal / {wells}").outcomes
    controls = outcomes[outcomes["dose"] == 0]
    assert controls[["group", "response"]].to_numpy().tolist() == [["A", 9], ["B", 90], ["C", 90]]


def test_blanks_are_not_untreated_controls(read):
    dosed = "A,1,7 / A,10,3"
    both = read(f"sample,dose,od / blank,0,0.1 / positive control,0,1 / DMSO,0,9 / {dosed}")
    assert rows(both) == [[0, 9], [1, 7], [10, 3]] and "blanks" in " ".join(both.notes)
    assert rows(read(f"sample,dose,od / blank,0,9 / {dosed}")) == rows(both)


def test_totals_and_stray_stops_make_no_curve(read):
    wells = "Zinc,1,7 / zinc,2,5 / Zinc.,4,3 / Lead,1,6 / Lead,2,4 / Lead,4,2"
    responses = read(f"Details,Values, / type,dose,rootl / {wells} / Total,14,27")
    assert responses.outcomes["group"].tolist() == ["Zinc"] * 3 + ["Lead"] * 3
    assert read(f"type,dose,rootl / {wells.replace('Lead', 'total')}").groups == ["Zinc", "total"]


def test_a_vehicle_at_its_own_strength_is_a_control_and_one_dose_is_no_curve(read):
    wells = "A,1,7 / A,10,3 / B,1,6 / B,10,2"
    responses = read(f"drug,dose,od / DMSO,0.1,9 / standard,0,8 / standard,10,0 / {wells}")
    assert responses.groups == ["A", "B"] and rows(responses)[:2] == [[0, 9, ""], [1, 7, "A"]]
    assert "(3, 4) of a group with only one dose" in " ".join(responses.notes)


def test_a_series_called_control_keeps_its_doses(read):
    wells = "control,-1,9 / control,0,5 / control,1,2 / mutant,-1,9 / mutant,0,8 / mutant,1,6"
    responses = read(f"strain,log dose,od / {wells}")
    assert responses.groups == ["control", "mutant"]
    assert responses.outcomes["dose"].tolist() == [-1, 0, 1] * 2


def test_a_treatment_with_amounts_is_the_dose(read):
    responses = read("Treatment,hours,od / Control,24,9 / 1 mg/L,24,7 / 5 mg/L,24,3")
    assert rows(responses) == [[0, 9], [1, 7], [5, 3]] and responses.units == {"dose": "mg/L"}


def test_two_times_over_two_doses_are_two_curves(read):
    assert read("conc,time,od / 1,24,9 / 2,24,7 / 1,48,8 / 2,48,3").groups == ["24", "48"]


def test_a_label_in_merged_cells_holds_for_its_rows(read):
    responses = read("compound,dose,od / A,0,9 / ,1,7 / ,10,3 / B,0,8 / ,1,6 / ,10,2")
    assert responses.outcomes["group"].tolist() == list("AAABBB")


@pytest.mark.parametrize(
    "header", ["dead,alive", "No. dead,No. alive", "immobile,mobile", "hatched,unhatched"]
)
def test_the_unaffected_complete_the_group(read, header):
    responses = read(f"dose,{header},tank / Control,0,3,1 / 5,1,1,1 / 5,2,0,2")
    assert responses.tanks.to_dict("list") == {
        "dose": [0, 5, 5], "response": [0, 1, 2], "n": [3, 2, 2]
    }  # fmt: skip
    assert responses.outcomes["response"].tolist() == [0, 0, 0, 1, 0, 1, 1]
    assert "as controls" in " ".join(responses.notes)


@pytest.mark.parametrize(
    "header", ["total,number", "number,dead", "No. of insects,killed", "n,survivors", "n,moulted"]
)
def test_names_of_a_group_and_its_count(read, header):
    responses = read(f"type,dose,{header} / a,1,5,2 / a,2,6,3 / b,1,4,0 / b,2,0,0 / b,4,3,3")
    expected = [[1, 2, 5, "a"], [2, 3, 6, "a"], [1, 0, 4, "b"], [4, 3, 3, "b"]]
    assert responses.tanks.to_numpy().tolist() == expected
    assert len(responses.outcomes) == 18


def test_the_only_measurement_is_the_response():
    table = crossed(day=[7, 14], rep=[1, 2]).rename(columns={"signal": "rootl"})
    responses = read_responses(table.rename_axis("Unnamed: 0").reset_index())
    assert responses.columns["response"] == "rootl" and responses.groups == ["7", "14"]
    assert "Took 'rootl'" in " ".join(responses.notes)


@pytest.mark.parametrize(
    ("headers", "groups"),
    [
        ("rep1,rep2,rep3,rep4", None),
        ("1,2,3,4", None),
        ("Rep A,Rep B,Rep C,Rep D", None),
        ("OD,OD,OD,OD", None),
        ("Viability 1,Viability 2,Viability 3,Viability 4", None),
        ("zinc,,,", None),
        ("zinc,,lead,", ["zinc", "zinc", "lead", "lead"]),
        ("A_1,A_2,B_1,B_2", list("AABB")),
        ("A,A.1,B,B.1", list("AABB")),
        ("A rep 1,B rep 1,A rep 2,B rep 2", list("ABAB")),
        ("A_1,A_2,A_3,B_1", list("AAAB")),
        ("W,X,Y,Z", list("WXYZ")),
        ("Cpd 1,Cpd 2,Cpd 3,Cpd 4", ["Cpd 1", "Cpd 2", "Cpd 3", "Cpd 4"]),
        ("AB-101,AB-102,CD-7,CD-9", ["AB-101", "AB-102", "CD-7", "CD-9"]),
    ],
)
def test_wide_plates(read, headers, groups):
    text = f"Conc (µM),{headers},Mean,SD / 0,9,8,7,6,7.5,1.3 / 1,5,,3,2,3.3,1.5 / 9,1,0,1,0,0.5,0.6"
    responses = read(text)
    outcomes = responses.outcomes
    assert outcomes["response"].tolist() == [9, 5, 1, 8, 0, 7, 3, 1, 6, 2, 0]
    assert outcomes["dose"].tolist() == [0, 1, 9, 0, 9, 0, 1, 9, 0, 1, 9]
    assert (responses.groups and outcomes["group"][outcomes["dose"] == 0].tolist()) == groups
    assert responses.unused == ("Mean", "SD") and "no value in row 3" in " ".join(responses.notes)
    assert read(text, group=False).groups is None


def test_a_wide_table_of_counts(read):
    responses = read("dose,n,tank 1,tank 2 / 0,10,0,1 / 5,10,4,6")
    assert responses.tanks.to_numpy().tolist() == [[0, 0, 10], [5, 4, 10], [0, 1, 10], [5, 6, 10]]


@pytest.mark.parametrize(
    ("header", "base", "unit"),
    [
        ("log10_dose", 10, None),
        ("log(conc)", 10, None),
        ("Log [M]", 10, "M"),
        ("Log2 concentration (nM)", 2, "nM"),
        ("lnDose", math.e, None),
        ("dose (log10)", 10, None),
        ("dose (ln mg/kg)", math.e, "mg/kg"),
        ("Nominal conc. (mg/L)", None, "mg/L"),
        ("µM", None, "μM"),
    ],
)
def test_logged_doses_stay_as_written(read, header, base, unit):
    responses = read(f"{header},viability / vehicle,99 / 0,80 / 1,50 / 2,10")
    assert responses.log_base == base and responses.units.get("dose") == unit
    assert responses.outcomes["dose"].tolist() == [-np.inf if base else 0, 0, 1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dose,length,weight / 0,3,4 / 1,2,3", "could be the response"),
        ("dose,n,mean,sd / 0,5,3.5,1 / 1,5,2.5,1", "could be the response"),
        ("dose,dead,alive / 0,1,4 / 1,2,", "row 3, column 'alive'"),
        ("dose,total,dead,alive / 0,5,1,4 / 1,5,2,2", "row 3, column 'total': is not 'dead' \\+"),
        ("dose,dead,start / 0,1,10 / 1,6,10", "pass n='start' if it is"),
        ("nominal conc,measured conc,od / 1,0.9,3", "could be the dose"),
        ("dose,dead,count / 0,1,4 / 0,0,9", "may not be the number of subjects"),
        ("conc,brood1,brood2,total / 0,3,9,12 / 5,2,4,6", "may not be the number of subjects"),
        ("drug,dose,od / A,1,5 / B,2,4 / C,3,3", "group='drug' for a curve each"),
        ("soil,dose,od / a,1,5 / a,2,4 / b,1,3 / b,2,3 / c,1,2", "group='soil' for a curve"),
        ("drug,dose,od / A,1,5 / A,2,4 / ,3,3 / B,1,3 / B,2,3", "row 4, column 'drug': no value"),
        ("dose,unit,od / 1,nM,5 / 2,nM,4 / 1,µM,3 / 2,µM,2", "never pooled"),
        ("log conc,od / 0,9 / -8,8 / -7,5 / -6,1", "row 2.*write 'control'"),
    ],
)
def test_what_is_unclear_is_asked(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)
