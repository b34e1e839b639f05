"""How the columns of a design change when one variable does."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats, Ints
from robustsparse.data.design import Design
from robustsparse.data.formula.coding import Coding
from robustsparse.data.formula.factors import Factor
from robustsparse.data.messages import listing, show
from robustsparse.data.table import ModelFrame
from robustsparse.data.values import match_levels
from robustsparse.records import DataRemovedError

GRID = 101
MOST_GROUPS = 7

Group = tuple[tuple[str, Any], ...]  # The code and the level of some factors.


class Variation(NamedTuple):
    """The change in some `columns` as a `variable` moves from `reference` to `values`.

    `changes` has a row for each value. There is one for each combination of the
    factors that interact with the variable; numbers that do are at their means.
    """

    variable: Any
    values: Any
    reference: Any
    is_discrete: bool
    columns: Ints
    changes: dict[Group, Floats]


def vary(design: Design, term: Any, values: Any, reference: Any) -> Variation:
    """Move the variable of a term through all the columns that it is in."""
    coding = design.recipe.coding
    if coding is None or term not in [*coding.plain, *coding.factor_inputs]:
        if not (columns := design.layout.locate([term], "term")).size:
            raise ValueError("the intercept has no effect to draw; name another term")
        if coding is None or columns[0] >= design.recipe.n_columns:
            grid, is_discrete = _grid(design, columns[0], None, values, reference)
            name, line = design.names[columns[0]], (grid[1:] - grid[0])[:, None]
            return Variation(name, grid[1:], grid[0], is_discrete, columns, {(): line})
        # Of an interaction, the first number moves, or else the first factor.
        crossed = coding.variables_of(columns[0])
        first = min(crossed, key=lambda v: _levels(coding, v) is not None)
        if len(inputs := coding.inputs_of(first)) > 1:
            return _vary_one(design, coding, first, values, reference)
        (term,) = inputs
    count = len(coding.plain) + len(coding.factors)
    moving = [v for v in range(count) if term in coding.inputs_of(v)]
    if mixed := [_code(coding, v) for v in moving if len(coding.inputs_of(v)) > 1]:
        raise ValueError(
            f"the effect of {show(term)} cannot be drawn alone, as it is mixed with "
            f"other variables in {listing(mixed)}; use predict on rows of your choice"
        )
    if all(_levels(coding, v) for v in moving) and len(moving) == 1:
        return _vary_one(design, coding, moving[0], values, reference)
    factors = {v: _factor(coding, v) for v in moving}
    span = next((f.span for f in factors.values() if f and f.span), None)
    column = coding.sources.index(moving[0]) if moving[0] in coding.sources else None
    grid, is_discrete = _grid(design, column, span, values, reference)
    table, rows = ModelFrame(pd.DataFrame({term: grid})), np.arange(grid.size)
    settings = {v: f.encode(table, rows)[0] if f else grid for v, f in factors.items()}
    if any(_levels(coding, v) and settings[v].min() < 0 for v in moving):
        raise ValueError(f"{show(term)} is also a factor, so pass its levels as values")
    changes = _changes(design, coding, settings)
    return Variation(term, grid[1:], grid[0], is_discrete, *changes)


def _vary_one(
    design: Design, coding: Coding, variable: int, values: Any, reference: Any
) -> Variation:
    """Move a factor through its levels, or an expression through its own values."""
    code, levels = _code(coding, variable), _levels(coding, variable)
    if levels is None:
        if (columns := _main_columns(coding, variable)).size != 1:
            raise ValueError(
                f"{code} has several variables, and so no one curve; use predict on "
                "rows of your choice"
            )
        grid, is_discrete = _grid(design, columns[0], None, values, reference)
        changes = _changes(design, coding, {variable: grid[None]})
        return Variation(code, grid[1:], grid[0], is_discrete, *changes)
    values = levels if values is None else list(values)
    if reference is None:
        reference = levels[_reference_level(coding, variable)]
    asked = pd.Series([reference, *values], dtype=object)
    if ((codes := match_levels(asked, levels)) < 0).any():
        raise ValueError(
            f"{code} has no level {show(asked[codes.argmin()])}; its levels are "
            f"{listing(levels, 10)}"
        )
    reference, *values = (levels[k] for k in codes)
    changes = _changes(design, coding, {variable: codes})
    return Variation(code, values, reference, True, *changes)


def _grid(
    design: Design, column: Any, span: Any, values: Any, reference: Any
) -> tuple[Floats, bool]:
    """Return the reference and then the values, and whether there are only two."""
    if values is None:
        if span is None:
            data = _training_values(design, column)
            span = np.quantile(data, [0, 0.5, 1], method="lower")
            values = span[::2] if np.isin(data, span[::2]).all() else None
        low, middle, high = span
        if values is None:
            values = np.union1d(np.linspace(low, high, GRID), middle)
        if reference is None:
            reference = low if len(values) == 2 else middle
    try:
        values = np.unique(np.asarray(values, dtype=float))
        reference = values[(values.size - 1) // 2] if reference is None else reference
        grid = np.append(float(reference), values)
    except (TypeError, ValueError, IndexError):
        grid = np.array([np.nan])
    if grid.size < 2 or not np.isfinite(grid).all():
        raise ValueError("values and reference must be finite numbers for this term")
    return grid, values.size <= 2


def _training_values(design: Design, column: int | None) -> Floats:
    advice = "pass those to draw as values, such as np.linspace(20, 80)"
    if column is None:
        raise ValueError(f"the fit does not know this variable's range, so {advice}")
    try:
        return design.matrix.require_unchanged().raw_columns(np.array([column]))[0]
    except DataRemovedError:
        raise DataRemovedError(
            f"this variable's values were not saved with the results, so {advice}"
        ) from None


def _changes(
    design: Design, coding: Coding, moving: dict[int, Any]
) -> tuple[Ints, dict[Group, Floats]]:
    """Return the columns that move, and how far, given each variable's values."""
    used = np.isin(coding.sources, list(moving))
    others: dict[int, None] = {}
    for parts, own in coding.product_columns():
        if not moving.keys().isdisjoint(variables := dict(parts)):
            used[own] = True
            others |= dict.fromkeys(v for v in variables if v not in moving)
    size = next(iter(moving.values())).shape[-1]
    levels = {v: found for v in others if (found := _levels(coding, v))}
    if np.prod([len(own) for own in levels.values()], dtype=float) > MOST_GROUPS:
        raise ValueError(
            f"the effect differs by {listing([_code(coding, v) for v in levels])}, "
            f"which make more than {MOST_GROUPS} curves; use predict on rows of your "
            "choice"
        )
    settings = dict(moving)
    for variable in others.keys() - levels.keys():
        if not (own := _main_columns(coding, variable)).size:
            raise ValueError(
                f"the effect depends on {show(_code(coding, variable))}, which has no "
                "term of its own to take a mean from; use predict on rows of your "
                "choice"
            )
        settings[variable] = design.matrix.center[own, None].repeat(size, axis=1)
    narrow, columns = coding.narrow(used)
    changes = {}
    for codes in product(*(range(len(own)) for own in levels.values())):
        settings |= {v: np.full(size, k) for v, k in zip(levels, codes, strict=True)}
        ordered = [settings[v] for v in sorted(settings)]
        block = np.reshape(
            [np.ravel(x) for x in ordered[: len(narrow.plain)]], (-1, size)
        )
        rows = narrow.build(block.T, ordered[len(narrow.plain) :], np.arange(size))
        pairs = zip(levels, codes, strict=True)
        group = tuple((_code(coding, v), levels[v][k]) for v, k in pairs)
        changes[group] = rows[1:] - rows[0]
    return columns, changes


def _main_columns(coding: Coding, variable: int) -> Ints:
    """Return the columns that hold a variable alone."""
    alone = (
        own for parts, own in coding.product_columns() if [*dict(parts)] == [variable]
    )
    return next(alone, np.flatnonzero(np.equal(coding.sources, variable)))


def _reference_level(coding: Coding, variable: int) -> int:
    """Return the level that a contrast gives no column, or else the first."""
    for parts in coding.products:
        if isinstance(contrast := dict(parts).get(variable), np.ndarray):
            return int(contrast.any(axis=1).argmin())
    return 0


def _factor(coding: Coding, variable: int) -> Factor | None:
    place = variable - len(coding.plain)
    return coding.factors[place] if place >= 0 else None


def _levels(coding: Coding, variable: int) -> list[Any] | None:
    return factor.levels if (factor := _factor(coding, variable)) else None


def _code(coding: Coding, variable: int) -> Any:
    factor = _factor(coding, variable)
    return factor.name if factor else coding.plain[variable]
