"""Every result records the seed that gave it."""

import operator

import numpy as np


def chosen_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one."""
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    if operator.index(seed) < 0:
        raise ValueError(f"random_seed must be a whole number of at least 0, not {seed}")
    return int(seed)
