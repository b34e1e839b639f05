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
    Expansion,
    Response,
    derivatives,
    new_expansion,
)
from robustsparse.path.irls.stepper import IRLSStepper
from robustsparse.path.stepping import Setup, Stepper
from robustsparse.records import lazy

_INTS, _FLOATS = np.empty(0, np.uint32), np.empty(0)
NO_RISK_SETS = RiskSets(_INTS, _INTS, _INTS, _FLOATS, _INTS, _INTS, _FLOATS, _FLOATS)
NO_ROWS = np.empty((0, 0))
# As in ncvreg, a path ends when this share of the null deviance is left.
SATURATED_SHARE = 0.02


def as_floats(values: Floats) -> Floats:
    """Return an array of the one type that the kernels are compiled for."""
    return np.require(values, float, ["C", "W"])


@dataclass(frozen=True, eq=False)
class SmoothLoss(Loss):
    """A loss of `kernels.losses`, named by `kind` and solved by reweighting."""

    kind: ClassVar[int]
    rescales_penalty: ClassVar[bool] = True
    effort: ClassVar[float] = 3.0
    # What it means that the loss has fallen under `least_loss`.
    saturation: ClassVar[str] = "the fit is saturated"

    @abstractmethod
    def origin(self) -> float:
        """Return a good first guess at the intercept."""

    def floor(self) -> float:
        """Return the kernel's value at a perfect fit."""
        return 0.0

    def least_loss(self, null_loss: float) -> float:
        """Return the loss under which a path ends, given that at the `origin`."""
        return SATURATED_SHARE * null_loss

    def for_kernels(self) -> Response:
        """Return the loss as kernels take it."""
        rows = np.array([self.response, self.weights, self.offset], dtype=float)
        return Response(self.kind, rows[0], rows[1], rows[2], 0.0, NO_RISK_SETS)

    def stepper(self, setup: Setup) -> Stepper:
        """Return a solver that reweights the rows."""
        setup = setup._replace(intercept=setup.intercept and self.has_intercept)
        guess, floor = self.origin(), self.floor()
        null_loss = self._expand(np.full(self.weights.size, guess))[0] - floor
        origin = guess if setup.intercept else 0.0
        return IRLSStepper(
            self._response._replace(offset=self.offset + origin),
            setup,
            origin=origin,
            floor=floor,
            least_loss=self.least_loss(null_loss),
            saturation=self.saturation,
        )

    def value(self, linear: Floats) -> float:
        """Return the loss at one linear predictor, which is zero at a perfect fit."""
        return self._expand(linear)[0] - self.floor()

    def unit_deviance(self, linear: Floats) -> Floats:
        """Return `deviance` without any bound that cross-validation puts on it."""
        return self.deviance(linear)

    def null_value(self) -> float:
        """Return the least loss of a constant, plus the offset."""
        linear = np.full(self.weights.size, self.origin())
        for _ in range(100):
            at = self._expand(linear)[1]
            step = at.score.sum() / at.working.sum()
            linear += np.clip(step, -1, 1)
            if abs(step) < 1e-8:
                break
        return self.value(linear)

    def score(self, linear: Floats) -> Floats:
        """Return minus the gradient in `linear`, row weights included."""
        return _by_row(lambda row: self._expand(row)[1].score, linear)

    def working_weights(self, linear: Floats) -> Floats:
        """Return the Hessian's diagonal, or for Cox a bound on it."""
        return _by_row(lambda row: self._expand(row)[1].working, linear)

    def hessian_product(self, linear: Floats, columns: Floats) -> Floats:
        """Return the Hessian in one `linear` times each row of `columns`."""
        return self._expand(linear, columns)[2]

    @lazy
    def _response(self) -> Response:
        return self.for_kernels()

    def _expand(
        self, linear: Floats, columns: Floats | None = None
    ) -> tuple[float, Expansion, Floats]:
        columns = NO_ROWS if columns is None else as_floats(columns)
        rows, value = as_floats(linear)[None], np.empty(1)
        at, products = new_expansion(self._response), np.empty(columns.shape)
        derivatives(self._response, rows, at, value, columns, products)
        return float(value[0]), at, products


def _by_row(function: Callable[[Floats], Floats], linear: Floats) -> Floats:
    """Apply a function of one linear predictor to one, or to each of several."""
    return (
        function(linear)
        if linear.ndim == 1
        else np.apply_along_axis(function, -1, linear)
    )
