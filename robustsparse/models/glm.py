"""Penalised generalised linear models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.data.messages import count, show
from robustsparse.inference.dispersion import estimate_parameter
from robustsparse.losses.families.family import Family
from robustsparse.losses.registry import FAMILIES
from robustsparse.models.penalized import PenalizedModel
from robustsparse.path.problem import Problem
from robustsparse.penalties import Penalty
from robustsparse.results.glm import PenalizedGLMPath, PenalizedGLMResults
from robustsparse.tuning.discrimination import AUC, MISCLASSIFICATION
from robustsparse.tuning.scoring import RowScoring, Scoring


class PenalizedGLM(PenalizedModel):
    """A generalised linear model with an MCP, SCAD or lasso penalty.

    With b the coefficients of the standardised columns, the fit is stationary for::

        deviance / (2 n) + sum_j [P(v_j |b_j|; l1_j) / v_j + l2_j v_j b_j**2 / 2]

    where l1 and l2 are as in `PenalizedOLS`, and v_j is the loss's curvature along
    column j at the fit itself, held fixed. So gamma means what it does for least
    squares, and the fit is the fixed point of R's ncvreg. The gamma family has v = 1.

    Parameters
    ----------
    endog : array_like
        Counts, amounts, or two classes. The event is 1, True, the later category of a
        categorical, or else the label that sorts last. For binomial totals, two
        columns that count the events and the other outcomes.
    exog : array_like
        The predictors: a frame, or a dense, sparse, memory-mapped or Dask array.
    family : str or statsmodels family
        "binomial", with the logit link; or "poisson", "negativebinomial", "gamma" or
        "tweedie", with the log link. The negative binomial's dispersion is estimated,
        and the Tweedie's variance power is 1.5. A statsmodels object fixes either.
    exposure : array_like, optional
        With the log link, what each row's mean is multiplied by.
    penalty, gamma, l1_ratio, unpenalized, penalty_weights, groups, bounds
        As in `PenalizedOLS`.
    weights, freq_weights, clusters, offset
        As in `PenalizedOLS`.
    standardize, intercept, missing, missing_code
        As in `PenalizedOLS`.

    References
    ----------
    Breheny and Huang (2011), for the rescaling by curvature.

    Examples
    --------
    >>> fit = PenalizedGLM.from_formula("case ~ .", data, family="binomial").fit()
    >>> fit.predict(new), fit.ratios()
    """

    _results_class = PenalizedGLMResults
    _path_class = PenalizedGLMPath

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        family: Any = "binomial",
        exposure: Any = None,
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
        self.family, self.family_parameter = _read_family(family)
        binary = self._family.is_binary
        if binary and exposure is not None:
            raise ValueError('exposure is for counts; pass family="poisson", or offset')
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
                "exposure": exposure,
            },
            response="binary" if binary else "numeric",
        )
        name = f"the response {show(self.endog_names)}"
        self._family.check_response(self.endog, name, self._locate)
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

    @property
    def _family(self) -> type[Family]:
        return FAMILIES[self.family]

    @property
    def _scorings(self) -> Mapping[str, Scoring]:  # type: ignore[override]
        scorings: dict[str, Scoring] = {"deviance": RowScoring("deviance")}
        if self._family.is_binary:
            scorings |= {"auc": AUC, "misclassification": MISCLASSIFICATION}
        return scorings

    def _make_loss(self, scale: float | None = None) -> Family:
        exposure = self.design.per_row.get("exposure", 1.0)
        offset = self._row_offset() + np.log(exposure)
        if np.ptp(offset) == 0:
            self._warn_if_constant_response()
        loss = self._family(self.endog, self._row_weights(), offset)
        return replace(loss, parameter=scale or self.family_parameter or loss.parameter)

    def _with_estimates(self, problem: Problem, alpha: float | None) -> Problem:
        if self._family.estimates_parameter and self.family_parameter is None:
            loss = estimate_parameter(problem, in_full=alpha == 0)
            return replace(problem, loss=loss)
        return problem

    def _inverse_link(self) -> Callable[[Floats], Floats]:
        return self._family.mean

    def _locate(self, rows: Bools) -> str:
        first = rows.argmax()
        return (
            f"{count(rows.sum(), 'row')}, such as {self.endog[first]:g} in row "
            f"{show(self.design.index[first])}"
        )


def _read_family(family: Any) -> tuple[str, float | None]:
    """Return a family's name, and any parameter that statsmodels' object fixes."""
    if isinstance(family, str) and family.lower() in FAMILIES:
        return family.lower(), None
    known = {kind.in_statsmodels: name for name, kind in FAMILIES.items()}
    shown, with_link = repr(family), "{} with the {} link".format
    if hasattr(family, "link") and not isinstance(family, type):
        names = type(family).__name__, type(family.link).__name__
        if names in known:
            kind, parameter = FAMILIES[known[names]], None
            if kind.parameter_in_statsmodels:
                parameter = float(getattr(family, kind.parameter_in_statsmodels))
                kind.check_parameter(parameter)
            return known[names], parameter
        shown = with_link(*names)
    objects = " or ".join(with_link(*names) for names in known)
    raise ValueError(
        f"family must be one of {list(FAMILIES)}, or statsmodels' {objects}, not "
        f"{shown}; for a normal response use PenalizedOLS"
    )
