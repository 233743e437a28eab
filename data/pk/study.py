"""A concentration study, as the models take it."""

from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True, eq=False)
class Study:
    """Tidy samples, and an account of everything that was changed on the way.

    `samples` has subject, time (after the dose), concentration and censored, and dose and group
    if the study has them. A censored row holds its limit as the concentration. The index is the
    row in the source: a file's line number, or a DataFrame's label.

    `predose` holds, in the same columns, the zeros at or before the dose, which no model uses.
    `columns` and `units` give each column's name in the source and its unit, where known.
    """

    samples: pd.DataFrame
    predose: pd.DataFrame
    notes: tuple[str, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    name: str = "study"
    route: str | None = None
    infusion_time: float | None = None
    factors: pd.DataFrame | None = None

    def label(self, column: str) -> str:
        """A column's name with its unit, for an axis or a table."""
        return f"{column} ({self.units[column]})" if column in self.units else column

    def __repr__(self) -> str:
        subjects = self.samples["subject"].nunique()
        censored = self.samples["censored"].sum()
        head = f"{self.name}: {len(self.samples)} samples from {subjects} subjects"
        head += f", {censored} censored" if censored else ""
        return "\n".join([head, *(f"  - {note}" for note in self.notes)])
