"""Read people's files into tidy tables."""

from .bundle import BUNDLED, load
from .errors import DataError
from .pk.concentrations import read_concentrations
from .pk.study import Study
from .regimen import Regimen
from .responses.assays import read_responses
from .responses.outcomes import Responses
from .responses.patients import read_patients

__all__ = [
    "BUNDLED", "DataError", "Regimen", "Responses", "Study", "load", "read_concentrations",
    "read_patients", "read_responses",
]  # fmt: skip
