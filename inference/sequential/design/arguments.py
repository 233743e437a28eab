"""A design's arguments, each checked and with its default filled in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....data.tables.clock import to_hours
from ....models import DoseResponse
from ....models.arrays import Array
from ....models.dose_response import doses as ordered
from ....models.dose_response.doses import Dose, amounts
from .comparators import Follow, RuleBased
from .rules import DEFAULT_RULES, Rule, StartAt, WaitForCohort
from .utilities import TARGETED, UTILITIES, Utility, highest

type Models = Mapping[str, Any]  # each a `DoseResponse`, or one `RuleBased`

MOST_COHORT = 100


def named_models(model: Any) -> Models:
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


def listed_doses(doses: Any, drugs: int) -> Array:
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


def rival_weights(given: Any, count: int) -> Array:
    weights = np.ones(count) if given is None else np.array(given, float)
    if weights.shape != (count,) or not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError(f"weights needs a number above 0 for each of the {count} models")
    return weights / weights.sum()


def one_cohort_size(size: Any) -> int:
    if size not in range(1, MOST_COHORT + 1):
        raise ValueError(f"cohort_size must be a whole number from 1 to {MOST_COHORT}")
    return int(size)


def cohort_sizes(given: Any, model: Any, doses: Array, placebo: Any) -> dict[Dose, int]:
    given = getattr(model, "cohort_size", 1) if given is None else given
    doses = doses if np.size(given) == len(doses) else doses[~ordered.at(doses, placebo)]
    if np.ndim(given) and np.shape(given) != (len(doses),):
        raise ValueError(f"cohort_size needs one number, or one for each of the {len(doses)} doses")
    sizes = zip(ordered.listed(doses), np.broadcast_to(given, len(doses)).tolist(), strict=True)
    return {dose: one_cohort_size(size) for dose, size in sizes if set(amounts(dose)) != {placebo}}


def window_fields(given: Any) -> dict[str, Any]:
    """A window with a unit is kept in days."""
    window = to_hours(given) / 24 if isinstance(given, str) else given
    if window is not None and not 0 < window < np.inf:
        raise ValueError(f'window must be a time above 0, such as 28 or "4 weeks", not {given!r}')
    return {"window": window, "window_unit": "days" if isinstance(given, str) else ""}


def with_default_rules(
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


def target_interval(given: Any, model: DoseResponse) -> tuple[float, float] | None:
    target = model.target_response
    if given is None:
        usual = model.outcomes == "binary" and target is not None
        return (max(target - 0.075, 0.0), min(target + 0.075, 1.0)) if usual and target else None
    low, high = map(float, given)
    probabilities = model.outcomes != "binary" or 0 <= low < high <= 1
    if not (probabilities and low < high and (target is None or low <= target <= high)):
        raise ValueError(f"interval must be (low, high) around the target response, not {given}")
    return low, high


def chosen_utility(utility: str | Utility | None, models: Models) -> Utility:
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
