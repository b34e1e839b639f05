"""Pieces of error messages that several checks share."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np


def show(value: Any) -> str:
    """Spell a name, label or value as the user would type it."""
    if isinstance(value, tuple):
        return f"({', '.join(map(show, value))})"
    return repr(value.item() if isinstance(value, np.number | np.str_) else value)


def listing(
    values: Sequence[Any], limit: int = 5, *, spell: Callable[[Any], str] = show
) -> str:
    """Spell the first few values, and count the rest."""
    shown, more = ", ".join(map(spell, values[:limit])), len(values) - limit
    return f"{shown} and {more:,} more" if more > 0 else shown


def count(number: int, noun: str) -> str:
    """Spell a number of things."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def near_match(name: Any, known: Iterable[Any]) -> str:
    """Return a sentence that offers the known name most like `name`, if any is."""

    def plain(label: Any) -> str:
        return "".join(filter(str.isalnum, str(label).casefold()))

    by_spelling = {plain(label): label for label in known}
    close = difflib.get_close_matches(plain(name), by_spelling, n=1, cutoff=0.65)
    return f" Did you mean {show(by_spelling[close[0]])}?" if close else ""
