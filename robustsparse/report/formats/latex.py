"""LaTeX for the booktabs package, and graphicx where a table must shrink to fit."""

import re
import unicodedata
from functools import reduce
from itertools import pairwise

from robustsparse.report.cells import DEBIASED, Grid, Indented, Page, width
from robustsparse.report.numbers import Number

LINE_EMS = 37  # The width of an article's text, in its small font.
LABEL_EMS = 12  # Longer names wrap, in a table that is short of room.
LINES_PER_PAGE = 46
RULE_LINES = 5  # What a table takes besides its rows.
ROWS_PER_PAGE = 36  # Leaves room for the heading, rules and a few notes.

_MATH = {"<": "<", ">": ">", "|": "|", "≤": r"\le", "≥": r"\ge", "≈": r"\approx"}
_MATH |= {"−": "-", "∞": r"\infty", "√": r"\surd", "×": r"\times", "≠": r"\ne"}
_MATH |= {"∆": r"\Delta", "′": "'", "→": r"\to", "⁺": "^+", "⁻": "^-"}
_MATH |= {digit: f"_{k}" for k, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_MATH |= {digit: f"^{k}" for k, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}

# TeX has no command for a Greek letter that looks like a Latin one.
_GREEK = {
    greek: rf"\mathrm{{{latin}}}"
    for greek, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧϜ", "ABEZHIKMNOPTXF", strict=True)
}
_GREEK |= {"ο": "o", "ς": r"\varsigma", "ϑ": r"\vartheta", "ϖ": r"\varpi"}
_GREEK |= {"ϕ": r"\phi", "ϱ": r"\varrho", "ϵ": r"\epsilon", "ϰ": r"\kappa"}
_GREEK |= {"ϐ": r"\beta", "ϴ": r"\Theta", "ϒ": r"\Upsilon"}
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ":
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    _GREEK[_letter] = "\\" + (_name.title() if _letter.isupper() else _name.lower())
# The marks that Greek letters carry: accents, breathings and the iota subscript.
_MARKS = {
    "\u0300": r"\grave{%s}",
    "\u0301": r"\acute{%s}",
    "\u0304": r"\bar{%s}",
    "\u0306": r"\breve{%s}",
    "\u0308": r"\ddot{%s}",
    "\u0313": r"\mbox{\textquoteright}%s",
    "\u0314": r"\mbox{\textquoteleft}%s",
    "\u0342": r"\tilde{%s}",
    "\u0345": r"{%s}_\iota",
}


def _greek() -> dict[str, str]:
    """Return the mathematics for every Greek letter, with or without marks."""
    codes = {}
    for letter in map(chr, [*range(0x370, 0x400), *range(0x1F00, 0x2000)]):
        base, *marks = list(unicodedata.normalize("NFD", letter))
        if base in _GREEK:
            codes[letter] = reduce(
                lambda x, mark: _MARKS[mark] % x, marks, _GREEK[base]
            )
    return codes


_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    # After the end of a row, a bare bracket or star would be read as an argument.
    | {char: "{" + char + "}" for char in "[]*"}
    | {char: f"${code}$" for char, code in (_MATH | _greek()).items()}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)


def render(page: Page, label: str | None = None) -> str:
    """Return a ``table`` environment, and more of them if one page is too short."""
    blocks = [_facts(page)] if page.facts else []
    for grid in page.grids:
        # The first table starts beneath the facts, and not on a page of its own.
        is_first = page.facts and len(blocks) == 1
        room = (
            max(LINES_PER_PAGE - len(blocks[0]) - RULE_LINES, 10)
            if is_first
            else ROWS_PER_PAGE
        )
        blocks += _tabulars(grid, room)
    floats: list[list[str]] = [[]]
    for block in blocks:
        if floats[-1] and _height(floats[-1] + block) > LINES_PER_PAGE:
            floats.append([])
        floats[-1] += block if floats[-1] else [block[0] + r"\toprule", *block[1:]]
    if page.notes:
        if _height(floats[-1]) + 2 * len(page.notes) > LINES_PER_PAGE + 4:
            floats.append([])
        floats[-1] += _notes(page.notes)

    title = _escape(page.title)
    caption = rf"\caption{{{title}}}" + (rf"\label{{{label}}}" if label else "")
    lines = [r"% \usepackage{booktabs,graphicx}"]
    for body in floats:
        heading = caption if body is floats[0] else rf"{title} (continued)\par"
        lines += [r"\begin{table}[htbp]", r"\centering", heading]
        lines += [r"\small\setlength{\tabcolsep}{3pt}\smallskip", *body, r"\end{table}"]
    return "\n".join(lines) + "\n"


