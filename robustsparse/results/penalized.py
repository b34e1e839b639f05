"""The results of a penalised model at one alpha."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.checks import check_level
from robustsparse.fitting import solve_folds, solve_unpenalized
from robustsparse.inference.debiasing import weigh
from robustsparse.inference.evidence import Evidence
from robustsparse.inference.mfdr import local_rates
from robustsparse.inference.quadratic import Point
from robustsparse.path.convexity import is_convex
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.records import lazy, record
from robustsparse.report.plots.paths import plot_cv
from robustsparse.report.plots.residuals import ResidualPlots
from robustsparse.report.summary import Facts, Table
from robustsparse.results.base import coefficient_frame
from robustsparse.results.diagnostics import (
    Influence,
    gradient_and_twins,
    measure_influence,
)
from robustsparse.results.evidence import (
    evidence_notes,
    evidence_tables,
    signal_frame,
    term_frame,
)
from robustsparse.results.path import PenalizedPath, describe_penalty
from robustsparse.results.penalized_summary import (
    caveats,
    selected_share,
    selection_facts,
)
from robustsparse.results.stability import Stability, assess_stability
from robustsparse.results.variants import (
    VariantResults,
    matching_facts,
    relatedness_notes,
    table_with_variants,
    with_variants,
)
from robustsparse.runtime.parallel import own_threads
from robustsparse.tuning.choice import Tuning
from robustsparse.tuning.held_out import predict_held_out

# Selected columns are copied at once if they have no more entries than this, or than
# a sixteenth of a dense matrix.
SMALL_COPY = 2**20
# A ridge's degrees of freedom need a dense copy of at most this many entries.
LARGEST_HAT = 2**26


@record
class PenalizedResults(VariantResults):
    """A penalised fit: its selected columns, their tests, its tuning and its plots.

    Columns that were not selected have NaN for every part of the inference but `mfdr`.

    Attributes
    ----------
    path : PenalizedPath
        The path that led to this fit.
    """

    path: PenalizedPath
    solution: Solutions
    tuning: Tuning | None  # None if alpha was given.
    # The fit whose selected columns this one refits without a penalty.
    refit_of: "PenalizedResults | None" = None
    # What widens the standard errors, if rows were chosen by their residuals.
    error_factor: float | Floats = 1.0

    _internal = "solution tuning refit_of error_factor problem from_solution"

    @classmethod
    def from_solution(
        cls,
        path: PenalizedPath,
        solution: Solutions,
        converged: bool,
        tuning: Tuning | None,
    ) -> Self:
        """Return the results for a solution of the path's problem."""
        problem, matrix = path.problem, path.problem.matrix
        index, (nobs, size) = solution.sizes.indices, matrix.shape
        affordable = max(SMALL_COPY, 0 if matrix.is_sparse else nobs * size // 16)
        columns = matrix.raw_columns(index) if nobs * index.size <= affordable else None
        if columns is None:
            linear = solution.linear(matrix)[0]
        else:
            slopes = solution.first_coefs()[..., index] * matrix.scaling.factor[index]
            linear = slopes @ (columns - matrix.center[index, None])
            linear += solution.intercepts[0, ..., None]
        results = cls(
            model=path.model,
            **_coefficients(problem, solution),
            linear=linear + problem.loss.offset,
            converged=converged,
            path=path,
            solution=solution,
            tuning=tuning,
        )
        if columns is not None:
            # What the summary needs of X is read now, before the caller can edit it.
            found = gradient_and_twins(problem, results.linear, results.support)
            vars(results).update(selected_columns=columns, _gradient_and_twins=found)
        return results._checked()

    @property
    def problem(self) -> Problem:
        """The loss and the penalty, as the solver had them."""
        return self.path.problem

    @property
    def alpha(self) -> float:
        """The penalty's strength, on standardised columns."""
        return float(self.solution.alphas[0])

    @property
    def gamma(self) -> float | None:
        """The penalty's concavity; None for the lasso."""
        return self.problem.penalty.gamma

    @property
    def objective(self) -> float:
        """The loss plus the penalty."""
        return float(self.solution.objective[0])

    @property
    def kkt(self) -> float:
        """The largest violation of optimality, divided by the path's `alpha_max`."""
        return float(self.solution.kkt[0])

    @property
    def support(self) -> Ints:
        """The positions of the selected columns in `model.exog`."""
        return self.solution.sizes.indices.astype(np.int64)

    @lazy
    def selected(self) -> pd.Index:
        """The names of the columns with a non-zero slope."""
        return self.model.design.names[self.support]

    @lazy
    def selected_terms(self) -> pd.Index:
        """The names of the terms that have a selected column."""
        design = self.model.design
        return design.term_names[np.unique(design.term_of[self.support])]

    @property
    def penalty_weights(self) -> pd.Series:
        """Each column's multiplier of alpha, as given or as the first stage found."""
        return pd.Series(
            self.problem.adapted().penalty_weights, self.model.design.names
        )

    @lazy
    def at_bounds(self) -> pd.Index:
        """The names of the reported columns whose slope is at one of its bounds."""
        is_held = np.atleast_2d(self._is_at_bound).any(axis=0)
        return self.model.design.names[is_held & self._shown_columns]

    @lazy
    def selected_columns(self) -> Floats:
        """The training data of the selected columns, with a row for each."""
        return self.problem.matrix.require_unchanged().raw_columns(self.support)

    @property
    def gradient(self) -> Floats:
        """Minus the loss's gradient, for each standardised column."""
        return self._gradient_and_twins[0]

    @property
    def twins(self) -> dict[Any, list[Any]]:
        """For each selected column that has any, the others that duplicate it."""
        names = self.model.design.names
        return {
            names[j]: names[others].tolist()
            for j, others in self._gradient_and_twins[1]
        }

    @lazy
    def convex(self) -> bool:
        """Whether the objective is locally convex in the selected columns."""
        if self.problem.penalty.is_convex or not (self.alpha and self.df_model):
            return True
        problem = self.problem.on_columns(self.support, self.selected_columns)
        solution = replace(self.solution, coefs=self.solution.coefs[:, self.support])
        return bool(is_convex(problem, solution)[0])

    @property
    def df_model(self) -> int:
        """The number of non-zero slopes."""
        return int(self.solution.coefs.nnz)

    @property
    def df_resid(self) -> float:
        """The number of rows, less the non-zero slopes and any intercept.

        Here and in the criteria, a pure ridge counts the sum of its leverages instead.
        """
        return self.nobs - self._n_params

    @lazy
    def llf(self) -> float:
        """The log-likelihood, without the penalty."""
        loss = self.problem.loss
        return float(loss.llf(self.linear - loss.offset))

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting the non-zero slopes and any intercept."""
        return 2 * self._n_estimated - 2 * self.llf

    @property
    def bic(self) -> float:
        """The Bayesian criterion, counting the non-zero slopes and any intercept."""
        return float(np.log(self.nobs) * self._n_estimated - 2 * self.llf)

    def refit(self) -> Self:
        """Return the fit on the selected columns alone, with no penalty."""
        size = self.support.size + (self.model.design.intercept is not None)
        if size > self.nobs:
            raise ValueError(
                f"a refit of {size:,} parameters needs as many rows, but "
                f"there are {self.nobs:,}; use a larger alpha"
            )
        if self.refit_of is not None or self.df_model == 0:
            return replace(self, refit_of=self.refit_of or self)
        problem = self.problem.on_columns(self.support, self.selected_columns)
        narrow, converged = solve_unpenalized(problem, self.path.settings)
        coefs = np.zeros(self.slopes.shape)
        coefs[..., self.support] = narrow.first_coefs()
        solution = replace(narrow, coefs=sparse.csr_array(coefs.reshape(1, -1)))
        results = replace(
            self,
            **_coefficients(self.problem, solution),
            linear=narrow.linear(problem.matrix)[0] + problem.loss.offset,
            converged=converged,
            solution=solution,
            refit_of=self,
        )
        vars(results)["selected_columns"] = self.selected_columns[narrow.sizes.indices]
        return results._checked()

    # Inference, which a refit shares with its original.

    @lazy
    def debiased(self) -> pd.Series:
        """Estimates without the penalty, adjusted for the other columns."""
        return self._by_param(self._evidence.estimates[0])

    @lazy
    def bse(self) -> pd.Series:
        """The standard errors of `debiased`. They alone do not allow for selection."""
        return self._by_param(self._evidence.errors[0])

    @lazy
    def tvalues(self) -> pd.Series:
        """`debiased` over `bse`."""
        return self._by_param(self._evidence.statistics[0])

    @lazy
    def pvalues(self) -> pd.Series:
        """P-values for each column's own effect, which allow for the search.

        Those of the intercept and of unpenalised columns have no search to allow for.
        Columns that the data cannot tell apart are tested together in `signals`.
        """
        return self._by_param(self._evidence.pvalues())

    @lazy
    def signals(self) -> pd.DataFrame:
        """The effects found at the 5% level, each with the columns that could have it.

        The index is the likeliest column. `members` has it and its rivals, and `pvalue`
        is for none of them having an effect.
        """
        design = self.model.design
        return with_variants(signal_frame(self._joint_evidence, design.names), design)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of `debiased`, for the rows of the summary."""
        evidence = self._joint_evidence
        if evidence.correlation is None:
            raise ValueError(
                "these columns are not estimated in one model, so they have no joint "
                "covariance; fit the columns of interest with alpha=0"
            )
        places = np.arange(evidence.errors.shape[1], dtype=float)
        places = self._arrange(places, evidence.columns)
        known = ~np.isnan(places)
        order, names = places[known].astype(np.int64), self._param_labels[known]
        errors = evidence.errors[0, order]
        cov = evidence.correlation[np.ix_(order, order)] * errors * errors[:, None]
        return pd.DataFrame(cov, names, names)

    def wald_test_terms(self) -> pd.DataFrame:
        """Test each selected term or group as a whole, such as a factor or a spline.

        The test takes all of a term's columns, selected or not, so it does not depend
        on their coding. The p-values allow for the search.

        Returns
        -------
        DataFrame
            The F `statistic`, `df_constraint`, `df_denom` and `pvalue` of each term.
        """
        names = self.model.design.term_names
        if self.model.group_names is not None:
            names = pd.Index(self.model.group_names, tupleize_cols=False)
        return term_frame(self._joint_evidence.term_tests, names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return intervals at level ``1 - alpha``, given that a column was selected.

        They reach further towards zero the weaker the evidence, and always hold
        `params`.
        """
        check_level(alpha)
        lower, upper = map(self._arrange, self._evidence.limits(alpha))
        params = np.ravel(self.params)
        limits = np.column_stack([np.minimum(lower, params), np.maximum(upper, params)])
        return pd.DataFrame(limits, self._param_labels)

    @lazy
    def mfdr(self) -> pd.Series:
        """Each penalised column's local marginal false discovery rate.

        That is the estimated chance that it is independent of the response.
        """
        return self.model.design.layout.label(np.nan, self._local_rates)

    def stability(
        self,
        n_subsamples: int = 100,
        *,
        threshold: float = 0.8,
        max_selected: int | None = None,
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Stability:
        """Return how often half of the rows select each column, at this fit's alpha.

        Parameters
        ----------
        n_subsamples : int
            The number of halves, which come in complementary pairs.
        threshold : float
            The frequency from which a column is stable; above 0.5.
        max_selected : int, optional
            End each half's path before it has more slopes than this. The bound on
            false selections falls with its square.
        seed, n_jobs, progress
            As in `fit`. The halves run on a joblib backend if one is chosen.

        Returns
        -------
        Stability
            With `frequency`, `selected` and `expected_false`.
        """
        settings = replace(
            self.path.settings,
            max_selected=max_selected,
            seed=seed,
            n_jobs=n_jobs,
            progress=progress,
        )
        alpha = float((self.refit_of or self).solution.alphas[0])
        return assess_stability(self.path, alpha, n_subsamples, threshold, settings)

    def get_influence(self) -> Influence:
        """Return each row's leverage, studentised residual and Cook's distance."""
        return self._influence

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the summary's numbers and `mfdr`, with intervals at ``1 - alpha``."""
        frame = self._coefficient_frame(alpha)
        rates = self.mfdr[self._reported()]
        if self._evidence.n_searched and rates.notna().any():
            frame.insert(frame.shape[1] - 2 * ("std err" in frame), "mfdr", rates)
        return with_variants(frame, self.model.design)

    # Tuning and plots.

    @lazy
    def cv(self) -> pd.DataFrame | None:
        """The score of each alpha and gamma tried; None if alpha was given."""
        return self.tuning.frame(self.problem) if self.tuning else None

    @lazy
    def cv_fittedvalues(self) -> pd.Series:
        """Each row's mean prediction by the folds that held it out; else NaN."""
        if not (self.tuning and self.tuning.n_folds):
            raise ValueError("this fit was not cross-validated")
        design, loss = self.model.design, self.problem.loss
        rows, counts, linear = self._held_out()
        means, given = self._mean(linear + loss.offset[rows]), design.given_row[rows]
        shape = rows.size, design.firsts.size
        sums = sparse.csr_array((counts, (np.arange(rows.size), given)), shape)
        tests = sums.sum(axis=0)
        means = means @ sums / np.where(tests, tests, np.nan)
        return self._by_row(means[..., design.given_row])

    def plot_path(self, *, max_labels: int = 10, ax: Any = None) -> Any:
        """Draw the path with this fit's alpha marked, and return the figure.

        Parameters
        ----------
        max_labels : int
            How many of the largest coefficients to name.
        ax : Axes, optional
        """
        alpha = (self.refit_of or self).alpha
        return self.path.plot(alpha=alpha, max_labels=max_labels, ax=ax)

    def plot_cv(self, *, ax: Any = None) -> Any:
        """Draw the tuning score against alpha, and return the figure.

        Parameters
        ----------
        ax : Axes, optional
        """
        if (tuning := self.tuning) is None:
            raise ValueError("alpha was given, so there is no tuning score to draw")
        label = f"Cross-validated {tuning.label}" if tuning.n_folds else tuning.label
        return plot_cv(
            self.cv,
            chosen=float(tuning.alphas[tuning.chosen]),
            chosen_gamma=self.gamma,
            ylabel=label,
            ax=ax,
        )

    def plot_diagnostics(self, *, ax: Any = None) -> Any:
        """Draw four views of the standardised residuals, and return the figure.

        Parameters
        ----------
        ax : Axes or sequence of Axes, optional
            Fewer than four get the first of the views.
        """
        leverage = self.get_influence().hat_matrix_diag.to_numpy(), "Leverage"
        plots = ResidualPlots(self._standard_resid(), self.resid.index)
        return plots.diagnostics(ax, self.fittedvalues.to_numpy(), leverage)

    # Subclasses extend or replace what follows.

    def _checked(self) -> Self:
        """Do what must follow a fit at once, such as a warning."""
        return self

    def _mean(self, linear: Floats) -> Floats:
        return self.path.inverse_link(linear)

    def _held_out(self) -> tuple[Ints, Floats, Floats]:
        """Return held-out rows, their counts and their linear predictors."""
        if self.tuning and self.tuning.n_folds:
            folds = self.tuning.folds
        else:
            alphas = self.path.down_to((self.refit_of or self).alpha)
            folds = solve_folds(
                self.problem, self.model.design, alphas, self.path.settings
            )
        return predict_held_out(self.problem, folds)

    def _held_out_errors(self) -> tuple[Floats, Floats] | None:
        if self.problem.loss.is_likelihood and not self._errors_are_ratios:
            return None
        rows, counts, linear = self._held_out()
        loss = self.problem.loss
        if self._errors_are_ratios:
            return loss.response[rows] / self._mean(linear + loss.offset[rows]), counts
        return loss.response[rows] - loss.offset[rows] - linear, counts

    def _standard_resid(self) -> Floats:
        """Return residuals that have about unit variance if the model is right."""
        loss = self.problem.loss
        resid = self.resid.to_numpy() * np.sqrt(loss.unit_weights)
        length = np.hypot.reduce(resid * np.sqrt(loss.counts), initial=0)
        return resid / (length / np.sqrt(max(self.df_resid, 1)) or 1.0)

    def _fit_facts(self) -> Facts:
        """Return the summary's measures of fit."""
        return [("Log-likelihood", self.llf), ("AIC", self.aic), ("BIC", self.bic)]

    def _title(self) -> str:
        kind = "refit without the penalty" if self.refit_of else "results"
        return f"{type(self.model).__name__} {kind}"

    def _headline(self) -> Facts:
        return [
            ("Penalty", describe_penalty(self.problem)),
            ("Alpha", self.alpha),
            ("Selected", selected_share(self)),
            *super()._headline(),
        ]

    def _facts(self) -> Facts:
        *data, converged = super()._facts()
        convex = self.convex if self.gamma and not self.refit_of else None
        fit = [*self._fit_facts(), ("Locally convex", convex)]
        data += matching_facts(self.model.design)
        return [*data, *selection_facts(self), *fit, converged]

    def _coefficient_frame(self, alpha: float) -> pd.DataFrame:
        evidence, shown = self._evidence, self._reported()
        statistic = "t" if np.isfinite(evidence.df).any() else "z"
        frame = coefficient_frame(self, alpha, statistic)[shown]
        differs = evidence.n_searched or self.problem.bounds is not None
        if differs and self.debiased.notna().any():
            frame.insert(1, "debiased", self.debiased.to_numpy()[shown])
        return frame

    def _tables(self, alpha: float) -> list[Table]:
        if not (shown := self._reported()).any():
            return []
        layout, frame = self.model.design.layout, self._coefficient_frame(alpha)
        is_free = layout.arrange(1.0, self.problem.penalty_weights == 0)[shown] > 0
        tables = evidence_tables(frame, is_free, self._evidence, layout.names)
        return [table_with_variants(table, self.model.design) for table in tables]

    def _notes(self) -> list[str]:
        names, cov_type = self.model.design.names, self.path.settings.cov_type
        clusters = (self.refit_of or self)._clusters
        n_clusters = 0 if clusters is None else np.unique(clusters).size
        notes = evidence_notes(self._evidence, names, cov_type, n_clusters)
        if self._evidence.columns.size < self.support.size:
            notes = [
                "There are no tests: a ridge keeps more columns than there are rows."
            ]
        notes += relatedness_notes(self.model.design, n_clusters)
        return [*caveats(self), *notes]

    @property
    def _clusters(self) -> Ints | None:
        """The sets of rows that the standard errors take as dependent."""
        return self.problem.clusters

    @lazy
    def _evidence(self) -> Evidence:
        return self.refit_of._evidence if self.refit_of else self._weigh()

    @lazy
    def _joint_evidence(self) -> Evidence:
        """The evidence, weighed afresh if it was saved without its joint parts."""
        if self._evidence.correlation is not None:
            return self._evidence
        return (self.refit_of or self)._weigh()

    @property
    def _shown_columns(self) -> Bools:
        """The selected columns, and any without a penalty that came out as zero."""
        problem, is_free = self.problem, self.problem.penalty_weights == 0
        if (self.refit_of or self).alpha == 0 and problem.first_stage is None:
            is_free = problem.allowed
        shown = is_free & ~problem.matrix.constant
        shown[self.support] = True
        return shown

    def _reported(self) -> Bools:
        return self.model.design.layout.arrange(1.0, self._shown_columns) != 0

    def _weigh(self) -> Evidence:
        problem, solution = (
            replace(self.problem, clusters=self._clusters),
            self.solution,
        )
        with own_threads(self.path.settings.n_jobs):
            problem.matrix.require_unchanged()
            level = float(solution.intercepts[0]) * problem.intercept
            (shown,) = self._shown_columns.nonzero()
            point = Point(
                level,
                solution.coefs.toarray()[0, shown],
                self.linear - problem.loss.offset,
            )
            evidence = weigh(
                problem,
                self.alpha,
                shown,
                point,
                self.model.design.term_of if problem.groups is None else problem.groups,
                self.path.settings.cov_type,
                self.error_factor,
            )
        return evidence.withholding(self._is_at_bound[evidence.columns])

    @property
    def _is_at_bound(self) -> Bools:
        if (bounds := self.problem.bounds) is None:
            return np.zeros(self.slopes.shape, bool)
        return (self.slopes == bounds[0]) | (self.slopes == bounds[1])

    @lazy
    def _local_rates(self) -> Floats:
        if self.refit_of is not None:
            return self.refit_of._local_rates
        problem = self.problem
        problem.matrix.require_unchanged()
        linear = self.linear - problem.loss.offset
        robust = self.path.settings.cov_type != "nonrobust"
        return local_rates(problem, self.solution, linear, self.gradient, robust)

    @lazy
    def _influence(self) -> Influence:
        return measure_influence(self)

    @property
    def _param_labels(self) -> pd.Index:
        """A label for each coefficient, in the order of the flattened `params`."""
        return self.params.index

    def _arrange(self, values: Floats, columns: Ints | None = None) -> Floats:
        """Spread the values of the evidence over the flattened `params`."""
        slopes = np.full(self.slopes.shape, np.nan)
        values = values.reshape(*slopes.shape[:-1], -1)
        columns = self._evidence.columns if columns is None else columns
        slopes[..., columns] = values[..., 1:]
        return self.model.design.layout.arrange(values[..., 0], slopes).T.ravel()

    def _by_param(self, values: Floats) -> pd.Series:
        return pd.Series(self._arrange(values), self.params.index)

    @property
    def _is_shrunk_by_ridge(self) -> bool:
        return self.problem.is_ridge and self.alpha > 0

    @lazy
    def _ridge_df(self) -> float:
        """The sum of a ridge's leverages, unless they are too dear."""
        if not self._is_shrunk_by_ridge:
            return np.nan
        entries = self.support.size * self.problem.matrix.shape[0]
        if entries * self.problem.loss.n_contrasts**2 > LARGEST_HAT:
            return np.nan
        return float(self._influence.hat_matrix_diag.sum())

    @property
    def _n_estimated(self) -> float:
        """The number of parameters that the information criteria count."""
        return self._n_params

    @property
    def _n_params(self) -> float:
        if self._is_shrunk_by_ridge:
            return self._ridge_df
        return self.df_model + (self.model.design.intercept is not None)

    @lazy
    def _gradient_and_twins(self) -> tuple[Floats, list[tuple[int, Ints]]]:
        self.problem.matrix.require_unchanged()
        return gradient_and_twins(self.problem, self.linear, self.support)


def _coefficients(problem: Problem, solution: Solutions) -> dict[str, Any]:
    """Return the `intercept` and the `slopes` of one solution."""
    (intercept,), slopes = problem.on_data_scale(solution)
    return {
        "intercept": intercept if intercept.ndim else float(intercept),
        "slopes": replace(solution, coefs=slopes).first_coefs(),
    }
