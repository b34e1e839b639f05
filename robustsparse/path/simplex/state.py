"""The state of the check loss's simplex method.

Column 0 is the intercept, and column j + 1 is the block's column j.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.path.hybrid_columns import SPARSE_COST, HybridColumns
from robustsparse.path.simplex.basis import COLUMN, ROW, SimplexBasis
from robustsparse.path.simplex.columns import count_stored, read_column
from robustsparse.path.simplex.line_search import Kinks
from robustsparse.runtime.jit import bundle, leaf, scalar
from robustsparse.runtime.scalars import Scalars

# CROWDED says that new tangents have let in many columns, and STRAYED that the view has
# too few rows. From STALE on, the basis must be inverted afresh; STUCK says that it is
# too inaccurate to go on with.
MOVED, OPTIMAL, PAUSED, CROWDED, STRAYED, STALE, STUCK = range(7)

# Gradients and residuals are of order one, so these are relative.
TOLERANCE = 1e-11
ROUNDING = 1e-13
# With more columns than this share of the rows, a smoothed loss is no guide to the fit.
FULLEST = 0.4


@bundle
class RowState(NamedTuple):
    """The rows' data and state.

    `side` is the residual's sign, and 0 on pinned rows. `score` is the weight times
    q or q - 1 by side; on pinned rows it is the dual variable. `target` is the
    response plus `jitter`, which breaks ties so that no vertex is degenerate.
    """

    q: float
    target: Floats
    jitter: NDArray[np.float32]
    weights: Floats
    fitted: Floats
    side: NDArray[np.int8]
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
    """The rows that may change side and the columns that may enter.

    `size` counts those rows and columns; `near` has room for just the rows that have
    weight. No pinned row is near. The rest is scratch space.
    """

    size: Ints
    near: Ints
    working: Ints
    place_of: Ints  # Of each row in `near`, for sparse columns; else of a spare.
    slot_of: Ints  # Of each pinned row in the basis, likewise.
    active: Floats  # The active columns on the near rows, unless `is_scattered`.
    pinned: Floats  # Each column on the pinned rows, if it `is_loaded`.
    is_loaded: Bools
    is_scattered: Bools  # Whether each active column is read from its sparse form.
    unpinned: Floats  # Each working column's gradient, without the pinned rows' part.
    chosen: Ints
    across: Floats
    # From here to `speed`, there is an entry per near row, then per active column.
    resid: Floats
    origin: Floats
    side: Floats
    cost: Floats
    change: Floats
    gap: Floats
    speed: Floats
    freed: Floats  # The edge.
    blocked: Floats  # The vector of what blocks it.
    spare: Floats
    ahead: Floats  # What `exchange` found for the next step.
    kinks: Kinks


class Outlook(Scalars):
    """What is expected of the fit at this alpha."""

    band: float  # Rows are near within this distance of it, beyond its expected move.
    crowd: int  # With this many active columns it is `CROWDED`.
    is_still: int  # The alphas, up to this one, at which it has needed no step.
    leaps: int  # Whether the last look for a better tangent found one.


class Edge(NamedTuple):
    """A direction of descent, with its sign and its rate.

    It frees the pinned row in slot `which`, or the column `which`, as `kind`
    says. A Newton step frees nothing, and has the kind -1.
    """

    kind: int
    which: int
    sense: float
    descent: float


@leaf
def load_pinned(
    columns: HybridColumns, basis: SimplexBasis, view: View, chosen: Ints
) -> None:
    """Fill in the chosen columns of `view.pinned`, where they are not loaded yet."""
    pinned = basis.members[ROW, : basis.size[ROW]]
    for slot in range(pinned.size if view.slot_of.size else 0):
        view.slot_of[pinned[slot]] = slot
    for at in range(chosen.size):
        j = chosen[at]
        if not view.is_loaded[j]:
            read_column(columns, j, pinned, view.slot_of, view.pinned[j])
            view.is_loaded[j] = True


@leaf
def load_near(
    columns: HybridColumns, rows: RowState, basis: SimplexBasis, view: View
) -> None:
    """Fill the part of the view that a step along an edge needs."""
    for i in range(view.place_of.size):
        view.place_of[i] = view.change.size - 1  # Far rows share a place to spare.
    for at in range(view.size[ROW]):
        i = view.near[at]
        put_near(rows, view, at, i, rows.target[i] - rows.fitted[i])
    for slot in range(basis.size[COLUMN]):
        load_active(columns, view, basis.members[COLUMN, slot], slot)


@scalar
def put_near(rows: RowState, view: View, at: int, i: int, resid: float) -> None:
    """Give row i a place in the view, but for its values in `view.active`."""
    view.near[at] = i
    view.resid[at] = view.origin[at] = resid
    view.side[at], view.cost[at] = rows.side[i], rows.weights[i]
    if view.place_of.size:
        view.place_of[i] = at


@leaf
def load_active(columns: HybridColumns, view: View, j: int, slot: int) -> None:
    """Fill a slot of `view.active` with column j, unless its sparse form is shorter."""
    near = view.near[: view.size[ROW]]
    view.is_scattered[slot] = 0 <= count_stored(columns, j) <= near.size // SPARSE_COST
    if not view.is_scattered[slot]:
        read_column(columns, j, near, view.place_of, view.active[slot])


@leaf
def find_forces(terms: ColumnState, basis: SimplexBasis, out: Floats) -> None:
    """Fill `out` with each active column's penalty's gradient less its own."""
    for slot in range(basis.size[COLUMN]):
        j = basis.members[COLUMN, slot]
        slope = terms.sign[j] * terms.slope[j] + terms.l2[j] * terms.coef[j]
        out[slot] = slope - terms.gradient[j]


@leaf
def put_on_side(rows: RowState, i: int, side: float) -> float:
    """Set a row's side and score, and return the change in its score."""
    score = rows.weights[i] * (rows.q if side > 0.0 else rows.q - 1.0)
    change = score - rows.score[i]
    rows.side[i], rows.score[i] = side, score
    return change
