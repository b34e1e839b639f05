"""What the path engine is asked to solve."""

from dataclasses import dataclass, replace

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.losses.base import Loss
from robustsparse.matrices import Matrix
from robustsparse.penalties import Penalty


@dataclass(frozen=True, eq=False)
class Problem:
    """A loss and a penalty on the columns of a matrix.

    `penalty_weights` has one value per column, 0 for no penalty. `groups` gives each
    column's group as an integer; a group has its penalised columns' mean weight.
    `intercept` centres the columns, so it is also true for a loss that ignores shifts.
    `clusters` numbers the sets of dependent rows, which only inference looks at.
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

    def on_rows(self, shares: Bools | Floats) -> "Problem":
        """Return this problem on a share of each row, standardised afresh.

        For several penalties on one fold, `replace` the penalty of the result: problems
        with the same loss object share their preparation.
        """
        loss = self.loss.on_rows(shares)
        return replace(self, loss=loss, parent=self.parent or self.loss)
