"""What a family of generalised linear models must say, and what follows from it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import digamma

from robustsparse.arrays import Bools, Floats
from robustsparse.losses.derivatives import Response
from robustsparse.losses.smooth import SATURATED_SHARE, SmoothLoss


@dataclass(frozen=True, eq=False)
class Family(SmoothLoss):
    """Half the mean deviance of a response, under one distribution and link.

    `mean` and `deviation` take a linear predictor with its offset. `parameter` is the
    distribution's own, if it has one.
    """

    parameter: float = 0.0

    is_likelihood = True
    # The names of statsmodels' classes for the distribution and the link.
    in_statsmodels: ClassVar[tuple[str, str]]
    # What the exponential of a coefficient is called.
    ratio_name: ClassVar[str]
    # Whether the response is one of two classes, and not a number.
    is_binary: ClassVar[bool] = False
    # Whether the response over its mean has one distribution in every row.
    is_scale_family: ClassVar[bool] = False
    # What a summary calls the parameter, and its attribute in statsmodels' class.
    parameter_name: ClassVar[str | None] = None
    parameter_in_statsmodels: ClassVar[str | None] = None
    # Whether a parameter that is not given comes from `with_likeliest_parameter`.
    estimates_parameter: ClassVar[bool] = False

    @staticmethod
    def check_parameter(value: float) -> None:
        """Refuse a parameter that the family cannot have."""

    def with_likeliest_parameter(self, linear: Floats) -> Self:
        """Return the loss at the parameter of greatest likelihood, given the means."""
        return self

    def for_kernels(self) -> Response:
        """Return the loss as kernels take it."""
        return super().for_kernels()._replace(parameter=float(self.parameter))

    @staticmethod
    @abstractmethod
    def check_response(y: Floats, name: str, locate: Callable[[Bools], str]) -> None:
        """Refuse values that the family cannot have; `locate` describes their rows."""

    @staticmethod
    @abstractmethod
    def mean(linear: Floats) -> Floats:
        """Return the expected response: the inverse of the link."""

    @abstractmethod
    def deviation(self, linear: Floats) -> Floats:
        """Return the response's standard deviation, at a dispersion of one."""

    @abstractmethod
    def unit_deviance(self, linear: Floats) -> Floats:
        """Return each row's deviance."""

    def deviance(self, linear: Floats) -> Floats:
        """Return each row's deviance, as cross-validation scores it."""
        return self.unit_deviance(linear)

    def pearson_residuals(self, linear: Floats) -> Floats:
        """Return the residuals over their standard deviations, without weights."""
        linear = linear + self.offset
        deviation = np.maximum(self.deviation(linear), 1e-300)
        return (self.response - self.mean(linear)) / deviation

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


@dataclass(frozen=True, eq=False)
class LogLinkFamily(Family):
    """A family whose linear predictor is the logarithm of the mean."""

    ratio_name = "mean ratio"
    saturation = (
        "the fit is saturated: the deviance fell under "
        f"{SATURATED_SHARE:.0%} of the null deviance"
    )

    @staticmethod
    def mean(linear: Floats) -> Floats:
        """Return the expected response, given a linear predictor with its offset."""
        return np.exp(linear)

    def origin(self) -> float:
        """Return the logarithm of the overall rate."""
        largest = self.offset.max()
        exposure = self.weights @ np.exp(self.offset - largest)
        total = float(self.weights @ self.response) or 1.0
        return float(np.log(total / exposure) - largest)


@dataclass(frozen=True, eq=False)
class CountFamily(LogLinkFamily):
    """A family of counts, whose variance follows from their mean."""

    ratio_name = "rate ratio"
    has_unit_dispersion = True
    can_overdisperse = True

    @staticmethod
    def check_response(y: Floats, name: str, locate: Callable[[Bools], str]) -> None:
        """Refuse negative counts, and counts that are all zero."""
        if (y < 0).any():
            raise ValueError(
                f"A count cannot be negative, but {name} is in {locate(y < 0)}."
            )
        if not y.any():
            raise ValueError(f"There is no rate to estimate: {name} is always zero.")

    @property
    def score_scale(self) -> float:
        """The mean count."""
        return float(self.weights @ self.response) or 1.0

    def least_loss(self) -> float:
        """Return the loss under which a path ends.

        Only a zero count can draw coefficients to infinity. A true model of large
        counts can leave under 2% of the null deviance, but still leaves about 1 a row.
        """
        if self.response[self.weights > 0].all():
            return -np.inf
        return SATURATED_SHARE * min(self.value_at_origin(), 0.5)


def digamma_less_log(x: Floats) -> Floats:
    """Return digamma(x) - log(x), with all its digits for large x too."""
    inverse = 1 / x
    series = -inverse * (0.5 + inverse * (1 / 12 - inverse * inverse / 120))
    return np.where(x > 300, series, digamma(x) - np.log(x))
