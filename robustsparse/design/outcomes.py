"""The response and the per-row options: weights, offset, exposure and the like."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.design.messages import count, listing, near_match, show
from robustsparse.design.rows import Rows
from robustsparse.design.table import Table
from robustsparse.design.values import (
    Vector,
    as_numbers,
    find_levels,
    kind_of,
    refuse_unusable,
)

# Options whose values are labels. All others are numbers.
LABELLED = ("strata", "clusters")
WEIGHTS = ("weights", "freq_weights")


def option_title(option: str, value: Any) -> str:
    """Return what messages call a per-row option."""
    return f"column {value!r}" if isinstance(value, str) else option


def named_columns(value: Any, table: Table | None) -> list[str]:
    """Return the columns that an option names, if it does not hold the values."""
    if isinstance(value, str):
        return [value]
    if table and isinstance(value, list | tuple) and len(value) != table.rows.n:
        return list(value) if all(isinstance(name, str) for name in value) else []
    return []


def read_option(option: str, value: Any, rows: Rows, table: Table | None) -> Vector:
    """Return a per-row option on all the given rows; it may name a column.

    Labels from several columns come as a tuple per row.
    """
    if option not in LABELLED or isinstance(value, str):
        return _read_column(option, value, rows, table)
    if isinstance(value, pd.DataFrame):
        columns = [column for _, column in value.items()]
    elif isinstance(value, np.ndarray) and value.ndim == 2:
        columns = list(value.T)
    else:
        columns = named_columns(value, table) or [value]
    parts = [_read_column(option, column, rows, table) for column in columns]
    if len(parts) == 1:
        return parts[0]
    labels = pd.Series(list(zip(*(part.tolist() for part in parts), strict=True)))
    return labels.mask(np.any([pd.isna(part) for part in parts], axis=0))


def _read_column(option: str, value: Any, rows: Rows, table: Table | None) -> Vector:
    if isinstance(value, str):
        if table is None:
            raise TypeError(
                f"{option}={value!r} names a column, which needs a formula and a "
                "frame. Pass the values themselves."
            )
        if value not in table:
            raise ValueError(
                f"{option} names the column {value!r}, which the data lacks."
                f"{near_match(value, table.labels)}"
            )
        table.require([value])
        values = rows.pair(table.column(value), option)
    else:
        values = rows.pair(
            np.full(rows.n, value) if np.isscalar(value) else value, option
        )
    if option in LABELLED:
        return values
    return as_numbers(
        values, f"{option} ({value!r})" if isinstance(value, str) else option
    )


def inspect_vector(values: Vector, rows: Rows, title: str) -> None:
    """Record the rows where numbers or labels are missing or infinite."""
    if kind_of(values) == "number":
        rows.inspect(as_numbers(values, title), title)
    else:
        rows.note_gaps(np.asarray(pd.isna(values)), title)


class Options:
    """The per-row options of a fit. Reading them sets aside rows of zero weight."""

    def __init__(
        self, given: Mapping[str, Any], rows: Rows, table: Table | None
    ) -> None:
        self._rows = rows
        self.columns = {
            o: v if named_columns(v, table) else None for o, v in given.items()
        }
        self._values = {o: read_option(o, v, rows, table) for o, v in given.items()}
        self.levels: dict[str, list[Any]] = {}
        self.n_zero_weight = 0
        for option in WEIGHTS:
            if option in given:
                self._set_aside_zero_weights(option, np.asarray(self._values[option]))
        for option, values in self._values.items():
            inspect_vector(values, rows, option_title(option, given[option]))

    def _set_aside_zero_weights(self, option: str, weights: Floats) -> None:
        rows = self._rows
        negative = (weights < 0) & rows.wanted
        refuse(negative, weights, rows, f"{option} must not be negative")
        zero = (weights == 0) & rows.wanted
        self.n_zero_weight += int(zero.sum())
        rows.wanted &= ~zero
        if zero.any() and not rows.wanted.any():
            raise ValueError(f"{option} are all zero; at least one must be positive.")

    def take(self, kept: Ints) -> dict[str, Any]:
        """Return each option, checked, on the kept rows."""
        taken: dict[str, Any] = {}
        for option, values in self._values.items():
            if option in LABELLED:
                taken[option], self.levels[option] = find_levels(values.take(kept))
            else:
                taken[option] = take_numbers(
                    option, np.asarray(values), self._rows, kept
                )
        return taken


def take_numbers(option: str, values: Floats, rows: Rows, kept: Ints) -> Floats:
    """Return a numeric option on the kept rows, if it is in its range."""
    is_kept = np.zeros(rows.n, dtype=bool)
    is_kept[kept] = True
    if option == "exposure":
        refuse(is_kept & (values <= 0), values, rows, "exposure must be positive")
    if option == "freq_weights":
        advice = " For relative or sampling weights, pass weights."
        return _whole(values[kept], rows, kept, "freq_weights", advice)
    if option == "status":
        rule = "status must be 1 or True for an event, and 0 or False if censored"
        bad = is_kept & (values != 0) & (values != 1)
        if bad.any():
            code = values[kept].max()
            advice = (
                f" If {code:g} marks an event, pass the comparison, as in "
                f'status=data["status"] == {code:g}.'
            )
            refuse(bad, values, rows, rule, advice)
    return values[kept]


def _whole(
    values: Floats, rows: Rows, kept: Ints, title: str, advice: str = ""
) -> Floats:
    """Return the kept rows' counts, which may be off whole numbers by rounding."""
    given = np.zeros(rows.n)
    given[kept] = values
    counts = given.round()
    bad = (given < 0) | (np.abs(given - counts) > 1e-9 * counts + 1e-12)
    refuse(bad, given, rows, f"{title} must hold counts: 0, 1, 2 and so on", advice)
    return counts[kept]


