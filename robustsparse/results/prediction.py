"""Predictions for new rows, with intervals from the errors on held-out rows."""

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats
from robustsparse.checks import check_level
from robustsparse.records import record
from robustsparse.report.summary import Facts, ShortRepr

# The shares at which the errors' distribution is kept. They crowd into its tails.
SHARES = (1 - np.cos(np.linspace(0, np.pi, 257))) / 2


def error_quantiles(errors: Floats, counts: Floats) -> Floats:
    """Return the errors' quantiles at `SHARES`, as conformal prediction ranks them.

    A new error falls under the k-th of n with a chance of k / (n + 1).
    """
    order = np.argsort(errors)
    ends, counts = np.cumsum(counts[order]), counts[order]
    ranks = np.column_stack([ends - counts + 1, ends]).ravel()
    return np.interp(SHARES * (ends[-1] + 1), ranks, errors[order].repeat(2))


def interval_ends(quantiles: Floats, alpha: float) -> Floats:
    """Return the errors between which lies a share ``1 - alpha`` of them."""
    return np.interp([alpha / 2, 1 - alpha / 2], SHARES, quantiles)


@record
class Prediction(ShortRepr):
    """Predicted means, and how far from them new observations should fall.

    Attributes
    ----------
    predicted_mean : Series
    quantiles : ndarray or None
        Those of the held-out errors; None unless the response is continuous.
    are_ratios : bool
        Whether the errors multiply the mean, and are not added to it.
    """

    predicted_mean: pd.Series
    quantiles: Floats | None
    are_ratios: bool = False

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return `mean`, and for a continuous response the interval of an observation.

        `obs_ci_lower` and `obs_ci_upper` hold a share ``1 - alpha`` of new
        observations, on average over rows like those of the fit.
        """
        check_level(alpha)
        frame = self.predicted_mean.to_frame("mean")
        if self.quantiles is not None:
            lower, upper = interval_ends(self.quantiles, alpha)
            apply = np.multiply if self.are_ratios else np.add
            frame["obs_ci_lower"] = apply(frame["mean"].to_numpy(), lower)
            frame["obs_ci_upper"] = apply(frame["mean"].to_numpy(), upper)
        return frame

    def _headline(self) -> Facts:
        return [("Rows", len(self.predicted_mean))]


@record
class ClassPrediction(Prediction):
    """Predicted probabilities, and the classes that new observations should be among.

    `predicted_mean` has a column for each class. An error is minus the logarithm of the
    probability that a row's own class was given.
    """

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return `mean` and `obs_set`, each with a column for every class.

        The classes that are True in `obs_set` hold a share ``1 - alpha`` of new
        observations, on average over rows like those of the fit. The likeliest is
        always among them.
        """
        check_level(alpha)
        parts = {"mean": (mean := self.predicted_mean)}
        if self.quantiles is not None:
            least = np.exp(-np.interp(1 - alpha, SHARES, self.quantiles))
            parts["obs_set"] = (
                mean >= mean.to_numpy().max(axis=1).clip(max=least)[:, None]
            )
        return pd.concat(parts, axis=1)
