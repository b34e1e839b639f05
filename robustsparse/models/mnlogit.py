"""Penalised multinomial logistic regression."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.losses.base import Loss
from robustsparse.losses.multinomial import Multinomial
from robustsparse.models.penalized import PenalizedModel
from robustsparse.penalties import Penalty
from robustsparse.results.mnlogit import PenalizedMNLogitResults
from robustsparse.results.mnlogit_path import PenalizedMNLogitPath
from robustsparse.tuning.scoring import RowScoring, Scoring


def _misclassified(loss: Loss, linear: Floats) -> Floats:
    """Return each row's chance of an error, if ties are broken at random."""
    assert isinstance(loss, Multinomial)
    is_top = linear >= linear.max(axis=-2, keepdims=True) - 1e-9
    return 1 - (is_top * loss.indicators).sum(axis=-2) / is_top.sum(axis=-2)


class PenalizedMNLogit(PenalizedModel):
    """Logistic regression of several classes with a lasso, MCP or SCAD penalty.

    Each column has a coefficient for every class, and they sum to zero, so no class is
    the reference. With b_j those of the standardised column j, the fit is stationary
    for::

        deviance / (2 n) + sum_j [P(v_j |b_j|; l1_j) / v_j + l2_j v_j |b_j|**2 / 2]

    where ``|b_j|`` is the Euclidean length, so that a column is kept or dropped for all
    classes together. The rest is as in `PenalizedGLM`. With H_j the loss's Hessian in
    b_j, the curvature v_j is ``|b_j|**2 / (b_j' pinv(H_j) b_j)``. The lasso is glmnet's
    grouped multinomial.

    Parameters
    ----------
    endog : array_like
        Each row's class: text, a categorical or whole numbers.
    exog : array_like
        The predictors: a frame, or a dense, sparse, memory-mapped or Dask array.
    penalty : {"lasso", "mcp", "scad"} or Penalty
        The default is the lasso, which classifies better among correlated columns.
    gamma, l1_ratio, unpenalized, penalty_weights, groups
        As in `PenalizedOLS`.
    bounds : (lower, upper) or mapping, optional
        As in `PenalizedOLS`, for the coefficient of every class. A column that meets
        a bound need not sum to zero.
    weights, freq_weights, clusters, standardize, intercept, missing, missing_code
        As in `PenalizedOLS`.

    References
    ----------
    Simon, Friedman and Hastie (2013) for the grouped penalty, and Breheny and Huang
    (2011) for the rescaling by curvature.

    Examples
    --------
    >>> fit = PenalizedMNLogit.from_formula("tumour ~ .", data).fit()
    >>> fit.params, fit.predict(new).idxmax(axis=1)
    """

    _results_class = PenalizedMNLogitResults
    _path_class = PenalizedMNLogitPath
    _scorings: ClassVar[Mapping[str, Scoring]] = {
        "deviance": RowScoring("deviance"),
        "misclassification": RowScoring("misclassification", errors=_misclassified),
    }

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        penalty: str | Penalty = "lasso",
        gamma: float | Sequence[float] | None = None,
        l1_ratio: float = 1.0,
        unpenalized: Any = None,
        penalty_weights: Any = None,
        groups: Any = None,
        bounds: Any = None,
        weights: Any = None,
        freq_weights: Any = None,
        clusters: Any = None,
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
            },
            response="classes",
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

    def _make_loss(self, scale: float | None = None) -> Multinomial:
        zeros, levels = np.zeros(self.design.nobs), self.design.endog_levels or ()
        return Multinomial(self.endog, self._row_weights(), zeros, len(levels))

    def _inverse_link(self) -> Callable[[Floats], Floats]:
        return Multinomial.mean
