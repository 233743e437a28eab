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
from ....data.tables.clock import hours_in, to_hours
from ....models import DoseResponse
from ....models.arrays import Array
from ....models.dose_response import doses as ordered
from ....models.dose_response.doses import Dose, amounts, dose_text
from ....models.dose_response.rows import Row
from ...seeds import chosen_seed
from .comparators import Follow, RuleBased
from .rules import DEFAULT_RULES, Rule, StartAt, WaitForCohort
from .utilities import TARGETED, THERAPEUTIC, UTILITIES, Utility, highest

type Models = Mapping[str, Any]  # each a `DoseResponse`, or one `RuleBased`

MOST_DOSES, MOST_COHORT, MOST_PARTICLES = 2000, 100, 1_000_000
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

    models: Models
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
        models = _named(model)
        first = next(iter(models.values()))
        rows = first.rows
        if doses is None:
            doses = first.dose_range if first.doses is None else first.doses
        continuous = isinstance(doses, tuple) and len(doses) == 2 and not first.escalation
        continuous = continuous and rows.drugs == 1
        listed = _listed(doses, rows.drugs)
        nothing = ordered.at(listed, 0.0)
        if placebo is None and first.escalation and nothing.any() and not first.takes(0.0):
            placebo = 0.0
        sizes = _cohort_sizes(cohort_size, first, listed, placebo)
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
            weights=_weights(weights, len(models)),
            doses=listed,
            continuous=continuous,
            dose_range=(float(min(ends)), float(max(ends))),
            utility=_utility(utility, models),
            cost=cost,
            rules=_rules(rules, without, models, listed, escalates),
            escalates=escalates and first.outcomes == "binary",
            interval=_interval(interval, first),
            cohort_sizes=sizes,
            cohort_size_after_toxicity=_cohort_size(cohort_size_after_toxicity),
            **_window(window),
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


def _named(model: Any) -> Models:
    rivals = list(model.values()) if isinstance(model, Mapping) else model
    rivals = rivals if isinstance(rivals, Sequence) else [rivals]
    kinds = DoseResponse | RuleBased if len(rivals) == 1 else DoseResponse
    if not rivals or not all(isinstance(rival, kinds) for rival in rivals):
        raise TypeError("a design takes a DoseResponse, a list of them, BOIN or ThreePlusThree")
    if len({rival.outcomes for rival in rivals}) > 1:
        raise ValueError("rival models must have the same kind of response")
    if any(not x.rows.matches(rivals[0].rows) for x in rivals):
        raise ValueError("rival models must have the same drugs, outcomes and strata")
    names = list(model) if isinstance(model, Mapping) else [rival.name for rival in rivals]
    return dict(zip(distinct_names(names), rivals, strict=True))


def distinct_names(names: list[str]) -> list[str]:
    repeated = len(set(names)) < len(names)
    return [f"{name} {number}" for number, name in enumerate(names, 1)] if repeated else names


def _listed(doses: Any, drugs: int) -> Array:
    """One drug's doses in order, or combinations as they are given."""
    try:
        found = np.array(() if doses is None else doses, float)
    except ValueError:
        found = np.zeros((0, 0))
    if drugs == 1 and found.ndim <= 1:
        return np.unique(found)
    if drugs == 1 or found.shape[1:] != (drugs,):
        shape = "one number" if drugs == 1 else f"{drugs} numbers, one for each drug"
        raise ValueError(f"doses must be a list, and the model takes a dose as {shape}")
    return np.array(list(dict.fromkeys(ordered.listed(found)))).reshape(-1, drugs)


def _weights(given: Any, count: int) -> Array:
    weights = np.ones(count) if given is None else np.array(given, float)
    if weights.shape != (count,) or not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError(f"weights needs a number above 0 for each of the {count} models")
    return weights / weights.sum()


def _cohort_size(size: Any) -> int:
    if size not in range(1, MOST_COHORT + 1):
        raise ValueError(f"cohort_size must be a whole number from 1 to {MOST_COHORT}")
    return int(size)


