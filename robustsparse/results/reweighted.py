"""Hand a reweighted fit to statsmodels. Importing this module takes a second."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.wrapper import populate_wrapper
from statsmodels.regression._prediction import PredictionResults
from statsmodels.regression.linear_model import (
    OLS,
    OLSResults,
    RegressionResultsWrapper,
)

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.data import Layout, Recipe
from robustsparse.data.naming import Labels, Naming
from robustsparse.results.evidence import term_frame
from robustsparse.results.prediction import interval_ends
from robustsparse.results.wald import WaldResults
from robustsparse.robust.outliers.errors import Errors


class KeptRowsResults(OLSResults):
    """statsmodels' OLS results, reading new data as the robust fit does.

    Left to itself, statsmodels would take a frame's columns by position.
    """

    # These hold no training rows, so that statsmodels' `remove_data` removes them all.
    _layout: Layout
    _recipe: Recipe
    _fitted: Bools

    def predict(self, exog: Any = None, transform: bool = True) -> Any:
        """Predict new rows; with ``transform=False`` they are rows of the design."""
        return super().predict(self._read(exog, transform), transform=False)

    def get_prediction(
        self,
        exog: Any = None,
        transform: bool = True,
        weights: Any = None,
        row_labels: Any = None,
    ) -> PredictionResults:
        """Predict new rows with intervals, as `OLSResults.get_prediction` does."""
        exog = self._read(exog, transform)
        return super().get_prediction(exog, False, weights, row_labels)

    def _padded(self) -> Floats:
        """Return the coefficients, with zeros for the aliased columns."""
        params = np.zeros(self._fitted.size)
        params[self._fitted] = self.params
        return params

    def _read(self, new: Any, transform: bool) -> Any:
        if new is None or not transform:
            return new
        rows, layout = self._recipe.read(new), self._layout
        slopes = layout.split(self._padded())[1]
        design = layout.arrange(1.0, rows.columns(np.arange(slopes.size), slopes).T)
        return pd.DataFrame(design[:, self._fitted], rows.index)


class ReweightedOLSResults(KeptRowsResults):
    """statsmodels' OLS results, with errors that allow for the removal of outliers."""

    _kept: Ints
    _n_given: int
    _errors: Errors
    _term_names: pd.Index
    _error_quantiles: Any
    _naming: Naming
    _source: str  # The name of the model that flagged the outliers.

    def summary(self, *args: Any, labels: Labels = None, **options: Any) -> Any:
        """Return statsmodels' summary; `labels` is as in the robust fit's own."""
        if labels is not None:
            spell = self._naming.labelled(labels).column
            options["yname"] = spell(self.model.endog_names)
            options["xname"] = list(map(spell, self.model.exog_names))
        return super().summary(*args, **options)

    @property
    def pvalues(self) -> Floats:
        """Two-sided p-values, each with its coefficient's own degrees of freedom."""
        return self._errors.pvalues(self._padded())[self._fitted]

    def conf_int(self, alpha: float = 0.05, cols: Any = None) -> Floats:
        """Return intervals at level ``1 - alpha``, for `cols` or all coefficients."""
        limits = self._errors.limits(self._padded(), alpha)[self._fitted]
        return limits if cols is None else limits[cols]

    @property
    def fvalue(self) -> float:
        """The F statistic for all slopes being zero."""
        return self._errors.of_all_slopes().statistic

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return self._errors.of_all_slopes().pvalue

    def wald_test_terms(self) -> pd.DataFrame:
        """Test each term as a whole, as `WaldResults.wald_test_terms` does."""
        return term_frame(self._errors.of_terms(), self._term_names)

    def get_robustcov_results(
        self, cov_type: str = "HC1", use_t: bool | None = None, **options: Any
    ) -> RegressionResultsWrapper:
        """Return statsmodels' own results for the kept rows, with this covariance.

        Its errors take those rows as given, so they do not allow for the removal of
        outliers. `groups` may have a value for each kept row, or for each row given.
        """
        if len(options.get("groups", ())) == self._n_given:
            options["groups"] = np.asarray(options["groups"])[self._kept]
        plain = KeptRowsResults(
            self.model, self.params, self.model.normalized_cov_params
        )
        results = plain.get_robustcov_results(cov_type, use_t, **options)
        results._layout, results._recipe = self._layout, self._recipe
        results._fitted = self._fitted
        return RegressionResultsWrapper(results)

    def get_prediction(
        self,
        exog: Any = None,
        transform: bool = True,
        weights: Any = None,
        row_labels: Any = None,
    ) -> PredictionResults:
        """Predict rows with intervals for their means, and for their observations.

        The latter come from the errors on all rows, each left out of the fit in turn.
        Given the new rows' precisions as `weights`, they assume normal errors.
        """
        usual = super().get_prediction(exog, transform, weights, row_labels)
        if weights is not None:
            return usual
        prediction = _HeldOutPrediction(
            usual.predicted_mean,
            usual.var_pred_mean,
            usual.var_resid,
            self.df_resid_inference,
            "t",
            usual.row_labels,
        )
        prediction.quantiles = self._error_quantiles
        return prediction


