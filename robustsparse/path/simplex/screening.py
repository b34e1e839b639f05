"""The check loss at one alpha: pivot on a few rows and columns, then check the rest.

Rows far from the fit keep their side, and enter only through the gradient. Columns far
from entry are not priced. Both guesses are checked, and the view widened if they fail.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustsparse.arrays import Bools
from robustsparse.path.hybrid_columns import HybridColumns
from robustsparse.path.simplex.basis import COLUMN, ROW, SimplexBasis, combine_rows
from robustsparse.path.simplex.columns import combine, correlate, entry
from robustsparse.path.simplex.pivoting import pinned_part, pivot, remove_jitter
from robustsparse.path.simplex.state import (
    CROWDED,
    OPTIMAL,
    PAUSED,
    ROUNDING,
    STALE,
    STRAYED,
    STUCK,
    ColumnState,
    Outlook,
    RowState,
    View,
    load_pinned,
    put_on_side,
)
from robustsparse.penalties.thresholds import Shape
from robustsparse.runtime.jit import bundle, leaf

# A column is priced once its gradient reaches this share of its penalty.
NEAR_ENTRY = 0.85
# Multiplications between returns to Python: about 0.1 s.
WORK_LIMIT = 3e8
# Moves are noted in single precision, and so only up to this size.
FARTHEST = 1e18


@bundle
class SimplexState(NamedTuple):
    """The simplex method's state, and what decides its view.

    `travel` is how far each row's fit has gone at this alpha, and `moved` how far it is
    expected to go in the next view.
    """

    rows: RowState
    terms: ColumnState
    basis: SimplexBasis
    space: View  # Numba reserves the attribute `view`.
    intercept: bool
    is_working: Bools
    travel: NDArray[np.float32]
    moved: NDArray[np.float32]
    outlook: Outlook


@leaf
def begin(state: SimplexState) -> None:
    """Expect the fit to move about as it did at the last alpha."""
    outlook = state.outlook
    if not outlook.is_still:
        for i in range(state.moved.size):
            state.moved[i], state.travel[i] = abs(state.travel[i]), 0.0
        outlook.band = max(_mean_move(state), outlook.band / 3, ROUNDING)
    elif outlook.is_still == 1:  # The moves before last are no guide.
        for i in range(state.moved.size):
            state.moved[i] = 0.0
        outlook.band = max(outlook.band / 10, ROUNDING)
    outlook.crowd, outlook.is_still = state.is_working.size + 1, outlook.is_still + 1
    for j in range(state.is_working.size):
        state.is_working[j] = state.terms.sign[j] != 0.0


@leaf
def improve(
    columns: HybridColumns,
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
    view.size[ROW] = 0
    if not state.outlook.is_still:  # Else the rows can wait until a step is due.
        _choose_rows(state)
    _choose_columns(state)
    near, nobs = view.size[ROW], view.near.size - basis.size[ROW]
    band = state.outlook.band if near < nobs else np.inf
    band = 0.0 if state.outlook.is_still else band
    cost = (basis.size[COLUMN] + 10) * (near + 3 * view.size[COLUMN])
    allowed = min(max_steps - taken, int(WORK_LIMIT / cost) + 10)
    if near > 2 * _fewest_rows(basis):
        # Steps shrink fast as the fit closes in, and then a smaller view will do.
        allowed = min(allowed, 4 * nobs // near + taken // 16 + basis.size[ROW] // 8)

    working = view.working[: view.size[COLUMN]]
    load_pinned(columns, basis, view, working)
    pinned_part(rows, basis, view, working)
    for at in range(working.size):
        view.unpinned[working[at]] = terms.gradient[working[at]] - view.across[at]
    status, steps = pivot(
        columns, rows, terms, basis, view, shape, reweight, state.outlook, band, allowed
    )
    pinned_part(rows, basis, view, working)  # The last steps may have gone unchecked.
    for at in range(working.size):
        terms.gradient[working[at]] = view.unpinned[working[at]] + view.across[at]

    work = steps * cost + rows.side.size * terms.coef.size
    if band == 0.0 and status != OPTIMAL:
        state.outlook.is_still = 0
        if status < STALE:  # The working columns stay, and settling can wait.
            return PAUSED, steps, work
    if status == STRAYED and band == np.inf:
        status = STUCK
    if status >= STALE:
        return status, steps, work
    wrong = settle(columns, state, steps > 0 and band > 0.0)
    if status == STRAYED:
        state.outlook.band *= 3.0
    elif status == PAUSED:
        state.outlook.band = max(_mean_move(state), state.outlook.band / 5, ROUNDING)
    elif wrong > 0:
        state.outlook.band *= 1.25
    for j in range(1, terms.coef.size):
        wrong += abs(terms.gradient[j]) > terms.slope[j] and not state.is_working[j]
    return PAUSED if wrong > 0 and status != CROWDED else status, steps, work


@leaf
def settle(columns: HybridColumns, state: SimplexState, has_moved: bool) -> int:
    """Recompute the fit on all rows and the gradient outside the working columns.

    Returns the number of rows and columns that were found on the wrong side of zero.
    """
    rows, terms, is_working = state.rows, state.terms, state.is_working
    wrong = 0
    if has_moved:
        _refit(columns, state)
        wrong = _mend_sides(columns, state)
    total = 0.0
    for i in range(rows.score.size):
        total += rows.score[i]
    for j in range(is_working.size):
        if j == 0 or not is_working[j]:
            terms.gradient[j] = correlate(columns, j, rows.score, total)
    return wrong


@leaf
def _refit(columns: HybridColumns, state: SimplexState) -> None:
    """Undo the pinned rows' drift by iterative refinement, and recompute the fit."""
    rows, terms, basis, view = state.rows, state.terms, state.basis, state.space
    active = basis.members[COLUMN, : basis.size[COLUMN]]
    drifts, values = (
        view.spare[ROW, : basis.size[ROW]],
        view.spare[COLUMN, : active.size],
    )
    load_pinned(columns, basis, view, active)
    for place in range(active.size):
        values[place] = -terms.coef[active[place]]
    combine_rows(view.pinned, active, values, drifts)
    for slot in range(drifts.size):
        drifts[slot] += rows.target[basis.members[ROW, slot]]
    combine_rows(basis.inverse[1], basis.slots[: drifts.size], drifts, values)
    for place in range(active.size):
        terms.coef[active[place]] += values[place]
    fitted = view.change[: rows.fitted.size]
    combine(columns, terms.coef, view.chosen, view.across, fitted)
    for i in range(fitted.size):
        move = max(min(fitted[i] - rows.fitted[i], FARTHEST), -FARTHEST)
        rows.fitted[i], state.moved[i] = fitted[i], abs(move)
        state.travel[i] += move
    remove_jitter(rows, terms, basis, view)


