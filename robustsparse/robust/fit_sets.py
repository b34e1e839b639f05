"""Sets of candidate fits: named tuples of arrays, each with a row per fit."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from robustsparse.arrays import Ints

FitSet = TypeVar("FitSet", bound=Any)
# Objectives that agree to within this share belong to one fit.
SAME_OBJECTIVE = 1e-11


def take(fits: FitSet, which: Ints | list[int]) -> FitSet:
    """Return a copy of some fits."""
    return fits._make([field.take(which, axis=0) for field in fits])


def join(parts: Sequence[FitSet]) -> FitSet:
    """Return a copy of several sets as one."""
    return parts[0]._make(map(np.concatenate, zip(*parts, strict=True)))


def best(fits: FitSet, count: int) -> FitSet:
    """Return up to `count` different fits, by their `objectives`, least first.

    Fits are told apart by their `keys` or, without those, by their objectives. A fit
    with a key is left out if its objective is infinite.
    """
    order = fits.objectives.argsort(kind="stable")
    ranked = fits.objectives[order]
    if (keys := getattr(fits, "keys", None)) is not None:
        firsts = np.unique(keys[order[ranked < np.inf]], return_index=True)[1]
        order = order[np.sort(firsts)]
    elif count > 1:
        order = order[np.append(True, ranked[1:] > ranked[:-1] * (1 + SAME_OBJECTIVE))]
    return take(fits, order[:count])
