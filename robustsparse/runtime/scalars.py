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
        record = np.zeros(1, _dtype(*cls.__annotations__.items()))[0]
        for name, value in values.items():
            record[name] = value
        return cast(Self, record)


@cache
def _dtype(*fields: tuple[str, type]) -> np.dtype[Any]:
    return np.dtype((np.record, np.dtype(list(fields), align=True)))
