"""The results of penalised multinomial logistic regression."""

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.arrays import Bools, Floats
from robustsparse.checks import check_level
from robustsparse.data.messages import listing
from robustsparse.exceptions import warn
from robustsparse.inference.classes.models import ClassModel, read_columns
from robustsparse.inference.classes.table import weigh_classes
from robustsparse.inference.evidence import Evidence
from robustsparse.inference.sandwich import TermTest
from robustsparse.losses.multinomial import Multinomial
from robustsparse.path.classes.convexity import is_locally_convex
from robustsparse.records import lazy, record
from robustsparse.report.plots.residuals import ResidualPlots
from robustsparse.report.summary import Facts, Table
from robustsparse.results.base import check_prediction, has_new_rows, inference_columns
from robustsparse.results.calibration import ClassifierResults
from robustsparse.results.diagnostics import Influence, measure_class_influence
from robustsparse.results.evidence import WIDE_RIDGE_NOTE, evidence_tables, signal_frame
from robustsparse.results.mnlogit_path import class_index
from robustsparse.results.penalized_summary import caveats
from robustsparse.results.prediction import ClassPrediction
from robustsparse.results.variants import (
    relatedness_notes,
    table_with_variants,
    with_variants,
)
from robustsparse.runtime.parallel import own_threads

# The search for runaway coefficients may take this many products in a step.
LARGEST_SEARCH = 2e9
# The joint tests follow the coefficients of the same columns, so they get less room.
MOST_TESTS = 20


