"""Numbers as a journal prints them."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

DIGITS = 4
STAR_LEVELS = (0.05, 0.01, 0.001)
STAR_LEGEND = "* p < 0.05, ** p < 0.01, *** p < 0.001."


class Number(str):
    """A cell that we formatted, which no format need treat as a user's text."""

    __slots__ = ()


def format_value(value: Any) -> str:
    """Format one value: a count in full, a real to four significant digits."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return Number(f"{value:,}")
    if value is None or value is pd.NA:
        return ""
    if isinstance(value, Real):
        return _format_real(float(value), _decimals(float(value), DIGITS))
    return str(value)


def format_estimates(values: Sequence[float]) -> list[str]:
    """Format numbers on one scale, such as a coefficient, its error and interval.

    They share their decimals: enough for four digits of the largest, and two of
    each of the first two, which are the estimate and its error.
    """
    sizes = [abs(value) for value in values if value and math.isfinite(value)]
    if not sizes:
        return [_format_real(value, 0) for value in values]
    decimals = max(
        [_decimals(max(sizes), DIGITS), *(_decimals(v, 2) for v in values[:2])]
    )
    if decimals > 7 or max(sizes) >= 1e9:
        return [format_value(value) for value in values]
    return [Number(_fixed(value, decimals)) for value in values]


def format_probability(value: float) -> str:
    """Format a p-value or a rate, which is never printed as zero."""
    if value < 0.001:
        return Number("<0.001")
    return Number(_fixed(value, 3))


def stars(pvalue: float) -> str:
    """Return a star for each level that the p-value is under."""
    return "*" * sum(pvalue < level for level in STAR_LEVELS)


def _decimals(value: float, digits: int) -> int:
    """Count the decimals that show so many significant digits."""
    if not value or not math.isfinite(value):
        return 0
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return max(0, digits - 1 - exponent)


def _format_real(value: float, decimals: int) -> str:
    if math.isfinite(value) and (decimals > 7 or abs(value) >= 1e9):
        return Number(f"{value:.{DIGITS - 1}e}")
    return Number(_fixed(value, decimals))


def _fixed(value: float, decimals: int) -> str:
    return "" if math.isnan(value) else f"{value:z.{decimals}f}"
