"""The simplex method's access to a block's columns.

Column 0 is the intercept, and column j + 1 is the block's column j. A column that is
nearly constant, such as a dummy, is held in sparse form too, even in a dense block.
"""

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats, Ints
from robustsparse.linalg.vectors import add_rows, dot
from robustsparse.path.blocks import Columns
from robustsparse.runtime.jit import kernel, leaf, scalar

# A stored entry costs about as much as this many entries of a dense column.
SPARSE_COST = 12


def with_sparse_form(columns: Columns, nobs: int) -> Columns:
    """Add the sparse form of nearly constant dense columns; sort sparse ones by row."""
    dense = columns.dense
    if not len(dense):
        if not columns.data.size:
            return columns
        parts = columns.data, columns.rows, columns.pointers
        block = sparse.csc_array(parts, (nobs, columns.shift.size)).sorted_indices()
        return columns._replace(data=block.data, rows=block.indices.astype(np.int64))
    # A glance at a few rows spares most dense columns the full look.
    glance = np.sort(dense[:, :: 1 + nobs // 16], axis=1)
    quarter = glance.shape[1] // 4
    usual = glance[:, quarter]
    (likely,) = (usual == glance[:, -1 - quarter]).nonzero()
    counts, places = np.zeros(len(dense) + 1, np.int64), [np.empty(0, np.int64)]
    for j in likely:
        (unusual,) = (dense[j] != usual[j]).nonzero()
        if unusual.size * SPARSE_COST <= nobs:
            counts[j + 1] = unusual.size
            places.append(unusual)
    rows, owners = np.concatenate(places), np.arange(len(dense)).repeat(counts[1:])
    data = dense[owners, rows] - usual[owners]
    return Columns(dense, data, rows, counts.cumsum(), -usual)


@scalar
def count_stored(columns: Columns, j: int) -> int:
    """Return the entries in column j's sparse form, or -1 if it has none."""
    if j == 0:
        return -1
    count = columns.pointers[j] - columns.pointers[j - 1]
    return count if count > 0 or columns.dense.shape[0] == 0 else -1


@scalar
def entry(columns: Columns, j: int, i: int) -> float:
    """Return column j's value in row i."""
    if j == 0:
        return 1.0
    if columns.dense.shape[0] > 0:
        return columns.dense[np.uint64(j - 1), np.uint64(i)]
    return _sparse_entry(columns, j - 1, i)


@leaf
def read_column(
    columns: Columns, j: int, chosen: Ints, places: Ints, out: Floats
) -> None:
    """Fill `out` with column j on the chosen rows.

    For a column in sparse form, `places` must locate those rows in `chosen`. What it
    holds for any other row does not matter, if it is not negative.
    """
    if j == 0:
        for at in range(chosen.size):
            out[at] = 1.0
    elif count_stored(columns, j) < 0:
        source = columns.dense[j - 1]
        for at in range(chosen.size):
            out[at] = source[np.uint64(chosen[at])]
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
    columns: Columns, coef: Floats, chosen: Ints, factors: Floats, out: Floats
) -> None:
    """Set `out` to the columns times `coef`; `chosen` and `factors` are scratch."""
    constant, count = coef[0], 0
    for i in range(out.size):
        out[i] = 0.0
    for j in range(coef.size - 1):
        factor = coef[j + 1]
        if factor == 0.0:
            continue
        if count_stored(columns, j + 1) < 0:
            chosen[count], factors[count] = j, factor
            count += 1
            continue
        constant -= factor * columns.shift[j]
        for k in range(columns.pointers[j], columns.pointers[j + 1]):
            out[columns.rows[k]] += factor * columns.data[k]
    add_rows(columns.dense, chosen[:count], factors, out, out.size)
    for i in range(out.size):
        out[i] += constant


@leaf
def correlate(columns: Columns, j: int, vector: Floats, total: float) -> float:
    """Return the inner product of column j with a vector that sums to `total`."""
    if j == 0:
        return total
    if count_stored(columns, j) < 0:
        return dot(columns.dense[j - 1], vector, vector.size)
    product = -columns.shift[j - 1] * total
    for k in range(columns.pointers[j - 1], columns.pointers[j]):
        product += columns.data[k] * vector[columns.rows[k]]
    return product


@kernel
def product(columns: Columns, coef: Floats, vector: Floats, transposed: bool) -> None:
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
def gather(columns: Columns, rows: Ints, chosen: Ints, out: Floats) -> None:
    """Fill `out` with the first of the `rows`, in the first of the chosen columns."""
    for place in range(out.shape[1]):
        for at in range(out.shape[0]):
            out[at, place] = entry(columns, chosen[place], rows[at])


@leaf
def _sparse_entry(columns: Columns, j: int, i: int) -> float:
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
