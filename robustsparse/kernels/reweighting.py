"""A penalised smooth loss along a stretch of alphas, by quadratic surrogates.

Each step minimises a surrogate, with the penalty's curvatures held fixed, and then
evaluates the loss exactly. A step that raises the objective is undone. The Hessian is
renewed only once the steps spent on an old one have cost as much as a new one would.
"""

import math
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.kernels.blocks import Block
from robustsparse.kernels.jit import kernel, leaf
from robustsparse.kernels.losses import (
    BINOMIAL,
    HUBER,
    LEAST_BINOMIAL_VARIANCE,
    Expansion,
    Response,
    expand,
)
from robustsparse.kernels.mixing import (
    COEF,
    CURVATURE,
    DEPTH,
    GRADIENT,
    History,
    mix,
    promote_spare,
)
from robustsparse.kernels.newton import Newton, forget_factor
from robustsparse.kernels.panels import PANEL, combine, measure, total
from robustsparse.kernels.penalties import Shape, value
from robustsparse.kernels.quadratic import (
    ENTERED,
    FILLED,
    SIZE,
    Quadratic,
    norm,
    violation,
)
from robustsparse.kernels.screening import Screen, enrol, scan
from robustsparse.kernels.surrogate import (
    DAMPING,
    MASS,
    Surrogate,
    fill_panel,
    minimize,
    set_damping,
    set_feedback,
)

# Why the kernel returned.
FINISHED, PAUSED, CRAMPED, SATURATED = range(4)
# Multiplications after which it pauses, so that Python can see Ctrl-C.
WORK_LIMIT = 5e8

# Positions in `State.counts`: points in the history (0 asks for a fresh start), steps at
# this alpha, steps since the Hessian was renewed, and saturated steps in a row.
KNOWN, STEPS, AGE, SATURATION, EVALS, RENEWALS, REJECTS, INNER = range(8)
# Positions in `State.numbers`: the loss at the newest point, the work that a new Hessian
# might have saved, the last alpha solved, and the distance that the scores have moved.
LOSS, WASTE, LAST_ALPHA, TRAVEL = range(4)


class State(NamedTuple):
    """All that the kernel needs to carry on after it has returned."""

    q: Quadratic
    newton: Newton
    screen: Screen
    surrogate: Surrogate
    history: History
    at: Expansion  # The last point evaluated.
    linear: Floats
    scanned: Floats  # The scores when the columns outside were last looked at.
    chosen: Ints  # Scratch, per slot.
    values: Floats  # Scratch, per slot.
    counts: Ints
    numbers: Floats


class Solutions(NamedTuple):
    """Output, with a row per alpha; `coefs` and `curvature` follow the block."""

    intercepts: Floats
    coefs: Floats
    losses: Floats
    scores: Floats
    curvature: Floats


@leaf
def predict(state: State, block: Block, point: Floats) -> None:
    """Overwrite `state.linear` with a point's linear predictor."""
    count = 0
    for slot in range(state.q.counts[SIZE]):
        if point[COEF, 1 + slot] != 0.0:
            state.chosen[count] = state.screen.column[slot]
            state.values[count] = point[COEF, 1 + slot]
            count += 1
    chosen = state.chosen[:count]
    combine(block.columns, chosen, state.values, point[COEF, 0], state.linear)


@leaf
def differentiate(
    state: State, block: Block, response: Response, point: Floats, first: int
) -> None:
    """Fill a point's gradient and curvature from slot `first` on, from `state.at`."""
    q, weights = state.q, state.at.working
    size, curvature = q.counts[SIZE], point[CURVATURE, 1:]
    if response.kind == BINOMIAL:
        floored, row_weights = state.linear, response.weights
        for i in range(weights.size):
            least = LEAST_BINOMIAL_VARIANCE * row_weights[i]
            floored[i] = weights[i] if weights[i] > least else least
        weights = floored
    chosen, gradient = state.screen.column[first:size], point[GRADIENT, 1 + first :]
    measure(block.columns, chosen, state.at.score, weights, gradient, curvature[first:])
    for slot in range(first, size):
        summed, rank = 0.0, 0
        for j in range(slot, slot + q.width[slot]):
            summed += curvature[j]
            rank += curvature[j] > 0.0
        for j in range(slot, slot + q.width[slot]):
            curvature[j] = summed / rank if rank and response.kind != HUBER else 1.0


