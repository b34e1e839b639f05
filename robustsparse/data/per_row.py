"""The response and the per-row options: weights, offset, exposure and the like."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.data.frames import convert
from robustsparse.data.messages import count, listing, near_match, show
from robustsparse.data.rows import GivenRows
from robustsparse.data.table import ModelFrame
from robustsparse.data.values import (
    Vector,
    as_numbers,
    find_levels,
    kind_of,
    refuse_unusable,
)

# With more classes than this, they must have two rows each on average.
MOST_LONE_CLASSES = 20
# Options whose values are labels. All others are numbers.
LABELLED = ("strata", "clusters")
WEIGHTS = ("weights", "freq_weights")


def split_option(
    option: str, value: Any, rows: GivenRows, table: ModelFrame | None, width: int = 1
) -> list[Any]:
    """Return the columns of a per-row option, each as its name or its values.

    Only labels can have several. `width` is how many the fit had, if there was one.
    """
    if option not in LABELLED:
        return [value]
    value = convert(value, rows.index)
    if isinstance(value, pd.DataFrame):
        return [column for _, column in value.items()] or [value]
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return list(value.T) or [value]
    if not (isinstance(value, list | tuple) and value):
        return [value]
    if all(isinstance(item, str) for item in value):
        # As many names as there are rows may just as well be the rows' labels.
        any_known = table is not None and any(name in table for name in value)
        are_names = len(value) == width > 1 or (len(value) != rows.n and any_known)
        return list(value) if are_names else [value]
    if isinstance(value[0], list | tuple) and len(value) == rows.n:
        return split_option(option, pd.DataFrame(value, rows.index), rows, table)
    if any(getattr(item, "shape", ()) or isinstance(item, list) for item in value):
        return [convert(item, rows.index) for item in value]
    return [value]


def name_of(column: Any) -> Any:
    """Return the name that a column of an option is, or has; None if there is none."""
    return column if isinstance(column, str) else getattr(column, "name", None)


def read_option(
    option: str, columns: list[Any], rows: GivenRows, table: ModelFrame | None
) -> dict[str, Vector]:
    """Return an option's columns on all the given rows, by what messages call them."""
    vectors = {}
    for k, column in enumerate(columns, start=1):
        title = f"column {k} of {option}" if columns[1:] else option
        title = f"column {column!r}" if isinstance(column, str) else title
        vectors[title] = _read_column(option, column, rows, table)
    return vectors


def take_labels(vectors: dict[str, Vector], kept: Ints) -> Vector:
    """Return labels on the kept rows; those of several columns are tuples."""
    columns = [values.take(kept) for values in vectors.values()]
    if len(columns) == 1:
        return columns[0]
    combined, found = np.zeros(len(kept), np.int64), [*map(find_levels, columns)]
    for codes, levels in found:
        _, firsts, combined = np.unique(
            combined * len(levels) + codes, return_index=True, return_inverse=True
        )
    parts = ([levels[code] for code in codes[firsts]] for codes, levels in found)
    labels = pd.Index(list(zip(*parts, strict=True)), tupleize_cols=False)
    return pd.Series(pd.Categorical.from_codes(combined, labels))


def _read_column(
    option: str, value: Any, rows: GivenRows, table: ModelFrame | None
) -> Vector:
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


