"""How a search closes the gap between its best fit and its lower bound."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.report.plots import canvas


def plot_bounds(
    histories: pd.DataFrame | Mapping[str, pd.DataFrame], *, ax: Any = None
) -> Any:
    """Draw the objective and its lower bound over time, a colour for each run.

    Parameters
    ----------
    histories : DataFrame, or mapping of label to DataFrame
        Columns ``seconds``, ``objective`` and ``lower_bound``.
    ax : Axes, optional
        Axes that hold earlier runs get this one in a new colour.
    """
    (ax,) = canvas.panels(ax)
    runs = {"": histories} if isinstance(histories, pd.DataFrame) else histories
    for name, history in runs.items():
        color = canvas.COLORS[len(ax.lines) // 2 % len(canvas.COLORS)]
        suffix = f", {canvas.short(name)}" if name else ""
        seconds, upper, lower = (
            history[["seconds", "objective", "lower_bound"]].to_numpy(dtype=float).T
        )
        style = {"color": color, "where": "post", "marker": "o", "markevery": [-1]}
        ax.step(seconds, upper, label=f"Best fit{suffix}", ms=4, **style)
        ax.step(seconds, lower, "--", label=f"Lower bound{suffix}", ms=4, **style)
        ax.fill_between(
            seconds, lower, upper, step="post", color=color, alpha=0.08, linewidth=0
        )
    ends = [line.get_xdata()[-1] for line in ax.lines if len(line.get_xdata())]
    if ends and max(ends) > 30 * min(ends) > 0:  # Else quick runs would not show.
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(min(ends))))
    ax.update_datalim([(0, 0)])
    ax.autoscale()
    # A cold start can be far above the optimum, and would flatten all the rest.
    # With every run's end in the lower half, the legend also has room above them.
    last = max(line.get_ydata()[-1] for line in ax.lines if len(line.get_ydata()))
    if last > 0:
        ax.set_ylim(-0.1 * last, 2 * last)
    ax.set(xlabel="Seconds", ylabel="Objective")
    canvas.legend(ax, loc="upper right")
    return canvas.figure_of(ax)
