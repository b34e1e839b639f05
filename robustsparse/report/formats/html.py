"""HTML with inline styles, in the colours of the page that holds it."""

import html
from functools import partial

from robustsparse.report.cells import Grid, Indented, Page
from robustsparse.report.numbers import Number

_TABLE = "border-collapse:collapse;margin:0 0 .7em;table-layout:auto"
_CELL = "padding:.15em .6em;white-space:pre;text-align:"
_CAPTION = f"{_CELL}left;caption-side:top;font-style:italic"
_RULE = "border-bottom:1px solid"


def render(page: Page) -> str:
    """Return one ``div``."""
    # The classes keep a notebook's MathJax from reading "$" in names as mathematics.
    parts = [
        '<div class="robustsparse tex2jax_ignore mathjax_ignore" '
        'style="display:inline-block;font-variant-numeric:tabular-nums">',
        f'<div style="font-weight:bold;padding:.3em .6em;border-bottom:2px solid">'
        f"{_escape(page.title)}</div>",
    ]
    if page.facts:
        gutter = '<td style="width:2em"></td>'
        rows = (gutter.join(map(_fact, row)) for row in page.fact_rows)
        body = "\n".join(f"<tr>{row}</tr>" for row in rows)
        parts.append(f'<table style="{_TABLE};width:100%">\n{body}\n</table>')
    for grid in page.grids:
        parts.append(_table(grid))
        if grid.caption:
            parts.append(_note(grid.caption))
    return "\n".join([*parts, *map(_note, page.notes), "</div>"])


def _fact(fact: tuple[str, str]) -> str:
    label, value = map(_escape, fact)
    return _label(label) + _cell("td", value, right=True)


def _table(grid: Grid) -> str:
    numeric = grid.numeric
    names, *rows = grid.aligned(lambda cell, filler: _escape(cell) + _blank(filler))
    header = "".join(map(partial(_cell, 'th scope="col"'), names, numeric))
    stretch = ";width:100%" if len(names) > 2 else ""
    lines = [f'<table style="{_TABLE}{stretch}">']
    if grid.title:
        lines.append(f'<caption style="{_CAPTION}">{_escape(grid.title)}</caption>')
    lines.append(
        f'<thead style="border-top:1px solid;{_RULE}"><tr>{header}</tr></thead>'
    )
    for section in filter(None, (rows[: len(grid.body)], rows[len(grid.body) :])):
        lines.append(f'<tbody style="{_RULE}">')
        for label, *cells in section:
            values = "".join(map(partial(_cell, "td"), cells, numeric[1:]))
            lines.append(f"<tr>{_label(label)}{values}</tr>")
        lines.append("</tbody>")
    return "\n".join([*lines, "</table>"])


def _blank(text: str) -> str:
    """Return space as wide as the text, which lines up the decimal points."""
    if not text:
        return ""
    # In a table's figures, a digit is 1ch wide; a star is a little narrower.
    size = sum(0.4 if c in ".()" else 0.75 if c == "*" else 1 for c in text)
    return f'<span style="padding-right:{size:g}ch"></span>'


def _label(content: str) -> str:
    style = f"{_CELL}left;font-weight:normal"
    return f'<th scope="row" style="{style}">{content}</th>'


def _cell(tag: str, content: str, right: bool) -> str:
    align = "right" if right else "left"
    return f'<{tag} style="{_CELL}{align}">{content}</{tag[:2]}>'


def _note(text: str) -> str:
    # No width of its own, so that it wraps at the tables' width.
    style = "width:0;min-width:100%;box-sizing:border-box;padding:.1em .6em"
    return f'<div style="{style};font-size:90%">{_escape(text)}</div>'


def _escape(text: str) -> str:
    if isinstance(text, Indented):
        inner = html.escape(text.removeprefix(text.INDENT))
        return f'<span style="padding-left:1em">{inner}</span>'
    if not isinstance(text, Number):
        return html.escape(text)
    digits = html.escape(text.rstrip("*")).replace("-", "&minus;").replace("inf", "∞")
    if stars := text.count("*"):
        style = f"display:inline-block;text-align:left;width:{0.75 * stars:g}ch"
        return f'{digits}<span style="{style}">{"*" * stars}</span>'
    return digits
