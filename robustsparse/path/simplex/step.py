"""One step of the check loss's simplex method: a line search and a new basis."""

import math

from robustsparse.arrays import Floats
from robustsparse.linalg.vectors import add_multiple, dot
from robustsparse.path.blocks import Columns
from robustsparse.path.simplex.basis import (
    COLUMN,
    ROW,
    SimplexBasis,
    append,
    clear,
    combine_rows,
    exchange,
    multiply,
    read_inverse,
    remove,
)
from robustsparse.path.simplex.line_search import line_search
from robustsparse.path.simplex.state import (
    MOVED,
    ROUNDING,
    STALE,
    STRAYED,
    ColumnState,
    Edge,
    RowState,
    View,
    entry,
    put_on_side,
    read_column,
    read_row,
)
from robustsparse.runtime.jit import leaf


@leaf
def take_step(
    columns: Columns,
    rows: RowState,
    terms: ColumnState,
    basis: SimplexBasis,
    view: View,
    edge: Edge,
    band: float,
    trusted: bool,
) -> int:
    """Move to the lowest point along an edge, or return the reason not to.

    Unless the inverse is `trusted`, the edge must keep the pinned rows at zero.
    """
    kind, which, sense, descent = edge
    count, width = view.size[ROW], basis.size[COLUMN]
    if kind == COLUMN:
        basis.members[COLUMN, width] = view.working[which]
        read_column(columns, view.working[which], view, width)
        width += 1
    step, blocker, passed = _search(terms, basis, view, width, sense, descent)
    step *= sense
    resid, origin, change = view.resid, view.origin, view.change
    leak, move = 0.0, view.freed[COLUMN]
    for slot in range(basis.size[ROW]):
        if kind != ROW or slot != which:
            leak = max(leak, abs(change[view.places[slot]]))
    length = math.sqrt(dot(move, move, width)) if kind >= 0 else 1.0
    if not trusted and leak > 1e-9 * length:
        return STALE
    strayed = 0.0
    for at in range(count):
        away = resid[at] - origin[at] - step * change[at]
        strayed += away * away
    if not strayed < count * band * band:
        return STRAYED

    add_multiple(-step, change, resid, count)
    for slot in range(width):
        terms.coef[basis.members[COLUMN, slot]] += step * move[slot]
    for kink in range(passed):
        at = view.kinks.owner[kink]
        if at < count:
            _turn_row(columns, rows, terms, view, at, -view.side[at])
        else:
            terms.sign[basis.members[COLUMN, at - count]] *= -1.0
    if kind == COLUMN:
        terms.sign[view.working[which]] = sense
        append(basis, kind, view.working[which])
    elif kind == ROW:
        _turn_row(columns, rows, terms, view, view.places[which], -sense)
    if kind >= 0 or blocker >= 0:
        _rebase(columns, rows, terms, basis, view, kind, which, blocker)
    return MOVED


@leaf
def _search(
    terms: ColumnState,
    basis: SimplexBasis,
    view: View,
    width: int,
    sense: float,
    descent: float,
) -> tuple[float, int, int]:
    """Search along `sense` times the direction in the first `width` slots."""
    move, count = view.freed[COLUMN], view.size[ROW]
    change, gap, speed = view.change, view.gap, view.speed
    resid, side = view.resid, view.side
    combine_rows(view.active, basis.slots[:width], move, change[:count])
    for at in range(count):
        distance = side[at] * resid[at]
        gap[at] = distance if distance > 0.0 else 0.0
        speed[at] = sense * side[at] * change[at]
    curvature = 0.0
    for slot in range(width):
        curvature += terms.l2[basis.members[COLUMN, slot]] * move[slot] * move[slot]
    for slot in range(basis.size[COLUMN]):
        j, at = basis.members[COLUMN, slot], count + slot
        gap[at] = max(terms.sign[j] * terms.coef[j], 0.0)
        speed[at] = -sense * terms.sign[j] * move[slot]
        view.cost[at] = 2.0 * terms.slope[j]
    # Falling just short stops the step at the near end of a flat part, whatever
    # the rounding.
    descent -= min(descent / 2.0, ROUNDING) if curvature == 0.0 else 0.0
    size = count + basis.size[COLUMN]
    return line_search(gap, speed, view.cost, size, descent, curvature, view.kinks)


@leaf
def _turn_row(
    columns: Columns,
    rows: RowState,
    terms: ColumnState,
    view: View,
    at: int,
    side: float,
) -> None:
    """Put a near row on one side of the fit, and update the gradient."""
    i = view.near[at]
    view.side[at] = side
    change = put_on_side(rows, i, side)
    for place in range(view.size[COLUMN]):
        j = view.working[place]
        terms.gradient[j] += change * entry(columns, j, i)


@leaf
def _rebase(
    columns: Columns,
    rows: RowState,
    terms: ColumnState,
    basis: SimplexBasis,
    view: View,
    kind: int,
    which: int,
    blocker: int,
) -> None:
    """Update the basis for what a step freed, and for what stopped it."""
    freed, blocked, count = view.freed, view.blocked, view.size[ROW]
    values, pivots = view.spare[COLUMN], view.spare[ROW]
    width = basis.size[COLUMN]
    # The first pivot is the edge's curvature. Reading it off the inverse, errors and
    # all, keeps those errors from multiplying.
    if kind == ROW:
        pivots[0] = -freed[ROW, which]
    elif kind == COLUMN:
        pivots[0] = terms.l2[view.working[which]]
        for slot in range(basis.size[ROW]):
            pivots[0] += view.pinned[slot, which] * freed[ROW, slot]
    if blocker >= count:
        slot = blocker - count
        read_inverse(basis, COLUMN, slot, blocked)
        pivots[1], pivots[2] = -freed[COLUMN, slot], -blocked[COLUMN, slot]
    elif blocker >= 0:
        for slot in range(width):
            values[slot] = -view.active[slot, blocker]
        multiply(basis, COLUMN, values, blocked)
        pivots[1] = -dot(values, freed[COLUMN], width)
        pivots[2] = -dot(values, blocked[COLUMN], width)
        i = view.near[blocker]
        slot = append(basis, ROW, i)
        blocked[ROW, slot], view.places[slot] = 1.0, blocker
        rows.side[i] = view.side[blocker] = 0.0
        read_row(columns, i, view.working, view.size[COLUMN], view.pinned[slot])
    else:
        clear(blocked[COLUMN])
        clear(blocked[ROW])
        pivots[1], pivots[2] = 0.0, 1.0
    if kind < 0:
        clear(freed[COLUMN])
        clear(freed[ROW])
        pivots[0], pivots[1] = 1.0, 0.0
    exchange(basis, freed, blocked, pivots, values)

    if kind == ROW:
        last = remove(basis, ROW, which)
        view.places[which] = view.places[last]
        _copy(view.pinned[last], view.pinned[which], view.size[COLUMN])
    if blocker >= count:
        slot = blocker - count
        j = basis.members[COLUMN, slot]
        terms.coef[j] = terms.sign[j] = 0.0
        _copy(view.active[remove(basis, COLUMN, slot)], view.active[slot], count)


@leaf
def _copy(source: Floats, target: Floats, size: int) -> None:
    for i in range(size):
        target[i] = source[i]
