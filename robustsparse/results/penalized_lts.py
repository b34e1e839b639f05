"""The results of penalised least trimmed squares."""

from operator import attrgetter
from typing import TypeVar

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Floats
from robustsparse.records import lazy, record
from robustsparse.report.summary import Facts, Table
from robustsparse.results.flag_notes import outlier_notes, skew_notes
from robustsparse.results.leverage_note import leverage_notes
from robustsparse.results.ols import PenalizedOLSResults
from robustsparse.results.outlier_map import (
    MappedResults,
    RobustInfluence,
    map_rows,
    standardize_resid,
)
from robustsparse.results.path import PenalizedPath
from robustsparse.results.penalized import PenalizedResults
from robustsparse.results.trimmed_path import TrimmedResults
from robustsparse.results.variants import VariantResults
from robustsparse.robust.outliers.refit import inverse_root, leverages

Class = TypeVar("Class", bound=type)


def _with_members_of_reweighted(cls: Class) -> Class:
    """Give a class each public member of its `reweighted` fit that it lacks."""
    inference = {"bse", "tvalues", "pvalues", "conf_int", "summary_frame"}
    members = {"path", *dir(PenalizedOLSResults)} - set(dir(cls)) | inference
    for name in members - {*PenalizedResults._internal.split(), *vars(VariantResults)}:
        if not name.startswith("_"):
            doc = getattr(PenalizedOLSResults, name, PenalizedPath).__doc__
            setattr(cls, name, property(attrgetter(f"reweighted.{name}"), doc=doc))
    return cls


@_with_members_of_reweighted
@record
class PenalizedLTSResults(MappedResults):
    """Penalised least squares on the rows that a trimmed fit finds no fault with.

    `resid`, `fittedvalues` and `nobs` cover all rows, outliers too. The selection, the
    tuning and the inference are those of `reweighted`, under the same names.

    Attributes
    ----------
    reweighted : PenalizedOLSResults
        The reported fit, on the rows that are not outliers.
    raw : TrimmedResults
        The fit that minimises the trimmed objective.
    scale : float
        The standard deviation of the noise.
    inliers : ndarray of bool
        Which rows `reweighted` was fitted to.
    """

    reweighted: PenalizedOLSResults
    raw: TrimmedResults
    scale: float
    inliers: Bools

    @lazy
    def cv_fittedvalues(self) -> pd.Series:
        """Each row's prediction by its folds; an outlier's is the fit's own."""
        values, fit = self.linear.copy(), self.reweighted
        rows = fit.model.design.given_row
        values[self.inliers] = fit.cv_fittedvalues.to_numpy()[rows]
        return self._by_row(values)

    @lazy
    def outliers(self) -> pd.Index:
        """The labels of the rows that the reported fit leaves out."""
        return self.resid.index[~self.inliers[self.model.design.firsts]]

    @lazy
    def resid_standardized(self) -> pd.Series:
        """Each row's residual over `scale`."""
        resid = self.model.design.endog - self.linear
        return self._by_row(standardize_resid(resid, self.scale, self.inliers))

    @lazy
    def _influence(self) -> RobustInfluence:
        """Each row's place, with distances and leverage in the selected columns."""
        fit, design = self.reweighted, self.model.design
        columns = design.matrix.require_unchanged().raw_columns(fit.support)
        z = standardized_design(fit, columns)
        with np.errstate(over="ignore"):
            leverage = leverages(z, inverse_root(z[:, self.inliers]))
        # Distances need rows to spare, so of too many columns the strongest serve.
        strengths = np.abs(self.slopes * fit.problem.matrix.scale)[fit.support]
        chosen = np.sort(np.argsort(-strengths, kind="stable")[: self.nobs // 4])
        resid = standardize_resid(design.endog - self.linear, self.scale, self.inliers)
        predictors = columns[chosen], fit.support[chosen]
        return map_rows(design, resid, self.inliers, leverage, *predictors)

    def _held_out_errors(self) -> tuple[Floats, Floats]:
        """Add the outliers, which the fit has not seen either, to its folds' errors."""
        held_out = self.reweighted._held_out_errors()
        assert held_out is not None
        errors, counts = held_out
        outliers = (self.model.design.endog - self.linear)[~self.inliers]
        counts = counts * (self.reweighted.nobs / counts.sum())
        return np.append(errors, outliers), np.append(counts, np.ones(outliers.size))

    def _reported(self) -> Bools:
        return self.reweighted._reported()

    def _headline(self) -> Facts:
        selection = self.reweighted._headline()[:3]
        return [*selection, ("Outliers", len(self.outliers)), *super()._headline()]

    def _facts(self) -> Facts:
        *data, converged = super()._facts()
        own = [
            ("Outliers, left out", len(self.outliers)),
            ("Scale", self.scale),
            ("Rows in the raw fit", self.model.h),
            ("Alpha of the raw fit", self.raw.alpha),
        ]
        known = {label for label, _ in [*data, converged]}
        others = [fact for fact in self.reweighted._facts() if fact[0] not in known]
        return [*data, *own, converged, *others]

    def _tables(self, alpha: float) -> list[Table]:
        return self.reweighted._tables(alpha)

    def _notes(self) -> list[str]:
        notes = outlier_notes(self.outliers, is_exact=self.scale == 0)
        return [*notes, *self._row_notes, *self.reweighted._notes()]

    @property
    def _tested(self) -> PenalizedOLSResults:
        return self.reweighted

    @property
    def _row_notes(self) -> list[str]:
        if self.scale == 0 or not isinstance(self.inliers, np.ndarray):
            return []
        # A group of bad rows may be why a column was not selected, so all are checked.
        matrix = self.model.design.matrix.require_unchanged()
        positions = np.flatnonzero(~matrix.constant)
        predictors = matrix.raw_columns(positions)
        resid = self.model.design.endog - self.linear
        return [
            *skew_notes(resid, self.scale, ~self.inliers),
            *leverage_notes(self, self.inliers, predictors, positions),
        ]


def standardized_design(fit: PenalizedOLSResults, columns: Floats) -> Floats:
    """Return any ones, and some rows of a fit's selected columns on its own scale."""
    matrix, has_intercept = fit.problem.matrix, fit.problem.intercept
    center = matrix.center[fit.support, None] * has_intercept
    with np.errstate(over="ignore"):
        z = (columns - center) / matrix.scale[fit.support, None]
    return np.vstack([np.ones((int(has_intercept), z.shape[1])), z])
