import datetime as dt

import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from posology.data import DataError, read_concentrations, read_responses
from posology.data.tables import files

CLEAN = "id,time (h),conc (ng/mL)\n1,0.5,1250.5\n1,2,<0.05\n2,0.5,2.25\n"
EXPECTED = [[1, 0.5, 1250.5, False], [1, 2, 0.05, True], [2, 0.5, 2.25, False]]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , ").replace("id", "ID").replace("conc", "CONC."),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("1250.5", '"1,250.5"'),
        CLEAN.replace("\n", ",\n") + ",,,\n\n",
        CLEAN + "Mean,0.5,626\nSD,0.5,883\nCV%,0.5,141\n",
        CLEAN.replace("\n", "\n-,-,\n", 1),
        CLEAN.replace("\n1,", "\n1.00E+00,").replace("\n2,", "\n2.00E+00,"),
        "Dose and time study, part 2\n\n" + CLEAN,
        CLEAN.replace("time (h),conc (ng/mL)", "Time_h,conc_ng_mL"),
        CLEAN.replace("time (h),conc (ng/mL)", "time,conc\n,h,ng/mL"),
        "id,time,conc\n1,30 min,1250.5 ng/mL\n1,2 h,<0.05\n2,PT30M,2.25 ng/mL\n",
    ],
)
def test_spellings_of_one_table_agree(write, text):
    study = read_concentrations(write(text))
    assert study.samples.iloc[:, :4].to_numpy().tolist() == EXPECTED
    assert study.units == {"time": "h", "concentration": "ng/mL"}


def test_rows_are_numbered_by_line(write):
    text = 'Title\nid,time,conc,remark\n\n1,1,5,"two\nlines"\n# checked\n1,2,4,\n'
    assert read_concentrations(write(text)).samples.index.tolist() == [4, 7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("id;time;conc\n1;1;1,234\n", "row 2, column 'conc'.*decimal=.*1,234"),
        ("id;time;conc\n1;0,5;1.234\n", "row 2, column 'conc'.*decimal="),
        ("id;time;conc\n1;1;2,5\n1;2;3.5\n", "row 2, column 'conc'"),
        ("id,time,conc\n1,1,2,5\n", "row 2 has 4 cells"),
        ("id time conc dose\n1 1 2 5\n1 2 5\n1 3 1 5\n", "row 3 has 3 cells"),
        ('id,time,conc,remark\n1,1,2,"open\n1,2,3,\n', "row 2.*quotes"),
        ("id,time,conc,conc\n1,1,2,3\n", "concentration="),
        ("id,time,conc\n1,1,2 mg/L\n1,2,3 ng/mL\n", "row 3.*never pooled"),
        ("id,time,conc\n1,1,10³\n", "not a finite number"),
    ],
)
def test_ambiguous_files_are_refused(write, text, message):
    with pytest.raises(DataError, match=message):
        read_concentrations(write(text))


@pytest.mark.parametrize(("decimal", "value"), [(",", 1.234), (".", 1234)])
def test_the_decimal_mark_can_be_given(write, decimal, value):
    study = read_concentrations(write("id;time;conc\n1;1;1,234\n"), decimal=decimal)
    assert study.samples["concentration"].item() == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("subject", ["Zoë", "±", "–#$%^&~{}°"])
def test_the_encodings_that_excel_saves_agree(tmp_path, encoding, subject):
    path = tmp_path / "pk.csv"
    path.write_text(f"id;time;conc (µg/mL)\r\n{subject};1;2\r\n", encoding, newline="")
    study = read_concentrations(path)
    assert study.samples["subject"].item() == subject and study.units["concentration"] == "μg/mL"


def test_another_encoding_can_be_named(tmp_path):
    path = tmp_path / "pk.csv"
    path.write_text("id,time,conc\nŤuk,1,2\n", encoding="cp1250")
    with pytest.raises(DataError, match="encoding="):
        read_concentrations(path)
    assert read_concentrations(path, encoding="cp1250").samples["subject"].item() == "Ťuk"


