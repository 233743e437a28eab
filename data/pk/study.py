"""A concentration study, as the models take it."""

from dataclasses import dataclass, field

import pandas as pd

from .tidy import single_doses, with_clock


@dataclass(frozen=True, eq=False)
class Study:
    """Tidy samples, and an account of everything that was changed on the way.

    `samples` has subject, time (since the last dose), study_time (on the clock of the doses),
    concentration and censored; and dose, group and occasion if the study has them. A censored row
    holds its limit as the concentration; `above`, if present, marks the upper limits. The index is
    the row in the source: a file's line number, or a DataFrame's label.

    `doses` has subject, time, amount, duration, route, occasion, interval and reset. An occasion
    has its own clock and starts from no drug. A dose with an interval has also been given at that
    interval for ever before, and one that resets ends the count of earlier doses. If no doses are
    given, each profile is an occasion with one.

    `covariates` has a row for each subject, under the source's headers. Those that are `changing`
    within a subject are at their baseline. `samples` has the `period`, if there are several.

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
    doses: pd.DataFrame = None  # pyright: ignore[reportAssignmentType]
    covariates: pd.DataFrame = field(default_factory=pd.DataFrame)
    changing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.doses is None:
            samples, predose = with_clock(self.samples, self.predose, self.route)
            doses = single_doses(samples, self.route or "", self.infusion_time or 0.0)
            for name, table in ("samples", samples), ("predose", predose), ("doses", doses):
                object.__setattr__(self, name, table)

    def label(self, column: str) -> str:
        """A column's name with its unit, for an axis or a table."""
        return f"{column} ({self.units[column]})" if column in self.units else column

    def __repr__(self) -> str:
        subjects = self.samples["subject"].nunique()
        censored = self.samples["censored"].sum()
        head = f"{self.name}: {len(self.samples)} samples from {subjects} subjects"
        head += f", {censored} censored" if censored else ""
        return "\n".join([head, *(f"  - {note}" for note in self.notes)])
