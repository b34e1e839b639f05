"""Newton steps on the non-zero coefficients of a penalised quadratic.

Given each coefficient's sign and penalty piece the objective is quadratic. A step goes
to its minimum, or to the first knot on the way, so the objective never rises. A group
of several columns is replaced by a quadratic that lies above its penalty.
"""

import math
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.linalg.cholesky import delete_row, solve_lower, solve_upper
from robustsparse.linalg.vectors import add_multiple, add_rows, dot
from robustsparse.path.descent.quadratic import ENTERED, FACTORED, SIZE, Quadratic, norm
from robustsparse.penalties.thresholds import Shape, derivative, piece
from robustsparse.runtime.bundles import bundle
from robustsparse.runtime.jit import leaf

# Rows of `Newton.work`. The last two are indexed like the factor, the others by slot.
SHIFT, FACTORED_SHIFT, PULL, LOWER, UPPER, CHANGE, DIRECTION, SPARE = range(8)
WORK_ROWS = 8

SINGULAR = 1e-13


@bundle
class Newton(NamedTuple):
    """The Cholesky factor of the penalised Hessian, kept from step to step.

    Row i belongs to slot `members[i]`, for i below the quadratic's `counts[FACTORED]`.
    A slot's FACTORED_SHIFT is infinite unless it is a member. Call `forget_factor`
    after changing the Gram matrix.
    """

    factor: Floats
    members: Ints
    work: Floats


@leaf
def forget_factor(q: Quadratic, newton: Newton) -> None:
    """Empty the factor."""
    for i in range(q.counts[FACTORED]):
        newton.work[FACTORED_SHIFT, newton.members[i]] = np.inf
    q.counts[FACTORED] = 0


@leaf
def linearize(q: Quadratic, work: Floats, alpha: float, shape: Shape) -> int:
    """Describe the objective near the current point; count the rows to be factored.

    SHIFT is the penalty's second derivative, PULL minus the objective's gradient, and
    LOWER and UPPER the sizes between which they hold.
    """
    outdated = 0
    for position in range(q.counts[ENTERED]):
        first = q.order[position]
        width, curvature = q.width[first], q.curvature[first]
        l1, ridge = alpha * q.l1_weight[first], alpha * q.l2_weight[first] * curvature
        size = norm(q.coef, first, width)
        stiffness = ridge + derivative(curvature * size, l1, shape) / size
        lower, upper, concavity = piece(curvature * size, l1, shape)
        shift = ridge - concavity * curvature
        if width > 1:
            lower, upper, shift = -np.inf, np.inf, stiffness
        for j in range(first, first + width):
            work[SHIFT, j] = shift
            work[PULL, j] = q.gradient[j] - stiffness * q.coef[j]
            work[LOWER, j], work[UPPER, j] = lower / curvature, upper / curvature
            outdated += abs(shift - work[FACTORED_SHIFT, j]) > 1e-3
    return outdated


@leaf
def prune_factor(q: Quadratic, newton: Newton) -> None:
    """Remove the members that are now zero or on another piece."""
    factor, members, work = newton
    for i in range(q.counts[FACTORED] - 1, -1, -1):
        j, size = members[i], q.counts[FACTORED]
        drift = abs(work[SHIFT, j] - work[FACTORED_SHIFT, j])
        if q.coef[j] == 0.0 or drift > 1e-2 * factor[i, i] * factor[i, i]:
            delete_row(factor, i, size, work[DIRECTION], work[SPARE])
            for k in range(i, size - 1):
                members[k] = members[k + 1]
            work[FACTORED_SHIFT, j] = np.inf
            q.counts[FACTORED] = size - 1


@leaf
def find_direction(q: Quadratic, newton: Newton, tolerance: float) -> int:
    """Extend the factor, solve for DIRECTION, and return how many rows it has.

    Where the Hessian is not positive definite, the direction is one of zero or negative
    curvature, and its last row is not kept in the factor.
    """
    factor, members, work = newton
    direction, size = work[DIRECTION], q.counts[FACTORED]
    for i in range(size):
        direction[i] = work[PULL, members[i]]
    solve_lower(factor, direction, size)
    for position in range(q.counts[ENTERED]):
        first = q.order[position]
        for j in range(first, first + q.width[first]):
            if work[FACTORED_SHIFT, j] < np.inf or size > q.counts[FACTORED]:
                continue
            row = factor[size]
            for i in range(size):
                row[i] = q.gram[j, members[i]]
            solve_lower(factor, row, size)
            pivot = q.gram[j, j] + work[SHIFT, j] - dot(row, row, size)
            pull = work[PULL, j] - dot(row, direction, size)
            if pivot > SINGULAR * q.curvature[first]:
                work[FACTORED_SHIFT, j] = work[SHIFT, j]
                q.counts[FACTORED] += 1
            elif abs(pull) > 0.1 * tolerance:
                pivot = SINGULAR * q.curvature[first]
            else:  # A dependent column with nothing to gain stays where it is.
                continue
            row[size] = math.sqrt(pivot)
            members[size], direction[size] = j, pull / row[size]
            size += 1
    solve_upper(factor, direction, size)
    return size


@leaf
def newton_step(q: Quadratic, newton: Newton, tolerance: float) -> bool:
    """Take one step from the point that `linearize` saw; tell if a knot ended it."""
    prune_factor(q, newton)
    rows = find_direction(q, newton, tolerance)
    members, work, size = newton.members, newton.work, q.counts[SIZE]
    direction, change = work[DIRECTION], work[CHANGE]

    total = 0.0
    for i in range(rows):
        total += abs(direction[i])
    if not total > 0.0:
        return False
    for j in range(size):
        change[j] = 0.0
    for i in range(rows):
        direction[i] /= total  # Keeps the products below within range.
    add_rows(q.gram, members[:rows], direction, change, size)

    # An exact line search makes an outdated or barely definite factor harmless.
    slope, bend, reach, blocker = 0.0, 0.0, np.inf, -1
    for i in range(rows):
        j, move = members[i], direction[i]
        slope += move * work[PULL, j]
        bend += move * (change[j] + work[SHIFT, j] * move)
        # Going a little past a knot leaves no doubt about the next piece.
        if (move > 0.0) == (q.coef[j] > 0.0):
            room = work[UPPER, j] * (1.0 + 1e-12) - abs(q.coef[j])
        else:
            room = abs(q.coef[j]) - work[LOWER, j] * (1.0 - 1e-12)
        if room < reach * abs(move):
            reach, blocker = room / abs(move), j
    blocked = reach * bend < slope or bend <= 0.0
    length = reach if blocked else slope / bend
    if not 0.0 < length < np.inf:
        return False

    before = q.coef[blocker]
    for i in range(rows):
        q.coef[members[i]] += length * direction[i]
    add_multiple(-length, change, q.gradient, size)
    if blocked and abs(q.coef[blocker]) <= 1e-14 * abs(before):
        q.coef[blocker] = 0.0
    # Hopping to and fro over one knot is no reason to take another step.
    return blocked and abs(q.coef[blocker] - before) > 1e-10 * abs(before)
