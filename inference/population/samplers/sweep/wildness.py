"""The indicators of wild samples and subjects, given the curves."""

import math
from typing import Any

from .....models.arrays import Array
from .....models.compiled.jit import kernel_part
from .....models.compiled.lanes import LANES, lanes
from .....models.compiled.simd import exp_in_place, log_in_place
from .....models.population.kinetic.blocks import (
    FIRST_OWN,
    FIRST_SAMPLE,
    LEVEL,
    Factor,
    Layout,
    State,
    Work,
)  # fmt: skip
from .....models.population.kinetic.laplace import tame_inverse_sds
from .....models.population.kinetic.mixtures import (
    WILD_LEVEL_ODDS,
    WILD_LEVEL_SD,
    WILD_SAMPLE_ODDS,
    WILD_SD,
    score_samples,
)  # fmt: skip
from .....models.population.kinetic.parameters import LEVEL_SD, SLOPE


@kernel_part
def _weigh(layout: Layout, state: State, work: Work, scratch: Factor) -> None:
    """`work.samples` gets each sample's log odds of being tame, and its log density if wild."""
    inverse_sd, miss = scratch.inverse_sd, scratch.precision
    odds, wild = work.samples[0], work.samples[1]
    tame_inverse_sds(layout, state.h, inverse_sd)
    score_samples(layout.samples, layout.logged, state.curve, inverse_sd, miss, odds)
    inverse_sd.fill(1 / layout.samples[WILD_SD, 0])
    score_samples(layout.samples, layout.logged, state.curve, inverse_sd, miss, wild)
    for j in range(len(odds)):
        odds[j] -= wild[j] + WILD_SAMPLE_ODDS


@kernel_part
def sum_over_wild(layout: Layout, state: State, work: Work, scratch: Factor) -> None:
    """Make each subject's density that of their samples alone, with the indicators summed out."""
    _weigh(layout, state, work, scratch)
    gains, firsts = work.samples[0], layout.blocks[FIRST_SAMPLE]
    exp_in_place(gains)
    for j in range(len(gains)):
        gains[j] += 1.0
    log_in_place(gains)
    state.density.fill(0.0)
    for b in range(len(layout.columns)):
        for j in range(firsts[b], firsts[b + 1]):
            lanes(state.density)[b] += lanes(gains)[j] + lanes(work.samples[1])[j]


@kernel_part
def draw_wild(
    layout: Layout, samples: Array, state: State, work: Work, scratch: Factor, rng: Any
) -> None:
    """`samples` are the seats that do not pad."""
    _weigh(layout, state, work, scratch)
    for j in samples:
        state.wild[j] = _happens(-work.samples[0, j], rng)
    sd, firsts = math.exp(state.h[LEVEL_SD]), layout.blocks[FIRST_OWN]
    odds = WILD_LEVEL_ODDS + math.log(sd / WILD_LEVEL_SD)
    for i in range(len(state.density)):
        b, lane = divmod(i, LANES)
        level = state.effects[LANES * (firsts[b] + LEVEL) + lane]
        level -= state.h[SLOPE] * state.effects[LANES * (firsts[b + 1] - 1) + lane]
        square = level**2 * (sd**-2 - WILD_LEVEL_SD**-2)
        state.wild[len(state.curve) + i] = _happens(odds + square / 2, rng)


@kernel_part
def _happens(log_odds: float, rng: Any) -> bool:
    rarity = rng.standard_exponential()
    return rarity > -log_odds and rarity > math.log1p(math.exp(-log_odds))
