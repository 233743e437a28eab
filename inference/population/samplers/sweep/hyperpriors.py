"""The model's prior for its parameters, as the vector h."""

import math
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors
from scipy.special import softmax

from .....models import PopulationGP
from .....models.arrays import Array
from .....models.compiled.jit import kernel
from .....models.population.kinetic.parameters import FIRST_OWN_SD, NAMES, POSITIVE, vector

_REACH, _CELLS = 9.0, 18_000  # of a table, in asinh(h in SDs from its mean)


def unsupported(model: PopulationGP) -> str:
    """Why the sweep cannot sample this model, if it cannot."""
    pymc = model.pymc
    known = {*model.parameters, *model.form.effects(), "covariate_effect", "y"}
    for name in (x.name for x in pymc.basic_RVs + pymc.potentials if x.name not in known):
        return f"{name} is not one of its parameters"
    for name in model.replaced:
        if name not in model.sampled or set(ancestors(pymc[name].owner.inputs)) & set(
            pymc.free_RVs
        ):
            return f"{name} rests on another parameter"
    return ""


@kernel
def log_prior(h: Array, normal: Array, tables: Array) -> float:
    """Without the `normal` part for the kinetics' centres, which are shared coefficients."""
    total = 0.0
    for k in range(len(h)):
        z = (h[k] - normal[0, k]) * math.sqrt(normal[1, k])
        total -= 0.5 * z * z * (k >= FIRST_OWN_SD)
        if tables.shape[1] and normal[1, k]:
            place = (math.asinh(z) / _REACH + 1) * _CELLS / 2
            if not 0 <= place < _CELLS:
                return -np.inf
            cell = int(place)
            total += (cell + 1 - place) * tables[k, cell] + (place - cell) * tables[k, cell + 1]
    return total


class Hyperpriors:
    """`normal` has a mean and a precision for each of h: its prior, unless that is replaced.

    Then `tables` has the log of the model's own density over that, finely enough to interpolate.
    """

    def __init__(self, model: PopulationGP) -> None:
        usual = model.form.usual_priors()
        self.free = np.isin(NAMES, model.sampled)
        medians = {name: median for name, (median, _) in usual.items()} | model.fixed
        sds = np.array([usual.get(x, (1.0, 1.0))[1] for x in NAMES])
        self.normal = np.array([vector(medians), self.free / sds**2])
        self.mean, self.precision = self.normal
        self.tables = np.zeros((len(NAMES), (_CELLS + 1) * bool(model.replaced)))
        for name in model.replaced:
            self._tabulate(NAMES.index(name), model.pymc[name])

    def log_density(self, h: Array) -> float:
        return log_prior(h, self.normal, self.tables)

    def _tabulate(self, k: int, rv: Any) -> None:
        z = np.sinh(np.linspace(-_REACH, _REACH, _CELLS + 1))

        def log_density() -> tuple[Array, Array]:
            h = self.mean[k] + z / np.sqrt(self.precision[k])
            with np.errstate(all="ignore"):
                logs: Any = pm.logp(rv, np.exp(h) if POSITIVE[k] else h, warn_rvs=False)
                logs = logs.eval(mode="FAST_COMPILE") + h * POSITIVE[k]
            return h, np.where(np.isfinite(logs), logs, -np.inf)

        for _ in range(2):
            h, logs = log_density()
            if logs.max() == -np.inf:
                raise ValueError(f"the prior of {rv.name} allows no value that it can take")
            weights = softmax(logs + np.log(np.gradient(h)))
            self.mean[k] = weights @ h
            self.precision[k] = 1 / (weights @ ((h - self.mean[k]) ** 2 + np.gradient(h) ** 2))
        self.tables[k] = log_density()[1] + z * z / 2