def split_totals(
    responses: list[tuple[str, Vector]], rows: Rows, kept: Ints
) -> tuple[Ints, Floats, Floats]:
    """Give each outcome of binomial totals a row of its own, if it was seen at all.

    Returns the place of each new row among those kept, its 0 or 1, and its count.
    """
    columns = []
    for name, values in responses:
        title = f"The response {show(name)}"
        columns.append(_whole(as_numbers(values, title), rows, kept, title))
        if not columns[-1].any():
            raise ValueError(f"{title} is always zero, so there is only one outcome.")
    counts = np.column_stack(columns)
    places, outcomes = counts.nonzero()
    return (
        places.astype(np.int64),
        (outcomes == 0).astype(float),
        counts[places, outcomes],
    )


def refuse(bad: Bools, values: Floats, rows: Rows, rule: str, advice: str = "") -> None:
    """Raise if any row breaks a rule."""
    if bad.any():
        first = int(bad.argmax())
        raise ValueError(
            f"{rule}, but row {rows.label(first)} has {values[first]:g} "
            f"({count(int(bad.sum()), 'row')} in all).{advice}"
        )


def code_response(
    values: Vector, name: str, response: str
) -> tuple[Floats, tuple[Any, Any] | None]:
    """Return a complete response as numbers, with the labels of a binary one."""
    title = f"the response {show(name)}"
    if response == "numeric":
        return np.array(as_numbers(values, title)), None
    kind = kind_of(values)
    refuse_unusable(kind, title)
    codes, levels = find_levels(values)
    if len(levels) != 2:
        raise ValueError(
            f"A binary response needs exactly two classes, but {title} has "
            f"{len(levels):,}: {listing(levels)}."
        )
    if kind == "number" and all(float(level).is_integer() for level in levels):
        levels = [int(level) for level in levels]
    elif kind == "number":
        raise ValueError(
            f"A binary response needs two classes, but {title} has the fractions "
            f"{listing(levels)}. Code the classes as 0 and 1."
        )
    return codes.astype(float), (levels[0], levels[1])
