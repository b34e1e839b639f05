"""Newton steps on the non-zero coefficients of a penalised quadratic.

Given each coefficient's sign and penalty piece the objective is quadratic. A step goes
to its minimum, or to the first knot on the way, so the objective never rises. A group
of several columns is replaced by a quadratic that lies above its penalty. A
coefficient at a bound takes no part; only a sweep can release it.
"""

import math

import numpy as np

from robustsparse.linalg.cholesky import delete_row, solve_lower, solve_upper
from robustsparse.linalg.vectors import add_multiple, add_rows, dot
from robustsparse.path.descent.subproblem import Subproblem
from robustsparse.penalties.regularizer import (
    Regularizer,
    is_at_bound,
    norm,
    piece_at,
    within_bounds,
)
from robustsparse.runtime.jit import leaf

SINGULAR = 1e-13


@leaf
def forget_factor(q: Subproblem) -> None:
    """Empty the factor."""
    for i in range(q.counts.factored):
        q.newton.factored_shift[q.newton.members[i]] = np.inf
    q.counts.factored = 0


@leaf
def linearize(q: Subproblem, penalty: Regularizer) -> int:
    """Describe the objective near the current point; count the rows to factor."""
    newton, outdated = q.newton, 0
    for position in range(q.counts.entered):
        first = q.order[position]
        width = q.groups.width[first]
        size = norm(q.coef, first, width)
        piece = piece_at(penalty, first, size, q.curvature[first])
        stiffness = piece.ridge + piece.slope / size
        lower, upper = piece.lower, piece.upper
        shift = piece.ridge - piece.concavity * q.curvature[first]
        if width > 1:
            lower, upper, shift = -np.inf, np.inf, stiffness
        own, other = q.groups.upper[first], -q.groups.lower[first]
        if q.coef[first] < 0.0:
            own, other = other, own
        # A step must end a little past a bound too, and is then cut back to it.
        lower, upper = max(lower, -other * (1.0 + 2e-12)), min(upper, own)
        for j in range(first, first + width):
            newton.shift[j] = shift
            newton.downhill[j] = q.gradient[j] - stiffness * q.coef[j]
            newton.lower[j], newton.upper[j] = lower, upper
            outdated += abs(shift - newton.factored_shift[j]) > 1e-3
    return outdated


@leaf
def prune_factor(q: Subproblem) -> None:
    """Remove the members that are now zero, at a bound or on another piece."""
    newton, factor, members = q.newton, q.newton.factor, q.newton.members
    for i in range(q.counts.factored - 1, -1, -1):
        j, size = members[i], q.counts.factored
        drift = abs(newton.shift[j] - newton.factored_shift[j])
        is_held = (q.coef[j] == 0.0) | is_at_bound(q.groups, j, q.coef[j])
        if is_held or drift > 1e-2 * factor[i, i] * factor[i, i]:
            delete_row(factor, i, size, newton.direction, newton.spare)
            for k in range(i, size - 1):
                members[k] = members[k + 1]
            newton.factored_shift[j] = np.inf
            q.counts.factored = size - 1


@leaf
def find_direction(q: Subproblem, tolerance: float) -> int:
    """Extend the factor, solve for the direction, and return how many rows it has.

    Where the Hessian is not positive definite, the direction is one of zero or negative
    curvature, and its last row is not kept in the factor.
    """
    newton, factor, members = q.newton, q.newton.factor, q.newton.members
    direction, size = newton.direction, q.counts.factored
    for i in range(size):
        direction[i] = newton.downhill[members[i]]
    solve_lower(factor, direction, size)
    for position in range(q.counts.entered):
        first = q.order[position]
        for j in range(first, first + q.groups.width[first]):
            if newton.factored_shift[j] < np.inf or size > q.counts.factored:
                continue
            # An infinite shift would mark a member as absent, and add it without end.
            if is_at_bound(q.groups, j, q.coef[j]) | (newton.shift[j] == np.inf):
                continue
            row = factor[size]
            for i in range(size):
                row[i] = q.gram[j, members[i]]
            solve_lower(factor, row, size)
            pivot = q.gram[j, j] + newton.shift[j] - dot(row, row, size)
            gain = newton.downhill[j] - dot(row, direction, size)
            if pivot > SINGULAR * q.curvature[first]:
                newton.factored_shift[j] = newton.shift[j]
                q.counts.factored += 1
            elif abs(gain) > 0.1 * tolerance:
                pivot = SINGULAR * q.curvature[first]
            else:  # A dependent column with nothing to gain stays where it is.
                continue
            row[size] = math.sqrt(pivot)
            members[size], direction[size] = j, gain / row[size]
            size += 1
    solve_upper(factor, direction, size)
    return size


@leaf
def newton_step(q: Subproblem, tolerance: float) -> bool:
    """Take one step from the point that `linearize` saw; tell if a knot ended it."""
    prune_factor(q)
    rows = find_direction(q, tolerance)
    newton, members, size = q.newton, q.newton.members, q.counts.slots
    direction, change = newton.direction, newton.change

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
        slope += move * newton.downhill[j]
        bend += move * (change[j] + newton.shift[j] * move)
        # Going a little past a knot leaves no doubt about the next piece.
        if (move > 0.0) == (q.coef[j] > 0.0):
            room = newton.upper[j] * (1.0 + 1e-12) - abs(q.coef[j])
        else:
            room = abs(q.coef[j]) - newton.lower[j] * (1.0 - 1e-12)
        if room < reach * abs(move):
            reach, blocker = room / abs(move), j
    blocked = reach * bend < slope or bend <= 0.0
    length = reach if blocked else slope / bend
    if not 0.0 < length < np.inf:
        return False

    before = q.coef[blocker]
    for i in range(rows):
        j = members[i]
        q.coef[j] = within_bounds(q.groups, j, q.coef[j] + length * direction[i])
    add_multiple(-length, change, q.gradient, size)
    if blocked and abs(q.coef[blocker]) <= 1e-14 * abs(before):
        q.coef[blocker] = 0.0
    # Hopping to and fro over one knot is no reason to take another step.
    return blocked and abs(q.coef[blocker] - before) > 1e-10 * abs(before)
