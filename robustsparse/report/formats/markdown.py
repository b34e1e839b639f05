"""Markdown with pipe tables, padded so that the source reads well too."""

import re

from robustsparse.report.cells import Indented, Page, pad, width

_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "\\`*_[]|$~^#@"}
    | {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
)


def render(page: Page) -> str:
    """Return paragraphs and tables."""
    blocks = [f"**{_escape(page.title)}**"]
    if page.facts:
        rows = [[cell for fact in row for cell in fact] for row in page.fact_rows]
        right = [False, True] * (len(rows[0]) // 2)
        blocks.append(_table([[""] * len(right), *rows], right))
    for grid in page.grids:
        blocks.append(grid.title and f"*{_escape(grid.title)}*")
        blocks.append(_table([grid.header, *grid.rows], grid.numeric))
        blocks.append(_paragraph(grid.caption))
    blocks += map(_paragraph, page.notes)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(rows: list[list[str]], right: list[bool]) -> str:
    columns = []
    for cells, numeric in zip(zip(*rows, strict=True), right, strict=True):
        escaped = [_escape(cell) for cell in cells]
        widest = max(3, *map(width, escaped))
        dashes = "-" * (widest - 1)
        escaped.insert(1, f"{dashes}:" if numeric else f":{dashes}")
        columns.append([pad(cell, widest, right=numeric) for cell in escaped])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def _paragraph(text: str) -> str:
    """Escape a sentence, and whatever at its start would begin a list."""
    return re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", _escape(text.strip()))


def _escape(text: str) -> str:
    if isinstance(text, Indented):
        return "&emsp;" + _escape(text.removeprefix(text.INDENT))
    return text.translate(_ESCAPES)
