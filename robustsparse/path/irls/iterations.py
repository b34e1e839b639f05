"""A penalised smooth loss along a segment of alphas, by quadratic surrogates.

Each step minimises a surrogate, with the penalty's curvatures held fixed, and then
evaluates the loss exactly. A step that raises the objective is undone. The Hessian is
renewed only once the steps spent on an old one have cost as much as a new one would.
"""

from typing import NamedTuple

from robustsparse.arrays import Floats
from robustsparse.losses.derivatives import Response
from robustsparse.path.blocks import PANEL, Block, correlate_each
from robustsparse.path.descent.subproblem import Subproblem
from robustsparse.path.irls.anderson import (
    COEF,
    CURVATURE,
    DEPTH,
    GRADIENT,
    extrapolate,
    promote_spare,
    reverses,
)
from robustsparse.path.irls.state import (
    LACKS_ROOM,
    TOOK_SOME,
    IRLSState,
    evaluate,
    is_chasing,
    is_saturated,
    keep_as_last_fit,
    renew_hessian,
    widen,
)
from robustsparse.path.irls.surrogate import fill_panel, minimize, set_damping
from robustsparse.path.panels import total
from robustsparse.penalties.regularizer import Regularizer, cost, norm, violation
from robustsparse.penalties.thresholds import Shape, is_concave
from robustsparse.runtime.jit import bundle, kernel, leaf

# Why the kernel returned.
FINISHED, PAUSED, NEEDS_ROOM, SATURATED, CYCLING, CHASING = range(6)
# Multiplications after which it pauses, so that Python can see Ctrl-C.
WORK_LIMIT = 2e8
# An alpha that takes more steps than this has leapt to another branch of solutions.
LEAP = 8
# On a block of fewer entries, looking at every column costs less than a rollback.
TINY = 4_000
# A fixed point that is still far off after this many steps is caught in a cycle.
PATIENCE = 400


@bundle
class IRLSOutput(NamedTuple):
    """Output, with a row per alpha, for the block's columns.

    Either `scores` has no columns, or `gradient` has none. Its first is the intercept.
    """

    intercepts: Floats
    coefs: Floats
    losses: Floats
    scores: Floats
    gradient: Floats
    curvature: Floats


@leaf
def worst_violation(q: Subproblem, point: Floats, penalty: Regularizer) -> float:
    """Return how far a point is from optimal on the working set."""
    coef, gradient = point[COEF, 1:], point[GRADIENT, 1:]
    worst = abs(point[GRADIENT, 0])
    for j in range(q.counts.slots):
        if q.groups.width[j] > 0:
            excess = violation(penalty, j, gradient, coef, point[CURVATURE, 1 + j])
            worst = max(worst, excess)
    return worst


@leaf
def total_cost(q: Subproblem, point: Floats, penalty: Regularizer) -> float:
    """Return the penalty of a point's coefficients, at the surrogate's curvatures."""
    coef, result = point[COEF, 1:], 0.0
    for j in range(q.counts.slots):
        size = norm(coef, j, q.groups.width[j])
        if size > 0.0:
            result += cost(penalty, j, size, q.curvature[j])
    return result


@leaf
def restore(q: Subproblem, point: Floats) -> None:
    """Move the subproblem's coefficients back to a point's; call it after `review`."""
    coef, kept = point[COEF, 1:], 0
    for position in range(q.counts.entered):
        first = q.order[position]
        q.order[kept] = first
        kept += norm(coef, first, q.groups.width[first]) != 0.0
    for j in range(q.counts.slots):
        if (
            norm(coef, j, q.groups.width[j]) != 0.0
            and norm(q.coef, j, q.groups.width[j]) == 0.0
        ):
            q.order[kept] = j
            kept += 1
    q.counts.entered = kept
    for j in range(q.counts.slots):
        q.coef[j] = coef[j]


@leaf
def step(
    state: IRLSState,
    block: Block,
    response: Response,
    penalty: Regularizer,
    tolerance: float,
    worst: float,
) -> tuple[bool, float]:
    """Try one step from the newest point; return whether it stands, and its work."""
    q, surrogate, history = state.q, state.surrogate, state.history
    progress = state.progress
    point, trial = history.points[history.ages[0]], history.points[history.ages[DEPTH]]
    reach, row_work = (
        response.traits.reach,
        response.traits.row_cost * state.linear.size,
    )
    extrapolate(q, history, progress.n_points, penalty, tolerance, reach)
    accuracy = max(0.7 * tolerance, 0.02 * worst)
    inner = minimize(q, surrogate, trial, penalty, accuracy)
    loss = evaluate(state, block, response, trial)
    progress.steps += 1

    size, nobs = q.counts.slots, state.linear.size
    mass, damping = surrogate.diagonal.mass, surrogate.diagonal.damping
    before = progress.loss + total_cost(q, point, penalty)
    rounding = 1e-12 * (abs(before) + response.traits.cancellation * mass)
    stands = loss + total_cost(q, trial, penalty) <= before + rounding
    left = worst_violation(q, trial, penalty)
    if surrogate.feedback.size > 0:
        # The way to a fixed point that is a saddle at fixed curvatures leads uphill.
        stands |= left < 0.9 * worst and loss < 1.1 * progress.loss

    work = 2.0 * size * (nobs + 2 * size) + row_work
    progress.wasted_work += work * (progress.steps > 1)
    stiffer = max(4.0 * damping, 1e-2 * mass)
    if stands:
        promote_spare(history)
        progress.loss, progress.n_points = loss, min(progress.n_points + 1, DEPTH)
        progress.hessian_age += 1
        # The curvatures move with the fit, so descent alone does not rule out a cycle.
        stalls = progress.steps > 3 and progress.n_points > 2 and left > 0.5 * worst
        if stalls and reverses(history, size):
            damping = min(stiffer, mass)
        elif damping > 1e-3 * mass:
            damping *= 0.9 if damping <= mass else 0.25
        else:
            damping = 0.0
        progress.drift += distance(point[COEF], trial[COEF], 1 + size)
        price = size * (size * (nobs + size) / 3.0 + row_work / 4.0)
        if progress.wasted_work > price or progress.drift > 2.0 * reach:
            progress.hessian_age = -1
    else:
        # The suspects, in turn: the extrapolation, an old Hessian, and too long a step.
        restore(q, point)
        if progress.n_points > 1:
            progress.n_points = 1
        elif progress.hessian_age > 0:
            progress.hessian_age = -1
        else:
            damping = stiffer
    set_damping(q, surrogate, damping)
    return stands, work + float(inner) * size * size


