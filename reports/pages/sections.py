"""The sections that reports share: ArviZ's diagnostics, and what reproduces a result."""

import platform
import warnings
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

import arviz as az
import numpy as np
import pandas as pd

from ...inference import PopulationFit
from ...inference.diagnostics import leave_one_out
from ...inference.provenance import versions
from .page import Report, number


def interval(row: Any, unit: str = "") -> str:
    median, lower, upper = (number(row[x]) for x in ("median", "lower", "upper"))
    return f"{median}{unit} (95% interval {lower} to {upper})"


def digest(table: pd.DataFrame) -> str:
    return sha256(table.to_csv(index=False, lineterminator="\n").encode()).hexdigest()


def checked_loo(result: Any) -> tuple[Any, list[str]]:
    """ArviZ's LOO, or None if the data are too few or too many for it, and any problem with it."""
    population = isinstance(result, PopulationFit)
    idata = result.idata
    if "log_likelihood" not in idata or len(result.samples if population else result.outcomes) < 2:
        return None, []
    with warnings.catch_warnings(action="ignore"):  # the report says it in words
        loo = result.loo() if population else leave_one_out(idata)
    count = int((loo.pareto_k > loo.good_k).sum())
    problem = f"{count} of {int(loo.pareto_k.count())} observations checked have a high Pareto k"
    return loo, [f"{problem}: each sways the fit by itself, so check them."] if count else []


def _figure(plot: Any, data: Any, width: float, height: float, **options: Any) -> Any:
    size = {"figsize": (width, height), "layout": "constrained"}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # from xarray
        return plot(data, figure_kwargs=size, **options).viz["figure"].item()


def add_loo(report: Report, loo: Any) -> None:
    if loo is None:
        report.bullets(["Leave-one-out is left out at this size."])
        return
    row = {"elpd": loo.elpd, "se": loo.se, "p_loo": loo.p, "largest_k": float(loo.pareto_k.max())}
    table = pd.DataFrame([row], pd.Index(["observation"], name="left_out"))
    report.table("loo", table, "Leave-one-out cross-validation.")
    caption = f"Pareto k for each observation. Above {loo.good_k:.2f}, it is influential."
    report.figure(_figure(az.plot_khat, loo, 7, 2.8), caption)


def add_chains(report: Report, result: Any) -> None:
    draws = result.parameters
    table = result.summary().assign(mcse_mean=[float(az.mcse(x)) for x in draws.values()])
    caption = "Parameters. R-hat should be at most 1.01, and each ESS at least 400."
    report.table("parameters", table, caption)
    chains, length = next(iter(draws.values())).shape
    if chains > 1:
        kept = {name: x[:, :: max(length // 250, 1)] for name, x in list(draws.items())[:12]}
        columns = min(len(kept), 4)
        size = 2.4 * columns + 0.5, 1.9 * np.ceil(len(kept) / columns) + 0.3
        style = {"method": "envelope", "stats": {"ecdf_pit": {"n_simulations": 400}}}
        data = az.from_dict({"posterior": kept})
        caption = "Ranks of thinned draws. Each chain's line should stay within the envelope."
        report.figure(_figure(az.plot_rank, data, *size, col_wrap=columns, **style), caption)


def add_notes(report: Report, notes: Sequence[str]) -> None:
    report.section("Notes on the data")
    report.bullets(notes or ["Every row was used as it stood."])


def add_record(report: Report, description: str, settings: Mapping[str, Any]) -> None:
    report.section("To reproduce this")
    packages = ", ".join(f"{name} {version}" for name, version in versions().items())
    lines = [description, *(f"{name}: {value}" for name, value in settings.items())]
    report.verbatim("\n".join([*lines, f"Python {platform.python_version()}, {packages}"]))
