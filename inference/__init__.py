"""What is computed from a model: samplers, curves and designs."""

from .diagnostics import ConvergenceWarning, DoubtWarning, ExtrapolationWarning
from .fitting import fit
from .population.curves.newcomer import NewSubject
from .population.exposure.classical import bailer, trapezoid
from .population.result import PopulationFit
from .population.samplers.conjugate import ConjugateGibbs
from .population.samplers.gibbs import PopulationGibbs
from .sequential.assay import DoseResponseFit
from .sequential.comparing import AssayFit
from .sequential.design.comparators import BOIN, ThreePlusThree
from .sequential.design.decision import Recommendation
from .sequential.design.design import Design
from .sequential.design.lookahead import Lookahead
from .sequential.design.protocol import read_protocol
from .sequential.design.rules import (
    EnoughAtDose, EnoughEfficacy, LargestIncrement, MaxSubjects, NoEscalationAboveRate,
    NoEscalationAfterToxicity, NoSkipping, OneDrugAtATime, OnTarget, OverdoseControl, PreciseTarget,
    Rule, StartAt, StopForToxicity, WaitForCohort,
)  # fmt: skip
from .sequential.design.state import State
from .sequential.simulation.characteristics import operating_characteristics, simulation_table
from .sequential.simulation.runs import simulate_trials
from .sequential.smc.annealing import DataAnnealing
from .sequential.trial import Trial

__all__ = [
    "BOIN",
    "AssayFit",
    "ConjugateGibbs",
    "ConvergenceWarning",
    "DataAnnealing",
    "Design",
    "DoseResponseFit",
    "DoubtWarning",
    "EnoughAtDose",
    "EnoughEfficacy",
    "ExtrapolationWarning",
    "LargestIncrement",
    "Lookahead",
    "MaxSubjects",
    "NewSubject",
    "NoEscalationAboveRate",
    "NoEscalationAfterToxicity",
    "NoSkipping",
    "OnTarget",
    "OneDrugAtATime",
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
    "WaitForCohort",
    "bailer",
    "fit",
    "operating_characteristics",
    "read_protocol",
    "simulate_trials",
    "simulation_table",
    "trapezoid",
]  # fmt: skip
