"""Read people's files into tidy tables."""

from .bundle import BUNDLED, load
from .concentrations import read_concentrations
from .errors import DataError
from .responses import Responses, read_responses
from .study import Study

__all__ = [
    "BUNDLED",
    "DataError",
    "Responses",
    "Study",
    "load",
    "read_concentrations",
    "read_responses",
]
