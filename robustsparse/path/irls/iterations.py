"""A penalised smooth loss along a stretch of alphas, by quadratic surrogates.

Each step minimises a surrogate, with the penalty's curvatures held fixed, and then
evaluates the loss exactly. A step that raises the objective is undone. The Hessian is
renewed only once the steps spent on an old one have cost as much as a new one would.
"""

from typing import NamedTuple

from robustsparse.arrays import Floats
from robustsparse.losses.derivatives import COX, HUBER, Response
from robustsparse.path.blocks import Block
from robustsparse.path.descent.quadratic import (
    ENTERED,
    FILLED,
    SIZE,
    Quadratic,
    norm,
    violation,
)
from robustsparse.path.irls.anderson import (
    COEF,
    CURVATURE,
    DEPTH,
    GRADIENT,
    mix,
    promote_spare,
    reverses,
)
from robustsparse.path.irls.panels import PANEL
from robustsparse.path.irls.state import (
    AGE,
    DRIFT,
    KNOWN,
    LACKS_ROOM,
    LAST_ALPHA,
    LOSS,
    SATURATION,
    STEPS,
    TOOK_SOME,
    WASTE,
    State,
    drop_anchor,
    evaluate,
    is_chasing,
    is_saturated,
    renew_hessian,
    widen,
)
from robustsparse.path.irls.surrogate import (
    DAMPING,
    MASS,
    fill_panel,
    minimize,
    set_damping,
)
from robustsparse.penalties.thresholds import Shape, value
from robustsparse.runtime.bundles import bundle
from robustsparse.runtime.jit import kernel, leaf

# Why the kernel returned.
FINISHED, PAUSED, CRAMPED, SATURATED, CIRCLING, CHASING = range(6)
# Multiplications after which it pauses, so that Python can see Ctrl-C.
WORK_LIMIT = 2e8
# How far a standardised coefficient can move with the loss still roughly quadratic.
REACH = 1.0
# An alpha that takes more steps than this has leapt to another branch of solutions.
LEAP = 8
# On a block of fewer entries, looking at every column costs less than a rollback.
TINY = 4_000
# A fixed point that is still far off after this many steps is being circled.
PATIENCE = 400


@bundle
class IRLSOutput(NamedTuple):
    """Output, with a row per alpha; `coefs` and `curvature` follow the block."""

    intercepts: Floats
    coefs: Floats
    losses: Floats
    scores: Floats
    curvature: Floats


@leaf
def worst_violation(q: Quadratic, point: Floats, alpha: float, shape: Shape) -> float:
    """Return how far a point is from optimal on the working set."""
    coef, gradient = point[COEF, 1:], point[GRADIENT, 1:]
    worst = abs(point[GRADIENT, 0])
    for j in range(q.counts[SIZE]):
        if q.width[j] > 0:
            l1, l2 = alpha * q.l1_weight[j], alpha * q.l2_weight[j]
            curvature = point[CURVATURE, 1 + j]
            excess = violation(gradient, coef, j, q.width[j], curvature, l1, l2, shape)
            worst = max(worst, excess)
    return worst


@leaf
def penalty(q: Quadratic, point: Floats, alpha: float, shape: Shape) -> float:
    """Return the penalty of a point's coefficients, at the surrogate's curvatures."""
    coef, result = point[COEF, 1:], 0.0
    for j in range(q.counts[SIZE]):
        size = q.curvature[j] * norm(coef, j, q.width[j])
        if size > 0.0:
            l1, l2 = alpha * q.l1_weight[j], alpha * q.l2_weight[j]
            result += (value(size, l1, shape) + l2 * size * size / 2) / q.curvature[j]
    return result


@leaf
def restore(q: Quadratic, point: Floats) -> None:
    """Move the quadratic's coefficients back to a point's; call it after `review`."""
    coef, kept = point[COEF, 1:], 0
    for position in range(q.counts[ENTERED]):
        first = q.order[position]
        q.order[kept] = first
        kept += norm(coef, first, q.width[first]) != 0.0
    for j in range(q.counts[SIZE]):
        if norm(coef, j, q.width[j]) != 0.0 and norm(q.coef, j, q.width[j]) == 0.0:
            q.order[kept] = j
            kept += 1
    q.counts[ENTERED] = kept
    for j in range(q.counts[SIZE]):
        q.coef[j] = coef[j]


