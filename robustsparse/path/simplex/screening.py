"""The check loss at one alpha: pivot on a few rows and columns, then check the rest.

Rows far from the fit keep their side, and enter only through the gradient. Columns far
from entry are not priced. Both guesses are checked, and the view widened if they fail.
"""

import math
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.path.blocks import Columns, correlate
from robustsparse.path.irls.panels import combine, total
from robustsparse.path.simplex.basis import COLUMN, ROW, SimplexBasis, combine_rows
from robustsparse.path.simplex.pivoting import pivot, remove_jitter
from robustsparse.path.simplex.state import (
    PAUSED,
    ROUNDING,
    STALE,
    STRAYED,
    STUCK,
    ColumnState,
    RowState,
    View,
    entry,
    put_on_side,
    read_row,
)
from robustsparse.penalties.thresholds import Shape
from robustsparse.runtime.jit import bundle, leaf
from robustsparse.runtime.scalars import Scalars

# A column is priced once its gradient reaches this share of its penalty.
NEAR_ENTRY = 0.85
# Multiplications between returns to Python: about 0.1 s.
WORK_LIMIT = 3e8


class Band(Scalars):
    """Rows are near within this distance of the fit, beyond its expected move."""

    width: float


@bundle
class SimplexState(NamedTuple):
    """The simplex method's state, and what decides its view.

    `before` is the fit when this alpha began, and `latest` that before the last view.
    `moved` is how far each row's fit is expected to go in the next view.
    """

    rows: RowState
    terms: ColumnState
    basis: SimplexBasis
    space: View  # Numba reserves the attribute `view`.
    intercept: bool
    is_working: Bools
    before: Floats
    latest: Floats
    moved: Floats
    band: Band


@leaf
def begin(state: SimplexState) -> None:
    """Expect the fit to move about as it did at the last alpha."""
    state.band.width = max(
        _note_moves(state, state.before), state.band.width / 3, ROUNDING
    )
    for j in range(state.is_working.size):
        state.is_working[j] = state.terms.sign[j] != 0.0


