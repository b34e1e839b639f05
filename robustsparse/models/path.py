"""What every penalised model shares: its penalty, and the path of its fits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.arrays import Floats, Ints
from robustsparse.exceptions import hold_warnings, warn
from robustsparse.losses.base import Loss
from robustsparse.matrices import is_dask_array
from robustsparse.matrices.edits import require_unchanged
from robustsparse.models import options
from robustsparse.models.base import Model
from robustsparse.models.options import Settings
from robustsparse.path.convergence import report_convergence
from robustsparse.path.engine import PathSolver
from robustsparse.path.grids import N_ALPHAS
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.penalties import Penalty
from robustsparse.results.path import PenalizedPath
from robustsparse.results.penalized import PenalizedResults
from robustsparse.runtime.parallel import backend_is_chosen, own_threads
from robustsparse.runtime.progress import Progress
from robustsparse.tuning.choice import Tuning
from robustsparse.tuning.spread import SpreadPathSolver

TOL = 1e-5
POLISH_TOL = 1e-8
MAX_ITER = 100_000


class PathModel(Model, ABC):
    """A loss with a SCAD, MCP or lasso penalty, fitted at given alphas.

    A subclass's constructor reads the data through `Model`'s and then calls
    `_set_penalty`. It supplies `_make_loss`, and may replace the hooks after it.
    """

    _results_class: ClassVar[type[PenalizedResults]] = PenalizedResults
    _path_class: ClassVar[type[PenalizedPath]] = PenalizedPath
    _stop_warning: ClassVar[type[Warning]] = ConvergenceWarning

    penalties: list[Penalty]
    penalty_weights: Floats
    l1_ratio: float
    groups: Ints | None
    group_names: list[Any] | None
    standardize: bool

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

        def make_grid(solver: PathSolver) -> Floats:
            return solver.grid(n_alphas, alpha_min_ratio) if grid is None else grid

        with own_threads(n_jobs):
            require_unchanged(self.design.matrix)
            path = self._solve_path(make_grid, settings)
        self._warn_of([path.solutions], path)
        return path

    # Subclasses supply or replace what follows.

    @abstractmethod
    def _make_loss(self, scale: float | None = None) -> Loss:
        """Return the loss of all rows, from `_row_weights` and `_row_offset`.

        A loss that needs the errors' `scale` estimates it, unless it is given.
        """

    def _mean(self, linear: Floats) -> Floats:
        """Apply the inverse link."""
        return linear

    def _problem(self, settings: Settings) -> Problem:
        """Return the problem of all rows, at the first gamma."""
        loss = self._counted(self._make_loss())
        return Problem(
            self.design.matrix,
            loss,
            self.penalties[0],
            self.penalty_weights,
            self.l1_ratio,
            self.groups,
            intercept=self.design.intercept is not None or not loss.has_intercept,
            standardize=self.standardize,
            clusters=self.design.per_row.get("clusters"),
        )

    def _solver(self, problems: list[Problem], settings: Settings) -> PathSolver:
        """Return what follows the paths of the full data and of any folds."""
        tol, max_iter, n_jobs = settings.tol, settings.max_iter, settings.n_jobs
        has_folds = problems[-1].parent is not None
        # A Dask array stays where it is, and the folds share each pass over it.
        spread = has_folds and backend_is_chosen() and not is_dask_array(self.exog)
        most = settings.max_selected
        return (SpreadPathSolver if spread else PathSolver)(
            problems, tol=tol, max_iter=max_iter, max_selected=most, n_jobs=n_jobs
        )

    def _results(
        self,
        path: PenalizedPath,
        solution: Solutions,
        converged: bool,
        tuning: Tuning | None = None,
    ) -> PenalizedResults:
        """Return the results for the solution at one alpha."""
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
        self.groups, self.group_names = options.read_groups(layout, groups)
        self.penalty_weights = options.read_penalty_weights(
            layout, penalty_weights, unpenalized
        )

    @property
    def _term_of(self) -> Ints:
        """Each column's group if there are any, and else its term."""
        return self.design.term_of if self.groups is None else self.groups

    @property
    def _term_names(self) -> pd.Index:
        if self.group_names is None:
            return self.design.term_names
        return pd.Index(self.group_names, tupleize_cols=False)

    def _counted(self, loss: Loss) -> Loss:
        return replace(loss, freq_weights=self.design.per_row.get("freq_weights"))

    def _restore_loss(self, scale: float | None) -> Loss:
        """Return the loss of a saved fit, which has estimated any scale already."""
        with hold_warnings():
            return self._counted(self._make_loss(scale))

    def _row_weights(self) -> Floats:
        """Return the rows' weights, which sum to one."""
        per_row = self.design.per_row
        weights = per_row.get("weights", np.ones(self.design.nobs))
        weights = weights / weights.max() * per_row.get("freq_weights", 1.0)
        return weights / weights.sum()

    def _row_offset(self) -> Floats:
        offset = self.design.per_row.get("offset")
        return np.zeros(self.design.nobs) if offset is None else offset

    def _has_constant_response(self) -> bool:
        target = self.design.endog - self._row_offset()
        return bool(np.ptp(target) <= 4 * np.spacing(abs(target[0])))

    def _warn_if_constant_response(self) -> None:
        if self._has_constant_response():
            warn(
                f"The response {self.endog_names} is constant, so there is nothing "
                "for the columns to explain."
            )

    def _require_one_gamma(self, what: str) -> None:
        if len(self.penalties) > 1:
            raise ValueError(
                f"{what} has one gamma, but the model has {len(self.penalties)}; give "
                "it one, or let fit() choose both gamma and alpha"
            )

    def _solve_path(
        self, make_grid: Callable[[Any], Floats], settings: Settings
    ) -> PenalizedPath:
        problem = self._problem(settings)
        solver = self._solver([problem], settings)
        return self._follow(problem, solver, make_grid(solver), settings)

    def _follow(
        self, problem: Problem, solver: PathSolver, grid: Floats, settings: Settings
    ) -> PenalizedPath:
        with Progress("Following the path", grid.size, settings.progress) as bar:
            solver.advance(grid, bar.tick)
        (solutions,) = solver.paths()
        if solutions.alphas.size == 0:
            raise ValueError(f"the path ended before its first alpha: {solutions.stop}")
        return self._path_class(
            model=self, problem=problem, solutions=solutions, settings=settings
        )

    def _fit_at(
        self, alpha: float, grid: Floats | None, settings: Settings
    ) -> PenalizedResults:
        self._require_one_gamma("a fit at a given alpha")
        problem = self._problem(settings)
        solver = self._solver([problem], settings)
        above = solver.lead_in(alpha) if grid is None else grid
        grid = np.append(above[above > alpha * (1 + 1e-9)], alpha)
        path = self._follow(problem, solver, grid, settings)
        return self._finish(path, solver, alpha, [path.solutions])

    def _finish(
        self,
        path: PenalizedPath,
        solver: PathSolver,
        alpha: float,
        paths: Sequence[Solutions],
        tuning: Tuning | None = None,
    ) -> PenalizedResults:
        """Polish the fit at `alpha`, and warn of faults in the `paths` behind it."""
        index = max(int(np.count_nonzero(path.alphas >= alpha)) - 1, 0)
        tol = path.settings.tol
        which = tuning.which if tuning else 0
        # Near separation, coefficients err by far more than the residual: aim lower.
        aim = min(tol, POLISH_TOL / 100)
        solution = solver.solve(alpha, path.solutions, index, which, aim)
        if solution.alphas.size == 0:
            # The path cannot go on to alpha, so its last fit stands in, unconverged.
            solution = replace(path.solutions.at(index), stop=solution.stop)
        # A polish that stalls has still converged if it meets the user's tolerance.
        solution = replace(
            solution, converged=solution.converged | (solution.kkt <= tol)
        )
        # The end of a path only needs a note, if tuning turned back before it.
        foreseen = tuning and not tuning.at_edge
        ended = path if paths and not foreseen else None
        converged = self._warn_of([*paths, solution], ended)
        reached = solution.alphas[0] == alpha
        if not reached and not (paths and path.stop):
            warn(f"The path ended early: {solution.stop}.", self._stop_warning)
        return self._results(path, solution, bool(converged and reached), tuning)

    def _fit_unpenalized(
        self, problem: Problem, settings: Settings
    ) -> tuple[Solutions, bool]:
        """Return the solution of a problem with no penalty, and if it converged."""
        settings = replace(settings, max_selected=None)
        solver = self._solver([problem], settings)
        path = self._follow(problem, solver, np.zeros(1), settings)
        return path.solutions, self._warn_of([path.solutions], path)

    def _warn_of(self, paths: Sequence[Solutions], path: PenalizedPath | None) -> bool:
        """Warn once of an early end, and once of unconverged fits; True if none is."""
        if path and (stop := path.solutions.stop) and stop.cause != "max_selected":
            warn(f"The path ended early: {stop}.", self._stop_warning)
        return report_convergence(paths)
