"""A damped Newton step on the groups that are non-zero, or about to be.

A group's length is smooth away from zero: it is linear along the group's direction,
and curves across it. Conjugate gradients solve for the step, so no Hessian is formed.
A group that the step would take through zero is pinned there, and the rest go on.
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
)
from robustsparse.runtime.jit import bundle, leaf

SLOPE, RIDGE = range(2)
# The damping, as a share of the diagonal: the least, and after a step that failed.
LEAST_DAMPING, FIRST_DAMPING = 1e-12, 0.02
MOST_PINNINGS, MOST_PRODUCTS = 6, 500
# A group that enters turns as stiffly as at this share of its likely length.
ENTERING = 0.3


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
    inverse: Floats  # Of the whole diagonal, the stiffness included.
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
        along = coef
        if length == 0.0:
            along, length = gradient, length_of(gradient, first, width) + 1e-300
            if length <= slope:
                continue
            likely = (length - slope) / (state.curvature[first] * (1.0 + damping))
            radius = ENTERING * likely
        stiffness = slope / radius
        for j in range(first, first + width):
            system.slots[count], system.width[count] = j, state.groups.width[j]
            system.stiffness[count], system.is_pinned[count] = stiffness, False
            for k in range(coef.shape[0]):
                unit, diagonal = along[k, j] / length, state.diagonal[k, j] + 1e-12
                added = ridge + damping * diagonal
                system.start[k, count], system.step[k, count] = coef[k, j], 0.0
                system.unit[k, count], system.added[k, count] = unit, added
                system.inverse[k, count] = 1.0 / (diagonal + added + stiffness)
                pull = slope * unit + ridge * coef[k, j]
                system.residual[k, count] = gradient[k, j] - pull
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
def precondition(system: NewtonSystem, count: int) -> float:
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
                square += residual[k, j] * residual[k, j]
        along = stiffness * pull / max(1.0 - stiffness * give, 1e-13)
        longest = max(longest, is_free * square)
        for j in range(first, first + width):
            mean = 0.0
            for k in range(n_classes):
                image[k, j] = inverse[k, j] * (residual[k, j] + along * unit[k, j])
                mean += image[k, j]
            # Coefficients sum to zero over the classes.
            mean /= n_classes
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
        if precondition(system, count) <= accuracy:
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
def pin(system: NewtonSystem, count: int) -> bool:
    """Pin the groups that pass zero, if any; `direction` then leads them back to it."""
    start, step, unit, found = system.start, system.step, system.unit, False
    for first in range(count):
        width = system.width[first]
        passes = system.stiffness[first] > 0.0 and not system.is_pinned[first]
        passes &= inner(unit, step, first, width) < -inner(unit, start, first, width)
        for j in range(first, first + width):
            system.is_pinned[j] |= passes
            found |= passes
            for k in range(step.shape[0]):
                system.direction[k, j] = -start[k, j] - step[k, j] if passes else 0.0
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
    """Overwrite the slots' coefficients with the end of the step."""
    start, step, n_classes = system.start, system.step, state.coef.shape[0]
    for slot in range(count):
        # Singular equations can leave a sum over the classes that no step would mend.
        mean = 0.0
        for k in range(n_classes):
            mean += (start[k, slot] + step[k, slot]) / n_classes
        for k in range(n_classes):
            moved = start[k, slot] + step[k, slot] - mean
            state.coef[k, system.slots[slot]] = 0.0 if system.is_pinned[slot] else moved


@leaf
def newton_step(state: ClassState, system: NewtonSystem, accuracy: float) -> None:
    """Take a step if it lowers the objective, and else damp the next one more."""
    count, progress = set_up(state, system), state.progress
    before = objective(state, system, count)
    for rounds_left in range(MOST_PINNINGS, -1, -1):
        conjugate_gradients(state, system, count, accuracy)
        if not pin(system, count) or rounds_left == 0:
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
