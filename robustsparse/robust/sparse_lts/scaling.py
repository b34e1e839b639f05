"""Standardising a problem so that bad rows have no say in it."""

from dataclasses import dataclass, replace

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.linalg.medians import NORMAL_MAD, median_and_sd, medians, spreads
from robustsparse.matrices import as_matrix
from robustsparse.path.basis import Basis, make_basis
from robustsparse.path.blocks import NO_COLUMNS, Block
from robustsparse.path.problem import Problem
from robustsparse.penalties.regularizer import Groups

# Cells this many robust SDs from their column's median do not count in its scale.
OUTLYING_CELL = 3.0
# A row is remote if its length is this many robust SDs above the median length.
REMOTE_ROW = 4.0
# Predictors are drawn in to this many scales; beyond it, gradients lose their digits.
FARTHEST = 1e6
# No fit comes near a response this far out, and its square is still in range.
FARTHEST_RESPONSE = 1e60


@dataclass(frozen=True, eq=False)
class RobustlyScaled:
    """A problem's data in robust units.

    The block has a column of ones first if there is an intercept, and then the basis's
    columns `index`. The response is (y - offset - `level`) / `unit`. `problem` has a
    matrix without the wild cells, whose centre and scale are those of the coefficients.
    """

    problem: Problem
    basis: Basis
    index: Ints
    block: Block
    response: Floats
    level: float
    unit: float

    def remote_rows(self) -> Bools:
        """Return the rows that are far out in the continuous columns."""
        dense = self.block.columns.dense
        continuous = np.mean(dense == medians(dense)[:, None], axis=1) < 0.5
        lengths = np.sqrt(np.square(dense[continuous]).sum(axis=0))
        middle, spread = median_and_sd(lengths)
        return lengths > max(middle + REMOTE_ROW * spread, 1.5 * middle)

    def on_rows(self, rows: Ints) -> "RobustlyScaled":
        """Return some rows, in the same units."""
        dense = self.block.columns.dense.take(rows, axis=1)
        block = self.block._replace(columns=NO_COLUMNS._replace(dense=dense))
        return replace(self, block=block, response=self.response[rows])


def scale_robustly(problem: Problem) -> RobustlyScaled:
    """Standardise each column as if its wild cells were at its median."""
    nobs, size = problem.matrix.shape
    raw = problem.matrix.raw_columns(np.arange(size))
    # The upper median would let a column's sign decide which cells are wild.
    middle = np.median(raw, axis=1, keepdims=True)
    deviations = raw - middle
    limit = OUTLYING_CELL / NORMAL_MAD * spreads(deviations)[:, None]
    cleaned = as_matrix(np.where(np.abs(deviations) > limit, middle, raw).T)
    del deviations
    problem = replace(problem, matrix=cleaned)
    basis = make_basis(problem)
    index = basis.arrange(basis.usable.nonzero()[0])

    z = raw[index]
    z -= cleaned.center[index, None]
    reach = FARTHEST * cleaned.scale[index, None]
    z.clip(-reach, reach, out=z)
    z *= cleaned.scaling.factor[index, None]
    ones = int(problem.intercept)
    dense = np.vstack([np.ones((ones, nobs)), basis.columns(z, index)])

    target = (problem.loss.response - problem.loss.offset)[None]
    level = float(medians(target)[0]) * ones
    unit = float(spreads(target - level)[0]) / NORMAL_MAD
    farthest = FARTHEST_RESPONSE * unit
    response = (target[0] - level).clip(-farthest, farthest) / unit

    width, l1_weight, l2_weight, _, _ = basis.groups(index)
    groups = Groups(
        np.concatenate([np.ones(ones, np.int64), width]),
        np.concatenate([np.zeros(ones), l1_weight / unit]),
        np.concatenate([np.zeros(ones), l2_weight]),
        np.full(len(dense), -np.inf),
        np.full(len(dense), np.inf),
    )
    block = Block(NO_COLUMNS._replace(dense=dense), groups, True)
    return RobustlyScaled(problem, basis, index, block, response, level, unit)
