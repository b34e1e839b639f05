"""The results of best-subset regression."""

from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Floats
from robustsparse.fitting import fold_design
from robustsparse.records import lazy, record
from robustsparse.report.summary import Facts, ShortRepr, Table
from robustsparse.results.bounded import BoundedResults
from robustsparse.results.diagnostics import Influence
from robustsparse.results.ols import PenalizedOLSResults
from robustsparse.results.penalized_summary import selected_share
from robustsparse.subsets.sizes import held_out_errors
from robustsparse.tuning.folds import N_FOLDS, make_splits


def _shared(name: str) -> Any:
    """Return a member that any selection of columns has, whatever made it."""
    doc = f"As `PenalizedOLSResults.{name}`."
    return property(lambda fit: getattr(fit.regression, name), doc=doc)


@record
class SubsetPath(ShortRepr):
    """The best subset found of each size.

    Attributes
    ----------
    frame : DataFrame
        By size, the `objective`, the columns `selected`, and any `score` and `se`.
    params : DataFrame
        By size, the coefficients.
    """

    frame: pd.DataFrame
    params: pd.DataFrame

    def _headline(self) -> Facts:
        return [("Largest size", len(self.frame) - 1)]


@record
class BestSubsetResults(BoundedResults):
    """The best subset found, what is proven about it, and tests that allow for it.

    Attributes
    ----------
    size : int
        The most columns, or groups, that the fit could have. It has fewer only if the
        others add nothing.
    select : str or None
        The rule that chose the size; None if it was given.
    """

    size: int
    select: str | None
    regression: PenalizedOLSResults  # The same coefficients, with their tests.
    by_size: dict[str, Any]

    _internal = "regression by_size"

    selected, selected_terms = _shared("selected"), _shared("selected_terms")
    support, twins = _shared("support"), _shared("twins")
    df_model, df_resid = _shared("df_model"), _shared("df_resid")
    ssr, rsquared = _shared("ssr"), _shared("rsquared")
    rsquared_adj, llf = _shared("rsquared_adj"), _shared("llf")
    aic, bic = _shared("aic"), _shared("bic")
    debiased, bse = _shared("debiased"), _shared("bse")
    tvalues, pvalues = _shared("tvalues"), _shared("pvalues")
    signals = _shared("signals")

    @lazy
    def path(self) -> SubsetPath:
        """A subset of each size. `status` applies to this fit's size alone."""
        design, by_size = self.model.design, self.by_size
        slopes = by_size["slopes"].toarray()
        frame = pd.DataFrame({"objective": by_size["objectives"]}).rename_axis("size")
        frame["selected"] = [tuple(design.names[row != 0]) for row in slopes]
        if self.select:
            frame["score"], frame["se"] = by_size["scores"], by_size["score_errors"]
        rows = list(map(design.layout.arrange, by_size["intercepts"], slopes))
        params = pd.DataFrame(rows, frame.index, design.layout.param_names)
        return SubsetPath(frame=frame, params=params)

    def get_influence(self) -> Influence:
        """Return each row's leverage, studentised residual and Cook's distance."""
        return self.regression.get_influence()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return intervals at level ``1 - alpha``, given that a column was selected."""
        return self.regression.conf_int(alpha)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of `debiased`, for the rows of the summary."""
        return self.regression.cov_params()

    def wald_test_terms(self) -> pd.DataFrame:
        """Test each selected term or group as a whole, allowing for the search."""
        return self.regression.wald_test_terms()

    def plot_diagnostics(self, *, ax: Any = None) -> Any:
        """Draw four views of the standardised residuals, and return the figure.

        Parameters
        ----------
        ax : Axes or sequence of Axes, optional
        """
        return self.regression.plot_diagnostics(ax=ax)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the summary's numbers, with intervals at level ``1 - alpha``."""
        return self.regression._coefficient_frame(alpha)

    def _held_out_errors(self) -> tuple[Floats, Floats]:
        problem, seed = self.regression.problem, self.regression.path.settings.seed
        problem.matrix.require_unchanged()
        design = fold_design(problem, self.model.design)
        splits = make_splits(N_FOLDS, 1, design, None, seed)
        return held_out_errors(problem, self.model.ridge, self.size, splits)

    def _reported(self) -> Bools:
        return self.regression._reported()

    def _headline(self) -> Facts:
        selected = selected_share(self)
        return [
            ("Selected", selected),
            ("Observations", self.nobs),
            ("Status", self.status),
        ]

    def _facts(self) -> Facts:
        own = [
            ("Selected columns", selected_share(self)),
            ("Size", self.size),
            ("Ridge", self.model.ridge or None),
            ("Tuned by", self.select and self.select.upper()),
            ("R-squared", self.rsquared),
            ("Adj. R-squared", self.rsquared_adj),
            ("Objective", self.objective),
        ]
        facts = self._with_proof([*super()._facts(), *own])
        return [*facts, *self.regression._method_facts()]

    @property
    def _tested(self) -> PenalizedOLSResults:
        return self.regression

    def _tables(self, alpha: float) -> list[Table]:
        return self.regression._tables(alpha)

    def _scope(self) -> str:
        return f"No subset of size {self.size:,} gives"

    def _notes(self) -> list[str]:
        notes = self._proof_notes()
        is_wide = np.count_nonzero(self.slopes == 0) >= self.df_resid
        if is_wide and self.gap == 1 and not self.model.ridge:
            notes.append(
                "All the columns together fit the rows exactly, so they give no lower "
                "bound. A ridge part would give one."
            )
        return [*notes, *self.regression._notes()]
