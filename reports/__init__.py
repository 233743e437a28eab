"""Plots, and self-contained HTML reports."""

from ..inference.display import readable
from .pages.builders import report
from .pages.page import Report
from .plots.responses import plot_dose_response, plot_effective_doses
from .plots.choices import plot_contour, plot_tradeoff
from .plots.covariates import plot_covariates
from .plots.checks import plot_predictions, plot_predictive_check, plot_residuals
from .plots.population import (
    plot_curves,
    plot_exposure,
    plot_groups,
    plot_individuals,
    plot_typical,
)
from .plots.sequential import (
    plot_history, plot_operating_characteristics, plot_overdose, plot_pathways, plot_smc,
    plot_target, plot_utilities,
)  # fmt: skip

__all__ = [
    "Report", "plot_contour", "plot_covariates", "plot_curves", "plot_dose_response",
    "plot_effective_doses", "plot_exposure", "plot_groups", "plot_history", "plot_individuals",
    "plot_operating_characteristics", "plot_overdose", "plot_pathways", "plot_predictions",
    "plot_predictive_check", "plot_residuals", "plot_smc", "plot_target", "plot_tradeoff",
    "plot_typical", "plot_utilities", "readable", "report",
]  # fmt: skip
