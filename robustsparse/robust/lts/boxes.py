"""Branch and bound on the coefficients, to decide if h rows fit within a limit.

A fit is a point v of p + 1 homogeneous coordinates, and row i's residual is
v @ lines[:, i] / v[p]. Over a box, that product is `values` give or take `widths`.

Rows that are among the h nearest all over a box join one exact quadratic, and rows that
never are leave. Only the others are bounded one by one, so the bound's error falls with
the square of the box's size. The last few are decided by trying every choice.
"""

import math
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.linalg.order import select
from robustsparse.proofs.statuses import EXHAUSTED, FOUND, OPEN, STALLED
from robustsparse.proofs.sweep import SAFETY, SMALLEST_SIDE
from robustsparse.robust.lts.rows import (
    ROTATION_STEPS,
    RowTree,
    add_row,
    copy_triangle,
    extend_sets,
)
from robustsparse.runtime.jit import bundle, kernel, leaf

# The rows that vote on the side to halve.
VOTERS = 8
# A row votes as if wider by this share of the box, or one that no slope moves would
# outvote all others.
THIN = 0.05
# The steps that a box, and each of its rows, counts for.
BOX_STEPS = 300
ROW_STEPS = 10
SWEEPS = 2
# The undecided rows are tried in every way once they have at most this many subsets.
FEW_CHOICES = 32


@bundle
class TrimmedStack(NamedTuple):
    """The boxes still to be searched, and the pool of their undecided rows."""

    boxes: Floats
    triangles: Floats  # of the rows that are in
    needs: Ints  # how many more must join them
    starts: Ints
    sizes: Ints
    rows: Ints
    values: Floats
    widths: Floats


@leaf
def least_squares_in_box(
    tree: RowTree, triangle: Floats, box: Floats, scratch: Floats
) -> float:
    """Return a lower bound on |Rv|^2 over a box, and leave its slopes in `scratch[0]`.

    For any unit vector e, |Rv| is at least e'Rv, whose least value is at a corner.
    Coordinate descent finds a good e.
    """
    size, point, image = len(triangle), scratch[0], scratch[1]
    root = scratch[2:]
    for j in range(size):
        for k in range(size):
            total = 0.0
            for m in range(j, size):
                total += triangle[j, m] * tree.turn[m, k]
            root[j, k] = total
    for j in range(size):
        point[j], image[j] = box[0, j], 0.0
        for k in range(size):
            image[j] += root[j, k] * box[0, k]
    for _ in range(SWEEPS):
        for j in range(size):
            slope, curvature = 0.0, 1e-300
            for k in range(size):
                slope += root[k, j] * image[k]
                curvature += root[k, j] ** 2
            move = point[j] - slope / curvature - box[0, j]
            move = box[0, j] + min(max(move, -box[1, j]), box[1, j]) - point[j]
            point[j] += move
            for k in range(size):
                image[k] += move * root[k, j]
    least, length = 0.0, 1e-300
    for j in range(size):
        length += image[j] ** 2
    for j in range(size):
        slope, rounding = 0.0, 0.0
        for k in range(size):
            slope += root[k, j] * image[k]
            rounding += SAFETY * abs(root[k, j] * image[k])
        least += slope * box[0, j] - abs(slope) * box[1, j]
        least -= rounding * (abs(box[0, j]) + box[1, j])
        point[j] = slope
    return (max(least, 0.0) / math.sqrt(length)) ** 2


@leaf
def decide_rows(
    tree: RowTree,
    stack: TrimmedStack,
    top: int,
    limit: float,
    sizes: Floats,
    scratch: Floats,
) -> bool:
    """Bound a box and tell whether it is still open. If so, decide some rows."""
    box, triangle, p = stack.boxes[top], stack.triangles[top], len(tree.lines) - 1
    start, size, need = stack.starts[top], stack.sizes[top], stack.needs[top]
    values, widths = stack.values[start:], stack.widths[start:]
    room = limit * (box[0, p] + box[1, p]) ** 2
    room -= least_squares_in_box(tree, triangle, box, scratch)
    if room < 0 or size == need:
        return room >= 0
    for i in range(size):
        sizes[i] = max(abs(values[i]) - widths[i], 0.0)
    first_out, squares, count = select(sizes, size, need), 0.0, 0
    for i in range(size):
        squares += sizes[i] ** 2 if sizes[i] < first_out else 0.0
        count += sizes[i] < first_out
    spare = room - squares - (need - count) * first_out**2
    if spare < 0:
        return False
    for i in range(size):
        sizes[i] = abs(values[i]) + widths[i]
    # A further row is never among the nearest, or costs too much in place of another.
    last_in = min(select(sizes, size, need - 1), math.sqrt(spare + first_out**2))
    last_in *= 1 + SAFETY
    rows, end = stack.rows[start:], 0
    for i in range(size):
        value, width, row = values[i], widths[i], rows[i]
        if abs(value) + width < first_out:
            add_row(tree, triangle, row)
            need -= 1
        else:
            rows[end], values[end], widths[end] = row, value, width
            end += abs(value) - width <= last_in
    stack.sizes[top], stack.needs[top] = end, need
    return end >= need


@leaf
def has_few_choices(twins: Ints, rows: Ints) -> bool:
    """Tell whether these rows have few subsets, or are copies of only two."""
    choices, kinds, run = 1, 0, 0
    for i in range(rows.size):
        run += 1
        if i + 1 == rows.size or twins[rows[i + 1]] != twins[rows[i]]:
            choices, kinds, run = choices * (run + 1), kinds + 1, 0
            if kinds > 2 and choices > FEW_CHOICES:
                return False
    return True


