"""The path engine: problems on one matrix, advancing in step to share its passes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.path.basis import make_bases
from robustsparse.path.budgets import MANY_ROWS, batch_size, fits_gram, needs_no_passes
from robustsparse.path.classes.follower import ClassFollower
from robustsparse.path.cross_products import HeldOutProducts, reduce_to_products
from robustsparse.path.follower import PathFollower
from robustsparse.path.grids import (
    N_ALPHAS,
    RIDGE_DEPTH,
    default_ratio,
    log_grid,
    steps_between,
)
from robustsparse.path.problem import Problem
from robustsparse.path.rounds import Rounds, Tick
from robustsparse.path.solutions import Recorder, Solutions
from robustsparse.path.steppers import can_share
from robustsparse.path.store import ColumnStore
from robustsparse.penalties import Lasso
from robustsparse.records import lazy

# Small coefficients become large weights, so a first stage needs their digits.
FIRST_STAGE_TOL = 1e-8


class PathSolver:
    """Follows the paths of problems that differ only in their rows and gamma.

    The first problem sets the grid. `tol` bounds the optimality residual relative to
    `alpha_max`, `max_iter` the steps at each alpha, and a path ends before it would
    have more than `max_selected` slopes.
    """

    def __init__(
        self,
        problems: Sequence[Problem],
        *,
        tol: float = 1e-5,
        max_iter: int = 100_000,
        max_selected: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        problems = _adapt(problems, n_jobs)
        self.matrix, self.n_jobs = problems[0].matrix, n_jobs
        limits = (tol, max_iter, max_selected)
        self._held_out: list[HeldOutProducts | None] = [None] * len(problems)
        has_closed_form = problems[0].bounds is None or not problems[0].is_ridge
        if problems[0].loss.is_quadratic and fits_gram(self.matrix) and has_closed_form:
            reduced = reduce_to_products(problems)
            self.followers = [
                PathFollower(problem, basis, *limits, products)
                for problem, (basis, products, _) in zip(problems, reduced, strict=True)
            ]
            self._held_out = [held_out for *_, held_out in reduced]
        else:
            kind = ClassFollower if problems[0].loss.predictor_shape else PathFollower
            store = ColumnStore(self.matrix) if can_share(problems[0]) else None
            self.followers = [
                kind(problem, basis, *limits, store=store)
                for problem, basis in zip(problems, make_bases(problems), strict=True)
            ]
        if needs_no_passes(self.matrix) and self.matrix.shape[0] >= MANY_ROWS:
            Rounds(self.matrix, n_jobs).run_independently(self.followers, None)
        else:
            Rounds(self.matrix).run(self.followers)
        self._n_hidden: int | None = None
        n_columns = int(np.count_nonzero(self.followers[0].basis.usable))
        self.default_ratio = default_ratio(problems[0].loss.nobs, n_columns)
        if problems[0].is_ridge:
            self.default_ratio = RIDGE_DEPTH

    @property
    def alpha_max(self) -> float:
        """The least alpha at which the first problem selects no penalised column."""
        return self.followers[0].alpha_max

    def grid(self, n_alphas: int = N_ALPHAS, ratio: float | None = None) -> Floats:
        """Return a grid from `alpha_max` down to `ratio` times it."""
        return log_grid(self.alpha_max, n_alphas, ratio or self.default_ratio)

    def default_alphas(self, start: int, stop: int) -> Floats:
        """Return a run of the default grid, which goes on past its usual end."""
        if self.alpha_max == 0:
            return np.zeros(1)
        powers = np.arange(start, stop) / (N_ALPHAS - 1)
        return self.alpha_max * self.default_ratio**powers

    def lead_in(self, alpha: float) -> Floats:
        """Return the alphas by which a path comes from `alpha_max` to this one."""
        return self._between(self.alpha_max, alpha)

    def advance(self, alphas: Floats, tick: Tick | None = None) -> None:
        """Solve descending alphas, below any solved so far.

        `tick` hears of each number of solutions found, over all problems. A non-convex
        fit depends on its start, so a first alpha is approached from `alpha_max`.
        """
        alphas = np.array(alphas, dtype=float)
        if self._n_hidden is None:
            lead_in = self.lead_in(alphas[0])
            self._n_hidden = lead_in.size
            alphas = np.concatenate([lead_in, alphas])
        for follower in self.followers:
            follower.pending = alphas
        width, leader = len(self.followers), self.followers[0]
        if leader.needs_rows:
            width = batch_size(self.matrix, leader.setup.is_ridge, bool(leader.store))
        for first in range(0, len(self.followers), width):
            batch = self.followers[first : first + width]
            for follower in batch:
                follower.share_with(len(batch))
            self._rounds.run_independently(batch, tick)
            if len(batch) < len(self.followers):
                for follower in batch:
                    follower.unload()

    def paths(self, with_lead_in: bool = False) -> list[Solutions]:
        """Return each problem's solutions so far."""
        skip = 0 if with_lead_in else self._n_hidden or 0
        paths = [follower.solutions(skip) for follower in self.followers]
        return [
            held_out.score(solutions) if held_out else solutions
            for solutions, held_out in zip(paths, self._held_out, strict=True)
        ]

    def resume(self, recorder: Recorder) -> None:
        """Take up the first problem's path where its recorded solutions end."""
        follower = self.followers[0]
        solutions = recorder.solutions(0, self.alpha_max, None)
        last = solutions.at(solutions.alphas.size - 1)
        self.followers[0] = resumed = follower.fork(last, follower.tol, last.alphas[0])
        resumed.recorder, resumed.max_selected = recorder, follower.max_selected
        self._n_hidden = 0

    def solve(
        self,
        alpha: float,
        solutions: Solutions,
        index: int,
        which: int = 0,
        tol: float = 1e-8,
    ) -> Solutions:
        """Return problem `which` at one alpha, reached from one of its solutions."""
        follower = self.followers[which].fork(solutions.at(index), tol, alpha)
        lead_in = self._between(min(solutions.alphas[index], self.alpha_max), alpha)[1:]
        follower.pending = np.append(lead_in, float(alpha))
        Rounds(self.matrix).run([follower])
        follower.unload()
        return follower.solutions(lead_in.size)

    @lazy
    def _rounds(self) -> Rounds:
        """Only for `advance`, since a solver that just solves may be kept for long."""
        return Rounds(self.matrix, self.n_jobs)

    def _between(self, high: float, low: float) -> Floats:
        """Return alphas at the default grid's spacing, from `high` to above `low`."""
        step = self.default_ratio ** (1 / (N_ALPHAS - 1))
        return steps_between(high, low, step, self.alpha_max)


