"""Simulated studies, for tests and benchmarks."""

import numpy as np
import pandas as pd

PAPER_TIMES = np.array([0.5, 1, 1.5, 2, 4, 8, 12, 24])
# Section V of Neve, De Nicolao and Marchesi: the samples kept, by subject, counting from 1.
PAPER_SUBSET = {
    2: (6, 7, 8), 4: (2, 4, 8), 5: (1, 2), 7: (7,), 9: (6,), 10: (5,), 18: (3, 5),
    19: range(1, 9), 24: (4, 8), 26: (1, 3),
}  # fmt: skip


def paper_study(subjects=27, seed=0, jitter=0.0, noise=0.1):
    """A two-compartment oral drug on the paper's schedule. `noise` is its assay's CV.

    `jitter` is the SD of the log of each actual time about its nominal time.
    """
    rng = np.random.default_rng(seed)
    time = PAPER_TIMES * np.exp(jitter * rng.normal(size=(subjects, 8)))
    height, absorb, fast, slow = np.exp(0.2 * rng.normal(size=(4, subjects, 1)))
    curve = 0.7 * np.exp(-0.6 * fast * time) + 0.3 * np.exp(-0.06 * slow * time)
    curve = 150 * height * (curve - np.exp(-3 * absorb * time))
    return pd.DataFrame(
        {
            "subject": np.repeat(np.arange(1, subjects + 1), 8),
            "time": time.ravel(),
            "concentration": (curve * (1 + noise * rng.normal(size=time.shape))).ravel(),
        }
    )


def paper_subset(seed=0):
    """The 25 samples of the paper's sparse design."""
    rows = [8 * (subject - 1) + k - 1 for subject, kept in PAPER_SUBSET.items() for k in kept]
    return paper_study(seed=seed).iloc[rows]


def compartment_curves(route, times, count, rng, clearance=1.0):
    """Concentrations for a unit dose, (subject, time), and each subject's terminal half-life.

    "oral" and "lag" have one compartment, with a half-life of about 6 h; "bolus" and the one-hour
    "infusion" have two. Parameters vary between subjects by 20% to 40%.
    """
    volume, rate, absorb, lag = np.exp(
        rng.normal(size=(4, count, 1)) * [[[0.2]], [[0.25]], [[0.4]], [[0.3]]]
    )
    slow, fast = clearance * np.log(2) / 6 * rate, 1.5 * absorb
    if route in ("oral", "lag"):
        t = np.maximum(times - 0.35 * lag * (route == "lag"), 0)
        curves = fast / (fast - slow) * (np.exp(-slow * t) - np.exp(-fast * t))
    elif route == "bolus":
        curves = 1.5 * np.exp(-fast * times) + np.exp(-slow * times)
    else:
        during = np.minimum(times, 1.0)
        curves = sum(
            height * -np.expm1(-k * during) / k * np.exp(-k * (times - during))
            for height, k in ((1.5, fast), (1.0, slow))
        )
    return curves / volume, np.log(2) / slow[:, 0]
