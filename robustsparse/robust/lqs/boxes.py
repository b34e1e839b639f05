"""Branch and bound on the coefficients, to decide if q rows fit within a target.

A fit is a point v of p + 1 homogeneous coordinates, the last of which is not
negative, and row i is within a target t when |v @ lines[:, i]| <= t v[p]. Bounded
boxes of such points cover every fit, however large its coefficients.

Each box on the stack owns a run of a shared pool, which lists the rows that it
has not decided. Over the box, a row's product is `values` give or take `widths`.
"""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.robust.lqs.chebyshev import NEGLIGIBLE, ROUNDING
from robustsparse.robust.lqs.statuses import EXHAUSTED, FOUND, FULL, OPEN, STALLED
from robustsparse.runtime.jit import kernel, leaf

# Halving a side below this would be lost to rounding.
SMALLEST_SIDE = 1e-13
# The rows that vote on the side to halve.
VOTERS = 8
# A box costs about as much as this many more rows would.
OVERHEAD = 60


class Stack(NamedTuple):
    """The boxes still to be searched, and the pool of their undecided rows."""

    centers: Floats
    radii: Floats
    starts: Ints
    sizes: Ints
    inside: Ints  # rows within the target all over the box
    rows: Ints
    values: Floats
    widths: Floats


@leaf
def lacks_rank(lines: Floats, stack: Stack, top: int, free: Floats) -> tuple[bool, int]:
    """Tell whether a box's undecided rows leave a coefficient undetermined.

    Also returns the steps spent on rows that add no rank, as most do among dummies.
    Overwrites `free`, (p + 1, p), with directions that the rows do not feel.
    """
    p = left = lines.shape[0] - 1
    for k in range(p):
        for j in range(p):
            free[k, j] = j == k
    reach, steps = free[p], 0
    for i in range(stack.starts[top], stack.starts[top] + stack.sizes[top]):
        row, pivot, length = stack.rows[i], 0, 0.0
        for k in range(left):
            reach[k] = 0.0
            for j in range(p):
                reach[k] += free[k, j] * lines[j, row]
                length += abs(free[k, j] * lines[j, row])
            pivot = k if abs(reach[k]) > abs(reach[pivot]) else pivot
        if abs(reach[pivot]) > NEGLIGIBLE + ROUNDING * length:
            left -= 1
            if left == 0:
                return False, steps
            for j in range(p):
                direction = free[pivot, j] / reach[pivot]
                for k in range(left + 1):
                    free[k, j] -= reach[k] * direction
                free[pivot, j] = free[left, j]
        else:
            steps += left * p
    return True, steps


@leaf
def admits_all(
    lines: Floats, stack: Stack, top: int, rows: Ints, target: float
) -> bool:
    """Tell whether each of `rows` may be within the target somewhere in a box."""
    p = lines.shape[0] - 1
    outer = target * (stack.centers[top, p] + stack.radii[top, p])
    for row in rows:
        value, width = 0.0, 0.0
        for j in range(p + 1):
            value += stack.centers[top, j] * lines[j, row]
            width += stack.radii[top, j] * abs(lines[j, row])
        if abs(value) - width > outer:
            return False
    return rows.size > 0


