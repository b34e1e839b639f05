"""The working set of the check loss's simplex method, and its updated inverse.

With D the ridge on the active columns and B the pinned rows' values in those columns,
the inverse of [[D, B'], [B, 0]] is kept as [[P, Q'], [Q, R]]. Without a ridge B is
square and P and R vanish, which leaves the basis inverse of a linear programme.

A vector of this system is an array of two rows, indexed by `COLUMN` and `ROW`.
"""

from typing import NamedTuple

from robustsparse.arrays import Floats, Ints
from robustsparse.linalg.vectors import add_multiple, add_rows, dot, dot_rows
from robustsparse.runtime.jit import bundle, leaf

COLUMN, ROW = range(2)


@bundle
class SimplexBasis(NamedTuple):
    """The active columns and pinned rows, in the first `size` slots of `members`.

    `inverse` holds P, Q and R, so that the block of two kinds is at their sum.
    """

    size: Ints
    members: Ints
    slots: Ints  # 0, 1, 2 and so on.
    inverse: Floats
    has_ridge: bool


@leaf
def clear(vector: Floats) -> None:
    """Set a vector to zero."""
    for i in range(vector.size):
        vector[i] = 0.0


@leaf
def combine_rows(matrix: Floats, chosen: Ints, factors: Floats, out: Floats) -> None:
    """Set `out` to a combination of the chosen rows of a matrix."""
    clear(out)
    add_rows(matrix, chosen, factors, out, out.size)


@leaf
def multiply(basis: SimplexBasis, kind: int, right: Floats, out: Floats) -> None:
    """Set `out` to the inverse times a vector that has entries of one kind."""
    n_columns, pinned = basis.size[COLUMN], basis.slots[: basis.size[ROW]]
    clear(out[COLUMN])
    clear(out[ROW])
    if kind == COLUMN:
        dot_rows(basis.inverse[1], pinned, right, n_columns, out[ROW])
    else:
        add_rows(basis.inverse[1], pinned, right, out[COLUMN], n_columns)
    if basis.has_ridge:
        size = basis.size[kind]
        dot_rows(basis.inverse[2 * kind], basis.slots[:size], right, size, out[kind])


@leaf
def read_inverse(basis: SimplexBasis, kind: int, slot: int, out: Floats) -> None:
    """Set `out` to one member's column of the inverse."""
    other = 1 - kind
    clear(out[kind])
    clear(out[other])
    corner = basis.inverse[1]
    for i in range(basis.size[other]):
        out[other, i] = corner[slot, i] if kind == ROW else corner[i, slot]
    if basis.has_ridge:
        for i in range(basis.size[kind]):
            out[kind, i] = basis.inverse[2 * kind, slot, i]


@leaf
def append(basis: SimplexBasis, kind: int, member: int) -> int:
    """Give a member the next slot, which is zero in the inverse until an exchange."""
    slot = basis.size[kind]
    basis.members[kind, slot] = member
    basis.size[kind] += 1
    _move(basis, kind, slot, slot, 0.0)
    return slot


@leaf
def remove(basis: SimplexBasis, kind: int, slot: int) -> int:
    """Fill a slot from the last one, and return the number of that last slot."""
    last = basis.size[kind] - 1
    basis.members[kind, slot] = basis.members[kind, last]
    _move(basis, kind, last, slot, 1.0)
    basis.size[kind] = last
    return last


@leaf
def exchange_with_ridge(
    basis: SimplexBasis, freed: Floats, blocked: Floats, pivots: Floats, scratch: Floats
) -> None:
    """Add H inv(S) H' to the inverse, for H = [freed, blocked].

    `pivots` is the upper triangle of S. Taking two changes at once is what lets the fit
    pass between vertices, where either alone would be singular.
    """
    determinant = pivots[0] * pivots[2] - pivots[1] * pivots[1]
    for turn in range(2):
        left, other = (freed, blocked) if turn == 0 else (blocked, freed)
        own, cross = pivots[2 - 2 * turn] / determinant, -pivots[1] / determinant
        for second in range(2):
            width = basis.size[second]
            for i in range(width):
                scratch[i] = own * left[second, i] + cross * other[second, i]
            for first in range(second, 2):
                block = basis.inverse[first + second]
                for slot in range(basis.size[first]):
                    if left[first, slot] != 0.0:
                        add_multiple(left[first, slot], scratch, block[slot], width)


@leaf
def exchange(
    basis: SimplexBasis,
    edge: Floats,
    stop: Floats,
    new: int,
    force: Floats,
    out: Floats,
) -> None:
    """Update the inverse for a move along `edge`, until `stop` times the fit is held.

    `new` is the slot of the row that this pins, or -1. Reading the inverse is the whole
    cost, so the same pass fills `out` with what the next step needs: its product with
    `force`, and its rows' squared lengths.
    """
    width = basis.size[COLUMN]
    scale = -1.0 / dot(stop, edge, width)
    for slot in range(basis.size[ROW]):
        row = basis.inverse[1, slot]
        factor = -scale if slot == new else scale * dot(row, stop, width)
        product = squares = 0.0
        for i in range(width):
            value = row[i] = row[i] + factor * edge[i]
            product, squares = product + value * force[i], squares + value * value
        out[0, slot], out[1, slot] = product, squares


@leaf
def _move(
    basis: SimplexBasis, kind: int, source: int, target: int, factor: float
) -> None:
    """Copy a multiple of one slot's row and column of the inverse to another slot."""
    corner = basis.inverse[1]
    for i in range(basis.size[1 - kind]):
        if kind == ROW:
            corner[target, i] = factor * corner[source, i]
        else:
            corner[i, target] = factor * corner[i, source]
    if basis.has_ridge:
        square = basis.inverse[2 * kind]
        for i in range(basis.size[kind]):
            square[target, i] = factor * square[source, i]
        for i in range(basis.size[kind]):
            square[i, target] = factor * square[i, source]
