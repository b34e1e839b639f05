"""What the path engine is asked, and what it answers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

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


@dataclass(frozen=True, eq=False)
class Trace:
    """Solutions along a path, one per alpha.

    The linear predictor, less any offset, is `intercepts + matrix.multiply(coefs)`.
    `coefs` and `intercepts` are thus on the scale of the matrix's standardised columns,
    also for a problem without an intercept. `kkt` is relative to `alpha_max`. `stop`
    says why the path has fewer alphas than were asked for. `held_out` is the weighted
    sum of deviances on the rows that a fold lacks, where that needs no pass over them.
    `set_aside` pairs each wild row that was left out with the first alpha without it.
    """

    alphas: Floats
    intercepts: Floats
    coefs: sparse.csr_array
    losses: Floats
    objective: Floats
    kkt: Floats
    converged: Bools
    alpha_max: float
    stop: str | None = None
    held_out: Floats | None = None
    set_aside: tuple[tuple[int, float], ...] = ()

    @property
    def n_selected(self) -> Ints:
        """The number of non-zero slopes at each alpha."""
        return np.diff(self.coefs.indptr).astype(np.int64)

    def take(self, steps: slice | Ints) -> "Trace":
        """Return some of the solutions."""
        arrays: dict[str, Any] = {
            name: values[steps]
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray)
        }
        if isinstance(steps, slice):
            return replace(self, coefs=slice_rows(self.coefs, steps), **arrays)
        return replace(self, coefs=self.coefs[steps], **arrays)

    def padded(self, count: int) -> "Trace":
        """Return at least `count` solutions, by repeating the last if there is one."""
        if not 0 < self.alphas.size < count:
            return self
        return self.take(np.minimum(np.arange(count), self.alphas.size - 1))

    def at(self, step: int) -> "Trace":
        """Return one solution, by its position from zero."""
        return self.take(slice(step, step + 1))


def slice_rows(coefs: sparse.csr_array, steps: slice) -> sparse.csr_array:
    """Return a run of rows, in a third of the time that indexing takes."""
    if steps.stop - steps.start == coefs.shape[0]:
        return coefs
    pointers = coefs.indptr[steps.start : steps.stop + 1]
    entries = slice(pointers[0], pointers[-1])
    return sparse.csr_array(
        (coefs.data[entries], coefs.indices[entries], pointers - pointers[0]),
        shape=(pointers.size - 1, coefs.shape[1]),
    )


def too_many(max_selected: int | None) -> str:
    """Return how the `stop` begins of a path that reached its limit of slopes."""
    return f"more than {max_selected} columns were selected"
