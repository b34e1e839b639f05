"""The Tweedie family of compound Poisson amounts, with the log link."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.special import gammaln, logsumexp

from robustsparse.arrays import Bools, Floats
from robustsparse.linalg.elementary import exp
from robustsparse.losses.derivatives import Derivatives, Response
from robustsparse.losses.families.family import LogLinkFamily
from robustsparse.losses.smooth import SATURATED_SHARE
from robustsparse.records import lazy
from robustsparse.runtime.jit import kernel

# The density's series is summed over this many terms on each side of its largest.
SIDE_TERMS = 20
# With more expected events than this, the saddlepoint density has as many digits.
MANY_EVENTS = 1e6
ROWS_AT_ONCE = 2**12


@dataclass(frozen=True, eq=False)
class Tweedie(LogLinkFamily):
    """Half the mean deviance of amounts whose variance is as mean^`parameter`."""

    parameter: float = 1.5

    in_statsmodels = "Tweedie", "Log"
    parameter_name = "variance power"
    parameter_in_statsmodels = "var_power"

    @staticmethod
    def check_response(y: Floats, name: str, locate: Callable[[Bools], str]) -> None:
        """Refuse negative amounts, and amounts that are all zero."""
        if (y < 0).any():
            raise ValueError(
                f"A Tweedie response cannot be negative, but {name} is in "
                f"{locate(y < 0)}."
            )
        if not y.any():
            raise ValueError(f"There is no mean to estimate: {name} is always zero.")

    @staticmethod
    def check_parameter(value: float) -> None:
        """Refuse a power at which the response is no sum of gamma amounts."""
        if not 1 < value < 2:
            raise ValueError(
                f"The Tweedie's var_power must be between 1 and 2, not {value:g}. For "
                '1, use family="poisson", and for 2, family="gamma".'
            )

    @staticmethod
    @kernel
    def derivatives(response: Response, linear: Floats, out: Derivatives) -> float:
        """Return the terms of the loss that have the mean in them, and fill `out`."""
        score, working = out.score, out.working
        endog, weights, offset = response.endog, response.weights, response.offset
        fall, rise = response.parameter - 1.0, 2.0 - response.parameter
        all_observed = all_expected = 0.0
        for i in range(linear.size):
            log_mean = linear[i] + offset[i]
            observed = weights[i] * endog[i] * exp(-fall * log_mean)
            expected = weights[i] * exp(rise * log_mean)
            score[i] = observed - expected
            working[i] = fall * observed + rise * expected
            all_observed += observed
            all_expected += expected
        return all_observed / fall + all_expected / rise

    def deviation(self, linear: Floats) -> Floats:
        """Return the square root of mean^power."""
        return np.exp(self.parameter / 2 * linear)

    def curvature(self, linear: Floats) -> Floats:
        """Return the weighted mean^2 / variance."""
        exponent = (2 - self.parameter) * (linear + self.offset)
        return self.weights * np.exp(np.minimum(exponent, 600.0))

    @property
    def score_scale(self) -> float:
        """The curvature at the mean amount."""
        return float(self.weights @ self.response) ** (2 - self.parameter) or 1.0

    def floor(self) -> float:
        """Return the value of `derivatives` where each mean is its response."""
        return float(self.weights @ self._saturated)

    def least_loss(self) -> float:
        """Return the loss under which a path ends.

        Only zeros can draw coefficients to infinity, and a true model leaves them a
        loss that is in proportion to the usual amount.
        """
        used, positive = self.weights > 0, self.response > 0
        if positive[used].all() or not positive[used].any():
            return -np.inf
        usual = np.median(self.response[used & positive]) ** (2 - self.parameter)
        of_zeros = float(usual * self.weights[~positive].sum())
        return SATURATED_SHARE * min(self.value_at_origin(), of_zeros)

    def informative_rows(self, linear: Floats) -> float:
        """Return the number of amounts above zero."""
        return float(self.counts @ (self.response > 0))

    def unit_deviance(self, linear: Floats) -> Floats:
        """Return unit deviances."""
        fall, rise = self.parameter - 1, 2 - self.parameter
        log_mean = np.clip(linear + self.offset, -600.0, 600.0)
        observed = self.response * np.exp(-fall * log_mean)
        return 2 * (observed / fall + np.exp(rise * log_mean) / rise - self._saturated)

    def llf(self, linear: Floats) -> float:
        """Return the log-likelihood at the likeliest dispersion."""
        from scipy.optimize import minimize_scalar

        half = max(self.value(linear), 1e-16 * self.floor())
        guess = math.log(2 * half / self.weights[self.response > 0].sum())

        def loss(log_dispersion: float) -> float:
            return half * math.exp(-log_dispersion) - self._peak(log_dispersion)

        bounds = guess - 2.5, guess + 1
        best = minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-7})
        return -self.nobs * float(best.fun)

    def _peak(self, log_dispersion: float) -> float:
        """Return the mean log density at a perfect fit.

        The series is dear and its sum is smooth, so a polynomial through a few values
        serves every fit whose dispersion is near.
        """
        start = math.floor(log_dispersion)
        if start not in self._peaks:
            self._peaks[start] = Chebyshev.interpolate(
                np.vectorize(self._exact_peak, [float]), 11, [start, start + 1]
            )
        return float(self._peaks[start](log_dispersion))

    def _exact_peak(self, log_dispersion: float) -> float:
        (rows,) = (self.response > 0).nonzero()
        total = 0.0
        for some in np.array_split(rows, 1 + rows.size // ROWS_AT_ONCE):
            logs = log_density_at_mean(
                self.response[some], self.parameter, log_dispersion
            )
            total += float(self.weights[some] @ logs)
        return total

    @lazy
    def _peaks(self) -> dict[int, Chebyshev]:
        return {}

    @lazy
    def _saturated(self) -> Floats:
        rise = 2 - self.parameter
        return self.response**rise / (rise * (1 - rise))


def log_density_at_mean(y: Floats, power: float, log_dispersion: float) -> Floats:
    """Return the log density of positive amounts, each at a mean equal to itself.

    An amount is the sum of a Poisson number of gamma events, and the series runs over
    that number (Dunn and Smyth, 2005). A broad series is sampled at even strides.
    """
    shape, log_y = (2 - power) / (power - 1), np.log(y)
    expected = np.exp((2 - power) * log_y - log_dispersion) / (2 - power)
    rate = np.minimum(expected, MANY_EVENTS)[:, None]
    stride = np.maximum(np.floor(0.8 * np.sqrt(rate / (1 + shape))), 1.0)
    first = np.maximum(np.round(rate) - SIDE_TERMS * stride, 1.0)
    events = first + stride * np.arange(2 * SIDE_TERMS + 1)
    terms = events * (np.log(rate) + shape * np.log(shape * rate))
    terms -= gammaln(events + 1) + gammaln(shape * events) + (1 + shape) * rate
    series = logsumexp(terms, axis=1) + np.log(stride[:, 0]) - log_y
    saddlepoint = -(np.log(2 * np.pi) + log_dispersion + power * log_y) / 2
    return np.where(expected < MANY_EVENTS, series, saddlepoint)
