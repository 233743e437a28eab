import pytest

from posology.data import DataError, read_concentrations

PC = "USUBJID,PCTESTCD,PCSTRESN,PCELTM"


@pytest.fixture
def study(write, tmp_path):
    """Read a folder of domains, whose lines are separated by " / "."""

    def study(options=None, **domains):
        for name, text in domains.items():
            write(text.replace(" / ", "\n"), f"{name}.csv")
        return read_concentrations(tmp_path, **options or {})

    return study


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("PCRFTDTC", ["2024-03-01", "2024-03-07", "2024-03-12"]),
        ("PCDTC,PCDY", ["2024-03-01,1", "2024-03-08,8", "2024-03-12,12"]),
        ("PCDY", [1, 8, 12]),
    ],
)
def test_a_sample_has_the_dose_of_its_interval(study, header, cells):
    ex = "USUBJID,EXDOSE,EXDOSFRQ,EXSTDTC,EXENDTC,EXSTDY"
    ex += " / A,5,QD,2024-03-01,2024-03-07,1 / A,15,QD,2024-03-08,2024-03-14,8"
    rows = [f"A,X,5,PT{hours}H,{x}" for hours, x in zip((1, 24, 1), cells, strict=True)]
    samples = study(ex=ex, pc=" / ".join([f"{PC},{header}", *rows])).samples
    assert samples[["subject", "dose"]].to_numpy().tolist() == [["A", 5], ["A", 5], ["A", 15]]


def test_a_reference_dose_outside_every_interval_is_refused(study):
    ex = "USUBJID,EXDOSE,EXSTDTC,EXENDTC / A,5,2024-03-01,2024-03-07 / A,9,2024-03-20,2024-03-27"
    with pytest.raises(DataError, match=r"row 2.*differing records"):
        study(ex=ex, pc=f"{PC},PCRFTDTC / A,X,5,PT1H,2024-03-12")


def test_two_doses_in_a_day_need_a_clock_time(study):
    ex = "USUBJID,EXDOSE,EXSTDTC / A,5,2024-03-01T08:00 / A,9,2024-03-01T20:00"
    found = study(ex=ex, pc=f"{PC},PCRFTDTC / A,X,5,PT1H,2024-03-01T08:00")
    assert found.samples["dose"].tolist() == [5]
    with pytest.raises(DataError, match="differing records"):
        study(ex=ex, pc=f"{PC},PCRFTDTC / A,X,5,PT1H,2024-03-01")


@pytest.mark.parametrize(("header", "levels"), [("EXTRT", ["P", "Q"]), ("EXDOSFRQ", ["BID", "QD"])])
def test_treatments_and_frequencies_are_never_pooled(study, header, levels):
    ex = f"USUBJID,EXDOSE,{header} / A,10,{levels[0]} / B,10,{levels[1]}"
    found = study(ex=ex, pc=f"{PC} / A,X,5,PT1H / B,X,6,PT1H")
    assert found.factors.to_dict("list") == {header: levels}


def test_drugs_given_together(study):
    ex = "USUBJID,EXTRT,EXDOSE / A,P,10 / A,Q,300 / A,PLACEBO,0"
    pc = f"{PC} / A,X,5,PT1H"
    with pytest.raises(DataError, match=r"where=.'EXTRT'"):
        study(ex=ex, pc=pc)
    assert study({"where": {"EXTRT": "Q"}}, ex=ex, pc=pc).samples["dose"].tolist() == [300]


