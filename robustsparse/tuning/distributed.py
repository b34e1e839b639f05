"""Folds on the workers of a joblib backend, such as a Dask cluster's."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.path.engine import PathSolver
from robustsparse.path.problem import Problem
from robustsparse.path.rounds import Tick
from robustsparse.path.solutions import Recorder, Solutions
from robustsparse.runtime.parallel import distributed_map


class _FoldPath(NamedTuple):
    """A fold's problem, and its solutions so far: to go on from, and to score."""

    problem: Problem
    recorder: Recorder | None = None
    solutions: Solutions | None = None


class DistributedPathSolver(PathSolver):
    """Follows the full data's paths here, and each fold's as a task of its own."""

    def __init__(self, problems: Sequence[Problem], **limits: Any) -> None:
        whole = [problem for problem in problems if problem.parent is None]
        super().__init__(whole, **limits)
        self._folds = [_FoldPath(problem) for problem in problems[len(whole) :]]
        limits["n_jobs"] = 1
        self._start = partial(PathSolver, **limits)

    def advance(self, alphas: Floats, tick: Tick | None = None) -> None:
        """Solve more alphas. Workers keep no state, so each is sent its fold's path."""
        # A fold takes the full data's way to the first alpha, as it does on threads.
        lead_in = self.lead_in(alphas[0]) if self._n_hidden is None else alphas[:0]
        super().advance(alphas, tick)
        task = partial(_follow, self._start, np.concatenate([lead_in, alphas]))
        paths = distributed_map(task, self._folds, self.n_jobs)
        self._folds = [
            _FoldPath(fold.problem, *path)
            for fold, path in zip(self._folds, paths, strict=True)
        ]
        if tick:
            tick(len(alphas) * len(self._folds))

    def paths(self, with_lead_in: bool = False) -> list[Solutions]:
        """Return each problem's solutions so far."""
        skip = 0 if with_lead_in else self._n_hidden or 0
        folds = [fold.solutions for fold in self._folds if fold.solutions]
        shown = [path.take(np.arange(skip, path.alphas.size)) for path in folds]
        return super().paths(with_lead_in) + shown


def _follow(
    start: Callable[[list[Problem]], PathSolver], alphas: Floats, fold: _FoldPath
) -> tuple[Recorder | None, Solutions]:
    if fold.solutions and fold.solutions.stop:
        return None, fold.solutions
    solver = start([fold.problem])
    if fold.recorder:
        solver.resume(fold.recorder)
    solver.advance(alphas)
    return solver.followers[0].recorder, solver.paths()[0]
