"""Plain text for a fixed-width font."""

import textwrap

from robustsparse.report.cells import Grid, Page, fact_width, pad, width

# A wider table overhangs the page, so that the facts and notes stay readable.
NARROWEST, WIDEST = 72, 120
GUTTER = 4


def render(page: Page) -> str:
    """Return the page between rules, which have one width if the tables allow."""
    fact_columns = list(zip(*page.fact_rows, strict=True))
    needed = sum(fact_width(column) + GUTTER for column in fact_columns) - GUTTER
    tables = [_cells(grid) for grid in page.grids]
    spans = [width("  ".join(rows[0])) for rows in tables]
    total = max(NARROWEST, needed, *(min(span, WIDEST) for span in spans))

    lines = [pad("", (total - width(page.title)) // 2) + page.title, "=" * total]
    if page.facts:
        spare = (total - needed) // len(fact_columns)
        widths = [fact_width(column) + spare for column in fact_columns]
        widths[0] += (total - needed) % len(fact_columns)
        for row in page.fact_rows:
            lines.append((" " * GUTTER).join(map(_fact, row, widths)))
        lines.append("=" * total)
    for grid, rows, span in zip(page.grids, tables, spans, strict=True):
        span = max(span, total)
        header, *body = _justify(rows, span)
        if grid.footer:
            body.insert(len(grid.body), "-" * span)
        lines += [*_wrap(grid.title, total), header, "-" * span, *body]
        lines += [*_wrap(grid.caption, total), "=" * span]
    for note in page.notes:
        lines += _wrap(note, total)
    return "\n".join(line.rstrip() for line in lines)


def _fact(fact: tuple[str, str], columns: int) -> str:
    label, value = fact
    return pad(label and f"{label}:", columns - width(value)) + value


def _cells(grid: Grid) -> list[list[str]]:
    """Pad the header and rows into columns, with the decimal points in line."""
    rows = grid.aligned(lambda cell, filler: cell + " " * len(filler))
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    layout = list(zip(widths, grid.numeric, strict=True))
    return [
        [
            pad(cell, w, right=right)
            for cell, (w, right) in zip(row, layout, strict=True)
        ]
        for row in rows
    ]


def _justify(rows: list[list[str]], total: int) -> list[str]:
    """Join the cells, sharing the spare width among the gaps."""
    spare = total - sum(map(width, rows[0]))
    gap = " " * min(spare // max(len(rows[0]) - 1, 1), 8)
    lines = []
    for label, *cells in rows:
        rest = gap.join(cells)
        wide = len(cells) > 2  # Few columns stay near their labels.
        lines.append((pad(label, total - width(rest)) if wide else label + gap) + rest)
    return lines


def _wrap(sentence: str, total: int) -> list[str]:
    return textwrap.wrap(
        sentence, total, break_on_hyphens=False, subsequent_indent="  "
    )
