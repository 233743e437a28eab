"""The default model's log-likelihoods, with the subject's whole curve integrated out.

At each draw, the curve is made linear, with slopes Z, about the mode of the subject's standardised
effects u. With the likelihood's curvature W, they are then normal, with the precision I + Zᵀ W Z.
"""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from ....models.arrays import Array
from ....models.population.kinetic.blocks import LEVEL
from ....models.population.kinetic.layout import sample_table
from ....models.population.kinetic.mixtures import (
    WILD_LEVEL_SD,
    WILD_SD,
    WILD_SUBJECTS,
    local_sites,
    mixture,
    wild_levels,
)  # fmt: skip
from ....models.population.kinetic.parameters import KINETICS
from ....models.population.kinetic.response import response, totals
from ...seeds import Stream, generator
from ..curves.kinetic import KineticCurves

_BLOCK_CELLS = 100_000  # parts × draws
_MOST_STEPS, _LONGEST_STEP = 5, 1.5  # toward the mode, from the draw's own effects
_NEAR = 0.1  # twice the gain in log density that another step promises
_PAIRS = 6  # of opposite draws, for a subject's likelihood
_OF_AN_OCCASION = {"occasion_level": "occasion_sd"}
_OF_AN_OCCASION |= {f"occasion_{x}": f"{x}_sd" for x in ("carry_over", *KINETICS[1:])}


def _blocks(curves: KineticCurves) -> Iterator[pd.DataFrame]:
    """Subjects with as many samples and as many occasions, some at a time."""
    rows = curves.samples.sort_values("subject", kind="stable")
    by_subject = rows.groupby("subject")["history"]
    parts = len(curves.model.design.source) / len(rows)
    kinds = [by_subject.transform(x) for x in ("size", "nunique")]
    for _, alike in rows.groupby(kinds):
        size = len(alike) // alike["subject"].nunique()
        step = size * max(int(_BLOCK_CELLS / parts / len(curves.indices) / size), 1)
        yield from (alike.iloc[first : first + step] for first in range(0, len(alike), step))


