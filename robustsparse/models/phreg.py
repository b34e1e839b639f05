"""Penalised Cox regression."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.data.leaks import refuse_recoded_status
from robustsparse.data.messages import count, show
from robustsparse.fitting import Settings
from robustsparse.losses.cox.loss import CoxLoss
from robustsparse.losses.cox.survival import SurvivalTimes, merge_near_ties
from robustsparse.models.penalized import PenalizedModel
from robustsparse.path.problem import Problem
from robustsparse.penalties import Penalty
from robustsparse.results.phreg import PenalizedPHRegResults
from robustsparse.tuning.curves import Criterion
from robustsparse.tuning.discrimination import CONCORDANCE, PARTIAL_DEVIANCE
from robustsparse.tuning.scoring import Scoring


class PenalizedPHReg(PenalizedModel):
    """Cox's proportional hazards model with an MCP, SCAD or lasso penalty.

    The fit is that of `PenalizedGLM`, with minus the log partial likelihood over n
    as the loss. There is no intercept.

    Parameters
    ----------
    endog : array_like
        The time of each row's event or censoring.
    exog : array_like
        The predictors: a frame, or a dense, sparse, memory-mapped or Dask array.
    status : array_like, optional
        1 or True for an event, 0 or False for censoring. By default, all are events.
    entry : array_like, optional
        When each row came under observation. It is at risk after `entry`, up to and
        including its time.
    strata : array_like, optional
        Labels of groups of rows that each have a baseline hazard of their own. Several
        columns make a stratum of each combination.
    ties : {"breslow", "efron"}
        The rule for events at the same time. Times that differ only by rounding are
        the same.
    penalty, gamma, l1_ratio, unpenalized, penalty_weights, groups, bounds
        As in `PenalizedOLS`.
    weights, freq_weights, clusters, offset, standardize, missing, missing_code
        As in `PenalizedOLS`.

    References
    ----------
    Cox (1972) for the model, Breheny and Huang (2011) for the rescaled penalty, and
    Verweij and van Houwelingen (1993) for its cross-validation.

    Examples
    --------
    >>> fit = PenalizedPHReg.from_formula("time ~ .", data, status="died").fit()
    >>> fit.hazard_ratios, fit.predict_survival(new)
    """

    _results_class = PenalizedPHRegResults
    _scorings: ClassVar[Mapping[str, Scoring]] = {
        "deviance": PARTIAL_DEVIANCE,
        "concordance": CONCORDANCE,
    }

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        status: Any = None,
        entry: Any = None,
        strata: Any = None,
        ties: str = "breslow",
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
        missing: str = "raise",
        missing_code: float | None = None,
    ) -> None:
        if ties not in ("breslow", "efron"):
            raise ValueError(f'ties must be "breslow" or "efron", not {ties!r}')
        self.ties = ties
        super().__init__(
            endog,
            exog,
            intercept="absorbed",
            missing=missing,
            missing_code=missing_code,
            per_row={
                "status": status,
                "entry": entry,
                "strata": strata,
                "weights": weights,
                "freq_weights": freq_weights,
                "clusters": clusters,
                "offset": offset,
            },
        )
        self._merge_near_ties()
        self._check_times()
        if ties == "efron":  # It has a term for each one of the tied deaths.
            self.design = self.design.expanded("Efron's rule, with freq_weights,")
        refuse_recoded_status(self.design, self._events().astype(float))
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

    def _make_loss(self, scale: float | None = None) -> CoxLoss:
        status, per_row = self._events().astype(float), self.design.per_row
        times = SurvivalTimes(
            self.endog,
            status,
            entry=per_row.get("entry"),
            strata=per_row.get("strata"),
            efron=self.ties == "efron",
        )
        return CoxLoss(status, self._row_weights(), self._row_offset(), times)

    def _inverse_link(self) -> Callable[[Floats], Floats]:
        return np.exp

    def _events(self) -> Bools:
        return self.design.per_row.get("status", np.ones(self.design.nobs)) > 0

    def _criterion(
        self,
        problem: Problem,
        select: str,
        cv: Any,
        repeats: int,
        scoring: Any,
        settings: Settings,
    ) -> Criterion:
        if callable(scoring):
            raise ValueError(
                f"scoring must be one of {list(self._scorings)}: a function of "
                "observed and predicted values cannot allow for censoring"
            )
        return super()._criterion(problem, select, cv, repeats, scoring, settings)

    def _merge_near_ties(self) -> None:
        per_row = self.design.per_row
        time, entry = merge_near_ties(self.endog, per_row.get("entry"))
        per_row = per_row if entry is None else per_row | {"entry": entry}
        self.design = replace(self.design, endog=time, per_row=per_row)

    def _check_times(self) -> None:
        if not self._events().any():
            raise ValueError(
                "There are no events: status is 0, censored, in every row."
            )
        if self.design.nobs > 1 and self._events().all() and np.ptp(self.endog) == 0:
            raise ValueError(
                f"The time {show(self.endog_names)} is constant and no row is "
                "censored, so there is no order of events to explain."
            )
        entry = self.design.per_row.get("entry")
        wrong = self.endog < 0 if entry is None else self.endog <= entry
        if wrong.any():
            rule = "cannot be negative" if entry is None else "must be later than entry"
            raise ValueError(
                f"The time {show(self.endog_names)} {rule}, which fails in "
                f"{count(wrong.sum(), 'row')}; the first is row "
                f"{show(self.design.index[wrong.argmax()])}."
            )
