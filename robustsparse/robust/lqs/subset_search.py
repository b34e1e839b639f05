"""The search over sets of rows, for few rows, many columns, ties and factors."""

import math
from functools import partial

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.proofs.bounds import Bounds
from robustsparse.proofs.goal import (
    STAGE_SHARE,
    TURN,
    Goal,
    Search,
    in_stages,
    pursue,
    up_to,
)
from robustsparse.proofs.statuses import EXHAUSTED, FOUND, FULL
from robustsparse.robust.lqs.chebyshev import LANES
from robustsparse.robust.lqs.heuristic import accept_rows
from robustsparse.robust.lqs.pigeonhole import block_quotas, deal_rows
from robustsparse.robust.lqs.problem import QuantileProblem
from robustsparse.robust.lqs.subsets import OVERHEAD, ROW, Blocks, Nodes, search_subsets

# The most that the tableaus may take, in bytes.
MEMORY = 2**28
# There is room at first for this many rows past the quota, and it doubles as needed.
SPARE_DEPTH = 8


def least_subset_steps(problem: QuantileProblem) -> float:
    """Estimate the steps that the weakest bound takes.

    No set of p rows can be ruled out, so those of p + 1 in a block are all visited.
    """
    quotas, slots = block_quotas(problem.keep, problem.width), problem.width + 1
    spare = problem.nobs // quotas.size - int(quotas[-1])
    nodes = quotas.size * min(math.comb(max(spare, 0) + slots, slots), 10**100)
    return float(nodes * (problem.nobs + OVERHEAD) * (slots + 2))


def subset_search(bounds: Bounds[QuantileProblem], gap: float) -> Search:
    """Bring the gap down to `gap` by branching on which rows are inliers."""
    return pursue(_search_blocks, bounds, gap)


def staged_subset_search(bounds: Bounds[QuantileProblem], gap: float) -> Search:
    """Prove ever better bounds short of `gap`, in case that is out of reach."""
    stages = in_stages(partial(subset_search, bounds), gap)
    yield from up_to(STAGE_SHARE * bounds.budget, stages)


def _search_blocks(goal: Goal[QuantileProblem]) -> Search:
    """Search block by block, until the goal is reached, stale, or too big to hold."""
    problem = goal.bounds.problem
    columns = problem.around(goal.origin)
    quotas = block_quotas(problem.keep, problem.width)
    block_of = deal_rows(columns[-1], quotas)
    limits = np.bincount(block_of)
    room = int(quotas[0]) + SPARE_DEPTH
    if room * columns.nbytes > MEMORY:
        return
    nodes = _allocate(problem, quotas.size, room)
    scratch = np.zeros((4, nodes.tableaus.shape[2]))

    for block, quota in enumerate(quotas.tolist()):
        blocks = Blocks(block_of, limits, block, quota)
        _plant_root(nodes, columns, block_of)
        outcome, depth = FULL, 0
        while outcome != EXHAUSTED:
            outcome, depth, steps = search_subsets(
                nodes, blocks, problem.keep, goal.target, depth, TURN, scratch
            )
            if outcome == FOUND:
                rows = _nearest_rows(nodes, depth, scratch[2], problem.keep)
                accept_rows(goal, rows)
            elif outcome == FULL:
                if 2 * nodes.tableaus.nbytes > MEMORY:
                    return
                nodes = _deepen(nodes)
            yield steps
            if goal.is_stale:
                return
        limits[block] = quota - 1
    goal.reach()


def _allocate(problem: QuantileProblem, n_blocks: int, depth: int) -> Nodes:
    slots, width = problem.width + 1, LANES * math.ceil((problem.nobs + 1) / LANES)
    return Nodes(
        tableaus=np.zeros((depth, slots + 2, width)),
        sizes=np.zeros(depth, dtype=np.int64),
        references=np.zeros((depth, slots), dtype=np.int64),
        signs=np.zeros((depth, slots)),
        alive=np.zeros((depth, n_blocks), dtype=np.int64),
    )


def _deepen(nodes: Nodes) -> Nodes:
    return Nodes._make(np.concatenate([array, array]) for array in nodes)


def _plant_root(nodes: Nodes, columns: Floats, block_of: Ints) -> None:
    """Make the first node one with no row in, and every row a candidate."""
    p, nobs = len(columns) - 1, block_of.size
    nodes.tableaus[0, : p + 1, 1 : nobs + 1] = columns
    nodes.tableaus[0, p + ROW, 1 : nobs + 1] = np.arange(nobs)
    nodes.sizes[0], nodes.signs[0, p] = nobs + 1, 1.0
    nodes.alive[0] = np.bincount(block_of)


def _nearest_rows(nodes: Nodes, depth: int, resid: Floats, count: int) -> Ints:
    """Return the `count` rows of a node that have the smallest residuals."""
    size, p = nodes.sizes[depth], nodes.signs.shape[1] - 1
    rows = nodes.tableaus[depth, p + ROW, 1:size].astype(np.int64)
    return rows[np.argsort(np.abs(resid[1:size]))[:count]]
