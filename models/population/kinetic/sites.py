"""Fit the Gaussian stand-in to some states of the posterior."""

import warnings
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array
from ...compiled.lanes import LANES, in_lanes
from .blocks import ABSORPTION, FIRST_OWN, FIRST_ROW, FIRST_SLOT, WEIGHT, WIDTH, Bend, Sites
from .layout import Arranged
from .mixtures import POSITION, SIDE, UNIT, VALUE, local_sites, mixture
from .parameters import FIRST_OWN_SD, NOISE, SLOPE, named
from .response import response
from .spreads import noise_sd

_FEATURES, _FEWEST_LOOKS = 4, 10  # by which looks are sorted into regions; in a region


class Looks(NamedTuple):
    """States, which lead each array."""

    h: Array
    shared: Array
    effects: Array

    def at(self, places: Any) -> Looks:
        return Looks(*(x[places] for x in self))

    def spaced(self, most: int) -> Looks:
        """Evenly, and up to the last."""
        count = min(most, len(self.h))
        return self.at(np.arange(1, count + 1) * len(self.h) // count - 1)

    @staticmethod
    def joined(several: Iterable[Looks]) -> Looks:
        return Looks(*map(np.concatenate, zip(*several, strict=True)))


def _split(x: Array) -> Array:
    return x.reshape(*x.shape[:-1], -1, LANES)


def _product(rows: Array, x: Array, block: Array) -> Array:
    """Each row times its block's vector."""
    rows = _split(rows)
    return np.einsum("tcl,tcl->tl", rows, x[block, : rows.shape[1]])


class Linearised:
    """Each sample's log curve at the `looks`, and its mean slopes in every effect.

    `stretch` has the slopes, in the centres, of the log of a factor on each subject's own kinetics.
    """

    def __init__(self, arranged: Arranged, looks: Looks, stretch: Array | None = None) -> None:
        self.stretch = np.zeros((3, 3)) if stretch is None else stretch
        self.arranged, self.looks, self.h = arranged, looks, looks.h
        self.layout = layout = arranged.layout
        blocks, first = layout.blocks, layout.blocks[FIRST_OWN]
        # Each slot's block, each sample's slot and block, and each part's sample.
        self._of_slot = np.repeat(np.arange(len(layout.columns)), np.diff(blocks[FIRST_SLOT]))
        self._slot = np.repeat(np.arange(len(self._of_slot)), np.diff(layout.slots[FIRST_ROW]))
        self._block = self._of_slot[self._slot]
        self._sample = np.repeat(np.arange(len(self._slot)), np.diff(layout.starts))
        absorption = layout.slots[ABSORPTION, :-1]
        self._kinetic = np.column_stack([first[self._of_slot + 1] - 1, absorption, absorption + 1])
        self._own = np.minimum(first[:-1, None] + np.arange(arranged.most_effects), first[-1] - 1)

        count = len(looks.h)
        self.curve = np.empty((count, LANES * len(self._slot)))
        self._by_kinetic = np.empty((count, len(self._slot), 3, LANES))
        slopes = np.zeros((len(self._sample), 4, LANES))
        for k in range(count):
            self.curve[k], found = self._at(looks.shared[k], looks.effects[k])
            slopes += found / count
            self._by_kinetic[k] = self._summed(found[:, 1:])
        self._by_stretch = self._by_kinetic * _split(looks.effects)[:, self._kinetic[self._slot]]
        self._fit(slopes, looks.shared.mean(axis=0), looks.effects.mean(axis=0))

    def regions(self, most: int, rng: np.random.Generator) -> list[Array]:
        """The looks, sorted by k-means into sets whose slopes are alike."""
        from scipy.cluster.vq import kmeans2  # slow to import

        sds = np.exp(np.median(self.h[:, FIRST_OWN_SD:SLOPE], axis=0))
        slopes = (self._by_kinetic * sds[:, None]).swapaxes(2, 3).reshape(len(self.h), -1, 3)
        weight = self.fitted_sites[0].samples[WEIGHT]
        slopes = (np.sqrt(weight[:, None]) * (slopes - slopes.mean(axis=0))).reshape(
            len(slopes), -1
        )
        values, vectors = np.linalg.eigh(slopes @ slopes.T)
        features = vectors[:, -_FEATURES:] * np.sqrt(np.abs(values[-_FEATURES:]) + 1e-12)
        with warnings.catch_warnings(action="ignore"):  # of an empty set
            _, labels = kmeans2(features, most, minit="++", rng=rng)
        sizes = np.bincount(labels)
        return [labels == k for k in np.flatnonzero(sizes >= min(_FEWEST_LOOKS, sizes.max()))]

    def _summed(self, parts: Array) -> Array:
        return (
            parts
            if len(parts) == len(self._slot)
            else np.add.reduceat(parts, self.layout.starts[:-1])
        )

    def _kinetics(self, shared: Array, effects: Array) -> Array:
        """Their logs, as (slot, 3, lane)."""
        shared = _split(shared[self.layout.columns])
        logs = _product(self.layout.kinetic_rows, shared, self._of_slot.repeat(3))
        return logs.reshape(-1, 3, LANES) + _split(effects)[self._kinetic]

    def _linear(self, shared: Array, effects: Array) -> Array:
        """Each part's log, but for its response."""
        layout, block = self.layout, self._block[self._sample]
        own = _product(layout.own_rows, _split(effects)[self._own], block)
        return own + _product(layout.shared_rows, _split(shared[layout.columns]), block)

    def _at(self, shared: Array, effects: Array) -> tuple[Array, Array]:
        """The curve and, as (part, 4, lane), each part's share and that times its slopes."""
        layout = self.layout
        logs = self._kinetics(shared, effects).swapaxes(1, 2)
        kinetics = np.column_stack([logs.reshape(-1, 3), np.zeros(logs.size // 3)])
        source = (LANES * self._slot[self._sample, None] + np.arange(LANES)).ravel()
        found = _split(response(source, layout.table, np.ascontiguousarray(kinetics)))[:4]
        parts = np.exp(np.clip(found[0] + self._linear(shared, effects), -680, 680))
        totals = self._summed(parts)
        found[0] = 1.0
        return np.log(totals).ravel(), (found * (parts / totals[self._sample])).swapaxes(0, 1)

    def _fit(self, slopes: Array, shared: Array, effects: Array) -> None:
        """The stand-in's slopes, which give the mean curve at the mean effects."""
        layout, block, rows = self.layout, self._block, np.arange(len(self._slot))
        own, width = _split(effects)[self._own], layout.columns.shape[1] // LANES
        by_kinetic = self._summed(slopes[:, 1:])
        self.linear = _product(layout.own_rows, own, block[self._sample]).ravel()
        self.own = in_lanes(len(rows), own.shape[1])
        linear = self._summed(slopes[:, :1] * _split(layout.own_rows))
        _split(self.own)[:, : linear.shape[1]] = linear
        self.own_part = _product(self.own, own, block).ravel()
        for k in range(len(self.arranged.kinetics)):
            column = self._kinetic[self._slot, k] - layout.blocks[FIRST_OWN, block]
            _split(self.own)[rows, column] = by_kinetic[:, k]
        kinetic_rows = _split(layout.kinetic_rows).reshape(-1, 3, width, LANES)[self._slot]
        found = self._summed(slopes[:, :1] * _split(layout.shared_rows))
        found += np.einsum("jkl,jkcl->jcl", by_kinetic, kinetic_rows)
        self._by_centre = self.stretch.T @ self._by_stretch.mean(axis=0)
        for k, column in enumerate(self.arranged.moved):
            found += self._by_centre[:, [k]] * _split(layout.columns[block] == column)
        self._last = layout.blocks[WIDTH, block] - 1
        self.shared = found.reshape(len(rows), -1)
        shared = _split(shared[layout.columns])
        linear = _product(self.own, own, block) + _product(self.shared, shared, block)
        self.left = self.curve.mean(axis=0) - linear.ravel()

    def bend(self, weight: Array) -> Bend:
        """Least squares for the typical curve, with each sample's precision at `weight` / SD²."""
        table, (h, *means) = self.arranged.shared, (x.mean(axis=0) for x in self.looks)
        bent = np.flatnonzero((table["effect"] == "shared") & (table["group"] < 0))
        columns = self.layout.columns[self._block]
        basis = np.array([_split(self.shared * (columns == c)).sum(axis=1).ravel() for c in bent])
        sds = np.array([named(h).get(x, 1.0) for x in table["parameter"].iloc[bent]])
        prior = np.diag((sds * table["size"].to_numpy()[bent]) ** -2)
        noise = noise_sd(np.exp(h[NOISE]), h[NOISE + 1], self.layout.samples[POSITION])
        weighted = basis * weight / noise**2
        projection = np.linalg.solve(weighted @ basis.T + prior, weighted)
        by_kinetic = self._by_kinetic.mean(axis=0)
        linear = (by_kinetic * self._kinetics(*means)[self._slot]).sum(axis=1).ravel()
        linear += (h[:3] @ self._by_centre).ravel()
        slopes = np.hstack([by_kinetic, self._by_centre]).swapaxes(0, 1).reshape(6, -1)
        slopes = in_lanes(7, len(self._slot), fill=[*slopes, self.curve.mean(axis=0) - linear])
        return Bend(bent, np.ascontiguousarray(projection), self._linear(*means).ravel(), slopes)

    def _tilts(self, pulls: Array) -> tuple[Array, Array]:
        """The likelihood's mean slope in the kinetics, beyond what the mean slopes J give."""
        layout = self.layout
        apart = _split(pulls - pulls.mean(axis=0))
        forces = np.einsum("njl,njkl->jkl", apart, self._by_kinetic) / len(apart)
        forces = np.add.reduceat(forces, layout.slots[FIRST_ROW, :-1])
        own = np.zeros((len(layout.kinds), LANES))
        np.add.at(own, self._kinetic, forces)
        shared = _split(layout.kinetic_rows) * forces.reshape(-1, 1, LANES)
        columns = layout.columns[self._of_slot.repeat(3)]
        shared, moved = np.bincount(columns.ravel(), shared.ravel()), self.arranged.moved
        stretched = np.einsum("njl,njkl->k", apart, self._by_stretch) / len(apart)
        shared[moved] += (stretched @ self.stretch)[: len(moved)]
        return own.ravel(), shared

    def _sites(self, weight: Array, target: Array, pulls: Array) -> Sites:
        rows = len(self._slot)
        real = np.isin(np.arange(len(weight)), self.arranged.seats.samples.seats)
        shared = in_lanes(rows, self.shared.shape[1] // LANES, fill=self.shared)
        _split(shared)[np.arange(rows), self._last] += _split(self.left - target)
        samples = in_lanes(2, rows, fill=[weight * real, target + self.own_part])
        return Sites(self.own, shared, samples, self.linear, *self._tilts(pulls * real))

    def first_sites(self) -> Sites:
        """Before anything is known."""
        samples = self.layout.samples
        value, side, unit = samples[VALUE], samples[SIDE], samples[UNIT]
        weight = np.where(side == 0, 1.0, 0.1)
        if not self.layout.logged:
            value = np.maximum(value, 0.05 * unit)
            weight, value = weight * (value / unit) ** 2, np.log(value)
        return self._sites(weight, value + 0.5 * side, 0 * self.curve)

    @cached_property
    def fitted_sites(self) -> tuple[Sites, Array]:
        """And how often each sample is wild.

        A site has the likelihood's mean curvature and slope. One that is not exact is never more
        precise than its curve is steady.
        """
        layout, h = self.layout, self.h
        sd = noise_sd(np.exp(h[:, [NOISE]]), h[:, [NOISE + 1]], layout.samples[POSITION])
        likelihood = layout.samples, layout.logged, self.curve, sd
        _, wild, miss = mixture(*likelihood)
        weight, target = local_sites(*likelihood, miss)
        tame = 1 - wild + 1e-9
        pulls = tame * weight * (target - self.curve) / sd**2
        target = np.average(target, axis=0, weights=weight * tame)
        weight = np.average(weight, axis=0, weights=tame)
        steady = sd.mean(axis=0) ** 2 / (self.curve.var(axis=0) + 1e-12)
        measured = layout.samples[SIDE] == 0
        most = np.where(measured, np.inf if layout.logged else 2 * steady, 0.5 * steady)
        return self._sites(np.minimum(weight, most), target, pulls), wild.mean(axis=0)
