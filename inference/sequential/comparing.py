"""An assay's curves, side by side."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...data import DataError, Responses
from ...data.tables.cells import label_key
from ...models.arrays import Array
from ...models.dose_response.targets import Aim
from ..display import INTERVAL, Displayed, Part, as_text, percent, readable, verdict
from ..seeds import Stream, generator
from ..summaries import FIELDS, summarise_draws, summary_table
from .posterior.answers import doses_at, hill_slopes
from .smc.weights import systematic

_DRAWS, _MOST_SHOWN = 4000, 24


class AssayFit(Displayed):
    """What `fit` gives for responses with no model. `fits` has each group's fit, or "all".

    With groups, each answer's index starts with the group, in the file's order.
    """

    recipe: str  # the call that gives it again

    def __init__(
        self,
        responses: Responses,
        fits: Mapping[str, Any],
        notes: tuple[str, ...],
        flat: Sequence[str],
        joint: bool,
        seed: int,
    ) -> None:
        self.responses, self.fits, self.notes, self.seed = responses, dict(fits), notes, seed
        self.groups, self.units = responses.groups, responses.units
        self._flat, self._joint = flat, joint

    def _each(self, answer: Callable[[Any], Any]) -> Any:
        found = {name: answer(x) for name, x in self.fits.items()}
        if self.groups is None:
            return found["all"]
        index, first = pd.Index(found, name="group"), next(iter(found.values()))
        if isinstance(first, xr.Dataset):
            return xr.concat(list(found.values()), index, join="outer")
        if isinstance(first, pd.Series):
            return pd.DataFrame(found.values(), index)
        return pd.concat(found, names=["group"])

    def quantity(self, fraction: float = 0.5) -> str:
        """A name such as "LC50"."""
        return next(iter(self.fits.values())).quantity(fraction)

    @property
    def weights(self) -> Any:
        """Each shape's probability."""
        return self._each(lambda x: x.model_probabilities)

    model_probabilities = weights

    def effective_dose(self, fractions: Any = 0.5, prob: float = 0.95) -> pd.DataFrame:
        """ECx, by fraction of the way from the control to the plateau."""
        return self._each(lambda x: x.effective_dose(fractions, prob))

    def target(self, prob: float = 0.95) -> Any:
        """The EC50, clipped to the doses."""
        return self._each(lambda x: x.target(prob))

    def benchmark_dose(self, risk: float = 0.1, prob: float = 0.9) -> Any:
        """The dose of an extra `risk`, or of that relative change. `lower` is the BMDL."""
        return self._each(lambda x: x.benchmark_dose(risk, prob))

    def slope(self, prob: float = 0.95) -> pd.DataFrame:
        """The Hill slope and, for a binary response, the probit slope."""
        return self._each(lambda x: x.slope(prob))

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """The parameters that all shapes have, with their diagnostics."""
        return self._each(lambda x: x.summary(prob))

    def curve(self, doses: Any = None, prob: float = 0.95) -> xr.Dataset:
        """The expected response by dose."""
        widest = max(self.fits.values(), key=lambda x: x.posterior.span)
        return self._each(
            lambda x: x.curve(widest.dose_grid(101) if doses is None else doses, prob)
        )

    def lack_of_fit(self) -> pd.DataFrame:
        """Each dose's own mean beside the curve's, with the check's p-values for that curve."""
        return self._each(lambda x: (table := x.lack_of_fit()).assign(**table.attrs))

    @property
    def idata(self) -> Any:
        """ArviZ data; with groups, a dict of them."""
        trees = {name: x.idata for name, x in self.fits.items()}
        return trees["all"] if self.groups is None else trees

    def for_arviz(self) -> Any:
        """`idata`, and the groups `prior`, `log_prior` and `posterior_predictive`."""
        trees = {name: x.for_arviz() for name, x in self.fits.items()}
        return trees["all"] if self.groups is None else trees

    def _log_draws(self, group: Any, measure: Callable[[Any], Array]) -> Array:
        """Curves that were fitted together keep their draws paired."""
        keys = list(map(label_key, self.fits))
        if label_key(group) not in keys:
            raise DataError(f"a curve must be one of {list(self.fits)}, not {group!r}")
        number = keys.index(label_key(group))
        posterior = list(self.fits.values())[number].posterior
        rng = generator(self.seed, Stream.RESAMPLING, 0 if self._joint else number)
        chosen = rng.permutation(systematic(posterior.weights, _DRAWS, rng.random()))
        return np.log(measure(posterior)[chosen])

    def potency(
        self, test: Any, reference: Any, fraction: float = 0.5, prob: float = 0.95
    ) -> pd.Series:
        """The `reference`'s ECx over the `test`'s: above 1 if less of the test is needed.

        It is the same at every `fraction` only if the curves are parallel.
        """
        aim = Aim.effect(fraction)
        ours, theirs = (self._log_draws(x, lambda x: doses_at(x, aim)) for x in (test, reference))
        return pd.Series(summarise_draws(np.exp(theirs - ours), prob), list(FIELDS), name="potency")

    def parallelism(self, reference: Any = None, prob: float = 0.95) -> pd.DataFrame:
        """Each curve's Hill slope over the `reference`'s, by default the first's.

        `p_value` is twice the lesser probability on one side of 1. It is `parallel` unless the
        interval excludes 1, which a wide interval may owe to few data.
        """
        reference = next(iter(self.fits)) if reference is None else reference
        base = self._log_draws(reference, hill_slopes)
        others = pd.Index(
            [x for x in self.fits if label_key(x) != label_key(reference)], name="group"
        )
        if others.empty:
            raise DataError("parallelism needs several curves: name their column with group=")
        logs = np.transpose([self._log_draws(x, hill_slopes) - base for x in others])
        p = 2 * np.minimum((logs > 0).mean(axis=0), (logs < 0).mean(axis=0))
        table = summary_table(np.exp(logs), prob, others)
        return table.assign(reference=reference, p_value=p, parallel=p >= 1 - prob)

    def _named(self, said: Callable[[str, Any], list[str]]) -> list[str]:
        found = [(name, x) for name, curve in self.fits.items() for x in said(name, curve)]
        return [x if self.groups is None else f"“{name}”: {x}" for name, x in found]

    @cached_property
    def convergence_problems(self) -> list[str]:
        return self._named(lambda _, x: x.convergence_problems)

    @cached_property
    def model_problems(self) -> list[str]:
        flat = [f"The response shows no clear trend, so the {self.quantity()} may not exist."]
        return self._named(lambda name, x: flat * (name in self._flat) + x.model_problems)

    @property
    def problems(self) -> list[str]:
        """Reasons not to trust the answers, in words. Empty if there are none."""
        return self.convergence_problems + self.model_problems

    def overview(self) -> list[Part]:
        curves = dict(list(self.fits.items())[:_MOST_SHOWN])
        doses = pd.DataFrame([x.effective_dose().iloc[0] for x in curves.values()])
        shares = pd.DataFrame([x.model_probabilities for x in curves.values()]).map(percent)
        table = pd.concat([x.reset_index(drop=True) for x in (doses[INTERVAL], shares)], axis=1)
        table = table.set_axis(pd.Index(curves, name="group")) if self.groups else table
        unit = f" in {self.units['dose']}" if "dose" in self.units else ""
        some = f", for the first {len(curves)} of {len(self.fits)}" * (len(curves) < len(self.fits))
        head = f"{self.responses.name}: {self.quantity()}{unit}, and each shape's weight{some}"
        return [head, readable(table, self.quantity()), self.notes, *verdict(self.problems)]

    def __repr__(self) -> str:
        return as_text(self.overview())
