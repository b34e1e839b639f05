"""Checks of the numbers that users give as options."""

from numbers import Integral, Real
from typing import Any

import numpy as np


def require_count(name: str, value: Any, least: int) -> None:
    """Raise unless `value` is an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be an integer, at least {least}, not {value!r}")


def require_share(name: str, value: Any) -> None:
    """Raise unless `value` lies strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must be above 0 and below 1, not {value!r}")


def read_positive(name: str, value: Any) -> float:
    """Return `value` as a float, if it is finite and above 0."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and 0 < value < np.inf):
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def check_level(alpha: float) -> None:
    """Refuse an `alpha` for which no interval has the level ``1 - alpha``."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}")
