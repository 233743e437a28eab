"""One model's posterior in a trial or an assay."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from ....models import DoseResponse
from ....models.arrays import Array
from ....models.dose_response.rows import MISSING, Row
from ....models.dose_response.targets import Aim
from ...seeds import Stream
from ..smc.cloud import Cloud
from .condensed import condensed

_MOST_REFINEMENTS = 12


class Pending(tuple[tuple[Row, float], ...]):
    """Patients with no event so far, each as the row that an event would give, and a weight w.

    The likelihood is P(their other outcomes) - w P(the row). With one outcome, that is 1 - w p.
    """


class Belief(Cloud):
    """A cloud whose observations are the model's rows."""

    def __init__(self, model: DoseResponse, particles: int, seed: int, run: int) -> None:
        rng = np.random.Generator(np.random.SFC64([seed, Stream.PARTICLES, run]))  # NumPy's fastest
        self.model = model
        self._described = None
        self._condensed: tuple[Any, ...] = {}, {}, 0.0
        self._density = model.density()
        theta, log_weights = model.nodes or (model.graphs.draw_prior(particles, rng), 0.0)
        _, _, potential = self._density(theta, *model.no_rows)
        options = {"discrete": model.graphs.discrete, "fixed": model.nodes is not None}
        super().__init__(self._rows_density, theta, log_weights + potential, rng, **options)
        self.lattice = model.lattice
        self.prior_theta = self.first_theta = theta

    def absorb(self, batch: Mapping[Any, float]) -> None:
        super().absorb(batch)
        for attempt in range(_MOST_REFINEMENTS if self.lattice else 0):
            if not self._refined(moved=attempt > 0):
                break

    def log_posterior(self, theta: Array) -> Array:
        if self._condensed[0] != self.counts:
            self._condensed = dict(self.counts), *condensed(self.model, self.counts)
        _, counts, constant = self._condensed
        return self._summed(theta, counts, with_prior=True) + constant

    def _refined(self, moved: bool) -> bool:
        """Lay the lattice anew if the posterior is too narrow for it, or has reached its border.

        It gets more nodes if it is still too coarse once it has been `moved`.
        """
        lattice: Any = self.lattice
        spills = lattice.spills(self.weights)
        coarse = lattice.coarse_axes(self.weights, self.ess)
        if not (spills or any(coarse)):
            return False
        self.lattice = lattice.moved(*self.moments(), wider=spills)
        self.lattice = self.lattice.finer(coarse) if moved else self.lattice
        theta, log_volume = self.lattice.nodes()
        log_density = self.log_posterior(theta)
        self.replace(theta, log_density, log_density)
        self.log_evidence = self._log_total + log_volume
        return True

    def part(self, single: DoseResponse, number: int, seen: dict[Any, float]) -> Self:
        """Of a model of several curves, one curve's particles, as those of the `single` model."""
        names = [x.name for x in self.model.pymc.free_RVs]
        own = (x.name for x in single.pymc.free_RVs)
        columns = [names.index(x if x in names else f"{x}_{number}") for x in own]
        twin = copy(self)
        twin.model, twin.counts, twin._density = single, seen, single.density()
        twin.theta = np.ascontiguousarray(self.theta[:, columns])
        twin.prior_theta = self.prior_theta[:, columns]
        return twin

    def beyond_prior(self) -> list[str]:
        """The parameters whose posterior mean lies outside every one of the first particles."""
        mean = self.weights @ self.theta
        prior = self.prior_theta
        outside = (mean < prior.min(axis=0) - 1e-9) | (mean > prior.max(axis=0) + 1e-9)
        sizes = [int(np.prod(shape)) for shape in self.model.graphs.shapes.values()]
        names = np.repeat([rv.name for rv in self.model.pymc.free_RVs], sizes)
        return list(dict.fromkeys(names[outside].tolist()))

    def exceeds(self, expected: Array, limit: float) -> Array:
        """By particle and dose, whether the response is above `limit`; for a node, in part."""
        if self.lattice is None:
            return 1.0 * (expected > limit)
        return self.lattice.share_above(expected, limit)

    def plug_in(self, points: Array) -> Array:
        """The expected response at the parameters' posterior mean, on their unconstrained scale."""
        return self.expected(points, (self.weights @ self.theta)[None]).ravel()

    def _log_likelihood(self, batch: Mapping[Any, float]) -> Array:
        key = next(iter(batch))
        if type(key) is not Pending:
            return super()._log_likelihood(batch)
        return self._log_survival(key, self.theta, self._columns)

    def _log_survival(self, patients: Pending, theta: Array, kept: dict[Any, Any]) -> Array:
        """`kept` holds each row's two probabilities, for as long as the particles stay."""
        product: Any = 1.0
        for row, weight in patients:
            if (Pending, row) not in kept:
                place = self.model.rows.drugs
                unknown = [(*row[:place], MISSING, *row[place + 1 :])] * bool(
                    self.model.rows.others
                )
                pointwise, *_ = self._density(theta, *self._data([row, *unknown]))
                kept[Pending, row] = (*np.nan_to_num(np.exp(pointwise)), 1.0)[:2]
            with_event, either = kept[Pending, row]
            product = product * (either - weight * with_event)
        return np.log(np.maximum(product, 1e-300))

    @cached_property
    def _describe(self) -> Any:
        return self.model.description.bind()

    def _data(self, rows: Sequence[Row]) -> Array:
        return np.array(list(zip(*rows, strict=True)), float) if rows else self.model.no_rows

    def _rows_density(self, theta: Array, rows: Sequence[Any]) -> tuple[Array, Array]:
        if rows and type(last := rows[-1]) is Pending:  # nothing is absorbed after it
            log_prior, pointwise = self._rows_density(theta, rows[:-1])
            return log_prior, np.vstack([pointwise, self._log_survival(last, theta, {})])
        pointwise, prior, potential = self._density(theta, *self._data(rows))
        return prior + potential, pointwise

    def log_likelihood(self, *columns: Array, theta: Array | None = None) -> Array:
        """log f by particle and observation, and then by the first axis of any matrix."""
        pointwise, *_ = self._density(self.theta if theta is None else theta, *columns)
        return pointwise.T

    def expectations(self, points: Array, theta: Array | None = None) -> list[Array]:
        """Each outcome's, by particle and point. A point is a dose, with any strata after it."""
        fields = (points,) if points.ndim == 1 else points.T.copy()
        found = self._describe(self.theta if theta is None else theta, *fields)
        return [x.T for x in found[: len(self.model.rows.outcomes)]]

    def expected(self, points: Array, theta: Array | None = None) -> Array:
        """The first outcome's expectation."""
        return self.expectations(points, theta)[0]

    def _variables(self, describe: Any) -> dict[str, Array]:
        rows = self.model.rows
        found = describe(self.theta, *np.zeros((rows.drugs + len(rows.strata), 0)))
        names = [x.name for x in self.model.variables]
        return dict(zip(names, found[len(rows.outcomes) :], strict=True))

    def targets(self, aim: Aim) -> Array:
        """Each particle's target dose, for another aim than the model's own."""
        return self._variables(self.model.description.bind(**aim.data))["target"]

    @property
    def values(self) -> dict[str, Array]:
        """The parameters and the target, by name, with a row for each particle."""
        if self._described is not self.theta:
            self._values = self._variables(self._describe)
            self._described = self.theta
        return self._values
