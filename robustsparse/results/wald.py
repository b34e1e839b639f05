"""Results whose errors come from a covariance matrix and Student's t."""

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats, Ints
from robustsparse.checks import check_level
from robustsparse.records import lazy, record
from robustsparse.report.summary import Facts
from robustsparse.results.aliased import FullRankResults
from robustsparse.results.effects import Joint
from robustsparse.results.evidence import fragile_notes, term_frame, variance_facts
from robustsparse.results.flag_notes import skew_notes
from robustsparse.results.leverage_note import leverage_notes
from robustsparse.robust.outliers.errors import Errors
from robustsparse.robust.outliers.mm import MAX_INFLATION
from robustsparse.robust.outliers.refit import held_out_factors


@record
class WaldResults(FullRankResults):
    """A fit with standard errors.

    Attributes
    ----------
    scale : float
        The standard deviation of the noise.
    df_resid : int
        The rows of the fit, less its coefficients.
    """

    scale: float
    df_resid: int
    errors: Errors
    row_weights: Floats

    _internal = "errors row_weights"

    @lazy
    def bse(self) -> pd.Series:
        """Standard errors; NaN for an aliased column, and in an exact fit."""
        return pd.Series(self.errors.bse, self.params.index)

    @lazy
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for each coefficient being zero."""
        return pd.Series(self.errors.pvalues(self.params.to_numpy()), self.params.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return intervals at level ``1 - alpha``."""
        check_level(alpha)
        limits = self.errors.limits(self.params.to_numpy(), alpha)
        return pd.DataFrame(limits, self.params.index)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance matrix of `params`."""
        names, root = self.params.index, self.errors.root
        return pd.DataFrame(root.T @ root, names, names)

    def wald_test_terms(self) -> pd.DataFrame:
        """Test each term as a whole, such as a factor or a spline.

        Returns
        -------
        DataFrame
            The F `statistic`, `df_constraint`, `df_denom` and `pvalue` of each term.
        """
        return term_frame(self.errors.of_terms(), self.model.design.term_names)

    def _held_out_errors(self) -> tuple[Floats, Floats]:
        factors = held_out_factors(self.problem.whitened.columns[:-1], self.row_weights)
        errors = (self.model.design.endog - self.linear) * factors
        return errors, np.ones(errors.size)

    def _estimate_jointly(self, columns: Ints) -> list[Joint]:
        own = self.model.design.layout.slope_positions[columns]
        # A spline that spans the intercept has the same curve without such a column.
        is_basis = map(self.model.design.naming.is_basis, self.params.index[own])
        is_spare = self.problem.is_aliased[own] & list(is_basis)
        errors = np.where(is_spare, 0.0, self.errors.bse[own])
        if self.errors.covariances is None:
            units = self.errors.root[:, own] / np.where(errors > 0, errors, np.nan)
            covariances = (units.T @ units)[None]
        else:
            covariances = self.errors.covariances[:, own[:, None], own]
        return [Joint(self.slopes[columns], errors, covariances, self.errors.df[own])]

    def _method_facts(self) -> Facts:
        n_clusters = self.model.design.n_clusters
        return variance_facts(self.cov_type, n_clusters) if self.scale else []

    def _notes(self) -> list[str]:
        if self.scale == 0:
            return super()._notes()
        design, problem = self.model.design, self.problem
        notes = []
        if isinstance(self.row_weights, np.ndarray):
            fitted = self.row_weights > 0
            notes = skew_notes(design.endog - self.linear, self.scale, ~fitted)
            notes += leverage_notes(self, fitted, problem.predictors, problem.positions)
        fragile = self.params.index[self.bse.isna() & ~problem.is_aliased]
        return [
            *notes,
            *super()._notes(),
            *fragile_notes(fragile, design.n_clusters),
        ]


@record
class MMResults(WaldResults):
    """An MM fit: Tukey's bisquare at 95% efficiency, with the scale of an S estimate.

    Where the reweighted fit keeps or drops each row, this one discounts rows
    smoothly, which loses less on clean data.

    Attributes
    ----------
    scale_capped : bool
        Whether the S estimate's scale was over 1.5 times the reweighted fit's, and so
        was held to that.
    """

    scale_capped: bool = False

    @lazy
    def weights(self) -> pd.Series:
        """Each row's weight in the fit, from 1 down to 0 at 4.685 scales."""
        return self._by_row(self.row_weights)

    def _title(self) -> str:
        return f"MM fit, started from {type(self.model).__name__}"

    def _facts(self) -> Facts:
        rejected = ("Rows with no weight", int((self.row_weights == 0).sum()))
        own = [("Loss", "Tukey's bisquare"), ("Scale", self.scale), rejected]
        return [*super()._facts(), *own, *self._method_facts()]

    def _notes(self) -> list[str]:
        notes = []
        if self.scale == 0:
            notes.append(
                "Exact fit: the rows off the fitted plane have no weight, and the "
                "others leave no noise for standard errors or tests."
            )
        if self.scale_capped:
            notes.append(
                f"The scale was capped at {MAX_INFLATION} times the reweighted fit's, "
                "since so many rows lie far out that they would have regained their "
                "weight. If they are a heavy tail and not errors, this fit discounts "
                "more good rows than other MM fits do, so compare it with PenalizedRLM."
            )
        return [*notes, *super()._notes()]
