"""Curves given each draw of the hyperparameters: Gaussian, so exact (the paper's section IV)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ....models import PopulationGP
from ....models.arrays import Array
from ....models.population.solver.kalman import Terms
from ....models.population.solver.marginal import shared_posterior
from ....models.population.solver.subjects import condition, draw_own_curves, residual_columns

_BLOCK_CELLS = 4_000_000  # rows × draws or columns held at once


class Rows:
    """Rows of the model's design: samples first, then any times to predict."""

    def __init__(self, model: PopulationGP, samples: pd.DataFrame, targets: pd.DataFrame) -> None:
        def joined(name: str) -> Array:
            return np.concatenate(
                [part[name].to_numpy() for part in (samples, targets) if len(part)]
            )

        targets = targets.assign(sample=-1)
        table = pd.DataFrame({x: joined(x) for x in ("subject", "group", "time", "dose", "sample")})
        self.form, self.data = model.form, model.form.columns(table)
        self.subject, self.group = (table[x].to_numpy(np.int64, True) for x in ("subject", "group"))
        self.order = np.lexsort((self.data["axis"], self.group, self.subject))
        self.samples, self.targets = slice(len(samples)), slice(len(samples), None)
        self.value, self.sample = samples["value"].to_numpy(), samples["sample"].to_numpy()

    def at(self, draw: "Draw") -> tuple[Array, Terms]:
        """μ and the covariance terms, as though every row were measured."""
        terms = self.form.terms(self.data, draw.value, np)
        return terms.pop("mean"), Terms(self.order, self.subject, self.group, **terms)

    def measured(self, draw: "Draw", mean: Array, terms: Terms) -> tuple[Array, Terms]:
        """y - μ and the terms, with nothing learnt from the targets."""
        y, noise = np.zeros(len(mean)), terms.noise.copy()
        y[self.samples] = self.value - mean[self.samples] - draw.depths(self.sample)
        noise[self.targets] = np.inf
        return y, terms._replace(noise=noise)


@dataclass
class Draw:
    """One draw of the hyperparameters and censored values, and the posterior of c given them."""

    value: dict[str, Any]
    slots: Array  # each sample's place in `depth`, whose last entry is a 0 for the measured ones
    depth: Array
    shared: Any = None

    def depths(self, samples: Array) -> Array:
        return self.depth[self.slots[samples]]

    def coefficients(self, terms: Terms, rng: np.random.Generator) -> Array:
        """A draw of c."""
        return terms.basis_sd * (self.shared @ np.append(rng.standard_normal(len(self.shared)), 1))


