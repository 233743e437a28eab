"""One entry point for every kind of report."""

import re
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import pyplot as plt

from ... import data, inference, models
from ...data.recipes import call, written
from ...inference import AssayFit, DoseResponseFit, PopulationFit, Trial
from .assay import assay_report
from .comparison import comparison_report
from .decision import decision_report
from .page import Report
from .population import population_report
from .sequential import dose_response_report
from .simulation import simulation_report


def report(
    result: Any,
    *,
    log: bool = False,
    fractions: Sequence[float] = (0.1, 0.2, 0.5),
    risk: float = 0.1,
    reference: Any = None,
) -> Report:
    """The report of a fit, a trial, `simulate_trials`' runs, or a dict of rival fits.

    `.save("report.html")` writes it. `log` puts concentrations on a log axis. An assay's report
    gives the ECx of `fractions`, the benchmark dose of `risk`, and each curve's potency beside the
    `reference`'s, by default the first's.
    """
    with plt.rc_context({"axes.titley": 1.0}):  # placing each title by search is slow
        page = _page(result, log, fractions, risk, reference)
    options = {"log": log, "fractions": fractions, "risk": risk, "reference": reference}
    usual: Any = report.__kwdefaults__
    page.code = _script(
        result, {x: y for x, y in options.items() if not np.array_equal(y, usual[x])}
    )
    return page


def _script(result: Any, options: Mapping[str, Any]) -> str:
    made = result.attrs.get("recipe") if isinstance(result, xr.Dataset) else None
    lines = [f"result = {made or written(result, 'result')}"]
    lines += [
        call("report", {"result": SimpleNamespace(recipe="result")}, options)
        + ".save('report.html')"
    ]
    unquoted = re.sub(r"""'(\\.|[^'\\])*'|"(\\.|[^"\\])*\"""", "", " ".join(lines))
    words = set(re.findall(r"(?<![.\w])\w+(?![=\w])", unquoted))
    used = {x.__name__: sorted(words & set(x.__all__)) for x in (data, inference, models)}
    used["posology.reports"] = ["report"]
    imports = [
        f"from {module} import {', '.join(names)}" for module, names in used.items() if names
    ]
    yours = ", ".join(sorted(x for x in words if x.startswith("your_")))
    needs = [f"# First define {yours}, which a page cannot hold."] * bool(yours)
    return "\n".join([*imports, "", *needs, *lines])


def _page(
    result: Any, log: bool, fractions: Sequence[float], risk: float, reference: Any
) -> Report:
    if isinstance(result, PopulationFit):
        return population_report(result, log)
    if isinstance(result, Trial) and result.design.escalates:
        return decision_report(result)
    if isinstance(result, Trial | DoseResponseFit):
        return dose_response_report(result, fractions, risk)
    if isinstance(result, AssayFit):
        return assay_report(result, fractions, risk, reference)
    if isinstance(result, xr.Dataset) and "selected" in result:
        return simulation_report(result)
    if isinstance(result, Mapping) and not isinstance(result, xr.Dataset):
        return comparison_report(result)
    raise TypeError(f"there is no report for a {type(result).__name__}")
