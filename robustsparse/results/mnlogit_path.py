"""A multinomial model's fits along a grid of alphas."""

from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Floats
from robustsparse.data import Design
from robustsparse.path.classes.convexity import is_locally_convex
from robustsparse.path.solutions import by_predictor
from robustsparse.records import lazy, record
from robustsparse.results.base import check_prediction, has_new_rows
from robustsparse.results.path import PenalizedPath


def class_index(design: Design) -> pd.Index:
    """Return the labels of the classes, under the response's name."""
    levels = list(design.endog_levels or ())
    return pd.Index(levels, name=design.endog_name, tupleize_cols=False)


@record
class PenalizedMNLogitPath(PenalizedPath):
    """The fits of a penalised multinomial model at descending alphas."""

    @lazy
    def params(self) -> pd.DataFrame:
        """The coefficients on the data's scale, with a row for each alpha and class."""
        layout, (intercepts, slopes) = self.model.design.layout, self._on_data_scale
        slopes = slopes.toarray().reshape(intercepts.size, layout.n_columns)
        values = layout.arrange(intercepts.ravel(), slopes)
        return pd.DataFrame(values, self._pairs, layout.param_names, copy=False)

    @property
    def slopes(self) -> Any:
        """`params` less the intercept, as a sparse array for very wide data."""
        intercepts, slopes = self._on_data_scale
        return by_predictor(slopes, intercepts)

    @lazy
    def convex(self) -> Bools:
        """Whether the objective is locally convex in each fit's selected columns."""
        if not self.problem.penalty.is_convex:
            self.problem.matrix.require_unchanged()
        return is_locally_convex(self.problem, self.solutions)

    def predict(  # type: ignore[override]
        self, new: Any = None, *, which: str = "mean", genotypes: Any = None
    ) -> pd.DataFrame:
        """Predict as the results do, with a column for each alpha and class."""
        per_row = {"genotypes": genotypes}
        check_prediction(new, which, per_row)
        design, intercepts = self.model.design, self._on_data_scale[0]

        def values(linear: Floats) -> Floats:
            linear = linear.reshape(*intercepts.shape, linear.shape[-1])
            linear = linear if which == "linear" else self.inverse_link(linear)
            return np.concatenate(linear).T

        if not has_new_rows(new, per_row):
            linear = self.solutions.linear(design.matrix.require_unchanged())
            return design.label_rows(values(linear), self._pairs)
        rows = design.recipe.read(new, per_row=per_row)
        linear = rows.linear(intercepts, self.slopes)
        return pd.DataFrame(values(linear), rows.index, self._pairs, copy=False)

    @property
    def _pairs(self) -> pd.MultiIndex:
        classes = class_index(self.model.design)
        return pd.MultiIndex.from_product([self._alpha_index, classes])
