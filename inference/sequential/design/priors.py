"""What a design believes before any outcome."""

from typing import Any

from ..posterior import sobol
from ..posterior.belief import Belief
from ..posterior.counts import Counts
from ..posterior.rivals import Posterior
from .comparators import RuleBased
from .design import Design
from .utilities import interval

_FOR_INTERVALS = 4  # times the nodes, since doses' chances of an interval lie close together


def _over_rivals(design: Design, beliefs: list[Belief], seed: int) -> Posterior:
    named = dict(zip(design.models, beliefs, strict=True))
    return Posterior(named, design.dose_range, seed, design.weights, design.least_dose)


def random_prior(design: Design, particles: int, seed: int) -> Posterior:
    """On random particles, unless a model has nodes of its own."""
    models = enumerate(design.models.values())
    return _over_rivals(design, [Belief(x, particles, seed, run) for run, x in models], seed)


def prior_posterior(design: Design, particles: int, seed: int) -> Any:
    """On nodes wherever the design avoids chance and the models allow. Those are laid only once."""
    if isinstance(design.model, RuleBased):
        return Counts(design.doses, seed)
    models = design.models.values()
    if not design.avoids_chance or not all(x.nodes or sobol.suits(x) for x in models):
        return random_prior(design, particles, seed)
    if (key := ("prior", particles)) not in design.shared:
        finer = _FOR_INTERVALS if design.utility is interval else 1
        laid = [
            Belief(x, particles, 0, 0) if x.nodes else sobol.SobolBelief(x, particles * finer)
            for x in models
        ]
        design.shared[key] = _over_rivals(design, laid, 0)
    prior = design.shared[key].branch()
    prior.seed = seed
    return prior
