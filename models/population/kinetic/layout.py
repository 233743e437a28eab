"""A `Design` as the Laplace kernels want it, and the Gaussian stand-in that they whiten with."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, log_ndtr

from ...arrays import Array
from ...compiled.lanes import padded
from . import laplace
from .graph import WILD_SD
from .hierarchy import Design, Hierarchy
from .laplace import LEVEL, WILD_LEVEL_SD, WILD_SUBJECTS, Factor, Layout, Sites
from .response import response, totals

_BLUR = 1.5  # times the noise's SD


def sample_table(form: Hierarchy, design: Design, rows: pd.DataFrame) -> Array:
    """`Layout.samples`."""
    wild_sd = np.full(len(rows), WILD_SD[form.scale.name])
    return np.array([rows["value"], rows["side"], design.unit, wild_sd])


def local_sites(
    samples: Array, logged: bool, curve: Array, sd: Array
) -> tuple[Array, Array, Array]:
    """By (state, sample): the WEIGHT and TARGET that match the likelihood at `curve`, and its log.

    A limit is blurred, since the curve moves about.
    """
    _, side, unit, wild_sd = samples
    found = laplace.densities(np.tile(samples, len(curve)), logged, curve.ravel(), sd.ravel())
    total, tame, miss = found.reshape(3, *curve.shape)
    tame = np.minimum(tame / np.exp(total), 1)
    weight = tame + (1 - tame) * (sd / wild_sd) ** 2
    z = np.clip(-side * miss / (_BLUR * sd), -30, 30)
    hazard = np.exp(-z * z / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
    pull = weight * np.where(side == 0, miss, side * hazard * sd / _BLUR)
    weight *= np.where(side == 0, 1, hazard * (hazard + z) / _BLUR**2)
    slope = 1.0 if logged else np.exp(curve) / unit
    weight = weight * slope**2 + 1e-12
    return weight, curve + slope * pull / weight, total


def wild_levels(levels: Array, sd: Any) -> Array:
    """The probability that each level is of the wild component."""
    odds = np.log(WILD_SUBJECTS / (1 - WILD_SUBJECTS) * sd / WILD_LEVEL_SD)
    return expit(odds + levels**2 / 2 * (sd**-2 - WILD_LEVEL_SD**-2))


class Look(NamedTuple):
    """One state of the posterior."""

    curve: Array
    x: Array
    kinetics: Array
    noise_sd: Array
    level_sd: float

    @classmethod
    def at(cls, curve: Array, x: Array, kinetics: Array, factor: Factor) -> "Look":
        return cls(curve, x, kinetics, factor.noise_sd, factor.sds[LEVEL])


class Arranged:
    """`rows` and their `design` are by subject. `order` has each of x's place in the design."""

    def __init__(self, form: Hierarchy, design: Design, rows: pd.DataFrame) -> None:
        self.form, self.design = form, design
        subjects, occasions = design.subjects, design.occasions
        owner = np.zeros(occasions, int)
        owner[rows["occasion"]] = rows["subject"]
        everyone = np.arange(subjects)
        owners = np.r_[np.repeat(everyone, LEVEL), everyone, owner, owner]
        entries = design.matrix.tocoo()
        part, column = (x[entries.data != 0] for x in entries.coords)
        used = np.isin(np.arange(len(owners)), column)
        used[: (LEVEL + 1) * subjects] = True
        own = np.flatnonzero(used)[np.argsort(owners[used], kind="stable")]
        self.order = np.r_[own, len(owners) : entries.shape[1]]
        self.owned = len(own)
        self.owner = owners[own]
        place = np.zeros(entries.shape[1], int)
        place[self.order] = np.arange(len(self.order))

        self._sample = np.repeat(np.arange(len(rows)), np.diff(design.starts))
        subject = rows["subject"].to_numpy()
        keys = subject[self._sample[part]] * len(place) + place[column]
        pairs = np.union1d(keys, self.owner * len(place) + np.arange(self.owned))
        whose, which = np.divmod(pairs, len(place))
        local = np.arange(len(pairs)) - np.searchsorted(whose, whose)
        columns = np.zeros((subjects, padded(local.max() + 1)), int)
        columns[whose, local] = which
        matrix = np.zeros((len(design.source), columns.shape[1]))
        matrix[part, local[np.searchsorted(pairs, keys)]] = entries.data[entries.data != 0]
        firsts = [np.searchsorted(x, np.arange(subjects + 1)) for x in (subject, self.owner, owner)]
        counts = np.array([*firsts, np.bincount(whose, minlength=subjects + 1)])
        samples = sample_table(form, design, rows)
        parts = design.starts, design.source, design.table, design.offset, matrix, design.sources
        self.layout = Layout(counts, columns, samples, *parts, form.scale.positive)
        self.levels = firsts[1][:-1] + LEVEL
        self._part_columns = columns[subject[self._sample]]
        names = [""] * LEVEL * subjects + ["level_sd"] * subjects
        names += ["occasion_sd"] * occasions + ["carry_over_sd"] * occasions
        names = np.array([*names, *form.shared["parameter"]])[self.order]
        # The SD of each of x is its size times the parameter of its kind, if that has a name.
        self.names, self.kinds = np.unique(names, return_inverse=True)
        self.sizes = np.r_[np.ones(self.owned), form.shared["size"]]

    def factor(self, sites: Sites, value: Mapping[str, Any]) -> Factor:
        sds = np.array([value[x] if x else 1.0 for x in self.names])[self.kinds] * self.sizes
        noise_sd = self.form.noise_sd(value, self.design.position)
        shift = self.form.shift_covariance(value)
        return laplace.factorise(self.layout, sites, noise_sd, sds, shift)

    def unordered(self, x: Array) -> Array:
        """Draws of x, in the design's order."""
        whole = np.zeros((len(x), self.design.matrix.shape[1]))
        whole[:, self.order] = x
        return whole

    def fitted_sites(self, looks: Sequence[Look]) -> Sites:
        """The stand-in that suits some states of the posterior.

        A sample has the likelihood's mean curvature and slope, but is never more precise than its
        curve is steady.
        """
        curve, x, kinetics, sd, level_sd = (np.array(x) for x in zip(*looks, strict=True))
        weight, target, _ = local_sites(self.layout.samples, self.layout.logged, curve, sd)
        target = (weight * target).sum(axis=0) / weight.sum(axis=0)
        measured = self.layout.samples[laplace.SIDE] == 0
        steady = sd.mean(axis=0) ** 2 / (curve.var(axis=0) + 1e-12) * np.where(measured, 2, 0.5)
        wild = wild_levels(x[:, self.levels], level_sd[:, None])
        levels = 1 - wild * (1 - (level_sd[:, None] / WILD_LEVEL_SD) ** 2)
        means = (y.mean(axis=0) for y in (levels, x, kinetics))
        return self._sites(np.minimum(weight.mean(axis=0), steady), target, *means)

    def _sites(
        self, weight: Array, target: Array, levels: Array, x: Array, kinetics: Array
    ) -> Sites:
        """With the sums of doses made linear about `x` and `kinetics`."""
        layout = self.layout
        linear = (layout.rows * x[self._part_columns]).sum(axis=1)
        shares = response(layout.source, layout.table, kinetics)[:1] + layout.offset + linear
        totals(layout.starts, shares)
        jacobian = layout.rows  # with one part each; a copy would crowd the cache
        if len(jacobian) > len(weight):
            jacobian = np.add.reduceat(shares[0, :, None] * layout.rows, layout.starts[:-1])
        base = np.add.reduceat(shares[0] * linear, layout.starts[:-1])
        return Sites(jacobian, np.array([weight, target, base]), linear, levels)

    def first_sites(self, kinetics: Array) -> Sites:
        """Before anything is known: every sample counts, and any subject may be wild."""
        value, side, unit, _ = self.layout.samples
        weight = np.where(side == 0, 1.0, 0.1)
        if not self.layout.logged:
            value = np.maximum(value, 0.05 * unit)
            weight, value = weight * (value / unit) ** 2, np.log(value)
        levels, x = np.full(len(self.levels), 0.1), np.zeros(len(self.order))
        return self._sites(weight, value + 0.5 * side, levels, x, kinetics)
