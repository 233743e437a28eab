"""The default population model. docs/population.md gives the reasons for each term."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from ..arrays import Array
from ..priors import Prior
from .basis import WienerBasis
from .covariance import stationary_covariance, vector
from .form import Form, axis_function, first_time
from .scales import SCALES

_WIDE_SDS = (5.0, 5.0, 10.0, 0.5, 10.0)  # of the level, the slope, k, β and an infusion's kink
_GROUP_KNOTS, _GROUP_ROUGHNESS, _GROUP_RATE = 4, 6.0, 5.0  # sizes beside a group's slope
_COMMON, _SPLINE, _GROUP_LEVEL, _GROUP_SHAPE = range(4)  # kinds of column, each with its own SD
_NOISE_FLOOR = 1e-4  # an SD that keeps data without noise, such as a simulation's, computable


def _log_normal(median: float, sigma: float) -> Prior:
    return partial(pm.LogNormal, mu=np.log(median), sigma=sigma)


def _bounded(sd: Any, limit: float, xp: Any) -> Any:
    """A soft upper limit on an SD. Without one the population mean has no expectation."""
    return sd / xp.sqrt(1 + (sd / limit) ** 2)


class StandardForm(Form):
    """With u the time axis, x its position in [-1, 1], and t₁ and T the first and last times:

        log y = typical(u) - k t/T - m t₁/t + β log(dose / median dose)
                + b₁ + b₂ t/T + h(x) shift(u) + noise(x)

    The typical curve is an integrated Wiener process (`typical_sd`) with a free level and slope.
    m is `onset`; its term is 0 unless the curve rises from zero. The subject's b₁ and b₂ have SDs
    `level_sd` and `rate_sd`.

    The shift has variance 1 and both poles at -`shift_decay`, unless `poles` fixes
    them, and h = `shift_sd` exp(`shift_trend` x + `shift_bend` (x² - 1/3)). The noise has the SD
    `noise_sd` exp(`noise_trend` x).

    A group adds its own level (`group_level_sd`) and a smooth change of shape (`group_shape_sd`).
    An infusion adds a kink where it ends.

    On the linear scale the right side, less the onset, is y / (height × dose / median dose).
    """

    def __init__(
        self, rows: pd.DataFrame, rises: Array, infusion_time: float | None, options: dict[str, Any]
    ) -> None:
        scale, poles, time_axis = options["scale"], options["poles"], options["time_axis"]
        time = rows["time"].to_numpy()
        self.scale = SCALES[scale]
        self.poles = poles
        self.onset = rises & SCALES[scale].positive
        self.idle = () if self.onset.any() else ("onset",)
        self.groups = len(rises) if len(rises) > 1 else 0
        self.infusion_time = infusion_time
        self.last = time.max() or 1.0
        self.first = first_time(time)
        unscaled = axis_function(time_axis, self.first / 2)
        start, end = unscaled(np.array([time.min(), self.last]))
        span = max(end - start, end / 2)
        self.axis = lambda t: unscaled(t) / span
        self.end = end / span
        self.dose = float(rows.groupby("subject")["dose"].median().median())
        per_dose = (rows["concentration"] * self.dose / rows["dose"]).to_numpy()
        self.height = np.log(per_dose).mean() if scale == "log" else np.sqrt((per_dose**2).mean())
        # Fewer samples leave the curve less certain, so fewer knots give the same accuracy in SDs.
        precision = np.clip(len(time) / 40, 10, 100)
        self.wiener = WienerBasis.through(self.axis(time), np.full(len(time), precision))

    def priors(self) -> dict[str, Prior]:
        priors = {
            "typical_sd": _log_normal(4.5, 1.0),
            "onset": _log_normal(1.0, 1.0),
            "level_sd": _log_normal(0.2, 0.6),
            "rate_sd": _log_normal(0.4, 0.7),
            "shift_sd": _log_normal(0.2, 0.8),
            "shift_trend": partial(pm.Normal, mu=0.0, sigma=1.0),
            "shift_bend": partial(pm.Normal, mu=0.0, sigma=1.0),
            "shift_decay": _log_normal(5.0, 0.5),
            "noise_sd": _log_normal(0.12, 0.7),
            "noise_trend": partial(pm.Normal, mu=0.0, sigma=0.4),
        }
        if self.groups:
            priors["group_level_sd"] = _log_normal(0.25, 0.5)
            priors["group_shape_sd"] = _log_normal(0.1, 1.0)
        if self.poles is not None:
            del priors["shift_decay"]
        return priors

    def columns(self, rows: pd.DataFrame) -> dict[str, Array]:
        time = rows["time"].to_numpy()
        dose = rows["dose"].to_numpy() / self.dose
        u = self.axis(time)
        ones = np.ones(len(time))
        x = 2 * (u - self.end) + 1
        unit = ones if self.scale.positive else self.height * dose
        group = rows["group"].to_numpy()
        spline = self.wiener(u)
        rise = -self.first / np.maximum(time, 1e-6 * self.first) * self.onset[group]
        kink = np.minimum(u - self.axis(np.array([self.infusion_time or 0.0])), 0)
        common = [ones, x, -time / self.last, np.log(dose), kink][: 4 + bool(self.infusion_time)]
        own = [ones, x, _GROUP_RATE * time / self.last, np.maximum(rise, -1)]
        own = np.column_stack([*own, _GROUP_ROUGHNESS * spline[:, :_GROUP_KNOTS]])
        # The groups' blocks come first, where the Cholesky factorisation can skip their zeros.
        blocks = [own * (group == code)[:, None] for code in range(self.groups)]
        basis = np.column_stack([*blocks, *common, spline])
        of_a_group = [_GROUP_LEVEL] + [_GROUP_SHAPE] * (own.shape[1] - 1)
        kinds = of_a_group * self.groups + [_COMMON] * len(common) + [_SPLINE] * spline.shape[1]
        wide = np.ones(len(kinds))
        wide[np.equal(kinds, _COMMON)] = _WIDE_SDS[: len(common)]
        # What varies with time alone is worked out once for each distinct time.
        positions, at = np.unique(np.clip(x, -1.0, 1.0), return_inverse=True)
        return {
            "axis": u,
            "positions": positions,
            "position_index": at,
            "unit": unit,
            "offset": self.height + np.log(dose) if self.scale.positive else unit,
            "rise": rise,
            "basis": unit[:, None] * basis,
            "column_sd": wide,
            "column_kind": np.array(kinds),
            "effects": np.column_stack([unit, unit * time / self.last]),
        } | ({} if self.poles is None else {"poles": np.array(self.poles, float)})

    def terms(self, data: Mapping[str, Any], value: Mapping[str, Any], xp: Any) -> dict[str, Any]:
        x, at, unit = data["positions"], data["position_index"], data["unit"]
        poles = data["poles"] if "poles" in data else -value["shift_decay"] * np.ones(2)
        initial = stationary_covariance(poles[0], poles[1], xp)
        shape = xp.exp(value["shift_trend"] * x + value["shift_bend"] * (x * x - 1 / 3))
        scale = _bounded(value["shift_sd"] * shape, 2.0, xp) / xp.sqrt(initial[0, 0])
        noise = value["noise_sd"] ** 2 * xp.exp(2 * value["noise_trend"] * x) + _NOISE_FLOOR**2
        effect_sd = _bounded(vector([value["level_sd"], value["rate_sd"]], xp), 5.0, xp)
        names = "typical_sd", "group_level_sd", "group_shape_sd"  # from `_SPLINE` on
        sds = [np.float64(1), *(value[name] for name in names if name in value)]
        return {
            "mean": data["offset"] + value["onset"] * data["rise"],
            "time": data["axis"],
            "basis": data["basis"],
            "basis_sd": data["column_sd"] * vector(sds, xp)[data["column_kind"]],
            "effects": data["effects"] * effect_sd,
            "scale": unit * scale[at],
            "noise": unit * unit * noise[at],
            "poles": poles,
            "initial": initial,
        }

    def roughness(self, data: Mapping[str, Array], value: Mapping[str, Any]) -> Array:
        return value["typical_sd"] * data["unit"]
