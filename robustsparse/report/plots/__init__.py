"""Plots of plain numbers. Each takes ``ax=`` and returns the figure."""

from robustsparse.report.plots.bounds import plot_bounds
from robustsparse.report.plots.coefficients import plot_coefficients
from robustsparse.report.plots.paths import plot_cv, plot_path
from robustsparse.report.plots.penalties import plot_penalties
from robustsparse.report.plots.residuals import plot_diagnostics, plot_outlier_map
from robustsparse.report.plots.survival import plot_survival

__all__ = [
    "plot_bounds",
    "plot_coefficients",
    "plot_cv",
    "plot_diagnostics",
    "plot_outlier_map",
    "plot_path",
    "plot_penalties",
    "plot_survival",
]
