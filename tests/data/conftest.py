import pytest

from posology.data import read_concentrations


@pytest.fixture
def write(tmp_path):
    def write(text, name="pk.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return tmp_path / name

    return write


@pytest.fixture
def read(write):
    """Read a study from lines that are separated by " / "."""
    return lambda text, **options: read_concentrations(write(text.replace(" / ", "\n")), **options)
