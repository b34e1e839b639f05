"""The simplex method's access to a block's columns.

Column 0 is the intercept, and column j + 1 is the block's column j.
"""

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.path import hybrid_columns as hybrid
from robustsparse.path.blocks import locate
from robustsparse.path.hybrid_columns import HybridColumns, is_sparse
from robustsparse.runtime.jit import kernel, leaf, scalar


@scalar
def count_stored(columns: HybridColumns, j: int) -> int:
    """Return the entries in column j's sparse form, or -1 if it has none."""
    if j == 0 or not is_sparse(columns, j - 1):
        return -1
    return columns.pointers[j] - columns.pointers[j - 1]


@scalar
def entry(columns: HybridColumns, j: int, i: int) -> float:
    """Return column j's value in row i."""
    if j == 0:
        return 1.0
    if columns.whole.dense.shape[0] == 0:
        return _sparse_entry(columns, j - 1, i)
    place, shift, factor = locate(columns.whole, j - 1)
    return (columns.whole.dense[np.uint64(place), np.uint64(i)] - shift) * factor


@leaf
def read_column(
    columns: HybridColumns, j: int, chosen: Ints, places: Ints, out: Floats
) -> None:
    """Fill `out` with column j on the chosen rows.

    For a column in sparse form, `places` must locate those rows in `chosen`. What it
    holds for any other row does not matter, if it is not negative.
    """
    if j == 0:
        for at in range(chosen.size):
            out[at] = 1.0
    elif count_stored(columns, j) < 0:
        place, center, factor = locate(columns.whole, j - 1)
        source = columns.whole.dense[place]
        for at in range(chosen.size):
            out[at] = (source[np.uint64(chosen[at])] - center) * factor
    else:
        shift = columns.shift[j - 1]
        for at in range(chosen.size):
            out[at] = -shift
        for k in range(columns.pointers[j - 1], columns.pointers[j]):
            at = places[columns.rows[k]]
            if at < chosen.size and chosen[at] == columns.rows[k]:
                out[at] = columns.data[k] - shift


@leaf
def combine(
    columns: HybridColumns, coef: Floats, chosen: Ints, factors: Floats, out: Floats
) -> None:
    """Set `out` to the columns times `coef`; `chosen` and `factors` are scratch."""
    count = 0
    for j in range(coef.size - 1):
        chosen[count], factors[count] = j, coef[j + 1]
        count += coef[j + 1] != 0.0
    hybrid.combine(columns, chosen[:count], factors, coef[0], out)


@leaf
def correlate(columns: HybridColumns, j: int, vector: Floats, total: float) -> float:
    """Return the inner product of column j with a vector that sums to `total`."""
    return total if j == 0 else hybrid.correlate(columns, j - 1, vector, total)


@kernel
def product(
    columns: HybridColumns, coef: Floats, vector: Floats, transposed: bool
) -> None:
    """Set `vector` to the columns times `coef`, or `coef` to their transpose's."""
    if not transposed:
        combine(
            columns, coef, np.empty(coef.size, np.int64), np.empty(coef.size), vector
        )
        return
    total = 0.0
    for value in vector:
        total += value
    for j in range(coef.size):
        coef[j] = correlate(columns, j, vector, total)


@kernel
def gather(columns: HybridColumns, rows: Ints, chosen: Ints, out: Floats) -> None:
    """Fill `out` with the first of the `rows`, in the first of the chosen columns."""
    for place in range(out.shape[1]):
        for at in range(out.shape[0]):
            out[at, place] = entry(columns, chosen[place], rows[at])


@leaf
def _sparse_entry(columns: HybridColumns, j: int, i: int) -> float:
    start, stop = columns.pointers[j], columns.pointers[j + 1]
    while start < stop:
        middle = (start + stop) >> 1
        if columns.rows[middle] == i:
            return columns.data[middle] - columns.shift[j]
        if columns.rows[middle] < i:
            start = middle + 1
        else:
            stop = middle
    return -columns.shift[j]
