"""Named numbers that kernels can change in place."""

from functools import cache
from typing import Any, Self, cast

import numpy as np


class Scalars:
    """Declares the fields of a NumPy record, by annotating them as int or float.

    Python and kernels both read and assign them as attributes, so a field must not
    share its name with an attribute of arrays, such as `size`.
    """

    @classmethod
    def new(cls, **values: float) -> Self:
        """Return a record whose other fields are zero."""
        fields = cls.__annotations__
        filled = dict.fromkeys(fields, 0) | values
        return cast(Self, _new(tuple(fields.items()), tuple(filled.values())))


class _Record(np.record):  # type: ignore[misc]
    def __reduce__(self) -> tuple[Any, ...]:
        """Rebuild it in an array, or assignments to a copy would be lost in silence."""
        return _new, (tuple(self.dtype.descr), self.item())


def _new(fields: tuple[Any, ...], values: tuple[float, ...]) -> _Record:
    return np.array([values], _dtype(fields))[0]


@cache
def _dtype(fields: tuple[Any, ...]) -> np.dtype[Any]:
    return np.dtype((_Record, np.dtype(list(fields), align=True)))
