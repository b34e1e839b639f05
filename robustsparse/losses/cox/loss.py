"""Cox's partial likelihood."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from robustsparse.arrays import Floats, Ints
from robustsparse.losses.cox.partial_likelihood import (
    derivatives,
    evaluate_many,
    multiply_hessian,
)
from robustsparse.losses.cox.risk_sets import RiskSets, risk_set_sums
from robustsparse.losses.cox.survival import SurvivalTimes
from robustsparse.losses.derivatives import (
    Derivatives,
    Response,
    Traits,
    new_derivatives,
)
from robustsparse.losses.smooth import SATURATED_SHARE, SmoothLoss, as_floats
from robustsparse.records import lazy

NO_ROWS = np.empty((0, 0))


class BaselineHazard(NamedTuple):
    """The hazard at each death time, sorted by stratum and then by time."""

    stratum: Ints
    time: Floats
    log_increment: Floats  # Of the cumulative hazard, at a linear predictor of zero.

    def log_cumulative(self, stratum: int, times: Floats) -> Floats:
        """Return the logarithm of a stratum's cumulative hazard at `times`."""
        own = slice(*np.searchsorted(self.stratum, [stratum, stratum + 1]))
        totals = np.logaddexp.accumulate(np.append(-np.inf, self.log_increment[own]))
        return totals[np.searchsorted(self.time[own], times, side="right")]


@dataclass(frozen=True, eq=False)
class CoxLoss(SmoothLoss):
    """Minus the mean log partial likelihood; `response` is 1 for a death, else 0."""

    times: SurvivalTimes

    is_likelihood = True
    has_unit_dispersion = True
    has_intercept = False
    traits = Traits(row_cost=100.0)
    derivatives = staticmethod(derivatives)
    multiply_hessian = staticmethod(multiply_hessian)
    saturation = (
        "the fit is saturated: it puts the deaths in order almost without error, and "
        "the coefficients diverge"
    )

    @lazy
    def risk_sets(self) -> RiskSets:
        """The risk sets of the rows that have weight."""
        return self.times.risk_sets(self.weights)

    def for_kernels(self) -> Response:
        """Return the loss as kernels take it."""
        return super().for_kernels()._replace(risk_sets=self.risk_sets)

    def evaluate(self, linear: Floats) -> tuple[float, Derivatives]:
        """Return the value of `derivatives` at one linear predictor, and its output."""
        return self._expand(linear, NO_ROWS)[:2]

    def hessian_product(self, linear: Floats, columns: Floats) -> Floats:
        """Return the Hessian in one `linear` times each row of `columns`."""
        return self._expand(linear, columns)[2]

    def least_loss(self) -> float:
        """Return the loss under which the deaths count as perfectly ordered."""
        return SATURATED_SHARE * self.value_at_origin()

    def origin(self) -> float:
        """Return zero, since there is no intercept."""
        return 0.0

    def floor(self) -> float:
        """Return the value of `derivatives` if those who die share all the risk."""
        sets = self.risk_sets
        dying = np.bincount(sets.death_slot, self.weights[sets.death_row])
        at_risk = sets.tied_share * dying[sets.death_slot]
        return float(xlogy(sets.death_weight, at_risk).sum())

    def deviance(self, linear: Floats) -> Floats:
        """Return the squared deviance residuals of the rows that have weight."""
        held = np.where(self.weights > 0, self.weights, np.nan)
        expected = self.working_weights(linear) / held
        return 2 * (expected - self.response - xlogy(self.response, expected))

    def llf(self, linear: Floats) -> float:
        """Return the log partial likelihood, with weights scaled to a mean of one."""
        return float(self.partial_likelihood(linear[None], self.nobs)[0])

    def partial_likelihood(self, linear: Floats, total_weight: float) -> Floats:
        """Return its logarithm at each row of `linear`, with this total weight."""
        rescaling = self.risk_sets.death_weight.sum() * np.log(total_weight)
        at = new_derivatives(self.compiled)._replace(score=np.empty(0))
        rows, values = as_floats(linear), np.empty(len(linear))
        evaluate_many(self.compiled, rows, at, values, NO_ROWS, NO_ROWS)
        return -total_weight * (values + rescaling)

    def variance_ratios(self, linear: Floats, df: int) -> Floats:
        """Return the weights, which here can only be sampling weights."""
        return self.unit_weights

    def score_residuals(self, linear: Floats, columns: Floats) -> Floats:
        """Return the score residuals of Lin and Wei (1989), times the rows' weights."""
        sets, (_, at, curved) = self.risk_sets, self._expand(linear, columns)
        means = np.empty((len(columns), sets.death_row.size))
        risk_set_sums(sets, columns * at.risk, means, at.scratch)
        means /= at.at_risk
        # Under Efron's rule, each of some tied deaths has a share in all their terms.
        firsts = np.flatnonzero(np.diff(sets.death_slot.astype(np.int64), prepend=-1))
        means = np.add.reduceat(means, firsts, axis=1) / np.bincount(sets.death_slot)
        residuals, dead = -curved, sets.death_row
        deviations = columns[:, dead] - means[:, sets.death_slot]
        residuals[:, dead] += self.weights[dead] * deviations
        return residuals

    def baseline_hazard(self, linear: Floats) -> BaselineHazard:
        """Return Breslow's estimate, with Efron's correction if ties follow him."""
        sets, at = self.risk_sets, self.evaluate(linear)[1]
        increments = np.bincount(sets.death_slot, sets.death_weight / at.at_risk)
        # The kernel's risks are relative to the largest.
        largest = (linear + self.offset)[self.weights > 0].max()
        rows = sets.death_row[np.unique(sets.death_slot, return_index=True)[1]]
        return BaselineHazard(
            self.times.strata[rows], self.times.time[rows], np.log(increments) - largest
        )

    def _expand(
        self, linear: Floats, columns: Floats
    ) -> tuple[float, Derivatives, Floats]:
        rows, value = as_floats(linear)[None], np.empty(1)
        at, products = new_derivatives(self.compiled), np.empty(columns.shape)
        evaluate_many(self.compiled, rows, at, value, as_floats(columns), products)
        return float(value[0]), at, products
