"""The sections that reports share: ArviZ's diagnostics, and what reproduces a result."""

import platform
import warnings
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

import arviz as az
import pandas as pd

from ...data.errors import name_rows
from ...inference import PopulationFit, Trial
from ...inference.diagnostics import leave_one_out
from ...inference.provenance import versions
from .page import Report

_RANKED = 3  # parameters, in the picture of the chains


def digest(table: pd.DataFrame) -> str:
    return sha256(table.to_csv(index=False, lineterminator="\n").encode()).hexdigest()


def checked_loo(result: Any) -> Any:
    """ArviZ's LOO, or None if the data are too few or too many for it."""
    population = isinstance(result, PopulationFit)
    idata = result.idata
    if "log_likelihood" not in idata or len(result.samples if population else result.outcomes) < 2:
        return None
    with warnings.catch_warnings(action="ignore"):  # the report says it in words
        return result.loo() if population else leave_one_out(idata)


def influential(result: Any, loo: Any) -> tuple[Any, str]:
    """Which observations have a high Pareto k, and their rows in words."""
    high = (loo.pareto_k > loo.good_k).to_numpy()
    if isinstance(result, PopulationFit):
        return high, name_rows(result.samples.index[high])
    tanks = getattr(getattr(result, "responses", None), "tanks", None)
    rows = result.outcomes if tanks is None or len(tanks) != len(high) else tanks
    return high, name_rows(rows.index[high].unique() + isinstance(result, Trial))


def _rank_plot(draws: Mapping[str, Any]) -> Any:
    size = {"figsize": (2.4 * len(draws) + 0.5, 2.2), "layout": "constrained"}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "At least one parameter has an ESS below")  # once thinned
        plots = az.plot_rank(az.from_dict({"posterior": draws}), figure_kwargs=size)
    return plots.viz["figure"].item()


def add_loo(report: Report, result: Any, loo: Any) -> None:
    if loo is None:
        report.bullets(["Leave-one-out is left out at this size."])
        return
    row = {"elpd": loo.elpd, "se": loo.se, "p_loo": loo.p, "largest_k": float(loo.pareto_k.max())}
    table = pd.DataFrame([row], pd.Index(["observation"], name="left_out"))
    caption = "Leave-one-out cross-validation, for comparing models."
    high, rows = influential(result, loo)
    if high.any():
        caption += f" Pareto k is above {loo.good_k:.2f} in {rows}, so the elpd is less sure there."
        caption += " That does not bear on the estimates above."
    report.table("loo", table, caption)


def add_chains(report: Report, result: Any) -> None:
    draws = result.parameters
    table = result.summary().assign(mcse_mean=[float(az.mcse(x)) for x in draws.values()])
    caption = "Parameters. R-hat should be at most 1.01, and each ESS at least 400."
    report.table("parameters", table, caption)
    chains, length = next(iter(draws.values())).shape
    if chains > 1:
        worst = table["r_hat"].nlargest(_RANKED).index
        kept = {name: draws[name][:, :: max(length // 100, 1)] for name in worst}
        caption = "Each chain's ranks, where R-hat is highest. Black dots mark any that stray."
        report.figure(_rank_plot(kept), caption)


def add_notes(report: Report, notes: Sequence[str]) -> None:
    report.section("Notes on the data")
    report.bullets(notes or ["Every row was used as it stood."])


def add_record(report: Report, description: str, settings: Mapping[str, Any]) -> None:
    report.section("To reproduce this")
    report.script()
    packages = ", ".join(f"{name} {version}" for name, version in versions().items())
    lines = [description, *(f"{name}: {value}" for name, value in settings.items())]
    report.verbatim("\n".join([*lines, f"Python {platform.python_version()}, {packages}"]))
