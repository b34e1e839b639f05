"""Branch and bound on the inliers, to decide if q rows fit within a target.

A node at depth d has d rows that are in, and candidates that may yet join them. It
owns a tableau (see `chebyshev`) whose columns are the column of zeros, the rows that
are in, and the candidates. Two more lines hold each column's row and its priority.

The rows are split into blocks, with quotas chosen so that any q rows meet the quota
of some block. The search takes one block at a time, and branches inside it until its
quota is in. From then on, that block can supply one row less than its quota.
"""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.proofs.statuses import EXHAUSTED, FOUND, FULL, OPEN
from robustsparse.robust.lqs.chebyshev import (
    NEGLIGIBLE,
    ROUNDING,
    fit_minimax,
    padded,
    raise_rank,
)
from robustsparse.runtime.jit import kernel, leaf

# Lines of a tableau, counted from line p.
ROW, PRIORITY = 1, 2
# Priorities start as a share of the target, below one. These are added to them.
OUTSIDE, INDEPENDENT, IN_BLOCK = 1.0, 2.0, 4.0
DROPPED = -1.0
# A node costs about as much as this many more columns would.
OVERHEAD = 40


class Nodes(NamedTuple):
    """The path from the root, with one entry of each array for each depth."""

    tableaus: Floats
    sizes: Ints  # columns in use
    references: Ints
    signs: Floats
    alive: Ints  # rows in or candidate, by block


class Blocks(NamedTuple):
    """The blocks, and the one whose turn it is."""

    of_row: Ints
    limits: Ints  # the most inliers that each can hold
    current: int
    quota: int


@leaf
def has_enough(alive: Ints, blocks: Blocks, keep: int) -> bool:
    """Tell whether the rows left can meet the current quota and the total."""
    total = 0
    for block in range(alive.size):
        limit = blocks.limits[block]
        total += alive[block] if alive[block] < limit else limit
    return total >= keep and alive[blocks.current] >= blocks.quota


@leaf
def rate_independent(
    tableau: Floats, size: int, signs: Floats, scratch: Floats
) -> None:
    """Rate the rows while the basis has empty slots, the best pivots highest."""
    p = signs.size - 1
    length, reach = scratch[0], scratch[1]
    for i in range(padded(size)):
        reach[i] = 0.0
    for j in range(p):
        if signs[j] == 0.0:
            for i in range(padded(size)):
                coordinate = abs(tableau[j, i])
                reach[i] = coordinate if coordinate > reach[i] else reach[i]
    for i in range(padded(size)):
        if reach[i] > NEGLIGIBLE + ROUNDING * length[i]:
            tableau[p + PRIORITY, i] = INDEPENDENT + reach[i] / (1.0 + reach[i])


@leaf
def rate_rows(
    tableau: Floats,
    size: int,
    reference: Ints,
    signs: Floats,
    level: float,
    target: float,
    scratch: Floats,
) -> None:
    """Give each row a priority: how near it is to being dropped, or `DROPPED`.

    With row i in, the level is at least |e_i + s e| / (1 + |s| + sum_j |a_ji + s a_j|)
    for any s, where (a, e) is the extra row's column. The best s is a weighted
    quantile of the ratios; a guess at it costs a tenth as much, and vectorises.
    Leaves the residuals in `scratch[2]`.
    """
    p, width = signs.size - 1, padded(size)
    extra = reference[p]
    length, step, resid, total = scratch[0], scratch[1], scratch[2], scratch[3]
    mass = 1.0
    for i in range(width):
        length[i] = step[i] = total[i] = 0.0
    for j in range(p):
        sign = signs[j]
        mass += abs(tableau[j, extra])
        for i in range(width):
            length[i] += abs(tableau[j, i])
            step[i] += sign * tableau[j, i]

    share = level / target
    skew, unit = 0.8 * share / np.sqrt(1.02 - share), signs[p] / mass
    for i in range(width):
        resid[i] = tableau[p, i] + level * step[i]
        step[i] = unit * (step[i] + (skew if resid[i] > 0.0 else -skew) * length[i])
    if extra > 0:
        for j in range(p):
            factor = tableau[j, extra]
            for i in range(width):
                total[i] += abs(tableau[j, i] + step[i] * factor)

    offset, inverse = tableau[p, extra], 1.0 / target
    for i in range(width):
        plain = abs(tableau[p, i]) / (1.0 + length[i])
        mixed = abs(tableau[p, i] + step[i] * offset) / (1.0 + abs(step[i]) + total[i])
        bound = (mixed if extra > 0 and mixed > plain else plain) * inverse
        priority = bound + (OUTSIDE if abs(resid[i]) > target else 0.0)
        tableau[p + PRIORITY, i] = DROPPED if bound >= 1.0 else priority


@leaf
def is_deficient(signs: Floats) -> bool:
    """Tell whether the basis has an empty slot."""
    empty = False
    for j in range(signs.size):
        empty |= signs[j] == 0.0
    return empty


