"""Coefficients or ratios with their intervals, for one fit or several."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustsparse.report import numbers
from robustsparse.report.plots import canvas

SPREAD = 0.6  # The share of a row that several fits' dots take up.


class Dots(NamedTuple):
    """One fit's estimates.

    `frame` has a row for each name, with the `text` to print, the `estimate`, the
    `lower` and `upper` ends of its interval, and the `size` by which it is ranked.
    """

    label: str
    frame: pd.DataFrame


class _Drawing(NamedTuple):
    """What some axes show, so that a later fit can join it on the same rows."""

    fits: list[Dots]
    order: list[str]
    artists: list[Any]
    xlabel: str


def plot_estimates(
    fits: Sequence[Dots],
    order: Sequence[str],
    *,
    xlabel: str,
    ratios: bool = False,
    max_rows: int = 30,
    ax: Any = None,
) -> Any:
    """Draw a dot and a bar for each estimate, on a row for each name.

    Parameters
    ----------
    fits : sequence of Dots
    order : sequence of str
        The names, from the top row down.
    xlabel : str
    ratios : bool
        Whether the estimates are ratios, which get a logarithmic axis.
    max_rows : int
        Of more names than this, draw those of the largest size, and say so.
    ax : Axes, optional
        If they show earlier fits, these are drawn again with the new ones.
    """
    prints_values = ax is None and len(fits) == 1
    earlier = _take_over(np.ravel(ax)[0], ratios) if ax is not None else None
    if earlier:
        fits, order = [*earlier.fits, *fits], [*earlier.order, *order]
        xlabel = xlabel if xlabel == earlier.xlabel else "Estimate"
    every = pd.concat([fit.frame for fit in fits]).groupby(level=0, sort=False)
    rows = every.agg({"text": "first", "size": "max"})
    rows = rows.loc[[name for name in dict.fromkeys(order) if name in rows.index]]
    rows = rows.iloc[
        np.sort(np.argsort(-rows["size"].to_numpy(), kind="stable")[:max_rows])
    ]
    texts = [canvas.wrapped(text) for text in rows["text"]]
    lines = max((text.count("\n") + 1 for text in texts), default=1)
    pitch = max(0.08 + 0.16 * lines, 0.1 + 0.1 * len(fits))
    size = 6.4 + 1.6 * prints_values, 1.2 + pitch * max(len(rows), 3)
    (ax,) = canvas.panels(ax, size=size)

    before = set(ax.get_children())
    if ratios:
        canvas.log_scale(ax, "x")
    ax.axvline(int(ratios), **canvas.GUIDE)
    _draw(ax, fits, rows.index)
    if prints_values:
        _print_values(ax, fits[0].frame.loc[rows.index], ratios)
    ax.set_yticks(range(len(rows)), texts, **canvas.verbatim())
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    ax.set_xlabel(xlabel, **canvas.verbatim())
    title = "" if len(rows) else "No variable is in the model"
    if len(rows) < every.ngroups:
        title = f"The {len(rows)} largest of {every.ngroups:,}, by standardised size"
    pad = canvas.legend_above(ax) + 4 if len(fits) > 1 else None
    if title:
        ax.set_title(title, loc="left", fontsize="medium", pad=pad)
    artists = [artist for artist in ax.get_children() if artist not in before]
    ax._robustsparse_estimates = _Drawing(list(fits), list(order), artists, xlabel)
    return canvas.figure_of(ax)


def _take_over(ax: Any, ratios: bool) -> _Drawing | None:
    """Erase and return the estimates that some axes show, if they show any."""
    drawing = getattr(ax, "_robustsparse_estimates", None)
    present = set(ax.get_children())
    if drawing is None or present.isdisjoint(drawing.artists):
        return None
    if ratios != (ax.get_xscale() == "log"):
        raise ValueError("ratios and coefficients cannot share the same axes")
    for artist in present.intersection(drawing.artists):
        artist.remove()
    ax.relim()
    ax.set_autoscalex_on(True)
    return drawing


def _draw(ax: Any, fits: Sequence[Dots], names: pd.Index) -> None:
    shifts = (np.arange(len(fits)) - (len(fits) - 1) / 2) * SPREAD / len(fits)
    styles = zip(cycle(canvas.COLORS), cycle(canvas.MARKERS))
    bars = []
    for k, (fit, (color, marker)) in enumerate(zip(fits, styles, strict=False)):
        shown = fit.frame[fit.frame.index.isin(names)]
        heights = names.get_indexer(shown.index) + shifts[k]
        ends = shown[["lower", "upper"]].to_numpy(dtype=float)
        (dots,) = ax.plot(shown["estimate"], heights, marker, color=color, ms=4.5)
        canvas.name(dots, fit.label or f"Fit {k + 1}")
        bars.append((heights, ends, color))
    low, high = _limits(ax, np.concatenate([ends for _, ends, _ in bars]))
    for heights, ends, color in bars:
        ax.hlines(heights, *np.clip(ends, low, high).T, color=color, linewidth=1.4)
        for edge, beyond, arrow in [
            (low, ends[:, 0] < low, "<"),
            (high, ends[:, 1] > high, ">"),
        ]:
            if beyond.any():
                tips = np.full(beyond.sum(), edge), heights[beyond]
                ax.scatter(*tips, s=22, color=color, marker=arrow, clip_on=False)
    ax.set_xlim(low, high)
    if len(fits) > 1:
        for row in range(0, len(names), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)


def _limits(ax: Any, ends: np.ndarray) -> tuple[float, float]:
    """Return limits that hold the dots, and each interval that would not dwarf them."""
    scale = ax.xaxis.get_transform()
    with np.errstate(divide="ignore"):
        place = np.log10 if ax.get_xscale() == "log" else np.asarray
        dots = place(
            np.concatenate([line.get_xdata() for line in ax.lines]).astype(float)
        )
        ends = place(ends)
    dots = dots[np.abs(dots) < 1e300]
    widths = np.ptp(ends[np.isfinite(ends).all(1)], axis=1)
    reach = 2 * max(np.ptp(dots), np.median(widths) if widths.size else 0.0)
    near = ends[(dots.min() - reach <= ends) & (ends <= dots.max() + reach)]
    low, high = np.sort(np.append(dots, near))[[0, -1]]
    margin = 0.05 * (high - low) or 1.0
    limits = np.array([low - margin, high + margin])
    if ax.get_xscale() == "log":
        limits = limits.clip(-100, 100)
    return tuple(scale.inverted().transform(limits))


def _print_values(ax: Any, frame: pd.DataFrame, ratios: bool) -> None:
    """Write each estimate and its interval in the right margin."""
    for row, values in enumerate(frame[["estimate", "lower", "upper"]].to_numpy(float)):
        estimate, lower, upper = (
            numbers.format_ratio(values) if ratios else numbers.format_interval(values)
        )
        text = f"{estimate} ({lower} to {upper})" if lower else estimate
        ax.text(
            1.03,
            row,
            text.replace("-", "−"),
            transform=ax.get_yaxis_transform(),
            va="center",
            fontsize="small",
        )
