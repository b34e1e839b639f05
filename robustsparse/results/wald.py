"""Results whose errors come from a covariance matrix and Student's t."""

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from robustsparse.arrays import Bools, Floats
from robustsparse.records import lazy, record
from robustsparse.results.aliased import FullRankResults
from robustsparse.results.base import check_level
from robustsparse.results.leverage_note import leverage_notes


@record
class WaldResults(FullRankResults):
    """A fit with standard errors.

    Attributes
    ----------
    scale : float
        The standard deviation of the noise.
    df_resid : int
        The degrees of freedom of the t distribution behind tests and intervals.
    cov_root : ndarray
        ``cov_root.T @ cov_root`` is the covariance of `params`. In extreme units,
        the covariance itself would overflow.
    inliers : ndarray of bool or None
        The rows that have a say in the fit. Files of format 1 lack them.
    """

    scale: float
    df_resid: int
    cov_root: Floats
    inliers: Bools | None = None

    @lazy
    def bse(self) -> pd.Series:
        """Standard errors; NaN for an aliased column, and in an exact fit."""
        return pd.Series(np.hypot.reduce(np.abs(self._known_root)), self.params.index)

    @lazy
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for each coefficient being zero."""
        return 2 * stdtr(self.df_resid, -self.tvalues.abs())

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return intervals at level ``1 - alpha``."""
        check_level(alpha)
        margin = stdtrit(self.df_resid, 1 - alpha / 2) * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance matrix of `params`."""
        names = self.params.index
        return pd.DataFrame(self._known_root.T @ self._known_root, names, names)

    def _notes(self) -> list[str]:
        return [*self._leverage_notes, *super()._notes()]

    @property
    def _leverage_notes(self) -> list[str]:
        if self.scale == 0 or not isinstance(self.inliers, np.ndarray):
            return []
        predictors, positions = self.model.predictors, self.model.predictor_positions
        in_fit = np.ones(positions.size, dtype=bool)
        return leverage_notes(self, self.inliers, predictors, positions, in_fit)

    @property
    def _known_root(self) -> Floats:
        # An exact fit leaves no noise to measure errors by.
        unknown = self.model.is_aliased | (self.scale == 0)
        return np.where(unknown, np.nan, self.cov_root)
