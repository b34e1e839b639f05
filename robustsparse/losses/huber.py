"""Huber's loss."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from robustsparse.arrays import Floats
from robustsparse.losses.derivatives import HUBER, WILD, Response
from robustsparse.losses.quantile import FARTHEST
from robustsparse.losses.smooth import NO_RISK_SETS, SmoothLoss
from robustsparse.path.irls.stepper import IRLSStepper
from robustsparse.path.stepping import Setup, Stepper
from robustsparse.penalties.thresholds import is_concave

# A fit of more columns than this share of the rows can single out any one of them.
CROWDED = 0.25
# At one alpha, it may move this many thresholds or scales towards a wild response.
STRIDE = 4.0


@dataclass(frozen=True, eq=False)
class HuberLoss(SmoothLoss):
    """Half the squared residual up to `t` times `scale`, and linear beyond."""

    t: float
    scale: float

    kind = HUBER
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

    def stepper(self, setup: Setup) -> Stepper:
        """Return a solver with no least loss, as a close fit is still finite.

        A wild response pulls as hard at any distance, while SCAD and MCP stop holding
        a coefficient back. So a crowded fit would run all the way out to it.
        """
        origin = self.origin() if setup.intercept else 0.0
        response = self.for_kernels(origin)
        sizes = np.abs(response.endog)
        wild = sizes > WILD * self.threshold
        left_out = self.threshold * float(
            self.weights[wild] @ (sizes[wild] - self.threshold / 2)
        )
        stepper = IRLSStepper(
            response,
            setup,
            origin=origin,
            floor=-left_out,
            least_loss=-np.inf,
            saturation=self.saturation,
        )
        if is_concave(setup.shape):
            stride = STRIDE * max(self.threshold, self.scale)
            stepper.watch_for_chase(CROWDED * self.nobs, stride)
        return stepper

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

    def for_kernels(self, origin: float = 0.0) -> Response:
        """Return the loss as kernels take it, with `origin` taken off the response."""
        target, weights = self.response - self.offset - origin, np.array(self.weights)
        offset = np.zeros(target.size)
        return Response(HUBER, target, weights, offset, self.threshold, NO_RISK_SETS)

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
