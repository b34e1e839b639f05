"""Tables of numbers, and how their cells print."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats, Ints
from robustsparse.data.messages import listing
from robustsparse.data.naming import Naming
from robustsparse.records import record
from robustsparse.report import numbers
from robustsparse.report.cells import DEBIASED, Grid, Indented, printable
from robustsparse.report.numbers import Number

ESTIMATES = ("coef", "std err", "debiased")  # The first two set the decimals.
P_VALUES = ("P>|t|", "P>|z|", "P>F", "adj. P>|t|", "adj. P>|z|", "adj. P>F", "adj. p")
NAMES = ("lead", "or")  # These hold a column's name, or a tuple of them.
NAMES_LISTED, LONGEST_LIST = 4, 36  # The second counts characters.
AS_GIVEN = Naming()

Lines = list[list[str]]


@record
class Table:
    """A table of numbers or text, whose index labels the rows.

    A column's name sets how it prints. The `ESTIMATES` and the ends of an
    interval, ``[0.025`` and ``0.975]``, share their decimals, unless the interval
    directly follows a ratio and so belongs to that. The `P_VALUES` get stars. NaN
    prints as a blank.

    Attributes
    ----------
    frame : DataFrame
        The values, unformatted.
    title : str
        A heading, if the summary has several tables.
    max_rows : int or None
        Print only so many rows, and say how many there are. Those with the least
        p-values are kept, then those of the shortest terms, then the first. CSV has
        all.
    pinned : sequence of int
        The positions of rows that print in any case.
    see : dict
        Text to print in place of the p-value, by the row's position.
    kind : str
        With "matrix", all columns hold like numbers and share their decimals, whatever
        their names. With "tests", a row has nothing but its test, so a table that is
        too long leaves out those with a p-value of 1.
    """

    frame: pd.DataFrame
    title: str = ""
    max_rows: int | None = 50
    pinned: Sequence[int] = ()
    see: dict[int, str] = field(default_factory=dict)
    kind: Literal["estimates", "matrix", "tests"] = "estimates"

    def grid(self, naming: Naming = AS_GIVEN) -> Grid:
        """Return the cells as they print."""
        tests = [self.frame[name] for name in P_VALUES if name in self.frame]
        pvalues = tests[0].to_numpy() if tests else np.full(len(self.frame), np.nan)
        shown, caption = self._choose(pvalues, self.frame.index, naming)
        frame = _name_cells(self.frame.iloc[shown], naming, NAMES_LISTED)
        names = [printable(name) for name in frame.columns]
        if self.kind == "matrix":
            rows = numbers.format_matrix(frame.to_numpy(dtype=float))
        else:
            rows = self._format(frame, names, shown)
        return Grid(
            title=printable(self.title),
            header=[printable(frame.index.name or ""), *names],
            body=_under_headings(frame.index, [[row] for row in rows], naming),
            caption=caption,
        )

    def named(self, naming: Naming) -> pd.DataFrame:
        """Return every row of `frame`, with each name on one line."""
        frame = _name_cells(self.frame, naming, None)
        if frame.index.nlevels > 1:
            return frame.rename(index=naming.column, level=0)
        return frame.rename(index=naming.column)

    def without(self, names: Container[str]) -> "Table":
        """Return the table less the rows of these columns."""
        (kept,) = np.nonzero([str(name) not in names for name in self.frame.index])
        place = {old: new for new, old in enumerate(kept.tolist())}
        return replace(
            self,
            frame=self.frame.iloc[kept],
            pinned=[place[row] for row in self.pinned if row in place],
            see={place[row]: text for row, text in self.see.items() if row in place},
        )

    def _format(
        self, frame: pd.DataFrame, names: list[str], shown: Ints
    ) -> list[list[str]]:
        """Return the rows' text, with each column formatted as its name asks."""
        columns = [_format_column(name, column) for name, column in frame.items()]
        for name, column in zip(names, columns, strict=True):
            if name in P_VALUES:
                column[:] = map(self.see.get, shown.tolist(), column)
        for places, rows in _format_blocks(frame, names):
            for k, j in enumerate(places):
                columns[j] = [row[k] for row in rows]
        return [[column[i] for column in columns] for i in range(len(frame))]

    def _choose(
        self, pvalues: Floats, names: pd.Index, naming: Naming
    ) -> tuple[Ints, str]:
        """Return the positions of the rows that print, and a note of any left out."""
        ranks = pvalues.astype(float)
        ranks[list(self.pinned)] = -1.0
        room = self.max_rows and max(
            self.max_rows, len(self.pinned) + self.max_rows // 2
        )
        terms = [naming.terms.get(name, name) for name in names]
        counts = Counter(terms)
        widths = np.array([counts[term] for term in terms])
        shown = np.sort(np.lexsort((widths, ranks))[:room])
        if len(shown) == len(pvalues):
            return shown, ""
        if self.kind == "tests":
            telling = np.union1d(np.flatnonzero(ranks != 1), np.fromiter(self.see, int))
            if telling.size <= len(shown):
                rest = f"{len(ranks) - telling.size:,} of {len(ranks):,} rows"
                return telling, f"Not shown: {rest} with p = 1; in_full() has all."
        which = "first" if np.isnan(pvalues).all() else "most significant"
        note = f"These are the {which} {len(shown)} of {len(pvalues):,} rows"
        if which == "first" and shown.size and shown[-1] >= shown.size:
            note = f"Long terms are cut, to show {len(shown)} of {len(pvalues):,} rows"
        return shown, f"{note}; in_full() has all."


