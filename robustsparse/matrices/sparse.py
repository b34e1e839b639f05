"""SciPy sparse arrays, which stay sparse."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csc_array, csr_array

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.matrices.base import Matrix
from robustsparse.matrices.column_stats import N_SUMS, ColumnSums, row_keys
from robustsparse.matrices.tiling import TILE, strips, sum_over_rows


class SparseMatrix(Matrix):
    """A sparse array, read in strips of columns and centred only in its products.

    A CSC array with sorted, distinct entries is read where it lies. Any other is
    converted to one, once.
    """

    is_sparse = True

    def __init__(self, source: Any, missing_code: float | None = None) -> None:
        super().__init__(source, missing_code)
        if missing_code == 0:
            raise ValueError("missing_code cannot be 0 for a sparse exog")
        stored = csc_array(source)
        if not stored.has_canonical_format:
            stored = stored.copy() if source.format == "csc" else stored
            stored.sum_duplicates()
        self._stored = stored

    def take_rows(self, rows: Ints | Bools) -> Matrix:
        """Return the matrix of some rows, which has its own statistics."""
        return SparseMatrix(self._stored[rows], self.missing_code)

    def sparse_columns(self, index: Ints) -> csc_array:
        """Return Z[:, index] + scaling.sparse_origin[index]."""
        self.gathers += 1
        center, factor = self.scaling.center[index], self.scaling.factor[index]
        block = self._filled(self._stored[:, index], center)
        full = np.flatnonzero(np.abs(center * factor) > 1)
        if full.size:
            means = csr_array((center[full], full, [0, full.size]), (1, center.size))
            block = csc_array(block - csr_array(np.ones((self.shape[0], 1))) @ means)
        return _with_data(block, block.data * _per_entry(block, factor))

    def column_sums(self) -> Floats:
        """Return the table of sums that `ColumnSums` defines."""
        n = self.shape[0]
        ones, keys = np.ones(n), row_keys(slice(0, n))

        def add(strip: csc_array, columns: slice, total: Floats) -> None:
            sums = ColumnSums(*total)
            sums.n_observed[:] = n
            if self.missing_code is not None:
                missing = self._is_missing(strip.data)
                sums.n_observed[:] -= ones @ _with_data(strip, missing)
            strip = self._filled(strip, np.zeros(strip.shape[1]))
            sums.first[:], sums.size[:] = ones @ strip, ones @ abs(strip)
            bits = strip.data.view(np.uint64)
            sums.add_hashes(keys @ _with_data(strip, bits ^ bits >> 32))
            sums.second[:] = ones @ _with_data(strip, strip.data**2)

        return self._each_strip(add, (N_SUMS,))

    def power_sums(self, weights: Floats) -> Floats:
        """Return weights @ S and weights @ S**2, stacked, where S is X / scale."""
        weights = np.asfortranarray(weights)
        center, factor = self.scaling.center, self.scaling.factor

        def add(strip: csc_array, columns: slice, total: Floats) -> None:
            values = self._filled(strip, center[columns]).data
            values = values * _per_entry(strip, factor[columns])
            total[0] = weights @ _with_data(strip, values)
            total[1] = weights @ _with_data(strip, values**2)

        return self._each_strip(add, (2, len(weights)))

    def labelled_gram(
        self, extra: Floats, weights: Floats | None, labels: Ints | None, count: int
    ) -> Floats:
        """Return `gram` for `count` labels, of which some may have no rows."""
        n, p = self.shape
        thin = csr_array(self.sparse_columns(np.arange(p)))
        solid = np.vstack([extra, np.ones(n)])
        shift = np.concatenate([self.scaling.sparse_origin, np.zeros(len(extra))])
        weights = np.ones(n) if weights is None else weights
        grams = np.empty((count, shift.size, shift.size))
        for label in range(count):
            rows = slice(None) if labels is None else np.flatnonzero(labels == label)
            left, right, weight = thin[rows], solid[:, rows], weights[rows]
            corner = (left.T @ (scipy.sparse.diags_array(weight) @ left)).toarray()
            side = (right * weight) @ left
            gram = np.block([[corner, side.T], [side, (right * weight) @ right.T]])
            cross = np.outer(shift, gram[-1, :-1] - gram[-1, -1] * shift / 2)
            grams[label] = gram[:-1, :-1] - (cross + cross.T)
        return grams

    def _gather(self, index: Ints) -> Floats:
        return self._stored[:, index].T.astype(float).toarray(order="C")

    def _corner(self, height: int, index: Ints) -> np.ndarray:
        return self._stored[:, index][:height].toarray()

    def _correlate(self, vectors: Floats) -> Floats:
        by_row, center = np.asfortranarray(vectors), self.scaling.center

        def add(strip: csc_array, columns: slice, total: Floats) -> None:
            total[:] = by_row @ self._filled(strip, center[columns])

        product = self._each_strip(add, (len(vectors),))
        return self._standardize_product(product, vectors)

    def _combine(self, index: Ints, slopes: Floats, fill: Floats | None) -> Floats:
        self.gathers += 1
        block = self._stored[:, index]
        if fill is not None:
            block = self._filled(block, fill[index])
        return np.ascontiguousarray((block @ slopes.T).T, dtype=float)

    def _each_strip(
        self, write: Callable[[csc_array, slice, Floats], None], lead: tuple[int, ...]
    ) -> Floats:
        """Return an array of shape (*lead, p), written a strip of columns at a time."""
        (n, p), stored = self.shape, self._stored

        def add(_: slice, columns: slice, total: Floats) -> None:
            starts = stored.indptr[columns.start : columns.stop + 1]
            entries = slice(starts[0], starts[-1])
            parts = stored.data[entries], stored.indices[entries], starts - starts[0]
            strip = csc_array(parts, shape=(n, starts.size - 1))
            write(strip, columns, total[..., columns])

        width = min(2 * TILE * p // max(stored.nnz, 1), TILE // 16)
        work = 4 * stored.nnz
        return sum_over_rows(add, [slice(None)], strips(p, width), (*lead, p), work)

    def _filled(self, block: csc_array, fill: Floats) -> csc_array:
        """Return columns of X in float64, with missing entries from `fill`."""
        values = block.data.astype(float, copy=False)
        if self.missing_code is not None:
            values = np.where(self._is_missing(values), _per_entry(block, fill), values)
        return block if values is block.data else _with_data(block, values)


def _per_entry(block: csc_array, per_column: Floats) -> Floats:
    return np.repeat(per_column, np.diff(block.indptr))


def _with_data(block: csc_array, values: np.ndarray) -> csc_array:
    return csc_array((values, block.indices, block.indptr), shape=block.shape)
