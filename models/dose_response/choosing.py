"""From a constructor's options to its curve and its aim."""

from collections.abc import Mapping

from ..priors import Prior
from . import assays, sigmoids
from .assays import Curve, Direction, choice
from .sigmoids import Sigmoid
from .targets import Aim

BY_LINK = {"logit": "log-logistic", "probit": "log-normal", "cloglog": "weibull-1"}
_DILUTION = 10  # doses that span less than this many fold are taken as they are


def chosen_curve(
    dose_range: tuple[float, float],
    predictor: str | None,
    usual: str,
    direction: Direction,
    priors: Mapping[str, Prior] | None,
    background: bool = False,
) -> Curve | Sigmoid:
    """With no predictor, it is the `usual` sigmoid if the doses could be a dilution series."""
    low, high = dose_range = float(dose_range[0]), float(dose_range[1])
    if predictor is None:
        straight = low < 0 or high < _DILUTION * low or {"slope", "intercept"} & set(priors or ())
        predictor = "linear" if straight else usual
    choice("predictor", predictor, [*sigmoids.SHAPES, *assays.PREDICTORS])
    if predictor in sigmoids.SHAPES:
        return Sigmoid(dose_range, predictor, direction, priors or {})
    return Curve(dose_range, predictor, direction, priors or {}, background)


def chosen_aim(level: float | None, fraction: float | None) -> Aim | None:
    if level is not None and fraction is not None:
        raise ValueError("give target= or fraction=, not both")
    return Aim.effect(fraction) if fraction is not None else None if level is None else Aim(level)
