"""A matrix whose rows are mixed by a linear map as they are read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.matrices.base import Matrix, columns_in_use
from robustsparse.matrices.column_stats import CANCELLATION, ColumnStats, Scaling
from robustsparse.matrices.dense import DenseMatrix
from robustsparse.matrices.tiling import batches, run, strips
from robustsparse.records import lazy
from robustsparse.runtime.memory import require_room

# Columns that are dear to rotate are kept, if they have at most so many entries.
LARGEST_KEPT = 2**26
# A column with less than this share of its length left is constant.
VANISHED = 1e-7
# The entries of the columns that a Gram matrix is formed from at a time.
GRAM_BATCH = 2**23


class RowMap(Protocol):
    """A linear map of vectors with an entry per row, which lie along the last axis."""

    def forward(self, vectors: Floats) -> Floats:
        """Return new vectors, mapped."""

    def backward(self, vectors: Floats) -> Floats:
        """Return new vectors, mapped by the transpose."""


class Whitener(RowMap, Protocol):
    """A map that can also measure vectors without mapping them."""

    def squares(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return two numbers for each, whose difference is its mapped square."""


class RotatedColumns:
    """The columns of a matrix under a `rotation`, which all of its whitenings share.

    They have unit variance before it, and are centred only if there is an intercept.
    """

    def __init__(
        self, matrix: Matrix, rotation: RowMap, centered: bool, is_dear: bool
    ) -> None:
        self.matrix, self.rotation, self.centered = matrix, rotation, centered
        self.shift = matrix.center / matrix.scale * (not centered)
        self.are_kept = is_dear and matrix.shape[0] * matrix.shape[1] <= LARGEST_KEPT

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        parts = self.matrix, self.rotation, self.centered, self.are_kept
        return RotatedColumns, parts

    def columns(self, index: Ints) -> Floats:
        """Return some columns, a row for each."""
        return self._kept.source.T[index] if self.are_kept else self._rotated(index)

    def correlate(self, vectors: Floats) -> Floats:
        """Return the products of some vectors with every column."""
        if not self.are_kept:
            vectors = self.rotation.backward(vectors)
            totals = vectors.sum(axis=1, keepdims=True)
            return self.matrix.correlate(vectors) + totals * self.shift
        return self._kept.correlate(vectors)

    def multiply(self, index: Ints, coefs: Floats) -> Floats:
        """Return combinations of some columns, one for each row of `coefs`."""
        spread = np.zeros((len(coefs), self.matrix.shape[1]))
        spread[:, index] = coefs
        product = self.matrix.multiply(spread) + (spread @ self.shift)[:, None]
        return self.rotation.forward(product)

    def _rotated(self, index: Ints) -> Floats:
        block = self.matrix.columns(index)
        if not self.centered:
            block += self.shift[index, None]
        return self.rotation.forward(block)

    @lazy
    def _kept(self) -> DenseMatrix:
        n, p = self.matrix.shape
        rotated = np.empty((p, n))

        def fill(index: Ints) -> None:
            rotated[index] = self._rotated(index)

        run(fill, batches(np.arange(p), n), n * n * p)
        kept = DenseMatrix(rotated.T)
        kept.adopt(Scaling(np.zeros(p), np.ones(p)))
        return kept


