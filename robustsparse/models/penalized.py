"""What every penalised model shares: the choice of its alpha and gamma."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.exceptions import warn
from robustsparse.matrices.edits import require_unchanged
from robustsparse.models import options
from robustsparse.models.options import Settings
from robustsparse.models.path import MAX_ITER, TOL, PathModel
from robustsparse.penalties import check_alpha
from robustsparse.results.path import PenalizedPath
from robustsparse.results.penalized import PenalizedResults
from robustsparse.runtime.parallel import own_threads
from robustsparse.tuning.criteria import CRITERIA, InformationCriterion
from robustsparse.tuning.cross_validation import CrossValidation
from robustsparse.tuning.curves import Criterion
from robustsparse.tuning.folds import N_FOLDS, make_splits
from robustsparse.tuning.held_out import Fold
from robustsparse.tuning.scoring import (
    RowScoring,
    Scoring,
    from_callable,
    require_less_is_better,
)
from robustsparse.tuning.search import search


class PenalizedModel(PathModel):
    """A loss with a SCAD, MCP or lasso penalty, whose strength can be tuned."""

    # The first is the default.
    _scorings: ClassVar[Mapping[str, Scoring]] = {"deviance": RowScoring("deviance")}
    _criteria: ClassVar[Sequence[str]] = ("aic", "bic", "ebic")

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
        settings = Settings(
            tol, max_iter, seed, n_jobs, progress, max_selected, cov_type=cov_type
        )
        grid = None if alphas is None else options.read_alphas(alphas)
        self._check_select(select)
        options.require_count("repeats", repeats, 1)
        with own_threads(n_jobs):
            require_unchanged(self.design.matrix)
            if alpha is None:
                criterion = self._criterion(select, cv, repeats, scoring, settings)
                return self._tune(criterion, select, grid, settings)
            unlimited = replace(settings, max_selected=None)
            results = self._fit_at(check_alpha(alpha), grid, unlimited)
        if max_selected is not None and results.df_model > max_selected:
            raise ValueError(
                f"alpha={alpha} selects {results.df_model:,} columns, which is over "
                f"max_selected={max_selected}; raise either, or let alpha be tuned"
            )
        return results

    # Subclasses may replace what follows.

    def _fold_strata(self) -> Ints | None:
        """Return a label per row, for random folds to share out evenly."""
        return None

    def _check_training_rows(self, train: Bools) -> None:
        """Raise if a fold that trains on these rows cannot be fitted."""

    def _criterion(
        self, select: str, cv: Any, repeats: int, scoring: Any, settings: Settings
    ) -> Criterion:
        """Return what scores the alphas."""
        if select in CRITERIA:
            if scoring is not None:
                raise ValueError(f"scoring is for cross-validation, not for {select!r}")
            return InformationCriterion(select)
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
        splits = make_splits(
            cv, repeats, self.design, self._fold_strata(), settings.seed
        )
        for split in splits:
            self._check_training_rows(split.train > 0)
        return CrossValidation(measure, splits, settings.n_jobs, select == "cv1se")

    def _folds_at(self, path: PenalizedPath, alpha: float) -> list[Fold]:
        """Return the solution at `alpha` of each of the default folds."""
        problem, settings = path.problem, replace(path.settings, max_selected=None)
        splits = make_splits(
            N_FOLDS, 1, self.design, self._fold_strata(), settings.seed
        )
        parts = [problem.on_rows(split.train) for split in splits]
        with own_threads(settings.n_jobs):
            solver = self._solver([problem, *parts], settings)
            solver.advance(np.append(path.alphas[path.alphas > alpha], alpha))
        ends = [
            solutions.at(solutions.alphas.size - 1) for solutions in solver.paths()[1:]
        ]
        return [
            Fold(part.loss, split.test, end.intercepts, end.coefs)
            for part, split, end in zip(parts, splits, ends, strict=True)
        ]

    def _check_select(self, select: str) -> None:
        allowed = ["cv", "cv1se", *self._criteria]
        if select not in allowed:
            raise ValueError(
                f"select must be one of {allowed} for {type(self).__name__}, not "
                f"{select!r}"
            )

    def _tune(
        self, criterion: Criterion, select: str, grid: Floats | None, settings: Settings
    ) -> PenalizedResults:
        first = self._problem(settings)
        wholes = [replace(first, penalty=penalty) for penalty in self.penalties]
        tuning, solver, solutions, paths = search(
            wholes,
            lambda problems: self._solver(problems, settings),
            criterion,
            select,
            grid,
            settings.progress,
        )
        path = self._path_class(
            model=self,
            problem=wholes[tuning.which],
            solutions=solutions,
            settings=settings,
        )
        if tuning.at_edge == "grid" and grid is not None:
            warn(
                f"The best alpha, {grid[-1]:.4g}, is the smallest of those given. Add "
                "smaller alphas, or leave them out to let the grid grow."
            )
        return self._finish(path, solver, path.alphas[tuning.index], paths, tuning)
