"""Information criteria along a path."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from robustsparse.arrays import Floats, Ints
from robustsparse.matrices.tiling import strips
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.tuning.folds import Split

CRITERIA = ("aic", "bic", "ebic", "gcv")
# Entries of linear predictors held at once.
BATCH = 2**22


@dataclass(frozen=True)
class InformationCriterion:
    """Scores the full data's fits, in place of cross-validation."""

    name: str
    sign: int = 1
    splits: Sequence[Split] = ()
    n_unscored: int = 0

    @property
    def label(self) -> str:
        """The name of the score."""
        return self.name.upper()

    def curve(
        self, problems: Sequence[Problem], paths: Sequence[Solutions], steps: slice
    ) -> tuple[Floats, Floats]:
        """Return the criterion, counting parameters as statsmodels does, and no error.

        GCV is defined for squared error only. Sizes beyond `largest_size` get NaN.
        """
        name, problem, solutions = self.name, problems[0], paths[0].take(steps)
        nobs, slopes = problem.loss.nobs, solutions.n_selected
        count = slopes + (problem.intercept and problem.loss.has_intercept)
        count *= problem.loss.n_contrasts
        if name == "gcv":
            values = 2 * solutions.losses / (np.maximum(nobs - count, 1) / nobs) ** 2
        else:
            price = 2.0 if name == "aic" else np.log(nobs)
            values = price * count - 2 * path_llf(problem, solutions)
        if name == "ebic":
            size = np.maximum(
                np.count_nonzero(~problem.matrix.constant & problem.allowed), slopes
            )
            values += 2 * log_choose(size, slopes)
        values = np.where(slopes <= largest_size(problem), values, np.nan)
        return values, np.full(values.size, np.nan)


def path_llf(problem: Problem, solutions: Solutions) -> Floats:
    """Return the log-likelihood at each alpha."""
    batches = strips(solutions.alphas.size, BATCH // problem.matrix.shape[0])
    linears = (solutions.take(steps).linear(problem.matrix) for steps in batches)
    return np.array([problem.loss.llf(row) for linear in linears for row in linear])


def log_choose(n_columns: int | Ints, size: Ints) -> Floats:
    """Return the logarithm of the number of models of each size, as EBIC charges it."""
    return gammaln(n_columns + 1) - gammaln(size + 1) - gammaln(n_columns - size + 1)


def largest_size(problem: Problem) -> int:
    """Return the most slopes that a criterion may choose.

    Columns enough to interpolate the rows drive the likelihood to infinity, and every
    criterion with it. The search then stops at n / log(n) penalised columns, the bound
    of Fan and Lv (2008).
    """
    nobs, size = problem.loss.nobs, problem.matrix.shape[1]
    varying = ~problem.matrix.constant & problem.allowed
    if np.count_nonzero(varying) < nobs - 1:
        return size
    free = int(np.count_nonzero(varying & (problem.penalty_weights == 0)))
    return free + max(0, min(int((nobs - free) / np.log(nobs + 1)), nobs - free - 2))
