"""Tables of numbers, and how their cells print."""

import numpy as np
import pandas as pd

from robustsparse.records import record
from robustsparse.report import numbers
from robustsparse.report.cells import Grid, printable
from robustsparse.report.numbers import Number

ESTIMATES = ("coef", "debiased", "std err")
P_VALUES = ("P>|t|", "P>|z|")


@record
class Table:
    """A table of numbers or text, whose index labels the rows.

    A column's name sets how it prints. The `ESTIMATES` and the ends of an
    interval, ``[0.025`` and ``0.975]``, share their decimals. ``P>|t|`` and
    ``P>|z|`` get stars. ``mfdr`` is a probability. NaN prints as a blank.

    Attributes
    ----------
    frame : DataFrame
        The values, unformatted.
    title : str
        A heading, if the summary has several tables.
    max_rows : int or None
        Print only the first rows, and say how many more there are. CSV has all.
    """

    frame: pd.DataFrame
    title: str = ""
    max_rows: int | None = 50

    def grid(self) -> Grid:
        """Return the cells as they print."""
        frame = self.frame.iloc[: self.max_rows]
        names = [printable(name) for name in frame.columns]
        columns = [_format_column(name, column) for name, column in frame.items()]
        if "coef" in names:
            estimates = [names.index(n) for n in ESTIMATES if n in names]
            ends = [j for j, n in enumerate(names) if n[:1] == "[" or n[-1:] == "]"]
            block = frame.iloc[:, estimates + ends].to_numpy(dtype=float)
            rows = numbers.format_block(block, leading=len(estimates))
            for k, j in enumerate(estimates + ends):
                columns[j] = [row[k] for row in rows]
        labels = [printable(label) for label in frame.index]
        return Grid(
            title=printable(self.title),
            header=[printable(frame.index.name or ""), *names],
            body=[list(row) for row in zip(labels, *columns, strict=True)],
            caption=self._left_out(len(self.frame)),
        )

    def _left_out(self, count: int) -> str:
        if self.max_rows is None or count <= self.max_rows:
            return ""
        return f"The first {self.max_rows} of {count:,} rows; in_full() prints all."


@record
class SideBySide(Table):
    """Several fits' coefficients, with their errors beneath them in parentheses.

    `frame` has a column for each fit. Its rows are labelled (variable, statistic),
    three to a variable: ``coef``, ``std err`` and ``p-value``. Facts about the
    fits follow, labelled (fact, "").
    """

    def grid(self) -> Grid:
        """Return the cells as they print."""
        is_fact = self.frame.index.get_level_values(1) == ""
        estimates, facts = self.frame[~is_fact], self.frame[is_fact]
        fits = self.frame.shape[1]
        blocks = estimates.to_numpy(dtype=float).reshape(-1, 3, fits)[: self.max_rows]
        # Each variable's decimals suit its smallest estimate and error.
        sizes = np.abs(np.where(blocks == 0, np.nan, blocks))[:, :2]
        smallest = np.fmin.reduce(sizes, axis=2)
        values = np.hstack([smallest, blocks[:, 0], blocks[:, 1]])
        body = []
        for (name, _), cells, block in zip(
            estimates.index[::3], numbers.format_block(values, 2), blocks, strict=False
        ):
            coefs, errors = cells[2 : 2 + fits], cells[2 + fits :]
            body.append([printable(name), *map(numbers.starred, coefs, block[2])])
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
            caption=self._left_out(len(estimates) // 3),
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
