"""The results of penalised Cox regression."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from robustsparse.arrays import Floats, Ints
from robustsparse.data.naming import Labels
from robustsparse.losses.cox.loss import BaselineHazard
from robustsparse.losses.cox.survival import raise_to_ties
from robustsparse.records import lazy, record
from robustsparse.report.plots.survival import plot_survival
from robustsparse.report.summary import Facts
from robustsparse.results.base import check_prediction, has_new_rows
from robustsparse.results.hazards import CERTAIN_DEATH, CheckedHazardsResults

LARGEST_DENSE_TABLE = 5_000_000


@record
class PenalizedPHRegResults(CheckedHazardsResults):
    """A penalised Cox fit. Weights count as if their mean were one.

    `predict` and `fittedvalues` give the hazard relative to a row at the columns'
    training means, since at a row of zeros it can overflow. `llf` is the log partial
    likelihood.
    """

    @lazy
    def concordance(self) -> float:
        """Harrell's C on the training rows, over pairs within a stratum."""
        loss = self._loss
        return float(loss.times.concordance(self.linear[None], loss.weights)[0])

    @lazy
    def hazard_ratios(self) -> pd.Series:
        """The selected columns' hazard ratios, per unit of each."""
        return self._ratios

    @lazy
    def baseline_cumulative_hazard(self) -> pd.DataFrame:
        """The cumulative hazard at the columns' means, with a column per stratum.

        A table of over five million cells is sparse: each stratum has values at its own
        event times alone, and NaN at the others.
        """
        baseline, labels = self._baseline, self._stratum_labels
        times = pd.Index(np.unique(baseline.time), name="time")
        if times.size * labels.size > LARGEST_DENSE_TABLE:
            return _sparse_table(baseline, times, labels)
        logs = [
            baseline.log_cumulative(k, times.to_numpy()) for k in range(len(labels))
        ]
        return pd.DataFrame(np.exp(logs).T, times, labels)

    def predict_survival(
        self,
        new: Any = None,
        times: ArrayLike | None = None,
        *,
        genotypes: Any = None,
        strata: Any = None,
        offset: Any = None,
        selected_only: bool = False,
    ) -> pd.DataFrame:
        """Return survival probabilities, with a row per time and a column per subject.

        Parameters
        ----------
        new : DataFrame or array, optional
            The subjects; the training rows by default. One gives NaN where `predict`
            does, and in a stratum that the fit has not seen.
        times : array_like, optional
            By default, every time at which a training row had an event. A curve stays
            level after its stratum's last event.
        strata, offset : array or str, optional
            The new rows' values, if the model has them. By default, the columns
            whose names the model was given.
        genotypes, selected_only
            As in `predict`.
        """
        per_row = {"strata": strata, "offset": offset, "genotypes": genotypes}
        check_prediction(new, "mean", per_row)
        if not has_new_rows(new, per_row):
            firsts = self.model.design.firsts
            linear, codes = self.linear[firsts], self._loss.times.strata[firsts]
            return self._curves(linear, codes, self.resid.index, times)
        rows, linear = self._read_new(new, per_row, selected_only)
        codes = rows.per_row.get("strata", np.zeros(linear.size, np.int64))
        return self._curves(linear, codes, rows.index, times)

    def plot_survival(
        self,
        new: Any = None,
        *,
        genotypes: Any = None,
        strata: Any = None,
        offset: Any = None,
        selected_only: bool = False,
        labels: Labels = None,
        ax: Any = None,
    ) -> Any:
        """Draw predicted survival curves, and return the figure.

        There is a curve for each row of `new`, or without it, for the mean linear
        predictor of each stratum.

        Parameters
        ----------
        new, genotypes, strata, offset, selected_only
            As in `predict_survival`.
        labels : mapping, optional
            The text to print for the response, or for a curve's row or stratum.
        ax : Axes, optional
        """
        per_row = {"strata": strata, "offset": offset, "genotypes": genotypes}
        check_prediction(new, "mean", per_row)
        if not has_new_rows(new, per_row):
            names = self._stratum_labels
            curves = self._curves(self._stratum_means, np.arange(len(names)), names)
        else:
            curves = self.predict_survival(new, selected_only=selected_only, **per_row)
        naming = self.model.design.naming.labelled(labels)
        curves = curves.set_axis([naming.labels.get(n, n) for n in curves], axis=1)
        return plot_survival(
            curves, xlabel=naming.column(self.model.endog_names), ax=ax
        )

    def _facts(self) -> Facts:
        response, rows, *others = super()._facts()
        n_strata = len(self._stratum_labels)
        return [
            response,
            rows,
            ("Events", self.n_events),
            ("Strata", n_strata if n_strata > 1 else None),
            ("Ties", self.model.ties.capitalize()),
            *others,
        ]

    def _fit_facts(self) -> Facts:
        _, *criteria = super()._fit_facts()
        return [
            ("Concordance", self.concordance),
            ("Log partial likelihood", self.llf),
            *criteria,
        ]

    @property
    def _ratio_name(self) -> str:
        return "hazard ratio"

    @lazy
    def _baseline(self) -> BaselineHazard:
        return self._loss.baseline_hazard(self.linear - self._loss.offset)

    @lazy
    def _stratum_means(self) -> Floats:
        codes, weights = self._loss.times.strata, self._loss.weights
        return np.bincount(codes, weights * self.linear) / np.bincount(codes, weights)

    @property
    def _stratum_labels(self) -> pd.Index:
        levels = self.model.design.recipe.option_levels.get("strata", ["all"])
        return pd.Index(levels, tupleize_cols=False)

    def _curves(
        self, linear: Floats, codes: Ints, labels: pd.Index, asked: Any = None
    ) -> pd.DataFrame:
        times = reached = events = np.unique(self._baseline.time)
        if asked is not None:
            times = np.atleast_1d(np.asarray(asked, dtype=float))
            if times.ndim != 1 or np.isnan(times).any():
                raise ValueError("times must be a list of numbers, with none missing")
            reached = raise_to_ties(times, events)
        values = np.full((linear.size, times.size), np.nan)
        for code in np.unique(codes[codes >= 0]):
            rows = codes == code
            logs = linear[rows, None] + self._baseline.log_cumulative(code, reached)
            values[rows] = np.exp(-np.exp(np.minimum(logs, CERTAIN_DEATH)))
        return pd.DataFrame(values.T, pd.Index(times, name="time"), labels, copy=False)


def _sparse_table(
    baseline: BaselineHazard, times: pd.Index, labels: pd.Index
) -> pd.DataFrame:
    """Return each stratum's cumulative hazard at its own event times."""
    places, columns = times.searchsorted(baseline.time), {}
    bounds = baseline.stratum.searchsorted(np.arange(labels.size + 1))
    for k in range(labels.size):
        own, column = slice(*bounds[k : k + 2]), np.full(times.size, np.nan)
        column[places[own]] = np.exp(baseline.log_cumulative(k, baseline.time[own]))
        columns[k] = pd.arrays.SparseArray(column)
    table = pd.DataFrame(columns, times, copy=False)
    table.columns = labels
    return table