@leaf
def move_column(tableau: Floats, source: int, target: int) -> None:
    """Overwrite one column with another."""
    for j in range(tableau.shape[0]):
        tableau[j, np.uint64(target)] = tableau[j, np.uint64(source)]


@leaf
def choose_row(nodes: Nodes, depth: int, blocks: Blocks, keep: int) -> int:
    """Return the column of the candidate to branch on, or 0 if the node is done."""
    tableau, size = nodes.tableaus[depth], nodes.sizes[depth]
    if size == depth + 1 or not has_enough(nodes.alive[depth], blocks, keep):
        return 0
    p = tableau.shape[0] - 3
    bonus = IN_BLOCK if depth < blocks.quota else 0.0
    chosen, best = np.int64(0), -np.inf
    for i in range(np.uint64(depth + 1), np.uint64(size)):
        block = blocks.of_row[np.uint64(tableau[p + ROW, i])]
        priority = tableau[p + PRIORITY, i] + (block == blocks.current) * bonus
        if priority > best:
            chosen, best = np.int64(i), priority
    # Some optimal fit has inliers of full rank, so other sets need no visit.
    if best < INDEPENDENT and is_deficient(nodes.signs[depth]):
        return 0
    return int(chosen)


@leaf
def split(nodes: Nodes, depth: int, column: int, blocks: Blocks) -> None:
    """Copy a node into a child that has the row in, and take the row from the node."""
    parent, child = nodes.tableaus[depth], nodes.tableaus[depth + 1]
    p, size = parent.shape[0] - 3, nodes.sizes[depth]
    block = blocks.of_row[np.int64(parent[p + ROW, column])]
    for j in range(p + 1 + ROW):
        for i in range(padded(size)):
            child[j, i] = parent[j, i]
        child[j, depth + 1], child[j, column] = parent[j, column], parent[j, depth + 1]
    for j in range(p + 1):
        nodes.references[depth + 1, j] = nodes.references[depth, j]
        nodes.signs[depth + 1, j] = nodes.signs[depth, j]
    for k in range(blocks.limits.size):
        nodes.alive[depth + 1, k] = nodes.alive[depth, k]
    move_column(parent, size - 1, column)
    nodes.sizes[depth], nodes.sizes[depth + 1] = size - 1, size
    nodes.alive[depth, block] -= 1


@leaf
def examine(
    nodes: Nodes, depth: int, blocks: Blocks, keep: int, target: float, scratch: Floats
) -> int:
    """Fit a new node's rows and drop the candidates that cannot join them.

    Returns `EXHAUSTED` if too few are left, `FOUND` if enough are within the target
    already, and otherwise `OPEN`.
    """
    tableau, size, alive = nodes.tableaus[depth], nodes.sizes[depth], nodes.alive[depth]
    reference, signs = nodes.references[depth], nodes.signs[depth]
    p = signs.size - 1
    raise_rank(tableau, size, reference, signs, depth)
    level = fit_minimax(tableau, size, depth + 1, reference, signs, target, scratch)
    if level >= target:
        return EXHAUSTED

    rate_rows(tableau, size, reference, signs, level, target, scratch)
    if is_deficient(signs):
        rate_independent(tableau, size, signs, scratch)
    first, last, within = np.uint64(depth + 1), np.uint64(size), depth
    for i in range(first, last):
        within += abs(scratch[2, i]) <= target
    if within >= keep:
        return FOUND
    for i in range(first, last):
        block = blocks.of_row[np.uint64(tableau[p + ROW, i])]
        alive[np.uint64(block)] -= tableau[p + PRIORITY, i] == DROPPED
    if not has_enough(alive, blocks, keep):
        return EXHAUSTED
    for i in range(size - 1, depth, -1):
        if tableau[p + PRIORITY, i] == DROPPED:
            size -= 1
            move_column(tableau, size, i)
    nodes.sizes[depth] = size
    return OPEN


@kernel
def search_subsets(
    nodes: Nodes,
    blocks: Blocks,
    keep: int,
    target: float,
    depth: int,
    budget: int,
    scratch: Floats,
) -> tuple[int, int, int]:
    """Search on from a new node at `depth`, for about `budget` steps.

    Returns the outcome, the depth to resume from and the steps taken. After `FOUND`,
    `scratch[2]` has that node's residuals. The target may fall between calls.
    Overwrites `nodes`, and `scratch`, which has four lines as wide as a tableau.
    """
    steps = 0
    while steps < budget:
        if depth + 1 == nodes.sizes.size:
            return FULL, depth, steps
        steps += (nodes.sizes[depth] + OVERHEAD) * nodes.tableaus.shape[1]
        outcome = examine(nodes, depth, blocks, keep, target, scratch)
        if outcome == FOUND:
            return FOUND, depth, steps
        depth -= outcome == EXHAUSTED
        column = 0
        while column == 0:
            if depth < 0:
                return EXHAUSTED, depth, steps
            column = choose_row(nodes, depth, blocks, keep)
            depth -= column == 0
        split(nodes, depth, column, blocks)
        depth += 1
    return OPEN, depth, steps
