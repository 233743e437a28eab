import os
from pathlib import Path

import pandas as pd
import pytest

from posology.cli.output import Output
from posology.reports import Report


def page(answer, *tables):
    report = Report("Title", answer, [], "")
    for name in tables:
        report.table(name, pd.DataFrame({"answer": [answer]}), "")
    return report


def contents(folder):
    return {x.name: x.read_bytes() for x in folder.iterdir()}


def write(folder, report, inputs=(), **others):
    Output(folder, "", inputs).write(report, others)


def test_only_the_last_reports_files_go(tmp_path):
    write(tmp_path, page("first", "samples", "classical", "edited"))
    for name in "mine.csv", "edited.csv":
        (tmp_path / name).write_text("mine")
    (tmp_path / "samples.csv").chmod(0o600)
    write(tmp_path, page("second", "samples"))
    found = contents(tmp_path)
    assert set(found) == {".posology-files", "report.html", "samples.csv", "mine.csv", "edited.csv"}
    assert b"second" in found["samples.csv"] and found["edited.csv"] == b"mine"
    assert (tmp_path / "samples.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("kind", ["own", "edited", "input", "link"])
def test_a_users_file_is_never_replaced(tmp_path, kind):
    path = tmp_path / "samples.csv"
    write(tmp_path, page("first", *["samples"] * (kind in ("edited", "input"))))
    if kind == "link":
        path.symlink_to("report.html")
    elif kind != "input":
        path.write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=r"samples\.csv"):
        write(tmp_path, page("second", "samples"), [path] if kind == "input" else [])
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing", range(9))
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failure_at_any_step_leaves_the_old_report_whole(tmp_path, monkeypatch, failing, error):
    write(tmp_path, page("first", "a", "b"))
    before, steps = contents(tmp_path), iter(range(100))

    def step():
        if next(steps) == failing:
            raise error

    def rename(source, target):
        step()
        os.rename(source, target)  # noqa: PTH104
        return target

    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(error):
        write(tmp_path, page("second", "a"), picture=lambda x: (x.write_text("half"), step()))
    assert contents(tmp_path) == before
