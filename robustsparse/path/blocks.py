"""Standardised candidate columns, dense or sparse, behind two operations."""

from typing import NamedTuple

from robustsparse.arrays import Floats, Ints
from robustsparse.linalg.vectors import add_multiple, add_rows, dot, dot_rows
from robustsparse.penalties.regularizer import Groups
from robustsparse.runtime.jit import bundle, leaf, scalar


@bundle
class Columns(NamedTuple):
    """Column j is `dense[j]` or, if that has no rows, a CSC column less `shift[j]`."""

    dense: Floats
    data: Floats
    rows: Ints
    pointers: Ints
    shift: Floats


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
def correlate(columns: Columns, j: int, vector: Floats, total: float) -> float:
    """Return the inner product of column j with a vector that sums to `total`."""
    if columns.dense.shape[0] > 0:
        return dot(columns.dense[j], vector, vector.size)
    product = -columns.shift[j] * total
    for k in range(columns.pointers[j], columns.pointers[j + 1]):
        product += columns.data[k] * vector[columns.rows[k]]
    return product


@scalar
def add_column(columns: Columns, j: int, factor: float, vector: Floats) -> float:
    """Add a multiple of column j to `vector`, but for a constant that is returned."""
    if columns.dense.shape[0] > 0:
        add_multiple(factor, columns.dense[j], vector, vector.size)
        return 0.0
    for k in range(columns.pointers[j], columns.pointers[j + 1]):
        vector[columns.rows[k]] += factor * columns.data[k]
    return -factor * columns.shift[j]


@leaf
def correlate_each(
    columns: Columns, chosen: Ints, vector: Floats, total: float, out: Floats
) -> None:
    """Fill `out` with `correlate` of each chosen column."""
    if columns.dense.shape[0] > 0:
        dot_rows(columns.dense, chosen, vector, vector.size, out)
        return
    for k in range(chosen.size):
        out[k] = correlate(columns, chosen[k], vector, total)


@leaf
def add_columns(
    columns: Columns, chosen: Ints, factors: Floats, vector: Floats
) -> float:
    """Do `add_column` for each chosen column and its factor."""
    constant = 0.0
    if columns.dense.shape[0] > 0:
        add_rows(columns.dense, chosen, factors, vector, vector.size)
        return constant
    for k in range(chosen.size):
        constant += add_column(columns, chosen[k], factors[k], vector)
    return constant
