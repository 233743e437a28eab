"""One simulated trial: its patients' arrival, doses and follow-up."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....data.responses.outcomes import ESCALATION, EVALUABLE, PENDING
from ....models.arrays import Array
from ....models.dose_response.rows import MISSING, Row
from ..course import Patient
from ..design.design import Design
from ..trial import Trial
from .patients import Scenario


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
    """One stratum of one trial. Arrays are NaN after its end, as is `selected` for none."""

    dose: Array
    response: Array
    others: Array  # by patient and further outcome
    selected: Any
    target: Any
    duration: float


class _Arm:
    """A stratum's patients, drawn before any is treated, and its own time."""

    def __init__(self, given: Row, truth: Scenario, size: int, rng: np.random.Generator) -> None:
        self.given, self.truth = given, truth
        self.quantiles = rng.random(size).tolist()
        self.treated: list[Patient] = []  # with their outcomes
        self.now = self.end = 0.0
        self.unsafe = False

    def draw(self, clock: Clock | None, rng: np.random.Generator) -> None:
        size = len(self.quantiles)
        self.gaps, self.onsets = clock.draw(size, rng) if clock else ([0.0] * size, [0.0] * size)
        self.further = self.truth.quantiles(self.quantiles, rng) if self.truth.others else None

    def next_arrival(self) -> tuple[float, int]:
        return self.now + self.gaps[len(self.treated)], len(self.treated)

    def run(self, trial: Trial) -> Run:
        design = trial.design
        trial.turn_to(self.given)
        aims = trial.has_target or design.selects_by_utility or design.model.tradeoff
        chooses = aims or (design.escalates and design.model.target_response)
        selected = trial.select() if chooses and not self.unsafe else None
        shape, size, count = design.doses.shape[1:], len(self.quantiles), len(self.treated)
        selected = np.full(shape, np.nan) if selected is None else selected
        target = trial.posterior.target_median() if trial.has_target else math.nan
        doses, responses = np.full((size, *shape), np.nan), np.full(size, np.nan)
        others = np.full((size, len(self.truth.others)), np.nan)
        if count:
            doses[:count], responses[:count], *_ = zip(*self.treated, strict=True)
            others[:count] = [x.others for x in self.treated]
        by_rule = design.model.escalation == "rules"
        return Run(doses, responses, others, selected, selected if by_rule else target, self.end)


def run_trial(
    design: Design,
    history: Sequence[Patient],
    truths: Mapping[Row, Scenario],
    clock: Clock | None,
    size: int,
    seed: int,
    number: int,
) -> list[Run]:
    """A design that weighs pending patients never pauses. Any other waits for each cohort.

    Each stratum takes up to `size` patients, and they take turns in the order of time.
    """
    rng = np.random.default_rng([seed, number])
    arms = [_Arm(given, truth, size, rng) for given, truth in truths.items()]
    trial = Trial(design, random_seed=int(rng.integers(2**31)))
    for arm in arms:
        arm.draw(clock, rng)
    if history:
        trial.add(history)
    window = clock.window if clock else 0.0
    followed = window if design.weighs_pending else math.nan
    delays = design.weighs_pending or bool(clock and len(arms) > 1)
    pending: dict[int, tuple[Patient, float, float]] = {}  # by place: the outcome, start and end
    enrolled = len(history)

    def follow(time: float) -> None:
        news = {
            k: x if end <= time else _so_far(x, time - start)
            for k, (x, start, end) in pending.items()
        }
        for place in (k for k, x in news.items() if x.status != PENDING):
            del pending[place]
        trial.revise(news)

    enrolling = list(arms)
    while enrolling:
        arm = min(enrolling, key=_Arm.next_arrival) if len(enrolling) > 1 else enrolling[0]
        first = len(arm.treated)
        if pending:
            follow(arm.now + arm.gaps[first])
        if arm.given != trial.given:
            trial.turn_to(arm.given)
        decision = trial.decide()
        if (dose := decision.dose) is None:
            arm.unsafe = decision.unsafe
            enrolling.remove(arm)
            continue
        label = f"simulated at {first}" if history else first
        for k in range(first, min(first + decision.cohort_size, size)):
            lot = seed, number, k + 1, *(arms.index(arm),) * (len(arms) > 1)
            response = arm.truth.first.respond(dose, arm.quantiles[k], lot)
            others = arm.truth.respond(dose, arm.further[k], lot) if arm.further else ()
            fields = label, None, EVALUABLE, ESCALATION, followed, others, arm.given
            arm.treated.append(Patient(dose, response, *fields))
            arm.now += arm.gaps[k]
            end = arm.now + (arm.onsets[k] if response else window)
            arm.end = max(arm.end, end)
            if delays:
                pending[enrolled] = arm.treated[-1], arm.now, end
            enrolled += 1
        cohort = arm.treated[first:]
        trial.add([_so_far(x, 0.0) for x in cohort] if delays else cohort)
        arm.now = arm.now if design.weighs_pending else arm.end
        if len(arm.treated) == size:
            enrolling.remove(arm)
    follow(math.inf)
    return [arm.run(trial) for arm in arms]


def _so_far(patient: Patient, time: float) -> Patient:
    """A design with no window is told no follow-up."""
    dose, _, cohort, _, _, role, followed, others, given = patient
    follow_up = time if followed == followed else followed
    unknown = (MISSING,) * len(others)
    return Patient(dose, math.nan, cohort, None, PENDING, role, follow_up, unknown, given)
