"""From a posterior and the rules to the next dose, with the reasons."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape

import numpy as np
import pandas as pd

from ....models.arrays import Array
from .design import Design
from .lookahead import Lookahead
from .rules import WaitForCohort
from .state import State


@dataclass(frozen=True)
class Recommendation:
    """The next cohort's `dose` and `cohort_size`, or None if the trial should `stop`; and why.

    `unsafe` says that it stops because no dose is safe. `close_call` says that Monte Carlo error
    could not be removed, so the safer choice was taken. `waiting_for` names the pending patients
    who hold up an escalation. `account` says how a table was read, and how many patients count.
    """

    dose: float | None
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

    @property
    def _shown(self) -> pd.DataFrame:
        return self.table.rename(columns=self.table.attrs)

    def _repr_html_(self) -> str:
        text = "".join(f"<p>{escape(x)}</p>" for x in (self.account, self.reason) if x)
        return text + self._shown.to_html(float_format="{:.3g}".format)

    def __repr__(self) -> str:
        table = self._shown.to_string(float_format="{:.3g}".format)
        return "\n".join(filter(None, [self.account, self.reason, table]))


def scored(design: Design, look: Lookahead) -> Array:
    """The utility. Beside a `cost`, it is scaled to run from 0 to 1 over the doses."""
    values = np.asarray(design.utility(look), float)
    if values.shape != look.doses.shape or math.isnan(values[values.argmax()]):  # a NaN comes first
        raise ValueError("a utility must return a number for each dose")
    if not design.cost:
        return values
    values = (values - values.min()) / (np.ptp(values) or 1.0)
    return values - design.cost * (look.weights @ look.expected)


def _give(design: Design, dose: float, among: str = "") -> str:
    if design.model.escalation == "rules":
        return f"Give {dose:g}: it is the highest dose that {design.name} and the rules allow."
    return f"Give {dose:g}: it has the highest utility ({design.utility_name}){among}."


def unrestricted(design: Design, doses: Array, values: Array) -> Recommendation:
    """The dose of highest value, when there are no rules."""
    dose = float(doses[values.argmax()])

    def table() -> pd.DataFrame:
        return pd.DataFrame({"utility": values}, pd.Index(doses, name="dose"))

    size = design.size_at(dose, after_toxicity=False)
    return Recommendation(dose, False, _give(design, dose), False, False, table, size)


def decide(design: Design, state: State, values: Array, after_toxicity: bool) -> Recommendation:
    """The admissible dose of highest value; of equals, the lowest.

    A final choice is among the doses that the trial has reached, and only danger stops it.
    """
    doses = state.doses
    excluded = {}
    allowed = np.ones(len(doses), bool)
    masks = [(rule.name, rule.excludes(state)) for rule in design.rules]
    if state.final and design.escalates:
        masks = [("untried", state.last_dose is None or doses > state.last_dose), *masks]
    for name, mask in masks:
        if mask is not False and np.any(mask):
            excluded[name] = excluded.get(name, np.zeros(len(doses), bool)) | mask
            allowed &= ~excluded[name]
    possible = bool(allowed.any())
    dose = float(doses[allowed][values[allowed].argmax()] if possible else doses[0])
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
    lines += _on_the_cohort(state, waits and not stop)
    chances = {}
    if design.interval is not None:
        above, over = map(state.look.exceeds, design.interval)
        chances = {"p_under": 1 - above, "p_target": above - over, "p_over": over}

    def table() -> pd.DataFrame:
        names = [", ".join(x for x, mask in excluded.items() if mask[d]) for d in range(len(doses))]
        subjects, responses = state.pooled
        counts = {"subjects": subjects.astype(int), "responses": responses}
        counts |= {"pending": state.pending.astype(int)} if state.pending.any() else {}
        columns = counts | chances | {"utility": values, "excluded_by": names}
        found = pd.DataFrame(columns, pd.Index(doses, name="dose"))
        if design.escalates:
            found.attrs = {"subjects": "patients", "responses": "toxicities"}
        return found

    size = 0 if stop else design.size_at(dose, after_toxicity)
    if size and dose == state.last_dose and 0 < state.progress.places < state.progress.needed:
        size = state.progress.needed - state.progress.places  # the cohort is filled first
    awaited = state.progress.awaited if waits else ()
    given = None if stop else dose
    return Recommendation(given, stop, " ".join(lines), unsafe, False, table, size, awaited)


def _on_the_cohort(state: State, waits: bool) -> list[str]:
    needed, evidence, places, awaited, partial = state.progress
    lines = [f"The last cohort has {places} of {needed} subjects."] if places < needed else []
    if waits and awaited:
        who = f"patient{'s' * (len(awaited) > 1)} {', '.join(map(str, awaited))}"
        so_far = f": follow-up at this dose adds up to {evidence:.2f} of {needed} windows"
        lines.append(f"Escalation waits for {who}{so_far * partial}.")
    elif waits:
        lines.append(f"Escalation waits for {needed - places} more who can be evaluated.")
    if state.last_dose is not None and state.last_dose not in state.doses:
        lines.append(f"The last dose, {state.last_dose:g}, is not one of the protocol's.")
    return lines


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
        errors = each.groupby("dose").std().add_suffix("_error")
        return chosen.table.assign(**{str(name): x for name, x in errors.items()})

    runs = f"{len(decisions)} independent runs of {particles:,} particles"
    differ = f"This is too close to call: {runs} differ, so it is the safest of them."
    remark = differ if close else f"{runs} agree."
    return replace(chosen, reason=f"{chosen.reason} {remark}", close_call=close, _table=table)
