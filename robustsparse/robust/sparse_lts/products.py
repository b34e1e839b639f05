"""The Gram matrix of a working set on a subset of rows, with dummies kept sparse.

The dense columns' products are updated as rows come and go. Those of a sparse column
are so cheap that they are summed afresh.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.linalg.vectors import dot_rows
from robustsparse.path.descent.screening import Screen
from robustsparse.path.descent.subproblem import Subproblem
from robustsparse.path.hybrid_columns import HybridColumns, correlate, is_sparse
from robustsparse.robust.subset_gram import GramUpdates, move_rows
from robustsparse.runtime.jit import bundle, leaf


@bundle
class SparseRows(NamedTuple):
    """The entries of the sparse columns, row by row."""

    data: Floats
    columns: Ints
    pointers: Ints

    @classmethod
    def of(cls, columns: HybridColumns) -> Self:
        """Transpose the sparse form of a dense block."""
        parts = columns.data, columns.rows, columns.pointers
        rows = sparse.csc_array(parts, columns.whole.dense.shape[::-1]).tocsr()
        indices, pointers = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
        return cls(rows.data, indices, pointers)


@bundle
class SubsetProducts(NamedTuple):
    """The lower half of the dense slots' Gram matrix, and the rows' `weights` in it.

    The rest is scratch: `spare` has a value per row, and the others one per slot.
    """

    columns: HybridColumns
    by_row: SparseRows
    gram: Floats
    updates: GramUpdates
    weights: Floats
    spare: Floats
    dense_slots: Ints
    dense_columns: Ints
    means: Floats
    shifts: Floats


@leaf
def update_gram(
    q: Subproblem, screen: Screen, own: SubsetProducts, subset: Bools
) -> None:
    """Share the rows' weights equally over `subset`, and fill in the Gram matrix."""
    columns, weights, gram = own.columns, own.weights, own.gram
    size = filled = count = before = 0
    for slot in range(q.counts.slots):
        j = screen.column[slot]
        own.dense_slots[size], own.dense_columns[size] = slot, j
        size += not is_sparse(columns, j)
        filled = size if slot < q.counts.filled else filled
    for i in range(subset.size):
        count += subset[i]
        before += own.updates.inside[i]
    share, which = 1.0 / count, own.dense_columns[:filled]
    if move_rows(
        columns.whole.dense, which, subset, share, count != before, own.updates, gram
    ):
        for i in range(subset.size):
            weights[i] = share if subset[i] else 0.0
    elif q.counts.filled == q.counts.slots:
        return
    for line in range(filled, size):
        values = columns.whole.dense[own.dense_columns[line]]
        for i in range(subset.size):
            own.spare[i] = weights[i] * values[i]
        which = own.dense_columns[: line + 1]
        dot_rows(columns.whole.dense, which, own.spare, subset.size, gram[line])
    for line in range(size):
        for other in range(line + 1):
            a, b = own.dense_slots[line], own.dense_slots[other]
            q.gram[a, b] = q.gram[b, a] = gram[line, other]
    if size < q.counts.slots:
        _fill_sparse(q, screen, own, size)
    q.counts.filled = q.counts.slots


@leaf
def _fill_sparse(
    q: Subproblem, screen: Screen, own: SubsetProducts, n_dense: int
) -> None:
    """Fill the sparse slots' rows and columns of the Gram matrix."""
    columns, by_row, means, shifts = own.columns, own.by_row, own.means, own.shifts
    for slot in range(q.counts.slots):
        j = screen.column[slot]
        means[slot] = correlate(columns, j, own.weights, 1.0)
        shifts[slot] = columns.shift[j] if is_sparse(columns, j) else 0.0
    for slot in range(q.counts.slots):
        j, out = screen.column[slot], q.gram[slot]
        if not is_sparse(columns, j):
            continue
        shift, stored_mean = shifts[slot], means[slot] + shifts[slot]
        for other in range(q.counts.slots):
            out[other] = -shift * means[other] - stored_mean * shifts[other]
        first, stop = columns.pointers[j], columns.pointers[j + 1]
        for k in range(first, stop):
            i = columns.rows[k]
            part = own.spare[k - first] = own.weights[i] * columns.data[k]
            for cell in range(by_row.pointers[i], by_row.pointers[i + 1]):
                partner = screen.slot[by_row.columns[cell]]
                if partner >= 0:
                    out[partner] += part * by_row.data[cell]
        for line in range(n_dense):
            values, total = columns.whole.dense[own.dense_columns[line]], 0.0
            for k in range(first, stop):
                total += own.spare[k - first] * values[np.uint64(columns.rows[k])]
            dense = own.dense_slots[line]
            q.gram[dense, slot] = out[dense] = out[dense] + total
