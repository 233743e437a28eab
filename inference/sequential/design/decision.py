"""From a posterior and the rules to the next dose, with the reasons."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ....models.arrays import Array
from ....models.dose_response.doses import Dose, as_dose, dose_index, dose_text, listed
from ...display import Displayed, Part, as_text, readable
from .design import Design
from .lookahead import Lookahead
from .rules import WaitForCohort
from .state import State

_MOST_NAMED = 4


@dataclass(frozen=True, repr=False)
class Recommendation(Displayed):
    """The next cohort's `dose` and `cohort_size`, or None if the trial should `stop`; and why.

    `unsafe` says that it stops because no dose is acceptable. `close_call` says that Monte Carlo
    error could not be removed, so the safer choice was taken. `waiting_for` names the pending
    patients who hold up an escalation. `account` says how a table was read, and who counts.
    """

    dose: Dose | None
    stop: bool
    reason: str
    unsafe: bool = False
    close_call: bool = False
    _table: Callable[[], pd.DataFrame] = field(default=pd.DataFrame, repr=False, compare=False)
    cohort_size: int = 0
    waiting_for: tuple[Hashable, ...] = ()
    account: str = field(default="", compare=False)

    @cached_property
    def table(self) -> pd.DataFrame:
        """By dose: the utility, the rules against it, and P(under, in and over the interval)."""
        return self._table()

    def overview(self) -> list[Part]:
        table = self.table.rename(columns=self.table.attrs)
        return [*filter(None, (self.account, self.reason)), readable(table)]

    def __repr__(self) -> str:
        return as_text(self.overview())


def scored(design: Design, look: Lookahead) -> Array:
    """The utility. Beside a `cost`, it is scaled to run from 0 to 1 over the doses."""
    values = np.asarray(design.utility(look), float)
    if values.shape != (len(look.doses),) or math.isnan(values[values.argmax()]):  # NaN is first
        raise ValueError("a utility must return a number for each dose")
    if not design.cost:
        return values
    values = (values - values.min()) / (np.ptp(values) or 1.0)
    return values - design.cost * look.mean()


def _give(design: Design, dose: Dose, among: str = "") -> str:
    if design.model.escalation == "rules":
        return f"Give {dose:g}: it is the highest dose that {design.name} and the rules allow."
    return f"Give {dose_text(dose)}: it has the highest utility ({design.utility_name}){among}."


def unrestricted(design: Design, doses: Array, values: Array) -> Recommendation:
    """The dose of highest value, when there are no rules."""
    dose = as_dose(doses[values.argmax()])

    def table() -> pd.DataFrame:
        return pd.DataFrame({"utility": values}, dose_index(doses))

    size = design.size_at(dose, after_toxicity=False)
    return Recommendation(dose, False, _give(design, dose), False, False, table, size)


def decide(
    design: Design, state: State, values: Array, after_toxicity: bool, untried: Any = False
) -> Recommendation:
    """The admissible dose of highest value; of equals, the first.

    A final choice leaves out the `untried` doses, and only danger stops it.
    """
    doses = state.doses
    excluded = {}
    allowed = np.ones(len(doses), bool)
    masks = [("untried", untried), *((rule.name, rule.excludes(state)) for rule in design.rules)]
    for name, mask in masks:
        if mask is not False and np.any(mask):
            excluded[name] = excluded.get(name, np.zeros(len(doses), bool)) | mask
            allowed &= ~excluded[name]
    possible = bool(allowed.any())
    dose = as_dose(doses[allowed][values[allowed].argmax()] if possible else doses[0])
    stops = [fired for rule in design.rules for fired in rule.firing(state, dose)]
    unsafe = not possible or any(rule.unsafe for rule, _ in stops)
    if stop := unsafe or (bool(stops) and not state.final):
        causes = [f"{why} ({rule.name})" for rule, why in stops]
        lines = [f"Stop: {'; '.join(causes if possible else ['no dose is admissible', *causes])}."]
    else:
        lines = [_give(design, dose, " of the admissible doses" if excluded else "")]
    if unsafe or not stop:  # otherwise no dose comes next, and none is ruled out of the selection
        lines += [f"{name} excludes {_listed(doses, mask)}." for name, mask in excluded.items()]
    waits = any(isinstance(x, WaitForCohort) and x.waits(state) for x in design.rules)
    lines += _on_the_cohort(design, state, waits and not stop)
    table = partial(_by_dose, design, state, values, excluded)
    size = 0 if stop else design.size_at(dose, after_toxicity)
    if size and dose == state.last_dose and 0 < state.progress.places < state.progress.needed:
        size = state.progress.needed - state.progress.places  # the cohort is filled first
    awaited = state.progress.awaited if waits else ()
    given = None if stop else dose
    return Recommendation(given, stop, " ".join(lines), unsafe, False, table, size, awaited)


def _by_dose(
    design: Design, state: State, values: Array, excluded: dict[str, Array]
) -> pd.DataFrame:
    look, rows = state.look, design.model.rows
    subjects, responses = state.pooled
    columns: dict[str, Any] = {"subjects": subjects.astype(int), "responses": responses}
    for outcome in rows.others:
        assessed, total = state.of(outcome).pooled
        columns |= {f"{outcome}_assessed": assessed.astype(int), f"{outcome}_total": total}
    columns |= {"pending": state.pending.astype(int)} if state.pending.any() else {}
    columns |= {f"mean_{x}": look.mean(x) for x in rows.outcomes if rows.others}
    if design.interval is not None:
        columns |= look.interval_chances()
    for outcome, limit in design.limits.items():
        columns[f"p_{outcome}_above"] = look.exceeds(limit, outcome)
    names = [", ".join(x for x, mask in excluded.items() if mask[d]) for d in range(len(values))]
    found = pd.DataFrame(
        columns | {"utility": values, "excluded_by": names}, dose_index(state.doses)
    )
    if design.escalates:
        found.attrs = {"subjects": "patients", "responses": "toxicities"}
    found.attrs |= {f"p_{x}_above": f"P({x} > {y:g})" for x, y in design.limits.items()}
    for name, kind in zip(rows.outcomes, rows.kinds, strict=True) if rows.others else ():
        words = {"mean_{}": "P({})", "{}_total": "with {}"} if kind == "binary" else {}
        found.attrs |= {x.format(name): y.format(name) for x, y in words.items()}
    return found


def _on_the_cohort(design: Design, state: State, waits: bool) -> list[str]:
    needed, evidence, places, awaited, in_part = state.progress
    lines = [f"The last cohort has {places} of {needed} subjects."] if places < needed else []
    if waits and awaited:
        who = f"patient{'s' * (len(awaited) > 1)} {', '.join(map(str, awaited))}"
        so_far = f": follow-up at this dose adds up to {evidence:.2f} of {needed} windows"
        lines.append(f"Escalation waits for {who}{so_far * in_part}.")
    elif waits:
        lines.append(f"Escalation waits for {needed - places} more who can be evaluated.")
    if state.last_dose is not None and not (state.final or state.last_dose in design.levels):
        lines.append(f"The last dose, {dose_text(state.last_dose)}, is not one of the protocol's.")
    return lines


def _listed(doses: Array, mask: Array) -> str:
    first = int(mask.argmax())
    if doses.ndim == 1 and mask[first:].all() and len(doses) - first > 2:
        return f"{doses[first]:g} and above"
    if doses.ndim > 1 and mask.sum() > _MOST_NAMED:
        return f"{mask.sum()} of the {len(doses)} combinations"
    return ", ".join(map(dose_text, listed(doses[mask])))
