"""Where everything sits once subjects are in blocks of eight, padded to be alike.

A seat is `LANES` × row + lane. All that belongs to a subject sits in their lane.
"""

from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Array
from ...compiled.lanes import LANES, in_lanes
from .blocks import LEVEL
from .hierarchy import Design, Hierarchy
from .parameters import NAMES


class Seated:
    """Items in their `parent`'s lane. Each row of the parents gets as many rows as it needs.

    `starts` has each parent row's first row. Items of most `weight` come first, so that they share
    rows and less is padded.
    """

    def __init__(self, parent: Array, parents: Array, rows: int, weight: Any = 0) -> None:
        weights = pd.Series(weight, range(len(parent))).groupby(parent)
        rank = weights.rank("first", ascending=False).to_numpy(int) - 1
        row, lane = np.divmod(parents[parent], LANES)
        sizes = np.zeros(rows, int)
        np.maximum.at(sizes, row, rank + 1)
        self.parent, self.rank = parent, rank
        self.starts = np.r_[0, np.cumsum(sizes)]
        self.seats = LANES * (self.starts[row] + rank) + lane
        self.rows = int(self.starts[-1])

    def within(self, parent: Array, weight: Any = 0) -> Seated:
        return Seated(parent, self.seats, self.rows, weight)

    def spread(self, values: Array, fill: Any = 0.0) -> Array:
        """The items' values, which are the last axis, at their seats."""
        result = in_lanes(*values.shape[:-1], self.rows, fill=fill)
        result[..., self.seats] = values
        return result


class Seats:
    """Subjects have occasions, which have slots: one for each of the design's sources. Those have
    samples, and those parts. `rows` and their `design` are by subject."""

    def __init__(self, form: Hierarchy, design: Design, rows: pd.DataFrame) -> None:
        subject = rows["subject"].to_numpy()
        owner = np.zeros(design.occasions, int)
        owner[rows["occasion"]] = subject
        owner = np.maximum.accumulate(owner)  # an occasion without samples may be anyone's
        sample = np.repeat(np.arange(len(rows)), np.diff(design.starts))
        self.part_subject = subject[sample]
        owned = self.part_subject, subject, owner
        sizes = [-np.bincount(x, minlength=design.subjects) for x in owned]
        self.subjects = np.argsort(np.lexsort(sizes))
        self.blocks = -(-design.subjects // LANES)
        self.occasions = Seated(owner, self.subjects, self.blocks)
        self.slots = self.occasions.within(design.sources.occasion)
        self.samples = self.slots.within(design.source[design.starts[:-1]], np.diff(design.starts))
        self.parts = self.samples.within(sample)
        self._seat_effects(form)

    def _seat_effects(self, form: Hierarchy) -> None:
        """`kinds` has each row's SD, and `coefficients` the seats of the design's x."""
        most = np.diff(self.occasions.starts)
        levels = ["occasion_sd"] * form.repeats + ["carry_over_sd"] * bool(form.carried.any())
        absorption = ["absorption_time_sd", "absorption_shape_sd"] * form.absorbs
        own = ["level_sd"] * (LEVEL + 1)
        kinds = [[*own, *np.repeat(levels, n), *absorption * n, "rate_sd"] for n in most]
        self.kinds = np.array([NAMES.index(x) for block in kinds for x in block])
        self.first_own = np.cumsum([0, *map(len, kinds)])
        self.linear = LEVEL + 1 + len(levels) * most

        block, lane = np.divmod(self.subjects, LANES)
        first = LANES * self.first_own[block] + lane
        self.levels = first + LANES * LEVEL
        self.rates = LANES * (self.first_own[block + 1] - 1) + lane
        owner, rank = self.occasions.parent, self.occasions.rank
        self.absorptions = first[owner] + LANES * (self.linear[block[owner]] + 2 * rank)
        level = self.levels[owner] + LANES * (1 + rank)
        carry = level + LANES * most[block[owner]] * form.repeats
        shifts = (first[:, None] + LANES * np.arange(LEVEL)).ravel()
        # A level that the model lacks has no weight in the design, so any seat serves.
        self.coefficients = np.minimum(np.r_[shifts, self.levels, level, carry], self.rates.max())

    def absorption_rows(self, absorbs: bool) -> Array:
        """Each slot's row among the effects. Any row serves if no dose is absorbed."""
        starts = self.occasions.starts
        block = np.repeat(np.arange(self.blocks), np.diff(starts))
        place = self.linear[block] + 2 * (np.arange(len(block)) - starts[block])
        return np.repeat(self.first_own[block] + place * absorbs, np.diff(self.slots.starts))
