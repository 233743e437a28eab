"""One made-up trial, as different sites might write it. Each form gives the same decision."""

import datetime as dt
from functools import cache

import pandas as pd
import pytest

from posology.data import DataError, read_patients, read_responses
from posology.inference import Design, Trial
from posology.models import DoseResponse

DOSES = [5, 10, 20, 40, 60, 80]
# Nine patients; the eighth, at 20, has a toxicity.
DOSE, DLT, COHORT = [5] * 3 + [10] * 3 + [20] * 3, [0] * 7 + [1, 0], [1] * 3 + [2] * 3 + [3] * 3
IDS, ZEROS = list(range(1, 10)), [0] * 9
DAYS = [dt.date(2024, 1, 8) + dt.timedelta(11 * k) for k in range(9)]
TUMOUR = ["SD", "PD", "PR", "SD", "CR", "NE", "PR", "PD", "SD"]


def said(no, yes):
    return [yes if x else no for x in DLT]


def last(usual, value):
    return [usual] * 8 + [value]


@cache
def design(**options):
    model = DoseResponse.crm([0.03, 0.06, 0.12, 0.25, 0.4, 0.55], 0.25, doses=DOSES)
    return Design(model, cohort_size=3, **options)


def trial_of(tmp_path, columns, order=None, protocol=None, **options):
    path = tmp_path / "site.csv"
    if isinstance(columns, str):
        path.write_text(columns.replace(" / ", "\n"), "utf-8")
    else:
        pd.DataFrame(columns).iloc[order or slice(None)].to_csv(path, index=False)
    trial = Trial(protocol or design())
    trial.observe_table(path, **options)
    return trial


def reference(responses=DLT, protocol=None, **options):
    trial = Trial(protocol or design())
    trial.observe(DOSE, responses, COHORT, **options)
    return trial


def assert_same(trial, expected):
    found, wanted = trial.recommend(), expected.recommend()
    assert (found.dose, found.cohort_size) == (wanted.dose, wanted.cohort_size)
    pd.testing.assert_frame_equal(found.table, wanted.table)


