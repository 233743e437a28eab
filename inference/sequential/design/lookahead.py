"""What the next cohort could teach at each dose: the posterior after every outcome, by weights."""

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import is_
from typing import Any

import numpy as np
from scipy.special import entr

from ....models.arrays import Array
from ..posterior.rivals import Posterior, stacked
from .outcomes import Table, Tables, predicted, tables


class Candidates:
    """The tables for a list of doses, made when first asked for. They hold until particles move."""

    def __init__(self, posterior: Posterior, doses: Array) -> None:
        self.doses = np.array(doses)
        self._given = posterior.given
        self._thetas = [belief.theta for belief in posterior.beliefs]
        self._made: dict[Any, Any] = {}

    def serves(self, posterior: Posterior) -> bool:
        thetas = [belief.theta for belief in posterior.beliefs]
        return self._given == posterior.given and all(map(is_, thetas, self._thetas, strict=True))

    def get(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]


class Lookahead:
    """What a utility is given. A utility returns a value for each of `doses`; the highest wins.

    Particles of rival models are laid end to end. A column is one outcome at one dose.
    """

    def __init__(self, posterior: Posterior, candidates: Candidates, design: Any) -> None:
        self.posterior, self.doses, self._get = posterior, candidates.doses, candidates.get
        self.model = design.model
        self._design = design
        self._chances = {}

    @property
    def target_response(self) -> float:
        if self.model.target_response is None:
            raise ValueError("this utility or rule needs the model's target response")
        return self.model.target_response

    @property
    def interval(self) -> tuple[float, float]:
        """The responses that count as on target."""
        if self._design.interval is None:
            raise ValueError("this utility or rule needs the design's interval=(low, high)")
        return self._design.interval

    def exceeds(self, limit: float, outcome: str | None = None) -> Array:
        """P(expected response > `limit`), by dose. Of several, `outcome` names one."""
        key = limit, self.model.rows.place(outcome)
        if key not in self._chances:
            self._chances[key] = self.posterior.exceeds(self.doses, *key, self._get)
        return self._chances[key]

    def interval_chances(self) -> dict[str, Array]:
        """By dose, that the response is under, in or over the `interval`."""
        reached, over = map(self.exceeds, self.interval)
        return {"p_under": 1 - reached, "p_target": reached - over, "p_over": over}

    def mean(self, outcome: str | None = None) -> Array:
        """The posterior mean response, by dose."""
        return self.weights @ self._expected(self.model.rows.place(outcome))

    def chance_of_all(self) -> Array:
        """The probability that a subject has every one of the binary outcomes, by dose."""

        def by_particle() -> Array:
            rows = self.model.rows
            ones = np.ones((len(rows.outcomes), len(self.doses)))
            fields = rows.at_points(self.posterior.points(self.doses), list(ones))
            return np.exp(stacked([x.log_likelihood(*fields) for x in self.posterior.beliefs]))

        return self.weights @ self._get("all", by_particle)

    def _expected(self, place: int) -> Array:
        def by_particle() -> Array:
            return stacked(self.posterior.expectations(self.doses, place, self._get))

        return self._get(("expected", place), by_particle)

    @property
    def weights(self) -> Array:
        """W, by particle."""
        return self.posterior.weights

    @property
    def expected(self) -> Array:
        """The expected response, by particle and dose."""
        return self._expected(0)

    @property
    def _outcomes(self) -> Tables:
        posterior, size = self.posterior, self._design.cohort_size
        return self._get(
            "outcomes", lambda: tables(posterior.beliefs, posterior.points(self.doses), size)
        )

    @property
    def tables(self) -> list[Table]:
        return self._outcomes.by_model

    def by_dose(self, columns: Array) -> Array:
        """Sum a value for each column over the outcomes at each dose."""
        return np.add.reduceat(columns, self._outcomes.starts)

    def averaged(self, by_model: Sequence[Array]) -> Array:
        """The mean over rival models, by their probabilities."""
        return by_model[0] if len(by_model) == 1 else self.posterior.probabilities @ by_model

    def entropy(self, probabilities: Array) -> Array:
        return self.by_dose(entr(probabilities))

    @cached_property
    def _predicted(self) -> list[tuple[Array, Array]]:
        tables, starts = self._outcomes
        pairs = zip(self.posterior.beliefs, tables, strict=True)
        return [predicted(b.weights, *t, starts) for b, t in pairs]

    @property
    def predictives(self) -> Sequence[Array]:
        """m = Σ W f by column, within each model."""
        return [m for m, _ in self._predicted]

    @property
    def information(self) -> Sequence[Array]:
        """H(m) - Σ W H(f) by dose, within each model."""
        return [gain for _, gain in self._predicted]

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
            return self.tables[model].summed(weighted) / (self.predictives[model] + 1e-300)
        weighted = values * self.weights
        total = 0.0
        start = 0
        for table in self.tables:
            end = start + table.f.shape[1]
            total = total + table.summed(weighted[..., start:end])
            start = end
        return total / (self.predictive + 1e-300)
