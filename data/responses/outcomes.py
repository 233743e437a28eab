"""The outcomes of an assay or a trial, as the designs take them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..errors import DataError
from ..tables.cells import Floats
from ..tables.table import Table

MOST_SUBJECTS = 5_000_000
EVALUABLE, PENDING, NOT_EVALUABLE = STATUSES = ("evaluable", "pending", "not evaluable")
ESCALATION, BACKFILL, PLACEBO = ROLES = ("escalation", "backfill", "placebo")


@dataclass(frozen=True, eq=False)
class Responses:
    """`outcomes` has dose and response, and cohort if given, with a row for each subject.

    `columns` gives the header that was taken for each purpose, and `unused` lists the others.
    A trial's file also gives `patients`: everyone, in time order, with a status and a role.
    `outcomes` then holds those whose outcome is known.

    In an assay of several curves, `outcomes` has a group, which is "" for a control common to all.
    `tanks` keeps grouped rows as they were: dose, response (the number affected), n and any group.
    `log_base` is the base of doses that were written as logarithms, where a control's is -inf.
    """

    outcomes: pd.DataFrame
    notes: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    name: str = "assay"
    columns: dict[str, str] = field(default_factory=dict)
    unused: tuple[str, ...] = ()
    patients: pd.DataFrame | None = None
    tanks: pd.DataFrame | None = None
    log_base: float | None = None
    # Reads the same source under a trial's stricter rules, given the protocol's columns.
    as_trial: Callable[..., Responses] | None = field(default=None, init=False, repr=False)

    @property
    def groups(self) -> list[str] | None:
        """The curves' names, in the file's order."""
        if "group" not in self.outcomes:
            return None
        return [name for name in self.outcomes["group"].unique() if name]

    @property
    def account(self) -> str:
        """Which column was taken for what, and which were not used."""
        taken = ", ".join(f"{role} from {header!r}" for role, header in self.columns.items())
        unused = ", ".join(map(repr, self.unused))
        rest = f"Not used: {unused}." if unused else "Every column was used."
        return f"Read {taken}. {rest}" if taken else ""

    def require_one_curve(self, advice: str) -> None:
        if self.groups is not None:
            curves = f"the responses have the curves {self.groups[:8]}"
            raise DataError(f"{curves}: {advice}, or pool them with group=False")

    def __repr__(self) -> str:
        rows = self.outcomes if self.patients is None else self.patients
        head = f"{self.name}: {len(rows)} subjects at {rows['dose'].nunique()} doses"
        if groups := self.groups:
            head += f", in {len(groups)} groups"
        return "\n".join([head, *(f"  - {x}" for x in (self.account, *self.notes) if x)])


def check_groups(table: Table, size: Floats, affected: Floats, source: str = "") -> None:
    """Each row is `size` subjects, of whom some were `affected`. `source` names a sum's columns."""
    header, response = source or table.columns["n"], table.columns["response"]
    table.refuse(~(size >= 0) | (size % 1 != 0), header, "must be a whole number of subjects")
    if "%" in table.unit("response"):
        raise DataError(f"column {response!r} holds percentages: give the number affected")
    bad = (affected % 1 > 0) | (affected < 0) | (affected > size)
    problem = f"must be a whole number from 0 to {header!r}; pass n=False if rows are not groups"
    table.refuse(bad, response, problem)
    table.set_aside(size == 0, "with no subjects")
    if (total := size[table.kept].sum()) > MOST_SUBJECTS:
        raise DataError(f"{total:,.0f} subjects is more than the limit of {MOST_SUBJECTS:,}")
    table.notes.append(f"Read each row as {header!r} subjects, of whom {response!r} responded.")


def ungrouped(rows: pd.DataFrame, size: Floats) -> pd.DataFrame:
    """A row for each subject. Those who responded come first in their group."""
    counts = size.astype(int)
    source = np.repeat(np.arange(len(rows)), counts)
    place = np.arange(len(source)) - (np.cumsum(counts) - counts)[source]
    affected = rows["response"].to_numpy()[source]
    return rows.iloc[source].assign(response=np.where(np.isnan(affected), np.nan, place < affected))
