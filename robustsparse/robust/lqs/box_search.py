"""The search over coefficients, which suits many rows and few, continuous columns."""

from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from robustsparse.arrays import Floats, Ints
from robustsparse.proofs import sweep
from robustsparse.proofs.bounds import Bounds, Fit
from robustsparse.proofs.goal import Goal, Search, pursue
from robustsparse.proofs.sweep import Played, Player, Sweep, cover, pool_size
from robustsparse.robust.axes import choose_axes
from robustsparse.robust.lqs.boxes import Slab, Stack, Survey, search_boxes
from robustsparse.robust.lqs.clashes import find_clashes
from robustsparse.robust.lqs.heuristic import accept_rows
from robustsparse.robust.lqs.problem import QuantileProblem

# A survey of this size is usually right to within a factor of two.
SURVEY_SIZE = 15.0
RINGS = 48
# A survey cannot set boxes aside, so it has room for this many copies of all rows.
SURVEY_POOL = 40


def least_box_steps(problem: QuantileProblem) -> float:
    """Estimate the steps that the weakest bound takes, by a rule fitted to trials."""
    growth = 5 * problem.nobs / problem.keep
    slopes = problem.width - problem.whitened.intercept - problem.factor.dummies.size
    return 0.1 * (problem.nobs + 150) * growth ** min(slopes, 30)


def box_search(
    bounds: Bounds[QuantileProblem], gap: float, n_jobs: int | None = 1
) -> Search:
    """Bring the gap down to `gap` by halving boxes of coefficients."""

    def search(goal: Goal[QuantileProblem]) -> Search:
        space = _Space(goal)
        surveyor = partial(space.player, sample=SURVEY_SIZE)
        boxes = Sweep(space.player, space.accept, len(space.lines), n_jobs, surveyor)
        yield from boxes.run(goal, space.cover())

    return pursue(search, bounds, gap)


class _Space:
    """All fits, in coordinates that are centred and whitened on the goal's origin."""

    def __init__(self, goal: Goal[QuantileProblem]) -> None:
        problem = self.problem = goal.bounds.problem
        whitened, factor = problem.whitened, problem.factor
        self.order = np.argsort(factor.levels, kind="stable")
        self.levels, self.places = factor.levels[self.order], self.order.argsort()
        self._known: tuple[Fit | None, list[Ints]] = None, []
        self.starts = np.flatnonzero(np.diff(self.levels, prepend=-1))
        columns = problem.around(goal.origin)[:, self.order]
        design, covered = columns[:-1], np.abs(columns[-1]) <= 1.001
        if whitened.intercept:
            design = solve_triangular(whitened.rotation, design, lower=True)[1:]
            design = np.delete(design, factor.dummies, axis=0)
            totals = np.add.reduceat(design.clip(-10, 10) * covered, self.starts, 1)
            counts = np.bincount(self.levels, covered)
            design -= (totals / np.maximum(counts, 1))[:, self.levels]
        design = choose_axes(design, covered) @ design
        self.lines = np.ascontiguousarray(np.vstack([-design, columns[-1]]))

    def cover(self) -> Floats:
        """Return boxes that hold every fit that has an inlier in each level."""
        boxes = cover(len(self.lines) - 1)
        ranges = np.zeros((len(boxes), 2, self.starts.size))
        if self.problem.whitened.intercept:
            for box, own in zip(boxes, ranges, strict=True):
                reach = np.abs(box).sum(axis=0) @ np.abs(self.lines)
                own[1] = 1.001 * np.maximum.reduceat(reach, self.starts) + 1
        return np.concatenate([boxes, ranges], axis=2)

    def player(self, goal: Goal[QuantileProblem], sample: float = np.inf) -> Player:
        """Return the search of some boxes, or a `sample`, at the present target."""
        clashes = self._clashes(goal)
        slab = Slab(
            self.lines,
            self.levels,
            self.problem.whitened.intercept,
            self.problem.keep,
            self.places[np.concatenate([self.order[:0], *clashes])],
            np.cumsum([0, *map(len, clashes)]),
            goal.target,
            goal.enough,
        )
        return partial(self._play, slab, sample)

    def accept(self, goal: Goal[QuantileProblem], point: Floats) -> None:
        """Refit the rows that are nearest a point that the search has found."""
        axes = len(self.lines)
        sizes = np.abs(point[:axes] @ self.lines - point[axes:][self.levels])
        accept_rows(goal, self.order[np.argsort(sizes)[: self.problem.keep]])

    def _clashes(self, goal: Goal[QuantileProblem]) -> list[Ints]:
        if self._known[0] is not (best := goal.bounds.best):
            self._known = best, find_clashes(self.problem, best)
        return self._known[1]

    def _play(self, slab: Slab, sample: float, hand: Floats, budget: int) -> Played:
        depth, room = sweep.DEPTH, pool_size(self.levels.size)
        totals = np.zeros((depth, RINGS if sample < np.inf else 0))
        if sample < np.inf:
            room = max(room, SURVEY_POOL * self.levels.size)
        stack = Stack(
            boxes=np.empty((depth, *hand.shape[1:])),
            edges=np.empty((depth, self.starts.size + 1), np.int64),
            inside=np.empty((depth, self.starts.size), np.int64),
            most=np.empty((depth, self.starts.size), np.int64),
            rows=np.empty(room, np.int64),
            values=np.empty(room),
            widths=np.empty(room),
        )
        point = np.empty(hand.shape[2])
        survey = Survey(sample, np.empty(depth), totals)
        outcome, waiting, open_, steps, estimate = search_boxes(
            slab, stack, survey, hand, budget, point
        )
        left = np.concatenate([hand[:waiting], stack.boxes[:open_]])
        return Played(outcome, left, steps, point, estimate)
