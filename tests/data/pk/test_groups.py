from itertools import product

import pandas as pd
import pytest

from posology.data import DataError, read_concentrations


def crossed(**levels):
    """Ids 1 to 3 at two times, in every combination of the levels."""
    levels |= {"id": [1, 2, 3], "time": [1, 4]}
    return pd.DataFrame(product(*levels.values()), columns=list(levels)).assign(conc=5.0)


def test_ids_restart_by_dose_and_sex_but_not_by_day():
    study = read_concentrations(crossed(Day=[14, 1], Sex=["m", "Female"], Dose=[100, 20]))
    assert study.samples["subject"].nunique() == 12
    assert list(study.factors) == ["dose", "sex", "day"]
    assert study.factors.index[:2].tolist() == ["dose 20, sex F, day 1", "dose 20, sex F, day 14"]
    assert study.samples["group"].iloc[0] == "dose 100, sex M, day 14"
    assert "ids restart" in " ".join(study.notes)


def test_a_crossover_keeps_its_subjects():
    table = crossed(period=[1, 2])
    table["treatment"] = ["TR"[k] for k in (table["id"] + table["period"]) % 2]
    study = read_concentrations(table)
    assert study.samples["subject"].tolist() == table["id"].tolist()
    assert study.factors.index.tolist() == ["formulation R", "formulation T"]


def test_a_group_column_that_repeats_the_dose_adds_nothing():
    table = crossed(dose=[10, 30]).eval("group = dose // 10")
    assert read_concentrations(table).factors.index.tolist() == ["dose 10", "dose 30"]


def test_small_groups_are_not_split_unless_asked():
    table = crossed().assign(sex=["M"] * 4 + ["F"] * 2)
    study = read_concentrations(table)
    assert study.factors is None and "group" not in study.samples
    assert "Not split by sex" in " ".join(study.notes)
    assert read_concentrations(table, group="sex").factors["sex"].tolist() == ["F", "M"]


def test_groups_can_be_named_or_turned_off():
    table = crossed(dose=[10, 30], Diet=["B10", "B2"])
    assert read_concentrations(table, group=False).factors is None
    factors = read_concentrations(table, group=["Diet", "dose"]).factors
    assert factors.to_dict("list") == {"Diet": ["B2", "B2", "B10", "B10"], "dose": [10, 30] * 2}


def test_a_stray_dose_is_not_a_new_animal():
    with pytest.raises(DataError, match="column 'dose': the dose changes"):
        read_concentrations(crossed().assign(dose=[10, 100, 10, 10, 10, 10]))


def test_controls_are_set_aside_and_a_measurable_one_is_flagged(read):
    study = read("id,dose,time,conc / 1,0,1,BLQ / 2,0,1,0.3 / 3,10,1,5 / 3,10,2,0")
    assert study.samples["concentration"].tolist() == [5, 5]
    assert "Check row 3: a control" in " ".join(study.notes)


def test_ids_keep_their_spelling_and_are_optional(read):
    assert read("id,time,conc / 007,1,5 / 7,1,4").samples["subject"].tolist() == ["007", "7"]
    assert read("time,conc / 1,5 / 1,4").samples["subject"].tolist() == [2, 3]


def test_analytes_and_units_are_never_pooled(read):
    text = "id,time,conc,analyte,unit / 1,1,5,A,mg/L / 1,1,4,B,mg/L / 1,2,3,B,nM"
    with pytest.raises(DataError, match=r"\['A', 'B'\].*analyte="):
        read(text)
    with pytest.raises(DataError, match=r"row 4.*where="):
        read(text, analyte="B")
    study = read(text, analyte="B", where={"unit": "nM"})
    assert study.samples.index.tolist() == [4] and study.units["concentration"] == "nM"


def test_visits_are_groups_only_if_their_times_overlap(read):
    assert read("id,visit,time,conc / 1,1,1,5 / 1,2,24,4").factors is None
    assert len(read("id,visit,time,conc / 1,1,1,5 / 1,2,1,4").factors) == 2


def test_profiles_on_two_dates_are_not_replicates(read):
    text = "id,date,time,conc / 1,2024-01-01,1,5 / 1,2024-01-14,1,4"
    with pytest.raises(DataError, match=r"row 3.*two dates"):
        read(text)
    assert len(read(text, group="date").factors) == 2


def test_a_named_index_is_a_column():
    study = read_concentrations(crossed().set_index("id"))
    assert study.samples["subject"].tolist() == [1, 1, 2, 2, 3, 3]
