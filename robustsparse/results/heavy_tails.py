"""The results of penalised Huber and quantile regression."""

from typing import Self, cast

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats
from robustsparse.inference.noise import Noise
from robustsparse.losses.huber import HuberLoss
from robustsparse.losses.quantile import INTERPOLATED, QuantileLoss
from robustsparse.records import lazy, record
from robustsparse.report.summary import Facts
from robustsparse.results.penalized import PenalizedResults


@record
class PenalizedRLMResults(PenalizedResults):
    """A penalised Huber fit."""

    @lazy
    def scale(self) -> float:
        """The errors' scale, which was held fixed along the path and in the folds."""
        return float(self._loss.scale)

    @property
    def threshold(self) -> float:
        """The size of residual beyond which the loss is linear: `t` times `scale`."""
        return float(self.model.t * self.scale)

    @lazy
    def weights(self) -> pd.Series:
        """Each row's weight: 1 up to the threshold, less beyond it, 0 if set aside."""
        sizes = np.abs(self._loss.response - self.linear)
        sizes[[row for row, _ in self.solution.set_aside]] = np.inf
        return self._by_row(self.threshold / np.maximum(sizes, self.threshold))

    @property
    def _loss(self) -> HuberLoss:
        return cast(HuberLoss, self.problem.loss)

    def _standard_resid(self) -> Floats:
        return (self._loss.response - self.linear) / self.scale

    def _fit_facts(self) -> Facts:
        return [
            ("Scale", self.scale),
            ("Huber threshold", self.threshold),
            (
                "Rows downweighted",
                int(self._loss.counts @ (self.weights.to_numpy() < 1)),
            ),
            *super()._fit_facts(),
        ]


@record
class PenalizedQuantRegResults(PenalizedResults):
    """A penalised quantile regression."""

    @property
    def q(self) -> float:
        """The quantile that is fitted."""
        return self.model.q

    @lazy
    def sparsity(self) -> float:
        """One over the errors' density at their quantile; the unit of gamma's knots."""
        return self._loss.scale

    @lazy
    def prsquared(self) -> float:
        """One less the ratio of the check loss to that of the fit with no columns.

        This is the pseudo R-squared of Koenker and Machado (1999).
        """
        loss, level = self._loss, 0.0
        if self.problem.intercept:
            target = loss.response - loss.offset
            level = np.quantile(
                target, self.q, weights=loss.weights, method="inverted_cdf"
            )
        null = float(loss.deviance(np.full(1, level)) @ loss.weights)
        fitted = float(loss.deviance(self.linear - loss.offset) @ loss.weights)
        return 1 - fitted / null if null else np.nan

    @property
    def _loss(self) -> QuantileLoss:
        return cast(QuantileLoss, self.problem.loss)

    def _checked(self) -> Self:
        _ = self.sparsity  # It is found now, before the caller can edit X.
        return self

    def _standard_resid(self) -> Floats:
        loss = self._loss
        resid = loss.response - self.linear
        rounding = INTERPOLATED * loss.scale
        about_median = resid - np.median(resid)
        rows = about_median, loss.weights, loss.counts
        return (
            resid
            / Noise(
                *rows, int(np.nan_to_num(self._n_params)), rounding, loss.scale
            ).scale
        )

    def _headline(self) -> Facts:
        return [("Quantile", self.q), *super()._headline()]

    def _fit_facts(self) -> Facts:
        return [
            ("Quantile", self.q),
            ("Pseudo R-squared", self.prsquared),
            ("Sparsity (1 / density)", self.sparsity),
            *super()._fit_facts(),
        ]
