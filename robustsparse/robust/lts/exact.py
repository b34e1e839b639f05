"""The proof that a least trimmed squares fit is the best."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from robustsparse.arrays import Floats
from robustsparse.proofs import sweep
from robustsparse.proofs.bounds import Bounds, Fit
from robustsparse.proofs.goal import TURN, Goal, Search, in_stages, pursue
from robustsparse.proofs.schedule import Limits, Restart, ScheduledSearch, prove
from robustsparse.proofs.statuses import EXHAUSTED, FOUND, OPEN
from robustsparse.proofs.sweep import Played, Player, Sweep, cover, pool_size
from robustsparse.robust.axes import choose_axes
from robustsparse.robust.lts.boxes import TrimmedStack, search_trimmed_boxes
from robustsparse.robust.lts.rows import ROTATION_STEPS, RowTree, search_rows
from robustsparse.robust.lts.search import MAX_STEPS, solve_covered
from robustsparse.robust.starts import concentrate
from robustsparse.robust.whitening import Whitened


@dataclass(frozen=True, eq=False)
class TrimmedProblem:
    """Minimise the sum of the `keep` smallest squared residuals."""

    whitened: Whitened
    keep: int

    def evaluate(self, coef: Floats) -> Fit:
        """Pair coefficients with their objective."""
        sizes = np.partition(np.abs(self.whitened.residuals(coef)), self.keep - 1)
        return Fit(float(sizes[: self.keep] @ sizes[: self.keep]), coef)

    def settle(self, coef: Floats) -> Fit:
        """Return the best of a fit and what concentration steps make of it."""
        columns, keep = self.whitened.columns, self.keep
        fits = concentrate(columns, keep, coef[None], summed=True, steps=MAX_STEPS)
        coefs = solve_covered(columns, keep, fits.coefs[0]), coef
        return min(map(self.evaluate, coefs), key=lambda fit: fit.objective)

    def is_settled(self, fit: Fit) -> bool:
        """Tell whether `fit` is least squares on its own nearest rows."""
        refit = solve_covered(self.whitened.columns, self.keep, fit.coef)
        return self.evaluate(refit).objective >= fit.objective * (1 - 1e-9)

    def is_exact(self, fit: Fit) -> bool:
        """Tell whether `fit` passes through `keep` rows, up to their rounding."""
        return bool(np.count_nonzero(self.whitened.on_plane(fit.coef)) >= self.keep)


def prove_trimmed(
    bounds: Bounds[TrimmedProblem],
    limits: Limits,
    search: Callable[[], object],
    n_starts: int,
    n_jobs: int | None,
) -> str:
    """Run both exact searches, with `search` for fresh starts; return the status."""
    keep, (lines, nobs) = bounds.problem.keep, bounds.problem.whitened.columns.shape
    # No set of p rows can be ruled out, and few that are only a little larger.
    least, usual = (
        float(ROTATION_STEPS * lines * min(math.comb(nobs - keep + k, k), 10**100))
        for k in (lines, min(lines + 2, keep))
    )
    boxes = (nobs + 100) * (4.0 * nobs / keep) ** min(lines - 1, 30)
    rows = partial(row_search, bounds)
    searches = [
        ScheduledSearch(rows(limits.gap), least, usual),
        ScheduledSearch(in_stages(rows, limits.gap), least, 3 * least + TURN, 0.25),
        ScheduledSearch(box_search(bounds, limits.gap, n_jobs), boxes, 30 * boxes),
    ]
    steps = 10 * n_starts * min(nobs, 1000) * lines + 400 * nobs * lines + 5_000_000
    return prove(bounds, limits, searches, Restart(search, steps))


def row_search(bounds: Bounds[TrimmedProblem], gap: float) -> Search:
    """Bring the gap down to `gap` by branching on which rows are covered."""

    def search(goal: Goal[TrimmedProblem]) -> Search:
        frame, keep = _Frame(goal), bounds.problem.keep
        tree, outcome, depth = frame.new_tree(), OPEN, 0
        while not goal.is_stale:
            limit = keep * goal.target
            outcome, depth, steps = search_rows(tree, keep, limit, depth, TURN)
            if outcome == FOUND:
                frame.accept(goal, tree.triangles[keep])
            elif outcome == EXHAUSTED:
                goal.reach()
            yield steps
            if outcome == EXHAUSTED:
                return

    return pursue(search, bounds, gap)


def box_search(
    bounds: Bounds[TrimmedProblem], gap: float, n_jobs: int | None = 1
) -> Search:
    """Bring the gap down to `gap` by halving boxes of coefficients."""

    def search(goal: Goal[TrimmedProblem]) -> Search:
        frame = _Frame(goal)
        boxes = Sweep(frame.player, frame.accept, len(frame.lines), n_jobs)
        yield from boxes.run(goal, cover(len(frame.lines) - 1))

    return pursue(search, bounds, gap)


class _Frame:
    """The rows, worst first, in coordinates that are whitened on the goal's origin."""

    def __init__(self, goal: Goal[TrimmedProblem]) -> None:
        whitened, self.keep = goal.bounds.problem.whitened, goal.bounds.problem.keep
        self.unit = math.sqrt(goal.origin.objective / self.keep)
        distinct, copies = np.unique(whitened.columns, axis=1, return_counts=True)
        resid = (distinct[-1] - goal.origin.coef @ distinct[:-1]) / self.unit
        order = np.argsort(-np.abs(resid), kind="stable")
        self.twins = np.repeat(order, copies[order])
        design = distinct[:-1, self.twins]
        self.axes = choose_axes(design, np.arange(self.twins.size)[::-1] < self.keep)
        lines = np.vstack([-self.axes @ distinct[:-1], resid])
        self.lines = np.ascontiguousarray(lines[:, self.twins])
        # Dummies that nearly follow the axes would give tiny pivots, whose rounding
        # could pass for rank. A fixed, arbitrary rotation spreads them over all axes.
        self.turn = np.eye(len(lines))
        arbitrary = np.random.default_rng(0).standard_normal(self.axes.shape)
        self.turn[:-1, :-1] = np.linalg.qr(arbitrary)[0]
        self.turned = self.turn @ self.lines

    def new_tree(self) -> RowTree:
        """Return a tree whose root is the empty set."""
        size = len(self.lines)
        triangles = np.empty((self.keep + 1, size, size))
        triangles[0] = 0.0
        places = np.zeros(self.keep + 1, np.int64)
        return RowTree(
            self.lines,
            self.turn,
            self.turned,
            self.twins,
            triangles,
            places,
            np.empty(size),
        )

    def player(self, goal: Goal[TrimmedProblem]) -> Player:
        """Return the search of some boxes at the goal's present target."""
        return partial(self._play, self.keep * goal.target)

    def accept(self, goal: Goal[TrimmedProblem], triangle: Floats) -> None:
        """Take the least-squares fit of a set of rows that a search has found."""
        square = triangle[:-1, :-1] + np.diag(triangle.diagonal()[:-1] == 0)
        change = solve_triangular(square, -triangle[:-1, -1])
        change = change @ self.turn[:-1, :-1] @ self.axes
        goal.accept(goal.bounds.problem.settle(goal.origin.coef + self.unit * change))

    def _play(self, limit: float, hand: Floats, budget: int) -> Played:
        depth, room, size = sweep.DEPTH, pool_size(self.twins.size), len(self.lines)
        tree = self.new_tree()
        stack = TrimmedStack(
            boxes=np.empty((depth, 2, size)),
            triangles=np.empty((depth, size, size)),
            needs=np.empty(depth, np.int64),
            starts=np.empty(depth, np.int64),
            sizes=np.empty(depth, np.int64),
            rows=np.empty(room, np.int64),
            values=np.empty(room),
            widths=np.empty(room),
        )
        outcome, waiting, open_, steps = search_trimmed_boxes(
            tree, stack, hand, self.keep, limit, budget
        )
        left = np.concatenate([hand[:waiting], stack.boxes[:open_]])
        return Played(outcome, left, steps, tree.triangles[0])
