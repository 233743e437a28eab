"""One curve of an assay, averaged over shapes by their evidence."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...data import Responses
from ...models import DoseResponse
from ...models.arrays import Array
from ..diagnostics import convergence_problems
from ..seeds import Stream, generator
from .assay import DoseResponseFit
from .posterior.belief import Belief
from .posterior.record import as_idata
from .smc.weights import systematic

_COMMON = ["target", "control", "plateau"]  # to all shapes


class AveragedFit(DoseResponseFit):
    """One curve. `runs` has each shape's chains in turn, and `model` is the likeliest shape."""

    _fewest_draws = 0

    def __init__(self, responses: Responses, runs: list[Belief], chains: int, seed: int) -> None:
        self._chains = chains
        super().__init__(runs[0].model, responses, runs, seed)
        self.model = runs[chains * int(self.model_probabilities.argmax())].model

    def _dose_range(self, model: DoseResponse | None) -> tuple[float, float]:
        return super()._dose_range(None)

    @property
    def model_probabilities(self) -> pd.Series:
        shapes = pd.Index([x.model.name for x in self.runs[:: self._chains]], name="shape")
        shares = self.posterior.probabilities.reshape(-1, self._chains).sum(axis=1)
        return pd.Series(shares, shapes, name="probability")

    @cached_property
    def _counts(self) -> Array:
        """How many of a chain's draws each shape has."""
        shares = self.model_probabilities.to_numpy()
        return np.bincount(systematic(shares, self._draws, 0.5), minlength=len(shares))

    def _shapes(self) -> list[tuple[Sequence[Belief], int]]:
        each = (self.runs[k : k + self._chains] for k in range(0, len(self.runs), self._chains))
        return [x for x in zip(each, self._counts.tolist(), strict=True) if x[1]]

    def _as_arviz(self, whole: bool) -> xr.DataTree:
        """The variables that all shapes have, with a draw from each as often as it is probable.

        Each shape's log prior is centred, so that power-scaling it leaves the shapes' weights.
        """
        trees = [
            as_idata(runs, self.rows, count, self.seed, whole) for runs, count in self._shapes()
        ]
        order = generator(self.seed, Stream.RESAMPLING).permutation(self._draws)
        tree = trees[0].drop_nodes("smc")
        for own in trees if whole else ():
            total = own["log_prior"].to_dataset().to_dataarray().sum("variable")
            own["log_prior"] = xr.Dataset({"all": total - total.mean()})
        names = dict.fromkeys(("posterior", "prior"), _COMMON) | {"log_prior": ["all"]}
        for group in (x for x in list(tree.children) if "draw" in tree[x].dims):
            parts = [x[group].to_dataset()[names.get(group, ["response"])] for x in trees]
            tree[group] = (
                xr.concat(parts, "draw").isel(draw=order).assign_coords(draw=np.arange(self._draws))
            )
        return tree

    @cached_property
    def parameters(self) -> dict[str, Any]:
        rng = generator(self.seed, Stream.RESAMPLING)
        names = [x for x in _COMMON if np.ptp(self.runs[0].values[x])]
        found = [
            [
                [x.values[name][rng.permutation(len(x.theta))[:count]] for name in names]
                for x in runs
            ]
            for runs, count in self._shapes()
        ]
        draws = np.concatenate(found, axis=-1)[..., rng.permutation(self._draws)]
        return dict(zip(names, draws.swapaxes(0, 1), strict=True))

    @property
    def convergence_problems(self) -> list[str]:
        return convergence_problems(self.diagnostics.loc[["target"]], "Use more draws.")
