"""Each row's place on the outlier map."""

from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.data import Design
from robustsparse.records import lazy, record
from robustsparse.report.plots.residuals import ResidualPlots
from robustsparse.report.summary import Facts, ShortRepr
from robustsparse.results.base import Results
from robustsparse.robust.outliers.distances import robust_distances
from robustsparse.robust.outliers.refit import CUTOFF

CLASSES = ["regular", "vertical outlier", "good leverage", "bad leverage"]


@record
class RobustInfluence(ShortRepr):
    """How unusual each row is, in its response and in its predictors.

    Attributes
    ----------
    resid_standardized : Series
        Residuals from the reweighted fit, over its scale. Off an exact fit, they are
        infinite.
    distances : Series
        Robust Mahalanobis distances in `distance_columns`, within the groups that any
        dummies form.
    hat_matrix_diag : Series
        Leverage against the rows of the reweighted fit. An outlier's can exceed 1.
    is_outlier : Series of bool
    distance_cutoff : float
        The distance beyond which a row is a leverage point.
    distance_columns : Index
        The continuous columns. If there are none, every distance is 0.
    """

    resid_standardized: pd.Series
    distances: pd.Series
    hat_matrix_diag: pd.Series
    is_outlier: pd.Series
    distance_cutoff: float
    distance_columns: pd.Index

    @lazy
    def classes(self) -> pd.Series:
        """Each row's class: regular, vertical outlier, good or bad leverage."""
        far = self.distances.to_numpy() > self.distance_cutoff
        classes = pd.Categorical.from_codes(
            self.is_outlier.to_numpy() + 2 * far, CLASSES
        )
        return pd.Series(classes, self.distances.index)

    def summary_frame(self) -> pd.DataFrame:
        """Return the measures side by side, with a row for each row fitted."""
        columns = {
            "standard_resid": self.resid_standardized,
            "distance": self.distances,
            "hat_diag": self.hat_matrix_diag,
            "class": self.classes,
        }
        arrays = {name: column.array for name, column in columns.items()}
        return pd.DataFrame(arrays, self.distances.index)

    def _headline(self) -> Facts:
        counts = self.classes.value_counts(sort=False)
        return [(name.capitalize(), int(count)) for name, count in counts.items()]


def standardize_resid(resid: Floats, scale: float, inliers: Bools) -> Floats:
    """Return residuals over their scale; off an exact fit, they are infinite."""
    if scale == 0:
        return np.where(inliers, 0.0, np.copysign(np.inf, resid))
    with np.errstate(over="ignore"):
        return resid / scale


def map_rows(
    design: Design,
    resid: Floats,
    inliers: Bools,
    leverage: Floats,
    predictors: Floats,
    positions: Ints,
) -> RobustInfluence:
    """Place each row, by its distance in the `predictors` at `positions`."""
    distances = robust_distances(predictors, design.term_of[positions], inliers)
    return RobustInfluence(
        resid_standardized=design.label_rows(resid),
        distances=design.label_rows(distances.values),
        hat_matrix_diag=design.label_rows(leverage),
        is_outlier=design.label_rows(~inliers),
        distance_cutoff=distances.cutoff,
        distance_columns=design.names[positions[distances.columns]],
    )


@record
class MappedResults(Results):
    """Results that flag outliers. A subclass supplies `_influence`."""

    def get_influence(self) -> RobustInfluence:
        """Return each row's standardised residual, robust distance and class."""
        return self._influence

    def plot_diagnostics(self, *, ax: Any = None) -> Any:
        """Draw four views of the reweighted fit's residuals, and return the figure.

        Parameters
        ----------
        ax : Axes or sequence of Axes, optional
            Fewer than four get the first of the views.
        """
        rows = self._influence
        last = rows.distances.to_numpy(), "Robust distance", rows.distance_cutoff
        plots = self._plots("Standardised residual")
        return plots.diagnostics(ax, self._reweighted_linear, last)

    def plot_outlier_map(self, *, ax: Any = None) -> Any:
        """Draw residuals against robust distances, and return the figure.

        Parameters
        ----------
        ax : Axes, optional
        """
        rows, plots = self._influence, self._plots("Standardised robust residual")
        return plots.outlier_map(ax, rows.distances.to_numpy(), rows.distance_cutoff)

    def _plots(self, name: str) -> ResidualPlots:
        resid, outliers = self._influence.resid_standardized, self._influence.is_outlier
        return ResidualPlots(
            resid.to_numpy(), resid.index, name, CUTOFF, outliers.to_numpy()
        )

    @lazy
    def _influence(self) -> RobustInfluence:
        raise NotImplementedError

    @property
    def _reweighted_linear(self) -> Floats:
        return self.fittedvalues.to_numpy()