class _Laplace:
    """The normal approximation for some subjects. Arrays are by draw, then subject, then sample."""

    def __init__(self, curves: KineticCurves, rows: pd.DataFrame) -> None:
        self.curves, self.roots = curves, curves.roots
        self.design, self.value = design, value = curves.design(curves.located(rows), None)
        self.samples = sample_table(curves.form, design, rows)
        self.sd = curves.noise_sd(design)
        self.shape = len(curves.indices), design.subjects, -1
        self.names = ["subject_shift", "subject_level", "subject_rate"]
        self.names += [x for x, sd in _OF_AN_OCCASION.items() if sd in value]
        self.u = np.dstack([value[x].reshape(self.shape) for x in self.names])
        self._approximate()
        self._climb(_MOST_STEPS, True)

    def _climb(self, steps: int, moving: Any) -> None:
        """The `moving` subjects step toward their modes. Only draws with one far off go on."""
        kinetic = np.linalg.norm(self.step[..., LEVEL + 1 :], axis=-1, keepdims=True)
        self._move(moving * self.step / np.maximum(kinetic / _LONGEST_STEP, 1))
        self._approximate()
        moving = np.vecdot(self.step, self.force)[..., None] >= _NEAR
        far = moving.any(axis=(1, 2))
        if steps == 1 or not far.any():
            return
        rest = copy(self)
        rest.shape = int(far.sum()), *self.shape[1:]
        rest.value = {name: x[far] for name, x in self.value.items()}
        vars(rest).update({x: getattr(self, x)[far] for x in ("roots", "sd", "u", "step")})
        rest._climb(steps - 1, moving[far])
        for name in "u", "curve", "z", "target", "weight", "precision", "force", "step":
            getattr(self, name)[far] = getattr(rest, name)

    def _move(self, step: Array) -> None:
        self.u = self.u + step
        sizes = [self.value[x][0].size // self.design.subjects for x in self.names]
        for name, part in zip(self.names, np.split(self.u, np.cumsum(sizes), -1), strict=False):
            self.value[name] = part.reshape(self.value[name].shape)

    def _linear(self) -> tuple[Array, Array]:
        """The curve, as (draw, sample), and Z."""
        design, value, form, roots = self.design, self.value, self.curves.form, self.roots
        kinetics = np.ascontiguousarray(form.kinetics(value, design.sources))
        found = np.stack([response(design.source, design.table, x) for x in kinetics], axis=1)
        linear = design.offset + form.coefficients(value, roots) @ design.matrix.T
        shares = np.ascontiguousarray(found[0] + linear)
        curve = totals(design.starts, shares)
        weights = design.matrix.data.reshape(len(design.source), -1)
        rate = value["rate_sd"][:, None] * (found[1] + value["level_slope"][:, None])
        columns = [weights[:, :LEVEL] @ roots, value["level_sd"][:, None] + 0 * rate, rate]
        each = design.occasions // design.subjects
        own = design.sources.occasion[design.source] % each == np.arange(each)[:, None]
        slopes = weights[:, LEVEL + 1], weights[:, LEVEL + 2], found[2], found[3]
        for sd, slope in zip(_OF_AN_OCCASION.values(), slopes, strict=True):
            columns += [value[sd][:, None] * slope * on for on in own if sd in value]
        z = np.dstack(columns)
        if not (np.diff(design.starts) == 1).all():
            z = np.add.reduceat(z * shares[..., None], design.starts[:-1], axis=1)
        return curve, z.reshape(*self.shape, z.shape[-1])

    def _approximate(self) -> None:
        self.curve, self.z = curve, z = self._linear()
        likelihood = self.samples, self.curves.scale.positive, curve, self.sd
        _, wild, miss = mixture(*likelihood)
        weight, self.target = local_sites(*likelihood, miss)
        self.weight = weight * ((1 - wild) / self.sd**2 + wild / self.samples[WILD_SD] ** 2)
        level_sd = self.value["level_sd"][:, None]
        wild = wild_levels(self.u[..., LEVEL] * level_sd, level_sd)
        prior = np.ones(self.u.shape)
        prior[..., LEVEL] -= wild * (1 - (level_sd / WILD_LEVEL_SD) ** 2)
        weighted = z.mT * self.weight.reshape(self.shape)[..., None, :]
        self.precision = weighted @ z + prior[..., None] * np.eye(prior.shape[-1])
        self.force = np.matvec(weighted, (self.target - curve).reshape(self.shape)) - prior * self.u
        self.step = np.linalg.solve(self.precision, self.force[..., None])[..., 0]

    def left_out(self) -> tuple[Array, Array]:
        """Each sample is taken out of the normal: the curve there, and the sample's SD about it."""
        z, curve, logged = self.z, self.curve, self.curves.scale.positive
        variance = ((z @ np.linalg.inv(self.precision)) * z).sum(axis=-1).reshape(curve.shape)
        left = np.maximum(1 - variance * self.weight, 1e-9)
        fitted = curve + np.matvec(z, self.step).reshape(curve.shape)
        without = self.target + (fitted - self.target) / left
        steepness = 1.0 if logged else np.exp(np.minimum(without, 300)) / self.design.unit
        return without, np.sqrt(self.sd**2 + steepness**2 * variance / left)

    def _log_joint(self) -> Array:
        """log p(y | u) p(u)."""
        curve = self.curves.logs(self.design, self.value)
        logs, *_ = mixture(self.samples, self.curves.scale.positive, curve, self.sd)
        level, narrower = self.u[..., LEVEL], self.value["level_sd"][:, None] / WILD_LEVEL_SD
        tame = np.log1p(-WILD_SUBJECTS) - level**2 / 2
        prior = np.logaddexp(tame, np.log(WILD_SUBJECTS * narrower) - (level * narrower) ** 2 / 2)
        prior -= (np.delete(self.u, LEVEL, -1) ** 2).sum(axis=-1) / 2
        return logs.reshape(self.shape).sum(axis=-1) + prior

    def by_subject(self, rng: np.random.Generator) -> Array:
        """p(y), by importance sampling from the normal, which alone misses the skew."""
        mode, axes = self.u + self.step, np.linalg.inv(np.linalg.cholesky(self.precision))
        weights = []
        for _ in range(_PAIRS):
            white = rng.standard_normal(mode.shape)
            for apart in np.multiply.outer([-1, 1], np.vecmat(white, axes)):
                self._move(mode + apart - self.u)
                weights.append(self._log_joint() + np.vecdot(white, white) / 2)
        return logsumexp(weights, 0, 1 / len(weights)) + np.log(np.diagonal(axes, 0, -2, -1)).sum(
            -1
        )


def _by_sample(curves: KineticCurves, indices: Array, measure: Callable[..., Array]) -> Array:
    curves, model = curves.at(indices), curves.model
    found = np.empty((len(indices), len(model.rows)))
    for rows in _blocks(curves):
        laplace = _Laplace(curves, rows)
        found[:, rows["sample"]] = measure(laplace, *laplace.left_out())
    return found[:, model.rows["sample"]]


def by_sample(curves: KineticCurves, indices: Array) -> Array:
    """log p(each sample | its subject's others), by draw, in the study's order."""
    logged = curves.scale.positive
    return _by_sample(curves, indices, lambda x, *normal: mixture(x.samples, logged, *normal)[0])


def redrawn(curves: KineticCurves, indices: Array, rng: np.random.Generator) -> Array:
    """A draw of each sample given its subject's others, on the model's scale, and never wild."""

    def draw(laplace: _Laplace, curve: Array, sd: Array) -> Array:
        return rng.normal(curves.scale.from_log(curve), sd * laplace.design.unit)

    return _by_sample(curves, indices, draw)


def by_subject(curves: KineticCurves, indices: Array) -> Array:
    """log p(each subject's samples), by draw."""
    curves, rng = curves.at(indices), generator(curves.seed, Stream.OWN)
    scores = np.zeros((len(indices), len(curves.model.subjects)))
    for rows in _blocks(curves):
        scores[:, rows["subject"].unique()] = _Laplace(curves, rows).by_subject(rng)
    return scores
