"""The default model in PyMC: the one statement of its density, which NUTS samples as it stands."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor

from ...compiled.tensor import pt
from .hierarchy import COVARIATE_FREEDOM, Design, Hierarchy, Sources
from .mixtures import WILD_LEVEL_SD, WILD_SAMPLES, WILD_SDS, WILD_SUBJECTS
from .response import NOTHING, Response


def working(name: str, column: Any) -> Any:
    """A graph input. It is a working array, so it stays out of the model's named data."""
    return pytensor.shared(np.array(column, order="C"), name)


def observe(
    form: Hierarchy, parameters: Mapping[str, Any], design: Design, rows: pd.DataFrame
) -> None:
    """Add the effects and the samples to the current model, which has the effects' dims."""
    model = pm.modelcontext(None)
    value = dict(parameters)
    for name, (sd, dims) in form.effects().items():
        if name == "subject_level":
            sds = pt.stack([1.0, WILD_LEVEL_SD / value["level_sd"]])
            weights = [1 - WILD_SUBJECTS, WILD_SUBJECTS]
            value[name] = pm.NormalMixture(name, weights, 0.0, sds, dims=dims)
        elif sd is None or sd in parameters:
            value[name] = pm.Normal(name, dims=dims)
        else:
            value[name] = pt.zeros([model.dim_lengths[x] for x in dims])
    if "covariate_sd" in parameters:
        dims = "covariate", "acts_on"
        value["covariate_effect"] = pm.StudentT("covariate_effect", nu=COVARIATE_FREEDOM, dims=dims)
    x = form.coefficients(value, pt.linalg.cholesky(form.shift_covariance(value, pt)), pt)
    by_part = len(design.source), -1
    places = working("places", design.matrix.indices.reshape(by_part))
    linear = (x[places] * working("weights", design.matrix.data.reshape(by_part))).sum(axis=1)
    kinetics = form.kinetics(
        value, Sources(*map(working, Sources._fields, design.sources, strict=True)), pt
    )
    parts = working("source", design.source), working("parts", design.table)
    response: Any = Response()(*parts, kinetics)
    logs = working("offset", design.offset) + linear + response[0]
    each = design.starts[:-1, None] + np.arange(np.diff(design.starts).max())
    each = working("each", np.where(each < design.starts[1:, None], each, -1))
    curve = pt.logsumexp(pt.concatenate([logs, [10 * NOTHING]])[each], axis=1)
    curve = curve if form.scale.positive else pt.exp(curve)
    noise_sd = form.noise_sd(value, working("position", design.position))
    sds = pt.stack([noise_sd, pt.full_like(noise_sd, WILD_SDS[form.scale.name])], -1)
    sds *= working("unit", design.unit)[:, None]
    mixture: Any = {"w": [1 - WILD_SAMPLES, WILD_SAMPLES], "mu": curve[:, None], "sigma": sds}
    values, side = rows["value"].to_numpy(copy=True), rows["side"].to_numpy()
    observed: Any = {"observed": pm.Data("value", values, dims="observation")}
    if not side.any():
        pm.NormalMixture("y", **mixture, **observed, dims="observation")
        return
    limits = {x: working("limit", np.where(side == x, values, x * np.inf)) for x in set(side) - {0}}
    uncensored = pm.NormalMixture.dist(**mixture)
    pm.Censored("y", uncensored, limits.get(-1), limits.get(1), **observed, dims="observation")