def _facts(page: Page) -> list[str]:
    rows = [[_escape(cell) for fact in row for cell in fact] for row in page.fact_rows]
    return _tabular("lr" * (len(rows[0]) // 2), [*map(_row, rows)])


def _tabulars(grid: Grid, first_rows: int) -> list[list[str]]:
    """Return the grid in pieces that each fit on a page."""
    names, *cells = grid.aligned(_aligned)
    columns = ["r" if numeric else "l" for numeric in grid.numeric]
    labels = [row[0] for row in grid.rows]
    headings = {
        k
        for k, (label, below) in enumerate(pairwise(labels))
        if isinstance(below, Indented) and not isinstance(label, Indented)
    }
    header, *plain = grid.aligned(lambda cell, filler: cell + filler)
    plain = [header, *(row for k, row in enumerate(plain) if k not in headings)]
    ems = [max(map(_ems, column)) for column in zip(*plain, strict=True)]
    gaps = 0.8 * (len(ems) - 1)
    # Columns of text wrap while the table is too wide, the widest first.
    for j in sorted(range(len(ems)), key=lambda j: -ems[j]):
        room = max(LINE_EMS - gaps - sum(ems) + ems[j], LABEL_EMS)
        if columns[j] == "l" and ems[j] > room:
            ems[j], columns[j] = room, f"p{{{room:.1f}em}}"
            for k, (row, text) in enumerate(zip(cells, grid.rows, strict=True)):
                if _ems(text[j]) > room and k not in headings:
                    # \raggedright redefines the end of a row, which \let restores.
                    style = r"\raggedright\let\\\tabularnewline\hangindent1em "
                    row[j] = style + _breakable(row[j])
    if len(columns) == 2:  # An empty column keeps a lone one near its labels.
        columns.append("l")
        names.append("")

    def across(text: str) -> str:
        return _row([rf"\multicolumn{{{len(names)}}}{{@{{}}l}}{{{text}}}"])

    head = [_row(names), r"\midrule"]
    if grid.title:
        head.insert(0, across(rf"\emph{{{_escape(grid.title)}}}"))
    rows = [across(r[0]) if k in headings else _row(r) for k, r in enumerate(cells)]
    if grid.footer:
        rows[len(grid.body)] = "\\midrule\n" + rows[len(grid.body)]
    pieces = []
    for start, stop in pairwise(_page_breaks(rows, labels, headings, first_rows)):
        own = rows[start:stop]
        if own and isinstance(labels[start], Indented):
            own.insert(0, rows[max(k for k in headings if k < start)])
        pieces.append(_tabular("".join(columns), head + own, sum(ems) + gaps))
    if grid.caption:
        pieces[-1] += _notes([grid.caption])
    return pieces


def _page_breaks(
    rows: list[str], labels: list[str], headings: set[int], first_rows: int
) -> list[int]:
    """Return where pieces start and end, so that no row is parted from its own."""
    starts = [
        k
        for k, label in enumerate(labels)
        if label.strip() not in ("", DEBIASED) and k - 1 not in headings
    ]
    breaks, room = [0], first_rows
    for start, stop in pairwise([*starts, len(rows)]):
        if start > breaks[-1] and _height(rows[breaks[-1] : stop]) > room:
            breaks.append(start)
            room = ROWS_PER_PAGE
    return [*breaks, len(labels)]


def _tabular(columns: str, lines: list[str], ems: float = 0) -> list[str]:
    """Return a table as wide as the text, shrunk to that if it needs more `ems`."""
    layout = rf"@{{\extracolsep{{\fill}}}}{columns}@{{}}"
    start, size, end = "", r"\linewidth", ""
    if ems > LINE_EMS + 0.1:
        # Without graphicx the table still compiles, and runs into the margin.
        start = r"\providecommand{\resizebox}[3]{#3}\resizebox{\linewidth}{!}{"
        size, end = rf"\ifdim{ems:.0f}em>\linewidth{ems:.0f}em\else\linewidth\fi", "}"
    return [
        rf"{start}\begin{{tabular*}}{{{size}}}{{{layout}}}",
        *lines,
        rf"\bottomrule\end{{tabular*}}{end}\par\smallskip",
    ]


def _height(lines: list[str]) -> int:
    """Estimate the typeset lines, of which a row that wraps takes two."""
    return len(lines) + sum(r"\hangindent" in line for line in lines)


def _ems(text: str) -> float:
    """Estimate the width of typeset text."""
    wide = sum(char.isupper() or char in "-<>" for char in text)
    return 0.52 * width(text) + 0.25 * (wide - text.count("."))


def _breakable(name: str) -> str:
    return re.sub(r"\\_|[:.(=]", r"\g<0>\\allowbreak{}", name)


def _notes(notes: list[str]) -> list[str]:
    return [
        r"\begin{minipage}{\linewidth}\footnotesize\raggedright",
        *(_escape(note) + r"\par" for note in notes),
        r"\end{minipage}\par\smallskip",
    ]


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _aligned(cell: str, filler: str) -> str:
    if not (cell and filler):
        return _escape(cell)
    return rf"{_escape(cell)}\phantom{{{_escape(Number(filler))}}}"


def _escape(text: str) -> str:
    if isinstance(text, Indented):
        return r"\hspace*{1em}" + _escape(text.removeprefix(text.INDENT))
    if not isinstance(text, Number):
        text = re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))
        # A quote inside or after a word is an apostrophe, and any other is code.
        return re.sub(r"(?<!\w)'|'(?![\w ])", r"\\textquotesingle{}", text)
    text = re.sub(",(?! )", "{,}", text).replace("inf", r"\infty").replace("<", "{<}")
    text = re.sub(r"e([-+]\d+)", r"\\mathrm{e}{\1}", text)
    return "$" + re.sub(r"\*+", r"{}^{\g<0>}", text) + "$"
