"""What every penalised model shares: its penalty, its path and its tuning."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike

from robustsparse.arrays import Floats, Ints
from robustsparse.checks import require_count, require_share
from robustsparse.exceptions import hold_warnings, warn
from robustsparse.fitting import (
    MAX_ITER,
    TOL,
    Settings,
    fold_design,
    follow,
    report_convergence,
    warn_of_stop,
)
from robustsparse.genomics.recipe import panel_of
from robustsparse.genomics.relatives import describe_relatives
from robustsparse.losses.base import Loss
from robustsparse.models import options
from robustsparse.models.base import Model
from robustsparse.path.engine import PathSolver, adaptive_weights, first_stage_sizes
from robustsparse.path.grids import N_ALPHAS
from robustsparse.path.problem import FirstStage, Problem
from robustsparse.path.solutions import Solutions
from robustsparse.penalties import Lasso, Penalty, check_alpha
from robustsparse.results.base import FittedModel
from robustsparse.results.path import PenalizedPath
from robustsparse.results.penalized import PenalizedResults
from robustsparse.runtime.parallel import own_threads
from robustsparse.tuning.criteria import CRITERIA, InformationCriterion
from robustsparse.tuning.cross_validation import CrossValidation
from robustsparse.tuning.curves import Criterion
from robustsparse.tuning.folds import N_FOLDS, make_splits, require_events
from robustsparse.tuning.scoring import (
    RowScoring,
    Scoring,
    from_callable,
    require_less_is_better,
)
from robustsparse.tuning.search import search


class PenalizedModel(Model, ABC):
    """A loss with a SCAD, MCP or lasso penalty, whose strength can be tuned."""

    # A subclass's constructor reads the data through `Model`'s, and then calls
    # `_set_penalty`. It supplies `_make_loss`, and may replace these.
    _results_class: ClassVar[type[PenalizedResults]] = PenalizedResults
    _path_class: ClassVar[type[PenalizedPath]] = PenalizedPath
    # The first is the default.
    _scorings: ClassVar[Mapping[str, Scoring]] = {"deviance": RowScoring("deviance")}
    _criteria: ClassVar[Sequence[str]] = ("aic", "bic", "ebic")

    penalties: list[Penalty]
    penalty_weights: Floats
    l1_ratio: float
    groups: Ints | None
    group_names: list[Any] | None
    standardize: bool
    bounds: Floats | None
    adaptive: bool

    def fit(
        self,
        alpha: float | None = None,
        *,
        select: str = "cv",
        cv: Any = N_FOLDS,
        repeats: int = 1,
        scoring: str | Callable[[Floats, Floats], float] | None = None,
        alphas: ArrayLike | None = None,
        max_selected: int | None = None,
        cov_type: str = "robust",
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
            The grid, in any order. The default goes on until the model overfits or the
            penalty has ceased to matter.
        max_selected : int, optional
            End the search before it has more non-zero slopes than this.
        cov_type : {"robust", "nonrobust", "HC3"}
            The standard errors. The default is the larger of a sandwich and the
            classical error, and allows for any clusters. "nonrobust" is the classical
            error alone, and "HC3" the plain sandwich, or jackknife, alone.
        tol : float
            The optimality residual allowed along the path, relative to the largest
            alpha. A fold's may reach 300 times this share of its own alpha, up to 1%.
            The reported fit is polished to 1e-8.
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
        settings = Settings(
            tol, max_iter, seed, n_jobs, progress, max_selected, cov_type=cov_type
        )
        grid = None if alphas is None else options.read_alphas(alphas)
        self._check_select(select)
        require_count("repeats", repeats, 1)
        with own_threads(n_jobs):
            self.design.matrix.require_unchanged()
            if alpha is None:
                problem = self._prepared(settings)
                criterion = self._criterion(
                    problem, select, cv, repeats, scoring, settings
                )
                return self._tune(problem, criterion, select, grid, settings)
            results = self._fit_at(check_alpha(alpha), grid, settings.unlimited())
        if max_selected is not None and results.support.size > max_selected:
            raise ValueError(
                f"alpha={alpha} selects {results.support.size:,} columns, which is "
                f"over max_selected={max_selected}; raise either, or let alpha be tuned"
            )
        return results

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
        require_count("n_alphas", n_alphas, 1)
        if alpha_min_ratio is not None:
            require_share("alpha_min_ratio", alpha_min_ratio)
        self._require_one_gamma("a path")

        def make_grid(solver: PathSolver) -> Floats:
            return solver.grid(n_alphas, alpha_min_ratio) if grid is None else grid

        with own_threads(n_jobs):
            self.design.matrix.require_unchanged()
            path = self._solve_path(make_grid, settings)
        warn_of_stop(path.solutions)
        report_convergence([path.solutions])
        return path

    @property
    def has_kinship(self) -> bool:
        """Whether the model allows for relatives."""
        return False

    # Subclasses supply or replace what follows.

    @abstractmethod
    def _make_loss(self, scale: float | None = None) -> Loss:
        """Return the loss of all rows, from `_row_weights` and `_row_offset`.

        A loss that needs the errors' `scale` estimates it, unless it is given.
        """

    def _with_estimates(self, problem: Problem, alpha: float | None) -> Problem:
        """Return the problem with what its loss must estimate before a path."""
        return problem

    def _inverse_link(self) -> Callable[[Floats], Floats]:
        return np.asarray

    def _criterion(
        self,
        problem: Problem,
        select: str,
        cv: Any,
        repeats: int,
        scoring: Any,
        settings: Settings,
    ) -> Criterion:
        """Return what scores the alphas."""
        if select in CRITERIA:
            if scoring is not None:
                raise ValueError(f"scoring is for cross-validation, not for {select!r}")
            return InformationCriterion(select)
        if callable(scoring):
            if self.design.intercept is not None:  # Else it may not predict a mean.
                require_less_is_better(scoring, problem.loss)
            measure: Scoring = from_callable(scoring, self._inverse_link())
        elif scoring is None or scoring in list(self._scorings):
            measure = self._scorings[scoring or next(iter(self._scorings))]
        else:
            raise ValueError(
                f"scoring must be one of {list(self._scorings)} or a function, not "
                f"{scoring!r}"
            )
        design = fold_design(problem, self.design, cv)
        splits = make_splits(cv, repeats, design, problem.loss.classes, settings.seed)
        require_events(splits, design, problem.loss.classes)
        return CrossValidation(
            measure,
            splits,
            settings.n_jobs,
            select == "cv1se",
            term_of=self.design.term_of,
        )

    def _check_select(self, select: str) -> None:
        if self.l1_ratio == 0 and select in self._criteria:
            raise ValueError(
                f"select={select!r} counts the selected columns, and a ridge keeps "
                'them all; use "cv" or "cv1se"'
            )
        allowed = ["cv", "cv1se", *self._criteria]
        if select not in allowed:
            raise ValueError(
                f"select must be one of {allowed} for {type(self).__name__}, not "
                f"{select!r}"
            )

    def _tune(
        self,
        problem: Problem,
        criterion: Criterion,
        select: str,
        grid: Floats | None,
        settings: Settings,
    ) -> PenalizedResults:
        wholes = [replace(problem, penalty=penalty) for penalty in self.penalties]
        tuning, solver, solutions, paths = search(
            wholes,
            settings.solver,
            criterion,
            select,
            grid,
            settings.progress,
        )
        path = self._path(wholes[tuning.which], solutions, settings)
        if tuning.at_edge == "grid" and grid is not None:
            warn(
                f"The best alpha, {grid[-1]:.4g}, is the smallest of those given. Add "
                "smaller alphas, or leave them out to let the grid grow."
            )
        return path.finish(solver, path.alphas[tuning.index], paths, tuning)

    def _fit_at(
        self, alpha: float, grid: Floats | None, settings: Settings
    ) -> PenalizedResults:
        self._require_one_gamma("a fit at a given alpha")
        problem = self._prepared(settings, alpha)
        solver = settings.solver([problem])
        above = solver.lead_in(alpha) if grid is None else grid
        grid = np.append(above[above > alpha * (1 + 1e-9)], alpha)
        path = self._path(problem, follow(solver, grid, settings), settings)
        return path.finish(solver, alpha, [path.solutions])

    def _solve_path(
        self, make_grid: Callable[[Any], Floats], settings: Settings
    ) -> PenalizedPath:
        problem = self._prepared(settings)
        solver = settings.solver([problem])
        solutions = follow(solver, make_grid(solver), settings)
        return self._path(problem, solutions, settings)

    def _path(
        self, problem: Problem, solutions: Solutions, settings: Settings, **own: Any
    ) -> PenalizedPath:
        return self._path_class(
            model=cast(FittedModel, self),
            problem=problem,
            solutions=solutions,
            settings=settings,
            inverse_link=self._inverse_link(),
            **{"make_results": self._results_class.from_solution} | own,
        )

    # Shared plumbing.

    def _prepared(self, settings: Settings, alpha: float | None = None) -> Problem:
        """Return the problem to solve, down to `alpha` if that is known."""
        self._warn_of_relatives()
        problem = self._with_estimates(self._problem(), alpha)
        if not self.adaptive:
            return problem
        settings, lasso = settings.unlimited(), replace(problem, penalty=Lasso())
        criterion = self._criterion(lasso, "cv", N_FOLDS, 1, None, settings)
        tuning, _, path, paths = search(
            [lasso], settings.solver, criterion, "cv", None, settings.progress
        )
        report_convergence(paths)
        first_alpha = float(path.alphas[tuning.index])
        (sizes,) = first_stage_sizes([lasso], first_alpha, settings.n_jobs)
        unit = float(sizes.max(initial=0, where=sizes < np.inf)) or 1.0
        stage = FirstStage(first_alpha, unit, adaptive_weights(sizes, unit))
        return replace(problem, first_stage=stage)

    def _problem(self) -> Problem:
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
            bounds=self.bounds,
        )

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
        bounds: Any = None,
    ) -> None:
        """Check and store the options that every penalised model has."""
        if not (isinstance(l1_ratio, Real) and 0 <= l1_ratio <= 1):
            raise ValueError(f"l1_ratio must be from 0 to 1, not {l1_ratio!r}")
        if standardize not in (True, False):
            raise TypeError(f"standardize must be True or False, not {standardize!r}")
        layout = self.design.layout
        self.penalties = options.read_penalties(penalty, gamma)
        self.adaptive = isinstance(penalty_weights, str)
        if l1_ratio == 0:
            self.penalties = [Lasso()]  # The l1 part has no weight, and so no shape.
            if groups is not None:
                raise ValueError(
                    "a ridge selects nothing, so it takes no groups; drop them, or "
                    "raise l1_ratio above 0"
                )
        self.l1_ratio, self.standardize = float(l1_ratio), bool(standardize)
        self.groups, self.group_names = options.read_groups(layout, groups)
        self.penalty_weights = options.read_penalty_weights(
            self.design, penalty_weights, unpenalized
        )
        self.bounds = options.read_bounds(
            layout, bounds, self.penalty_weights, self.groups
        )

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
        if self.design.nobs > 1 and self._has_constant_response():
            warn(
                f"The response {self.endog_names} is constant, so there is nothing "
                "for the columns to explain."
            )

    def _warn_of_relatives(self) -> None:
        panel = panel_of(self.design.recipe)
        if panel and panel.n_relatives and not self.has_kinship:
            warn(describe_relatives(panel.n_relatives, self.design.n_clusters > 0))

    def _require_one_gamma(self, what: str) -> None:
        if len(self.penalties) > 1:
            raise ValueError(
                f"{what} has one gamma, but the model has {len(self.penalties)}; give "
                "it one, or let fit() choose both gamma and alpha"
            )
