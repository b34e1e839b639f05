"""Ticks that leave room for their labels. Importing this module loads Matplotlib."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib import ticker

from robustsparse.arrays import Floats

Choices = Callable[[float, float], Iterator[Floats]]


class Roomy(ticker.Locator):
    """Takes the first of some sets of ticks whose labels stay apart when drawn."""

    def __init__(self, choices: Choices) -> None:
        self.choices = choices

    def __call__(self) -> Any:
        """Return the ticks for the axis at its present size."""
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        across, place = axis.axis_name == "x", axis.get_transform().transform
        box = axis.axes.bbox
        points = (box.width if across else box.height) * 72 / axis.figure.dpi
        ems = points / axis.majorTicks[0].label1.get_size()
        ticks = np.empty(0)
        for choice in self.choices(low, high):
            ends = place([low, high])
            with np.errstate(all="ignore"):
                shares = (place(choice) - ends[0]) / (ends[1] - ends[0])
            inside = np.abs(shares - 0.5) <= 0.5 + 1e-9
            ticks = choice[inside]
            gaps = ems * np.abs(np.diff(shares[inside]))
            labels = axis.get_major_formatter().format_ticks(ticks)
            sizes = np.array([0.62 * len(x) if across else 1.0 for x in labels])
            if (gaps > (sizes[1:] + sizes[:-1]) / 2 + 1).all():
                break
        return ticks


def logarithmic(axis: Any) -> None:
    """Give a logarithmic axis round numbers, written plainly."""
    axis.set_major_locator(Roomy(_round_numbers))
    axis.set_major_formatter("{x:.6g}")
    axis.set_minor_formatter(ticker.NullFormatter())


def linear(axis: Any) -> None:
    """Give a linear axis fewer ticks if its numbers are long."""
    axis.set_major_locator(Roomy(_even_numbers))


def labelled(axis: Any, places: Floats, texts: list[str]) -> None:
    """Give an axis as many of these ticks as it has room for."""
    axis.set_major_locator(Roomy(partial(_thinned, places)))
    axis.set_major_formatter(partial(_text_at, dict(zip(places, texts, strict=True))))
    axis.set_minor_locator(ticker.NullLocator())


def _even_numbers(low: float, high: float) -> Iterator[Floats]:
    for count in range(7, 0, -1):
        locator = ticker.MaxNLocator(count, steps=[1, 2, 5, 10])
        yield np.asarray(locator.tick_values(low, high))


def _round_numbers(low: float, high: float) -> Iterator[Floats]:
    first, last = np.log10([low, high])
    if last - first < 0.8:
        yield from _even_numbers(low, high)
    powers = np.arange(np.floor(first), np.ceil(last) + 1)
    for steps in ([1, 2, 5], [1, 3]):
        yield np.outer(10**powers, steps).ravel()
    for stride in range(1, powers.size + 1):
        yield 10 ** powers[powers % stride == 0]


def _thinned(places: Floats, low: float, high: float) -> Iterator[Floats]:
    for count in range(min(places.size, 9), 0, -1):
        yield places[np.linspace(0, places.size - 1, count).round().astype(int)]


def _text_at(texts: dict[float, str], place: float, position: Any) -> str:
    return texts.get(place, "")
