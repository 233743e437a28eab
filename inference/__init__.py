"""What is computed from a model: samplers, curves and designs."""

from .diagnostics import ConvergenceWarning
from .fitting import fit
from .population.collapsed import PopulationGibbs
from .population.conjugate import ConjugateGibbs
from .population.result import PopulationFit

__all__ = ["ConjugateGibbs", "ConvergenceWarning", "PopulationFit", "PopulationGibbs", "fit"]
