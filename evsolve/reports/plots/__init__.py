"""Plots of a fitted model. Each takes matplotlib axes, or makes a figure without pyplot, and returns them."""

from evsolve.reports.plots.contours import plot_contours
from evsolve.reports.plots.curves import plot_coefficients, plot_probability
from evsolve.reports.plots.effects import plot_effects
from evsolve.reports.plots.forest import plot_forest
from evsolve.reports.plots.maps import plot_mass_maps, plot_overview, plot_plausibility_maps
from evsolve.reports.plots.masses import plot_masses
from evsolve.reports.plots.parts import save_figure
from evsolve.reports.plots.simplex import plot_simplex

__all__ = [
    "plot_coefficients",
    "plot_contours",
    "plot_effects",
    "plot_forest",
    "plot_mass_maps",
    "plot_masses",
    "plot_overview",
    "plot_plausibility_maps",
    "plot_probability",
    "plot_simplex",
    "save_figure",
]
