"""Standardised candidate columns, however they are stored, behind a few operations."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustsparse.arrays import Floats, Ints
from robustsparse.penalties.regularizer import Groups
from robustsparse.runtime.jit import bundle, leaf, scalar

Codes = NDArray[np.int8]

# The code of an entry that has its column's `fill`.
MISSING = -128
# Dense columns go this many at a time, which loads a vector as much less often.
PANEL = 4


@bundle
class Columns(NamedTuple):
    """A path's own columns, or its view of those that many paths share.

    Its own column j is `dense[j]` or, if that has no rows, a CSC column less
    `shift[j]`. A shared one is a stored row less `shift[j]`, times `factor[j]`. That
    row is `dense[place[j]]` or, for whole numbers, `codes[~place[j]]`.
    """

    dense: Floats
    data: Floats
    rows: Ints
    pointers: Ints
    shift: Floats
    codes: Codes
    place: Ints
    factor: Floats
    fill: Floats


NO_COLUMNS = Columns(
    dense=np.empty((0, 0)),
    data=np.empty(0),
    rows=np.empty(0, np.int64),
    pointers=np.zeros(1, np.int64),
    shift=np.empty(0),
    codes=np.empty((0, 0), np.int8),
    place=np.empty(0, np.int64),
    factor=np.empty(0),
    fill=np.empty(0),
)


@bundle
class Block(NamedTuple):
    """Candidate columns; `complete` says that the design has no others.

    Under the loss's row weights each group is orthonormal (but for columns of zeros
    where it lacks rank), and centred if there is an intercept.
    """

    columns: Columns
    groups: Groups
    complete: bool


@scalar
def is_all_dense(columns: Columns) -> bool:
    """Tell whether every column is a row of `dense`, so that they can go in panels."""
    return (columns.dense.shape[0] > 0) & (columns.codes.shape[0] == 0)


@scalar
def locate(columns: Columns, j: int) -> tuple[int, float, float]:
    """Return the place, the shift and the factor of a column that is not sparse."""
    if columns.place.size == 0:
        return j, 0.0, 1.0
    return columns.place[j], columns.shift[j], columns.factor[j]


@leaf
def panel(first: int, stop: int) -> tuple[int, int, int, int]:
    """Return four positions from `first`, none of them past `stop - 1`."""
    last = stop - 1
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@scalar
def entry(code: int, fill: float) -> float:
    """Return the number that a code stands for."""
    return fill if code == MISSING else np.float64(code)


@leaf
def correlate(columns: Columns, j: int, vector: Floats, total: float) -> float:
    """Return the inner product of column j with a vector that sums to `total`."""
    product = 0.0
    if columns.dense.shape[0] == 0:
        for k in range(columns.pointers[j], columns.pointers[j + 1]):
            product += columns.data[k] * vector[columns.rows[k]]
        return product - columns.shift[j] * total
    place, shift, factor = locate(columns, j)
    if place >= 0:
        values = columns.dense[place]
        for i in range(vector.size):
            product += (values[i] - shift) * vector[i]
    else:
        codes, fill = columns.codes[~place], columns.fill[j]
        for i in range(vector.size):
            product += (entry(codes[i], fill) - shift) * vector[i]
    return factor * product


@leaf
def add_column(columns: Columns, j: int, multiple: float, vector: Floats) -> float:
    """Add a multiple of column j to `vector`, but for a constant that is returned."""
    if columns.dense.shape[0] == 0:
        for k in range(columns.pointers[j], columns.pointers[j + 1]):
            vector[columns.rows[k]] += multiple * columns.data[k]
        return -multiple * columns.shift[j]
    place, shift, factor = locate(columns, j)
    factor *= multiple
    if place >= 0:
        values = columns.dense[place]
        for i in range(vector.size):
            vector[i] += factor * (values[i] - shift)
    else:
        codes, fill = columns.codes[~place], columns.fill[j]
        for i in range(vector.size):
            vector[i] += factor * (entry(codes[i], fill) - shift)
    return 0.0


@leaf
def weighted_sums(
    columns: Columns, j: int, weights: Floats, mass: float, vector: Floats, total: float
) -> tuple[float, float, float]:
    """Return the weighted sums of column j, of its square, and of it times `vector`.

    `mass` is the sum of the weights, and `total` the weighted sum of `vector`.
    """
    plain = square = product = 0.0
    if columns.dense.shape[0] == 0:
        shift = columns.shift[j]
        for k in range(columns.pointers[j], columns.pointers[j + 1]):
            x, i = columns.data[k], columns.rows[k]
            plain += weights[i] * x
            square += weights[i] * x * (x - 2.0 * shift)
            product += weights[i] * x * vector[i]
        return plain - shift * mass, square + shift**2 * mass, product - shift * total
    place, shift, factor = locate(columns, j)
    if place >= 0:
        values = columns.dense[place]
        for i in range(vector.size):
            x = values[i] - shift
            part = weights[i] * x
            plain, square = plain + part, square + part * x
            product += part * vector[i]
    else:
        codes, fill = columns.codes[~place], columns.fill[j]
        for i in range(vector.size):
            x = entry(codes[i], fill) - shift
            part = weights[i] * x
            plain, square = plain + part, square + part * x
            product += part * vector[i]
    return factor * plain, factor * factor * square, factor * product


@leaf
def correlate_each(
    columns: Columns, chosen: Ints, vector: Floats, total: float, out: Floats
) -> None:
    """Fill `out` with `correlate` of each chosen column."""
    if not is_all_dense(columns):
        for k in range(chosen.size):
            out[k] = correlate(columns, chosen[k], vector, total)
        return
    dense = columns.dense
    for first in range(0, chosen.size, PANEL):
        a, b, c, d = panel(first, chosen.size)
        p0, m0, f0 = locate(columns, chosen[a])
        p1, m1, f1 = locate(columns, chosen[b])
        p2, m2, f2 = locate(columns, chosen[c])
        p3, m3, f3 = locate(columns, chosen[d])
        x0, x1, x2, x3 = dense[p0], dense[p1], dense[p2], dense[p3]
        s0 = s1 = s2 = s3 = 0.0
        for i in range(vector.size):
            s0, s1 = s0 + (x0[i] - m0) * vector[i], s1 + (x1[i] - m1) * vector[i]
            s2, s3 = s2 + (x2[i] - m2) * vector[i], s3 + (x3[i] - m3) * vector[i]
        out[a], out[b], out[c], out[d] = f0 * s0, f1 * s1, f2 * s2, f3 * s3


@leaf
def add_columns(
    columns: Columns, chosen: Ints, multiples: Floats, vector: Floats
) -> float:
    """Do `add_column` for each chosen column and its multiple."""
    dense, constant = columns.dense, 0.0
    in_panels = chosen.size - chosen.size % PANEL if is_all_dense(columns) else 0
    for k in range(0, in_panels, PANEL):
        p0, m0, f0 = locate(columns, chosen[k])
        p1, m1, f1 = locate(columns, chosen[k + 1])
        p2, m2, f2 = locate(columns, chosen[k + 2])
        p3, m3, f3 = locate(columns, chosen[k + 3])
        x0, x1, x2, x3 = dense[p0], dense[p1], dense[p2], dense[p3]
        f0, f1 = f0 * multiples[k], f1 * multiples[k + 1]
        f2, f3 = f2 * multiples[k + 2], f3 * multiples[k + 3]
        for i in range(vector.size):
            pair = f0 * (x0[i] - m0) + f1 * (x1[i] - m1)
            vector[i] += pair + f2 * (x2[i] - m2) + f3 * (x3[i] - m3)
    for k in range(in_panels, chosen.size):
        constant += add_column(columns, chosen[k], multiples[k], vector)
    return constant
