"""Folds on the workers of a joblib backend, such as a Dask cluster's."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.parallel import spread_map
from robustsparse.solvers.path import Tracer
from robustsparse.solvers.problem import Problem, Trace
from robustsparse.solvers.rounds import Tick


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
        self._folds = problems[len(whole) :]
        self._start = partial(
            Tracer, tol=tol, max_iter=max_iter, max_selected=max_selected, n_jobs=1
        )
        self._alphas = np.empty(0)
        self._fold_traces: list[Trace] = []

    def advance(self, alphas: Floats, tick: Tick | None = None) -> None:
        """Solve more alphas. Workers keep no state, so the folds start again."""
        super().advance(alphas, tick)
        self._alphas = np.append(self._alphas, alphas)
        lead_in = self.lead_in(self._alphas[0])
        task = partial(_follow, self._start, lead_in, self._alphas)
        self._fold_traces = spread_map(task, self._folds, self.n_jobs)
        if tick:
            tick(len(alphas) * len(self._folds))

    def traces(self) -> list[Trace]:
        """Return each problem's solutions so far."""
        return super().traces() + self._fold_traces


def _follow(
    start: Callable[[list[Problem]], Tracer],
    lead_in: Floats,
    alphas: Floats,
    problem: Problem,
) -> Trace:
    tracer = start([problem])
    # A fold takes the full data's way to the first alpha, as it does on threads.
    tracer.advance(np.concatenate([lead_in, alphas]))
    (trace,) = tracer.traces()
    size = trace.alphas.size
    return trace.take(slice(min(lead_in.size, size), size))