@leaf
def distance(left: Floats, right: Floats, size: int) -> float:
    """Return the largest difference among the first `size` entries."""
    largest = 0.0
    for j in range(size):
        largest = max(largest, abs(left[j] - right[j]))
    return largest


@leaf
def record(
    state: IRLSState, block: Block, point: Floats, out: IRLSOutput, index: int
) -> None:
    """Write the point that was last evaluated to a row of `out`."""
    out.intercepts[index], out.losses[index] = point[COEF, 0], state.progress.loss
    for slot in range(state.q.counts.slots):
        j = state.screen.column[slot]
        out.coefs[index, j] = point[COEF, 1 + slot]
        out.curvature[index, j] = point[CURVATURE, 1 + slot]
    scores, score = out.scores[index], state.at.score
    for i in range(scores.size):
        scores[i] = score[i]
    gradient, screen, count = out.gradient[index], state.screen, 0
    for j in range(gradient.size - 1):
        if screen.slot[j] >= 0:
            gradient[1 + j] = point[GRADIENT, 1 + screen.slot[j]]
        else:
            screen.waiting[count] = j
            count += 1
    if gradient.size:
        gradient[0], outside = total(score), screen.waiting[:count]
        correlate_each(block.columns, outside, score, gradient[0], screen.gradient)
        for place in range(count):
            gradient[1 + outside[place]] = screen.gradient[place]
    keep_as_last_fit(state)


@kernel
def follow(
    state: IRLSState,
    block: Block,
    response: Response,
    alphas: Floats,
    index: int,
    shape: Shape,
    tolerances: Floats,
    max_steps: int,
    out: IRLSOutput,
) -> tuple[int, int]:
    """Solve the alphas from `index` on; return the next index, and why it returned."""
    q, history, progress = state.q, state.history, state.progress
    may_cycle = is_concave(shape) and response.rescales_penalty
    work, look_outside = 0.0, False
    while index < alphas.size:
        if work > WORK_LIMIT:
            return index, PAUSED
        alpha, point = alphas[index], history.points[history.ages[0]]
        penalty, tolerance = Regularizer(q.groups, alpha, shape), tolerances[index]
        exhausted = progress.steps >= max_steps
        if progress.n_points == 0 or exhausted:  # The last step may have been undone.
            progress.loss, progress.n_points = (
                evaluate(state, block, response, point),
                1,
            )
            keep_as_last_fit(state)
        worst = worst_violation(q, point, penalty)

        # Looking two alphas ahead saves a step for each column that is about to enter.
        ratio = min(max(alpha / progress.last_alpha, 0.9), 1.0)
        level = alpha * ratio * ratio if worst <= tolerance else alpha
        look_outside |= worst <= tolerance
        thorough = index == 0 or block.groups.width.size * state.linear.size < TINY
        while look_outside:
            outcome = widen(state, block, response, level, tolerance, thorough)
            if outcome == LACKS_ROOM:
                return index, NEEDS_ROOM
            worst, level = worst_violation(q, point, penalty), alpha
            look_outside = outcome == TOOK_SOME and worst <= tolerance

        if worst <= tolerance or exhausted:
            if is_saturated(state):
                return index, SATURATED
            record(state, block, point, out, index)
            # After a leap the candidates are out of date, so stop speculating.
            leapt = progress.steps > LEAP and not block.complete
            progress.steps, progress.last_alpha = 0, alpha + 1e-300
            index += 1
            if leapt:
                break
        elif may_cycle and progress.steps >= PATIENCE and worst > 1e-5 * alpha > 0.0:
            return index, CYCLING
        elif progress.hessian_age < 0:
            renew_hessian(state, block, response, point, penalty)
        elif q.counts.filled < q.counts.slots:
            columns, column = block.columns, state.screen.column
            fill_panel(q, state.surrogate, response, columns, column, state.linear)
            work += (
                PANEL
                * state.linear.size
                * (q.counts.filled / 2 + response.traits.row_cost)
            )
        else:
            stands, spent = step(state, block, response, penalty, tolerance, worst)
            work += spent
            if stands:
                if alpha > 0.0 and is_chasing(state, response):
                    return index, CHASING
                look_outside = progress.steps % 4 == 3
                # One saturated step may be an overshoot; a run of them is divergence.
                saturated = is_saturated(state)
                progress.saturated_steps = (progress.saturated_steps + 1) * saturated
                if progress.saturated_steps > 3:
                    return index, SATURATED
    return index, FINISHED
