"""The binomial and Poisson losses, each with its canonical link."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, gammaln, logit, xlogy

from robustsparse.arrays import Floats
from robustsparse.losses.derivatives import BINOMIAL, POISSON
from robustsparse.losses.smooth import SATURATED_SHARE, SmoothLoss

# As in ncvreg, so that one confident mistake cannot decide a cross-validation.
LARGEST_SCORED_LOGIT = float(logit(1 - 1e-5))


@dataclass(frozen=True, eq=False)
class BinomialLoss(SmoothLoss):
    """Half the mean deviance of a 0/1 response."""

    kind: ClassVar[int] = BINOMIAL
    is_likelihood: ClassVar[bool] = True
    saturation: ClassVar[str] = (
        "the classes are separated, or nearly: the deviance fell under "
        f"{SATURATED_SHARE:.0%} of the null deviance"
    )

    @staticmethod
    def mean(linear: Floats) -> Floats:
        """Return the probability, given a linear predictor with its offset."""
        return expit(linear)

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
        losses = share * np.logaddexp(0, -logits) + (1 - share) * np.logaddexp(
            0, logits
        )
        return 2 * (losses + xlogy(share, share) + xlogy(1 - share, 1 - share))

    def llf(self, linear: Floats) -> float:
        """Return the log-likelihood, with weights scaled to a mean of one."""
        return -self.nobs * self.value(linear)


@dataclass(frozen=True, eq=False)
class PoissonLoss(SmoothLoss):
    """Half the mean deviance of counts."""

    kind: ClassVar[int] = POISSON
    can_overdisperse: ClassVar[bool] = True
    is_likelihood: ClassVar[bool] = True
    saturation: ClassVar[str] = (
        "the fit is saturated: the deviance fell under "
        f"{SATURATED_SHARE:.0%} of the null deviance"
    )

    @staticmethod
    def mean(linear: Floats) -> Floats:
        """Return the expected count, given a linear predictor with its offset."""
        return np.exp(linear)

    @property
    def score_scale(self) -> float:
        """The mean count."""
        return float(self.weights @ self.response) or 1.0

    def origin(self) -> float:
        """Return the logarithm of the overall rate."""
        largest = self.offset.max()
        exposure = self.weights @ np.exp(self.offset - largest)
        return float(np.log(self.score_scale / exposure) - largest)

    def floor(self) -> float:
        """Return the kernel's value where each mean is its count."""
        counts = self.response
        return float(self.weights @ (counts - xlogy(counts, counts)))

    def least_loss(self, null_loss: float) -> float:
        """Return the loss under which a path ends.

        Only a zero count can draw coefficients to infinity. A true model of large
        counts can leave under 2% of the null deviance, but still leaves about 1 a row.
        """
        if self.response[self.weights > 0].all():
            return -np.inf
        return SATURATED_SHARE * min(null_loss, 0.5)

    def deviance(self, linear: Floats) -> Floats:
        """Return unit deviances."""
        counts, log_mean = self.response, np.minimum(linear + self.offset, 300.0)
        saturated = xlogy(counts, counts) - counts
        return 2 * (saturated - counts * log_mean + np.exp(log_mean))

    def llf(self, linear: Floats) -> float:
        """Return the log-likelihood, with weights scaled to a mean of one."""
        mean = self._expand(linear)[0] + self.weights @ gammaln(self.response + 1)
        return float(-self.nobs * mean)

    def informative_rows(self, linear: Floats) -> float:
        """Return the expected count, less what overdispersion costs."""
        ratios = self.variance_ratios(linear, self.nobs)
        return self.nobs * float(np.sum(self.curvature(linear) / ratios))

    def variance_ratios(self, linear: Floats, df: int) -> Floats:
        """Return each row's variance under a negative binomial, over the Poisson's.

        Its shape is a moment estimate that weighs each row by its precision.
        """
        means = np.exp(np.clip(linear + self.offset, -100.0, 100.0))
        squares = (self.response - means) ** 2 * (self.nobs / df)
        excess = 0.0
        for _ in range(20):
            weights = self.weights / (1 + excess * means) ** 2
            excess = max(weights @ (squares - means) / (weights @ means**2), 0.0)
        return 1 + excess * means
