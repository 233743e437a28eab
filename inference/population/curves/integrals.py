"""Integrate a subject's whole curve out of the default model, given each draw of the population.

The kinetics are importance-sampled. Given them, the other effects follow the Gaussian stand-in.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtri, softmax
from scipy.stats import qmc

from ....models.arrays import Array
from ....models.population.kinetic import laplace
from ....models.population.kinetic.hierarchy import KINETICS
from ....models.population.kinetic.laplace import FIRST_OCCASION, FIRST_OWN, Factor, State
from ....models.population.kinetic.layout import Arranged, Look
from .kinetic import KineticCurves

_EFFECTS = "subject_rate", *(f"occasion_{x}" for x in KINETICS[1:])
_WIDER, _FROM_PRIOR = 1.25, 0.25  # the proposal's SD over the posterior's; its defensive share
_LOOKS, _ROUNDS, _ENOUGH, _KEPT = 24, 8, 600, 2000


class Tries(NamedTuple):
    """At one draw: the states tried, and their log weights as (try, subject)."""

    factor: Factor
    states: list[State]
    weights: Array
    effects: Array
    kinetics: Array


class Subjects:
    """`rows` are samples, by subject, with subject and occasion as codes from 0."""

    def __init__(self, curves: KineticCurves, rows: pd.DataFrame, rng: np.random.Generator) -> None:
        self.curves, self.form, self.rng = curves, curves.form, rng
        self.arranged = Arranged(self.form, self.form.design(rows), rows)
        self.layout, self.design = self.arranged.layout, self.arranged.design
        self.subject = rows["subject"].to_numpy()
        self._firsts = self.layout.subjects[FIRST_OCCASION, :-1]
        self._owner = np.repeat(
            np.arange(len(self._firsts)), np.diff(self.layout.subjects[FIRST_OCCASION])
        )
        self.size = 3 if self.form.absorbs else 1
        self._counted = np.ones((len(self._owner), self.size))  # a rate is counted once a subject
        self._counted[:, 0] = np.isin(np.arange(len(self._owner)), self._firsts)
        self.propose_like(rng.standard_normal((200, *self._counted.shape)))

    def propose_like(self, effects: Array) -> None:
        """From draws of the effects, (draw, occasion, kinetic)."""
        self._mean = effects.mean(axis=0)
        apart = (effects - self._mean).transpose(1, 0, 2)
        covariance = apart.swapaxes(1, 2) @ apart / len(effects) + 1e-4 * np.eye(self.size)
        self._root = _WIDER * np.linalg.cholesky(covariance)

    def _proposed(self, count: int) -> tuple[Array, Array]:
        """Effects, and the log of their prior over the proposal by subject."""
        points = qmc.Sobol(self.size, rng=self.rng).random(count)
        shifts = self.rng.random(self._mean.shape)
        shifts[:, 0] = shifts[self._firsts[self._owner], 0]
        later = np.arange(len(self._owner)) - self._firsts[self._owner]
        shuffles = np.array(
            [np.arange(count), *(self.rng.permutation(count) for _ in range(later.max()))]
        )
        normals = ndtri(np.clip((points[shuffles[later].T] + shifts) % 1, 1e-9, 1 - 1e-9))
        normals[..., 0] = normals[:, self._firsts[self._owner], 0]
        effects = self._mean + np.einsum("oab,mob->moa", self._root, normals)
        effects[: int(_FROM_PRIOR * count)] = normals[: int(_FROM_PRIOR * count)]
        normals = np.einsum("oab,mob->moa", np.linalg.inv(self._root), effects - self._mean)
        log_sds = np.log(np.diagonal(self._root, axis1=1, axis2=2))
        ratio = (((effects**2 - normals**2) / 2 - log_sds) * self._counted).sum(axis=2)
        ratio = np.add.reduceat(ratio, self._firsts, axis=1)
        return effects, -np.logaddexp(np.log(_FROM_PRIOR), np.log(1 - _FROM_PRIOR) + ratio)

    def named(self, effects: Array) -> dict[str, Array]:
        found = dict(zip(_EFFECTS, np.moveaxis(effects, -1, 0), strict=False))
        return (
            dict.fromkeys(_EFFECTS, 0 * effects[..., 0])
            | found
            | {"subject_rate": effects[:, self._firsts, 0]}
        )

    def kinetics(self, draw: int, effects: Array) -> Array:
        value = {f"group_{x}": np.zeros(self.form.groups) for x in KINETICS}
        value |= {name: np.asarray(x[draw]) for name, x in self.curves.value.items()}
        return np.ascontiguousarray(
            self.form.kinetics(value | self.named(effects), self.design.sources)
        )

    def factor(self, draw: int) -> Factor:
        value = {x: self.curves.value[x][draw] for x in self.curves.model.parameters}
        return self.arranged.factor(self.sites, value)

    def tries(self, count: int, random: bool) -> Iterator[Tries]:
        """The mean weight is a subject's likelihood. Unless `random`, x is the stand-in's mean."""
        curves, arranged = self.curves, self.arranged
        shared = curves.value["shared"] * self.form.shared_sds(curves.value)
        proposals = [self._proposed(count) for _ in range(min(len(shared), 32))]
        for draw in range(len(shared)):
            effects, weights = proposals[draw % len(proposals)]
            factor, kinetics = self.factor(draw), self.kinetics(draw, effects)
            white = np.zeros((count, len(arranged.order)))
            if random:
                white[:, : arranged.owned] = self.rng.standard_normal((count, arranged.owned))
            fixed = self.layout, self.sites, factor
            states = [
                laplace.evaluate(*fixed, *x, shared[draw], True, False)
                for x in zip(kinetics, white, strict=True)
            ]
            sds = factor.sds.copy()
            sds[arranged.levels] = np.prod(np.diag(curves.roots[draw]))
            volumes = (np.log(factor.pivots / sds) + white**2 / 2)[:, : arranged.owned]
            weights = weights + np.add.reduceat(
                volumes, self.layout.subjects[FIRST_OWN, :-1], axis=1
            )
            weights += np.array([x.density[:-1] for x in states])
            yield Tries(factor, states, np.nan_to_num(weights, nan=-np.inf), effects, kinetics)


def of_the_study(curves: KineticCurves, indices: Array, rng: np.random.Generator) -> Subjects:
    """The study's subjects at these draws, with proposals from the posterior."""
    rows = curves.samples.sort_values("subject", kind="stable")
    subjects = Subjects(curves.resized(_LOOKS), rows, rng)
    some, form, design = subjects.curves, curves.form, subjects.design
    owner = subjects._owner
    effects = [
        curves.value["subject_rate"][:, owner],
        *map(curves.value.get, _EFFECTS[1 : subjects.size]),
    ]
    subjects.propose_like(np.stack(effects, -1))
    sizes = {"occasion": design.occasions, "group": form.groups}
    absent = {
        x: np.zeros((_LOOKS, sizes.get(dims[0], 0))) for x, (_, dims) in form.effects().items()
    }
    value = absent | some.value
    x = form.coefficients(value, some.roots)[:, subjects.arranged.order]
    kinetics, logs = (
        np.ascontiguousarray(form.kinetics(value, design.sources)),
        some.logs(design, value),
    )
    subjects.sites = subjects.arranged.first_sites(kinetics[0])
    looks = [Look.at(logs[d], x[d], kinetics[d], subjects.factor(d)) for d in range(_LOOKS)]
    subjects.sites = subjects.arranged.fitted_sites(looks)
    subjects.curves = curves.at(indices)
    subjects.order = rows["sample"].to_numpy()
    return subjects


