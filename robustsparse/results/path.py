"""A penalised model's fits along a grid of alphas."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.data.naming import Labels
from robustsparse.fitting import Settings, ends_harmlessly, polish
from robustsparse.inference.mfdr import path_rates
from robustsparse.path.convexity import is_convex
from robustsparse.path.engine import PathSolver
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.penalties import check_alpha
from robustsparse.records import lazy, record
from robustsparse.report.plots.paths import plot_path
from robustsparse.report.summary import Facts, ShortRepr
from robustsparse.results.base import FittedModel, check_prediction, has_new_rows
from robustsparse.tuning.choice import Tuning


@record
class PenalizedPath(ShortRepr):
    """The fits of a penalised model at descending alphas.

    Attributes
    ----------
    model
        The model that was fitted.
    """

    model: FittedModel
    problem: Problem
    solutions: Solutions
    settings: Settings
    inverse_link: Callable[[Floats], Floats]
    make_results: Callable[..., Any]

    _internal = "problem solutions settings inverse_link make_results finish down_to"

    @property
    def alphas(self) -> Floats:
        """The penalty's strengths, in descending order."""
        return self.solutions.alphas

    @property
    def alpha_max(self) -> float:
        """The least alpha that selects no penalised column."""
        return self.solutions.alpha_max

    @property
    def gamma(self) -> float | None:
        """The penalty's concavity; None for the lasso."""
        return self.problem.penalty.gamma

    @property
    def objective(self) -> Floats:
        """The loss plus the penalty, at each alpha."""
        return self.solutions.objective

    @property
    def kkt(self) -> Floats:
        """Each fit's largest violation of optimality, divided by `alpha_max`."""
        return self.solutions.kkt

    @property
    def converged(self) -> Bools:
        """Whether each fit met the tolerance."""
        return self.solutions.converged

    @property
    def n_selected(self) -> Ints:
        """The number of non-zero slopes at each alpha."""
        return self.solutions.n_selected

    @property
    def stop(self) -> str | None:
        """Why the path ended early, if it did."""
        stop = self.solutions.stop
        return stop.message if stop else None

    @lazy
    def params(self) -> pd.DataFrame:
        """The coefficients on the data's scale, with a row for each alpha."""
        layout = self.model.design.layout
        intercepts, slopes = self._on_data_scale
        values = layout.arrange(intercepts, slopes.toarray())
        return pd.DataFrame(values, self._alpha_index, layout.param_names, copy=False)

    @property
    def slopes(self) -> sparse.csr_array:
        """`params` less the intercept, as a sparse array for very wide data."""
        return self._on_data_scale[1]

    @lazy
    def convex(self) -> Bools:
        """Whether the objective is locally convex from each alpha to the next."""
        if not self.problem.penalty.is_convex:
            self.problem.matrix.require_unchanged()
        return is_convex(self.problem, self.solutions)

    @property
    def convex_until(self) -> int:
        """The last position up to which the path is locally convex; -1 if none."""
        return int(np.append(self.convex, False).argmin()) - 1

    @property
    def expected_false(self) -> Floats:
        """How many of each alpha's selections would be independent of the response."""
        return self._false_discoveries[0]

    @property
    def mfdr(self) -> Floats:
        """The marginal false discovery rate: `expected_false` over the selections."""
        return self._false_discoveries[1]

    def at(self, alpha: float) -> Any:
        """Return the results at `alpha`, solved from the nearest larger one."""
        alpha = check_alpha(alpha)
        self.problem.matrix.require_unchanged()
        return self.finish(self._solver, alpha, ())

    def predict(
        self,
        new: Any = None,
        *,
        genotypes: Any = None,
        which: str = "mean",
        offset: Any = None,
    ) -> pd.DataFrame:
        """Predict the response, with a column for each alpha.

        Parameters
        ----------
        new : DataFrame or array, optional
            The rows to predict; the training rows by default. A frame's columns
            are matched by name. A row gives NaN if it has a missing value, or a new
            level of a factor that the fit uses.
        genotypes : Genotypes, DataFrame or array, optional
            As in the results' `predict`.
        which : {"mean", "linear"}
            The mean response, or the linear predictor.
        offset : array or str, optional
            The new rows' offsets, if the model has them.
        """
        return self._predict(new, which, {"offset": offset, "genotypes": genotypes})

    def plot(
        self,
        *,
        alpha: float | None = None,
        max_labels: int = 10,
        labels: Labels = None,
        ax: Any = None,
    ) -> Any:
        """Draw the standardised coefficients against alpha, and return the figure.

        The region where the objective is not locally convex is shaded. With several
        classes, a column's curve is the length of its coefficients.

        Parameters
        ----------
        alpha : float, optional
            An alpha to mark.
        max_labels : int
            How many of the largest coefficients to name.
        labels : mapping, optional
            The text to print for a name, as in `Results.summary`.
        ax : Axes, optional
        """
        return plot_path(
            self.alphas,
            self.solutions.sizes,
            self.model.design.names,
            convex=self.convex,
            chosen=alpha,
            max_labels=max_labels,
            spell=self.model.design.naming.labelled(labels).column,
            ax=ax,
        )

    def down_to(self, alpha: float) -> Floats:
        """Return the grid above an alpha, and that alpha."""
        return np.append(self.alphas[self.alphas > alpha], alpha)

    def finish(
        self,
        solver: PathSolver,
        alpha: float,
        behind: Sequence[Solutions],
        tuning: Tuning | None = None,
    ) -> Any:
        """Return the results at `alpha`, with warnings of the paths `behind` it."""
        tol = self.settings.tol
        is_harmless = ends_harmlessly(self.problem, self.solutions, tuning)
        solution, converged = polish(
            solver, self.solutions, alpha, tol, behind, tuning, is_harmless
        )
        return self.make_results(self, solution, converged, tuning)

    def __len__(self) -> int:
        return self.alphas.size

    def _predict(self, new: Any, which: str, shifts: dict[str, Any]) -> pd.DataFrame:
        """Predict rows, given the per-row options that shift their linear predictor."""
        check_prediction(new, which, shifts)
        link = np.asarray if which == "linear" else self.inverse_link
        design, alphas = self.model.design, self._alpha_index
        if not has_new_rows(new, shifts):
            design.matrix.require_unchanged()
            return design.label_rows(link(self._linear(self.solutions)).T, alphas)
        rows = design.recipe.read(new, per_row=shifts)
        linear = rows.linear(*self._on_data_scale) + rows.offset
        return pd.DataFrame(link(linear).T, rows.index, alphas, copy=False)

    def _linear(self, solutions: Solutions) -> Floats:
        """Return the training rows' linear predictors, with any offset."""
        return solutions.linear(self.problem.matrix) + self.problem.loss.offset

    def _headline(self) -> Facts:
        sizes = self.n_selected
        return [
            ("Model", type(self.model).__name__),
            ("Penalty", describe_penalty(self.problem)),
            ("Alphas", f"{len(self)}, {self.alphas[0]:.4g} to {self.alphas[-1]:.4g}"),
            ("Selected", f"{sizes.min():,} to {sizes.max():,}"),
            ("Converged", self.converged.all()),
            ("Ended early", self.stop),
        ]

    @lazy
    def _false_discoveries(self) -> tuple[Floats, Floats]:
        self.problem.matrix.require_unchanged()
        return path_rates(
            self.problem, self.solutions, self.settings.cov_type != "nonrobust"
        )

    @lazy
    def _on_data_scale(self) -> tuple[Floats, sparse.csr_array]:
        return self.problem.on_data_scale(self.solutions)

    @property
    def _alpha_index(self) -> pd.Index:
        return pd.Index(self.alphas, name="alpha")

    @lazy
    def _solver(self) -> PathSolver:
        return self.settings.solver([self.problem])

    def __getstate__(self) -> dict[str, Any]:
        # The solver holds a lock and room for many columns, and is soon made again.
        return {name: value for name, value in vars(self).items() if name != "_solver"}


def describe_penalty(problem: Problem) -> str:
    """Name the penalty, as a summary does."""
    name = problem.penalty.name
    name = name if name == "lasso" else name.upper()
    name = "ridge" if problem.is_ridge else name
    name = name if problem.groups is None else f"group {name}"
    name = f"adaptive {name}" if problem.first_stage else name
    return name if problem.l1_ratio in (0, 1) else f"{name} + ridge"
