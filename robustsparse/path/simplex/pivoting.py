"""A simplex method with long steps for the check loss with a weighted l1 penalty.

A vertex pins as many residuals at zero as it has active columns. Each step frees a
pinned row whose score is out of bounds, or a column whose gradient exceeds its
penalty, and goes to the lowest point on that edge however many kinks it passes, as
Barrodale and Roberts did. With a ridge the lowest point may lie between kinks; then
there are more columns than pinned rows, and Newton steps use the spare freedom.
"""

import math

from robustsparse.arrays import Ints
from robustsparse.linalg.vectors import dot, dot_rows
from robustsparse.path.hybrid_columns import HybridColumns
from robustsparse.path.simplex.basis import (
    COLUMN,
    ROW,
    SimplexBasis,
    clear,
    combine_rows,
    multiply,
    read_inverse,
)
from robustsparse.path.simplex.state import (
    CROWDED,
    FULLEST,
    MOVED,
    OPTIMAL,
    PAUSED,
    ROUNDING,
    STALE,
    STRAYED,
    STUCK,
    TOLERANCE,
    ColumnState,
    Edge,
    Outlook,
    RowState,
    View,
    find_forces,
    load_near,
)
from robustsparse.path.simplex.step import take_step
from robustsparse.penalties.thresholds import Shape, derivative
from robustsparse.runtime.jit import leaf

# The inverse is checked at every step, less one for every so many active columns.
COLUMNS_PER_CHECK = 24
# A rate of descent under this could be an unchecked inverse's error.
DOUBTFUL = 1e-8
# A fit is crowded once the tangents at one alpha have let in this many columns, unless
# it has so few that its pivots cost next to nothing.
CROWD, FEW_COLUMNS = 8, 40


