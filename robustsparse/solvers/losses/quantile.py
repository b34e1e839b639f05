"""The check loss of quantile regression."""

from dataclasses import dataclass

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.solvers.losses.base import Loss
from robustsparse.solvers.simplex import SimplexStepper
from robustsparse.solvers.stepping import Setup, Stepper


@dataclass(frozen=True, eq=False)
class CheckLoss(Loss):
    """The weighted mean of r (q - [r < 0]) over the residuals r.

    `scale` has the units of the response. The penalty is `scale` P(|b| / `scale`), and
    the likelihood is that of an asymmetric Laplace density of height 1 / `scale`.
    """

    q: float
    scale: float

    def stepper(self, setup: Setup) -> Stepper:
        """Return an exact solver."""
        target = self.response - self.offset
        return SimplexStepper(target, self.weights, self.q, self.scale, setup)

    def deviance(self, linear: Floats) -> Floats:
        """Return each row's check loss."""
        resid = self.response - self.offset - linear
        return resid * (self.q - (resid < 0))
