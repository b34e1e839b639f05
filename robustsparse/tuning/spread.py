"""Folds on the workers of a joblib backend, such as a Dask cluster's."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.path.engine import Tracer
from robustsparse.path.journal import Journal
from robustsparse.path.problem import Problem, Trace
from robustsparse.path.rounds import Tick
from robustsparse.runtime.parallel import spread_map


class _Fold(NamedTuple):
    """A fold's problem, and its solutions so far: to go on from, and to score."""

    problem: Problem
    journal: Journal | None = None
    trace: Trace | None = None


class SpreadTracer(Tracer):
    """Follows the full data's paths here, and each fold's as a task of its own."""

    def __init__(
        self,
        problems: Sequence[Problem],
        *,
        tol: float,
        max_iter: int,
        max_selected: int | None,
        n_jobs: int | None,
    ) -> None:
        whole = [problem for problem in problems if problem.parent is None]
        super().__init__(
            whole, tol=tol, max_iter=max_iter, max_selected=max_selected, n_jobs=n_jobs
        )
        self._folds = [_Fold(problem) for problem in problems[len(whole) :]]
        self._start = partial(
            Tracer, tol=tol, max_iter=max_iter, max_selected=max_selected, n_jobs=1
        )

    def advance(self, alphas: Floats, tick: Tick | None = None) -> None:
        """Solve more alphas. Workers keep no state, so each is sent its fold's path."""
        # A fold takes the full data's way to the first alpha, as it does on threads.
        lead_in = self.lead_in(alphas[0]) if self._n_hidden is None else alphas[:0]
        super().advance(alphas, tick)
        task = partial(_follow, self._start, np.concatenate([lead_in, alphas]))
        paths = spread_map(task, self._folds, self.n_jobs)
        self._folds = [
            _Fold(fold.problem, *path)
            for fold, path in zip(self._folds, paths, strict=True)
        ]
        if tick:
            tick(len(alphas) * len(self._folds))

    def traces(self, with_lead_in: bool = False) -> list[Trace]:
        """Return each problem's solutions so far."""
        skip = 0 if with_lead_in else self._n_hidden or 0
        return super().traces(with_lead_in) + [
            trace.take(slice(min(skip, trace.alphas.size), trace.alphas.size))
            for *_, trace in self._folds
            if trace
        ]


def _follow(
    start: Callable[[list[Problem]], Tracer], alphas: Floats, fold: _Fold
) -> tuple[Journal | None, Trace]:
    if fold.trace and fold.trace.stop:
        return None, fold.trace
    tracer = start([fold.problem])
    if fold.journal:
        tracer.resume(fold.journal)
    tracer.advance(alphas)
    return tracer.walks[0].journal, tracer.traces()[0]