class RowOptions:
    """The per-row options of a fit. Reading them sets aside rows of zero weight.

    Attributes
    ----------
    columns : dict
        For each option, the column or the list of them that it named, or None.
    names : dict
        For each option, the name of each of its columns, however they were given.
    named : set
        The columns that any option named.
    titles : set
        What messages call each column of each option.
    """

    def __init__(
        self, given: Mapping[str, Any], rows: GivenRows, table: ModelFrame | None
    ) -> None:
        self._rows = rows
        split = {o: split_option(o, v, rows, table) for o, v in given.items()}
        if len(split.get("clusters", ())) > 1:
            raise ValueError(
                "clusters takes one variable, as there is no two-way clustering. Give "
                "the one whose rows depend on each other most. If it takes several "
                "columns to name a cluster, pass data.groupby(columns).ngroup()."
            )
        self.columns = {option: _named(parts) for option, parts in split.items()}
        self.names = {option: [*map(name_of, parts)] for option, parts in split.items()}
        self._values = {o: read_option(o, v, rows, table) for o, v in split.items()}
        self.titles = {title for vectors in self._values.values() for title in vectors}
        self.named = {
            c for parts in split.values() for c in parts if isinstance(c, str)
        }
        self.levels: dict[str, list[Any]] = {}
        self.cluster_labels: list[Any] | None = None
        self.n_zero_weight = 0
        for option in WEIGHTS:
            for weights in self._values.get(option, {}).values():
                self._set_aside_zero_weights(option, np.asarray(weights))
        for vectors in self._values.values():
            for title, values in vectors.items():
                rows.inspect(values, title)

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
        for option, vectors in self._values.items():
            if option not in LABELLED:
                taken[option] = take_numbers(option, vectors, self._rows, kept)
                continue
            taken[option], levels = find_levels(take_labels(vectors, kept))
            if option == "strata":
                self.levels[option] = levels
            else:  # Clusters name people, so they stay out of the recipe.
                self.cluster_labels = levels
        return taken


def _named(columns: list[Any]) -> str | list[str] | None:
    if not all(isinstance(column, str) for column in columns):
        return None
    return columns if columns[1:] else columns[0]


def take_numbers(
    option: str, vectors: dict[str, Vector], rows: GivenRows, kept: Ints
) -> Floats:
    """Return a numeric option on the kept rows, if it is in its range."""
    (values,) = map(np.asarray, vectors.values())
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
    values: Floats, rows: GivenRows, kept: Ints, title: str, advice: str = ""
) -> Floats:
    """Return the kept rows' counts, which may be off whole numbers by rounding."""
    given = np.zeros(rows.n)
    given[kept] = values
    counts = given.round()
    bad = (given < 0) | (np.abs(given - counts) > 1e-9 * counts + 1e-12)
    refuse(bad, given, rows, f"{title} must hold counts: 0, 1, 2 and so on", advice)
    return counts[kept]


def split_totals(
    responses: list[tuple[str, Vector]], rows: GivenRows, kept: Ints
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


def refuse(
    bad: Bools, values: Floats, rows: GivenRows, rule: str, advice: str = ""
) -> None:
    """Raise if any row breaks a rule."""
    if bad.any():
        first = int(bad.argmax())
        raise ValueError(
            f"{rule}, but row {rows.label(first)} has {values[first]:g} "
            f"({count(int(bad.sum()), 'row')} in all).{advice}"
        )


def code_response(
    values: Vector, name: str, response: str
) -> tuple[Floats, tuple[Any, ...] | None]:
    """Return a complete response as numbers, with the labels of any classes."""
    title = f"the response {show(name)}"
    if response == "numeric":
        return np.array(as_numbers(values, title)), None
    kind = kind_of(values)
    refuse_unusable(kind, title)
    codes, levels = find_levels(values)
    if response == "classes":
        _check_classes(levels, kind, len(codes), title)
    elif len(levels) != 2:
        raise ValueError(
            f"A binary response needs exactly two classes, but {title} has "
            f"{len(levels):,}: {listing(levels)}."
            + " PenalizedMNLogit takes more."
            * (len(levels) > 2)
        )
    if kind == "number" and all(float(level).is_integer() for level in levels):
        levels = [int(level) for level in levels]
    elif kind == "number":
        raise ValueError(
            f"A binary response needs two classes, but {title} has the fractions "
            f"{listing(levels)}. Code the classes as 0 and 1."
        )
    return codes.astype(float), tuple(levels)


def _check_classes(levels: list[Any], kind: str, nobs: int, title: str) -> None:
    """Refuse one class alone, and what is more likely a measurement or an ID."""
    if len(levels) < 2:
        raise ValueError(f"There is only one class in {title}: {listing(levels)}.")
    if kind == "number" and (fractions := [x for x in levels if x % 1]):
        raise ValueError(
            f"Classes must be labels or whole numbers, but {title} has the fractions "
            f"{listing(fractions)}. For a measurement use PenalizedOLS."
        )
    if len(levels) > max(nobs / 2, MOST_LONE_CLASSES):
        raise ValueError(
            f"There are {len(levels):,} classes in the {nobs:,} rows of {title}, such "
            f"as {listing(levels)}. Merge the rare ones."
        )
