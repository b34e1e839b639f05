"""The proof that a subset of columns is the best of its size."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from robustsparse.arrays import Ints
from robustsparse.proofs.bounds import Bounds
from robustsparse.proofs.goal import TURN, Goal, Search, in_stages, pursue
from robustsparse.proofs.schedule import Limits, Restart, ScheduledSearch, prove
from robustsparse.proofs.statuses import EXHAUSTED, FOUND, OPEN
from robustsparse.subsets.problem import RESOLUTION, SubsetProblem
from robustsparse.subsets.relaxation import relaxed_search
from robustsparse.subsets.swaps import from_start
from robustsparse.subsets.tree import ColumnTree, search_columns

# The most that the cross-products of one tree may take, in bytes.
MEMORY = 2**29
# With more columns than this, the tree seldom beats the bound from a ridge.
MANY_COLUMNS = 100


def prove_subset(
    bounds: Bounds[SubsetProblem], size: int, limits: Limits, starts: Iterator[Ints]
) -> str:
    """Run the exact searches that suit the problem, and return the status.

    `starts` never ends, and has the groups for fresh runs of the heuristic.
    """
    problem, gap = bounds.problem, limits.gap
    (width, nobs), searches = problem.columns.shape, []
    if 8 * (size + 3) * width**2 <= MEMORY:
        # With more columns than rows, the fit of all candidates rules nothing out.
        subsets = float(min(math.comb(problem.n_groups, size), 10**100))
        usual = min(size * width**3 / 6, subsets)
        least = usual if width < nobs else subsets
        share = 0.2 if problem.ridge and width > MANY_COLUMNS else 1.0
        tree = partial(tree_search, bounds, size)
        searches += [
            ScheduledSearch(tree(gap), least, least, share),
            ScheduledSearch(in_stages(tree, gap), least, least + TURN, share / 8),
        ]
    if problem.ridge or (width < nobs and 8 * width**2 <= MEMORY):
        share = 1.0 if problem.ridge or width > MANY_COLUMNS else 0.1
        relaxed = relaxed_search(bounds, size, gap)
        searches.append(ScheduledSearch(relaxed, 0.0, TURN / 4, share))

    def restart() -> None:
        bounds.offer_run(problem.evaluate(from_start(problem, next(starts), size)))

    steps = 2_000_000 + size * width * (nobs + 10 * size)
    return prove(bounds, limits, searches, Restart(restart, steps, is_fallback=False))


def tree_search(bounds: Bounds[SubsetProblem], size: int, gap: float) -> Search:
    """Bring the gap down to `gap` by branching on which groups are in."""
    problem = bounds.problem

    def search(goal: Goal[SubsetProblem]) -> Search:
        tree, outcome, depth = _plant(problem, size), OPEN, -1
        while outcome != EXHAUSTED and not goal.is_stale:
            limit = goal.target * goal.origin.objective + RESOLUTION
            outcome, depth, steps = search_columns(
                tree, problem.edges, size, limit, depth, TURN
            )
            if outcome == FOUND:
                found = from_start(problem, tree.chosen[: depth + 1], size)
                goal.accept(problem.evaluate(found))
            elif outcome == EXHAUSTED:
                goal.reach()
            yield steps

    # Under this, rounding in the cross-products would hide any difference.
    if bounds.best.objective > 100 * RESOLUTION:
        for steps in pursue(search, bounds, gap):
            yield steps
            if bounds.best.objective <= 100 * RESOLUTION:
                return


def _plant(problem: SubsetProblem, size: int) -> ColumnTree:
    width, count = len(problem.columns), problem.n_groups
    return ColumnTree(
        grams=np.empty((size, width, width)),
        pulls=np.empty((size, width)),
        objectives=np.full(size, problem.total),
        groups=np.empty((size, count), np.int64),
        edges=np.empty((size, count + 1), np.int64),
        counts=np.empty((size, 3), np.int64),
        chosen=np.empty(size, np.int64),
        child=problem.gram.copy(),
        factor=np.empty((width, width)),
        vectors=np.tile(problem.correlations, (3, 1)),
        order=np.empty((2, width), np.int64),
    )
