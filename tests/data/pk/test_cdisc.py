import struct

import pandas as pd
import pytest

from posology.data import DataError, read_concentrations


def write_xpt(path, columns):
    """A SAS transport file, version 5, of text and whole numbers that are not negative."""

    def header(kind, tail="0" * 30):
        return f"HEADER RECORD*******{kind:8}HEADER RECORD!!!!!!!{tail}  ".encode()

    def padded(record):
        return record + b" " * (-len(record) % 80)

    def cell(value):
        if isinstance(value, str):
            return value.encode().ljust(48)
        if pd.isna(value) or value == 0:
            return (b"\0" if value == 0 else b".").ljust(8, b"\0")
        digits = len(f"{int(value):x}")
        return bytes([64 + digits]) + (int(value) << 4 * (14 - digits)).to_bytes(7)

    table, stamp = pd.DataFrame(columns), "01JAN24:00:00:00"
    names = b""
    for place, (name, first) in enumerate(table.iloc[0].items(), 1):
        kind = 2 if isinstance(first, str) else 1
        field = struct.pack(">4h8s", kind, 0, len(cell(first)), place, name.encode().ljust(8))
        names += field.ljust(140, b"\0")
    path.write_bytes(
        header("LIBRARY")
        + f"{'SAS     SAS     SASLIB':64}{stamp}{stamp:80}".encode()
        + header("MEMBER", "000000000000000001600000000140")
        + header("DSCRPTR")
        + f"{'SAS     DATA    SASDATA':64}{stamp}{stamp:80}".encode()
        + header("NAMESTR", f"{table.shape[1]:010}{'0' * 20}")
        + padded(names)
        + header("OBS")
        + padded(b"".join(cell(x) for row in table.itertuples(index=False) for x in row))
    )


PC = {
    "USUBJID": ["01", "02", "02", "02", "02"],
    "PCTESTCD": "DRUG",
    "PCSTRESC": ["<LLOQ", "1,200", "BQL", "900", "30"],
    "PCSTRESN": [None, 1200, None, 900, 30],
    "PCSTRESU": ["", "ng/mL", "", "ng/mL", "ng/mL"],
    "PCLLOQ": 20,
    "VISITDY": [1, 1, 2, 28, 29],
    "PCTPT": ["8H", "8H", "24H", "8H", "24H"],
}


@pytest.fixture
def folder(tmp_path):
    dosing = {"EXDOSE": [0, 6], "EXDOSU": "mg/kg", "EXROUTE": "ORAL GAVAGE"}
    write_xpt(tmp_path / "ex.xpt", {"USUBJID": ["01", "02"]} | dosing)
    write_xpt(tmp_path / "dm.xpt", {"USUBJID": ["02", "01"], "SEX": ["F", "M"]})
    write_xpt(tmp_path / "pc.xpt", PC)
    return tmp_path


def test_a_send_folder(folder):
    study = read_concentrations(folder)
    assert study.samples.iloc[:, :6].to_numpy().tolist() == [
        ["02", 8, 1200, False, 6, "day 1"],
        ["02", 24, 20, True, 6, "day 1"],
        ["02", 8, 900, False, 6, "day 28"],
        ["02", 24, 30, False, 6, "day 28"],
    ]
    assert study.samples["occasion"].tolist() == [1, 1, 2, 2]
    assert study.doses["amount"].tolist() == [6, 6]
    assert study.route == "extravascular"
    assert study.units == {"time": "h", "concentration": "ng/mL", "dose": "mg/kg"}


def test_contradicting_time_columns(folder):
    write_xpt(folder / "pc.xpt", PC | {"PCELTM": ["PT8H", "PT8M", "PT24H", "PT8H", "P1D"]})
    with pytest.raises(DataError, match=r"row 2, column 'PCELTM'.*time='PCTPT'"):
        read_concentrations(folder)
    assert read_concentrations(folder, time="PCTPT").samples["time"].tolist() == [8, 24, 8, 24]


def test_a_pc_table_alone_says_that_doses_are_unknown():
    study = read_concentrations(pd.DataFrame(PC))
    assert "dose" not in study.samples and "doses are unknown" in study.notes[0]


def test_an_sdtm_crossover_with_actual_times(write):
    write("USUBJID,EXDOSE,EXSTDTC\nA,10,2024-01-01T08:00\nA,20,2024-01-08T08:00\n", "ex.csv")
    path = write(
        "USUBJID,PCTESTCD,PCSTRESN,PCELTM,PCDTC,PCRFTDTC\n"
        "A,X,5,PT1H,2024-01-01T09:06,2024-01-01T08:00\n"
        "A,X,9,PT1H,2024-01-08T09:00,2024-01-08T08:00\n",
        "pc.csv",
    )
    samples = read_concentrations(path.parent).samples
    found = samples[["subject", "time", "nominal_time", "dose"]].to_numpy().tolist()
    assert found == [["A", 1.1, 1, 10], ["A", 1, 1, 20]]
