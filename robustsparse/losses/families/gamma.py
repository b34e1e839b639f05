"""The gamma family, with the log link."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from robustsparse.arrays import Bools, Floats
from robustsparse.linalg.elementary import exp
from robustsparse.losses.derivatives import Derivatives, Response
from robustsparse.losses.families.family import LogLinkFamily, digamma_less_log
from robustsparse.runtime.jit import kernel


@dataclass(frozen=True, eq=False)
class Gamma(LogLinkFamily):
    """Half the mean deviance of positive amounts."""

    in_statsmodels = "Gamma", "Log"
    is_scale_family = True
    # The expected curvature of a standardised column is 1, as in least squares.
    rescales_penalty = False

    @staticmethod
    def check_response(y: Floats, name: str, locate: Callable[[Bools], str]) -> None:
        """Refuse amounts that are not positive."""
        if (y <= 0).any():
            remedy = ' For amounts with zeros, use family="tweedie".' * int(
                y.min() == 0
            )
            raise ValueError(
                f"A gamma response must be positive, but {name} is not in "
                f"{locate(y <= 0)}.{remedy}"
            )

    @staticmethod
    @kernel
    def derivatives(response: Response, linear: Floats, out: Derivatives) -> float:
        """Return the mean of y / mean + log(mean), and fill `out`."""
        score, working = out.score, out.working
        endog, weights, offset = response.endog, response.weights, response.offset
        total = 0.0
        for i in range(linear.size):
            log_mean = linear[i] + offset[i]
            working[i] = ratio = weights[i] * endog[i] * exp(-log_mean)
            score[i] = ratio - weights[i]
            total += ratio + weights[i] * log_mean
        return total

    def deviation(self, linear: Floats) -> Floats:
        """Return the mean."""
        return self.mean(linear)

    def curvature(self, linear: Floats) -> Floats:
        """Return the row weights, whatever the fit."""
        return self.weights * np.ones_like(linear)

    def floor(self) -> float:
        """Return the value of `derivatives` where each mean is its response."""
        return float(self.weights @ (1 + np.log(self.response)))

    def unit_deviance(self, linear: Floats) -> Floats:
        """Return unit deviances."""
        log_ratio = np.minimum(np.log(self.response) - linear - self.offset, 300.0)
        return 2 * (np.expm1(log_ratio) - log_ratio)

    def llf(self, linear: Floats) -> float:
        """Return the log-likelihood at the likeliest shape."""
        half = max(float(self.weights @ self.unit_deviance(linear)) / 2, 1e-32)
        # log(k) - digamma(k) = half, whose left side is nearly a multiple of 1 / k.
        shape = 0.5 / half
        for _ in range(12):
            shape *= -float(digamma_less_log(np.array(shape))) / half
        peak = shape * (np.log(shape) - 1) - gammaln(shape)
        if shape > 1e4:  # Stirling's series, where those terms cancel.
            peak = np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape)
        return float(self.nobs * (peak - shape * half + 1 - self.floor()))
