"""Squared error."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dnrm2

from robustsparse.arrays import Floats
from robustsparse.losses.base import Loss


@dataclass(frozen=True, eq=False)
class GaussianLoss(Loss):
    """Half the weighted mean squared residual."""

    is_quadratic = True

    def split(self, intercept: bool) -> tuple[float, Floats]:
        """Return the best constant, if there is to be one, and what is left to fit."""
        target = self.response - self.offset
        if not intercept:
            return 0.0, target
        # Starting from a value of the data leaves exact zeros for a constant response.
        origin = target[self.weights.argmax()]
        target -= origin
        mean = self.weights @ target
        target -= mean
        return float(origin + mean), target

    @property
    def score_scale(self) -> float:
        """The response's SD, or failing that its size."""
        mean, centered = self.split(intercept=True)
        return dnrm2(np.sqrt(self.weights) * centered) or abs(mean) or 1.0

    def deviance(self, linear: Floats) -> Floats:
        """Return the squared residuals."""
        return (self.response - self.offset - linear) ** 2

    def llf(self, linear: Floats) -> float:
        """Return the normal log-likelihood, with weights as relative precisions."""
        nobs, used = self.nobs, self.weights > 0
        sigma = dnrm2(np.sqrt(self.weights) * (self.response - self.offset - linear))
        if sigma == 0:
            return np.inf
        precision = self.counts[used] @ np.log(self.unit_weights[used]) / 2
        return float(precision - nobs * (np.log(sigma) + (np.log(2 * np.pi) + 1) / 2))

    def score(self, linear: Floats) -> Floats:
        """Return the weighted residuals."""
        return self.weights * (self.response - self.offset - linear)

    def working_weights(self, linear: Floats) -> Floats:
        """Return the row weights."""
        return self.weights
