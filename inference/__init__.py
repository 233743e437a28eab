"""What is computed from a model: samplers, curves and designs."""

from .diagnostics import ConvergenceWarning
from .fitting import fit
from .population.classical import bailer, trapezoid
from .population.collapsed import PopulationGibbs
from .population.conjugate import ConjugateGibbs
from .population.newcomer import NewSubject
from .population.result import PopulationFit
from .sequential.annealing import DataAnnealing
from .sequential.assay import DoseResponseFit
from .sequential.design import Design
from .sequential.lookahead import Lookahead
from .sequential.trial import Recommendation, Trial

__all__ = [
    "ConjugateGibbs",
    "ConvergenceWarning",
    "DataAnnealing",
    "Design",
    "DoseResponseFit",
    "Lookahead",
    "NewSubject",
    "PopulationFit",
    "PopulationGibbs",
    "Recommendation",
    "Trial",
    "bailer",
    "fit",
    "trapezoid",
]
