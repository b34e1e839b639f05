"""Tables of numbers, and how their cells print."""

from collections.abc import Sequence
from dataclasses import field

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats, Ints
from robustsparse.records import record
from robustsparse.report import numbers
from robustsparse.report.cells import Grid, printable
from robustsparse.report.numbers import Number

ESTIMATES = ("coef", "std err", "debiased")  # The first two set the decimals.
P_VALUES = ("P>|t|", "P>|z|", "P>F", "adj. P>|t|", "adj. P>|z|", "adj. P>F")


@record
class Table:
    """A table of numbers or text, whose index labels the rows.

    A column's name sets how it prints. The `ESTIMATES` and the ends of an
    interval, ``[0.025`` and ``0.975]``, share their decimals. The `P_VALUES` get
    stars. NaN prints as a blank.

    Attributes
    ----------
    frame : DataFrame
        The values, unformatted.
    title : str
        A heading, if the summary has several tables.
    max_rows : int or None
        Print only so many rows, those with the least p-values or else the first,
        and say how many there are. CSV has all.
    pinned : sequence of int
        The positions of rows that print in any case.
    see : dict
        Text to print in place of the p-value, by the row's position.
    """

    frame: pd.DataFrame
    title: str = ""
    max_rows: int | None = 50
    pinned: Sequence[int] = ()
    see: dict[int, str] = field(default_factory=dict)

    def grid(self) -> Grid:
        """Return the cells as they print."""
        tests = [self.frame[name] for name in P_VALUES if name in self.frame]
        pvalues = tests[0].to_numpy() if tests else np.full(len(self.frame), np.nan)
        shown, caption = self._choose(pvalues)
        frame = self.frame.iloc[shown]
        names = [printable(name) for name in frame.columns]
        columns = [_format_column(name, column) for name, column in frame.items()]
        for name, column in zip(names, columns, strict=True):
            if name in P_VALUES:
                column[:] = map(self.see.get, shown.tolist(), column)
        if "coef" in names:
            estimates = [names.index(n) for n in ESTIMATES if n in names]
            ends = [j for j, n in enumerate(names) if "[" in n or n[-1:] == "]"]
            block = frame.iloc[:, estimates + ends].to_numpy(dtype=float)
            rows = numbers.format_block(block, leading=1 + ("std err" in names))
            for k, j in enumerate(estimates + ends):
                columns[j] = [row[k] for row in rows]
        labels = [printable(label) for label in frame.index]
        return Grid(
            title=printable(self.title),
            header=[printable(frame.index.name or ""), *names],
            body=[list(row) for row in zip(labels, *columns, strict=True)],
            caption=caption,
        )

    def _choose(self, pvalues: Floats) -> tuple[Ints, str]:
        """Return the positions of the rows that print, and a note of any left out."""
        ranks = pvalues.astype(float)
        ranks[list(self.pinned)] = -1.0
        room = self.max_rows and max(
            self.max_rows, len(self.pinned) + self.max_rows // 2
        )
        shown = np.sort(np.argsort(ranks, kind="stable")[:room])
        if len(shown) == len(pvalues):
            return shown, ""
        which = "first" if np.isnan(pvalues).all() else "most significant"
        note = f"These are the {which} {len(shown)} of {len(pvalues):,} rows"
        return shown, f"{note}; in_full() has all."


@record
class SideBySide(Table):
    """Several fits' coefficients, with their errors beneath them in parentheses.

    `frame` has a column for each fit. Its rows are labelled (variable, statistic),
    four to a variable: ``coef``, ``debiased``, ``std err`` and ``p-value``. Where
    there is a debiased estimate the error is its own, so it prints between the two.
    Facts about the fits follow, labelled (fact, "").
    """

    def grid(self) -> Grid:
        """Return the cells as they print."""
        is_fact = self.frame.index.get_level_values(1) == ""
        estimates, facts = self.frame[~is_fact], self.frame[is_fact]
        fits = self.frame.shape[1]
        blocks = estimates.to_numpy(dtype=float).reshape(-1, 4, fits)
        least = np.fmin.reduce(blocks[:, 3], axis=1)
        shown, caption = self._choose(least)
        blocks, names = blocks[shown], estimates.index[::4][shown]
        # Each variable's decimals suit its smallest estimate and error.
        sizes = np.abs(np.where(blocks == 0, np.nan, blocks))[:, [0, 2]]
        smallest = np.fmin.reduce(sizes, axis=2)
        values = np.hstack([smallest, blocks[:, 0], blocks[:, 1], blocks[:, 2]])
        body = []
        for (name, _), cells, block in zip(
            names, numbers.format_block(values, 2), blocks, strict=True
        ):
            coefs, debiased, errors = (cells[2 + k * fits :][:fits] for k in range(3))
            body.append([printable(name), *map(numbers.starred, coefs, block[3])])
            if any(debiased):
                body.append(["(debiased)", *debiased])
            if any(errors):
                body.append(["", *(cell and Number(f"({cell})") for cell in errors)])
        return Grid(
            title=printable(self.title),
            header=["", *map(printable, self.frame.columns)],
            body=body,
            footer=[
                [printable(label), *_format_column(label, row)]
                for (label, _), row in facts.iterrows()
            ],
            caption=caption,
        )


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
