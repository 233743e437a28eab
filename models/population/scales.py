"""The scale on which a model is Gaussian: the concentration itself, or its logarithm."""

from typing import Any, Literal

import numpy as np

from ..arrays import Array

type ScaleName = Literal["log", "linear"]


class Scale:
    """The linear scale. A value is on the model's scale, and a concentration on the data's."""

    name: ScaleName = "linear"
    positive = False  # whether every concentration is above 0

    def value(self, x: Any, /) -> Any:
        return x

    concentration = value

    def slope(self, value: Array, /) -> Array:
        """d concentration / d value."""
        return np.ones(np.shape(value))

    def relative(self, value: Array, /) -> Array:
        """The change in a value that, to first order, changes its concentration by 100%."""
        return np.abs(value)

    def to_log(self, value: Any, /) -> Any:
        return np.log(np.maximum(value, 1e-300))

    def from_log(self, log: Any, /) -> Any:
        return np.exp(log)

    def mean_over_median(self, variance: Array) -> Array:
        """What lifts a normal value's mean to the value of its mean concentration."""
        return 0 * variance

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance of the concentration, for a normal value."""
        return mean, variance

    def segment_means(self, values: Array, concentrations: Array) -> Array:
        """The mean concentration between neighbours on the last axis, for straight values."""
        return (concentrations[..., 1:] + concentrations[..., :-1]) / 2


class LogScale(Scale):
    name, positive = "log", True

    # The values are logarithms already, so the linear scale's conversions change places.
    value, concentration, slope = Scale.to_log, Scale.from_log, Scale.from_log
    to_log, from_log, relative = Scale.value, Scale.value, Scale.slope

    def mean_over_median(self, variance: Array) -> Array:
        return variance / 2

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        lifted = np.exp(mean + variance / 2)
        return lifted, lifted**2 * np.expm1(variance)

    def segment_means(self, values: Array, concentrations: Array) -> Array:
        rise = np.diff(values)
        level = super().segment_means(values, concentrations)
        return np.divide(np.diff(concentrations), rise, out=level, where=np.abs(rise) > 1e-6)


SCALES: dict[str, Scale] = {"log": LogScale(), "linear": Scale()}
