"""Score tests for adding one column at a time to a multinomial fit."""

import numpy as np
from scipy.special import chdtrc, gammaln, ndtri_exp

from robustsparse.arrays import Floats
from robustsparse.inference.classes.models import ClassModel, read_columns
from robustsparse.matrices.tiling import batches
from robustsparse.path.problem import Problem

# This much information in each row holds the directions that have none.
SLIGHT_RIDGE = 1e-10
# A column with less than this share of its information left by the model has no test.
EXPLAINED = 1e-7


class ScoreTests:
    """The tests beside a `base` model, at or near its maximum.

    `resid` is each contrast's score in each row, less the part that the base would
    take, and `curvature` each row's information.
    """

    def __init__(self, base: ClassModel, linear: Floats) -> None:
        loss, width = base.loss, base.loss.n_contrasts
        self.ridge = SLIGHT_RIDGE * loss.nobs
        roots = base.row_roots(linear)
        self.curvature = np.einsum("aki,bki->abi", roots, roots)
        values, axes = np.linalg.eigh(base.information(linear))
        root = axes / np.sqrt(np.abs(values) + self.ridge)
        self.shared = np.einsum("abi,bmi->ami", self.curvature, base.moves(root))
        steps = base.score(linear).ravel() @ root
        self.resid = loss.nobs * base.contrasts @ loss.score(linear)
        self.resid -= steps @ self.shared
        self.identity = np.eye(width)

    def chi_squared(self, columns: Floats) -> Floats:
        """Return the statistic of each of some columns; NaN if it adds nothing."""
        own = np.tensordot(columns**2, self.curvature, (1, 2))
        cross = np.tensordot(columns, self.shared, (1, 2))
        left, pulls = own - cross @ cross.swapaxes(1, 2), columns @ self.resid.T
        adds = np.einsum("jaa->j", left) > EXPLAINED * np.einsum("jaa->j", own)
        steps = np.linalg.solve(left + self.ridge * self.identity, pulls[..., None])
        return np.where(adds, np.abs(np.vecdot(pulls, steps[..., 0])), np.nan)


def scan(problem: Problem, n_covariates: int, linear: Floats, effect: float) -> Floats:
    """Test each column beside the first few, whose fit is `linear`.

    Return the normal statistics that have the same two-sided p-values.
    """
    nobs, size = problem.matrix.shape
    base = ClassModel.spanning(problem, read_columns(problem, np.arange(n_covariates)))
    tests, parts = ScoreTests(base, linear), batches(np.arange(size), nobs)
    squares = [tests.chi_squared(read_columns(problem, part)) for part in parts]
    tails = _log_tails(problem.loss.n_contrasts, np.concatenate(squares) / effect)
    return -ndtri_exp(tails - np.log(2))


def _log_tails(df: int, squares: Floats) -> Floats:
    """Return the logarithm of chi-squared's tail, by its expansion if it underflows."""
    tails, a, x = chdtrc(df, squares), df / 2, np.maximum(squares / 2, df)
    far = (a - 1) * np.log(x) - x - gammaln(a) - np.log1p((1 - a) / x)
    return np.where(tails < 1e-300, far, np.log(np.maximum(tails, 1e-300)))