@leaf
def lacks_rank(tree: RowTree, triangle: Floats, rows: Ints) -> bool:
    """Tell whether a set and all of these rows leave a coefficient undetermined."""
    joined = tree.triangles[0]
    copy_triangle(triangle, joined)
    added = 0
    for j in range(len(joined) - 1):
        while joined[j, j] == 0.0:
            if added == rows.size:
                return True
            add_row(tree, joined, rows[added])
            added += 1
    return False


@leaf
def choose_side(lines: Floats, stack: TrimmedStack, top: int, typical: float) -> int:
    """Return the axis that adds most to the widths of the undecided rows."""
    p, start, size = len(lines) - 1, stack.starts[top], stack.sizes[top]
    chosen, best, floor = 0, -1.0, 0.0
    for j in range(p + 1):
        floor += THIN * stack.boxes[top, 1, j]
    for stride in (1 + size // VOTERS, 1):
        for j in range(p + 1):
            votes, own = 0.0, typical if j == p else 0.0
            for i in range(start, start + size, stride):
                votes += (abs(lines[j, stack.rows[i]]) + own) / (
                    stack.widths[i] + floor
                )
            if votes * stack.boxes[top, 1, j] > best:
                chosen, best = j, votes * stack.boxes[top, 1, j]
        if best > THIN:  # Else the rows that matter had no vote.
            break
    return chosen


@leaf
def halve(
    lines: Floats, stack: TrimmedStack, top: int, axis: int, shift: float
) -> None:
    """Put the half towards `shift` on top of the stack, and the other below it."""
    start, size, radius = stack.starts[top], stack.sizes[top], abs(shift)
    box, child = stack.boxes[top], stack.boxes[top + 1]
    box[1, axis] -= radius
    for j in range(len(lines)):
        child[0, j], child[1, j] = box[0, j], box[1, j]
    box[0, axis] -= shift
    child[0, axis] += shift
    copy_triangle(stack.triangles[top], stack.triangles[top + 1])
    stack.starts[top + 1], stack.sizes[top + 1] = start + size, size
    stack.needs[top + 1] = stack.needs[top]
    for i in range(start, start + size):
        slope = lines[axis, stack.rows[i]]
        stack.rows[i + size] = stack.rows[i]
        stack.widths[i + size] = stack.widths[i] = stack.widths[i] - radius * abs(slope)
        stack.values[i + size] = stack.values[i] + shift * slope
        stack.values[i] -= shift * slope


@leaf
def plant(lines: Floats, stack: TrimmedStack, box: Floats, keep: int) -> None:
    """Make this box the only one on the stack, with every row undecided."""
    stack.starts[0], stack.sizes[0], stack.needs[0] = 0, lines.shape[1], keep
    for i in range(lines.shape[1]):
        stack.rows[i], stack.values[i], stack.widths[i] = i, 0.0, 0.0
    for j in range(len(lines)):
        stack.boxes[0, 0, j], stack.boxes[0, 1, j] = box[0, j], box[1, j]
        radius = box[1, j] + SAFETY * (abs(box[0, j]) + box[1, j])
        for k in range(len(lines)):
            stack.triangles[0, j, k] = 0.0
        for i in range(lines.shape[1]):
            stack.values[i] += box[0, j] * lines[j, i]
            stack.widths[i] += radius * abs(lines[j, i])


@kernel
def search_trimmed_boxes(
    tree: RowTree,
    stack: TrimmedStack,
    hand: Floats,
    keep: int,
    limit: float,
    budget: int,
) -> tuple[int, int, int, int]:
    """Halve the boxes of `hand`, from the last, for about `budget` steps.

    Returns the outcome, the numbers of boxes left in `hand` and on the stack, and the
    steps taken. After `FOUND`, the first of the tree's triangles is within the limit.
    """
    lines, p = tree.lines, len(tree.lines) - 1
    sizes, scratch = np.empty(lines.shape[1]), np.empty((p + 3, p + 1))
    waiting, top, steps = len(hand), -1, 0
    while top >= 0 or waiting:
        if top < 0:
            waiting, top = waiting - 1, 0
            plant(lines, stack, hand[waiting], keep)
        start, size, before = stack.starts[top], stack.sizes[top], stack.needs[top]
        if top + 1 == len(stack.boxes) or start + 2 * size > stack.rows.size:
            return OPEN, waiting, top + 1, steps
        is_open = decide_rows(tree, stack, top, limit, sizes, scratch)
        box, triangle, need = stack.boxes[top], stack.triangles[top], stack.needs[top]
        rows = stack.rows[start : start + stack.sizes[top]]
        steps += BOX_STEPS + ROW_STEPS * size + ROTATION_STEPS * p * (before - need)
        if is_open and (need in (0, rows.size) or has_few_choices(tree.twins, rows)):
            copy_triangle(triangle, tree.triangles[0])
            tree.places[0], is_open = 0, False
            outcome = FOUND if triangle[p, p] ** 2 <= limit else EXHAUSTED
            if need and outcome == FOUND:
                outcome, _, spent = extend_sets(tree, rows, need, limit, 0, 2**62)
                steps += spent
            if outcome == FOUND:
                copy_triangle(tree.triangles[need], tree.triangles[0])
                return FOUND, waiting, top + 1, steps
        # Dummies would leave a string of boxes out to infinity, but some optimum has
        # full rank.
        if not is_open or lacks_rank(tree, triangle, rows):
            top -= 1
            continue
        axis = choose_side(lines, stack, top, math.sqrt(limit / keep))
        radius = box[1, axis] / 2
        if radius < SMALLEST_SIDE:
            return STALLED, waiting, top + 1, steps
        halve(lines, stack, top, axis, -radius if scratch[0, axis] > 0 else radius)
        top += 1
        if steps >= budget:
            return OPEN, waiting, top + 1, steps
    return EXHAUSTED, 0, 0, steps
