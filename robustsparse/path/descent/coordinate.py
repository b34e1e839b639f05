"""Solving a penalised quadratic: coordinate descent, Newton steps and admissions."""

from robustsparse.arrays import Floats
from robustsparse.linalg.vectors import add_multiple
from robustsparse.path.descent.newton import SPARE, Newton, linearize, newton_step
from robustsparse.path.descent.quadratic import (
    ENTERED,
    SIZE,
    TIE,
    Quadratic,
    norm,
    slot_violation,
)
from robustsparse.penalties.thresholds import Shape, piece, threshold
from robustsparse.runtime.jit import leaf

# A Newton step of fewer multiplications than this is taken without trying sweeps first.
CHEAP_NEWTON = 400_000
# Within one piece of the penalty, going past a coordinate's minimum saves sweeps.
OVERSHOOT = 1.35


@leaf
def update(q: Quadratic, first: int, alpha: float, shape: Shape, spare: Floats) -> None:
    """Minimise over one group, or over a bound on it if its Gram block is uneven."""
    width, curvature = q.width[first], q.curvature[first]
    stiffness = curvature
    for i in range(first, first + width):
        row_sum = 0.0
        for j in range(first, first + width):
            row_sum += abs(q.gram[i, j])
        if row_sum > stiffness:
            stiffness = row_sum
    for j in range(first, first + width):
        spare[j] = q.gradient[j] + stiffness * q.coef[j]
    pull = norm(spare, first, width)
    l1, l2 = alpha * q.l1_weight[first], alpha * q.l2_weight[first]
    size = threshold(pull, l1, stiffness / curvature + l2, shape) / curvature
    same_sign = (spare[first] > 0.0) == (q.coef[first] > 0.0)
    if width == 1 and q.coef[first] != 0.0 and same_sign:
        before = abs(q.coef[first])
        lower, upper, _ = piece(curvature * before, l1, shape)
        beyond = before + OVERSHOOT * (size - before)
        if beyond > 0.0 and lower < curvature * beyond < upper:
            size = beyond
    for j in range(first, first + width):
        updated = size * (spare[j] / pull) if size > 0.0 else 0.0
        add_multiple(q.coef[j] - updated, q.gram[j], q.gradient, q.counts[SIZE])
        q.coef[j] = updated


@leaf
def review(q: Quadratic, alpha: float, shape: Shape) -> float:
    """Drop zero groups from the order, and return the others' largest violation."""
    kept, worst = 0, 0.0
    for position in range(q.counts[ENTERED]):
        first = q.order[position]
        if norm(q.coef, first, q.width[first]) != 0.0:
            q.order[kept] = first
            kept += 1
            excess = slot_violation(q, first, alpha, shape)
            if excess > worst:
                worst = excess
    q.counts[ENTERED] = kept
    return worst


@leaf
def settle(
    q: Quadratic,
    newton: Newton,
    alpha: float,
    shape: Shape,
    tolerance: float,
    max_steps: int,
) -> int:
    """Make the non-zero groups stationary, and return the number of steps taken.

    Sweeps earn credit for their work and Newton steps spend it, so neither wastes
    more than the other would have needed.
    """
    eager, credit, price = True, 0, 0
    for step in range(max_steps + 1):
        worst = review(q, alpha, shape)
        if worst <= tolerance or step == max_steps:
            return step
        entered, size = q.counts[ENTERED], q.counts[SIZE]
        if eager or credit >= price:
            outdated = linearize(q, newton.work, alpha, shape)
            price = entered * (size + entered + outdated * entered // 3)
            if (eager and price < CHEAP_NEWTON) or credit >= price:
                eager, credit = newton_step(q, newton, tolerance), 0
                continue
        eager = False
        for position in range(entered):
            first = q.order[position]
            # An update costs far more than a look, so spend it on the worst offenders.
            if slot_violation(q, first, alpha, shape) > 0.5 * worst:
                update(q, first, alpha, shape, newton.work[SPARE])
                credit += size
        credit += 8 * entered
    return max_steps


@leaf
def admission_limit(q: Quadratic) -> int:
    """Return how many groups may enter before the others are settled again."""
    return 1 + q.counts[ENTERED] // 32


@leaf
def admit(
    q: Quadratic, newton: Newton, alpha: float, shape: Shape, tolerance: float
) -> float:
    """Let in the zero groups that most violate optimality, one by one.

    Returns the first one's violation, or 0 if none exceeds `tolerance`. Call it after
    `settle` or `review`.
    """
    largest = 0.0
    for _ in range(admission_limit(q)):
        chosen, worst, bar = -1, tolerance, tolerance
        for first in range(q.counts[SIZE]):
            width = q.width[first]
            excess = norm(q.gradient, first, width) - alpha * q.l1_weight[first]
            if excess > bar and norm(q.coef, first, width) == 0.0:
                chosen, worst = first, excess
                bar = excess + TIE * (excess + alpha * q.l1_weight[first])
        if chosen < 0:
            break
        update(q, chosen, alpha, shape, newton.work[SPARE])
        q.order[q.counts[ENTERED]] = chosen
        q.counts[ENTERED] += 1
        if worst > largest:
            largest = worst
    return largest
