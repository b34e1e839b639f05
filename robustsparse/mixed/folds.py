"""Folds of a mixed model, each estimated and whitened on its own rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from robustsparse.arrays import Floats
from robustsparse.mixed.problem import WhitenedProblem, whiten_each
from robustsparse.path.engine import PathSolver
from robustsparse.path.problem import Problem
from robustsparse.path.rounds import Tick
from robustsparse.path.solutions import Solutions
from robustsparse.runtime.parallel import thread_map
from robustsparse.tuning.cross_validation import CrossValidation


class WhitenedPathSolver(PathSolver):
    """Follows the full data's paths, and each fold's on a matrix of its own.

    A fold's solutions are given on the columns before whitening.
    """

    def __init__(self, problems: Sequence[Problem], **limits: Any) -> None:
        whole = [problem for problem in problems if problem.parent is None]
        super().__init__(whole, **limits)
        folds = whiten_each(problems[len(whole) :: len(whole)], self.n_jobs)

        def start(fold: WhitenedProblem) -> tuple[WhitenedProblem, PathSolver]:
            by_gamma = [replace(fold, penalty=problem.penalty) for problem in whole]
            return fold, PathSolver(by_gamma, **limits)

        self._folds = thread_map(start, folds, self.n_jobs)

    def advance(self, alphas: Floats, tick: Tick | None = None) -> None:
        """Solve descending alphas, below any solved so far."""
        solvers = [self, *(solver for _, solver in self._folds)]
        advance = partial(PathSolver.advance, alphas=alphas, tick=tick)
        thread_map(advance, solvers, self.n_jobs)

    def paths(self, with_lead_in: bool = False) -> list[Solutions]:
        """Return each problem's solutions so far."""
        return super().paths(with_lead_in) + [
            fold.unwhitened(path)
            for fold, solver in self._folds
            for path in solver.paths(with_lead_in)
        ]


@dataclass(frozen=True)
class MixedCrossValidation(CrossValidation):
    """Scores the folds on the `original` problem, whose rows are not whitened."""

    original: Problem = field(kw_only=True)

    def on_predictable_rows(
        self, problems: Sequence[Problem], starts: Sequence[Solutions]
    ) -> Self:
        """Return the cross-validation of those rows that their folds can predict."""
        return super().on_predictable_rows([self.original, *problems[1:]], starts)

    def curve(
        self, problems: Sequence[Problem], paths: Sequence[Solutions], steps: slice
    ) -> tuple[Floats, Floats]:
        """Return the mean score and its standard error."""
        return super().curve([self.original, *problems[1:]], paths, steps)

    def shrunk_gain(
        self, problems: Sequence[Problem], paths: Sequence[Solutions], step: int
    ) -> tuple[float, float]:
        """Return what the fit at `step` gains by moving a little towards the last."""
        return super().shrunk_gain([self.original, *problems[1:]], paths, step)
