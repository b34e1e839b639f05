"""What a loss tells the path engine, the tuner and the results."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints

ROW_FIELDS = "response", "weights", "offset", "freq_weights"


@dataclass(frozen=True, eq=False)
class Loss(ABC):
    """A weighted mean loss over rows, as a function of the linear predictor.

    `weights` sum to one, and are zero on rows that are held out. They include any
    `freq_weights`, the number of observations that each row stands for. Each method's
    `linear` leaves the offset out, and has the rows along its last axis.
    """

    response: Floats
    weights: Floats
    offset: Floats
    freq_weights: Floats | None = field(default=None, kw_only=True)

    # Whether gamma and the ridge are measured against each column's curvature.
    rescales_penalty: ClassVar[bool] = False
    # False if shifting the linear predictor changes nothing.
    has_intercept: ClassVar[bool] = True
    # Whether the loss is a log-likelihood in which each row has a curvature of its own,
    # and not a function of the residuals.
    is_likelihood: ClassVar[bool] = False
    # Whether the model fixes the scores' variance, and leaves no scale to estimate.
    has_unit_dispersion: ClassVar[bool] = False
    # Whether the response can vary more than its likelihood says.
    can_overdisperse: ClassVar[bool] = False
    # Whether one Newton step reaches the minimum.
    is_quadratic: ClassVar[bool] = False
    # The rough cost of a large fit, as the columns of least squares that one is worth.
    effort: ClassVar[float] = 1.0

    def reweighted(self, weights: Floats) -> Self:
        """Return the same loss with other row weights."""
        return replace(self, weights=weights)

    def on_rows(self, shares: Bools | Floats) -> Self:
        """Return the loss of this share of each row's observations."""
        weights, counts = self.weights * shares, self.freq_weights
        counts = None if counts is None else (counts * shares).round()
        return replace(self, weights=weights / weights.sum(), freq_weights=counts)

    def take(self, rows: Ints) -> Self:
        """Return some rows of a loss that is a sum over rows, at the same weights."""
        arrays = {name: getattr(self, name) for name in ROW_FIELDS}
        return replace(self, **{n: a[rows] for n, a in arrays.items() if a is not None})

    @property
    def predictor_shape(self) -> tuple[int, ...]:
        """The shape of one row's linear predictor: empty, unless each class has one."""
        return ()

    @property
    def n_contrasts(self) -> int:
        """The free coefficients of a column: one, or one less than the classes."""
        return self.predictor_shape[0] - 1 if self.predictor_shape else 1

    @property
    def counts(self) -> Floats:
        """The number of observations in each row; zero if it is held out."""
        if self.freq_weights is None:
            return np.sign(self.weights)
        return self.freq_weights

    @property
    def nobs(self) -> int:
        """The number of observations that have weight."""
        return int(self.counts.sum())

    @property
    def unit_weights(self) -> Floats:
        """The weight of each one of a row's observations; their mean is one."""
        return self.weights * self.nobs / np.maximum(self.counts, 1)

    @property
    def classes(self) -> Ints | None:
        """A label for folds to share out evenly: in a likelihood, 1 for an event."""
        return (self.response > 0).astype(np.int64) if self.is_likelihood else None

    @property
    def score_scale(self) -> float:
        """The rough size of one row's score, above zero; tolerances scale with it."""
        return 1.0

    def curvature(self, linear: Floats) -> Floats:
        """Return each row's expected second derivative, on which inference rests."""
        return self.working_weights(linear)

    def observed_curvature(self, linear: Floats) -> Floats:
        """Return `curvature` without assuming that the errors have one distribution."""
        return self.curvature(linear)

    def variance_ratios(self, linear: Floats, df: int) -> Floats | None:
        """Return each score's expected variance over that which a likelihood implies.

        It allows for sampling weights or overdispersion. None means that nothing is
        known.
        """
        return None

    def score_residuals(self, linear: Floats, columns: Floats) -> Floats:
        """Return each row's part in the score of each row of `columns`."""
        return columns * self.score(linear)

    def informative_rows(self, linear: Floats) -> float:
        """Return about how many observations tell of the fit, as events do."""
        if not self.is_likelihood:
            return self.nobs
        return self.nobs * float(self.curvature(linear).sum())

    @abstractmethod
    def deviance(self, linear: Floats) -> Floats:
        """Return each row's unweighted loss, as cross-validation scores it."""

    @abstractmethod
    def llf(self, linear: Floats) -> float:
        """Return the log-likelihood of the rows that have weight."""

    @abstractmethod
    def score(self, linear: Floats) -> Floats:
        """Return minus the gradient in `linear`, row weights included."""

    @abstractmethod
    def working_weights(self, linear: Floats) -> Floats:
        """Return the weights of the least squares approximation, times the rows'."""
