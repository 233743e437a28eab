"""The doses of tables that have no dose rows."""

import pandas as pd
import pytest

from posology.data import Study, read_concentrations


def test_each_profile_is_an_occasion_even_in_one_group(read):
    study = read("id,day,time,conc / 1,14,1,6 / 1,14,2,5 / 1,1,1,4 / 1,1,2,3", group=False)
    assert study.samples["occasion"].tolist() == [2, 2, 1, 1]
    assert study.samples["study_time"].tolist() == [1, 2, 1, 2]
    assert study.doses.to_numpy().tolist() == [[1, 0, 1, 0, "", k, 0, False] for k in (1, 2)]


def test_visits_of_one_profile_share_a_dose(read):
    assert len(read("id,visit,time,conc / 1,1,1,5 / 1,2,24,4", group=False).doses) == 1


def test_each_profile_has_its_route(read):
    study = read("id,route,dose,time,conc / 1,IV,10,1,9 / 1,oral,50,1,4")
    found = study.doses[["occasion", "amount", "route"]].to_numpy().tolist()
    assert found == [[1, 10, "bolus"], [2, 50, "extravascular"]] and study.route is None


@pytest.mark.parametrize(("first", "study_time"), [(2, -1e-9), (9, 0)])
def test_a_low_value_at_a_bolus_is_a_trough(read, first, study_time):
    study = read(f"id,time,conc / 1,0,{first} / 1,0.5,7 / 1,4,3", route="bolus")
    assert study.samples["study_time"].tolist() == [study_time, 0.5, 4]
    assert study.samples["time"].tolist() == [0, 0.5, 4]
    rebuilt = Study(study.samples.drop(columns="study_time"), study.predose, route="bolus")
    pd.testing.assert_frame_equal(rebuilt.samples, study.samples)
    pd.testing.assert_frame_equal(rebuilt.doses, study.doses)


@pytest.mark.parametrize(("values", "start"), [([None, 4, 6, 2], 312), ([None, 6, 4, 2], 0)])
def test_late_times_that_climb_follow_a_late_dose(values, start):
    times = [312, 313, 315, 336]
    study = read_concentrations(pd.DataFrame({"id": 1, "time": times, "conc": values}))
    assert study.doses["time"].tolist() == [start]
    assert study.samples["study_time"].tolist() == times[1:]
    assert study.samples["time"].tolist() == [time - start for time in times[1:]]


def test_a_study_built_by_hand_gets_its_doses():
    samples = pd.DataFrame(
        {"subject": list("bba"), "time": 1.0, "concentration": 2.0, "censored": False}
    ).assign(dose=[5, 7, 5], group=list("xyx"))
    study = Study(samples, samples.iloc[:0], route="infusion", infusion_time=2)
    found = study.doses[["subject", "occasion", "amount", "duration"]].to_numpy().tolist()
    assert found == [["a", 1, 5, 2], ["b", 1, 5, 2], ["b", 2, 7, 2]]
    assert study.samples["occasion"].tolist() == [1, 2, 1]
    assert list(study.predose) == list(study.samples) and "occasion" not in samples
    assert Study(samples.iloc[:0], pd.DataFrame()).doses.empty
