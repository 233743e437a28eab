import numpy as np
import pandas as pd
import pytest

from posology.data import DataError, load, read_concentrations


def table(**columns):
    return pd.DataFrame(
        {"subject": 1, "time": [0, 1, 2, 8], "concentration": [0, 4, 2, 0.5]} | columns
    )


@pytest.mark.parametrize(
    ("name", "rows", "subjects"), [("theophylline", 132, 12), ("indomethacin", 66, 6)]
)
def test_bundled_studies_are_whole(name, rows, subjects):
    study = load(name)
    assert len(study.samples) + len(study.predose) == rows
    assert study.samples["subject"].nunique() == subjects
    assert study.label("time") == "time (h)"


@pytest.mark.parametrize(("lloq", "limit"), [(None, 2), (0.1, 0.1)])
def test_an_early_zero_is_set_aside_and_a_later_one_censored(lloq, limit):
    study = read_concentrations(table(concentration=[0, 4, 2, 0]), lloq=lloq)
    assert study.samples["concentration"].tolist() == [4, 2, limit]
    assert study.samples["censored"].tolist() == [False, False, True]
    assert "row 0" in " ".join(study.notes) and "row 3" in " ".join(study.notes)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (table().iloc[:0], "no rows"),
        (table().drop(columns="time"), "no time column"),
        (table(concentration=[0, np.inf, 2, 1]), "row 1, column 'concentration'"),
        (table(time=[0, 1, "soon", 8]), "row 2, column 'time'"),
    ],
)
def test_bad_tables_are_refused_with_the_place(bad, message):
    with pytest.raises(DataError, match=message):
        read_concentrations(bad)


def test_bundled_studies_know_their_route():
    assert (load("theophylline").route, load("indomethacin").route) == ("extravascular", "bolus")
    assert load("indomethacin", route="po").route == "extravascular"


@pytest.mark.parametrize(
    ("cell", "limit"),
    [("BLQ", 2), ("bql", 2), ("< LLOQ", 2), ("<0.05", 0.05), ("BLQ (<0.5)", 0.5), ("BLQ<(1.0)", 1)],
)
def test_text_below_the_limit(cell, limit):
    study = read_concentrations(table(concentration=[cell, 4, 2, cell]))
    assert study.samples.iloc[-1].tolist() == [1, 8, limit, True, 8]
    assert study.predose.iloc[0].tolist() == [1, 0, 0, False, 0]


@pytest.mark.parametrize("cell", ["ALQ", ">ULOQ", ">0", "ND", "#DIV/0!", "5 or 6", "<-1", "<0"])
def test_other_text_is_refused(cell):
    with pytest.raises(DataError, match="row 3, column 'concentration'"):
        read_concentrations(table(concentration=[0, 4, 2, cell]))


@pytest.mark.parametrize(
    ("cell", "columns"),
    [
        (">100", {}),
        ("ALQ (> 100)", {}),
        ("≥100", {}),
        ("ALQ", {"ULOQ": 100}),
        (">ULOQ", {"ULOQ": 100}),
        (100, {"CENS": [0, -1, 0, 0]}),
    ],
)
def test_values_above_the_upper_limit_are_censored(cell, columns):
    study = read_concentrations(table(concentration=[0, cell, 2, "<1"], **columns))
    found = study.samples[["concentration", "censored", "above"]].to_numpy().tolist()
    assert found == [[100, True, True], [2, False, False], [1, True, False]]
    assert list(study.predose) == list(study.samples)
    assert "above" not in read_concentrations(table()).samples


def test_negative_values_are_kept_unless_there_is_a_limit():
    rows = table(concentration=[1, 4, 2, -0.1], floor=[0.5, 0.5, 3, 0.2])
    assert read_concentrations(rows).samples["concentration"].tolist() == [1, 4, 2, -0.1]
    assert read_concentrations(rows, lloq="floor").samples["concentration"].tolist() == [
        1,
        4,
        3,
        0.2,
    ]


def test_samples_before_the_dose():
    study = read_concentrations(table(time=[-24, -0.25, 2, 8], concentration=[3, 1, 2, None]))
    assert study.samples.to_numpy().tolist() == [[1, 0, 1, False, -0.25], [1, 2, 2, False, 2]]
    assert all(f"row {row}" in " ".join(study.notes) for row in (0, 1, 3))


def test_a_frame_is_left_alone_and_its_labels_may_repeat():
    rows = table().set_axis(["a", "a", "b", "b"])
    before = rows.copy()
    assert read_concentrations(rows).samples.index.tolist() == ["a", "b", "b"]
    pd.testing.assert_frame_equal(rows, before)
