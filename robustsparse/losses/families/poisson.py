"""The Poisson family, with the log link."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy

from robustsparse.arrays import Floats
from robustsparse.linalg.elementary import exp
from robustsparse.losses.derivatives import Derivatives, Response
from robustsparse.losses.families.family import CountFamily
from robustsparse.runtime.jit import kernel


@dataclass(frozen=True, eq=False)
class Poisson(CountFamily):
    """Half the mean deviance of counts."""

    in_statsmodels = "Poisson", "Log"

    @staticmethod
    @kernel
    def derivatives(response: Response, linear: Floats, out: Derivatives) -> float:
        """Return the mean of minus the log-likelihood less log y!, and fill `out`."""
        score, working = out.score, out.working
        endog, weights, offset = response.endog, response.weights, response.offset
        total = 0.0
        for i in range(linear.size):
            log_mean = linear[i] + offset[i]
            mean = exp(log_mean)
            score[i] = weights[i] * (endog[i] - mean)
            working[i] = weights[i] * mean
            total += weights[i] * (mean - endog[i] * log_mean)
        return total

    def deviation(self, linear: Floats) -> Floats:
        """Return the square root of the mean."""
        return np.exp(linear / 2)

    def floor(self) -> float:
        """Return the value of `derivatives` where each mean is its count."""
        counts = self.response
        return float(self.weights @ (counts - xlogy(counts, counts)))

    def unit_deviance(self, linear: Floats) -> Floats:
        """Return unit deviances."""
        counts, log_mean = self.response, np.minimum(linear + self.offset, 300.0)
        saturated = xlogy(counts, counts) - counts
        return 2 * (saturated - counts * log_mean + np.exp(log_mean))

    def llf(self, linear: Floats) -> float:
        """Return the log-likelihood, with weights scaled to a mean of one."""
        mean = self.evaluate(linear)[0] + self.weights @ gammaln(self.response + 1)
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
        excess = 1.0  # At 0, a few huge and exactly fitted counts would hold it down.
        for _ in range(20):
            weights = self.weights / (1 + excess * means) ** 2
            excess = max(weights @ (squares - means) / (weights @ means**2), 0.0)
        return 1 + excess * means

    @staticmethod
    def overdispersion_note(ratio: float, has_totals: bool) -> str:
        """Return a warning against the criteria, and the better family."""
        return (
            f"The counts vary {ratio:.3g} times as much as a Poisson's, so the "
            "information criteria overstate the evidence for a column. "
            'family="negativebinomial" allows for that.'
        )