@leaf
def pivot(
    columns: HybridColumns,
    rows: RowState,
    terms: ColumnState,
    basis: SimplexBasis,
    view: View,
    shape: Shape,
    reweight: bool,
    outlook: Outlook,
    band: float,
    max_steps: int,
) -> tuple[int, int]:
    """Minimise within the view; return the reason for stopping and the steps taken.

    With `reweight`, each optimum sets the penalty's slopes anew, until they settle.
    A step is refused if the near rows would stray by more than `band`, in root mean
    square. Updates all state but `rows.fitted` and the gradient outside the view.
    """
    freed = view.freed
    retries, unchecked, is_fresh = 0, 0, True
    for steps in range(max_steps):
        if max(basis.size[COLUMN], basis.size[ROW]) == basis.members.shape[1]:
            return STALE, steps
        checks = unchecked == 0
        imbalance, error, descent = _balance(rows, terms, basis, view, checks)
        kind, which, sense = -1, -1, 1.0
        if descent == 0.0:
            kind, which, sense, descent, imbalance = _price(
                rows, terms, basis, view, checks
            )
        if not checks and not imbalance > DOUBTFUL:
            unchecked = 0
            continue
        if not error <= max(ROUNDING, 1e-4 * imbalance):
            retries += 1
            if retries > 3:
                return STUCK, steps
            continue
        retries = 0
        if descent == 0.0:
            if not reweight:
                return OPTIMAL, steps
            remove_jitter(rows, terms, basis, view)
            if not _reweight(terms, view, shape):
                return OPTIMAL, steps
            crowd = max(basis.size[COLUMN] + CROWD, FEW_COLUMNS)
            outlook.crowd = min(outlook.crowd, crowd)
            if outlook.crowd <= basis.size[COLUMN] < FULLEST * view.near.size:
                return CROWDED, steps + 1
            continue
        if band == 0.0:
            return STRAYED, steps
        if kind == ROW:
            read_inverse(basis, ROW, which, freed)
        elif kind == COLUMN:
            values = view.spare[ROW]
            for slot in range(basis.size[ROW]):
                values[slot] = -view.pinned[which, slot]
            multiply(basis, ROW, values, freed)
            freed[COLUMN, basis.size[COLUMN]] = 1.0
        if is_fresh:
            load_near(columns, rows, basis, view)
        edge, trusted = Edge(kind, which, sense, descent), is_fresh or not checks
        status = take_step(columns, rows, terms, basis, view, edge, band, trusted)
        if status != MOVED:
            return status, steps
        is_fresh = False
        if not basis.has_ridge:
            unchecked = (unchecked + 1) % (1 + basis.size[COLUMN] // COLUMNS_PER_CHECK)
    return PAUSED, max_steps


@leaf
def pinned_part(rows: RowState, basis: SimplexBasis, view: View, chosen: Ints) -> None:
    """Fill `view.across` with the pinned rows' part of some columns' gradients."""
    scores = view.spare[ROW]
    for slot in range(basis.size[ROW]):
        scores[slot] = rows.score[basis.members[ROW, slot]]
    dot_rows(view.pinned, chosen, scores, basis.size[ROW], view.across)


@leaf
def _balance(
    rows: RowState, terms: ColumnState, basis: SimplexBasis, view: View, checks: bool
) -> tuple[float, float, float]:
    """Give the pinned rows the scores that best balance the active columns' forces.

    Only the correction is solved for, so errors in the inverse do not accumulate.
    Returns the largest force left, the largest part of one that is mere error, and
    the rate of descent along the Newton step (0 if none is due), which is left in
    `view.freed`. Unless it `checks`, the forces are taken to be balanced.
    """
    newton, force = view.freed, view.spare[COLUMN]
    find_forces(terms, basis, force)
    if checks:
        multiply(basis, COLUMN, force, newton)
    changes = newton[ROW] if checks else view.ahead[0]
    for slot in range(basis.size[ROW]):
        rows.score[basis.members[ROW, slot]] += changes[slot]
    count = 0
    for listed in range(view.size[COLUMN]):
        j = view.working[listed]
        view.chosen[count] = j
        count += checks | (terms.sign[j] == 0.0)
    pinned_part(rows, basis, view, view.chosen[:count])
    for at in range(count):
        j = view.chosen[at]
        terms.gradient[j] = view.unpinned[j] + view.across[at]
    if not checks:
        for slot in range(basis.size[COLUMN]):
            terms.gradient[basis.members[COLUMN, slot]] += force[slot]
        return 0.0, 0.0, 0.0

    find_forces(terms, basis, force)
    spare = basis.size[COLUMN] > basis.size[ROW]
    largest, error, descent = 0.0, 0.0, 0.0
    for slot in range(basis.size[COLUMN]):
        move = -newton[COLUMN, slot] if spare else 0.0
        newton[COLUMN, slot] = move
        explained = move * terms.l2[basis.members[COLUMN, slot]]
        largest = max(largest, abs(explained))
        error = max(abs(force[slot] + explained), error)
        descent += explained * move
    return largest, error, descent if largest > TOLERANCE else 0.0


@leaf
def _price(
    rows: RowState, terms: ColumnState, basis: SimplexBasis, view: View, checks: bool
) -> tuple[int, int, float, float, float]:
    """Choose the edge that descends most steeply, and never by its position.

    Returns its kind, its slot (a row) or its number (a column), the sign of the move,
    and the rate of descent per unit of that move and per unit of length.
    """
    kind, which, sense, descent, steepest = -1, -1, 1.0, 0.0, 0.0
    total, measured = 0.0, 0
    for slot in range(basis.size[ROW]):
        i = basis.members[ROW, slot]
        above = rows.score[i] - rows.weights[i] * rows.q
        excess = max(above, -above - rows.weights[i])
        if excess > 10.0 * ROUNDING:
            edge = basis.inverse[1, slot]
            squares = (
                dot(edge, edge, basis.size[COLUMN]) if checks else view.ahead[1, slot]
            )
            total, measured = total + squares, measured + 1
            rate = excess / math.sqrt(squares)
            if rate > max(ROUNDING, steepest):
                kind, which, descent, steepest = ROW, slot, excess, rate
                sense = -1.0 if above > 0.0 else 1.0
    # A column's edge has about this length, if the column is like noise.
    length = math.sqrt(1.0 + total * basis.size[ROW] / max(measured, 1))
    for at in range(view.size[COLUMN]):
        j = view.working[at]
        excess = abs(terms.gradient[j]) - terms.slope[j]
        if terms.sign[j] == 0.0 and excess > max(TOLERANCE, steepest * length):
            kind, which, descent, steepest = COLUMN, j, excess, excess / length
            sense = 1.0 if terms.gradient[j] > 0.0 else -1.0
    return kind, which, sense, descent, steepest


@leaf
def remove_jitter(
    rows: RowState, terms: ColumnState, basis: SimplexBasis, view: View
) -> None:
    """Set `terms.exact`; a column that only the jitter made active gets zero."""
    jitters, shifts = view.spare[ROW], view.spare[COLUMN, : basis.size[COLUMN]]
    for slot in range(basis.size[ROW]):
        jitters[slot] = rows.jitter[basis.members[ROW, slot]]
    combine_rows(basis.inverse[1], basis.slots[: basis.size[ROW]], jitters, shifts)
    clear(terms.exact)
    for slot in range(basis.size[COLUMN]):
        j = basis.members[COLUMN, slot]
        exact = terms.coef[j] - shifts[slot]
        # The scores prove only a coefficient on this side of zero to be optimal.
        keeps_side = exact * terms.coef[j] > 0.0
        terms.exact[j] = exact if keeps_side and abs(exact) > TOLERANCE else 0.0


@leaf
def _reweight(terms: ColumnState, view: View, shape: Shape) -> bool:
    """Set each slope to the penalty's at the coefficient; tell whether any moved."""
    moved = False
    for at in range(view.size[COLUMN]):
        j = view.working[at]
        slope = derivative(abs(terms.exact[j]), terms.l1[j], shape)
        moved |= abs(slope - terms.slope[j]) > TOLERANCE
        terms.slope[j] = slope
    return moved
