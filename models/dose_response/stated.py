"""A PyMC model as the SMC core takes it: its rows, its compiled graphs and its checks."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from ...data import DataError
from ..arrays import Array
from ..compiled.portable import Portable
from .assays import Curve
from .declared import Declared
from .doses import Dose, amounts, dose_text
from .lattice import Lattice
from .particles import ParticleGraphs
from .sigmoids import Sigmoid
from .tradeoffs import Contour, Scores


class StatedModel(Portable):
    """All of a `DoseResponse` but its built-in models."""

    escalation: Literal["crm", "blrm", "combination", "efftox"] | None = None
    statement: str = ""  # an escalation model's formula and prior, in numbers
    lattice: Lattice | None = None
    levels: Array | None = None  # the only doses that a CRM can take
    doses: Array | None = None  # a design's, by default
    tradeoff: Contour | Scores | None = None  # of efficacy and toxicity
    limits: Mapping[str, float] = {}  # by outcome: the most toxicity, and the least efficacy
    curve: Curve | Sigmoid | None = None  # a built-in assay model's
    fraction: float | None = None  # of the effect, at the target
    has_plateau = False
    _like: Any = None  # a model with the same graphs

    def __init__(
        self,
        model: pm.Model,
        *,
        dose_range: tuple[float, float] | None = None,
        name: str = "model",
        nodes: Mapping[str, Any] | None = None,
        weights: Any = None,
        target_response: float | None = None,
        toxicity: str | None = None,
        labels: Mapping[str, Any] | None = None,
    ) -> None:
        self.pymc, self.dose_range, self.name = model, dose_range, name
        self.target_response = target_response
        self.lowest_dose = -np.inf
        self.log_dose = False
        self.declared = Declared(model, toxicity, labels or {})
        self.rows = self.declared.rows
        self.observed, self.outcomes = self.declared.observed[0], self.rows.kinds[0]
        self.has_target = "target" in model.named_vars
        if self.has_target and (model["target"].ndim or self.rows.drugs > 1):
            raise ValueError('the Deterministic "target" must be a single dose, of one drug')
        self.graphs = ParticleGraphs(model)
        self.columns: list[str] = []  # a built-in assay's data, after the dose and the response
        self._given = None if nodes is None else _weighted(self.graphs.from_values(nodes), weights)

    @cached_property
    def _density(self) -> Any:
        if self._like:
            return self._like._density.on(self.pymc)
        declared = self.declared
        columns = [self.pymc[x] for x in (*self.columns, *self.rows.strata)]
        data = [*declared.doses, *declared.responses, *columns]
        joint = declared.observed if self.rows.others else ()
        return self.graphs.density(data, joint, declared.responses if self._repeats else ())

    @property
    def _repeats(self) -> bool:
        """Whether a look-ahead tries many values of one outcome at each dose."""
        return self.rows.kinds in (("count",), ("continuous",))

    def density(self) -> Callable[..., Any]:
        """(particles, *the fields of some rows) → log-likelihoods, log prior, potentials.

        Unless it is a lone binary one, an outcome may be a matrix of values for each row.
        """
        bound = self._density.bind()
        if self.rows.others:
            return partial(self.rows.integrated, bound)
        return partial(self.rows.repeated, bound) if self._repeats else bound

    @cached_property
    def no_rows(self) -> Array:
        rows = self.rows
        return np.zeros((rows.drugs + len((*rows.outcomes, *rows.strata, *self.columns)), 0))

    @cached_property
    def _means(self) -> list[Any]:
        if self.columns:  # for each subject of a tank
            return [self.pymc.named_vars.get("mean")]
        return list(map(self.declared.mean, self.declared.observed))

    @property
    def has_mean(self) -> bool:
        return all(x is not None for x in self._means)

    @cached_property
    def _point_data(self) -> list[Any]:
        return [*self.declared.doses, *(self.pymc[x] for x in self.rows.strata)]

    @cached_property
    def variables(self) -> list[Any]:
        """The parameters, and the Deterministics that are the same for every subject."""
        varying = set(self._point_data)
        derived = [x for x in self.pymc.deterministics if varying.isdisjoint(ancestors([x]))]
        return [*self.pymc.free_RVs, *derived]

    @cached_property
    def description(self) -> Any:
        """(particles, *doses, *strata) → each outcome's expectation, then `variables`."""
        if self._like:
            return self._like.description.on(self.pymc)
        graphs = self.declared.described(self._means, self.variables)
        return self.graphs.compiled(graphs, self._point_data, by_row=len(self._means))

    @cached_property
    def nodes(self) -> tuple[Array, Array] | None:
        """Particles and log weights that stand for the prior exactly, if there are any."""
        if self.lattice is not None:
            theta, _ = self.lattice.nodes()
            return theta, self._log_prior(theta)
        if self._given is not None or not self.graphs.discrete.all():
            return self._given
        atoms = np.unique(self.graphs.draw_prior(200_000, np.random.default_rng(0)), axis=0)
        log_mass = self._log_prior(atoms)
        return (atoms, log_mass) if np.exp(log_mass).sum() > 1 - 1e-9 else None

    def _log_prior(self, theta: Array) -> Array:
        _, log_prior, _ = self.density()(theta, *self.no_rows)
        return log_prior

    def takes(self, dose: Dose) -> bool:
        each = amounts(dose)
        if len(each) != self.rows.drugs or (self.escalation == "combination" and not any(each)):
            return False
        listed = self.levels is None or dose in self.levels
        return listed and all(math.isfinite(x) and x >= self.lowest_dose for x in each)

    def check_doses(self, doses: Iterable[Dose]) -> None:
        for dose in (x for x in doses if not self.takes(x)):
            if self.levels is not None and math.isfinite(dose):
                raise DataError(
                    f"the dose {dose:g} is not one of the levels {self.levels.tolist()}"
                )
            hint = ". A control needs background=True" if dose == 0 and not self.escalation else ""
            raise DataError(f"the model cannot take the dose {dose_text(dose)}{hint}")

    def check_response(self, response: float, place: int = 0) -> None:
        """`place` is the outcome's."""
        kind = self.rows.kinds[place] if place else self.outcomes
        if kind == "binary" and "size" not in self.columns and response not in (0, 1):
            problem = "0 or 1"
        elif not abs(response) < 2**53:
            problem = "a finite number"
        elif kind == "count" and response != int(response):
            problem = "a whole number"
        else:
            return
        name = self.rows.outcomes[place] if self.rows.others else "the response"
        raise DataError(f"{name} must be {problem}, not {response:g}")

    def __repr__(self) -> str:
        doses = "" if self.dose_range is None else ", doses {:g} to {:g}".format(*self.dose_range)
        seen = (
            " and ".join(self.rows.outcomes) if self.rows.others else f"{self.outcomes} responses"
        )
        return f"DoseResponse ({self.name}, {seen}{doses})"


def _weighted(nodes: Array, weights: Any) -> tuple[Array, Array]:
    weights = np.ones(len(nodes)) if weights is None else np.asarray(weights, float)
    if weights.shape != (len(nodes),) or not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError("weights needs a number above 0 for each node")
    if not np.isfinite(nodes).all():
        raise ValueError("every node must lie inside the support of its prior")
    return nodes, np.log(weights)
