"""The binomial family, with the logit link."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, xlogy

from robustsparse.arrays import Bools, Floats
from robustsparse.linalg.elementary import exp, log
from robustsparse.losses.derivatives import Derivatives, Response, Traits
from robustsparse.losses.families.family import Family
from robustsparse.losses.smooth import SATURATED_SHARE
from robustsparse.runtime.jit import kernel

# As in ncvreg, so that one confident mistake cannot decide a cross-validation.
LARGEST_SCORED_LOGIT = float(logit(1 - 1e-5))


@dataclass(frozen=True, eq=False)
class Binomial(Family):
    """Half the mean deviance of a 0/1 response."""

    in_statsmodels = "Binomial", "Logit"
    ratio_name = "odds ratio"
    is_binary = True
    has_unit_dispersion = True
    # As in ncvreg, a column's curvature stays positive as probabilities reach 0 or 1.
    traits = Traits(least_curvature=1e-4, flattening=1.0)
    saturation = (
        "the classes are separated, or nearly: the deviance fell under "
        f"{SATURATED_SHARE:.0%} of the null deviance"
    )

    @staticmethod
    def check_response(y: Floats, name: str, locate: Callable[[Bools], str]) -> None:
        """Accept any response, since a binary one is coded as 0 and 1 when read."""

    @staticmethod
    @kernel
    def derivatives(response: Response, linear: Floats, out: Derivatives) -> float:
        """Return the mean of minus the log-likelihood, and fill `out`."""
        score, working = out.score, out.working
        endog, weights, offset = response.endog, response.weights, response.offset
        total = 0.0
        for i in range(linear.size):
            logit = linear[i] + offset[i]
            odds = exp(-abs(logit))  # Of the less likely outcome.
            likely = 1.0 / (1.0 + odds)
            mean = likely if logit > 0.0 else odds * likely
            score[i] = weights[i] * (endog[i] - mean)
            working[i] = weights[i] * odds * likely * likely
            excess = 0.5 * (logit + abs(logit)) - endog[i] * logit
            total += weights[i] * (excess + log(1.0 + odds))
        return total

    @staticmethod
    def mean(linear: Floats) -> Floats:
        """Return the probability, given a linear predictor with its offset."""
        return expit(linear)

    def deviation(self, linear: Floats) -> Floats:
        """Return the square root of p (1 - p), with all its digits near either end."""
        return np.sqrt(expit(linear) * expit(-linear))

    def least_loss(self) -> float:
        """Return the loss under which the classes count as separated."""
        return SATURATED_SHARE * self.value_at_origin()

    def origin(self) -> float:
        """Return the log odds of an event, less the mean offset."""
        share = np.clip(self.weights @ self.response, 1e-12, 1 - 1e-12)
        return float(logit(share) - self.weights @ self.offset)

    def deviance(self, linear: Floats) -> Floats:
        """Return unit deviances, with probabilities kept 1e-5 from 0 and 1."""
        against = (1 - 2 * self.response) * (linear + self.offset)
        limit = LARGEST_SCORED_LOGIT
        return 2 * np.log1p(np.exp(np.clip(against, -limit, limit)))

    def informative_rows(self, linear: Floats) -> float:
        """Return the number of observations in the smaller class."""
        events = float(self.counts @ self.response)
        return min(events, self.nobs - events)

    def variance_ratios(self, linear: Floats, df: int) -> Floats:
        """Return the weights, which here can only be sampling weights."""
        return self.unit_weights

    def unit_deviance(self, linear: Floats) -> Floats:
        """Return unit deviances, however extreme; the response may be a share."""
        share, logits = self.response, linear + self.offset
        losses = np.logaddexp(0, -logits) * share
        losses += np.logaddexp(0, logits) * (1 - share)
        return 2 * (losses + xlogy(share, share) + xlogy(1 - share, 1 - share))

    def llf(self, linear: Floats) -> float:
        """Return the log-likelihood, with weights scaled to a mean of one."""
        return -self.nobs * self.value(linear)

    @staticmethod
    def overdispersion_note(ratio: float, has_totals: bool) -> str | None:
        """Return advice for totals; single trials cannot vary more than they do."""
        if not has_totals:
            return None
        return (
            f"The totals vary {ratio:.3g} times as much as independent trials would. "
            "The default errors allow for that, as if the rows were clusters."
        )