@record
class PenalizedMNLogitResults(ClassifierResults):
    """A penalised fit of several classes. Weights count as if their mean were one.

    What other fits give as a Series is here a frame, with a column for each class.
    Coefficients sum to zero over the classes, so the difference of two is the change in
    their log odds. `intercept`, `slopes` and `linear` have a row for each class.
    """

    @lazy
    def classes(self) -> pd.Index:
        """The labels of the classes."""
        return class_index(self.model.design)

    @lazy
    def params(self) -> pd.DataFrame:
        """The coefficients of each column for each class, on the data's own scale."""
        layout = self.model.design.layout
        values = layout.arrange(self.intercept, self.slopes).T
        return pd.DataFrame(values, layout.param_names, self.classes)

    @lazy
    def resid(self) -> pd.DataFrame:
        """For each training row, 1 in its own class, less the fitted probabilities."""
        return self._by_row(self._loss.indicators - self._mean(self.linear))

    def predict(  # type: ignore[override]
        self,
        new: Any = None,
        *,
        which: str = "mean",
        genotypes: Any = None,
        selected_only: bool = False,
    ) -> pd.DataFrame:
        """Predict each class's probability; ``idxmax(axis=1)`` names the likeliest.

        The arguments are those of the other models. `which` is "mean" for the
        probabilities, and "linear" for the linear predictors.
        """
        per_row = {"genotypes": genotypes}
        check_prediction(new, which, per_row)
        link = np.asarray if which == "linear" else self._mean
        if not has_new_rows(new, per_row):
            return self._by_row(link(self.linear))
        rows, linear = self._read_new(new, per_row, selected_only)
        return pd.DataFrame(link(linear).T, rows.index, self.classes)

    def get_prediction(self, new: Any = None, **options: Any) -> ClassPrediction:
        """Predict rows, with the set of classes that each is likely to be among.

        The sets come from rows that were held out, so they allow for the selection. The
        arguments are those of `predict`.
        """
        return ClassPrediction(**vars(super().get_prediction(new, **options)))

    def pred_table(self) -> pd.DataFrame:
        """Count the training rows by their class, down, and their likeliest, across."""
        loss, likeliest = self._loss, np.argmax(self.linear, axis=0)
        counts = (loss.indicators * loss.counts) @ np.eye(loss.n_classes)[likeliest]
        across = self.classes.rename("predicted")
        return pd.DataFrame(counts.astype(np.int64), self.classes, across)

    @property
    def df_model(self) -> int:
        """The number of free slopes: one less than the classes, per selected column."""
        return self.support.size * (self.classes.size - 1)

    @property
    def deviance(self) -> float:
        """Minus twice the log-likelihood."""
        return 2 * self.nobs * float(self.solution.losses[0])

    @lazy
    def null_deviance(self) -> float:
        """The deviance of the classes' shares alone."""
        return 2 * self.nobs * self._loss.null_value()

    @lazy
    def convex(self) -> bool:
        """Whether the objective is locally convex in the selected columns."""
        if self.problem.penalty.is_convex or not self.alpha:
            return True
        self.problem.matrix.require_unchanged()
        return bool(is_locally_convex(self.problem, self.solution)[0])

    @lazy
    def diverging(self) -> pd.Index:
        """The selected columns that separate some rows, and have no finite estimate."""
        slack = 1e-6 * (self.path.alpha_max or 1.0)
        # Where a penalty holds a coefficient back, the gradient is far from zero.
        is_free = np.linalg.norm(self.gradient[:, self.support], axis=0) <= slack
        problem = self.problem
        if problem.bounds is not None:
            is_free &= np.isinf(problem.bounds[:, self.support]).any(axis=0)
        if self._is_shrunk_by_ridge:
            is_free &= problem.penalty_weights[self.support] == 0
        free = self.support[is_free]
        work = self.linear.shape[1] * (free.size * self.classes.size) ** 2
        if not 0 < work <= LARGEST_SEARCH or self.kkt > 1e-6:
            return self.selected[:0]
        columns = read_columns(problem, free)
        ones = np.ones((int(problem.intercept), columns.shape[1]))
        model = ClassModel(self._loss, np.vstack([columns, ones]))
        return self.selected[is_free][model.runaway(self.linear)[: free.size]]

    # Inference, which a refit shares with its original.

    @lazy
    def joint_tests(self) -> pd.DataFrame:
        """For each selected column, the test that it has no effect on any class.

        The frame is like that of `wald_test_terms`, and its p-values allow for the
        search.
        """
        names = self.model.design.names[self._evidence.columns]
        frame = pd.DataFrame(self._column_tests, names, TermTest._fields[1:])
        return frame.astype({"df_constraint": np.int64})

    @lazy
    def signals(self) -> pd.DataFrame:
        """The effects found at the 5% level, each with the columns that could have it.

        The index is the likeliest column. `members` has it and its rivals, and `pvalue`
        is for none of them having an effect on any class.
        """
        evidence, design = self._evidence, self.model.design
        if len(evidence.estimates) < 3:  # Files with one test a column have no signals.
            evidence = cast(Self, self.refit_of or self)._weighed[0]
        return with_variants(signal_frame(evidence, design.names), design)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the numbers on each selected column and class.

        The intervals are at level ``1 - alpha``.
        """
        columns = {"coef": self.params, "debiased": self.debiased}
        columns |= inference_columns(self, alpha, self._statistic_name)
        frame = pd.DataFrame(
            {k: np.ravel(v) for k, v in columns.items()}, self._param_labels
        )
        return frame[self._reported().repeat(self.classes.size)]

    def plot_diagnostics(self, *, ax: Any = None) -> Any:
        """Draw four views of the quantile residuals, and return the figure.

        They are standard normal if the model is right, and large where a row's class
        was unlikely. Fewer than four axes in `ax` get the first of the views.
        """
        leverage = self.get_influence().hat_matrix_diag.to_numpy(), "Leverage"
        plots = ResidualPlots(self._standard_resid(), self.resid.index)
        largest = self.fittedvalues.to_numpy().max(axis=1)
        return plots.diagnostics(ax, largest, leverage, "Largest probability")

    def _standard_resid(self) -> Floats:
        return self._loss.quantile_residuals(self.linear, np.random.default_rng(0))

    def _held_out_errors(self) -> tuple[Floats, Floats]:
        rows, counts, linear = self._held_out()
        return -self._loss.take(rows).log_probability(linear), counts

    @lazy
    def _influence(self) -> Influence:
        return measure_class_influence(self)

    def _checked(self) -> Self:
        if len(self.diverging):
            warn(self._divergence_note(), ConvergenceWarning)
        return self

    def _divergence_note(self) -> str:
        return (
            f"There is no finite estimate for {listing(self.diverging.tolist())}: some "
            "rows are separated from a class. The coefficients shown are where the "
            "likelihood stopped rising measurably. Merge rare levels or classes, or "
            "penalise these columns with a ridge part or the lasso."
        )

    def _fit_facts(self) -> Facts:
        deviances = [("Deviance", self.deviance), ("Null deviance", self.null_deviance)]
        return [("Classes", self.classes.size), *deviances, *super()._fit_facts()]

    def _tables(self, alpha: float) -> list[Table]:
        check_level(alpha)
        if not (shown := self._reported()).any():
            return []
        tables = [self._class_table(shown)]
        tests, evidence, design = self.joint_tests, self._evidence, self.model.design
        if tests["pvalue"].notna().any():
            tests = tests.set_axis(["F", "df", "df denom", "P>F"], axis=1)
            if not design.n_clusters:
                tests = tests.drop(columns="df denom")
            is_free = self.problem.penalty_weights[evidence.columns] == 0
            own, *sets = evidence_tables(tests, is_free, evidence, design.names)
            title = "Joint tests of no effect on any class"
            found = [replace(own, title=title, max_rows=MOST_TESTS, kind="tests")]
            found += [replace(t, title=t.title.split(";")[0]) for t in sets]
            tables += [table_with_variants(table, design) for table in found]
        return tables

    def _class_table(self, shown: Bools) -> Table:
        """Tabulate the coefficients, in order of size if some will not print."""
        coefs = self.params[shown].set_axis(map(str, self.classes), axis=1)
        centred = ", which sum to zero" * (self.problem.bounds is None)
        table = Table(
            frame=coefs, title=f"Coefficients by class{centred}", kind="matrix"
        )
        if table.max_rows is None or len(coefs) <= table.max_rows:
            return table
        design = self.model.design
        sizes = np.linalg.norm(self.slopes, axis=0) * design.matrix.scale
        sizes[self.problem.penalty_weights == 0] = np.inf
        order = np.argsort(-design.layout.arrange(np.inf, sizes)[shown], kind="stable")
        title = f"{table.title}, in order of standardised size"
        return replace(table, frame=coefs.iloc[order], title=title)

    def _notes(self) -> list[str]:
        evidence, design = self._evidence, self.model.design
        notes = [self._divergence_note()] if len(self.diverging) else []
        notes += caveats(self)
        if evidence.columns.size < self.support.size:
            return [*notes, WIDE_RIDGE_NOTE]
        if not evidence.columns.size:
            return [*notes, "No column was selected."]
        if evidence.separating:
            separating = listing(design.names[list(evidence.separating)])
            notes.append(
                "Columns that separate classes in their model have score tests, and no "
                f"estimates by class: {separating}."
            )
        if evidence.aliases:
            aliased = listing(design.names[list(evidence.aliases)])
            notes.append(f"Aliased columns have no test of their own: {aliased}.")
        is_blank = self.joint_tests["pvalue"].isna().to_numpy()
        is_blank = is_blank & ~np.isin(evidence.columns, list(evidence.aliases))
        if design.n_clusters and is_blank.any():
            notes.append(
                "Too few clusters inform a joint test of "
                f"{listing(design.names[evidence.columns[is_blank]])}."
            )
        return notes + relatedness_notes(self.model, design.n_clusters)

    @lazy
    def _weighed(self) -> tuple[Evidence, Floats]:
        problem, settings = self.problem, self.path.settings
        terms = self.model.design.term_of if problem.groups is None else problem.groups
        with own_threads(settings.n_jobs):
            problem.matrix.require_unchanged()
            (shown,) = self._shown_columns.nonzero()
            evidence, tests = weigh_classes(
                problem, self.alpha, shown, terms, settings.cov_type
            )
        return evidence.withholding(self._is_at_bound[:, evidence.columns]), tests

    def _weigh(self) -> Evidence:
        # A file must hold both parts or neither.
        evidence, vars(self)["_column_tests"] = self._weighed
        return evidence

    @lazy
    def _column_tests(self) -> Floats:
        return self.refit_of._column_tests if self.refit_of else self._weighed[1]  # type: ignore[attr-defined]

    @property
    def _joint_evidence(self) -> Evidence:  # type: ignore[override]
        return self._evidence

    @property
    def _loss(self) -> Multinomial:
        return cast(Multinomial, self.problem.loss)

    @property
    def _n_params(self) -> float:
        if self._is_shrunk_by_ridge:
            return self._ridge_df
        has_intercept = self.model.design.intercept is not None
        return self.df_model + has_intercept * (self.classes.size - 1)

    @property
    def _param_labels(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_product([self.params.index, self.classes])

    def _by_param(self, values: Floats) -> pd.DataFrame:
        values = self._arrange(values).reshape(self.params.shape)
        return pd.DataFrame(values, self.params.index, self.classes)

    def _by_row(self, values: Floats) -> pd.DataFrame:
        return self.model.design.label_rows(values.T.copy(), self.classes)
