"""How the fit changes with one variable."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.report.plots import canvas

SPREAD = 0.5  # The share of a level's row that several curves' dots take up.


def plot_effect(
    curves: Mapping[str, pd.DataFrame],
    *,
    levels: list[str] | None,
    variable: str,
    effect: str,
    band: str,
    ratios: bool,
    ax: Any = None,
) -> Any:
    """Draw curves with bands, or for a factor, dots with bars.

    Parameters
    ----------
    curves : mapping of label to DataFrame
        Indexed by the variable's values, with the `effect`, the `lower` and `upper`
        ends of its band, and the `debiased` effect at the band's middle.
    levels : list of str or None
        The name of each value, if the variable is a factor.
    variable, effect, band : str
        What the two axes and the band are called. A long name breaks at a new line.
    ratios : bool
        Whether the effects are ratios, which get a logarithmic axis.
    ax : Axes, optional
    """
    size = (6.4, 4.2)
    if levels is not None:
        size = 6.4, 1.6 + max(len(levels), 3) * (0.15 + 0.13 * len(curves))
    (ax,) = canvas.panels(ax, size=size)
    along, across = ("x", "y") if levels is None else ("y", "x")
    if ratios:
        canvas.log_scale(ax, across)
    (ax.axhline if levels is None else ax.axvline)(int(ratios), **canvas.GUIDE)
    every = pd.concat(curves.values())
    # A debiased curve that the eye cannot tell from the fit's own is left out.
    extent = np.ptp(np.nan_to_num(every.to_numpy(), nan=int(ratios)))
    is_shrunk = (every["debiased"] - every["effect"]).abs().max() > 0.005 * extent
    shifts = (np.arange(len(curves)) - (len(curves) - 1) / 2) * SPREAD / len(curves)
    handles = []
    for (label, curve), color, shift in zip(
        curves.items(), cycle(canvas.COLORS), shifts
    ):
        if levels is None:
            fitted, debiased, interval = _draw_curve(ax, curve, color)
        else:
            fitted, debiased, interval = _draw_levels(ax, curve, color, shift)
        debiased.set_visible(is_shrunk)
        handles.append(canvas.name(fitted, label or "Fit"))
        if len(handles) == 1:
            keys = [canvas.name(debiased, "Debiased")] * bool(is_shrunk)
            keys += [canvas.name(interval, band)] * bool(
                (every["lower"] < every["upper"]).any()
            )
    if levels is not None:
        texts = [canvas.wrapped(level) for level in levels]
        ax.set_yticks(range(len(levels)), texts, **canvas.verbatim())
        ax.set_ylim(len(levels) - 0.4, -0.6)
    for axis, text in [(along, variable), (across, effect)]:
        lines = text.split("\n") if len(text) > 48 else [text.replace("\n", " ")]
        text = "\n".join(canvas.wrapped(line, 48) for line in lines)
        getattr(ax, f"set_{axis}label")(text, **canvas.verbatim())
    pad = canvas.legend_above(ax, [*handles, *keys]) + 4
    if every["lower"].isna().any():
        title = "There is no interval where the fit has no standard error"
        ax.set_title(title, loc="left", fontsize="medium", pad=pad)
    return canvas.figure_of(ax)


def _draw_curve(ax: Any, curve: pd.DataFrame, color: str) -> tuple[Any, Any, Any]:
    x = curve.index.to_numpy(dtype=float)
    ax.margins(x=0)
    return (
        ax.plot(x, curve["effect"], color=color, linewidth=1.8)[0],
        ax.plot(x, curve["debiased"], ":", color=color, linewidth=1.4)[0],
        ax.fill_between(x, curve["lower"], curve["upper"], color=color, **canvas.BAND),
    )


def _draw_levels(
    ax: Any, curve: pd.DataFrame, color: str, shift: float
) -> tuple[Any, Any, Any]:
    rows = np.arange(len(curve)) + shift
    return (
        ax.plot(curve["effect"], rows, "o", color=color, markersize=5, zorder=3)[0],
        ax.plot(curve["debiased"], rows, "o", color=color, mfc="white", ms=5)[0],
        ax.hlines(rows, curve["lower"], curve["upper"], color=color, zorder=1.5),
    )
