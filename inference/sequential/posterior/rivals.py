"""What is believed about a dose-response curve, over one model or several rivals."""

from collections.abc import Mapping, Sequence
from copy import copy
from operator import is_
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from ....models.arrays import Array
from ...summaries import FIELDS, labelled, summarise_weighted
from .belief import Belief, Pending

_ONE = np.ones(1)


class Targets(NamedTuple):
    """Each particle's target clipped to the dose range, that on the model's scale, and whether
    clipping changed it."""

    clipped: Array
    scaled: Array
    below: Array
    outside: Array


class Posterior:
    """Beliefs that have seen the same outcomes. Rivals start with `shares`, by default equal.

    With a `least` dose, targets are measured in logs, from that up.
    """

    def __init__(
        self,
        beliefs: dict[str, Belief],
        dose_range: Sequence[float],
        seed: int,
        shares: Any = None,
        least: float | None = None,
    ) -> None:
        equal = np.full(len(beliefs), 1 / len(beliefs))
        self._log_shares = np.log(equal if shares is None else shares)
        self.names, self.beliefs = list(beliefs), list(beliefs.values())
        self.dose_range = dose_range
        self.least = least
        self.span = self.scaled(dose_range[1]) - self.scaled(dose_range[0])
        self.seed = seed
        self.has_target = all(belief.model.has_target for belief in self.beliefs)
        self.exact = all(belief.fixed for belief in self.beliefs)  # on nodes, not random particles
        self.size = 0
        self._sources = [None]  # of `_targets`
        self._places: Any = None
        self.refresh()
        if self.has_target:
            deviations = self.targets.scaled - self.weights @ self.targets.scaled
            self.prior_target_sd = float(self.weights @ deviations**2) ** 0.5

    def scaled(self, doses: Any) -> Any:
        return doses if self.least is None else np.log(np.maximum(doses, self.least))

    def branch(self) -> Self:
        """A copy that goes its own way."""
        twin = copy(self)
        twin.beliefs = [belief.branch() for belief in self.beliefs]
        return twin

    def absorb(self, batch: Mapping[Any, float]) -> None:
        for belief in self.beliefs:
            belief.absorb(batch)
        self.size += round(sum(batch.values()))
        self.refresh()

    def with_pending(self, patients: Sequence[tuple[float, float]]) -> Self:
        """A branch that also has patients who are so far free of an event, as (dose, weight)."""
        twin = self.branch()
        for belief in twin.beliefs:
            belief.absorb({Pending(patients): 1.0})
        twin.refresh()
        return twin

    def exceeds(self, doses: Array, limit: float, cached: Any = None) -> Array:
        """P(expected response > `limit`), by dose. `cached` may keep the table by particle."""

        def by_particle() -> Array:
            return np.vstack([x.exceeds(x.expected(doses), limit) for x in self.beliefs])

        chances = self.weights @ (cached(limit, by_particle) if cached else by_particle())
        return np.minimum(np.maximum(chances, 0), 1)

    def refresh(self) -> None:
        """Weigh the rivals, and their particles as one cloud."""
        if len(self.beliefs) == 1:
            self.probabilities, self.weights = _ONE, self.beliefs[0].weights
            return
        evidence = self._log_shares + [belief.log_evidence for belief in self.beliefs]
        self.probabilities = np.exp(evidence - np.logaddexp.reduce(evidence))
        pairs = zip(self.probabilities, self.beliefs, strict=True)
        self.weights = np.concatenate([share * belief.weights for share, belief in pairs])

    @property
    def log_evidence(self) -> float:
        evidence = [belief.log_evidence for belief in self.beliefs]
        return float(np.logaddexp.reduce(self._log_shares + evidence))

    @property
    def targets(self) -> Targets:
        if not self.has_target:
            raise ValueError('there is no target: give target=, or a Deterministic "target"')
        sources = [belief.values["target"] for belief in self.beliefs]
        if not all(map(is_, sources, self._sources)):
            low, high = self.dose_range
            raw = np.concatenate(sources)
            outside = ~((raw > low) & (raw < high))  # an undefined target counts as above
            clipped = np.fmax(np.fmin(raw, high), low)
            self._targets = Targets(
                clipped, self.scaled(clipped), 1.0 * (raw <= low), 1.0 * outside
            )
            self._sources, self._places = sources, None
        return self._targets

    @property
    def target_places(self) -> Array:
        """Each particle's place among the distinct targets, in order."""
        clipped = self.targets.clipped
        if self._places is None:
            self._places = np.unique(clipped, return_inverse=True)[1]
        return self._places

    def target_median(self) -> float:
        targets = self.targets.clipped
        return float(np.quantile(targets, 0.5, weights=self.weights, method="inverted_cdf"))

    def target(self, prob: float) -> pd.Series:
        clipped, _, below, outside = self.targets
        fields = summarise_weighted(clipped[:, None], self.weights, prob)[:, 0]
        chances = [self.weights @ x for x in (below, outside - below, outside)]
        names = [*FIELDS, "p_below", "p_above", "p_outside"]
        return pd.Series([*fields, *chances], names, name="target")

    def expected(self, doses: Array) -> Array:
        """The expected response, by particle and dose."""
        for belief in self.beliefs:
            belief.model.check_doses(doses)
            if not belief.model.has_mean:
                raise ValueError('the response has no known mean: add a Deterministic "mean"')
        return np.vstack([belief.expected(doses) for belief in self.beliefs])

    def curve(self, doses: Any, prob: float) -> xr.Dataset:
        doses = np.array(doses, float, ndmin=1)
        parts = np.array_split(doses, len(doses) // 500 + 1)
        fields = [summarise_weighted(self.expected(x), self.weights, prob) for x in parts]
        return labelled(np.hstack(fields), "dose", doses, prob)
