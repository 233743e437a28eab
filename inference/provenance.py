"""What a saved fit or a report needs to be reproduced."""

from importlib.metadata import version
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors


def described_priors(model: pm.Model, names: Any = None) -> dict[str, str]:
    """Each prior's family with its numbers. An argument that rests on parameters names them."""

    def argument(x: Any) -> str:
        if parents := [rv.name for rv in model.free_RVs if rv in ancestors([x])]:
            return f"f({', '.join(parents)})"
        values = np.ravel(x.data if isinstance(x, Constant) else x.eval(mode="FAST_COMPILE"))
        return " ".join(f"{value:.4g}" for value in values[:8]) + " ..." * (len(values) > 8)

    found = {}
    for rv in (x for x in model.free_RVs if names is None or x.name in names):
        op = rv.owner.op
        family, *_ = getattr(op, "_print_name", [type(op).__name__])
        given = op.dist_params(rv.owner) if hasattr(op, "dist_params") else ()
        found[f"prior of {rv.name}"] = f"{family}({', '.join(map(argument, given))})"
    return found


def versions() -> dict[str, str]:
    packages = ("posology", "pymc", "pytensor", "numba", "numpy", "arviz", "xarray")
    return {name: version(name) for name in packages}
