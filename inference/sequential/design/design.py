"""A protocol: the models, the doses on offer, and how the next one is chosen."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ....data import DataError
from ....data.recipes import remembered
from ....data.responses.patients import OPTIONS
from ....data.tables.clock import hours_in
from ....models import DoseResponse
from ....models.arrays import Array
from ....models.dose_response import doses as ordered
from ....models.dose_response.doses import Dose, dose_text
from ....models.dose_response.rows import Row
from ...seeds import chosen_seed
from . import arguments
from .comparators import RuleBased
from .rules import Rule, WaitForCohort
from .utilities import THERAPEUTIC, Utility, highest

MOST_DOSES, MOST_PARTICLES = 2000, 1_000_000
_TOKEN = 1e-3  # of the next dose: a lowest dose this small may stand for placebo
_USUAL_DAYS = (14, 200)  # the windows whose unit can be taken from the follow-up's


def check_particles(particles: int) -> None:
    if not 20 <= particles <= MOST_PARTICLES:
        raise ValueError(f"the number of particles must be from 20 to {MOST_PARTICLES:,}")


def dose_grid(model: DoseResponse, dose_range: Sequence[float], size: int) -> Array:
    """Doses spread evenly on the model's own scale."""
    low, high = dose_range
    if not model.log_dose:
        return np.linspace(low, high, size)
    if low:
        return np.geomspace(low, high, size)
    return np.r_[0, np.geomspace(high / 1000, high, size - 1)]


