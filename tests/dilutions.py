"""Simulated dilution series, from formulas that the product does not use."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import brentq

# The share of the effect at u = (dose / scale)^slope. The gamma is none of the product's shapes.
SHARES = {
    "log-logistic": lambda u: u / (1 + u),
    "log-normal": lambda u: stats.lognorm.cdf(u, 1.6),
    "weibull-1": lambda u: -np.expm1(-(u**0.7)),
    "weibull-2": lambda u: np.exp(-(np.maximum(u, 1e-300) ** -0.7)),
    "gamma": lambda u: stats.gamma.cdf(u**0.5, 2),
}
DOSES = np.repeat([0, *10 / 3.0 ** np.arange(7)], 3)


def series(shape, seed):
    """24 wells of viability, with the true EC10 and EC50. The noise may grow with the mean."""
    rng, share = np.random.default_rng(seed), SHARES[shape]
    ec50, slope = np.exp(rng.uniform(np.log([0.08, 0.8]), np.log([2, 2.5])))
    plateau, growth = rng.choice([0, 10, 25]), rng.choice([0, 0.5])
    u10, u50 = (brentq(lambda u, x=x: share(u) - x, 1e-9, 1e3) for x in (0.1, 0.5))
    mean = 100 - (100 - plateau) * share(u50 * (DOSES / ec50) ** slope)
    noise = rng.uniform(3, 8) * (mean / 100 + 0.1) ** growth * rng.normal(size=len(DOSES))
    table = pd.DataFrame({"conc": DOSES, "viability": mean + noise})
    return table, np.array([ec50 * (u10 / u50) ** (1 / slope), ec50])
