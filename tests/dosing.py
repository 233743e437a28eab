"""A small simulated study with one of everything that the default model has."""

import numpy as np
import pandas as pd

from posology.data import read_concentrations


def mixed_study(subjects=4, seed=0):
    """Two periods: an infusion, then oral doses at steady state. Some values are censored."""
    rng, rows = np.random.default_rng(seed), []
    for subject in range(subjects):
        level, rate = np.exp(0.2 * rng.normal(size=2)) * [10, 0.15]
        rows.append([subject, 1, 0.0, 100, np.nan, 1, 0.5, 0, 0, "infusion"])
        for time in 0.25, 1, 4, 12, 24:
            value = level * min(time / 0.5, 1) * np.exp(-rate * time)
            rows.append([subject, 1, time, 0, value, 0, 0, 0, 0, ""])
        rows.append([subject, 2, 0.0, 100, np.nan, 1, 0, 1, 12, "oral"])
        for time in 0.5, 2, 6, 11:
            value = 0.7 * level * (np.exp(-rate * time) / -np.expm1(-12 * rate) - np.exp(-time))
            rows.append([subject, 2, time, 0, value, 0, 0, 0, 0, ""])
    names = ["ID", "PERIOD", "TIME", "AMT", "DV", "EVID", "DUR", "SS", "II", "ROUTE"]
    table = pd.DataFrame(rows, columns=names)
    table["DV"] *= np.exp(0.1 * rng.normal(size=len(table)))
    table["CENS"] = 1 * (table["DV"] < 0.3) - (table["DV"] > 11)
    table = table.assign(weight=60.0 + 7 * table["ID"], site=np.where(table["ID"] % 2, "a", "b"))
    return read_concentrations(table.assign(DV=table["DV"].clip(0.3, 11)))


def trough_study(subjects=5, seed=0):
    """Oral profiles that start from a trough, with no dose on record."""
    rng = np.random.default_rng(seed)
    time = np.tile([0, 0.5, 2, 6, 12.0], subjects)
    level, rate = np.exp(0.2 * rng.normal(size=(2, subjects))).repeat(5, axis=1)
    value = 10 * level * (np.exp(-0.1 * rate * time) - 0.7 * np.exp(-time))
    value *= np.exp(0.1 * rng.normal(size=len(time)))
    table = pd.DataFrame({"id": np.repeat(range(subjects), 5), "time": time, "conc": value})
    return read_concentrations(table, route="oral")
