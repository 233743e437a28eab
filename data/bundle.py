"""The small public data sets that ship with the library. CREDITS.md names their sources."""

from pathlib import Path
from typing import Any

from .concentrations import read_concentrations
from .errors import DataError
from .responses import read_responses

BUNDLED = {
    "theophylline": read_concentrations,
    "indomethacin": read_concentrations,
    "finney": read_responses,
    "nitrofen": read_responses,
}


def load(name: str, **options: Any) -> Any:
    """A `Study` or `Responses`, by one of the names in `BUNDLED`. `options` go to its reader."""
    if name not in BUNDLED:
        raise DataError(f"no bundled data set is called {name!r}: choose from {', '.join(BUNDLED)}")
    return BUNDLED[name](Path(__file__).parent / "bundled" / f"{name}.csv", **options)
