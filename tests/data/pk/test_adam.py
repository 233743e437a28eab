import pandas as pd
import pytest

from posology.data import DataError, read_concentrations

HEADER = (
    "USUBJID,PARAMCD,PARAM,ATPTREF,AFRLT,ARRLT,NFRLT,NRRLT,AVAL,PCSTRESC,ALLOQ,DOSEA,DTYPE,WTBL"
)
SAMPLES = [
    "A,D,Drug,Day 1,-0.5,-0.5,0,0,,<BLQ,0.2,50,,70",
    "A,D,Drug,Day 1,-0.5,-0.5,0,0,0.1,<BLQ,0.2,50,HALFLLOQ,70",
    "A,D,Drug,Day 1,1.1,1.1,1,1,5,5,0.2,50,,70",
    "A,D,Drug,Day 1,4,4,4,4,3,3,0.2,50,,70",
    "A,D,Drug,Day 1,23.9,23.9,24,24,1,1,0.2,50,,70",
    "A,D,Drug,Day 2,23.9,-0.1,24,0,1,1,0.2,50,COPY,70",
    "A,D,Drug,Day 2,25,1,25,1,6,6,0.2,50,,70",
    "A,D,Drug,Day 2,28,4,28,4,4,4,0.2,50,,70",
    "A,D,Drug,Day 2,72,48,72,48,0.1,,0.2,50,HALFLLOQ,70",
]
DOSES = ["A,DOSE,Dose,Day 1,0,0,0,0,50,,,50,,70", "A,DOSE,Dose,Day 2,24,0,24,0,50,,,50,,70"]


@pytest.mark.parametrize("doses", [[], DOSES])
def test_an_adnca_table(read, doses):
    study = read(" / ".join([HEADER, *SAMPLES, *doses]))
    samples = study.samples
    assert samples["time"].tolist() == [1.1, 4, 23.9, 1, 4, 48]
    assert samples["nominal_time"].tolist() == [1, 4, 24, 1, 4, 48]
    assert samples["concentration"].tolist() == [5, 3, 1, 6, 4, 0.2]
    assert samples["censored"].tolist() == [False] * 5 + [True]
    assert samples["group"].tolist() == ["day 1"] * 3 + ["day 2"] * 3
    assert study.predose.index.tolist() == [2]
    assert study.doses["time"].tolist() == ([0, 24] if doses else [0, 0])
    assert study.doses["amount"].tolist() == [50, 50]
    assert study.covariates.to_dict("list") == {"WTBL": [70]}


@pytest.mark.parametrize(
    "kept", ["AFRLT ARRLT", "NFRLT NRRLT", "NFRLT ARRLT", "ATPTREF ARRLT", "AFRLT ARRLT NFRLT"]
)
def test_any_pair_of_timing_variables_gives_the_profiles(kept):
    table = pd.DataFrame({"ARRLT": [1, 4] * 2, "AFRLT": [1, 4, 169, 172]})
    table = table.assign(NRRLT=table["ARRLT"], NFRLT=table["AFRLT"])
    table["ATPTREF"] = ["Day 1", "Day 1", "Day 8", "Day 8"]
    samples = read_concentrations(table[kept.split()].assign(USUBJID="A", AVAL=5)).samples
    assert samples["time"].tolist() == [1, 4, 1, 4]
    assert samples["group"].tolist() == ["day 1", "day 1", "day 8", "day 8"]


def test_two_doses_in_a_day_are_two_profiles(read):
    study = read("USUBJID,AFRLT,ARRLT,AVAL / A,1,1,5 / A,4,4,3 / A,13,1,6 / A,16,4,4")
    assert study.factors["day"].tolist() == [1, 1.5]


def test_a_crossover_counts_its_days_within_each_period(read):
    rows = "A,1,T,1,1,5 / A,2,R,169,1,6 / B,1,R,1,1,5 / B,2,T,169,1,6"
    study = read(f"USUBJID,APERIOD,TRTA,AFRLT,ARRLT,AVAL / {rows}")
    assert study.factors.index.tolist() == ["formulation R", "formulation T"]


@pytest.mark.parametrize("analyte", ["M1", "Metabolite"])
def test_an_analyte_is_chosen_by_its_code_or_its_name(read, analyte):
    text = "USUBJID,PARAMCD,PARAM,ARRLT,AVAL / A,D,Drug,1,5 / A,M1,Metabolite,1,2"
    with pytest.raises(DataError, match="analyte='D'"):
        read(text)
    assert read(text, analyte=analyte).samples["concentration"].tolist() == [2]
