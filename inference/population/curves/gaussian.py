"""The classic model's curves: Gaussian given each draw, so exact (the paper's section IV)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ....models import PopulationGP
from ....models.arrays import Array
from ....models.population import solver
from ....models.population.solver import Terms
from ...summaries import FIELDS, summarise_mixture

_BLOCK_CELLS = 4_000_000  # rows × draws or columns held at once
_COLUMNS = ("subject", "group", "time", "dose", "sample")


class Rows:
    """Rows of the model's design: samples first, then any times to predict."""

    def __init__(self, model: PopulationGP, samples: pd.DataFrame, targets: pd.DataFrame) -> None:
        parts = [part for part in (samples, targets.assign(sample=-1)) if len(part)]
        table = pd.DataFrame({x: np.concatenate([part[x] for part in parts]) for x in _COLUMNS})
        self.form = model.form
        self.data = model.form.columns(table)
        self.subject, self.group = (table[x].to_numpy(np.int64, True) for x in ("subject", "group"))
        self.order = np.lexsort((self.data["axis"], self.group, self.subject))
        self.samples, self.targets = slice(len(samples)), slice(len(samples), None)
        self.value, self.sample = samples["value"].to_numpy(), samples["sample"].to_numpy()

    def at(self, draw: Draw) -> tuple[Array, Terms]:
        """μ and the covariance terms, as though every row were measured."""
        terms = self.form.terms(self.data, draw.value, np)
        return terms.pop("mean"), Terms(self.order, self.subject, self.group, **terms)

    def measured(self, draw: Draw, mean: Array, terms: Terms) -> tuple[Array, Terms]:
        """y - μ and the terms, with nothing learnt from the targets."""
        y = np.zeros(len(mean))
        noise = terms.noise.copy()
        y[self.samples] = self.value - mean[self.samples] - draw.depths(self.sample)
        noise[self.targets] = np.inf
        return y, terms._replace(noise=noise)

    def roughness(self, draw: Draw) -> Array:
        return self.form.roughness(self.data, draw.value)


@dataclass
class Draw:
    """One draw of the hyperparameters and censored values, and the posterior of c given them."""

    value: dict[str, Any]
    slots: Array  # each sample's place in `depth`, whose last entry is a 0 for the measured ones
    depth: Array
    shared: Any = None

    def depths(self, samples: Array) -> Array:
        return self.depth[self.slots[samples]]

    def typical(self, terms: Terms, rng: np.random.Generator, *size: int) -> Array:
        """Draws of H c."""
        return (self.shared.draw(rng, *size) * terms.basis_sd) @ terms.basis.T


