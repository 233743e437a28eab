"""A trial: a protocol, and the outcomes so far."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...data import DataError
from ...models.jit import Array
from ..seeds import chosen_seed
from .belief import Belief
from .caveats import caveats
from .design import Design, check_particles
from .lookahead import Candidates, Lookahead
from .posterior import Posterior
from .record import as_idata

_MOST_CELLS = 300_000_000  # particles × doses × outcomes


@dataclass(frozen=True)
class Recommendation:
    """The next cohort's dose, and why."""

    dose: float
    stop: bool
    reason: str


class Trial:
    """The same outcomes, in the same order, give the same decisions however they are entered.

    `particles` and `random_seed` default to the protocol's.
    """

    def __init__(
        self, design: Design, particles: int | None = None, random_seed: int | None = None
    ) -> None:
        self.design = design
        self.particles = design.particles if particles is None else particles
        self.random_seed = design.random_seed if random_seed is None else chosen_seed(random_seed)
        check_particles(self.particles)
        columns = design.cohort_size + 1 if design.model.outcomes == "binary" else 160
        if self.particles * len(design.doses) * columns > _MOST_CELLS:
            raise ValueError("the look-ahead would need over 2 GB: use fewer particles or doses")
        self._restart()

    def _restart(self) -> None:
        beliefs = {
            name: Belief(
                model, self.particles, np.random.default_rng([self.random_seed, 0, number])
            )
            for number, (name, model) in enumerate(self.design.models.items())
        }
        self.posterior = Posterior(beliefs, self.design.dose_range, self.random_seed)
        self._rows: list[tuple[float, float, int]] = []
        self._in_cohort, self._candidates = 0, None

    def observe(self, dose: Any, response: Any) -> None:
        """Add one outcome or arrays of them. If any is refused, the trial stays as it was."""
        pairs, before = _pairs(dose, response), len(self._rows)
        for model in self.design.models.values():
            model.check_doses(pair[0] for pair in pairs)
            for _, value in pairs:
                model.check_response(value)
        try:
            for pair in pairs:
                self._add(*pair)
        except BaseException:
            rows = self._rows[:before]  # the outcomes are the whole state, so replay them
            self._restart()
            for row in rows:
                self._add(*row[:2])
            raise

    def _add(self, dose: float, response: float) -> None:
        try:
            self.posterior.absorb({(dose, response): 1.0})
        except DataError as error:
            raise DataError(f"response {response:g} at dose {dose:g}: {error}") from None
        last_dose, _, cohort = self._rows[-1] if self._rows else (None, None, 0)
        if dose != last_dose or self._in_cohort == self.design.cohort_size:
            cohort, self._in_cohort = cohort + 1, 0
        self._in_cohort += 1
        self._rows.append((dose, response, cohort))

    def _score(self, candidates: Candidates) -> Array:
        values = np.asarray(self.design.utility(Lookahead(self.posterior, candidates)), float)
        if values.shape != candidates.doses.shape or np.isnan(values).any():
            raise ValueError("a utility must return a number for each dose")
        return values

    def _utilities(self) -> tuple[Array, Array]:
        design = self.design
        if self._candidates is None or self._candidates.stale:
            self._candidates = Candidates(self.posterior, design.doses.copy(), design.cohort_size)
        doses, values = design.doses, self._score(self._candidates)
        for _ in range(2 if design.continuous else 0):
            # A finer grid beside the best dose. It is scored with the rest, on the same scale.
            best = int(values.argmax())
            finer = np.linspace(doses[max(best - 1, 0)], doses[min(best + 1, len(doses) - 1)], 12)
            doses = np.union1d(design.doses, [*finer, doses[best]])
            values = self._score(Candidates(self.posterior, doses, design.cohort_size))
        return doses, values

    def utilities(self) -> pd.Series:
        """The utility of giving the next cohort each dose."""
        doses, values = self._utilities()
        return pd.Series(values, pd.Index(doses, name="dose"), name=self.design.utility_name)

    def recommend(self) -> Recommendation:
        """The dose of highest utility; of equals, the lowest."""
        doses, values = self._utilities()
        dose = float(doses[values.argmax()])
        return Recommendation(
            dose, False, f"{dose:g} has the highest utility ({self.design.utility_name})."
        )

    def select(self) -> float:
        """The dose to report at the end: the one on offer nearest the target's median."""
        doses, median = self.design.doses, self.target()["median"]
        if self.design.continuous:
            return float(np.clip(median, doses[0], doses[-1]))
        return float(doses[np.abs(doses - median).argmin()])

    def target(self, prob: float = 0.95) -> pd.Series:
        """The target dose, averaged over any rivals, clipped to the range, with P(outside it)."""
        return self.posterior.target(prob)

    def curve(self, doses: Any = None, prob: float = 0.95) -> xr.Dataset:
        """The expected response by dose, averaged over any rivals."""
        return self.posterior.curve(self.design.doses if doses is None else doses, prob)

    @property
    def outcomes(self) -> pd.DataFrame:
        """Dose, response and cohort. A cohort ends when it is full or the dose changes."""
        table = pd.DataFrame(self._rows, columns=["dose", "response", "cohort"], dtype=float)
        return table.astype({"response": self.design.model.observed.dtype, "cohort": int})

    @property
    def log_evidence(self) -> float:
        """log p(outcomes), averaged over any rivals."""
        return self.posterior.log_evidence

    @property
    def model_probabilities(self) -> pd.Series:
        return pd.Series(self.posterior.probabilities, self.posterior.names, name="probability")

    @property
    def idata(self) -> Any:
        """ArviZ data; for rivals, a dict of them, which `az.compare` takes."""
        doses, responses, _ = np.array(self._rows).reshape(-1, 3).T
        trees = {
            name: as_idata([belief], doses, responses, self.particles, self.random_seed)
            for name, belief in zip(self.posterior.names, self.posterior.beliefs, strict=True)
        }
        return trees if len(trees) > 1 else trees[self.posterior.names[0]]

    @property
    def problems(self) -> list[str]:
        """Reasons to doubt the estimates, in words. Empty if there are none."""
        counts = Counter(row[:2] for row in self._rows)
        doses, responses = np.array(list(counts)).reshape(-1, 2).T
        return caveats(self.posterior, doses, responses, np.array(list(counts.values())))

    def __repr__(self) -> str:
        lines = [repr(self.design), f"{len(self._rows)} subjects so far."]
        if self.posterior.has_target:
            lines += [
                "Target dose {median:.4g} (95% interval {lower:.4g} to {upper:.4g}).".format(
                    **self.target()
                )
            ]
        return "\n".join([*lines, *self.problems])


def _pairs(dose: Any, response: Any) -> list[tuple[float, float]]:
    try:
        if np.isscalar(dose) and np.isscalar(response):
            return [(float(dose), float(response))]  # pyright: ignore[reportArgumentType]
        doses, responses = np.asarray(dose, float), np.atleast_1d(np.asarray(response, float))
    except (TypeError, ValueError) as error:
        raise DataError(f"doses and responses must be numbers: {error}") from None
    if responses.ndim > 1 or doses.shape not in ((), responses.shape):
        raise DataError("give one dose, or one for each response")
    return list(
        zip(np.broadcast_to(doses, responses.shape).tolist(), responses.tolist(), strict=True)
    )
