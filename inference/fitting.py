"""One entry point for every kind of model."""

import warnings
from typing import Any, overload

from ..models import DoseResponse, PopulationGP
from .diagnostics import ConvergenceWarning, DoubtWarning
from .population.result import PopulationFit
from .population.samplers.sampling import fit_population
from .sequential.assay import DoseResponseFit, fit_assay


@overload
def fit(model: PopulationGP, **options: Any) -> PopulationFit: ...
@overload
def fit(model: DoseResponse, responses: Any, **options: Any) -> DoseResponseFit: ...
def fit(model: Any, *data: Any, **options: Any) -> Any:
    """Fit a `PopulationGP` to its study, or a `DoseResponse` to `responses`.

    Both take `draws`, `chains`, `random_seed` and `progressbar`. A population model also takes
    `sampler` ("gibbs", "conjugate" or "nuts"), `cores` and the options of `pm.sample`.
    """
    if not isinstance(model, PopulationGP | DoseResponse):
        raise TypeError(f"fit takes a PopulationGP or a DoseResponse, not a {type(model).__name__}")
    run: Any = fit_population if isinstance(model, PopulationGP) else fit_assay
    result = run(model, *data, **options)
    for problem in result.convergence_problems:
        warnings.warn(problem, ConvergenceWarning, stacklevel=2)
    for problem in result.model_problems:
        warnings.warn(problem, DoubtWarning, stacklevel=2)
    return result