@leaf
def evaluate(state: State, block: Block, response: Response, point: Floats) -> float:
    """Return the loss at a point's coefficients, and fill in the rest of it."""
    predict(state, block, point)
    loss = expand(response, state.linear, state.at)
    point[GRADIENT, 0] = total(state.at.score) if state.surrogate.has_intercept else 0.0
    differentiate(state, block, response, point, np.int64(0))
    state.counts[EVALS] += 1
    return loss


@leaf
def renew_hessian(
    state: State,
    block: Block,
    response: Response,
    point: Floats,
    alpha: float,
    shape: Shape,
) -> None:
    """Take the Hessian at a point from now on; its rows are left to fill."""
    predict(state, block, point)
    expand(response, state.linear, state.surrogate.at)
    state.surrogate.numbers[MASS] = total(state.surrogate.at.working)
    set_feedback(state.q, state.surrogate, response, point, alpha, shape)
    forget_factor(state.q, state.newton)
    state.q.counts[FILLED], state.counts[AGE], state.numbers[WASTE] = 0, 0, 0.0
    state.counts[RENEWALS] += 1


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
def reverses(history: History, size: int) -> bool:
    """Tell whether the last step undid much of the one before."""
    points, ages = history.points, history.ages
    new, old, older = (
        points[ages[0], COEF],
        points[ages[1], COEF],
        points[ages[2], COEF],
    )
    along = length = 0.0
    for j in range(1 + size):
        along += (new[j] - old[j]) * (old[j] - older[j])
        length += (old[j] - older[j]) ** 2
    return along < -0.5 * length


@leaf
def step(
    state: State,
    block: Block,
    response: Response,
    alpha: float,
    shape: Shape,
    tolerance: float,
    worst: float,
) -> float:
    """Try one step from the newest point, and return the work done."""
    q, newton, surrogate, history = (
        state.q,
        state.newton,
        state.surrogate,
        state.history,
    )
    counts, numbers = state.counts, state.numbers
    point, trial = history.points[history.ages[0]], history.points[history.ages[DEPTH]]
    mix(q, history, counts[KNOWN], alpha, shape, tolerance)
    accuracy = max(0.5 * tolerance, 0.02 * worst)
    inner = minimize(q, newton, surrogate, trial, alpha, shape, accuracy)
    loss = evaluate(state, block, response, trial)
    counts[STEPS] += 1
    counts[INNER] += inner

    size, nobs = q.counts[SIZE], state.linear.size
    mass, damping = surrogate.numbers[MASS], surrogate.numbers[DAMPING]
    work = 2.0 * size * (nobs + 2 * size) + 20.0 * nobs
    before = numbers[LOSS] + penalty(q, point, alpha, shape)
    rounding = 1e-12 * (abs(before) + (0.0 if response.kind == HUBER else mass))
    left = worst_violation(q, trial, alpha, shape)
    descends = loss + penalty(q, trial, alpha, shape) <= before + rounding
    # The way to a fixed point may lead uphill, if it is a saddle at fixed curvatures.
    if descends or (left < 0.9 * worst and surrogate.feedback.size > 0):
        promote_spare(history)
        numbers[LOSS], counts[KNOWN] = loss, min(counts[KNOWN] + 1, DEPTH)
        counts[AGE] += 1
        # The curvatures move with the fit, so descent alone does not rule out a cycle.
        if (
            counts[STEPS] > 3
            and counts[KNOWN] > 2
            and left > 0.5 * worst
            and reverses(history, size)
        ):
            damping = max(4.0 * damping, 1e-2 * mass)
        else:
            damping = 0.5 * damping if damping > 1e-3 * mass else 0.0
        numbers[WASTE] += work * (counts[STEPS] > 1)
        if numbers[WASTE] > size * size * (nobs + size) / 6.0:
            renew_hessian(state, block, response, trial, alpha, shape)
    else:
        counts[REJECTS] += 1
        restore(q, point)
        numbers[WASTE] += work
        if counts[KNOWN] > 1:
            counts[KNOWN] = 1
        elif counts[AGE] > 0:
            renew_hessian(state, block, response, point, alpha, shape)
        else:
            damping = max(4.0 * damping, 1e-2 * mass)
    set_damping(q, newton, surrogate, damping)
    return work + float(inner) * size * size


