"""Levels in new data that the fit has not seen, and the predictions that they cost."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Ints
from robustsparse.data.messages import count, listing
from robustsparse.data.values import Vector
from robustsparse.exceptions import warn


class Unseen(NamedTuple):
    """The new levels of one factor, or of the strata.

    Attributes
    ----------
    title : str
        What messages call the factor.
    levels : list
    rows : ndarray
        The positions of the rows that have those levels.
    columns : ndarray or None
        The design's columns that depend on the factor; None for strata.
    """

    title: str
    levels: list[Any]
    rows: Ints
    columns: Ints | None

    @classmethod
    def among(
        cls, title: str, values: Vector, codes: Ints, kept: Ints, columns: Ints | None
    ) -> "Unseen":
        """Collect the values on the rows `kept` whose code is negative."""
        places = np.flatnonzero(codes < 0)
        return cls(
            title, pd.unique(values.take(places)).tolist(), kept[places], columns
        )


def find_unpredictable(unseen: Sequence[Unseen], slopes: Any, n_rows: int) -> Bools:
    """Mark the rows that each fit, a row of `slopes`, cannot predict; warn of them.

    A new level does no harm to a fit in which its factor has no non-zero slope.
    """
    lost = np.zeros((slopes.shape[0], n_rows), dtype=bool)
    causes = []
    for title, levels, rows, columns in unseen:
        needs = np.ones(len(lost), dtype=bool)
        if columns is not None:
            needs = np.ravel(abs(slopes[:, columns]).sum(axis=1)) > 0
        if needs.any():
            lost[np.ix_(needs, rows)] = True
            causes.append(f"{listing(levels)} in {title}")
    if causes:
        where = (
            "" if (lost == lost[0]).all() else ", at the alphas that select the term"
        )
        warn(
            f"The prediction is NaN for {count(lost.any(axis=0).sum(), 'row')} with a "
            f"level that the fit has not seen{where}: {'; '.join(causes)}."
        )
    return lost
