"""Hand a reweighted fit to statsmodels. Importing this module takes a second."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc
from statsmodels.regression.linear_model import (
    OLS,
    OLSResults,
    RegressionResultsWrapper,
)

from robustsparse.arrays import Bools, Floats
from robustsparse.data import Layout, Recipe


class ReweightedOLSResults(OLSResults):
    """statsmodels' OLS results, reading new data as the robust fit does.

    Left to itself, statsmodels would take a frame's columns by position.
    """

    layout: Layout
    recipe: Recipe
    is_aliased: Bools

    @property
    def fvalue(self) -> float:
        """The F statistic of the regression, with the corrected scale."""
        # statsmodels' Wald test would invert a covariance that may be near singular.
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.divide(self.mse_model, self.cov_kwds["scale"])

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return fdtrc(self.df_model, self.df_resid, self.fvalue)

    def predict(self, exog: Any = None, transform: bool = True) -> Any:
        """Predict new rows; with ``transform=False`` they are rows of the design."""
        return super().predict(self._read(exog, transform), transform=False)

    def get_prediction(
        self,
        exog: Any = None,
        transform: bool = True,
        weights: Any = None,
        row_labels: Any = None,
    ) -> Any:
        """Predict new rows with intervals, as `OLSResults.get_prediction` does."""
        exog = self._read(exog, transform)
        return super().get_prediction(exog, False, weights, row_labels)

    def _read(self, new: Any, transform: bool) -> Any:
        if new is None or not transform:
            return new
        rows = self.recipe.read(new)
        params = np.zeros(self.is_aliased.size)
        params[~self.is_aliased] = self.params
        slopes = self.layout.split(params)[1]
        columns = rows.columns(np.arange(self.layout.n_columns), slopes)
        design = self.layout.arrange(1.0, columns.T)
        return pd.DataFrame(design[:, ~self.is_aliased], rows.index)


def as_statsmodels(
    endog: pd.Series,
    exog: pd.DataFrame,
    params: Floats,
    *,
    aliased: Bools,
    notes: list[str],
    root: Floats,
    error_scale: float,
    layout: Layout,
    recipe: Recipe,
) -> RegressionResultsWrapper:
    """Wrap a least-squares fit, given a `root` with ``root.T @ root = inv(X'X)``.

    statsmodels' own solver would lose a column with a large offset or a small unit.
    Its methods take no NaN among the coefficients, so the `aliased` columns go.
    """
    exog, params, root = exog.loc[:, ~aliased], params[~aliased], root[:, ~aliased]
    model = OLS(endog, exog, hasconst=None if layout.intercept is None else True)
    model.rank = exog.shape[1]
    model.normalized_cov_params = root.T @ root
    model.pinv_wexog = root.T @ (root @ model.wexog.T)
    results = ReweightedOLSResults(
        model,
        params,
        model.normalized_cov_params,
        cov_type="fixed scale",
        cov_kwds={"scale": error_scale**2},
        use_t=True,
    )
    results.cov_kwds["description"] = " ".join(
        ["Standard Errors allow for the removal of outliers.", *notes]
    )
    results.layout, results.recipe, results.is_aliased = layout, recipe, aliased
    return RegressionResultsWrapper(results)
