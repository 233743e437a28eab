"""Every result records the seed that gave it, and takes its random numbers from named streams."""

import operator

import numpy as np

type Seed = int | None


class Stream:
    PARTICLES, LOTS, RESAMPLING, NEWCOMER, NEW_EXPOSURE, REPLICATES, TYPICAL, OWN = range(8)


def generator(seed: int, stream: int, *more: int) -> np.random.Generator:
    return np.random.default_rng([seed, stream, *more])


def chosen_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one."""
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    if operator.index(seed) < 0:
        raise ValueError(f"random_seed must be a whole number of at least 0, not {seed}")
    return int(seed)
