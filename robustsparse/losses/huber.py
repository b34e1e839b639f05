"""Huber's loss."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from robustsparse.arrays import Floats
from robustsparse.losses.derivatives import Derivatives, Response, Traits
from robustsparse.losses.quantile import FARTHEST
from robustsparse.losses.smooth import SmoothLoss
from robustsparse.runtime.jit import kernel

# Huber's loss is linear in an outlier. This share of the curvature of the parabola
# that bounds it keeps the Hessian regular.
OUTLIER_CURVATURE = 0.02
# For a response beyond this many thresholds, Huber's loss is counted from its value at
# a zero predictor, which would otherwise round away every other row's.
WILD = 1e5
# A fit of more columns than this share of the rows can single out any one of them.
CROWDED = 0.25
# At one alpha, it may move this many thresholds or scales towards a wild response.
STRIDE = 4.0


@dataclass(frozen=True, eq=False)
class HuberLoss(SmoothLoss):
    """Half the squared residual up to `t` times `scale`, and linear beyond."""

    t: float
    scale: float

    rescales_penalty = False

    @property
    def threshold(self) -> float:
        """Where the loss turns linear, in the units of the response."""
        return float(self.t * self.scale)

    @property
    def score_scale(self) -> float:
        """The scale, or the threshold if that is less."""
        return min(self.scale, self.threshold)

    def origin(self) -> float:
        """Return the median of the rows that have weight."""
        return float(np.median((self.response - self.offset)[self.weights > 0]))

    @staticmethod
    @kernel
    def derivatives(response: Response, linear: Floats, out: Derivatives) -> float:
        """Return the loss, less what `floor` leaves out of wild rows; fill `out`."""
        score, working = out.score, out.working
        endog, weights, offset = response.endog, response.weights, response.offset
        threshold = response.parameter
        total = 0.0
        for i in range(linear.size):
            resid = endog[i] - offset[i] - linear[i]
            clipped = threshold if resid > threshold else resid
            clipped = -threshold if clipped < -threshold else clipped
            score[i] = weights[i] * clipped
            bend = 1.0 if clipped == resid else OUTLIER_CURVATURE * clipped / resid
            working[i] = weights[i] * bend
            loss = clipped * (resid - 0.5 * clipped)
            if abs(endog[i]) > WILD * threshold:
                if clipped == math.copysign(threshold, endog[i]):
                    loss = -clipped * (offset[i] + linear[i])
                else:
                    loss -= threshold * (abs(endog[i]) - 0.5 * threshold)
            total += weights[i] * loss
        return total

    def floor(self) -> float:
        """Return minus the loss of the wild rows at a zero predictor."""
        sizes = np.abs(self.compiled.endog)
        wild = sizes > WILD * self.threshold
        left_out = self.weights[wild] @ (sizes[wild] - self.threshold / 2)
        return -self.threshold * float(left_out)

    def chase_limits(self) -> tuple[float, float]:
        """Return the columns that crowd a fit, and its longest step to a wild row.

        A wild response pulls as hard at any distance, while SCAD and MCP stop holding
        a coefficient back. So a crowded fit would run all the way out to it.
        """
        return CROWDED * self.nobs, STRIDE * max(self.threshold, self.scale)

    def value(self, linear: Floats) -> float:
        """Return the loss at one linear predictor."""
        return float(self.deviance(linear) @ self.weights / 2)

    def curvature(self, linear: Floats) -> Floats:
        """Return the weights times the share of rows where the loss is quadratic."""
        inside = np.abs(self.response - self.offset - linear) <= self.threshold
        return self.weights * max(self.weights @ inside, self.weights.max())

    def observed_curvature(self, linear: Floats) -> Floats:
        """Return the second derivative, kept a little above zero in the tails."""
        inside = np.abs(self.response - self.offset - linear) <= self.threshold
        return self.weights * np.maximum(inside, 0.01)

    def for_kernels(self) -> Response:
        """Return the loss as kernels take it, with the offset off the response."""
        return (
            super()
            .for_kernels()
            ._replace(
                endog=self.response - self.offset,
                offset=np.zeros(self.offset.size),
                parameter=self.threshold,
                # The coefficients have the response's units.
                traits=Traits(reach=self.threshold / 4.0, cancellation=0.0),
            )
        )

    def deviance(self, linear: Floats) -> Floats:
        """Return twice each row's loss, which for a small residual is its square."""
        return self._deviance(linear, 1.0)

    def llf(self, linear: Floats) -> float:
        """Return the log-likelihood of a density that goes as exp(-loss / scale²)."""
        t = self.t
        area = np.sqrt(2 * np.pi) * (2 * ndtr(t) - 1) + 2 * np.exp(-t * t / 2) / t
        loss = self._deviance(linear, self.scale) @ self.weights / 2
        return float(-self.nobs * (np.log(self.scale * area) + loss))

    def _deviance(self, linear: Floats, unit: float) -> Floats:
        resid = self.response - self.offset - linear
        sizes = np.minimum(np.abs(resid, out=resid), FARTHEST * self.scale, out=resid)
        sizes *= 2.0 / unit
        clipped = np.minimum(sizes, 2.0 * self.threshold / unit)
        clipped *= 0.5
        sizes -= clipped
        return np.multiply(sizes, clipped, out=sizes)
