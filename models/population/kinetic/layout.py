"""A `Design` as the Laplace kernels want it, and their arrays as the PyMC model's variables."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...arrays import Array
from ...compiled.lanes import LANES, in_lanes
from .blocks import LEVEL, Factor, Layout, Offsets, State, Work
from .hierarchy import Design, Hierarchy
from .mixtures import WILD_SDS
from .parameters import KINETICS, NAMES, SLOPE, named, vector
from .response import WORK_ROWS
from .seats import Seated, Seats

_ABSENT = -650.0  # the log of a part that only pads


class _Entries(NamedTuple):
    """Of a matrix whose columns are those of s."""

    seat: Array
    subject: Array
    column: Array
    value: Array


def _joined(terms: list[Any]) -> list[Array]:
    return [np.concatenate(x) for x in zip(*(np.broadcast_arrays(*x) for x in terms), strict=True)]


def sample_table(form: Hierarchy, design: Design, rows: pd.DataFrame) -> Array:
    """The rows that `mixtures` names."""
    wild_sd = np.full(len(rows), WILD_SDS[form.scale.name])
    return np.array([rows["value"], rows["side"], design.unit, wild_sd, design.position])


class Arranged:
    """`rows` and their `design` are by subject. `centres` are the log kinetics at s = 0.

    `shared` describes s, and names each one's `effect` in the PyMC model. The columns of groups
    that have subjects in common form a `cluster`. Those that all share follow, with the centres
    last, at `moved`.
    """

    def __init__(self, form: Hierarchy, design: Design, rows: pd.DataFrame, centres: Array) -> None:
        self.form, self.design, self.centres = form, design, centres
        self.kinetics = KINETICS[: 3 if form.absorbs else 1]
        self._acts = len(form.covariates.labels), 2 + form.absorbs
        self.seats = seats = Seats(form, design, rows)
        self.shared, self.clusters = self._shared_columns()
        self.moved = np.arange(-len(self.kinetics), 0) + len(self.shared)
        self.most_effects = int(np.diff(seats.first_own).max())
        own_rows, by_part = self._part_rows()
        by_slot = self._slot_rows()
        columns, widths, local = self._local(by_part, by_slot)
        shared_rows = local(by_part, seats.parts.rows)

        first_slot = seats.slots.starts[seats.occasions.starts]
        first_sample = seats.samples.starts[first_slot]
        absent = np.setdiff1d(np.arange(LANES * seats.parts.rows), seats.parts.seats)
        row, lane = np.divmod(absent, LANES)
        last = np.repeat(widths - 1, np.diff(seats.parts.starts[first_sample]))
        shared_rows[row, LANES * last[row] + lane] = _ABSENT
        sizes = np.pad([seats.linear, widths], [(0, 0), (0, 1)])
        padding = np.array([0, 0, 1, WILD_SDS[form.scale.name], 0])[:, None]
        self.layout = Layout(
            blocks=np.array([first_slot, first_sample, seats.first_own, *sizes]),
            slots=np.array([seats.samples.starts, np.r_[seats.absorption_rows(form.absorbs), 0]]),
            starts=seats.parts.starts,
            samples=seats.samples.spread(sample_table(form, design, rows), padding),
            table=seats.parts.spread(design.table),
            own_rows=own_rows,
            shared_rows=shared_rows,
            kinetic_rows=local(by_slot, 3 * seats.slots.rows),
            columns=columns,
            kinds=seats.kinds,
            shift_positions=form.shift_positions,
            poles=form.poles,
            logged=form.scale.positive,
        )

    def _shared_columns(self) -> tuple[pd.DataFrame, Array]:
        """Sorted by cluster; and each subject's cluster."""
        groups, subjects = self.form.groups, self.design.subjects
        added = [
            (f"group_{name}", f"group_{name}_sd", 1.0, group)
            for name in self.kinetics * (groups > 1)
            for group in range(groups)
        ]
        added += [("covariate_effect", "covariate_sd", 1.0, -1)] * int(np.prod(self._acts))
        added += [(name, "", 1.0, -1) for name in self.kinetics]
        added = pd.DataFrame(added, columns=["effect", "parameter", "size", "group"])
        table = pd.concat([self.form.shared.assign(effect="shared"), added], ignore_index=True)
        source, group = np.nonzero(self.design.sources.shares)
        links = np.ones(len(group)), (group, groups + self.design.sources.subject[source])
        _, cluster = connected_components(sparse.coo_array(links, (groups + subjects,) * 2), False)
        count = cluster[:groups].max() + 1
        table["cluster"] = np.where(table["group"] < 0, count, cluster[table["group"]])
        return table.sort_values("cluster", kind="stable"), np.minimum(cluster[groups:], count - 1)

    def columns_of(self, effect: str) -> Array:
        """Where one of the PyMC model's variables lies in s."""
        return np.argsort(self.shared.index)[self.shared.sort_index()["effect"] == effect]

    def _part_rows(self) -> tuple[Array, _Entries]:
        """The parts' weights on the subjects' effects, and on s."""
        seats, entries = self.seats, self.design.matrix.tocoo()
        part, column, value = (x[entries.data != 0] for x in (*entries.coords, entries.data))
        own = column < len(seats.coefficients)
        first = LANES * seats.first_own[seats.subjects[seats.part_subject[part[own]]] // LANES]
        own_rows = in_lanes(seats.parts.rows, seats.linear.max())
        row = seats.parts.seats[part[own]] // LANES
        own_rows[row, seats.coefficients[column[own]] - first] = value[own]
        column = self.columns_of("shared")[column[~own] - len(seats.coefficients)]
        every = np.arange(len(seats.part_subject))
        terms = [(part[~own], column, value[~own]), (every, len(self.shared), self.design.offset)]
        terms += [
            (every, c, x[self.design.source]) for k, c, x in self._covariate_terms() if k == 3
        ]
        part, column, value = _joined(terms)
        return own_rows, _Entries(seats.parts.seats[part], seats.part_subject[part], column, value)

    def _covariate_terms(self) -> list[tuple[int, int, Array]]:
        """A place among (log k, log τₐ, log γ, level), a column of s, and each source's weight."""
        columns, terms = self.columns_of("covariate_effect"), []
        for column, unit in zip(columns, np.eye(len(columns)), strict=True):
            value = {"covariate_effect": unit.reshape(self._acts), "covariate_sd": np.ones(())}
            moves = self.form.covariate_moves(value, self.design.sources.covariates)
            terms += [(k, column, x) for k, x in enumerate(moves) if np.any(x)]
        return terms

    def _slot_rows(self) -> _Entries:
        """The log kinetics' weights on s. A slot has three rows."""
        sources = self.design.sources
        every, (source, group) = np.arange(len(sources.subject)), np.nonzero(sources.shares)
        terms: list[Any] = [(every, k, len(self.shared), x) for k, x in enumerate(self.centres)]
        terms += [(every, *x) for x in self._covariate_terms() if x[0] < 3]
        for k, name in enumerate(self.kinetics):
            terms.append((every, k, self.moved[k], 1.0))
            if self.form.groups > 1:
                columns = self.columns_of(f"group_{name}")[group]
                terms.append((source, k, columns, sources.shares[source, group]))
        source, k, column, value = _joined(terms)
        row, lane = np.divmod(self.seats.slots.seats[source], LANES)
        return _Entries(LANES * (3 * row + k) + lane, sources.subject[source], column, value)

    def _local(self, *matrices: _Entries) -> tuple[Array, Array, Callable[..., Array]]:
        """The columns of s that each subject uses, with the 1 last in their block; each block's
        width; and a function that lays a matrix out in those columns."""
        seats, size = self.seats, len(self.shared) + 1
        keys = [x.subject * size + x.column for x in matrices]
        pairs = np.union1d(np.concatenate(keys), size * np.arange(len(seats.subjects)) + size - 1)
        subject, column = np.divmod(pairs, size)
        seated = Seated(subject, seats.subjects, seats.blocks)
        (block, lane), widths = np.divmod(seats.subjects[subject], LANES), np.diff(seated.starts)
        places = LANES * np.where(column < size - 1, seated.rank, widths[block] - 1) + lane
        columns = np.full((seats.blocks, LANES * widths.max()), size - 1)
        columns[block, places] = column

        def local(entries: _Entries, rows: int) -> Array:
            result = in_lanes(rows, widths.max())
            pair = np.searchsorted(pairs, entries.subject * size + entries.column)
            result[entries.seat // LANES, places[pair]] = entries.value
            return result

        return columns, widths, local

    def state(self, h: Array) -> State:
        """With every effect at 0. A sample that only pads is wild, so that its SD is constant."""
        samples, blocks = self.seats.samples, self.seats.blocks
        wild = in_lanes(samples.rows + blocks)
        wild[: LANES * samples.rows] = samples.spread(np.zeros(len(samples.seats)), 1.0)
        shared = np.r_[np.zeros(len(self.shared)), 1.0]
        effects, white = in_lanes(2, len(self.seats.kinds))
        curve, density = in_lanes(samples.rows), in_lanes(blocks)
        return State(np.array(h), shared, effects, wild, white, curve, density)

    def offsets(self) -> Offsets:
        seats = self.seats
        rows = seats.parts.rows, 3 * seats.slots.rows, seats.samples.rows
        return Offsets(*map(in_lanes, rows), stretch=np.ones(3))

    def factor(self) -> Factor:
        own, rows = len(self.seats.kinds), self.seats.samples.rows
        root, constant = in_lanes(own, self.most_effects), in_lanes(self.seats.blocks)
        inverse_sd, precision = in_lanes(2, rows)
        return Factor(
            root, inverse_sd, precision, in_lanes(own), np.empty((LEVEL, LEVEL)), constant
        )

    def work(self) -> Work:
        seats = self.seats
        effects = max(len(seats.kinds), self.layout.columns.shape[1] // LANES * self.most_effects)
        parts, samples = in_lanes(WORK_ROWS, seats.parts.rows), in_lanes(2, seats.samples.rows)
        return Work(parts, samples, in_lanes(3, 3 * seats.slots.rows), in_lanes(effects))

    def standardised(self, h: Array, shared: Array, effects: Array) -> dict[str, Array]:
        """Draws, which lead each array, as the PyMC model's effects."""
        seats, form = self.seats, self.form
        value = {name: x for name, x in named(h).items() if name in form.usual_priors()}
        rates, effects = effects[:, seats.rates], effects.copy()
        effects[:, seats.levels] -= h[:, [SLOPE]] * rates
        x = np.hstack([effects[:, seats.coefficients], shared[:, self.columns_of("shared")]])
        found = form.standardised(value, form.shift_roots(value), x, self.design)
        found["subject_rate"] = rates / value["rate_sd"][:, None]
        for k, name in enumerate(self.kinetics[1:]):
            own = effects[:, seats.absorptions + LANES * k]
            found[f"occasion_{name}"] = own / value[f"{name}_sd"][:, None]
        for name, sd in self._scaled_effects().items():
            found[name] = shared[:, self.columns_of(name)] / value[sd][:, None]
        if "covariate_effect" in found:
            found["covariate_effect"] = found["covariate_effect"].reshape(-1, *self._acts)
        return found

    def _scaled_effects(self) -> dict[str, str]:
        """Those in s that have one SD each, and its name."""
        table = self.shared[~self.shared["effect"].isin(["shared", *KINETICS])]
        return dict(zip(table["effect"], table["parameter"], strict=True))

    def population(self, value: Mapping[str, Array]) -> tuple[Array, Array]:
        """h and s, from draws of the PyMC model's variables."""
        h = vector({x: y for x, y in value.items() if x in NAMES})
        shared = np.ones((len(h), len(self.shared) + 1))
        shared[:, self.columns_of("shared")] = value["shared"] * self.form.shared_sds(value)
        shared[:, self.moved] = (h[:, :3] - self.centres)[:, : len(self.moved)]
        for name, sd in self._scaled_effects().items():
            shared[:, self.columns_of(name)] = value[name].reshape(len(h), -1) * value[sd][:, None]
        return h, shared