@record
class SideBySide(Table):
    """Several fits' coefficients, with their errors beneath them in parentheses.

    `frame` has a column for each fit. Its rows are labelled (variable, statistic),
    four to a variable: ``coef``, ``debiased``, ``std err`` and ``p-value``. Where
    there is a debiased estimate the error is its own, so it prints between the two.
    Ratios have ``ratio``, ``lower`` and ``upper`` in place of the first three. Facts
    about the fits follow, labelled (fact, "").

    Attributes
    ----------
    sets : dict
        The name of the set that an estimate belongs to, by variable and fit's position.
    key : str
        What the cells mean.
    """

    sets: dict[tuple[Any, int], str] = field(default_factory=dict)
    key: str = ""

    def grid(self, naming: Naming = AS_GIVEN) -> Grid:
        """Return the cells as they print."""
        statistics = self.frame.index.get_level_values(1)
        estimates, facts = self.frame[statistics != ""], self.frame[statistics == ""]
        fits = self.frame.shape[1]
        blocks = estimates.to_numpy(dtype=float).reshape(-1, 4, fits)
        names = estimates.index.get_level_values(0)[::4]
        pvalues = np.fmin.reduce(blocks[:, 3], axis=1)
        shown, caption = self._choose(pvalues, names, naming)
        blocks, names = blocks[shown], names[shown]
        cells = (_ratio_lines if "ratio" in statistics else _coefficient_lines)(blocks)
        for name, lines in zip(names, cells, strict=True):
            if any(marks := [self.sets.get((name, k), "") for k in range(fits)]):
                lines.append(["", *marks])
        return Grid(
            title=printable(self.title),
            header=["", *map(printable, self.frame.columns)],
            body=_under_headings(names, cells, naming),
            footer=[
                [printable(label), *_format_column(label, row)]
                for (label, _), row in facts.iterrows()
            ],
            caption=f"{self.key} {caption}".strip(),
        )


