"""One step of the check loss's simplex method: a line search and a new basis."""

import math

from robustsparse.linalg.vectors import add_multiple, add_rows, dot
from robustsparse.path.hybrid_columns import HybridColumns
from robustsparse.path.simplex.basis import (
    COLUMN,
    ROW,
    SimplexBasis,
    append,
    clear,
    combine_rows,
    exchange,
    exchange_with_ridge,
    multiply,
    remove,
)
from robustsparse.path.simplex.columns import entry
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
    find_forces,
    load_active,
    put_near,
    put_on_side,
)
from robustsparse.runtime.jit import leaf


@leaf
def take_step(
    columns: HybridColumns,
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
    width, move = basis.size[COLUMN], view.freed[COLUMN]
    if kind == COLUMN:
        basis.members[COLUMN, width] = which
        load_active(columns, view, which, width)
        width += 1
    if not trusted:
        leaks = view.spare[ROW, : basis.size[ROW]]
        combine_rows(view.pinned, basis.members[COLUMN, :width], move, leaks)
        length = math.sqrt(dot(move, move, width)) if kind >= 0 else 1.0
        for slot in range(leaks.size):
            if (kind != ROW or slot != which) and abs(leaks[slot]) > 1e-9 * length:
                return STALE
    _find_change(columns, basis, view, width)
    step, blocker, passed = _search(terms, basis, view, width, sense, descent)
    step *= sense
    count, resid, origin, change = view.size[ROW], view.resid, view.origin, view.change
    strayed = 0.0
    for at in range(count):
        away = resid[at] - origin[at] - step * change[at]
        strayed += away * away
    if not (strayed < max(count, 1) * band * band and abs(step) < math.inf):
        return STRAYED

    add_multiple(-step, change, resid, count)
    for slot in range(width):
        terms.coef[basis.members[COLUMN, slot]] += step * move[slot]
    for kink in range(passed):
        at = view.kinks.owner[kink]
        if at < count:
            view.side[at] = -view.side[at]
            _turn_row(columns, rows, terms, view, view.near[at], view.side[at])
        else:
            terms.sign[basis.members[COLUMN, at - count]] *= -1.0
    if kind == COLUMN:
        terms.sign[which] = sense
        append(basis, kind, which)
    elif kind == ROW:
        _turn_row(columns, rows, terms, view, basis.members[ROW, which], -sense)
    if kind >= 0 or blocker >= 0:
        _rebase(columns, rows, terms, basis, view, kind, which, blocker)
    is_pinning = 0 <= blocker < count
    if kind == ROW:
        _release_row(rows, basis, view, which, blocker if is_pinning else count, -step)
    elif is_pinning:
        _close_gap(rows, basis, view, blocker)
    if blocker >= count:
        _drop_column(terms, basis, view, blocker - count)
    return MOVED


@leaf
def _release_row(
    rows: RowState, basis: SimplexBasis, view: View, slot: int, at: int, resid: float
) -> None:
    """Move a row from its slot in the basis to a place among the near rows."""
    put_near(rows, view, at, basis.members[ROW, slot], resid)
    view.size[ROW] = max(view.size[ROW], at + 1)
    for place in range(basis.size[COLUMN]):
        if not view.is_scattered[place]:
            view.active[place, at] = view.pinned[basis.members[COLUMN, place], slot]
    last = remove(basis, ROW, slot)
    for line in range(2):
        view.ahead[line, slot] = view.ahead[line, last]
    for listed in range(view.size[COLUMN]):
        j = view.working[listed]
        view.pinned[j, slot] = view.pinned[j, last]


@leaf
def _close_gap(rows: RowState, basis: SimplexBasis, view: View, at: int) -> None:
    """Give the last near row the place of one that has been pinned."""
    last = view.size[ROW] = view.size[ROW] - 1
    if at < last:
        put_near(rows, view, at, view.near[last], view.resid[last])
        view.origin[at] = view.origin[last]
        for place in range(basis.size[COLUMN]):
            if not view.is_scattered[place]:
                view.active[place, at] = view.active[place, last]


@leaf
def _drop_column(
    terms: ColumnState, basis: SimplexBasis, view: View, slot: int
) -> None:
    j = basis.members[COLUMN, slot]
    terms.coef[j] = terms.sign[j] = 0.0
    last = remove(basis, COLUMN, slot)
    view.is_scattered[slot] = view.is_scattered[last]
    for at in range(0 if view.is_scattered[slot] else view.size[ROW]):
        view.active[slot, at] = view.active[last, at]


@leaf
def _find_change(
    columns: HybridColumns, basis: SimplexBasis, view: View, width: int
) -> None:
    """Set `view.change` to the near rows' moves along the edge."""
    change, constant, count = view.change, 0.0, 0
    clear(change[: view.size[ROW]])
    for slot in range(width):
        j, move = basis.members[COLUMN, slot] - 1, view.freed[COLUMN, slot]
        if not view.is_scattered[slot]:
            view.chosen[count], view.across[count] = slot, move
            count += 1
            continue
        constant -= move * columns.shift[j]
        # The edges of a design of dummies leave most of them where they are.
        for k in range(columns.pointers[j], columns.pointers[j + 1] * (move != 0.0)):
            change[view.place_of[columns.rows[k]]] += move * columns.data[k]
    add_rows(view.active, view.chosen[:count], view.across, change, view.size[ROW])
    for at in range(view.size[ROW]):
        change[at] += constant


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
    columns: HybridColumns,
    rows: RowState,
    terms: ColumnState,
    view: View,
    i: int,
    side: float,
) -> None:
    """Put a row on one side of the fit, and update the gradient."""
    was_pinned = rows.side[i] == 0
    change = put_on_side(rows, i, side)
    outside = rows.score[i] if was_pinned else change
    for place in range(view.size[COLUMN]):
        j = view.working[place]
        value = entry(columns, j, i)
        terms.gradient[j] += change * value
        view.unpinned[j] += outside * value


