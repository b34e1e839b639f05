"""The check loss at one alpha: pivot on a few rows and columns, then check the rest.

Rows far from the fit keep their side, and enter only through the gradient. Columns far
from entry are not priced. Both guesses are checked, and the view widened if they fail.
"""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.kernels.blocks import Columns, Groups, add_column, correlate
from robustsparse.kernels.bundles import bundle
from robustsparse.kernels.check_basis import COLUMN, ROW, Basis
from robustsparse.kernels.check_simplex import pivot, remove_jitter
from robustsparse.kernels.check_state import (
    OPTIMAL,
    PAUSED,
    ROUNDING,
    STALE,
    STRAYED,
    STUCK,
    Rows,
    Terms,
    View,
    entry,
    put_on_side,
)
from robustsparse.kernels.jit import kernel, leaf
from robustsparse.kernels.penalties import Shape, derivative

# A column is priced once its gradient reaches this share of its penalty.
NEAR_ENTRY = 0.85
# Multiplications between returns to Python: about 0.1 s.
WORK_LIMIT = 3e8


@bundle
class Screen(NamedTuple):
    """What decides the view.

    `before` is the fit when this alpha began, and `moved` how far each row's fit went
    at the last one. `band` holds the distance from the fit within which rows are near.
    """

    is_working: Bools
    before: Floats
    moved: Floats
    band: Floats


@kernel
def set_penalty(
    terms: Terms, groups: Groups, l1: float, l2: float, coef: Floats, shape: Shape
) -> None:
    """Set the penalty's strengths, and replace its l1 part by the tangent at `coef`."""
    for j in range(1, coef.size):
        terms.l1[j] = l1 * groups.l1_weight[j - 1]
        terms.l2[j] = l2 * groups.l2_weight[j - 1]
        terms.slope[j] = derivative(abs(coef[j]), terms.l1[j], shape)


@kernel
def solve(
    columns: Columns,
    rows: Rows,
    terms: Terms,
    basis: Basis,
    space: View,
    screen: Screen,
    shape: Shape,
    intercept: bool,
    reweight: bool,
    resume: bool,
    max_steps: int,
    scores: Floats,
) -> tuple[int, int, float]:
    """Minimise over the whole block; return the status, the steps and the work done.

    `space` has room for any view. The state must be settled. It is so on return too,
    and `scores` is then a subgradient, unless the status asks for a new inverse.
    """
    if not resume:
        _begin(rows, terms, screen)
    steps, work, status = 0, 0.0, PAUSED
    while status != OPTIMAL and steps < max_steps and work < WORK_LIMIT:
        near = space.near[: _choose_rows(rows, basis, screen, space.near)]
        working = space.working[
            : _choose_columns(terms, screen, intercept, space.working)
        ]
        view = View(
            near, working, space.places, space.active, space.pinned, space.lines,
            space.across, space.vectors, space.kinks,
        )  # fmt: skip
        band = screen.band[0] if near.size < space.near.size else np.inf
        cost = (basis.size[COLUMN] + 10) * (near.size + 2 * working.size)
        allowed = min(max_steps - steps, int(WORK_LIMIT / cost) + 10)
        status, taken = pivot(
            columns, rows, terms, basis, view, shape, reweight, band, allowed
        )
        steps += taken
        work += taken * cost + rows.side.size * terms.coef.size
        if status == STRAYED and band == np.inf:
            status = STUCK
        if status in (STALE, STUCK):
            return status, steps, work
        if status == STRAYED:
            screen.band[0] *= 2.0
        if settle(columns, rows, terms, basis, screen.is_working) > 0:
            screen.band[0] *= 1.25
            status = PAUSED
        for j in range(1, terms.coef.size):
            if abs(terms.gradient[j]) > terms.slope[j] and not screen.is_working[j]:
                status = PAUSED
    for i in range(scores.size):
        upper = rows.q * rows.weights[i]
        scores[i] = min(max(rows.score[i], upper - rows.weights[i]), upper)
    return status, steps, work


