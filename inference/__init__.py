"""What is computed from a model: samplers, curves and designs."""

from .diagnostics import ConvergenceWarning, DoubtWarning
from .fitting import fit
from .population.classical import bailer, trapezoid
from .population.collapsed import PopulationGibbs
from .population.conjugate import ConjugateGibbs
from .population.newcomer import NewSubject
from .population.result import PopulationFit
from .sequential.annealing import DataAnnealing
from .sequential.assay import DoseResponseFit
from .sequential.comparators import BOIN, ThreePlusThree
from .sequential.decision import Recommendation
from .sequential.design import Design
from .sequential.lookahead import Lookahead
from .sequential.protocol import read_protocol
from .sequential.rules import (
    EnoughAtDose,
    LargestIncrement,
    MaxSubjects,
    NoEscalationAboveRate,
    NoEscalationAfterToxicity,
    NoSkipping,
    OverdoseControl,
    PreciseTarget,
    Rule,
    StartAt,
    State,
    StopForToxicity,
)
from .sequential.simulation import operating_characteristics, simulate_trials
from .sequential.trial import Trial

__all__ = [
    "BOIN",
    "ConjugateGibbs",
    "ConvergenceWarning",
    "DataAnnealing",
    "Design",
    "DoseResponseFit",
    "DoubtWarning",
    "EnoughAtDose",
    "LargestIncrement",
    "Lookahead",
    "MaxSubjects",
    "NewSubject",
    "NoEscalationAboveRate",
    "NoEscalationAfterToxicity",
    "NoSkipping",
    "OverdoseControl",
    "PopulationFit",
    "PopulationGibbs",
    "PreciseTarget",
    "Recommendation",
    "Rule",
    "StartAt",
    "State",
    "StopForToxicity",
    "ThreePlusThree",
    "Trial",
    "bailer",
    "fit",
    "operating_characteristics",
    "read_protocol",
    "simulate_trials",
    "trapezoid",
]
