"""A simplex method with long steps for the check loss with a weighted l1 penalty.

A vertex pins as many residuals at zero as it has active columns. Each step frees a
pinned row whose score is out of bounds, or a column whose gradient exceeds its
penalty, and goes to the lowest point on that edge however many kinks it passes, as
Barrodale and Roberts did. With a ridge the lowest point may lie between kinks; then
there are more columns than pinned rows, and Newton steps use the spare freedom.
"""

import math

from robustsparse.arrays import Floats
from robustsparse.linalg.vectors import dot
from robustsparse.path.blocks import Columns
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
    MOVED,
    OPTIMAL,
    PAUSED,
    ROUNDING,
    STALE,
    STUCK,
    TOLERANCE,
    ColumnState,
    Edge,
    RowState,
    View,
    load_near,
    load_pinned,
)
from robustsparse.path.simplex.step import take_step
from robustsparse.penalties.thresholds import Shape, derivative
from robustsparse.runtime.jit import leaf


@leaf
def pivot(
    columns: Columns,
    rows: RowState,
    terms: ColumnState,
    basis: SimplexBasis,
    view: View,
    shape: Shape,
    reweight: bool,
    band: float,
    max_steps: int,
) -> tuple[int, int]:
    """Minimise within the view; return the reason for stopping and the steps taken.

    With `reweight`, each optimum sets the penalty's slopes anew, until they settle.
    A step is refused if the near rows would stray by more than `band`, in root mean
    square. Updates all state but `rows.fitted` and the gradient outside the view.
    """
    load_pinned(columns, basis, view)
    freed = view.freed
    retries, is_fresh = 0, True
    for steps in range(max_steps):
        if max(basis.size[COLUMN], basis.size[ROW]) == basis.members.shape[1]:
            return STALE, steps
        imbalance, error, descent = _balance(rows, terms, basis, view)
        kind, which, sense = -1, -1, 1.0
        if descent == 0.0:
            kind, which, sense, descent, imbalance = _price(rows, terms, basis, view)
        if not error <= max(ROUNDING, 1e-4 * imbalance):
            retries += 1
            if retries > 3:
                return STUCK, steps
            continue
        retries = 0
        if descent == 0.0:
            if reweight:
                remove_jitter(rows, terms, basis, view)
                if _reweight(terms, view, shape):
                    continue
            return OPTIMAL, steps
        if kind == ROW:
            read_inverse(basis, ROW, which, freed)
        elif kind == COLUMN:
            values = view.spare[ROW]
            for slot in range(basis.size[ROW]):
                values[slot] = -view.pinned[slot, which]
            multiply(basis, ROW, values, freed)
            freed[COLUMN, basis.size[COLUMN]] = 1.0
        if is_fresh:
            load_near(columns, rows, basis, view)
        edge = Edge(kind, which, sense, descent)
        status = take_step(columns, rows, terms, basis, view, edge, band, is_fresh)
        if status != MOVED:
            return status, steps
        is_fresh = False
    return PAUSED, max_steps


@leaf
def _forces(terms: ColumnState, basis: SimplexBasis, out: Floats) -> None:
    """Fill `out` with each active column's penalty's gradient less its own."""
    for slot in range(basis.size[COLUMN]):
        j = basis.members[COLUMN, slot]
        slope = terms.sign[j] * terms.slope[j] + terms.l2[j] * terms.coef[j]
        out[slot] = slope - terms.gradient[j]


@leaf
def _balance(
    rows: RowState, terms: ColumnState, basis: SimplexBasis, view: View
) -> tuple[float, float, float]:
    """Give the pinned rows the scores that best balance the active columns' forces.

    Only the correction is solved for, so errors in the inverse do not accumulate.
    Returns the largest force left, the largest part of one that is mere error, and
    the rate of descent along the Newton step (0 if none is due), which is left in
    `view.freed`.
    """
    newton, force = view.freed, view.spare[COLUMN]
    width, pinned = view.size[COLUMN], basis.slots[: basis.size[ROW]]
    _forces(terms, basis, force)
    multiply(basis, COLUMN, force, newton)
    for slot in range(basis.size[ROW]):
        rows.score[basis.members[ROW, slot]] += newton[ROW, slot]
    combine_rows(view.pinned, pinned, newton[ROW], view.across[:width])
    for at in range(width):
        terms.gradient[view.working[at]] += view.across[at]

    _forces(terms, basis, force)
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
    rows: RowState, terms: ColumnState, basis: SimplexBasis, view: View
) -> tuple[int, int, float, float, float]:
    """Choose the edge that descends most steeply, and never by its position.

    Returns its kind, its slot (a row) or place in the view (a column), the sign of
    the move, and the rate of descent per unit of that move and per unit of length.
    """
    kind, which, sense, descent, steepest = -1, -1, 1.0, 0.0, 0.0
    total, measured = 0.0, 0
    for slot in range(basis.size[ROW]):
        i = basis.members[ROW, slot]
        above = rows.score[i] - rows.weights[i] * rows.q
        excess = max(above, -above - rows.weights[i])
        if excess > 10.0 * ROUNDING:
            edge = basis.inverse[1, slot]
            squares = dot(edge, edge, basis.size[COLUMN])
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
            kind, which, descent, steepest = COLUMN, at, excess, excess / length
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
