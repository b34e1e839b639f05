"""Checks of a Cox fit: whether its hazards are proportional, and its risks true."""

from functools import partial
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd

from robustsparse.data.messages import listing, show
from robustsparse.data.naming import Labels, Naming
from robustsparse.inference.calibration import risk_by
from robustsparse.inference.hazards import (
    TRANSFORMS,
    Drift,
    measure_drift,
    smooth_residuals,
)
from robustsparse.losses.cox.loss import CoxLoss
from robustsparse.losses.cox.survival import raise_to_ties
from robustsparse.records import lazy
from robustsparse.report.numbers import format_probability
from robustsparse.report.plots import canvas
from robustsparse.report.plots.residuals import ResidualPlots
from robustsparse.report.plots.survival import plot_schoenfeld
from robustsparse.report.summary import Facts
from robustsparse.results.calibration import (
    calibration_frame,
    check_calibration,
    draw_calibration,
    held_out,
)
from robustsparse.results.likelihood import LikelihoodResults

# The summary runs the test if each column has so many events, and if that takes no
# more than this many products. It has a note if the global p-value is under the level.
EVENTS_PER_COLUMN, LARGEST_TEST, NOTED_LEVEL = 5, 1e9, 0.01
# A cumulative hazard of e^7 already leaves a survival of exactly zero.
CERTAIN_DEATH = 7.0