def _cohort_sizes(given: Any, model: Any, doses: Array, placebo: Any) -> dict[Dose, int]:
    given = getattr(model, "cohort_size", 1) if given is None else given
    doses = doses if np.size(given) == len(doses) else doses[~ordered.at(doses, placebo)]
    if np.ndim(given) and np.shape(given) != (len(doses),):
        raise ValueError(f"cohort_size needs one number, or one for each of the {len(doses)} doses")
    sizes = zip(ordered.listed(doses), np.broadcast_to(given, len(doses)).tolist(), strict=True)
    return {dose: _cohort_size(size) for dose, size in sizes if set(amounts(dose)) != {placebo}}


def _window(given: Any) -> dict[str, Any]:
    """A window with a unit is kept in days."""
    window = to_hours(given) / 24 if isinstance(given, str) else given
    if window is not None and not 0 < window < np.inf:
        raise ValueError(f'window must be a time above 0, such as 28 or "4 weeks", not {given!r}')
    return {"window": window, "window_unit": "days" if isinstance(given, str) else ""}


def _rules(
    added: Sequence[Rule], without: Any, models: Models, doses: Array, escalates: bool
) -> tuple[Rule, ...]:
    if not all(isinstance(rule, Rule) for rule in added):
        raise TypeError("rules must be a list of Rule objects, such as MaxSubjects(30)")
    usual = [rule for x in models.values() for rule in DEFAULT_RULES[x.escalation]]
    defaults = {rule.name: rule for rule in usual + [WaitForCohort()] * escalates}
    without = [without] if isinstance(without, str) else without
    for name in sorted(set(without) - set(defaults)):
        raise ValueError(f"without: {name!r} is not one of the default rules {list(defaults)}")
    for rule in added:
        if isinstance(rule, StartAt) and rule.first(doses) not in ordered.listed(doses):
            raise ValueError(f"the starting dose {rule.dose!r} is not one of the doses")
    place = next(iter(models.values())).rows.place
    replaced = {(rule.name, place(rule.outcome)) for rule in added}
    dropped = {
        *without,
        *(x for x, rule in defaults.items() if (x, place(rule.outcome)) in replaced),
    }
    own = [Follow(x) for x in models.values() if isinstance(x, RuleBased)]
    return (*own, *(rule for name, rule in defaults.items() if name not in dropped), *added)


def _interval(given: Any, model: DoseResponse) -> tuple[float, float] | None:
    target = model.target_response
    if given is None:
        usual = model.outcomes == "binary" and target is not None
        return (max(target - 0.075, 0.0), min(target + 0.075, 1.0)) if usual and target else None
    low, high = map(float, given)
    probabilities = model.outcomes != "binary" or 0 <= low < high <= 1
    if not (probabilities and low < high and (target is None or low <= target <= high)):
        raise ValueError(f"interval must be (low, high) around the target response, not {given}")
    return low, high


def _utility(utility: str | Utility | None, models: Models) -> Utility:
    has_target = all(model.has_target for model in models.values())
    kinds = [model.escalation for model in models.values() if model.escalation]
    if kinds == ["rules"]:
        if utility is not None:
            raise ValueError("a rule-based design takes no utility")
        return highest
    if utility is None and kinds:
        utility = {"crm": "closeness", "efftox": "tradeoff"}.get(kinds[0], "interval")
    if utility is None:
        utility = "target_rank" if has_target else "kld" if len(models) == 1 else "total_entropy"
    if isinstance(utility, str):
        if utility not in UTILITIES:
            choices = list(UTILITIES)
            raise ValueError(f"utility must be a function or one of {choices}, not {utility!r}")
        utility = UTILITIES[utility]
    if utility in TARGETED and not has_target:
        name = utility.__name__
        raise ValueError(f'{name} needs a target: give target=, or a Deterministic "target"')
    if utility is UTILITIES["discrimination"] and len(models) < 2:
        raise ValueError("discrimination needs rival models")
    return utility
