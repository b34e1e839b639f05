"""Each format, read back by an independent parser, holds the names and numbers."""

import csv
import io
import shutil
import subprocess
import unicodedata
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from robustsparse.data.naming import Naming
from robustsparse.report.numbers import format_block, format_ratio, format_value
from robustsparse.report.summary import Summary, Table

LATIN_NAMES = [
    "<b>bold</b>",
    "R&D &amp; co",
    "a_b_c %",
    "x|y",
    "=SUM(A1)",
    "-2+3",
    "@home",
    "$1 to $2",
    "[T.b]",
    "*star*",
    r"\input{x}^~#",
    'Q("a, b")--`c`',
    "µg β",
]
NAMES = [*LATIN_NAMES, "혈압 수치"]


def summary_of(names):
    coefs = np.linspace(-12.5, 30, len(names))
    frame = pd.DataFrame(
        {
            "coef": coefs,
            "std err": 0.25,
            "P>|t|": np.geomspace(1e-9, 0.9, len(names)),
            "[0.025": coefs - 0.5,
            "0.975]": coefs + 0.5,
        },
        index=names,
    )
    return Summary(
        title=names[0],
        facts=[("Response", names[-1]), ("Rows", 12345), (names[1], 1e-9), ("A", True)],
        tables=[Table(frame=frame, title=names[2])],
        notes=[f"Twins: {names[0]}", f"- {names[3]}"],
    )


class Cells(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.rows, self.tags, self.inside = [], set(), False
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self.inside = True

    def handle_endtag(self, tag):
        self.inside &= tag not in ("td", "th")

    def handle_data(self, data):
        if self.inside:
            self.rows[-1][-1] += data


def columns_taken(text):
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


@pytest.mark.parametrize("through_markdown", [False, True], ids=["html", "markdown"])
def test_markup_keeps_names_as_text(through_markdown):
    summary = summary_of(NAMES)
    to_html = MarkdownIt().enable("table").render

    page = Cells(
        to_html(summary.as_markdown()) if through_markdown else summary.as_html()
    )

    body = page.rows[-len(NAMES) :]
    assert [row[0] for row in body] == NAMES
    assert [float(row[1].replace("−", "-")) for row in body] == pytest.approx(
        summary.tables[0].frame["coef"].tolist(), abs=0.006
    )
    assert body[0][3] == "<0.001***"
    assert not page.tags & {"b", "code", "a", "ul"}


def test_text_lines_up_decimal_points_after_wide_names():
    lines = summary_of(NAMES).as_text().splitlines()

    rows = [line for line in lines if "0.25" in line]
    assert [row[: len(name)] for row, name in zip(rows, NAMES, strict=True)] == NAMES
    assert len({columns_taken(row[: row.index("0.25")]) for row in rows}) == 1
    assert {columns_taken(row) for row in rows} == {len(lines[1])}


def test_markdown_source_is_aligned_too():
    lines = summary_of(NAMES).as_markdown().splitlines()

    assert len({columns_taken(line) for line in lines if "0.25" in line}) == 1


def test_csv_has_exact_numbers_and_no_formula():
    summary = summary_of(NAMES)

    rows = list(csv.reader(io.StringIO(summary.as_csv())))

    body = [row for row in rows if row[2] == "0.25"]
    assert [row[0].removeprefix("'") for row in body] == NAMES
    assert not any(row[0].startswith(("=", "+", "-", "@")) for row in rows)
    assert (np.array(body)[:, 1:].astype(float) == summary.tables[0].frame).all(
        axis=None
    )
    assert len(set(map(len, rows))) == 1


def test_latex_escapes_each_special_character_once():
    latex = summary_of(LATIN_NAMES).as_latex(label="tab:fit")

    assert r"R\&D \&amp; co & " in latex
    assert r"a\_b\_c \% & " in latex
    assert r"\textbackslash{}input\{x\}\textasciicircum{}" in latex
    assert "\n{[}T.b{]} & " in latex
    assert r"\label{tab:fit}" in latex


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX"
)
def test_latex_compiles_and_a_long_table_stays_on_its_pages(tmp_path):
    names = [*LATIN_NAMES, *(f"gene{k}" for k in range(100))]
    wide = pd.DataFrame(-1234.5, ["a_very_long_name " * 6], range(12))
    (tmp_path / "fit.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        + summary_of(names).in_full().as_latex()
        + Summary(title="Wide", tables=[Table(frame=wide)]).as_latex()
        + r"\end{document}",
        encoding="utf-8",
    )

    log = subprocess.check_output(["pdflatex", "-halt-on-error", "fit"], cwd=tmp_path)
    text = subprocess.check_output(["pdftotext", "fit.pdf", "-"], cwd=tmp_path)

    assert b"Overfull" not in log
    assert b"too large" not in log
    for name in ["<b>bold</b>", "R&D &amp; co", "x|y", "=SUM(A1)", "[T.b]", "gene99"]:
        assert name.encode() in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_every_greek_letter_compiles(tmp_path):
    codes = [*range(0x386, 0x3CF), *range(0x1F00, 0x1FFD)]
    letters = "".join(c for c in map(chr, codes) if c.isalpha())
    names = [letters[k : k + 20] for k in range(0, len(letters), 20)]
    (tmp_path / "fit.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        + summary_of([*names, "CO₂ × m²"]).as_latex()
        + r"\end{document}",
        encoding="utf-8",
    )

    subprocess.check_output(["pdflatex", "-halt-on-error", "fit"], cwd=tmp_path)


