"""Branch and bound on the columns, to decide if some groups fit within a limit.

A node at depth d has d groups that are in, and the cross-products of its candidates
beside those. No subset of some candidates fits better than all of them. So the node
gathers as many as it can that together still miss the limit, least useful first, and
branches only on which of the others is the first to join.
"""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.proofs.statuses import EXHAUSTED, FOUND, OPEN
from robustsparse.runtime.jit import bundle, kernel, leaf
from robustsparse.subsets.problem import DEPENDENT


@bundle
class ColumnTree(NamedTuple):
    """The path from the root, with one entry of the first seven for each depth."""

    grams: Floats
    pulls: Floats  # the candidates' products with the residuals
    objectives: Floats
    groups: Ints  # the candidates, in the order of branching
    edges: Ints  # where each one's columns start
    counts: Ints  # the candidates, those to branch on, and those branched on so far
    chosen: Ints
    child: Floats  # the cross-products of a node that is not yet in order
    factor: Floats
    vectors: Floats  # the child's pulls, and two lines of scratch
    order: Ints  # of groups, and of columns


@leaf
def eliminate(gram: Floats, pulls: Floats, first: int, last: int, end: int) -> float:
    """Fit the columns from `first` to `last` in place, and return what that gains.

    The upper triangle is updated as far as `end`.
    """
    gain = 0.0
    for j in range(first, last):
        if gram[j, j] > DEPENDENT:
            inverse, own = 1.0 / gram[j, j], gram[j]
            gain += pulls[j] ** 2 * inverse
            for a in range(j + 1, end):
                weight, line = own[a] * inverse, gram[a]
                pulls[a] -= weight * pulls[j]
                for b in range(np.uint64(a), np.uint64(end)):
                    line[b] -= weight * own[b]
    return gain


@leaf
def some_pair_gains(tree: ColumnTree, first: int, end: int, needed: float) -> bool:
    """Tell whether any one or two of the child's columns gain enough."""
    gram, pulls, variances = tree.child, tree.vectors[0], tree.vectors[1]
    for a in range(first, end):
        variances[a] = gram[a, a]
    for a in range(first, end):
        if variances[a] > DEPENDENT:
            inverse, line, hits = 1.0 / variances[a], gram[a], 0
            slope = pulls[a] * inverse
            rest = needed - slope * pulls[a]
            for b in range(np.uint64(a + 1), np.uint64(end)):
                variance = variances[b] - line[b] * line[b] * inverse
                pull = pulls[b] - slope * line[b]
                hits += (pull * pull >= rest * variance) & (variance > DEPENDENT)
            if hits or rest <= 0:
                return True
    return False


@leaf
def rank_groups(tree: ColumnTree, edges: Ints, needed: float) -> int:
    """Order the child's groups, and return how many of the first need a branch.

    All the others together gain less than is `needed`.
    """
    gram, factor, order = tree.child, tree.factor, tree.order[0]
    pulls, variances = tree.vectors[1], tree.vectors[2]
    count, first, end = edges.size - 1, np.uint64(edges[0]), np.uint64(edges[-1])
    for a in range(first, end):
        pulls[a], variances[a] = tree.vectors[0, a], gram[a, a]
        for b in range(first, a):
            gram[a, b] = gram[b, a]
    for g in range(count):
        order[g] = g
    branches, rank = 0, 0
    for left in range(count, 0, -1):
        place, least = 0, np.inf
        for k in range(left):
            gain = 0.0
            for a in range(edges[order[k]], edges[order[k] + 1]):
                gain += pulls[a] ** 2 / max(variances[a], DEPENDENT)
            if gain < least:
                place, least = k, gain
        group = order[place]
        order[place], order[left - 1] = order[left - 1], group
        for j in range(edges[group], edges[group + 1]):
            if variances[j] <= DEPENDENT:
                continue
            line, scale = factor[rank], 1.0 / np.sqrt(variances[j])
            for a in range(first, end):
                line[a] = gram[j, a]
            for k in range(rank):
                weight, earlier = factor[k, j], factor[k]
                for a in range(first, end):
                    line[a] -= weight * earlier[a]
            step, rank = pulls[j] * scale, rank + 1
            needed -= step * step
            for a in range(first, end):
                line[a] *= scale
                pulls[a] -= step * line[a]
                variances[a] -= line[a] * line[a]
        if needed <= 0 and branches == 0:
            branches = left
    return branches


@leaf
def open_node(
    tree: ColumnTree, depth: int, groups: Ints, edges: Ints, room: int, needed: float
) -> None:
    """Make the child the node at `depth`, which has `room` for so many more groups."""
    count, order, columns = groups.size, tree.order[0], tree.order[1]
    branches = min(rank_groups(tree, edges, needed), max(count - room + 1, 1))
    tree.counts[depth, 0], tree.counts[depth, 1] = count, branches
    tree.counts[depth, 2] = tree.edges[depth, 0] = size = 0
    if branches == 0:
        return
    for k in range(count):
        for a in range(edges[order[k]], edges[order[k] + 1]):
            columns[size] = a
            size += 1
        tree.groups[depth, k], tree.edges[depth, k + 1] = groups[order[k]], size
    for a in range(size):
        source, line = tree.child[columns[a]], tree.grams[depth, a]
        tree.pulls[depth, a] = tree.vectors[0, columns[a]]
        for b in range(np.uint64(a), np.uint64(size)):
            line[b] = source[np.uint64(columns[b])]


@kernel
def search_columns(
    tree: ColumnTree, edges: Ints, size: int, limit: float, depth: int, budget: int
) -> tuple[int, int, int]:
    """Search on from `depth` for about `budget` steps; at -1, the child is the root.

    Returns the outcome, the depth to resume from and the steps taken. After `FOUND`,
    the groups `chosen` up to that depth are within the limit, and would be tried again.
    """
    steps, n_groups = 0, edges.size - 1
    if depth < 0:
        open_node(tree, 0, np.arange(n_groups), edges, size, tree.objectives[0] - limit)
        depth, steps = 0, edges[-1] ** 3 // 6
    while depth >= 0:
        count, place = tree.counts[depth, 0], tree.counts[depth, 2]
        if place == tree.counts[depth, 1]:
            depth -= 1
            continue
        if steps >= budget:
            return OPEN, depth, steps
        own, room = tree.edges[depth], size - depth - 1
        first, last = own[place], own[place + 1]
        end = own[count] if room else last
        for a in range(first, end):
            source, line = tree.grams[depth, a], tree.child[a]
            tree.vectors[0, a] = tree.pulls[depth, a]
            for b in range(np.uint64(a), np.uint64(end)):
                line[b] = source[b]
        gain = eliminate(tree.child, tree.vectors[0], first, last, end)
        objective, width = tree.objectives[depth] - gain, end - last
        tree.chosen[depth] = tree.groups[depth, place]
        steps += 50 + (1 + last - first) * width * (width + 60) // 4
        if objective <= limit:
            return FOUND, depth, steps
        tree.counts[depth, 2] += 1
        needed, are_single = objective - limit, width == count - place - 1
        if width == 0 or (
            room <= 2 and are_single and not some_pair_gains(tree, last, end, needed)
        ):
            continue
        rest = tree.groups[depth, place + 1 : count]
        depth += 1
        tree.objectives[depth] = objective
        open_node(tree, depth, rest, own[place + 1 : count + 1], room, needed)
        steps += width * width * (width + 30) // 6
    return EXHAUSTED, depth, steps
