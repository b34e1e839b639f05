"""Columns of which the nearly constant ones, such as dummies, are sparse too."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats, Ints
from robustsparse.linalg.vectors import add_rows
from robustsparse.path.blocks import NO_COLUMNS, Columns, locate
from robustsparse.runtime.jit import bundle, leaf, scalar

# A stored entry costs about as much as this many entries of a dense column.
SPARSE_COST = 12


@bundle
class HybridColumns(NamedTuple):
    """A block's columns, of which some are also a CSC column less `shift[j]`.

    None may be held as codes.
    """

    whole: Columns
    data: Floats
    rows: Ints
    pointers: Ints
    shift: Floats


def with_sparse_form(columns: Columns, nobs: int) -> HybridColumns:
    """Add the sparse form of nearly constant dense columns; sort sparse ones by row."""
    dense = columns.dense[:, :nobs]
    if not len(dense):
        parts = columns.data, columns.rows, columns.pointers
        block = sparse.csc_array(parts, (nobs, columns.shift.size)).sorted_indices()
        rows = block.indices.astype(np.int64)
        return HybridColumns(columns, block.data, rows, columns.pointers, columns.shift)
    place, shift, factor = columns.place, columns.shift, columns.factor
    if not place.size:
        place, shift, factor = np.arange(len(dense)), np.zeros(1), np.ones(len(dense))
    # A glance at a few rows spares most dense columns the full look.
    glance = np.sort(dense[:, :: 1 + nobs // 16][place], axis=1)
    quarter = glance.shape[1] // 4
    usual = glance[:, quarter]
    (likely,) = (usual == glance[:, -1 - quarter]).nonzero()
    counts, found = np.zeros(place.size + 1, np.int64), [np.empty(0, np.int64)]
    for j in likely:
        (unusual,) = (dense[place[j]] != usual[j]).nonzero()
        if unusual.size * SPARSE_COST <= nobs:
            counts[j + 1] = unusual.size
            found.append(unusual)
    rows, owners = np.concatenate(found), np.arange(place.size).repeat(counts[1:])
    data = (dense[place[owners], rows] - usual[owners]) * factor[owners]
    return HybridColumns(columns, data, rows, counts.cumsum(), (shift - usual) * factor)


def cheapest_form(columns: HybridColumns) -> Columns:
    """Return a path's own dense columns as sparse ones, if passes then cost less."""
    dense, is_dense = columns.whole.dense, np.diff(columns.pointers) == 0
    if (columns.data.size + dense[is_dense].size) * SPARSE_COST >= dense.size:
        return columns.whole
    shift = np.where(is_dense, 0.0, columns.shift)
    stored = sparse.csr_array(dense + shift[:, None])
    rows, pointers = stored.indices.astype(np.int64), stored.indptr.astype(np.int64)
    return NO_COLUMNS._replace(
        data=stored.data, rows=rows, pointers=pointers, shift=shift
    )


@scalar
def is_sparse(columns: HybridColumns, j: int) -> bool:
    """Tell whether column j has a sparse form."""
    is_stored = columns.pointers[j + 1] > columns.pointers[j]
    return is_stored | (columns.whole.dense.shape[0] == 0)


@leaf
def correlate(columns: HybridColumns, j: int, vector: Floats, total: float) -> float:
    """Return the inner product of column j with a vector that sums to `total`."""
    if not is_sparse(columns, j):
        place, shift, factor = locate(columns.whole, j)
        product = 0.0
        for i in range(vector.size):
            product += (columns.whole.dense[np.uint64(place), i] - shift) * vector[i]
        return factor * product
    product = -columns.shift[j] * total
    for k in range(columns.pointers[j], columns.pointers[j + 1]):
        product += columns.data[k] * vector[columns.rows[k]]
    return product


@leaf
def combine(
    columns: HybridColumns, chosen: Ints, factors: Floats, constant: float, out: Floats
) -> None:
    """Set `out` to `constant` plus the chosen columns times their factors.

    Overwrites `chosen` and `factors`.
    """
    count, dense = 0, columns.whole.dense
    for at in range(chosen.size):
        if is_sparse(columns, chosen[at]):
            constant -= factors[at] * columns.shift[chosen[at]]
    for i in range(out.size):
        out[i] = constant
    for at in range(chosen.size):
        j, multiple = chosen[at], factors[at]
        if is_sparse(columns, j):
            for k in range(columns.pointers[j], columns.pointers[j + 1]):
                out[np.uint64(columns.rows[k])] += multiple * columns.data[k]
        elif columns.whole.place.size:
            place, shift, factor = locate(columns.whole, j)
            for i in range(out.size):
                out[i] += multiple * factor * (dense[np.uint64(place), i] - shift)
        else:
            chosen[count], factors[count] = j, multiple
            count += 1
    add_rows(dense, chosen[:count], factors, out, out.size)
