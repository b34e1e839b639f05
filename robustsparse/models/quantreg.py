"""Penalised quantile regression."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from robustsparse.checks import require_share
from robustsparse.inference.noise import Sparsity, estimate_noise
from robustsparse.losses.quantile import QuantileLoss
from robustsparse.models.heavy_tails import HeavyTailedModel
from robustsparse.penalties import Penalty
from robustsparse.results.heavy_tails import PenalizedQuantRegResults
from robustsparse.tuning.scoring import Scoring, TailScoring


class PenalizedQuantReg(HeavyTailedModel):
    """Quantile regression with an MCP, SCAD or lasso penalty, solved exactly.

    With r the residuals, b the coefficients of the standardised columns and w their
    penalty weights, it minimises::

        mean(r (q - [r < 0])) + sum_j s P(|b_j| / s; alpha w_j l1_ratio)
                              + sum_j alpha w_j (1 - l1_ratio) b_j**2 / (2 s)

    Here s is a robust scale of the response, the results' `sparsity`, so that alpha
    and gamma have no units. It cancels from the lasso. The loss is not smoothed.

    The fit resists heavy tails and wild responses, but not wild predictors; for those,
    see `PenalizedLTS`.

    Parameters
    ----------
    endog : array_like
        The response.
    exog : array_like
        The predictors: a frame, or a dense, sparse, memory-mapped or Dask array.
    q : float
        The quantile, above 0 and below 1. The median is least absolute deviations.
    penalty, gamma, l1_ratio, unpenalized, penalty_weights, standardize
        The penalty, as in `PenalizedOLS`.
    groups : None
        Refused, because the exact method cannot honour a group penalty.
    weights : array_like, optional
        Relative multipliers of the rows' losses. A row with weight zero is left out.
    freq_weights, clusters, offset, intercept, missing, missing_code
        As in `PenalizedOLS`.

    References
    ----------
    Koenker and Bassett (1978) for the loss, Barrodale and Roberts (1973) for the
    simplex method, and Zou and Li (2008) for repeating it with SCAD and MCP.

    Examples
    --------
    >>> fit = PenalizedQuantReg.from_formula("y ~ .", data, q=0.9).fit()
    >>> print(fit.summary())
    """

    _reads_genotypes = False
    _results_class = PenalizedQuantRegResults
    _scorings: ClassVar[Mapping[str, Scoring]] = {"deviance": TailScoring("check loss")}

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        q: float = 0.5,
        penalty: str | Penalty = "mcp",
        gamma: float | Sequence[float] | None = None,
        l1_ratio: float = 1.0,
        unpenalized: Any = None,
        penalty_weights: Any = None,
        groups: Any = None,
        weights: Any = None,
        freq_weights: Any = None,
        clusters: Any = None,
        offset: Any = None,
        standardize: bool = True,
        intercept: bool = True,
        missing: str = "raise",
        missing_code: float | None = None,
    ) -> None:
        require_share("q", q)
        if groups is not None:
            raise ValueError(
                "PenalizedQuantReg takes no groups: a group penalty makes the fit "
                "a cone programme, which its exact simplex method cannot solve. "
                "PenalizedRLM takes groups, and also resists heavy tails."
            )
        self.q = float(q)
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
            standardize=standardize,
        )

    def _make_loss(self, scale: float | None = None) -> QuantileLoss:
        self._warn_if_constant_response()
        data = self._noise_data()
        sparsity: float | Sparsity
        if scale:
            sparsity = scale
        elif self.l1_ratio == 1 and all(p.is_convex for p in self.penalties):
            # On small data the pilot would cost more than the lasso's whole path.
            sparsity = Sparsity(data, self.q)
        else:
            sparsity = estimate_noise(data).sparsity(self.q)
        weights, offset = self._row_weights(), self._row_offset()
        return QuantileLoss(self.endog, weights, offset, self.q, sparsity)