def first_stage_sizes(
    problems: Sequence[Problem], alpha: float, n_jobs: int | None
) -> list[Floats]:
    """Return the size of each column's group in each problem's lasso at `alpha`.

    A path that ends sooner gives its last fit. Unpenalised columns have infinite sizes.
    """
    lassos = [replace(p, penalty=Lasso(), first_stage=None) for p in problems]
    solver = PathSolver(lassos, tol=FIRST_STAGE_TOL, n_jobs=n_jobs)
    solver.advance(np.array([alpha]))
    sizes = []
    for follower in solver.followers:
        basis, is_free = follower.basis, follower.problem.penalty_weights == 0
        lengths = np.hypot.reduce(basis.norms(np.atleast_2d(follower.coef)), axis=0)
        sizes.append(np.where(is_free, np.inf, lengths / basis.units))
    return sizes


def adaptive_weights(sizes: Floats, unit: float) -> Floats:
    """Return the weights that go with the sizes of a first stage."""
    with np.errstate(divide="ignore"):
        return unit / sizes


def _adapt(problems: Sequence[Problem], n_jobs: int | None) -> list[Problem]:
    """Return plain problems, each with the weights of a first stage on its own rows."""
    stage = problems[0].first_stage
    if stage is None:
        return list(problems)
    lacking = {
        id(p.loss): p
        for p in problems
        if p.first_stage and p.first_stage.weights is None
    }
    found = (
        first_stage_sizes([*lacking.values()], stage.alpha, n_jobs) if lacking else []
    )
    stages = {
        key: stage._replace(weights=adaptive_weights(sizes, stage.unit))
        for key, sizes in zip(lacking, found, strict=True)
    }
    return [
        replace(p, first_stage=stages.get(id(p.loss), p.first_stage)).adapted()
        for p in problems
    ]