class WhitenedMatrix(Matrix):
    """The matrix T X, where T is the columns' rotation and then a `whitener`.

    `mean` and `sd` are those of the whitened `rotated` columns, as `measure` finds
    them. If those are centred, T must multiply a constant vector by `level`.
    """

    def __init__(
        self,
        rotated: RotatedColumns,
        whitener: Whitener,
        level: float,
        mean: Floats,
        sd: Floats,
    ) -> None:
        self.rotated, self.whitener, self.level = rotated, whitener, level
        self.mean, self.sd = mean, sd
        self._factor = (sd > 0) / np.where(sd > 0, sd, 1.0)
        self.source, self.shape = rotated.matrix.source, rotated.matrix.shape
        self.missing_code, self.passes, self.gathers = None, 0, 0
        self.has_cheap_passes = rotated.matrix.has_cheap_passes

    @lazy
    def stats(self) -> ColumnStats:
        """The description of the whitened columns, in the units of X."""
        own, constant = self.rotated.matrix.stats, self.sd == 0
        center = own.scale * self.mean + self.level * self.rotated.centered * own.center
        scale = np.where(constant, 1.0, own.scale * self.sd)
        return replace(own, center=center, scale=scale, constant=constant)

    def changed(self) -> bool:
        """Tell, by one pass, whether X has been edited since it was first read."""
        return self.rotated.matrix.changed()

    def columns(self, index: Ints) -> Floats:
        """Return Z[:, index].T."""
        index = np.asarray(index, dtype=np.int64)
        self.gathers += 1
        block = self.whitener.forward(self.rotated.columns(index))
        block -= self.mean[index, None]
        block *= self._factor[index, None]
        return block

    def multiply(self, coefs: Any) -> Floats:
        """Return coefs @ Z.T for dense or CSR `coefs`."""
        index, block = columns_in_use(coefs)
        block = block * self._factor[index]
        product = self.whitener.forward(self.rotated.multiply(index, block))
        return product - (block @ self.mean[index])[:, None]

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the mean and SD of Z under each row of weights, which sums to 1."""
        if np.ptp(weights) > 0:
            return super().moments(weights)
        sd = np.tile(np.sign(self.sd), (len(weights), 1))
        return np.zeros_like(sd), sd

    def take_rows(self, rows: Ints | Bools) -> Matrix:
        """Return some rows. Each depends on all of X, so they come from a copy."""
        return self._copy.take_rows(rows)

    def column_sums(self) -> Floats:
        """Return the table of sums that `ColumnSums` defines."""
        return self._copy.column_sums()

    def power_sums(self, weights: Floats) -> Floats:
        """Return weights @ Z and weights @ Z**2, stacked."""
        blocks = map(self.columns, batches(np.arange(self.shape[1]), self.shape[0]))
        return np.concatenate([[weights @ z.T, weights @ z.T**2] for z in blocks], -1)

    def labelled_gram(
        self, extra: Floats, weights: Floats | None, labels: Ints | None, count: int
    ) -> Floats:
        """Return `gram` for `count` labels, of which some may have no rows."""
        n, p = self.shape
        grams = np.empty((count, p + len(extra), p + len(extra)))
        parts = strips(p, GRAM_BATCH // n)
        for part in [*parts, slice(p, None)]:
            block = self.columns(np.arange(p)[part]) if part.stop else extra
            for label, gram in enumerate(grams):
                own = block if weights is None else block * weights
                own = own if labels is None else own * (labels == label)
                gram[part, p:] = own @ extra.T
                if not part.stop:
                    gram[p:, :p] = gram[:p, p:].T
                else:
                    gram[part, :p] = (
                        self._correlate(own) if parts[1:] else own @ block.T
                    )
        return (grams + grams.transpose(0, 2, 1)) / 2

    def _gather(self, index: Ints) -> Floats:
        return self.columns(index) * self.scale[index, None] + self.center[index, None]

    def _correlate(self, vectors: Floats) -> Floats:
        product = self.rotated.correlate(self.whitener.backward(vectors))
        product -= vectors.sum(axis=1, keepdims=True) * self.mean
        return np.multiply(product, self._factor, out=product)

    def _combine(self, index: Ints, slopes: Floats, fill: Floats | None) -> Floats:
        return slopes @ self._gather(index)

    @lazy
    def _copy(self) -> Matrix:
        n, p = self.shape
        require_room(n, p, "Whitening", remedy="Use fewer rows or columns.")
        copy = np.empty((p, n))
        for index in batches(np.arange(p), n):
            copy[index] = self._gather(index)
        return DenseMatrix(copy.T)


def measure(rotated: RotatedColumns, whiteners: Sequence[Whitener]) -> Floats:
    """Return each whitener's column means and SDs, from one reading of the columns."""
    n, p = rotated.matrix.shape
    found = np.empty((len(whiteners), 2, p))
    averages = [whitener.backward(np.full((1, n), 1 / n))[0] for whitener in whiteners]

    def fill(index: Ints) -> None:
        block = rotated.columns(index)
        for whitener, average, out in zip(whiteners, averages, found, strict=True):
            mean, (whole, removed) = block @ average, whitener.squares(block)
            variance = (whole - removed) / n - mean**2
            (unsure,) = (variance < CANCELLATION * whole / n).nonzero()
            variance[unsure] = whitener.forward(block[unsure]).var(axis=1)
            variance[variance < VANISHED**2 * whole / n] = 0.0
            out[:, index] = mean, np.sqrt(variance)

    run(fill, batches(np.arange(p), 4 * n), 8 * n * p * len(whiteners))
    return found
