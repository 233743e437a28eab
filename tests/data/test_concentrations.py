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
