"""Predicted survival curves."""

from typing import Any

import numpy as np
import pandas as pd

from robustsparse.report.plots import canvas

MAX_CURVES = 200
MAX_STEPS = 2000


def plot_survival(curves: pd.DataFrame, *, xlabel: str = "Time", ax: Any = None) -> Any:
    """Draw survival probabilities as steps, with a legend if the curves are few.

    Parameters
    ----------
    curves : DataFrame
        Indexed by ascending time, with a column for each subject. Of more than
        200, evenly spaced ranks from the best outlook to the worst are drawn.
    xlabel : str
    ax : Axes, optional
    """
    (ax,) = canvas.panels(ax)
    values = curves.to_numpy(dtype=float)
    steps = _evenly(len(values), MAX_STEPS)
    times, values = curves.index.to_numpy(dtype=float)[steps], values[steps]
    if len(times) and times[0] > 0:
        times = np.append(0.0, times)
        values = np.vstack([np.where(np.isnan(values[0]), np.nan, 1.0), values])

    count = values.shape[1]
    if count <= len(canvas.COLORS):
        lines = ax.step(times, values, where="post")
        for line, name, color in zip(lines, curves, canvas.COLORS, strict=False):
            line.set(color=color, label=canvas.short(name))
        canvas.legend(ax, lines)
    else:
        ranked = np.argsort(values.mean(axis=0))[_evenly(count, MAX_CURVES)]
        faint = {"color": canvas.BLUE, "alpha": 0.3, "linewidth": 0.6}
        ax.step(times, values[:, ranked], where="post", **faint)
        if count > MAX_CURVES:
            title = f"{MAX_CURVES} of {count:,} curves, evenly spaced by risk"
            ax.set_title(title, loc="left", fontsize="medium")
    ax.margins(x=0)
    ax.set(ylim=(0, 1.02), ylabel="Survival probability")
    ax.set_xlabel(canvas.short(xlabel), **canvas.verbatim())
    return canvas.figure_of(ax)


def _evenly(count: int, most: int) -> np.ndarray:
    """Return at most so many positions, the first and last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