_GERMAN = zip(IDS, COHORT, DOSE, said("nein", "ja"), strict=True)
PLAIN = {"patient": IDS, "cohort": COHORT, "dose": DOSE, "DLT": DLT}
SITES = {
    "capitals": {"SUBJECT ID": IDS, "DOSE (MG)": DOSE, "DLT (Y/N)": said("N", "Y")},
    "spelt out": {"Participant": IDS, "Dose": DOSE, "Dose-limiting toxicity": said("No", "Yes")},
    "a question": {"Pt #": IDS, "Dose mg": DOSE, "DLT?": said("no", "yes")},
    "camel case": {"PatientId": IDS, "DoseMg": DOSE, "HadDLT": said("FALSE", "TRUE")},
    "by a day": {"Pt No.": IDS, "Dose level (mg)": DOSE, "DLT by day 28": DLT, "Response": TUMOUR},
    "observed": {"ID": IDS, "Dose": DOSE, "DLT observed in cycle 1": DLT, "Responder": last(0, 1)},
    "overall": {"ID": IDS, "Dose": DOSE, "Overall DLT": DLT, "Overall response": last(0, 1)},
    "ADaM": {
        "STUDYID": "X1", "USUBJID": [f"X1-{k:03}" for k in IDS], "SUBJID": IDS, "SITEID": 1,
        "TRTSDT": DAYS, "EXDOSE": DOSE, "EXDOSU": "mg", "DLTEVFL": "Y", "DLTFL": said("N", "Y"),
    },
    "REDCap": {"record_id": IDS, "dose_level_mg": DOSE, "dlt_yn": DLT, "ecog": last(0, 1)},
    "German": "Patient;Kohorte;Dosis (mg);DLT / "
    + " / ".join(f"{k};{c};{d},0;{x}" for k, c, d, x in _GERMAN),
    "units in cells": PLAIN | {"dose": [f"{x} mg" for x in DOSE]},
    "level beside dose": PLAIN | {"Dose level": [f"DL{x}" for x in COHORT]},
    "planned and actual": {"ID": IDS, "Dose": DOSE, "Planned dose": DOSE, "DLT": DLT},
    "named cohorts": PLAIN | {"cohort": [f"Cohort {x}" for x in COHORT]},
    "lettered cohorts": PLAIN | {"cohort": [" ABC"[x] for x in COHORT]},
    "dose cohort": {"Subject": IDS, "Dose cohort": COHORT, "Dose (mg/m2)": DOSE, "DLT": DLT},
    "demographics": PLAIN | {"Age": 60, "Sex": last(0, 1), "Weight (kg)": 70, "Site": last(1, 2)},
    "laboratory": PLAIN | {"Creatinine (mg/dL)": last(0.9, 1.1), "ANC": last(3.2, 1.4)},
    "described": PLAIN | {"DLT description": said("", "G4 neutropenia"), "DLT grade": said("", 4)},
    "dated event": PLAIN | {"DLT date": said("", "2024-04-02"), "Date of birth": "1960-01-02"},
    "adverse events": PLAIN | {"Any AE": last(1, 0), "SAE": 0, "Max toxicity grade": last(1, 3)},
    "with the term": PLAIN | {"DLT": said("None", "Yes (G3 rash)")},
    "all evaluable": PLAIN | {"DLT evaluable?": "Yes", "Evaluable for response": last("Y", "N")},
    "none inevaluable": PLAIN | {"Not evaluable": "N", "Replaced by": ""},
    "one arm": PLAIN | {"Arm": "Mono", "Schedule": "QD", "Comments": last("", "pending scan")},
    "plain response": {"dose": DOSE, "response": DLT, "sex": last(0, 1)},
    "numbered patients": {"Patients": IDS, "Dose": DOSE, "Toxicity": DLT},
    "site-coded ids": {"Subjects": [k % 3 * 100 + 100 + k for k in IDS], "Dose": DOSE, "DLT": DLT},
    "hashed ids": PLAIN | {"patient": [*IDS[:6], "#7", "#A8", 9]},
    "row numbers": {"#": IDS, "Patient ID": [f"P-{k}" for k in IDS], "Dose": DOSE, "DLT": DLT},
    "counts": "Dose (mg),No. of patients,No. of DLTs / 5,3,0 / 10,3,0 / 20,3,1 / Total,9,1",
    "a total under the dose": "DLTs,N,Dose / 0,3,5 / 0,3,10 / 1,3,20 / 1,9,Total",
    "run together": {"PATIENTID": IDS, "DOSEMG": DOSE, "HADDLT": DLT},
    "spelt two ways": PLAIN | {"Arm": last("mono", "Mono"), "Planned dose": [*map(float, DOSE)]},
    "fractions": "Dose,DLT / 5,0/3 / 10,0/3 / 20,1/3",
    "counts with a rate": "Cohort,Dose,N evaluable,DLTs,DLT rate / "
    "3,20,3,1,0.33 / 1,5,3,0,0 / 2,10,3,0,0",
    "patients as sizes": "Dose,Patients,Toxicities / 5,3,0 / 10,3,0 / 20,3,1",
    "a title": "Dose escalation log,, / Data cut: 1 May,, / ,, / "
    "Dose,Enrolled,DLT / 5,3,0 / 10,3,0 / 20,3,1",
}  # fmt: skip


@pytest.mark.parametrize("site", SITES)
def test_each_sites_form_gives_the_same_decision(tmp_path, site):
    assert_same(trial_of(tmp_path, SITES[site]), reference())


