"""The evidence for each variant, along the genome."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats, Ints
from robustsparse.report.plots import canvas

GENOME_WIDE = 5e-8
# Of the points in one cell of so many across and up, only one is drawn.
CELLS = 2000, 400
GREYS = "0.45", "0.72"
UNNUMBERED = ["X", "Y", "XY", "M", "MT"]


def plot_manhattan(
    variants: pd.DataFrame,
    heights: Floats,
    signals: list[Ints],
    *,
    max_labels: int = 10,
    spell: Callable[[Any], str] = str,
    ax: Any = None,
) -> Any:
    """Draw minus the logarithm of each variant's p-value, and mark the signals.

    Parameters
    ----------
    variants : DataFrame
        By name, with `chromosome` and `position`. Without those, they go in order.
    heights : ndarray
        NaN draws no point.
    signals : list of ndarray
        Each signal's positions in `variants`, with its lead first.
    max_labels : int
        How many of the first signals to name.
    spell : callable
        Gives the text to print for a name.
    ax : Axes, optional
    """
    (ax,) = canvas.panels(ax, size=(10.0, 3.8))
    x, stripe = _lay_out(variants, ax)
    top = max(np.nanmax(heights, initial=0), -np.log10(GENOME_WIDE))
    shown = _thin(x / (x.max() or 1), heights / top)
    dots = {"linestyle": "", "marker": "o", "markeredgewidth": 0}
    for k, grey in enumerate(GREYS):
        own = shown[stripe[shown] == k]
        ax.plot(
            x[own], heights[own], color=grey, markersize=2.5, rasterized=True, **dots
        )
    ax.axhline(-np.log10(GENOME_WIDE), **canvas.GUIDE)
    leads = np.array([members[0] for members in signals], np.int64)
    rivals = np.concatenate([leads[:0], *(members[1:] for members in signals)])
    for own, label, style in [
        (rivals, "Other member", {"color": canvas.BLUE, "markersize": 4.5}),
        (
            leads,
            "Lead of a signal",
            {"color": canvas.RED, "marker": "D", "markersize": 6},
        ),
    ]:
        if own.size:
            ax.plot(x[own], heights[own], label=label, **dots | style)
    names = [canvas.short(spell(name)) for name in variants.index[leads[:max_labels]]]
    ax.set_ylim(0, 1.12 * top)
    ax.margins(x=0.01)
    _name_leads(ax, names, np.column_stack([x[leads], heights[leads]]))
    ax.set_ylabel("−log10 p, one variant at a time")
    canvas.legend(ax, loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    return canvas.figure_of(ax)


def _name_leads(ax: Any, names: list[str], points: Floats) -> None:
    """Name the first points, each on a side where it covers no other name or lead."""
    ax.autoscale_view()
    spots = ax.transData.transform(points) * 72 / ax.figure.dpi
    taken = [(*spot, 4.0) for spot in spots]  # Middles and half widths, in points.
    for name, point, (x, y) in zip(names, points, spots, strict=False):
        half = 2.6 * len(name)
        for dx, dy in [(0, 11), (half + 6, 0), (-half - 6, 0), (0, -11), (0, 22)]:
            if not any(
                abs(x + dx - a) < half + h and abs(y + dy - b) < 9 for a, b, h in taken
            ):
                break
        taken.append((x + dx, y + dy, half))
        ax.annotate(
            name,
            point,
            xytext=(dx, dy),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize="small",
            **canvas.verbatim() | canvas.halo(),
        )


def _lay_out(variants: pd.DataFrame, ax: Any) -> tuple[Floats, Ints]:
    """Put the chromosomes end to end; return each variant's place and its stripe."""
    if "chromosome" not in variants:
        ax.set_xlabel("Variant")
        return np.arange(1.0, len(variants) + 1), np.zeros(len(variants), np.int64)
    codes, names = pd.factorize(variants["chromosome"])
    order = sorted(range(len(names)), key=lambda k: _rank(names[k]))
    codes = np.argsort(order)[codes]
    positions = variants["position"].to_numpy(float)
    if not np.ptp(positions):  # The file has no positions.
        positions = np.arange(float(positions.size))
    ends = pd.Series(positions).groupby(codes).agg(["min", "max"]).to_numpy()
    lengths = ends[:, 1] - ends[:, 0]
    steps = lengths + max(0.1 * lengths.mean(), 1)
    starts = steps.cumsum() - steps
    middles, named = starts + lengths / 2, [0]
    for k in range(1, len(order)):  # Leave out names that would overlap.
        if middles[k] - middles[named[-1]] > steps.sum() / 50:
            named.append(k)
    labels = [canvas.short(names[order[k]].removeprefix("chr")) for k in named]
    ax.set_xticks(middles[named], labels, fontsize="small", **canvas.verbatim())
    ax.set_xlabel("Chromosome")
    return positions + (starts - ends[:, 0])[codes], codes % 2


def _rank(chromosome: str) -> tuple[int, int]:
    """Order the numbered chromosomes, then the usual others, then the rest as given."""
    name = chromosome.upper().removeprefix("CHR")
    if name.isdecimal():
        return 0, int(name)
    return (1, UNNUMBERED.index(name)) if name in UNNUMBERED else (2, 0)


def _thin(across: Floats, up: Floats) -> Ints:
    """Return one point from each occupied cell of the unit square."""
    (known,) = np.isfinite(up).nonzero()
    grid = np.full((CELLS[0] + 1, CELLS[1] + 1), -1)
    grid[(across[known] * CELLS[0]).astype(int), (up[known] * CELLS[1]).astype(int)] = (
        known
    )
    return grid[grid >= 0]
