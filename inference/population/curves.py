"""Curves given each draw of the hyperparameters: Gaussian, so exact (the paper's section IV)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...models import PopulationGP
from ...models.jit import Array
from ...models.population.kalman import Terms
from ...models.population.marginal import shared_posterior
from ...models.population.subjects import condition, draw_own_curves, residual_columns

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
            means, variances, noises = np.empty((3, len(places), len(self.draws)))
            left_out = self.form.wiener.residual_variance(rows.data["axis"])
            for d, draw in enumerate(self.draws):
                mean, terms = rows.at(draw)
                noises[:, d] = terms.noise[rows.targets]
                y, terms = rows.measured(draw, mean, terms)
                columns = residual_columns(terms, y, draw.shared)
                _, _, own, variance = condition(terms, columns)
                variance += self.form.roughness(rows.data, draw.value) ** 2 * left_out
                curve = own[rows.targets] - columns[rows.targets]
                means[:, d] = mean[rows.targets] + curve[:, -1]
                spread = np.einsum("ij,ij->i", curve[:, :-1], curve[:, :-1])
                variances[:, d] = variance[rows.targets] + spread
            yield places, means, variances, noises

    def _blocks(self, targets: pd.DataFrame) -> Iterator[tuple[Array, Rows]]:
        order = np.argsort(targets["subject"].to_numpy(), kind="stable")
        size, samples = _BLOCK_CELLS // len(self.draws), self.model.rows
        for places in np.split(order, range(size, len(order), size)):
            block = targets.iloc[places]
            yield (
                places,
                Rows(self.model, samples[samples["subject"].isin(block["subject"])], block),
            )

    def typical_draws(self, targets: pd.DataFrame, count: int, rng: np.random.Generator) -> Array:
        """Joint draws of the median subject's curve and of the mean curve: (2, draw, target)."""
        rows = Rows(self.model, self.nothing, targets.assign(subject=0))
        times, at = np.unique(rows.data["axis"], return_inverse=True)
        left_out, result = (
            self.form.wiener.residual_factor(times),
            np.empty((2, count, len(targets))),
        )
        sources = np.arange(count) * len(self.draws) // count
        for source in np.unique(sources):
            draw, places = self.draws[source], np.flatnonzero(sources == source)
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
        for index in range(count):
            draw = self.draws[index * len(self.draws) // count]
            mean, full = rows.at(draw)
            y, terms = rows.measured(draw, mean, full)
            normals = np.append(rng.standard_normal(len(terms.basis_sd)), 1.0)
            shared = terms.basis @ (terms.basis_sd * (draw.shared @ normals))
            rough = self.form.roughness(rows.data, draw.value)[rows.targets]
            curve = (mean + shared)[rows.targets] + rough * (
                left_out @ rng.standard_normal(len(times))
            )[at]
            lift = np.broadcast_to(self.mean_over_median(terms, kind), len(y))[
                len(y) - len(typical) :
            ]
            shift = np.zeros(0)
            if len(own):
                normals = rng.standard_normal((len(y), 1 + terms.effects.shape[1]))
                prior = draw_own_curves(terms, normals)[0]
                missed = y - shared - prior
                noise = terms.noise[rows.samples]
                missed[rows.samples] -= np.sqrt(noise) * rng.standard_normal(len(noise))
                shift = (prior + condition(terms, missed[:, None])[2][:, 0])[rows.targets]
            yield curve[len(own) :] + lift, curve[: len(own)] + shift[: len(own)]

    def precision_weighted_data(self, draw: Draw) -> Array:
        """Var(y)⁻¹ y: the paper's c, equation 5."""
        y, terms = self.whole.measured(draw, *self.whole.at(draw))
        residual = y - terms.basis @ (terms.basis_sd * draw.shared[:, -1])
        return condition(terms, residual[:, None])[0][:, 0]

    def replicate(self, draw: Draw, rng: np.random.Generator) -> Array:
        """The study again, on the model's scale: the fitted typical curve, and new subjects."""
        mean, terms = self.whole.at(draw)
        shared = draw.shared @ np.append(rng.standard_normal(len(terms.basis_sd)), 1.0)
        normals = rng.standard_normal((len(mean), 1 + terms.effects.shape[1]))
        noise = np.sqrt(terms.noise) * rng.standard_normal(len(mean))
        curve = mean + terms.basis @ (terms.basis_sd * shared)
        return curve + draw_own_curves(terms, normals)[0] + noise


def own_variance(terms: Terms) -> Array:
    """The variance of a new subject's departure from the typical curve."""
    unseen = terms._replace(noise=np.full(len(terms.noise), np.inf))
    return condition(unseen, np.zeros((len(terms.noise), 0)))[3]