@pytest.mark.parametrize(
    "clock",
    [
        {"Cohort": COHORT},
        {"First dose date": DAYS, "Consent date": DAYS[::-1]},
        {"C1D1": [f"{x:%d-%b-%Y}" for x in DAYS]},
        {"Start": [f"{x:%d/%m/%Y}" for x in DAYS], "Cohort": COHORT},
    ],
)
def test_cohorts_or_dates_give_the_order(tmp_path, clock):
    columns = {"ID": [f"P{k}" for k in IDS], "Dose": DOSE, "DLT": DLT} | clock
    assert_same(trial_of(tmp_path, columns, [7, 8, 6, 3, 0, 5, 1, 4, 2]), reference())


@pytest.mark.parametrize(
    ("columns", "status"),
    [
        ({"DLT": last(0, "Pending")}, "pending"),
        ({"DLT": last("N", "TBD")}, "pending"),
        ({"DLT": last(0, ""), "Status": last("Complete", "In progress")}, "pending"),
        ({"DLT": ZEROS, "DLT status": last("evaluable", "ongoing")}, "pending"),
        ({"DLT": last("No", "NE")}, "not evaluable"),
        ({"DLT": ZEROS, "Evaluable": last(1, 0)}, "not evaluable"),
        ({"DLT": last("N", ""), "Non-evaluable": last("", "Y")}, "not evaluable"),
    ],
)
def test_a_patient_who_does_not_yet_count_holds_the_dose(tmp_path, columns, status):
    trial = trial_of(tmp_path, PLAIN | columns)
    assert_same(trial, reference(last(0, status)))
    decision = trial.recommend()
    assert decision.dose == 20 and decision.waiting_for == (9,) * (status == "pending")
    assert f"8 of 9 patients count in full (1 {status})" in repr(decision).splitlines()[0]


@pytest.mark.parametrize(
    "columns",
    [
        {"cohort": [*COHORT[:8], "3-BF"]},
        {"Backfill": last("N", "Y")},
        {"Patient type": last("Escalation", "Back-fill")},
        {"Part": last("Dose escalation", "Expansion")},
    ],
)
def test_backfill_is_found_however_it_is_marked(tmp_path, columns):
    expected = reference(role=last("escalation", "backfill"))
    assert_same(trial_of(tmp_path, PLAIN | columns), expected)


@pytest.mark.parametrize(
    ("columns", "window", "options"),
    [
        ({"Follow-up (days)": last(28, 14)}, 28, {}),
        ({"FU weeks": last(4, 2)}, "28 days", {}),
        ({"Days on study": last(90, 14)}, "4 weeks", {}),
        ({"First dose": DAYS}, "28 d", {"as_of": "2024-04-19"}),
        ({"First dose": DAYS, "Last contact": [dt.date(2024, 4, 19)] * 9}, 28, {}),
    ],
)
def test_follow_up_is_put_in_the_windows_unit(tmp_path, columns, window, options):
    trial = trial_of(tmp_path, PLAIN | columns, protocol=design(window=window), **options)
    assert_same(trial, reference(protocol=design(window=28), follow_up=last(28, 14)))
    assert trial.patients["weight"].tolist() == last(1, 0.5)


