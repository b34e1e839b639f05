"""Dask arrays, whose chunks are worked on where they lie."""

from collections.abc import Callable
from functools import partial

import dask
import dask.array as da
import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.matrices.base import Matrix
from robustsparse.matrices.column_stats import N_SUMS, Scaling, merge_sums
from robustsparse.matrices.dense import DenseMatrix
from robustsparse.runtime.parallel import serial_blas


class ChunkedMatrix(Matrix):
    """A Dask array of NumPy chunks, on whichever scheduler Dask has in force.

    Each operation is that of `DenseMatrix` on every chunk, summed by Dask.
    """

    def __init__(self, source: da.Array, missing_code: float | None = None) -> None:
        if not isinstance(da.utils.meta_from_array(source), np.ndarray):
            raise TypeError(
                "the chunks of a Dask exog must be NumPy arrays; "
                "pass sparse predictors as one SciPy sparse array"
            )
        super().__init__(source, missing_code)

    def take_rows(self, rows: Ints | Bools) -> Matrix:
        """Return the matrix of some rows, which has its own statistics."""
        return ChunkedMatrix(self.source[np.asarray(rows)], self.missing_code)

    def column_sums(self) -> Floats:
        """Return the table of sums that `ColumnSums` defines."""
        tables = da.blockwise(
            partial(_column_sums, self.missing_code),
            "isj",
            *(self.source, "ij"),
            new_axes={"s": N_SUMS},
            adjust_chunks={"i": 1},
            meta=np.empty((0, 0, 0)),
        )
        merged = da.reduction(
            tables, _merge, _merge, axis=0, keepdims=True, dtype=float, meta=tables
        )
        return _compute(merged[0])

    def power_sums(self, weights: Floats) -> Floats:
        """Return weights @ Z and weights @ Z**2, stacked."""
        axes = {"p": 2, "h": len(weights)}
        return self._sum_chunks(
            DenseMatrix.power_sums, self.source, weights, "phj", axes
        )

    def labelled_gram(
        self, extra: Floats, weights: Floats | None, labels: Ints | None, count: int
    ) -> Floats:
        """Return `gram` for `count` labels, of which some may have no rows."""
        n, size = self.shape[0], self.shape[1] + len(extra)
        weights = np.ones(n) if weights is None else weights
        label = np.zeros(n) if labels is None else labels.astype(float)
        per_row = np.vstack([extra, weights, label])
        # Products between columns need whole rows in one place.
        source = self.source
        if source.numblocks[1] > 1:
            source = source.rechunk(("auto", -1))
        axes = {"l": count, "a": size, "b": size}
        return self._sum_chunks(partial(_gram, count), source, per_row, "lab", axes)

    def _gather(self, index: Ints) -> Floats:
        if not index.size:
            return np.empty((0, self.shape[0]))
        wanted, place = np.unique(index, return_inverse=True)
        pieces = [piece for _, piece in self._pieces(wanted)]
        block = _compute(da.concatenate(pieces, axis=1))
        return np.ascontiguousarray(block.T[place], dtype=float)

    def _corner(self, height: int, index: Ints) -> np.ndarray:
        height = min(height, next(filter(None, self.source.chunks[0])))  # One chunk.
        pieces = [piece[:height] for _, piece in self._pieces(index)]
        return _compute(da.concatenate(pieces, axis=1))

    def _correlate(self, vectors: Floats) -> Floats:
        axes = {"h": len(vectors)}
        return self._sum_chunks(DenseMatrix.correlate, self.source, vectors, "hj", axes)

    def _combine(self, index: Ints, slopes: Floats, fill: Floats | None) -> Floats:
        if not index.size:
            return np.zeros((len(slopes), self.shape[0]))
        self.gathers += 1
        fill = np.zeros(index.size) if fill is None else fill[index]
        products = [
            da.blockwise(
                partial(_multiply, self.missing_code, slopes[:, part], fill[part]),
                "ki",
                *(piece, "ij"),
                new_axes={"k": len(slopes)},
                concatenate=True,
                meta=np.empty((0, 0)),
            )
            for part, piece in self._pieces(index)
        ]
        return _compute(da.stack(products).sum(axis=0))

    def _pieces(self, index: Ints) -> list[tuple[slice, da.Array]]:
        """Split X[:, index] by chunk of columns, with each piece's part of `index`."""
        edges = np.cumsum([0, *self.source.chunks[1]])
        cuts = np.searchsorted(index, edges)
        pieces = []
        for block in np.flatnonzero(np.diff(cuts)):
            part = slice(cuts[block], cuts[block + 1])
            local = index[part] - edges[block]
            piece = self.source.blocks[:, block].map_blocks(
                partial(_take_columns, local),
                chunks=(self.source.chunks[0], (local.size,)),
                meta=np.empty((0, 0), self.source.dtype),
            )
            pieces.append((part, piece))
        return pieces

    def _sum_chunks(
        self,
        operation: Callable[..., Floats],
        source: da.Array,
        per_row: Floats,
        axes: str,
        new_axes: dict[str, int],
    ) -> Floats:
        """Sum down the rows an operation on chunks, whose result has these `axes`."""
        scaling = np.array([self.scaling.center, self.scaling.factor])
        rows, columns = source.chunks
        parts = da.blockwise(
            partial(_on_chunk, operation, self.missing_code),
            f"i{axes}",
            *(source, "ij"),
            *(da.from_array(scaling, (-1, columns), name=False), "sj"),
            *(da.from_array(per_row, (-1, rows), name=False), "ki"),
            new_axes=new_axes,
            adjust_chunks={"i": 1},
            concatenate=True,
            meta=np.empty((0,) * (1 + len(axes))),
        )
        return _compute(parts.sum(axis=0))


def _compute(array: da.Array) -> np.ndarray:
    # The residuals travel in the graph, which can then be large. Scattered data would
    # not be sent again after the loss of the worker that held it.
    threshold = "distributed.admin.large-graph-warning-threshold"
    quiet = {threshold: "1 PB"} if dask.config.get(threshold, None) else {}
    with dask.config.set(quiet), serial_blas():
        return np.require(array.compute(), requirements=["C", "W"])


def _on_chunk(
    operation: Callable[..., Floats],
    code: float | None,
    chunk: np.ndarray,
    scaling: Floats,
    per_row: Floats,
) -> Floats:
    matrix = DenseMatrix(np.asarray(chunk), code)
    matrix.adopt(Scaling(*np.array(scaling, order="C")))
    return operation(matrix, per_row)[None]


def _column_sums(code: float | None, chunk: np.ndarray) -> Floats:
    return DenseMatrix(np.asarray(chunk), code).column_sums()[None]


def _merge(tables: Floats, axis: tuple[int], keepdims: bool) -> Floats:
    return merge_sums(tables)[None] if tables.size else tables[:1]


def _gram(count: int, matrix: DenseMatrix, per_row: Floats) -> Floats:
    return matrix.labelled_gram(per_row[:-2], per_row[-2], per_row[-1], count)


def _take_columns(index: Ints, chunk: np.ndarray) -> np.ndarray:
    return np.asarray(chunk)[:, index]


def _multiply(
    code: float | None, slopes: Floats, fill: Floats, chunk: np.ndarray
) -> Floats:
    return DenseMatrix(chunk, code).raw_multiply(slopes, fill)
