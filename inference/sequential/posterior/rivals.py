"""What is believed about a dose-response curve, over one model or several rivals."""

from collections.abc import Mapping, Sequence
from copy import copy
from operator import is_
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from ....models.arrays import Array
from ....models.dose_response.doses import dose_text, drug_names, listed
from ....models.dose_response.rows import Row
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

    With a `least` dose, targets are measured in logs, from that up. Curves are those of the
    stratum `given`.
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
        self.rows = self.beliefs[0].model.rows
        self.given: Row = ()
        self.size = 0
        self._sources = [None]  # of `_targets`
        self._places: Any = None
        self.refresh()
        if self.has_target:
            deviations = self.targets.scaled - self.weights @ self.targets.scaled
            self.prior_target_sd = float(self.weights @ deviations**2) ** 0.5

    @property
    def exact(self) -> bool:
        """Whether it is on nodes, not random particles."""
        return all(belief.seedless for belief in self.beliefs)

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

    def with_pending(self, patients: Sequence[tuple[Row, float]]) -> Self:
        """A branch that also has patients who are so far free of an event, as in `Pending`."""
        twin = self.branch()
        for belief in twin.beliefs:
            belief.absorb({Pending(patients): 1.0})
        twin.refresh()
        return twin

    def points(self, doses: Array) -> Array:
        """Doses, each with the stratum after it."""
        if len(self.given) != len(self.rows.strata):
            example = ", ".join(f"{name}=..." for name in self.rows.strata)
            raise ValueError(f"the answer depends on the stratum: ask for trial.at({example})")
        return np.column_stack([doses, [self.given] * len(doses)]) if self.given else doses

    def expectations(self, doses: Array, place: int = 0, cached: Any = None) -> list[Array]:
        """For each model, the outcome at this `place` by particle and dose.

        Here and below, `cached` may keep a table for as long as the particles stay.
        """

        def by_model() -> list[list[Array]]:
            if not all(belief.model.has_mean for belief in self.beliefs):
                raise ValueError('the response has no known mean: add a Deterministic "mean"')
            return [belief.expectations(self.points(doses)) for belief in self.beliefs]

        return [x[place] for x in (cached("expectations", by_model) if cached else by_model())]

    def exceeds(self, doses: Array, limit: float, place: int = 0, cached: Any = None) -> Array:
        """P(expected outcome > `limit`), by dose."""

        def by_particle() -> Array:
            pairs = zip(self.beliefs, self.expectations(doses, place, cached), strict=True)
            return stacked([belief.exceeds(expected, limit) for belief, expected in pairs])

        chances = self.weights @ (cached((limit, place), by_particle) if cached else by_particle())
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
        if not all(map(is_, sources, self._sources, strict=False)):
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

    def checked(self, doses: Any) -> Array:
        """One dose or a list of them as an array, if the models take them."""
        drugs = self.rows.drugs
        doses = np.array(doses, float, ndmin=1 if drugs == 1 else 2)
        if doses.shape[1:] != (drugs,) * (drugs > 1):
            raise ValueError(f"each dose needs {drugs} number{'s' * (drugs > 1)}")
        for belief in self.beliefs:
            belief.model.check_doses(listed(doses))
        return doses

    def expected(self, doses: Array, place: int = 0) -> Array:
        """The expected outcome, by particle and dose."""
        return stacked(self.expectations(self.checked(doses), place))

    def curve(self, doses: Any, prob: float, place: int = 0) -> xr.Dataset:
        drugs = self.rows.drugs
        doses = self.checked(doses)
        parts = np.array_split(doses, len(doses) // 500 + 1)
        fields = [
            summarise_weighted(stacked(self.expectations(x, place)), self.weights, prob)
            for x in parts
        ]
        if drugs == 1:
            return labelled(np.hstack(fields), "dose", doses, prob)
        curve = labelled(
            np.hstack(fields), "dose", np.array([*map(dose_text, listed(doses))]), prob
        )
        return curve.assign_coords(
            {x: ("dose", doses[:, k]) for k, x in enumerate(drug_names(drugs))}
        )


def stacked(by_model: Sequence[Array]) -> Array:
    return by_model[0] if len(by_model) == 1 else np.vstack(by_model)
