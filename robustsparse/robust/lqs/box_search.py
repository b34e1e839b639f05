"""The search over coefficients, which suits many rows and few, continuous columns."""

from collections.abc import Generator

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.robust.lqs.boxes import Stack, search_boxes
from robustsparse.robust.lqs.goal import TURN, Goal, Search, pursue, stages
from robustsparse.robust.lqs.problem import Bounds, Fit, QuantileProblem
from robustsparse.robust.lqs.statuses import FOUND, OPEN, STALLED
from robustsparse.robust.whitening import pull_in

# A box is its centre and its radius along each axis.
Box = tuple[Floats, Floats]

# The central box holds the fits within this many objectives of the best one.
REACH = 8.0
# The stack's room, in boxes and in copies of all rows. Boxes that overflow it wait
# without their lists of rows.
DEPTH = 400
POOL = 8
# Widths start this share too large, which covers the rounding of every halving.
SAFETY = 1e-13
# The steps that one row of one box counts for.
ROW_STEPS = 2


def least_box_steps(problem: QuantileProblem) -> float:
    """Estimate the steps that the weakest bound takes, by a rule fitted to trials."""
    growth = 6 * problem.nobs / problem.keep
    return 0.1 * (problem.nobs + 150) * growth ** min(problem.width, 30)


def box_search(bounds: Bounds, gap: float) -> Search:
    """Bring the gap down to `gap` by halving boxes of coefficients."""
    return pursue(_search_space, bounds, gap)


def _search_space(goal: Goal) -> Search:
    """Clear all but the central box, and then that one at ever higher targets.

    Far boxes cost much the same at any target, so they are searched only once.
    """
    space, width = _Space(goal), goal.bounds.problem.width
    if not (yield from space.clear(_outer_boxes(width))):
        return
    central = np.append(np.zeros(width), 1.0), np.append(np.full(width, REACH), 0.0)
    for stage in stages(goal.gap):
        goal.gap = stage
        if not goal.bounds.within(stage):
            if not (yield from space.clear([central])):
                return
            goal.reach()


class _Space:
    """All fits, in coordinates that are centred and whitened on the goal's origin."""

    def __init__(self, goal: Goal) -> None:
        problem = goal.bounds.problem
        self.goal, self.keep = goal, problem.keep
        self.rotation = _choose_axes(problem, goal.origin)
        self.lines = problem.around(goal.origin)
        self.lines[:-1] = -self.rotation @ self.lines[:-1]
        self.magnitudes = np.abs(self.lines) * (1 + SAFETY)
        self.stack = _allocate(*self.lines.shape)
        self.point = np.empty(len(self.lines))

    def clear(self, waiting: list[Box]) -> Generator[int, None, bool]:
        """Show that no fit in these boxes is within the target, and say if it did."""
        goal, stack = self.goal, self.stack
        while waiting:
            self._plant(*waiting.pop())
            yield self.lines.size
            target, outcome, top = goal.target, OPEN, 0
            clash = _clashing_rows(goal)
            # What a box knows of its rows holds for one target only.
            while outcome == OPEN and target == goal.target:
                outcome, top, steps = search_boxes(
                    self.lines,
                    stack,
                    self.keep,
                    clash,
                    target,
                    goal.enough,
                    top,
                    TURN // ROW_STEPS,
                    self.point,
                )
                if outcome == FOUND:
                    goal.accept(self.point[:-1] / self.point[-1] @ self.rotation)
                yield ROW_STEPS * steps
            if outcome == STALLED or goal.is_stale:
                return False
            centers, radii = stack.centers[: top + 1], stack.radii[: top + 1]
            waiting.extend(zip(centers.copy(), radii.copy(), strict=True))
        return True

    def _plant(self, center: Floats, radii: Floats) -> None:
        """Make this box the only one on the stack, with every row undecided."""
        stack, nobs = self.stack, self.lines.shape[1]
        stack.centers[0], stack.radii[0] = center, radii
        stack.sizes[0], stack.inside[0] = nobs, 0
        stack.rows[:nobs] = np.arange(nobs)
        stack.values[:nobs] = center @ self.lines
        stack.widths[:nobs] = (radii + SAFETY * np.abs(center)) @ self.magnitudes


def _choose_axes(problem: QuantileProblem, fit: Fit) -> Floats:
    """Return a map that whitens `fit`'s inliers, and turns far rows along the axes.

    A cluster of far rows is then decided by halving one side, and not all of them.
    """
    whitening = np.linalg.inv(np.linalg.cholesky(problem.inlier_moments(fit)))
    design = pull_in(whitening @ problem.sample[:-1], 1000.0)
    return np.linalg.eigh(design @ design.T)[1].T @ whitening


def _clashing_rows(goal: Goal) -> Ints:
    """Return rows of the best fit's reference that cannot all be within the target.

    Weights that cancel their rows of the design, and not their residuals, prove it.
    With ties there may be no such weights at hand, and then no rows are returned.
    """
    problem, best = goal.bounds.problem, goal.bounds.best
    resid = problem.residuals(best.coef)
    rows = np.flatnonzero(np.abs(np.abs(resid) / best.objective - 1) < 1e-9)
    if not 0 < rows.size <= problem.width + 1:
        return rows[:0]
    design = problem.columns[:-1, rows]
    weights = np.linalg.svd(design)[2][-1]
    weights[np.abs(weights) < 1e-11] = 0.0
    level = abs(weights @ resid[rows]) / np.abs(weights).sum() / goal.origin.objective
    proven = level > goal.target and np.abs(design @ weights).max() < 1e-12
    return rows[(weights != 0) & proven]


def _outer_boxes(width: int) -> list[Box]:
    """Return 2p boxes that hold every fit outside the central one.

    Such a fit b / s is the point (b, s), scaled until some b_j is at `REACH`.
    """
    boxes = []
    for axis in range(width):
        for side in (-REACH, REACH):
            center, radii = np.zeros(width + 1), np.full(width + 1, REACH)
            center[axis], radii[axis] = side, 0.0
            center[width] = radii[width] = 0.5
            boxes.append((center, radii))
    return boxes


def _allocate(axes: int, nobs: int) -> Stack:
    room = max(POOL * nobs, 2**20)
    return Stack(
        centers=np.empty((DEPTH, axes)),
        radii=np.empty((DEPTH, axes)),
        starts=np.zeros(DEPTH, dtype=np.int64),
        sizes=np.zeros(DEPTH, dtype=np.int64),
        inside=np.zeros(DEPTH, dtype=np.int64),
        rows=np.empty(room, dtype=np.int64),
        values=np.empty(room),
        widths=np.empty(room),
    )
