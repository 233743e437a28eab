"""What the next cohort could teach at each dose: the posterior after every outcome, by weights."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import entr

from ...models.jit import Array
from .outcomes import Table, tables
from .posterior import Posterior


class Candidates:
    """The tables for a list of doses. They hold until the particles next move."""

    def __init__(self, posterior: Posterior, doses: Array, cohort_size: int) -> None:
        self.beliefs, self.doses, self.cohort_size = posterior.beliefs, doses, cohort_size
        self._thetas = [belief.theta for belief in self.beliefs]

    @property
    def stale(self) -> bool:
        return any(b.theta is not old for b, old in zip(self.beliefs, self._thetas, strict=True))

    @cached_property
    def outcomes(self) -> tuple[list[Table], Array]:
        return tables(self.beliefs, self.doses, self.cohort_size)

    @cached_property
    def expected(self) -> Array:
        return np.vstack([belief.expected(self.doses) for belief in self.beliefs])


class Lookahead:
    """What a utility is given. A utility returns a value for each of `doses`; the highest wins.

    Particles of rival models are laid end to end. A column is one outcome at one dose.
    """

    def __init__(self, posterior: Posterior, candidates: Candidates) -> None:
        self.posterior, self.doses, self._candidates = posterior, candidates.doses, candidates

    @property
    def weights(self) -> Array:
        """W, by particle."""
        return self.posterior.weights

    @property
    def expected(self) -> Array:
        """The expected response, by particle and dose."""
        return self._candidates.expected

    @property
    def tables(self) -> list[Table]:
        return self._candidates.outcomes[0]

    def by_dose(self, columns: Array) -> Array:
        """Sum a value for each column over the outcomes at each dose."""
        return np.add.reduceat(columns, self._candidates.outcomes[1])

    def averaged(self, by_model: Sequence[Array]) -> Array:
        """The mean over rival models, by their probabilities."""
        return by_model[0] if len(by_model) == 1 else self.posterior.probabilities @ by_model

    def entropy(self, probabilities: Array) -> Array:
        return self.by_dose(entr(probabilities))

    @cached_property
    def predictives(self) -> Sequence[Array]:
        """m = Σ W f by column, within each model."""
        return [b.weights @ t.f for b, t in zip(self.posterior.beliefs, self.tables, strict=True)]

    @cached_property
    def predictive(self) -> Array:
        """m by column, over all models."""
        return self.averaged(self.predictives)

    def after(self, values: Array, model: int | None = None) -> Array:
        """The posterior mean of `values`, (..., particle), after each column's outcome.

        With `model`, the values are for that model's particles, and the mean is within it.
        """
        if model is not None:
            weighted = values * self.posterior.beliefs[model].weights
            return weighted @ self.tables[model].f / (self.predictives[model] + 1e-300)
        weighted, total, start = values * self.weights, 0.0, 0
        for table in self.tables:
            total, start = (
                total + weighted[..., start : start + len(table.f)] @ table.f,
                start + len(table.f),
            )
        return total / (self.predictive + 1e-300)
