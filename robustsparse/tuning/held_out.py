"""Each fold's predictions for its own test rows, from one reading of the matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats, Ints
from robustsparse.losses.base import Loss
from robustsparse.losses.correlated import CorrelatedLoss
from robustsparse.matrices import Matrix
from robustsparse.matrices.dense import DenseMatrix
from robustsparse.matrices.tiling import strips
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import by_predictor, is_full, predict_rows, slice_rows
from robustsparse.runtime.parallel import thread_map

Value = TypeVar("Value")

# With no more entries than this, finding the columns in use costs more than it saves.
SMALL = 2**16
# The predictions for this many rows stay in cache while they are scored.
PIECE_ROWS = 1500
MOST_PIECES = 16


@dataclass(frozen=True, eq=False)
class Fold:
    """A fold's solutions at some alphas, as in a `Solutions`, and the rows to test."""

    training: Loss
    test: Ints
    intercepts: Floats
    coefs: sparse.csr_array

    def tested(self, whole: Loss, rows: Ints) -> Floats:
        """Return the share of some test rows' observations that was held out."""
        if whole.freq_weights is None:
            return np.ones(rows.size)
        return 1 - self.training.counts[rows] / whole.freq_weights[rows]

    def test_weights(self, whole: Loss) -> Floats:
        """Return the weight of each test row's held-out observations."""
        return whole.weights[self.test] * self.tested(whole, self.test)

    @property
    def has_random_part(self) -> bool:
        """Whether the training rows' residuals add to the test rows' predictions."""
        loss = self.training
        return isinstance(loss, CorrelatedLoss) and loss.informs_held_out

    def predict(self, matrix: Matrix) -> Floats:
        """Return the linear predictors of all rows, with any random part."""
        linear = predict_rows(matrix, self.intercepts, self.coefs)
        if self.has_random_part:
            linear += cast(CorrelatedLoss, self.training).random_part(linear)
        return linear

    def take(self, steps: slice) -> "Fold":
        """Return the fold at a run of its alphas."""
        coefs = slice_rows(self.coefs, steps)
        return Fold(self.training, self.test, self.intercepts[steps], coefs)

    def by_predictor(self) -> "Fold":
        """Return the fold with a solution for each class, at each alpha in turn."""
        coefs = by_predictor(self.coefs, self.intercepts)
        return Fold(self.training, self.test, self.intercepts.ravel(), coefs)

    def blend(self, step: int, share: float) -> "Fold":
        """Return two fits: that at `step`, and one a `share` of the way to the last."""
        mix = np.zeros((2, len(self.intercepts)))
        mix[:, step] = 1.0, 1.0 - share
        mix[1, -1] += share
        intercepts, blended = mix @ self.intercepts, sparse.csr_array(mix) @ self.coefs
        return Fold(self.training, self.test, intercepts, blended)


def map_held_out(
    function: Callable[[Fold, Ints, Floats], Value],
    matrix: Matrix,
    folds: Sequence[Fold],
    n_jobs: int | None,
) -> list[Value]:
    """Return `function(fold, rows, linear)` for pieces of each fold's test rows.

    `linear` has a row per alpha, leaves out any offset, and may be overwritten. Any
    classes are on its second axis.
    """
    nobs, size = matrix.shape
    by_rows = matrix.is_sparse or (nobs > size and nobs > PIECE_ROWS)
    if not by_rows and all(is_full(f.coefs) and not f.has_random_part for f in folds):
        slopes = [fold.coefs.data.reshape(-1, size) for fold in folds]
        linears = _by_columns(matrix, folds, np.arange(size), slopes)
        return [function(f, f.test, eta) for f, eta in zip(folds, linears, strict=True)]
    if folds and folds[0].intercepts.ndim > 1:
        whole = {fold.by_predictor(): fold for fold in folds}

        def by_class(flat: Fold, rows: Ints, linear: Floats) -> Value:
            fold = whole[flat]
            return function(fold, rows, linear.reshape(*fold.intercepts.shape, -1))

        return map_held_out(by_class, matrix, list(whole), n_jobs)
    if any(fold.has_random_part for fold in folds):
        return thread_map(
            lambda f: function(f, f.test, f.predict(matrix)[:, f.test]), folds, n_jobs
        )
    if by_rows:
        return _by_rows(function, matrix, folds, n_jobs)
    if nobs * size <= SMALL:
        z = matrix.columns(np.arange(size))
        linears = [f.coefs @ z.take(f.test, 1) + f.intercepts[:, None] for f in folds]
    else:
        linears = _by_columns(matrix, folds, *_slopes_in_use(folds, size))
    return [function(f, f.test, eta) for f, eta in zip(folds, linears, strict=True)]


def predict_held_out(problem: Problem, folds: Sequence[Fold]) -> tuple[Any, ...]:
    """Return the rows that some folds test, their counts and their predictions."""

    def predict(fold: Fold, rows: Ints, linear: Floats) -> tuple[Any, ...]:
        return rows, (problem.loss.counts - fold.training.counts)[rows], linear[0]

    pieces = map_held_out(predict, problem.matrix.require_unchanged(), folds, None)
    return tuple(np.concatenate(part, axis=-1) for part in zip(*pieces, strict=True))


def _by_rows(
    function: Callable[[Fold, Ints, Floats], Value],
    matrix: Matrix,
    folds: Sequence[Fold],
    n_jobs: int | None,
) -> list[Value]:
    in_memory = isinstance(matrix, DenseMatrix)

    def score(fold: Fold) -> list[Value]:
        coefs, step, values = fold.coefs, fold.test.size, []
        if in_memory:
            coefs, step = coefs.toarray(), max(PIECE_ROWS, step // MOST_PIECES)
        for piece in strips(fold.test.size, step):
            part = matrix.take_rows(fold.test[piece])
            part.adopt(matrix.scaling)
            linear = part.multiply(coefs)
            linear += fold.intercepts[:, None]
            values.append(function(fold, fold.test[piece], linear))
        return values

    return [value for values in thread_map(score, folds, n_jobs) for value in values]


def _slopes_in_use(folds: Sequence[Fold], size: int) -> tuple[Ints, list[Floats]]:
    """Return the columns that any fold uses, and each fold's slopes on them."""
    is_used = np.zeros(size, bool)
    for fold in folds:
        is_used[fold.coefs.indices] = True
    (used,), place = is_used.nonzero(), is_used.cumsum() - 1
    slopes = [np.zeros((len(fold.intercepts), used.size)) for fold in folds]
    for coefs, dense in zip((fold.coefs for fold in folds), slopes, strict=True):
        steps = np.arange(len(dense)).repeat(np.diff(coefs.indptr))
        dense[steps, place[coefs.indices]] = coefs.data
    return used, slopes


def _by_columns(
    matrix: Matrix, folds: Sequence[Fold], used: Ints, slopes: Sequence[Floats]
) -> list[Floats]:
    """Gather each column in use once, for all the folds."""
    linears = [np.repeat(f.intercepts[..., None], f.test.size, axis=-1) for f in folds]
    for batch in strips(used.size, matrix.gather_width):
        columns = matrix.columns(used[batch])
        for fold, dense, linear in zip(folds, slopes, linears, strict=True):
            product = dense[:, batch] @ columns.take(fold.test, axis=1)
            linear += product.reshape(linear.shape)
    return linears
