"""Penalised least squares."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.models.penalized import PenalizedModel
from robustsparse.penalties import Penalty
from robustsparse.results.ols import SQUARED_ERROR, PenalizedOLSResults
from robustsparse.tuning.criteria import CRITERIA
from robustsparse.tuning.scoring import RowScoring, Scoring, absolute_errors


class SquaredErrorModel(PenalizedModel):
    """What penalised least squares shares with the mixed model."""

    _scorings: ClassVar[Mapping[str, Scoring]] = {
        "mse": RowScoring(SQUARED_ERROR),
        "mae": RowScoring("mean absolute error", errors=absolute_errors),
        "deviance": RowScoring(SQUARED_ERROR),
    }

    def _make_loss(self, scale: float | None = None) -> GaussianLoss:
        self._warn_if_constant_response()
        spread = np.ptp(self.endog - self._row_offset())
        if spread and not 1e-153 < spread < 1e153:
            raise ValueError(
                f"The response {self.endog_names} spans {spread:.3g}, whose square is "
                "beyond floating point. Change its units, or look for a wild value."
            )
        return GaussianLoss(self.endog, self._row_weights(), self._row_offset())


class PenalizedOLS(SquaredErrorModel):
    """Least squares with an MCP, SCAD or lasso penalty.

    With b the coefficients of the standardised columns and w their penalty weights,
    it minimises::

        RSS / (2 n) + sum_j P(|b_j|; alpha w_j l1_ratio)
                    + sum_j alpha w_j (1 - l1_ratio) b_j**2 / 2

    Parameters
    ----------
    endog : array_like
        The response.
    exog : array_like
        The predictors: a frame, or a dense, sparse, memory-mapped or Dask array.
    penalty : {"mcp", "scad", "lasso"}
    gamma : float or list of float, optional
        The concavity: above 1 for MCP (default 3), above 2 for SCAD (default 3.7).
        `fit` chooses among several.
    l1_ratio : float
        The share of alpha that goes to the penalty, from 0 to 1; the rest is a ridge.
    unpenalized : str or list of str, optional
        Columns or terms that are always in the model.
    penalty_weights : array_like, mapping or "adaptive", optional
        A multiplier of alpha for each column, or by the name of a column or term.
        An infinite one keeps a column out. "adaptive" takes them from a first,
        cross-validated lasso, in inverse proportion to its coefficients.
    groups : "terms", array_like or mapping, optional
        Select each term, or the columns that share a label, as a whole.
    bounds : (lower, upper) or mapping, optional
        Limits on every penalised slope, or such pairs by the name of a column or term.
        They are on the data's scale and must allow zero. None is no limit.
    weights : array_like, optional
        The rows' relative precisions. A row with weight zero is left out.
    freq_weights : array_like, optional
        The number of observations that each row stands for.
    clusters : array_like, optional
        Labels of rows that are not independent of each other, such as one person's.
        Standard errors allow for them, and folds and half-samples keep them whole.
    offset : array_like, optional
        A known part of the linear predictor.
    standardize : bool
        Whether the penalty acts on columns scaled to unit variance.
    intercept : bool
        Whether to fit an intercept, which is never penalised.
    missing : {"raise", "drop"}
        What to do with rows that have a missing value.
    missing_code : float or False, optional
        A value in `exog` that stands for its column's mean, as for missing genotypes.
        False says that a value which looks like such a code is meant.

    References
    ----------
    Fan and Li (2001) for SCAD, Zhang (2010) for MCP, and Breheny and Huang (2011)
    for the path and its convexity.

    Examples
    --------
    >>> fit = PenalizedOLS.from_formula("y ~ .", data, penalty="scad").fit()
    >>> print(fit.summary())
    """

    _results_class = PenalizedOLSResults
    _criteria = CRITERIA

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        penalty: str | Penalty = "mcp",
        gamma: float | Sequence[float] | None = None,
        l1_ratio: float = 1.0,
        unpenalized: Any = None,
        penalty_weights: Any = None,
        groups: Any = None,
        bounds: Any = None,
        weights: Any = None,
        freq_weights: Any = None,
        clusters: Any = None,
        offset: Any = None,
        standardize: bool = True,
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
        self._set_penalty(
            penalty=penalty,
            gamma=gamma,
            l1_ratio=l1_ratio,
            unpenalized=unpenalized,
            penalty_weights=penalty_weights,
            groups=groups,
            bounds=bounds,
            standardize=standardize,
        )