class Curves:
    """The posterior of the curves, as a mixture over evenly thinned draws.

    A large study pins the hyperparameters down, so that fewer draws serve.
    """

    def __init__(self, model: PopulationGP, posterior: xr.Dataset, seed: int = 0) -> None:
        self.model, self.form, self.scale = model, model.form, model.form.scale
        self.seed = seed
        self.nothing = model.rows.iloc[:0]
        self.whole = Rows(model, model.rows, self.nothing)
        self.flat = {str(x): y.values.reshape(-1, *y.shape[2:]) for x, y in posterior.items()}
        self.total = posterior.sizes["chain"] * posterior.sizes["draw"]
        wanted = min(self.total, int(np.clip(30_000 // len(model.subjects), 200, 1000)))
        self.indices = np.linspace(0, self.total - 1, wanted).round().astype(int)
        censored: Any = posterior.indexes.get("censored_observation", pd.Index([]))
        self.slots = censored.get_indexer(model.sorted_rows["position"])

    @cached_property
    def draws(self) -> list[Draw]:
        return [self.draw(index) for index in self.indices]

    def draw(self, index: int) -> Draw:
        """The draw at a place in the chains, laid end to end."""
        drawn = {name: self.flat[name][index] for name in self.flat}
        depth = np.append(drawn.pop("depth", ()), 0.0)
        draw = Draw(self.model.fixed | drawn, self.slots, depth)
        y, terms = self.data(draw)
        draw.shared = solver.shared_posterior(terms, y)
        return draw

    def data(self, draw: Draw) -> tuple[Array, Terms]:
        """y - μ and its covariance, for the study's samples."""
        return self.whole.measured(draw, *self.whole.at(draw))

    def smoothed(self, draw: Draw) -> solver.Smoothed:
        """At the study's samples, with every curve integrated out."""
        y, terms = self.data(draw)
        return solver.smooth_whole(terms, y, draw.shared)

    def typical(self, targets: pd.DataFrame, kind: str, prob: float) -> Array:
        return summarise_mixture(*self.population(targets, kind), prob, self.scale)

    def individual(self, targets: pd.DataFrame, prob: float) -> Array:
        return self.measurements(targets, None, prob)

    def measurements(self, targets: pd.DataFrame, frame: pd.DataFrame | None, prob: float) -> Array:
        """Subjects' curves, with the noise of the user's rows if they are given in `frame`."""
        fields = np.empty((len(FIELDS), len(targets)))
        for places, means, variances, noise in self.subjects(targets):
            if frame is not None:
                variances += self.form.new_noise(frame.iloc[places], noise, means)
            fields[:, places] = summarise_mixture(means, variances, prob, self.scale)
        return fields

    def fitted(self) -> Array:
        """At the samples, in the solver's order: the median subject's curve, then their own."""
        curves = []
        for draw in self.draws[:: len(self.draws) // 50 + 1]:
            mean, terms = self.whole.at(draw)
            curves.append([mean + draw.shared.curve(terms)[0], mean + self.smoothed(draw).mean])
        return self.scale.concentration(np.mean(curves, axis=0)[:, np.argsort(self.whole.sample)])

    def completed(self) -> Array:
        """The samples in the solver's order, with one draw of each censored value."""
        values = self.model.sorted_rows["value"].to_numpy()
        return values - self.draws[-1].depths(np.arange(len(values)))

    def population(self, targets: pd.DataFrame, kind: str) -> tuple[Array, Array]:
        """Means and variances, as (target, draw), of the mean or the median subject's curve."""
        rows = Rows(self.model, self.nothing, targets.assign(subject=0))
        means, variances = np.empty((2, len(targets), len(self.draws)))
        left_out = self.form.wiener.residual_variance(rows.data["axis"])
        for d, draw in enumerate(self.draws):
            mean, terms = rows.at(draw)
            centre, root = draw.shared.curve(terms)
            means[:, d] = mean + centre + self.lift(terms, kind)
            variances[:, d] = (root**2).sum(axis=1) + rows.roughness(draw) ** 2 * left_out
        return means, variances

    def lift(self, terms: Terms, kind: str) -> Array:
        """What lifts the typical curve to the population's curve of that kind."""
        if kind == "median":
            return np.zeros(len(terms.time))
        return self.scale.mean_over_median(solver.own_variance(terms))

    def subjects(self, targets: pd.DataFrame) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Blocks of targets: their places, then their means, variances and noise by draw."""
        order = np.argsort(targets["subject"].to_numpy(), kind="stable")
        size = _BLOCK_CELLS // len(self.draws)
        for places in np.split(order, range(size, len(order), size)):
            rows = Rows(self.model, self._samples_of(targets.iloc[places]), targets.iloc[places])
            means, variances, noises = np.empty((3, len(self.draws), len(places)))
            left_out = self.form.wiener.residual_variance(rows.data["axis"])
            for d, draw in enumerate(self.draws):
                mean, terms = rows.at(draw)
                noises[d] = terms.noise[rows.targets]
                y, terms = rows.measured(draw, mean, terms)
                curve = solver.smooth_whole(terms, y, draw.shared)
                means[d] = (mean + curve.mean)[rows.targets]
                variances[d] = (curve.variance + rows.roughness(draw) ** 2 * left_out)[rows.targets]
            yield places, means.T, variances.T, noises.T

    def _samples_of(self, targets: pd.DataFrame) -> pd.DataFrame:
        return self.model.sorted_rows[self.model.sorted_rows["subject"].isin(targets["subject"])]

    def typical_draws(self, targets: pd.DataFrame, count: int, rng: np.random.Generator) -> Array:
        """Joint draws of the median subject's curve and of the mean curve: (2, draw, target)."""
        rows = Rows(self.model, self.nothing, targets.assign(subject=0))
        times, at = np.unique(rows.data["axis"], return_inverse=True)
        left_out = self.form.wiener.residual_factor(times)
        result = np.empty((2, count, len(targets)))
        for draw, places in self._allotted(count):
            mean, terms = rows.at(draw)
            curve = mean + draw.typical(terms, rng, len(places))
            between_knots = (rng.standard_normal((len(places), len(times))) @ left_out.T)[:, at]
            curve += rows.roughness(draw) * between_knots
            result[:, places] = curve, curve + self.lift(terms, "mean")
        return result

    def joint(
        self, typical: pd.DataFrame, own: pd.DataFrame, kind: str, count: int, rng: Any
    ) -> Iterator[tuple[Array, Array]]:
        """Joint draws of the population's curve at `typical` and of subjects' curves at `own`.

        A subject's curve is a prior draw, corrected by smoothing what the draw misses.
        """
        samples = self._samples_of(own)
        rows = Rows(self.model, samples, pd.concat([own, typical.assign(subject=-1)]))
        times, at = np.unique(rows.data["axis"][rows.targets], return_inverse=True)
        left_out = self.form.wiener.residual_factor(times)
        split = len(samples) + len(own)
        for draw, places in self._allotted(count):
            mean, full = rows.at(draw)
            y, terms = rows.measured(draw, mean, full)
            rough = rows.roughness(draw)[rows.targets]
            noise_sd = full.noise[rows.samples] ** 0.5
            if len(typical):
                mean[split:] += self.lift(terms, kind)[split:]
            for _ in places:
                shared = draw.typical(terms, rng)
                curve = mean + shared
                curve[rows.targets] += rough * (left_out @ rng.standard_normal(len(times)))[at]
                if len(own):
                    prior = self._new_subjects(terms, rng)
                    missed = y - shared - prior
                    missed[rows.samples] -= noise_sd * rng.standard_normal(len(samples))
                    curve[:split] += (prior + solver.smooth_own(terms, missed).mean)[:split]
                yield curve[split:], curve[len(samples) : split]

    def _allotted(self, count: int) -> Iterator[tuple[Draw, range]]:
        """Give each of `count` places a draw, evenly."""
        used = min(count, len(self.draws))
        for k in range(used):
            places = range(k * count // used, (k + 1) * count // used)
            yield self.draws[k * len(self.draws) // used], places

    def replicates(self, count: int, rng: np.random.Generator) -> Array:
        """The study again, on the model's scale: the fitted typical curve, and new subjects."""
        rows = Rows(self.model, self.model.sorted_rows, self.nothing)
        result = np.empty((count, len(rows.sample)))
        for draw, places in self._allotted(count):
            mean, terms = rows.at(draw)
            for place in places:
                curve = mean + draw.typical(terms, rng)
                noise = np.sqrt(terms.noise) * rng.standard_normal(len(mean))
                result[place] = curve + self._new_subjects(terms, rng) + noise
        return result[:, self.whole.sample]

    def _new_subjects(self, terms: Terms, rng: np.random.Generator) -> Array:
        count = len(terms.order) + (len(self.model.subjects) + 1) * terms.effects.shape[1]
        return solver.draw_own(terms, rng.standard_normal(count)).curves
