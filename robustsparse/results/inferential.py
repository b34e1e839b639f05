"""What a penalised fit says about its own uncertainty."""

from dataclasses import replace

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats
from robustsparse.design.edits import require_unchanged
from robustsparse.design.messages import count, listing
from robustsparse.inference import influence
from robustsparse.inference.evidence import Evidence, weigh
from robustsparse.inference.mfdr import local_rates
from robustsparse.inference.quadratic import Point
from robustsparse.records import kept, lazy, record
from robustsparse.report.summary import Table
from robustsparse.results.base import check_level, coefficient_frame
from robustsparse.results.influence import Influence
from robustsparse.results.selection import SelectionResults
from robustsparse.results.stability import Stability, assess_stability


@record
class InferentialResults(SelectionResults):
    """The inference of `PenalizedResults`, which a refit shares with its original.

    Columns that were not selected have NaN for all but `mfdr`.
    """

    @lazy
    def debiased(self) -> pd.Series:
        """Estimates without the penalty, beside the columns that have clear effects."""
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
        """P-values that allow for the search, and for columns that could stand in.

        Those of the intercept and of unpenalised columns have no search to allow for.
        """
        return self._by_param(self._evidence.pvalues())

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return intervals at level ``1 - alpha``, given that a column was selected.

        They reach further towards zero the weaker the evidence, and always hold
        `params`.
        """
        check_level(alpha)
        lower, upper = map(self._arrange, self._evidence.limits(alpha))
        params = self.params.to_numpy()
        limits = np.column_stack([np.minimum(lower, params), np.maximum(upper, params)])
        return pd.DataFrame(limits, self.params.index)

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
        """Return the summary's numbers, with intervals at level ``1 - alpha``."""
        evidence, shown = self._evidence, self._reported()
        frame = coefficient_frame(self, alpha, self._statistic)[shown]
        if evidence.n_searched and "std err" in frame:
            frame.insert(1, "debiased", self.debiased.to_numpy()[shown])
            if not np.isnan(rates := self._shown_rates[shown]).all():
                frame.insert(frame.shape[1] - 2, "mfdr", rates)
        return frame

    def _tables(self, alpha: float) -> list[Table]:
        return super()._tables(alpha) if self._reported().any() else []

    def _notes(self) -> list[str]:
        if not self.support.size:
            return ["No column was selected."]
        evidence, notes = self._evidence, []
        names = self.model.design.names
        untested = np.isnan(evidence.errors[0]).all()
        if evidence.separating:
            culprits = listing(names[list(evidence.separating)])
            notes.append(
                f"{'All tests' if untested else 'Some tests'} and intervals are left "
                f"out: rows are separated by {culprits}, so the estimates without the "
                "penalty do not exist."
            )
        elif untested:
            notes.append(
                "There are no standard errors: the data cannot fix the coefficients."
            )
        unrated = [j for j in evidence.collinear if not np.isnan(self._local_rates[j])]
        if unrated and not untested:
            notes.append(
                f"mfdr is left out for {listing(names[unrated])}: it is not reliable "
                "for nearly collinear columns."
            )
        return notes if untested else [*notes, self._method_note()]

    def _method_note(self) -> str:
        evidence = self._evidence
        if not evidence.n_searched:
            return "Standard errors are classical, as no column was penalised."
        search = f"searching {count(evidence.n_searched, 'column')}"
        method = "Full-model"
        if len(evidence.estimates) > 1:
            method, search = "Debiased", f"{search} and for stand-ins"
        note = f"{method} tests; P>|{self._statistic}| is adjusted for {search}."
        if np.isnan(self._shown_rates[self._reported()]).all():
            return note
        return f"{note} mfdr is marginal: is the column related to the response at all?"

    @property
    def _statistic(self) -> str:
        return "t" if np.isfinite(self._evidence.df) else "z"

    @property
    def _shown_rates(self) -> Floats:
        """`mfdr`, less those of nearly collinear columns.

        Their statistic counts a coefficient as if it had an independent column's error.
        """
        rates = self._local_rates.copy()
        rates[list(self._evidence.collinear)] = np.nan
        return self.model.design.layout.arrange(np.nan, rates)

    @kept
    def _evidence(self) -> Evidence:
        if self.refit_of is not None:
            return self.refit_of._evidence
        problem, solution = self.problem, self.solution
        require_unchanged(problem.matrix)
        level = float(solution.intercepts[0]) * problem.intercept
        point = Point(level, solution.coefs.data, self.linear - problem.loss.offset)
        evidence = weigh(problem, float(solution.alphas[0]), self.support, point)
        return replace(evidence, errors=evidence.errors * self.error_factor)

    @kept
    def _local_rates(self) -> Floats:
        if self.refit_of is not None:
            return self.refit_of._local_rates
        problem = self.problem
        require_unchanged(problem.matrix)
        linear = self.linear - problem.loss.offset
        return local_rates(problem, self.solution, linear, self.gradient)

    @lazy
    def _influence(self) -> Influence:
        problem, loss = self.problem, self.problem.loss
        linear, strength = self.linear - loss.offset, self.solution.alphas[0]
        ridge = (
            strength * (1 - problem.l1_ratio) * problem.penalty_weights[self.support]
        )
        hat = influence.leverages(problem, self.selected_columns, linear, ridge)
        df = round(loss.nobs - hat.sum(), 6)
        scaled = influence.scaled_residuals(problem, linear, df)
        return Influence(
            resid=self.resid,
            resid_standardized=self._by_row(scaled),
            hat_matrix_diag=self._by_row(hat),
            df_resid=np.inf if loss.is_likelihood else df,
        )

    def _arrange(self, values: Floats) -> Floats:
        """Spread values for the intercept and the selected slopes over `params`."""
        slopes = np.full(self.slopes.size, np.nan)
        slopes[(self.refit_of or self).support] = values[1:]
        return self.model.design.layout.arrange(values[0], slopes)

    def _by_param(self, values: Floats) -> pd.Series:
        return pd.Series(self._arrange(values), self.params.index)
