"""A damped Newton step on the groups that are non-zero, or about to be.

A group's length is smooth away from zero: it is linear along the group's direction,
and curves across it. Conjugate gradients solve for the step, so nothing is factorised.
A group that the step would take through zero is pinned there, and the rest go on. So
is a coefficient that it would take past a bound.
"""

import math
from typing import NamedTuple

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.linalg.vectors import add_multiple, dot
from robustsparse.path.classes.state import (
    ClassState,
    differentiate,
    evaluate,
    inner,
    length_of,
    multiply_hessian,
    net_pull,
    unblocked,
)
from robustsparse.penalties.regularizer import Groups, is_blocked, within_bounds
from robustsparse.runtime.jit import bundle, leaf

SLOPE, RIDGE = range(2)
# The damping, as a share of the diagonal: the least, and after a step that failed.
LEAST_DAMPING, FIRST_DAMPING = 1e-12, 0.02
MOST_PINNINGS, MOST_PRODUCTS = 6, 500
# A group that enters turns as stiffly as at this share of its likely length.
ENTERING = 0.3
HUGE = 1e300


@bundle
class NewtonSystem(NamedTuple):
    """The equations for a step, by class and slot."""

    slots: Ints
    width: Ints  # As in `Groups`.
    is_pinned: Bools
    stiffness: Floats  # The penalty's curvature across each group's direction.
    start: Floats
    unit: Floats  # Each group's direction.
    added: Floats  # To the Hessian's diagonal: the ridge and the damping.
    inverse: Floats  # Of the whole diagonal, the stiffness included; 0 at a bound.
    step: Floats
    residual: Floats
    direction: Floats
    image: Floats


@leaf
def set_up(state: ClassState, system: NewtonSystem) -> int:
    """Write the equations at the present fit, and return the number of slots."""
    coef, gradient, damping, count = (
        state.coef,
        state.gradient,
        state.progress.damping,
        0,
    )
    for first in range(state.slots.size):
        width = state.groups.width[first]
        if width == 0 or not state.is_watched[first]:
            continue
        slope, ridge = state.held[SLOPE, first], state.held[RIDGE, first]
        length = radius = state.length[first]
        enters = length == 0.0
        if enters:
            length = net_pull(state, first, 0.0) + 1e-300
            if length <= slope:
                continue
            likely = (length - slope) / (state.curvature[first] * (1.0 + damping))
            radius = ENTERING * likely
        stiffness = slope / radius
        for j in range(first, first + width):
            system.slots[count], system.width[count] = j, state.groups.width[j]
            system.stiffness[count], system.is_pinned[count] = stiffness, False
            for k in range(coef.shape[0]):
                along = unblocked(state, k, j, gradient[k, j]) if enters else coef[k, j]
                unit, diagonal = along / length, state.diagonal[k, j] + 1e-12
                added = ridge + damping * diagonal
                system.start[k, count], system.step[k, count] = coef[k, j], 0.0
                system.unit[k, count], system.added[k, count] = unit, added
                residual = gradient[k, j] - slope * unit - ridge * coef[k, j]
                is_free = not is_blocked(state.groups, j, coef[k, j], residual)
                system.inverse[k, count] = is_free / (diagonal + added + stiffness)
                system.residual[k, count] = residual
            count += 1
    return count


@leaf
def multiply(state: ClassState, system: NewtonSystem, count: int) -> None:
    """Overwrite `image` with the system's matrix times `direction`."""
    direction, image, unit = system.direction, system.image, system.unit
    multiply_hessian(state, system.slots[:count], direction, image)
    for first in range(count):
        width, stiffness = system.width[first], system.stiffness[first]
        along = inner(unit, direction, first, width)
        for j in range(first, first + width):
            for k in range(image.shape[0]):
                across = direction[k, j] - along * unit[k, j]
                image[k, j] += system.added[k, j] * direction[k, j] + stiffness * across


@leaf
def precondition(groups: Groups, system: NewtonSystem, count: int) -> float:
    """Solve each group's own equations into `image`; return the longest residual.

    The Hessian counts as diagonal, so Sherman and Morrison's formula does it.
    """
    residual, image = system.residual, system.image
    unit, inverse, longest = system.unit, system.inverse, 0.0
    n_classes = image.shape[0]
    for first in range(count):
        width, stiffness = system.width[first], system.stiffness[first]
        is_free = 0.0 if system.is_pinned[first] else 1.0
        pull = give = square = 0.0
        for j in range(first, first + width):
            for k in range(n_classes):
                pull += unit[k, j] * inverse[k, j] * residual[k, j]
                give += unit[k, j] * inverse[k, j] * unit[k, j]
                square += residual[k, j] * residual[k, j] * (inverse[k, j] > 0.0)
        along = stiffness * pull / max(1.0 - stiffness * give, 1e-13)
        longest = max(longest, is_free * square)
        for j in range(first, first + width):
            mean = 0.0
            for k in range(n_classes):
                image[k, j] = inverse[k, j] * (residual[k, j] + along * unit[k, j])
                mean += image[k, j]
            # Coefficients sum to zero over the classes, unless they have bounds.
            column = system.slots[j]
            is_open = groups.lower[column] < -HUGE and groups.upper[column] > HUGE
            mean *= is_open / n_classes
            for k in range(n_classes):
                image[k, j] = is_free * (image[k, j] - mean)
    return math.sqrt(longest)


