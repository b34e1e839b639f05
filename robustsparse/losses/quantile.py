"""The check loss of quantile regression."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import ndtri

from robustsparse.arrays import Bools, Floats
from robustsparse.losses.base import Loss

# A residual under this share of the scale, or of its row's values, is rounding error.
INTERPOLATED, ROUNDING = 1e-9, 1e-15
# Scores count a residual as at most this many scales, or it would round the rest away.
FARTHEST = 1e11
# Two kernels' widths cover these multiples of Hall and Sheather's share of residuals.
WINDOWS, WIDEST = np.array([1.5, 3.5]), 0.8


def hall_sheather(q: float, nobs: float) -> float:
    """Return the share of residuals beside a quantile that tells its density."""
    z = ndtri(q)
    height = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return float(np.cbrt(1.5 * (ndtri(0.975) * height) ** 2 / (2 * z * z + 1) / nobs))


class Deferred(Protocol):
    """A number that takes work to find."""

    @property
    def value(self) -> float:
        """The number."""


@dataclass(frozen=True, eq=False)
class QuantileLoss(Loss):
    """The weighted mean of r (q - [r < 0]) over the residuals r.

    `scale` is one over the errors' density at their q-th quantile. That density is the
    loss's expected curvature, and gamma and the ridge are measured against it: the
    penalty is `scale` P(|b| / `scale`), so the response's units change nothing.
    It cancels from the plain lasso, for which alone it may be deferred.
    """

    q: float
    sparsity: float | Deferred

    rescales_penalty = True
    effort = 15.0

    @property
    def scale(self) -> float:
        """The sparsity, as a number."""
        sparsity = self.sparsity
        return sparsity if isinstance(sparsity, float) else sparsity.value

    def deviance(self, linear: Floats) -> Floats:
        """Return each row's check loss."""
        limit = FARTHEST * self.scale
        resid = np.clip(self.response - self.offset - linear, -limit, limit)
        return resid * (self.q - (resid < 0))

    def llf(self, linear: Floats) -> float:
        """Return the asymmetric Laplace log-likelihood, of height 1 / `scale`.

        At that height twice its differences are chi-squared. Fitting the height to
        each model instead would let one wild response flatten every difference.
        """
        width = self.q * (1.0 - self.q) * self.scale
        loss = self.deviance(linear) @ self.weights
        return float(-self.nobs * (np.log(self.scale) + loss / width))

    def score(self, linear: Floats) -> Floats:
        """Return the weights times q - [r < 0], which is 0 for interpolated rows."""
        resid = self.response - self.offset - linear
        return self.weights * (self.q - (resid < 0)) * ~self.interpolates(linear)

    def interpolates(self, linear: Floats) -> Bools:
        """Tell which rows a fit passes through, up to rounding."""
        rounding = INTERPOLATED * self.scale + ROUNDING * np.abs(self.response)
        return np.abs(self.response - self.offset - linear) <= rounding

    def observed_curvature(self, linear: Floats) -> Floats:
        """Return the weights times Powell's kernel estimate of each row's density.

        A row that the fit passes through says nothing of the density, and gets the
        mean. That mean comes from a narrow window, which has little bias, and the
        differences between rows from a wide one, which has little noise.
        """
        resid, off = self.response - self.offset - linear, ~self.interpolates(linear)
        if not off.any():
            return self.curvature(linear)
        sizes, weights = np.abs(resid[off]), self.weights[off]
        shares = np.minimum(WINDOWS * hall_sheather(self.q, self.nobs), WIDEST)
        widths = np.quantile(sizes, shares, weights=weights, method="inverted_cdf")
        heights = np.exp(-0.5 * np.minimum(sizes / widths[:, None], 30) ** 2)
        narrow, wide = heights @ weights / weights.sum()
        ratios = np.ones(resid.size)
        ratios[off] = np.maximum(heights[1] / wide, 0.01)
        return self.weights * ratios * narrow / (widths[0] * np.sqrt(2 * np.pi))

    def informative_rows(self, linear: Floats) -> float:
        """Return twice the number of observations on the quantile's thinner side."""
        return 2 * self.nobs * min(self.q, 1 - self.q)

    def working_weights(self, linear: Floats) -> Floats:
        """Return the weights times the errors' density, the same for every row."""
        return self.weights / self.scale
