"""Coefficients with their intervals."""

from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats
from robustsparse.report.plots import canvas


def plot_coefficients(
    estimates: pd.Series,
    intervals: Floats,
    *,
    max_rows: int = 30,
    xlabel: str = "Coefficient",
    ax: Any = None,
) -> Any:
    """Draw a dot and a bar for each coefficient.

    Parameters
    ----------
    estimates : Series
        By name.
    intervals : ndarray
        The lower and upper end for each estimate; NaN draws no bar.
    max_rows : int
        Of more estimates than this, draw the largest, and say so.
    xlabel : str
    ax : Axes, optional
    """
    values = estimates.to_numpy()
    shown = np.sort(np.argsort(-np.abs(values), kind="stable")[:max_rows])
    (ax,) = canvas.panels(ax, size=(6.4, 1.2 + 0.22 * max(len(shown), 3)))
    rows = np.arange(len(shown))
    ax.axvline(0, **canvas.GUIDE)
    ax.plot(values[shown], rows, "o", color=canvas.BLUE, markersize=4.5)
    ends = np.asarray(intervals, dtype=float)[shown]
    ax.hlines(rows, *ends.T, color=canvas.BLUE, linewidth=1.4)
    if np.isinf(ends).any():  # An unbounded interval runs off the edge.
        limits = ax.get_xlim()
        unbounded = np.isinf(ends).any(axis=1)
        clipped = np.clip(ends[unbounded], *limits)
        ax.hlines(rows[unbounded], *clipped.T, color=canvas.BLUE, linewidth=1.4)
        ax.set_xlim(limits)
    names = [canvas.short(name) for name in estimates.index[shown]]
    ax.set_yticks(rows, names, **canvas.verbatim())
    ax.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    ax.set_xlabel(xlabel)
    if len(shown) < len(values):
        title = f"The {len(shown)} largest of {len(values):,} coefficients"
        ax.set_title(title, loc="left", fontsize="medium")
    elif not len(values):
        ax.set_title("No variable is in the model", loc="left", fontsize="medium")
    return canvas.figure_of(ax)
