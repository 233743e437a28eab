"""Published designs of two outcomes, two drugs and several trials, and their plain formulas."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit, logit, softmax

from posology.models import DoseResponse

# Thall et al. (2014)
DOSES = [1, 2, 4, 6.6, 10]
THALL = {
    "mean": [-7.9593, 1.5482, 0.7367, 3.4181, 0, 0],
    "sd": [3.5487, 3.5018, 2.5423, 2.4406, 0.2, 1],
    "min_efficacy": 0.5,
    "max_toxicity": 0.3,
}
CONTOUR = [(0.5, 0), (1, 0.65), (0.7, 0.25)]
PAIRS = [(a, b) for a in (0.5, 1, 2, 4) for b in (25, 50, 100)]
TWO_DRUGS = {
    "reference_doses": [2, 100],
    "mean": [[-1.6, 0], [-1.9, 0.2]],
    "cov": [[[1, 0.2], [0.2, 0.5]], [[0.8, 0], [0, 0.4]]],
    "interaction_sd": 0.5,
    "target": 0.25,
}
EFFTOX_TRUTH = {"toxicity": [0.05, 0.1, 0.15, 0.25, 0.45], "efficacy": [0.2, 0.4, 0.6, 0.8, 0.9]}
PAIRS_TRUTH = [0.02, 0.05, 0.12, 0.05, 0.1, 0.2, 0.12, 0.22, 0.35, 0.25, 0.4, 0.55]


def efftox(**options):
    return DoseResponse.efftox(DOSES, **THALL, **(options or {"contour": CONTOUR}))


def combination():
    return DoseResponse.combination(**TWO_DRUGS)


def efftox_chances(theta):
    """P(efficacy = a, toxicity = b), as [a, b, draw, dose]."""
    alpha, beta, gamma, zeta, eta, psi = theta.T[..., None]
    x = np.log(DOSES) - np.log(DOSES).mean()
    t, e = expit(alpha + beta * x), expit(gamma + zeta * x + eta * x**2)
    joint = e * (1 - e) * t * (1 - t) * np.tanh(psi / 2)
    cells = [[(1 - e) * (1 - t) + joint, (1 - e) * t - joint], [e * (1 - t) - joint, e * t + joint]]
    return np.array(cells)


def pair_toxicities(size, rng):
    """By draw from the prior, and pair."""
    ratios = np.array(PAIRS) / TWO_DRUGS["reference_doses"]
    clear = 1
    for k in 0, 1:
        a, b = rng.multivariate_normal(TWO_DRUGS["mean"][k], TWO_DRUGS["cov"][k], size).T[..., None]
        clear = clear * expit(-a - np.exp(b) * np.log(ratios[:, k]))
    eta = rng.normal(0, TWO_DRUGS["interaction_sd"], (size, 1))
    return expit(-logit(clear) + eta * ratios.prod(axis=1))


def weights(likelihoods):
    return softmax(np.log(np.maximum(likelihoods, 1e-300)).sum(axis=0))


def decider():
    """The two-drug BLRM that borrows across three trials, from the decider package's example."""
    spread = np.log(2) / 1.96
    with pm.Model() as model:
        dose = pm.Data("dose", np.zeros((0, 2)))
        trial = pm.Data("trial", np.zeros(0, int))
        ratios, clear = dose / np.array([6.0, 12.0]), 1
        for k in 0, 1:
            mu = pm.Normal(f"mu_{k}", [logit(0.33), 0], [2, 1])
            tau = pm.LogNormal(f"tau_{k}", np.log([0.25, 0.125]), spread)
            rho = pm.Uniform(f"rho_{k}", -1, 1)
            z = pm.Normal(f"z_{k}", shape=(2, 3))
            a = mu[0] + tau[0] * z[0]
            b = mu[1] + tau[1] * (rho * z[0] + pt.sqrt(1 - rho**2) * z[1])
            p = pt.sigmoid(a[trial] + pt.exp(b[trial]) * pt.log(ratios[:, k]))
            clear = clear * (1 - pt.switch(dose[:, k] > 0, p, 0))
        tau = pm.LogNormal("tau_eta", np.log(0.125), spread)
        eta = pm.Normal("mu_eta", 0, 1.121) + tau * pm.Normal("z_eta", shape=3)
        odds = (1 - clear) / clear * pt.exp(eta[trial] * ratios[:, 0] * ratios[:, 1])
        pm.Bernoulli("dlt", 1 - 1 / (1 + odds), observed=pm.Data("seen", np.zeros(0, int)))
    return DoseResponse(model, target_response=0.25, labels={"trial": ["H", "A", "B"]})


def subgroups():
    """A logistic model, whose intercept depends on the stratum."""
    with pm.Model() as model:
        group = pm.Data("group", [0, 1, 1])
        slope = pm.LogNormal("slope", 0, 0.5)
        eta = pm.Normal("level", -1, 1.5) + pm.Normal("shift", 0, 0.7, shape=2)[group]
        eta = eta + slope * pt.log(pm.Data("dose", [1.0, 2.0, 4.0]) / 4)
        pm.Bernoulli("dlt", logit_p=eta, observed=pm.Data("seen", [0, 0, 1]))
    return DoseResponse(model, target_response=0.25, labels={"group": ["fit", "frail"]})
