"""A new subject's effects under the default model, by importance sampling.

Each of some draws of the population gets several tries from the Gaussian stand-in, which is fitted
to the last round's, tempered if those are few. Some tries are wider, and some have a wild sample.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ....data import DataError
from ....models.arrays import Array
from ....models.compiled.jit import kernel
from ....models.compiled.lanes import LANES
from ....models.population.kinetic.blocks import Sites
from ....models.population.kinetic.laplace import settle
from ....models.population.kinetic.layout import Arranged
from ....models.population.kinetic.sites import Linearised, Looks
from .kinetic import KineticCurves

_DRAWS, _TRIES = 400, 3 * LANES  # of the population, and for each
_WIDE, _WIDE_SHARE = 2.5, 0.2  # the kinetics' SD in some tries
_RARE = 0.1  # tries with an indicator that the last round did not expect
_LOOKS, _ROUNDS, _ENOUGH, _KEPT = 24, 8, 1500, 2000


class _Tries:
    """The subject, repeated in the lanes of some blocks. A row of an array is one try."""

    def __init__(self, curves: KineticCurves, rows: pd.DataFrame) -> None:
        occasions = rows["occasion"].max() + 1
        copies = rows.iloc[np.tile(np.arange(len(rows)), _TRIES)]
        subject = np.arange(_TRIES).repeat(len(rows))
        copies = copies.assign(subject=subject, occasion=copies["occasion"] + occasions * subject)
        form = curves.form
        one, many = (form.design(x, x[form.covariates.columns].to_numpy()) for x in (rows, copies))
        if not np.diff(one.starts).all():
            raise DataError(
                "this curve starts from zero, so leave out any sample up to the first dose"
            )
        self.one = Arranged(form, one, rows, np.zeros(3))
        self.arranged = Arranged(form, many, copies, np.zeros(3))
        self.h, self.shared = self.arranged.population(curves.value)
        self.effects = self.one.most_effects
        self.linear = self.one.seats.linear[0]
        self.indicators = len(rows) + 1

    def looks(self, draws: Array, effects: Array, tries: int = _TRIES) -> Looks:
        return Looks(
            self.h[draws], self.shared[draws], _to_lanes(effects[:, None].repeat(tries, 1))
        )

    def tried(self, sites: Sites, white: Array, wild: Array) -> tuple[Array, Array]:
        """The effects, and the log of their density with the samples, in the terms of `white`."""
        arranged = self.arranged
        state = arranged.state(self.h[0])
        scratch = arranged.offsets(), arranged.factor(), arranged.work()
        white, wild = (x.reshape(_DRAWS, _TRIES, -1) for x in (white, wild))
        white, wild = _to_lanes(white), np.hstack([_to_lanes(wild[..., :-1]), wild[..., -1]])
        effects, logs = np.empty(white.shape), np.empty((_DRAWS, _TRIES))
        for draw in range(_DRAWS):
            state.h[:], state.shared[:] = self.h[draw], self.shared[draw]
            state.white[:], state.wild[:] = white[draw], wild[draw]
            _settle(arranged.layout, sites, *scratch, state, False)
            effects[draw], logs[draw] = state.effects, state.density
        effects = effects.reshape(-1, self.effects, LANES).swapaxes(1, 2).reshape(logs.size, -1)
        return effects, np.nan_to_num(logs.ravel(), nan=-np.inf)


@kernel
def _settle(*arguments: Any) -> None:
    settle(*arguments)


def _to_lanes(x: Array) -> Array:
    """From (draw, try, row)."""
    return x.reshape(len(x), -1, LANES, x.shape[-1]).swapaxes(2, 3).reshape(len(x), -1)


def given_samples(
    curves: KineticCurves, rows: pd.DataFrame, rng: np.random.Generator
) -> KineticCurves:
    """Draws of the population and of one new subject, given their `rows`."""
    some, count = curves.resized(_DRAWS), _DRAWS * _TRIES
    tries = _Tries(some, rows)
    usual = tries.looks(np.arange(_LOOKS), np.zeros((_LOOKS, tries.effects)))
    sites = Linearised(tries.arranged, usual).first_sites()
    often, left = np.zeros(tries.indicators), _ROUNDS
    while True:
        left -= 1
        white = rng.standard_normal((count, tries.effects))
        kinetic = white[:, tries.linear :]
        kinetic[rng.random(count) < _WIDE_SHARE] *= _WIDE
        wide = (kinetic**2 * (1 - _WIDE**-2) / 2 - np.log(_WIDE)).sum(axis=1)
        proposed = np.logaddexp(np.log1p(-_WIDE_SHARE), np.log(_WIDE_SHARE) + wide)
        proposed -= (white**2).sum(axis=1) / 2
        chance = np.clip(often, _RARE / len(often), 1 - _RARE)
        wild = rng.random((count, len(often))) < chance
        proposed += np.log(np.where(wild, chance, 1 - chance)).sum(axis=1)
        effects, logs = tries.tried(sites, white, 1.0 * wild)
        logs -= proposed
        enough = 1 / (softmax(logs) ** 2).sum() > _ENOUGH or not left
        tempered = (softmax(logs * 0.7**k) for k in range(100))
        weights = softmax(logs) if enough else next(w for w in tempered if 1 / (w @ w) > 50)
        chosen = np.searchsorted(np.cumsum(weights), rng.permutation(_KEPT) / _KEPT + 0.5 / _KEPT)
        if enough:
            break
        looks = tries.looks(chosen[:_LOOKS] // _TRIES, effects[chosen[:_LOOKS]])
        sites, often = Linearised(tries.arranged, looks).fitted_sites[0], weights @ wild
    own = tries.one.standardised(*tries.looks(chosen // _TRIES, effects[chosen], LANES))
    return curves.at(some.indices[chosen // _TRIES], **own)
