"""What is believed: declarative PyMC models and their PyTensor Ops."""

from . import compiled as compiled  # first, since it must come before PyTensor
from .dose_response.elicitation import blrm_prior, indifference_skeleton
from .dose_response.model import DoseResponse
from .population.covariance import IntegratedWiener, TwoPole
from .population.distribution import Depth, PopulationNormal
from .population.model import PopulationGP

__all__ = [
    "Depth", "DoseResponse", "IntegratedWiener", "PopulationGP", "PopulationNormal", "TwoPole",
    "blrm_prior", "indifference_skeleton",
]  # fmt: skip
