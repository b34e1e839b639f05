"""A penalised solution: its selected columns, their fit, and their refit."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from robustsparse.arrays import Floats, Ints
from robustsparse.inference.twins import find_twins
from robustsparse.matrices import Matrix, as_matrix
from robustsparse.matrices.edits import require_unchanged
from robustsparse.path.convexity import is_convex
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.records import lazy, record
from robustsparse.results.base import Results
from robustsparse.results.path import PenalizedPath
from robustsparse.tuning.choice import Tuning

# Selected columns are copied at once if they have no more entries than this, or than
# a sixteenth of a dense matrix.
SMALL_COPY = 2**20


@record
class SelectionResults(Results):
    """A penalised fit's selected columns, and how well they fit.

    Attributes
    ----------
    path : PenalizedPath
        The path that led to this fit.
    solution : Solutions
        The solver's answer, at one alpha.
    tuning : Tuning or None
        The search that chose alpha, unless alpha was given.
    refit_of : PenalizedResults or None
        The fit whose selected columns this one refits without a penalty.
    error_factor : float
        What widens the standard errors, if rows were chosen by their residuals.
    """

    path: PenalizedPath
    solution: Solutions
    tuning: Tuning | None
    refit_of: Any = None
    error_factor: float | Floats = 1.0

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
        index, coefs = solution.coefs.indices, solution.coefs.data
        nobs, size = matrix.shape
        affordable = max(SMALL_COPY, 0 if matrix.is_sparse else nobs * size // 16)
        columns = matrix.raw_columns(index) if nobs * index.size <= affordable else None
        if columns is None:
            varying = matrix.multiply(solution.coefs)[0]
        else:
            slopes = coefs * matrix.scaling.factor[index]
            varying = slopes @ (columns - matrix.center[index, None])
        results = cls(
            model=path.model,
            **_on_data_scale(path, solution),
            linear=solution.intercepts[0] + varying + problem.loss.offset,
            converged=converged,
            path=path,
            solution=solution,
            tuning=tuning,
        )
        if columns is not None:
            # What the summary needs of X is read now, before the caller can edit it.
            vars(results).update(
                selected_columns=columns, _pulls=results._read_pulls(matrix)
            )
        return results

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
        return self.solution.coefs.indices.astype(np.int64)

    @lazy
    def selected(self) -> pd.Index:
        """The names of the columns with a non-zero slope."""
        return self.model.design.names[self.support]

    @lazy
    def selected_terms(self) -> pd.Index:
        """The names of the terms that have a selected column."""
        design = self.model.design
        return design.term_names[np.unique(design.term_of[self.support])]

    @lazy
    def selected_columns(self) -> Floats:
        """The training data of the selected columns, with a row for each."""
        return require_unchanged(self.problem.matrix).raw_columns(self.support)

    @property
    def gradient(self) -> Floats:
        """Minus the loss's gradient, for each standardised column."""
        return self._pulls[0]

    @property
    def twins(self) -> dict[Any, list[Any]]:
        """For each selected column that has any, the others that duplicate it."""
        names = self.model.design.names
        return {names[j]: names[others].tolist() for j, others in self._pulls[1]}

    @lazy
    def convex(self) -> bool:
        """Whether the objective is locally convex in the selected columns."""
        concave = not self.problem.penalty.is_convex and self.alpha > 0
        if not (concave and self.df_model):
            return True
        problem = self._on_selected_columns()
        solution = replace(self.solution, coefs=self.solution.coefs[:, self.support])
        return bool(is_convex(problem, solution)[0])

    @property
    def df_model(self) -> int:
        """The number of non-zero slopes."""
        return int(self.solution.coefs.nnz)

    @property
    def df_resid(self) -> int:
        """The number of rows, less the non-zero slopes and any intercept."""
        return self.nobs - self._n_params

    @lazy
    def llf(self) -> float:
        """The log-likelihood, without the penalty."""
        loss = self.problem.loss
        return float(loss.llf(self.linear - loss.offset))

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting the non-zero slopes and any intercept."""
        return 2 * self._n_params - 2 * self.llf

    @property
    def bic(self) -> float:
        """The Bayesian criterion, counting the non-zero slopes and any intercept."""
        return float(np.log(self.nobs) * self._n_params - 2 * self.llf)

    def refit(self) -> Self:
        """Return the fit on the selected columns alone, with no penalty."""
        if self.df_resid < 0:
            raise ValueError(
                f"a refit of {self._n_params:,} parameters needs as many rows, but "
                f"there are {self.nobs:,}; use a larger alpha"
            )
        if self.refit_of is not None or self.df_model == 0:
            return replace(self, refit_of=self.refit_of or self)
        problem = replace(
            self._on_selected_columns(),
            penalty_weights=np.zeros(self.df_model),
            groups=None,
        )
        narrow, converged = self.model._fit_unpenalized(problem, self.path.settings)
        coefs = sparse.csr_array(
            (
                narrow.coefs.data,
                self.support[narrow.coefs.indices],
                [0, narrow.coefs.nnz],
            ),
            shape=self.solution.coefs.shape,
        )
        solution = replace(narrow, coefs=coefs)
        linear = problem.matrix.multiply(narrow.coefs)[0] + problem.loss.offset
        results = replace(
            self,
            **_on_data_scale(self.path, solution),
            linear=linear + narrow.intercepts[0],
            converged=converged,
            solution=solution,
            refit_of=self,
        )
        vars(results)["selected_columns"] = self.selected_columns[narrow.coefs.indices]
        return results

    def _mean(self, linear: Floats) -> Floats:
        return self.model._mean(linear)

    @property
    def _n_params(self) -> int:
        return self.df_model + (self.model.design.intercept is not None)

    def _on_selected_columns(self) -> Problem:
        problem, index = self.problem, self.support
        return replace(
            problem,
            matrix=as_matrix(self.selected_columns.T),
            penalty_weights=problem.penalty_weights[index],
            groups=None if problem.groups is None else problem.groups[index],
        )

    @lazy
    def _pulls(self) -> tuple[Floats, list[tuple[int, Ints]]]:
        return self._read_pulls(require_unchanged(self.problem.matrix))

    def _read_pulls(self, matrix: Matrix) -> tuple[Floats, list[tuple[int, Ints]]]:
        """Return the gradient and the selected columns' twins, from one pass."""
        loss = self.problem.loss
        probe = np.random.default_rng(0).random(self.linear.size) - 0.5
        score = loss.score(self.linear - loss.offset)
        gradient, signatures = matrix.correlate(np.array([score, probe]))
        return gradient, find_twins(matrix, signatures, self.support)


def _on_data_scale(path: PenalizedPath, solution: Solutions) -> dict[str, Any]:
    """Return the `intercept` and the `slopes` of a solution."""
    matrix, index = path.problem.matrix, solution.coefs.indices
    slopes = np.zeros(matrix.shape[1])
    slopes[index] = solution.coefs.data / matrix.scale[index]
    intercept = solution.intercepts[0] - slopes[index] @ matrix.center[index]
    fitted = path.problem.intercept
    return {"intercept": float(intercept) if fitted else 0.0, "slopes": slopes}
