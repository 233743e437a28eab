"""What is believed: declarative PyMC models and their PyTensor Ops."""

from .population.covariance import IntegratedWiener, TwoPole
from .population.distribution import Depth, PopulationNormal
from .population.model import PopulationGP

__all__ = ["Depth", "IntegratedWiener", "PopulationGP", "PopulationNormal", "TwoPole"]
