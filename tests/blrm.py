"""The two-parameter logistic model by fine quadrature, for the tests and a longer study."""

import numpy as np
from scipy import stats
from scipy.integrate import cumulative_trapezoid
from scipy.special import expit, log_expit, logit

from posology.inference import Design, Trial
from posology.models import DoseResponse

DOSES = np.array([5, 10, 20, 40, 60, 80, 120.0])


def random_trial(seed, most=60):
    """A random prior, and a history from a random truth. The reference is one of the doses."""
    rng = np.random.default_rng(seed)
    sds, correlation = rng.uniform([0.7, 0.3], [3.0, 1.3]), rng.choice([0, 0, -0.5, 0.4])
    cov = np.outer(sds, sds) * [[1, correlation], [correlation, 1]]
    prior = rng.choice(DOSES), [rng.normal(-1.2, 0.5), rng.normal(0, 0.3)], cov
    trial = Trial(Design(DoseResponse.blrm(*prior, 0.25), DOSES, interval=(0.16, 0.33)))
    truth = expit(-1.1 + rng.lognormal(0.3, 0.6) * np.log(DOSES / rng.choice(DOSES)))
    for _ in range(rng.integers(most // 3 + 1)):
        dose = trial.recommend().dose or DOSES[0]
        trial.observe(dose, rng.random(3) < truth[dose == DOSES])
    return trial, prior


def chances_above(trial, prior, limit, doses=DOSES):
    reference, mean, cov = prior
    a = mean[0] + cov[0, 0] ** 0.5 * np.linspace(-8, 8, 1501)
    b = mean[1] + cov[1, 1] ** 0.5 * np.linspace(-7, 7, 701)[:, None]
    log = stats.multivariate_normal(mean, cov).logpdf(np.stack(np.broadcast_arrays(a, b), -1))
    for (dose, toxic), count in trial.outcomes.groupby(["dose", "response"]).size().items():
        log += count * log_expit((2 * toxic - 1) * (a + np.exp(b) * np.log(dose / reference)))
    below = cumulative_trapezoid(np.exp(log - log.max()), a, initial=0)
    cuts = logit(limit) - np.exp(b) * np.log(doses / reference)
    mass = sum(np.interp(cut, a, row) for cut, row in zip(cuts, below, strict=True))
    return 1 - mass / below[:, -1].sum()


def worst_error(seed, most=60):
    trial, prior = random_trial(seed, most)
    table = trial.recommend().table
    over = table["p_over"] - chances_above(trial, prior, 0.33)
    return max(
        over.abs().max(), (1 - table["p_under"] - chances_above(trial, prior, 0.16)).abs().max()
    )
