"""What efficacy is worth against toxicity. e, t and `both` are probabilities, by dose."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import brentq

from ..arrays import Array


class Contour(NamedTuple):
    """Thall's desirability, 1 - [((1 - e) / (1 - `efficacy`))^q + (t / `toxicity`)^q]^(1 / q).

    It is 0 on the neutral contour, from (`efficacy`, 0) to (1, `toxicity`). q is the `power`.
    """

    efficacy: float
    toxicity: float
    power: float

    @classmethod
    def through(cls, points: Any) -> Self:
        """From three equally desirable (e, t): (e₀, 0), (1, t₁) and one between."""
        points = np.array(sorted(map(tuple, points)), float)
        if points.shape == (3, 2):
            (least, none), (e, t), (every, most) = points
            if none == 0 <= least < e < every == 1 and 0 < t < most <= 1:
                sides = np.array([(1 - e) / (1 - least), t / most])
                power: Any = brentq(lambda q: (sides**q).sum() - 1, 1e-6, 1e6)
                return cls(float(least), float(most), power)
        form = "[(e, 0), (1, t), and a point between them]"
        raise ValueError(f"contour needs three (efficacy, toxicity): {form}")

    def __call__(self, e: Array, t: Array, both: Any = None) -> Array:
        sides = np.abs([(1 - e) / (1 - self.efficacy), t / self.toxicity])
        return 1 - (sides**self.power).sum(axis=0) ** (1 / self.power)

    def __str__(self) -> str:
        return (
            f"1 - [((1 - e) / {1 - self.efficacy:g})^q + (t / {self.toxicity:g})^q]^(1/q), with "
            f"q = {self.power:.5g}, at the posterior means"
        )


class Scores(NamedTuple):
    """The utility of each joint outcome. `efficacy` and `toxicity` are each without the other."""

    efficacy: float
    both: float
    neither: float
    toxicity: float

    @classmethod
    def of(cls, table: Mapping[str, float]) -> Self:
        if not isinstance(table, Mapping) or set(table) != set(cls._fields):
            raise ValueError(f"utilities needs a number for each of {list(cls._fields)}")
        best, *middle, worst = self = cls(*(float(table[x]) for x in cls._fields))
        if not (-np.inf < worst < best < np.inf and all(worst <= x <= best for x in middle)):
            raise ValueError("of the utilities, efficacy must be highest and toxicity lowest")
        return self

    def __call__(self, e: Array, t: Array, both: Array) -> Array:
        return np.tensordot(self, [e - both, both, 1 - e - t + both, t - both], 1)

    def __str__(self) -> str:
        scores = (
            "{:g} for efficacy alone, {:g} for both, {:g} for neither and {:g} for toxicity alone"
        )
        return f"the posterior mean of a score of {scores.format(*self)}"
