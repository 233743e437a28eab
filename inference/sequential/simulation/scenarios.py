"""The truths that a user gives, and what follows from them for a design."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ....models.arrays import Array
from ....models.dose_response.doses import listed
from ....models.dose_response.rows import Row
from ..design.design import Design
from .patients import Scenario, Truth

_TINY = 1e-9


def _depth(truth: Any) -> int:
    """How many dicts and lists are wrapped around the true curves."""
    if isinstance(truth, Mapping):
        return 1 + max(map(_depth, truth.values()), default=0)
    if callable(truth) or np.isscalar(truth):
        return 0
    inner = [x for x in truth if callable(x) or isinstance(x, Mapping) or np.ndim(x)]
    return 1 + max(map(_depth, inner)) if inner else 0


def scenarios(
    truth: Any, levels: Array, design: Design, given: Row
) -> tuple[list[dict[Row, Scenario]], list[str]]:
    """Each scenario's strata, and a name for each of those; or no names if there is only one."""
    rows = design.model.rows
    together = bool(rows.strata and not given)
    several = _depth(truth) > bool(rows.others) + together
    numbered = (
        truth.items() if isinstance(truth, Mapping) else enumerate(truth if several else (), 1)
    )
    found, names = [], []
    for name, source in numbered if several else [("", truth)]:
        if together and not isinstance(source, Mapping):
            raise ValueError("truth must be a dict by stratum, unless the design is given= one")
        strata = (
            {_stratum(design, x): y for x, y in source.items()} if together else {given: source}
        )
        found.append(
            {x: Scenario(y, levels, rows, design.model.outcomes) for x, y in strata.items()}
        )
        parts = [[str(name), rows.described(x) * together if x else ""] for x in strata]
        names += [", ".join(filter(None, x)) for x in parts]
    return found, names if several or together else []


def _stratum(design: Design, values: Any) -> Row:
    values = values if isinstance(values, tuple) else (values,)
    if len(values) != len(names := design.model.rows.strata):
        raise ValueError(f"a stratum's key needs a value for each of {list(names)}")
    return design.stratum(dict(zip(names, values, strict=True)))


def described(curves: list[Scenario], levels: Array, designs: list[Design]) -> xr.Dataset:
    """The true curves by scenario and level, with the target or the tradeoff that judges them."""
    dims = "scenario", "level"
    rows = designs[0].model.rows
    means = [[list(map(x.mean, listed(levels))) for x in (c.first, *c.others)] for c in curves]
    toxicity, *others = np.moveaxis(np.array(means), 1, 0)
    found = xr.Dataset({"truth": (dims, toxicity)}, attrs=_references(designs))
    for name, values in zip(rows.others, others, strict=True):
        found[f"true_{'other_' * (name == 'response')}{name}"] = dims, values
    goal = found.attrs.get("target_response") if rows.drugs == 1 else None
    found["true_target"] = "scenario", [_true_target(x.first, levels, goal) for x in curves]
    if rows.drugs > 1:
        found.coords["level_dose"] = ("level", "drug"), levels
        if (interval := designs[0].interval) is not None:
            inside = (interval[0] - _TINY <= toxicity) & (toxicity <= interval[1] + _TINY)
            found["acceptable"] = dims, inside
    if weighing := next((x for x in designs if x.model.tradeoff), None):
        (efficacy,), limits = others, weighing.limits
        both = [x.chance_of_both(*y) for x, *y in zip(curves, toxicity, efficacy, strict=True)]
        worth: Any = weighing.model.tradeoff
        found["true_utility"] = dims, worth(efficacy, toxicity, np.array(both))
        safe = toxicity <= limits["toxicity"] + _TINY
        found["acceptable"] = dims, safe & (efficacy >= limits["efficacy"] - _TINY)
        found.attrs["overdose_above"] = limits["toxicity"]
    return found


def _references(designs: list[Design]) -> dict[str, Any]:
    """The target, and the response above which a dose is an overdose. A model's comes first."""
    aimed = [x for x in designs if x.model.target_response is not None]
    found: dict[str, Any] = {"escalation": int(all(x.escalates for x in designs))}
    for first in sorted(aimed, key=lambda x: x.model.escalation == "rules")[:1]:
        found["target_response"] = first.model.target_response
        if first.interval is not None:
            _, found["overdose_above"] = first.interval
    return found


def _true_target(truth: Truth, levels: Array, goal: float | None) -> float:
    """The first dose at which the truth crosses the target response, or NaN."""
    if goal is None:
        return np.nan
    doses = levels if truth.draws else np.union1d(levels, np.linspace(levels[0], levels[-1], 500))
    misses = np.array([truth.mean(dose) - goal for dose in doses])
    for k in np.flatnonzero((misses[:-1] * misses[1:] <= 0) & (misses[:-1] != misses[1:])):
        return doses[k] + (doses[k + 1] - doses[k]) * misses[k] / (misses[k] - misses[k + 1])
    return np.nan
