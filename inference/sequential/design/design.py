"""A protocol: the models, the doses on offer, and how the next one is chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ....models import DoseResponse
from ....models.arrays import Array
from ...seeds import chosen_seed
from .rules import DEFAULT_RULES, Rule, StartAt
from .utilities import TARGETED, THERAPEUTIC, UTILITIES, Utility

type Models = Mapping[str, DoseResponse]

MOST_DOSES, MOST_COHORT, MOST_PARTICLES = 2000, 100, 1_000_000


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

    `model` is one `DoseResponse`, or a list or dict of rivals. `doses` is a list of doses, or a
    tuple (lowest, highest) for any dose between; by default, any in the model's range. `utility`
    is a name from `UTILITIES`, or a function of a `Lookahead`. Each cohort gets one dose.

    An escalation model brings its usual safety rules: `rules` adds to them or replaces one of the
    same name, and `without` names those to drop. `interval` is the responses that count as on
    target; for a binary response it defaults to the target ± 0.075.
    """

    models: Mapping[str, DoseResponse]
    doses: Array
    continuous: bool
    dose_range: tuple[float, float]
    utility: Utility
    rules: tuple[Rule, ...]
    interval: tuple[float, float] | None
    cohort_size: int
    particles: int
    random_seed: int

    def __init__(
        self,
        model: DoseResponse | Sequence[DoseResponse] | Mapping[str, DoseResponse],
        doses: Any = None,
        utility: str | Utility | None = None,
        rules: Sequence[Rule] = (),
        without: str | Sequence[str] = (),
        cohort_size: int = 1,
        *,
        interval: tuple[float, float] | None = None,
        particles: int = 2000,
        random_seed: int = 0,
    ) -> None:
        models = _named(model)
        first = next(iter(models.values()))
        if len({rival.outcomes for rival in models.values()}) > 1:
            raise ValueError("rival models must have the same kind of response")
        if doses is None:
            doses = first.dose_range if first.levels is None else first.levels
        continuous = isinstance(doses, tuple) and len(doses) == 2 and not first.escalation
        listed = np.unique(np.array(() if doses is None else doses, float))
        if not 1 + continuous <= len(listed) <= MOST_DOSES:
            raise ValueError(f"doses must be (lowest, highest), or a list of 1 to {MOST_DOSES:,}")
        for rival in models.values():
            rival.check_doses(listed)
        ends = [*listed, *(end for x in models.values() for end in x.dose_range or ())]
        if cohort_size not in range(1, MOST_COHORT + 1):
            raise ValueError(f"cohort_size must be a whole number from 1 to {MOST_COHORT}")
        if rules and continuous:
            raise ValueError("rules need a list of doses, not a range")
        check_particles(particles)
        listed = dose_grid(first, (listed[0], listed[-1]), 33) if continuous else listed
        listed.flags.writeable = False
        self.__dict__.update(
            models=models,
            doses=listed,
            continuous=continuous,
            dose_range=(float(min(ends)), float(max(ends))),
            utility=_utility(utility, models),
            rules=_rules(rules, without, models, listed),
            interval=_interval(interval, first),
            cohort_size=int(cohort_size),
            particles=particles,
            random_seed=chosen_seed(random_seed),
        )

    @property
    def model(self) -> DoseResponse:
        """The model, or the first of the rivals."""
        return next(iter(self.models.values()))

    @property
    def name(self) -> str:
        return " or ".join(self.models)

    @property
    def selects_by_utility(self) -> bool:
        """Whether the utility seeks the target dose itself, and not information."""
        return self.utility in THERAPEUTIC

    @cached_property
    def shared(self) -> dict[str, Any]:
        """Tables on fixed nodes, which every trial of this design can reuse."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"shared": {}}

    @property
    def utility_name(self) -> str:
        return getattr(self.utility, "__name__", "utility")

    def __repr__(self) -> str:
        span = f"{self.doses[0]:g} to {self.doses[-1]:g}"
        doses = f"{'any dose' if self.continuous else f'{len(self.doses)} doses'} from {span}"
        rules = "".join(f"\n  {rule.name}: {rule!r}" for rule in self.rules)
        parts = self.name, doses, f"utility {self.utility_name}", f"cohorts of {self.cohort_size}"
        return f"Design: {'; '.join(parts)}{rules}"


def _named(model: Any) -> dict[str, DoseResponse]:
    rivals = list(model.values()) if isinstance(model, Mapping) else model
    rivals = rivals if isinstance(rivals, Sequence) else [rivals]
    if not rivals or not all(isinstance(rival, DoseResponse) for rival in rivals):
        raise TypeError("a design takes a DoseResponse, or a list of them")
    names = list(model) if isinstance(model, Mapping) else [rival.name for rival in rivals]
    return dict(zip(distinct_names(names), rivals, strict=True))


def distinct_names(names: list[str]) -> list[str]:
    repeated = len(set(names)) < len(names)
    return [f"{name} {number}" for number, name in enumerate(names, 1)] if repeated else names


def _rules(added: Sequence[Rule], without: Any, models: Models, doses: Array) -> tuple[Rule, ...]:
    if not all(isinstance(rule, Rule) for rule in added):
        raise TypeError("rules must be a list of Rule objects, such as MaxSubjects(30)")
    defaults = {rule.name: rule for x in models.values() for rule in DEFAULT_RULES[x.escalation]}
    without = [without] if isinstance(without, str) else without
    for name in sorted(set(without) - set(defaults)):
        raise ValueError(f"without: {name!r} is not one of the default rules {list(defaults)}")
    for rule in added:
        if isinstance(rule, StartAt) and rule.dose is not None and rule.dose not in doses.tolist():
            raise ValueError(f"the starting dose {rule.dose!r} is not one of the doses")
    dropped = {*without, *(rule.name for rule in added)}
    return (*(rule for name, rule in defaults.items() if name not in dropped), *added)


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


def _utility(utility: str | Utility | None, models: Mapping[str, DoseResponse]) -> Utility:
    has_target = all(model.has_target for model in models.values())
    kinds = [model.escalation for model in models.values() if model.escalation]
    if utility is None and kinds:
        utility = "closeness" if kinds[0] == "crm" else "interval"
    if utility is None:
        utility = "hybrid" if has_target else "kld" if len(models) == 1 else "total_entropy"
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
