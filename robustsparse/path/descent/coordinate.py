"""Solving a penalised quadratic: coordinate descent, Newton steps and admissions."""

from robustsparse.arrays import Floats
from robustsparse.linalg.vectors import add_multiple
from robustsparse.path.descent.newton import linearize, newton_step
from robustsparse.path.descent.subproblem import TIE, Subproblem
from robustsparse.penalties.regularizer import (
    Regularizer,
    excess_at_zero,
    is_blocked,
    norm,
    piece_at,
    shrink,
    violation,
    within_bounds,
)
from robustsparse.runtime.jit import leaf

# A Newton step of fewer multiplications than this is taken without trying sweeps first.
CHEAP_NEWTON = 400_000
# Within one piece of the penalty, going past a coordinate's minimum saves sweeps.
OVERSHOOT = 1.35
# Up to this size, a factor that later subproblems reuse is worth building at once.
LARGEST_EAGER_FACTOR = 1_000


@leaf
def update(q: Subproblem, first: int, penalty: Regularizer, spare: Floats) -> None:
    """Minimise over one group, or over a bound on it if its Gram block is uneven."""
    width, curvature = q.groups.width[first], q.curvature[first]
    # A ridge alone needs no floor under the stiffness to keep the step convex.
    is_ridge = (q.groups.l1_weight[first] == 0.0) & (q.groups.l2_weight[first] > 0.0)
    stiffness = 0.0 if is_ridge else curvature
    for i in range(first, first + width):
        row_sum = 0.0
        for j in range(first, first + width):
            row_sum += abs(q.gram[i, j])
        if row_sum > stiffness:
            stiffness = row_sum
    for j in range(first, first + width):
        spare[j] = q.gradient[j] + stiffness * q.coef[j]
    signal = norm(spare, first, width)
    size = shrink(penalty, first, signal, stiffness, curvature)
    same_sign = (spare[first] > 0.0) == (q.coef[first] > 0.0)
    if width == 1 and q.coef[first] != 0.0 and same_sign:
        before = abs(q.coef[first])
        piece = piece_at(penalty, first, before, curvature)
        beyond = before + OVERSHOOT * (size - before)
        if beyond > 0.0 and piece.lower < beyond < piece.upper:
            size = beyond
    for j in range(first, first + width):
        updated = size * (spare[j] / signal) if size > 0.0 else 0.0
        updated = within_bounds(q.groups, j, updated)
        add_multiple(q.coef[j] - updated, q.gram[j], q.gradient, q.counts.slots)
        q.coef[j] = updated


@leaf
def review(q: Subproblem, penalty: Regularizer) -> float:
    """Drop zero groups from the order, and return the others' largest violation."""
    kept, worst = 0, 0.0
    for position in range(q.counts.entered):
        first = q.order[position]
        if norm(q.coef, first, q.groups.width[first]) != 0.0:
            q.order[kept] = first
            kept += 1
            excess = violation(penalty, first, q.gradient, q.coef, q.curvature[first])
            if excess > worst:
                worst = excess
    q.counts.entered = kept
    return worst


@leaf
def settle(
    q: Subproblem, penalty: Regularizer, tolerance: float, max_steps: int
) -> int:
    """Make the non-zero groups stationary, and return the number of steps taken.

    Sweeps earn credit for their work and Newton steps spend it, so neither wastes
    more than the other would have needed.
    """
    eager, credit, price = True, 0, 0
    for step in range(max_steps + 1):
        worst = review(q, penalty)
        if worst <= tolerance or step == max_steps:
            return step
        entered, size = q.counts.entered, q.counts.slots
        if eager or credit >= price:
            outdated = linearize(q, penalty)
            price = entered * (size + entered + outdated * entered // 3)
            if (eager and price < CHEAP_NEWTON) or credit >= price:
                eager, credit = newton_step(q, tolerance), 0
                continue
        eager = False
        for position in range(entered):
            first = q.order[position]
            # An update costs far more than a look, so spend it on the worst offenders.
            excess = violation(penalty, first, q.gradient, q.coef, q.curvature[first])
            if excess > 0.5 * worst:
                update(q, first, penalty, q.newton.spare)
                credit += size
        credit += 8 * entered
    return max_steps


@leaf
def admission_limit(q: Subproblem) -> int:
    """Return how many groups may enter before the others are settled again."""
    return 1 + q.counts.entered // 32


@leaf
def admit(q: Subproblem, penalty: Regularizer, tolerance: float) -> float:
    """Let in the zero groups that most violate optimality, one by one.

    Returns the first one's violation, or 0 if none exceeds `tolerance`. Call it after
    `settle` or `review`.
    """
    largest = 0.0
    for _ in range(admission_limit(q)):
        chosen, worst, bar = -1, tolerance, tolerance
        for first in range(q.counts.slots):
            width = q.groups.width[first]
            length = norm(q.gradient, first, width)
            excess = excess_at_zero(q.groups, first, penalty.alpha, length)
            if (
                excess > bar
                and norm(q.coef, first, width) == 0.0
                and not is_blocked(q.groups, first, 0.0, q.gradient[first])
            ):
                chosen, worst, bar = first, excess, excess + TIE * length
        if chosen < 0:
            break
        update(q, chosen, penalty, q.newton.spare)
        q.order[q.counts.entered] = chosen
        q.counts.entered += 1
        if worst > largest:
            largest = worst
    return largest


@leaf
def descend(
    q: Subproblem,
    penalty: Regularizer,
    tolerance: float,
    max_steps: int,
    newton_steps: int,
) -> bool:
    """Admit violators and settle the non-zero groups; return False once none is left.

    Call it in a loop, which may add to the working set between calls. The first call
    only settles. Settling begins with up to `newton_steps`, whatever they cost.
    """
    state, largest = q.descent, 0.0
    if state.steps > 0:
        largest = admit(q, penalty, tolerance)
        if state.steps >= max_steps or (largest == 0.0 and state.accuracy == tolerance):
            return False
    # More groups may be about to enter, so full accuracy would be wasted.
    state.accuracy = accuracy = max(0.1 * largest, tolerance)
    for _ in range(newton_steps if q.counts.entered <= LARGEST_EAGER_FACTOR else 0):
        if review(q, penalty) <= accuracy:
            break
        linearize(q, penalty)
        if not newton_step(q, accuracy):
            break
    taken = settle(q, penalty, accuracy, max_steps - state.steps)
    state.moved = state.steps == 0 or largest > 0.0 or taken > 0
    state.steps += 1 + taken
    return True
