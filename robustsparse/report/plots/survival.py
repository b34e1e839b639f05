"""Predicted survival curves."""

from itertools import cycle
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
        # Subjects can share a curve, so each has its own dashes.
        styles = zip(canvas.COLORS, cycle(["-", "--", "-.", ":"]))
        for line, name, (color, dashes) in zip(lines, curves, styles, strict=False):
            line.set(color=color, linestyle=dashes, label=canvas.short(name))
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


def plot_schoenfeld(
    residuals: pd.DataFrame,
    trend: pd.DataFrame,
    coef: float,
    *,
    xlabel: str,
    title: str,
    ax: Any = None,
) -> Any:
    """Draw one column's log hazard ratio over time, beside the constant one.

    Parameters
    ----------
    residuals : DataFrame
        For each event, its `time`, its `place` on the axis and its scaled `residual`.
    trend : DataFrame
        Indexed by place, with the `mean` residual and its band, `lower` to `upper`.
    coef : float
    xlabel, title : str
    ax : Axes, optional
    """
    (ax,) = canvas.panels(ax)
    from robustsparse.report.plots import ticks

    events = residuals.sort_values("place")
    shown = events.iloc[_evenly(len(events), MAX_STEPS)]
    ax.scatter(shown["place"], shown["residual"], s=8, color="0.65", linewidths=0)
    ax.axhline(coef, **canvas.GUIDE)
    ax.plot(trend.index, trend["mean"], color=canvas.BLUE)
    band = trend.index, trend["lower"], trend["upper"]
    ax.fill_between(*band, color=canvas.BLUE, **canvas.BAND)
    # Residuals so vast that they would flatten the trend become arrows at the edge.
    values = shown["residual"].to_numpy()
    usual = np.r_[np.quantile(values, [0.05, 0.95]), trend["lower"], trend["upper"]]
    low, high = np.quantile(usual, [0, 1]) + np.ptp(usual) * np.array([-0.5, 0.5])
    for beyond, edge, arrow in [(values < low, low, "v"), (values > high, high, "^")]:
        if beyond.any() and high > low:
            tips = shown["place"][beyond], np.full(beyond.sum(), edge)
            ax.scatter(*tips, s=12, color="0.65", marker=arrow, clip_on=False)
            ax.set_ylim(**{"bottom" if arrow == "v" else "top": edge})
    marks = events.drop_duplicates("place")
    wanted = np.linspace(marks["place"].min(), marks["place"].max(), 9)
    marks = marks.iloc[
        np.unique(marks["place"].searchsorted(wanted).clip(max=len(marks) - 1))
    ]
    ticks.labelled(
        ax.xaxis, marks["place"].to_numpy(), [f"{t:.4g}" for t in marks["time"]]
    )
    ax.set_ylabel("Log hazard ratio at that time")
    ax.set_xlabel(canvas.short(xlabel), **canvas.verbatim())
    ax.set_title(title, loc="left", fontsize="medium", **canvas.verbatim())
    return canvas.figure_of(ax)
