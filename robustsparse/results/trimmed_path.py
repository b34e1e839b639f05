"""The raw fits of penalised least trimmed squares, before any reweighting."""

from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Floats
from robustsparse.path.solutions import Solutions
from robustsparse.penalties import check_alpha
from robustsparse.records import lazy, record
from robustsparse.report.summary import Facts
from robustsparse.results.base import Results
from robustsparse.results.path import PenalizedPath, describe_penalty
from robustsparse.robust.outliers.scale import trimmed_consistency


@record
class TrimmedPath(PenalizedPath):
    """The best trimmed fits found at descending alphas.

    `objective`, `kkt` and `convex` are those of each fit on the rows that it covers.

    Attributes
    ----------
    subsets : ndarray of bool
        The rows that each alpha's fit covers.
    remote : ndarray of bool
        The rows whose predictors are far from the others'.
    """

    subsets: Bools
    remote: Bools
    convex_on_subsets: Bools

    _internal = "convex_on_subsets"

    @property
    def convex(self) -> Bools:  # type: ignore[override]
        """Whether the objective is locally convex in each fit's selected columns."""
        return self.convex_on_subsets

    def at(self, alpha: float) -> Any:
        """Return the reweighted results at `alpha`; their `raw` is this path's fit.

        Off the grid, the search runs again.
        """
        alpha = check_alpha(alpha)
        self.model.design.matrix.require_unchanged()
        return self.make_results(self, alpha)

    def raw(self, step: int) -> "TrimmedResults":
        """Return the trimmed fit at a position on the grid.

        Parameters
        ----------
        step : int
            The position in `alphas`, from zero.
        """
        intercepts, slopes = self._on_data_scale
        return TrimmedResults(
            model=self.model,
            intercept=float(intercepts[step]),
            slopes=slopes[[step]].toarray()[0],
            linear=self._linear(self.solutions.take(np.array([step])))[0],
            converged=bool(self.converged[step]),
            path=self,
            step=step,
        )

    @property
    def _false_discoveries(self) -> tuple[Floats, Floats]:  # type: ignore[override]
        # Rows chosen to suit the fit make its residuals too small for these rates.
        unknown = np.full(len(self), np.nan)
        return unknown, unknown

    def _linear(self, solutions: Solutions) -> Floats:
        # The problem's matrix has the scale of the coefficients, but no outlying cells.
        coefs, clean = solutions.coefs, self.problem.matrix
        used = np.unique(coefs.indices)
        columns = self.model.design.matrix.raw_columns(used) - clean.center[used, None]
        slopes = coefs[:, used].toarray() / clean.scale[used]
        with np.errstate(over="ignore"):
            varying = slopes @ columns
        return solutions.intercepts[:, None] + varying + self.problem.loss.offset


@record
class TrimmedResults(Results):
    """The fit that minimises the trimmed objective. It has no standard errors.

    Attributes
    ----------
    path : TrimmedPath
    step : int
        This fit's position on the path.
    """

    path: TrimmedPath
    step: int

    _is_raw = True

    @property
    def alpha(self) -> float:
        """The penalty's strength, on robustly standardised columns."""
        return float(self.path.alphas[self.step])

    @property
    def objective(self) -> float:
        """Half the mean of the `h` smallest squared residuals, plus the penalty."""
        return float(self.path.objective[self.step])

    @property
    def kkt(self) -> float:
        """The largest violation of optimality on the rows that the fit covers."""
        return float(self.path.kkt[self.step])

    @property
    def scale(self) -> float:
        """The noise's standard deviation, as the covered rows imply it."""
        share = self.model.h / self.nobs
        level = np.sqrt(2 * self.path.solutions.losses[self.step])
        return float(level * (trimmed_consistency(share) if share < 1 else 1.0))

    @lazy
    def selected(self) -> pd.Index:
        """The names of the columns with a non-zero slope."""
        return self.model.design.names[self.slopes != 0]

    @lazy
    def subset(self) -> pd.Index:
        """The labels of the `h` rows that the fit covers."""
        return self.model.design.index[self.path.subsets[self.step]]

    def _reported(self) -> Bools:
        return self.model.design.layout.arrange(1.0, self.slopes) != 0

    def _title(self) -> str:
        return f"{type(self.model).__name__} raw fit"

    def _headline(self) -> Facts:
        return [*self._selection(), *super()._headline()]

    def _facts(self) -> Facts:
        *data, converged = super()._facts()
        fit: Facts = [("Rows covered", self.model.h), ("Objective", self.objective)]
        fit.append(("Status", "best found, not proven"))
        return [*data, *self._selection(), *fit, converged]

    def _selection(self) -> Facts:
        return [
            ("Penalty", describe_penalty(self.path.problem)),
            ("Alpha", self.alpha),
            ("Selected", int(np.count_nonzero(self.slopes))),
        ]
