"""Read people's files into tidy tables."""

from .bundle import BUNDLED, load
from .concentrations import read_concentrations
from .errors import DataError
from .study import Study

__all__ = ["BUNDLED", "DataError", "Study", "load", "read_concentrations"]