def test_greek_names_need_only_tex_s_own_fonts():
    latex = summary_of(["Ηλικία", "ύψος", "ΒΑΡΟΣ", "προϊόν"]).as_latex()

    assert latex.isascii()
    assert r"$\acute{\upsilon}$$\psi$$o$$\varsigma$" in latex


def test_ratios_never_round_to_one_or_to_zero():
    rng = np.random.default_rng(0)
    for logs in rng.normal(size=(200, 3)) * 10 ** rng.uniform(-5, 1.3, (200, 1)):
        printed = np.array(format_ratio(np.exp(logs)), dtype=float)

        assert np.abs(np.log(printed) - logs).max() < 0.06 * np.abs(logs).max()


def test_a_factor_that_runs_over_a_page_repeats_its_heading():
    names = [f"g[T.{k}]" for k in range(60)]
    naming = Naming(terms=dict.fromkeys(names, "g"), references={"g": "none"})

    latex = replace(summary_of(names), naming=naming).in_full().as_latex()

    pages = latex.split(r"\begin{table}")[1:]
    assert len(pages) == 2
    assert all(page.count("{g (vs none)}") == 1 for page in pages)
    assert latex.count(r"\hspace*{1em}") == 60


def test_line_breaks_and_terminal_codes_in_a_name_are_spelt_out():
    text = summary_of(["a\nb", "\x1b[31m", "c\td", "e"]).as_text()

    assert r"a\nb" in text
    assert "\x1b" not in text
    assert "\t" not in text


def test_a_long_table_says_what_it_leaves_out():
    summary = summary_of([f"gene{k}" for k in range(200)])

    assert "most significant 50 of 200 rows" in summary.as_text()
    backwards = Table(frame=summary.tables[0].frame[::-1]).grid()
    assert [row[0] for row in backwards.body] == [f"gene{k}" for k in range(49, -1, -1)]
    assert "gene198" not in summary.as_html()
    assert "gene198" in summary.in_full().as_html()
    assert "gene198" in summary.as_csv()


@pytest.mark.parametrize("format", ["text", "html", "latex", "markdown", "csv"])
def test_empty_tables_and_missing_numbers_render(format):
    frame = pd.DataFrame({"coef": [1.0, 2.0], "std err": [np.nan, np.inf], "k": "a"})
    tables = [Table(frame=frame), Table(frame=frame.iloc[:0])]
    summary = Summary(title="Fit", facts=[("Gap", np.nan)], tables=tables)

    rendered = getattr(summary, f"as_{format}")()

    assert "std err" in rendered
    assert "nan" not in rendered


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1234567, "1,234,567"),
        (3.7, "3.7"),
        (3.0, "3"),
        (0.123456, "0.1235"),
        (0.10001, "0.1000"),
        (9.99996, "10.00"),
        (-0.0, "0"),
        (123456.7, "123457"),
        (1.5e-150, "1.500e-150"),
        (2e300, "2.000e+300"),
        (-np.inf, "-inf"),
        (np.True_, "yes"),
    ],
)
def test_single_values(value, expected):
    assert format_value(value) == expected


def test_estimates_and_their_errors_keep_two_digits_at_any_scale():
    rng = np.random.default_rng(0)
    for spread in (1, 3, 12, 200):
        coefs = rng.normal(size=20) * 10 ** rng.uniform(-spread, spread, 20)
        values = np.column_stack([coefs, np.abs(coefs) * 10 ** rng.uniform(-3, 2, 20)])

        printed = np.array(format_block(values, leading=2), dtype=float)

        assert (np.abs(printed / values - 1) <= 0.05).all()


def test_a_very_wide_table_does_not_stretch_the_rest_of_the_page():
    wide = pd.DataFrame(1.5, ["x"], [f"class number {k}" for k in range(19)])
    tables = [Table(frame=wide), Table(frame=wide.iloc[:, :3].rename({"x": "y"}))]
    facts = [(f"Fact {k}", k) for k in range(4)]
    summary = Summary(title="Fit", facts=facts, tables=tables, notes=["word " * 60])

    lines = summary.as_text().splitlines()

    header, rule, row, end = (line for line in lines if len(line) > 120)
    assert header.endswith("class number 18")
    assert row.count("1.5") == 19
    assert len(header) == len(rule) == len(row) == len(end)
