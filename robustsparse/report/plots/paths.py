"""Plots along the penalty's strength: coefficients, and the tuning score."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from robustsparse.arrays import Bools, Floats
from robustsparse.report.plots import canvas


def plot_path(
    alphas: Floats,
    coefs: Any,
    names: Sequence[Any] | pd.Index,
    *,
    convex: Bools | None = None,
    chosen: float | None = None,
    max_labels: int = 10,
    spell: Callable[[Any], str] = str,
    ax: Any = None,
) -> Any:
    """Draw each coefficient against alpha, and name the largest.

    Parameters
    ----------
    alphas : ndarray
        In descending order.
    coefs : ndarray or sparse array
        A row for each alpha and a column for each name, with no intercept.
    names : sequence
    convex : ndarray of bool, optional
        Alphas at which this is False are shaded.
    chosen : float, optional
        An alpha to mark. The coefficients named are the largest there.
    max_labels : int
    spell : callable
        Gives the text to print for a name.
    ax : Axes, optional
    """
    (ax,) = canvas.panels(ax)
    from matplotlib.collections import LineCollection

    alphas, coefs = np.asarray(alphas), scipy.sparse.csr_array(coefs)
    active = np.unique(coefs.indices[coefs.data != 0])
    curves = coefs[:, active].toarray().T
    at = -1 if chosen is None else np.argmin(np.abs(alphas - chosen))
    order = np.lexsort((-np.abs(curves).max(axis=1), -np.abs(curves[:, at])))
    named, others = order[:max_labels], order[max_labels:]

    _alpha_axis(ax, alphas)
    ax.axhline(0, color="0.35", linewidth=0.6, zorder=1)
    segments = np.stack(np.broadcast_arrays(alphas, curves[others]), axis=-1)
    ax.add_collection(
        LineCollection(
            list(segments), colors="0.72", linewidths=0.6, rasterized=len(others) > 500
        )
    )
    marker = "o" if len(alphas) == 1 else None
    lines = [
        ax.plot(alphas, curves[j], color=color, linewidth=1.4, marker=marker)[0]
        for j, color in zip(named, cycle(canvas.COLORS))
    ]
    if convex is not None:
        _shade(ax, alphas, ~np.asarray(convex))
    _mark(ax, chosen)
    ax.autoscale_view()
    _name_ends(ax, lines, [spell(names[j]) for j in active[named]])
    ax.set_ylabel("Standardised coefficient")
    canvas.legend_above(ax)
    return canvas.figure_of(ax)


def plot_cv(
    table: pd.DataFrame,
    *,
    chosen: float | None = None,
    chosen_gamma: float | None = None,
    ylabel: str = "Cross-validated error",
    ax: Any = None,
) -> Any:
    """Draw the tuning score against alpha, with a curve for each gamma.

    Parameters
    ----------
    table : DataFrame
        Columns ``alpha``, ``gamma``, ``mean``, ``se`` and ``n_selected``. An
        information criterion has NaN for ``se``.
    chosen, chosen_gamma : float, optional
        The alpha to mark, and the curve whose model sizes head the plot.
    ylabel : str
    ax : Axes, optional
    """
    (ax,) = canvas.panels(ax)
    _alpha_axis(ax, table["alpha"].to_numpy())
    curves = dict(list(table.groupby(table["gamma"].fillna(np.inf), sort=False)))
    main = curves.get(chosen_gamma, next(iter(curves.values())))
    for (gamma, curve), color in zip(curves.items(), cycle(canvas.COLORS)):
        alphas, mean, se = curve[["alpha", "mean", "se"]].to_numpy(dtype=float).T
        label = f"γ = {gamma:g}" if len(curves) > 1 else None
        ax.plot(alphas, mean, ".-", color=color, markersize=3, lw=1, label=label)
        if curve is main and np.isfinite(se).any():
            band = {**canvas.BAND, "label": "± 1 standard error"}
            ax.fill_between(alphas, mean - se, mean + se, color=color, **band)
    _mark(ax, chosen)
    ax.set_ylabel(ylabel)
    canvas.legend(ax)

    from robustsparse.report.plots import ticks

    top = ax.secondary_xaxis("top")
    sizes = [f"{size:,.0f}" for size in main["n_selected"]]
    ticks.labelled(top.xaxis, main["alpha"].to_numpy(), sizes)
    top.set_xlabel("Variables selected")
    return canvas.figure_of(ax)


def _alpha_axis(ax: Any, alphas: Floats) -> None:
    """Run alpha downwards on a log scale, so that the model grows to the right."""
    positive = alphas[alphas > 0]
    if len(positive) == len(alphas):
        canvas.log_scale(ax, "x")
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min(), linscale=0.2)
    if alphas.max() > alphas.min():
        ax.set_xlim(alphas.max(), alphas.min())
    ax.set_xlabel("Penalty strength α")


def _mark(ax: Any, chosen: float | None) -> None:
    if chosen is not None:
        ax.axvline(chosen, label=f"Chosen α = {chosen:.3g}", **canvas.GUIDE)


def _shade(ax: Any, alphas: Floats, shaded: Bools) -> None:
    """Shade each run of flagged alphas, from the last alpha before it."""
    edges = np.flatnonzero(np.diff(shaded, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2):
        label = "Not locally convex" if start == edges[0] else None
        span = alphas[max(start - 1, 0)], alphas[stop - 1]
        ax.axvspan(*span, color="0.92", linewidth=0, zorder=0, label=label)


def _name_ends(ax: Any, lines: list, names: list) -> None:
    """Name each line in the right margin, moving names apart where they collide."""
    low, high = ax.get_ylim()
    ends = np.array([(line.get_ydata()[-1] - low) / (high - low) for line in lines])
    line_height = 13 / 72 * ax.figure.dpi / ax.bbox.height
    properties = canvas.verbatim()
    for line, name, end, height in zip(
        lines, names, ends, _spread(ends, line_height), strict=True
    ):
        color = line.get_color()
        leader = {"arrowstyle": "-", "color": color, "lw": 0.5, "relpos": (0, 0.5)}
        ax.annotate(
            canvas.short(name),
            (1, end),
            (1.04, height),
            xycoords="axes fraction",
            color=color,
            fontsize="small",
            va="center",
            arrowprops={**leader, "shrinkA": 0, "patchA": None},
            **properties,
        )


def _spread(wanted: Floats, gap: float) -> Floats:
    """Return heights in [0, 1] near those wanted, in order and `gap` apart."""
    order = np.argsort(wanted)
    steps = min(gap, 1 / max(len(wanted), 1)) * np.arange(len(wanted))
    # Less the steps, the heights need only be sorted: average a push up and one down.
    loose = wanted[order] - steps
    up, down = np.maximum.accumulate(loose), np.minimum.accumulate(loose[::-1])[::-1]
    heights = np.empty(len(wanted))
    heights[order] = np.clip((up + down) / 2, 0, 1 - steps.max(initial=0)) + steps
    return heights
