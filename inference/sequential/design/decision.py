"""From a posterior and the rules to the next dose, with the reasons."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape

import numpy as np
import pandas as pd

from ....models.arrays import Array
from .design import Design
from .lookahead import Lookahead
from .rules import State


@dataclass(frozen=True)
class Recommendation:
    """The next cohort's `dose`, or None if the trial should `stop`, and the `reason`.

    `unsafe` says that it stops because no dose is safe. `close_call` says that Monte Carlo error
    could not be removed, so the safer choice was taken.
    """

    dose: float | None
    stop: bool
    reason: str
    unsafe: bool = False
    close_call: bool = False
    _table: Callable[[], pd.DataFrame] = field(default=pd.DataFrame, repr=False, compare=False)

    @cached_property
    def table(self) -> pd.DataFrame:
        """By dose: the utility, the rules against it, and P(under, in and over the interval)."""
        return self._table()

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.reason)}</p>{self.table.to_html(float_format='{:.3g}'.format)}"

    def __repr__(self) -> str:
        return f"{self.reason}\n{self.table.to_string(float_format='{:.3g}'.format)}"


def scored(utility: Callable[[Lookahead], Array], look: Lookahead) -> Array:
    values = np.asarray(utility(look), float)
    if values.shape != look.doses.shape or math.isnan(values[values.argmax()]):  # a NaN comes first
        raise ValueError("a utility must return a number for each dose")
    return values


def _give(design: Design, dose: float, among: str = "") -> str:
    return f"Give {dose:g}: it has the highest utility ({design.utility_name}){among}."


def unrestricted(design: Design, doses: Array, values: Array) -> Recommendation:
    """The dose of highest value, when there are no rules."""
    dose = float(doses[values.argmax()])

    def table() -> pd.DataFrame:
        return pd.DataFrame({"utility": values}, pd.Index(doses, name="dose"))

    return Recommendation(dose, False, _give(design, dose), False, False, table)


def decide(design: Design, state: State, values: Array, final: bool = False) -> Recommendation:
    """The admissible dose of highest value; of equals, the lowest.

    A `final` choice is among the doses that the trial has reached, and only danger stops it.
    """
    doses = state.doses
    excluded = {}
    allowed = np.ones(len(doses), bool)
    for rule in design.rules:
        if np.any(mask := rule.excludes(state)):
            excluded[rule.name] = excluded.get(rule.name, np.zeros(len(doses), bool)) | mask
            allowed &= ~excluded[rule.name]
    if final and design.model.escalation:
        allowed &= doses <= doses[state.subjects > 0].max(initial=state.last_dose or -np.inf)
    dose = float(doses[allowed][values[allowed].argmax()] if allowed.any() else doses[0])
    stops = [(rule, why) for rule in design.rules if (why := rule.stops(state, dose))]
    unsafe = not allowed.any() or any(rule.unsafe for rule, _ in stops)
    if stop := unsafe or (bool(stops) and not final):
        causes = [f"{why} ({rule.name})" for rule, why in stops]
        causes = causes if allowed.any() else ["no dose is admissible", *causes]
        lines = [f"Stop: {'; '.join(causes)}."]
    else:
        lines = [_give(design, dose, " of the admissible doses" if excluded else "")]
    lines += [f"{name} excludes {_listed(doses, mask)}." for name, mask in excluded.items()]
    if state.last_dose is not None:
        if (size := len(state.last_responses)) < design.cohort_size:
            lines.append(f"The last cohort has {size} of {design.cohort_size} subjects.")
        if state.last_dose not in doses:
            lines.append(f"The last dose, {state.last_dose:g}, is not one of the protocol's.")
    chances = {}
    if design.interval is not None:
        above, over = (state.look.exceeds(end) for end in design.interval)
        chances = {"p_under": 1 - above, "p_target": above - over, "p_over": over}

    def table() -> pd.DataFrame:
        names = [", ".join(x for x, mask in excluded.items() if mask[d]) for d in range(len(doses))]
        counts = {"subjects": state.subjects.astype(int), "responses": state.responses}
        columns = counts | chances | {"utility": values, "excluded_by": names}
        return pd.DataFrame(columns, pd.Index(doses, name="dose"))

    return Recommendation(None if stop else dose, stop, " ".join(lines), unsafe, False, table)


def _listed(doses: Array, mask: Array) -> str:
    first = int(mask.argmax())
    if mask[first:].all() and len(doses) - first > 2:
        return f"{doses[first]:g} and above"
    return ", ".join(f"{dose:g}" for dose in doses[mask])


def safest(decisions: Sequence[Recommendation], particles: int) -> Recommendation:
    """The most cautious of independent runs' decisions. Their spread is its Monte Carlo error."""
    chosen = min(decisions, key=lambda x: (not x.unsafe, not x.stop, x.dose))
    close = len({(x.dose, x.unsafe) for x in decisions}) > 1

    def table() -> pd.DataFrame:
        each = pd.concat([x.table.filter(["p_over", "utility"]) for x in decisions])
        return chosen.table.join(each.groupby("dose").std().add_suffix("_error"))

    runs = f"{len(decisions)} independent runs of {particles:,} particles"
    differ = f"This is too close to call: {runs} differ, so it is the safest of them."
    remark = differ if close else f"{runs} agree."
    return replace(chosen, reason=f"{chosen.reason} {remark}", close_call=close, _table=table)
