"""The dose-escalation models, as PyMC. A lattice can stand for a normal prior in few dimensions."""

from typing import Any

import numpy as np
import pymc as pm

from ..arrays import Array
from ..compiled.tensor import pt
from .assays import choice, logit, observed
from .lattice import Lattice


def crm(
    skeleton: Array, doses: Array, target: float, form: str, intercept: float, prior: Array
) -> tuple[pm.Model, Lattice]:
    mean, sd = prior
    choice("form", form, ("power", "logistic"))
    if skeleton.ndim != 1 or len(skeleton) < 2 or not (np.diff(np.r_[0, skeleton, 1]) > 0).all():
        raise ValueError("skeleton must be rising probabilities, strictly between 0 and 1")
    if doses.shape != skeleton.shape or not (np.diff(doses) > 0).all():
        raise ValueError("doses must rise, with one for each value of the skeleton")
    if not (0 < sd < np.inf and np.isfinite([mean, intercept]).all()):
        raise ValueError("prior_sd must be above 0, and prior_mean and intercept finite")
    labels = np.log(skeleton) if form == "power" else np.log(skeleton / (1 - skeleton)) - intercept
    with pm.Model(model=None) as model:
        dose = pm.Data("dose", np.zeros(0))
        levels = pm.Data("levels", doses)
        x = pm.Data("labels", labels)
        slope = pt.exp(pm.Normal("log_slope", pm.Data("prior_mean", mean), pm.Data("prior_sd", sd)))
        eta = slope * (pt.eq(dose[:, None], levels) * x).sum(axis=1)
        goal = pm.Data("target_response", float(target))
        if form == "power":
            p = pt.exp(eta)
            wanted = pt.log(goal) / slope
        else:
            fixed = pm.Data("intercept", float(intercept))
            p = pt.sigmoid(fixed + eta)
            wanted = (logit(goal) - fixed) / slope
        pm.Bernoulli("response", p, **observed(int))
        # Between levels, the target is interpolated on the labels' scale.
        climbed = pt.clip((wanted - x[:-1]) / (x[1:] - x[:-1]), 0, 1)
        found = levels[0] + (climbed * (levels[1:] - levels[:-1])).sum()
        pm.Deterministic("target", pt.switch(wanted >= x[-1], levels[-1], found))
    return model, Lattice.of(np.array([mean], float), np.array([[sd**2]], float))


def _drug(reference_dose: float, mean: Array, cov: Array, suffix: str = "") -> tuple[Any, ...]:
    """One drug's reference dose, and its bivariate normal intercept and log slope."""
    if not 0 < reference_dose < np.inf:
        raise ValueError(f"reference_dose must be above 0, not {reference_dose}")
    valid = mean.shape == (2,) and cov.shape == (2, 2) and np.isfinite([*mean, *cov.ravel()]).all()
    if not (valid and np.allclose(cov, cov.T) and np.linalg.eigvalsh(cov)[0] > 0):
        raise ValueError("mean needs two numbers, and cov a 2 × 2 covariance matrix")
    reference = pm.Data(f"reference_dose{suffix}", float(reference_dose))
    centre = pm.Data(f"prior_mean{suffix}", mean[::-1].copy())
    root = pm.Data(f"prior_root{suffix}", np.linalg.cholesky(cov[::-1, ::-1]))
    log_slope = pm.Normal(f"log_slope{suffix}", centre[0], root[0, 0])
    pull = root[1, 0] / root[0, 0] * (log_slope - centre[0])
    return reference, pm.Normal(f"intercept{suffix}", centre[1] + pull, root[1, 1]), log_slope


def blrm(reference_dose: float, mean: Array, cov: Array, target: float) -> tuple[pm.Model, Lattice]:
    with pm.Model(model=None) as model:
        dose = pm.Data("dose", np.zeros(0))
        reference, intercept, log_slope = _drug(reference_dose, mean, cov)
        slope = pt.exp(log_slope)
        eta = intercept + slope * pt.log(dose / reference)
        pm.Bernoulli("response", logit_p=eta, **observed(int))
        goal = logit(pm.Data("target_response", float(target)))
        pm.Deterministic("target", reference * pt.exp(pt.minimum((goal - intercept) / slope, 20)))
    return model, Lattice.of(mean[::-1].copy(), cov[::-1, ::-1].copy())


def combination(references: Array, means: Array, covs: Array, interaction: Array) -> pm.Model:
    if references.shape != (2,) or means.shape != (2, 2) or covs.shape != (2, 2, 2):
        raise ValueError("reference_doses, mean and cov each need an entry for each of two drugs")
    if not (np.isfinite(interaction).all() and interaction[1] > 0):
        raise ValueError("interaction_sd must be above 0, and interaction_mean finite")
    with pm.Model(model=None) as model:
        odds, ratios = [], []
        for k, prior in enumerate(zip(references, means, covs, strict=True), 1):
            dose = pm.Data(f"dose_{k}", np.zeros(0))
            reference, intercept, log_slope = _drug(*prior, f"_{k}")
            ratios.append(dose / reference)
            eta = intercept + pt.exp(log_slope) * pt.log(pt.switch(dose > 0, ratios[-1], 1))
            odds.append((dose > 0) * pt.exp(pt.clip(eta, -300, 300)))
        centre, sd = (
            pm.Data("interaction_mean", interaction[0]),
            pm.Data("interaction_sd", interaction[1]),
        )
        synergy = pm.Normal("interaction", centre, sd) * ratios[0] * ratios[1]
        eta = pt.log(odds[0] + odds[1] + odds[0] * odds[1]) + synergy
        pm.Bernoulli(
            "response", logit_p=eta, observed=pm.Data("observed_response", np.zeros(0, int))
        )
    return model


_EFFTOX = (
    "toxicity_intercept", "toxicity_slope", "efficacy_intercept", "efficacy_slope",
    "efficacy_curvature", "association",
)  # fmt: skip


def efftox(doses: Array, mean: Array, sd: Array) -> pm.Model:
    if doses.ndim != 1 or len(doses) < 2 or not (np.diff(np.r_[0, doses, np.inf]) > 0).all():
        raise ValueError("doses must be two or more rising numbers above 0")
    if not (mean.shape == sd.shape == (6,) and np.isfinite([mean, sd]).all() and sd.min() > 0):
        raise ValueError(f"mean and sd each need a number, and each SD above 0, for {_EFFTOX}")
    with pm.Model(model=None) as model:
        x = pt.log(pm.Data("dose", np.zeros(0))) - pm.Data("mean_log_dose", np.log(doses).mean())
        centres, sds = pm.Data("prior_mean", mean), pm.Data("prior_sd", sd)
        priors = [pm.Normal(name, centres[k], sds[k]) for k, name in enumerate(_EFFTOX)]
        alpha, beta, gamma, zeta, eta, psi = priors
        t = pt.sigmoid(alpha + beta * x)
        e = pt.sigmoid(gamma + zeta * x + eta * x**2)
        toxic = pm.Bernoulli("toxicity", t, observed=pm.Data("observed_toxicity", np.zeros(0, int)))
        given_toxicity = e + e * (1 - e) * (toxic - t) * (2 * pt.sigmoid(psi) - 1)
        pm.Bernoulli(
            "efficacy", given_toxicity, observed=pm.Data("observed_efficacy", np.zeros(0, int))
        )
    return model
