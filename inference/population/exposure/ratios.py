"""Ratios of exposure between groups: within subjects, if the study is a crossover."""

from typing import Any

import numpy as np
import pandas as pd

from ...summaries import summary_table
from ..curves.gaussian import Curves
from ..curves.grids import Kind
from . import crossovers
from .comparisons import COMPARED, Span, common_window, group_draws, sides
from .window import AUC, CMAX


def ratio(curves: Curves, levels: Any, span: Span, kind: Kind, prob: float) -> pd.DataFrame:
    """Each pair's ratio, and then their geometric mean."""
    pairs, window = sides(curves.model, *levels), common_window(curves.model, span)
    logs = np.log(group_draws(curves, window, kind)[..., [AUC, CMAX]])
    found = {name: logs[:, a].mean(1) - logs[:, b].mean(1) for name, (a, b) in pairs.items()}
    for name, pair in pairs.items():
        if (within := crossovers.log_ratios(curves, pair, window, len(logs))) is not None:
            found[name] = within
    found["all"] = np.mean(list(found.values()), axis=0)
    tables = {name: summary_table(np.exp(x), prob, COMPARED) for name, x in found.items()}
    return pd.concat(tables, names=["within"]).assign(kind=kind)
