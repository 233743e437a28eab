"""Plots of fitted models."""

from .population import plot_curves, plot_individuals, plot_typical

__all__ = ["plot_curves", "plot_individuals", "plot_typical"]
