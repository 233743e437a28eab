"""Where the default model and the samples part: wild samples, wild subjects, and the mean curve."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ....data.errors import name_rows
from ....models.arrays import Array
from ....models.population.kinetic.layout import sample_table
from ....models.population.kinetic.mixtures import UNIT, mixture, wild_levels
from ...display import figure
from ..curves.kinetic import KineticCurves
from ..exposure.window import nominal_bins

_DRAWS, _MEAN_DRAWS = 200, 24
_LIKELY, _WILD_FOLD = 0.5, 3.0  # a lesser miss is in the table of probabilities, but is no problem
_LEAST_FOLD, _FEWEST = 1.3, 4  # of a disagreement, and its subjects
_RISES = 1.1  # over the later half of the times
_FALSE_ALARMS = 0.002
_MOST_WILD, _FEWEST_WILD = 0.1, 5  # a share of the samples, and a count
_WILD: Any = WeakKeyDictionary()


def _wild(curves: KineticCurves) -> tuple[Array, Array, Array]:
    """P(wild) and the curve at each sample, in the solver's order, and P(wild) of each subject."""
    if curves in _WILD:
        return _WILD[curves]
    rows, some = curves.samples, curves.resized(min(_DRAWS, curves.total))
    table = sample_table(curves.form, curves.model.design, curves.model.rows)
    table = table[:, np.argsort(curves.model.rows["sample"])]
    wild, fitted = np.empty((2, len(rows)))
    for places, logs, sd in some.blocks(rows):
        samples = table[:, places]
        wild[places] = mixture(samples, curves.scale.positive, logs, sd / samples[UNIT])[1].mean(0)
        fitted[places] = np.exp(np.median(logs, axis=0))
    sd = some.value["level_sd"][:, None]
    subjects = wild_levels(some.value["subject_level"] * sd, sd).mean(axis=0)
    # With one sample, a wild level cannot be told from a wild sample, and is named as that.
    alone = np.bincount(rows["subject"], minlength=len(subjects)) == 1
    own = (alone * subjects)[rows["subject"]]
    fitted /= np.exp(own * np.median(some.value["subject_level"] * sd, axis=0)[rows["subject"]])
    return _WILD.setdefault(curves, (np.minimum(wild + own, 1), fitted, subjects * ~alone))


def wild_probabilities(curves: KineticCurves) -> tuple[Array, Array]:
    """By sample, in the study's order, and by subject."""
    samples, _, subjects = _wild(curves)
    return samples[curves.model.rows["sample"]], subjects


def wild_problems(curves: KineticCurves) -> list[str]:
    model, found = curves.model, []
    samples, subjects = wild_probabilities(curves)
    if samples.mean() > _MOST_WILD and samples.sum() > _FEWEST_WILD:
        found.append(
            f"{samples.mean():.0%} of the samples are wild and have almost no weight, so the noise "
            "is not as the model has it. Look for mixed units or analytes, or a wrong prior."
        )
    fitted = _wild(curves)[1][model.rows["sample"]]
    ratio = model.rows["concentration"].to_numpy() / fitted
    samples = samples * ((ratio > _WILD_FOLD) | (ratio < 1 / _WILD_FOLD))
    if (wild := samples > _LIKELY).any():
        row: Any = model.rows.iloc[samples.argmax()]
        value = f"{('', 'over ', 'under ')[row['side']]}{figure(row['concentration'])}"
        found.append(
            f"The data have a wild value in {name_rows(model.rows.index[wild])}: subject "
            f"{model.subjects[row['subject']]} has {value} at time {row['time']:g}, where the "
            f"others predict {figure(float(fitted[samples.argmax()]))} "
            f"(probability {samples.max():.2f}). "
            "A wild value has almost no weight, so check that it is an error."
        )
    if (wild := np.flatnonzero(subjects > _LIKELY)).size:
        named = [f"subject {model.subjects[k]} (probability {subjects[k]:.2f})" for k in wild[:12]]
        found.append(
            f"The level is wild in {', '.join(named)}{', and more' * (len(wild) > 12)}. The "
            "population's curve leaves such a level out, so check the dose that was given."
        )
    return found


def mean_check(curves: KineticCurves) -> pd.DataFrame:
    """Each sample is set against the population's mean under its own doses. Wild ones are left out.

    `ratio` is the samples' mean over the model's, and `z` its log in their own standard errors.
    """
    wild, _, subjects = _wild(curves)
    some = curves.resized(min(_MEAN_DRAWS, curves.total)).strangers()
    means = np.exp(np.median(some.at_targets(curves.samples, mean=True), axis=0))
    rows = curves.samples.assign(model=means)
    rows = rows[(wild <= _LIKELY) & (subjects[rows["subject"]] <= _LIKELY)]
    rows = rows.assign(bin=nominal_bins(rows["time"].to_numpy()))
    columns = ["time", "concentration", "model", "censored"]
    rows = rows.groupby(["group", "bin", "subject"])[columns].mean()  # subjects are independent
    by_bin = rows.groupby(["group", "bin"])
    scale = by_bin["concentration"].transform("sum") / by_bin["model"].transform("sum")
    rows["error"] = (rows["concentration"] - scale * rows["model"]) ** 2
    by_bin = rows.groupby(["group", "bin"])
    table = by_bin[[*columns, "error"]].mean()
    table = table.rename(columns={"concentration": "observed"}).assign(subjects=by_bin.size())
    table["ratio"] = table["observed"] / table["model"]
    error = np.sqrt(table.pop("error") / np.maximum(table["subjects"] - 1, 1)) / table["observed"]
    table["z"] = np.log(table["ratio"].where(table["ratio"] > 0)) / error.where(
        (error > 0) & (table["subjects"] > 1)
    )
    table = table.reset_index().drop(columns="bin")
    table["group"] = "all" if curves.model.groups is None else curves.model.groups[table["group"]]
    return table.set_index(["group", "time"])


def mean_problems(curves: KineticCurves) -> list[str]:
    table: Any = mean_check(curves)
    table = table[(table["subjects"] >= _FEWEST) & (table["censored"] <= 0.1)]
    limit = stdtrit(table["subjects"] - 1, 1 - _FALSE_ALARMS / 2 / max(len(table), 1) ** 0.5)
    fold = table["ratio"].clip(lower=1 / table["ratio"]).where(table["z"].abs() > limit, 1.0)
    if not (fold > _LEAST_FOLD).any():
        return []
    row = table.reset_index().iloc[fold.argmax()]
    of = "" if curves.model.groups is None else f" of “{row['group']}”"
    return [
        f"The mean curve{of} disagrees with the samples at time {row['time']:.3g}: it is "
        f"{figure(row['model'])}, and their own mean is {figure(row['observed'])}. "
        "See mean_check() before relying on exposure."
    ]


def tail_problems(curves: KineticCurves) -> list[str]:
    """A single dose's curve that is still rising when the samples end."""
    marks = np.median(list(curves.landmarks().values()), axis=(1, 2)).reshape(
        curves.form.groups, -1
    )
    single = (curves.model.starts != "measured") & curves.form.profiles.regular
    if not (single & (marks[:, -1] - marks[:, -2] > np.log(_RISES))).all():
        return []
    return [
        "The curve is still rising at the last sample, so the half-life and the AUC to "
        "infinity rest on the prior."
    ]
