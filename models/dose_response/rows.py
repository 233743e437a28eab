"""What a model takes and observes of each subject."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...data import DataError
from ...data.tables.cells import label_key, label_text
from ..arrays import Array

MISSING = math.inf  # an outcome that is not known. Unlike NaN, it equals itself

_SHARED = "drugs", "response", "others", "kinds", "strata", "labels"

type Row = tuple[float, ...]


@dataclass(frozen=True)
class Rows:
    """A row is each drug's dose, then the `outcomes`, then the `strata`: any other columns.

    The first outcome is the one that rules guard unless they name another, and is the toxicity if
    `knows_toxicity`. `kinds` says which are binary, counts or continuous. `parents` are the places
    of those on which another depends. `labels` names a stratum's values 0, 1, 2 and so on.
    """

    drugs: int = 1
    outcomes: tuple[str, ...] = ("response",)
    kinds: tuple[str, ...] = ("binary",)
    strata: tuple[str, ...] = ()
    parents: tuple[int, ...] = ()
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    knows_toxicity: bool = True

    @cached_property
    def others(self) -> tuple[str, ...]:
        return self.outcomes[1:]

    @cached_property
    def wide(self) -> bool:
        """Whether a row is more than one dose and one response."""
        return bool(self.drugs > 1 or self.others or self.strata)

    @property
    def response(self) -> str:
        """The first outcome's name in tables."""
        return self.outcomes[0] if self.others else "response"

    def matches(self, other: Rows) -> bool:
        """Whether two models take the same rows. A single outcome's name does not matter."""
        return all(getattr(self, x) == getattr(other, x) for x in _SHARED)

    def place(self, outcome: str | None) -> int:
        if outcome is None or (not self.others and outcome in ("response", "toxicity")):
            return 0
        if outcome not in self.outcomes:
            raise ValueError(f"the model's outcomes are {list(self.outcomes)}, not {outcome!r}")
        return self.outcomes.index(outcome)

    def code(self, stratum: str, value: Any) -> float:
        """The number that the model takes for a stratum's value."""
        if labels := self.labels.get(stratum):
            keys = [label_key(x) for x in labels]
            if (key := label_key(label_text(value))) not in keys:
                raise DataError(f"{stratum} must be one of {list(labels)}, not {value!r}")
            return float(keys.index(key))
        try:
            number = math.nan if value is None else float(value)
        except TypeError, ValueError:
            advice = f"give DoseResponse labels={{{stratum!r}: [...]}} to use names"
            raise DataError(f"{stratum} must be a number, not {value!r}: {advice}") from None
        if not math.isfinite(number):
            raise DataError(f"{stratum} needs a value")
        return number

    def require_strata(self, given: Mapping[str, Any]) -> None:
        for name in (x for x in self.strata if x not in given):
            raise DataError(f"the model needs the column {name!r}: give {name}=")

    def coded(self, given: Mapping[str, Any]) -> Row:
        for name in sorted(set(given) - set(self.strata)):
            known = f": it has {list(self.strata)}" if self.strata else ""
            raise DataError(f"the model has no column {name!r}{known}")
        self.require_strata(given)
        return tuple(self.code(name, given[name]) for name in self.strata)

    def label(self, stratum: str, code: float) -> Any:
        if labels := self.labels.get(stratum):
            return labels[int(code)]
        return int(code) if code == int(code) else code

    def described(self, given: Row) -> str:
        """A stratum in words, such as "sex F"."""
        return ", ".join(f"{x} {self.label(x, y)}" for x, y in zip(self.strata, given, strict=True))

    def at_points(self, points: Array, outcomes: Sequence[Any]) -> list[Any]:
        """The fields of rows, from doses with their strata and the values of each outcome."""
        fields = points.reshape(len(points), -1).T.astype(float, "C")
        return [*fields[: self.drugs], *outcomes, *fields[self.drugs :]]

    def repeated(self, density: Callable[..., Any], theta: Array, *fields: Array) -> Any:
        """`density` takes the one outcome as a matrix, but it may be given as a vector."""
        outcome, others = fields[self.drugs], fields[self.drugs + 1 :]
        matrix = np.ascontiguousarray(outcome) if outcome.ndim == 2 else outcome[None]
        pointwise, *rest = density(theta, *fields[: self.drugs], matrix, *others)
        return pointwise if outcome.ndim == 2 else pointwise[0], *rest

    def integrated(self, density: Callable[..., Any], theta: Array, *fields: Any) -> Any:
        """`density` with each `MISSING` outcome integrated out.

        It is summed over a parent's two values. Any other missing outcome's term is dropped.
        """
        table: Any = np.empty((len(fields), *np.broadcast(*fields).shape))
        for row, values in zip(table, fields, strict=True):
            row[:] = values
        pointwise, *rest = self._integrated(density, theta, table.reshape(len(fields), -1))
        return pointwise.reshape(*table.shape[1:], len(theta)), *rest

    def _integrated(self, density: Callable[..., Any], theta: Array, table: Array) -> Any:
        table = table.copy()
        known = table[self.drugs : self.drugs + len(self.outcomes)] != MISSING
        for parent in self.parents:
            if (gaps := ~known[parent] & known.any(axis=0)).any():
                table[self.drugs + parent, gaps] = 1
                with_it, *_ = self._integrated(density, theta, table[:, gaps])
                table[self.drugs + parent, gaps] = 0
                pointwise, *rest = self._integrated(density, theta, table)
                pointwise[gaps] = np.logaddexp(pointwise[gaps], with_it)
                return pointwise, *rest
        table[table == MISSING] = 0
        return density(theta, *table, *known.astype(float))
