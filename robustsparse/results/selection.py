"""What a penalised fit selected, and how well it fits."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.fitting import solve_unpenalized
from robustsparse.path.convexity import is_convex
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.records import lazy, record
from robustsparse.results.diagnostics import (
    Influence,
    gradient_and_twins,
    measure_influence,
)
from robustsparse.results.path import PenalizedPath
from robustsparse.results.variants import VariantResults
from robustsparse.tuning.choice import Tuning

# Selected columns are copied at once if they have no more entries than this, or than
# a sixteenth of a dense matrix.
SMALL_COPY = 2**20
# A ridge's degrees of freedom need a dense copy of at most this many entries.
LARGEST_HAT = 2**26


@record
class SelectionResults(VariantResults):
    """A penalised fit at one alpha: its selected columns, and its measures of fit.

    Attributes
    ----------
    path : PenalizedPath
        The path that led to this fit.
    """

    path: PenalizedPath
    solution: Solutions
    tuning: Tuning | None  # None if alpha was given.
    # The fit whose selected columns this one refits without a penalty.
    refit_of: Self | None = None
    # What widens the standard errors, if rows were chosen by their residuals.
    error_factor: float | Floats = 1.0

    _internal = "solution tuning refit_of error_factor problem from_solution"

    @classmethod
    def from_solution(
        cls,
        path: PenalizedPath,
        solution: Solutions,
        converged: bool,
        tuning: Tuning | None,
    ) -> Self:
        """Return the results for a solution of the path's problem."""
        problem, matrix = path.problem, path.problem.matrix
        index, (nobs, size) = solution.sizes.indices, matrix.shape
        affordable = max(SMALL_COPY, 0 if matrix.is_sparse else nobs * size // 16)
        columns = matrix.raw_columns(index) if nobs * index.size <= affordable else None
        if columns is None:
            linear = solution.linear(matrix)[0]
        else:
            slopes = solution.first_coefs()[..., index] * matrix.scaling.factor[index]
            linear = slopes @ (columns - matrix.center[index, None])
            linear += solution.intercepts[0, ..., None]
        results = cls(
            model=path.model,
            **_coefficients(problem, solution),
            linear=linear + problem.loss.offset,
            converged=converged,
            path=path,
            solution=solution,
            tuning=tuning,
        )
        if columns is not None:
            # What the summary needs of X is read now, before the caller can edit it.
            found = gradient_and_twins(problem, results.linear, results.support)
            vars(results).update(selected_columns=columns, _gradient_and_twins=found)
        return results._checked()

    @property
    def problem(self) -> Problem:
        """The loss and the penalty, as the solver had them."""
        return self.path.problem

    @property
    def alpha(self) -> float:
        """The penalty's strength, on standardised columns."""
        return float(self.solution.alphas[0])

    @property
    def gamma(self) -> float | None:
        """The penalty's concavity; None for the lasso."""
        return self.problem.penalty.gamma

    @property
    def objective(self) -> float:
        """The loss plus the penalty."""
        return float(self.solution.objective[0])

    @property
    def kkt(self) -> float:
        """The largest violation of optimality, divided by the path's `alpha_max`."""
        return float(self.solution.kkt[0])

    @property
    def support(self) -> Ints:
        """The positions of the selected columns in `model.exog`."""
        return self.solution.sizes.indices.astype(np.int64)

    @lazy
    def selected(self) -> pd.Index:
        """The names of the columns with a non-zero slope."""
        return self.model.design.names[self.support]

    @lazy
    def selected_terms(self) -> pd.Index:
        """The names of the terms that have a selected column."""
        design = self.model.design
        return design.term_names[np.unique(design.term_of[self.support])]

    @property
    def penalty_weights(self) -> pd.Series:
        """Each column's multiplier of alpha, as given or as the first stage found."""
        return pd.Series(
            self.problem.adapted().penalty_weights, self.model.design.names
        )

    @lazy
    def at_bounds(self) -> pd.Index:
        """The names of the reported columns whose slope is at one of its bounds."""
        is_held = np.atleast_2d(self._is_at_bound).any(axis=0)
        return self.model.design.names[is_held & self._shown_columns]

    @lazy
    def selected_columns(self) -> Floats:
        """The training data of the selected columns, with a row for each."""
        return self.problem.matrix.require_unchanged().raw_columns(self.support)

    @property
    def gradient(self) -> Floats:
        """Minus the loss's gradient, for each standardised column."""
        return self._gradient_and_twins[0]

    @property
    def twins(self) -> dict[Any, list[Any]]:
        """For each selected column that has any, the others that duplicate it."""
        names = self.model.design.names
        return {
            names[j]: names[others].tolist()
            for j, others in self._gradient_and_twins[1]
        }

    @lazy
    def convex(self) -> bool:
        """Whether the objective is locally convex in the selected columns."""
        if self.problem.penalty.is_convex or not (self.alpha and self.df_model):
            return True
        problem = self.problem.on_columns(self.support, self.selected_columns)
        solution = replace(self.solution, coefs=self.solution.coefs[:, self.support])
        return bool(is_convex(problem, solution)[0])

    @property
    def df_model(self) -> int:
        """The number of non-zero slopes."""
        return int(self.solution.coefs.nnz)

    @property
    def df_resid(self) -> float:
        """The number of rows, less the non-zero slopes and any intercept.

        Here and in the criteria, a pure ridge counts the sum of its leverages instead.
        """
        return self.nobs - self._n_params

    @lazy
    def llf(self) -> float:
        """The log-likelihood, without the penalty."""
        loss = self.problem.loss
        return float(loss.llf(self.linear - loss.offset))

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting the non-zero slopes and any intercept."""
        return 2 * self._n_estimated - 2 * self.llf

    @property
    def bic(self) -> float:
        """The Bayesian criterion, counting the non-zero slopes and any intercept."""
        return float(np.log(self.nobs) * self._n_estimated - 2 * self.llf)

    def refit(self) -> Self:
        """Return the fit on the selected columns alone, with no penalty."""
        size = self.support.size + (self.model.design.intercept is not None)
        if size > self.nobs:
            raise ValueError(
                f"a refit of {size:,} parameters needs as many rows, but "
                f"there are {self.nobs:,}; use a larger alpha"
            )
        if self.refit_of is not None or self.df_model == 0:
            return replace(self, refit_of=self.refit_of or self)
        problem = self.problem.on_columns(self.support, self.selected_columns)
        narrow, converged = solve_unpenalized(problem, self.path.settings)
        coefs = np.zeros(self.slopes.shape)
        coefs[..., self.support] = narrow.first_coefs()
        solution = replace(narrow, coefs=sparse.csr_array(coefs.reshape(1, -1)))
        results = replace(
            self,
            **_coefficients(self.problem, solution),
            linear=narrow.linear(problem.matrix)[0] + problem.loss.offset,
            converged=converged,
            solution=solution,
            refit_of=self,
        )
        vars(results)["selected_columns"] = self.selected_columns[narrow.sizes.indices]
        return results._checked()

    def get_influence(self) -> Influence:
        """Return each row's leverage, studentised residual and Cook's distance."""
        return self._influence

    def _checked(self) -> Self:
        """Do what must follow a fit at once, such as a warning."""
        return self

    def _mean(self, linear: Floats) -> Floats:
        return self.path.inverse_link(linear)

    @lazy
    def _shown_columns(self) -> Bools:
        """The selected columns, and any without a penalty that came out as zero."""
        problem, is_free = self.problem, self.problem.penalty_weights == 0
        if (self.refit_of or self).alpha == 0 and problem.first_stage is None:
            is_free = problem.allowed
        shown = is_free & ~problem.matrix.constant
        shown[self.support] = True
        return shown

    def _reported(self) -> Bools:
        return self.model.design.layout.arrange(1.0, self._shown_columns) != 0

    @property
    def _is_at_bound(self) -> Bools:
        if (bounds := self.problem.bounds) is None:
            return np.zeros(self.slopes.shape, bool)
        return (self.slopes == bounds[0]) | (self.slopes == bounds[1])

    @lazy
    def _influence(self) -> Influence:
        return measure_influence(self)

    @property
    def _is_shrunk_by_ridge(self) -> bool:
        return self.problem.is_ridge and self.alpha > 0

    @lazy
    def _ridge_df(self) -> float:
        """The sum of a ridge's leverages, unless they are too dear."""
        if not self._is_shrunk_by_ridge:
            return np.nan
        entries = self.support.size * self.problem.matrix.shape[0]
        if entries * self.problem.loss.n_contrasts**2 > LARGEST_HAT:
            return np.nan
        return float(self._influence.hat_matrix_diag.sum())

    @property
    def _n_estimated(self) -> float:
        """The number of parameters that the information criteria count."""
        return self._n_params

    @property
    def _n_params(self) -> float:
        if self._is_shrunk_by_ridge:
            return self._ridge_df
        return self.df_model + (self.model.design.intercept is not None)

    @lazy
    def _gradient_and_twins(self) -> tuple[Floats, list[tuple[int, Ints]]]:
        self.problem.matrix.require_unchanged()
        return gradient_and_twins(self.problem, self.linear, self.support)


def _coefficients(problem: Problem, solution: Solutions) -> dict[str, Any]:
    """Return the `intercept` and the `slopes` of one solution."""
    (intercept,), slopes = problem.on_data_scale(solution)
    return {
        "intercept": intercept if intercept.ndim else float(intercept),
        "slopes": replace(solution, coefs=slopes).first_coefs(),
    }
