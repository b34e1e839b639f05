"""Observed shares against predicted probabilities."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.report.plots import canvas


def plot_calibration(
    tables: Mapping[str, pd.DataFrame], *, outcome: str, interval: str, ax: Any = None
) -> Any:
    """Draw a dot and a bar for each group of rows, beside the line of equality.

    Parameters
    ----------
    tables : mapping of label to DataFrame
        Columns ``predicted``, ``observed``, ``lower`` and ``upper``.
    outcome, interval : str
        What the probabilities are of, and what the bars are.
    ax : Axes, optional
        Axes that hold earlier fits get this one in a new colour.
    """
    (ax,) = canvas.panels(ax, size=(4.8, 5.0))
    if not ax.lines:
        ax.axline((0, 0), (1e-9, 1e-9), label="Perfect calibration", **canvas.GUIDE)
    styles = zip(cycle(canvas.COLORS), cycle(canvas.MARKERS))
    for _ in ax.lines[1:]:
        next(styles)
    for (label, table), (color, marker) in zip(tables.items(), styles, strict=False):
        x, style = table["predicted"], {"color": color, "clip_on": False}
        ax.vlines(x, table["lower"], table["upper"], linewidth=1.1, **style)
        (dots,) = ax.plot(x, table["observed"], marker=marker, ms=4.5, lw=0.7, **style)
        canvas.name(dots, label or f"Groups, with {interval}")
    top = min(1.05 * np.max(ax.dataLim.max), 1.0)
    ax.set(xlim=(0, top), ylim=(0, top))
    for name, text in [
        (ax.set_xlabel, f"Held-out probability of {outcome}"),
        (ax.set_ylabel, "Observed share"),
    ]:
        name(canvas.wrapped(text, 52), **canvas.verbatim())
    canvas.legend_above(ax)
    return canvas.figure_of(ax)
