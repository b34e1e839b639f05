"""Plots with a point for each row: residual diagnostics and the outlier map."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from robustsparse.arrays import Bools, Floats
from robustsparse.report.plots import canvas

MAX_POINTS = 5000  # Beyond this, rows that share a spot share a marker.
FEW = 500  # From this many rows, the markers are small.
MAX_LABELS = 5
CELLS = 150
FARTHEST = 1e100  # Where an infinite residual, as of an exact fit, is drawn.


Groups = dict[str, tuple[Bools, str, str]]  # By label: the rows, colour and marker.


class ResidualPlots:
    """The views of standardised residuals, which name the extreme rows by `labels`.

    Lines at `cutoff` part the regular rows from the rest. The `outliers` get another
    colour; by default they are the rows beyond those lines.
    """

    def __init__(
        self,
        resid: Floats,
        labels: Sequence[Any] | pd.Index,
        name: str = "Standardised residual",
        cutoff: float | None = None,
        outliers: Bools | None = None,
    ) -> None:
        self.resid = np.clip(np.asarray(resid, dtype=float), -FARTHEST, FARTHEST)
        self.labels, self.name, self.cutoff = labels, name, cutoff
        beyond = np.abs(self.resid) > (cutoff or np.inf)
        self.outliers = beyond if outliers is None else outliers

    def diagnostics(
        self, ax: Any, fitted: Floats, last: Any = None, xlabel: str = "Fitted value"
    ) -> Any:
        """Draw the usual four views, or as many as `ax` has axes.

        They are: against the fitted values; against normal quantiles; their spread; and
        against `last`, which is values, their name and any cutoff, or the row's place.
        A function as `last` draws its own view on the axes that it is given.
        """
        axes = canvas.panels(ax, 4, size=(4.2, 3.3))
        last = last or (np.arange(1.0, len(self.resid) + 1), "Row number")
        views = [
            lambda ax: self._against(ax, fitted, xlabel),
            self._against_normal,
            lambda ax: self._scale_location(ax, fitted, xlabel),
            last if callable(last) else lambda ax: self._against(ax, *last),
        ]
        for draw, each in zip(views, axes, strict=False):
            draw(each)
        return canvas.figure_of(axes[0])

    def outlier_map(self, ax: Any, distances: Floats, distance_cutoff: float) -> Any:
        """Draw the residuals against robust distances, and count each class of row."""
        (ax,) = canvas.panels(ax)
        far, bad = distances > distance_cutoff, self.outliers
        classes = {
            "Regular": (~far & ~bad, canvas.BLUE, "o"),
            "Good leverage": (far & ~bad, canvas.COLORS[2], "s"),
            "Vertical outlier": (~far & bad, canvas.COLORS[4], "D"),
            "Bad leverage": (far & bad, canvas.RED, "^"),
        }
        groups = {f"{name} ({c[0].sum():,})": c for name, c in classes.items()}
        self._against(ax, distances, "Robust distance", distance_cutoff, groups)
        canvas.legend_above(
            ax, handletextpad=0, markerscale=1.2 if len(far) < FEW else 2
        )
        return canvas.figure_of(ax)

    def _against(
        self,
        ax: Any,
        x: Floats,
        xlabel: str,
        x_cutoff: float | None = None,
        groups: Groups | None = None,
    ) -> None:
        ax.axhline(0, color="0.35", linewidth=0.6, zorder=1)
        if self.cutoff is not None:
            ax.axhline(-self.cutoff, **canvas.GUIDE)
            ax.axhline(self.cutoff, **canvas.GUIDE)
        if x_cutoff is not None:
            ax.axvline(x_cutoff, **canvas.GUIDE)
        ax.set(xlabel=xlabel, ylabel=self.name)
        self._draw(ax, x, self.resid, groups)

    def _against_normal(self, ax: Any) -> None:
        known = int(np.count_nonzero(~np.isnan(self.resid)))
        quantiles = np.full(len(self.resid), np.nan)
        ranked = np.argsort(self.resid)[:known]
        quantiles[ranked] = ndtri((np.arange(known) + 0.5) / known)
        line = np.linspace(-1, 1, 50) * ndtri(0.5 / max(known, 1))
        ax.plot(line, line, **canvas.GUIDE)
        ax.set(xlabel="Normal quantile", ylabel=self.name)
        self._draw(ax, quantiles, self.resid)

    def _scale_location(self, ax: Any, fitted: Floats, xlabel: str) -> None:
        ax.set(xlabel=xlabel, ylabel=f"√|{self.name}|")
        self._draw(ax, fitted, np.sqrt(np.abs(self.resid)))

    def _draw(
        self, ax: Any, x: Floats, y: Floats, groups: Groups | None = None
    ) -> None:
        x = np.clip(np.asarray(x, dtype=float), -FARTHEST, FARTHEST)
        known = ~np.isnan(x + y)
        spots = np.column_stack(
            [_fit_scale(ax, "x", x, known), _fit_scale(ax, "y", y, known)]
        )
        groups = groups or {
            "_regular": (~self.outliers, canvas.BLUE, "o"),
            "_outliers": (self.outliers, canvas.RED, "^"),
        }
        for label, (members, color, marker) in groups.items():
            shown = np.flatnonzero(members & known)
            size, opacity = (16 if len(x) < FEW else 6), np.array([0.75])
            if len(shown) > MAX_POINTS:
                first, counts = _merge(spots[shown])
                shown = shown[first]
                opacity = 0.4 + 0.6 * np.log(counts) / np.log(counts.max() + 1)
            ax.scatter(
                x[shown],
                y[shown],
                s=size * (1.7 if marker == "^" else 1),  # A triangle looks small.
                color=color,
                marker=marker,
                alpha=opacity if len(opacity) > 1 else opacity[0],
                linewidths=0,
                label=label,
                rasterized=len(x) > MAX_POINTS,
            )
        self._name_extremes(ax, x, y, spots, known)
        if (np.abs(self.resid) == FARTHEST).any() or (np.abs(x) == FARTHEST).any():
            note = f"Values beyond {FARTHEST:g} are drawn there"
            ax.set_title(note, loc="right", fontsize="x-small")

    def _name_extremes(
        self, ax: Any, x: Floats, y: Floats, spots: Floats, known: Bools
    ) -> None:
        """Label the largest residuals, less any whose label would cover another."""
        size = np.abs(self.resid)
        extreme = np.flatnonzero(known & (size > (self.cutoff or 2)))
        taken: list[tuple[float, float, float]] = []  # Middle, half width and height.
        letter, line = np.array([5, 9]) / 72 * ax.figure.dpi / ax.bbox.size
        properties = canvas.verbatim() | canvas.halo()
        for row in extreme[np.argsort(-size[extreme])[: 2 * MAX_LABELS]]:
            text = canvas.short(self.labels[row])
            across, up = spots[row]
            leftward = across > 0.6
            half = letter * (len(text) + 1) / 2
            middle = across - half if leftward else across + half
            if len(taken) == MAX_LABELS or any(
                abs(middle - m) < half + h and abs(up - u) < line for m, h, u in taken
            ):
                continue
            taken.append((middle, half, up))
            ax.annotate(
                text,
                (x[row], y[row]),
                (-5 if leftward else 5, 0),
                textcoords="offset points",
                ha="right" if leftward else "left",
                va="center",
                fontsize="x-small",
                **properties,
            )


def _fit_scale(ax: Any, axis: str, values: Floats, known: Bools) -> Floats:
    """Compress an axis if extremes would flatten it; return places in [0, 1]."""
    if not known.any():
        return values
    sizes = np.abs(values[known])
    typical = np.median(sizes[:: len(sizes) // MAX_POINTS + 1]) or 1.0
    if sizes.max() > 100 * typical:
        linear = 10 ** np.ceil(np.log10(3 * typical))
        decades = np.log10(sizes.max() / linear)
        scale = getattr(ax, f"set_{axis}scale")
        scale("symlog", linthresh=linear, linscale=max(1, decades / 3))
        getattr(ax, f"{axis}axis").get_major_locator().set_params(numticks=7)
        getattr(ax, f"{axis}axis").set_major_formatter("{x:g}")
        values = getattr(ax, f"{axis}axis").get_transform().transform(values)
    low, high = values[known].min(), values[known].max()
    return (values - low) / (high - low or 1.0)


def _merge(spots: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Return one row from each occupied cell of a fine grid, and the cell's count."""
    column, row = (spots * (CELLS - 1)).astype(np.int64).T
    cells = column * CELLS + row
    counts = np.bincount(cells)
    member = np.empty(len(counts), dtype=np.int64)
    member[cells] = np.arange(len(cells))
    return member[counts > 0], counts[counts > 0]