class CheckedHazardsResults(LikelihoodResults):
    """The members of a Cox fit that check it against its data."""

    @lazy
    def n_events(self) -> int:
        """The number of rows that end in an event."""
        return int(self._loss.response @ self._loss.counts)

    @lazy
    def resid(self) -> pd.Series:
        """Martingale residuals: each row's events, less the number expected."""
        loss = self._loss
        return self._by_row(loss.score(self.linear - loss.offset) / loss.weights)

    @lazy
    def resid_deviance(self) -> pd.Series:
        """Martingale residuals, transformed to be nearly symmetric."""
        squares = self._loss.deviance(self.linear - self._loss.offset)
        return self._by_row(np.sqrt(np.maximum(squares, 0))) * np.sign(self.resid)

    def test_proportional_hazards(
        self, transform: str = "km", *, terms: bool = True
    ) -> pd.DataFrame:
        """Test whether each selected effect is constant over time.

        This is the score test of R's ``survival::cox.zph``, for the fit of the selected
        columns without a penalty. Like R's, it takes the rows as independent.

        Parameters
        ----------
        transform : {"km", "rank", "identity", "log"}
            The function of time with which an effect might change. The default is the
            share of rows that have had the event, by Kaplan and Meier's estimate.
        terms : bool
            Test each term's selected columns together, or else each column alone.

        Returns
        -------
        DataFrame
            The chi-squared `statistic`, `df` and `pvalue` of each term, and last those
            of all together, as ``"GLOBAL"``. A small p-value is evidence of a change.
        """
        if transform == "km" and terms and self._usual_hazards_test is not None:
            return self._usual_hazards_test.copy()
        return self._hazards_test(self._drift(transform), terms)

    def plot_proportional_hazards(
        self,
        column: Any = None,
        transform: str = "km",
        *,
        labels: Labels = None,
        ax: Any = None,
    ) -> Any:
        """Draw one column's log hazard ratio over time, and return the figure.

        The dots are scaled Schoenfeld residuals, and the curve is a cubic through them,
        with a 95% band. Under proportional hazards it stays near the dashed line.

        Parameters
        ----------
        column : str, optional
            A selected column. By default, or of a term's columns, the one with the
            least p-value.
        transform : str
            As in `test_proportional_hazards`. It also spaces the times on the axis.
        labels : mapping, optional
            As in `summary`.
        ax : Axes, optional
        """
        design, loss, drift = self.model.design, self._loss, self._drift(transform)
        naming = design.naming.labelled(labels)
        pvalues = self._hazards_test(drift, terms=False)["pvalue"].to_numpy()
        asked = (
            self.support if column is None else design.layout.locate([column], "column")
        )
        if not (places := np.flatnonzero(np.isin(self.support, asked))).size:
            raise ValueError(f"{show(column)} is not selected, so it has no effect")
        k = places[np.nan_to_num(pvalues[places], nan=2).argmin()]
        scale, deaths = design.matrix.scale[self.support[k]], drift.deaths
        residuals = drift.residuals[k] / scale
        weights = loss.weights[deaths], loss.counts[deaths]
        grid, mean, error = smooth_residuals(drift.places, residuals, *weights)
        band = {
            "mean": mean,
            "lower": mean - 1.96 * error,
            "upper": mean + 1.96 * error,
        }
        events = {"time": design.endog[deaths], "place": drift.places}
        return plot_schoenfeld(
            pd.DataFrame({**events, "residual": residuals}),
            pd.DataFrame(band, grid),
            drift.coefs[k] / scale,
            xlabel=naming.column(design.endog_name),
            title=_title(naming, self.selected[k], pvalues[k], pvalues[-1]),
            ax=ax,
        )

    def plot_diagnostics(self, *, labels: Labels = None, ax: Any = None) -> Any:
        """Draw three views of the deviance residuals, and test proportional hazards.

        The last panel is `plot_proportional_hazards`, or if there is no test, the
        residuals in the rows' order. Returns the figure.

        Parameters
        ----------
        labels : mapping, optional
            As in `summary`.
        ax : Axes or sequence of Axes, optional
            Fewer than four get the first of the views.
        """
        resid, linear = self.resid_deviance, self._by_row(self.linear).to_numpy()
        plots = ResidualPlots(resid.to_numpy(), resid.index, "Deviance residual")

        def hazards(ax: Any) -> None:
            self.plot_proportional_hazards(labels=labels, ax=ax)

        last = hazards if 0 < self.df_model < self.n_events else None
        return plots.diagnostics(ax, linear, last, xlabel="Linear predictor")

    def calibration(
        self,
        time: float | None = None,
        *,
        n_groups: int | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Compare held-out risks of an event by some time with those observed.

        Each row is predicted by the fold of cross-validation that left it out, with
        that fold's own baseline hazard. A fit that was not cross-validated runs ten
        folds now. The rows are then grouped by their risk.

        Parameters
        ----------
        time : float, optional
            By default, the median time of the events.
        n_groups : int, optional
            By default ten, or fewer on small data.
        alpha : float
            The intervals' level is ``1 - alpha``.

        Returns
        -------
        DataFrame
            By group: `n`, the mean risk `predicted`, the risk `observed` by Kaplan and
            Meier's estimate, and its interval from `lower` to `upper`. The last three
            are NaN if none of the group was followed for that long.
        """
        check_calibration(self, n_groups, alpha)
        loss, horizon = self._loss, self._horizon(time)
        strata, parts = loss.times.strata, []
        for fold in self._folds():
            training, rows = cast(CoxLoss, fold.training), fold.test
            linear = self.problem.matrix.multiply(fold.coefs)[0]
            baseline = training.baseline_hazard(linear)
            known = np.unique(strata[training.weights > 0])
            levels = np.full(strata.max() + 1, np.nan)
            levels[known] = [baseline.log_cumulative(k, horizon)[0] for k in known]
            logs = (linear + loss.offset)[rows] + levels[strata[rows]]
            risks = -np.expm1(-np.exp(np.minimum(logs, CERTAIN_DEATH)))
            parts.append((rows, (loss.counts - training.counts)[rows], risks))
        held = held_out(self, *map(np.concatenate, zip(*parts, strict=True)))
        entry = self.model.design.per_row.get("entry")
        observe = partial(risk_by, horizon[0], loss.times.time, loss.response, entry)
        return calibration_frame(held, observe, n_groups, alpha)

    def plot_calibration(
        self,
        time: float | None = None,
        *,
        n_groups: int | None = None,
        alpha: float = 0.05,
        label: str = "",
        labels: Labels = None,
        ax: Any = None,
    ) -> Any:
        """Draw `calibration`, and return the figure.

        Parameters
        ----------
        time, n_groups, alpha
            As in `calibration`.
        label : str
            The fit's name in the legend, if several share the axes.
        labels : mapping, optional
            As in `summary`.
        ax : Axes, optional
        """
        design = self.model.design
        frame = self.calibration(time, n_groups=n_groups, alpha=alpha)
        name = design.naming.labelled(labels).column(design.endog_name)
        outcome = f"an event by {name} = {self._horizon(time)[0]:g}"
        return draw_calibration({label: frame}, outcome, alpha, ax)

    def _fit_facts(self) -> Facts:
        test = self._summarised_hazards_test
        pvalue = np.nan if test is None else test["pvalue"].iloc[-1]
        return [*super()._fit_facts(), ("Proportional hazards, p", float(pvalue))]

    def _notes(self) -> list[str]:
        test = self._summarised_hazards_test
        if test is None or not test["pvalue"].iloc[-1] < NOTED_LEVEL:
            return super()._notes()
        pvalues = test["pvalue"].iloc[:-1].sort_values()
        worst = pvalues.index[: max((pvalues < NOTED_LEVEL).sum(), 1)]
        return [
            f"The hazards are not proportional, above all for {listing(worst)}, so the "
            "ratios are averages over time. Look at plot_proportional_hazards(), and "
            "consider strata or splitting the follow-up.",
            *super()._notes(),
        ]

    @property
    def _loss(self) -> CoxLoss:
        return cast(CoxLoss, self.problem.loss)

    @lazy
    def _usual_hazards_test(self) -> pd.DataFrame | None:
        """The default test, if it is sound and cheap enough to run unasked."""
        size = self.df_model
        is_cheap = size * size * self.model.design.nobs <= LARGEST_TEST
        if not (is_cheap and 0 < size * EVENTS_PER_COLUMN <= self.n_events):
            return None
        return self._hazards_test(self._drift("km"), terms=True)

    @property
    def _summarised_hazards_test(self) -> pd.DataFrame | None:
        """The same, unless sampling weights or clusters could overstate it."""
        per_row = self.model.design.per_row
        is_plain = "weights" not in per_row and "clusters" not in per_row
        return self._usual_hazards_test if is_plain else None

    def _drift(self, transform: str) -> Drift:
        if transform not in TRANSFORMS:
            raise ValueError(
                f"transform must be one of {list(TRANSFORMS)}, not {transform!r}"
            )
        if not 0 < self.df_model < self.n_events:
            raise ValueError(
                "the test of proportional hazards needs a selected column, and fewer "
                f"of them than events, but there are {self.df_model:,} and "
                f"{self.n_events:,}"
            )
        problem = self.problem.on_columns(self.support, self.selected_columns)
        start = self.slopes[self.support] * problem.matrix.scale
        entry = self.model.design.per_row.get("entry")
        return measure_drift(problem, start, entry, transform)

    def _hazards_test(self, drift: Drift, terms: bool) -> pd.DataFrame:
        labels = self.model.design.term_of[self.support] if terms else self.support
        sets = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        tests = [drift.test(own) for own in [*sets, np.arange(labels.size)]]
        names = [*(self.selected_terms if terms else self.selected), "GLOBAL"]
        index = pd.Index(names, tupleize_cols=False)
        return pd.DataFrame(tests, index, ["statistic", "df", "pvalue"])

    def _horizon(self, time: Any) -> np.ndarray:
        loss = self._loss
        dead = loss.response > 0
        events = loss.times.time[dead]
        if time is None:
            counts = loss.counts[dead]
            time = float(
                np.quantile(events, 0.5, weights=counts, method="inverted_cdf")
            )
        first, last = events.min(), loss.times.time.max()
        if not (isinstance(time, Real) and first <= float(time) <= last):
            raise ValueError(
                f"time must be a number from the first event, at {first:g}, to the end "
                f"of follow-up, at {last:g}, not {time!r}"
            )
        return raise_to_ties(np.array([float(time)]), np.unique(events))


def _title(naming: Naming, name: Any, own: float, overall: float) -> str:
    def spell(pvalue: float) -> str:
        cell = format_probability(pvalue) or "unknown"
        return f"p < {cell[1:]}" if cell[0] == "<" else f"p = {cell}"

    return (
        f"Proportional hazards: {spell(overall)} overall,\n"
        f"{spell(own)} for {canvas.short(naming.column(name))}"
    )
