"""What a rule is told about a trial."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from ....models.arrays import Array
from ....models.dose_response.doses import Dose
from .lookahead import Lookahead


class Tally(NamedTuple):
    """Evaluable subjects and their summed responses, at each dose."""

    subjects: Array
    responses: Array


class Progress(NamedTuple):
    """How near the current cohort is to having the `needed` evaluable patients.

    Where `partial`, a pending patient adds to the `evidence` the share of the window that has
    passed. `places` counts those who are or may become evaluable, and `awaited` names the pending.
    """

    needed: int = 0
    evidence: float = 0.0
    places: int = 0
    awaited: tuple[Hashable, ...] = ()
    partial: bool = False


@dataclass(frozen=True)
class State:
    """`subjects` and `responses` total the evaluable escalation patients at each of `doses`.

    `pooled` adds the backfill to them, and `size` counts everyone treated. `last_dose` is the
    lowest in the last escalation cohort. `last_responses` are that cohort's and, until there are
    enough, those of the cohorts before it at that dose. Before the first they are None and empty.

    For the `final` selection, `last_dose` has the most that was tried of each drug. All the counts
    are of one stratum, and of the first outcome.
    """

    look: Lookahead
    doses: Array
    size: int
    subjects: Array
    responses: Array
    last_dose: Dose | None
    last_responses: tuple[float, ...]
    pooled: Tally
    pending: Array
    progress: Progress
    final: bool
    _of_outcome: Callable[[int], State]

    def of(self, outcome: str | None) -> State:
        """The same, with the counts of this outcome."""
        place = self.look.model.rows.place(outcome)
        return self._of_outcome(place) if place else self

    @property
    def tallies(self) -> tuple[Tally, Tally]:
        """Without and with the backfill. A rule heeds both, so that backfill cannot lift it."""
        return Tally(self.subjects, self.responses), self.pooled
