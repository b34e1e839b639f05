"""Numbers as a journal prints them."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats

DIGITS = 4
MOST_DECIMALS = 7
STAR_LEVELS = (0.05, 0.01, 0.001)
STAR_LEGEND = "* p < 0.05, ** p < 0.01, *** p < 0.001."


class Number(str):
    """A cell that we formatted, which is typeset as a number and not as text."""

    __slots__ = ()


def format_value(value: Any) -> str:
    """Format one value: a count in full, a real to four significant digits."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return Number(f"{value:,}")
    if isinstance(value, Real):
        return _format_real(float(value))
    return "" if value is None or value is pd.NA else str(value)


def format_fixed(value: float, decimals: int) -> str:
    """Format a number with so many decimals, unless that would be very long."""
    if math.isnan(value):
        return ""
    if math.isfinite(value) and (decimals > MOST_DECIMALS or abs(value) >= 1e9):
        return Number(f"{value:.{DIGITS - 1}e}" if value else "0")
    return Number(f"{value:z.{decimals}f}")


def format_block(values: Floats, leading: int = 1) -> list[list[str]]:
    """Format rows of numbers that each have one unit, such as an estimate's.

    A row has one count of decimals, which shows two digits of each of its `leading`
    values, or three of a lone one. Rows share that count if their sizes allow.
    """
    sizes = np.where(np.isfinite(values), np.abs(values), 0.0)
    needed = [
        max(_decimals(size, 2 if row[1:leading].any() else 3) for size in row[:leading])
        for row in sizes
    ]
    largest = sizes[:, 0].max(initial=0)
    shared = max([_decimals(largest, DIGITS), *needed])
    if shared <= min(MOST_DECIMALS, _decimals(largest, 7)):
        needed = [shared] * len(values)
    else:
        needed = [
            max(decimals, _decimals(row[0], DIGITS))
            for decimals, row in zip(needed, sizes, strict=True)
        ]
    return [
        [format_fixed(value, decimals) for value in row]
        for row, decimals in zip(values, needed, strict=True)
    ]


def format_matrix(values: Floats) -> list[list[str]]:
    """Format rows of like numbers, such as a column's coefficients for each class.

    One count of decimals shows two digits of each row's largest number. If that count
    would be too long, each row has its own.
    """
    sizes = np.where(np.isfinite(values), np.abs(values), 0.0).max(axis=1, initial=0)
    needed = [_decimals(size, 2) for size in sizes]
    shared = max([_decimals(sizes.max(initial=0), DIGITS), *needed])
    if shared > MOST_DECIMALS:
        return [row[1:] for row in format_block(np.column_stack([sizes, values]))]
    return [[format_fixed(value, shared) for value in row] for row in values]


def format_interval(values: Floats) -> list[str]:
    """Format an estimate and the ends of its interval, to two digits of its width."""
    width = abs(values[2] - values[1])
    size = width if 0 < width < np.inf else abs(values[0]) / 10
    decimals = max(_decimals(size, 2), _decimals(values[0], 2))
    return [format_fixed(value, decimals) for value in values]


def format_ratio(values: Floats) -> list[str]:
    """Format a ratio and the ends of its interval, so that none passes for 1 or 0."""
    known = values[np.isfinite(values) & (values > 0)]
    if not known.size:
        return [format_fixed(value, 2) for value in values]
    decimals = min(max(2, _decimals(np.abs(known - 1).max(), 2)), MOST_DECIMALS)
    return [
        Number(f"{value:.1e}")
        if 0 < value < 1e-4 or 1e5 <= value < np.inf
        else format_fixed(value, max(decimals, _decimals(value, 2)))
        for value in values
    ]


def format_probability(value: float) -> str:
    """Format a p-value or a rate, which is never printed as zero."""
    return Number("<0.001") if value < 0.001 else format_fixed(value, 3)


def starred(cell: str, pvalue: float) -> str:
    """Add a star for each level that the p-value is under."""
    return cell and Number(cell + "*" * sum(pvalue < level for level in STAR_LEVELS))


def _format_real(value: float) -> str:
    """Drop trailing zeros from a round number, such as a setting of 3.7."""
    cell = format_fixed(value, _decimals(value, DIGITS))
    exact = "." in cell and "e" not in cell and float(cell) == value
    return Number(cell.rstrip("0").rstrip(".")) if exact else cell


def _decimals(value: float, digits: int) -> int:
    """Count the decimals that show so many significant digits."""
    if not value or not math.isfinite(value):
        return 0
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return max(0, digits - 1 - exponent)