@kernel
def settle(
    columns: Columns, rows: Rows, terms: Terms, basis: Basis, is_working: Bools
) -> int:
    """Recompute the fit on all rows and the gradient outside the working columns.

    Returns the number of rows and columns that were found on the wrong side of zero.
    """
    n_columns = basis.size[COLUMN]
    for slot in range(basis.size[ROW]):
        i = basis.members[ROW, slot]
        rows.fitted[i] = rows.target[i]
        for j in basis.members[COLUMN, :n_columns]:
            rows.fitted[i] -= terms.coef[j] * entry(columns, j, i)
    # A step of iterative refinement undoes the pinned rows' drift from zero.
    for slot in range(basis.size[ROW]):
        drift = rows.fitted[basis.members[ROW, slot]]
        for place in range(n_columns):
            j = basis.members[COLUMN, place]
            terms.coef[j] += drift * basis.inverse[1, slot, place]

    level, size, wrong = terms.coef[0], 1.0, 0
    for i in range(rows.fitted.size):
        rows.fitted[i] = 0.0
    for j in basis.members[COLUMN, :n_columns]:
        size += abs(terms.coef[j])
        if j > 0:
            level += add_column(columns, j - 1, terms.coef[j], rows.fitted)
    for j in basis.members[COLUMN, :n_columns]:
        if terms.sign[j] * terms.coef[j] < -ROUNDING * size:
            terms.sign[j] = -terms.sign[j]
            wrong += 1
    total = 0.0
    for i in range(rows.fitted.size):
        rows.fitted[i] += level
        if rows.side[i] * (rows.target[i] - rows.fitted[i]) < -ROUNDING * size:
            change = put_on_side(rows, i, -rows.side[i])
            if change != 0.0:
                wrong += 1
                for j in range(is_working.size):
                    if is_working[j]:
                        terms.gradient[j] += change * entry(columns, j, i)
        total += rows.score[i]
    terms.gradient[0] = total
    for j in range(1, is_working.size):
        if not is_working[j]:
            terms.gradient[j] = correlate(columns, j - 1, rows.score, total)
    remove_jitter(rows, terms, basis)
    return wrong


@leaf
def _begin(rows: Rows, terms: Terms, screen: Screen) -> None:
    """Expect the fit to move about as it did at the last alpha."""
    total = 0.0
    for i in range(rows.fitted.size):
        screen.moved[i] = abs(rows.fitted[i] - screen.before[i])
        screen.before[i] = rows.fitted[i]
        total += rows.weights[i] * screen.moved[i] ** 2
    screen.band[0] = max(2.0 * total**0.5, 0.6 * screen.band[0], ROUNDING)
    for j in range(terms.sign.size):
        screen.is_working[j] = terms.sign[j] != 0.0


@leaf
def _choose_rows(rows: Rows, basis: Basis, screen: Screen, near: Ints) -> int:
    """List the near rows and count them, widening the band until there are enough.

    `near` has room for just the rows that have weight.
    """
    least = 4 * basis.size[COLUMN] + 100
    if near.size < 2 * least:
        screen.band[0] = np.inf
    while True:
        count, band = 0, screen.band[0]
        for i in range(rows.side.size):
            distance = rows.side[i] * (rows.target[i] - rows.fitted[i])
            if distance <= band + screen.moved[i] and rows.weights[i] > 0.0:
                near[count] = i
                count += 1
        if count >= least or band == np.inf:
            return count
        screen.band[0] *= 1.3 * least / max(count - basis.size[ROW], 1)


@leaf
def _choose_columns(
    terms: Terms, screen: Screen, intercept: bool, working: Ints
) -> int:
    """Add the columns near entry to the working ones; list them all and count them."""
    count = 0
    for j in range(0 if intercept else 1, terms.coef.size):
        screen.is_working[j] |= abs(terms.gradient[j]) >= NEAR_ENTRY * terms.slope[j]
        if screen.is_working[j]:
            working[count] = j
            count += 1
    return count