@leaf
def _mend_sides(columns: HybridColumns, state: SimplexState) -> int:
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
            change = put_on_side(rows, i, -1.0 * rows.side[i])
            if change != 0.0:
                wrong += 1
                for j in range(is_working.size):
                    if is_working[j]:
                        terms.gradient[j] += change * entry(columns, j, i)
    return wrong


@leaf
def _mean_move(state: SimplexState) -> float:
    squares = 0.0
    for i in range(state.moved.size):
        move = np.float64(state.moved[i])
        squares += state.rows.weights[i] * move * move
    return math.sqrt(squares)


@leaf
def _fewest_rows(basis: SimplexBasis) -> int:
    return 3 * basis.size[COLUMN] // 2 + 100


@leaf
def _choose_rows(state: SimplexState) -> None:
    """List the near rows, widening the band until there are enough."""
    rows, near, least = state.rows, state.space.near, _fewest_rows(state.basis)
    takes_all = near.size - state.basis.size[ROW] < 3 * least // 2
    while True:
        count, band = 0, np.inf if takes_all else state.outlook.band
        for i in range(rows.side.size):
            distance = rows.side[i] * (rows.target[i] - rows.fitted[i])
            if count < near.size:  # This way no branch depends on the distance.
                near[count] = i
            is_free = (rows.weights[i] > 0.0) & (rows.side[i] != 0)
            count += (distance <= band + state.moved[i]) & is_free
        if count >= least or band == np.inf:
            state.space.size[ROW] = count
            return
        state.outlook.band *= 1.3 * least / max(count, 1)


@leaf
def _choose_columns(state: SimplexState) -> None:
    """Add the columns near entry to the working ones, and list them all."""
    terms, is_working, count = state.terms, state.is_working, 0
    for j in range(0 if state.intercept else 1, terms.coef.size):
        is_working[j] |= abs(terms.gradient[j]) >= NEAR_ENTRY * terms.slope[j]
        state.space.is_loaded[j] &= is_working[j]
        if is_working[j]:
            state.space.working[count] = j
            count += 1
    state.space.size[COLUMN] = count
