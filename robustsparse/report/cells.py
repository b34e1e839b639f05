"""Formatted cells, and what every format needs to line them up."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from wcwidth import wcswidth

from robustsparse.records import record
from robustsparse.report.numbers import Number

# Control characters, line breaks and marks that reverse the direction of writing.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_WHOLE_PART = re.compile(r"[(<]?-?(?:inf|[\d,]*)")
DEBIASED = "(debiased)"  # The label of a line that belongs to the one above it.


class Indented(str):
    """A row's label that belongs under the heading above it."""

    __slots__ = ()
    INDENT = "  "


@record
class Grid:
    """A table's cells as they print. The first column labels the rows."""

    title: str
    header: list[str]
    body: list[list[str]]
    footer: Sequence[list[str]] = ()
    caption: str = ""

    @property
    def rows(self) -> list[list[str]]:
        """The body, then the footer."""
        return [*self.body, *self.footer]

    @property
    def numeric(self) -> list[bool]:
        """Whether each column holds numbers."""
        columns = range(len(self.header))
        return [any(isinstance(row[j], Number) for row in self.rows) for j in columns]

    def aligned(self, write: Callable[[str, str], str]) -> list[list[str]]:
        """Return the header and rows, each cell as ``write(cell, filler)``.

        Blank space as wide as the filler, after the cell, lines up the decimal
        points of a column that is set flush right.
        """
        columns = []
        for cells in zip(self.header, *self.rows, strict=True):
            fillers = _fillers(cells[: 1 + len(self.body)])
            fillers += fillers[:1] * len(self.footer)  # Flush, as is the header.
            columns.append(map(write, cells, fillers))
        return [list(row) for row in zip(*columns, strict=True)]


@record
class Page:
    """A whole summary as it prints."""

    title: str
    facts: list[tuple[str, str]]
    grids: list[Grid]
    notes: list[str]

    @property
    def fact_rows(self) -> list[list[tuple[str, str]]]:
        """The facts, set in two columns unless that would be too wide."""
        half = (len(self.facts) + 1) // 2
        left, right = self.facts[:half], self.facts[half:]
        if len(self.facts) < 4 or fact_width(left) + fact_width(right) > 84:
            return [[fact] for fact in self.facts]
        return [list(row) for row in zip(left, [*right, ("", "")], strict=False)]


def printable(value: object) -> str:
    """Return a value as text on one line, with control characters spelt out."""
    if isinstance(value, Number):
        return value
    text = unicodedata.normalize("NFC", str(value))
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _fillers(column: Sequence[str]) -> list[str]:
    """Return what each cell lacks of the column's longest decimals and stars."""
    numbers = [cell for cell in column if isinstance(cell, Number)]
    if not numbers:
        return [""] * len(column)
    fractions, marks = zip(*map(_tail, numbers), strict=True)
    longest, most = max(fractions, key=len), max(marks, key=len)
    if len(longest) - min(len(part) or 1 for part in fractions) > 4:
        longest = ""  # Sizes this far apart would make a very wide, ragged column.
    tails = [_tail(c) if isinstance(c, Number) else (longest, "") for c in column]
    return [longest[len(fraction) :] + most[len(mark) :] for fraction, mark in tails]


def _tail(number: str) -> tuple[str, str]:
    """Split what follows the whole part into decimals, and brackets or stars."""
    tail = _WHOLE_PART.sub("", number, count=1)
    fraction = tail.rstrip(")*")
    return fraction, tail[len(fraction) :]


def width(text: str) -> int:
    """Count the columns that text takes in a terminal, where Hangul takes two."""
    return len(text) if text.isascii() else wcswidth(text)


def pad(text: str, columns: int, *, right: bool = False) -> str:
    """Fill text with spaces to a width, aligned left or right."""
    spaces = " " * (columns - width(text))
    return spaces + text if right else text + spaces


def fact_width(facts: Sequence[tuple[str, str]]) -> int:
    """Count the columns that the longest label and its value take."""
    return max((width(label) + width(value) + 3 for label, value in facts), default=0)