@leaf
def widen(
    state: State,
    block: Block,
    response: Response,
    alpha: float,
    tolerance: float,
    thorough: bool,
) -> int:
    """Enrol the worst violators outside the working set.

    Returns 0 if it took them all, 1 if there may be more, and -1 if it lacks room.
    """
    q, screen, history, score = state.q, state.screen, state.history, state.at.score
    first = q.counts[SIZE]
    if first == block.groups.width.size:
        return 0
    moved, weights, scanned = 0.0, response.weights, state.scanned
    for i in range(score.size):
        change = (score[i] - scanned[i]) * (1.0 / tolerance)
        moved += change * change / (weights[i] + 1e-300)
        scanned[i] = score[i]
    state.numbers[TRAVEL] += tolerance * math.sqrt(moved)
    travel, limit = state.numbers[TRAVEL], 8 + q.counts[ENTERED] // 4
    found = scan(
        block, screen, score, total(score), travel, alpha, tolerance, limit, thorough
    )
    placed = 0
    while placed < found and enrol(q, block, screen, screen.waiting[placed]):
        placed += 1
    if placed > 0:
        point = history.points[history.ages[0]]
        differentiate(state, block, response, point, first)
        for older in history.points:
            for j in range(1 + first, 1 + q.counts[SIZE]):
                older[COEF, j], older[GRADIENT, j] = 0.0, point[GRADIENT, j]
                older[CURVATURE, j] = point[CURVATURE, j]
    return -1 if placed < found else int(found == limit)


@leaf
def is_saturated(state: State, least_loss: float) -> bool:
    """Tell whether the loss has all but vanished, or the risks near underflow."""
    saturated = state.numbers[LOSS] < least_loss
    for risk in state.at.at_risk:
        saturated |= risk < 1e-100
    return saturated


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
    least_loss: float,
    out: Solutions,
) -> tuple[int, int]:
    """Solve the alphas from `index` on; return the next index, and why it returned."""
    q, history, counts, numbers = state.q, state.history, state.counts, state.numbers
    point, work = history.points[history.ages[0]], 0.0
    if counts[KNOWN] == 0:
        numbers[LOSS], counts[KNOWN] = evaluate(state, block, response, point), 1
        if counts[AGE] < 0:
            renew_hessian(state, block, response, point, alphas[index], shape)
    while index < alphas.size:
        if work > WORK_LIMIT:
            return index, PAUSED
        alpha, point = alphas[index], history.points[history.ages[0]]
        worst = worst_violation(q, point, alpha, shape)
        if worst <= tolerance:
            # Looking past the next alpha saves a step for each column that enters.
            ratio = min(max(alpha / numbers[LAST_ALPHA], 0.9), 1.0)
            more = widen(
                state, block, response, alpha * ratio**1.5, tolerance, index == 0
            )
            worst = worst_violation(q, point, alpha, shape)
            if more > 0 and worst <= tolerance:
                more = widen(state, block, response, alpha, tolerance, index == 0)
                worst = worst_violation(q, point, alpha, shape)
            if more < 0:
                return index, CRAMPED

        if worst <= tolerance or counts[STEPS] >= max_steps:
            if worst > tolerance:  # The last step may have been undone.
                evaluate(state, block, response, point)
            out.intercepts[index], out.losses[index] = point[COEF, 0], numbers[LOSS]
            for slot in range(q.counts[SIZE]):
                j = state.screen.column[slot]
                out.coefs[index, j] = point[COEF, 1 + slot]
                out.curvature[index, j] = point[CURVATURE, 1 + slot]
            scores, score = out.scores[index], state.at.score
            for i in range(score.size):
                scores[i] = score[i]
            if is_saturated(state, least_loss):
                return index, SATURATED
            counts[STEPS], numbers[LAST_ALPHA] = 0, alpha + 1e-300
            index += 1
        elif q.counts[FILLED] < q.counts[SIZE]:
            columns, column = block.columns, state.screen.column
            fill_panel(q, state.surrogate, response, columns, column, state.linear)
            work += PANEL * state.linear.size * (8 + q.counts[FILLED] / 2)
        else:
            before = history.ages[0]
            work += step(state, block, response, alpha, shape, tolerance, worst)
            if history.ages[0] != before:
                # One saturated step may be an overshoot; a run of them is divergence.
                saturated = is_saturated(state, least_loss)
                counts[SATURATION] = (counts[SATURATION] + 1) * saturated
                if counts[SATURATION] > 8:
                    return index, SATURATED
    return index, FINISHED