@dataclass(frozen=True, init=False, eq=False)
class Design:
    """An immutable protocol, which any number of trials can follow.

    `model` is a `DoseResponse`, `BOIN` or `ThreePlusThree`; or a list or dict of rival models, with
    prior `weights` that make them a mixture. `doses` is a list of doses, or a tuple (lowest,
    highest) for any dose between; by default, any in the model's range. A dose of two drugs is a
    pair. `utility` is a name from `UTILITIES`, or a function of a `Lookahead`.

    If the model has strata, `given` may name the one that the trial is about. Patients of any other
    are then history, and may have had any dose.

    `cost` is the price of a response of 1, such as a death, where the best dose's utility is 1.

    Each cohort gets one dose. `cohort_size` is a number, or one for each dose. From the first
    toxicity on, it is at least `cohort_size_after_toxicity`.

    An escalation model brings its usual safety rules: `rules` adds to them or replaces one of the
    same name, and `without` names those to drop. `interval` is the responses that count as on
    target; for a binary response it defaults to the target ± 0.075.

    `window` is the time in which a toxicity counts: a number, or text such as "4 weeks". `placebo`
    is the dose that stands for none. `other_doses` admits patients at doses that are not listed.
    `columns` holds options for reading the trial's table.
    """

    models: arguments.Models
    weights: Array
    doses: Array
    continuous: bool
    dose_range: tuple[float, float]
    utility: Utility
    cost: float
    rules: tuple[Rule, ...]
    escalates: bool
    interval: tuple[float, float] | None
    cohort_sizes: dict[Dose, int]
    cohort_size_after_toxicity: int
    window: Any
    window_unit: str
    placebo: float | None
    other_doses: bool
    columns: Mapping[str, Any]
    given: Row
    particles: int
    random_seed: int

    @remembered
    def __init__(
        self,
        model: Any,
        doses: Any = None,
        utility: str | Utility | None = None,
        rules: Sequence[Rule] = (),
        without: str | Sequence[str] = (),
        cohort_size: int | Sequence[int] | None = None,
        *,
        cost: float = 0.0,
        cohort_size_after_toxicity: int = 1,
        weights: Sequence[float] | None = None,
        interval: tuple[float, float] | None = None,
        window: float | str | None = None,
        placebo: float | None = None,
        other_doses: bool = False,
        columns: Mapping[str, Any] | None = None,
        given: Mapping[str, Any] | None = None,
        particles: int = 2000,
        random_seed: int = 0,
    ) -> None:
        models = arguments.named_models(model)
        first = next(iter(models.values()))
        rows = first.rows
        if doses is None:
            doses = first.dose_range if first.doses is None else first.doses
        continuous = isinstance(doses, tuple) and len(doses) == 2 and not first.escalation
        continuous = continuous and rows.drugs == 1
        listed = arguments.listed_doses(doses, rows.drugs)
        nothing = ordered.at(listed, 0.0)
        if placebo is None and first.escalation and nothing.any() and not first.takes(0.0):
            placebo = 0.0
        sizes = arguments.cohort_sizes(cohort_size, first, listed, placebo)
        listed = listed[~ordered.at(listed, placebo)]
        if not 1 + continuous <= len(listed) <= MOST_DOSES:
            raise ValueError(f"doses must be (lowest, highest), or a list of 1 to {MOST_DOSES:,}")
        for rival in models.values():
            rival.check_doses(ordered.listed(listed))
        if placebo is not None and not (
            -np.inf < placebo < listed.min() or placebo == 0 == listed.min()
        ):
            raise ValueError(f"the placebo must be below every dose, not {placebo:g}")
        if continuous and (rules or window):
            raise ValueError("rules and a window need a list of doses, not a range")
        if window is not None and first.outcomes != "binary":
            raise ValueError("a window needs a binary response")
        if cost and not (0 < cost < np.inf and first.outcomes == "binary"):
            raise ValueError("a cost must be a number of at least 0, and needs a binary response")
        if any(getattr(x, "columns", ()) for x in models.values()):
            raise ValueError("a design takes subjects singly, so its model cannot be overdispersed")
        options = [*OPTIONS, *(rows.outcomes if rows.others else ()), *rows.strata]
        for name in set(columns or ()) - set(options):
            raise ValueError(f"columns: {name!r} is not one of {options}")
        check_particles(particles)
        ends = [*listed.ravel(), *(end for x in models.values() for end in x.dose_range or ())]
        listed = dose_grid(first, (listed[0], listed[-1]), 33) if continuous else listed
        listed.flags.writeable = False
        escalates = bool(first.escalation or window or any(getattr(x, "guards", 0) for x in rules))
        if escalates and not rows.knows_toxicity:
            raise ValueError(f"give DoseResponse toxicity=, as one of {list(rows.outcomes)}")
        self.__dict__.update(
            models=models,
            weights=arguments.rival_weights(weights, len(models)),
            doses=listed,
            continuous=continuous,
            dose_range=(float(min(ends)), float(max(ends))),
            utility=arguments.chosen_utility(utility, models),
            cost=cost,
            rules=arguments.with_default_rules(rules, without, models, listed, escalates),
            escalates=escalates and first.outcomes == "binary",
            interval=arguments.target_interval(interval, first),
            cohort_sizes=sizes,
            cohort_size_after_toxicity=arguments.one_cohort_size(cohort_size_after_toxicity),
            **arguments.window_fields(window),
            placebo=placebo,
            other_doses=other_doses,
            columns=dict(columns or {}),
            given=(),
            particles=particles,
            random_seed=chosen_seed(random_seed),
        )
        self.__dict__.update(given=self.stratum(given) if given else ())

    def stratum(self, given: Mapping[str, Any]) -> Row:
        """The values of the strata, as the models take them."""
        coded = self.model.rows.coded(given)
        for model in self.models.values() if coded else ():
            model.declared.check_strata(coded)
        return coded

    @cached_property
    def model(self) -> DoseResponse:
        """The model, or the first of the rivals."""
        return next(iter(self.models.values()))

    @cached_property
    def least_dose(self) -> float | None:
        """If the models are in log dose, the least that a target is taken to be."""
        if not all(x.log_dose for x in self.models.values()):
            return None
        return self.dose_range[0] or self.doses[self.doses > 0].min(initial=self.dose_range[1]) / 3

    @property
    def name(self) -> str:
        return " or ".join(self.models)

    @property
    def selects_by_utility(self) -> bool:
        """Whether the utility seeks the target dose itself, and not information."""
        return self.utility in THERAPEUTIC or self.utility is highest

    @property
    def utility_name(self) -> str:
        return getattr(self.utility, "__name__", "utility")

    @cached_property
    def avoids_chance(self) -> bool:
        """Whether its decisions must not depend on a seed."""
        return bool(self.rules) or self.model.rows.wide

    @cached_property
    def limits(self) -> dict[str, float]:
        """Of several outcomes, the limit that a rule sets on each."""
        rows = self.model.rows
        rules = [x for x in self.rules if getattr(x, "limit", None) and rows.others]
        own: Any = {rows.outcomes[rows.place(x.outcome)]: vars(x)["limit"] for x in rules}
        return dict(self.model.limits) | own

    @cached_property
    def shared(self) -> dict[Any, Any]:
        """Tables on fixed nodes, which every trial of this design can reuse."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"shared": {}}

    @cached_property
    def levels(self) -> dict[Dose, int]:
        """Each dose's place in the list."""
        return {dose: place for place, dose in enumerate(ordered.listed(self.doses))}

    @property
    def no_dose(self) -> Dose:
        """What a patient on placebo has."""
        return ordered.as_dose(np.full(self.doses.shape[1:], self.placebo or 0.0))

    @cached_property
    def cohort_size(self) -> int:
        """The largest, which the information utilities look ahead to."""
        return max(*self.cohort_sizes.values(), self.cohort_size_after_toxicity)

    def size_at(self, dose: Dose, after_toxicity: bool) -> int:
        size = self.cohort_sizes.get(dose, self.cohort_size)
        return max(size, self.cohort_size_after_toxicity) if after_toxicity else size

    def active_size(self, dose: Dose, after_toxicity: bool) -> int:
        """The places in a cohort that are not for placebo, which its size may include."""
        size = self.size_at(dose, after_toxicity)
        return size if self.placebo is None else max(min(size, 3), math.ceil(2 * size / 3))

    def enough(self, dose: Dose, after_toxicity: bool) -> int:
        """The evaluable patients that a cohort needs before the dose can rise."""
        return self._stated_enough or self.active_size(dose, after_toxicity)

    @cached_property
    def _stated_enough(self) -> int | None:
        return next((x.subjects for x in self.rules if isinstance(x, WaitForCohort)), None)

    @cached_property
    def weighs_pending(self) -> bool:
        return self.window is not None and not isinstance(self.model, RuleBased)

    def informs(self, dose: Dose) -> bool:
        """Whether a patient at this dose enters the posterior. Not all models take a placebo."""
        if dose in self.levels or dose != self.no_dose:
            return True
        return not self.escalates or all(x.takes(dose) for x in self.models.values())

    @cached_property
    def may_have_placebo(self) -> bool:
        """Whether the lowest dose is a token one, which some protocols list for placebo."""
        if (
            not self.escalates
            or self.placebo is not None
            or len(self.doses) < 2
            or self.doses.ndim > 1
        ):
            return False
        lowest, second, *_ = self.doses
        return 0 <= lowest <= _TOKEN * second and (np.diff(self.doses) != 1).any()

    def with_placebo(self) -> Self:
        """The same design, with its lowest dose as the placebo."""
        twin = copy(self)
        for name in "levels", "may_have_placebo":
            vars(twin).pop(name, None)
        vars(twin).update(placebo=float(self.doses[0]), doses=self.doses[1:])
        return twin

    def window_units(self, unit: str, header: str) -> float:
        """A follow-up's unit in the window's. Where only one states a unit, it is both's."""
        if not unit:
            return 1.0
        days = (730.5 if unit.startswith("month") else hours_in(unit) or math.nan) / 24
        if self.window_unit and days > 0:
            return days
        if not _USUAL_DAYS[0] <= self.window * days <= _USUAL_DAYS[1]:
            problem = f"column {header!r} is in {unit}, which may not be the window's unit"
            raise DataError(f'{problem}: state that, as in window = "{self.window:g} days"')
        return 1.0

    def __repr__(self) -> str:
        span = f"{dose_text(min(self.levels))} to {dose_text(max(self.levels))}"
        doses = f"{'any dose' if self.continuous else f'{len(self.doses)} doses'} from {span}"
        sizes = " to ".join(map(str, sorted({min(self.cohort_sizes.values()), self.cohort_size})))
        parts = [self.name, doses, f"utility {self.utility_name}", f"cohorts of {sizes}"]
        parts += [f"window {self.window:g} {self.window_unit}".strip()] if self.window else []
        parts += [] if self.placebo is None else [f"placebo {self.placebo:g}"]
        parts += [self.model.rows.described(self.given)] if self.given else []
        rules = "".join(f"\n  {rule.name}: {rule.describe(self)}" for rule in self.rules)
        return f"Design: {'; '.join(parts)}{rules}"


def as_design(design: Design | RuleBased) -> Design:
    return design if isinstance(design, Design) else Design(design)
