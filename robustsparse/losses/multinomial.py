"""The multinomial logit, with a linear predictor for each class."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import helmert
from scipy.special import log_softmax, ndtri, softmax, xlogy

from robustsparse.arrays import Floats, Ints
from robustsparse.losses.base import Loss

# As for two classes, so that one confident mistake cannot decide a cross-validation.
LEAST_SCORED_PROBABILITY = 1e-5
# Entries of weighted columns that are held at once.
BATCH = 2**20


@dataclass(frozen=True, eq=False)
class Multinomial(Loss):
    """Half the mean deviance of a response that numbers `n_classes` from zero.

    Each `linear` has the classes along its last axis but one. There is no offset.
    """

    n_classes: int

    rescales_penalty = True
    is_likelihood = True
    has_unit_dispersion = True
    effort = 25.0

    @property
    def predictor_shape(self) -> tuple[int, ...]:
        """One linear predictor for each class."""
        return (self.n_classes,)

    @property
    def classes(self) -> Ints:
        """The classes in order of appearance, so that folds ignore their names."""
        _, firsts, codes = np.unique(self.response, True, True)
        return firsts.argsort().argsort()[codes]

    @property
    def indicators(self) -> Floats:
        """For each class, 1 in its rows and 0 in the others."""
        return 1.0 * (self.response == np.arange(self.n_classes)[:, None])

    @staticmethod
    def mean(linear: Floats) -> Floats:
        """Return the probabilities."""
        return softmax(linear, axis=-2)

    def null_value(self) -> float:
        """Return the loss of the classes' shares."""
        shares = self.indicators @ self.weights
        return float(-xlogy(shares, shares).sum())

    def informative_rows(self, linear: Floats) -> float:
        """Return the number of observations in the smallest class."""
        return float((self.indicators @ self.counts).min())

    def log_probability(self, linear: Floats) -> Floats:
        """Return that of each row's own class."""
        own, rows = self.response.astype(np.int64), np.arange(self.response.size)
        return log_softmax(linear, axis=-2)[..., own, rows]

    def deviance(self, linear: Floats) -> Floats:
        """Return unit deviances, with probabilities kept 1e-5 from 0."""
        least = np.log(LEAST_SCORED_PROBABILITY)
        return -2 * np.maximum(self.log_probability(linear), least)

    def quantile_residuals(self, linear: Floats, rng: np.random.Generator) -> Floats:
        """Return Dunn and Smyth's, with each row's classes from the likeliest down."""
        mean, own = self.mean(linear), np.exp(self.log_probability(linear))
        is_tied = np.isclose(mean, own, rtol=1e-9, atol=0)
        tails = np.sum(
            mean * (is_tied * rng.random(own.size) + (~is_tied & (mean < own))), axis=0
        )
        return -ndtri(tails.clip(1e-300, 1 - 1e-16))

    def llf(self, linear: Floats) -> float:
        """Return the log-likelihood, with weights scaled to a mean of one."""
        return self.nobs * float(self.weights @ self.log_probability(linear))

    def score(self, linear: Floats) -> Floats:
        """Return minus the gradient in `linear`, row weights included."""
        return self.weights * (self.indicators - self.mean(linear))

    def working_weights(self, linear: Floats) -> Floats:
        """Return each row's mean curvature over the contrasts of the classes."""
        mean = self.mean(linear)
        return self.weights * (mean * (1 - mean)).sum(axis=-2) / (self.n_classes - 1)

    def hessian(self, linear: Floats, columns: Floats) -> Floats:
        """Return the Hessian in the coefficients of some columns, a row for each.

        They are those of Helmert's orthonormal contrasts, one contrast after another.
        """
        mean, contrasts = self.mean(linear), helmert(self.n_classes)
        (size, nobs), width = columns.shape, len(contrasts)
        products = np.zeros((width * size, width * size))
        squares = np.zeros((self.n_classes, size, size))
        step = max(BATCH // max(len(products), 1), 1)
        for rows in (slice(first, first + step) for first in range(0, nobs, step)):
            rooted = columns[:, rows] * np.sqrt(self.weights[rows])
            parts = (contrasts @ mean[:, rows])[:, None] * rooted
            parts = parts.reshape(len(products), rooted.shape[1])
            products += parts @ parts.T
            squares += (mean[:, None, rows] * rooted) @ rooted.T
        own = np.tensordot(contrasts[:, None] * contrasts, squares, 1)
        return own.swapaxes(1, 2).reshape(products.shape) - products
