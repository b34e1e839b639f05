"""The negative binomial family, with the log link."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, gammaln

from robustsparse.arrays import Floats
from robustsparse.linalg.elementary import exp, log
from robustsparse.losses.derivatives import Derivatives, Response
from robustsparse.losses.families.family import CountFamily, digamma_less_log
from robustsparse.records import lazy
from robustsparse.runtime.jit import kernel

# An estimate adds at least this share to a Poisson's variance, at the largest mean.
LEAST_EXCESS = 1e-6
LARGEST_DISPERSION = 1e8


@dataclass(frozen=True, eq=False)
class NegativeBinomial(CountFamily):
    """Half the mean deviance of counts with the variance mean + `parameter` mean^2.

    The parameter is the dispersion, and its reciprocal is the shape.
    """

    parameter: float = 1.0

    in_statsmodels = "NegativeBinomial", "Log"
    parameter_name = "dispersion"
    parameter_in_statsmodels = "alpha"
    estimates_parameter = True

    @staticmethod
    def check_parameter(value: float) -> None:
        """Refuse a dispersion that is not positive."""
        if not 0 < value < np.inf:
            raise ValueError(
                "The negative binomial's alpha must be finite and above 0, not "
                f'{value:g}. For 0, use family="poisson".'
            )

    @staticmethod
    @kernel
    def derivatives(response: Response, linear: Floats, out: Derivatives) -> float:
        """Return the loss as that of y events and `shape` others, and fill `out`."""
        score, working = out.score, out.working
        endog, weights, offset = response.endog, response.weights, response.offset
        shape, shift = 1.0 / response.parameter, math.log(response.parameter)
        total = 0.0
        for i in range(linear.size):
            logit = linear[i] + offset[i] + shift
            odds = exp(-abs(logit))
            likely = 1.0 / (1.0 + odds)
            rising = logit > 0.0
            toward = endog[i] if rising else shape
            away = shape if rising else endog[i]
            pull = (toward * odds - away) * likely
            score[i] = weights[i] * (pull if rising else -pull)
            working[i] = weights[i] * (toward + away) * odds * likely * likely
            # Large counts multiply this logarithm, so it needs all of its digits.
            series = odds * (1.0 - odds * (0.5 - odds * (1.0 / 3.0 - 0.25 * odds)))
            soft = series if odds < 1e-3 else log(1.0 + odds)
            total += weights[i] * ((toward + away) * soft + away * abs(logit))
        return total

    def deviation(self, linear: Floats) -> Floats:
        """Return the square root of mean + dispersion mean^2."""
        mean = self.mean(linear)
        return np.sqrt(mean) * np.sqrt(1 + self.parameter * mean)

    def curvature(self, linear: Floats) -> Floats:
        """Return the weighted mean^2 / variance."""
        return self.weights / self.parameter * expit(self._logits(linear))

    @property
    def score_scale(self) -> float:
        """The curvature at the mean count."""
        return 1 / (1 / super().score_scale + self.parameter)

    def floor(self) -> float:
        """Return the value of `derivatives` where each mean is its count."""
        return float(self.weights @ self._saturated)

    def unit_deviance(self, linear: Floats) -> Floats:
        """Return unit deviances."""
        counts, logits = self.response, self._logits(linear)
        losses = (counts + 1 / self.parameter) * np.log1p(np.exp(-np.abs(logits)))
        losses += logits * np.where(logits > 0, 1 / self.parameter, -counts)
        return 2 * (losses - self._saturated)

    def llf(self, linear: Floats) -> float:
        """Return the log-likelihood, with weights scaled to a mean of one."""
        return self.nobs * (self._log_ways - self.evaluate(linear)[0])

    def variance_ratios(self, linear: Floats, df: int) -> Floats:
        """Return ones, since the likelihood has allowed for overdispersion."""
        return np.ones(linear.size)

    def with_likeliest_parameter(self, linear: Floats) -> Self:
        """Return the loss at the dispersion of greatest likelihood, given the means."""
        from scipy.optimize import brentq

        counts = self.response
        means = np.exp(np.clip(linear + self.offset, -300.0, 300.0))
        values, which = np.unique(counts, return_inverse=True)
        shares = np.bincount(which, self.weights)

        def slope(log_shape: float) -> float:
            shape = np.exp(log_shape)
            gaps = digamma_less_log(values + shape) - digamma_less_log(np.array(shape))
            ratios = (counts + shape) / (means + shape)
            return shape * (
                shares @ gaps + self.weights @ (np.log(ratios) - (ratios - 1))
            )

        low = -np.log(LARGEST_DISPERSION)
        high = np.log(max(counts.max(), 1.0) / LEAST_EXCESS)
        if slope(high) >= 0 or slope(low) <= 0:
            best = high if slope(high) >= 0 else low
        else:
            best = brentq(slope, low, high, xtol=1e-11)
        return replace(self, parameter=float(np.exp(-best)))

    @staticmethod
    def overdispersion_note(ratio: float, has_totals: bool) -> str:
        """Return a warning against the information criteria."""
        return (
            f"The counts vary {ratio:.3g} times as much as this negative binomial's, "
            "so the information criteria overstate the evidence for a column."
        )

    def _logits(self, linear: Floats) -> Floats:
        return linear + self.offset + np.log(self.parameter)

    @lazy
    def _saturated(self) -> Floats:
        counts, odds = self.response, self.parameter * self.response
        against = np.log1p(1 / np.where(odds > 0, odds, np.inf))
        return counts * against + np.log1p(odds) / self.parameter

    @lazy
    def _log_ways(self) -> float:
        """The mean logarithm of the binomial coefficient in the probability."""
        counts, shape = self.response, 1 / self.parameter
        rise = gammaln(counts + shape) - gammaln(shape)
        if shape > 300:  # Stirling's series, where those two cancel.
            rise = (counts + shape - 0.5) * np.log1p(counts / shape)
            rise += counts * (np.log(shape) - 1 - 1 / (12 * shape * (counts + shape)))
        return float(self.weights @ (rise - gammaln(counts + 1)))
