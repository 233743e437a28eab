"""One entry point for every kind of model."""

from typing import Any, overload

from ..models import DoseResponse, PopulationGP
from .population.result import PopulationFit
from .population.sampling import fit_population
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
    if isinstance(model, PopulationGP):
        return fit_population(model, *data, **options)
    if isinstance(model, DoseResponse):
        return fit_assay(model, *data, **options)
    raise TypeError(f"fit takes a PopulationGP or a DoseResponse, not a {type(model).__name__}")
