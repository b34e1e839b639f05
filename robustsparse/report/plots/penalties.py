"""Penalties side by side."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from robustsparse.penalties import Penalty, make_penalty
from robustsparse.report.plots import canvas

_VIEWS = {
    "value": ("Coefficient", "Penalty"),
    "derivative": ("Size of coefficient", "Derivative of penalty"),
    "threshold": ("Least squares estimate", "Penalised estimate"),
}


def plot_penalties(
    penalties: Penalty | str | Sequence[Penalty | str] = ("lasso", "scad", "mcp"),
    *,
    alpha: float = 1.0,
    ax: Any = None,
) -> Any:
    """Draw penalties, their derivatives and their thresholding rules.

    Parameters
    ----------
    penalties : sequence of Penalty or str
        Such as ``["lasso", rs.MCP(gamma=2)]``.
    alpha : float
        The penalties' strength.
    ax : Axes or sequence of Axes, optional
        Fewer than three get the first of the views.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if not 0 < alpha < np.inf:
        raise ValueError(f"alpha must be positive and finite, not {alpha!r}")
    listed = [penalties] if isinstance(penalties, Penalty | str) else penalties
    chosen = [p if isinstance(p, Penalty) else make_penalty(p) for p in listed]
    reach = 1.3 * alpha * max([3.0, *(p.gamma or 0 for p in chosen)])
    axes = canvas.panels(ax, len(_VIEWS), size=(3.3, 3.1))
    for each, (view, (xlabel, ylabel)) in zip(axes, _VIEWS.items(), strict=False):
        grid = np.linspace(0 if view == "derivative" else -reach, reach, 601)
        if view == "threshold":
            each.plot(grid, grid, color="0.8", linewidth=0.8)
        # The curves coincide in places, so each has its own dashes.
        styles = zip(cycle(canvas.COLORS), cycle(["-", "--", "-.", ":"]))
        for penalty, (color, dashes) in zip(chosen, styles, strict=False):
            name = type(penalty).__name__
            label = f"{name}, γ = {penalty.gamma:g}" if penalty.gamma else name
            curve = getattr(penalty, view)(grid, alpha)
            each.plot(grid, curve, color=color, linestyle=dashes, label=label)
        each.set(xlabel=xlabel, ylabel=ylabel)
    canvas.legend(axes[0], loc="upper center")
    return canvas.figure_of(axes[0])
