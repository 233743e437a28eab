"""What an assay reports of its curve: ECx, the benchmark dose and the slope."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ....models import DoseResponse
from ....models.arrays import Array
from ....models.dose_response.sigmoids import PROBIT_SCALE
from ....models.dose_response.targets import Aim
from ...summaries import FIELDS, summarise_weighted
from .rivals import Posterior

_LETHAL = re.compile("dead|death|died|kill|mortal|surviv|alive", re.IGNORECASE)
_INHIBITED = re.compile("viab|inhib|activity", re.IGNORECASE)
_CONCENTRATION = re.compile(r"(?i:conc|/[mμu]?l\b|pp[mb])|\b[mμunp]?M\b")
_STEP = 0.01  # of the effect, on each side of the EC50


def name(
    headers: Mapping[str, str], units: Mapping[str, str], model: DoseResponse, fraction: float
) -> str:
    response = headers.get("response", "")
    lethal = model.outcomes == "binary" and _LETHAL.search(response)
    effect = "L" if lethal else "I" if _INHIBITED.search(response) else "E"
    dose = f"{headers.get('dose', '')} {units.get('dose', '')}"
    return f"{effect}{'C' if _CONCENTRATION.search(dose) else 'D'}{100 * fraction:.4g}"


def doses_at(posterior: Posterior, aim: Aim) -> Array:
    """Each particle's dose for an aim."""
    if not posterior.beliefs or not all(x.model.has_plateau for x in posterior.beliefs):
        raise ValueError("this needs a built-in curve with a target, a control and a plateau")
    return np.concatenate([x.targets(aim) for x in posterior.beliefs])


def _summary(posterior: Posterior, doses: Array, prob: float) -> dict[str, float]:
    weights, (low, high) = posterior.weights, posterior.dose_range
    found = dict(zip(FIELDS, summarise_weighted(doses[:, None], weights, prob)[:, 0], strict=True))
    low = low or 3 * (posterior.least or 0)
    return found | {
        "p_below": float(weights @ (doses < low)),
        "p_above": float(weights @ (doses > high)),
    }


def effective(posterior: Posterior, fractions: Any, prob: float) -> pd.DataFrame:
    index = pd.Index(np.array(fractions, float, ndmin=1), name="fraction")
    rows = [_summary(posterior, doses_at(posterior, Aim.effect(x)), prob) for x in index]
    return pd.DataFrame(rows, index)


def benchmark(posterior: Posterior, risk: float, prob: float) -> pd.Series:
    if not 0 < risk < 1:
        raise ValueError(f"risk must lie between 0 and 1, not {risk}")
    model: Any = posterior.beliefs[0].model
    sign = model.curve.sign if model.curve else 1
    aim = (
        Aim(risk, 1 - risk) if model.outcomes == "binary" and sign > 0 else Aim(0, 1 + sign * risk)
    )
    if model.outcomes != "binary":
        controls = posterior.expected(np.zeros(1))[:, 0]
        if posterior.weights @ (controls <= 0) > 0.025:
            raise ValueError("the control may be 0 or less, so a relative change means nothing")
    return pd.Series(_summary(posterior, doses_at(posterior, aim), prob), name="benchmark_dose")


def hill_slopes(posterior: Posterior) -> Array:
    """4 ds / d log dose at the EC50, by particle."""
    low, high = (doses_at(posterior, Aim.effect(0.5 + x)) for x in (-_STEP, _STEP))
    with np.errstate(all="ignore"):
        return np.nan_to_num(8 * _STEP / np.abs(np.log(high / low)), posinf=1e6)


def slopes(posterior: Posterior, prob: float) -> pd.DataFrame:
    if posterior.dose_range[0] < 0:
        raise ValueError("a slope in log dose needs doses of 0 or more")
    found = {"hill": hill_slopes(posterior)}
    if posterior.beliefs[0].model.outcomes == "binary":
        found["probit"] = found["hill"] * np.log(10) / PROBIT_SCALE
    fields = summarise_weighted(np.column_stack(list(found.values())), posterior.weights, prob)
    return pd.DataFrame(fields.T, pd.Index(found, name="slope"), list(FIELDS))
