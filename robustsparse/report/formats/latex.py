"""LaTeX for the booktabs package, and graphicx where a table must shrink to fit."""

import re
import unicodedata
from functools import reduce

from robustsparse.report.cells import Grid, Indented, Page, width
from robustsparse.report.numbers import Number

LINE_EMS = 37  # The width of an article's text, in its small font.
LABEL_EMS = 12  # Longer names wrap, in a table that is short of room.
LINES_PER_PAGE = 46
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
        blocks += _tabulars(grid)
    floats: list[list[str]] = [[]]
    for block in blocks:
        if floats[-1] and len(floats[-1]) + len(block) > LINES_PER_PAGE:
            floats.append([])
        floats[-1] += block if floats[-1] else [block[0] + r"\toprule", *block[1:]]
    if page.notes:
        if len(floats[-1]) + 2 * len(page.notes) > LINES_PER_PAGE + 4:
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


def _tabulars(grid: Grid) -> list[list[str]]:
    """Return the grid in pieces that each fit on a page."""
    names, *cells = grid.aligned(_aligned)
    columns = ["r" if numeric else "l" for numeric in grid.numeric]
    plain = grid.aligned(lambda cell, filler: cell + filler)
    labels, *others = (max(map(_ems, column)) for column in zip(*plain, strict=True))
    taken = sum(others) + 0.8 * len(others)  # With the gaps between them.
    if labels > (room := max(LINE_EMS - taken, LABEL_EMS)):
        labels, columns[0] = room, f"p{{{room:.1f}em}}"
        for row, (name, *_) in zip(cells, grid.rows, strict=True):
            if _ems(name) > room:
                row[0] = r"\raggedright\hangindent1em " + _breakable(row[0])
    if len(columns) == 2:  # An empty column keeps a lone one near its labels.
        columns.append("l")
        names.append("")

    head = [_row(names), r"\midrule"]
    if grid.title:
        title = rf"\emph{{{_escape(grid.title)}}}"
        head.insert(0, _row([rf"\multicolumn{{{len(names)}}}{{@{{}}l}}{{{title}}}"]))
    rows = [_row(row) for row in cells]
    if grid.footer:
        rows.insert(len(grid.body), r"\midrule")
    pieces = [
        _tabular(
            "".join(columns), head + rows[start : start + ROWS_PER_PAGE], labels + taken
        )
        for start in range(0, max(len(rows), 1), ROWS_PER_PAGE)
    ]
    if grid.caption:
        pieces[-1] += _notes([grid.caption])
    return pieces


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
