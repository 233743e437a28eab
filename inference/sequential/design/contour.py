"""The edge of the doses that can be tolerated, and of those that the rules can reach."""

from typing import Any

import numpy as np
import pandas as pd

from ....models.dose_response.doses import (
    at,
    at_most,
    dose_index,
    dose_text,
    listed,
    raises_several,
    skips,
)
from .design import Design
from .lookahead import Lookahead
from .rules import NoSkipping, OneDrugAtATime, OverdoseControl, StartAt


def table(design: Design, course: Any, look: Lookahead) -> pd.DataFrame:
    """With no overdose control, a dose is tolerable if its mean is not above the interval."""
    state = course.state(look, final=False)
    guards = [x for x in design.rules if isinstance(x, OverdoseControl)]
    toxic: Any = [x.excludes(state) for x in guards] or [look.mean() > look.interval[1]]
    order = at_most(design.doses)
    tolerable = ~order[np.any(toxic, axis=0)].any(axis=0)
    highest = tolerable & (order[:, tolerable].sum(axis=1) == 1)
    columns = {"subjects": state.pooled.subjects.astype(int), "mean": look.mean()}
    if design.interval is not None:
        columns |= {x: y for x, y in look.interval_chances().items() if x != "p_under"}
    return pd.DataFrame(columns, dose_index(design.doses))[highest].sort_index()


def unreachable(design: Design) -> list[str]:
    """A problem, if no run of steps from the start leads to some combinations."""
    doses = design.doses
    kinds = {type(x): x for x in design.rules}
    if doses.ndim == 1 or not isinstance(start := kinds.get(StartAt), StartAt):
        return []
    reached = at(doses, start.first(doses))
    front = reached.copy()
    while front.any():
        barred = np.ones(len(doses), bool)
        for dose in doses[front]:
            both = raises_several(doses, dose) & (OneDrugAtATime in kinds)
            barred &= both | (skips(doses, dose) & (NoSkipping in kinds))
        front = ~barred & ~reached
        reached |= front
    if reached.all():
        return []
    names = ", ".join(map(dose_text, listed(doses[~reached])))
    return [f"The rules never allow {names}: list a step between, with one drug a level higher."]
