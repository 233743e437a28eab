"""What makes a fit's answers unsafe even though its chains agree."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pymc.distributions.continuous import HalfFlatRV
from pytensor.graph.traversal import ancestors
from scipy.special import gammaincc

from ....data.errors import name_rows
from ....models import PopulationGP
from ....models.arrays import Array
from ....models.population.classic import ClassicForm
from ...diagnostics import prior_conflict
from ...display import figure
from ..curves.gaussian import Curves
from ..curves.kinetic import KineticCurves
from ..exposure.window import nominal_bins
from . import agreement
from .pointwise import standardised

_MOST_CENSORED = 0.7
_WILD_FOLD = 5.0
_WILD_SDS = {"log": 8.0, "linear": 5.0}  # on the linear scale a value can fall by 100% at most
_PRIOR_TAIL = 1e-3


def model_problems(curves: Curves, parameters: dict[str, Array]) -> list[str]:
    """A sentence for each of wild values, heavy censoring and a prior that the data contradict."""
    if isinstance(curves, KineticCurves):
        found = [*agreement.wild_problems(curves), *agreement.mean_problems(curves)]
        found += agreement.tail_problems(curves)
    else:
        found = _wild_values(curves)
    return (
        found + _censoring(curves.model) + prior_conflict(_in_prior_tails(curves.model, parameters))
    )


def _wild_values(curves: Curves) -> list[str]:
    """Samples far from their prediction by all the others.

    A wild value inflates the fitted variances and so hides among them. The yardstick is instead
    the median absolute deviation of the errors at its time, or at all times if that is larger.
    """
    rows, scale = curves.model.rows, curves.scale
    z, root = standardised(curves, curves.draw(curves.total - 1))
    errors = z / root
    value = rows["value"].to_numpy()
    least = np.log(_WILD_FOLD)
    if not scale.positive:  # near 0, any miss is many-fold
        lesser = np.minimum(np.abs(value), np.abs(value - errors))
        least = np.maximum((_WILD_FOLD - 1) * lesser, np.quantile(np.abs(value), 0.75) / 2)
    if not (large := np.abs(errors) > least).any():
        return []
    bins = nominal_bins(rows["time"].to_numpy())
    apart = np.abs(errors - _medians(errors, bins))
    yardstick = 1.48 * np.maximum(_medians(apart, bins), np.median(apart))
    if not (wild := large & (apart > _WILD_SDS[scale.name] * yardstick)).any():
        return []
    worst = int(np.abs(errors * wild).argmax())
    # A wild value also spoils the predictions of its own subject's other samples.
    wild &= np.abs(errors) > 0.75 * np.abs(errors[worst])
    row = rows.iloc[worst]
    expected = value[worst] - errors[worst]
    found = f"{'under ' if row['censored'] else ''}{figure(row['concentration'])}"
    return [
        f"The data have a wild value in {name_rows(rows.index[wild])}: subject "
        f"{curves.model.subjects[row['subject']]} has {found} at time {row['time']:g}, where the "
        f"other samples predict {figure(float(scale.concentration(expected)))}. One such value can "
        "bias the population mean, so check it, and fit again without it."
    ]


def _medians(values: Array, bins: Array) -> Array:
    """The median of each value's bin, or 0 if that has fewer than three."""
    medians = pd.Series(values).groupby(bins).transform("median").to_numpy()
    return medians * (np.bincount(bins)[bins] > 2)


def _censoring(model: PopulationGP) -> list[str]:
    group = model.rows["group"].to_numpy()
    shares = np.bincount(group, model.rows["side"] < 0) / np.maximum(np.bincount(group), 1)
    if shares.max() <= _MOST_CENSORED:
        return []
    where = "" if model.groups is None else f" in “{model.groups[int(shares.argmax())]}”"
    problem = f"{shares.max():.0%} of the samples{where} are below the limit"
    return [f"{problem}, so most of the curve rests on the priors and not on the data."]


def _in_prior_tails(model: PopulationGP, parameters: dict[str, Array]) -> list[str]:
    """The parameters whose medians the priors all but exclude. The default priors are wide."""
    below = {}
    if model.lost_priors:
        return []
    if model.replaced or model.fixed:
        for rv in model.pymc.free_RVs:
            alone = not set(ancestors(rv.owner.inputs)) & set(model.pymc.free_RVs)
            if alone and rv.name in parameters and not isinstance(rv.owner.op, HalfFlatRV):
                with suppress(NotImplementedError):
                    log_cdf: Any = pm.logcdf(rv, np.median(parameters[rv.name]))
                    below[rv.name] = np.exp(log_cdf.eval(mode="FAST_COMPILE"))
    elif isinstance(form := model.form, ClassicForm) and form.shape >= 0.01 and form.rate > 0:
        # A vaguer prior has nearly all of its mass at absurd values, and excludes nothing.
        below = {k: gammaincc(form.shape, form.rate / np.median(x)) for k, x in parameters.items()}
    return [name for name, p in below.items() if min(p, 1 - p) < _PRIOR_TAIL]
