"""What every penalised model shares: its options, its path and its tuning."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.design.edits import Watch
from robustsparse.design.matrices import is_dask_array
from robustsparse.exceptions import warn
from robustsparse.models import options
from robustsparse.models.base import Model
from robustsparse.models.options import Settings
from robustsparse.parallel import backend_is_chosen, serial_blas
from robustsparse.penalties import Penalty, check_alpha
from robustsparse.progress import Progress
from robustsparse.results.path import PenalizedPath
from robustsparse.results.penalized import PenalizedResults
from robustsparse.solvers.convergence import check_converged
from robustsparse.solvers.losses.base import Loss
from robustsparse.solvers.path import LEAD_IN_FLOOR, N_ALPHAS, Tracer
from robustsparse.solvers.problem import Problem, Trace
from robustsparse.solvers.tuning.choice import Tuning
from robustsparse.solvers.tuning.criteria import CRITERIA
from robustsparse.solvers.tuning.folds import N_FOLDS, make_splits
from robustsparse.solvers.tuning.scoring import (
    RowScoring,
    Scoring,
    from_callable,
    require_less_is_better,
)
from robustsparse.solvers.tuning.search import (
    OVERFITTED,
    Criterion,
    CrossValidation,
    Judge,
    search,
)
from robustsparse.solvers.tuning.spread import SpreadTracer
from robustsparse.solvers.tuning.steps import take_steps

TOL = 1e-5
POLISH_TOL = 1e-8
FINE_TOL = 1e-11
MAX_ITER = 100_000


class PenalizedModel(Model, ABC):
    """A loss with a SCAD, MCP or lasso penalty.

    A subclass's constructor reads the data through `Model`'s and then calls
    `_set_penalty`. It supplies `_make_loss`, and may replace the hooks after it.
    """

    _results_class: ClassVar[type[PenalizedResults]] = PenalizedResults
    _path_class: ClassVar[type[PenalizedPath]] = PenalizedPath
    # The first is the default.
    _scorings: ClassVar[Mapping[str, Scoring]] = {"deviance": RowScoring("deviance")}
    _criteria: ClassVar[Sequence[str]] = ("aic", "bic", "ebic")
    _stop_warning: ClassVar[type[Warning]] = ConvergenceWarning

    penalties: list[Penalty]
    penalty_weights: Floats
    l1_ratio: float
    groups: Ints | None
    standardize: bool
    _watch: Watch

    def fit(
        self,
        alpha: float | None = None,
        *,
        select: str = "cv",
        cv: Any = N_FOLDS,
        repeats: int = 1,
        scoring: str | Callable[[Floats, Floats], float] | None = None,
        alphas: ArrayLike | None = None,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> PenalizedResults:
        """Fit the model, choosing the penalty's strength unless it is given.

        Parameters
        ----------
        alpha : float, optional
            The penalty's strength. It is reached along the path from the largest
            alpha, because a non-convex fit depends on its start. Nothing is tuned.
        select : {"cv", "cv1se", "aic", "bic", "ebic", "gcv"}
            Take the best cross-validated score, the largest alpha within one
            standard error of it, or the least information criterion.
        cv : int, array_like or splitter
            A number of random folds, a fold label per row, an object with ``split``,
            or (train, test) pairs of positions. With under ten rows, the default
            leaves out one at a time.
        repeats : int
            How often to draw the random folds.
        scoring : str or callable, optional
            What cross-validation measures: a name that the model knows, by default
            its loss, or ``error(observed, predicted)``, of which less is better.
        alphas : array_like, optional
            The grid, in any order. The default grows while its last alpha is the best.
        tol : float
            The optimality residual allowed along the path, relative to the largest
            alpha. The reported fit is polished to 1e-8.
        max_iter : int
            The most steps at each alpha.
        seed : int or None
            For the folds and any random starts.
        n_jobs : int, optional
            The number of threads; all cores by default. It changes no result.
        progress : bool, optional
            Whether to show a bar. By default, on interactive work past two seconds.

        Returns
        -------
        PenalizedResults
        """
        settings = Settings(tol, max_iter, seed, n_jobs, progress)
        grid = None if alphas is None else options.read_alphas(alphas)
        self._check_select(select)
        options.require_count("repeats", repeats, 1)
        with _blas_for(n_jobs):
            self._watch.check()
            if alpha is not None:
                return self._fit_at(check_alpha(alpha), grid, settings)
            judge = self._judge(select, cv, repeats, scoring, settings)
            return self._tune(judge, select, grid, settings)

    def fit_path(
        self,
        alphas: ArrayLike | None = None,
        *,
        n_alphas: int = N_ALPHAS,
        alpha_min_ratio: float | None = None,
        max_selected: int | None = None,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> PenalizedPath:
        """Fit the model at descending alphas, each from the fit before.

        Parameters
        ----------
        alphas : array_like, optional
            The grid, in any order. By default it is even in the logarithm, from the
            least alpha that selects nothing.
        n_alphas : int
            The length of the default grid.
        alpha_min_ratio : float, optional
            Its last alpha over its first: 0.001 with more rows than columns, else 0.05.
        max_selected : int, optional
            End the path before it has more non-zero slopes than this.
        tol, max_iter, seed, n_jobs, progress
            As in `fit`.

        Returns
        -------
        PenalizedPath
        """
        settings = Settings(tol, max_iter, seed, n_jobs, progress, max_selected)
        grid = None if alphas is None else options.read_alphas(alphas)
        options.require_count("n_alphas", n_alphas, 1)
        if alpha_min_ratio is not None:
            options.require_share("alpha_min_ratio", alpha_min_ratio)
        self._require_one_gamma("a path")

        def make_grid(tracer: Tracer) -> Floats:
            return tracer.grid(n_alphas, alpha_min_ratio) if grid is None else grid

        with _blas_for(n_jobs):
            self._watch.check()
            path = self._trace_path(make_grid, settings)
        self._warn_of([path.trace], path)
        return path

    # Subclasses supply or replace what follows.

    @abstractmethod
    def _make_loss(self) -> Loss:
        """Return the loss of all rows, from `_row_weights` and `_row_offset`."""

    def _mean(self, linear: Floats) -> Floats:
        """Apply the inverse link."""
        return linear

    def _fold_strata(self) -> Ints | None:
        """Return a label per row, for random folds to share out evenly."""
        return None

    def _check_training_rows(self, train: Bools) -> None:
        """Raise if a fold that trains on these rows cannot be fitted."""

    def _problem(self, settings: Settings) -> Problem:
        """Return the problem of all rows, at the first gamma."""
        loss = self._make_loss()
        return Problem(
            self.design.matrix,
            loss,
            self.penalties[0],
            self.penalty_weights,
            self.l1_ratio,
            self.groups,
            intercept=self.design.intercept is not None or not loss.has_intercept,
            standardize=self.standardize,
        )

    def _tracer(self, problems: list[Problem], settings: Settings) -> Tracer:
        """Return what follows the paths of the full data and of any folds."""
        tol, max_iter, n_jobs = settings.tol, settings.max_iter, settings.n_jobs
        has_folds = problems[-1].parent is not None
        # A Dask array stays where it is, and the folds share each pass over it.
        spread = has_folds and backend_is_chosen() and not is_dask_array(self.exog)
        most = settings.max_selected
        return (SpreadTracer if spread else Tracer)(
            problems, tol=tol, max_iter=max_iter, max_selected=most, n_jobs=n_jobs
        )

    def _judge(
        self, select: str, cv: Any, repeats: int, scoring: Any, settings: Settings
    ) -> Judge:
        """Return what scores the alphas."""
        if select in CRITERIA:
            if scoring is not None:
                raise ValueError(f"scoring is for cross-validation, not for {select!r}")
            return Criterion(select)
        if callable(scoring):
            if self.design.intercept is not None:  # Else it may not predict a mean.
                require_less_is_better(scoring, self.endog)
            measure: Scoring = from_callable(scoring, self._mean)
        elif scoring is None or scoring in list(self._scorings):
            measure = self._scorings[scoring or next(iter(self._scorings))]
        else:
            raise ValueError(
                f"scoring must be one of {list(self._scorings)} or a function, not "
                f"{scoring!r}"
            )
        strata = self._fold_strata()
        splits = make_splits(cv, repeats, self.design, strata, settings.seed)
        for split in splits:
            self._check_training_rows(split.train)
        return CrossValidation(measure, splits, settings.n_jobs, select == "cv1se")

    def _results(
        self,
        path: PenalizedPath,
        solution: Trace,
        converged: bool,
        tuning: Tuning | None = None,
    ) -> PenalizedResults:
        """Return the results for a trace of one alpha."""
        return self._results_class.from_solution(path, solution, converged, tuning)

    # Shared plumbing.

    def _set_penalty(
        self,
        *,
        penalty: str | Penalty,
        gamma: Any,
        l1_ratio: float,
        unpenalized: Any,
        penalty_weights: Any,
        groups: Any,
        standardize: bool,
    ) -> None:
        """Check and store the options that every penalised model has."""
        if not (isinstance(l1_ratio, Real) and 0 < l1_ratio <= 1):
            raise ValueError(
                f"l1_ratio must be above 0 and at most 1, not {l1_ratio!r}"
            )
        if standardize not in (True, False):
            raise TypeError(f"standardize must be True or False, not {standardize!r}")
        layout = self.design.layout
        self.penalties = options.read_penalties(penalty, gamma)
        self.l1_ratio, self.standardize = float(l1_ratio), bool(standardize)
        self.groups = options.read_groups(layout, groups)
        self.penalty_weights = options.read_penalty_weights(
            layout, penalty_weights, unpenalized
        )
        self._watch = Watch(self.design.matrix)

    def _row_weights(self) -> Floats:
        """Return the rows' weights, which sum to one."""
        weights = self.design.per_row.get("weights")
        if weights is None:
            return np.full(self.design.nobs, 1 / self.design.nobs)
        weights = weights / weights.max()
        return weights / weights.sum()

    def _row_offset(self) -> Floats:
        offset = self.design.per_row.get("offset")
        return np.zeros(self.design.nobs) if offset is None else offset

    def _warn_if_constant_response(self) -> None:
        target = self.design.endog - self._row_offset()
        if np.ptp(target) <= 4 * np.spacing(abs(target[0])):
            warn(
                f"The response {self.endog_names} is constant, so there is nothing "
                "for the columns to explain."
            )

    def _check_select(self, select: str) -> None:
        allowed = ["cv", "cv1se", *self._criteria]
        if select not in allowed:
            raise ValueError(
                f"select must be one of {allowed} for {type(self).__name__}, not "
                f"{select!r}"
            )

    def _require_one_gamma(self, what: str) -> None:
        if len(self.penalties) > 1:
            raise ValueError(
                f"{what} has one gamma, but the model has {len(self.penalties)}; give "
                "it one, or let fit() choose both gamma and alpha"
            )

    def _trace_path(
        self, make_grid: Callable[[Any], Floats], settings: Settings
    ) -> PenalizedPath:
        problem = self._problem(settings)
        tracer = self._tracer([problem], settings)
        return self._follow(problem, tracer, make_grid(tracer), settings)

    def _follow(
        self, problem: Problem, tracer: Tracer, grid: Floats, settings: Settings
    ) -> PenalizedPath:
        with Progress("Following the path", grid.size, settings.progress) as bar:
            tracer.advance(grid, bar.tick)
        (trace,) = tracer.traces()
        if trace.alphas.size == 0:
            raise ValueError(f"the path ended before its first alpha: {trace.stop}")
        return self._path_class(
            model=self, problem=problem, trace=trace, settings=settings
        )

    def _fit_at(
        self, alpha: float, grid: Floats | None, settings: Settings
    ) -> PenalizedResults:
        self._require_one_gamma("a fit at a given alpha")
        problem = self._problem(settings)
        tracer = self._tracer([problem], settings)
        if grid is None:
            step = tracer.default_ratio ** (1 / (N_ALPHAS - 1))
            count = np.log(LEAD_IN_FLOOR) / np.log(step)
            grid = tracer.alpha_max * step ** np.arange(count)
        grid = np.append(grid[grid > alpha * (1 + 1e-9)], alpha)
        path = self._follow(problem, tracer, grid, settings)
        return self._finish(path, tracer, alpha, [path.trace])

    def _tune(
        self, judge: Judge, select: str, grid: Floats | None, settings: Settings
    ) -> PenalizedResults:
        first = self._problem(settings)
        wholes = [replace(first, penalty=penalty) for penalty in self.penalties]
        tuning, tracer, traces = search(
            wholes,
            lambda problems: self._tracer(problems, settings),
            judge,
            select,
            grid,
            settings.tol,
            settings.progress,
        )
        if tuning.at_edge == "floor" and settings.tol > FINE_TOL:
            # One effect dwarfs others, which only a finer search can see.
            return self._tune(judge, select, grid, replace(settings, tol=FINE_TOL))
        path = self._path_class(
            model=self,
            problem=wholes[tuning.which],
            trace=traces[tuning.which],
            settings=settings,
        )
        if tuning.at_edge == "grid" and grid is not None:
            warn(
                f"The best alpha, {grid[-1]:.4g}, is the smallest of those given. Add "
                "smaller alphas, or leave them out to let the grid grow."
            )
        return self._finish(path, tracer, path.alphas[tuning.index], traces, tuning)

    def _finish(
        self,
        path: PenalizedPath,
        tracer: Tracer,
        alpha: float,
        traces: Sequence[Trace],
        tuning: Tuning | None = None,
    ) -> PenalizedResults:
        """Polish the fit at `alpha`, and warn of faults in the `traces` behind it."""
        index = max(int(np.count_nonzero(path.alphas >= alpha)) - 1, 0)
        tol = path.settings.tol
        which = tuning.which if tuning else 0
        solution = tracer.solve(alpha, path.trace, index, which, min(tol, POLISH_TOL))
        if solution.alphas.size == 0:
            # The path cannot go on to alpha, so its last fit stands in, unconverged.
            last = take_steps(path.trace, slice(index, index + 1))
            solution = replace(last, stop=solution.stop)
        # A polish that stalls has still converged if it meets the user's tolerance.
        solution = replace(
            solution, converged=solution.converged | (solution.kkt <= tol)
        )
        # With columns enough to saturate any response, a path is bound to end. That
        # only needs a note, if tuning turned back before the end.
        nobs, size = path.problem.matrix.shape
        foreseen = tuning and not tuning.at_edge and 2 * size > nobs
        ended = path if traces and not foreseen else None
        converged = self._warn_of([*traces, solution], ended)
        reached = solution.alphas[0] == alpha
        if not reached and not (traces and path.stop):
            warn(f"The path ended early: {solution.stop}.", self._stop_warning)
        return self._results(path, solution, bool(converged and reached), tuning)

    def _fit_unpenalized(
        self, problem: Problem, settings: Settings
    ) -> tuple[Trace, bool]:
        """Return the solution of a problem with no penalty, and if it converged."""
        settings = replace(settings, max_selected=None)
        tracer = self._tracer([problem], settings)
        path = self._follow(problem, tracer, np.zeros(1), settings)
        return path.trace, self._warn_of([path.trace], path)

    def _warn_of(self, traces: Sequence[Trace], path: PenalizedPath | None) -> bool:
        """Warn once of an early end, and once of unconverged fits; True if none is."""
        if path and path.stop and not _is_full(path):
            warn(f"The path ended early: {path.stop}.", self._stop_warning)
        return check_converged(traces)


def _is_full(path: PenalizedPath) -> bool:
    """Tell whether the path went as far as `max_selected` or the tuning asked."""
    reasons = f"more than {path.settings.max_selected} ", OVERFITTED
    return str(path.stop).startswith(reasons)


def _blas_for(n_jobs: int | None) -> AbstractContextManager[None]:
    return serial_blas() if n_jobs == 1 else nullcontext()
