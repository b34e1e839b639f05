"""Penalised Huber regression."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from robustsparse.checks import read_positive
from robustsparse.exceptions import warn
from robustsparse.inference.noise import estimate_noise
from robustsparse.losses.huber import HuberLoss
from robustsparse.models.heavy_tails import HeavyTailedModel
from robustsparse.penalties import Penalty
from robustsparse.results.heavy_tails import PenalizedRLMResults
from robustsparse.tuning.scoring import Scoring, TailScoring, absolute_errors


class PenalizedRLM(HeavyTailedModel):
    """Huber regression with an MCP, SCAD or lasso penalty.

    It minimises the mean of rho(r) over the residuals, plus the penalty of
    `PenalizedOLS`. With the threshold c = `t` * `scale`::

        rho(r) = r**2 / 2  if |r| <= c,  else  c |r| - c**2 / 2

    It resists heavy tails and wild responses, but not wild predictors; for those, see
    `PenalizedLTS`.

    Parameters
    ----------
    endog : array_like
        The response.
    exog : array_like
        The predictors: a frame, or a dense, sparse, memory-mapped or Dask array.
    t : float
        The threshold, in scales. The default is 95% efficient for normal errors.
    scale : float, optional
        The errors' scale, fixed along the path and in every fold. By default it is the
        normalised median absolute residual of a sparse median regression.
    penalty, gamma, l1_ratio, unpenalized, penalty_weights, bounds, standardize
        The penalty, as in `PenalizedOLS`.
    groups : "terms", array_like or mapping, optional
        Select each term, or the columns that share a label, as a whole.
    weights : array_like, optional
        Relative multipliers of the rows' losses. A row with weight zero is left out.
    freq_weights, clusters, offset, intercept, missing, missing_code
        As in `PenalizedOLS`.

    References
    ----------
    Huber (1964) for the loss.

    Examples
    --------
    >>> fit = PenalizedRLM.from_formula("y ~ .", data).fit()
    >>> fit.selected, fit.scale, fit.weights.nsmallest()
    """

    _results_class = PenalizedRLMResults
    _scorings: ClassVar[Mapping[str, Scoring]] = {
        "deviance": TailScoring("Huber deviance"),
        "mae": TailScoring("mean absolute error", errors=absolute_errors),
    }

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        t: float = 1.345,
        scale: float | None = None,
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
        self.t = read_positive("t", t)
        self.scale = None if scale is None else read_positive("scale", scale)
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

    def _make_loss(self, scale: float | None = None) -> HuberLoss:
        self._warn_if_constant_response()
        scale = scale or self.scale or self._estimate_scale()
        weights, offset = self._row_weights(), self._row_offset()
        return HuberLoss(self.endog, weights, offset, self.t, scale)

    def _estimate_scale(self) -> float:
        noise = estimate_noise(self._noise_data())
        if noise.is_degenerate:
            warn(
                f"A median regression fits most values of {self.endog_names} exactly, "
                f"so its scale of {noise.scale:.4g} comes from the other rows. Give "
                "scale= if you know a better one."
            )
        return noise.scale
