"""The notebooks and the documented code run as they stand: `pytest -m examples`."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from posology.inference import read_protocol

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.examples


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


PAGES = [x for x in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if blocks(x, "python")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path):
    code = "\n".join(blocks(page, "python"))
    finished = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr


def test_the_documented_protocol_is_read(tmp_path):
    (path := tmp_path / "protocol.toml").write_text(blocks(ROOT / "docs/protocols.md", "toml")[0])
    *_, size, joined = read_protocol(path).rules
    assert size.subjects == 24 and joined.name == "sample_size and subjects_at_dose"


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(path, as_version=4)
    assert any(cell.get("outputs") for cell in notebook.cells), "commit it with its output"
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