@leaf
def _rebase(
    columns: HybridColumns,
    rows: RowState,
    terms: ColumnState,
    basis: SimplexBasis,
    view: View,
    kind: int,
    which: int,
    blocker: int,
) -> None:
    """Update the inverse for what a step freed, and for what stopped it."""
    count, width, new = view.size[ROW], basis.size[COLUMN], -1
    stop = view.spare[COLUMN, :width]  # What the blocker holds at zero.
    clear(stop)
    if blocker >= count:
        stop[blocker - count] = 1.0
    elif blocker >= 0:
        i = view.near[blocker]
        new = append(basis, ROW, i)
        rows.side[i] = 0
        if view.place_of.size:
            view.place_of[i] = view.change.size - 1
        for listed in range(view.size[COLUMN]):
            j = view.working[listed]
            value = view.pinned[j, new] = entry(columns, j, i)
            view.unpinned[j] -= rows.score[i] * value
        for slot in range(width):
            stop[slot] = view.pinned[basis.members[COLUMN, slot], new]
    if basis.has_ridge:
        _exchange_with_ridge(terms, basis, view, kind, which, new, blocker >= 0)
    else:
        force = view.blocked[COLUMN]
        find_forces(terms, basis, force)
        exchange(basis, view.freed[COLUMN], stop, new, force, view.ahead)


@leaf
def _exchange_with_ridge(
    terms: ColumnState,
    basis: SimplexBasis,
    view: View,
    kind: int,
    which: int,
    new: int,
    is_blocked: bool,
) -> None:
    """Update the inverse of a system with a ridge, given `_rebase`'s stop."""
    freed, blocked, width = view.freed, view.blocked, basis.size[COLUMN]
    stop, pivots = view.spare[COLUMN], view.spare[ROW]
    multiply(basis, COLUMN, stop, blocked)
    if new >= 0:
        blocked[ROW, new] = -1.0
    pivots[1] = -dot(stop, freed[COLUMN], width)
    pivots[2] = -dot(stop, blocked[COLUMN], width) if is_blocked else 1.0
    # The first pivot is the edge's curvature. Reading it off the inverse, errors and
    # all, keeps those errors from multiplying.
    if kind == ROW:
        pivots[0] = -freed[ROW, which]
    elif kind == COLUMN:
        height = basis.size[ROW]
        pivots[0] = terms.l2[which] + dot(view.pinned[which], freed[ROW], height)
    else:
        clear(freed[COLUMN])
        clear(freed[ROW])
        pivots[0], pivots[1] = 1.0, 0.0
    exchange_with_ridge(basis, freed, blocked, pivots, stop)
