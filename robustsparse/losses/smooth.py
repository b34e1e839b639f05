"""What the smooth losses that are not quadratic have in common."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.losses.base import Loss
from robustsparse.losses.cox.risk_sets import RiskSets
from robustsparse.losses.derivatives import (
    Derivatives,
    Response,
    Traits,
    new_derivatives,
)
from robustsparse.records import lazy

_INTS, _FLOATS = np.empty(0, np.uint32), np.empty(0)
NO_RISK_SETS = RiskSets(_INTS, _INTS, _INTS, _FLOATS, _INTS, _INTS, _FLOATS, _FLOATS)
# As in ncvreg, a path that can diverge ends with this share of the null deviance left.
SATURATED_SHARE = 0.02


def as_floats(values: Floats) -> Floats:
    """Return an array of the one type that the kernels are compiled for."""
    return np.require(values, float, ["C", "W"])


@dataclass(frozen=True, eq=False)
class SmoothLoss(Loss):
    """A convex loss with two derivatives, which IRLS solves once it is registered."""

    rescales_penalty: ClassVar[bool] = True
    effort: ClassVar[float] = 3.0
    traits: ClassVar[Traits] = Traits()
    # What it means that the loss has fallen under `least_loss`.
    saturation: ClassVar[str] = "the fit is saturated"
    # If the Hessian is not diagonal, a compiled function of (response, derivatives,
    # column, out) that overwrites `out` with its product with the column.
    multiply_hessian: ClassVar[Callable[..., None] | None] = None

    @staticmethod
    @abstractmethod
    def derivatives(response: Response, linear: Floats, out: Derivatives) -> float:
        """Fill `out`, and return the loss plus `floor`; this one is compiled."""

    @abstractmethod
    def origin(self) -> float:
        """Return a good first guess at the intercept."""

    def floor(self) -> float:
        """Return the value of `derivatives` at a perfect fit."""
        return 0.0

    def least_loss(self) -> float:
        """Return the loss under which coefficients diverge, and a path ends."""
        return -np.inf

    def chase_limits(self) -> tuple[float, float] | None:
        """Return a number of columns and a distance, if a fit can chase wild rows."""
        return None

    def for_kernels(self) -> Response:
        """Return the loss as kernels take it."""
        endog, weights, offset = map(
            as_floats, (self.response, self.weights, self.offset)
        )
        return Response(
            endog,
            weights,
            offset,
            0.0,
            NO_RISK_SETS,
            self.rescales_penalty,
            self.traits,
        )

    @lazy
    def compiled(self) -> Response:
        """`for_kernels`, kept."""
        return self.for_kernels()

    def evaluate(self, linear: Floats) -> tuple[float, Derivatives]:
        """Return the value of `derivatives` at one linear predictor, and its output."""
        at = new_derivatives(self.compiled)
        return self.derivatives(self.compiled, as_floats(linear), at), at

    def value(self, linear: Floats) -> float:
        """Return the loss at one linear predictor, which is zero at a perfect fit."""
        return self.evaluate(linear)[0] - self.floor()

    def value_at_origin(self) -> float:
        """Return the loss of the first guess at the intercept."""
        return self.value(np.full(self.weights.size, self.origin()))

    def score(self, linear: Floats) -> Floats:
        """Return minus the gradient in `linear`, row weights included."""
        return _by_row(lambda row: self.evaluate(row)[1].score, linear)

    def working_weights(self, linear: Floats) -> Floats:
        """Return the Hessian's diagonal, or a bound on it if there is more."""
        return _by_row(lambda row: self.evaluate(row)[1].working, linear)

    def hessian_product(self, linear: Floats, columns: Floats) -> Floats:
        """Return the Hessian in one `linear` times each row of `columns`."""
        return self.working_weights(linear) * columns


def _by_row(function: Callable[[Floats], Floats], linear: Floats) -> Floats:
    """Apply a function of one linear predictor to one, or to each of several."""
    if linear.ndim == 1:
        return function(linear)
    return np.apply_along_axis(function, -1, linear)