def _coefficient_lines(blocks: Floats) -> list[Lines]:
    """Return each variable's estimates, any debiased ones, and their errors."""
    fits = blocks.shape[2]
    # Each variable's decimals suit its smallest estimate and error.
    sizes = np.abs(np.where(blocks == 0, np.nan, blocks))[:, [0, 2]]
    smallest = np.fmin.reduce(sizes, axis=2)
    values = np.hstack([smallest, blocks[:, 0], blocks[:, 1], blocks[:, 2]])
    result = []
    for cells, block in zip(numbers.format_block(values, 2), blocks, strict=True):
        coefs, debiased, errors = (cells[2 + k * fits :][:fits] for k in range(3))
        lines = [list(map(numbers.starred, coefs, block[3]))]
        # Beside a coefficient that prints the same, a debiased one says nothing.
        if any(
            own not in ("", coef) for own, coef in zip(debiased, coefs, strict=True)
        ):
            lines.append([DEBIASED, *debiased])
        if any(errors):
            lines.append(["", *(cell and Number(f"({cell})") for cell in errors)])
        result.append(lines)
    return result


def _ratio_lines(blocks: Floats) -> list[Lines]:
    """Return each variable's ratios, and their intervals."""
    result = []
    for block in blocks:
        cells = [numbers.format_ratio(own) for own in block[:3].T]
        lines = [list(map(numbers.starred, (own[0] for own in cells), block[3]))]
        if any(ends := [low and Number(f"({low}, {high})") for _, low, high in cells]):
            lines.append(["", *ends])
        result.append(lines)
    return result


def _under_headings(names: pd.Index, cells: list[Lines], naming: Naming) -> Lines:
    """Label each name's first line, and put a factor's levels under its name."""
    body, last = [], ""
    for name, (first, *others) in zip(names, cells, strict=True):
        heading, text = map(printable, naming.row(name))
        if heading and heading != last:
            body.append([heading, *[""] * len(first)])
        for label, *rest in [[text, *first], *others]:
            body.append(
                [Indented(Indented.INDENT + label) if heading else label, *rest]
            )
        last = heading
    return body


def _name_cells(frame: pd.DataFrame, naming: Naming, limit: int | None) -> pd.DataFrame:
    """Spell out the cells that hold names, with at most `limit` in each."""

    def spell(cell: Any) -> str:
        names = cell if isinstance(cell, tuple) else (cell,)
        texts = list(map(naming.column, names[:limit]))
        if limit:
            fitting = np.cumsum([len(text) + 2 for text in texts]) <= LONGEST_LIST
            texts = texts[: max(fitting.sum(), 1)]
        return listing([*texts, *names[len(texts) :]], len(texts), spell=str)

    held = [name for name in NAMES if name in frame and frame[name].dtype.kind != "f"]
    return frame.assign(**{name: [*map(spell, frame[name])] for name in held})


def _format_blocks(
    frame: pd.DataFrame, names: list[str]
) -> Iterator[tuple[list[int], Lines]]:
    """Yield the positions of columns that share their decimals, and their rows."""
    ends = [j for j, name in enumerate(names) if "[" in name or name[-1:] == "]"]
    if len(ends) == 2 and names[ends[0] - 1].endswith(" ratio"):
        places, ends = [ends[0] - 1, *ends], []
        ratios = frame.iloc[:, places].to_numpy(dtype=float)
        yield places, list(map(numbers.format_ratio, ratios))
    if "coef" in names:
        places = [names.index(name) for name in ESTIMATES if name in names] + ends
        block = frame.iloc[:, places].to_numpy(dtype=float)
        yield places, numbers.format_block(block, leading=1 + ("std err" in names))


def _format_column(name: object, column: pd.Series) -> list[str]:
    values = column.to_numpy()
    if values.dtype.kind != "f":
        return [printable(numbers.format_value(value)) for value in values]
    if name in P_VALUES:
        return [numbers.starred(numbers.format_probability(p), p) for p in values]
    if name == "mfdr":
        return [numbers.format_probability(rate) for rate in values]
    if name in ("t", "z"):
        return [numbers.format_fixed(value, 2) for value in values]
    return [cell for (cell,) in numbers.format_block(values[:, None])]