def test_a_pool_has_its_members_dose_and_mean_weight(study):
    domains = {
        "pc": f"POOLID,{PC} / P1,,X,5,PT1H / P2,,X,3,PT4H",
        "pooldef": "POOLID,USUBJID / P1,A / P1,B / P2,C / P2,D",
        "dm": "USUBJID,SEX / A,F / B,F / C,M / D,F",
        "bw": "USUBJID,BWSTRESN / A,20 / B,22 / C,30 / D,26",
    }
    found = study(ex="USUBJID,EXDOSE / A,5 / B,5 / C,9 / D,9", **domains)
    assert found.samples[["subject", "dose"]].to_numpy().tolist() == [["P1", 5], ["P2", 9]]
    assert found.covariates.fillna("?").to_dict("list") == {"SEX": ["F", "?"], "BW": [21, 28]}
    with pytest.raises(DataError, match=r"row 3.*differing records"):
        study(ex="USUBJID,EXDOSE / A,5 / B,5 / C,9 / D,5", **domains)


@pytest.mark.parametrize(
    "ex",
    [
        "EXDUR / A,10,INTRAVENOUS DRIP,PT1H30M",
        "EXSTDTC,EXENDTC / A,10,INTRAVENOUS,2024-03-01T08:00,2024-03-01T09:30",
    ],
)
@pytest.mark.parametrize("stamps", [False, True])
def test_times_from_the_end_of_an_infusion(study, ex, stamps):
    rows = [
        f"{PC},PCTPTREF,PCDTC,PCRFTDTC",
        "A,X,4,PT30M,Start of Day 1 infusion,2024-03-01T08:30,2024-03-01T08:00",
        "A,X,9,PT1H,End of Day 1 infusion,2024-03-01T10:30,2024-03-01T09:30",
    ]
    pc = " / ".join(rows if stamps else [x.rsplit(",", 2)[0] for x in rows])
    found = study(ex=f"USUBJID,EXDOSE,EXROUTE,{ex}", pc=pc)
    assert found.samples["time"].tolist() == [0.5, 2.5]
    assert found.factors is None and found.infusion_time == 1.5


def test_the_end_of_an_infusion_needs_its_length(study):
    domains = {"ex": "USUBJID,EXDOSE / A,10", "pc": f"{PC},PCTPTREF / A,X,9,PT1H,EOI"}
    with pytest.raises(DataError, match="infusion_time="):
        study(**domains)
    assert study({"infusion_time": 2}, **domains).samples["time"].tolist() == [3]


def test_dose_levels_are_not_pooled_without_ex(study):
    pc = f"{PC} / A,X,5,PT1H / B,X,50,PT1H"
    with pytest.raises(DataError, match="dose=False"):
        study(pc=pc)
    assert study({"dose": False}, pc=pc).factors is None
    found = study(pc=pc, dm="USUBJID,ARM / A,Low / B,High")
    assert found.samples["group"].tolist() == ["group Low", "group High"]


def test_where_comes_before_the_other_domains_faults(study):
    pc = f"{PC},PCSPEC / A,X,5,PT1H,PLASMA / B,X,50,PT1H,URINE"
    found = study({"where": {"PCSPEC": "PLASMA"}}, pc=pc, ex="USUBJID,EXDOSE / A,10")
    assert found.samples["subject"].tolist() == ["A"]


def test_covariates_from_dm_and_vs(study):
    found = study(
        pc=f"{PC},PCSEQ / A,X,5,PT1H,1 / B,X,6,PT1H,2",
        ex="USUBJID,EXDOSE / A,10 / B,10",
        dm="USUBJID,SEX,AGE,AGEU,RACE / B,M,6,MONTHS,WHITE / A,F,30,YEARS,ASIAN",
        vs="USUBJID,VSTESTCD,VSSTRESN,VSBLFL,VSDY / A,HEIGHT,170,Y,1 / A,WEIGHT,61,,1"
        " / A,WEIGHT,60,Y,-7 / B,WEIGHT,9,,8 / B,WEIGHT,7,,-9 / B,WEIGHT,8,,-1",
    )
    assert found.covariates.to_dict("list") == {
        "SEX": ["F", "M"], "AGE": [30, 0.5], "RACE": ["ASIAN", "WHITE"], "WEIGHT": [60, 8],
    }  # fmt: skip