class _Labelled(RegressionResultsWrapper):
    """Labels the arrays of `ReweightedOLSResults`, and calls its own methods."""


populate_wrapper(_Labelled, ReweightedOLSResults)


class _HeldOutPrediction(PredictionResults):
    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Floats:
        of_mean = super().conf_int(alpha=alpha)
        if not obs:
            return of_mean
        # Far from the data, the mean itself is less certain than the usual error.
        ends = self.predicted_mean[:, None] + interval_ends(self.quantiles, alpha)
        return np.sort(np.hstack([ends, of_mean]))[:, [0, -1]]


def as_statsmodels(fit: WaldResults, root: Floats) -> RegressionResultsWrapper:
    """Wrap a least-squares fit, given a `root` with ``root.T @ root = inv(X'X)``.

    statsmodels' own solver would lose a column with a large offset or a small unit.
    Its methods take no NaN among the coefficients, so the aliased columns go.
    """
    problem, design, rows = fit.problem, fit.model.design, fit.row_weights > 0
    fitted, index = ~problem.is_aliased, design.index[rows]
    columns = np.ones((len(root), len(index)))
    columns[int(problem.whitened.intercept) :] = problem.predictors[:, rows]
    model = OLS(
        pd.Series(design.endog[rows], index, name=design.endog_name),
        pd.DataFrame(
            problem.arrange(columns.T)[:, fitted], index, fit.params.index[fitted]
        ),
        hasconst=None if design.intercept is None else True,
    )
    model.rank, root = len(root), root[:, fitted]
    model.normalized_cov_params = root.T @ root
    model.pinv_wexog = root.T @ (root @ model.wexog.T)
    results = ReweightedOLSResults(
        model, fit.params.to_numpy()[fitted], model.normalized_cov_params, use_t=True
    )
    results._layout, results._recipe = design.layout, design.recipe
    results._kept, results._n_given = design.kept[rows], design.n_given
    results._fitted = fitted
    results._errors, results._term_names = fit.errors, design.term_names
    results._error_quantiles, results.cov_type = fit._error_quantiles, fit.cov_type
    results.cov_params_default = fit.cov_params().to_numpy()[np.ix_(fitted, fitted)]
    results.df_resid_inference = np.fmax.reduce(fit.errors.df, initial=1)
    results._naming, results._source = design.naming, type(fit.model).__name__
    kinds = [f"{label}: {value}." for label, value in fit._method_facts()]
    notes = [
        "Standard Errors allow for the removal of outliers.",
        *kinds,
        *fit._notes(),
    ]
    results.cov_kwds = {"description": " ".join(notes)}
    return _Labelled(results)
