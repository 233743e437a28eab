"""The dose-response models that users build."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pymc as pm

from ...data.recipes import remembered
from ..arrays import Array
from ..priors import Prior
from . import assays, escalation, sigmoids
from .assays import Direction, choice
from .choosing import BY_LINK, chosen_aim, chosen_curve
from .particles import ParticleGraphs
from .sigmoids import Sigmoid
from .stated import StatedModel
from .targets import Aim
from .tradeoffs import Contour, Scores

_FIRST_OF_A_KIND: dict[Any, DoseResponse] = {}


class DoseResponse(StatedModel):
    """How a response depends on the dose, stated once, as a PyMC model.

    The model needs a vector `pm.Data("dose")`, and variables that are each observed through a
    `pm.Data`, independently for each subject. The expected response is that distribution's mean, or
    else a Deterministic "mean". A scalar Deterministic "target" is the dose to be estimated.

    Several drugs are a matrix "dose", or vectors whose names start with "dose". Any other `pm.Data`
    with a value for each subject is a stratum, and `labels` may name its values from 0. Of several
    outcomes, `toxicity` names the one that rules guard, unless its own name says so.

    `nodes` gives a column of values for each parameter. With `weights` they are then the whole
    prior, and are never moved. A prior that is wholly discrete becomes such nodes by itself.
    `target_response` is the expected response that is aimed at, for escalation utilities and rules.
    """

    __init__ = remembered(StatedModel.__init__, "DoseResponse")

    @classmethod
    @remembered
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
    @remembered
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
    @remembered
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
        self.columns = sorted(self.rows.strata, reverse=True)  # "size", then "curve"
        self.rows = replace(self.rows, strata=())
        self.outcomes = "binary" if "size" in self.columns else self.outcomes
        if not curve.priors:
            kind = family, curve.shape, type(self.observed.owner.op)
            first = _FIRST_OF_A_KIND.setdefault((*kind, *model.named_vars), self)
            self._like = None if first is self else first
            self.graphs = ParticleGraphs(model, first.graphs)
        return self

    @classmethod
    @remembered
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
        self.levels = self.doses = levels
        return self

    @classmethod
    @remembered
    def blrm(cls, reference_dose: float, mean: Any, cov: Any, target: float) -> Self:
        """The two-parameter logistic model: logit p = a + exp(b) log(dose / `reference_dose`).

        (a, b) is (`intercept`, `log_slope`), normal with `mean` and `cov`. `target` is the toxicity
        aimed at.
        """
        _check_probability(target)
        mean, cov = np.array(mean, float), np.array(cov, float)
        model, lattice = escalation.blrm(reference_dose, mean, cov, target)
        self = cls(model, name="BLRM", target_response=target)
        formula = f"logit p = a + exp(b) log(dose / {reference_dose:g})"
        self.statement = f"{formula}. a and b are {_normal_pair(mean, cov)}."
        self.escalation = "blrm"
        self.lattice = lattice
        self.log_dose = True
        self.lowest_dose = np.finfo(float).tiny
        return self

    @classmethod
    @remembered
    def combination(
        cls,
        reference_doses: Any,
        mean: Any,
        cov: Any,
        interaction_sd: float = 1.0,
        target: float = 0.25,
        *,
        interaction_mean: float = 0.0,
    ) -> Self:
        """The BLRM of two drugs, whose dose is a pair. With rᵢ = dᵢ / `reference_doses`[i],

            logit pᵢ = aᵢ + exp(bᵢ) log rᵢ,    p₀ = 1 - (1 - p₁)(1 - p₂),
            logit p = logit p₀ + η r₁ r₂

        (aᵢ, bᵢ) is normal with `mean`[i] and `cov`[i], and pᵢ is 0 at the dose 0. η is the
        `interaction`, N(`interaction_mean`, `interaction_sd`²). `target` is the toxicity aimed at.
        """
        _check_probability(target)
        given = reference_doses, mean, cov, (interaction_mean, interaction_sd)
        references, means, covs, interaction = (np.array(x, float) for x in given)
        model = escalation.combination(references, means, covs, interaction)
        self = cls(model, name="two-drug BLRM", target_response=target)
        drugs = [
            f"For drug {k}, r = dose / {x[0]:g}, and a and b are {_normal_pair(*x[1:])}."
            for k, x in enumerate(zip(references, means, covs, strict=True), 1)
        ]
        self.statement = (
            f"Each drug alone has logit p = a + exp(b) log r. {' '.join(drugs)} Together, the log "
            f"odds of toxicity from either gain η r₁ r₂, and η is normal with mean "
            f"{interaction_mean:g} and SD {interaction_sd:g}."
        )
        self.escalation = "combination"
        self.lowest_dose = 0.0
        return self

    @classmethod
    @remembered
    def efftox(
        cls,
        doses: Any,
        mean: Any,
        sd: Any,
        contour: Any = None,
        *,
        min_efficacy: float,
        max_toxicity: float,
        utilities: Mapping[str, float] | None = None,
    ) -> Self:
        """Efficacy e and toxicity t together (Thall and Cook). x is log dose less its mean.

            logit t = α + β x,    logit e = γ + ζ x + η x²
            P(both) = e t + e (1 - e) t (1 - t) tanh(ψ / 2)

        α, β, γ, ζ, η and ψ are normal with `mean` and `sd`. `contour` is three equally desirable
        (e, t). In its place, `utilities` scores "efficacy", "both", "neither" and "toxicity". A
        dose must have some chance of e above `min_efficacy`, and of t below `max_toxicity`.
        """
        _check_probability(min_efficacy, "min_efficacy")
        _check_probability(max_toxicity, "max_toxicity")
        if (contour is None) == (utilities is None):
            raise ValueError("give contour= or utilities=, and not both")
        doses, mean, sd = (np.array(x, float) for x in (doses, mean, sd))
        model = escalation.efftox(doses, mean, sd)
        self = cls(model, dose_range=(doses[0], doses[-1]), name="EffTox")
        self.tradeoff = Contour.through(contour) if utilities is None else Scores.of(utilities)
        self.limits = {"toxicity": max_toxicity, "efficacy": min_efficacy}
        priors = ", ".join(map("{} {:.5g} ({:.5g})".format, "αβγζηψ", mean, sd, strict=True))
        self.statement = (
            "logit t = α + β x and logit e = γ + ζ x + η x², with x the log dose less its mean, "
            f"and the association ψ. They are normal, with means (SDs) {priors}. The tradeoff is "
            f"{self.tradeoff}."
        )
        self.escalation = "efftox"
        self.doses = doses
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


def _check_probability(value: float, name: str = "target") -> None:
    if not 0 < value < 1:
        raise ValueError(f"{name} must be a probability between 0 and 1, not {value}")


def _normal_pair(mean: Array, cov: Array) -> str:
    sds = np.sqrt(np.diag(cov))
    prior = "means {:.4g} and {:.4g}, SDs {:.4g} and {:.4g}".format(*mean, *sds)
    return f"normal with {prior}, and correlation {cov[0, 1] / sds.prod():.3g}"
