"""Dose-response posteriors and utilities by quadrature, written without the library."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import entr, expit, logit, logsumexp, softmax

DOSES = np.linspace(0, 10, 6)


@dataclass
class Grid:
    """The default priors on doses 0 to 10, at nodes in (log slope, intercept[, log power])."""

    kind: str

    def __post_init__(self):
        size, points = (
            (2.0, 260) if self.kind == "poisson" else (4.0, 70 if self.kind == "power" else 260)
        )
        axes = [np.linspace(-4, 3.5, points), np.linspace(-14, 14, 2 * points)]
        axes += [np.linspace(-3, 3, 25)] if self.kind == "power" else []
        if self.kind == "poisson":
            axes[:2] = np.linspace(-3, 1.5, points), np.linspace(-2, 1, points)
        self.theta = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
        self.slope, self.intercept = np.exp(self.theta[:, 0]), self.theta[:, 1].copy()
        self.power = np.exp(self.theta[:, 2]) if self.kind == "power" else 1.0
        self.log_mass = np.log([axis[1] - axis[0] for axis in axes]).sum()
        self.log_mass += stats.norm.logpdf(
            self.theta[:, 0], np.log(size), 1 if self.kind == "poisson" else 1.4
        )
        self.log_mass += stats.norm.logpdf(
            self.intercept, 0, np.hypot(0.7 * size, 0.6 * self.slope)
        )
        if self.kind == "power":
            self.log_mass += stats.norm.logpdf(self.theta[:, 2], 0, 0.7)
        self.theta[:, 1] /= np.hypot(0.7 * size, 0.6 * self.slope)  # as the particles hold it
        level = 0.0 if self.kind == "poisson" else logit(0.3)
        share = np.clip(((level - self.intercept) / self.slope + 1) / 2, 0, 1)
        self.target = 10 * share ** (1 / self.power)

    def log_f(self, dose, response):
        eta = self.intercept + self.slope * (2 * (dose / 10) ** self.power - 1)
        if self.kind == "poisson":
            return stats.poisson.logpmf(response, 5 * np.exp(eta))
        return np.log(expit(eta if response else -eta))

    def observe(self, doses, responses):
        heights = self.log_mass + sum(map(self.log_f, doses, responses, strict=True))
        self.log_evidence, kept = logsumexp(heights), heights > heights.max() - 14
        for name in ("theta", "slope", "intercept", "target", "power"):
            if np.ndim(value := getattr(self, name)):
                setattr(self, name, value[kept])
        self.weights = softmax(heights[kept])

    def utilities(self, dose):
        """By forming the posterior after each outcome in turn."""
        found = dict.fromkeys(("kld", "precision", "target_precision", "target_variance"), 0.0)
        found["target_variance"] = np.cov(self.target, aweights=self.weights, ddof=0)
        for response in range(45 if self.kind == "poisson" else 2):
            joint = self.weights * np.exp(self.log_f(dose, response))
            if (m := joint.sum()) < 1e-7:
                continue
            after = joint / m
            variance = np.cov(self.target, aweights=after, ddof=0)
            found["kld"] += m * (-entr(after).sum() - after @ np.log(self.weights))
            found["precision"] -= (
                m * np.linalg.slogdet(np.cov(self.theta.T, aweights=after, ddof=0))[1]
            )
            found["target_precision"] += m / variance
            found["target_variance"] -= m * variance
        return found


def simulated_outcomes(kind):
    rng, doses = np.random.default_rng(0), np.resize(DOSES, 18 if kind == "poisson" else 42)
    if kind == "poisson":
        return doses, rng.poisson(2 * np.exp(0.17 * doses))
    return doses, rng.binomial(1, expit(-3 + 0.5 * doses))
