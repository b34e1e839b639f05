"""What the results of every model share."""

from dataclasses import replace
from functools import singledispatch
from os import PathLike
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from robustsparse.archive import zipped
from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.checks import check_level
from robustsparse.data import Design
from robustsparse.data.layout import Names
from robustsparse.data.messages import listing
from robustsparse.data.naming import Labels, Naming
from robustsparse.data.recipe import NewRows
from robustsparse.exceptions import AbsentColumnError
from robustsparse.records import lazy, record
from robustsparse.report.summary import Facts, ShortRepr, Summary, Table, hidden_notes
from robustsparse.results.effects import Joint, draw_effect, effect_frame
from robustsparse.results.estimates import draw_estimates
from robustsparse.results.prediction import Prediction, error_quantiles


class FittedModel(Protocol):
    """What results may know of their model: its design, and its public options."""

    design: Design

    def __getattr__(self, option: str) -> Any: ...


@record
class Results(ShortRepr):
    """A fitted model.

    Attributes
    ----------
    model
        The model that was fitted.
    intercept : float
        On the data's scale; zero if the model has none. In a Cox model it is no
        parameter, and only makes the linear predictor zero at the columns' means.
    slopes : ndarray
        One per column of the design, on the data's scale. `params` has labels.
    linear : ndarray
        The linear predictor of the training rows, with any offset.
    converged : bool
        Whether the solver met its stopping rule.
    """

    model: FittedModel
    intercept: float
    slopes: Floats
    linear: Floats
    converged: bool

    # Whether the fit serves only to find outliers, and so has no standard errors.
    _is_raw: ClassVar[bool] = False

    @lazy
    def params(self) -> pd.Series:
        """The coefficients by name, on the data's own scale."""
        return self.model.design.layout.label(self.intercept, self.slopes)

    @lazy
    def fittedvalues(self) -> pd.Series:
        """The fitted mean of each training row."""
        return self._by_row(self._mean(self.linear))

    @lazy
    def resid(self) -> pd.Series:
        """The response less its fitted mean, for each training row."""
        return self._by_row(self.model.design.endog - self._mean(self.linear))

    @lazy
    def nobs(self) -> int:
        """The number of observations: the rows fitted, or the sum of their counts."""
        return self.model.design.total_count

    @lazy
    def bse(self) -> pd.Series:
        """Standard errors; NaN where the fit has none."""
        return self.params * np.nan

    @lazy
    def tvalues(self) -> pd.Series:
        """Test statistics; NaN where the fit has none."""
        return self.params / self.bse

    @lazy
    def pvalues(self) -> pd.Series:
        """P-values; NaN where the fit has none."""
        return self.params * np.nan

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return intervals at level ``1 - alpha``; NaN where the fit has none."""
        return pd.DataFrame(np.nan, index=self.params.index, columns=[0, 1])

    def predict(
        self,
        new: Any = None,
        *,
        genotypes: Any = None,
        which: str = "mean",
        offset: Any = None,
        selected_only: bool = False,
    ) -> pd.Series:
        """Predict the response.

        Parameters
        ----------
        new : DataFrame or array, optional
            The rows to predict; the training rows by default. A frame's columns
            are matched by name. A row gives NaN if it has a missing value, or a new
            level of a factor that the fit uses.
        genotypes : Genotypes, DataFrame or array, optional
            Those of the new rows, if the model has them. Samples are matched as in
            `from_formula`, and variants by ID and allele. Without `new`, every sample
            is predicted.
        which : {"mean", "linear"}
            The mean response, or the linear predictor.
        offset : array or str, optional
            The new rows' offsets, if the model has them. By default, the column
            whose name the model was given.
        selected_only : bool
            Read only the columns that the non-zero coefficients need. The others may
            be absent or have gaps. An array then holds just the selected columns.
        """
        per_row = {"offset": offset, "genotypes": genotypes}
        return self._predict(new, which, per_row, selected_only)

    def get_prediction(self, new: Any = None, **options: Any) -> Prediction:
        """Predict rows, with intervals for their observations.

        The intervals come from the errors on rows that were held out, so they allow for
        the selection, and assume no distribution.

        Parameters
        ----------
        new : DataFrame or array, optional
            As in `predict`.
        **options
            Those of `predict`, such as `offset`.
        """
        if "which" in options:
            raise TypeError(
                "get_prediction gives the mean response; which is for predict"
            )
        mean = self.predict(new, **options)
        return Prediction(
            predicted_mean=mean,
            quantiles=self._error_quantiles,
            are_ratios=self._errors_are_ratios,
        )

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the summary's numbers, with intervals at level ``1 - alpha``."""
        return coefficient_frame(self, alpha)[self._reported()]

    def summary(
        self, alpha: float = 0.05, *, labels: Labels = None, hide: Names = None
    ) -> Summary:
        """Return the report of this fit, with intervals at level ``1 - alpha``.

        Print it, show it in a notebook, or call its ``as_text``, ``as_html``,
        ``as_latex``, ``as_markdown`` or ``as_csv``.

        Parameters
        ----------
        alpha : float
        labels : mapping, optional
            The text to print for a variable, a term, a column or the response, such as
            ``{"bmi": "Body mass index"}``. A level's key is a pair, such as
            ``("race", 1)``. Names that the fit lacks are ignored.
        hide : name or list of names, optional
            Variables, terms or columns to leave out of the tables, such as fixed
            effects. They stay in the model, and a note names them.
        """
        summary = self._usual_summary if alpha == 0.05 else self._summary_at(alpha)
        if hidden := self.model.design.naming.hidden(hide, self.params.index):
            columns = set[str]().union(*hidden.values())
            tables = [table.without(columns) for table in summary.tables]
            summary = replace(
                summary,
                tables=[table for table in tables if len(table.frame)],
                notes=[*hidden_notes(hidden), *summary.notes],
            )
        if labels is None:
            return summary
        return replace(summary, naming=self._naming.labelled(labels))

    def plot_coefficients(
        self,
        alpha: float = 0.05,
        *,
        standardize: bool = False,
        label: str = "",
        labels: Labels = None,
        hide: Names = None,
        max_rows: int = 30,
        ax: Any = None,
    ) -> Any:
        """Draw the summary's coefficients, less the intercept, and return the figure.

        Parameters
        ----------
        alpha : float
            The intervals' level is ``1 - alpha``.
        standardize : bool
            Draw the effect of one standard deviation of each column, not of one unit.
        label : str
            The fit's name in the legend, if several share the axes.
        labels : mapping, optional
            As in `summary`.
        hide : name or list of names, optional
            As in `summary`.
        max_rows : int
            Of more coefficients than this, draw those with the largest effect of one
            standard deviation.
        ax : Axes, optional
            If they show other fits, this one joins those on shared rows.
        """
        return draw_estimates(
            {label: self},
            alpha,
            ratios=False,
            standardize=standardize,
            labels=labels,
            hide=hide,
            max_rows=max_rows,
            ax=ax,
        )

    def effect(
        self,
        term: Any,
        values: Any = None,
        *,
        reference: Any = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return how the linear predictor changes as one variable does.

        The variable moves in every term that has it. There is a curve for each level of
        a factor that interacts with it, and a number that does is held at its mean. A
        high-breakdown fit gives the effect in its `reweighted` fit, and a mixed model
        that in its fixed part.

        Parameters
        ----------
        term : str
            A variable, or a term such as ``"bs(age, df=5)"``.
        values : array_like, optional
            By default, a factor's levels, or a grid over the training rows' range.
        reference : scalar, optional
            The value at which the effect is zero. By default, a factor's reference
            level, or else the median of the training rows or of `values`.
        alpha : float
            The band's level is ``1 - alpha``.

        Returns
        -------
        DataFrame
            By value, the fit's `effect`, its estimate without a penalty in `debiased`,
            and the band about that, from `lower` to `upper`. The band is pointwise, and
            unlike `conf_int`, it does not allow for a search among the columns.
        """
        return effect_frame(self._efficient, term, values, reference, alpha)

    def plot_effect(
        self,
        term: Any,
        values: Any = None,
        *,
        reference: Any = None,
        alpha: float = 0.05,
        labels: Labels = None,
        ax: Any = None,
    ) -> Any:
        """Draw `effect`, as ratios if the model has those, and return the figure.

        Parameters
        ----------
        term, values, reference, alpha
            As in `effect`.
        labels : mapping, optional
            As in `summary`.
        ax : Axes, optional
        """
        return draw_effect(self._efficient, term, values, reference, alpha, labels, ax)

    def save(self, path: str | PathLike[str], *, remove_data: bool = False) -> None:
        """Write these results as plain data, for `robustsparse.load`.

        A failed save leaves any earlier file as it was. Predictors that are on
        disk or in Dask are not copied into the file.

        Parameters
        ----------
        path : str or path-like
        remove_data : bool
            Leave out the training rows. The summary, the coefficients and the
            prediction of new rows still work.
        """
        zipped.write(as_document(self, remove_data), path)

    # Subclasses extend or replace what follows.

    def _mean(self, linear: Floats) -> Floats:
        """Apply the inverse link."""
        return linear

    def _held_out_errors(self) -> tuple[Floats, Floats] | None:
        """Return errors on rows that a fit has not seen, with their counts.

        None means that the response is not continuous.
        """
        return None

    def _reported(self) -> Bools:
        """Say which of `params` the tables list."""
        return np.ones(len(self.params), dtype=bool)

    @property
    def _tested(self) -> Any:
        """The penalised fit whose tests this one reports, if there is one."""
        return None

    @property
    def _efficient(self) -> "Results":
        """The fit itself, or if it is a raw one, its refit with standard errors."""
        return self

    def _estimate_jointly(self, columns: Ints) -> list[Joint]:
        """Return some columns' estimates and errors, for each class; or nothing."""
        return self._tested._estimate_jointly(columns) if self._tested else []

    def _summary_at(self, alpha: float) -> Summary:
        return replace(self._usual_summary, tables=self._tables(alpha))

    def _title(self) -> str:
        return f"{type(self.model).__name__} results"

    def _headline(self) -> Facts:
        """Return the few facts of the repr. They must cost nothing to get."""
        return [("Observations", self.nobs), ("Converged", self.converged)]

    def _facts(self) -> Facts:
        """Return the facts at the head of the summary, unformatted."""
        design = self.model.design
        facts = [("Response", design.endog_name), ("Observations", self.nobs)]
        if design.n_dropped:
            facts.append(("Incomplete rows dropped", design.n_dropped))
        if design.n_zero_weight:
            facts.append(("Rows with zero weight", design.n_zero_weight))
        if design.empty_columns:
            facts.append(("Empty columns left out", listing(design.empty_columns)))
        if design.matrix.stats.n_filled:
            facts.append(("Missing cells filled", design.matrix.stats.n_filled))
        return [*facts, ("Converged", self.converged)]

    def _tables(self, alpha: float) -> list[Table]:
        return [Table(frame=self.summary_frame(alpha))]

    def _notes(self) -> list[str]:
        return []

    # Shared plumbing.

    @lazy
    def _usual_summary(self) -> Summary:
        return Summary(
            title=self._title(),
            facts=self._facts(),
            tables=self._tables(0.05),
            notes=self._notes(),
            naming=self._naming,
        )

    @property
    def _naming(self) -> Naming:
        """What the tables call the rows, given the columns that they leave out."""
        return self.model.design.naming.dropping(self.params.index[~self._reported()])

    @property
    def _errors_are_ratios(self) -> bool:
        return False

    @lazy
    def _error_quantiles(self) -> Floats | None:
        errors = self._held_out_errors()
        return None if errors is None else error_quantiles(*errors)

    def _predict(
        self, new: Any, which: str, shifts: dict[str, Any], selected_only: bool
    ) -> pd.Series:
        """Predict rows, given the per-row options that shift their linear predictor."""
        check_prediction(new, which, shifts)
        link = np.asarray if which == "linear" else self._mean
        if not has_new_rows(new, shifts):
            return self._by_row(link(self.linear))
        rows, linear = self._read_new(new, shifts, selected_only)
        return pd.Series(link(linear), rows.index)

    def _read_new(
        self, new: Any, per_row: dict[str, Any], selected_only: bool
    ) -> tuple[NewRows, Floats]:
        """Return new rows, and their linear predictor."""
        recipe, slopes = self.model.design.recipe, self.slopes
        if selected_only:
            recipe, columns = recipe.narrow(np.atleast_2d(slopes != 0).sum(axis=0) > 0)
            slopes = slopes[..., columns]
        try:
            rows = recipe.read(new, per_row=per_row)
        except AbsentColumnError as error:
            if selected_only or slopes.all() or not hasattr(self, "selected"):
                raise
            raise AbsentColumnError(
                f"{error} To predict from the selected columns alone, pass "
                "selected_only=True."
            ) from None
        return rows, rows.linear(self.intercept, slopes) + rows.offset

    def _by_row(self, values: Any) -> pd.Series:
        """Label a value for each training row."""
        return self.model.design.label_rows(values)


@singledispatch
def as_document(fit: Any, remove_data: bool) -> dict[str, Any]:
    """Return the fields of a saved file. `robustsparse.saving` registers how."""
    raise TypeError(f"cannot save a {type(fit).__name__}")


def has_new_rows(new: Any, per_row: dict[str, Any]) -> bool:
    """Tell whether a prediction is for other rows than those of the fit."""
    return new is not None or per_row.get("genotypes") is not None


def check_prediction(new: Any, which: str, per_row: dict[str, Any]) -> None:
    """Refuse arguments of `predict` that do not go together."""
    if which not in ("mean", "linear"):
        raise ValueError(f'which must be "mean" or "linear", not {which!r}')
    for option, value in per_row.items():
        if value is not None and not has_new_rows(new, per_row):
            raise ValueError(f"{option} belongs to new rows; pass those too")


def coefficient_frame(
    fit: Any, alpha: float = 0.05, statistic: str = "t"
) -> pd.DataFrame:
    """Tabulate any results in statsmodels' style, less the columns that they lack."""
    columns = inference_columns(fit, alpha, statistic)
    known = {name: x for name, x in columns.items() if not np.isnan(x).all()}
    return pd.DataFrame({"coef": fit.params, **known})


def inference_columns(fit: Any, alpha: float, statistic: str) -> dict[str, Floats]:
    """Return the errors, tests and intervals of any results, under their headings."""
    check_level(alpha)
    lower, upper = np.asarray(fit.conf_int(alpha)).T
    return {
        "std err": np.asarray(fit.bse),
        statistic: np.asarray(fit.tvalues),
        f"P>|{statistic}|": np.asarray(fit.pvalues),
        f"[{alpha / 2:g}": lower,
        f"{1 - alpha / 2:g}]": upper,
    }
