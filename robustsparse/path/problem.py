"""What the path engine is asked to solve."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.losses.base import Loss
from robustsparse.matrices import Matrix, as_matrix
from robustsparse.path.solutions import Solutions, by_predictor
from robustsparse.penalties import Penalty


class FirstStage(NamedTuple):
    """The lasso that adaptive weights come from.

    A column's weight is `unit` over the size of its coefficient at `alpha`. `weights`
    has those of one set of rows, or is None until they are fitted.
    """

    alpha: float
    unit: float
    weights: Floats | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """A loss and a penalty on the columns of a matrix.

    `penalty_weights` has one value per column, 0 for no penalty and infinite to keep
    it out. With a `first_stage` they are that stage's. `groups` gives each
    column's group as an integer; a group has its penalised columns' mean weight.
    `intercept` centres the columns, so it is also true for a loss that ignores shifts.
    `clusters` numbers the sets of dependent rows, which only inference looks at.
    `bounds` has two rows, the slopes' lower and upper limits on the data's scale.
    """

    matrix: Matrix
    loss: Loss
    penalty: Penalty
    penalty_weights: Floats
    l1_ratio: float = 1.0
    groups: Ints | None = None
    intercept: bool = True
    standardize: bool = True
    parent: Loss | None = None
    clusters: Ints | None = None
    bounds: Floats | None = None
    first_stage: FirstStage | None = None

    @property
    def is_ridge(self) -> bool:
        """Whether the penalty is a pure ridge, which selects nothing."""
        return self.l1_ratio == 0

    @property
    def allowed(self) -> Bools:
        """Marks the columns that no infinite weight keeps out."""
        return self.penalty_weights < np.inf

    def adapted(self) -> "Problem":
        """Return the plain problem with the weights of any first stage."""
        if self.first_stage is None:
            return self
        assert self.first_stage.weights is not None
        return replace(self, penalty_weights=self.first_stage.weights, first_stage=None)

    def on_rows(self, shares: Bools | Floats) -> "Problem":
        """Return this problem on a share of each row, standardised afresh.

        For several penalties on one fold, `replace` the penalty of the result: problems
        with the same loss object share their preparation.
        """
        loss = self.loss.on_rows(shares)
        stage = self.first_stage and self.first_stage._replace(weights=None)
        return replace(
            self, loss=loss, parent=self.parent or self.loss, first_stage=stage
        )

    def on_columns(self, index: Ints, values: Floats) -> "Problem":
        """Return this problem on some columns, given their `values`, a row for each."""
        return replace(
            self,
            matrix=as_matrix(values.T),
            penalty_weights=self.adapted().penalty_weights[index],
            first_stage=None,
            groups=None if self.groups is None else self.groups[index],
            bounds=None if self.bounds is None else self.bounds[:, index],
        )

    def on_data_scale(self, solutions: Solutions) -> tuple[Floats, sparse.csr_array]:
        """Return the intercepts and the slopes of some solutions."""
        slopes, levels = solutions.coefs.copy(), solutions.intercepts
        slopes.data /= self.matrix.scale.take(slopes.indices, mode="wrap")
        if self.bounds is not None:
            limits = self.bounds.take(slopes.indices, axis=1, mode="wrap")
            slopes.data = snap(slopes.data, *limits)
        if not self.intercept:
            return np.zeros(levels.shape), slopes
        moves = by_predictor(slopes, levels) @ self.matrix.center
        return levels - moves.reshape(levels.shape), slopes


def snap(coefs: Floats, lower: Floats, upper: Floats) -> Floats:
    """Return coefficients to the bounds from which a change of scale has moved them."""
    nudged = coefs * (1 + 1e-14)
    return np.where(nudged > upper, upper, np.where(nudged < lower, lower, coefs))