class Curves:
    """The posterior of the curves, as a mixture over evenly thinned draws.

    A large study pins the hyperparameters down, so that fewer draws serve.
    """

    def __init__(self, model: PopulationGP, posterior: xr.Dataset) -> None:
        self.model, self.form, self.nothing = model, model.form, model.rows.iloc[:0]
        self.whole = Rows(model, model.rows, self.nothing)
        flat = {str(name): x.values.reshape(-1, *x.shape[2:]) for name, x in posterior.items()}
        total = posterior.sizes["chain"] * posterior.sizes["draw"]
        wanted = min(total, int(np.clip(30_000 // len(model.subjects), 200, 1000)))
        censored = model.rows["censored"].to_numpy()
        self.slots, self.flat = np.where(censored, np.cumsum(censored) - 1, -1), flat
        self.total, self.indices = total, np.linspace(0, total - 1, wanted).round().astype(int)

    @cached_property
    def draws(self) -> list[Draw]:
        return [self.draw(index) for index in self.indices]

    def draw(self, index: int) -> Draw:
        """The draw at a place in the chains, laid end to end."""
        drawn = {name: self.flat[name][index] for name in self.flat}
        depth = np.append(drawn.pop("depth", ()), 0.0)
        draw = Draw(self.model.fixed | drawn, self.slots, depth)
        y, terms = self.whole.measured(draw, *self.whole.at(draw))
        draw.shared = shared_posterior(terms, y)
        return draw

    def population(self, targets: pd.DataFrame, kind: str) -> tuple[Array, Array]:
        """Means and variances, as (target, draw), of the mean or the median subject's curve."""
        rows = Rows(self.model, self.nothing, targets.assign(subject=0))
        means, variances = np.empty((2, len(targets), len(self.draws)))
        left_out = self.form.wiener.residual_variance(rows.data["axis"])
        for d, draw in enumerate(self.draws):
            mean, terms = rows.at(draw)
            curve = (terms.basis * terms.basis_sd) @ draw.shared
            means[:, d] = mean + curve[:, -1] + self.mean_over_median(terms, kind)
            variances[:, d] = (curve[:, :-1] ** 2).sum(axis=1)
            variances[:, d] += self.form.roughness(rows.data, draw.value) ** 2 * left_out
        return means, variances

    def mean_over_median(self, terms: Terms, kind: str) -> Array | float:
        """What lifts the typical curve to the population mean: on the log scale, Var(g) / 2."""
        if kind == "median" or self.form.scale == "linear":
            return 0.0
        return 0.5 * own_variance(terms)

    def subjects(self, targets: pd.DataFrame) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Blocks of targets: their places, then their means, variances and noise by draw."""
        for places, rows in self._blocks(targets):
            means, variances, noises = np.empty((3, len(self.draws), len(places)))
            left_out = self.form.wiener.residual_variance(rows.data["axis"])
            for d, draw in enumerate(self.draws):
                mean, terms = rows.at(draw)
                noises[d] = terms.noise[rows.targets]
                y, terms = rows.measured(draw, mean, terms)
                columns = residual_columns(terms, y, draw.shared)
                _, _, own, variance = condition(terms, columns, len(terms.basis_sd))
                variance += self.form.roughness(rows.data, draw.value) ** 2 * left_out
                means[d] = (mean + own[:, 0] - columns[:, -1])[rows.targets]
                variances[d] = variance[rows.targets]
            yield places, means.T, variances.T, noises.T

    def _blocks(self, targets: pd.DataFrame) -> Iterator[tuple[Array, Rows]]:
        order = np.argsort(targets["subject"].to_numpy(), kind="stable")
        size, samples = _BLOCK_CELLS // len(self.draws), self.model.rows
        for places in np.split(order, range(size, len(order), size)):
            block = targets.iloc[places]
            own = samples[samples["subject"].isin(block["subject"])]
            yield places, Rows(self.model, own, block)

    def typical_draws(self, targets: pd.DataFrame, count: int, rng: np.random.Generator) -> Array:
        """Joint draws of the median subject's curve and of the mean curve: (2, draw, target)."""
        rows = Rows(self.model, self.nothing, targets.assign(subject=0))
        times, at = np.unique(rows.data["axis"], return_inverse=True)
        left_out = self.form.wiener.residual_factor(times)
        result = np.empty((2, count, len(targets)))
        for draw, places in self._allotted(count):
            mean, terms = rows.at(draw)
            normals = np.ones((len(places), len(draw.shared) + 1))
            normals[:, :-1] = rng.standard_normal((len(places), len(draw.shared)))
            rough = (rng.standard_normal((len(places), len(times))) @ left_out.T)[:, at]
            curve = mean + (normals @ draw.shared.T * terms.basis_sd) @ terms.basis.T
            curve += self.form.roughness(rows.data, draw.value) * rough
            result[:, places] = curve, curve + self.mean_over_median(terms, "mean")
        return result

    def joint(
        self, typical: pd.DataFrame, own: pd.DataFrame, kind: str, count: int, rng: Any
    ) -> Iterator[tuple[Array, Array]]:
        """Joint draws of the population's curve at `typical` and of subjects' curves at `own`.

        A subject's curve is a prior draw, corrected by smoothing what the draw misses.
        """
        samples = self.model.rows[self.model.rows["subject"].isin(own["subject"])]
        rows = Rows(self.model, samples, pd.concat([own, typical.assign(subject=-1)]))
        times, at = np.unique(rows.data["axis"][rows.targets], return_inverse=True)
        left_out = self.form.wiener.residual_factor(times)
        split = len(samples) + len(own)
        for draw, places in self._allotted(count):
            mean, full = rows.at(draw)
            y, terms = rows.measured(draw, mean, full)
            rough = self.form.roughness(rows.data, draw.value)
            noise_sd = full.noise[rows.samples] ** 0.5
            if len(typical):
                mean[split:] += (self.mean_over_median(terms, kind) + np.zeros(len(y)))[split:]
            for _ in places:
                shared = terms.basis @ draw.coefficients(terms, rng)
                curve = mean + shared
                between_knots = (left_out @ rng.standard_normal(len(times)))[at]
                curve[rows.targets] += rough[rows.targets] * between_knots
                if len(own):
                    prior = self._new_subjects(terms, rng)
                    missed = y - shared - prior
                    missed[rows.samples] -= noise_sd * rng.standard_normal(len(samples))
                    curve[:split] += (prior + condition(terms, missed[:, None], 0)[2][:, 0])[:split]
                yield curve[split:], curve[len(samples) : split]

    def _allotted(self, count: int) -> Iterator[tuple[Draw, range]]:
        """Give each of `count` places a draw, evenly."""
        used = min(count, len(self.draws))
        for k in range(used):
            places = range(k * count // used, (k + 1) * count // used)
            yield self.draws[k * len(self.draws) // used], places

    def precision_weighted_data(self, draw: Draw) -> Array:
        """Var(y)⁻¹ y: the paper's c, equation 5."""
        y, terms = self.whole.measured(draw, *self.whole.at(draw))
        residual = y - terms.basis @ (terms.basis_sd * draw.shared[:, -1])
        return condition(terms, residual[:, None], 0)[0][:, 0]

    def replicates(self, count: int, rng: np.random.Generator) -> Array:
        """The study again, on the model's scale: the fitted typical curve, and new subjects."""
        result = np.empty((count, len(self.model.rows)))
        for draw, places in self._allotted(count):
            mean, terms = self.whole.at(draw)
            for place in places:
                curve = mean + terms.basis @ draw.coefficients(terms, rng)
                noise = np.sqrt(terms.noise) * rng.standard_normal(len(mean))
                result[place] = curve + self._new_subjects(terms, rng) + noise
        return result

    def _new_subjects(self, terms: Terms, rng: np.random.Generator) -> Array:
        count = len(terms.order) + (len(self.model.subjects) + 1) * terms.effects.shape[1]
        return draw_own_curves(terms, rng.standard_normal(count))[0]


def own_variance(terms: Terms) -> Array:
    """The variance of a new subject's departure from the typical curve."""
    unseen = terms._replace(noise=np.full(len(terms.noise), np.inf))
    return condition(unseen, np.zeros((len(terms.noise), 0)), 0)[3]
