"""What a rule-based trial knows: at each dose apart, a beta posterior from a uniform prior."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import betaincc, betaincinv

from ....models.arrays import Array
from ...summaries import labelled, levels


class Counts:
    """It answers the questions that such a trial puts to a `Posterior`."""

    beliefs, names = (), ()
    exact, has_target = True, False
    given = ()

    def __init__(self, doses: Array, seed: int) -> None:
        self.doses, self.seed = doses, seed
        self._shapes = np.ones((2, len(doses)))  # 1 + the patients without and with a toxicity

    def branch(self) -> Self:
        twin = copy(self)
        twin._shapes = self._shapes.copy()
        return twin

    def absorb(self, batch: Mapping[Any, float]) -> None:
        for (dose, response), count in batch.items():
            self._shapes[int(response), self.doses.searchsorted(dose)] += count

    def checked(self, doses: Any) -> Array:
        if not np.isin(doses, self.doses).all():
            raise ValueError("a rule-based design has no curve between its doses")
        return np.array(doses, float, ndmin=1)

    def exceeds(self, doses: Array, limit: float, place: int = 0, cached: Any = None) -> Array:
        clear, toxic = self._shapes[:, self.doses.searchsorted(doses)]
        return betaincc(toxic, clear, limit)

    def curve(self, doses: Any, prob: float, place: int = 0) -> xr.Dataset:
        doses = self.checked(doses)
        clear, toxic = self._shapes[:, self.doses.searchsorted(doses)]
        mean = toxic / (toxic + clear)
        sd = np.sqrt(mean * (1 - mean) / (toxic + clear + 1))
        quantiles = betaincinv(toxic, clear, levels(prob)[:, None])
        return labelled(np.array([*quantiles, mean, sd]), "dose", doses, prob)

    def __getattr__(self, name: str) -> Any:
        if name in ("target", "targets", "log_evidence", "probabilities", "weights"):
            raise ValueError("a rule-based design has no model: use curve() and select()")
        raise AttributeError(name)
