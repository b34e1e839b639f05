"""Products with a dense matrix in single precision, with a bound on their error."""

import itertools
import threading
from typing import Protocol

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.matrices.tiling import TILE, run, strips

# The most terms that BLAS sums in one call.
DEPTH = 512


class Tiled(Protocol):
    """What is needed of a `DenseMatrix`."""

    shape: tuple[int, int]
    passes: int
    has_cheap_passes: bool
    by_column: bool

    def correlate(self, vectors: Floats) -> Floats:
        """Return vectors @ Z."""

    def tiles(self) -> tuple[list[slice], list[slice]]:
        """Return the cuts of each side."""

    def standardized(self, rows: slice, columns: slice) -> Floats:
        """Return a tile of Z."""


class SinglePrecisionMultiplier:
    """Keeps a small Z in single precision, and converts a large one in each pass.

    That does not pay for under `fewest` vectors, which get exact products.
    """

    def __init__(self, matrix: Tiled, fewest: int) -> None:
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
                    tile = matrix.standardized(rows, columns).astype(np.float32)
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
