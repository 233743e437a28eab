import pandas as pd
import pytest

from posology.data import DataError, read_concentrations


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("time / PT30M / P1DT1H", {}),
        ("time / 0.5H / Day 2 25h 0m", {}),
        ("time (h) / 30 min post-dose / 25", {}),
        ("time / 0:30 / 25:00", {"dose_time": "0:00"}),
        ("day,hour / 1,0.5 / 2,1", {"time": ("day", "hour")}),
        ("day,time / 1,08:30 / 2,09:00", {"dose_time": "08:00"}),
        ("time / 2024-02-29T08:30 / 2024-03-01 09:00:00", {"dose_time": "2024-02-29 08:00"}),
        ("time / 2024-03-30T08:30+01:00 / 2024-03-31T10:00+02:00", {"dose_time": "07:00"}),
        ("date,time / 29/02/2024,8:30 / 01/03/2024,9:00", {"dose_time": "8:00"}),
        ("date,time / 2/29/2024,8:30 PM / 3/1/2024,9:00 PM", {"dose_time": "20:00"}),
        ("date,time / 01/02/24,8:30 / 02/02/24,9:00", {"dose_time": "8:00", "dayfirst": True}),
        ("date,time,dose time / 29 Feb 2024,8:30,8:00 / 01MAR2024,9:00,8:00", {}),
        ("time (h),time (min) / 0.5,30 / 25,1500", {}),
    ],
)
def test_spellings_of_time(read, text, options):
    head, *rows = text.split(" / ")
    study = read(" / ".join([f"id,conc,{head}", *(f"1,5,{row}" for row in rows)]), **options)
    assert study.samples["time"].tolist() == [0.5, 25]
    assert study.units["time"] == "h" and study.factors is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,time,conc / 1,08:30,5 / 1,10:00,4", "dose_time="),
        ("id,time,conc / 1,20:30,5 / 1,08:00,4", "row 3.*clock goes back"),
        ("id,time,conc / 1,01/02/2024 8:30,5 / 1,02/02/2024 8:30,4", "dayfirst="),
        ("id,time,conc / 1,30 min,5 / 1,2,4", "row 3.*no unit"),
        ("id,time,conc / 1,,5 / 1,2,4", "row 2, column 'time': no value"),
        ("id,time (h),time (min),conc / 1,1,60,5 / 1,8,8,4", r"row 3.*\(h\).*contradicts.*\(min\)"),
        ("id,time,tad,conc / 1,1,1,5 / 1,25,1,4", "row 3.*contradicts.*time='tad'"),
        ("id,day,time,conc / 1,1,1,5 / 1,1,2,4 / 1,1,4,3 / 1,2,0,1", r"time=\('day', 'time'\)"),
    ],
)
def test_unclear_times_are_refused(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_typed_times_in_a_frame():
    elapsed = pd.to_timedelta([0, 30, 1500], unit="min")
    for time, dose_time in (elapsed, None), (pd.Timestamp("2024-01-01") + elapsed, "first"):
        table = pd.DataFrame({"id": 1, "time": time, "conc": [None, 5, 4]})
        assert read_concentrations(table, dose_time=dose_time).samples["time"].tolist() == [0.5, 25]


def test_nominal_beside_actual_times(read):
    study = read("id,Nominal time (min),Actual time (h),conc / 1,30,0.55,5 / 1,60,,4 / 1,120,9,1")
    assert study.samples["time"].tolist() == [0.55, 1, 9]
    assert study.samples["nominal_time"].tolist() == [0.5, 1, 2]
    assert "Check row 4" in " ".join(study.notes)


def test_a_late_sample_belongs_to_the_day_of_its_dose(read):
    study = read("id,day,time,conc / 1,1,1,5 / 1,2,24,1 / 1,14,1,6 / 1,15,24,2 / 1,16,48,1")
    assert study.samples["group"].tolist() == ["day 1"] * 2 + ["day 14"] * 3
    assert study.samples["time"].tolist() == [1, 24, 1, 24, 48]


def test_an_hour_column_continues_through_the_days(read):
    study = read("id,day,hour,conc / 1,1,1,5 / 1,1,2,4 / 1,1,4,3 / 1,2,0,2 / 1,3,0,1")
    assert study.samples["time"].tolist() == [1, 2, 4, 24, 48]


@pytest.mark.parametrize(
    ("header", "dosed", "sampled"),
    [
        ("DATE", "02-28-21", "03-02-21"),
        ("DATE", "12/31/99", "1/2/00"),
        ("DATE", "2-28", "3-2"),
        ("DATE", "-1", "1"),
        ("DAT1", "1/2/21", "3/2/21"),
        ("DAT2", "21/02/01", "21/02/03"),
        ("DAT3", "2021-01-02", "2021-03-02"),
    ],
)
@pytest.mark.parametrize("hours", [("8", "9.5"), ("8:00", "9:30"), ("8", "9:30")])
def test_nonmem_dates(read, header, dosed, sampled, hours):
    study = read(
        f"ID,{header},TIME,AMT,DV / 1,{dosed},{hours[0]},50,. / 1,{sampled},{hours[1]},.,2"
    )
    assert study.samples[["time", "study_time"]].to_numpy().tolist() == [[49.5, 49.5]]


@pytest.mark.parametrize("last", [24, 30])
def test_a_date_is_not_added_to_elapsed_hours(read, last):
    study = read(f"ID,Date,TIME,AMT,DV / 1,01/03/2024,0,50,. / 1,02/03/2024,{last},.,2")
    assert study.samples["time"].tolist() == [last]


@pytest.mark.parametrize(("second", "last"), [("", 0), ("1,48.2,48,100,.,., / ", 48)])
def test_nominal_times_from_the_first_dose(read, second, last):
    first = "1,0,0,100,.,.," if second else "1,0,0,100,.,2,24"
    samples = [f"1,{x + 0.1},{x},.,5,.," for x in (1, 2, 4)]
    later = " / ".join(f"1,{x + 0.3},{x},.,5,.," for x in (49, 50, 52))
    trough = "1,47.9,48,.,1,.,"
    rows = " / ".join([first, *samples, trough, second + later])
    study = read(f"ID,TIME,NTIM,AMT,DV,ADDL,II / {rows}")
    assert study.samples["nominal_time"].tolist() == [1, 2, 4, last, 1, 2, 4]
