"""The dose-response model that users build."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pymc as pm
from pymc.distributions.distribution import support_point
from pymc.distributions.moments.means import mean as distribution_mean
from pymc.exceptions import UndefinedMomentException
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.random.basic import BernoulliRV
from pytensor.tensor.sharedvar import TensorSharedVariable

from ...data import DataError
from ..arrays import Array
from ..compiled.portable import Portable
from ..compiled.tensor import pt
from ..priors import Prior
from . import assays, escalation, sigmoids
from .assays import Curve, Direction, choice
from .choosing import BY_LINK, chosen_aim, chosen_curve
from .lattice import Lattice
from .particles import ParticleGraphs
from .sigmoids import Sigmoid
from .targets import Aim

_FIRST_OF_A_KIND: dict[Any, "DoseResponse"] = {}


class DoseResponse(Portable):
    """How a response depends on the dose, stated once, as a PyMC model.

    The model needs a vector `pm.Data("dose")`, and one variable observed through a `pm.Data`, with
    an independent response for each dose. The expected response is that distribution's mean, or
    else a Deterministic "mean". A scalar Deterministic "target" is the dose to be estimated.

    `nodes` gives a column of values for each parameter. With `weights` they are then the whole
    prior, and are never moved. A prior that is wholly discrete becomes such nodes by itself.
    `target_response` is the expected response that is aimed at, for escalation utilities and rules.
    """

    escalation: Literal["crm", "blrm"] | None = None
    statement: str = ""  # an escalation model's formula and prior, in numbers
    lattice: Lattice | None = None
    levels: Array | None = None  # the only doses that a CRM can take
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
    ) -> None:
        self.pymc, self.dose_range, self.name = model, dose_range, name
        self.target_response = target_response
        self.lowest_dose = -np.inf
        self.log_dose = False
        self._dose: Any = model.named_vars.get("dose")
        if not isinstance(self._dose, TensorSharedVariable) or self._dose.ndim != 1:
            raise ValueError('the model needs a vector pm.Data("dose")')
        observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
        data = [x for x in graph_inputs(observed) if isinstance(x, TensorSharedVariable)]
        if len(observed) != 1 or len(data) != 1 or data[0].ndim != 1:
            raise ValueError("the model must observe one variable, through a vector pm.Data")
        self.observed, self._response = model.observed_RVs[0], data[0]
        self.has_target = "target" in model.named_vars
        if self.has_target and model["target"].ndim:
            raise ValueError('the Deterministic "target" must be a single dose')
        whole = self.observed.dtype.startswith("int")
        is_binary = isinstance(self.observed.owner.op, BernoulliRV)
        self.outcomes = "binary" if is_binary else "count" if whole else "continuous"
        self.graphs = ParticleGraphs(model)
        self.columns: list[str] = []  # the data of an observation, after its dose and its response
        self._given = None if nodes is None else _weighted(self.graphs.from_values(nodes), weights)

    @classmethod
    def binary(
        cls,
        dose_range: tuple[float, float],
        target: float | None = 0.5,
        *,
        level: float | None = None,
        link: Literal["logit", "probit", "cloglog"] = "logit",
        predictor: str | None = None,
        direction: Direction = "rising",
        background: bool = False,
        overdispersed: bool = False,
        priors: Mapping[str, Prior] | None = None,
    ) -> Self:
        """A response of 0 or 1. The target is the dose at which 1 has the probability `target`.

        `background` lets a control respond, and is always on for log doses that start at 0. The
        `target` is then a fraction of the way from the control to the plateau, and `level` asks for
        a probability instead. A sigmoid `predictor` has a free plateau, and may be `overdispersed`
        between tanks. `assays` and `sigmoids` name the parameters, whose `priors` can be replaced.
        """
        choice("link", link, BY_LINK)
        curve = chosen_curve(dose_range, predictor, BY_LINK[link], direction, priors, background)
        background = background or (
            dose_range[0] == 0 and (predictor == "log" or type(curve) is Sigmoid)
        )
        wanted = target if level is None else level
        if wanted is not None:
            _check_probability(wanted)
        relative = level is None and (background or predictor in sigmoids.SHAPES)
        aim = None if wanted is None else Aim.effect(wanted) if relative else Aim(wanted)
        if isinstance(curve, Sigmoid):
            options = background, predictor is not None, overdispersed
            return cls.sigmoid(sigmoids.binary, curve, aim, *options)._aimed(wanted)
        if overdispersed:
            raise ValueError(f"overdispersed needs one of the predictors {list(sigmoids.SHAPES)}")
        self = cls._assay(assays.binary(curve, link, aim), curve, link, aim, True)
        return self._aimed(wanted)

    def _aimed(self, probability: float | None) -> Self:
        """With no background, a probability is also a fraction of the effect."""
        self.target_response = probability
        free = {"background", "reach"} & set(self.pymc.named_vars)
        if probability and self.curve and not free:
            self.fraction = probability if self.curve.sign > 0 else 1 - probability
        return self

    @classmethod
    def count(
        cls,
        dose_range: tuple[float, float],
        target: float | None = None,
        *,
        fraction: float | None = None,
        family: Literal["poisson", "negative_binomial"] = "poisson",
        response_range: tuple[float, float] | None = None,
        predictor: str | None = None,
        direction: Direction = "rising",
        background: bool = False,
        priors: Mapping[str, Prior] | None = None,
    ) -> Self:
        """A count. The target is the dose at which its mean is `target`, or has gone a `fraction`
        of the way from the control to the plateau.

        `response_range` is roughly where a sigmoid's means lie: by default, up to 3 `target` or 30.
        """
        choice("family", family, ("poisson", "negative_binomial"))
        if target is not None and not 0 < target < np.inf:
            raise ValueError(f"target must be a mean count above 0, not {target}")
        curve = chosen_curve(dose_range, predictor, "log-logistic", direction, priors, background)
        aim = chosen_aim(target, fraction)
        if isinstance(curve, Sigmoid):
            curve = replace(curve, guessed=response_range is None)
            response_range = response_range or (0, 3 * (target or 10))
            return cls.sigmoid(sigmoids.count, curve, aim, response_range, family)
        ends = curve.has_background and direction == "falling"
        return cls._assay(assays.count(curve, family, aim), curve, family, aim, ends)

    @classmethod
    def continuous(
        cls,
        dose_range: tuple[float, float],
        target: float | None = None,
        *,
        fraction: float | None = None,
        response_range: tuple[float, float] | None = None,
        predictor: str | None = None,
        direction: Direction = "rising",
        priors: Mapping[str, Prior] | None = None,
    ) -> Self:
        """A normal response. The target is the dose at which its mean is `target`, or has gone a
        `fraction` of the way from the control to the plateau.

        `response_range` is roughly where responses will lie, and scales the priors. By default it
        runs from -2 to 4 times a `target` other than 0.
        """
        guessed = response_range is None
        if response_range is None:
            if not target:
                raise ValueError("give response_range=(low, high): the priors need a scale")
            response_range = (target - 3 * abs(target), target + 3 * abs(target))
        curve = chosen_curve(dose_range, predictor, "log-logistic", direction, priors)
        aim = chosen_aim(target, fraction)
        if isinstance(curve, Sigmoid):
            return cls.sigmoid(
                sigmoids.continuous, replace(curve, guessed=guessed), aim, response_range
            )
        aim = aim or (Aim.effect(0.5) if predictor == "emax" else None)
        model = assays.continuous(curve, response_range, aim)
        return cls._assay(model, curve, "normal", aim, predictor == "emax")

    @classmethod
    def sigmoid(cls, family: Any, curve: Sigmoid, aim: Aim | None, *options: Any) -> Self:
        """`family` is a function of `sigmoids`. The target defaults to the EC50."""
        aim = aim or Aim.effect(0.5)
        model = family(curve, aim, *options)
        self = cls._assay(model, curve, "", aim, True)
        self.columns = [x for x in ("size", "curve") if x in model.named_vars]
        self.outcomes = "binary" if "size" in self.columns else self.outcomes
        if not curve.priors:
            kind = family, curve.shape, type(self.observed.owner.op)
            first = _FIRST_OF_A_KIND.setdefault((*kind, *model.named_vars), self)
            self._like = None if first is self else first
            self.graphs = ParticleGraphs(model, first.graphs)
        return self

    @classmethod
    def crm(
        cls,
        skeleton: Any,
        target: float,
        *,
        doses: Any = None,
        form: Literal["power", "logistic"] = "power",
        intercept: float = 3.0,
        prior_mean: float = 0.0,
        prior_sd: float = 1.34**0.5,
    ) -> Self:
        """The continual reassessment method: toxicity p at each value s of the `skeleton`.

            power:     p = s ^ exp(b)
            logistic:  logit p = a + exp(b) (logit s - a)

        b is `log_slope`, N(`prior_mean`, `prior_sd`²), and a is the fixed `intercept`. `doses`
        names the levels, by default 1, 2, 3 and so on. `target` is the toxicity aimed at.
        """
        _check_probability(target)
        skeleton = np.array(skeleton, float)
        levels = np.array(np.arange(1, skeleton.size + 1) if doses is None else doses, float)
        prior = np.array([prior_mean, prior_sd], float)
        model, lattice = escalation.crm(skeleton, levels, target, form, intercept, prior)
        dose_range = levels[0], levels[-1]
        self = cls(model, dose_range=dose_range, name=f"CRM {form}", target_response=target)
        logistic = f"logit p = {intercept:g} + exp(b) (logit s - {intercept:g})"
        formula = "p = s^exp(b)" if form == "power" else logistic
        values = ", ".join(f"{x:.4g}" for x in skeleton)
        prior = f"b is normal with mean {prior_mean:g} and SD {prior_sd:.4g}"
        self.statement = f"{formula}, with the skeleton s = {values}. {prior}."
        self.escalation = "crm"
        self.lattice = lattice
        self.levels = levels
        return self

    @classmethod
    def blrm(cls, reference_dose: float, mean: Any, cov: Any, target: float) -> Self:
        """The two-parameter logistic model: logit p = a + exp(b) log(dose / `reference_dose`).

        (a, b) is (`intercept`, `log_slope`), normal with `mean` and `cov`. `target` is the toxicity
        aimed at.
        """
        _check_probability(target)
        mean, cov = np.array(mean, float), np.array(cov, float)
        model, lattice = escalation.blrm(reference_dose, mean, cov, target)
        self = cls(model, name="BLRM", target_response=target)
        sds = np.sqrt(np.diag(cov))
        prior = "means {:.4g} and {:.4g}, SDs {:.4g} and {:.4g}".format(*mean, *sds)
        self.statement = (
            f"logit p = a + exp(b) log(dose / {reference_dose:g}). a and b are normal with "
            f"{prior}, and correlation {cov[0, 1] / sds.prod():.3g}."
        )
        self.escalation = "blrm"
        self.lattice = lattice
        self.log_dose = True
        self.lowest_dose = np.finfo(float).tiny
        return self

    @classmethod
    def _assay(cls, model: pm.Model, curve: Any, family: str, aim: Aim | None, ends: bool) -> Self:
        """`ends` says whether the curve has a control and a plateau."""
        predictor = curve.shape if isinstance(curve, Sigmoid) else curve.predictor
        if aim is not None and aim.plateau and not ends:
            raise ValueError(f"this {predictor} curve has no plateau, so a fraction means nothing")
        level = None if aim is None or aim.plateau else aim.level
        name = f"{family} {predictor}".strip()
        self = cls(model, dose_range=curve.dose_range, name=name, target_response=level)
        self.curve, self.has_plateau = curve, ends and aim is not None
        self.fraction = (aim and aim.plateau) or None
        self.log_dose = predictor == "log" or isinstance(curve, Sigmoid)
        if predictor != "linear":
            controlled = {"background", "baseline"} & set(model.named_vars) or not self.log_dose
            self.lowest_dose = 0.0 if controlled else np.finfo(float).tiny
        return self

    @cached_property
    def density(self) -> Any:
        """(particles, doses, responses, *columns) → log-likelihoods, log prior, potentials."""
        if self._like:
            return self._like.density.on(self.pymc)
        return self.graphs.density(
            [self._dose, self._response, *(self.pymc[x] for x in self.columns)]
        )

    @cached_property
    def _expected(self) -> Any:
        if self.columns:  # for each subject of a tank
            return self.pymc.named_vars.get("mean")
        try:
            return distribution_mean(self.observed)
        except (NotImplementedError, UndefinedMomentException):
            return self.pymc.named_vars.get("mean")

    @property
    def has_mean(self) -> bool:
        return self._expected is not None

    @cached_property
    def variables(self) -> list[Any]:
        """The parameters, and the Deterministics that do not depend on the dose."""
        derived = [x for x in self.pymc.deterministics if self._dose not in ancestors([x])]
        return [*self.pymc.free_RVs, *derived]

    @cached_property
    def description(self) -> Any:
        """(particles, doses) → the expected (or else a central) response, then `variables`."""
        if self._like:
            return self._like.description.on(self.pymc)
        centre = self._expected if self.has_mean else support_point(self.observed)
        lengths = {self.pymc.dim_lengths.get(dim) for dim in self._observed_dims} - {None}
        graphs = self.pymc.replace_rvs_by_values([centre, *self.variables])
        # The observed variable's length may come from a dimension or from the responses.
        swaps = dict.fromkeys(lengths, self._dose.shape[0])
        swaps[self._response] = self._dose.astype(self._response.dtype)
        graphs = graph_replace(graphs, swaps, strict=False)
        graphs[0] = pt.atleast_1d(graphs[0].astype("float64"))
        return self.graphs.compiled(graphs, [self._dose])

    @property
    def _observed_dims(self) -> Any:
        return self.pymc.named_vars_to_dims.get(self.observed.name, ())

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
        _, log_prior, _ = self.density.bind()(theta, np.zeros(0), np.zeros(0))
        return log_prior

    def takes(self, dose: float) -> bool:
        return self.lowest_dose <= dose < math.inf and (self.levels is None or dose in self.levels)

    def check_doses(self, doses: Iterable[float]) -> None:
        for dose in doses:
            if not (math.isfinite(dose) and dose >= self.lowest_dose):
                control = dose == 0 and not self.escalation
                hint = ". A control needs background=True" if control else ""
                raise DataError(f"the model cannot take the dose {dose:g}{hint}")
            if self.levels is not None and dose not in self.levels:
                levels = self.levels.tolist()
                raise DataError(f"the dose {dose:g} is not one of the levels {levels}")

    def check_response(self, response: float) -> None:
        if self.outcomes == "binary" and "size" not in self.columns and response not in (0, 1):
            raise DataError(f"the response must be 0 or 1, not {response:g}")
        if not abs(response) < 2**53:
            raise DataError(f"the response must be a finite number, not {response:g}")
        if self.outcomes == "count" and response != int(response):
            raise DataError(f"the response must be a whole number, not {response:g}")

    def __repr__(self) -> str:
        doses = "" if self.dose_range is None else ", doses {:g} to {:g}".format(*self.dose_range)
        return f"DoseResponse ({self.name}, {self.outcomes} responses{doses})"


def _check_probability(target: float) -> None:
    if not 0 < target < 1:
        raise ValueError(f"target must be a probability between 0 and 1, not {target}")


def _weighted(nodes: Array, weights: Any) -> tuple[Array, Array]:
    weights = np.ones(len(nodes)) if weights is None else np.asarray(weights, float)
    if weights.shape != (len(nodes),) or not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError("weights needs a number above 0 for each node")
    if not np.isfinite(nodes).all():
        raise ValueError("every node must lie inside the support of its prior")
    return nodes, np.log(weights)