@leaf
def step(
    state: State,
    block: Block,
    response: Response,
    alpha: float,
    shape: Shape,
    tolerance: float,
    worst: float,
) -> tuple[bool, float]:
    """Try one step from the newest point; return whether it stands, and its work."""
    q, surrogate, history = state.q, state.surrogate, state.history
    counts, numbers = state.counts, state.numbers
    point, trial = history.points[history.ages[0]], history.points[history.ages[DEPTH]]
    # Huber's coefficients have the response's units.
    reach = response.threshold / 4.0 if response.kind == HUBER else REACH
    mix(q, history, counts[KNOWN], alpha, shape, tolerance, reach)
    accuracy = max(0.7 * tolerance, 0.02 * worst)
    inner = minimize(q, state.newton, surrogate, trial, alpha, shape, accuracy)
    loss = evaluate(state, block, response, trial)
    counts[STEPS] += 1

    size, nobs = q.counts[SIZE], state.linear.size
    mass, damping = surrogate.numbers[MASS], surrogate.numbers[DAMPING]
    before = numbers[LOSS] + penalty(q, point, alpha, shape)
    rounding = 1e-12 * (abs(before) + (0.0 if response.kind == HUBER else mass))
    stands = loss + penalty(q, trial, alpha, shape) <= before + rounding
    left = worst_violation(q, trial, alpha, shape)
    if surrogate.feedback.size > 0:
        # The way to a fixed point that is a saddle at fixed curvatures leads uphill.
        stands |= left < 0.9 * worst and loss < 1.1 * numbers[LOSS]

    work = 2.0 * size * (nobs + 2 * size) + row_work(response)
    numbers[WASTE] += work * (counts[STEPS] > 1)
    stiffer = max(4.0 * damping, 1e-2 * mass)
    if stands:
        promote_spare(history)
        numbers[LOSS], counts[KNOWN] = loss, min(counts[KNOWN] + 1, DEPTH)
        counts[AGE] += 1
        # The curvatures move with the fit, so descent alone does not rule out a cycle.
        stalls = counts[STEPS] > 3 and counts[KNOWN] > 2 and left > 0.5 * worst
        if stalls and reverses(history, size):
            damping = min(stiffer, mass)
        elif damping > 1e-3 * mass:
            damping *= 0.9 if damping <= mass else 0.25
        else:
            damping = 0.0
        numbers[DRIFT] += distance(point[COEF], trial[COEF], 1 + size)
        price = size * (size * (nobs + size) / 3.0 + row_work(response) / 4.0)
        if numbers[WASTE] > price or numbers[DRIFT] > 2.0 * reach:
            counts[AGE] = -1
    else:
        # The suspects, in turn: the mixing, an old Hessian, and too long a step.
        restore(q, point)
        if counts[KNOWN] > 1:
            counts[KNOWN] = 1
        elif counts[AGE] > 0:
            counts[AGE] = -1
        else:
            damping = stiffer
    set_damping(q, state.newton, surrogate, damping)
    return stands, work + float(inner) * size * size


@leaf
def distance(left: Floats, right: Floats, size: int) -> float:
    """Return the largest difference among the first `size` entries."""
    largest = 0.0
    for j in range(size):
        largest = max(largest, abs(left[j] - right[j]))
    return largest


@leaf
def row_work(response: Response) -> float:
    """Return what evaluating the loss costs, counted in multiplications."""
    return (100.0 if response.kind == COX else 20.0) * response.endog.size


@leaf
def record(state: State, point: Floats, out: IRLSOutput, index: int) -> None:
    """Write the point that was last evaluated to a row of `out`."""
    out.intercepts[index], out.losses[index] = point[COEF, 0], state.numbers[LOSS]
    for slot in range(state.q.counts[SIZE]):
        j = state.screen.column[slot]
        out.coefs[index, j] = point[COEF, 1 + slot]
        out.curvature[index, j] = point[CURVATURE, 1 + slot]
    scores, score = out.scores[index], state.at.score
    for i in range(score.size):
        scores[i] = score[i]
    drop_anchor(state)


@kernel
def follow(
    state: State,
    block: Block,
    response: Response,
    alphas: Floats,
    index: int,
    shape: Shape,
    tolerance: float,
    max_steps: int,
    out: IRLSOutput,
) -> tuple[int, int]:
    """Solve the alphas from `index` on; return the next index, and why it returned."""
    q, history, counts, numbers = state.q, state.history, state.counts, state.numbers
    may_circle = shape.concavity > 0.0 and response.kind != HUBER
    work, look_outside = 0.0, False
    while index < alphas.size:
        if work > WORK_LIMIT:
            return index, PAUSED
        alpha, point = alphas[index], history.points[history.ages[0]]
        exhausted = counts[STEPS] >= max_steps
        if counts[KNOWN] == 0 or exhausted:  # The last step may have been undone.
            numbers[LOSS], counts[KNOWN] = evaluate(state, block, response, point), 1
            drop_anchor(state)
        worst = worst_violation(q, point, alpha, shape)

        # Looking two alphas ahead saves a step for each column that is about to enter.
        ratio = min(max(alpha / numbers[LAST_ALPHA], 0.9), 1.0)
        level = alpha * ratio * ratio if worst <= tolerance else alpha
        look_outside |= worst <= tolerance
        thorough = index == 0 or block.groups.width.size * state.linear.size < TINY
        while look_outside:
            outcome = widen(state, block, response, level, tolerance, thorough)
            if outcome == LACKS_ROOM:
                return index, CRAMPED
            worst, level = worst_violation(q, point, alpha, shape), alpha
            look_outside = outcome == TOOK_SOME and worst <= tolerance

        if worst <= tolerance or exhausted:
            if is_saturated(state):
                return index, SATURATED
            record(state, point, out, index)
            # After a leap the candidates are out of date, so stop speculating.
            leapt = counts[STEPS] > LEAP and not block.complete
            counts[STEPS], numbers[LAST_ALPHA] = 0, alpha + 1e-300
            index += 1
            if leapt:
                break
        elif may_circle and counts[STEPS] >= PATIENCE and worst > 1e-5 * alpha > 0.0:
            return index, CIRCLING
        elif counts[AGE] < 0:
            renew_hessian(state, block, response, point, alpha, shape)
        elif q.counts[FILLED] < q.counts[SIZE]:
            columns, column = block.columns, state.screen.column
            fill_panel(q, state.surrogate, response, columns, column, state.linear)
            work += PANEL * (
                state.linear.size * q.counts[FILLED] / 2 + row_work(response)
            )
        else:
            stands, cost = step(state, block, response, alpha, shape, tolerance, worst)
            work += cost
            if stands:
                if alpha > 0.0 and is_chasing(state, response):
                    return index, CHASING
                look_outside = counts[STEPS] % 4 == 3
                # One saturated step may be an overshoot; a run of them is divergence.
                saturated = is_saturated(state)
                counts[SATURATION] = (counts[SATURATION] + 1) * saturated
                if counts[SATURATION] > 3:
                    return index, SATURATED
    return index, FINISHED
