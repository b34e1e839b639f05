"""The tests and intervals of a penalised fit."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.checks import check_level
from robustsparse.inference.debiasing import weigh
from robustsparse.inference.evidence import Evidence
from robustsparse.inference.mfdr import local_rates
from robustsparse.inference.quadratic import Point
from robustsparse.records import lazy, record
from robustsparse.report.summary import Facts
from robustsparse.results.base import coefficient_frame
from robustsparse.results.effects import Joint, spare_columns
from robustsparse.results.evidence import (
    search_facts,
    signal_frame,
    term_frame,
    variance_facts,
)
from robustsparse.results.selection import SelectionResults
from robustsparse.results.stability import Stability, assess_stability
from robustsparse.results.variants import with_variants
from robustsparse.runtime.parallel import own_threads


@record
class DebiasedResults(SelectionResults):
    """The inference on a penalised fit, which a refit shares with its original.

    Columns that were not selected have NaN for every part of it but `mfdr`.
    """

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
        """Return the covariance of `debiased`, for the rows of the summary.

        Under the default `cov_type` its correlations blend those of the sandwich and
        the classical covariance, so a contrast can get less variance than either
        gives it. `effect` and `wald_test_terms` use the two separately.
        """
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

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the summary's numbers and `mfdr`, with intervals at ``1 - alpha``."""
        frame = self._coefficient_frame(alpha)
        rates = self.mfdr[self._reported()]
        if self._evidence.n_searched and rates.notna().any():
            frame.insert(frame.shape[1] - 2 * ("std err" in frame), "mfdr", rates)
        return with_variants(frame, self.model.design)

    def _coefficient_frame(self, alpha: float) -> pd.DataFrame:
        shown = self._reported()
        frame = coefficient_frame(self, alpha, self._statistic_name)[shown]
        if self._is_debiased and self.debiased.notna().any():
            frame.insert(1, "debiased", self.debiased.to_numpy()[shown])
        return frame

    @property
    def _statistic_name(self) -> str:
        return "t" if np.isfinite(self._evidence.df).any() else "z"

    @property
    def _tested(self) -> Self:
        return self

    @property
    def _is_debiased(self) -> bool:
        """Whether the tests are of other estimates than `params`."""
        return bool(self._evidence.n_searched) or self.problem.bounds is not None

    def _estimate_jointly(self, columns: Ints) -> list[Joint]:
        evidence, idle = self._joint_evidence, np.zeros(columns.size, bool)
        if not np.isin(columns, evidence.columns).all():
            # A curve needs all of its columns, also those that the penalty left out.
            evidence = self._weigh_with(columns, idle)
        if not evidence.aliases.keys().isdisjoint(columns.tolist()):
            idle = spare_columns(self.model.design, columns)
            evidence = self._weigh_with(columns, idle) if idle.any() else evidence
        if evidence.correlation is None:
            return []
        place = pd.Index(evidence.columns).get_indexer(columns)
        is_known = (place >= 0) & ~np.isin(columns, list(evidence.aliases))
        missing = np.where(idle, 0.0, np.nan)
        every = np.arange(evidence.errors.shape[1]).reshape(
            -1, evidence.columns.size + 1
        )
        covariances = evidence.covariances
        if covariances is None or every[-1, place.max() + 1] >= covariances.shape[1]:
            covariances = evidence.correlation[None]
        return [
            Joint(
                np.where(is_known, evidence.estimates[0, own], missing),
                np.where(is_known, evidence.errors[0, own], missing),
                covariances[:, own[:, None], own],
                evidence.df[0, own],
            )
            for own in every[:, place + 1]
        ]

    def _weigh_with(self, columns: Ints, idle: Bools) -> Evidence:
        """Return the evidence with these columns too, in a model without the idle."""
        weights, shown = self.problem.penalty_weights.copy(), self._shown_columns.copy()
        weights[columns[idle]], shown[columns] = np.inf, True
        problem = replace(self.problem, penalty_weights=weights)
        wider = replace(self.refit_of or self, path=replace(self.path, problem=problem))
        vars(wider)["_shown_columns"] = (
            shown & problem.allowed & ~problem.matrix.constant
        )
        return wider._weigh()

    def _method_facts(self) -> Facts:
        """Return the summary's facts on how the tests were made."""
        evidence = self._evidence
        if evidence.errors.shape[1] == 1 or np.isnan(evidence.errors[0]).all():
            return []
        return [
            *variance_facts(self.path.settings.cov_type, self._n_clusters),
            *search_facts(evidence, is_bounded=self.problem.bounds is not None),
        ]

    @property
    def _clusters(self) -> Ints | None:
        """The sets of rows that the standard errors take as dependent."""
        return self.problem.clusters

    @property
    def _n_clusters(self) -> int:
        clusters = (self.refit_of or self)._clusters
        return 0 if clusters is None else np.unique(clusters).size

    @lazy
    def _evidence(self) -> Evidence:
        return self.refit_of._evidence if self.refit_of else self._weigh()

    @lazy
    def _joint_evidence(self) -> Evidence:
        """The evidence, weighed afresh if it was saved without its joint parts."""
        if self._evidence.correlation is not None:
            return self._evidence
        return (self.refit_of or self)._weigh()

    def _weigh(self) -> Evidence:
        problem = replace(self.problem, clusters=self._clusters)
        solution = self.solution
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
        if evidence.covariances is not None:
            # Only coded columns share an effect. Variants, which follow, can be many.
            recipe = self.model.design.recipe
            coded = 0 if recipe.coding is None else recipe.n_columns
            size = 1 + np.count_nonzero(evidence.columns < coded)
            kept = evidence.covariances[:, :size, :size].copy()
            evidence = replace(evidence, covariances=kept)
        return evidence.withholding(self._is_at_bound[evidence.columns])

    @lazy
    def _local_rates(self) -> Floats:
        if self.refit_of is not None:
            return self.refit_of._local_rates
        problem = self.problem
        problem.matrix.require_unchanged()
        linear = self.linear - problem.loss.offset
        robust = self.path.settings.cov_type != "nonrobust"
        return local_rates(problem, self.solution, linear, self.gradient, robust)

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
