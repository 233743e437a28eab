"""The population model of Neve, De Nicolao and Marchesi, as printed."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from ...data import DataError
from ...data.errors import name_rows
from ..arrays import Array
from ..priors import Prior
from .basis import WienerBasis
from .scales import SCALES
from .time_axis import axis_function


class ClassicForm:
    """y = typical(u) + shift(u) + noise, with known noise and poles. See `PopulationGP.classic`.

    It fills in `PopulationNormal`, for PyMC and for the fitted curves alike.
    """

    def __init__(self, rows: pd.DataFrame, sd: Array | None, options: Mapping[str, Any]) -> None:
        self.scale = SCALES[options["scale"]]
        self.cv = options["cv"]
        self.poles = np.array(options["poles"], float)
        self.axis = axis_function(options["time_axis"], 1.0)
        values, vectors = np.linalg.eigh(_initial_covariance("initial_typical", options))
        self.initial_shift = _initial_covariance("initial_shift", options)
        self.start = (vectors * np.sqrt(np.abs(values)))[:, values > 1e-14 * values.max()]
        y = rows["value"].to_numpy()
        self.sd = sd if sd is not None else self.cv * self.scale.relative(y)
        if (bad := ~(np.isfinite(self.sd) & (self.sd > 0))).any():
            raise DataError(f"{name_rows(rows.index[bad])}: the noise SD must be above 0")
        u = self.axis(rows["time"].to_numpy())
        height = np.abs(y).max() or 1.0
        # However precise a sample is, its subject's shift blurs what it says of the typical curve.
        self.wiener = WienerBasis.through(u, 1 / ((self.sd / height) ** 2 + 0.01**2))
        size = height**2 / (u.max() or 1.0) ** 3
        self.shape, self.rate = options["precision_prior"] or (0.1, 0.01 * size)
        if not min(self.shape, self.rate) >= 0:
            raise ValueError("precision_prior is (shape, rate), and neither may be negative")
        if self.shape == 0 or self.rate == 0:
            warnings.warn(
                "a Gamma prior with shape or rate 0 is improper. With rate 0 the posterior is too, "
                "and a chain can sink toward a variance of 0",
                stacklevel=4,
            )

    def _variance(self, name: str) -> Any:
        shape = pm.Data(f"{name}_shape", float(self.shape))
        rate = pm.Data(f"{name}_rate", float(self.rate))
        if self.shape > 0 and self.rate > 0:
            return pm.InverseGamma(name, shape, rate)
        variance = pm.HalfFlat(name)
        pm.Potential(f"{name}_prior", -(shape + 1) * pt.log(variance) - rate / variance)
        return variance

    def priors(self) -> dict[str, Prior]:
        return {"lambda2_typical": self._variance, "lambda2_shift": self._variance}

    def columns(self, rows: pd.DataFrame) -> dict[str, Array]:
        u = self.axis(rows["time"].to_numpy())
        line = np.column_stack([np.ones(len(u)), u]) @ self.start
        sample = rows["sample"].to_numpy()
        noise = np.where(sample >= 0, self.sd[sample] ** 2, np.nan)
        by_row = {"axis": u, "basis": np.column_stack([line, self.wiener(u)]), "noise": noise}
        return by_row | {"poles": self.poles, "initial": self.initial_shift}

    def terms(self, data: Mapping[str, Any], value: Mapping[str, Any], xp: Any) -> dict[str, Any]:
        """`xp` is NumPy or `pytensor.tensor`."""
        rows, columns = data["basis"].shape
        return {name: data[name] for name in ("basis", "noise", "poles", "initial")} | {
            "mean": xp.zeros((rows,)),
            "time": data["axis"],
            "basis_sd": xp.full((columns,), xp.sqrt(value["lambda2_typical"])),
            "effects": xp.zeros((rows, 0)),
            "scale": xp.full((rows,), xp.sqrt(value["lambda2_shift"])),
        }

    def roughness(self, data: Mapping[str, Array], value: Mapping[str, Any]) -> Array:
        """λ, which multiplies the integrated Wiener process, at each row."""
        return np.full(len(data["axis"]), np.sqrt(value["lambda2_typical"]))

    def new_noise(self, rows: pd.DataFrame, noise: Array, curve: Array) -> Array:
        """The variance of a new measurement of `curve`, (row, draw)."""
        if self.cv is not None:
            return (self.cv * self.scale.relative(curve)) ** 2
        if "sd" in rows:
            return rows["sd"].to_numpy(float)[:, None] ** 2
        if np.ptp(self.sd) > 0:
            raise DataError("each sample has its own known SD, so the new rows need a column 'sd'")
        return np.full(curve.shape, self.sd[0] ** 2)


def _initial_covariance(name: str, options: Mapping[str, Any]) -> Array:
    matrix = np.zeros((2, 2)) if options[name] is None else np.array(options[name], float)
    valid = matrix.shape == (2, 2) and np.isfinite(matrix).all() and np.allclose(matrix, matrix.T)
    if not valid or np.linalg.eigvalsh(matrix)[0] < -1e-12 * np.abs(matrix).max():
        raise ValueError(f"{name} must be a 2 × 2 covariance matrix")
    return matrix
