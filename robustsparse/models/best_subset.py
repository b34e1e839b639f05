"""Least squares on the best subset of columns."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any, cast

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats, Ints
from robustsparse.checks import require_count
from robustsparse.fitting import MAX_ITER, TOL, Settings, fold_design, follow
from robustsparse.models import options
from robustsparse.models.base import Model
from robustsparse.models.ols import PenalizedOLS
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.penalties import MCP
from robustsparse.proofs.bounds import Bounds
from robustsparse.proofs.schedule import Limits
from robustsparse.proofs.verdict import proof_fields
from robustsparse.results.base import FittedModel
from robustsparse.results.best_subset import BestSubsetResults
from robustsparse.results.ols import PenalizedOLSResults
from robustsparse.runtime.memory import require_room_to_trim
from robustsparse.runtime.parallel import own_threads
from robustsparse.runtime.progress import Progress
from robustsparse.subsets import sizes
from robustsparse.subsets.exact import prove_subset
from robustsparse.subsets.problem import SubsetProblem
from robustsparse.subsets.swaps import from_correlations, grow
from robustsparse.tuning.folds import N_FOLDS, make_splits

# The alphas of the MCP path that gives a start, and the last over the first.
N_ALPHAS, ALPHA_RATIO = 20, 0.02


class BestSubset(Model):
    """Least squares on the best `size` columns, with a proof or a bound.

    With b the coefficients of the standardised columns, it minimises::

        RSS + n ridge sum_j b_j**2,   with at most `size` of the b_j not zero

    The intercept and the `unpenalized` columns count towards neither part.

    Parameters
    ----------
    endog : array_like
        The response.
    exog : array_like
        The predictors, which are read into memory.
    ridge : float
        The strength of the ridge part. It lets a proof reach many more columns.
    unpenalized : str or list of str, optional
        Columns or terms that are always in the model.
    groups : "terms", array_like or mapping, optional
        Select each term, or the columns that share a label, as a whole. Each group
        counts as one towards the size.
    weights, freq_weights, clusters, offset, intercept, missing, missing_code
        As in `PenalizedOLS`.

    References
    ----------
    Furnival and Wilson (1974) for the bound from all candidates, and Liu, Rosen, Zhong
    and Rudin (2023) for that from a ridge.
    """

    ridge: float
    penalty_weights: Floats
    groups: Ints | None
    group_names: list[Any] | None

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        ridge: float = 0.0,
        unpenalized: Any = None,
        groups: Any = None,
        weights: Any = None,
        freq_weights: Any = None,
        clusters: Any = None,
        offset: Any = None,
        intercept: bool = True,
        missing: str = "raise",
        missing_code: float | None = None,
    ) -> None:
        super().__init__(
            endog,
            exog,
            intercept=intercept,
            missing=missing,
            missing_code=missing_code,
            per_row={
                "weights": weights,
                "freq_weights": freq_weights,
                "clusters": clusters,
                "offset": offset,
            },
        )
        if not (isinstance(ridge, Real) and 0 <= float(ridge) < np.inf):
            raise ValueError(f"ridge must be finite and at least 0, not {ridge!r}")
        layout, self.ridge = self.design.layout, float(ridge)
        self.groups, self.group_names = options.read_groups(layout, groups)
        self.penalty_weights = options.read_penalty_weights(
            self.design, None, unpenalized
        )

    def fit(
        self,
        size: int | None = None,
        *,
        method: str = "auto",
        time_limit: float | None = None,
        gap: float = 0.0,
        select: str = "cv",
        cv: Any = N_FOLDS,
        repeats: int = 1,
        max_size: int | None = None,
        cov_type: str = "robust",
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> BestSubsetResults:
        """Find the best subset, choosing its size unless that is given.

        Parameters
        ----------
        size : int, optional
            The number of columns, or of groups, besides the unpenalised ones.
        method : {"auto", "fast", "exact"}
            ``"fast"`` is the heuristic alone. ``"exact"`` goes on to branch and bound
            until it has a proof. ``"auto"`` gives the proof a few seconds' worth of
            counted steps, and skips a hopeless one.
        time_limit : float, optional
            Seconds for the reported fit, after any tuning. With one, ``"auto"`` works
            until it has the proof or the time is up. If a proof is hopeless, the time
            goes on more starts of the heuristic.
        gap : float
            Stop once ``(objective - lower_bound) / objective`` is at most this.
        select : {"cv", "cv1se", "aic", "bic", "ebic"}
            How to choose the size. Each scores the heuristic's fits.
        max_size : int, optional
            The largest size to try. Sizes also end once ten have not helped.
        cv, repeats, cov_type, seed, n_jobs, progress
            As in `PenalizedOLS.fit`.
        """
        limits = Limits.read(method, ("auto", "fast", "exact"), time_limit, gap)
        settings = Settings(TOL, MAX_ITER, seed, n_jobs, False, cov_type=cov_type)
        if select not in sizes.RULES:
            raise ValueError(f"select must be one of {sizes.RULES}, not {select!r}")
        require_count("repeats", repeats, 1)
        for name, count in (("size", size), ("max_size", max_size)):
            if count is not None:
                require_count(name, count, 0)
        folds = N_FOLDS * repeats if size is None and "cv" in select else 0
        require_room_to_trim(self.design.matrix.shape, "BestSubset", 3 + folds)

        with own_threads(n_jobs), Progress("Searching", show=progress) as bar:
            self.design.matrix.require_unchanged()
            linear_model = self._as_penalized()
            problem = linear_model._problem()
            data, free, others = sizes.read_candidates(problem, self.ridge)
            whole = SubsetProblem(data, problem.loss.weights)
            most = whole.n_groups if max_size is None else max_size
            if size is not None:
                if size > whole.n_groups:
                    raise ValueError(
                        f"size must be at most {whole.n_groups:,}, the number of "
                        f"candidates that vary and are not unpenalized, not {size}"
                    )
                scores = sizes.Scores(np.zeros(0), np.zeros(0), int(size))
            elif "cv" in select:
                design = fold_design(problem, self.design, cv)
                splits = make_splits(cv, repeats, design, None, seed)
                scores = sizes.cross_validate(problem, whole, splits, select, most)
            else:
                scores = sizes.by_criterion(problem, whole, select, most)

            chosen, bounds = scores.size, Bounds(whole, time_limit, bar)
            subsets = list(islice(grow(whole), max(scores.mean.size, chosen + 1)))
            fits = [whole.evaluate(subset) for subset in subsets]
            bounds.offer_run(fits[chosen])
            status = "heuristic"
            if chosen in (0, whole.n_groups) or bounds.is_exact:
                bounds.prove(bounds.best.objective)
                status = "optimal"
            else:
                bounds.offer_run(whole.evaluate(from_correlations(whole, chosen)))
                if method != "fast":
                    starts = _starts(problem, whole, others, settings, chosen)
                    status = prove_subset(bounds, chosen, limits, starts)
            fits[chosen] = bounds.best

            solutions = _as_solutions(
                problem, whole, [f.coef for f in fits], free, others
            )
            if size == whole.n_groups:  # The tests have no search to allow for.
                solutions = replace(solutions, alphas=0 * solutions.alphas)
            solution = solutions.at(chosen)
            path = linear_model._path(problem, solution, settings)
            regression = PenalizedOLSResults.from_solution(path, solution, True, None)

        unit = problem.loss.nobs * whole.unit**2
        objectives = unit * np.array([fit.objective for fit in fits])
        intercepts, slopes = problem.on_data_scale(solutions)
        return BestSubsetResults(
            model=cast(FittedModel, self),
            intercept=regression.intercept,
            slopes=regression.slopes,
            linear=regression.linear,
            converged=True,
            **proof_fields(bounds, status, unit, float(objectives[chosen])),
            method=method,
            size=chosen,
            select=select if size is None else None,
            regression=regression,
            by_size={
                "objectives": objectives,
                "intercepts": intercepts,
                "slopes": slopes,
                "scores": scores.mean,
                "score_errors": scores.se,
            },
        )

    def _as_penalized(self) -> PenalizedOLS:
        """Return the model whose loss and tests of a selection this one shares."""
        model = PenalizedOLS(self.design, None, penalty="lasso")
        model.penalty_weights = self.penalty_weights
        model.groups, model.group_names = self.groups, self.group_names
        return model


def _starts(
    problem: Problem, whole: SubsetProblem, others: Ints, settings: Settings, size: int
) -> Iterator[Ints]:
    """Yield the groups that MCP selects, and then random ones without end."""
    yield whole.groups_of(_mcp_start(problem, settings, size)[others])
    rng = np.random.default_rng(settings.seed)
    while True:
        yield rng.choice(whole.n_groups, size, replace=False)


def _mcp_start(problem: Problem, settings: Settings, size: int) -> Floats:
    """Return the last fit of an MCP path that ends a little past a size."""
    widest = 1 if problem.groups is None else int(np.bincount(problem.groups).max())
    free = int(np.count_nonzero(problem.penalty_weights == 0))
    settings = replace(settings, max_selected=free + widest * (2 * size + 2))
    solver = settings.solver([replace(problem, penalty=MCP())])
    coefs = follow(solver, solver.grid(N_ALPHAS, ALPHA_RATIO), settings).coefs
    return coefs[-1:].toarray().sum(axis=0)


def _as_solutions(
    problem: Problem, whole: SubsetProblem, fits: list[Floats], free: Ints, others: Ints
) -> Solutions:
    """Return fits as a path's solutions. Their alpha of 1 only marks a selection."""
    matrix, loss, count = problem.matrix, problem.loss, len(fits)
    intercepts, coefs = np.zeros(count), np.zeros((count, matrix.shape[1]))
    for k, coef in enumerate(fits):
        (index,) = coef.nonzero()
        own, coefs[k, others[index]] = whole.restore(index, coef[index])
        coefs[k, free] = own[int(problem.intercept) :]
        if problem.intercept:
            intercepts[k] = own[0] + (loss.response[0] - loss.offset[0])
        else:
            intercepts[k] = coefs[k] @ (matrix.center / matrix.scale)
    unknown = np.full(count, np.nan)
    return Solutions(
        alphas=np.ones(count),
        intercepts=intercepts,
        coefs=sparse.csr_array(coefs),
        losses=unknown,
        objective=unknown,
        kkt=unknown,
        converged=np.ones(count, bool),
        alpha_max=1.0,
    )
