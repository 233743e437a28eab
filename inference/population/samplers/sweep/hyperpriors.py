"""The parameters as one vector h, with the positive ones logged, and the model's prior for it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pytensor.graph.replace import clone_replace
from scipy.special import softmax

from .....models import PopulationGP
from .....models.arrays import Array
from .....models.compiled.graphs import CompiledGraph
from .....models.compiled.tensor import pt
from .....models.population.kinetic.hierarchy import KINETICS, SIGNED

# The kernels find the kinetic parameters by these places.
_KINETIC = (*KINETICS, *(f"{x}_sd" for x in KINETICS), "level_slope")
_GROUP_SDS = tuple(f"group_{x}_sd" for x in KINETICS)
SDS, SLOPE, GROUP_SDS, VARIANCES = 3, 6, 7, 10


def unsupported(model: PopulationGP) -> str:
    """Why the sweep cannot sample this model, if it cannot."""
    known = {*model.parameters, *model.form.effects()}
    extra = [x for x in model.pymc.basic_RVs + model.pymc.potentials if x.name not in {*known, "y"}]
    derived = [x for x in model.parameters if x not in (*model.sampled, *model.fixed)]
    if extra or derived:
        return f"{extra[0].name if extra else derived[0]} is not a parameter with a prior of its own"
    return ""


class Hyperpriors:
    """`mean` and `precision` describe a normal prior for h, which is exact unless one is replaced."""

    def __init__(self, model: PopulationGP) -> None:
        usual = model.form.usual_priors()
        first = (*_KINETIC, *_GROUP_SDS)
        self.names = [*first, *(x for x in usual if x not in first)]
        self.positive = np.array([x not in SIGNED for x in self.names])
        self.free = np.isin(self.names, model.sampled)
        self.present = np.isin(self.names, list(usual))
        medians, sds = np.transpose([usual.get(x, (1.0, 1.0)) for x in self.names])
        medians = [model.fixed.get(x, y) for x, y in zip(self.names, medians, strict=True)]
        self.mean = self.vector(dict(zip(self.names, medians, strict=True)))
        self.precision = self.free / sds**2
        self._replaced = np.array([self.names.index(x) for x in model.replaced], int)
        if model.replaced:
            self._function = self._compiled(model).bind()
            self._approximate()

    def vector(self, value: Mapping[str, Any]) -> Array:
        natural = np.array([value.get(x, 1.0) for x in self.names], float)
        return np.log(natural, where=self.positive, out=natural)

    def natural(self, h: Array) -> Array:
        return np.where(self.positive, np.exp(h), h)

    def _compiled(self, model: PopulationGP) -> CompiledGraph:
        """The log density of each replaced prior, as a function of the natural values."""
        natural, pymc = pt.dvector(), model.pymc
        values = {}
        for rv in (pymc[x] for x in model.sampled):
            own, transform = natural[self.names.index(rv.name)], pymc.rvs_to_transforms[rv]
            own = own if transform is None else transform.forward(own, *rv.owner.inputs)
            values[pymc.rvs_to_values[rv]] = pymc.replace_rvs_by_values([own])[0]
        logs: Any = pymc.logp([pymc[x] for x in model.replaced], jacobian=False, sum=False)
        for _ in values:  # a bound may rest on another parameter
            logs = clone_replace(logs, values)
        return CompiledGraph([natural], [pt.stack(logs)])

    def _replaced_logs(self, h: Array) -> Array:
        (logs,) = self._function(self.natural(h))
        return np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf) + (h * self.positive)[self._replaced]

    def _approximate(self) -> None:
        for k, place in enumerate(self._replaced):
            h = self.mean.copy()
            centre, reach = h[place], 15.0
            for _ in range(2):
                grid = centre + reach * np.linspace(-1, 1, 1501)
                logs = [self._replaced_logs(np.where(np.arange(len(h)) == place, x, h))[k] for x in grid]
                if max(logs) == -np.inf:
                    raise ValueError(f"the prior of {self.names[place]} allows no plausible value")
                weights = softmax(logs)
                centre = weights @ grid
                sd = np.sqrt(weights @ (grid - centre) ** 2) + reach / 1500
                reach = min(8 * sd, reach)
                self.mean[place], self.precision[place] = centre, sd**-2

    def normal(self, h: Array) -> float:
        return -0.5 * self.precision @ (h - self.mean) ** 2

    def excess(self, h: Array) -> float:
        """The log of the prior over the normal one."""
        if not len(self._replaced):
            return 0.0
        normal = -0.5 * (self.precision * (h - self.mean) ** 2)[self._replaced]
        return (self._replaced_logs(h) - normal).sum()
