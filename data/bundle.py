"""The small public data sets that ship with the library. CREDITS.md names their sources."""

from pathlib import Path
from typing import Any

from .errors import DataError
from .pk.concentrations import read_concentrations
from .recipes import remembered
from .responses.assays import read_responses

_ROUTES = {"theophylline": "extravascular", "indomethacin": "bolus"}
BUNDLED: dict[str, Any] = dict.fromkeys(_ROUTES, read_concentrations)
BUNDLED |= dict.fromkeys(("finney", "nitrofen"), read_responses)


@remembered
def load(name: str, **options: Any) -> Any:
    """A `Study` or `Responses`, by one of the names in `BUNDLED`. `options` go to its reader."""
    if name not in BUNDLED:
        raise DataError(f"no bundled data set is called {name!r}: choose from {', '.join(BUNDLED)}")
    if name in _ROUTES and options.get("route") is None and options.get("infusion_time") is None:
        options["route"] = _ROUTES[name]
    return BUNDLED[name](Path(__file__).parent / "bundled" / f"{name}.csv", **options)
