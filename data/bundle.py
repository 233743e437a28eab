"""The small public data sets that ship with the library. CREDITS.md names their sources."""

from pathlib import Path
from typing import Any

from .concentrations import read_concentrations
from .errors import DataError
from .study import Study

BUNDLED = ("theophylline", "indomethacin")


def load(name: str, **options: Any) -> Study:
    """A bundled data set, by one of the names in `BUNDLED`. `options` go to its reader."""
    if name not in BUNDLED:
        raise DataError(f"no bundled data set is called {name!r}: choose from {', '.join(BUNDLED)}")
    return read_concentrations(Path(__file__).parent / "bundled" / f"{name}.csv", **options)
