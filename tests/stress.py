"""Simulated studies that are hard to fit. Each gives its table and its true median curve."""

import numpy as np
import pandas as pd

TIMES = np.array([0.5, 1, 2, 3, 4, 6, 8, 12, 24])


def oral(t):
    return 100 * (np.exp(-0.15 * t) - np.exp(-1.5 * t))


def study(curve=oral, times=TIMES, subjects=12, between=0.2, noise=0.1, seed=0):
    """Subjects differ in level alone, and their levels average 1 on the log scale."""
    rng, times = (
        np.random.default_rng(seed),
        np.broadcast_to(times, (subjects, np.shape(times)[-1])),
    )
    levels = between * rng.normal(size=(subjects, 1))
    values = curve(times) * np.exp(levels - levels.mean() + noise * rng.normal(size=times.shape))
    columns = np.repeat(np.arange(1, subjects + 1), times.shape[1]), times.ravel(), values.ravel()
    return pd.DataFrame(
        dict(zip(("subject", "time", "concentration"), columns, strict=True))
    ), curve
