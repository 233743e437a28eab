"""What a saved fit or a report needs to be reproduced."""

from importlib.metadata import version

import pymc as pm
from pymc.printing import str_for_dist


def described_priors(model: pm.Model) -> dict[str, str]:
    return {f"prior of {rv.name}": str_for_dist(rv).partition("~ ")[-1] for rv in model.free_RVs}


def versions() -> dict[str, str]:
    packages = ("posology", "pymc", "pytensor", "numba", "numpy", "arviz", "xarray")
    return {name: version(name) for name in packages}