@pytest.mark.parametrize("rows", range(1, 12))
def test_no_short_record_of_a_transport_file_is_lost(tmp_path, rows):
    table = pd.DataFrame({"DOSE": 10.0, "DLT": 0.0, "COMMENT": ["late by two days"] + [""] * rows})
    pyreadstat.write_xport(table, tmp_path / "a.xpt", file_format_version=5)
    assert read_responses(tmp_path / "a.xpt").outcomes.values.tolist() == [[10, 0]] * (rows + 1)


@pytest.mark.parametrize("form", ["TIME", "TIME8.", "HHMM5."])
def test_sas_times_are_hours_even_past_a_day(tmp_path, form):
    table = pd.DataFrame({"ID": 1, "TIME": [1800.0, 90_000.0], "CONC": [5.0, 2.0]})
    pyreadstat.write_xport(table, tmp_path / "a.xpt", variable_format={"TIME": form})
    assert read_concentrations(tmp_path / "a.xpt").samples["time"].tolist() == [0.5, 25]


def test_excel_sheets(tmp_path):
    path = tmp_path / "pk.xlsx"
    table = pd.DataFrame({"ID": 1, "Time": [dt.time(8, 30), dt.time(10)], "Conc": [1.234, "<0,5"]})
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["a study"]}).to_excel(book, sheet_name="Cover")
        table.to_excel(book, sheet_name="PK", startrow=2, index=False)
    samples = read_concentrations(path, dose_time="08:00").samples
    assert samples.iloc[:, :4].to_numpy().tolist() == [[1, 0.5, 1.234, False], [1, 2, 0.5, True]]
    assert samples.index.tolist() == [4, 5]
    with pd.ExcelWriter(path, mode="a") as book:
        table.to_excel(book, sheet_name="Again")
    with pytest.raises(DataError, match="sheet="):
        read_concentrations(path)
    assert len(read_concentrations(path, sheet="Again", dose_time="08:00").samples) == 2


@pytest.mark.parametrize("name", ["pk.xlsx", "pk.xpt", "pk.sas7bdat"])
def test_a_damaged_file_is_refused(write, name):
    with pytest.raises(DataError, match="cannot read"):
        read_concentrations(write(CLEAN, name))


@pytest.mark.parametrize("limit", ["MOST_ROWS", "MOST_BYTES", "MOST_COLUMNS"])
def test_limits(write, monkeypatch, limit):
    monkeypatch.setattr(files, limit, 2)
    with pytest.raises(DataError, match="limit of 2"):
        read_concentrations(write(CLEAN))


@given(
    rows=st.lists(
        st.tuples(st.integers(1, 5), st.floats(0.01, 1e3), st.floats(1e-9, 1e9), st.booleans()),
        min_size=1,
        max_size=12,
    ),
    form=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", "|."]),
    title=st.sampled_from(["", "Study 12\n", "\n\n"]),
)
def test_any_table_is_read_back_exactly(tmp_path_factory, rows, form, title):
    rows = [(1, 0.5, 0.5, False), *rows]
    lines = [("Subject", "TIME", "dv")] + [(s, t, f"{'<' * low}{c}") for s, t, c, low in rows]
    text = "\n".join(form[0].join(map(str, line)).replace(".", form[1]) for line in lines)
    path = tmp_path_factory.mktemp("table") / "pk.txt"
    path.write_text(title + text)
    samples = read_concentrations(path).samples
    assert list(samples.iloc[:, :4].itertuples(index=False, name=None)) == rows


def test_hidden_sheets_and_formula_errors(tmp_path):
    book = openpyxl.Workbook()
    old = book.active
    new = book.create_sheet("final")
    old.sheet_state = "hidden"
    for sheet, value in (old, 50), (new, 5):
        for row in ["id", "time", "conc"], [1, 1, value], [1, 2, "#N/A"]:
            sheet.append(row)
    book.save(path := tmp_path / "pk.xlsx")
    assert read_concentrations(path).samples["concentration"].tolist() == [5]
    assert read_concentrations(path, sheet=0).samples["concentration"].tolist() == [50]
    new.append([1, 4, "#DIV/0!"])
    book.save(path)
    with pytest.raises(DataError, match=r"row 4, column 'conc'.*#DIV/0!"):
        read_concentrations(path)
