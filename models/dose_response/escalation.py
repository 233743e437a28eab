"""The dose-escalation models, as PyMC. Their priors are normal, so quadrature can replace them."""

from typing import Any

import numpy as np
import pymc as pm

from ..arrays import Array
from ..compiled.tensor import pt
from .assays import choice, observed
from .lattice import Lattice


def _logit(p: Any) -> Any:
    return pt.log(p) - pt.log1p(-p)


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
            wanted = (_logit(goal) - fixed) / slope
        pm.Bernoulli("response", p, **observed(int))
        # Between levels, the target is interpolated on the labels' scale.
        climbed = pt.clip((wanted - x[:-1]) / (x[1:] - x[:-1]), 0, 1)
        found = levels[0] + (climbed * (levels[1:] - levels[:-1])).sum()
        pm.Deterministic("target", pt.switch(wanted >= x[-1], levels[-1], found))
    return model, Lattice.of(np.array([mean], float), np.array([[sd**2]], float))


def blrm(reference_dose: float, mean: Array, cov: Array, target: float) -> tuple[pm.Model, Lattice]:
    if not 0 < reference_dose < np.inf:
        raise ValueError(f"reference_dose must be above 0, not {reference_dose}")
    valid = mean.shape == (2,) and cov.shape == (2, 2) and np.isfinite([*mean, *cov.ravel()]).all()
    if not (valid and np.allclose(cov, cov.T) and np.linalg.eigvalsh(cov)[0] > 0):
        raise ValueError("mean needs two numbers, and cov a 2 × 2 covariance matrix")
    lattice = Lattice.of(mean[::-1].copy(), cov[::-1, ::-1].copy())
    with pm.Model(model=None) as model:
        dose = pm.Data("dose", np.zeros(0))
        reference = pm.Data("reference_dose", float(reference_dose))
        centre = pm.Data("prior_mean", lattice.mean)
        root = pm.Data("prior_root", np.linalg.cholesky(lattice.cov))
        log_slope = pm.Normal("log_slope", centre[0], root[0, 0])
        pull = root[1, 0] / root[0, 0] * (log_slope - centre[0])
        intercept = pm.Normal("intercept", centre[1] + pull, root[1, 1])
        slope = pt.exp(log_slope)
        eta = intercept + slope * pt.log(dose / reference)
        pm.Bernoulli("response", logit_p=eta, **observed(int))
        goal = _logit(pm.Data("target_response", float(target)))
        pm.Deterministic("target", reference * pt.exp(pt.minimum((goal - intercept) / slope, 20)))
    return model, lattice
