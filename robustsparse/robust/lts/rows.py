"""Branch and bound on the rows, to decide if h of them fit within a sum of squares.

Adding a row never lowers the least sum of squares of a set, so a set that has passed
the limit needs no more rows. A set is held as R in the QR factorisation of its [X y].
"""

import math
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.proofs.statuses import EXHAUSTED, FOUND, OPEN
from robustsparse.robust.lqs.chebyshev import NEGLIGIBLE, ROUNDING
from robustsparse.runtime.jit import bundle, kernel, leaf

# The steps that one plane rotation counts for.
ROTATION_STEPS = 20


@bundle
class RowTree(NamedTuple):
    """The data, and the path from the root with an entry for each depth."""

    lines: Floats  # (p + 1, n), with identical rows next to each other
    turn: Floats  # a rotation of the design's axes
    turned: Floats  # the lines after it, of which the triangles are made
    twins: Ints  # a label that identical rows share
    triangles: Floats
    places: Ints  # the next candidate to try
    scratch: Floats


@leaf
def copy_triangle(source: Floats, target: Floats) -> None:
    """Overwrite one triangle with another."""
    for j in range(len(source)):
        for k in range(len(source)):
            target[j, k] = source[j, k]


@leaf
def add_row(tree: RowTree, triangle: Floats, row: int) -> None:
    """Rotate a row into a triangle, whose last entry is the root of the squares."""
    work, p, length = tree.scratch, len(triangle) - 1, 0.0
    for j in range(p + 1):
        work[j] = tree.turned[j, row]
        length += abs(work[j]) * (j < p)
    noise = NEGLIGIBLE + ROUNDING * length
    for j in range(p):
        pivot, entry = triangle[j, j], work[j]
        if pivot == 0.0 and abs(entry) <= noise:
            continue
        size = math.sqrt(pivot * pivot + entry * entry)
        cosine, sine, triangle[j, j] = pivot / size, entry / size, size
        for k in range(j + 1, p + 1):
            upper, lower = triangle[j, k], work[k]
            triangle[j, k] = cosine * upper + sine * lower
            work[k] = cosine * lower - sine * upper
    triangle[p, p] = math.sqrt(triangle[p, p] ** 2 + work[p] ** 2)


@leaf
def extend_sets(
    tree: RowTree, candidates: Ints, need: int, limit: float, depth: int, budget: int
) -> tuple[int, int, int]:
    """Try each way of adding `need` candidates to the set at depth 0.

    Returns the outcome, the depth to resume from and the steps taken. After `FOUND`,
    the set at depth `need` is within the limit, and would be tried again.
    """
    p, steps = len(tree.lines) - 1, 0
    while depth >= 0:
        if steps >= budget:
            return OPEN, depth, steps
        place = tree.places[depth]
        if candidates.size - place < need - depth:
            depth -= 1
            continue
        row, child = candidates[place], tree.triangles[depth + 1]
        copy_triangle(tree.triangles[depth], child)
        add_row(tree, child, row)
        steps += ROTATION_STEPS * (p + 1)
        is_within = child[p, p] ** 2 <= limit
        if is_within and depth + 1 == need:
            return FOUND, depth, steps
        # Of identical rows, the earlier are taken first.
        after = place + 1
        while after < candidates.size and (
            tree.twins[candidates[after]] == tree.twins[row]
        ):
            after += 1
        tree.places[depth] = after
        if is_within:
            depth += 1
            tree.places[depth] = place + 1
    return EXHAUSTED, depth, steps


@kernel
def search_rows(
    tree: RowTree, keep: int, limit: float, depth: int, budget: int
) -> tuple[int, int, int]:
    """Run `extend_sets` on all rows."""
    return extend_sets(tree, np.arange(tree.twins.size), keep, limit, depth, budget)
