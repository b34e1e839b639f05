"""A design as the high-breakdown solvers see it, and the way back to its own units."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.data import Design
from robustsparse.records import lazy, record
from robustsparse.robust.whitening import Whitened, whiten


@record
class RobustProblem:
    """The columns of a design that are not aliased, and the number of rows to cover.

    Attributes
    ----------
    design : Design
    predictors : (d, n) ndarray
        A copy of the transposed design, without the intercept and aliased columns.
    positions : ndarray
        The position in the design of each of its rows.
    whitened : Whitened
    keep : int
    """

    design: Design
    predictors: Floats
    positions: Ints
    whitened: Whitened
    keep: int

    @classmethod
    def read(cls, design: Design, positions: Ints, keep: Callable[[int], int]) -> Self:
        """Copy and whiten some columns; `keep` gives the rows to cover at a rank."""
        intercept = design.intercept is not None
        predictors = design.matrix.raw_columns(positions)
        whitened, used = whiten(
            predictors, design.endog, intercept=intercept, keep=keep
        )
        return cls(
            design=design,
            predictors=predictors[used] if used.size < positions.size else predictors,
            positions=positions[used],
            whitened=whitened,
            keep=keep(used.size + intercept),
        )

    @lazy
    def is_aliased(self) -> Bools:
        """Which of the parameters belong to columns that the fit leaves out."""
        layout = self.design.layout
        fitted = np.isin(np.arange(layout.n_columns), self.positions)
        return layout.arrange(1.0, fitted) == 0

    @property
    def terms(self) -> Ints:
        """The position of each predictor's term."""
        return self.design.term_of[self.positions]

    def arrange(self, params: Floats) -> Floats:
        """Turn `whitened`'s order of coefficients into the order of `params`."""
        return self.design.layout.arrange(*self._split(params))

    def to_coef(self, params: Floats) -> Floats:
        """Turn coefficients in the order of `params` into a fit for `whitened`."""
        whitened = self.whitened
        intercept, slopes = self.design.layout.split(params)
        first = [intercept] * whitened.intercept
        coef = whitened.to_coef(np.append(first, slopes[self.positions]))
        slopes[self.positions] = 0.0
        if (aliased := np.flatnonzero(slopes)).size:  # Others must do their part.
            part = slopes[aliased] @ self.design.matrix.raw_columns(aliased)
            coef += np.linalg.lstsq(whitened.columns[:-1].T, part / whitened.unit)[0]
        return coef

    def on_data_scale(self, coef: Floats, *, exact: bool) -> dict[str, Any]:
        """Return the `intercept`, `slopes` and `linear` of a fit to `whitened`.

        Of an `exact` fit, a coefficient that adds only rounding error becomes zero.
        """
        whitened = self.whitened
        params = whitened.to_params(coef)
        with np.errstate(over="ignore", invalid="ignore"):
            if exact:
                rounding = whitened.rounding(coef) * whitened.unit
                columns = [1.0] * whitened.intercept + [*self.predictors]
                for j, column in enumerate(columns):
                    if (np.abs(params[j] * column) <= rounding).all():
                        params[j] = 0.0
            intercept, slopes = self._split(params)
            linear = intercept + slopes[self.positions] @ self.predictors
        return {"intercept": float(intercept), "slopes": slopes, "linear": linear}

    def _split(self, params: Floats) -> tuple[Any, Floats]:
        """Turn `whitened`'s order of coefficients into an intercept and slopes."""
        first = int(self.whitened.intercept)
        slopes = np.zeros((*params.shape[:-1], self.design.matrix.shape[1]))
        slopes[..., self.positions] = params[..., first:]
        return params[..., 0] * first, slopes
