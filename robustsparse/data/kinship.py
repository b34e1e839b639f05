"""Reading a kinship matrix, and pairing it with rows of data."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from robustsparse.arrays import Floats, Ints
from robustsparse.data.frames import convert
from robustsparse.data.messages import count, listing, show

# Mirrored entries may differ by this share of the largest, as in a file of few digits.
ASYMMETRY = 1e-4


def read_kinship(kinship: Any, labels: pd.Index | None, kept: Ints, n: int) -> Floats:
    """Return a copy of the kinship among the rows `kept`, of the `n` that were given.

    A frame is matched to the rows' `labels`, if they have any.
    """
    kinship = _as_matrix(kinship)
    if kinship.shape[0] != kinship.shape[1]:
        raise ValueError(f"kinship must be square, but its shape is {kinship.shape}.")
    rows = columns = _places(kinship, 0, labels, kept, n)
    if isinstance(kinship, pd.DataFrame):
        # A file's header is read as text, or is absent, whatever its first column is.
        own, header = (axis.to_flat_index().map(str) for axis in kinship.axes)
        if own.is_unique and header.is_unique and own.isin(header).all():
            columns = header.get_indexer(own)[rows]
    values = _take(kinship, rows, columns)
    names = pd.Index(kept) if labels is None else labels[kept]
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise ValueError(f"kinship has NaN or infinity for {listing(names[~finite])}.")
    gaps = np.abs(values - values.T)
    if gaps.max(initial=0) > ASYMMETRY * np.abs(values).max(initial=0):
        i, j = np.unravel_index(gaps.argmax(), gaps.shape)
        raise ValueError(
            f"kinship must be symmetric, but for {show(names[i])} and {show(names[j])} "
            f"it has {values[i, j]:g} and {values[j, i]:g}."
        )
    if values.diagonal().min(initial=0) < 0 or not values.diagonal().any():
        raise ValueError(
            "kinship must hold covariances, so its diagonal must be positive. It has "
            f"{values.diagonal().min(initial=0):g} there, as a matrix of distances may."
        )
    return (values + values.T) / 2


def read_new_kinship(
    kinship: Any, new: pd.Index | None, n_new: int, fitted: tuple[Any, Ints, int]
) -> Floats:
    """Return the kinship of new rows with the fitted ones.

    `fitted` has the last three arguments that `read_kinship` had.
    """
    kinship = _as_matrix(kinship)
    rows = _places(kinship, 0, new, np.arange(n_new), n_new)
    values = _take(kinship, rows, _places(kinship, 1, *fitted))
    if np.isinf(values).any():
        raise ValueError("kinship has infinity.")
    return values


def _as_matrix(kinship: Any) -> Any:
    given, kinship = kinship, convert(kinship)
    if scipy.sparse.issparse(kinship):
        return scipy.sparse.csr_array(kinship)
    if not isinstance(given, pd.DataFrame):  # Then it has no labels of its own.
        kinship = np.asarray(kinship)
    if kinship.ndim != 2:
        raise TypeError(
            "kinship must be a matrix, with a row for each row of the data, not a "
            f"{type(given).__name__} of shape {kinship.shape}."
        )
    return kinship


def _places(
    kinship: Any, axis: int, labels: pd.Index | None, kept: Ints, n: int
) -> Ints:
    """Return where the rows `kept` are along one axis of a kinship."""
    size, noun = kinship.shape[axis], ("row", "column")[axis]
    if labels is None or not isinstance(kinship, pd.DataFrame):
        if size not in (n, kept.size):
            whose = ("the data has", "the model was given")[axis]
            raise ValueError(
                f"kinship has {count(size, noun)}, but {whose} {count(n, 'row')}. To "
                "match them by ID, pass a frame that is labelled as the data is."
            )
        return kept if size == n else np.arange(size)
    own = kinship.axes[axis]
    if own.equals(labels):
        return kept
    if own.has_duplicates:
        repeated = listing(own[own.duplicated()].unique())
        raise ValueError(f"kinship has more than one {noun} for {repeated}.")
    own, wanted = own.to_flat_index(), labels[kept].to_flat_index()
    if ((places := own.get_indexer(wanted)) < 0).all() and own.map(str).is_unique:
        places = own.map(str).get_indexer(wanted.map(str))
    if (lost := places < 0).any():
        raise ValueError(
            f"kinship has no {noun} for {count(lost.sum(), 'row')} of the data: "
            f"{listing(wanted[lost].unique())}. Its labels are {listing(own, 3)}. Drop "
            "those rows, or pass .to_numpy() to pair by position."
        )
    return places.astype(np.int64)


def _take(kinship: Any, rows: Ints, columns: Ints) -> Floats:
    if scipy.sparse.issparse(kinship):
        return kinship[rows][:, columns].toarray().astype(float)
    block = np.asarray(kinship)[np.ix_(rows, columns)]
    if block.dtype.kind not in "biufO":
        raise TypeError(f"kinship must hold numbers, not {block.dtype}.")
    try:
        return np.where(pd.isna(block), np.nan, block).astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"kinship must hold numbers: {error}") from None
