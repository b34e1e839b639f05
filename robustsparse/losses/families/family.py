"""What a family of generalised linear models must say, and what follows from it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.losses.smooth import SmoothLoss


@dataclass(frozen=True, eq=False)
class Family(SmoothLoss):
    """Half the mean deviance of a response, under one distribution and link.

    `mean` and `variance` take a linear predictor with its offset.
    """

    is_likelihood = True
    # The names of statsmodels' classes for the distribution and the link.
    in_statsmodels: ClassVar[tuple[str, str]]
    # What the exponential of a coefficient is called.
    ratio_name: ClassVar[str]
    # Whether the response is one of two classes, and not a number.
    is_binary: ClassVar[bool] = False

    @staticmethod
    @abstractmethod
    def check_response(y: Floats, name: str, locate: Callable[[Bools], str]) -> None:
        """Refuse values that the family cannot have; `locate` describes their rows."""

    @staticmethod
    @abstractmethod
    def mean(linear: Floats) -> Floats:
        """Return the expected response: the inverse of the link."""

    @abstractmethod
    def variance(self, linear: Floats) -> Floats:
        """Return the response's variance, at a dispersion of one."""

    @abstractmethod
    def unit_deviance(self, linear: Floats) -> Floats:
        """Return each row's deviance."""

    def deviance(self, linear: Floats) -> Floats:
        """Return each row's deviance, as cross-validation scores it."""
        return self.unit_deviance(linear)

    def pearson_residuals(self, linear: Floats) -> Floats:
        """Return the residuals over their standard deviations, without weights."""
        linear = linear + self.offset
        variance = np.maximum(self.variance(linear), 1e-300)
        return (self.response - self.mean(linear)) / np.sqrt(variance)

    def deviance_residuals(self, linear: Floats) -> Floats:
        """Return the signed square roots of the rows' deviances, without weights."""
        signs = np.sign(self.response - self.mean(linear + self.offset))
        return signs * np.sqrt(np.maximum(self.unit_deviance(linear), 0))

    def null_value(self) -> float:
        """Return the least loss of a constant, plus the offset."""
        linear = np.full(self.weights.size, self.origin())
        for _ in range(100):
            at = self.evaluate(linear)[1]
            step = at.score.sum() / at.working.sum()
            linear += np.clip(step, -1, 1)
            if abs(step) < 1e-8:
                break
        return self.value(linear)

    @staticmethod
    def overdispersion_note(ratio: float, has_totals: bool) -> str | None:
        """Return what to say of a response with `ratio` times the model's variance."""
        return None
