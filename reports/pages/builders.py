"""One entry point for every kind of report."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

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
