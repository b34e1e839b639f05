"""The penalised multinomial loss along a segment of alphas.

Newton's method solves a convex problem, in which each group has a slope and a ridge of
its own. Those of a concave penalty depend on the fit, so they are held, and moved
towards their true values whenever that problem is nearly solved.

On tall data the steps use a stored Hessian. One is formed whenever the work that it
might have saved exceeds its price.
"""

import math
from typing import NamedTuple

from robustsparse.arrays import Floats
from robustsparse.path.classes.curvature import curvature_of, measure_links
from robustsparse.path.classes.newton import RIDGE, SLOPE, NewtonSystem, newton_step
from robustsparse.path.classes.state import (
    ClassState,
    differentiate,
    evaluate,
    inner,
    length_of,
    net_pull,
    scan,
    trusts_hessian,
    unblocked,
)
from robustsparse.penalties.regularizer import (
    Regularizer,
    excess_at_zero,
    piece_at,
    within_bounds,
)
from robustsparse.penalties.thresholds import Shape, is_concave
from robustsparse.runtime.jit import bundle, kernel, leaf

# Why the kernel returned.
FINISHED, PAUSED, NEEDS_HESSIAN, SATURATED, CYCLING = range(5)
# Multiplications after which it pauses, so that Python can see Ctrl-C.
WORK_LIMIT = 1e9
# An alpha that takes more steps than this has leapt to another branch of solutions.
LEAP = 25
# A fixed point that is still far off after this many steps is caught in a cycle.
PATIENCE = 800
# A step's equations are solved until this share of the violation is left.
FORCING = 0.1
# The held penalty moves once the violation under it is this share of its own error.
NEARLY_SOLVED = 0.3
LEAST_RELAXATION, MOST_RELAXATION = 0.01, 4.0
# Of four spells of this many steps, the second does not overshoot.
SPELL = 60


@bundle
class ClassOutput(NamedTuple):
    """Output, with a row per alpha; no scores are kept if `scores` has no rows."""

    coefs: Floats
    gradient: Floats
    curvature: Floats
    losses: Floats
    scores: Floats


@leaf
def violation(state: ClassState, first: int, penalty: Floats) -> float:
    """Return how far a group is from stationary, given its slope and ridge."""
    length, slope = state.length[first], penalty[SLOPE, first]
    if length == 0.0:
        return net_pull(state, first, 0.0) - slope
    return net_pull(state, first, slope / length + penalty[RIDGE, first])


@leaf
def worst_violation(state: ClassState, penalty: Floats) -> float:
    """Return the largest `violation` among the watched groups."""
    worst = 0.0
    for first in range(state.slots.size):
        if state.is_watched[first] and state.groups.width[first] > 0:
            worst = max(worst, violation(state, first, penalty))
    return worst


@leaf
def describe_groups(state: ClassState, penalty: Regularizer) -> None:
    """Find each watched group's length, curvature and true penalty."""
    diagonal, groups, count = state.diagonal, state.groups, 0
    for first in range(state.slots.size):
        width = groups.width[first]
        if width == 0 or not state.is_watched[first]:
            continue
        # The mean curvature serves where it only sizes a first step.
        state.length[first], summed = length_of(state.coef, first, width), 1e-14
        for j in range(first, first + width):
            for k in range(diagonal.shape[0]):
                summed += diagonal[k, j]
        state.curvature[first] = summed / (width * (diagonal.shape[0] - 1))
        is_bent = is_concave(penalty.shape) and groups.l1_weight[first] > 0.0
        if state.progress.is_ridge:
            state.curvature[first] = 1.0
        elif state.length[first] > 0.0 and (is_bent or groups.l2_weight[first] > 0.0):
            for j in range(first, first + width):
                state.slots[count] = j
                count += 1
    if count > 0:
        measure_links(state, count)
    for slot in range(count):
        if groups.width[state.slots[slot]] > 0:
            state.curvature[state.slots[slot]] = curvature_of(state, slot)
    for j in range(state.slots.size):
        if state.is_watched[j] and groups.width[j] > 0:
            piece = piece_at(penalty, j, state.length[j], state.curvature[j])
            state.wanted[SLOPE, j], state.wanted[RIDGE, j] = piece.slope, piece.ridge


@leaf
def gap_of(state: ClassState, j: int) -> float:
    """Return how much harder the true penalty pulls on a group than the held one."""
    held, wanted = state.held, state.wanted
    ridge = (wanted[RIDGE, j] - held[RIDGE, j]) * state.length[j]
    return (wanted[SLOPE, j] - held[SLOPE, j] + ridge) * state.is_watched[j]


@leaf
def relax(state: ClassState, alpha: float) -> None:
    """Move the held penalty towards the true one, as far as Aitken's rule says."""
    progress, held, wanted = state.progress, state.held, state.wanted
    along = square = 0.0
    for j in range(state.slots.size):
        gap, last = gap_of(state, j), state.last_gap[j]
        along, square = along + last * (last - gap), square + (last - gap) ** 2
        state.last_gap[j] = gap
    # A gap that grows is a fit on its way to another branch.
    share = progress.relaxation * (along / square if along > 0.0 else 2.0)
    # Overshooting can itself keep a cycle going, so a slow alpha takes rests from it.
    most = 1.0 if progress.steps // SPELL % 4 == 1 else MOST_RELAXATION
    share = progress.relaxation = min(max(share, LEAST_RELAXATION), most)
    for j in range(state.slots.size):
        slope = held[SLOPE, j] + share * (wanted[SLOPE, j] - held[SLOPE, j])
        held[SLOPE, j] = min(max(slope, 0.0), alpha * state.groups.l1_weight[j])
        ridge = held[RIDGE, j] + share * (wanted[RIDGE, j] - held[RIDGE, j])
        held[RIDGE, j] = max(ridge, wanted[RIDGE, j] / 2.0)


