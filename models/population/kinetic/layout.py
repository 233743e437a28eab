"""A `Design` as the Laplace kernels want it: subjects in blocks of eight, padded to be alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...arrays import Array
from ...compiled.lanes import LANES, in_lanes
from .hierarchy import Design, Hierarchy
from .laplace import LEVEL, Factor, Layout, Offsets, State, Work
from .mixtures import WILD_SDS
from .parameters import KINETICS, NAMES, SLOPE, named, vector
from .response import WORK_ROWS

_ABSENT = -650.0  # the log of a part that only pads


def sample_table(form: Hierarchy, design: Design, rows: pd.DataFrame) -> Array:
    """The rows that `mixtures` names."""
    wild_sd = np.full(len(rows), WILD_SDS[form.scale.name])
    return np.array([rows["value"], rows["side"], design.unit, wild_sd, design.position])


def _nested(parent: Array, seats: Array, rows: int) -> tuple[Array, Array]:
    """Seat items in their parent's lane, and give each of the parents' `rows` as many as it needs.

    A seat is `LANES` × row + lane. Returns the items' seats, and each parent row's first row.
    """
    rank = pd.Series(parent).groupby(parent).cumcount().to_numpy()
    row, lane = np.divmod(seats[parent], LANES)
    sizes = np.zeros(rows, int)
    np.maximum.at(sizes, row, rank + 1)
    starts = np.r_[0, np.cumsum(sizes)]
    return LANES * (starts[row] + rank) + lane, starts


def _seated(values: Any, seats: Array, rows: int, fill: Any = 0.0) -> Array:
    result = in_lanes(*np.shape(values)[:-1], rows, fill=fill)
    result[..., seats] = values
    return result


class Arranged:
    """`rows` and their `design` are by subject. `centres` are the log kinetics at s = 0.

    `shared` describes s. The columns of groups that have subjects in common form a `cluster`, and
    come before those that all share. `subjects`, `samples` and `parts` are those things' seats.
    """

    def __init__(self, form: Hierarchy, design: Design, rows: pd.DataFrame, centres: Array) -> None:
        self.form, self.design, self.centres = form, design, centres
        self.kinetics = KINETICS[: 3 if form.absorbs else 1]
        subject = rows["subject"].to_numpy()
        owner = np.zeros(design.occasions, int)
        owner[rows["occasion"]] = subject
        owner = np.maximum.accumulate(owner)  # an occasion without samples may be anyone's
        sample = np.repeat(np.arange(len(rows)), np.diff(design.starts))
        sizes = [
            np.bincount(x, minlength=design.subjects) for x in (subject[sample], subject, owner)
        ]
        self.subjects = np.argsort(np.lexsort(sizes))
        count = -(-design.subjects // LANES)
        occasions, first_occasion = _nested(owner, self.subjects, count)
        slots, first_slot = _nested(design.sources[:, 1], occasions, first_occasion[-1])
        self.samples, first_row = _nested(design.source[design.starts[:-1]], slots, first_slot[-1])
        self.parts, starts = _nested(sample, self.samples, first_row[-1])
        linear, first_own, kinds = self._place_effects(owner, occasions, first_occasion)
        self.shared, self.clusters = self._shared_columns(rows)
        self.moved = np.arange(-len(self.kinetics), 0) + len(self.shared)  # the centres' columns

        entries = design.matrix.tocoo()
        part, column, value = (x[entries.data != 0] for x in (*entries.coords, entries.data))
        own = column < len(self._linear)
        row, lane = np.divmod(self.parts[part[own]], LANES)
        block = self.subjects[subject[sample[part[own]]]] // LANES
        own_rows = in_lanes(starts[-1], linear.max())
        own_rows[row, self._linear[column[own]] - LANES * first_own[block]] = value[own]

        place = np.argsort(self.shared.index)
        constant = np.arange(len(sample)), np.full(len(sample), len(self.shared)), design.offset
        shared = part[~own], place[column[~own] - len(self._linear)], value[~own]
        part, column, value = map(np.concatenate, zip(shared, constant, strict=True))
        by_part = self.parts[part], subject[sample[part]], column, value
        source, k, column, value = self._kinetic_entries()
        row, lane = np.divmod(slots[source], LANES)
        by_slot = LANES * (3 * row + k) + lane, design.sources[source, 2], column, value
        columns, widths, rows_of = self._local(
            count, (by_part, starts[-1]), (by_slot, 3 * first_slot[-1])
        )

        first_slot, by_occasion = first_slot[first_occasion], first_slot
        block = np.repeat(np.arange(count), np.diff(first_occasion))
        absorption = linear[block] + 2 * (np.arange(len(block)) - first_occasion[block])
        absorption = np.repeat(first_own[block] + absorption * form.absorbs, np.diff(by_occasion))
        firsts = first_slot, first_row[first_slot], first_own
        blocks = np.array([*firsts, np.r_[linear, 0], np.r_[widths, 0]])
        samples = sample_table(form, design, rows)
        padding = np.array([0, 0, 1, WILD_SDS[form.scale.name], 0])[:, None]
        samples = _seated(samples, self.samples, first_row[-1], padding)
        absent = np.setdiff1d(np.arange(LANES * starts[-1]), self.parts)
        last = np.repeat(widths - 1, np.diff(starts[blocks[1]]))
        rows_of[0][absent // LANES, LANES * last[absent // LANES] + absent % LANES] = _ABSENT
        self.layout = Layout(
            blocks,
            np.array([first_row, np.r_[absorption, 0]]),
            starts,
            samples,
            _seated(design.table, self.parts, starts[-1]),
            own_rows,
            *rows_of,
            columns,
            kinds,
            form.shift_positions,
            form.poles,
            form.scale.positive,
        )

    def _place_effects(
        self, owner: Array, occasions: Array, first_occasion: Array
    ) -> tuple[Array, Array, Array]:
        """Seat the effects. Returns each block's linear ones, its first, and their SDs' places."""
        form, most = self.form, np.diff(first_occasion)
        levels = ["occasion_sd"] * form.repeats + ["carry_over_sd"] * bool(form.carried.any())
        absorption = [f"{x}_sd" for x in self.kinetics[1:]]
        kinds = [
            [*["level_sd"] * (LEVEL + 1), *np.repeat(levels, n), *absorption * n, "rate_sd"]
            for n in most
        ]
        linear, first_own = LEVEL + 1 + len(levels) * most, np.cumsum([0, *map(len, kinds)])
        block, lane = np.divmod(self.subjects, LANES)
        first = LANES * first_own[block] + lane
        self._rates = LANES * (first_own[block + 1] - 1) + lane
        self.levels = first + LANES * LEVEL
        block = block[owner]
        rank = occasions // LANES - first_occasion[block]
        self._absorptions = first[owner] + LANES * (linear[block] + 2 * rank)
        level = self.levels[owner] + LANES * (1 + rank)
        carry = level + LANES * most[block] * form.repeats
        shifts = (first[:, None] + LANES * np.arange(LEVEL)).ravel()
        # A level that the model lacks has no weight in the design, so any seat serves.
        self._linear = np.minimum(np.r_[shifts, self.levels, level, carry], self._rates.max())
        return linear, first_own, np.array([NAMES.index(x) for own in kinds for x in own])

    def _shared_columns(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
        """The curve's, then the kinetics', sorted by cluster; and each subject's cluster."""
        groups, subjects = self.form.groups, self.design.subjects
        added = [("", 0.0, -1, k) for k in range(len(self.kinetics))]
        for k, name in enumerate(self.kinetics * (groups > 1)):
            added += [(f"group_{name}_sd", 1.0, group, k) for group in range(groups)]
        added = pd.DataFrame(added, columns=["parameter", "size", "group", "kinetic"])
        table = pd.concat([self.form.shared.assign(kinetic=-1), added], ignore_index=True)
        links = np.ones(len(rows)), (rows["group"], groups + rows["subject"])
        _, cluster = connected_components(sparse.coo_array(links, (groups + subjects,) * 2), False)
        count = cluster[:groups].max() + 1
        table["cluster"] = np.where(table["group"] < 0, count, cluster[table["group"]])
        return table.sort_values("cluster", kind="stable"), np.minimum(cluster[groups:], count - 1)

    def _kinetic_entries(self) -> tuple[Array, ...]:
        """(source, kinetic, column of s, value)."""
        sources = pd.DataFrame({"group": self.design.sources[:, 0]}).reset_index(names="source")
        table = self.shared.assign(column=range(len(self.shared)), value=1.0).query("kinetic >= 0")
        constant = {"kinetic": range(3), "column": len(self.shared), "value": self.centres}
        common = pd.concat([table[table["group"] < 0], pd.DataFrame(constant)])
        table = pd.concat([sources.merge(table), sources[["source"]].merge(common, "cross")])
        return tuple(table[x].to_numpy() for x in ("source", "kinetic", "column", "value"))

    def _local(self, count: int, *matrices: Any) -> tuple[Array, Array, list[Array]]:
        """The columns of s that each subject uses, each block's width, and matrices in those.

        A matrix is its entries (seat, subject, column of s, value), and its number of rows.
        """
        size = len(self.shared) + 1
        keys = [subject * size + column for (_, subject, column, _), _ in matrices]
        pairs = np.union1d(np.concatenate(keys), size * np.arange(self.design.subjects) + size - 1)
        subject, column = np.divmod(pairs, size)
        seats, starts = _nested(subject, self.subjects, count)
        block, widths = self.subjects[subject] // LANES, np.diff(starts)
        at_the_end = LANES * (starts[block + 1] - 1) + seats % LANES
        seats = np.where(column < size - 1, seats, at_the_end)
        seats -= LANES * starts[block]
        columns = np.full((count, LANES * widths.max()), len(self.shared))
        columns[block, seats] = column
        found = [in_lanes(rows, widths.max()) for _, rows in matrices]
        for result, key, ((seat, *_, value), _) in zip(found, keys, matrices, strict=True):
            result[seat // LANES, seats[np.searchsorted(pairs, key)]] = value
        return columns, widths, found

    def state(self, h: Array) -> State:
        """With every effect at 0. A sample that only pads is wild, so that its SD is constant."""
        blocks, rows, own = len(self.layout.columns), len(self.layout.starts) - 1, self.layout.kinds
        wild = in_lanes(rows + blocks)
        wild[: LANES * rows] = 1.0
        wild[self.samples] = 0.0
        shared = np.r_[np.zeros(len(self.shared)), 1.0]
        effects, white = in_lanes(2, len(own))
        return State(np.array(h), shared, effects, wild, white, in_lanes(rows), in_lanes(blocks))

    def offsets(self) -> Offsets:
        layout = self.layout
        sizes = len(layout.own_rows), len(layout.kinetic_rows), len(layout.starts) - 1
        return Offsets(*map(in_lanes, sizes))

    def factor(self) -> Factor:
        own, rows = len(self.layout.kinds), len(self.layout.starts) - 1
        root, constant = in_lanes(own, self.most_effects), in_lanes(len(self.layout.columns))
        return Factor(root, *in_lanes(2, rows), in_lanes(own), np.empty((LEVEL, LEVEL)), constant)

    def work(self) -> Work:
        layout = self.layout
        effects = max(len(layout.kinds), layout.columns.shape[1] // LANES * self.most_effects)
        parts, samples = in_lanes(WORK_ROWS, len(layout.own_rows)), len(layout.starts) - 1
        slots = in_lanes(2, len(layout.kinetic_rows))
        return Work(parts, in_lanes(2, samples), slots, in_lanes(effects))

    @property
    def most_effects(self) -> int:
        return int(np.diff(self.layout.blocks[2]).max())

    def linear(self, shared: Array, effects: Array) -> Array:
        """Draws of the design's x, with the rate's part in each level."""
        curve = np.argsort(self.shared.index)[: len(self.form.shared)]
        return np.hstack([effects[:, self._linear], shared[:, curve]])

    def standardised(self, h: Array, shared: Array, effects: Array) -> dict[str, Array]:
        """Draws, which lead each array, as the PyMC model's effects."""
        value, rates = named(h), effects[:, self._rates]
        x = self.linear(shared, effects)
        x[:, LEVEL * len(self.levels) :][:, : len(self.levels)] -= h[:, [SLOPE]] * rates
        value = {name: value[name] for name in self.form.usual_priors()}
        found = self.form.standardised(value, self.form.shift_roots(value), x, self.design)
        found["subject_rate"] = rates / value["rate_sd"][:, None]
        for k, name in enumerate(self.kinetics[1:]):
            own = effects[:, self._absorptions + LANES * k]
            found[f"occasion_{name}"] = own / value[f"{name}_sd"][:, None]
        table = self.shared.assign(column=range(len(self.shared))).sort_index()
        for sd, own in table.query("kinetic >= 0 and group >= 0").groupby("parameter"):
            found[str(sd).removesuffix("_sd")] = shared[:, own["column"]] / value[str(sd)][:, None]
        return found

    def population(self, value: Mapping[str, Array]) -> tuple[Array, Array]:
        """h and s, from draws of the PyMC model's variables."""
        h = vector({x: y for x, y in value.items() if x in NAMES})
        blocks = [value["shared"] * self.form.shared_sds(value)]
        blocks += [(h[:, :3] - self.centres)[:, : len(self.kinetics)]]
        for name in self.kinetics * (self.form.groups > 1):
            blocks.append(value[f"group_{name}"] * value[f"group_{name}_sd"][:, None])
        return h, np.column_stack([np.hstack(blocks)[:, self.shared.index], np.ones(len(h))])
