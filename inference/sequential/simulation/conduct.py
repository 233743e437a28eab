"""One simulated trial: its patients' arrival, doses and follow-up."""

import math
from typing import Any, NamedTuple

import numpy as np

from ....data.responses.outcomes import ESCALATION, EVALUABLE, PENDING
from ....models.arrays import Array
from ..design.design import Design
from ..ledger import Patient
from ..trial import Trial
from .patients import Truth


class Clock(NamedTuple):
    """Patients arrive at random, `accrual` in a unit of time, and are watched for the `window`.

    `onset` turns uniform quantiles into the times of toxicities, as shares of the window.
    """

    window: float
    accrual: float
    onset: Any = None

    def draw(self, size: int, rng: np.random.Generator) -> tuple[list[float], list[float]]:
        """The time before each arrival, and the time to each toxicity if there is one."""
        gaps = rng.exponential(1 / self.accrual, size)
        shares = rng.random(size)
        gaps[0] = 0
        shares = shares if self.onset is None else np.asarray(self.onset(shares), float)
        if shares.shape != gaps.shape or not ((shares >= 0) & (shares <= 1)).all():
            raise ValueError("onset must turn an array of quantiles into shares of the window")
        return gaps.tolist(), (self.window * shares).tolist()


class Run(NamedTuple):
    """One trial. Doses and responses are NaN after it ends; `selected` is NaN if there is none."""

    dose: Array
    response: Array
    selected: float
    target: float
    duration: float


def run_trial(
    design: Design, truth: Truth, clock: Clock | None, size: int, seed: int, number: int
) -> Run:
    """A design that weighs pending patients never pauses. Any other waits for each cohort."""
    rng = np.random.default_rng([seed, number])
    quantiles = rng.random(size).tolist()
    trial = Trial(design, random_seed=int(rng.integers(2**31)))
    gaps, onsets = clock.draw(size, rng) if clock else ([0.0] * size, [0.0] * size)
    window = clock.window if clock else 0.0
    followed = window if design.weighs_pending else math.nan
    treated: list[Patient] = []  # with their outcomes
    starts, ends = [], []
    pending: list[int] = []
    now, unsafe = 0.0, False

    def follow(time: float) -> None:
        news = {k: treated[k] for k in pending}
        pending[:] = [k for k in pending if ends[k] > time]
        trial.revise(news | {k: _so_far(treated[k], time - starts[k]) for k in pending})

    while (first := len(treated)) < size:
        if pending:
            follow(now + gaps[first])
        decision = trial.decide()
        if (dose := decision.dose) is None:
            unsafe = decision.unsafe
            break
        places = range(first, min(first + decision.cohort_size, size))
        for k in places:
            now += gaps[k]
            response = truth.respond(dose, quantiles[k], (seed, number, k + 1))
            treated.append(Patient(dose, response, first, None, EVALUABLE, ESCALATION, followed))
            starts.append(now)
            ends.append(now + (onsets[k] if response else window))
        if design.weighs_pending:
            trial.add([_so_far(x, 0.0) for x in treated[first:]])
            pending += places
        else:
            trial.add(treated[first:])
            now = max(ends[first:])
    follow(math.inf)
    chooses = trial.has_target or design.selects_by_utility
    selected = trial.select() if chooses and not unsafe else None
    selected = math.nan if selected is None else selected
    target = trial.posterior.target_median() if trial.has_target else math.nan
    doses, responses = np.full((2, size), np.nan)
    doses[: len(treated)] = [x.dose for x in treated]
    responses[: len(treated)] = [x.response for x in treated]
    by_rule = design.model.escalation == "rules"
    return Run(doses, responses, selected, selected if by_rule else target, max(ends, default=0.0))


def _so_far(patient: Patient, follow_up: float) -> Patient:
    return Patient(patient.dose, math.nan, patient.cohort, None, PENDING, ESCALATION, follow_up)