def by_subject(subjects: Subjects) -> Array:
    """log p(a subject's samples | the population), as (draw, subject)."""
    count = 64 if subjects.size > 1 else 16
    return np.array([logsumexp(x.weights, 0) for x in subjects.tries(count, True)]) - np.log(count)


def by_sample(subjects: Subjects) -> Array:
    """log p(a sample | its subject's others, the population), in the solver's order."""
    layout, count = subjects.layout, 16 if subjects.size > 1 else 8
    weight, target, _ = subjects.sites.samples
    samples, result = np.tile(layout.samples, count), []
    for tries in subjects.tries(count, False):
        sd = tries.factor.noise_sd
        variance = laplace.own_variances(layout, subjects.sites, tries.factor)
        left = np.maximum(1 - variance * weight / sd**2, 1e-9)
        without = target + (np.array([x.curve for x in tries.states]) - target) / left
        slope = 1 + 0 * without if layout.logged else np.exp(without) / layout.samples[laplace.UNIT]
        spread = np.sqrt(sd**2 + slope**2 * variance / left)
        logs = laplace.densities(samples, layout.logged, without.ravel(), spread.ravel())[0]
        shares = softmax(tries.weights, axis=0)[:, subjects.subject]
        result.append(-np.log((shares * np.exp(-logs.reshape(count, -1))).sum(axis=0)))
    return np.array(result)[:, np.argsort(subjects.order)]


def given_samples(
    curves: KineticCurves, rows: pd.DataFrame, rng: np.random.Generator
) -> KineticCurves:
    """Draws of the population and of one new subject, given their `rows`.

    The proposal and the stand-in are fitted to each round's draws, tempered if they are few.
    """
    subject = Subjects(curves.resized(200), rows, rng)
    subject.sites = subject.arranged.first_sites(
        subject.kinetics(0, np.zeros((1, 1, subject.size)))[0]
    )
    count = 16
    for left in reversed(range(_ROUNDS)):
        tries = list(subject.tries(count, True))
        logs = np.ravel([x.weights for x in tries])
        enough = 1 / (softmax(logs) ** 2).sum() > _ENOUGH or not left
        tempered = (softmax(logs * 0.7**k) for k in range(100))
        weights = softmax(logs) if enough else next(w for w in tempered if 1 / (w @ w) > 50)
        chosen = np.searchsorted(np.cumsum(weights), (np.arange(_KEPT) + 0.5) / _KEPT)
        draws, which = np.divmod(rng.permutation(chosen), count)
        effects = np.array([tries[d].effects[m] for d, m in zip(draws, which, strict=True)])
        states = [tries[d].states[m] for d, m in zip(draws, which, strict=True)]
        if enough:
            break
        subject.propose_like(effects)
        looks = zip(states[:_LOOKS], draws, which, strict=False)
        looks = [Look.at(x.curve, x.x, tries[d].kinetics[m], tries[d].factor) for x, d, m in looks]
        subject.sites = subject.arranged.fitted_sites(looks)
    chosen = subject.curves.indices[draws]
    population = curves.at(chosen)
    x = subject.arranged.unordered(np.array([state.x for state in states]))
    own = curves.form.standardised(population.value, population.roots, x, subject.design)
    return curves.at(chosen, **own, **subject.named(effects))