@leaf
def dot_slots(left: Floats, right: Floats, count: int) -> float:
    """Return the inner product of two arrays' first `count` slots."""
    result = 0.0
    for k in range(left.shape[0]):
        result += dot(left[k], right[k], count)
    return result


@leaf
def move(system: NewtonSystem, distance: float, count: int) -> None:
    """Add a multiple of `direction` to the step, after `multiply`."""
    for k in range(system.step.shape[0]):
        add_multiple(distance, system.direction[k], system.step[k], count)
        add_multiple(-distance, system.image[k], system.residual[k], count)


@leaf
def conjugate_gradients(
    state: ClassState, system: NewtonSystem, count: int, accuracy: float
) -> None:
    """Improve the step until no free group's residual is longer than `accuracy`."""
    direction, image, last = system.direction, system.image, math.inf
    for _ in range(min(3 * count * image.shape[0], MOST_PRODUCTS)):
        if precondition(state.groups, system, count) <= accuracy:
            return
        size = dot_slots(system.residual, image, count)
        for k in range(image.shape[0]):
            for j in range(count):
                direction[k, j] = image[k, j] + size / last * direction[k, j]
        multiply(state, system, count)
        curvature = dot_slots(direction, image, count)
        if not (curvature > 0.0 and size > 0.0):
            return
        move(system, size / curvature, count)
        last = size


@leaf
def pin(groups: Groups, system: NewtonSystem, count: int) -> bool:
    """Pin what passes zero or a bound, if any; `direction` then leads it back there."""
    start, step, unit, found = system.start, system.step, system.unit, False
    for first in range(count):
        width = system.width[first]
        passes = system.stiffness[first] > 0.0 and not system.is_pinned[first]
        passes &= inner(unit, step, first, width) < -inner(unit, start, first, width)
        for j in range(first, first + width):
            system.is_pinned[j] |= passes
            found |= passes
            for k in range(step.shape[0]):
                end = start[k, j] + step[k, j]
                goal = 0.0 if passes else end
                if system.inverse[k, j] > 0.0 and not system.is_pinned[j]:
                    goal = within_bounds(groups, system.slots[j], end)
                    if goal != end:
                        system.inverse[k, j], found = 0.0, True
                system.direction[k, j] = goal - end
    return found


@leaf
def objective(state: ClassState, system: NewtonSystem, count: int) -> float:
    """Return the loss, plus the penalty that is held on the slots."""
    result = state.progress.loss
    for first in system.slots[:count]:
        length = length_of(state.coef, first, state.groups.width[first])
        slope, ridge = state.held[SLOPE, first], state.held[RIDGE, first]
        result += length * (slope + ridge * length / 2.0)
    return result


@leaf
def take_step(state: ClassState, system: NewtonSystem, count: int) -> None:
    """Overwrite the slots' coefficients with the end of the step.

    Adding one number to every class changes only the penalty. So each column is shifted
    until it sums to zero, or meets a bound.
    """
    coef, groups, n_classes = state.coef, state.groups, state.coef.shape[0]
    for slot in range(count):
        j = system.slots[slot]
        lower, upper = groups.lower[j], groups.upper[j]
        mean, least, most = 0.0, HUGE, -HUGE
        for k in range(n_classes):
            end = system.start[k, slot] + system.step[k, slot]
            if system.inverse[k, slot] == 0.0:
                end = lower if end - lower < upper - end else upper
            coef[k, j] = end = 0.0 if system.is_pinned[slot] else end
            mean, least, most = mean + end / n_classes, min(least, end), max(most, end)
        shift = min(max(mean, most - upper), least - lower)
        for k in range(n_classes):
            end = coef[k, j] - shift
            beyond = end * (1.0 + 1e-14)  # Rounding must not leave it just short.
            bounded = within_bounds(groups, j, beyond)
            coef[k, j] = end if bounded == beyond else bounded


@leaf
def newton_step(state: ClassState, system: NewtonSystem, accuracy: float) -> None:
    """Take a step if it lowers the objective, and else damp the next one more."""
    count, progress = set_up(state, system), state.progress
    before = objective(state, system, count)
    for rounds_left in range(MOST_PINNINGS, -1, -1):
        conjugate_gradients(state, system, count, accuracy)
        if not pin(state.groups, system, count) or rounds_left == 0:
            break
        multiply(state, system, count)
        move(system, 1.0, count)
    take_step(state, system, count)
    evaluate(state)
    if objective(state, system, count) <= before * (1.0 + 1e-13):
        progress.damping = max(progress.damping / 5.0, LEAST_DAMPING)
        differentiate(state)
        return
    for k in range(state.coef.shape[0]):
        for slot in range(count):
            state.coef[k, system.slots[slot]] = system.start[k, slot]
    evaluate(state)
    progress.damping = min(max(10.0 * progress.damping, FIRST_DAMPING), 1e12)
