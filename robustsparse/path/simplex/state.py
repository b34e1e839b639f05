"""The state of the check loss's simplex method, and its access to the data.

Column 0 is the intercept, and column j + 1 is the block's column j.
"""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.path.blocks import Columns
from robustsparse.path.simplex.basis import COLUMN, ROW, SimplexBasis
from robustsparse.path.simplex.line_search import Kinks
from robustsparse.runtime.jit import bundle, kernel, leaf, scalar

# STRAYED says that the view has too few rows. From STALE on, the basis must be inverted
# afresh; STUCK says that it is too inaccurate to go on with.
MOVED, OPTIMAL, PAUSED, STRAYED, STALE, STUCK = range(6)

# Gradients and residuals are of order one, so these are relative.
TOLERANCE = 1e-11
ROUNDING = 1e-13


@bundle
class RowState(NamedTuple):
    """The rows' data and state.

    `side` is the residual's sign, and 0 on pinned rows. `score` is the weight times
    q or q - 1 by side; on pinned rows it is the dual variable. `target` is the
    response plus `jitter`, which breaks ties so that no vertex is degenerate.
    """

    q: float
    target: Floats
    jitter: Floats
    weights: Floats
    fitted: Floats
    side: Floats
    score: Floats


@bundle
class ColumnState(NamedTuple):
    """The columns' state.

    `exact` is `coef` at the same vertex without the jitter. `sign` is 0 unless the
    column is active. `slope` is the l1 penalty in force, and `l1` its value at zero.
    """

    coef: Floats
    exact: Floats
    sign: Floats
    gradient: Floats
    slope: Floats
    l1: Floats
    l2: Floats


@bundle
class View(NamedTuple):
    """The rows that may change side and the columns that may enter, both ascending.

    `size` counts those rows and columns; `near` has room for just the rows that have
    weight. The rest is scratch space. `places` locates the pinned rows in `near`.
    `active` has the active columns on the near rows, and `pinned` the pinned rows in
    the working columns. From `resid` to `speed`, there is an entry per near row, then
    per active column. `freed` is the edge, and `blocked` the vector of what blocks it.
    """

    size: Ints
    near: Ints
    working: Ints
    places: Ints
    active: Floats
    pinned: Floats
    across: Floats
    resid: Floats
    origin: Floats
    side: Floats
    cost: Floats
    change: Floats
    gap: Floats
    speed: Floats
    freed: Floats
    blocked: Floats
    spare: Floats
    kinks: Kinks


class Edge(NamedTuple):
    """A direction of descent, with its sign and its rate.

    It frees the pinned row in slot `which`, or the working column at `which`, as `kind`
    says. A Newton step frees nothing, and has the kind -1.
    """

    kind: int
    which: int
    sense: float
    descent: float


@kernel
def gather(columns: Columns, basis: SimplexBasis, out: Floats) -> None:
    """Fill `out` with the pinned rows' values in the active columns."""
    for slot in range(out.shape[0]):
        i = basis.members[ROW, slot]
        read_row(columns, i, basis.members[COLUMN], out.shape[1], out[slot])


@leaf
def load_pinned(columns: Columns, basis: SimplexBasis, view: View) -> None:
    """Fill the part of the view that the choice of an edge needs."""
    for slot in range(basis.size[ROW]):
        i = basis.members[ROW, slot]
        read_row(columns, i, view.working, view.size[COLUMN], view.pinned[slot])


@leaf
def load_near(
    columns: Columns, rows: RowState, basis: SimplexBasis, view: View
) -> None:
    """Fill the part of the view that a step along an edge needs."""
    near = view.near[: view.size[ROW]]
    for at in range(near.size):
        i = near[at]
        view.resid[at] = view.origin[at] = rows.target[i] - rows.fitted[i]
        view.side[at], view.cost[at] = rows.side[i], rows.weights[i]
    for slot in range(basis.size[COLUMN]):
        read_column(columns, basis.members[COLUMN, slot], view, slot)
    for slot in range(basis.size[ROW]):
        view.places[slot] = _find(near, basis.members[ROW, slot])


@leaf
def put_on_side(rows: RowState, i: int, side: float) -> float:
    """Set a row's side and score, and return the change in its score."""
    score = rows.weights[i] * (rows.q if side > 0.0 else rows.q - 1.0)
    change = score - rows.score[i]
    rows.side[i], rows.score[i] = side, score
    return change


@scalar
def entry(columns: Columns, j: int, i: int) -> float:
    """Return column j's value in row i."""
    if j == 0:
        return 1.0
    if columns.dense.shape[0] > 0:
        return columns.dense[np.uint64(j - 1), np.uint64(i)]
    return _sparse_entry(columns, j - 1, i)


@leaf
def read_column(columns: Columns, j: int, view: View, slot: int) -> None:
    """Fill a slot of `view.active` with column j on the near rows."""
    out = view.active[slot]
    for at in range(view.size[ROW]):
        out[at] = entry(columns, j, view.near[at])


@leaf
def read_row(columns: Columns, i: int, chosen: Ints, count: int, out: Floats) -> None:
    """Fill `out` with row i in the first `count` of the chosen columns."""
    for at in range(count):
        out[at] = entry(columns, chosen[at], i)


@leaf
def _sparse_entry(columns: Columns, j: int, i: int) -> float:
    start, stop = columns.pointers[j], columns.pointers[j + 1]
    at = start + _find(columns.rows[start:stop], i)
    stored = columns.data[at] if at < stop and columns.rows[at] == i else 0.0
    return stored - columns.shift[j]


@leaf
def _find(ascending: Ints, value: int) -> int:
    """Return the first place that holds at least `value`."""
    start, stop = 0, ascending.size
    while start < stop:
        middle = (start + stop) >> 1
        if ascending[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return start