@leaf
def choose_side(lines: Floats, stack: Stack, top: int, target: float) -> int:
    """Return the axis that adds most to the widths of the undecided rows."""
    p, start, size = lines.shape[0] - 1, stack.starts[top], stack.sizes[top]
    chosen, best = 0, -1.0
    for j in range(p + 1):
        votes, own = 0.0, target if j == p else 0.0
        for i in range(start, start + size, 1 + size // VOTERS):
            votes += (abs(lines[j, stack.rows[i]]) + own) / (stack.widths[i] + 1e-300)
        if votes * stack.radii[top, j] > best:
            chosen, best = j, votes * stack.radii[top, j]
    return chosen


@leaf
def count_rows(
    values: Floats,
    widths: Floats,
    slopes: Floats,
    shift: float,
    outer: float,
    central: float,
) -> tuple[int, int]:
    """Count the rows that may be inside in half a box, and those in at its centre."""
    possible, actual, radius = 0, 0, abs(shift)
    for i in range(values.size):
        size = abs(values[i] + shift * slopes[i])
        possible += size - (widths[i] - radius * abs(slopes[i])) <= outer
        actual += size <= central
    return possible, actual


@leaf
def push_half(
    stack: Stack,
    parent: int,
    child: int,
    axis: int,
    shift: float,
    target: float,
    slopes: Floats,
) -> None:
    """Write half of a box at `child`, which is the box's own place or the next."""
    p, radius = stack.centers.shape[1] - 1, abs(shift)
    for j in range(p + 1):
        stack.centers[child, j] = stack.centers[parent, j] + (j == axis) * shift
        stack.radii[child, j] = stack.radii[parent, j] - (j == axis) * radius
    outer = target * (stack.centers[child, p] + stack.radii[child, p])
    inner = target * (stack.centers[child, p] - stack.radii[child, p])

    source, size = np.uint64(stack.starts[parent]), np.uint64(stack.sizes[parent])
    start = end = source if child == parent else source + size
    inside = stack.inside[parent]
    for i in range(size):
        value = stack.values[source + i] + shift * slopes[i]
        width = stack.widths[source + i] - radius * abs(slopes[i])
        stack.rows[end] = stack.rows[source + i]
        stack.values[end], stack.widths[end] = value, width
        sure = abs(value) + width < inner
        inside += sure
        end += np.uint64((abs(value) - width <= outer) > sure)
    stack.starts[child], stack.sizes[child] = start, end - start
    stack.inside[child] = inside


@kernel
def search_boxes(
    lines: Floats,
    stack: Stack,
    keep: int,
    clash: Ints,
    target: float,
    enough: float,
    top: int,
    budget: int,
    point: Floats,
) -> tuple[int, int, int]:
    """Halve the boxes from `top` down, for about `budget` steps.

    Returns the outcome, the top of the stack and the steps taken. `FOUND` overwrites
    `point` with one where `keep` rows are within `enough`, which lies a little above
    the target so that the halving ends. `clash` lists rows that no fit has all within
    the target, or is empty. Overwrites `stack`.
    """
    p, steps = lines.shape[0] - 1, 0
    slopes, free = np.empty(lines.shape[1]), np.empty((p + 1, p))
    while top >= 0:
        start, size = stack.starts[top], stack.sizes[top]
        if steps >= budget:
            return OPEN, top, steps
        if top + 1 == stack.sizes.size or start + 2 * size > stack.rows.size:
            return FULL, top, steps
        steps += size + OVERHEAD
        needed = keep - stack.inside[top]
        # Without these two tests, dummies would leave endless thin strings of boxes:
        # along a flat optimum, and out to infinity. Some optimum has full rank.
        is_idle = size == needed and admits_all(lines, stack, top, clash, target)
        if not is_idle and stack.centers[top, p] == stack.radii[top, p]:  # Unbounded.
            is_idle, spent = lacks_rank(lines, stack, top, free)
            steps += spent
        if is_idle:
            top -= 1
            continue
        axis = choose_side(lines, stack, top, target)
        radius = stack.radii[top, axis] / 2
        if radius < SMALLEST_SIDE:
            return STALLED, top, steps
        for i in range(size):
            slopes[i] = lines[axis, np.uint64(stack.rows[np.uint64(start + i)])]

        values = stack.values[start : start + size]
        widths = stack.widths[start : start + size]
        halves, shift, most = 0, 0.0, -1
        for side in range(2):
            move = radius if side else -radius
            middle = stack.centers[top, p] + (axis == p) * move
            outer = target * (middle + stack.radii[top, p] - (axis == p) * radius)
            possible, actual = count_rows(
                values, widths, slopes, move, outer, enough * middle
            )
            if actual >= needed:
                for j in range(p + 1):
                    point[j] = stack.centers[top, j] + (j == axis) * move
                return FOUND, top, steps
            halves += possible >= needed
            if possible > most:
                shift, most = move, possible

        # The more promising half goes on top, and the box's own place is filled last.
        for place in range(halves - 1, -1, -1):
            push_half(stack, top, top + place, axis, shift, target, slopes)
            shift = -shift
        top += halves - 1
    return EXHAUSTED, top, steps