@leaf
def improve(
    columns: Columns,
    state: SimplexState,
    shape: Shape,
    reweight: bool,
    taken: int,
    max_steps: int,
) -> tuple[int, int, int]:
    """Pivot within one view; return the status, the steps and the work done.

    This alpha has `taken` some steps already. The state must be settled, and is so on
    return too, unless the status asks for a new inverse.
    """
    rows, terms, basis, view = state.rows, state.terms, state.basis, state.space
    _choose_rows(state)
    _choose_columns(state)
    near = view.size[ROW]
    band = state.band.width if near < view.near.size else np.inf
    cost = (basis.size[COLUMN] + 10) * (near + 2 * view.size[COLUMN])
    allowed = min(max_steps - taken, int(WORK_LIMIT / cost) + 10)
    if near > 2 * _fewest_rows(basis):
        # Steps shrink fast as the fit closes in, and then a smaller view will do.
        allowed = min(allowed, 4 * view.near.size // near + taken // 16)
    status, steps = pivot(
        columns, rows, terms, basis, view, shape, reweight, band, allowed
    )
    work = steps * cost + rows.side.size * terms.coef.size
    if status == STRAYED and band == np.inf:
        status = STUCK
    if status >= STALE:
        return status, steps, work
    wrong = settle(columns, state, steps > 0)
    move = _note_moves(state, state.latest) if steps > 0 else 0.0
    if status == STRAYED:
        state.band.width *= 3.0
    elif status == PAUSED:
        state.band.width = max(move, state.band.width / 5, ROUNDING)
    elif wrong > 0:
        state.band.width *= 1.25
    for j in range(1, terms.coef.size):
        wrong += abs(terms.gradient[j]) > terms.slope[j] and not state.is_working[j]
    return PAUSED if wrong > 0 else status, steps, work


@leaf
def settle(columns: Columns, state: SimplexState, has_moved: bool) -> int:
    """Recompute the fit on all rows and the gradient outside the working columns.

    Returns the number of rows and columns that were found on the wrong side of zero.
    """
    rows, terms, is_working = state.rows, state.terms, state.is_working
    wrong = 0
    if has_moved:
        _refit(columns, state)
        wrong = _mend_sides(columns, state)
    summed = terms.gradient[0] = total(rows.score)
    for j in range(1, is_working.size):
        if not is_working[j]:
            terms.gradient[j] = correlate(columns, j - 1, rows.score, summed)
    return wrong


@leaf
def _refit(columns: Columns, state: SimplexState) -> None:
    """Undo the pinned rows' drift by iterative refinement, and recompute the fit."""
    rows, terms, basis, view = state.rows, state.terms, state.basis, state.space
    active = basis.members[COLUMN, : basis.size[COLUMN]]
    drifts, values = view.spare[ROW], view.spare[COLUMN, : active.size]
    for slot in range(basis.size[ROW]):
        i = basis.members[ROW, slot]
        read_row(columns, i, active, active.size, values)
        drifts[slot] = rows.target[i]
        for place in range(active.size):
            drifts[slot] -= terms.coef[active[place]] * values[place]
    combine_rows(basis.inverse[1], basis.slots[: basis.size[ROW]], drifts, values)
    count = 0
    for place in range(active.size):
        j = active[place]
        terms.coef[j] += values[place]
        if j > 0:
            view.places[count], values[count] = j - 1, terms.coef[j]
            count += 1
    for i in range(rows.fitted.size):
        state.latest[i] = rows.fitted[i]
    combine(columns, view.places[:count], values, terms.coef[0], rows.fitted)
    remove_jitter(rows, terms, basis, view)


@leaf
def _mend_sides(columns: Columns, state: SimplexState) -> int:
    """Turn the columns and rows that are on the wrong side of zero, and count them."""
    rows, terms, is_working = state.rows, state.terms, state.is_working
    rounding, wrong = ROUNDING, 0
    for j in range(terms.coef.size):
        rounding += ROUNDING * abs(terms.coef[j])
    for j in range(terms.coef.size):
        if terms.sign[j] * terms.coef[j] < -rounding:
            terms.sign[j] = -terms.sign[j]
            wrong += 1
    for i in range(rows.fitted.size):
        if rows.side[i] * (rows.target[i] - rows.fitted[i]) < -rounding:
            change = put_on_side(rows, i, -rows.side[i])
            if change != 0.0:
                wrong += 1
                for j in range(is_working.size):
                    if is_working[j]:
                        terms.gradient[j] += change * entry(columns, j, i)
    return wrong


@leaf
def _note_moves(state: SimplexState, earlier: Floats) -> float:
    """Catch up an earlier fit; note each row's move, and return their mean size."""
    rows, squares = state.rows, 0.0
    for i in range(earlier.size):
        move = state.moved[i] = abs(rows.fitted[i] - earlier[i])
        squares += rows.weights[i] * move * move
    for i in range(earlier.size):
        earlier[i] = rows.fitted[i]
    return math.sqrt(squares)


@leaf
def _fewest_rows(basis: SimplexBasis) -> int:
    return 4 * basis.size[COLUMN] + 100


@leaf
def _choose_rows(state: SimplexState) -> None:
    """List the near rows, widening the band until there are enough."""
    rows, near, least = state.rows, state.space.near, _fewest_rows(state.basis)
    if near.size < 2 * least:
        state.band.width = np.inf
    while True:
        count, band = 0, state.band.width
        for i in range(rows.side.size):
            distance = rows.side[i] * (rows.target[i] - rows.fitted[i])
            if count < near.size:  # This way no branch depends on the distance.
                near[count] = i
            count += (distance <= band + state.moved[i]) & (rows.weights[i] > 0.0)
        if count >= least or band == np.inf:
            state.space.size[ROW] = count
            return
        state.band.width *= 1.3 * least / max(count - state.basis.size[ROW], 1)


@leaf
def _choose_columns(state: SimplexState) -> None:
    """Add the columns near entry to the working ones, and list them all."""
    terms, is_working, count = state.terms, state.is_working, 0
    for j in range(0 if state.intercept else 1, terms.coef.size):
        is_working[j] |= abs(terms.gradient[j]) >= NEAR_ENTRY * terms.slope[j]
        if is_working[j]:
            state.space.working[count] = j
            count += 1
    state.space.size[COLUMN] = count