@pytest.mark.parametrize(
    ("columns", "message", "remedy"),
    [
        ({"Toxicity": last(0, 1)}, "could both be the toxicity", {"response": "DLT"}),
        ({"DLT cycle 2": last(0, 1)}, "could both be the toxicity", {"ignore": "DLT cycle 2"}),
        ({"Drug B dose": last(100, 200)}, "second dose", {"ignore": "Drug B dose"}),
        ({"Carboplatin (mg)": 300}, "second dose", {"ignore": "Carboplatin"}),
        ({"Pembro": last("200 mg", "400 mg")}, "second dose", {"ignore": "Pembro"}),
        ({"Schedule": last("QD", "BID")}, "schedule", {"ignore": "Schedule"}),
        ({"No. treated": 3}, "both a patient and a group", {"n": False}),
        ({"Withdrawn": last("N", "Y")}, "evaluability", {"ignore": "Withdrawn"}),
        ({"DLT period completed": "Y"}, "evaluability", {"status": "DLT period completed"}),
        ({"% dose received": last(100, 40)}, "evaluability", {"ignore": "% dose received"}),
        ({"Flag": last("", "not evaluable")}, "evaluability", {"ignore": "Flag"}),
        ({"Status": last("Complete", "Off study")}, "write evaluable", {"ignore": "Status"}),
        ({"Days observed": last(28, 3)}, "needs a window", {"ignore": "Days observed"}),
        ({"DLT onset": last("", "2024-04-08")}, "dates a toxicity", {"ignore": "DLT onset"}),
        ({"patient": [*IDS[:8], "#08"]}, "patient 8 is repeated", {"patient": False}),
        ({"Date": DAYS[::-1]}, "began before", {"date": False}),
        ({"dose": [*DOSE[:8], 200]}, "200 is not one of the levels", None),
        ({"cohort": [1, 1, 2, 2, 3, 3, 2, 2, 2]}, "comes again", None),
        ({"DLT": last(0, "possibly")}, "row 10, column 'DLT'", None),
    ],
)
def test_what_could_change_the_decision_is_refused_with_a_remedy(
    tmp_path, columns, message, remedy
):
    with pytest.raises(DataError, match=message):
        trial_of(tmp_path, PLAIN | columns)
    if remedy:
        assert_same(trial_of(tmp_path, PLAIN | columns, **remedy), reference())


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Tumour response": DLT}, "name it by response="),
        ({"No DLT": [1 - x for x in DLT], "Response": ZEROS}, "name it by response="),
        ({"Toxicity grade": DLT, "Response": ZEROS}, "name it by response="),
        ({"Response": ZEROS, "TLD": DLT}, "could both be the toxicity"),
        ({"Response": ZEROS, "Grade 3+ AE": DLT}, "could both be the toxicity"),
    ],
)
def test_a_response_is_not_taken_for_toxicity_when_it_may_not_be(tmp_path, columns, message):
    with pytest.raises(DataError, match=message):
        trial_of(tmp_path, {"Dose": DOSE} | columns)


def test_levels_are_not_mistaken_for_doses(tmp_path):
    columns = {"Dose level": COHORT, "DLT": DLT}
    with pytest.raises(DataError, match="level='Dose level'"):
        trial_of(tmp_path, columns)
    assert_same(trial_of(tmp_path, columns, level="Dose level"), reference())


def test_a_follow_up_in_days_is_not_held_against_a_window_in_weeks(tmp_path):
    with pytest.raises(DataError, match="may not be the window's unit"):
        trial_of(tmp_path, PLAIN | {"Follow-up (days)": 5}, protocol=design(window=4))


def test_a_grouped_row_is_one_cohort(tmp_path):
    trial = trial_of(tmp_path, "dose,n,dlt / 5,3,0 / 10,3,0 / 20,3,0 / 40,4,1")
    assert trial.recommend().dose == 40 and trial.outcomes["cohort"].max() == 4


def test_a_workbook_with_real_dates_and_the_account_of_its_columns(tmp_path):
    table = pd.DataFrame(PLAIN | {"Dosed on": pd.to_datetime(DAYS), "Site": "A"}).drop(
        columns="cohort"
    )
    table.iloc[::-1].to_excel(path := tmp_path / "site.xlsx", startrow=2, index=False)
    (trial := Trial(design())).observe_table(path)
    assert_same(trial, reference())
    assert repr(trial.recommend()).startswith(
        "Read toxicity from 'DLT', dose from 'dose', patient from 'patient', date from 'Dosed on'. "
        "Not used: 'Site'. 9 of 9 patients count in full."
    )


def test_outcomes_read_as_an_assays_get_a_trials_checks():
    table = pd.DataFrame({"dose": DOSE, "response": DLT, "dose_b": 100})
    with pytest.raises(DataError, match="second dose"):
        Trial(design()).observe_table(read_responses(table))
    with pytest.raises(DataError, match="could both be the response"):
        read_responses(table.assign(**{"DLT in cycle 1": DLT}))
    assert read_patients(table, ignore="dose_b").unused == ("dose_b",)
