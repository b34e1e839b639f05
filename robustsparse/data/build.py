"""From a user's arguments to a design."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Ints
from robustsparse.data.design import Design
from robustsparse.data.dosages import find_dosages
from robustsparse.data.formula.coding import Coding
from robustsparse.data.formula.factors import Factor
from robustsparse.data.formula.reading import Formula, ParsedFormula, as_written
from robustsparse.data.formula.terms import TermCoder
from robustsparse.data.frames import convert, convert_all
from robustsparse.data.identifiers import (
    find_empty_columns,
    refuse_identifier,
    warn_of_counters,
)
from robustsparse.data.layout import Layout
from robustsparse.data.messages import listing, show
from robustsparse.data.per_row import RowOptions, code_response, split_totals
from robustsparse.data.recipe import Recipe
from robustsparse.data.rows import GivenRows
from robustsparse.data.table import ModelFrame, is_table
from robustsparse.data.values import Vector, as_array, as_numbers
from robustsparse.exceptions import warn
from robustsparse.matrices import Matrix, as_matrix, keep_rows

Intercept = bool | Literal["absorbed"]
Response = Literal["numeric", "binary", "classes"]


def build_design(
    endog: Any,
    exog: Any,
    *,
    intercept: Intercept = True,
    missing: str = "raise",
    missing_code: float | None = None,
    per_row: Mapping[str, Any] | None = None,
    response: Response = "numeric",
    genotyped: Bools | None = None,
) -> Design:
    """Check a model's data and return it as numbers and names.

    Parameters
    ----------
    endog, exog : array_like
        The response and the predictors, or a `Formula` and its data.
    intercept : bool or "absorbed"
        "absorbed" is for a model that has no intercept because a shift changes
        nothing in it. Its factors still lose their reference level.
    missing : {"raise", "drop"}
        What to do with incomplete rows.
    missing_code : float or False, optional
        A value of the predictors that stands for their column's mean. False says that
        every value is meant, even one that looks like a code for a missing call.
    per_row : mapping, optional
        Options with a value per row, by name. None means not given.
    response : {"numeric", "binary", "classes"}
        A binary response has two classes, of which the later is the event; or it is
        two columns, which count events and other outcomes.
    genotyped : ndarray of bool, optional
        The rows that have genotypes, if the caller will add those as further columns.
        The other rows are left out.
    """
    if missing not in ("raise", "drop"):
        raise ValueError(f'missing must be "raise" or "drop", not {missing!r}.')
    if not isinstance(intercept, bool | np.bool_) and intercept != "absorbed":
        raise TypeError(f"intercept must be True or False, not {intercept!r}.")
    if missing_code is not None and not isinstance(missing_code, Real):
        raise TypeError(f"missing_code must be a number, not {missing_code!r}.")
    given = {name: v for name, v in (per_row or {}).items() if v is not None}
    exog, endog, *values = convert_all([exog, endog, *given.values()])
    given = dict(zip(given, values, strict=True))
    code = None if missing_code is False else missing_code
    builder = _Builder(intercept, missing, code, missing_code is False, given, response)
    builder.genotyped = genotyped
    if isinstance(endog, Formula):
        return builder.from_formula(endog, exog)
    if isinstance(endog, str):
        raise TypeError(f"endog is the text {endog!r}; for a formula use from_formula.")
    if isinstance(exog, pd.Series):
        exog = exog.to_frame("x1" if exog.name is None else exog.name)
    if is_table(exog):
        return builder.from_table(endog, ModelFrame(exog))
    return builder.from_array(
        endog, np.empty((len(endog), 0)) if exog is None else exog
    )


@dataclass(eq=False, repr=False)
class _Builder:
    """The steps from each kind of input to a design, and what they have found."""

    intercept: Intercept
    missing: str
    missing_code: float | None
    takes_codes: bool  # Whether -127 among dosages is meant.
    given: dict[str, Any]
    response: Response
    rows: GivenRows = field(init=False)
    options: RowOptions = field(init=False)
    kept: Ints = field(init=False)  # The positions of the rows to fit.
    responses: list[tuple[str, Vector]] = field(init=False)  # The left side, by name.
    genotyped: Bools | None = None
    formula: str | None = None
    booleans: frozenset[int] = frozenset()
    empty_columns: tuple[Any, ...] = ()

    def from_array(self, endog: Any, exog: Any) -> Design:
        matrix = as_matrix(as_array(exog), self.missing_code)
        self._read_endog(endog, GivenRows(matrix.shape[0], None))
        self.rows.inspect_matrix(matrix, None)
        self._keep_rows(matrix.shape[1])
        if len(self.kept) < self.rows.n:
            matrix = keep_rows(matrix, self.kept)
        return self._finish(matrix, Layout(matrix.shape[1]))

    def from_table(self, endog: Any, table: ModelFrame) -> Design:
        if table.outside:
            raise ValueError(
                f"exog[{show(next(iter(table.outside)))}] is not one column."
            )
        self._read_endog(endog, table.rows)
        labels, every = table.labels, range(len(table.labels))
        plain = [j for j in every if table.holds_numbers(j, or_booleans=True)]
        others = sorted(set(every).difference(plain))
        factors = [Factor(str(labels[j]), labels[j]) for j in others]
        coding = Coding([labels[j] for j in plain], factors)
        block = coding.inspect(table, self.missing_code)
        self._keep_rows(len(labels))
        terms = [(v,) for v in np.argsort(plain + others).tolist()]
        spellings = [labels[j] for j in plain + others]
        return self._code(coding, terms, spellings, table, block, set(labels))

    def from_formula(self, formula: Formula, data: Any) -> Design:
        table = ModelFrame(data)
        if formula.subset is not None:
            table.rows.select(formula.subset)
        self._read_options(table.rows, table)
        # A Series such as data.status == 2 still has the name of its column.
        reserved = [name for names in self.options.names.values() for name in names]
        parsed = ParsedFormula(formula, table, [*reserved, *self.empty_columns])
        if self.intercept != "absorbed":
            self.intercept = bool(self.intercept and parsed.intercept)

        keys: Any = dict.fromkeys(key for term in parsed.terms for key in term)
        booleans = self._lone_booleans(parsed.terms, table)
        plain = [
            k
            for k in keys
            if isinstance(k, int) and table.holds_numbers(k, or_booleans=k in booleans)
        ]
        number: dict[Any, int] = {key: i for i, key in enumerate(plain)}
        others = [key for key in keys if key not in number]
        number.update({key: len(plain) + i for i, key in enumerate(others)})
        coding = Coding(
            [table.labels[j] for j in plain], [parsed.factor(key) for key in others]
        )
        for response in parsed.responses:
            response.inspect(table)
        block = coding.inspect(table, self.missing_code)
        implicit = {table.labels[j] for j in parsed.implicit}
        if 0 < len(empty := find_empty_columns(table, implicit)) < len(keys):
            self.empty_columns = empty  # Read again, as if the dot had no such columns.
            return self.from_formula(formula, data)
        _warn_of_withheld_predictor(self.given.get("weights"), parsed, table)
        inputs = {*parsed.response_inputs, *coding.plain, *coding.factor_inputs}
        n_inputs = len(inputs - self.options.named) + len(self.options.titles)
        self.kept = kept = table.rows.keep(self.missing, n_inputs)
        self.responses = [
            (r.name, r.as_response(table, kept)) for r in parsed.responses
        ]
        self._drop_empty_totals()
        if implicit:
            warn_of_counters(block, coding.plain, implicit, self.kept)
        terms = [tuple([number[key] for key in term]) for term in parsed.terms]
        spellings = [parsed.spelling(key) for key in number]
        self.booleans = frozenset(number[key] for key in booleans)
        self.formula = formula.text
        return self._code(coding, terms, spellings, table, block, implicit)

    def _lone_booleans(self, terms: list[Any], table: ModelFrame) -> set[int]:
        """Return the boolean columns that are their own dummies, so need no factor."""
        if not self.intercept or self.missing_code in (0, 1):
            return set()
        crossed = {key for term in terms if len(term) > 1 for key in term}
        booleans = {
            j
            for j, dtype in enumerate(table.dtypes)
            if dtype.kind == "b" and not isinstance(dtype, pd.SparseDtype)
        }
        return (booleans - crossed).intersection(term[0] for term in terms)

    def _read_options(self, rows: GivenRows, table: ModelFrame | None) -> None:
        if self.genotyped is not None:
            rows.wanted &= self.genotyped
        self.rows, self.options = rows, RowOptions(self.given, rows, table)

    def _read_endog(self, endog: Any, rows: GivenRows) -> None:
        columns = [endog]
        if self.response == "binary" and np.shape(endog)[1:] == (2,):
            endog = convert(endog)
            labelled = isinstance(endog, pd.DataFrame)
            columns = (
                [c for _, c in endog.items()] if labelled else [*np.transpose(endog)]
            )
        columns = [rows.pair(column, "endog") for column in columns]
        self._read_options(rows, None)
        self.responses = []
        for k, values in enumerate(columns, start=1):
            name = getattr(values, "name", None)
            title = "endog" if name is None else f"endog {show(name)}"
            title = f"column {k} of {title}" if columns[1:] else title
            rows.inspect(values, title)
            unnamed = f"y{k}" if columns[1:] else "y"
            self.responses.append((unnamed if name is None else str(name), values))

    def _keep_rows(self, n_predictors: int) -> None:
        n_inputs = len(self.responses) + len(self.options.titles) + n_predictors
        self.kept = self.rows.keep(self.missing, n_inputs)
        self.responses = [(n, values.take(self.kept)) for n, values in self.responses]
        self._drop_empty_totals()

    def _drop_empty_totals(self) -> None:
        """Set aside totals of no trials, before their levels can get columns."""
        if not self._has_totals:
            return
        counts = [as_numbers(v, f"the response {show(n)}") for n, v in self.responses]
        if (tried := np.flatnonzero(np.any(counts, axis=0))).size:
            self.rows.wanted[np.delete(self.kept, tried)] = False
            self.options.n_zero_weight += self.kept.size - tried.size
            self.responses = [(n, values.take(tried)) for n, values in self.responses]
            self.kept = self.kept[tried]

    @property
    def _has_totals(self) -> bool:
        return len(self.responses) > 1 and self.response == "binary"

    def _code(
        self,
        coding: Coding,
        terms: Sequence[tuple[int, ...]],
        spellings: list[Any],
        table: ModelFrame,
        block: Any,
        implicit: set[Any],
    ) -> Design:
        """Learn the factors, and build the columns of the terms."""
        values, contrasts, kept = [], [], self.kept
        counted = self._has_totals or "freq_weights" in self.given
        for factor in coding.factors:
            learned, contrast = factor.learn(table, kept)
            values.append(learned)
            contrasts.append(contrast)
            if factor.expression is None and factor.column in implicit:
                refuse_identifier(factor, len(kept), counted)
        # A label such as a tuple is spelled out.
        spellings = [s if isinstance(s, str | int) else str(s) for s in spellings]
        coder = TermCoder(coding, spellings, contrasts, len(kept), self.booleans)
        terms = coder.in_patsy_order(terms) if self.formula else terms
        coder.add_terms(terms, intercept=bool(self.intercept))
        if self.missing_code is not None:
            coding.refuse_missing_code(self.missing_code)
        matrix = as_matrix(coding.build(block, values, kept), self.missing_code)
        names = coder.names
        if not matrix.stats.finite.all():
            overflowed = [names[j] for j in np.flatnonzero(~matrix.stats.finite)]
            raise ValueError(f"Infinity in column {listing(overflowed)} of the design.")
        if len(set(names)) < len(names):
            twins = [name for name, times in Counter(names).items() if times > 1]
            raise ValueError(
                f"More than one column of the design is named {listing(twins)}. Rename "
                "the data's columns."
            )
        if coder.term_names == names:
            return self._finish(matrix, Layout(len(names), names), coding)
        by_term = coder.term_names, coder.term_widths
        return self._finish(
            matrix, Layout(len(names), names, None, None, *by_term), coding
        )

    def _place_intercept(self, matrix: Matrix, layout: Layout) -> Layout:
        """Name the intercept. Not any column of ones will do for a formula's."""
        by_name = self.formula and self.intercept is True
        labels = layout.labels
        ones = []
        if self.intercept != "absorbed" and matrix.constant.any():
            ones = np.flatnonzero(matrix.constant & (matrix.center == 1)).tolist()
        named = [j for j in ones if labels and labels[j] in ("const", "Intercept")]
        column = next(iter(named if by_name else named + ones), None)
        if labels and "Intercept" in labels and labels.index("Intercept") != column:
            raise ValueError(
                "A predictor is named 'Intercept', which is the name of the model's "
                "intercept. Rename the column."
            )
        if column is not None:
            name = labels[column] if labels else f"x{column + 1}"
            return replace(layout, intercept=name, intercept_column=column)
        if self.intercept and self.intercept != "absorbed":
            return replace(layout, intercept="Intercept")
        if layout.n_columns == 0 and self.genotyped is None:
            raise ValueError(
                "The model has no intercept and no predictors: there is nothing to fit."
            )
        return layout

    def _finish(
        self, matrix: Matrix, layout: Layout, coding: Coding | None = None
    ) -> Design:
        layout = self._place_intercept(matrix, layout)
        responses, rows, kept = self.responses, self.rows, self.kept
        name = " + ".join(name for name, _ in responses)
        per_row = self.options.take(kept)
        n_dropped = int(np.count_nonzero(rows.wanted)) - len(kept)
        if len(responses) == 1:
            endog, levels = code_response(responses[0][1], name, self.response)
        elif self._has_totals:
            places, endog, counts = split_totals(responses, rows, kept)
            matrix, kept = keep_rows(matrix, places), kept[places]
            per_row = {option: values[places] for option, values in per_row.items()}
            per_row["freq_weights"] = counts * per_row.get("freq_weights", 1.0)
            levels = responses[1][0], responses[0][0]
        else:
            raise ValueError(
                f"The response must be one column, but it is {name!r}. Wrap arithmetic "
                "in I(...). Only a binomial model takes counts of two outcomes."
            )
        plain = np.arange(layout.n_columns)
        plain = plain[np.array(coding.sources, dtype=int) >= 0] if coding else plain
        recipe = Recipe(
            n_columns=layout.n_columns,
            formula=self.formula,
            _coding=coding,
            option_columns=self.options.columns,
            option_levels=self.options.levels,
            missing_code=self.missing_code,
            fill=None if self.missing_code is None else matrix.center,
            dosages=None if self.takes_codes else find_dosages(matrix, plain),
            strata_names=tuple(self.options.names.get("strata", ())),
        )
        return Design(
            endog=endog,
            matrix=matrix,
            layout=layout,
            recipe=recipe,
            endog_name=name,
            endog_levels=levels,
            per_row=per_row,
            given_index=rows.index,
            n_given=rows.n,
            nobs=len(kept),
            kept=kept,
            n_dropped=n_dropped,
            n_zero_weight=self.options.n_zero_weight,
            empty_columns=self.empty_columns,
            has_totals=len(responses) > 1,
            cluster_labels=self.options.cluster_labels,
        )


def _warn_of_withheld_predictor(
    weights: Any, parsed: ParsedFormula, table: ModelFrame
) -> None:
    """Warn if the dot omits x for weights such as 1 / x, where x may be a predictor."""
    if (
        isinstance(weights, pd.Series)
        and parsed.withholds(weights.name)
        and not weights.equals(table.column(weights.name))
    ):
        term = as_written(weights.name)
        warn(
            f"The dot leaves out {show(weights.name)}, as the weights are computed "
            f"from it. Write `+ {term}` to make it a predictor, or `- {term}` to agree."
        )