@leaf
def watch(state: ClassState, alpha: float, anew: bool) -> bool:
    """Watch the groups that would be non-zero at `alpha`; tell whether any is new."""
    found, groups = False, state.groups
    for first in range(state.slots.size):
        width = groups.width[first]
        if width > 0 and (anew or not state.is_watched[first]):
            pull = net_pull(state, first, 0.0)
            is_near = excess_at_zero(groups, first, alpha, pull) >= 0.0
            is_near |= inner(state.coef, state.coef, first, width) > 0.0
            found |= is_near
            for j in range(first, first + width):
                state.is_watched[j] = is_near
    return found


@leaf
def extrapolate(state: ClassState, ratio: float) -> None:
    """Carry the last move along the path on by `ratio` times itself, up to zero."""
    coef, previous = state.coef, state.previous
    for first in range(state.slots.size):
        width = state.groups.width[first]
        along = (1.0 + ratio) * inner(coef, coef, first, width)
        stays = along > ratio * inner(coef, previous, first, width)
        for j in range(first, first + width):
            for k in range(coef.shape[0]):
                ahead = coef[k, j] + ratio * (coef[k, j] - previous[k, j])
                ahead = within_bounds(state.groups, j, ahead)
                previous[k, j], coef[k, j] = coef[k, j], ahead if stays else 0.0


@leaf
def restart(state: ClassState, penalty: Regularizer) -> None:
    """Evaluate the coefficients, and hold the penalty that is true there."""
    evaluate(state)
    differentiate(state)
    describe_groups(state, penalty)
    state.progress.relaxation = 0.5
    for j in range(state.slots.size):
        state.held[SLOPE, j] = state.wanted[SLOPE, j]
        state.held[RIDGE, j], state.last_gap[j] = state.wanted[RIDGE, j], 0.0


@leaf
def record(state: ClassState, out: ClassOutput, index: int) -> None:
    """Write the point that was last evaluated to a row of `out`.

    Its gradient leaves out what the bounds take, so that the check can ignore them.
    """
    out.losses[index] = state.progress.loss
    for j in range(state.slots.size):
        out.curvature[index, j] = state.curvature[j]
    for k in range(state.coef.shape[0]):
        for j in range(state.slots.size):
            coef, gradient, pull = state.coef[k, j], state.gradient[k, j], 0.0
            if coef != 0.0 and state.groups.width[j] == 1:
                slope, ridge = state.wanted[SLOPE, j], state.wanted[RIDGE, j]
                pull = (slope / state.length[j] + ridge) * coef
            is_taken = unblocked(state, k, j, gradient - pull) == 0.0
            out.coefs[index, k, j] = coef
            out.gradient[index, k, j] = pull if is_taken else gradient
        for i in range(out.scores.shape[2]):
            out.scores[index, k, i] = state.rows.score[k, i]


@kernel
def follow(
    state: ClassState,
    system: NewtonSystem,
    alphas: Floats,
    index: int,
    shape: Shape,
    tolerance: float,
    max_steps: int,
    out: ClassOutput,
) -> tuple[int, int]:
    """Solve the alphas from `index` on; return the next index, and why it returned."""
    progress = state.progress
    progress.work = 0.0
    while index < alphas.size:
        if progress.work > WORK_LIMIT:
            return index, PAUSED
        alpha = alphas[index]
        penalty = Regularizer(state.groups, alpha, shape)
        is_on_grid = 0.0 < alpha < progress.last_alpha < 2.0 * alpha
        fall = math.log(progress.last_alpha / alpha) if is_on_grid else 0.0
        if progress.steps < 0:
            if index == 0:
                evaluate(state)
                scan(state)
            # The sequential strong rule of Tibshirani and others (2012).
            watch(state, alpha * (1.0 - min(fall, 0.2)), True)
            is_smooth = 0.0 < fall < 1.5 * progress.last_fall
            extrapolate(state, fall / progress.last_fall if is_smooth else 0.0)
            restart(state, penalty)
            progress.steps = progress.slow_steps = 0

        worst = worst_violation(state, state.wanted)
        if worst <= tolerance or progress.steps >= max_steps:
            scan(state)
            if watch(state, alpha, False):
                restart(state, penalty)
                continue
            if progress.loss < progress.least_loss:
                return index, SATURATED
            record(state, out, index)
            progress.last_fall = fall if progress.steps <= LEAP else 0.0
            progress.steps, progress.last_alpha = -1, alpha
            index += 1
            continue
        if (
            is_concave(shape)
            and progress.steps >= PATIENCE
            and worst > 1e-5 * alpha > 0
        ):
            return index, CYCLING
        if progress.wasted_work > progress.hessian_price:
            return index, NEEDS_HESSIAN
        gap = 0.0
        for j in range(state.slots.size):
            gap = max(gap, abs(gap_of(state, j)))
        left = worst_violation(state, state.held) if gap > 0.0 else worst
        if left <= NEARLY_SOLVED * gap:
            relax(state, alpha)
            left = worst_violation(state, state.held)
        accuracy = max(0.5 * min(tolerance, left), FORCING * left)
        newton_step(state, system, accuracy)
        describe_groups(state, penalty)
        if trusts_hessian(state) and worst_violation(state, state.held) > 2 * accuracy:
            progress.slow_steps += 1
            # A step reads the rows about three times.
            progress.wasted_work += 3 * state.rows.linear.size * (state.slots.size + 20)
        progress.steps += 1
    return index, FINISHED
