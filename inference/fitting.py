"""One entry point for every kind of model."""

from typing import Any

from ..models import PopulationGP
from .population.result import PopulationFit
from .population.sampling import fit_population


def fit(model: PopulationGP, **options: Any) -> PopulationFit:
    """Fit a model. `fit_population` lists the options."""
    if not isinstance(model, PopulationGP):
        raise TypeError(f"fit takes a PopulationGP, not a {type(model).__name__}")
    return fit_population(model, **options)
