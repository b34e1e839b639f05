"""NumPy arrays and memory maps of any real type, read in tiles."""

import itertools
import math
import threading
from typing import Any

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.matrices.base import Matrix, Multiplier
from robustsparse.matrices.column_stats import N_SUMS, ColumnSums, row_keys
from robustsparse.matrices.tiles import replace_code, standardize, sum_deviations
from robustsparse.matrices.tiling import TILE, count_tasks, run, strips, sum_over_rows

# Some rows of an array bigger than this are read in place, and not copied out.
LARGEST_COPY_BYTES = 2**27
# Fewer rows than this leave syrk short of its full speed.
GRAM_ROWS = 2048
# Up to this many entries (64 MB), a fit keeps Z in single precision between its passes.
LARGEST_SINGLE_COPY = 2**24
# The most terms that BLAS sums in one call in single precision.
DEPTH = 512


class DenseMatrix(Matrix):
    """An array in any memory order, converted to float64 a tile at a time.

    BLAS reads a float64 array where it lies, with no tiles.
    """

    def __init__(self, source: Any, missing_code: float | None = None) -> None:
        super().__init__(source, missing_code)
        down, across = source.strides
        self.by_column = abs(down) < abs(across)
        self._in_place = (
            isinstance(source, np.ndarray)
            and source.dtype == np.float64
            and source.flags.aligned
            and min(down, across) == 8
            and missing_code is None
        )
        self.has_cheap_passes = math.prod(self.shape) <= LARGEST_SINGLE_COPY

    @property
    def gather_width(self) -> int:
        """How many columns to read at once; if each is one run, as stay in cache."""
        if not self.by_column:
            return super().gather_width
        return max(4 * TILE // self.shape[0], 4)

    def take_rows(self, rows: Ints | Bools) -> Matrix:
        """Return the matrix of some rows, which has its own statistics."""
        source, positions = self.source, np.arange(self.shape[0])[rows]
        if isinstance(source, RowSubset):
            positions, source = source.rows[positions], source.array
        if positions.size * self.shape[1] * source.itemsize > LARGEST_COPY_BYTES:
            return DenseMatrix(RowSubset(source, positions), self.missing_code)
        return DenseMatrix(source[positions], self.missing_code)

    def column_sums(self) -> Floats:
        """Return the table of sums that `ColumnSums` defines."""
        n, p = self.shape
        shift = np.array(self.source[:1, :][0] if n else np.zeros(p), dtype=float)
        if self.missing_code is not None:
            shift[self._is_missing(shift)] = 0.0
        shift.flags.writeable = False
        contiguous = self._in_place and self.source.flags.forc

        def add(rows: slice, columns: slice, total: Floats) -> None:
            part = ColumnSums(*total[:, columns])
            tile = stored = self.source[rows, columns]
            if not contiguous:
                tile = self._convert(stored, shift[columns].copy())
            if self.missing_code is not None:
                part.n_observed[:] -= self._is_missing(stored).sum(0, dtype=np.int32)
            tile = self._as_laid_out(tile).view()
            tile.flags.writeable = False  # One compiled type serves every input.
            sums = np.zeros((3, stored.shape[1]))
            hashes = np.zeros(stored.shape[1], np.uint64)
            keys = np.concatenate([row_keys(rows), np.zeros(3, np.uint64)])
            sum_deviations(tile, self.by_column, shift[columns], keys, sums, hashes)
            part.first[:] += sums[0]
            part.second[:] += sums[1]
            part.size[:] += sums[2]
            part.add_hashes(hashes)

        tiles = self._slabs(n * p, self.by_column) if contiguous else self.tiles()
        table = sum_over_rows(add, *tiles, (N_SUMS, p), n * p)
        whole = ColumnSums(*table)
        whole.shift[:] = shift
        whole.n_observed[:] += n
        return table

    def power_sums(self, weights: Floats) -> Floats:
        """Return weights @ Z and weights @ Z**2, stacked."""
        n, p = self.shape

        def add(rows: slice, columns: slice, total: Floats) -> None:
            tile = self.standardized(rows, columns)
            total[0, :, columns] += weights[:, rows] @ tile
            total[1, :, columns] += weights[:, rows] @ np.square(tile, out=tile)

        return sum_over_rows(add, *self.tiles(), (2, len(weights), p), 4 * n * p)

    def labelled_gram(
        self, extra: Floats, weights: Floats | None, labels: Ints | None, count: int
    ) -> Floats:
        """Return `gram` for `count` labels, of which some may have no rows."""
        n, p = self.shape
        size = p + len(extra)
        center, factor = self.scaling.center, self.scaling.factor

        def product(rows: slice | Ints) -> Floats:
            stored = self.source[rows, :]
            tile = self._convert(stored, center, spare=len(extra))
            standardize(self._as_laid_out(tile), self.by_column, center, factor)
            tile[:, p:] = extra[:, rows].T
            if weights is not None:
                tile *= np.sqrt(weights[rows, None])
            return tile.T @ tile

        def add(rows: slice, _: slice, total: Floats) -> None:
            if labels is None:
                total[0] += product(rows)
                return
            for label in range(count):
                (own,) = (labels[rows] == label).nonzero()
                total[label] += product(rows.start + own)

        work = n * size * (2 + size // 32)
        height = min(GRAM_ROWS * count, n // min(count_tasks(work), 2) + 1)
        tiles = strips(n, height), [slice(None)]
        return sum_over_rows(add, *tiles, (count, size, size), work)

    def rough_multiplier(self) -> Multiplier:
        """Multiply in single precision, where that repays converting the matrix."""
        fewest = 4 if self.has_cheap_passes else 48 if self._in_place else 12
        return SinglePrecisionMultiplier(self, fewest)

    def standardized(self, rows: slice, columns: slice) -> Floats:
        """Return a tile of Z, in X's own order."""
        center, factor = self.scaling.center[columns], self.scaling.factor[columns]
        tile = self._convert(self.source[rows, columns], center)
        standardize(self._as_laid_out(tile), self.by_column, center, factor)
        return tile

    def standardized_roughly(self, rows: slice, columns: slice) -> np.ndarray:
        """Return a tile of Z, rounded to single precision."""
        if self.missing_code is not None or not np.can_cast(
            self.source.dtype, np.float32
        ):
            return self.standardized(rows, columns).astype(np.float32)
        center, factor = self.scaling.center[columns], self.scaling.factor[columns]
        tile = self.source[rows, columns].astype(
            np.float32, "F" if self.by_column else "C"
        )
        standardize(self._as_laid_out(tile), self.by_column, center, factor)
        return tile

    def _gather(self, index: Ints) -> Floats:
        n = self.shape[0]
        if self.by_column or n * index.size <= TILE:
            return np.ascontiguousarray(self.source[:, index].T, dtype=float)
        block, order = np.empty((index.size, n)), np.argsort(index)

        def copy(rows: slice) -> None:
            block[order, rows] = self.source[rows, index[order]].T

        # A few rows stay in cache from one column to its neighbour.
        run(copy, strips(n, max(256, 2**14 // self.shape[1])), 8 * block.size)
        return block

    def _correlate(self, vectors: Floats) -> Floats:
        n, p = self.shape
        k, center = len(vectors), self.scaling.center
        work = n * p * (1 + k // 4)

        def add(rows: slice, columns: slice, total: Floats) -> None:
            block = self.source[rows, columns]
            if not self._in_place:
                block = self._convert(block, center[columns])
                total[:, columns] += vectors[:, rows] @ block
            elif block.shape[0] == n:
                _multiply(vectors, block, total[:, columns])
            else:
                total += _multiply(vectors[:, rows], block, np.empty((k, p)))

        tiles = self._slabs(work, by_column=p >= n) if self._in_place else self.tiles()
        product = sum_over_rows(add, *tiles, (k, p), work)
        return self._standardize_product(product, vectors)

    def _combine(self, index: Ints, slopes: Floats, fill: Floats | None) -> Floats:
        n, p = self.shape
        self.gathers += 1
        product = np.empty((len(slopes), n))
        used_fill = np.zeros(index.size) if fill is None else fill[index]
        # Multiplying by zeros is cheaper than picking most of the columns out of rows.
        padding_pays = index.size * (2 if len(slopes) > 3 else 8) > p > index.size
        if self._in_place and not self.by_column and padding_pays:
            padded = np.zeros((len(slopes), p))
            padded[:, index] = slopes
            index, slopes = np.arange(p), padded

        def multiply(rows: slice) -> None:
            if self._in_place and index.size == p:
                tile = self.source[rows]
            else:
                tile = self.source[rows, index].astype(float, order="F", copy=False)
            if self.missing_code is not None:
                replace_code(tile.T, True, self.missing_code, used_fill)
            with np.errstate(invalid="ignore"):  # New rows may hold infinity.
                np.matmul(slopes, tile.T, out=product[:, rows])

        run(multiply, strips(n, max(TILE // max(index.size, 1), 64)), n * index.size)
        return product

    def _slabs(self, work: int, by_column: bool) -> tuple[list[slice], list[slice]]:
        """Cut one side only, into a piece for each task."""
        (n, p), tasks = self.shape, count_tasks(work)
        if by_column:
            return strips(n, n), strips(p, -(-p // tasks))
        return strips(n, -(-n // tasks)), strips(p, p)

    def tiles(self) -> tuple[list[slice], list[slice]]:
        """Cut both sides, into pieces that fit in cache and are long in memory."""
        n, p = self.shape
        if self.by_column:
            height = min(n, max(1024, TILE // max(p, 1)))
            return strips(n, height), strips(p, TILE // max(height, 1))
        width = min(p, max(TILE // 64, TILE // max(n, 1)))
        return strips(n, max(128, TILE // max(width, 1))), strips(p, width)

    def _convert(self, stored: np.ndarray, fill: Floats, spare: int = 0) -> Floats:
        """Copy part of X to float64 in its own order, with `spare` columns after it."""
        height, width = stored.shape
        tile = np.empty((height, width + spare), order="F" if self.by_column else "C")
        tile[:, :width] = stored
        if self.missing_code is not None:
            laid_out = self._as_laid_out(tile)
            replace_code(laid_out, self.by_column, self.missing_code, fill)
        return tile

    def _as_laid_out(self, tile: Floats) -> Floats:
        return tile.T if self.by_column else tile


def _multiply(vectors: Floats, block: Floats, out: Floats) -> Floats:
    """Return vectors @ block, written to `out`."""
    if len(vectors) > 3:
        return np.matmul(vectors, block, out=out)
    # gemm first repacks the block, which costs as much as three plain readings.
    for vector, row in zip(vectors, out, strict=True):
        np.matmul(vector, block, out=row)
    return out


class SinglePrecisionMultiplier:
    """Keeps a small Z in single precision, and converts a large one in each pass.

    That does not pay for under `fewest` vectors, which get exact products.
    """

    def __init__(self, matrix: DenseMatrix, fewest: int) -> None:
        self.matrix, self.fewest = matrix, fewest
        self._copy: np.ndarray | None = None
        self._lock = threading.Lock()

    def __call__(self, vectors: Floats) -> tuple[np.ndarray, float]:
        """Return vectors @ Z, and a bound on the error of each entry."""
        matrix, k = self.matrix, len(vectors)
        if k < self.fewest:
            return matrix.correlate(vectors), 0.0
        matrix.passes += 1
        copy = self._kept_copy() if matrix.has_cheap_passes else None
        (n, p), single = matrix.shape, vectors.astype(np.float32)
        product, row_strips = np.empty((k, p), np.float32), strips(n, DEPTH)

        def fill(columns: slice) -> None:
            for rows in row_strips:
                if copy is None:
                    tile = matrix.standardized_roughly(rows, columns)
                else:
                    tile = copy[rows, columns]
                if rows.start == 0:
                    np.matmul(single[:, rows], tile, out=product[:, columns])
                else:
                    product[:, columns] += single[:, rows] @ tile

        run(fill, strips(p, 2 * TILE // min(n, DEPTH)), n * p * (1 + k // 8))
        # The usual bound for a rounded sum; Z's columns have squared length n.
        rounding = (min(n, DEPTH) + len(row_strips) + 8) * 2.0**-24
        return product, rounding * np.sqrt(n * np.vecdot(vectors, vectors).max())

    def _kept_copy(self) -> np.ndarray:
        with self._lock:
            if self._copy is None:
                matrix, (n, p) = self.matrix, self.matrix.shape
                copy = np.empty((n, p), np.float32, "F" if matrix.by_column else "C")

                def fill(tile: tuple[slice, slice]) -> None:
                    copy[tile] = matrix.standardized(*tile)

                run(fill, list(itertools.product(*matrix.tiles())), 2 * n * p)
                self._copy = copy
            return self._copy


class RowSubset:
    """Some rows of an array too big to copy, with the indexing that tiles need."""

    ndim = 2

    def __init__(self, array: np.ndarray, rows: Ints) -> None:
        self.array, self.rows = array, rows
        self.shape = (rows.size, array.shape[1])
        self.dtype, self.strides = array.dtype, array.strides

    def __getitem__(self, key: tuple[slice | Ints, slice | Ints]) -> np.ndarray:
        rows, columns = self.rows[key[0]], key[1]
        return self.array[
            rows if isinstance(columns, slice) else rows[:, None], columns
        ]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.array[self.rows], dtype=dtype)
