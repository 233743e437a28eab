"""One entry point for every kind of model."""

import warnings
from typing import Any, overload

from ..data import Responses
from ..data.recipes import call
from ..models import DoseResponse, PopulationGP
from .diagnostics import ConvergenceWarning, DoubtWarning
from .population.result import PopulationFit
from .population.samplers.sampling import fit_population
from .sequential.assay import DoseResponseFit, fit_assay
from .sequential.averaging import fit_curves
from .sequential.comparing import AssayFit


@overload
def fit(model: PopulationGP, **options: Any) -> PopulationFit: ...
@overload
def fit(model: DoseResponse, responses: Any, **options: Any) -> DoseResponseFit: ...
@overload
def fit(model: Responses, **options: Any) -> AssayFit: ...
def fit(model: Any, *data: Any, **options: Any) -> Any:
    """Fit a `PopulationGP` to its study, or a `DoseResponse` to `responses`.

    `Responses` alone are averaged over sigmoid curves: see `fit_curves` for those options.
    All take `draws`, `chains`, `random_seed` and `progressbar`. A population model also takes
    `sampler` ("gibbs", "conjugate" or "nuts"), `cores` and the options of `pm.sample`.
    """
    runs = {PopulationGP: fit_population, DoseResponse: fit_assay, Responses: fit_curves}
    run: Any = next((x for kind, x in runs.items() if isinstance(model, kind)), None)
    if run is None:
        raise TypeError(
            f"fit takes a PopulationGP or a DoseResponse, or Responses, not {type(model)}"
        )
    result = run(model, *data, **options)
    given: Any = dict(zip(("model", "responses"), (model, *data), strict=False))
    result.recipe = call("fit", given, options | {"random_seed": result.seed})
    for problem in result.convergence_problems:
        warnings.warn(problem, ConvergenceWarning, stacklevel=2)
    for problem in result.model_problems:
        warnings.warn(problem, DoubtWarning, stacklevel=2)
    return result
