"""The sections that reports share: ArviZ's diagnostics, and what reproduces a result."""

import platform
import warnings
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
from pymc.printing import str_for_dist

from ...inference import PopulationFit, diagnostics
from ...inference.versions import versions
from .page import Report, number


def interval(row: Any, unit: str = "") -> str:
    median, lower, upper = (number(row[x]) for x in ("median", "lower", "upper"))
    return f"{median}{unit} (95% interval {lower} to {upper})"


def digest(table: pd.DataFrame) -> str:
    return sha256(table.to_csv(index=False, lineterminator="\n").encode()).hexdigest()


def priors(model: Any) -> dict[str, str]:
    return {f"prior of {rv.name}": str_for_dist(rv).partition("~ ")[2] for rv in model.free_RVs}


def leave_one_out(result: Any) -> tuple[Any, list[str]]:
    """ArviZ's LOO, or None if the data are too few or too many for it, and any doubt about it."""
    population = isinstance(result, PopulationFit)
    idata, size = result.idata, len(result.model.rows if population else result.outcomes)
    if size < 2 or "log_likelihood" not in idata.children:
        return None, []
    with warnings.catch_warnings(action="ignore"):  # the report says it in words
        loo = result.loo() if population else diagnostics.leave_one_out(idata)
    count = int((loo.pareto_k > loo.good_k).sum())
    doubt = f"{count} of {int(loo.pareto_k.count())} observations checked have a high Pareto k"
    return loo, [f"{doubt}: each sways the fit by itself, so check them."] if count else []


def _figure(plots: Any) -> Any:
    return plots.viz["figure"].item()


def add_loo(report: Report, loo: Any) -> None:
    if loo is None:
        report.bullets(["Leave-one-out is left out at this size."])
        return
    row = {"elpd": loo.elpd, "se": loo.se, "p_loo": loo.p, "largest_k": float(loo.pareto_k.max())}
    report.table(
        "loo",
        pd.DataFrame([row], pd.Index(["observation"], name="left_out")),
        "Leave-one-out cross-validation.",
    )
    figure = _figure(
        az.plot_khat(loo, figure_kwargs={"figsize": (7, 2.8), "layout": "constrained"})
    )
    report.figure(
        figure, f"Pareto k for each observation. Above {loo.good_k:.2f}, it is influential."
    )


def add_chains(report: Report, result: Any) -> None:
    draws, table = result.parameters, result.summary()
    table["mcse_mean"] = [float(az.mcse(x)) for x in draws.values()]
    report.table(
        "parameters", table, "Parameters. R-hat should be at most 1.01, and each ESS at least 400."
    )
    chains, length = next(iter(draws.values())).shape
    if chains > 1:
        kept = {name: x[:, :: max(length // 250, 1)] for name, x in list(draws.items())[:12]}
        columns = min(len(kept), 4)
        size = {
            "figsize": (2.4 * columns + 0.5, 1.9 * np.ceil(len(kept) / columns) + 0.3),
            "layout": "constrained",
        }
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # from xarray
            plots = az.plot_rank(
                az.from_dict({"posterior": kept}),
                method="envelope",
                stats={"ecdf_pit": {"n_simulations": 400}},
                col_wrap=columns,
                figure_kwargs=size,
            )
        report.figure(
            _figure(plots),
            "Ranks of thinned draws. Each chain's line should stay within the envelope.",
        )


def add_notes(report: Report, notes: Sequence[str]) -> None:
    report.section("Notes on the data")
    report.bullets(notes or ["Every row was used as it stood."])


def add_record(report: Report, description: str, settings: Mapping[str, Any]) -> None:
    report.section("To reproduce this")
    packages = ", ".join(f"{name} {version}" for name, version in versions().items())
    lines = [description, *(f"{name}: {value}" for name, value in settings.items())]
    report.verbatim("\n".join([*lines, f"Python {platform.python_version()}, {packages}"]))
