"""Axes, colours and the drawing of users' text. Matplotlib loads on first use."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from robustsparse.report.cells import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED = COLORS[:2]
GUIDE = {"color": "0.35", "linewidth": 0.8, "linestyle": "--", "zorder": 1}
MARKERS = "os^DvPX*"
BAND = {"alpha": 0.18, "linewidth": 0}
LONGEST_NAME = 36

# Matplotlib's own font has no Hangul or Han; these come with Linux, macOS, Windows.
_WIDE_FONTS = ("Noto Sans CJK JP", "NanumGothic", "AppleGothic", "Malgun Gothic")


def panels(ax: Any, count: int = 1, size: tuple[float, float] = (6.4, 4.2)) -> list:
    """Return the user's axes as a list, or `count` new ones of about this size."""
    if ax is not None:
        return list(np.ravel(ax))[:count]
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "plots need the extra robustsparse[plot]: pip install matplotlib"
        ) from error
    rows, columns = (2, 2) if count == 4 else (1, count)
    figure = pyplot.figure(
        figsize=(size[0] * columns, size[1] * rows), layout="constrained"
    )
    axes = list(np.ravel(figure.subplots(rows, columns)))
    from robustsparse.report.plots import ticks

    for each in axes:
        ticks.linear(each.xaxis)
        each.spines[["top", "right"]].set_visible(False)
    return axes


def figure_of(ax: Any) -> Any:
    """Return the whole figure, also where the axes belong to a subfigure."""
    return ax.figure.figure


def short(name: object) -> str:
    """Return a name on one line, with the middle of a long one cut out."""
    text = printable(name)
    half = LONGEST_NAME // 2
    return text if len(text) <= LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"


def wrapped(text: str, width: int = LONGEST_NAME) -> str:
    """Return text on at most two lines, with the middle of a longer one cut out."""
    lines = textwrap.wrap(printable(text), width, break_on_hyphens=False)
    if len(lines) > 2:
        lines = [lines[0], "…" + " ".join(lines[1:])[1 - width :]]
    return "\n".join(lines)


def name(artist: Any, text: str) -> Any:
    """Give an artist its text in the legend, and return it."""
    artist.set_label(wrapped(text))
    artist.set_gid("named")  # Matplotlib would pass over a name like "_x".
    return artist


def halo() -> dict[str, Any]:
    """Return the text properties that keep a name legible over points."""
    from matplotlib.patheffects import withStroke

    return {"path_effects": [withStroke(linewidth=2, foreground="white")]}


def log_scale(ax: Any, axis: str) -> None:
    """Make the axis "x" or "y" logarithmic, with plain numbers that never overprint."""
    from robustsparse.report.plots import ticks

    getattr(ax, f"set_{axis}scale")("log")
    ticks.logarithmic(getattr(ax, f"{axis}axis"))


def verbatim() -> dict[str, Any]:
    """Return the text properties under which a name prints as it was typed."""
    from matplotlib import font_manager, rcParams

    installed = set(font_manager.get_font_names())
    wide = [font for font in _WIDE_FONTS if font in installed]
    return {
        "parse_math": False,
        "usetex": False,
        "fontfamily": [*rcParams["font.family"], *wide],
    }


def legend(ax: Any, handles: Sequence[Any] | None = None, **options: Any) -> Any:
    """Add a legend of the labelled artists, or of `handles`, with verbatim text."""
    if not (handles := handles or _named(ax)):
        return None
    # Matplotlib hides a label that starts with an underscore, so set them after.
    box = ax.legend(
        handles, [" "] * len(handles), fontsize="small", edgecolor="none", **options
    )
    properties = verbatim()
    for text, handle in zip(box.get_texts(), handles, strict=True):
        text.set(text=handle.get_label(), **properties)
    return box


def legend_above(
    ax: Any, handles: Sequence[Any] | None = None, **options: Any
) -> float:
    """Put the legend over the axes, in as many columns as fit; return its points."""
    if not (handles := handles or _named(ax)):
        return 0.0
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
    for rows in range(1, len(handles) + 1):
        columns = -(-len(handles) // rows)
        box = legend(ax, handles, ncols=columns, columnspacing=1, **place, **options)
        if (extent := box.get_window_extent()).width <= 0.9 * ax.bbox.width:
            break
    return extent.height * 72 / ax.figure.dpi


def _named(ax: Any) -> list[Any]:
    labelled = ax.get_legend_handles_labels()[0]
    return [a for a in ax.get_children() if a in labelled or a.get_gid() == "named"]
